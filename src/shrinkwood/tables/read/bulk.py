"""Read a large text file in blocks, on all cores, with the results of the row-by-row reader.

Columns of bare numbers are converted on the spot; all others stay text, for the usual typing.
"""

import io
import math
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

from shrinkwood.runtime.parallel.threads import thread_count, thread_map
from shrinkwood.tables.arrow_text import TEXT, as_column
from shrinkwood.tables.numbers import PlainNumbers, plain_numbers
from shrinkwood.tables.options import Options
from shrinkwood.tables.read.delimited import Delimited, decoding
from shrinkwood.tables.read.grid import CellGrid, Row
from shrinkwood.tables.read.layout import Header, grid_of
from shrinkwood.tables.read.pieces import ParsedBlock, Splitter
from shrinkwood.tables.text import MISSING_LABELS

SMALLEST_FILE = 1 << 19
# A smaller file is read before Numba would have loaded, let alone compiled.
SMALLEST_SCANNED = 1 << 24
# Where columns are many, a block is larger, or else each of them would be too short to pay.
BLOCK_BYTES, _BYTES_PER_COLUMN, _LARGEST_BLOCK = 2 << 20, 1 << 12, 1 << 26
_BLOCKS_PER_THREAD = 6


def _batches(items: Iterator[Any], count: int) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(items, count)), [])


