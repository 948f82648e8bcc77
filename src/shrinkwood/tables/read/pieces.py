"""Split one block of a text file into columns, where that can be done as `csv` would do it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shrinkwood.tables.arrow_text import TEXT, bare_numbers, decoded

if TYPE_CHECKING:
    from shrinkwood.tables.read.scanner import ScannedCells

_NEWLINE, _QUOTE, _SPACE = b'\n" '


@dataclass
class ParsedBlock:
    """Some rows, with the `lines` on which they start. Columns are known by their positions.

    `numbers` has a matrix for each of the splitter's groups, in which the rows of the `mixed`
    columns mean nothing. `not_integers` are those of its `integers` with a gap or a fraction.
    The other fields are those of a `CellGrid`.
    """

    lines: np.ndarray
    n_lines: int
    texts: dict[int, pa.Array]
    numbers: list[np.ndarray] = field(default_factory=list)
    mixed: set[int] = field(default_factory=set)
    not_integers: set[int] = field(default_factory=set)
    spellings: dict[int, set[str]] = field(default_factory=dict)
    with_gaps: list[np.ndarray] = field(default_factory=list)
    short: dict[int, int] = field(default_factory=dict)


@dataclass
class Splitter:
    """`decimals` and `integers`: the columns that start as bare numbers, with and without a mark.

    `is_trusted` says that the decimal `mark` also settles a later 1.250 among whole numbers. Arrow
    splits the blocks that `scan` declines.
    """

    encoding: str
    separator: str
    width: int
    mark: str
    is_trusted: bool
    decimals: list[int]
    integers: list[int]
    keeps_text: bool
    scan: Callable[[bytes, str, int], "ScannedCells | None"] | None = None

    @property
    def groups(self) -> list[list[int]]:
        return [group for group in (self.decimals, self.integers) if group]

    def split(self, piece: bytes) -> ParsedBlock | None:
        """None for lines that need the row-by-row reader. Lines are counted from 0."""
        try:
            if self.scan and (cells := self.scan(piece, self.separator, self.width)):
                return self.with_numbers(ParsedBlock(cells.lines(), cells.n_lines, {}), cells)
            block = self._parsed(piece)
        except (pa.ArrowInvalid, UnicodeError):
            return None
        return block and self.with_numbers(block)

    def _parsed(self, piece: bytes) -> ParsedBlock | None:
        names, has_quotes = list(map(str, range(self.width))), b'"' in piece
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
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
        columns = (
            decoded(c, self.encoding) for c in table.combine_chunks().to_batches()[0].columns
        )
        block = ParsedBlock(np.arange(len(table)), len(table), dict(enumerate(columns)))
        return block if not has_quotes or self._has_sound_quotes(piece, block) else None

    def _has_sound_quotes(self, piece: bytes, block: ParsedBlock) -> bool:
        """Arrow accepts a quote that is never closed, and does not see one that follows a space."""
        data = np.frombuffer(piece, np.uint8)
        texts = block.texts.values()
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

    def with_numbers(self, block: ParsedBlock, cells: "ScannedCells | None" = None) -> ParsedBlock:
        """Convert the columns that are bare numbers here too, from `cells` or else from text."""

        def text(j: int) -> pa.Array:
            if cells and j not in block.texts:
                block.texts[j] = decoded(cells.text(j), self.encoding)
            return block.texts[j]

        def from_text(columns: list[int], mark: str, may_be_codes: bool) -> np.ndarray:
            read = bare_numbers([*map(text, columns)], mark, may_be_codes)
            block.with_gaps.append(np.flatnonzero(read.has_gap))
            block.spellings |= {columns[i]: words for i, words in read.spellings.items()}
            block.mixed.update(compress(columns, ~read.is_bare))
            return read.values

        for group in self.groups:
            may_be_codes = group is self.integers
            mark = "" if may_be_codes and not self.is_trusted else self.mark
            if cells:
                values, is_bare, has_gap, _ = cells.numbers(group, mark, may_be_codes)
                block.with_gaps.append(np.flatnonzero(has_gap))
                if unread := [*compress(group, ~is_bare)]:
                    values[~is_bare] = from_text(unread, mark, may_be_codes)
            else:
                values = from_text(group, mark, may_be_codes)
            block.numbers.append(values)
            if may_be_codes:
                block.not_integers = {*compress(group, (values != np.rint(values)).any(axis=1))}
        converted = () if self.keeps_text else {*self.decimals, *self.integers}
        block.texts = {j: text(j) for j in range(self.width) if j not in converted}
        return block
