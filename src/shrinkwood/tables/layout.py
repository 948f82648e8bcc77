"""Where the table is among the rows of a file: its header, and the rows that are not data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.tables import text
from shrinkwood.tables.dates import parse_date
from shrinkwood.tables.grid import Grid, Row
from shrinkwood.tables.numbers import UNIT, parse_number
from shrinkwood.tables.options import option
from shrinkwood.tables.reading import Reading

HEAD_ROWS = 200
_MOST_ROWS_ABOVE = 40
_UNITS = re.compile(rf"{UNIT}|[(\[].*[)\]]|-")


@dataclass
class Header:
    """`names` has "" for an unnamed column. Data starts after the row numbered `last_row`."""

    names: list[str]
    last_row: int


def is_blank(cells: Sequence[object]) -> bool:
    return not any(not isinstance(cell, str) or text.tidy(cell) for cell in cells)


def is_cut_at_decimal_commas(head: list[Row]) -> bool:
    """One name above numbers: the comma of 1,5 belongs to the number and separates nothing."""
    rows = [cells for _, cells in head if cells]
    return (
        bool(rows)
        and len(rows[0]) == 1
        and all(len(cells) == 1 or parse_number(",".join(cells).strip()) for cells in rows[1:])
    )


def find_header(head: list[Row], stated: int | None, unit: str, reading: Reading) -> Header:
    """Find the names among the first rows, under any title, export details or group names."""
    rows = [(number, cells) for number, cells in head if not is_blank(cells)]
    if not rows:
        raise ShrinkwoodError("the table is empty.")
    if stated == 0:
        return Header([f"x{j + 1}" for j in range(max(len(cells) for _, cells in rows))], 0)
    if stated is None:
        position = _header_position(rows)
    else:
        position = next((i for i, row in enumerate(rows) if row[0] == stated), -1)
        if position < 0:
            raise ShrinkwoodError(f"header_row={stated}, but that {unit} is empty or too far down.")

    number, cells = rows[position]
    below = [cells for _, cells in rows[position + 1 : position + 4]]
    if stated is None and below and _is_data(cells, below[0]):
        raise ShrinkwoodError(
            f"{unit} {number} holds values where the column names should be. Add a header, or use "
            f"{option('header_row', 0)} to call the columns x1, x2 and so on, or "
            f"{option('header_row', number)} if these are the names."
        )
    names = [" ".join(text.as_text(cell).splitlines()) for cell in cells]
    _check_distinct(names, f"{unit} {number}")
    # R's write.table gives its row names no cell in the header. Among commas, a cell too many
    # on each row may as well be a decimal comma.
    if reading.get("separator", ",") != "," and _has_row_names(names, rows[position + 1 :]):
        names.insert(0, "")
    reading["header_row"] = number
    if position:
        reading.note("rows_above", count=position)
    if len(below) > 1 and _is_units(below[0], below[1]):
        number = rows[position + 1][0]
        reading.note("units_row", row=number)
    return Header(names, number)


def _filled(cells: list) -> list[int]:
    return [j for j, cell in enumerate(cells) if not isinstance(cell, str) or cell.strip()]


def _is_value(cell: str | float) -> bool:
    cell = text.tidy(cell) if isinstance(cell, str) else cell
    return parse_number(cell) is not None or parse_date(cell) is not None


def _header_position(rows: list[Row]) -> int:
    comments = sum(1 for _ in takewhile(lambda row: str(row[1][0]).startswith("# "), rows[:-1]))
    if comments and not any(map(_is_value, rows[comments][1])):
        return comments + _header_position(rows[comments:])
    filled = [_filled(cells) for _, cells in rows[: 2 * _MOST_ROWS_ABOVE]]
    widest = max(filled, key=len)
    # R and pandas leave the first name empty, above the names of the rows.
    widths = [len(used) + (used[0] == widest[0] + 1) for used in filled]
    position = next(i for i, width in enumerate(widths) if 2 * width > len(widest))
    if position and widths[position - 1] > 1 and _is_data(rows[position][1], rows[position][1]):
        return position - 1  # the rows are too long for their header, which is no title
    # Group names and export details can be wide too. A later row wins if it is all words, has
    # values under it, and names more columns, or as many after a gap under what was no table.
    for later in range(position + 1, min(len(filled) - 1, _MOST_ROWS_ABOVE)):
        cells, first = rows[later][1], rows[position][1]
        is_detail = later == position + 1 or any(
            _is_value(cell) or cell.rstrip().endswith(":") for cell in first
        )
        after_gap = rows[later][0] > rows[later - 1][0] + 1
        if widths[later] + (after_gap and is_detail) <= widths[position]:
            if widths[later] > 2 and any(map(_is_value, cells)):
                break
            continue
        words = [str(cells[j]).strip() for j in filled[later]]
        if any(_is_value(word) or text.means_missing(word) for word in words):
            break
        if any(map(_is_value, rows[later + 1][1])) and not _is_units(cells, rows[later + 1][1]):
            position = later
    return position


def _has_row_names(names: list[str], rows: list[Row]) -> bool:
    return (
        {len(cells) for _, cells in rows} == {len(names) + 1}
        and all(cells[-1].strip() for _, cells in rows)
        and len({cells[0] for _, cells in rows}) == len(rows) > 1
    )


def _is_data(cells: list, below: list) -> bool:
    """Whether a row has values wherever the next has, and they are not years or 1, 2, 3."""
    values = []
    for cell, under in zip(cells, below, strict=False):
        if _is_value(under) and text.as_text(cell):
            if not _is_value(cell):
                return False
            values.append(text.as_text(cell))
    if not all(value.isdecimal() and len(value) < 10 for value in values):
        return not (len(values) > 1 and all(map(parse_date, values)))
    numbers = np.array(values, dtype=np.int64)
    years = ((numbers >= 1800) & (numbers <= 2100)).all()
    counted = numbers.tolist() in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    return len(numbers) > 0 and not (counted or (years and len(numbers) > 1))


def _is_units(cells: list, below: list) -> bool:
    pairs = [(text.as_text(cell), under) for cell, under in zip(cells, below, strict=False)]
    units = [(cell, under) for cell, under in pairs if cell]
    if any(_is_value(cell) or not _UNITS.fullmatch(cell) for cell, _ in units):
        return False
    return any(_is_value(under) for _, under in units)


def _check_distinct(names: list[str], place: str) -> None:
    first: dict[str, int] = {}
    for j, name in enumerate(names, 1):
        if name and first.setdefault(name, j) != j:
            raise ShrinkwoodError(
                f"{place}: the name {name!r} is a duplicate, in columns {first[name]} and {j}. "
                "Rename one, or give the row of names with header_row (--header-row)."
            )


def grid_of(rows: list[Row], header: Header, unit: str) -> Grid:
    """Square up rows under their header. A row with more cells than names is refused."""
    width = len(header.names)
    needed = max(_filled(header.names)) + 1
    short = {}
    for number, cells in rows:
        if len(cells) > width:
            if extra := _filled(cells[width:]):
                raise ShrinkwoodError(
                    f"{unit} {number} has an extra cell, {cells[width + extra[0]]!r}, in column "
                    f"{width + extra[0] + 1}: the header has {width} columns. Remove it, or put "
                    "quotes around a value that contains the separator."
                )
            del cells[width:]
        elif len(cells) < width:
            if len(cells) < needed:
                short[number] = len(cells)
            cells.extend([""] * (width - len(cells)))
    block = np.empty((len(rows), width), dtype=object, order="F")
    if rows:
        block[:] = [cells for _, cells in rows]
    index = np.array([number for number, _ in rows], dtype=np.int64)
    return Grid(pd.DataFrame(block, index, dtype=object, copy=False), unit, short=short)


def name_columns(grid: Grid, header: Header, reading: Reading) -> None:
    """Name the columns, and drop those with no name and no value."""
    names, empty = list(header.names), []
    for j in (j for j, name in enumerate(header.names) if not name):
        column = grid.cells.iloc[:, j]
        filled = column.notna().to_numpy()
        if column.dtype.kind == "O":
            filled = filled & (column.astype("str").str.strip() != "").to_numpy()
        if 0 < filled.sum() < len(filled) / 2:
            position = int(filled.argmax())
            raise grid.refusal(
                position,
                j + 1,
                f"the extra cell {text.as_text(column.iloc[position])!r} is under no name. "
                "Remove it, or name its column.",
            )
        names[j] = f"column_{j + 1}"
        while names[j] in header.names:
            names[j] += "_"
        if filled.any():
            reading.note("unnamed", column=names[j])
        else:
            empty.append(names[j])
    grid.cells.columns = pd.Index(names)
    if empty:
        grid.cells = grid.cells.drop(columns=empty)