@dataclass
class BulkReader:
    """`row_bytes` is the usual length of a row, and `is_proven` that a cell shows its mark."""

    file: Delimited
    header: Header
    first_line: int
    row_bytes: float
    splitter: Splitter
    is_proven: bool
    advance: Callable[[float], None]

    def grids(self, rows: int | None) -> Iterator[tuple[CellGrid, bool]]:
        """Grids of about this many `rows`, or else one, each with whether it is the last."""
        splitter = self.splitter
        size = max(BLOCK_BYTES, min(splitter.width * _BYTES_PER_COLUMN, _LARGEST_BLOCK))
        size = min(size, math.ceil(rows * self.row_bytes)) if rows else size
        expected = self.file.path.stat().st_size / self.row_bytes
        expected = min(expected, rows + size / self.row_bytes) if rows else expected
        held = _BlockBuffer(splitter, expected)
        count = min(_BLOCKS_PER_THREAD * thread_count(-1), 2 * _LARGEST_BLOCK // size)
        count = min(count, math.ceil(rows * self.row_bytes / size)) if rows else count
        for blocks in _batches(self._blocks(size, count), count):
            if rows and held.n_rows >= 0.9 * rows:
                yield held.grid(self.is_proven), False
                held = _BlockBuffer(splitter, expected)
            held.add(blocks)
        if held.mixed and not splitter.keeps_text:
            # Their first blocks were kept as numbers only, so they are read again.
            decimals, integers = (
                sorted({*js} - held.mixed) for js in (splitter.decimals, splitter.integers)
            )
            del held
            splitter = replace(splitter, decimals=decimals, integers=integers)
            yield from replace(self, splitter=splitter).grids(rows)
        else:
            pa.default_memory_pool().release_unused()
            yield held.grid(self.is_proven), True

    def _blocks(self, size: int, count: int) -> Iterator[ParsedBlock]:
        tried = self._split(size, count)
        line, n_bytes = self.first_line, self.file.path.stat().st_size
        for span, block in tried:
            if block is None:
                later = (self.file.read(span) for span, _ in tried)
                block = self._row_by_row(self.file.read(span), later, line)
            else:
                block.lines += line
            line += block.n_lines
            self.advance(len(span) / n_bytes)
            yield block

    def _split(self, size: int, count: int) -> Iterator[tuple[range, ParsedBlock | None]]:
        """`count` pieces at a time. Threads take turns to read one, and split it while cached."""
        pieces, turn = self.file.pieces(self.first_line, size), threading.Lock()

        def split_next(_: int) -> tuple[range, ParsedBlock | None] | None:
            with turn:
                span, piece = next(pieces, (range(0), b""))
            return (span, self.splitter.split(piece)) if piece else None

        while batch := [*filter(None, thread_map(split_next, range(count), n_jobs=-1))]:
            yield from sorted(batch, key=lambda tried: tried[0].start)

    def _row_by_row(self, piece: bytes, later: Iterator[bytes], first_line: int) -> ParsedBlock:
        """The rows of `piece`, and of as many `later` ones as it takes to end with a whole row."""
        waiting, rows, n_lines = deque[str](), [], 0

        def lines() -> Iterator[str]:
            nonlocal n_lines
            content: bytes | None = piece
            while content:
                with decoding(self.file.encoding):
                    waiting.extend(io.StringIO(content.decode(self.splitter.encoding), newline=""))
                n_lines += len(waiting)
                while waiting:
                    yield waiting.popleft()
                content = next(later, None)

        for row in self.file.records(lines(), first_line):
            rows.append(row)
            if not waiting:
                break
        grid = grid_of(rows, self.header, "line")
        texts = {j: pa.array(cells, TEXT) for j, cells in enumerate(grid.cells.to_numpy().T)}
        block = ParsedBlock(grid.cells.index.to_numpy(), n_lines, texts, short=grid.short)
        return self.splitter.with_numbers(block)


class _BlockBuffer:
    """Blocks end to end. Their numbers go straight to their place, so that none is held twice.

    `mixed` has the columns whose later cells are not like their first ones, and must be text.
    """

    def __init__(self, splitter: Splitter, expected_rows: float) -> None:
        self.splitter, self.n_rows = splitter, 0
        self.numbers = [np.empty((len(js), int(1.1 * expected_rows))) for js in splitter.groups]
        self.mixed: set[int] = set()
        self.blocks: list[ParsedBlock] = []

    def add(self, blocks: list[ParsedBlock]) -> None:
        *starts, self.n_rows = accumulate((len(b.lines) for b in blocks), initial=self.n_rows)
        for i, earlier in enumerate(self.numbers):
            if earlier.shape[1] < self.n_rows:
                self.numbers[i] = np.empty((len(earlier), 3 * self.n_rows // 2))
                self.numbers[i][:, : starts[0]] = earlier[:, : starts[0]]
        thread_map(self._place, zip(blocks, starts, strict=True), n_jobs=-1)
        self.blocks += [replace(block, numbers=[]) for block in blocks]
        self.mixed.update(*(block.mixed for block in blocks))

    def _place(self, placed: tuple[ParsedBlock, int]) -> None:
        block, start = placed
        for numbers, values in zip(self.numbers, block.numbers, strict=True):
            numbers[:, start : start + len(block.lines)] = values

    def grid(self, is_proven: bool) -> CellGrid:
        splitter, blocks = self.splitter, self.blocks
        numeric = {*splitter.decimals, *splitter.integers} - self.mixed
        index = pd.Index(np.concatenate([block.lines for block in blocks]))
        texts = {
            j: as_column([block.texts[j] for block in blocks])
            for j in range(splitter.width)
            if splitter.keeps_text or j not in numeric
        }
        parts = [(cells, np.array([j])) for j, cells in texts.items() if j not in numeric]
        integers = {*splitter.integers}.difference(*(block.not_integers for block in blocks))
        for group, numbers in zip(splitter.groups, self.numbers, strict=True):
            start = 0
            for (is_numeric, is_integer), run in groupby(
                group, lambda j: (j in numeric, j in integers)
            ):
                positions = np.array([*run])
                values = numbers[start : start + len(positions), : self.n_rows]
                start += len(positions)
                if is_numeric:
                    parts.append((_as_integers(values) if is_integer else values, positions))
        cells = create_dataframe_from_blocks(parts, index, pd.RangeIndex(splitter.width))
        grid = CellGrid(cells, "line")
        grid.written = pd.DataFrame(texts, index, copy=False) if splitter.keeps_text else None
        grid.decimal = splitter.mark if is_proven else ""
        grid.has_gap, start = np.zeros(self.n_rows, bool), 0
        for block in blocks:
            for rows in block.with_gaps:
                grid.has_gap[start + rows] = True
            start += len(block.lines)
            grid.short |= block.short
            for j in numeric & block.spellings.keys():
                grid.spellings.setdefault(j, set()).update(block.spellings[j])
        return grid


def _as_integers(values: np.ndarray) -> np.ndarray:
    """In place, a row at a time, for which NumPy needs no copy."""
    integers = values.view(np.int64)
    thread_map(lambda i: np.copyto(integers[i], values[i], "unsafe"), range(len(values)), n_jobs=-1)
    return integers


def in_bulk(
    file: Delimited,
    head: list[Row],
    header: Header,
    options: Options,
    may_be_numbers: list[bool],
    keeps_text: bool,
    advance: Callable[[float], None],
) -> BulkReader | None:
    """How to read the rows under `header`, or None for a file that needs the row-by-row reader."""
    body = [row for row in head if row[0] > header.last_row]
    rows = [cells for _, cells in body if cells]
    if len(header.names) == 1 or {len(cells) for cells in rows} != {len(header.names)}:
        return None
    if file.path.stat().st_size < SMALLEST_FILE or not file.can_be_cut():
        return None
    columns = list(zip(*rows, strict=True))
    plains = [
        plain_numbers(column)
        or plain_numbers(
            ["" if cell in MISSING_LABELS else cell for cell in map(str.strip, column)]
        )
        for column in columns
    ]
    mark, proven, trusted = _decimal_mark(file, columns, plains, options)
    marks = {
        j: plain.mark
        for j, plain in enumerate(plains)
        if plain is not None and may_be_numbers[j] and (plain.proven or trusted)
    }
    decimals, integers = ([j for j in marks if marks[j] == shown] for shown in (mark, ""))
    encoding = file.encoding.removesuffix("-sig")
    splitter = Splitter(
        encoding, file.separator, len(columns), mark, trusted, decimals, integers, keeps_text
    )
    if file.path.stat().st_size >= SMALLEST_SCANNED and "NUMBA_DISABLE_JIT" not in os.environ:
        from shrinkwood.tables.read.scanner import scan

        splitter.scan = scan
    row_bytes = len(columns) + sum(len("".join(cells)) for cells in rows) / len(rows)
    return BulkReader(file, header, body[0][0], row_bytes, splitter, proven, advance)


def _decimal_mark(
    file: Delimited, columns: list[tuple], plains: list[PlainNumbers | None], options: Options
) -> tuple[str, bool, bool]:
    """The decimal mark, whether a cell proves it, and whether it also settles 1.250."""
    shown = {plain.mark for plain in plains if plain is not None and plain.proven}
    mark = "," if "," in shown and "." not in shown and file.separator != "," else "."
    others = (c for c, plain in zip(columns, plains, strict=True) if not plain or plain.mark == ",")
    # Any other use of a comma or a point inside a number makes the usual typing decide.
    rival = re.compile(r"\d,\d+\.\d|,\d{3},\d" if mark == "," else r"\d,\d|\.\d{3}\.\d")
    trusted = (mark in shown or file.separator != ";") and not any(
        rival.search("\0".join(column)) for column in others
    )
    return mark, mark in shown, trusted if options.decimal is None else options.decimal == mark
