"""CSV and TSV files: their encoding, their separator and their rows."""

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

import chardet
import clevercsv

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.tables.grid import Row
from shrinkwood.tables.options import Options, option
from shrinkwood.tables.reading import Reading

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_BLOCK = 1 << 17
# Stands for the separator of a file with one column, where a comma is part of the value.
NO_SEPARATOR = "\x1f"

# The default, 128 kB, is less than a long document in one cell.
csv.field_size_limit(max(csv.field_size_limit(), 1 << 28))


@dataclass
class Delimited:
    path: Path
    encoding: str
    separator: str
    hint_lines: int

    def rows(self) -> Iterator[Row]:
        """Each record with the number of its first line."""
        mark = re.escape(self.separator)
        cell = rf'(?: *"(?:[^"]++|"")*+" *|(?! *")[^{mark}\r\n]*+)'
        well_quoted = re.compile(rf"{cell}(?:{mark}{cell})*+\s*")
        record: list[str] = []

        def remembered() -> Iterator[str]:
            for line in islice(_lines(self.path, self.encoding), self.hint_lines, None):
                record.append(line)
                yield line

        number = self.hint_lines + 1
        for cells in csv.reader(remembered(), delimiter=self.separator, skipinitialspace=True):
            if len(record) > 1 and not well_quoted.fullmatch("".join(record)):
                raise ShrinkwoodError(
                    f"line {number} opens a quote that is not closed, so the next lines would be "
                    'lost in one cell. Close the quote, or write it twice ("") inside quotes.'
                )
            yield number, cells
            number += len(record)
            record.clear()


def open_delimited(path: Path, options: Options, reading: Reading) -> Delimited:
    encoding = options.encoding or _encoding(path)
    with closing(_lines(path, encoding)) as lines:  # type: ignore[type-var]
        sample = list(islice(lines, 60))
    if sample and sample[0].lstrip().lower().startswith(("<!doctype", "<html", "<?xml", "<table")):
        raise ShrinkwoodError("this is a web page or XML, not a table. Save it as CSV or xlsx.")
    hint = _EXCEL_HINT.fullmatch(sample[0]) if sample else None
    separator = options.separator or (hint[1] if hint else _separator(sample))
    reading.update(encoding=codecs.lookup(encoding).name, separator=separator)
    return Delimited(path, reading["encoding"], separator or NO_SEPARATOR, 1 if hint else 0)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding, newline="") as stream:
            yield stream.readline().removeprefix("\ufeff")
            yield from stream
    except UnicodeError as error:
        raise ShrinkwoodError(
            f"the text is not all in {encoding} ({getattr(error, 'reason', error)}). Save it as "
            f"UTF-8, or name its encoding, as in {option('encoding', 'cp1252')}."
        ) from None


def blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """A file in pieces that fit the processor's cache."""
    return iter(partial(stream.read, _BLOCK), b"")


def _encoding(path: Path) -> str:
    with path.open("rb") as stream:
        # The sample runs through the file, less its stretches of plain ASCII, which say nothing.
        pieces = blocks(stream)
        telling = chain([next(pieces)], (piece for piece in pieces if not piece.isascii()))
        sample = b"".join(piece + stream.readline(_BLOCK) for piece in islice(telling, 3))
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample))["encoding"]
    if found is None:
        raise ShrinkwoodError(
            "this is not a table in a known format (CSV, xlsx, xls, ods, Parquet, Stata, SPSS). "
            f"If it is text, name its encoding, as in {option('encoding', 'utf-8')}."
        )
    return "utf-8" if found == "ascii" else found  # which pandas parses twice as fast


def _separator(lines: list[str]) -> str:
    lines = [line.rstrip("\r\n").replace("\0", "") for line in lines if line.strip()]
    if not lines:
        raise ShrinkwoodError("the table is empty.")
    count = 20 if sum(map(len, lines[:40])) > 2000 else 40
    sample = "\n".join(line[:500] for line in lines[:count])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=SEPARATORS)
    if dialect is None:
        raise ShrinkwoodError(
            f"the separator is unclear. Give it, as in {option('separator', ';')}."
        )
    return dialect.delimiter or ""
