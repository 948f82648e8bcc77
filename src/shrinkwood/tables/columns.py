"""From cells to typed columns: the one place where a number, a date or a label is recognised."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.tables import text
from shrinkwood.tables.conventions import Conventions
from shrinkwood.tables.dates import bare_clock_unit, is_season, parse_date, parse_hours
from shrinkwood.tables.grid import Grid, in_arrow, stretches
from shrinkwood.tables.labels import read_labels
from shrinkwood.tables.numbers import CURRENCY, PLAIN_MISSING, Number, parse_number, plain_numbers
from shrinkwood.tables.options import CLOCKS, Options, missing_option, option, type_option
from shrinkwood.tables.reading import Reading

# A name from TYPES, the labels that a fitted model knows, or None to let the cells decide.
Wanted = str | Collection[str] | None

_PARSERS: dict[str, Callable[[Any], Any]] = {
    "number": parse_number,
    "date": parse_date,
    "hours": parse_hours,
    "boolean": lambda cell: text.BOOLEANS.get(str(cell).casefold()),
}
_NOUNS = {"number": "a number", "date": "a date", "hours": "a time", "boolean": "true or false"}
_SAMPLE = 200
_LONG_COLUMN = 100_000
_FEW_LABELS = 12
_LEADING_ZERO = re.compile(r"0[0-9]+")
_OPEN_CLASS = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(\+|(or |and )?more|(ou |et )?plus)")
# The boxes that a respondent ticked, as in 1,3 or 2;4;5.
_TICKS = re.compile(r"0|[1-9]\d?(?:[,;] ?[1-9]\d?)*")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")


class Typist:
    """Types the columns of one file, whole or chunk after chunk."""

    def __init__(self, options: Options, reading: Reading) -> None:
        self.options = options
        self.reading = reading
        self.conventions = Conventions(options, reading.get("separator"))
        self.declared_missing = {text.as_text(value) for value in options.missing_values}
        numbers = filter(None, map(parse_number, self.declared_missing))
        self.missing_numbers = [value for number in numbers for value in number.values.values()]
        # Stata and Parquet may store 99.9 in single precision.
        self.missing_numbers += [float(np.float32(v)) for v in self.missing_numbers if v % 1]
        dates = filter(None, map(parse_date, self.declared_missing))
        self.missing_dates = [value for date in dates for value in date.values.values()]
        self.missing_marks: set[str] = set()

    def table(
        self, grid: Grid, wanted: Mapping[str, Wanted], *, strict: Collection[str] | None = None
    ) -> pd.DataFrame:
        """Type every column. One outside `strict` that cannot be typed is left as it is."""
        cells = grid.cells
        for name in wanted:
            if name not in cells.columns:
                hint = suggestion(str(name), cells.columns)
                raise ShrinkwoodError(f"the table has no column {name!r}. {hint}")
        self.missing_marks |= grid.missing_marks
        if grid.decimal:
            self.conventions.witness("", grid.decimal, grid.decimal)

        def attempt(name: str, step: Callable[..., Any], *arguments: Any) -> Any:
            try:
                return step(*arguments)
            except ShrinkwoodError:
                if strict is None or name in strict:
                    raise
                return cells[name].array

        # Every column gives its evidence before any ambiguous cell is settled.
        names = self._unfinished(cells, wanted)
        with ThreadPoolExecutor(4) as pool:
            # Arrow scans a long column of text without the interpreter's lock.
            each: Any = pool.map if len(cells) > _LONG_COLUMN else map
            started = each(lambda n: attempt(n, self._start, grid, n, wanted.get(n)), names)
            typed = dict(zip(names, started, strict=True))
        for name, column in typed.items():
            if isinstance(column, _Column):
                typed[name] = attempt(name, column.finish)
        order = {name: position for position, name in enumerate(names)}
        self.reading["notes"].sort(key=lambda note: order.get(note.get("column"), -1))
        if mark := self.conventions.decimal():
            self.reading["decimal"] = mark
        changed = pd.DataFrame(typed, index=cells.index, copy=False)
        table = pd.concat([cells.drop(columns=list(typed)), changed], axis=1)[cells.columns]
        return table.reset_index(drop=True)

    def _unfinished(self, cells: pd.DataFrame, wanted: Mapping[str, Wanted]) -> list[str]:
        """Columns that need work, which spares a wide table of numbers a visit to each."""
        floats = cells.iloc[:8].select_dtypes("float64")
        fractional = set(floats.columns[(floats.to_numpy() % 1 > 0).any(axis=0)])
        return [
            name
            for name, dtype in zip(cells.columns, cells.dtypes, strict=True)
            if self.missing_numbers
            or wanted.get(name, "number") != "number"
            or not (name in fractional or dtype == np.int64)
        ]

    def _start(self, grid: Grid, name: str, wanted: Wanted) -> Any:
        """A column's values, or a `_Column` that waits for the evidence of the others."""
        cells = grid.cells[name]
        if wanted is None and grid.is_typed and cells.dtype == "str":
            wanted = "text"
        if wanted is not None and wanted not in [*_PARSERS, *CLOCKS]:
            return read_labels(cells, self.reading, self.declared_missing, wanted)
        if cells.dtype.kind in "iuf" and wanted in (None, "number"):
            return self.numbers(cells.to_numpy())
        if wanted in (None, type_of(cells.dtype)) and (
            cells.dtype.kind in "bM" or isinstance(cells.dtype, pd.CategoricalDtype)
        ):
            return self._without_declared(cells).array
        if cells.dtype == object and wanted in (None, "number"):
            plain = plain_numbers(cells.tolist())
            if plain is not None and plain.proven and not (plain.mark == "," and _are_ticks(cells)):
                if plain.mark:
                    self.conventions.witness(name, plain.mark, plain.mark)
                return self.numbers(plain.values())
        sample = self._sample(cells)
        kind = _likely_kind(sample) if wanted is None else str(wanted)
        kind = "hours" if kind in CLOCKS else kind
        if wanted == "number" and _likely_kind(sample) in ("hours", "boolean"):
            kind = _likely_kind(sample)  # a model counts both as numbers
        if kind == "date" and (moments := _iso_moments(cells, sample)) is not None:
            return self._without_declared(pd.Series(moments)).array
        if kind != "text":
            column = _Column(self, grid, name, kind, wanted)
            if wanted is not None or not column.holds_labels():
                return column.checked()
        return read_labels(cells, self.reading, self.declared_missing)

    def _without_declared(self, cells: pd.Series) -> pd.Series:
        """A column of dates, categories or truth values, less the values declared missing."""
        if cells.dtype.kind == "M":
            return cells.mask(cells.isin(self.missing_dates)) if self.missing_dates else cells
        if cells.dtype.kind == "b":
            return cells
        levels = cells.cat.categories
        return cells.cat.remove_categories(
            [level for level in levels if text.as_text(level) in self.declared_missing]
        )

    def _sample(self, cells: pd.Series) -> list[str | float]:
        """Values from all along the column, tidy and not missing."""
        for spread in (stretches(cells, _SAMPLE), None):
            values = map(_cell, cells.unique()[:_SAMPLE] if spread is None else spread)
            if sample := [value for value in values if not self.is_missing(value)]:
                break
        return sample

    def is_missing(self, cell: str | float) -> bool:
        return (
            text.means_missing(cell) or cell in self.declared_missing or cell in self.missing_marks
        )

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """Integers where all are whole, so that 12 and 12.0 give the same table."""
        if self.missing_numbers:
            values = np.where(np.isin(values, self.missing_numbers), np.nan, values)
        if values.dtype.kind != "f":
            return values if values.dtype == np.uint64 else values.astype(np.int64, copy=False)
        if (np.abs(values) <= 2**53).all() and (values == np.rint(values)).all():
            return values.astype(np.int64)
        return values.astype(np.float64, copy=False)


