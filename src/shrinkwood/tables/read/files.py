"""Read a file as a typed table, whole or in chunks."""

import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from shrinkwood.language import _, deferred
from shrinkwood.runtime.progress import progress
from shrinkwood.tables.numbers import has_long_integers
from shrinkwood.tables.options import ARROW_FACTOR, CLOCKS, Options, Request, Wanted
from shrinkwood.tables.read.body import trim
from shrinkwood.tables.read.bulk import in_bulk
from shrinkwood.tables.read.columns import ColumnTyper, type_of
from shrinkwood.tables.read.delimited import NO_SEPARATOR, open_delimited
from shrinkwood.tables.read.grid import CellGrid, Row
from shrinkwood.tables.read.layout import (
    HEAD_ROWS,
    find_header,
    grid_of,
    is_cut_at_decimal_commas,
    name_columns,
)
from shrinkwood.tables.read.reading import Reading
from shrinkwood.tables.read.sources import EmptyTableError, Source, plain_file
from shrinkwood.tables.read.typed_files import FORMATS, typed_frames, usual_types
from shrinkwood.tables.read.workbooks import sheet_rows
from shrinkwood.tables.text import tidy, twins

CHUNK_CELLS = 500_000
_HEAD_CELLS = 50_000
_PERIOD = re.compile(r"(18|19|20)\d\d([01]\d([0-3]\d)?)?")


