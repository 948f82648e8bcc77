"""Carry out a split: write it in the tree, and partition the node's rows between its children."""

import math
from typing import Any

from shrinkwood.runtime.jit.pointers import Pointer, flat, inline, int64, offset
from shrinkwood.runtime.jit.simd import load, store
from shrinkwood.runtime.jit.simd_partition import partition_entries, partition_rows
from shrinkwood.trees.cart.histograms import row_of, value_of
from shrinkwood.trees.cart.levels import KEYS, NAMES, level_of, sort_levels
from shrinkwood.trees.cart.node import (
    BINNED,
    CHOSEN,
    METHOD,
    PRESENT,
    SENT_LEFT,
    SORTED,
    Extras,
    Node,
    NodeSplit,
    Scratch,
)
from shrinkwood.trees.coding import MISSING, Coded, midpoint
from shrinkwood.trees.packed import Trees


@inline
def add_split(
    coded: Coded, node: Node, oob_range: tuple[int, int], n_lists: int, best: NodeSplit, split: int,
    work: Scratch, extras: Extras | None, trees: Trees,
) -> tuple[int, int, float]:  # fmt: skip
    """Record the split, and partition the node's rows, its `oob_range`, and some of its lists.

    Returns where the right child starts among in-bag and among out-of-bag rows, and the margin.
    """
    column, method, start, n = (
        best.column,
        work.columns[best.column][METHOD],
        node.start,
        node.n_rows,
    )
    trees.column[split], trees.missing_right[split] = column, not best.missing_left
    trees.first_level[split + 1], cut = trees.first_level[split], best.cut
    below = above = math.nan
    if method == SORTED:
        below, above = _mark_sides(coded, node, best, work)
    if extras is not None and method > SORTED:
        _list_levels(coded, best, split, extras, trees)
        _mark_by_level(coded, node.rows, n, column, split, work.sides, extras)
    sides = work.sides, 1, 1, 0
    if method == BINNED:
        sides = offset(flat(coded.codes), column), trees.n_columns, cut + 1, _right_span(best, cut)
    n_left, nearest = _partition_node(node.rows, n, sides, work)
    if n_lists:
        _partition_lists(coded, node, n_left, n_lists, work)
    if method == BINNED:
        below, above, cut = _between_bins(coded, column, cut, cut + 1 + nearest)
        sides = sides[0], sides[1], cut + 1, _right_span(best, cut)
    threshold = trees.threshold[split] = above if above == math.inf else midpoint(below, above)

    rows, n = offset(work.oob_rows, oob_range[0]), oob_range[1] - oob_range[0]
    for i in range(n * (method == SORTED)):
        x = value_of(coded, rows[i], column)
        work.sides[rows[i]] = (x > threshold) | (math.isnan(x) & (not best.missing_left))
    if extras is not None and method > SORTED:
        _mark_by_level(coded, rows, n, column, split, work.sides, extras)
    return (
        start + n_left,
        oob_range[0] + _partition_node(rows, n, sides, work)[0],
        threshold - below,
    )


@inline
def _right_span(best: NodeSplit, cut: int) -> int:
    return MISSING - best.missing_left - cut - 1


@inline
def _partition_node(
    rows: Pointer, n: int, sides: tuple[Pointer, int, int, int], work: Scratch
) -> tuple[int, int]:
    """Put the left rows first, in their order, and give each row a bit in `work.went_left`.

    `sides` gives a byte for each row (an address and a stride), the first that goes right, and how
    many more do. Returns the number of left rows, and how far past the first the nearest byte is.
    """
    codes, stride, first_right, reach = sides
    n_left, nearest, beyond = 0, MISSING, load(rows, n)
    for block in range((n + 7) >> 3):
        done = 8 * block
        left, right = offset(rows, n_left), offset(work.spare, done - n_left)
        block_left, work.went_left[block], least = partition_rows(
            offset(rows, done), n - done, codes, stride, first_right, reach, left, right
        )
        n_left, nearest = n_left + block_left, least if least < nearest else nearest
    _copy_back(work.spare, rows, n_left, n, beyond)
    return n_left, nearest


@inline
def _copy_back(spare: Pointer, to: Pointer, start: int, stop: int, beyond: Any) -> None:
    """Copy by whole vectors, and then restore the one that lay `beyond` the range."""
    for block in range((stop - start + 15) >> 4):
        store(to, start + 16 * block, load(spare, 16 * block))
    store(to, stop, beyond)


