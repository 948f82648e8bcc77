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
from shrinkwood.design.design import Design
from shrinkwood.design.expressions import Expression
from shrinkwood.design.formula import Formula, read_formula, unknown_column
from shrinkwood.design.limits import check_class_count
from shrinkwood.design.new_levels import NewLevels, new_level_masks
from shrinkwood.design.response import (
    Task,
    as_floats,
    as_vector,
    baseline_among,
    baseline_index,
    baseline_of,
    code_classes,
    code_numbers,
    infer_task,
    levels_present,
)
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import Factor, Table, as_factor, as_frame, as_matrix, kind_of, label
from shrinkwood.design.transforms import Values, check_compared_levels, evaluate, learn_state
from shrinkwood.errors import ShrinkwoodError, listed

Roles = dict[str, Any]
"""For "weights", "groups", "cluster", "treatment" or "time": a column's name or its values."""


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
    roles: Roles | None = None,
    sample_weight: Any = None,
) -> Sample:
    """Code the rows and learn their design. With `task=None`, the response decides it."""
    roles = {role: value for role, value in (roles or {}).items() if value is not None}
    frame = as_frame(data) if formula is None else as_table(data).frame
    table = None if frame is None else Table(frame)
    if table is None:
        columns = Columns(as_matrix(data))
        names = [f"x{index}" for index in range(columns.numbers.shape[1])]
        terms, schema = Formula([(name,) for name in names], {}), Schema(names)
    else:
        if not len(table.frame):
            raise NoRowsError("The table has no rows.")
        aside = [label(value) for value in roles.values() if isinstance(value, str)]
        terms = read_terms(formula, table, aside, task)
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
    roles: Roles | None = None,
    sample_weight: Any = None,
    keeps_unknown: bool = False,
) -> Sample:
    """The usable rows of new data under a fitted design; with a `task`, their response too.

    A row with a level that the fit never saw is left out, or with `keeps_unknown` marked.
    """
    frame = as_frame(data)
    schema, levels = design.schema, design.schema.levels
    positional = not design.by_name or (frame is None and design.missing != "drop")
    if positional and not (schema.factors or design.formula.expressions or design.formula.response):
        table, columns = None, Columns(as_matrix(data if frame is None else frame))
        if columns.numbers.shape[1] != len(schema.numbers):
            raise ShrinkwoodError(
                f"X has {columns.numbers.shape[1]} features, but {model_name} is expecting"
                f" {len(schema.numbers)} features as input."
            )
    else:
        table = as_table(data if frame is None else frame)
        levels, columns = replay_columns(schema, table, design.vocabularies)
    roles = {role: value for role, value in (roles or {}).items() if value is not None}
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
    response = None if task == "unsupervised" else _Response(design, table, y, n)
    vectors = {role: role_vector(role, value, table, n) for role, value in roles.items()}
    named = {
        str(roles[role]) if isinstance(roles[role], str) else role: vectors[role] for role in roles
    }
    if response:
        named |= response.inputs_by_name()
    lacking |= {name: gap for name, v in named.items() if (gap := np.asarray(pd.isna(v))).any()}
    if response and design.formula.response is None and "y" in lacking:
        raise ShrinkwoodError("y has missing values (NaN). Leave those rows out, or use a formula.")

    complete = np.arange(n)
    if lacking:
        complete = np.flatnonzero(~reduce(np.logical_or, lacking.values()))
    dropped = {name: int(gap.sum()) for name, gap in lacking.items()}
    if not len(complete) and response:
        worst = max(dropped, key=dropped.__getitem__, default="")
        raise NoRowsError(
            f"No row is complete: {worst!r} is missing in {dropped.get(worst, 0):,} of {n:,} rows."
        )
    if sample_weight is not None:
        vectors["sample_weight"] = as_vector(sample_weight, "sample_weight", n)
    weights = {
        role: _weights(vectors.pop(role), roles.get(role, role), complete)
        for role in ("weights", "sample_weight")
        if role in vectors
    }
    positions = np.arange(len(complete))
    if weights:
        positions = np.flatnonzero(np.all([w > 0 for w in weights.values()], axis=0))
        if not len(positions):
            raise NoRowsError("Every row has a weight of zero.", len(complete))
    rows = complete[positions] if weights else complete
    kept = rows if len(rows) < n else slice(None)
    fields: dict[str, Any] = {
        {"weights": "prior_weights", "sample_weight": "counts"}[role]: values[positions]
        for role, values in weights.items()
    }
    for role, values in vectors.items():
        name = roles[role] if isinstance(roles[role], str) else role
        fields |= coded_role(role, _at(values, kept), name)
    if response:
        design, coded = response.coded(kept, task, classes, fields.get("counts"))
        fields |= coded
    index = None if table is None else table.frame.index
    columns = columns if len(rows) == n else columns.take(rows)
    sample = Sample(
        design, columns, rows, positions, n, len(complete), index, dropped=dropped, **fields
    )
    return sample, gaps


def _at(values: Any, rows: np.ndarray | slice) -> Any:
    if isinstance(values, Factor):
        return Factor(values.codes[rows], values.levels)
    return values.iloc[rows] if isinstance(values, pd.Series) else values[rows]


def role_vector(role: str, value: Any, table: Table | None, n: int) -> np.ndarray | pd.Series:
    if isinstance(value, str):
        if table is None:
            raise ShrinkwoodError(f"{role}={value!r} names a column, so the data must be a table.")
        value = table.series(label(value))
    return as_vector(value, role, n)


