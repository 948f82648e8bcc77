"""Read a large text file with pandas' parser, trusting it only where it cannot misread.

Columns that start as bare numbers are parsed by pandas; all others arrive as text for the usual
typing. A file whose lines are not all complete is left to the row-by-row reader.
"""

import re
import warnings
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.tables.delimited import Delimited, blocks
from shrinkwood.tables.grid import Grid, Row
from shrinkwood.tables.layout import Header
from shrinkwood.tables.numbers import PLAIN_MISSING, Plain, plain_numbers
from shrinkwood.tables.options import Options

SMALLEST_FILE = 1 << 19
_NEWLINE, _QUOTE = b'\n"'


def read_bulk(file: Delimited, head: list[Row], header: Header, options: Options) -> Grid | None:
    """The cells under `header`, or None for a file that needs the row-by-row reader."""
    width = len(header.names)
    rows = [cells for number, cells in head if number > header.last_row and cells]
    if width == 1 or not rows or any(len(cells) != width for cells in rows):
        return None
    if file.encoding.startswith(("utf-16", "utf-32")) or not file.separator.isascii():
        return None
    first_line = next(number for number, cells in head if number > header.last_row and cells)
    skipped = sum(number < first_line for number, _ in head) + file.hint_lines
    if skipped != first_line - 1:
        return None
    columns = list(zip(*rows, strict=True))
    plains = [plain_numbers(column) for column in columns]
    mark, proven, trusted = _decimal_mark(file, columns, plains, options)
    numeric = {
        j: plain
        for j, plain in enumerate(plains)
        if plain is not None
        and plain.mark in ("", mark)
        and (plain.proven or trusted)
        and options.types.get(header.names[j], "number") == "number"
    }
    read = partial(_read, file, skipped, width, mark)
    try:
        cells = read([j for j in range(width) if j not in numeric])
        if not _is_complete(file, skipped, cells):
            return None
        if doubtful := _doubtful(cells, numeric, trusted):
            cells[doubtful] = read(doubtful, usecols=doubtful)
    except (ValueError, OverflowError, pd.errors.ParserWarning):
        return None

    def line_of(label: int) -> int:
        lines = (n for n, row in file.rows() if n >= first_line and len(row) > 1)
        return next(islice(lines, int(label), None))

    return Grid(cells, "line", line_of, decimal=mark if proven else "")


def _decimal_mark(
    file: Delimited, columns: list[tuple], plains: list[Plain | None], options: Options
) -> tuple[str, bool, bool]:
    """The mark for pandas, whether a cell proves it, and whether it also settles 1.250."""
    shown = {plain.mark for plain in plains if plain is not None and plain.proven}
    mark = "," if "," in shown and file.separator != "," else "."
    others = (c for c, plain in zip(columns, plains, strict=True) if not plain or plain.mark == ",")
    # Any other use of a comma or a point inside a number makes the usual typing decide.
    rival = re.compile(r"\d,\d+\.\d|,\d{3},\d" if mark == "," else r"\d,\d|\.\d{3}\.\d")
    trusted = (mark in shown or file.separator != ";") and not any(
        rival.search("\0".join(column)) for column in others
    )
    return mark, mark in shown, trusted if options.decimal is None else options.decimal == mark


def _read(
    file: Delimited, skipped: int, width: int, mark: str, text: list[int], **more: Any
) -> pd.DataFrame:
    missing: Any = PLAIN_MISSING
    if text:
        missing = dict.fromkeys(range(width), PLAIN_MISSING) | dict.fromkeys(text, ("",))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        warnings.simplefilter("error", pd.errors.ParserWarning)
        return pd.read_csv(
            file.path,
            sep=file.separator,
            encoding=file.encoding,
            compression=None,
            header=None,
            names=range(width),
            index_col=False,
            skiprows=skipped,
            skipinitialspace=True,
            decimal=mark,
            dtype=dict.fromkeys(text, "str") or None,
            keep_default_na=False,
            na_values=missing,
            **more,
        )


def _doubtful(cells: pd.DataFrame, numeric: dict[int, Plain], trusted: bool) -> list[int]:
    """Columns whose later cells are not like their first ones, and must be seen as text."""
    doubtful = []
    kinds = [dtype.kind for dtype in cells.dtypes]
    for j, plain in numeric.items():
        if kinds[j] not in "if":
            doubtful.append(j)
        elif not plain.mark:
            values = cells[j].to_numpy()
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            widths = set(map(len, plain.text.replace("NA", "").split("\0"))) - {0}
            # 75001 may be followed by 01000, which pandas reads as 1000.
            padded = len(widths) == 1 and min(widths) > 1 and 0 <= low < 10 ** (min(widths) - 1)
            if padded or high >= 2**53 or (not trusted and (values % 1 > 0).any()):
                doubtful.append(j)
    # Only the text can tell a row of NA from a blank row.
    if len(numeric) == cells.shape[1] and cells[cells[0].isna()].isna().all(axis=1).any():
        doubtful.append(0)
    return sorted(set(doubtful))


def _is_complete(file: Delimited, skipped: int, cells: pd.DataFrame) -> bool:
    """Whether every row had all its cells: pandas pads short ones and accepts stray quotes."""
    separator = ord(file.separator)
    separators, quoted = 0, False
    with file.path.open("rb") as stream:
        for _ in range(skipped):
            stream.readline()
        for block in blocks(stream):
            data = np.frombuffer(block, np.uint8)
            if b"\0" in block:
                return False
            if not quoted and b'"' not in block:
                separators += np.count_nonzero(data == separator)
                continue
            quotes = np.flatnonzero(data == _QUOTE)
            closing = quotes[0 if quoted else 1 :: 2]
            after = data[closing[closing + 1 < len(data)] + 1]
            if not np.isin(after, (separator, _NEWLINE, _QUOTE, ord("\r")), kind="table").all():
                return False
            stretches = np.diff(quotes, prepend=0, append=len(data))
            outside = np.repeat(np.arange(len(stretches)) % 2 == quoted, stretches)
            separators += np.count_nonzero((data == separator) & outside)
            quoted ^= len(quotes) % 2 == 1
    return separators == len(cells) * (cells.shape[1] - 1)
