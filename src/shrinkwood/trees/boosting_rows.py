"""The loops over the rows of one shard: drawing, partitioning and histograms."""

from typing import Any

import numpy as np
from numpy import int64, uint64

from shrinkwood.trees.boosting_machine import prefetch
from shrinkwood.trees.boosting_state import LEARNING, N_CODES, RESTING, Partition, step

_WIDTH = 16  # columns whose histograms fill the fastest cache
_ROWS_PER_PASS = 4096  # whose codes stay in the next cache while the columns take turns
_AHEAD = 24


@step
def gather_in_root(parts: Partition, held_out: np.ndarray, plan: Any, shard: int) -> None:
    """Put the rows that the next tree learns from first in the shard, and the others last."""
    start, stop = uint64(parts.first_row[shard]), uint64(parts.first_row[shard + 1])
    order, front, back = parts.order, start, stop
    if plan.any_resting:
        key, drawn_below = plan.seed + (uint64(plan.tree) << uint64(32)), plan.drawn_below
        for i in range(start, stop):
            mixed = (key + i) * uint64(0x9E3779B97F4A7C15)  # as in SplitMix64
            mixed = (mixed ^ (mixed >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> uint64(27))) * uint64(0x94D049BB133111EB)
            learns = uint64(((mixed >> uint64(32)) < drawn_below) & (held_out[i] == 0))
            order[front] = order[back - uint64(1)] = i
            front += learns
            back -= uint64(1) - learns
    else:
        for i in range(start, stop):
            order[i] = i
        front = stop
    span = parts.span
    span[shard, 0, LEARNING, 0], span[shard, 0, LEARNING, 1] = start, front
    span[shard, 0, RESTING, 0], span[shard, 0, RESTING, 1] = front, stop


@step
def label_rows(parts: Partition, shard: int, n_leaves: int, leaf_of: np.ndarray) -> None:
    for leaf in range(n_leaves):
        for role in range(2):
            start, stop = parts.span[shard, leaf, role, 0], parts.span[shard, leaf, role, 1]
            for i in range(uint64(start), uint64(stop)):
                leaf_of[parts.order[i]] = leaf


@step
def move_rows(
    parts: Partition, codes: np.ndarray, moves: np.ndarray, shard: int, leaf: int, sibling: int
) -> None:
    """Give `sibling` the rows of `leaf` whose code is marked in `moves`, without a branch."""
    order, spare, span = parts.order, parts.spare, parts.span
    for role in range(2):
        start, stop = uint64(span[shard, leaf, role, 0]), uint64(span[shard, leaf, role, 1])
        moved = start
        kept = start
        for i in range(start, stop):
            row = order[i]
            goes = uint64(moves[codes[row]])
            order[kept] = spare[moved] = row
            moved += goes
            kept += uint64(1) - goes
        for i in range(moved - start):
            order[kept + i] = spare[start + i]
        span[shard, leaf, role, 1] = span[shard, sibling, role, 0] = kept
        span[shard, sibling, role, 1] = stop


@step
def leaf_size(parts: Partition, repeats: np.ndarray, any_repeats: bool, leaf: int) -> int:
    """The learning rows of a leaf in all shards, with their repeats."""
    size = 0
    for shard in range(len(parts.span)):
        start, stop = parts.span[shard, leaf, LEARNING, 0], parts.span[shard, leaf, LEARNING, 1]
        size += stop - start
        if any_repeats:
            for i in range(uint64(start), uint64(stop)):
                size += int64(repeats[parts.order[i]]) - 1
    return size


@step
def add_rows(parts: Partition, codes: np.ndarray, shard: int, leaf: int, raw: np.ndarray) -> None:
    """Add the cells of a leaf's learning rows to `raw`, which has `N_CODES` for each column.

    `codes` is flat, row after row. The inner loop has a constant length so that it unrolls.
    """
    order, cells = parts.order, parts.cell
    n_columns = uint64(len(raw) // N_CODES)
    start, stop = parts.span[shard, leaf, LEARNING, 0], parts.span[shard, leaf, LEARNING, 1]
    last = uint64(stop - 1)
    for first in range(start, stop, _ROWS_PER_PASS):
        for column in range(uint64(0), n_columns, uint64(_WIDTH)):
            width = min(n_columns - column, uint64(_WIDTH))
            histograms = raw[column * uint64(N_CODES) :]
            for i in range(uint64(first), uint64(min(first + _ROWS_PER_PASS, stop))):
                soon = uint64(order[min(i + uint64(_AHEAD), last)])
                prefetch(codes, soon * n_columns + column + uint64(_WIDTH - 1))
                prefetch(cells, soon)
                row = uint64(order[i])
                cell, at = cells[row], row * n_columns + column
                if width == _WIDTH:
                    for j in range(_WIDTH):
                        histograms[uint64(j * N_CODES + codes[at + uint64(j)])] += cell
                else:
                    for j in range(_WIDTH - 1):
                        if j == width:
                            break
                        histograms[uint64(j * N_CODES + codes[at + uint64(j)])] += cell
