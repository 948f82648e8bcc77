"""A table as a workbook, with every digit of its numbers and no live formula."""

import io
import math
import tempfile
from collections.abc import Iterable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, BinaryIO

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _
from shrinkwood.results.table import ResultTable, plain_text

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CHARACTERS = 1_048_576, 16_384, 32_767


def write_xlsx(parts: Iterable[ResultTable], stream: BinaryIO) -> None:
    import xlsxwriter

    # Packed in memory: a zip archive left half written complains again when it is collected.
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="shrinkwood-", ignore_cleanup_errors=True) as folder:
        settings = {"constant_memory": True, "remove_timezone": True, "tmpdir": folder}
        book = xlsxwriter.Workbook(packed, settings)
        try:
            _fill(book, parts)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            for sheet in book.worksheets():
                sheet.row_data_fh.close()
    stream.write(packed.getvalue())


class _EveryDigit(float):
    """XlsxWriter formats a number to 16 digits, and a float may need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self).removesuffix(".0").upper()


def _fill(book: Any, parts: Iterable[ResultTable]) -> None:
    sheet = book.add_worksheet()
    bold = book.add_format({"bold": True})
    title = book.add_format({"bold": True, "align": "center_across"})
    ruled = book.add_format({"top": 1})
    day = book.add_format({"num_format": "yyyy-mm-dd"})
    moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    clock = book.add_format({"num_format": "hh:mm:ss"})

    def write(row: int, column: int, value: Any, style: Any = None) -> None:
        if _fits_a_number_cell(value):
            sheet.write_number(row, column, _EveryDigit(value), style)
        elif isinstance(value, bool | np.bool_):
            sheet.write_boolean(row, column, bool(value))
        elif isinstance(value, date) and value.year > 1900:
            has_time = isinstance(value, datetime) and value.time() != time.min
            sheet.write_datetime(row, column, value, moment if has_time else day)
        elif isinstance(value, time):
            sheet.write_datetime(row, column, value, clock)
        elif text := plain_text(value):
            _check_fits(len(text), _SHEET_CHARACTERS, _("characters in a cell"))
            sheet.write_string(row, column, text, style)

    row, notes = 0, []
    for part in map(ResultTable.laid_out, parts):
        _check_fits(max(row - 1, 0) + len(part.body), _SHEET_ROWS - 1, _("rows"))
        _check_fits(len(part.headers), _SHEET_COLUMNS, _("columns"))
        if row == 0:
            titles = [t for text, span in part.groups for t in [text, *[""] * (span - 1)]]
            for j, text in enumerate(titles, part.n_names):
                sheet.write_string(0, j, text, title)
            row = 1 + bool(titles)
            sheet.freeze_panes(row, 0)
            for j, (name, column) in enumerate(part.body.items()):
                shown = [name, *(column.head(50) if column.dtype.kind in "OM" else [])]
                sheet.set_column(j, j, min(50, max(10, *(len(str(v)) for v in shown)) + 2))
                write(row - 1, j, name, bold)
        for index, values in enumerate(part.body.itertuples(index=False, name=None)):
            if index in part.rules:
                sheet.set_row(row, None, ruled)
            for j, value in enumerate(values):
                write(row, j, value, bold if index == part.marked else None)
            row += 1
        notes = list(part.notes)
    for below, note in enumerate(notes, row + 1):
        write(below, 0, note)


def _fits_a_number_cell(value: Any) -> bool:
    """A sheet has no infinity, and would round an identifier of more than 15 digits."""
    if isinstance(value, (float, np.floating)):
        return math.isfinite(value)
    if isinstance(value, Decimal):
        return value.is_finite() and abs(value) < 10**15
    return (
        isinstance(value, (int, np.integer))
        and type(value) is not bool
        and abs(int(value)) < 10**15
    )


def _check_fits(count: int, most: int, what: str) -> None:
    if count > most:
        raise ShrinkwoodError(
            "A sheet holds at most {most:,} {what}. Write a .csv file instead.",
            most=most,
            what=what,
        )
