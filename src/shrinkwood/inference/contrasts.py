"""Changes to one column of the table, carried to every place where the formula reads it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.columns import Columns
from shrinkwood.design.design import Design
from shrinkwood.design.formula.expressions import CALENDAR, STEPS, Expression, without_factor
from shrinkwood.design.formula.transforms import evaluate
from shrinkwood.design.frames.table import (
    Factor,
    Table,
    as_factor,
    as_numbers,
    label,
    one_or_several,
    recoded,
)
from shrinkwood.errors import ShrinkwoodError, suggestion

_STEP = 1e-5  # near the cube root of the rounding error, the best step for a central difference


class ColumnChange(NamedTuple):
    """A column and the names of its effects: a slope, or each of `levels` against the first."""

    column: str
    names: list[str]
    levels: list[str] | None = None


def changes_of(
    design: Design, variables: str | Sequence[str] | None, binary: Collection[str]
) -> list[ColumnChange]:
    """A change for each column named or, by default, for all: numbers first.

    The numbers that are `binary` go from 0 to 1.
    """
    schema, factors = design.schema, dict[str, ColumnChange]()
    in_terms, replaced = design.formula.variables(), set[str]()
    for variable in sorted(schema.factors, key=lambda name: name not in in_terms):
        source, levels = without_factor(schema.factors[variable]), schema.levels[variable]
        names = [f"{variable}[T.{level}]" for level in levels[1:]]
        if source.operation == "column":
            factors.setdefault(source.value, ColumnChange(source.value, names, levels))
        elif (source.gives_labels or source.operation in CALENDAR) and _is_alone(design, variable):
            factors[variable] = ColumnChange(variable, names, levels)
            replaced.update(source.inputs())
    replaced.update(factors)
    numbers = (name for name in schema.predictors() if name not in replaced)
    changes = {
        name: ColumnChange(name, [name], ["0", "1"] if name in binary else None) for name in numbers
    }
    changes |= factors
    strata = tuple(f"{name}[" for name in design.formula.strata)  # which are not compared
    if variables is None:
        return [
            change for change in changes.values() if not "".join(change.names).startswith(strata)
        ]
    by_name = dict(changes)
    for variable, factor in schema.factors.items():
        if len(sources := factor.inputs()) == 1:
            change = changes.get(variable) or changes[sources[0]]
            by_name = {sources[0]: change, variable: change} | by_name
    wanted = [label(name) for name in one_or_several(variables)]
    for name in wanted:
        if name not in by_name:
            raise ShrinkwoodError(
                "The model reads no column {name!r}. {hint}",
                name=name,
                hint=suggestion(name, changes),
            )
    return list({by_name[name].column: by_name[name] for name in wanted}.values())


def _is_alone(design: Design, variable: str) -> bool:
    """Whether a computed factor can change level while all else stays as it is."""
    factors = design.schema.factors
    others = [name for key, other in factors.items() if key != variable for name in other.inputs()]
    return {*design.schema.numbers, *others}.isdisjoint(factors[variable].inputs())


def steps_in(design: Design, column: str) -> list[Expression]:
    """The comparisons and factors at which the prediction may jump as `column` moves."""
    nodes = (node for expression in design.expressions() for node in expression.walk())
    return [n for n in nodes if n.operation in STEPS and column in n.columns()]


def _with_number(
    design: Design, columns: Columns, name: str, values: np.ndarray | float
) -> Columns:
    numbers = columns.numbers.copy(order="K")
    numbers[:, design.schema.numbers.index(name)] = values
    return replace(columns, numbers=numbers)


def finite_difference(
    design: Design, columns: Columns, name: str, scales: np.ndarray
) -> tuple[Columns, Columns, np.ndarray]:
    """The rows with a number a little lower and a little higher, and the gap between the two."""
    j = design.schema.numbers.index(name)
    values = columns.numbers[:, j]
    step = np.full(len(values), _STEP * scales[j])
    if any(name in expression.columns() for expression in design.expressions()):
        # A step below the value itself keeps log(x) and 1/x defined.
        step = np.where(values == 0, step, np.minimum(_STEP * np.abs(values), step))
    step = np.maximum(step, 4 * np.spacing(np.abs(values)))
    low, high = values - step, values + step
    inside_factors = [node for factor in design.schema.factors.values() for node in factor.walk()]
    for node in steps_in(design, name):
        if node not in inside_factors:  # whose codes stay as they are
            below, at, above = (
                design.evaluated(node, design.state, _with_number(design, columns, name, end))
                for end in (values - step, values, values + step)
            )
            astride = (below != at) | (at != above)
            low = np.where(astride, values + step, low)
            high = np.where(astride, values + 3 * step, high)
    before, after = (_with_number(design, columns, name, end) for end in (low, high))
    return before, after, np.nan_to_num(high - low, nan=np.inf)


def with_level(
    design: Design, columns: Columns, table: Table | None, change: ColumnChange, level: str
) -> Columns:
    """The rows with a column at `level` throughout. `table` holds them as they were given, if the
    design has factors."""
    schema, name = design.schema, change.column

    def lookup(source: str) -> np.ndarray | Factor:
        assert table is not None
        if source != name:
            return table.values(source)
        if table.kind(name) == "factor" and name not in schema.numbers:
            return Factor(np.zeros(columns.n, np.int32), [level])
        return np.full(columns.n, _number_of(level, table.kind(name)))

    codes, unknown = dict(columns.codes), dict(columns.unknown)
    for variable, factor in schema.factors.items():
        source, levels = without_factor(factor), schema.levels[variable]
        if name != variable and name not in source.columns():
            continue
        unknown.pop(variable, None)
        if name == variable or source.operation == "column":
            codes[variable] = np.full(columns.n, levels.index(level), np.int32)
            continue
        computed = as_factor(evaluate(source, lookup, {}))
        if unseen := sorted(set(computed.levels) - set(levels)):
            raise ShrinkwoodError(
                "With {name} at {level}, {variable} would be {unseen}, which the model never saw."
                " Name the other columns in variables=.",
                name=name,
                level=level,
                variable=variable,
                unseen=unseen[0],
            )
        codes[variable] = recoded(computed, levels).codes
    if name in schema.numbers:
        kind = "date" if name in schema.dates else "number"
        columns = _with_number(design, columns, name, _number_of(level, kind))
    return replace(columns, codes=codes, unknown=unknown)


def _number_of(level: str, kind: str) -> float:
    if kind == "date":
        return float(as_numbers(pd.Series([pd.Timestamp(level)]), level)[0])
    return float({"False": "0", "True": "1"}.get(level, level))
