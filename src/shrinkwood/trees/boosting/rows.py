"""The loops over the rows of one shard: drawing, partitioning and histograms."""

from typing import Any

from numpy import int64, uint64

from shrinkwood.runtime.atomics import prefetch
from shrinkwood.runtime.pointers import Pointer, after, loop, step
from shrinkwood.trees.boosting.state import N_CODES, WIDTH, Partition, Rare

_ROWS_PER_PASS = 4096  # whose codes stay in the next cache while the columns take turns
AHEAD = 32  # rows are fetched so far in advance, which `Partition.order` must leave room for


@step
def _tree_key(plan: Any) -> uint64:
    return plan.seed + (uint64(plan.tree) << uint64(32))


@step
def _hashed(key: uint64) -> uint64:
    """32 random bits, as in SplitMix64."""
    mixed = key * uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    return (mixed ^ (mixed >> uint64(27))) * uint64(0x94D049BB133111EB) >> uint64(32)


@step
def uniform_draw(plan: Any, purpose: int, index: int) -> float:
    """One for each split of each tree, `purpose` from 1 to 3, and `index`."""
    split = uint64(4 * plan.n_leaves + purpose) << uint64(48)
    return _hashed(_tree_key(plan) + split + uint64(index)) / 2.0**32


@loop
def gather_in_root(parts: Partition, held_out: Pointer, plan: Any, shard: int) -> None:
    """Put the rows that the next tree learns from first in the shard, and the others last."""
    order, first, last = parts.order, parts.first_row[shard], parts.first_row[shard + 1]
    front, back = first, last
    if plan.any_resting:
        key, drawn_below = _tree_key(plan), plan.drawn_below
        for row in range(first, last):
            learns = int64((_hashed(key + uint64(row)) < drawn_below) & (held_out[row] == 0))
            order[front] = order[back - 1] = row
            front += learns
            back -= 1 - learns
    else:
        for row in range(first, last):
            order[row] = row
    start, stop = parts.start[shard], parts.stop[shard]
    start[0], stop[0], start[1], stop[1] = first, back, back, last


@loop
def label_rows(parts: Partition, shard: int, n_leaves: int, leaf_of: Pointer) -> None:
    for span in range(2 * n_leaves):
        for i in range(parts.start[shard][span], parts.stop[shard][span]):
            leaf_of[parts.order[i]] = span >> 1


@loop
def move_rows(
    parts: Partition, codes: Pointer, moves: Pointer, shard: int, leaf: int, sibling: int
) -> None:
    """Give `sibling` the rows of `leaf` whose code is marked in `moves`, without a branch."""
    start, stop = parts.start[shard], parts.stop[shard]
    for role in range(2):
        first, last = start[2 * leaf + role], stop[2 * leaf + role]
        order, spare = after(parts.order, first), after(parts.spare, parts.first_row[shard])
        moved = 0
        for i in range(last - first):
            row = order[i]
            goes = moves[codes[row]]
            order[i - moved] = spare[moved] = row
            moved += goes
        for i in range(moved):
            order[last - first - moved + i] = spare[i]
        stop[2 * leaf + role] = start[2 * sibling + role] = last - moved
        stop[2 * sibling + role] = last


@loop
def leaf_size(parts: Partition, repeats: Pointer, plan: Any, leaf: int) -> int:
    """The learning rows of a leaf in all shards, with their repeats."""
    size = 0
    for shard in range(plan.n_shards):
        first, last = parts.start[shard][2 * leaf], parts.stop[shard][2 * leaf]
        size += last - first
        for i in range(first, last if plan.any_repeats else first):
            size += int64(repeats[parts.order[i]]) - 1
    return size


@loop
def add_rows(
    order: Pointer, count: int, words: Pointer, n_columns: int, cells: Pointer, raw: Pointer
) -> None:
    """Add the cells of `count` rows to `raw`, which has `N_CODES` for each column.

    `words` holds eight codes each. The inner loop has a constant length so that it unrolls.
    """
    for first in range(0, count, _ROWS_PER_PASS):
        for column in range(0, n_columns, WIDTH):
            width, word, histograms = n_columns - column, column >> 3, after(raw, column * N_CODES)
            for i in range(first, min(first + _ROWS_PER_PASS, count)):
                if column % (4 * WIDTH) == 0:  # a new cache line
                    prefetch(words[order[i + AHEAD]], word)
                    prefetch(cells, order[i + AHEAD])
                row = order[i]
                cell, low, high = cells[row], words[row][word], words[row][word + 1]
                for j in range(WIDTH):
                    if j % 2 == 0 and j >= width:
                        break
                    code = ((low if j < 8 else high) >> (8 * (j % 8))) & 255
                    histograms[j * N_CODES + code] += cell


@loop
def add_sparse_rows(
    order: Pointer, count: int, rare: Rare, n_columns: int, cells: Pointer, raw: Pointer
) -> None:
    """`add_rows`, to the same bits: each column's usual code gets what its others did not."""
    total = 0
    for i in range(count):
        cell = cells[order[i]]
        total += cell
        for at in range(rare.first[order[i]], rare.first[order[i] + 1]):
            raw[rare.others[at]] += cell
            raw[rare.usual[rare.others[at] // N_CODES]] -= cell
    for column in range(n_columns):
        raw[rare.usual[column]] += total
