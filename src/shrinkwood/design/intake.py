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
    settle_absorbed,
    settle_levels,
)
from shrinkwood.design.design import Design
from shrinkwood.design.formula.algebra import read_formula
from shrinkwood.design.formula.comparisons import check_compared, on_local_clock
from shrinkwood.design.formula.cut import lacks_breaks, with_breaks
from shrinkwood.design.formula.expressions import without_factor
from shrinkwood.design.formula.misreadings import follow_up_error
from shrinkwood.design.formula.terms import Formula
from shrinkwood.design.formula.transforms import evaluate, rows_reading
from shrinkwood.design.frames.containers import frame_of_cells
from shrinkwood.design.frames.table import Table, as_frame, as_matrix
from shrinkwood.design.frames.vectors import as_vector, at_rows
from shrinkwood.design.lags import Panel, with_lags
from shrinkwood.design.left_side import LeftSide
from shrinkwood.design.levels.absorbed import compacted
from shrinkwood.design.limits import check_class_count
from shrinkwood.design.new_levels import NewLevels, new_level_masks
from shrinkwood.design.response.censored_times import Survival
from shrinkwood.design.response.kinds import Response, Task
from shrinkwood.design.roles import (
    NO_ROLES,
    Roles,
    coded_role,
    coded_treatment,
    coded_weights,
    columns_named,
    is_same_role,
    role_vectors,
)
from shrinkwood.design.sample import Sample
from shrinkwood.design.survey import columns_set_aside
from shrinkwood.design.survey_design import SurveyDesign
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.language import _


class NoRowsError(ShrinkwoodError):
    """Nothing is left to fit: fatal for a table, but not for one of its partitions."""

    def __init__(self, message: str, n_complete: int = 0) -> None:
        super().__init__(message)
        self.n_complete = n_complete


def as_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    frame = as_frame(data)
    if frame is None:
        raise ShrinkwoodError(
            "A formula needs a table with named columns, not a {name}. Pass a data frame"
            " (read_table reads files), or leave the formula out and call fit(X, y).",
            name=type(data).__name__,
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
    schema, levels = design.schema, dict[str, list[str]]()
    positional = not design.by_name or (frame is None and design.missing != "drop")
    if positional and not (schema.factors or design.formula.expressions or design.formula.response):
        table, columns = None, Columns(as_matrix(data if frame is None else frame))
        _check_width(columns.numbers.shape[1], len(schema.numbers), model_name)
        only_predicts = task == "unsupervised" and sample_weight is None and not roles.given()
        if only_predicts and _is_small_and_finite(columns.numbers):
            n, rows = columns.n, np.arange(columns.n)
            return Sample(design, columns, rows, rows, n, n, new_levels=NewLevels(n))
    else:
        table = on_local_clock(design.formula.nodes(), as_table(data if frame is None else frame))
        levels, columns = replay_columns(schema, table, design.vocabularies)
        if design.instruments and task != "unsupervised":
            columns = replace(columns, instruments=_replay_instruments(design.instruments, table))
    sample, _ = complete_rows(
        design, columns, table, y, task, roles, sample_weight, classes, is_training=False
    )
    in_table = new_level_masks(design, levels, columns)
    if not in_table:
        return replace(sample, new_levels=NewLevels(sample.n))
    has_new_level = np.any([*in_table.values()], axis=0)
    new_levels = NewLevels.of(design, levels, sample.columns)
    sample = replace(sample, new_levels=new_levels, has_new_level=has_new_level)
    if not keeps_unknown:
        return sample.take(np.flatnonzero(~has_new_level[sample.rows]))
    unknown = new_level_masks(design, levels, sample.columns)
    codes = sample.columns.codes
    codes = codes | {name: np.where(mask, -1, codes[name]) for name, mask in unknown.items()}
    return replace(sample, columns=replace(sample.columns, codes=codes, unknown=unknown))


def _is_small_and_finite(numbers: Any) -> bool:
    """On so few cells, the usual search for gaps would take longer than the prediction."""
    is_small = isinstance(numbers, np.ndarray) and numbers.size < 10_000
    return is_small and bool(np.isfinite(numbers).all())


def _replay_instruments(design: Design, table: Table) -> Columns | None:
    """None unless the table has them all, at known levels: a score does not need them."""
    if not all(name in table for name in design.schema.sources()):
        return None
    table = on_local_clock(design.formula.nodes(), table)
    new, columns = replay_columns(design.schema, table, {})
    return None if new_level_masks(design, new, columns) else columns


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
            "X has {width} features, but {model_name} is expecting {expected} features as input.",
            width=width,
            model_name=model_name,
            expected=expected,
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
    if not n and task != "unsupervised":
        raise NoRowsError(_("The table has no rows."))
    gaps = _gaps(design, columns, is_training)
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
    weights = {}
    if "weights" in vectors:
        ((name, prior),) = vectors.pop("weights").items()
        weights["prior"] = coded_weights(at_rows(prior, complete), name)
    if survey is not None:
        weights["prior"] = survey.weights[complete]
    if sample_weight is not None:
        repeats = at_rows(as_vector(sample_weight, "sample_weight", n), complete)
        weights["counts"] = coded_weights(repeats, "sample_weight")
    positions = np.arange(len(complete)) if lacking else complete
    if weights:
        positions = np.flatnonzero(np.all([w > 0 for w in weights.values()], axis=0))
        if not len(positions):
            raise NoRowsError(_("Every row has a weight of zero."), len(complete))
        weights = {kind: values[positions] for kind, values in weights.items()}
    rows = complete[positions] if weights else complete
    kept = rows if len(rows) < n else slice(None)

    coded, arms, response = {"weights": weights.get("prior")}, None, Response()
    columns = columns if len(rows) == n else columns.take(rows)
    absorbed = {fixed.name: k for k, fixed in enumerate(design.absorbed)}
    for role, ways in vectors.items():
        by_way = []
        for name, values in ways.items():
            if role == "treatment":
                codes, arms = coded_treatment(at_rows(values, kept), name)
            elif role == "cluster" and is_training and name in absorbed:  # already coded
                k = absorbed[name]
                codes = columns.absorbed[k]
                codes = (
                    codes if len(rows) == n else compacted(codes, design.absorbed[k].n_levels)[0]
                )
            else:
                codes = coded_role(role, at_rows(values, kept), name)
            by_way.append(codes)
        coded[role] = by_way[0] if len(by_way) == 1 else np.array(by_way).T
    if survey is not None:
        coded = survey.roles_of(rows) | {k: v for k, v in coded.items() if k != "weights"}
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
