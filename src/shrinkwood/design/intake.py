"""The one way in: formulas and tables, or arrays, become a `Sample`."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.columns import (
    Columns,
    Schema,
    count_levels,
    find_gaps,
    infer_schema,
    read_columns,
    replay_columns,
    settle_levels,
)
from shrinkwood.design.containers import frame_of_cells
from shrinkwood.design.design import Design
from shrinkwood.design.formula import Formula, read_formula
from shrinkwood.design.left_side import LeftSide
from shrinkwood.design.limits import check_class_count
from shrinkwood.design.new_levels import NewLevels, new_level_masks
from shrinkwood.design.response import Response, Task
from shrinkwood.design.roles import (
    NO_ROLES,
    Roles,
    coded_role,
    coded_treatment,
    coded_weights,
    role_vector,
)
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import Table, as_frame, as_matrix
from shrinkwood.design.transforms import check_compared_levels
from shrinkwood.design.vectors import as_vector, at_rows
from shrinkwood.errors import ShrinkwoodError, listed


class NoRowsError(ShrinkwoodError):
    """Nothing is left to fit: fatal for a table, but not for one of its partitions."""

    def __init__(self, message: str, n_complete: int = 0) -> None:
        super().__init__(message)
        self.n_complete = n_complete


def as_table(data: Any) -> Table:
    frame = as_frame(data)
    if frame is None:
        raise ShrinkwoodError(
            f"A formula needs a table with named columns, not a {type(data).__name__}. Pass a data"
            " frame (read_table reads files), or leave the formula out and call fit(X, y)."
        )
    return Table(frame)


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
    if table is None:
        columns = Columns(as_matrix(data))
        names = [f"x{index}" for index in range(columns.numbers.shape[1])]
        terms, schema = Formula([(name,) for name in names], {}), Schema(names)
    else:
        if not len(table.frame):
            raise NoRowsError("The table has no rows.")
        terms = read_terms(formula, table, roles.columns(), task)
        schema, columns = read_columns(infer_schema(terms, table), table)
        for expression in [*terms.expressions.values(), *filter(None, [terms.response])]:
            if all(name in table for name in expression.columns()):
                check_compared_levels(expression, table.values)
    if formula is None and missing == "drop":
        missing = "refuse"
    design = Design(terms, schema, missing, one_hot=task == "unsupervised", by_name=bool(table))
    sample, gaps = complete_rows(design, columns, table, y, task, roles, sample_weight)
    if not sample.n:
        raise NoRowsError(f"No row is complete: each lacks one of {listed(sample.dropped)}.")
    n_repeated = sample.n if sample.counts is None else sample.counts.sum()
    check_class_count(design.response_name, sample.n_classes, sample.n, n_repeated)
    schema, columns = settle_levels(schema, sample.columns)
    indicators = [name for name, gap in gaps.items() if gap[sample.rows].any()]
    design = replace(
        sample.design,
        schema=schema,
        indicators=indicators * (missing == "impute"),
        level_counts=count_levels(schema, columns, sample.counts),
    )
    return replace(sample, design=design.learned(columns, sample.counts), columns=columns)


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


def new_sample(
    design: Design,
    data: Any,
    y: Any = None,
    *,
    model_name: str,
    task: Task = "unsupervised",
    classes: np.ndarray | None = None,
    roles: Roles = NO_ROLES,
    sample_weight: Any = None,
    keeps_unknown: bool = False,
) -> Sample:
    """The usable rows of new data under a fitted design; with a `task`, their response too.

    A row with a level that the fit never saw is left out, or with `keeps_unknown` marked.
    """
    frame = _as_cells(design, data, model_name) if _is_fit_on_cells(design) else None
    frame = as_frame(data) if frame is None else frame
    schema, levels = design.schema, design.schema.levels
    positional = not design.by_name or (frame is None and design.missing != "drop")
    if positional and not (schema.factors or design.formula.expressions or design.formula.response):
        table, columns = None, Columns(as_matrix(data if frame is None else frame))
        _check_width(columns.numbers.shape[1], len(schema.numbers), model_name)
    else:
        table = as_table(data if frame is None else frame)
        levels, columns = replay_columns(schema, table, design.vocabularies)
    sample, _ = complete_rows(
        design, columns, table, y, task, roles, sample_weight, classes, is_training=False
    )
    in_table = new_level_masks(design, levels, columns)
    if not in_table:
        return replace(sample, new_levels=NewLevels(sample.n))
    has_new_level = np.any([*in_table.values()], axis=0)
    found = NewLevels.of(design, levels, sample.columns)
    sample = replace(sample, new_levels=found, has_new_level=has_new_level)
    if not keeps_unknown:
        return sample.take(np.flatnonzero(~has_new_level[sample.rows]))
    unknown = new_level_masks(design, levels, sample.columns)
    codes = sample.columns.codes
    codes = codes | {name: np.where(mask, -1, codes[name]) for name, mask in unknown.items()}
    return replace(sample, columns=replace(sample.columns, codes=codes, unknown=unknown))


def _is_fit_on_cells(design: Design) -> bool:
    """Whether the training rows were a matrix with words, whose columns became x0, x1..."""
    if design.formula.response or not design.schema.factors:
        return False
    return all(term == (f"x{index}",) for index, term in enumerate(design.formula.terms))


def _as_cells(design: Design, data: Any, model_name: str) -> pd.DataFrame | None:
    """A matrix or a list of rows, whose factors stay factors even if this batch has no word."""
    if not isinstance(data, list | tuple | np.ndarray):
        return None
    cells = np.asanyarray(data, object)
    if cells.ndim != 2:
        return None
    _check_width(cells.shape[1], len(design.formula.terms), model_name)
    return frame_of_cells(cells, design.schema.factors)


def _check_width(width: int, expected: int, model_name: str) -> None:
    if width != expected:
        raise ShrinkwoodError(
            f"X has {width} features, but {model_name} is expecting {expected} features as input."
        )


def complete_rows(
    design: Design,
    columns: Columns,
    table: Table | None,
    y: Any,
    task: Task | None,
    roles: Roles,
    sample_weight: Any,
    classes: np.ndarray | None = None,
    *,
    is_training: bool = True,
) -> tuple[Sample, dict[str, np.ndarray]]:
    """Leave out what cannot be used, and code the rest. Also gives the predictors' gaps."""
    n = columns.n
    gaps = find_gaps(
        design.schema, columns, lambda name: is_training and not design.formula.is_only_logged(name)
    )
    in_offsets = {name for offset in design.formula.offsets for name in offset.columns()}
    lacking = {
        design.formula.sources_of(name)[0]: gap
        for name, gap in gaps.items()
        if design.missing in ("drop", "refuse") or name in in_offsets
    }
    if lacking and design.missing == "refuse":
        raise ShrinkwoodError(
            f"Column {next(iter(lacking))!r} has missing values (NaN). Pass missing='impute', or"
            " use a formula, which leaves incomplete rows out."
        )
    left = None if task == "unsupervised" else LeftSide(design, table, y, n)
    vectors = {role: role_vector(role, value, table, n) for role, value in roles.given().items()}
    named = {roles.name_of(role): values for role, values in vectors.items()}
    if left:
        named |= left.sources()
    lacking |= {name: gap for name, v in named.items() if (gap := np.asarray(pd.isna(v))).any()}
    if left and design.formula.response is None and "y" in lacking:
        raise ShrinkwoodError("y has missing values (NaN). Leave those rows out, or use a formula.")

    complete = np.arange(n)
    if lacking:
        complete = np.flatnonzero(~reduce(np.logical_or, lacking.values()))
    dropped = {name: int(gap.sum()) for name, gap in lacking.items()}
    if not len(complete) and left:
        worst = max(dropped, key=dropped.__getitem__, default="")
        raise NoRowsError(
            f"No row is complete: {worst!r} is missing in {dropped.get(worst, 0):,} of {n:,} rows."
        )
    weights = {}
    if "weights" in vectors:
        prior = at_rows(vectors.pop("weights"), complete)
        weights["prior"] = coded_weights(prior, roles.name_of("weights"))
    if sample_weight is not None:
        repeats = at_rows(as_vector(sample_weight, "sample_weight", n), complete)
        weights["counts"] = coded_weights(repeats, "sample_weight")
    positions = np.arange(len(complete))
    if weights:
        positions = np.flatnonzero(np.all([w > 0 for w in weights.values()], axis=0))
        if not len(positions):
            raise NoRowsError("Every row has a weight of zero.", len(complete))
        weights = {kind: values[positions] for kind, values in weights.items()}
    rows = complete[positions] if weights else complete
    kept = rows if len(rows) < n else slice(None)

    coded, arms, response = {"weights": weights.get("prior")}, None, Response()
    for role, values in vectors.items():
        if role == "treatment":
            coded[role], arms = coded_treatment(at_rows(values, kept), roles.name_of(role))
        else:
            coded[role] = coded_role(role, at_rows(values, kept), roles.name_of(role))
    if left:
        design, response = left.read(kept, task, classes, weights.get("counts"))
    sample = Sample(
        design,
        columns if len(rows) == n else columns.take(rows),
        rows,
        positions,
        n_table=n,
        n_complete=len(complete),
        index=None if table is None else table.frame.index,
        response=response,
        roles=Roles(**coded),
        counts=weights.get("counts"),
        treatment_labels=arms,
        dropped=dropped,
    )
    return sample, gaps
