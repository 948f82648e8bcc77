"""One column read as numbers, dates, times or truth values, or refused at its first fault."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, deferred
from shrinkwood.tables import text
from shrinkwood.tables.numbers import CURRENCY, PLAIN_MISSING, Number, parse_number
from shrinkwood.tables.options import CLOCKS, Wanted, missing_option, option, type_option
from shrinkwood.tables.read.dates import bare_clock_unit, parse_date, parse_hours
from shrinkwood.tables.read.grid import CellGrid, stretches
from shrinkwood.tables.read.labels import read_labels
from shrinkwood.tables.read.long_columns import days_and_times

if TYPE_CHECKING:
    from shrinkwood.tables.read.columns import ColumnTyper

PARSERS: dict[str, Callable[[Any], Any]] = {
    "number": parse_number,
    "date": parse_date,
    "hours": parse_hours,
    "boolean": lambda cell: text.BOOLEANS.get(str(cell).casefold()),
}
_NOUNS = {
    "number": deferred("a number"),
    "date": deferred("a date"),
    "hours": deferred("a time"),
    "boolean": deferred("true or false"),
}
_FEW_LABELS = 12
_LEADING_ZERO = re.compile(r"0[0-9]+")
_OPEN_CLASS = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(\+|(or |and )?more|(ou |et )?plus)")
# The boxes that a respondent ticked, as in 1,3 or 2;4;5.
_TICKS = re.compile(r"0|[1-9]\d?(?:[,;] ?[1-9]\d?)*")
_MOST_BOXES = 30


def tidy_cell(value: object) -> str | float:
    if isinstance(value, float):
        return value
    return "" if value is None or value is pd.NA or value is pd.NaT else text.tidy(str(value))


def are_ticks(cells: Iterable[str | float]) -> bool:
    return all(isinstance(c, str) and (c in PLAIN_MISSING or _TICKS.fullmatch(c)) for c in cells)


class ParsedColumn:
    """A column read as `kind`, one distinct cell at a time."""

    def __init__(
        self, typer: "ColumnTyper", grid: CellGrid, name: str, kind: str, wanted: Wanted
    ) -> None:
        self.typer, self.grid, self.name, self.kind = typer, grid, name, kind
        self.wanted = wanted
        cells, self.times = grid.cells[name], np.zeros(1, "timedelta64[s]")
        has_times = kind == "date" and cells.dtype == "str" and ":" in str(stretches(cells, 30))
        if has_times and not typer.missing_dates:
            cells, self.times = days_and_times(cells)
        self.codes, distinct = pd.factorize(cells)
        self.cells = [tidy_cell(value) for value in distinct.tolist()]
        if (gaps := self.codes < 0).any():
            self.codes[gaps] = len(self.cells)
            self.cells.append("")
        present = [i for i, cell in enumerate(self.cells) if not typer.is_missing(cell)]
        parsed = {i: PARSERS[kind](self.cells[i]) for i in present}
        self.parsed = {i: value for i, value in parsed.items() if value is not None}
        self.unread = [i for i, value in parsed.items() if value is None]
        self.absent = [cell for i, cell in enumerate(self.cells) if i not in parsed]

    def holds_labels(self) -> bool:
        """Whether this is text that only looks like `kind`, rather than `kind` with a typo."""
        if self.kind == "number" and (codes := self._codes()):
            self._note("codes", values=codes[:1])
            return True
        counts = np.bincount(self.codes)
        n_read, n_unread = counts[list(self.parsed)].sum(), counts[self.unread].sum()
        n_distinct = len(self.parsed) + len(self.unread)
        few = n_distinct <= _FEW_LABELS and n_read + n_unread >= 2 * n_distinct
        if not self.unread:
            # "6 months" and "2 years" are the labels of a factor, not one quantity.
            units = self._units()
            if few and self.kind == "number" and len(self._flags()) > 1 and "" not in self._flags():
                return True
            return few and len(units) > 1 and not any(re.match(f"%|{CURRENCY}", u) for u in units)
        if n_read < n_unread and len(self.parsed) < max(10, len(self.unread)):
            return True
        others = [self.cells[i] for i in self.unread]
        classes = few and (
            all(_OPEN_CLASS.fullmatch(str(cell)) for cell in others)
            or (counts[self.unread].min() > 1 and n_unread >= n_read / 4)
        )
        identifiers = len(others) > 20 and len(others) > len(self.parsed) / 10
        identifiers = identifiers and sum(str(c)[0].isalpha() for c in others) > len(others) / 2
        classes = classes or self._holds_ticks() or others == ["-oth-"]  # LimeSurvey's "Other"
        if classes or identifiers:
            self._note("mixed", values=others[:3])
        return bool(classes or identifiers)

    def _holds_ticks(self) -> bool:
        """Whether each cell lists small numbers in rising order."""
        cells = [self.cells[i] for i in [*self.unread, *self.parsed]]
        lists = ([int(n) for n in re.findall(r"\d+", str(cell))] for cell in cells)
        return are_ticks(cells) and all(ticks == sorted(set(ticks)) for ticks in lists)

    def _flags(self) -> set[str]:
        return {number.flag for number in self.parsed.values()}

    def _codes(self) -> list[str]:
        """Cells such as 01 or a 20-digit account, which a number would not preserve."""
        written = [cell for i in self.parsed if isinstance(cell := self.cells[i], str)]
        if any(number.marks for number in self.parsed.values()):
            return []
        padded = [cell for cell in written if _LEADING_ZERO.fullmatch(cell)]
        same_width = len(written) == len(self.parsed) and len(set(map(len, written))) == 1
        if len(padded) > 1 or (padded and same_width):
            return padded
        return [cell for cell in written if cell.isdigit() and float(cell) >= 2**53]

    def _units(self) -> dict[str, int]:
        """The first cell of each unit. A bare number agrees with a currency, and 0 with all."""
        units: dict[str, int] = {}
        for i, number in self.parsed.items():
            if isinstance(number, Number) and (number.unit or any(number.values.values())):
                units.setdefault(re.sub(r"(?<=an|ur|ar|th|ay|lb|ro)s$", "", number.unit), i)
        if any(re.fullmatch(f"{CURRENCY}|s", unit) for unit in units):  # s is also a flag
            units.pop("", None)
        return units

    def checked(self) -> "ParsedColumn":
        """Refuse a cell that cannot be read or that contradicts another."""
        as_text = type_option(self.name, "text")
        if self.unread:
            cell = text.as_text(self.cells[self.unread[0]])
            raise self._refusal(
                self.unread[0],
                _(
                    "is not {kind}. Correct it, declare it missing with {as_missing}, or read the"
                    " column as text with {as_text}.",
                    kind=_(_NOUNS[self.kind]),
                    as_missing=missing_option(cell[:60]),
                    as_text=as_text,
                ),
            )
        if len(units := list(self._units().values())) > 1:
            raise self._refusal(
                units[1],
                _(
                    "is not in the unit of {cell!r}. Use one unit, or read the column as text"
                    " with {as_text}.",
                    cell=text.as_text(self.cells[units[0]]),
                    as_text=as_text,
                ),
            )
        if self.kind in ("number", "date"):
            for i, value in self.parsed.items():
                if not self.typer.conventions.learn(self.name, value):
                    raise self._refusal(
                        i,
                        _("has another decimal mark than the cells above. Correct it.")
                        if self.kind == "number"
                        else _(
                            "has another order of day and month than the cells above. Correct it."
                        ),
                    )
        return self

    def finish(self) -> Any:
        if self.kind == "number" and self.wanted is None and self._is_list_among_points():
            return read_labels(
                self.grid.cells[self.name], self.typer.reading, self.typer.declared_missing
            )
        self.typer.note_missing(self.name, {cell for cell in self.absent if isinstance(cell, str)})
        if self.kind == "boolean":
            flags = pd.array([self.parsed.get(i) for i in range(len(self.cells))], dtype="boolean")
            return flags[self.codes] if self.absent else flags.to_numpy(bool)[self.codes]
        if self.kind == "date":
            return self._by_row(self._dates(), "datetime64[us]") + self.times
        if self.kind == "hours":
            return self.typer.numbers(self._by_row(self._hours(), "float64"))
        return self.typer.numbers(self._by_row(self._numbers(), "float64"))

    def _is_list_among_points(self) -> bool:
        """Where the decimal mark is the point, 1,3 may be two ticked boxes.

        Such cells are numbers if most have a comma and some part is over 30, as in 1,72. They are
        refused if a list falls, or if there are several and all are pairs; otherwise they are text.
        """
        i = next((i for i, number in self.parsed.items() if number.marks), None)
        if i is None or not self.typer.conventions.has_decimal_point():
            return False
        if not are_ticks(self.cells[i] for i in self.parsed):
            return False
        cells = [str(self.cells[i]) for i in self.parsed]
        n_pairs = sum("," in cell for cell in cells)
        largest = max(int(box) for cell in cells for box in cell.split(","))
        if largest > _MOST_BOXES and 2 * n_pairs > len(cells):
            return False  # heights such as 1,72
        # Respondents seldom all tick two boxes.
        if n_pairs == len(cells) > 2 or not self._holds_ticks():
            raise self._refusal(
                i,
                _(
                    "may be a list, since the file's decimal mark is the point. Say which with"
                    " {first} or {second}.",
                    first=type_option(self.name, "text"),
                    second=type_option(self.name, "number"),
                ),
            )
        self.typer.conventions.forget(self.name)
        self._note("mixed", values=[self.cells[i]])
        return True

    def _hours(self) -> dict[int, float]:
        unit = self.wanted if self.wanted in CLOCKS else bare_clock_unit([*self.parsed.values()])
        if unit is None:
            raise self._refusal(
                next(i for i, clock in self.parsed.items() if clock.is_bare),
                _(
                    "may start with hours or with minutes. Say which with {first} or {second}.",
                    first=type_option(self.name, "hours"),
                    second=type_option(self.name, "minutes"),
                ),
            )
        self._note(str(unit))
        scale = 60 if unit == "minutes" else 1
        return {i: c.hours / scale if c.is_bare else c.hours for i, c in self.parsed.items()}

    def _by_row(self, values: dict[int, Any], dtype: str) -> np.ndarray:
        distinct = pd.array([values.get(i) for i in range(len(self.cells))], dtype=dtype)
        return distinct.to_numpy()[self.codes]

    def _numbers(self) -> dict[int, float]:
        values, decimals = {}, {}
        for i, number in self.parsed.items():
            if not number.ambiguous:
                values[i] = next(iter(number.values.values()))
                continue
            if number.marks not in decimals:
                decimals[number.marks] = self._decimal(i, number)
            values[i] = number.values[decimals[number.marks]]
        if self.typer.options.types.get(self.name) != "number":
            self._refuse_bottom_code(values)
        for unit in filter(None, self._units()):
            self._note("percent") if unit == "%" else self._note("unit", values=[unit])
        if flags := sorted(self._flags() - {""}):
            self._note("flags", values=flags)
        return values

    def _refuse_bottom_code(self, values: dict[int, float]) -> None:
        """Accountants write 2,500- for a debit, and the US Census for "2,500 or less"."""
        negative = [i for i, value in values.items() if value < 0]
        if len(negative) != 1 or not str(self.cells[i := negative[0]]).endswith(tuple("-−–")):
            return
        is_lowest = not any(0 < value < -values[i] for value in values.values())
        if values[i] % (1 if is_lowest else 100) == 0:
            raise self._refusal(
                i,
                _(
                    'may be negative, or may mean "or less". Give {as_number} if it is negative;'
                    " otherwise correct it, or declare it missing with {as_missing}.",
                    as_number=type_option(self.name, "number"),
                    as_missing=missing_option(str(self.cells[i])),
                ),
            )

    def _decimal(self, i: int, number: Number) -> str:
        mark = self.typer.conventions.decimal_for(number.marks, self.name)
        if mark is None:
            raise self._refusal(
                i,
                _(
                    "may be {one:g} or {other:g}. Give the decimal mark: {first} for the first,"
                    " {second} for the second.",
                    one=number.values[","],
                    other=number.values["."],
                    first=option("decimal", ","),
                    second=option("decimal", "."),
                ),
            )
        if mark != number.marks:
            self._note("thousands", values=[number.marks])
        return mark

    def _dates(self) -> dict[int, Any]:
        orders = self.typer.conventions.date_orders(self.name)
        values, remarks = {}, set()
        for i, date in self.parsed.items():
            values[i] = date.values[orders[0]]
            if any(date.values[order] != values[i] for order in orders):
                settings = _(" or ").join(option("date_order", order) for order in orders)
                raise self._refusal(
                    i,
                    _(
                        "can be read as more than one date. Say how with {settings}.",
                        settings=settings,
                    ),
                )
            remarks |= {date.remark, orders[0] if len(set(date.values.values())) > 1 else ""}
        for remark in sorted(filter(None, remarks)):
            self._note(remark)
        return values

    def _note(self, kind: str, **details: object) -> None:
        self.typer.reading.note(kind, column=self.name, **details)

    def _refusal(self, i: int, cause: str) -> ShrinkwoodError:
        shown = text.as_text(self.cells[i])[:60]
        return self.grid.refusal(int(np.argmax(self.codes == i)), self.name, f"{shown!r} {cause}")
