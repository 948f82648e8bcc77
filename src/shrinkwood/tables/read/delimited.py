"""CSV and TSV files: their encoding, their separator and their rows."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, filterfalse, groupby, islice
from pathlib import Path
from statistics import mode
from typing import IO

import chardet
import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _
from shrinkwood.tables.options import Options, option
from shrinkwood.tables.read.grid import Row
from shrinkwood.tables.read.reading import Reading
from shrinkwood.tables.read.sources import EmptyTableError
from shrinkwood.tables.read.values import is_value

# Offered any second code page, chardet misreads 6% to 26% of short French tables in cp1252.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# On a tie the first wins, since commas also stand inside cells.
SEPARATORS = "\t;|,"
_QUOTED = re.compile(r'"(?<![^\s,;|]")(?:[^"\\]++|""|\\"(?![\s,;|])|\\)*+"')
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_AS_NEWLINES = bytes.maketrans(b',;|"\t\r', b"\n" * 6)
_BLOCK = 1 << 17
_LONGEST_CELL_LINES = 200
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

    def rows(self, advance: Callable[[float], None]) -> Iterator[Row]:
        """Each record with the number of its first line. `advance` counts shares of the file."""
        lines = islice(_lines(self.path, self.encoding, advance), self.hint_lines, None)
        return self.records(lines, self.hint_lines + 1)

    def records(self, lines: Iterator[str], number: int) -> Iterator[Row]:
        """The records of `lines`, of which the first has this `number`."""
        mark = re.escape(self.separator)
        cell = rf'(?: *"(?:[^"]++|"")*+" *|(?! *")[^{mark}\r\n]*+)'
        well_quoted = re.compile(rf"{cell}(?:{mark}{cell})*+\s*")
        record: list[str] = []

        def remembered() -> Iterator[str]:
            for line in lines:
                if self.separator == " ":
                    # Any run of blanks parts two cells, and R escapes a quote with a backslash.
                    line = line.replace("\t", " ").replace('\\"', '""').strip() + "\n"
                record.append(line)
                yield line

        for cells in csv.reader(remembered(), delimiter=self.separator, skipinitialspace=True):
            if len(record) > 1 and not well_quoted.fullmatch("".join(record)):
                raise ShrinkwoodError(
                    "line {number} opens a quote that is not closed, so the next lines would be"
                    ' lost in one cell. Close the quote, or write it twice ("") inside quotes.',
                    number=number,
                )
            yield number, cells
            number += len(record)
            record.clear()

    def can_be_cut(self) -> bool:
        """Whether bytes alone show where lines and cells end, unlike in UTF-16."""
        letters = bytes(range(256)).decode(self.encoding, "replace")
        extends_ascii = len(letters) == 256 and letters.startswith(bytes(range(128)).decode())
        has_newlines = next(_lines(self.path, self.encoding)).endswith("\n")
        return extends_ascii and has_newlines and bool(re.fullmatch("[\t!-~]", self.separator))

    def pieces(self, line: int, size: int) -> Iterator[tuple[range, bytes]]:
        """Whole lines from `line` on, with their span. The last piece can hold any footnotes."""
        above = "".join(islice(_lines(self.path, self.encoding), line - 1))
        with self.path.open("rb") as stream:
            start = len(codecs.BOM_UTF8) * (stream.read(3) == codecs.BOM_UTF8)
            start += len(above.encode(self.encoding.removesuffix("-sig")))
            end = self.path.stat().st_size
            while start < end:
                stream.seek(start + size)
                length = size + len(stream.readline())
                stream.seek(start)
                piece = stream.read(length if start + length + size // 8 < end else -1)
                piece += _rest_of_cell(piece, stream)
                yield range(start, start + len(piece)), piece
                start = stream.tell() if piece else end

    def read(self, span: range) -> bytes:
        with self.path.open("rb") as stream:
            stream.seek(span.start)
            return stream.read(len(span))


def _rest_of_cell(piece: bytes, stream: IO[bytes]) -> bytes:
    """The next lines, if `piece` seems to end within quotes."""
    lines = []
    if b'"' in piece and np.count_nonzero(np.frombuffer(piece, np.uint8) == ord('"')) % 2:
        for line in islice(stream, _LONGEST_CELL_LINES):
            lines.append(line)
            if line.count(b'"') % 2:
                break
    return b"".join(lines)


def open_delimited(path: Path, options: Options, reading: Reading) -> Delimited:
    encoding = options.encoding or _encoding(path, reading)
    with closing(_lines(path, encoding)) as lines:  # type: ignore[type-var]
        sample = list(islice(lines, (above := min(options.header_rows, default=0)) + 60))
    if sample and sample[0].lstrip().lower().startswith(("<!doctype", "<html", "<?xml", "<table")):
        raise ShrinkwoodError("this is a web page or XML, not a table. Save it as CSV or xlsx.")
    hint = _EXCEL_HINT.fullmatch(sample[0]) if sample else None
    table = sample[max(above - 1, 0) :]
    table = table if any(map(str.strip, table)) else sample
    separator = options.separator or (hint[1] if hint else _separator(table))
    reading.update(encoding=codecs.lookup(encoding).name, separator=separator)
    return Delimited(path, reading["encoding"], separator or NO_SEPARATOR, 1 if hint else 0)


def _lines(
    path: Path, encoding: str, advance: Callable[[float], None] = lambda amount: None
) -> Iterator[str]:
    with decoding(encoding), path.open(encoding=encoding, newline="") as stream:
        size = path.stat().st_size
        yield stream.readline().removeprefix("\ufeff")
        for line in stream:
            advance(len(line) / size)
            yield line


@contextmanager
def decoding(encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        other = "cp850" if codecs.lookup(encoding).name == "cp1252" else "cp1252"
        raise ShrinkwoodError(
            "the text is not all in {encoding} ({reason}). Save it as UTF-8, or name its"
            " encoding, as in {option}.",
            encoding=encoding,
            reason=getattr(error, "reason", error),
            option=option("encoding", other),
        ) from None


def _encoding(path: Path, reading: Reading) -> str:
    with path.open("rb") as stream:
        # Stretches of plain ASCII say nothing, and a long file must not be held whole.
        pieces = iter(partial(stream.read, _BLOCK), b"")
        informative = chain([next(pieces)], (piece for piece in pieces if not piece.isascii()))
        sample = b"".join(piece + stream.readline(_BLOCK) for piece in islice(informative, 3))
    detected = chardet.detect(
        sample, max_bytes=len(sample), include_encodings=_ENCODINGS, no_match_encoding="cp1252"
    )
    if detected["encoding"] is None:
        raise ShrinkwoodError(
            "this is not a table in a known format (CSV, xlsx, xls, ods, Parquet, Stata, SPSS,"
            " SAS). If it is text, name its encoding, as in {option}.",
            option=option("encoding", "utf-8"),
        )
    name = codecs.lookup(detected["encoding"]).name
    if name == "cp1252":
        cells = sample.translate(_AS_NEWLINES).split(b"\n")
        accented = islice(dict.fromkeys(filterfalse(bytes.isascii, cells)), 4)
        shown = [cell.decode(name, "replace").strip()[:40] for cell in accented]
        reading.note("encoding", encoding=name, values=shown)
    return "utf-8" if name == "ascii" else name


def _separator(sample: list[str]) -> str:
    """The mark that most lines have, outside quotes, in a row and equally often."""
    lines = _QUOTED.sub('"', "".join(sample).replace("\0", "")).splitlines()
    lines = [line for line in lines if not line.startswith("# ")] or lines
    if not (filled := [line for line in lines if line.strip()]):
        raise EmptyTableError(_("the table is empty."))

    def score(mark: str) -> int:
        counts = [line.count(mark) for line in lines]
        run = max((len(list(group)) for has, group in groupby(counts, bool) if has), default=0)
        return run and run + counts.count(mode(filter(None, counts)))

    best = max(SEPARATORS, key=score)
    is_aligned = best == "\t" and re.search(r"\d  +\d", filled[-1])
    if best in filled[0] and not is_aligned:
        return best
    if not _is_padded(filled[len(filled) // 2 :], best) and _is_parted_by_spaces(filled):
        return " "
    # One column of sentences has its punctuation too.
    joined = "\n".join(lines)
    is_prose = best in ",;" and joined.count(best) == joined.count(f"{best} ") and all(lines[:2])
    return "" if is_prose or score(best) <= 2 else best


def _is_padded(lines: list[str], mark: str) -> bool:
    """Whether most lines have `mark` between cells, so that their blanks are only padding."""
    beside_blank = re.compile(rf"[{mark}] | [{mark}]")
    n_parted = sum(
        mark in line and (" " not in line.strip() or bool(beside_blank.search(line)))
        for line in lines
    )
    return 2 * n_parted > len(lines)


def _is_parted_by_spaces(lines: list[str]) -> bool:
    """Whether words line up in columns, unlike those of "Jean Roy" or "12 March 2024"."""
    names, *rows = (line.split() for line in lines)
    width = mode(map(len, rows)) if rows else 0
    regular = [row for row in rows if len(row) == width]
    if width < 2 or len(regular) < 0.75 * len(rows):
        return False
    columns = list(zip(*regular, strict=True))
    start = len(names) != width and len(regular) > 2  # the names may be under a title
    n_values = sum(all(c in ('"', "NA", "?") or is_value(c) for c in v[start:]) for v in columns)
    if all(is_value(line) for line in lines[1:]):
        if width == len(names) == n_values:
            raise ShrinkwoodError(
                "{line!r} may be one number or {width}. Give the separator: {for_one} for one"
                " column, {for_more} for more.",
                line=lines[1].strip(),
                width=width,
                for_one=option("separator", ";"),
                for_more=option("separator", " "),
            )
        return False
    if len(names) == width:
        return n_values > 0 or (width > 2 and len(regular) == len(rows) > 2)
    has_row_names = 1 < len(names) == width - 1 and columns[0][:2] in (("1", "2"), ('"', '"'))
    return has_row_names or n_values >= 0.75 * width
