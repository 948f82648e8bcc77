"""The one way in for training rows: formulas and tables, or arrays, become a `Sample`."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkwood.design.columns import (
    Columns,
    Schema,
    count_levels,
    infer_schema,
    read_columns,
    settle_absorbed,
    settle_levels,
)
from shrinkwood.design.complete_rows import NoRowsError, complete_rows
from shrinkwood.design.design import Design
from shrinkwood.design.formula.algebra import read_formula
from shrinkwood.design.formula.comparisons import check_compared, on_local_clock
from shrinkwood.design.formula.cut import lacks_breaks, with_breaks
from shrinkwood.design.formula.expressions import without_factor
from shrinkwood.design.formula.misreadings import follow_up_error
from shrinkwood.design.formula.terms import Formula
from shrinkwood.design.formula.transforms import evaluate
from shrinkwood.design.frames.table import Table, as_frame, as_matrix, as_table
from shrinkwood.design.lags import Panel, with_lags
from shrinkwood.design.limits import check_class_count
from shrinkwood.design.response.censored_times import Survival
from shrinkwood.design.response.kinds import Task
from shrinkwood.design.roles import (
    NO_ROLES,
    Roles,
)
from shrinkwood.design.sample import Sample
from shrinkwood.design.survey import columns_set_aside
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.language import _


def training_sample(
    formula: str | None,
    data: Any,
    y: Any = None,
    *,
    task: Task | None,
    missing: str = "drop",
    roles: Roles = NO_ROLES,
    sample_weight: Any = None,
) -> Sample:
    """Code the rows and learn their design. With `task=None`, the response decides it."""
    frame = as_frame(data) if formula is None else as_table(data).frame
    table = None if frame is None else Table(frame)
    instruments = instrument_columns = None
    if table is None:
        columns = Columns(as_matrix(data))
        names = [f"x{index}" for index in range(columns.numbers.shape[1])]
        terms, schema = Formula([(name,) for name in names], {}), Schema(names)
    else:
        if not len(table.frame):
            raise NoRowsError(_("The table has no rows."))
        aside = [*roles.columns(table), *columns_set_aside(roles.survey, table.names)]
        terms = read_terms(formula, table, aside, task)
        panel = Panel.of(roles, terms.lags(), table)
        table = with_lags(on_local_clock(terms.nodes(), table), terms.lags(), panel)
        check_compared(terms.nodes(), table)
        terms = _with_cuts_frozen(terms, table)
        if terms.instruments:
            instrument_terms, terms = terms.of_instruments(), terms.without_instruments()
            schema, instrument_columns = read_columns(
                infer_schema(instrument_terms, table, panel), table
            )
            instruments = Design(instrument_terms, schema)
        schema, columns = read_columns(infer_schema(terms, table, panel), table)
        columns = replace(columns, instruments=instrument_columns)
    if formula is None and missing == "drop":
        missing = "refuse"
    design = Design(
        terms,
        schema,
        missing,
        one_hot=task == "unsupervised",
        by_name=bool(table),
        instruments=instruments,
    )
    is_bare = table is None and missing != "impute"  # it has nothing to learn from the rows
    design = design.laid_out() if is_bare else design
    sample, gaps = complete_rows(design, columns, table, y, task, roles, sample_weight)
    if not sample.n:
        raise NoRowsError(
            _("No row is complete: each lacks one of {dropped}.", dropped=listed(sample.dropped))
        )
    n_repeated = sample.n if sample.counts is None else sample.counts.sum()
    check_class_count(design.response_name, sample.n_classes, sample.n, n_repeated)
    _refuse_copy_of_time(sample)
    if is_bare:
        return sample
    schema, columns = settle_levels(schema, sample.columns)
    if sample.n < sample.n_table:
        schema, columns = settle_absorbed(schema, columns)
    if instruments and columns.instruments:
        settled, instrument_columns = settle_levels(instruments.schema, columns.instruments)
        instruments, columns = (
            replace(instruments, schema=settled),
            replace(columns, instruments=instrument_columns),
        )
    indicators = [name for name, gap in gaps.items() if gap[sample.rows].any()]
    design = replace(
        sample.design,
        schema=schema,
        instruments=instruments,
        indicators=indicators * (missing == "impute"),
        level_counts=count_levels(schema, columns, sample.counts),
    )
    design = design.learned(columns, sample.counts).with_spanned_margins(columns)
    return replace(sample, design=design, columns=columns)


def _refuse_copy_of_time(sample: Sample) -> None:
    """Under another name, or in `X` as well as in `y`, the formula's own check cannot see it."""
    numbers = sample.columns.numbers
    if sample.task == Survival.task and isinstance(numbers, np.ndarray) and np.ptp(sample.y):
        for j in np.flatnonzero(np.isclose(numbers[0], sample.y[0], 1e-7, 0)):
            if np.allclose(numbers[:, j], sample.y, 1e-7, 0):
                raise follow_up_error(sample.design.schema.numbers[j])


def _with_cuts_frozen(terms: Formula, table: Table) -> Formula:
    """`cut(x, 4)` takes its breaks from the whole table, so that folds share its levels."""
    frozen = {}
    for name, factor in terms.expressions.items():
        if lacks_breaks(node := without_factor(factor)):
            x = evaluate(node.arguments[0], table.values, {})
            frozen[name] = factor._replace(arguments=(with_breaks(node, x),))
    return replace(terms, expressions=terms.expressions | frozen)


def read_terms(formula: str | None, table: Table, aside: list[str], task: Task | None) -> Formula:
    if formula is None:
        names = [name for name in table.names if name not in aside]
        if not names:
            raise ShrinkwoodError("The table has no column to predict from.")
        return Formula([(name,) for name in names], {})
    terms = read_formula(formula, table.names, aside)
    if task == "unsupervised" and terms.response:
        raise ShrinkwoodError(
            "This method has no response: start the formula with ~, as '~ a + b'."
        )
    if task != "unsupervised" and not terms.response:
        raise ShrinkwoodError("The formula needs a response on the left of ~, as in 'y ~ x'.")
    return terms
