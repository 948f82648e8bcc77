"""The loops over the rows of one shard: drawing, partitioning and histograms."""

from typing import Any

from numpy import int64, uint32, uint64

from shrinkwood.runtime.jit.atomics import prefetch
from shrinkwood.runtime.jit.pointers import Pointer, inline, noinline, offset
from shrinkwood.trees.boosting.state import STRIDE, WIDTH, LeafPartition, Rare

_ROWS_PER_PASS = 4096  # whose codes stay in the next cache while the columns take turns
AHEAD = 32  # rows are fetched so far in advance, which `LeafPartition.order` must leave room for


@inline
def stream_of(plan: Any, purpose: int) -> uint32:
    """A seed for each `purpose` in each tree, as in SplitMix64."""
    key = plan.seed + (uint64(plan.tree) << uint64(32)) + uint64(purpose)
    mixed = key * uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    return uint32((mixed ^ (mixed >> uint64(27))) * uint64(0x94D049BB133111EB) >> uint64(32))


@inline
def random_bits(stream: uint32, index: int) -> uint32:
    """32 random bits, in arithmetic that every processor vectorises (Wellons's lowbias32)."""
    mixed = uint32(stream + uint32(index))
    mixed = uint32(uint32(mixed ^ (mixed >> uint32(16))) * uint32(0x7FEB352D))
    mixed = uint32(uint32(mixed ^ (mixed >> uint32(15))) * uint32(0x846CA68B))
    return uint32(mixed ^ (mixed >> uint32(16)))


@noinline
def gather_in_root(parts: LeafPartition, held_out: Pointer, plan: Any, shard: int) -> None:
    """Put the rows that the next tree learns from first in the shard, and the others last."""
    order, first, last = parts.order, parts.first_row[shard], parts.first_row[shard + 1]
    n_oob = 0
    if plan.any_oob:
        is_oob, stream, highest = parts.spare, stream_of(plan, 0), plan.highest_drawn
        for row in range(first, last):
            is_oob[row] = (random_bits(stream, row) > highest) | (held_out[row] != 0)
        for row in range(first, last):
            row_is_oob = is_oob[row]
            order[row - n_oob] = order[last - 1 - n_oob] = row
            n_oob += row_is_oob
    else:
        for row in range(first, last):
            order[row] = row
    start, stop = parts.start[shard], parts.stop[shard]
    start[0], stop[0], start[1], stop[1] = first, last - n_oob, last - n_oob, last


@noinline
def label_rows(parts: LeafPartition, shard: int, n_leaves: int, leaf_of: Pointer) -> None:
    for span in range(2 * n_leaves):
        for i in range(parts.start[shard][span], parts.stop[shard][span]):
            leaf_of[parts.order[i]] = span >> 1


@noinline
def move_rows(
    parts: LeafPartition, codes: Pointer, moves: Pointer, shard: int, leaf: int, sibling: int
) -> None:
    """Give `sibling` the rows of `leaf` whose code is marked in `moves`, without a branch."""
    start, stop = parts.start[shard], parts.stop[shard]
    for role in range(2):
        first, last = start[2 * leaf + role], stop[2 * leaf + role]
        order, spare = offset(parts.order, first), offset(parts.spare, parts.first_row[shard])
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


@noinline
def leaf_size(parts: LeafPartition, repeats: Pointer, plan: Any, leaf: int) -> int:
    """The in-bag rows of a leaf in all shards, with their repeats."""
    size = 0
    for shard in range(plan.n_shards):
        first, last = parts.start[shard][2 * leaf], parts.stop[shard][2 * leaf]
        size += last - first
        for i in range(first, last if plan.any_repeats else first):
            size += int64(repeats[parts.order[i]]) - 1
    return size


@noinline
def add_rows(
    order: Pointer, count: int, words: Pointer, n_columns: int, cells: Pointer, raw: Pointer
) -> None:
    """Add the cells of `count` rows to `raw`, which has `STRIDE` for each column.

    `words` holds eight codes each. The inner loop has a constant length so that it unrolls.
    """
    for first in range(0, count, _ROWS_PER_PASS):
        for column in range(0, n_columns, WIDTH):
            width, word, histograms = n_columns - column, column >> 3, offset(raw, column * STRIDE)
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
                    histograms[j * STRIDE + code] += cell


@noinline
def add_sparse_rows(
    order: Pointer, count: int, rare: Rare, n_columns: int, cells: Pointer, raw: Pointer
) -> None:
    """`add_rows`, to the same bits: each column's usual code gets what its others did not."""
    total = 0
    for i in range(count):
        cell = cells[order[i]]
        total += cell
        for at in range(rare.first[order[i]], rare.first[order[i] + 1]):
            position, usual = rare.others[at][0], rare.others[at][1]
            raw[position] += cell
            raw[usual] -= cell
    for column in range(n_columns):
        raw[rare.usual[column]] += total
