"""`lag` and `diff`: a unit's value in another period, found by its time and not by row order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.absorbed import level_codes
from shrinkwood.design.expressions import LAGS, Expression
from shrinkwood.design.formula import Formula
from shrinkwood.design.roles import columns_named
from shrinkwood.design.table import Table, as_factor, as_numbers, label, recoded
from shrinkwood.design.transforms import evaluate
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.records import saved

_YEAR_FIRST = re.compile(r"\d{4}\D{0,2}\d*(-\d\d)?")
_ON_THE_GRID = 0.02  # of a step; months written as 2020.083 are that far off


@saved("Panel")
@dataclass(frozen=True)
class Panel:
    """A period is `step` long for numeric times; for others, it leads to the next of `periods`."""

    unit: str
    time: str
    step: float | None
    periods: list[str]

    @classmethod
    def of(cls, setting: Any, lags: list[Expression], table: Table) -> "Panel | None":
        """What the setting `panel` means for this table, if the formula has `lags`."""
        names = columns_named(setting)
        if setting is not None and len(names) != 2:
            raise ShrinkwoodError('panel must name two columns, as in panel=("firm", "year").')
        kinds = [table.kind(name) for name in names]
        if not lags:
            return None
        if not names:
            raise ShrinkwoodError(
                "{name} needs each row's unit and time. Give OLS or GLM the setting"
                ' panel=("firm", "year"); for other models, make it a column first.',
                name=lags[0].name,
            )
        unit, time = names
        series = table.series(time)
        if kinds[1] == "number":
            return cls(unit, time, _step(as_numbers(series, time)), [])
        periods = as_factor(series).levels
        if kinds[1] == "factor" and not getattr(series.dtype, "ordered", False):
            if len({*map(len, periods)}) > 1 or not all(map(_YEAR_FIRST.fullmatch, periods)):
                raise ShrinkwoodError(
                    "The time {time!r} holds text such as {periods!r}, whose order is not known."
                    " Make it numbers, dates or an ordered categorical.",
                    time=time,
                    periods=periods[0],
                )
            periods = sorted(periods)
        return cls(unit, time, None, periods)

    def _ticks(self, table: Table) -> np.ndarray:
        """Each row's period as a whole number; -1 if it has none."""
        series = table.series(self.time)
        if self.step is None:
            factor = as_factor(series)
            periods = list(dict.fromkeys([*self.periods, *factor.levels]))
            is_sorted = self.periods == sorted(self.periods)
            is_declared = getattr(series.dtype, "ordered", False)
            return recoded(
                factor, sorted(periods) if is_sorted and not is_declared else periods
            ).codes
        times = as_numbers(series, self.time)
        steps = (times - np.fmin.reduce(times, initial=np.inf)) / self.step
        if (np.abs(steps - steps.round()) > _ON_THE_GRID).any() or np.isinf(times).any():
            raise ShrinkwoodError(
                "The times in {time!r} are not a whole number of periods apart, where a period is"
                " {step:g}. Number the periods 1, 2, 3...",
                time=self.time,
                step=self.step,
            )
        return np.nan_to_num(steps.round(), nan=-1).astype(np.int64)

    def rows_before(self, table: Table, k: int) -> np.ndarray:
        """For each row, that of the same unit `k` periods earlier; -1 if there is none."""
        units, ticks = level_codes(table.series(self.unit))[0], self._ticks(table)
        rows = np.flatnonzero((units >= 0) & (ticks >= 0))
        # Ranks keep the keys small, however far apart the times are.
        ranks, distinct = pd.factorize(ticks[rows].astype(np.int64))
        starts = units[rows].astype(np.int64) * len(distinct)
        cells = pd.Index(starts + ranks)
        if not cells.is_unique:
            row = rows[cells.duplicated().argmax()]
            unit, time = (label(table.series(name).iloc[row]) for name in (self.unit, self.time))
            raise ShrinkwoodError(
                "Several rows have {unit} {which} and {time} {when}, so a lag has no single"
                " value. Keep one row for each unit and time.",
                unit=self.unit,
                which=unit,
                time=self.time,
                when=time,
            )
        earlier = pd.Index(distinct).get_indexer(distinct - k)[ranks]
        found = np.full(len(units), -1)
        found[rows] = np.append(rows, -1)[
            cells.get_indexer(np.where(earlier < 0, -1, starts + earlier))
        ]
        return found


def _step(times: np.ndarray) -> float:
    """The greatest common divisor of whole times, as in fixest; else their smallest interval."""
    distinct = np.sort(pd.unique(times[np.isfinite(times)]))
    gaps = np.diff(distinct)
    if not len(gaps):
        return 1.0
    if (gaps % 1 == 0).all():
        return float(np.gcd.reduce(gaps.astype(np.int64)))
    return float(gaps.sum() / np.round(gaps / gaps.min()).sum())


def with_lags(table: Table, expressions: Iterable[Expression], panel: Panel | None) -> Table:
    """The table with a column for each lag in these expressions, under the lag's own name."""
    if panel is None:
        return table
    rows_before = cache(lambda k: panel.rows_before(table, k))
    for node in (node for expression in expressions for node in expression.walk()):
        if node.operation in LAGS and node.name not in table:
            table = table.with_columns(
                {node.name: _lagged(node, table, rows_before(dict(node.settings).get("k", 1)))}
            )
    return table


def _lagged(node: Expression, table: Table, rows: np.ndarray) -> Any:
    (source,) = node.arguments
    if not source.columns():
        raise ShrinkwoodError("{name} uses no column of the table.", name=node.name)
    if node.operation == "lag" and source.name in table and table.kind(source.name) != "number":
        return table.series(source.name).array.take(rows, allow_fill=True)
    values = evaluate(source, table.values, {})
    if isinstance(values, pd.Series):
        raise ShrinkwoodError(
            "{name} gives labels, so it cannot stand in {term}.",
            name=source.name,
            term=node.name,
        )
    earlier = np.append(values, np.nan)[rows]
    return earlier if node.operation == "lag" else values - earlier


def refuse_lags(formula: Formula, where: str) -> None:
    """For whatever sees only some of a table's rows at a time."""
    for lag in formula.lags():
        raise ShrinkwoodError(
            "{name} needs the whole table at once, so it cannot serve with {where}. Make it a"
            " column first.",
            name=lag.name,
            where=where,
        )
