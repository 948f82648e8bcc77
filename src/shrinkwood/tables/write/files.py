"""Write a table to a file, in the format that its name ends with."""

import codecs
import gzip
import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.language import _
from shrinkwood.results.display import html_lines
from shrinkwood.results.markup import latex_lines, markdown_lines
from shrinkwood.results.table import ResultTable
from shrinkwood.runtime.progress import progress
from shrinkwood.tables.options import Options
from shrinkwood.tables.write.atomic import atomic_write
from shrinkwood.tables.write.csv_writer import write_csv
from shrinkwood.tables.write.docx_writer import write_docx
from shrinkwood.tables.write.xlsx_writer import write_xlsx

_FORMATS = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".xlsx": "xlsx",
    ".md": "markdown",
    ".tex": "latex",
    ".docx": "word",
    ".html": "html",
}
_MARKUPS = {"markdown": markdown_lines, "latex": latex_lines, "html": html_lines}


def write_table(
    table: pd.DataFrame | pd.Series | ResultTable,
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str = ".",
    digits: int = 4,
) -> None:
    """Write a table as the end of `path` says: .csv, .tsv, .xlsx, .md, .tex, .docx or .html.

    The index becomes the first column, unless it only numbers the rows. CSV (also as .csv.gz) and
    xlsx keep every digit; the others show `digits` significant ones. `decimal=","` writes
    the CSV of a French spreadsheet, with semicolons. No text becomes a formula or markup.
    A `regression_table` is written as it prints.

    >>> import shrinkwood as sw
    >>> sw.write_table(sw.datasets.load("prostate")[["age", "lpsa"]].head(1), "first.md")
    >>> print(open("first.md").read())
    | age |    lpsa |
    | --: | ------: |
    |  50 | -0.4308 |
    """
    if isinstance(table, pd.Series):
        table = table.to_frame(table.name or "value")
    if isinstance(table, pd.DataFrame):
        is_numbered = table.index.names == [None] and table.index.dtype.kind in "iu"
        table = ResultTable.from_frame(table, with_index=not is_numbered)
    if not isinstance(table, ResultTable):
        raise ShrinkwoodError(
            "write_table needs a pandas table, not a {name}. Pass a result such as"
            " model.coef_table() or comparison.table.",
            name=type(table).__name__,
        )
    check_choice("decimal", decimal, (".", ","))
    check_integer("digits", digits)
    Options(separator=separator)
    write_parts([table], path, separator=separator, decimal=decimal, digits=digits)


def format_of(path: str | os.PathLike[str]) -> str:
    suffixes = [suffix.lower() for suffix in Path(path).suffixes[-2:]]
    if suffixes in ([".csv", ".gz"], [".tsv", ".gz"]):
        suffixes.pop()
    if not suffixes or suffixes[-1] not in _FORMATS:
        raise ShrinkwoodError(
            "Cannot tell a format from the name {path!r}. End it with .csv, .tsv, .xlsx, .md,"
            " .tex, .docx or .html.",
            path=os.fspath(path),
        )
    return _FORMATS[suffixes[-1]]


def write_parts(
    parts: Iterable[ResultTable],
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str = ".",
    digits: int = 4,
) -> None:
    """Write tables with the same columns as one table, holding one at a time."""
    kind = format_of(path)
    with progress(_("Writing")), atomic_write(path) as stream:
        if kind == "xlsx":
            write_xlsx(parts, stream)
        elif kind == "word":
            write_docx(parts, stream, digits)
        elif kind in _MARKUPS:
            stream.writelines(line.encode() for line in _MARKUPS[kind](parts, digits))
        else:
            separator = "\t" if kind == "tsv" else separator or (";" if decimal == "," else ",")
            if Path(path).suffix.lower() == ".gz":
                with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                    write_csv(parts, packed, separator, decimal)
                return
            if separator == ";":
                # Without this mark, Excel shows the accents of UTF-8 as two wrong letters.
                stream.write(codecs.BOM_UTF8)
            write_csv(parts, stream, separator, decimal)