def read_table(
    path: Source | pd.DataFrame,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    header_row: int | Sequence[int] | None = None,
    types: Mapping[str, str] | None = None,
    missing_values: Sequence[str | float] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx, xls, ods, Parquet, Stata, SPSS or SAS file as people save it.

    `path` may be compressed, an open file, "-" for standard input, or a pandas table to apply the
    settings to. What was decided about a file is in `.attrs["reading"]`. A cell that cannot be read
    for certain is refused with its line and column, and the message names the setting that
    settles it.

    - `sheet`: a name, or a position from 1. By default, the first that holds a table.
    - `encoding`, `separator`: replace what was found. " " stands for any run of blanks.
    - `decimal`: "." or ",", to settle 1,250.
    - `date_order`: "dmy", "mdy" or "ymd", to settle 03/04/24.
    - `header_row`: the row of names, from 1; a list of rows to join; 0 if there is none.
    - `types`: "number", "text", "date" or "boolean", by column; "hours" or "minutes" for 48:10.
    - `missing_values`: more spellings of a missing value, such as -99.

    >>> import io
    >>> import shrinkwood as sw
    >>> table = sw.read_table(io.StringIO("ville;prix\\nLyon;1 250,50 €\\nNice;980,00 €\\n"))
    >>> table["prix"].tolist(), table.attrs["reading"]["separator"]
    ([1250.5, 980.0], ';')
    """
    if isinstance(missing_values, str | int | float):
        missing_values = [missing_values]
    options = Options(
        sheet, encoding, separator, decimal, date_order, header_row, types or {}, missing_values
    )
    return read_with(path, options)


def read_with(
    source: Source | pd.DataFrame, options: Options, settled: Mapping[str, Wanted] | None = None
) -> pd.DataFrame:
    """`settled` has the types or labels that other files of the same table gave its columns."""
    if isinstance(source, pd.DataFrame):
        return with_options(source, options)
    options = replace(options, types={tidy(str(n)): kind for n, kind in options.types.items()})
    if isinstance(source, io.TextIOBase):
        options.refuse(_("text that is already decoded"), "encoding")
    wanted = {**(settled or {}), **options.types}
    with progress(_("Reading"), 1) as advance, plain_file(source) as (path, reading):
        (grid,) = _grids(path, options, reading, Request(wanted, None, False, advance))
        grid.cells = grid.cells.rename(columns=_as_wanted(grid.cells.columns, settled or {}))
        wanted = {n: kind for n, kind in wanted.items() if n in grid.cells or n in options.types}
        table = ColumnTyper(options, reading).table(grid, wanted)
    table = table if table.columns[0] in wanted else _with_row_names(table, reading)
    reading["rows"] = len(table)
    reading["types"] = dict(zip(table.columns, map(type_of, table.dtypes), strict=True))
    table.attrs["reading"] = reading
    if "variable_labels" in reading:
        table.attrs["labels"] = reading["variable_labels"]
    return table


def with_options(frame: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Apply the options to a typed table, or refuse them. No type depends on the rows."""
    _refuse_unused("frame", options, options.types)
    names = [name for name in frame if options.missing_values or name in options.types]
    if not names and not options.types:
        return frame
    grid = CellGrid(
        usual_types(frame[names] if options.types.keys() <= {*names} else frame), is_typed=True
    )
    table = ColumnTyper(options, Reading(notes=[])).table(grid, options.types)
    nullable_dtypes = {"i": "float64", "b": "boolean"}
    changed = frame.copy(deep=False)
    for name, column in table.items():
        kind = "" if has_long_integers(column) else column.dtype.kind
        changed[name] = column.astype(nullable_dtypes.get(kind, column.dtype)).array
    return changed


class Chunk(NamedTuple):
    """Some rows of a file: their `cells` as written, and the same as a typed `table`."""

    cells: pd.DataFrame
    table: pd.DataFrame
    reading: Reading
    share: float = 1.0
    """About how much of the file these rows are."""


def read_chunks(
    source: Source,
    wanted: Mapping[str, Wanted],
    options: Options,
    cells: int | None = CHUNK_CELLS,
    also: Collection[str] | None = None,
) -> Iterator[Chunk]:
    """Read about `cells` cells at a time, so that memory does not grow with the file; None is all.

    `wanted` gives the type, or the known labels, of the columns that matter. A fault in any other
    column is no reason to stop: that column stays as it was written. Given `also`, the only other
    columns that the caller will use, a large text file's `table` may leave the rest out.
    """
    clocks = {name: kind for name, kind in options.types.items() if kind in CLOCKS}
    wanted = {**options.types, **wanted, **clocks}
    with plain_file(source) as (path, reading):
        typer, shares = None, list[float]()
        for grid in _grids(path, options, reading, Request(wanted, cells, True, shares.append)):
            typer = typer or ColumnTyper(options, reading)
            written, share = grid.as_written(), sum(shares)
            shares.clear()
            grid.cells = grid.cells.rename(columns=_as_wanted(written.columns, wanted))
            if also is not None and grid.written is not None:
                unused = grid.cells.select_dtypes("str").columns.difference([*wanted, *also])
                # Their first rows may still settle another column's decimal mark or order of days.
                typer.table(CellGrid(grid.cells[unused].head(HEAD_ROWS)), {}, strict=())
                if wanted.keys() <= {*grid.cells.columns}:
                    grid.cells = grid.cells.drop(columns=unused)
            yield Chunk(written, typer.table(grid, wanted, strict=wanted), reading, share)


def _as_wanted(names: pd.Index, wanted: Mapping[str, Wanted]) -> dict[str, str]:
    """SALAIRE stands for a wanted salaire, where nothing else could."""
    absent = [name for name in wanted if name not in names]
    others = [name for name in names if name not in wanted] if absent else []
    pairs = (group for group in twins([*others, *absent]) if len(group) == 2)
    return {in_file: name for in_file, name in pairs if name in absent and in_file not in absent}


def _refuse_unused(kind: str, options: Options, wanted: Mapping[str, Wanted]) -> None:
    if kind == "text":
        options.refuse(_("a text file"), "sheet")
    elif kind not in ("frame", *FORMATS):
        options.refuse(_("a workbook"), "encoding", "separator")
    else:
        unused = ["sheet", "separator", "header_row"]
        unused += ["encoding"] * (kind in ("frame", "parquet", "por"))
        # These two serve only where a column of text is to be converted.
        unused += ["decimal"] * ("number" not in wanted.values())
        unused += ["date_order"] * ("date" not in wanted.values())
        options.refuse(_("a table whose columns have their types"), *unused)


def _grids(path: Path, options: Options, reading: Reading, request: Request) -> Iterator[CellGrid]:
    _refuse_unused(kind := reading["format"], options, request.wanted)
    if kind in FORMATS:
        frames = typed_frames(path, options, reading, request)
        grids: Iterator[CellGrid] = (CellGrid(frame, is_typed=True) for frame in frames)
    else:
        grids = _laid_out(path, options, reading, request)
    empty = True
    for grid in grids:
        if len(grid.cells):
            empty = False
            yield grid
    if empty:
        raise EmptyTableError(_("the table is empty: it has column names but no rows."))


def _laid_out(
    path: Path, options: Options, reading: Reading, request: Request
) -> Iterator[CellGrid]:
    wanted, cells, keeps_text, advance = request
    file = open_delimited(path, options, reading) if reading["format"] == "text" else None
    unit = deferred("line") if file else deferred("row")
    rows, merges = (
        (file.rows(advance), {}) if file else sheet_rows(path, options.sheet, reading, advance)
    )
    head = _head(rows, header_row := max(options.header_rows, default=0))
    if file and file.separator == "," and not options.separator and is_cut_at_decimal_commas(head):
        file.separator, reading["separator"] = NO_SEPARATOR, ""
        head = _head(rows := file.rows(advance), header_row)
    header = find_header(head, merges, options, unit, reading)
    size = None if cells is None else int(cells / _weight(head)) + 1
    matched = _as_wanted(pd.Index(header.names), wanted)
    numeric = [wanted.get(matched.get(name, name)) in (None, "number") for name in header.names]
    if file and (bulk := in_bulk(file, head, header, options, numeric, keeps_text, advance)):
        grids = bulk.grids(size and size * ARROW_FACTOR)
    else:
        body = chain((row for row in head if row[0] > header.last_row), rows)
        grids = ((grid_of(batch, header, unit), last) for batch, last in _batches(body, size))
    blank_rows = 0
    for grid, last in grids:
        grid.later_header = header.later
        blank_rows += trim(grid, header, reading, last=last)
        name_columns(grid, header, reading)
        if last and blank_rows:
            reading.note("blank_rows", count=blank_rows)
        yield grid


def _head(rows: Iterator[Row], header_row: int) -> list[Row]:
    """Enough rows to see the layout: fewer where they are wide."""
    head, cells = [], 0
    for row in rows:
        head.append(row)
        cells += len(row[1])
        if len(head) >= header_row + (HEAD_ROWS if cells < _HEAD_CELLS else 12):
            break
    return head


def _weight(head: list[Row]) -> float:
    """The usual row's count of cells, where a long text counts for the memory that it takes."""
    return max(sum(1 + len(str(cell)) // 100 for _, row in head for cell in row) / len(head), 1)


def _batches(rows: Iterator[Row], size: int | None) -> Iterator[tuple[list[Row], bool]]:
    """Batches, each with whether it is the last. The last is long enough to hold any footnotes."""
    batch = list(islice(rows, size))
    while len(ahead := list(islice(rows, HEAD_ROWS))) == HEAD_ROWS:
        yield batch, False
        batch = ahead + list(islice(rows, max((size or 0) - HEAD_ROWS, 0)))
    yield batch + ahead, True


def _with_row_names(table: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """Keep the row names that R and pandas write out of the predictors that "." stands for."""
    unnamed = {"kind": "unnamed", "column": table.columns[0]}
    if unnamed not in reading["notes"] or table.shape[1] == 1:
        return table
    first = table.iloc[:, 0]
    if first.dtype.kind not in "iO" or not first.is_unique:
        return table
    reading["notes"].remove(unnamed)
    reading.note("row_names")
    table = table.iloc[:, 1:]
    if first.dtype.kind == "i" and first.iloc[0] in (0, 1) and (first.diff()[1:] == 1).all():
        return table
    # With a name, months such as 202001 are not taken for row numbers when they are written.
    are_periods = all(_PERIOD.fullmatch(str(label)) for label in first)
    return table.set_axis(first.rename(first.name if are_periods else None))
