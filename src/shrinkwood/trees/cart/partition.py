"""Carry out a split: write it in the tree, and part the node's rows between its children."""

import math

from shrinkwood.runtime.pointers import Pointer, after, flat, int64
from shrinkwood.runtime.rolled import rolled
from shrinkwood.runtime.simd import load, store
from shrinkwood.trees.cart.histograms import row_of, value_of
from shrinkwood.trees.cart.levels import KEYS, NAMES, level_of, sort_levels
from shrinkwood.trees.cart.node import (
    BINNED,
    CHOSEN,
    PRESENT,
    SENT_LEFT,
    SORTED,
    WAY,
    Node,
    Scratch,
    Split,
)
from shrinkwood.trees.coding import MISSING, Coded, midpoint
from shrinkwood.trees.packed import Trees


@rolled
def add_split(
    coded: Coded, node: Node, riders: tuple[int, int], side: int, has_lists: bool, best: Split,
    split: int, work: Scratch, trees: Trees,
) -> tuple[int, int, float]:  # fmt: skip
    """Record the split, and move the rows and the `riders` from one `side` to the other.

    Returns the place where the right child starts among each, and the split's margin.
    """
    column, way, start, n = best.column, work.columns[best.column][WAY], node.start, node.n_rows
    trees.column[split], trees.missing_right[split] = column, not best.missing_left
    first_level = trees.first_level[split + 1] = trees.first_level[split]
    below = above = math.nan
    sent_left, cut = work.levels[SENT_LEFT], best.cut
    if way == SORTED:
        below, above = _mark_sides(coded, node, best, work)
    elif way != BINNED:
        for i in range(cut):
            work.sorting[KEYS][i] = work.sorting[NAMES][i] = work.levels[CHOSEN][i]
        sort_levels(work.sorting, cut, work.levels[PRESENT])
        sent_left[coded.n_levels[column]] = split if best.missing_left else -1
        for i in range(cut):
            level = trees.levels[first_level + i] = work.levels[PRESENT][i]
            sent_left[level] = split
        trees.first_level[split + 1] += cut

    if way > SORTED:
        _mark_by_value(coded, node.rows, n, best, split, 0.0, work)
    sides = work.sides, 1, 1, 0
    if way == BINNED:
        sides = after(flat(coded.codes), column), trees.n_columns, cut + 1, _reach(best, cut)
    moves = after(work.moves, start * has_lists), has_lists, start
    n_left, nearest = _deal(node.rows, n, sides, after(work.rows[1 - side], start), moves)
    if way == BINNED:
        below, above, cut = _between_bins(coded, column, cut, cut + 1 + nearest)
        sides = sides[0], sides[1], cut + 1, _reach(best, cut)
    threshold = trees.threshold[split] = above if above == math.inf else midpoint(below, above)

    first, n = riders[0], riders[1] - riders[0]
    rows, moved = after(work.riders[side], first), after(work.riders[1 - side], first)
    if way != BINNED:
        _mark_by_value(coded, rows, n, best, split, threshold, work)
    between = first + _deal(rows, n, sides, moved, (work.moves, False, start))[0]
    return start + n_left, between, threshold - below


@rolled
def _reach(best: Split, cut: int) -> int:
    return MISSING - best.missing_left - cut - 1


@rolled
def _deal(
    rows: Pointer, n: int, sides: tuple[Pointer, int, int, int], moved: Pointer,
    moves: tuple[Pointer, bool, int],
) -> tuple[int, int]:  # fmt: skip
    """Fill `moved` with the left rows from its start, and with the right ones from its end.

    `sides` gives a byte for each row (an address and a stride), the first that goes right, and how
    many more do. `moves` is where to note each new place, whether to, and the node's first.
    Returns the number of left rows, and how far past the first the nearest byte is.
    """
    codes, stride, first_right, reach = sides
    low, high, nearest = 0, n - 1, MISSING
    for i in range(n):
        row = rows[i]
        distance = (int64(codes[row * stride]) - first_right) & MISSING
        left = int64(distance > reach)
        moved[low] = moved[high] = row
        if moves[1]:
            moves[0][i] = 2 * (moves[2] + high + (low - high) * left) + 1
        low += left
        high += left - 1
        nearest = distance if distance < nearest else nearest
    return low, nearest


@rolled
def _mark_by_value(
    coded: Coded, rows: Pointer, n: int, best: Split, split: int, threshold: float, work: Scratch
) -> None:
    """Set `work.sides` for a split on a factor or on an exact column."""
    for i in range(n):
        if coded.n_levels[best.column] > 2:
            right = work.levels[SENT_LEFT][level_of(coded, rows[i], best.column)] != split
        else:
            x = value_of(coded, rows[i], best.column)
            right = (x > threshold) | (math.isnan(x) & (not best.missing_left))
        work.sides[rows[i]] = right


@rolled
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


@rolled
def _mark_sides(coded: Coded, node: Node, best: Split, work: Scratch) -> tuple[float, float]:
    """Set `work.sides` from the list of an exact column. Returns the values around the cut."""
    entries, rank, last = after(work.lists[coded.sorted_as[best.column]], node.start), 0, -1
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


@rolled
def part_list(
    entries: Pointer, n: int, has_ties: bool, moves: Pointer, middle: int, left: Pointer,
    right: Pointer,
) -> int:  # fmt: skip
    """Deal a sorted list to the children, under the places that `moves` gives.

    The right child's start at `middle`. `left` may be the list itself. Returns its length.
    """
    n_left = n_right = 0
    if has_ties:
        begun = 3  # a bit for each side whose next entry has a new value
        for k in range(n):
            entry = int64(entries[k])
            move = int64(moves[entry >> 1])
            side = int64(move > 2 * middle)
            begun |= 3 * (entry & 1)
            left[n_left] = right[k - n_left] = move - 1 + ((begun >> side) & 1)
            begun &= 2 - side
            n_left += 1 - side
        return n_left
    for k in range(n):
        move = left[n_left] = right[n_right] = moves[entries[k] >> 1]
        n_left += move < 2 * middle
        n_right += move >= 2 * middle
    return n_left


@rolled
def copy_entries(entries: Pointer, n: int, to: Pointer) -> None:
    """Whole vectors, then single entries."""
    for block in range(n >> 4):
        store(to, 16 * block, load(entries, 16 * block))
    for k in range(n & ~15, n):
        to[k] = entries[k]