@inline
def _partition_lists(coded: Coded, node: Node, n_left: int, n_lists: int, work: Scratch) -> None:
    start, n, before = node.start, node.n_rows, 0
    for i in range(n):
        left, on_right = (work.went_left[i >> 3] >> (i & 7)) & 1, n_left + i - before
        work.moves[start + i] = 2 * (start + on_right + (before - on_right) * left) + 1
        before += left
    for k in range(n_lists):
        entries = offset(work.lists[k], start)
        beyond = load(entries, n)
        partition_list(
            entries, n, coded.has_ties[k], work.moves, start + n_left, entries, work.spare
        )
        _copy_back(work.spare, entries, n_left, n, beyond)


@inline
def _list_levels(coded: Coded, best: NodeSplit, split: int, extras: Extras, trees: Trees) -> None:
    """Write the levels that go left, in order."""
    for i in range(best.cut):
        extras.sorting[KEYS][i] = extras.sorting[NAMES][i] = extras.levels[CHOSEN][i]
    sort_levels(extras.sorting, best.cut, extras.levels[PRESENT])
    extras.levels[SENT_LEFT][coded.n_levels[best.column]] = split if best.missing_left else -1
    for i in range(best.cut):
        level = trees.levels[trees.first_level[split] + i] = extras.levels[PRESENT][i]
        extras.levels[SENT_LEFT][level] = split
    trees.first_level[split + 1] += best.cut


@inline
def _mark_by_level(
    coded: Coded, rows: Pointer, n: int, column: int, split: int, sides: Pointer, extras: Extras
) -> None:
    for i in range(n):
        sides[rows[i]] = extras.levels[SENT_LEFT][level_of(coded, rows[i], column)] != split


@inline
def _between_bins(coded: Coded, column: int, left: int, right: int) -> tuple[float, float, int]:
    """The values that a threshold lies halfway between, and the last bin on its left.

    They are those of the node's nearest bins, `left` and `right`, unless that would cut a bin in
    two: a row's code always tells its side.
    """
    low, high = coded.low[column], coded.high[column]
    if right >= MISSING:
        return high[left], math.inf, MISSING - 1
    below, above = high[left], low[right]
    middle, span = midpoint(below, above), right - left
    while span > 1:
        half = span >> 1
        left, span = left + half * (low[left + half] <= middle), span - half
    if high[left] > middle:
        left -= middle - low[left] < high[left] - middle
        below, above = high[left], low[left + 1]
    return below, above, left


@inline
def _mark_sides(coded: Coded, node: Node, best: NodeSplit, work: Scratch) -> tuple[float, float]:
    """Set `work.sides` from the list of an exact column. Returns the values around the cut."""
    entries, rank, last = offset(work.lists[coded.sorted_as[best.column]], node.start), 0, -1
    for i in range(node.n_rows):
        rank += entries[i] & (i > 0)
        work.sides[row_of(node, entries[i])] = rank > best.cut
        last += rank <= best.cut
    for back in range(node.n_rows * best.missing_left):
        row = row_of(node, entries[node.n_rows - 1 - back])
        if not math.isnan(value_of(coded, row, best.column)):
            break
        work.sides[row] = 0
    below = value_of(coded, row_of(node, entries[last]), best.column)
    above = value_of(coded, row_of(node, entries[last + 1]), best.column)
    return below, math.inf if math.isnan(above) else above


@inline
def partition_list(
    entries: Pointer, n: int, has_ties: bool, moves: Pointer, middle: int, left: Pointer,
    right: Pointer,
) -> None:  # fmt: skip
    """Partition a sorted list between the children, under the places that `moves` gives.

    The right child's start at `middle`. `left` may be the list itself.
    """
    n_left = done = 0
    while (done + 8 <= n) & (not has_ties):
        to_left, to_right = offset(left, n_left), offset(right, done - n_left)
        n_left += partition_entries(offset(entries, done), moves, 2 * middle, to_left, to_right)
        done += 8
    begun = 3  # a bit for each side whose next entry has a new value
    for k in range(done, n):
        entry = int64(entries[k])
        move = int64(moves[entry >> 1])
        side = int64(move > 2 * middle)
        begun |= 3 * (entry & 1)
        left[n_left] = right[k - n_left] = move - 1 + ((begun >> side) & 1)
        begun &= 2 - side
        n_left += 1 - side
