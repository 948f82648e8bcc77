"""Which rows can be used, and their response, roles and weights."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.columns import (
    Columns,
    find_gaps,
)
from shrinkwood.design.design import Design
from shrinkwood.design.formula.expressions import without_factor
from shrinkwood.design.formula.transforms import rows_reading
from shrinkwood.design.frames.table import Table
from shrinkwood.design.frames.vectors import Vector, as_vector, at_rows
from shrinkwood.design.left_side import LeftSide
from shrinkwood.design.levels.absorbed import compacted
from shrinkwood.design.response.kinds import Response, Task
from shrinkwood.design.roles import (
    Roles,
    coded_role,
    coded_treatment,
    coded_weights,
    columns_named,
    is_same_role,
    role_vectors,
)
from shrinkwood.design.sample import Sample
from shrinkwood.design.survey_design import SurveyDesign
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _


class NoRowsError(ShrinkwoodError):
    """Nothing is left to fit: fatal for a table, but not for one of its partitions."""

    def __init__(self, message: str, n_complete: int = 0) -> None:
        super().__init__(message)
        self.n_complete = n_complete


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
    if not n and task != "unsupervised":
        raise NoRowsError(_("The table has no rows."))
    gaps = _gaps(design, columns, is_training)
    lacking = _lacking_predictors(design, columns, gaps, is_training)
    left = None if task == "unsupervised" else LeftSide(design, table, y, n, task)
    given = {
        role: value for role, value in roles.given().items() if role not in ("panel", "survey")
    }
    survey = _survey_design(roles, table, sample_weight)
    if roles.panel is not None and design.absorbed and is_training:
        given["panel"] = columns_named(roles.panel)[0]
    vectors = {role: role_vectors(role, value, table, n) for role, value in given.items()}
    missing = [
        (name, np.asarray(pd.isna(v))) for way in vectors.values() for name, v in way.items()
    ]
    for name, gap in [*missing, *(left.gaps().items() if left else ())]:
        if gap.any():
            lacking[name] = lacking.get(name, False) | gap
    if left and design.formula.response is None and "y" in lacking:
        raise ShrinkwoodError("y has missing values (NaN). Leave those rows out, or use a formula.")

    if survey is not None:  # what a row outside the domain lacks is no loss
        lacking = {name: gap & (survey.weights > 0) for name, gap in lacking.items()}
        lacking = {name: gap for name, gap in lacking.items() if gap.any()}

    complete = np.arange(n)
    if lacking:
        complete = np.flatnonzero(~reduce(np.logical_or, lacking.values()))
    dropped = {name: int(gap.sum()) for name, gap in lacking.items()}
    if not len(complete) and left:
        worst = max(dropped, key=dropped.__getitem__, default="")
        raise NoRowsError(
            _(
                "No row is complete: {worst!r} is missing in {dropped:,} of {n:,} rows.",
                worst=worst,
                dropped=dropped.get(worst, 0),
                n=n,
            )
        )
    weights = _weights_of(complete, vectors.pop("weights", {}), survey, sample_weight, n)
    positions = np.arange(len(complete)) if lacking else complete
    if weights:
        positions = np.flatnonzero(np.all([w > 0 for w in weights.values()], axis=0))
        if not len(positions):
            raise NoRowsError(_("Every row has a weight of zero."), len(complete))
        weights = {kind: values[positions] for kind, values in weights.items()}
    rows = complete[positions] if weights else complete
    kept = rows if len(rows) < n else slice(None)

    columns = columns if len(rows) == n else columns.take(rows)
    coded, arms = _coded_roles(vectors, kept, design, columns, is_training)
    coded = ({"weights": weights.get("prior")} if survey is None else survey.roles_of(rows)) | coded
    response = Response()
    if left:
        design, response = left.read(kept, task, classes, weights.get("counts"))
    sample = Sample(
        design,
        columns,
        rows,
        positions,
        n_table=n,
        n_complete=len(complete),
        index=None if table is None else table.frame.index,
        response=response,
        roles=Roles(**coded),
        counts=weights.get("counts"),
        periods=coded.get("time"),
        treatment_labels=arms,
        survey=survey,
        dropped=dropped,
    )
    return sample, gaps


def _lacking_predictors(
    design: Design, columns: Columns, gaps: dict[str, np.ndarray], is_training: bool
) -> dict[str, np.ndarray]:
    """By column on the right of ~, the rows that it makes incomplete, as its gaps stay unfilled."""
    never_filled = {name for offset in design.formula.offsets for name in offset.inputs()}
    never_filled.update(design.formula.strata)
    lacking = _by_column(
        design,
        {
            name: gap
            for name, gap in gaps.items()
            if design.missing in ("drop", "refuse") or name in never_filled
        },
    )
    for fixed, codes in zip(design.schema.absorbed, columns.absorbed, strict=True):
        if len(codes) and codes.min() < 0:
            lacking[fixed.name] = lacking.get(fixed.name, False) | (codes < 0)
    if design.instruments and columns.instruments:
        in_instruments = _gaps(design.instruments, columns.instruments, is_training)
        for name, gap in _by_column(design.instruments, in_instruments).items():
            lacking[name] = lacking.get(name, False) | gap
    if lacking and design.missing == "refuse":
        raise ShrinkwoodError(
            "Column {name!r} has missing values (NaN). Pass missing='impute', or use a formula,"
            " which leaves incomplete rows out.",
            name=next(iter(lacking)),
        )
    return lacking


def _weights_of(
    rows: np.ndarray,
    column: dict[str, Vector],
    survey: SurveyDesign | None,
    sample_weight: Any,
    n: int,
) -> dict[str, np.ndarray]:
    """Those that were given, as "prior" and "counts". `column` holds any by its name."""
    weights = {}
    for name, prior in column.items():
        weights["prior"] = coded_weights(at_rows(prior, rows), name)
    if survey is not None:
        weights["prior"] = survey.weights[rows]
    if sample_weight is not None:
        repeats = at_rows(as_vector(sample_weight, "sample_weight", n), rows)
        weights["counts"] = coded_weights(repeats, "sample_weight")
    return weights


def _coded_roles(
    vectors: dict[str, dict[str, Vector]],
    kept: np.ndarray | slice,
    design: Design,
    columns: Columns,
    is_training: bool,
) -> tuple[dict[str, Any], list[str] | None]:
    """By role, its values in the rows `kept`, which `columns` hold; and any treatment's arms."""
    coded, arms = {}, None
    absorbed = {fixed.name: k for k, fixed in enumerate(design.absorbed)}
    for role, ways in vectors.items():
        by_way = []
        for name, values in ways.items():
            if role == "treatment":
                codes, arms = coded_treatment(at_rows(values, kept), name)
            elif role == "cluster" and is_training and name in absorbed:  # already coded
                codes = columns.absorbed[k := absorbed[name]]
                if not isinstance(kept, slice):
                    codes = compacted(codes, design.absorbed[k].n_levels)[0]
            else:
                codes = coded_role(role, at_rows(values, kept), name)
            by_way.append(codes)
        coded[role] = by_way[0] if len(by_way) == 1 else np.array(by_way).T
    return coded, arms


