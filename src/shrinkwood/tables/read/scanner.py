"""Find the cells of a block of text, then read its columns, in kernels.

This is several times as fast as Arrow's parser, but takes only regular lines and bare numbers. As
in simdjson (Langdale and Lemire 2019), a first pass finds where the cells end, 64 bytes at a time,
so that reading a cell never waits for the one before.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwood.runtime.jit.bits import WINDOW, copy_window, count_ones, equal_bytes
from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import Pointer, as_pointer, inline, int64
from shrinkwood.runtime.jit.simd import trailing_zeros
from shrinkwood.tables.arrow_text import NumericColumns, from_layout, pooled
from shrinkwood.tables.read.decimals import read_count, read_decimal, uint64

_NEWLINE, _RETURN, _QUOTE, _ZERO, _N, _A = b'\n\r"0NA'
_PADDING = 128  # bytes on each side of the text, which the kernels may read
_CACHED_ROWS = 64


@kernel(allocates=False)
def _count_lines(content: np.ndarray) -> int:
    n_lines = 0
    for start in range(_PADDING, len(content) - _PADDING, 64):
        n_lines += count_ones(equal_bytes(content, start, _NEWLINE))
    return n_lines


@kernel(allocates=False)
def _find_ends(content: np.ndarray, separator: int, cell_ends: np.ndarray) -> tuple[int, int]:
    """Write where each cell ends, from `cell_ends[1]` on. Count the cells and the rows.

    No cell is counted if a quote is not around a whole cell, or a return not before a newline.
    """
    data, ends = as_pointer(content), as_pointer(cell_ends)
    n_cells = n_rows = 0
    one, last = uint64(1), uint64(63)
    inside = faults = uint64(0)
    may_open = one
    for start in range(_PADDING, len(content) - _PADDING, 64):
        newlines, quotes = equal_bytes(data, start, _NEWLINE), equal_bytes(data, start, _QUOTE)
        returns = equal_bytes(data, start, _RETURN)
        delimiters = newlines | equal_bytes(data, start, separator)
        faults |= returns & ~(newlines >> one | uint64(data[start + 64] == _NEWLINE) << last)
        bounds = delimiters | quotes
        if quotes | inside >> last:
            # A running exclusive or sets the bits from each opening quote to its closing one.
            inside = quotes ^ inside >> last
            for k in range(6):
                inside ^= inside << (one << uint64(k))
            after = data[start + 64]
            ends_cell = (after == separator) | (after == _NEWLINE) | (after == _RETURN)
            may_close = (bounds | returns) >> one | uint64(ends_cell | (after == _QUOTE)) << last
            faults |= quotes & (inside & ~(bounds << one | may_open) | ~inside & ~may_close)
            delimiters &= ~inside
        may_open = bounds >> last
        n_rows += count_ones(newlines & delimiters)
        place, n_cells = n_cells + 1, n_cells + count_ones(delimiters)
        if place + 64 > len(cell_ends):
            return 0, 0
        while delimiters:  # eight at a time, for a loop whose length can be predicted
            for k in range(8):
                ends[place + k] = start + int64(trailing_zeros(delimiters))
                delimiters &= delimiters - one
            place += 8
    return 0 if faults | inside >> last else n_cells, n_rows


@inline
def _span(data: Pointer, ends: Pointer, cell: int, is_last: bool) -> tuple[int, int]:
    """Where a cell starts and ends, without its quotes or the return that ends its line."""
    start, end = ends[cell] + 1, int64(ends[cell + 1])
    if is_last and data[end - 1] == _RETURN:
        end -= 1
    if data[start] == _QUOTE:
        return start + 1, end - 1
    return start, end


@kernel(allocates=False)
def _read_numbers(
    content: np.ndarray,
    cell_ends: np.ndarray,
    width: int,
    columns: np.ndarray,
    mark: int,
    may_be_codes: bool,
    numbers: np.ndarray,
    is_bare: np.ndarray,
    row_has_gap: np.ndarray,
) -> None:
    data, ends, has_gap = as_pointer(content), as_pointer(cell_ends), as_pointer(row_has_gap)
    positions, is_read, n_rows = as_pointer(columns), as_pointer(is_bare), len(row_has_gap)
    for top in range(0, n_rows, _CACHED_ROWS):
        for i in range(len(columns)):
            j, values = positions[i], as_pointer(numbers)[i]
            for row in range(top, min(top + _CACHED_ROWS, n_rows) if is_read[i] else top):
                start, end = _span(data, ends, row * width + j, j == width - 1)
                count = read_count(data, start, end) if may_be_codes else -1
                if count >= 0:
                    values[row] = count
                    continue
                value = values[row] = read_decimal(data, start, end, mark)
                if value != value:
                    if end == start + 2 and data[start] == _N and data[start + 1] == _A:
                        has_gap[row] = 1
                    elif end > start:
                        is_read[i] = 0
                elif may_be_codes:
                    has_more = uint64(data[start + 1] - _ZERO) <= uint64(9)
                    if (data[start] == _ZERO) & has_more | (abs(value) >= 2.0**53):
                        is_read[i] = 0


@kernel(allocates=False)
def _copy_column(
    content: np.ndarray,
    cell_ends: np.ndarray,
    width: int,
    column: int,
    text: np.ndarray,
    text_offsets: np.ndarray,
) -> None:
    data, ends, offsets = as_pointer(content), as_pointer(cell_ends), as_pointer(text_offsets)
    target = as_pointer(text)
    size = offsets[0] = 0
    for row in range(len(text_offsets) - 1):
        start, end = _span(data, ends, row * width + column, column == width - 1)
        # The next cell overwrites what is copied beyond this one.
        copy_window(data, start, target, size)
        for copied in range(WINDOW, end - start, WINDOW):
            copy_window(data, start + copied, target, size + copied)
        size += end - start
        offsets[row + 1] = size


@dataclass
class ScannedCells:
    """Cell k, counted along the rows, lies in `data` between `ends[k]` and `ends[k + 1]`."""

    data: np.ndarray
    ends: np.ndarray
    width: int
    n_rows: int
    n_lines: int

    def lines(self) -> np.ndarray:
        """The line on which each row starts, from 0."""
        if self.n_rows == self.n_lines:
            return np.arange(self.n_rows)
        newlines = np.flatnonzero(self.data == _NEWLINE)
        return np.searchsorted(newlines, self.ends[:: self.width][: self.n_rows], "right")

    def numbers(self, columns: list[int], mark: str, may_be_codes: bool) -> NumericColumns:
        """As `bare_numbers`, which takes more: padded cells, 20 digits and words besides NA."""
        values = pooled(len(columns) * self.n_rows, np.float64).reshape(len(columns), -1)
        is_bare, has_gap = np.ones(len(columns), bool), np.zeros(self.n_rows, bool)
        _read_numbers(
            self.data,
            self.ends,
            self.width,
            np.array(columns),
            ord(mark) if mark else -1,
            may_be_codes,
            values,
            is_bare,
            has_gap,
        )
        return NumericColumns(values, is_bare, has_gap, {})

    def text(self, column: int) -> pa.Array:
        """The cells of a column, in the file's encoding."""
        before, ends = (self.ends[j :: self.width][: self.n_rows] for j in (column, column + 1))
        text = pooled(int((ends - before).sum()) + WINDOW, np.uint8)
        offsets = pooled(self.n_rows + 1, np.int64)
        _copy_column(self.data, self.ends, self.width, column, text, offsets)
        text = text[: offsets[-1]]
        cells = from_layout(text, offsets, None)
        return pc.replace_substring(cells, '""', '"') if (text == _QUOTE).any() else cells


def scan(piece: bytes, separator: str, width: int) -> ScannedCells | None:
    """None unless every row has `width` cells, whose quotes are sound."""
    end = _PADDING + len(piece) + (not piece.endswith(b"\n"))
    if end + _PADDING >= 2**31:
        return None
    data = pooled(end + _PADDING, np.uint8)
    data[_PADDING : _PADDING + len(piece)] = np.frombuffer(piece, np.uint8)
    data[:_PADDING], data[end - 1], data[end:] = 0, _NEWLINE, 0
    n_lines = _count_lines(data)
    ends = pooled(min(n_lines * width, end) + _PADDING, np.int32)
    ends[0] = _PADDING - 1
    n_cells, n_rows = _find_ends(data, ord(separator), ends)
    if (
        not 0 < n_cells == n_rows * width
        or (data[ends[width : n_cells + 1 : width]] != _NEWLINE).any()
    ):
        return None
    return ScannedCells(data, ends, width, n_rows, n_lines)
