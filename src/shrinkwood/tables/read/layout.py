"""Where the table is among the rows of a file: its header, and the rows that are not data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, pairwise, takewhile, zip_longest

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _
from shrinkwood.tables import text
from shrinkwood.tables.numbers import FLAGS, UNIT, parse_number
from shrinkwood.tables.options import Options, option
from shrinkwood.tables.read.grid import CellGrid, Row, with_later_header
from shrinkwood.tables.read.groups import Merges, has_groups_of, has_names_under, joined_names
from shrinkwood.tables.read.reading import Reading
from shrinkwood.tables.read.sources import EmptyTableError
from shrinkwood.tables.read.values import is_period, is_value, stands_over_values

HEAD_ROWS = 200
_MOST_ROWS_ABOVE = 40
_MOST_ROWS_UNDER = 12
_UNITS = re.compile(rf"{UNIT}|[(\[].*[)\]]|-")
_TIME = re.compile(r"(?i)(time|temps|time.period|p[ée]riode?s?|years?|années?)( \(\w+\))?")


@dataclass
class Header:
    """`names` has "" for an unnamed column. Data starts after the row numbered `last_row`.

    `later` is the number of a row further down that could also hold the names, or 0.
    """

    names: list[str]
    last_row: int
    later: int = 0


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


def find_header(
    head: list[Row], merges: Merges, options: Options, unit: str, reading: Reading
) -> Header:
    """Find the names among the first rows, under any title or export details."""
    stated = options.header_rows
    rows = [(number, cells) for number, cells in head if not is_blank(cells)]
    if not rows:
        raise EmptyTableError(_("the table is empty."))
    if stated == [0]:
        return Header([f"x{j + 1}" for j in range(max(len(cells) for _number, cells in rows))], 0)
    numbers = [number for number, _cells in rows]
    for number in sorted({*stated} - {*numbers}):
        raise ShrinkwoodError(
            "header_row={stated}, but that {unit} is empty or too far down.",
            stated=number,
            unit=_(unit),
        )
    header = [rows[i] for i in [*map(numbers.index, stated)] or [_header_position(rows)]]
    touching = [(a, b) for a, b in pairwise(head) if a[0] in numbers and b[0] in numbers]
    for upper, lower in touching if len(stated) < 2 else ():
        if upper[0] == header[-1][0]:
            under = [cells for number, cells in rows if number > lower[0]][:40]
            header += [lower] * has_names_under(upper, lower, under, merges)
    for upper, lower in () if stated else reversed(touching):
        if lower[0] == header[0][0] and has_groups_of(upper, header, merges):
            header.insert(0, upper)

    number, cells = header[-1]
    body = rows[numbers.index(number) + 1 :]
    below = [cells for _number, cells in body]
    is_guess = not stated and len(header) == 1
    if is_guess and below and (_is_data(cells, below[0]) or _recurs(cells, below)):
        raise ShrinkwoodError(
            "{unit} {number} holds values where the column names should be. Add a header, or use"
            " {no_header} to call the columns x1, x2 and so on, or {as_header} if these are the"
            " names.",
            unit=_(unit),
            number=number,
            no_header=option("header_row", 0),
            as_header=option("header_row", number),
        )
    names = joined_names(header, merges)
    # R's write.table gives its row names no cell in the header. Among commas, a cell too many
    # on each row may as well be a decimal comma.
    if reading.get("separator", ",") != "," and _has_row_names(names, body):
        names.insert(0, "")
    reading["header_row"] = number
    if n_above := len(rows) - len(body) - len(header):
        reading.note("rows_above", count=n_above)
    if len(header) > 1:
        reading.note("joined_rows", values=[number for number, _cells in header])
    declared = {text.as_text(value) for value in options.missing_values}
    for row in body[: _rows_about_columns(names, below[:40], declared)]:
        number, cells = row[0], [text.as_text(cell) for cell in row[1]]
        reading.note("about_columns", row=number, values=list(filter(None, cells))[:3])
        if _names_the_rows(cells, names, below):
            names = [cell or name for name, cell in zip_longest(names, cells[: len(names)])]
    later = _later_header([row for row in body if row[0] > number][:_MOST_ROWS_ABOVE])
    return Header(numbered(names, reading), number, later)


def _later_header(rows: list[Row]) -> int:
    """The first row of distinct words that stands over a row of as many cells, with values."""
    for (number, cells), (_number, under) in pairwise(rows):
        if any(map(is_value, map(text.as_text, cells))):
            continue
        words = {text.as_text(cell) for cell in cells} - {""}
        is_wide = len(words) >= max(2, len(_filled(under)) - 1, len(_filled(cells)))
        if is_wide and any(map(is_value, under)):
            return number
    return 0


def _rows_about_columns(names: list[str], below: list[list], declared: set[str]) -> int:
    """How many rows under the names give wording, identifiers, units or details.

    Data has values in the columns of numbers and dates. These rows have words there, which recur
    nowhere below. One such word may be a typo, so it takes two, or a form that no answer has.
    A respondent's "unknown" or "refused" is never one.
    """
    n_rows = n_details = 0
    for i, row in enumerate(below[:-1][:_MOST_ROWS_UNDER]):
        cells = [text.as_text(cell) for cell in row]
        present = {j: c for j, c in enumerate(cells) if not text.means_missing(c)}
        words = {
            cell
            for j, cell in present.items()
            if not (cell.lstrip("-")[:1].isdigit() or cell in declared or is_value(cell))
            and not text.is_no_answer(cell)
            and stands_over_values(cell, j, below)
        }
        if not words and any(map(is_value, present.values())):
            break
        labels = {j: row[j] for j, cell in present.items() if not is_value(cell)}
        if any(later[j : j + 1] == [c] for later in below[i + 3 :] for j, c in labels.items()):
            break  # a label that comes back in its column is an answer
        lacks_its_key = not cells[0] and all(later[0] != "" for later in below[i + 1 :])
        is_wording = len(words) > 1 or any(n_rows or lacks_its_key or "?" in word for word in words)
        if all(cell.startswith('{"ImportId"') for cell in cells if cell):
            return i + 1
        if any(map(is_value, present.values())):
            # A detail such as "Last update" has a value, so it goes only with a later row.
            n_details += cells[0] in words
            continue
        if _names_the_rows(cells, names, below) or (
            i == n_rows + n_details and (is_wording or _is_units(row, below[i + 1]))
        ):
            n_rows, n_details = i + 1, 0
    return n_rows


def _names_the_rows(cells: list[str], names: list[str], below: list[list]) -> bool:
    """A cross-table names its two axes on two rows, as in TIME 2023 2024 above GEO."""
    used = [j for j, cell in enumerate(cells) if cell]
    if not used or used[-1] >= min(3, len(names) - 1) or any(map(is_value, cells)):
        return False
    corner, across = names[: used[-1] + 1], filter(None, names[used[-1] + 1 :])
    if any(map(_TIME.fullmatch, corner)) and not any(map(is_period, corner)):
        return all(map(is_period, across))
    j = used[0]
    return bool(_TIME.fullmatch(cells[j])) and any(is_period(r[j]) for r in below if r[j:])


def _recurs(names: list, below: list[list]) -> bool:
    """Whether most of the supposed names are found again in their columns, as labels are."""
    if any(is_value(b) and not is_value(a) for a, b in zip(names, below[0], strict=False)):
        return False
    again = sum(any(row[j : j + 1] == [names[j]] for row in below) for j in _filled(names))
    return again > 0.6 * len(names)


def numbered(names: list[str], reading: Reading) -> list[str]:
    """Give a name that is already taken the first free number, as in age_2."""
    taken, seen, distinct = set(names), set(), []
    for name in names:
        free = name
        if name and name in seen:
            free = next(new for k in count(2) if (new := f"{name}_{k}") not in taken)
            reading.note("duplicate", name=name, into=free)
        seen.add(name)
        taken.add(free)
        distinct.append(free)
    return distinct


def _filled(cells: list) -> list[int]:
    return [j for j, cell in enumerate(cells) if not isinstance(cell, str) or cell.strip()]


def _header_position(rows: list[Row]) -> int:
    comments = sum(1 for _ in takewhile(lambda row: str(row[1][0]).startswith("# "), rows[:-1]))
    if comments and not any(map(is_value, rows[comments][1])):
        return comments + _header_position(rows[comments:])
    filled = [_filled(cells) for _number, cells in rows[: 2 * _MOST_ROWS_ABOVE]]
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
        after_gap = rows[later][0] > rows[later - 1][0] + 1
        is_detail = after_gap and any(
            is_value(cell) or cell.rstrip().endswith(":") for cell in first
        )
        is_wider = widths[later] > widths[position]
        may_tie = after_gap and (is_detail or later == position + 1)
        if widths[later] + may_tie <= widths[position]:
            if widths[later] > 2 and any(map(is_value, cells)):
                break
            continue
        words = [text.as_text(cells[j]) for j in filled[later]]
        under = rows[later + 1][1]
        is_apart = after_gap and (is_detail or (is_wider and widths[position] <= 2))
        has_periods = words[1:] and all(map(is_period, words[1:])) and not is_value(words[0])
        if is_apart and has_periods and not _is_data(cells, under):
            return later
        if any(is_value(word) or text.means_missing(word) for word in words):
            break
        if is_apart or (any(map(is_value, under)) and not _is_units(cells, under)):
            position = later
    return position


def _has_row_names(names: list[str], rows: list[Row]) -> bool:
    return (
        {len(cells) for _number, cells in rows} == {len(names) + 1}
        and all(cells[-1].strip() for _number, cells in rows)
        and len({cells[0] for _number, cells in rows}) == len(rows) > 1
    )


def _is_data(cells: list, below: list) -> bool:
    """Whether a row has values wherever the next has, and they are not periods or 1, 2, 3."""
    over = []
    for cell, under in zip(cells, below, strict=False):
        if is_value(under) and text.as_text(cell):
            if not is_value(cell):
                return False
            over.append((text.as_text(cell), under))
    if not (values := [cell for cell, _ in over]):
        return False
    periods = [cell for cell in cells if is_value(cell)]
    # A lone year may be a count, unless it stands over fractions.
    is_over_fraction = re.fullmatch(r"-?\d+[.,]\d+", text.as_text(over[0][1]))
    if (len(periods) > 1 or is_over_fraction) and all(map(is_period, periods)):
        return cells is not below and all(is_period(under) for _, under in over)
    return values not in ([str(k + start) for k in range(len(values))] for start in (0, 1))


def _is_units(cells: list, below: list) -> bool:
    pairs = [(text.as_text(cell), under) for cell, under in zip(cells, below, strict=False)]
    units = [(cell, under) for cell, under in pairs if cell]
    if any(is_value(cell) or not _UNITS.fullmatch(cell) for cell, _ in units):
        return False
    return any(is_value(under) for _, under in units)


def grid_of(rows: list[Row], header: Header, unit: str) -> CellGrid:
    """Square up rows under their header. A row with more cells than names is refused."""
    width = len(header.names)
    needed = max(_filled(header.names)) + 1
    short = {}
    for number, cells in rows:
        if len(cells) > width:
            if extra := _filled(cells[width:]):
                error = ShrinkwoodError(
                    "{unit} {number} has an extra cell, {cell!r}, in column {column}: the header"
                    " has {count} columns. Remove it, or put quotes around a value that"
                    " contains the separator.",
                    unit=_(unit),
                    number=number,
                    cell=cells[width + extra[0]],
                    column=width + extra[0] + 1,
                    count=width,
                )
                raise with_later_header(error, number, header.later)
            del cells[width:]
        elif len(cells) < width:
            if len(cells) < needed:
                short[number] = len(cells)
            cells.extend([""] * (width - len(cells)))
    block = np.empty((len(rows), width), dtype=object, order="F")
    if rows:
        block[:] = [cells for _number, cells in rows]
    index = np.array([number for number, _cells in rows], dtype=np.int64)
    return CellGrid(pd.DataFrame(block, index, dtype=object, copy=False), unit, short=short)


def name_columns(grid: CellGrid, header: Header, reading: Reading) -> None:
    """Name the columns, and drop those with no name and no value."""
    names, empty = list(header.names), []
    for j in (j for j, name in enumerate(header.names) if not name):
        column = grid.cells.iloc[:, j]
        filled = column.notna().to_numpy()
        if column.dtype.kind == "O":
            filled = filled & (column.astype("str").str.strip() != "").to_numpy()
        is_sparse = 0 < filled.sum() < len(filled) / 2
        before = header.names[j - 1] if j else ""
        if before and filled.any() and (is_sparse or is_period(before)):
            flags = sorted({text.as_text(cell) for cell in column[filled].unique()})
            if all(re.fullmatch(rf"{FLAGS}|\({FLAGS}\)", flag.lower()) for flag in flags):
                reading.note("flags", column=before, values=flags)
                is_sparse, filled = False, filled[:0]
        if is_sparse:
            position = int(filled.argmax())
            raise grid.refusal(
                position,
                j + 1,
                _(
                    "the extra cell {cell!r} is under no name. Remove it, or name its column.",
                    cell=text.as_text(column.iloc[position]),
                ),
            )
        names[j] = f"column_{j + 1}"
        while names[j] in header.names:
            names[j] += "_"
        if filled.any():
            reading.note("unnamed", column=names[j])
        else:
            empty.append(names[j])
    grid.cells.columns = pd.Index(names)
    grid.spellings = {names[j]: words for j, words in grid.spellings.items()}
    if grid.written is not None:
        grid.written.columns = grid.cells.columns
    if empty:
        grid.cells = grid.cells.drop(columns=empty)
