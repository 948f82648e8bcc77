"""Finding the rows that belong together: the repeated units of an identifier, and series.

A name is one clue. The others are in the table: a grid of units by times, traits that are constant
within a unit, and runs of rows. docs/comparison.md says how often the rules err.

A unit has five levels or more, of whole numbers or text, and at most a fifth of its values missing.
The less its name says, the more the table must:

- id, patient, élève, ménage, firm: almost any repeats. But under ten levels, of over 30 scattered
  rows each, it needs a grid or a constant column.
- state, pays, site, a code: one row a period; or from ten levels, a measurement that is constant
  within it, or runs of rows under a code.
- Any other name, from ten levels: one row a period; two columns that are constant within it (four,
  if its levels are uneven and scattered); runs of rows with a constant measurement; or short, even,
  numbered runs.
- age, dose, occupation, a time: never a unit.

A series has 12 periods or more, with one row each or a few series side by side. Uneven dates count
if the response follows that of the date before.
"""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.formula.algebra import read_formula
from shrinkwood.design.formula.terms import Formula
from shrinkwood.design.frames.table import Table, as_numbers
from shrinkwood.design.structure.column_names import (
    mentions_time,
    names_time,
    names_variable,
    unit_kind,
    words_of,
)
from shrinkwood.design.structure.time_columns import calendar_days, is_calendar, is_time
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.numerics.seeds import random_rows

_FEWEST_UNITS = 5
_FEWEST_UNNAMED_UNITS = 10
_MANY_UNITS = 20
_SMALL_UNIT = 30  # rows
_NAME_CLUES = {"identifier": 4, "individual": 4, "place": 2, None: 1}
_FEWEST_PERIODS = 12
_MOST_PARTS_OF_A_DATE = 5
_MOST_GAPS = 0.2
_MOST_COLUMNS = 60
_ROWS_READ = 5_000
_PAIRS_COMPARED = 1_000
_MISMATCH_SHARE = 0.02  # the share of rows that may break a pattern, as typing errors do
_LOG_ODDS = 8  # against a pattern's arising by chance
_CODE = re.compile(r"\D{0,12}\d[\w.-]*")
_BIRTH = frozenset(["birth", "born", "dob", "birthdate", "naissance", "naiss", "ddn"])


class Unit(NamedTuple):
    """`column` identifies the units. The other `identifiers` are no predictors either."""

    column: str
    identifiers: list[str]


def repeated_unit(formula: str, table: Table, roles: Collection[str] = ()) -> Unit | None:
    """The unit whose rows must stay together, if there is one: see `Structure.unit`."""
    return Structure([formula], table, roles).unit()


