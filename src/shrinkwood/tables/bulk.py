"""Read a large text file with pandas' parser, trusting it only where it cannot misread.

Columns that start as bare numbers are parsed by pandas; all others arrive as text for the usual
typing. A file whose lines are not all complete is left to the row-by-row reader.
"""

import mmap
import re
import warnings
from collections.abc import Collection
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.tables.delimited import SEPARATORS, Delimited, blocks
from shrinkwood.tables.grid import Grid, Row, distinct_texts, in_arrow
from shrinkwood.tables.layout import Header
from shrinkwood.tables.numbers import PLAIN_MISSING, Plain, parse_number, plain_numbers
from shrinkwood.tables.options import Options

SMALLEST_FILE = 1 << 19
# Bytes are compared in pieces that fit the processor's cache.
_PIECE = 1 << 18
_NEWLINE, _QUOTE = b'\n"'
_VALUES = ("true", "false", "nan")


def read_bulk(file: Delimited, head: list[Row], header: Header, options: Options) -> Grid | None:
    """The cells under `header`, or None for a file that needs the row-by-row reader."""
    width = len(header.names)
    rows = [cells for number, cells in head if number > header.last_row and cells]
    if width == 1 or not rows or any(len(cells) != width for cells in rows):
        return None
    if file.encoding.startswith(("utf-16", "utf-32")) or file.separator not in SEPARATORS:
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
    # Asking pandas for text doubles its time, so it is asked only where it could see a number.
    forced = [j for j in range(width) if j not in numeric and not any(map(_is_word, columns[j]))]
    read = partial(_read, file, skipped, width, mark)
    try:
        cells = read(numeric, forced)
        if not _is_complete(file, skipped, cells):
            return None
        if doubtful := _doubtful(cells, numeric, trusted):
            cells[doubtful] = read((), doubtful, usecols=doubtful)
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
    mark = "," if "," in shown and "." not in shown and file.separator != "," else "."
    others = (c for c, plain in zip(columns, plains, strict=True) if not plain or plain.mark == ",")
    # Any other use of a comma or a point inside a number makes the usual typing decide.
    rival = re.compile(r"\d,\d+\.\d|,\d{3},\d" if mark == "," else r"\d,\d|\.\d{3}\.\d")
    trusted = (mark in shown or file.separator != ";") and not any(
        rival.search("\0".join(column)) for column in others
    )
    return mark, mark in shown, trusted if options.decimal is None else options.decimal == mark


def _is_word(cell: str) -> bool:
    return (
        bool(cell) and parse_number(cell.strip()) is None and not cell.lower().startswith(_VALUES)
    )


def _read(
    file: Delimited,
    skipped: int,
    width: int,
    mark: str,
    numeric: Collection[int],
    forced: list[int],
    **more: Any,
) -> pd.DataFrame:
    missing: Any = PLAIN_MISSING
    if len(numeric) < width:
        missing = {j: PLAIN_MISSING if j in numeric else ("",) for j in range(width)}
    with file.path.open("rb") as stream:
        padded_quotes = f'{file.separator} "'.encode() in next(blocks(stream))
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
            skipinitialspace=padded_quotes,
            decimal=mark,
            dtype=dict.fromkeys(forced, "str") or None,
            keep_default_na=False,
            na_values=missing,
            **more,
        )


def _doubtful(cells: pd.DataFrame, numeric: dict[int, Plain], trusted: bool) -> list[int]:
    """Columns whose later cells are not like their first ones, and must be seen as text."""
    dtypes = cells.dtypes.tolist()
    doubtful = [j for j, dtype in enumerate(dtypes) if j not in numeric and dtype != "str"]
    for j, plain in numeric.items():
        if dtypes[j].kind not in "if":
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
    if len(numeric) == cells.shape[1] and _has_empty_row(cells):
        doubtful.append(0)
    return sorted(set(doubtful))


def _has_empty_row(cells: pd.DataFrame) -> bool:
    rows = np.flatnonzero(cells[0].isna())
    for j in range(1, cells.shape[1]):
        if not len(rows):
            break
        rows = rows[pd.isna(cells[j].to_numpy()[rows])]
    return len(rows) > 0


def _is_complete(file: Delimited, skipped: int, cells: pd.DataFrame) -> bool:
    """Whether pandas saw every cell: it pads short rows, stops at NUL and accepts stray quotes."""
    with file.path.open("rb") as stream:
        for _ in range(skipped):
            stream.readline()
        start = stream.tell()
        body = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    if start == len(body) or body.find(b"\0", start) >= 0:
        return False
    data = np.frombuffer(body, np.uint8, offset=start)
    pieces = [data[first : first + _PIECE] for first in range(0, len(data), _PIECE)]

    def count(byte: int) -> int:
        return sum(int(np.count_nonzero(piece == byte)) for piece in pieces)

    separator, expected = ord(file.separator), len(cells) * (cells.shape[1] - 1)
    may_be_short = cells.iloc[:, -1].hasnans
    texts = [cells[j] for j, dtype in enumerate(cells.dtypes) if dtype.kind == "O"]
    if not texts or body.find(b'"', start) < 0:
        return not may_be_short or count(separator) == expected
    # With one line to each row, no quote has swallowed another row.
    if count(_NEWLINE) + (data[-1] != _NEWLINE) == len(cells):
        if not may_be_short:
            return True
        if not any(_holds(text, file.separator) for text in texts):
            return count(separator) == expected
    return _separators_outside_quotes(pieces, separator) == expected


def _holds(cells: pd.Series, separator: str) -> bool:
    if in_arrow(cells):
        return bool(cells.str.contains(separator, regex=False).any())
    return separator in "".join(distinct_texts(cells))


def _separators_outside_quotes(pieces: list[np.ndarray], separator: int) -> int | None:
    """None if a quote closes in the middle of a cell."""
    may_follow = np.zeros(256, bool)
    may_follow[[separator, *b'"\r\n']] = True
    count, quoted = 0, False
    for data in pieces:
        quotes = np.flatnonzero(data == _QUOTE)
        closing = quotes[0 if quoted else 1 :: 2]
        if not may_follow[data[closing[closing + 1 < len(data)] + 1]].all():
            return None
        edges = np.concatenate([[0], quotes, [len(data)]])
        outside = np.repeat((np.arange(len(quotes) + 1) & 1) == quoted, np.diff(edges))
        count += int(np.count_nonzero((data == separator) & outside))
        quoted ^= len(quotes) % 2 == 1
    return count
