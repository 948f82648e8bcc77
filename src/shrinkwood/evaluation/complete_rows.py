"""The columns whose gaps leave too few complete rows for a plain fit."""

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.design.syntax import quoted
from shrinkwood.design.table import Table


def with_complete_rows(formula: str, table: Table, sample: Sample) -> str:
    """The formula, less the terms that read a column at fault."""
    at_fault, terms = set(_columns_at_fault(table, sample)), sample.design.formula
    for term in terms.terms:
        if any(at_fault.intersection(terms.sources_of(variable)) for variable in term):
            formula += " - " + ":".join(v if v in terms.expressions else quoted(v) for v in term)
    return formula


def _columns_at_fault(table: Table, sample: Sample) -> list[str]:
    """If too few rows are complete, the emptiest columns, until half of the rows are."""
    design = sample.design
    n_coefficients = len(design.names) - len(design.indicators) + design.intercept
    gaps = {
        name: table.series(name).isna().to_numpy()[sample.rows] for name in design.schema.sources()
    }
    n_gaps = sum(gaps.values(), np.zeros(sample.n, int))
    if (n_gaps == 0).sum() > n_coefficients:
        return []
    at_fault: list[str] = []
    for name in sorted(gaps, key=lambda name: -gaps[name].sum()):
        if (n_gaps == 0).sum() >= min(max(sample.n / 2, n_coefficients + 1), sample.n):
            return at_fault
        at_fault.append(name)
        n_gaps -= gaps[name]
    return []