def _survey_design(roles: Roles, table: Table | None, sample_weight: Any) -> SurveyDesign | None:
    if roles.survey is None:
        return None
    if table is None:
        raise ShrinkwoodError("A survey names columns, so the data must be a table.")
    others = {"weights": roles.weights, "cluster": roles.cluster, "sample_weight": sample_weight}
    if is_same_role(roles.weights, roles.survey.weights):
        del others["weights"]
    for name in (name for name, value in others.items() if value is not None):
        raise ShrinkwoodError(
            "{name} cannot go with survey, which states the whole design. Write"
            " Survey(weights=..., psu=...), and leave {name} out.",
            name=name,
        )
    return SurveyDesign.of(roles.survey, table)


def _gaps(design: Design, columns: Columns, is_training: bool) -> dict[str, np.ndarray]:
    """Where each predictor is missing, in the rows that read it."""
    formula = design.formula
    gaps = find_gaps(
        design.schema, columns, lambda n: is_training and not formula.is_only_logged(n)
    )
    if any(node.operation == "ifelse" for node in formula.nodes()):
        terms = [formula.expressions[v] for v in formula.variables() if v in formula.expressions]
        computed = [e for e in [*terms, *formula.offsets] if e.operation != "C"]
        for name in gaps.keys() & set(design.schema.numbers).difference(formula.variables()):
            readers = (rows_reading(e, name, design.lookup(columns)) for e in computed)
            gaps[name] = gaps[name] & reduce(np.logical_or, readers)
    return {name: gap for name, gap in gaps.items() if gap.any()}


def _by_column(design: Design, gaps: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A factor's gaps under the name of its column, unless it has gaps of its own making."""
    column_gaps: dict[str, np.ndarray] = {}
    for variable, gap in gaps.items():
        factor = design.schema.factors.get(variable)
        is_plain = factor and not without_factor(factor).gives_labels
        name = factor.inputs()[0] if factor and is_plain else variable
        column_gaps[name] = column_gaps.get(name, False) | gap
    return column_gaps
