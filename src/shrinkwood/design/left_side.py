"""The left of ~, or a `y` beside the predictors, read into a `Response`."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.formula.algebra import response_of
from shrinkwood.design.formula.expressions import BASES, Expression, without_factor
from shrinkwood.design.formula.syntax import quoted, with_response
from shrinkwood.design.formula.transforms import (
    EmpiricalDistribution,
    State,
    evaluate,
    learn_state,
    rows_reading,
)
from shrinkwood.design.frames.table import Factor, Table, as_frame, is_dask, unknown_column
from shrinkwood.design.frames.vectors import Vector, as_vector, at_rows
from shrinkwood.design.lags import with_lags
from shrinkwood.design.response import proportions  # noqa: F401  (it adds to KINDS)
from shrinkwood.design.response.censored_times import Survival, time_and_event
from shrinkwood.design.response.kinds import (
    KINDS,
    Response,
    ResponseContext,
    Task,
    baseline_among,
    find_level,
    infer_task,
    levels_present,
)
from shrinkwood.errors import ShrinkwoodError, listed


class LeftSide:
    """The response before its rows are chosen. A formula's and a passed `y` must agree."""

    def __init__(
        self, design: Design, table: Table | None, y: Any, n: int, task: Task | None
    ) -> None:
        self.design, self.name, self.table, self.n = design, design.response_name, table, n
        written = design.formula.response
        may_be_pair = task == Survival.task and y is not None and not written
        pair = time_and_event(y) if may_be_pair else {}
        self.passed = None if y is None or pair else as_vector(y, "y", n)
        self.kind = KINDS.get(written.operation) if written else None
        self.operands: tuple[Expression, ...] = ()
        self.columns: dict[str, Any] = {}
        """The columns that stand alone, as given."""
        self.inputs: dict[str, Any] = {}
        """The columns that are computed with, as numbers or factors."""
        if pair:
            self.columns = {name: as_vector(values, name, n) for name, values in pair.items()}
            self.operands = tuple(Expression("column", name, value=name) for name in pair)
            return
        if written and table is not None:
            absent = [name for name in written.columns() if name not in table]
            if absent and y is None:
                raise unknown_column(absent[0], table.names)
            if not absent:
                table = with_lags(table, [written], design.schema.panel)
                self.operands = self.kind.operands_of(written) if self.kind else (written,)
                for operand in self.operands:
                    self._gather(operand, table, n)
                return
        if self.passed is None:
            raise ShrinkwoodError(
                "Without a formula, the model requires y to be passed, but the target y is None."
            )

    def _gather(self, operand: Expression, table: Table, n: int) -> None:
        if (
            operand.operation in (*BASES, "text", "offset", "s", "strata", "tt")
            or not operand.columns()
        ):
            raise ShrinkwoodError("{name} cannot be a response.", name=operand.name)
        if operand.operation == "column":
            self.columns[operand.name] = as_vector(table.series(operand.value), operand.name, n)
        else:
            self.inputs |= {name: table.values(name) for name in operand.inputs()}

    def gaps(self) -> dict[str, np.ndarray]:
        """Where each thing that the response is made of is missing, by its name."""
        lookup, gaps = self.inputs.__getitem__, {}
        computed = [operand for operand in self.operands if operand.operation != "column"]
        for name, values in self.inputs.items():
            gap = values.codes < 0 if isinstance(values, Factor) else np.isnan(values)
            gaps[name] = gap & reduce(
                np.logical_or, (rows_reading(e, name, lookup) for e in computed)
            )
        for operand in computed:
            if operand.gives_labels:  # a value beyond the breaks of cut()
                gaps[operand.name] = np.asarray(evaluate(operand, lookup, {}).isna())
        given = self.columns if self.operands else {self.name: self.passed}
        gaps |= {name: np.asarray(pd.isna(values)) for name, values in given.items()}
        operand_getters = [partial(self._values, o, slice(None), {}) for o in self.operands]
        if self.kind and (empty := self.kind.empty_rows(*operand_getters)) is not None:
            gaps[self.name] = empty
        return {name: gap for name, gap in gaps.items() if gap.any()}

    def _values(self, operand: Expression, rows: np.ndarray | slice, state: State) -> Any:
        if operand.operation == "column" and operand.name in self.columns:
            return at_rows(self.columns[operand.name], rows)
        return evaluate(operand, lambda name: at_rows(self.inputs[name], rows), state)

    def read(
        self,
        rows: np.ndarray | slice,
        task: Task | None,
        classes: np.ndarray | None,
        counts: np.ndarray | None,
    ) -> tuple[Design, Response]:
        """The design with what the response teaches it, and the response of these rows."""
        design = self.design
        lookup = {name: at_rows(values, rows) for name, values in self.inputs.items()}.__getitem__
        if self.inputs and not design.response_state:
            state = learn_state(
                list(self.operands),
                lambda e, frozen: EmpiricalDistribution(evaluate(e, lookup, frozen), counts),
            )
            design = replace(design, response_state=state)
        operands = [self._values(operand, rows, design.response_state) for operand in self.operands]
        operands = operands or [at_rows(self.passed, rows)]
        kind = self.kind or KINDS[task or infer_task(operands[0], self.name)]
        if task not in (None, kind.task):
            raise ShrinkwoodError(kind.mismatch, name=self.name)
        learned = classes, design.baseline, design.event, design.statuses
        context = ResponseContext(
            self.name, design.formula.response, *learned, partial(self._row_number, rows)
        )
        response = kind.read(context, *operands)
        if self.operands and self.passed is not None:
            self._check_passed(response, at_rows(self.passed, rows))
        if any(vars(design)[key] != value for key, value in response.learned().items()):
            design = replace(design, **response.learned())
        return design, response

    def _row_number(self, rows: np.ndarray | slice, position: int) -> int:
        row = np.arange(self.n)[rows][position]
        return int(self.table.row_numbers(row) if self.table else row + 1)

    def _check_passed(self, response: Response, passed: Vector) -> None:
        try:
            agrees = response.agrees_with(passed)
        except ValueError:
            agrees = False
        if not agrees:
            raise ShrinkwoodError(
                "The y that was passed differs from the formula's response. Pass the values of"
                " {name} as y, or no y at all.",
                name=self.name,
            )


