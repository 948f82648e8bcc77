"""Write tables as CSV, xlsx, Markdown or LaTeX, where text stays text."""

import codecs
import gzip
import io
import math
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.language import number
from shrinkwood.tables.atomic import atomic_write
from shrinkwood.tables.numbers import parse_number
from shrinkwood.tables.options import Options

_FORMATS = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".xlsx": "xlsx",
    ".md": "markdown",
    ".tex": "latex",
}
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CHARACTERS = 1_048_576, 16_384, 32_767
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠].|[\t\r]", re.DOTALL)
_SIGNS = '"\r\n\t=+@＝＋－＠'
_DASH = re.compile(r"-(?![\d.,]+(?:[eE]-\d+)?\0)")
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$#!]")
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # In braces, since after a row's \\ a bracket or a star would be read as its argument.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "∞": r"$\infty$",
        "\u202f": r"\,",
    }
)


def write_table(
    table: pd.DataFrame | pd.Series,
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str = ".",
    digits: int = 4,
) -> None:
    """Write a table in the format that `path` ends with: .csv, .tsv, .xlsx, .md or .tex.

    The index becomes the first column, unless it only numbers the rows. CSV (also as .csv.gz) and
    xlsx keep every digit; Markdown and LaTeX show `digits` significant ones. `decimal=","` writes
    the CSV of a French spreadsheet, with semicolons. No text becomes a formula or markup.

    >>> import shrinkwood as sw
    >>> sw.write_table(sw.datasets.load("prostate")[["age", "lpsa"]].head(1), "first.md")
    >>> print(open("first.md").read())
    | age |    lpsa |
    | --: | ------: |
    |  50 | -0.4308 |
    """
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise ShrinkwoodError(
            f"write_table needs a pandas table, not a {type(table).__name__}. "
            "Pass a result such as model.coef_table() or comparison.table."
        )
    check_choice("decimal", decimal, (".", ","))
    check_integer("digits", digits)
    Options(separator=separator)
    write_chunks([_flat(table)], path, separator=separator, decimal=decimal, digits=digits)


def format_of(path: str | os.PathLike[str]) -> str:
    suffixes = [suffix.lower() for suffix in Path(path).suffixes[-2:]]
    if suffixes in ([".csv", ".gz"], [".tsv", ".gz"]):
        suffixes.pop()
    if not suffixes or suffixes[-1] not in _FORMATS:
        raise ShrinkwoodError(
            f"Cannot tell a format from the name {os.fspath(path)!r}. "
            "End it with .csv, .tsv, .xlsx, .md or .tex."
        )
    return _FORMATS[suffixes[-1]]


def write_chunks(
    chunks: Iterable[pd.DataFrame],
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str = ".",
    digits: int = 4,
) -> None:
    """Write frames with the same columns as one table, holding one at a time."""
    kind = format_of(path)
    with atomic_write(path) as stream:
        if kind == "xlsx":
            _write_xlsx(chunks, stream)
        elif kind == "markdown":
            _write_markdown(chunks, stream, digits)
        elif kind == "latex":
            _write_latex(chunks, stream, digits)
        else:
            separator = "\t" if kind == "tsv" else separator or (";" if decimal == "," else ",")
            if Path(path).suffix.lower() == ".gz":
                with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                    write_csv(chunks, packed, separator, decimal)
                return
            if separator == ";":
                # Without this mark, Excel shows the accents of UTF-8 as two wrong letters.
                stream.write(codecs.BOM_UTF8)
            write_csv(chunks, stream, separator, decimal)


def _flat(table: pd.DataFrame | pd.Series) -> pd.DataFrame:
    frame = table.to_frame(table.name or "value") if isinstance(table, pd.Series) else table
    names = [_text(name, " ") for name in frame.columns]
    if frame.index.names != [None] or frame.index.dtype.kind not in "iu":
        names = [_text(name) for name in frame.index.names] + names
        frame = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(allow_duplicates=True)
    return frame.set_axis(names, axis=1)


def _text(value: object, between: str = ", ") -> str:
    if isinstance(value, tuple | list):
        return between.join(map(str, value))
    return "" if _is_missing(value) else str(value)


