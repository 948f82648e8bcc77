"""The columns whose gaps leave too few complete rows for a plain fit."""

import numpy as np

from shrinkwood.design.formula.syntax import named_columns, quoted
from shrinkwood.design.frames.table import Table
from shrinkwood.design.sample import Sample


def with_complete_rows(formula: str, table: Table, sample: Sample) -> str:
    """The formula, less the terms that read a column at fault."""
    at_fault = set(_columns_at_fault(table, sample, named_columns(formula)))
    terms = sample.design.formula
    for term in terms.terms:
        if any(at_fault.intersection(terms.sources_of(variable)) for variable in term):
            formula += " - " + ":".join(v if v in terms.expressions else quoted(v) for v in term)
    return formula


def _columns_at_fault(table: Table, sample: Sample, named: set[str]) -> list[str]:
    """Mostly empty columns that only a dot brought in. Then, if too few rows are complete, the
    emptiest of the others, until half of the rows are."""
    design = sample.design
    n_coefficients = len(design.names) - len(design.indicators) + design.intercept
    gaps = {
        name: table.series(name).isna().to_numpy()[sample.rows] for name in design.schema.sources()
    }
    mostly_empty = [name for name in gaps if name not in named and gaps[name].mean() > 0.5]
    if len(mostly_empty) == len(gaps):
        mostly_empty = []
    gaps = {name: is_gap for name, is_gap in gaps.items() if name not in mostly_empty}
    n_gaps = sum(gaps.values(), np.zeros(sample.n, int))
    if (n_gaps == 0).sum() > n_coefficients:
        return mostly_empty
    at_fault = list(mostly_empty)
    for name in sorted(gaps, key=lambda name: -gaps[name].sum()):
        if (n_gaps == 0).sum() >= min(max(sample.n / 2, n_coefficients + 1), sample.n):
            return at_fault
        at_fault.append(name)
        n_gaps -= gaps[name]
    return mostly_empty