def with_positive(formula: str, data: Any, level: object) -> str:
    """The formula whose response, which has two classes, has `level` as its positive class."""
    response = response_of(formula)
    if response is None:
        raise ShrinkwoodError("A positive class needs a response on the left of ~, as in 'y ~ x'.")
    source = without_factor(response)
    levels = levels_present(_distinct_responses(source, data))
    if len(levels) != 2:
        raise ShrinkwoodError(
            "A positive class needs a response with two values, but {name} has {count:,}"
            " ({levels}). To choose the baseline of several classes, write C({name}, ref=...) on"
            " the left of ~.",
            name=source.name,
            count=len(levels),
            levels=listed(levels),
        )
    positive = find_level(level, levels, source.name)
    baseline = levels[1 - levels.index(positive)]
    if "ref" in dict(response.settings) and baseline_among(levels, response) == positive:
        raise ShrinkwoodError(
            "{name} makes {positive!r} the baseline, so it cannot be the positive class too. Keep"
            " one of the two.",
            name=response.name,
            positive=positive,
        )
    if "'" in baseline and '"' in baseline:
        raise ShrinkwoodError(
            "A formula cannot quote the level {baseline!r}. Rename it.", baseline=baseline
        )
    quote = '"' if "'" in baseline else "'"
    spelled = quoted(source.value) if source.operation == "column" else source.name
    return with_response(formula, f"C({spelled}, ref={quote}{baseline}{quote})")


def _distinct_responses(source: Expression, data: Any) -> Vector:
    if is_dask(data):
        header = Table(data._meta)
        used = [data.columns[header.position(name)] for name in source.columns()]
        data = data[used].drop_duplicates().compute()
    frame = as_frame(data)
    if frame is None:
        raise ShrinkwoodError("A formula needs a table with named columns.")
    table = Table(frame)
    if source.operation == "column":
        table.kind(source.value)  # refuses a column of mixed types
        return table.series(source.value)
    state = learn_state(
        [source], lambda e, frozen: EmpiricalDistribution(evaluate(e, table.values, frozen), None)
    )
    return evaluate(source, table.values, state)