def _is_missing(value: object) -> bool:
    return pd.isna(value) is True


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts with = + - or @, unless an apostrophe comes first."""
    return f"'{text}" if _FORMULA.match(text) and parse_number(text.strip()) is None else text


def write_csv(chunks: Iterable[pd.DataFrame], stream: Any, separator: str, decimal: str) -> None:
    # A spreadsheet that splits at another separator must not find a formula either.
    needs_quotes = re.compile(f'[{re.escape(separator)}"\r\n]|[;,\t]\\s*[=+\\-@]')

    def spelt(value: object) -> str:
        if isinstance(value, float):
            return "" if value != value else repr(float(value)).replace(".", decimal)
        return _text(value)

    def cells(values: list) -> list[str]:
        texts = [value if type(value) is str else spelt(value) for value in values]
        # A look at the whole column spares nearly every column the work for each cell.
        whole = "\0".join(["", *texts, ""])
        if not any(sign in whole for sign in _SIGNS + separator) and not _DASH.search(whole):
            return texts
        texts = [_inert(text) for text in texts]
        return ['"' + t.replace('"', '""') + '"' if needs_quotes.search(t) else t for t in texts]

    for position, chunk in enumerate(chunks):
        if position == 0:
            stream.write((separator.join(cells(list(chunk.columns))) + "\n").encode())
        columns = [cells(_values(column)) for _, column in chunk.items()]
        lines = (separator.join(row) or '""' for row in zip(*columns, strict=True))
        stream.write("\n".join([*lines, ""]).encode())


def _values(column: pd.Series) -> list:
    return column.astype("str").tolist() if column.dtype.kind == "M" else column.tolist()


def _write_xlsx(chunks: Iterable[pd.DataFrame], stream: BinaryIO) -> None:
    import xlsxwriter

    # Packed in memory: a zip archive left half written complains again when it is collected.
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="shrinkwood-", ignore_cleanup_errors=True) as folder:
        settings = {"constant_memory": True, "remove_timezone": True, "tmpdir": folder}
        book = xlsxwriter.Workbook(packed, settings)
        try:
            _fill(book, chunks)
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


def _fill(book: Any, chunks: Iterable[pd.DataFrame]) -> None:
    sheet = book.add_worksheet()
    bold = book.add_format({"bold": True})
    day = book.add_format({"num_format": "yyyy-mm-dd"})
    moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})

    def write(row: int, column: int, value: Any, style: Any = None) -> None:
        if isinstance(value, bool | np.bool_):
            sheet.write_boolean(row, column, bool(value))
        elif _fits_a_number_cell(value):
            sheet.write_number(row, column, _EveryDigit(value))
        elif isinstance(value, pd.Timestamp) and value.year > 1900:
            sheet.write_datetime(row, column, value, day if value == value.floor("D") else moment)
        elif text := _text(value):
            _check_fits(len(text), _SHEET_CHARACTERS, "characters in a cell")
            sheet.write_string(row, column, text, style)

    row = 0
    for chunk in chunks:
        _check_fits(row + len(chunk), _SHEET_ROWS - 1, "rows")
        _check_fits(chunk.shape[1], _SHEET_COLUMNS, "columns")
        if row == 0:
            sheet.freeze_panes(1, 0)
            for j, (name, column) in enumerate(chunk.items()):
                shown = [name, *(column.head(50) if column.dtype.kind in "OM" else [])]
                sheet.set_column(j, j, min(50, max(10, *(len(str(v)) for v in shown)) + 2))
                write(0, j, str(name), bold)
        for values in chunk.itertuples(index=False, name=None):
            row += 1
            for j, value in enumerate(values):
                write(row, j, value)


def _fits_a_number_cell(value: Any) -> bool:
    """A sheet has no infinity, and would round an identifier of more than 15 digits."""
    if isinstance(value, int | np.integer):
        return abs(int(value)) < 10**15
    return isinstance(value, float | np.floating) and math.isfinite(value)


def _check_fits(count: int, most: int, what: str) -> None:
    if count > most:
        raise ShrinkwoodError(f"A sheet holds at most {most:,} {what}. Write a .csv file instead.")


def _shown(column: pd.Series, digits: int, escape: Callable[[str], str]) -> list[str]:
    """A column for reading: its name, then its cells, each on one line."""
    texts = [number(v, digits) if isinstance(v, float) else _text(v) for v in _values(column)]
    return [escape(" ".join(text.splitlines())) for text in [str(column.name), *texts]]


def _write_markdown(chunks: Iterable[pd.DataFrame], stream: BinaryIO, digits: int) -> None:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", text).translate(_HTML)

    for position, chunk in enumerate(chunks):
        columns = []
        for _, column in chunk.items():
            name, *cells = _shown(column, digits, escape)
            width = max(3, *map(len, [name, *cells]))
            is_number = column.dtype.kind in "iuf"
            rule = "-" * (width - 1) + (":" if is_number else "-")
            pad = str.rjust if is_number else str.ljust
            columns.append([pad(c, width) for c in ([] if position else [name, rule]) + cells])
        lines = (f"| {' | '.join(row)} |\n" for row in zip(*columns, strict=True))
        stream.write("".join(lines).encode())


def _write_latex(chunks: Iterable[pd.DataFrame], stream: BinaryIO, digits: int) -> None:
    for position, chunk in enumerate(chunks):
        columns = [_shown(c, digits, lambda text: text.translate(_LATEX)) for _, c in chunk.items()]
        names, *lines = (" & ".join(row) + " \\\\\n" for row in zip(*columns, strict=True))
        if position == 0:
            aligned = "".join("r" if dtype.kind in "iuf" else "l" for dtype in chunk.dtypes)
            stream.write(f"\\begin{{tabular}}{{{aligned}}}\n\\hline\n{names}\\hline\n".encode())
        stream.write("".join(lines).encode())
    stream.write(b"\\hline\n\\end{tabular}\n")
