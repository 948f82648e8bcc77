"""From cells to typed columns: which type each one has, given the others."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.runtime.parallel.threads import thread_map
from shrinkwood.tables import text
from shrinkwood.tables.numbers import (
    PLAIN_MISSING,
    PlainNumbers,
    has_long_integers,
    parse_number,
    plain_numbers,
)
from shrinkwood.tables.options import CLOCKS, Options, Wanted
from shrinkwood.tables.read.conventions import Conventions
from shrinkwood.tables.read.dates import is_season, parse_date
from shrinkwood.tables.read.grid import CellGrid, stretches
from shrinkwood.tables.read.labels import read_labels
from shrinkwood.tables.read.long_columns import amounts, iso_moments
from shrinkwood.tables.read.parsing import PARSERS, ParsedColumn, are_ticks, tidy_cell
from shrinkwood.tables.read.reading import Reading

_SAMPLE = 200
_FEW_COLUMNS, _LONG_COLUMN = 50, 100_000


class ColumnTyper:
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
        self, grid: CellGrid, wanted: Mapping[str, Wanted], *, strict: Collection[str] | None = None
    ) -> pd.DataFrame:
        """Type every column. One outside `strict` that cannot be typed is left as it is."""
        cells = grid.cells
        for name in wanted:
            if name not in cells.columns:
                hint = suggestion(str(name), cells.columns)
                raise ShrinkwoodError(
                    "the table has no column {name!r}. {hint}", name=name, hint=hint
                )
        self.missing_marks |= grid.missing_marks
        if grid.decimal:
            self.conventions.record_evidence("", grid.decimal, grid.decimal)

        def attempt(name: str, step: Callable[..., Any], *arguments: Any) -> Any:
            try:
                return step(*arguments)
            except ShrinkwoodError:
                if strict is None or name in strict:
                    raise
                return cells[name].array

        # Every column gives its evidence before any ambiguous cell is settled.
        names = self._unfinished(cells, wanted)
        # Arrow scans a long column of text without the interpreter's lock.
        map_columns: Any = partial(thread_map, n_jobs=-1) if len(cells) > _LONG_COLUMN else map
        started = map_columns(lambda n: attempt(n, self._start, grid, n, wanted.get(n)), names)
        typed = dict(zip(names, started, strict=True))
        for name, column in typed.items():
            if isinstance(column, ParsedColumn):
                typed[name] = attempt(name, column.finish)
        for name, words in grid.spellings.items():
            self.note_missing(name, words)
        order = {name: position for position, name in enumerate(cells.columns.tolist())}
        self.reading["notes"].sort(key=lambda note: order.get(note.get("column"), -1))
        if mark := self.conventions.decimal():
            self.reading["decimal"] = mark
        if date_order := self.conventions.date_order():
            self.reading["date_order"] = date_order
        return _with_columns(cells, typed).reset_index(drop=True)

    def _unfinished(self, cells: pd.DataFrame, wanted: Mapping[str, Wanted]) -> list[str]:
        """Columns that need work, which spares a wide table of numbers a visit to each."""
        floats = cells.iloc[:8].select_dtypes("float64")
        first = floats.to_numpy()
        fractional = set(floats.columns[(first > np.floor(first)).any(axis=0)])
        return [
            name
            for name, dtype in zip(cells.columns, cells.dtypes, strict=True)
            if self.missing_numbers
            or wanted.get(name, "number") != "number"
            or not (name in fractional or dtype == np.int64)
        ]

    def _start(self, grid: CellGrid, name: str, wanted: Wanted) -> Any:
        """A column's values, or a `ParsedColumn` that waits for the evidence of the others."""
        cells = grid.cells[name]
        if wanted is None and grid.is_typed and cells.dtype == "str":
            wanted = "text"
        if wanted is not None and wanted not in [*PARSERS, *CLOCKS]:
            return read_labels(cells, self.reading, self.declared_missing, wanted)
        if cells.dtype.kind in "iuf" and wanted in (None, "number"):
            return self.numbers(cells.to_numpy())
        if wanted in (None, type_of(cells.dtype)) and (
            cells.dtype.kind in "bM" or isinstance(cells.dtype, pd.CategoricalDtype)
        ):
            return self._without_declared(cells).array
        if cells.dtype.kind == "O" and wanted in (None, "number"):
            if (stored := self._stored_numbers(name, cells)) is not None:
                return self.numbers(stored)
            plain = _plain(cells)
            if plain is not None and plain.proven and not (plain.mark == "," and are_ticks(cells)):
                if plain.mark:
                    self.conventions.record_evidence(name, plain.mark, plain.mark)
                return self.numbers(plain.values())
        sample = self._sample(cells)
        kind = _likely_kind(sample) if wanted is None else str(wanted)
        kind = "hours" if kind in CLOCKS else kind
        if wanted == "number" and _likely_kind(sample) in ("hours", "boolean"):
            kind = _likely_kind(sample)  # a model counts both as numbers
        in_arrow = cells.dtype == "str"
        if kind == "date" and in_arrow and (moments := iso_moments(cells, sample)) is not None:
            return self._without_declared(pd.Series(moments)).array
        may_be_amounts = (
            kind == "number" and in_arrow and not (self.declared_missing or are_ticks(sample))
        )
        if may_be_amounts and (parsed_amounts := amounts(cells)):
            # A few cells give the column's evidence and its notes.
            values, example_rows = parsed_amounts
            ParsedColumn(
                self, CellGrid(grid.cells.iloc[example_rows]), name, kind, kind
            ).checked().finish()
            return self.numbers(values)
        if kind != "text":
            column = ParsedColumn(self, grid, name, kind, wanted)
            if wanted is not None or not column.holds_labels():
                return column.checked()
        return read_labels(cells, self.reading, self.declared_missing)

    def _stored_numbers(self, name: str, cells: pd.Series) -> np.ndarray | None:
        """A workbook's column of numbers, whose only words spell a missing value."""
        if cells.dtype != object or float not in map(type, stretches(cells, _SAMPLE)):
            return None
        values = cells.to_numpy()
        is_word = np.fromiter(map(str.__instancecheck__, values.tolist()), bool, len(values))
        words = set(map(text.tidy, set(values[is_word].tolist())))
        if not all(map(self.is_missing, words)):
            return None
        self.note_missing(name, words)
        return np.where(is_word, np.nan, values).astype(np.float64)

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
        for some in (stretches(cells, _SAMPLE), None):
            values = map(tidy_cell, cells.unique()[:_SAMPLE] if some is None else some)
            if sample := [value for value in values if not self.is_missing(value)]:
                break
        return sample

    def note_missing(self, column: str, words: set[str]) -> None:
        if unusual := sorted(words.difference(PLAIN_MISSING)):
            self.reading.note("missing", column=column, values=unusual)

    def is_missing(self, cell: str | float) -> bool:
        return (
            text.means_missing(cell) or cell in self.declared_missing or cell in self.missing_marks
        )

    def numbers(self, values: np.ndarray) -> Any:
        """Integers where all are whole, so that 12 and 12.0 give the same table."""
        if self.missing_numbers and (is_gap := np.isin(values, self.missing_numbers)).any():
            if has_long_integers(values):
                return pd.Series(values).astype("str").mask(is_gap).array
            values = np.where(is_gap, np.nan, values)
        if values.dtype.kind != "f":
            return values if values.dtype == np.uint64 else values.astype(np.int64, copy=False)
        if (values == np.rint(values)).all() and (np.abs(values) <= 2**53).all():
            return values.astype(np.int64)
        return values.astype(np.float64, copy=False)