def type_of(dtype: Any) -> str:
    """The name in TYPES of a pandas type."""
    return {"b": "boolean", "M": "date", "i": "number", "u": "number", "f": "number"}.get(
        dtype.kind, "text"
    )


def _cell(value: object) -> str | float:
    if isinstance(value, float):
        return value
    return "" if value is None or value is pd.NA or value is pd.NaT else text.tidy(str(value))


def _are_ticks(cells: Iterable[str | float]) -> bool:
    return all(isinstance(c, str) and (c in PLAIN_MISSING or _TICKS.fullmatch(c)) for c in cells)


def _likely_kind(sample: list[str | float]) -> str:
    """The type that reads most of the sample, if it reads enough to deserve a full look."""
    if not sample:
        return "number"
    distinct = set(sample)
    best, most = "text", 0.2
    for kind, parse in _PARSERS.items():
        read = {cell for cell in distinct if parse(cell) is not None}
        share = max(len(read) / len(distinct), sum(cell in read for cell in sample) / len(sample))
        if share > most:
            best, most = kind, share
        if most > 0.5:
            break
    return "text" if best == "date" and all(map(is_season, distinct)) else best


def _iso_moments(cells: pd.Series, sample: list[str | float]) -> np.ndarray | None:
    """Timestamps are mostly distinct, so pandas reads them when they are all in ISO form."""
    if not sample or len(set(sample)) < 0.9 * len(sample) or len(str(sample[0])) <= 10:
        return None
    if cells.dtype == object or not all(_ISO_DATE.fullmatch(str(cell)) for cell in sample):
        return None
    try:
        if in_arrow(cells):
            return cells.astype("timestamp[us][pyarrow]").astype("datetime64[us]").to_numpy()
        return pd.to_datetime(cells, format="ISO8601", cache=False).to_numpy("datetime64[us]")
    except ValueError:
        return None


