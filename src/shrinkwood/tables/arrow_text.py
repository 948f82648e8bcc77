"""Many cells of text at once, in Arrow's layout: their bytes end to end, and where each starts."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwood.tables.text import MISSING_LABELS

TEXT = pa.large_string()
_ZERO, _MINUS, _POINT, _SPACE = b"0-. "


def pooled(length: int, dtype: type) -> np.ndarray:
    """`np.empty` from Arrow's pool, which reuses its pages where malloc asks the system again."""
    return np.frombuffer(pa.allocate_buffer(length * np.dtype(dtype).itemsize), dtype)


def layout(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes, and the offsets between which each cell lies. Nothing but offsets is copied."""
    _, starts, content = cells.buffers()
    offsets = np.frombuffer(starts, np.int64, len(cells) + 1, 8 * cells.offset)
    data = np.frombuffer(content or b"", np.uint8)[offsets[0] : offsets[-1]]
    return data, offsets - offsets[0] if offsets[0] else offsets


def from_layout(data: np.ndarray, offsets: np.ndarray, is_present: np.ndarray | None) -> pa.Array:
    mask = None if is_present is None else np.packbits(is_present, bitorder="little")
    buffers = [None if part is None else pa.py_buffer(part) for part in (mask, offsets, data)]
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, buffers)


def decoded(cells: pa.Array, encoding: str) -> pa.Array:
    """Cells whose bytes are in `encoding`, checked and in the UTF-8 that Arrow expects."""
    data, offsets = layout(cells)
    if data.max(initial=0) < 128:
        return cells
    if encoding == "utf-8":
        cells.validate(full=True)
        return cells
    content = np.frombuffer(data.tobytes().decode(encoding).encode(), np.uint8)
    # Each byte has become one character, which starts with any byte but 10xxxxxx.
    starts = np.append(np.flatnonzero(content >> 6 != 2), len(content))
    return from_layout(content, starts[offsets], None)


def as_column(parts: list[pa.Array]) -> pd.api.extensions.ExtensionArray:
    """Text for pandas, where an empty cell is missing."""
    layouts = map(layout, parts)
    masked = [from_layout(data, at, at[1:] > at[:-1]) for data, at in layouts]
    return pd.array(pa.chunked_array(masked, TEXT), dtype="str")


def _swapped(data: np.ndarray) -> np.ndarray:
    """Commas for points and points for commas, which differ by one bit."""
    return data ^ ((data | 2) == _POINT).view(np.uint8) * np.uint8(2)


def with_decimal_commas(numbers: pa.Array) -> pa.Array:
    data, offsets = layout(numbers)
    return from_layout(_swapped(data), offsets, None)


class NumericColumns(NamedTuple):
    """`values` has a row for each column. `has_gap` marks the rows that spell a missing value."""

    values: np.ndarray
    is_bare: np.ndarray
    has_gap: np.ndarray
    spellings: dict[int, set[str]]


def bare_numbers(columns: list[pa.Array], mark: str, may_be_codes: bool) -> NumericColumns:
    """Read columns of one length together, and say which hold only numbers such as -12.5.

    An empty `mark` admits only whole numbers. Columns that `may_be_codes` are not bare if a number
    would lose what tells their cells apart, as in 01000.
    """
    cells, shape = pa.concat_arrays(columns), (len(columns), -1)
    if (layout(cells)[0] == _SPACE).any():
        cells = pc.ascii_trim(cells, " ")
    data, offsets = layout(cells)
    data = data if len(data) else np.zeros(1, np.uint8)
    is_empty = offsets[1:] == offsets[:-1]
    endings = data[offsets[1:] - 1]
    gaps = (endings - _ZERO > 9) & (endings != ord("f")) & ~is_empty  # Inf is a number
    is_bare, spellings = np.ones(len(columns), bool), {}
    for j in np.flatnonzero(gaps.reshape(shape).any(axis=1)).tolist():
        words = columns[j].filter(pa.array(gaps.reshape(shape)[j])).unique()[: len(MISSING_LABELS)]
        spellings[j] = {word.strip(" ") for word in words.to_pylist()}
        is_bare[j] = spellings[j] < MISSING_LABELS
    if may_be_codes:
        starts = offsets[:-1]
        is_padded = data.take(starts, mode="clip") == _ZERO
        is_padded &= (data.take(starts + 1, mode="clip") - _ZERO <= 9) & (offsets[1:] > starts + 1)
        is_bare &= ~is_padded.reshape(shape).any(axis=1)
    if not mark:
        marks = np.flatnonzero((data | 2) == _POINT)
        marked = np.searchsorted(offsets, marks, "right") - 1
        is_bare[marked[~gaps[marked]] // len(columns[0])] = False
    is_read = ~(is_empty | gaps).reshape(shape) & is_bare[:, None]
    cells = from_layout(_swapped(data) if mark == "," else data, offsets, is_read.ravel())
    values = _floats(cells, is_bare)
    if may_be_codes:
        is_bare &= ~(np.abs(values) >= 2**53).any(axis=1)
    return NumericColumns(values, is_bare, gaps.reshape(shape).any(axis=0), spellings)


def _floats(cells: pa.Array, is_bare: np.ndarray) -> np.ndarray:
    """Halve the columns until those that Arrow refuses are found, and mark them in `is_bare`."""
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False).reshape(len(is_bare), -1)
    except pa.ArrowInvalid:
        if len(is_bare) == 1:
            is_bare[0] = False
            return np.zeros((1, len(cells)))
    half = len(is_bare) // 2
    cut = half * (len(cells) // len(is_bare))
    return np.vstack([_floats(cells[:cut], is_bare[:half]), _floats(cells[cut:], is_bare[half:])])


def beyond_numerals(cells: pa.Array, separator: str) -> np.ndarray:
    """The positions of cells that may hold more than digits, decimal marks and a leading minus."""
    data, offsets = layout(cells)
    # From the comma to 9, the bytes are , - . / and the digits.
    is_odd = data - np.uint8(ord(",")) > ord("9") - ord(",")
    is_odd |= (data == ord("/")) | (data == separator.encode()[0])
    is_inner = data == _MINUS
    is_inner[offsets[: np.searchsorted(offsets, len(data))]] = False
    is_odd |= is_inner
    if (count := np.count_nonzero(is_odd)) > len(cells) // 8:
        return np.arange(len(cells))
    odd_bytes = np.flatnonzero(is_odd if count else [])
    return np.unique(np.searchsorted(offsets, odd_bytes, "right") - 1)