def _weights(values: np.ndarray | pd.Series, name: Any, rows: np.ndarray) -> np.ndarray:
    name = name if isinstance(name, str) else "weights"
    weights = as_floats(_at(values, rows), name)
    if not (weights >= 0).all():
        bad = weights[~(weights >= 0)][0]
        raise ShrinkwoodError(f"Weights cannot be negative or missing, but {name!r} holds {bad:g}.")
    return weights


def coded_role(role: str, values: np.ndarray | pd.Series, name: str) -> dict[str, Any]:
    if role == "time":
        ordered = getattr(values.dtype, "ordered", False)
        return {role: as_factor(values).codes if ordered else as_floats(values, name)}
    if role != "treatment":
        return {role: pd.factorize(values)[0]}
    arms = pd.unique(values)
    if len(arms) != 2 and isinstance(values, pd.Series) and kind_of(values, name) == "factor":
        raise ShrinkwoodError(
            f"A treatment compares two arms, but {name!r} has {len(arms):,} ({listed(arms)}). Keep"
            " the rows of two arms at a time; numbers in their place would be read as a dose."
        )
    if len(arms) != 2:
        return {role: as_floats(values, name)}
    codes, labels = code_classes(values, name)
    baseline = baseline_index(labels, baseline_of(values))
    return {
        role: (codes != baseline).astype(np.float64),
        "treatment_labels": [label(labels[baseline]), label(labels[1 - baseline])],
    }


class _Response:
    """The left-hand side, or the `y` passed beside it; where both exist they must agree."""

    def __init__(self, design: Design, table: Table | None, y: Any, n: int) -> None:
        self.design, self.name = design, design.response_name
        self.passed = None if y is None else as_vector(y, "y", n)
        expression = design.formula.response
        self.as_classes = expression is not None and expression.operation == "C"
        self.expression: Expression | None = None
        self.inputs: dict[str, Any] = {}
        if expression is not None and table is not None:
            absent = [name for name in expression.columns() if name not in table]
            if absent and y is None:
                raise unknown_column(absent[0], table.names)
            if not absent:
                self._read(expression.arguments[0] if self.as_classes else expression, table, n)
                return
        if self.passed is None:
            raise ShrinkwoodError(
                "Without a formula, the model requires y to be passed, but the target y is None."
            )
        self.given = self.passed

    def _read(self, expression: Expression, table: Table, n: int) -> None:
        if expression.operation in ("poly", "bs", "text", "offset") or not expression.columns():
            raise ShrinkwoodError(f"{expression.name} cannot be a response.")
        self.expression = expression
        if expression.operation == "column":
            self.given = as_vector(table.series(expression.value), self.name, n)
            return
        self.inputs = {name: table.values(name) for name in expression.columns()}

    def inputs_by_name(self) -> dict[str, Any]:
        """What the response is made of, with NaN where missing."""
        numbers = {
            name: np.where(v.codes < 0, np.nan, 0) if isinstance(v, Factor) else v
            for name, v in self.inputs.items()
        }
        return numbers or {self.expression.name if self.expression else self.name: self.given}

    def coded(
        self,
        rows: np.ndarray | slice,
        task: Task | None,
        classes: np.ndarray | None,
        counts: np.ndarray | None,
    ) -> tuple[Design, dict[str, Any]]:
        """The design with what the response teaches it, and the response's fields of a `Sample`."""
        design, state = self.design, self.design.response_state
        if self.expression is None or not self.inputs:
            values = _at(self.given, rows)
        else:
            lookup = {name: _at(v, rows) for name, v in self.inputs.items()}.__getitem__
            if not state and (
                learned := learn_state(
                    [self.expression], lambda e, known: Values(evaluate(e, lookup, known), counts)
                )
            ):
                design, state = replace(design, response_state=learned), learned
            values = evaluate(self.expression, lookup, state)
        task = task or ("classification" if self.as_classes else infer_task(values, self.name))
        if task == "classification":
            is_training = classes is None
            y, classes = code_classes(values, self.name, classes)
            if is_training:
                is_ordered = isinstance(values.dtype, pd.CategoricalDtype)
                levels = levels_present(values) if is_ordered else [*map(label, classes)]
                design = replace(design, baseline=baseline_among(levels, design.formula.response))
            if self.expression and classes.dtype.kind == "f" and (classes % 1 == 0).all():
                classes = classes.astype(np.int64)  # a gap in the column made its 0 and 1 floats
        elif self.as_classes:
            raise ShrinkwoodError(
                f"C() makes classes of the response {self.name!r}, but this model predicts numbers."
                " Leave C() out, or use a classifier or family='logit'."
            )
        else:
            y = code_numbers(values, self.name, task)
        if self.expression is not None and self.passed is not None:
            self._check_passed(_at(self.passed, rows), y, classes)
        return design, {"y": y, "task": task, "classes": classes}

    def _check_passed(self, passed: Any, y: np.ndarray, classes: np.ndarray | None) -> None:
        try:
            if classes is None:
                agrees = np.allclose(as_floats(passed, "y"), y, rtol=1e-6, atol=1e-9 * np.ptp(y))
            else:
                passed = passed.astype(int) if classes.dtype.kind == "i" else passed
                agrees = np.array_equal(code_classes(passed, "y", classes)[0], y)
        except ValueError:
            agrees = False
        if not agrees:
            raise ShrinkwoodError(
                f"The y that was passed differs from the formula's response. Pass the values of"
                f" {self.name} as y, or no y at all."
            )