class _CodedColumn:
    """Some rows of a column, as `codes` into its `levels`; -1 is missing."""

    def __init__(self, name: str, kind: str, series: pd.Series) -> None:
        self.name, self.kind = name, kind
        self.codes, self.levels = pd.factorize(series)
        self.sizes = np.bincount(self.codes[self.codes >= 0], minlength=1)
        self.n_levels, self.n_present = len(self.levels), int(self.sizes.sum())
        # The probability that two random rows have the same level.
        self.p_agree = self.n_pairs / max(1, self.n_present * (self.n_present - 1) / 2)

    @property
    def n_pairs(self) -> float:
        return float(self.sizes @ (self.sizes - 1) / 2)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The levels of a number or a date."""
        return as_numbers(pd.Series(self.levels), self.name)

    @cached_property
    def is_time(self) -> bool:
        return is_time(self.name, self.levels)

    @property
    def is_discrete(self) -> bool:
        return self.kind == "factor" or (self.kind == "number" and _are_integers(self.numbers))

    @property
    def is_coded(self) -> bool:
        """Whether its values are numbers or codes such as P012, as opposed to words."""
        return self.kind == "number" or all(_CODE.fullmatch(str(v)) for v in self.levels[:50])

    @property
    def is_in_runs(self) -> bool:
        present = self.codes[self.codes >= 0]
        n_returns = np.count_nonzero(np.diff(present)) + 1 - self.n_levels
        return bool(
            n_returns <= _MISMATCH_SHARE * min(self.n_levels, self.n_present - self.n_levels)
        )

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The first row of a level, and a later one. Neighbours agree in any sorted table."""
        rows = np.flatnonzero(self.codes >= 0)
        # Codes go by order of appearance, so a first row is one that raises their maximum.
        is_first = np.diff(np.maximum.accumulate(self.codes[rows]), prepend=-1) > 0
        later = rows[~is_first][:: 1 + (self.n_present - self.n_levels) // _PAIRS_COMPARED]
        return rows[is_first][self.codes[later]], later

    def by(self, other: "_CodedColumn") -> "_CodedColumn":
        """With a level for each pair of levels."""
        return _CodedColumn(
            "", "number", pd.Series(self.codes * (other.n_levels + 1) + other.codes)
        )

    def determines(self, other: "_CodedColumn") -> bool:
        """Whether `other` is constant within our levels, beyond chance."""
        first, second = (other.codes[rows] for rows in self.pairs)
        present = (first >= 0) & (second >= 0)
        n_pairs, n_changes = present.sum(), (present & (first != second)).sum()
        expected = n_pairs * (1 - other.p_agree)
        log_odds = -n_pairs * np.log(max(other.p_agree, 1e-9))
        return bool(log_odds >= _LOG_ODDS and n_changes <= _MISMATCH_SHARE * expected)

    def crosses(self, other: "_CodedColumn") -> bool:
        """Whether each pair of levels has one row at most, beyond chance."""
        expected = self.n_pairs * other.p_agree
        if expected < _LOG_ODDS or other.n_present < (1 - _MOST_GAPS) * len(self.codes):
            return False
        allowed_mismatches = _MISMATCH_SHARE * min(expected, self.n_present)
        first, second = (other.codes[rows] for rows in self.pairs)
        if (
            np.count_nonzero((first == second) & (first >= 0)) > allowed_mismatches
        ):  # which spares the hashing
            return False
        present = (self.codes >= 0) & (other.codes >= 0)
        cells = (self.codes * other.n_levels + other.codes)[present]
        return len(cells) - len(pd.unique(cells)) <= allowed_mismatches

    def has_trait(self, other: "_CodedColumn") -> bool:
        """Whether `other` describes our levels, and is no square, band or dummy of our values."""
        if not self.determines(other):
            return False
        if self.kind != "number":
            return other.kind == "number" or other.n_levels < self.n_levels
        present = (self.codes >= 0) & (other.codes >= 0)
        by_level = np.full(self.n_levels, -1)
        by_level[self.codes[present]] = other.codes[present]
        path = by_level[np.argsort(self.numbers)]
        path = path[path >= 0]
        if other.kind == "factor":
            n_turns = np.count_nonzero(np.diff(path)) + 1 - other.n_levels
        else:
            steps = np.sign(np.diff(other.numbers[path]))
            n_turns = np.count_nonzero(np.diff(steps[steps != 0]))
        return bool(n_turns >= max(3, self.n_levels / 10))


class Structure:
    """The layout of a table. Its response and the columns that have `roles` are never the answer.

    A long table is read at 20 sqrt(n) random rows, which still hold some 200 (m - 1) pairs from one
    unit if units have m rows. A wide one is read at its first columns and those with telling names.
    """

    def __init__(self, formulas: Sequence[str], table: Table, roles: Collection[str] = ()) -> None:
        # With every column set aside, only what they spell out is read.
        terms, *others = (read_formula(text, table.names, table.names) for text in formulas)
        self._response = terms.response.columns() if terms.response else []
        self._reserved = {*roles, *self._response}
        self._named_factors = [c for part in (terms, *others) for c in _named_factors(part, table)]
        n = len(table.frame)
        self._n_rows = n if table.origin is None else table.origin.n_rows
        size = max(_ROWS_READ, int(20 * self._n_rows**0.5))
        rows = slice(None) if n <= size else random_rows(n, size, 0)
        self._share = min(n, size) / max(1, self._n_rows)
        self._columns: dict[str, _CodedColumn] = {}
        for name in _worth_reading(table, [*self._response, *self._named_factors]):
            try:
                column = _CodedColumn(name, table.kind(name), table.series(name).iloc[rows])
            except ShrinkwoodError:  # mixed or repeated: for whoever uses it to refuse
                continue
            if column.n_levels > 1:
                self._columns[name] = column

    def _candidates(self) -> list[_CodedColumn]:
        return [
            column
            for name, column in self._columns.items()
            if name not in self._reserved
            and column.n_present >= (1 - _MOST_GAPS) * len(column.codes)
        ]

    @cached_property
    def _units(self) -> dict[_CodedColumn, int]:
        possible = filter(self._may_identify, self._candidates())
        return {column: count for column in possible if (count := self._clues(column))}

    def unit(self) -> Unit | None:
        """The unit with the most clues, or a larger one that holds it, as schools hold pupils.

        A unit that the formula names as a factor is a predictor, under any of its columns.
        """
        clues = self._units
        factors = [self._columns[name] for name in self._named_factors if name in self._columns]
        units = [u for u in clues if not any(f is u or f.determines(u) for f in factors)]
        if not units:
            return None
        best = max(
            units,
            key=lambda u: (u.n_levels >= _FEWEST_UNNAMED_UNITS, clues[u], _is_enumeration(u)),
        )
        named = [unit for unit in units if unit_kind(unit.name)]
        larger = [unit for unit in named if _MANY_UNITS <= unit.n_levels < best.n_levels]
        chosen = min(filter(best.determines, larger), key=lambda u: u.n_levels, default=best)
        others = [
            column.name
            for column in self._candidates()
            if column is not chosen
            and column.name not in self._named_factors
            and (
                column.determines(chosen) and not column.is_time
                if column.kind == "factor"
                else column is best or column in named
            )
        ]
        return Unit(chosen.name, others)

    def panel(self, changing: str) -> tuple[str, str] | None:
        """A unit and a time with one row for each pair, if `changing` varies within those units."""
        times = [column for column in self._candidates() if column.is_time]
        for unit in sorted(self._units, key=lambda unit: -self._units[unit]):
            if changing in self._columns and (column := self._columns[changing]) is not unit:
                first, later = (column.codes[rows] for rows in unit.pairs)
                if ((first == later) | (first < 0) | (later < 0)).all():
                    continue
            if time := next(filter(unit.crosses, times), None):
                return unit.name, time.name
        return None

    def _may_identify(self, unit: _CodedColumn) -> bool:
        """Whether it has repeated labels, and is neither a time nor a measurement."""
        n_repeats = unit.n_present - unit.n_levels
        if unit.n_levels < _FEWEST_UNITS or n_repeats < max(3, 0.05 * self._share * unit.n_present):
            return False
        if not unit.is_discrete or unit.is_time or names_variable(unit.name):
            return False
        kind = unit_kind(unit.name)
        # Years of "school" and counts of "teacher" pile up on a few values.
        # Even the name of an identifier may belong to a measurement that is mostly 0.
        most = max(0.5 if kind == "identifier" else 0.2, 3 / unit.n_levels)
        is_label = kind == "identifier" and unit.kind == "factor"
        if not is_label and unit.sizes.max() > most * unit.n_present:
            return False
        return bool(kind) or (
            unit.n_levels >= _FEWEST_UNNAMED_UNITS
            and not mentions_time(unit.name)
            and not any(_is_function_of(unit, t) for t in self._columns.values() if t.is_time)
        )

    def _clues(self, unit: _CodedColumn) -> int:
        """How much says that this column identifies repeated units; 0 if too little does."""
        others = [column for column in self._columns.values() if column is not unit]
        traits = [column for column in others if unit.has_trait(column)]
        crossed = [column for column in others if unit.crosses(column)]
        is_panel = any(column.is_time or "age" in words_of(column.name) for column in crossed)
        is_measured = any(t.kind != "factor" and t.n_levels >= _FEWEST_UNITS for t in traits)
        in_runs, is_many = unit.is_in_runs, unit.n_levels >= _MANY_UNITS
        is_several = unit.n_levels >= _FEWEST_UNNAMED_UNITS
        # A category has common and rare levels, where units have much the same number of rows.
        is_even = bool(unit.sizes.std() <= 0.75 * unit.sizes.mean())
        is_small = is_even and unit.n_present <= _SMALL_UNIT * self._share * unit.n_levels
        kind = unit_kind(unit.name)
        if kind in ("identifier", "individual"):
            rules = [
                bool(crossed or traits) or is_many,
                (kind == "identifier" or unit.is_coded) and (is_several or is_small or in_runs),
                is_several and is_small,
            ]
        elif kind == "place":
            is_nested = is_measured or (in_runs and unit.is_coded) or (bool(crossed) and is_many)
            rules = [is_several and is_nested]
        else:
            is_grid = any(other.n_levels < unit.n_levels for other in crossed)
            is_numbered = unit.is_coded and in_runs and is_small
            rules = [
                len(traits) >= (2 if is_even or in_runs else 4),
                in_runs and is_measured,
                is_numbered and (bool(traits) or is_grid or (is_many and _is_enumeration(unit))),
            ]
        if not (is_panel or any(rules)):
            return 0
        return _NAME_CLUES[kind] + 2 * is_panel + in_runs + bool(traits)

    def series(self) -> str | None:
        """The time column of one series, or of a few side by side. Of year and month, the year."""
        times = [
            column
            for column in self._candidates()
            if (column.kind != "number" or mentions_time(column.name) or names_time(column.name))
            and column.is_time
            and column.name not in self._named_factors
            and not _BIRTH.intersection(words_of(column.name))
        ]
        for time in sorted(times, key=lambda column: -column.n_levels):
            instants = _instants(time)
            if instants is None or not 0 < np.ptp(instants) < np.inf:
                continue
            if self._is_series(time, instants, times):
                return time.name
        return None

    def _is_series(
        self, time: _CodedColumn, instants: np.ndarray, times: list[_CodedColumn]
    ) -> bool:
        steps = np.diff(np.unique(instants))
        n_periods = 1 + np.ptp(instants) / steps.min()
        is_dated = is_calendar(time.name, time.levels) or "date" in words_of(time.name)
        if time.n_levels >= (1 - _MISMATCH_SHARE) * time.n_present:
            is_usual = np.isclose(steps, np.median(steps), rtol=0.15, atol=0)
            is_regular = is_usual.mean() > 0.5 or self._n_rows >= n_periods / 2
            return time.n_levels >= _FEWEST_PERIODS and (
                is_regular or (is_dated and self._is_serially_correlated(time, instants))
            )
        if time.n_levels < n_periods / 2 * self._share:
            return False
        is_long = is_dated and time.n_levels >= _FEWEST_PERIODS
        if is_long and not self._units and not np.ptp(time.sizes):
            return True

        def is_grid(other: _CodedColumn) -> bool:
            return time.n_levels * other.n_levels <= 2 * self._n_rows and time.crosses(other)

        few = [c for c in self._candidates() if c.n_levels < _FEWEST_UNNAMED_UNITS]
        if is_long and any(is_grid(c) for c in few if c not in times and c not in self._units):
            return True
        # Months, or months and days, go round within years; years never go round.
        finer = [other for other in times if other is not time][:_MOST_PARTS_OF_A_DATE]
        finer += [first.by(second) for first, second in combinations(finer, 2)]
        return time.n_levels >= 4 and any(
            is_grid(other) and (is_dated or (time.is_in_runs and not other.is_in_runs))
            for other in finer
        )

    def _is_serially_correlated(self, time: _CodedColumn, instants: np.ndarray) -> bool:
        """Whether the response's ranks follow those of the date before."""
        response = self._columns.get(self._response[0]) if len(self._response) == 1 else None
        if response is None or response.kind != "number":
            return False
        present = (time.codes >= 0) & (response.codes >= 0)
        order = np.argsort(instants[time.codes[present]])
        ranks = pd.Series(response.numbers[response.codes[present]][order]).rank().to_numpy()
        ranks = ranks - ranks.mean()
        return bool(ranks[1:] @ ranks[:-1] > max(0.3, 3 / len(ranks) ** 0.5) * (ranks @ ranks))


def _are_integers(numbers: np.ndarray) -> bool:
    return bool(np.isfinite(numbers).all() and (numbers == numbers.round()).all())


def _instants(time: _CodedColumn) -> np.ndarray | None:
    """Its levels on an even scale, which 201912 and 202001 are not."""
    if time.kind == "factor":
        return calendar_days(time.levels)
    if time.kind == "number" and time.is_discrete and time.numbers.min() > 100_000:
        days = calendar_days(time.numbers.astype(np.int64))
        return time.numbers if days is None else days
    return time.numbers


def _is_function_of(column: _CodedColumn, time: _CodedColumn) -> bool:
    """As the month is of the date in a series, or a price index of the year."""
    is_series = time.n_levels == len(time.codes) and is_calendar(time.name, time.levels)
    return (is_series and not column.is_in_runs) or time.determines(column)


def _is_enumeration(unit: _CodedColumn) -> bool:
    """Whether its values are labels, or count from 0 or 1 without a gap."""
    if unit.kind == "factor":
        return True
    return unit.numbers.min() in (0, 1) and np.ptp(unit.numbers) == unit.n_levels - 1


def _named_factors(terms: Formula, table: Table) -> list[str]:
    """The columns that a formula spells out as factors: text, `C(firm)` or a fixed effect."""
    names = [name for term in terms.absorbed for v in term for name in terms.sources_of(v)]
    for variable in [*terms.variables(), *terms.strata]:
        if variable not in terms.expressions:
            names += [variable] * (table.kind(variable) == "factor")
        elif terms.expressions[variable].operation in ("C", "strata"):
            names += terms.sources_of(variable)
    return names


def _worth_reading(table: Table, needed: list[str]) -> list[str]:
    rest = table.names[_MOST_COLUMNS:]
    # Thousands of genes or words share a few stems, such as "gene" in gene_1.
    stems = {name: name.rstrip("0123456789") for name in rest}
    telling = {stem for stem in set(stems.values()) if unit_kind(stem) or names_time(stem)}
    named = [name for name in rest if stems[name] in telling][:_MOST_COLUMNS]
    return list(dict.fromkeys([*table.names[:_MOST_COLUMNS], *named, *needed]))
