"""`lag` and `diff`: a unit's value in another period, found by its time and not by row order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.formula.expressions import LAGS, Expression
from shrinkwood.design.formula.terms import Formula
from shrinkwood.design.formula.transforms import evaluate
from shrinkwood.design.frames.table import Table, as_factor, as_numbers, label, recoded
from shrinkwood.design.levels.absorbed import level_codes
from shrinkwood.design.roles import Roles, columns_named
from shrinkwood.design.structure.calendars import (
    PER_YEAR,
    calendar_of,
    is_on_schedule,
    period_number,
    unclear_periods,
    usual_step,
    working_days,
)
from shrinkwood.design.structure.time_columns import calendar_days
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.records import saved

_YEAR_FIRST = re.compile(r"\d{4}\D{0,2}\d*(-\d\d)?")
_PLAIN_DATE = re.compile(r"\d{4}.*|.*[^\W\d]{3}.*|[QT]\d.*")  # 01/02/2019 may be either month
_DECIMAL_CODES = ([10, 20, 30, 40], range(1, 13))  # in hundredths
_ON_THE_GRID = 0.02  # of a step; months written as 2020.083 are that far off


@saved("Panel")
@dataclass(frozen=True)
class Panel:
    """What a period is, by the `calendar`.

    - None: `step` of a numeric time or, without a step, the way to the next of `periods`.
    - A key of `PER_YEAR`: `step` of those periods, in codes such as 201912.
    - "date": about `step` days since the unit's previous row.
    - A week mask such as "1111100": a working day. `periods` then lists the holidays.

    One series has no `unit`.
    """

    unit: str | None
    time: str
    step: float | None
    periods: list[str]
    calendar: str | None = None

    @classmethod
    def of(cls, roles: Roles, lags: list[Expression], table: Table) -> "Panel | None":
        """What `panel`, or else `time`, means for this table, if the formula has `lags`."""
        names = columns_named(roles.panel)
        if roles.panel is not None and len(names) != 2:
            raise ShrinkwoodError('panel must name two columns, as in panel=("firm", "year").')
        for name in names:
            table.position(name)
        if not lags:
            return None
        if not (times := names[1:] or columns_named(roles.time)):
            raise ShrinkwoodError(
                "{name} needs each row's unit and time. Give OLS or GLM the setting"
                ' panel=("firm", "year"), or time="year" for one series; for other models, make it'
                " a column first.",
                name=lags[0].name,
            )
        unit, time = names[0] if names else None, times[0]
        return cls(unit, time, None, [])._with_periods_of(table, table.kind(time))

    def columns(self) -> list[str]:
        return [self.time] if self.unit is None else [self.unit, self.time]

    def _units(self, table: Table) -> np.ndarray:
        if self.unit is None:
            return np.zeros(len(table.frame), np.intp)
        return level_codes(table.series(self.unit))[0]

    def _with_periods_of(self, table: Table, kind: str) -> "Panel":
        series = table.series(self.time)
        if kind == "date":
            return self._with_dates_of(table)
        if kind == "number":
            times = as_numbers(series, self.time)
            distinct = np.sort(pd.unique(times[np.isfinite(times)]))
            _refuse_decimal_codes(distinct, self.time)
            if not len(distinct) or not 18e3 < distinct[0] <= distinct[-1] < 22e6:
                return replace(self, step=_step(distinct))
        labels = as_factor(series).levels
        if getattr(series.dtype, "ordered", False):
            return replace(self, periods=labels)
        if calendar := calendar_of(labels, self.time):
            numbers = np.unique([period_number(text, calendar, self.time) for text in labels])
            return replace(self, step=_step(numbers), calendar=calendar)
        is_date = _days_of(labels) is not None
        if kind == "number" and not (is_date and len(labels[0]) == len("20191231")):
            return replace(self, step=_step(distinct))
        if not is_date:
            raise self._unknown_order(labels[0])
        return self._with_dates_of(table)

    def _unknown_order(self, example: str) -> ShrinkwoodError:
        return ShrinkwoodError(
            "The time {time!r} holds text such as {periods!r}, whose order is not known."
            " Make it numbers, dates or an ordered categorical.",
            time=self.time,
            periods=example,
        )

    def _with_dates_of(self, table: Table) -> "Panel":
        days = self._days(table)
        rows, gaps = self._gaps(table, days)
        gaps = gaps[gaps > 0]
        step = usual_step(gaps)
        if 0.9 < step < 5 and (week := working_days(days[rows])):
            return replace(self, step=1.0, periods=week[1], calendar=week[0])
        if is_on_schedule(gaps / step) and (gaps > step / 2).all():
            return replace(self, step=step, calendar="date")
        # Uneven dates, as of elections, are periods if most units that span each one have it.
        distinct, rank, n_observed = np.unique(days[rows], return_inverse=True, return_counts=True)
        spans = pd.Series(rank).groupby(self._units(table)[rows])
        starts, stops = spans.min().to_numpy(), spans.max().to_numpy() + 1
        size = len(distinct) + 1
        spanning = np.cumsum(np.bincount(starts, None, size) - np.bincount(stops, None, size))
        periods = as_factor(table.series(self.time)).levels
        if (2 * n_observed <= spanning[:-1]).any() or periods != sorted(periods):
            raise self._off_schedule(step)
        return replace(self, periods=periods)

    def _off_schedule(self, step: float) -> ShrinkwoodError:
        return ShrinkwoodError(
            "The dates in {time!r} are not a whole number of periods apart, where a period is"
            " about {step:.3g} days. Give panel a column that numbers the periods, such as the"
            " year.",
            time=self.time,
            step=step,
        )

    def _days(self, table: Table) -> np.ndarray:
        """Each row's date as days since 1970."""
        series = table.series(self.time)
        if table.kind(self.time) == "date":
            if isinstance(series.dtype, pd.DatetimeTZDtype) and self._is_daily(series):
                series = series.dt.tz_localize(None)
            return as_numbers(series, self.time)
        factor = as_factor(series)
        if (days := _days_of(factor.levels)) is None:
            raise self._unknown_order(factor.levels[0])
        return np.append(days, np.nan)[factor.codes]

    def _is_daily(self, dates: pd.Series) -> bool:
        """Days follow the local calendar, but hours do not jump when the clocks change."""
        return self.step > 0.9 if self.step else dates.dt.hour.nunique() == 1

    def _gaps(self, table: Table, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The dated rows by unit and date, and the days since the row before; 0 for a new unit."""
        units = self._units(table)
        rows = np.flatnonzero((units >= 0) & ~np.isnan(days))
        rows = rows[np.lexsort((days[rows], units[rows]))]
        is_same_unit = np.diff(units[rows], prepend=-1) == 0
        return rows, np.diff(days[rows], prepend=0.0) * is_same_unit

    def _ticks(self, table: Table) -> np.ndarray:
        """Each row's period as a whole number, to compare within its unit; -1 if it has none."""
        series = table.series(self.time)
        if self.step is None:
            return self._listed_ticks(series)
        if self.calendar is None:
            times = as_numbers(series, self.time)
        elif self.calendar in PER_YEAR:
            factor = as_factor(series)
            numbers = [period_number(text, self.calendar, self.time) for text in factor.levels]
            times = np.append(numbers, np.nan)[factor.codes]
        else:
            return self._dated_ticks(table, self.calendar, self.step)
        steps = (times - np.fmin.reduce(times, initial=np.inf)) / self.step
        if (np.abs(steps - steps.round()) > _ON_THE_GRID).any() or np.isinf(times).any():
            raise ShrinkwoodError(
                "The times in {time!r} are not a whole number of periods apart, where a period is"
                " {step:g}. Number the periods 1, 2, 3...",
                time=self.time,
                step=self.step,
            )
        return np.nan_to_num(steps.round(), nan=-1).astype(np.int64)

    def _listed_ticks(self, series: pd.Series) -> np.ndarray:
        factor = as_factor(series)
        periods = list(dict.fromkeys([*self.periods, *factor.levels]))
        if not getattr(series.dtype, "ordered", False):
            for text in periods[len(self.periods) :]:
                if not _YEAR_FIRST.match(text):
                    raise self._unknown_order(text)
            periods = sorted(periods) if self.periods == sorted(self.periods) else periods
        return recoded(factor, periods).codes

    def _dated_ticks(self, table: Table, calendar: str, step: float) -> np.ndarray:
        days = self._days(table)
        rows, gaps = self._gaps(table, days)
        ticks = np.full(len(days), -1)
        if calendar == "date":
            if not is_on_schedule(gaps / step):
                raise self._off_schedule(step)
            ticks[rows] = np.cumsum((gaps / step).round())
        elif len(rows):
            dates = np.floor(days[rows]).astype(np.int64).astype("datetime64[D]")
            # A new row on a closed day makes it a period.
            closed = np.unique(dates[~np.is_busday(dates, calendar, self.periods)])
            ticks[rows] = np.busday_count(dates.min(), dates, calendar, self.periods)
            ticks[rows] += np.searchsorted(closed, dates)
        return ticks

    def _repeated(self, table: Table, row: int) -> ShrinkwoodError:
        when = label(table.series(self.time).iloc[row])
        if self.unit is None:
            return ShrinkwoodError(
                "Several rows have {time} {when}, so a lag has no single value. If they are of"
                " several units, give panel=(unit, time) in the place of time.",
                time=self.time,
                when=when,
            )
        return ShrinkwoodError(
            "Several rows have {unit} {which} and {time} {when}, so a lag has no single"
            " value. Keep one row for each unit and time.",
            unit=self.unit,
            which=label(table.series(self.unit).iloc[row]),
            time=self.time,
            when=when,
        )

    def rows_before(self, table: Table, k: int) -> np.ndarray:
        """For each row, that of the same unit `k` periods earlier; -1 if there is none."""
        units, ticks = self._units(table), self._ticks(table)
        rows = np.flatnonzero((units >= 0) & (ticks >= 0))
        # Ranks keep the keys small, however far apart the times are.
        ranks, distinct = pd.factorize(ticks[rows].astype(np.int64))
        starts = units[rows].astype(np.int64) * len(distinct)
        cells = pd.Index(starts + ranks)
        if not cells.is_unique:
            raise self._repeated(table, rows[cells.duplicated().argmax()])
        earlier = pd.Index(distinct).get_indexer(distinct - k)[ranks]
        lagged_rows = np.full(len(units), -1)
        lagged_rows[rows] = np.append(rows, -1)[
            cells.get_indexer(np.where(earlier < 0, -1, starts + earlier))
        ]
        return lagged_rows


class Timeline(NamedTuple):
    """The periods that all units share, in order.

    Attributes:
        codes: each row's period; -1 if it has none.
        ticks: each period's number in the `Panel`'s calendar, which skips those that no row has.
        labels: its value in the table.
    """

    codes: np.ndarray
    ticks: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, time: str, table: Table) -> "Timeline":
        series = table.series(time)
        codes, labels = level_codes(series)
        examples = np.empty(len(labels) + 1, np.intp)
        examples[codes] = np.arange(len(codes))
        values = series.array.take(examples[:-1])
        if isinstance(values, pd.Categorical) and not values.ordered:  # years as a factor
            values = np.asarray(values)
        times = Table(pd.DataFrame({time: values}))
        ticks = Panel(None, time, None, [])._with_periods_of(times, times.kind(time))._ticks(times)
        distinct, firsts, ranks = np.unique(ticks, return_index=True, return_inverse=True)
        return cls(np.append(ranks, -1)[codes], distinct, labels[firsts])


def _days_of(labels: list[str]) -> np.ndarray | None:
    return calendar_days(labels) if all(map(_PLAIN_DATE.fullmatch, labels)) else None


def _refuse_decimal_codes(distinct: np.ndarray, name: str) -> None:
    """2019.4 for a fourth quarter, or 2019.12 for December, is no fraction of a year."""
    years, hundredths = np.divmod(np.round(100 * distinct, 6), 100)
    crosses_years = len(distinct) and 1800 <= years[0] < years[-1] < 2200 and np.ptp(hundredths)
    if crosses_years and any(np.isin(hundredths, codes).all() for codes in _DECIMAL_CODES):
        raise unclear_periods(name, label(distinct[-1]))


def _step(distinct: np.ndarray) -> float:
    """The greatest common divisor of whole times, as in fixest; else their smallest interval."""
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