def _with_columns(cells: pd.DataFrame, typed: dict[str, Any]) -> pd.DataFrame:
    """One by one, the other columns are not copied; but many would take quadratic time."""
    if len(typed) > _FEW_COLUMNS:
        changed = pd.DataFrame(typed, index=cells.index, copy=False)
        return pd.concat([cells.drop(columns=list(typed)), changed], axis=1)[cells.columns]
    table = cells.copy(deep=False)
    for name, values in typed.items():
        table[name] = pd.Series(values, cells.index, copy=False)
    return table


def _plain(cells: pd.Series) -> PlainNumbers | None:
    if cells.dtype == object:
        return plain_numbers(cells.tolist())
    if cells.dtype != "str" or plain_numbers(cells.iloc[:_SAMPLE].fillna("").tolist()) is None:
        return None
    return plain_numbers(cells.to_numpy(object, na_value="").tolist())


def type_of(dtype: Any) -> str:
    """The name in TYPES of a pandas type."""
    return {"b": "boolean", "M": "date", "i": "number", "u": "number", "f": "number"}.get(
        dtype.kind, "text"
    )


def _likely_kind(sample: list[str | float]) -> str:
    """The type that reads most of the sample, if it reads enough to deserve a full look."""
    if not sample:
        return "number"
    distinct = set(sample)
    best, most = "text", 0.2
    for kind, parse in PARSERS.items():
        read = {cell for cell in distinct if parse(cell) is not None}
        share = max(len(read) / len(distinct), sum(cell in read for cell in sample) / len(sample))
        if share > most:
            best, most = kind, share
        if most > 0.5:
            break
    return "text" if best == "date" and all(map(is_season, distinct)) else best
