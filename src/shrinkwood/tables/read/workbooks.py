"""The rows of one sheet of an xlsx, xls or ods workbook."""

import datetime
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from shrinkwood.errors import ShrinkwoodError, listed, suggestion
from shrinkwood.tables.read.grid import Row
from shrinkwood.tables.read.groups import Merges
from shrinkwood.tables.read.reading import Reading
from shrinkwood.tables.read.sources import damaged
from shrinkwood.tables.text import spelling_key

_FRONT_MATTER = re.compile(
    r"summary|sommaire|résumé|(table of )?contents|structure|notes?|read.?me|lisez.?moi|cover"
    r"|m[eé]tad(ata|onnées).*|documentation|présentation|about|overview|info(rmation)?s?|index"
)


def sheet_rows(
    path: Path, sheet: str | int | None, reading: Reading, advance: Callable[[float], None]
) -> tuple[Iterator[Row], Merges]:
    """Each row of the chosen sheet with the number that the spreadsheet shows, and its merges."""
    try:
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        merges = reading["format"] != "ods"  # calamine does not read those of an ods file
        load = partial(book.get_sheet_by_name, load_merged_cells=merges)
        chosen = _first_table(book, load) if sheet is None else load(_name(book, sheet))
    except PasswordError:
        raise ShrinkwoodError("the workbook has a password. Save a copy without one.") from None
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise ShrinkwoodError(
                "a sheet spans over 100 million cells. Delete the stray cells far from its table."
            ) from None
        raise damaged(error) from error
    reading["sheet"] = chosen.name
    if others := [name for name in book.sheet_names if name != chosen.name]:
        reading.note("other_sheets", values=others)
    if chosen.start is None:
        return iter(()), {}
    merged, across = (merges and chosen.merged_cell_ranges) or [], defaultdict[int, set](set)
    for (top, first), (_, last) in merged:
        if first < last:
            across[top + 1].update(j - chosen.start[1] for j in range(first + 1, last + 1))
    return _rows(chosen, merged, advance), dict(across)


def _rows(sheet: CalamineSheet, merged: list, advance: Callable[[float], None]) -> Iterator[Row]:
    """A cell merged down several rows belongs to each of them, though only the first holds it."""
    left = sheet.start[1] if sheet.start else 0
    continued = defaultdict(list)
    for (top, column), (bottom, _) in merged:
        if left <= column < left + sheet.width:
            for row in range(top + 1, min(bottom, sheet.total_height) + 1):
                continued[row].append(column - left)
    above: list = []
    share = 1 / (sheet.total_height + 1)
    for row, raw_cells in enumerate(sheet.iter_rows()):
        cells = [
            cell if type(cell) is float or type(cell) is str else _spelt(cell) for cell in raw_cells
        ]
        # Under a title merged over two rows there is nothing to continue.
        if row in continued and any(cell != "" for cell in cells):
            for j in continued[row]:
                cells[j] = above[j]
        above = list(cells)
        advance(share)
        yield row + 1, cells


def _name(book: CalamineWorkbook, sheet: str | int) -> str:
    names = book.sheet_names
    for name in names:
        if isinstance(sheet, str) and spelling_key(name) == spelling_key(sheet):
            return name
    if not str(sheet).isdecimal():
        raise ShrinkwoodError(
            "there is no sheet {sheet!r}. {hint}", sheet=sheet, hint=suggestion(str(sheet), names)
        )
    if not 1 <= int(sheet) <= len(names):
        raise ShrinkwoodError(
            "there is no sheet {sheet}. Counting from 1: {names}.", sheet=sheet, names=listed(names)
        )
    return names[int(sheet) - 1]


def _first_table(book: CalamineWorkbook, load: Callable[[str], CalamineSheet]) -> CalamineSheet:
    """The first visible sheet with two rows and two columns that is not about the others."""
    sheets = []
    for entry in sorted(
        book.sheets_metadata, key=lambda e: bool(_FRONT_MATTER.fullmatch(spelling_key(e.name)))
    ):
        if entry.typ == SheetTypeEnum.WorkSheet and entry.visible == SheetVisibleEnum.Visible:
            sheets.append(sheet := load(entry.name))
            if sheet.height > 1 and sheet.width > 1:
                cells = {cell for row in sheet.to_python(nrows=60) for cell in row} - {entry.name}
                if cells.isdisjoint(book.sheet_names) or float in map(type, cells):
                    return sheet
    if not sheets:
        raise ShrinkwoodError("the workbook has no visible sheet. Name one with sheet (--sheet).")
    return max(sheets, key=lambda sheet: sheet.height)


def _spelt(cell: object) -> str | float:
    """Dates, times and truth values as unambiguous text, to be typed like any other cell."""
    if type(cell) is int:
        return float(cell)
    if isinstance(cell, datetime.timedelta):
        return cell / datetime.timedelta(hours=1)
    return str(cell)
