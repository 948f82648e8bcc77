"""Split one block of a text file into columns, with Arrow where it splits as `csv` would."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shrinkwood.tables.arrow_text import TEXT, bare_numbers, decoded
from shrinkwood.tables.numbers import PLAIN_MISSING

_NEWLINE, _QUOTE, _SPACE, _ZERO = b'\n" 0'
_CACHED_BYTES = 1 << 17


@dataclass
class ParsedBlock:
    """Some rows, with the `lines` on which they start. Columns are known by their positions.

    The other fields are those of a `CellGrid`.
    """

    lines: np.ndarray
    n_lines: int
    texts: dict[int, pa.Array]
    numbers: dict[int, np.ndarray] = field(default_factory=dict)
    spellings: dict[int, set[str]] = field(default_factory=dict)
    with_gaps: list[np.ndarray] = field(default_factory=list)
    short: dict[int, int] = field(default_factory=dict)


@dataclass
class Splitter:
    """`decimals` and `integers`: the columns that start as bare numbers, with and without a mark.

    `is_trusted` says that the decimal `mark` also settles a later 1.250 among whole numbers. Arrow
    converts both kinds until it fails, then only `decimals`, then none.
    """

    encoding: str
    separator: str
    width: int
    mark: str
    is_trusted: bool
    decimals: list[int]
    integers: list[int]
    keeps_text: bool
    n_failures: int = 0

    def split(self, piece: bytes) -> ParsedBlock | None:
        """None for lines that need the row-by-row reader. Lines are counted from 0."""
        block, n_failures = None, self.n_failures
        if n_failures < 2 and not self.keeps_text:
            has_integers = self.integers and self.is_trusted and not n_failures
            integers = self.integers if has_integers and not self._may_hold_codes(piece) else []
            block = self._converted(piece, self.decimals + integers)
            if block is None:
                self.n_failures = 1 if integers else 2
        block = block or self._parsed(piece, [])
        return block and self.with_numbers(block)

    def _may_hold_codes(self, piece: bytes) -> bool:
        """Whether a cell may start as 01 does."""
        for start in range(0, len(piece), _CACHED_BYTES):
            data = np.frombuffer(piece, np.uint8)[start : start + _CACHED_BYTES + 2]
            opens_cell = (data[:-2] <= _QUOTE) | (data[:-2] == ord(self.separator))
            if (opens_cell & (data[1:-1] == _ZERO) & (data[2:] - _ZERO <= 9)).any():
                return True
        return re.match(rb"0\d", piece) is not None

    def _converted(self, piece: bytes, floats: list[int]) -> ParsedBlock | None:
        """A third faster than by way of text, but blind to how a number or a gap is spelt."""
        if (block := self._parsed(piece, floats)) is None or not floats:
            return block
        blank = np.arange(len(block.lines))
        for position, j in enumerate(floats):
            column = block.texts.pop(j)
            block.numbers[j] = values = column.to_numpy(zero_copy_only=False)
            is_gap = np.isnan(values) if position < len(self.decimals) else ~(abs(values) < 2**53)
            if np.count_nonzero(is_gap) > column.null_count:
                return None
            blank = blank[is_gap[blank]] if column.null_count else blank[:0]
        for cells in block.texts.values() if len(blank) else ():
            blank = blank[~pc.match_substring_regex(cells.take(blank), "[!-~]").to_numpy(False)]
        return None if len(blank) and b"NA" in piece else block

    def _parsed(self, piece: bytes, floats: list[int]) -> ParsedBlock | None:
        names, has_quotes = list(map(str, range(self.width))), b'"' in piece
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(piece),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(piece) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char=has_quotes and '"',
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, TEXT)
                    | {names[j]: pa.float64() for j in floats},
                    decimal_point=self.mark,
                    null_values=PLAIN_MISSING,
                    check_utf8=self.encoding == "utf-8",
                ),
            )
            columns = table.combine_chunks().to_batches()[0].columns
            if self.encoding != "utf-8":
                columns = [decoded(c, self.encoding) if c.type == TEXT else c for c in columns]
        except (pa.ArrowInvalid, UnicodeError):
            return None
        block = ParsedBlock(np.arange(len(table)), len(table), dict(enumerate(columns)))
        return block if not has_quotes or self._has_sound_quotes(piece, block) else None

    def _has_sound_quotes(self, piece: bytes, block: ParsedBlock) -> bool:
        """Arrow accepts a quote that is never closed, and does not see one that follows a space."""
        data = np.frombuffer(piece, np.uint8)
        texts = [cells for cells in block.texts.values() if cells.type == TEXT]
        may_be_padded = b" " in piece and ((data[:-1] == _SPACE) & (data[1:] == _QUOTE)).any()
        if may_be_padded and any(pc.match_substring_regex(t, '^ +"').true_count for t in texts):
            return False
        block.n_lines = int(np.count_nonzero(data == _NEWLINE)) + (not piece.endswith(b"\n"))
        is_left_open = str(block.texts[self.width - 1][-1].as_py()).endswith("\n")
        # With one line to each row, no quote has swallowed another row.
        if block.n_lines == len(block.lines) and not is_left_open:
            return True
        breaks = sum(pc.count_substring(cells, "\n").to_numpy() for cells in texts)
        block.lines += np.cumsum(breaks) - breaks
        mark = re.escape(self.separator)
        cell = rf'(?:"(?:[^"]|"")*"|[^"{mark}\r\n][^{mark}\r\n]*|)'
        well_quoted = rf"\A{cell}(?:[{mark}\r\n]{cell})*\z"
        return block.n_lines == len(block.lines) + np.sum(breaks) and bool(
            pc.match_substring_regex(pa.scalar(piece, pa.large_binary()), well_quoted).as_py()
        )

    def with_numbers(self, block: ParsedBlock) -> ParsedBlock:
        """Convert the columns that are bare numbers here too."""
        for group in (self.decimals, self.integers):
            if not group or group[0] in block.numbers:
                continue
            are_integers = group is self.integers
            mark = "" if are_integers and not self.is_trusted else self.mark
            read = bare_numbers([block.texts[j] for j in group], mark, may_be_codes=are_integers)
            block.with_gaps.append(np.flatnonzero(read.gaps.any(axis=0)))
            block.spellings |= {group[i]: words for i, words in read.spellings.items()}
            block.numbers |= {group[i]: read.values[i] for i in np.flatnonzero(read.is_bare)}
        if not self.keeps_text:
            block.texts = {j: text for j, text in block.texts.items() if j not in block.numbers}
        return block