class _Column:
    """A column read as `kind`, one distinct cell at a time."""

    def __init__(self, typist: Typist, grid: Grid, name: str, kind: str, wanted: Wanted) -> None:
        self.typist, self.grid, self.name, self.kind = typist, grid, name, kind
        self.wanted = wanted
        cells = grid.cells[name]
        is_held_by_python = cells.dtype == "str" and not in_arrow(cells)
        self.codes, distinct = pd.factorize(np.asarray(cells.array) if is_held_by_python else cells)
        self.cells = [_cell(value) for value in distinct.tolist()]
        if (gaps := self.codes < 0).any():
            self.codes[gaps] = len(self.cells)
            self.cells.append("")
        present = [i for i, cell in enumerate(self.cells) if not typist.is_missing(cell)]
        parsed = {i: _PARSERS[kind](self.cells[i]) for i in present}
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
        return _are_ticks(cells) and all(ticks == sorted(set(ticks)) for ticks in lists)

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

    def checked(self) -> "_Column":
        """Refuse a cell that cannot be read or that contradicts another."""
        as_text = type_option(self.name, "text")
        if self.unread:
            cell = text.as_text(self.cells[self.unread[0]])
            raise self._refusal(
                self.unread[0],
                f"is not {_NOUNS[self.kind]}. Correct it, declare it missing with "
                f"{missing_option(cell[:60])}, or read the column as text with {as_text}.",
            )
        if len(units := list(self._units().values())) > 1:
            raise self._refusal(
                units[1],
                f"is not in the unit of {text.as_text(self.cells[units[0]])!r}. Use one unit, "
                f"or read the column as text with {as_text}.",
            )
        if self.kind in ("number", "date"):
            for i, value in self.parsed.items():
                if not self.typist.conventions.learn(self.name, value):
                    what = "decimal mark" if self.kind == "number" else "order of day and month"
                    raise self._refusal(i, f"has another {what} than the cells above. Correct it.")
        return self

    def finish(self) -> Any:
        if self.kind == "number" and self.wanted is None and self._is_list_among_points():
            return read_labels(
                self.grid.cells[self.name], self.typist.reading, self.typist.declared_missing
            )
        if spelt := sorted({cell for cell in self.absent if isinstance(cell, str)} - {"", "NA"}):
            self._note("missing", values=spelt)
        if self.kind == "boolean":
            flags = pd.array([self.parsed.get(i) for i in range(len(self.cells))], dtype="boolean")
            return flags[self.codes] if self.absent else flags.to_numpy(bool)[self.codes]
        if self.kind == "date":
            return self._spread(self._dates(), "datetime64[us]")
        if self.kind == "hours":
            return self.typist.numbers(self._spread(self._hours(), "float64"))
        return self.typist.numbers(self._spread(self._numbers(), "float64"))

    def _is_list_among_points(self) -> bool:
        """Where the decimal mark is the point, 1,3 is two ticked boxes or is refused."""
        i = next((i for i, number in self.parsed.items() if number.marks), None)
        if i is None or not self.typist.conventions.has_decimal_point():
            return False
        if not _are_ticks(self.cells[i] for i in self.parsed):
            return False
        if not self._holds_ticks():
            raise self._refusal(
                i,
                "may be a list, since the file's decimal mark is the point. Say which with "
                f"{type_option(self.name, 'text')} or {type_option(self.name, 'number')}.",
            )
        self.typist.conventions.forget(self.name)
        self._note("mixed", values=[self.cells[i]])
        return True

    def _hours(self) -> dict[int, float]:
        unit = self.wanted if self.wanted in CLOCKS else bare_clock_unit([*self.parsed.values()])
        if unit is None:
            raise self._refusal(
                next(i for i, clock in self.parsed.items() if clock.is_bare),
                "may start with hours or with minutes. Say which with "
                f"{type_option(self.name, 'hours')} or {type_option(self.name, 'minutes')}.",
            )
        self._note(str(unit))
        scale = 60 if unit == "minutes" else 1
        return {i: c.hours / scale if c.is_bare else c.hours for i, c in self.parsed.items()}

    def _spread(self, values: dict[int, Any], dtype: str) -> np.ndarray:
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
        for unit in filter(None, self._units()):
            self._note("percent") if unit == "%" else self._note("unit", values=[unit])
        if flags := sorted(self._flags() - {""}):
            self._note("flags", values=flags)
        return values

    def _decimal(self, i: int, number: Number) -> str:
        mark = self.typist.conventions.decimal_for(number.marks, self.name)
        if mark is None:
            raise self._refusal(
                i,
                f"may be {number.values[',']:g} or {number.values['.']:g}. Give the decimal mark: "
                f"{option('decimal', ',')} for the first, {option('decimal', '.')} for the second.",
            )
        if mark != number.marks:
            self._note("thousands", values=[number.marks])
        return mark

    def _dates(self) -> dict[int, Any]:
        orders = self.typist.conventions.date_orders(self.name)
        values, remarks = {}, set()
        for i, date in self.parsed.items():
            values[i] = date.values[orders[0]]
            if any(date.values[order] != values[i] for order in orders):
                settings = " or ".join(option("date_order", order) for order in orders)
                raise self._refusal(
                    i, f"can be read as more than one date. Say how with {settings}."
                )
            remarks |= {date.remark, orders[0] if len(set(date.values.values())) > 1 else ""}
        for remark in sorted(filter(None, remarks)):
            self._note(remark)
        return values

    def _note(self, kind: str, **details: object) -> None:
        self.typist.reading.note(kind, column=self.name, **details)

    def _refusal(self, i: int, cause: str) -> ShrinkwoodError:
        shown = text.as_text(self.cells[i])[:60]
        return self.grid.refusal(int(np.argmax(self.codes == i)), self.name, f"{shown!r} {cause}")
