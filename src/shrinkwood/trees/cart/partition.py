"""Carry out a split: write it in the tree, and part the node's rows between its children."""

import math

from shrinkwood.runtime.pointers import Pointer, after, flat, int64, step
from shrinkwood.trees.cart.node import Node, Scratch, Split, State
from shrinkwood.trees.cart.search_exact import level_of, sort_levels, value_of
from shrinkwood.trees.coding import MISSING, Coded, midpoint
from shrinkwood.trees.packed import Trees


@step
def add_split(
    coded: Coded,
    node: Node,
    start: int,
    best: Split,
    split: int,
    work: Scratch,
    state: State,
    trees: Trees,
) -> int:
    """Record the split and part the node's rows in every list. Returns how many went left."""
    column, sides = best.column, (state.goes_right, 1, 1, 0)
    trees.column[split], trees.missing_right[split] = column, best.missing == 0
    trees.first_level[split + 1] = trees.first_level[split]
    below = above = math.nan
    binned = False
    if coded.n_levels[column] > 2:
        sort_levels(work.chosen, best.cut, state.level_numbers)
        state.sent_left[coded.n_levels[column]] = split if best.missing == 1 else -1
        for i in range(best.cut):
            trees.levels[trees.first_level[split] + i] = work.chosen[i]
            state.sent_left[work.chosen[i]] = split
        trees.first_level[split + 1] += best.cut
        for i in range(node.n_rows):
            row = node.rows[i]
            state.goes_right[row] = state.sent_left[level_of(coded, row, column)] != split
    elif coded.sorted_as[column] >= 0:
        rows = after(state.lists[1 + coded.sorted_as[column]], start)
        for i in range(node.n_rows):
            missing_left = best.missing == 1 and math.isnan(value_of(coded, rows[i], column))
            state.goes_right[rows[i]] = (i > best.cut) & (not missing_left)
        below = value_of(coded, rows[best.cut], column)
        above = value_of(coded, rows[best.cut + 1], column)
        above = math.inf if math.isnan(above) else above
    else:
        binned, reach = True, MISSING - (best.missing == 1) - best.cut - 1
        sides = after(flat(coded.codes), column), trees.n_columns, best.cut + 1, reach

    n_left = nearest = 0
    for k in range(state.n_lists):
        n_left, nearest = _partition(after(state.lists[k], start), node.n_rows, sides, state.spare)
    if binned:
        code = best.cut + 1 + nearest
        below = coded.high[column][best.cut]
        above = coded.low[column][code] if code < MISSING else math.inf
    trees.threshold[split] = above if above == math.inf else midpoint(below, above)
    state.margins[split] = trees.threshold[split] - below
    return n_left


@step
def _partition(
    rows: Pointer, n: int, sides: tuple[Pointer, int, int, int], spare: Pointer
) -> tuple[int, int]:
    """Put the left rows first, in their order, without a branch.

    `sides` gives a byte for each row (an address and a stride), the first that goes right, and how
    many more do. Returns the number of left rows, and how far past the first the nearest byte is.
    """
    codes, stride, first_right, reach = sides
    n_right, nearest = 0, MISSING
    for i in range(n):
        row = rows[i]
        distance = (int64(codes[row * stride]) - first_right) & MISSING
        rows[i - n_right] = spare[n_right] = row
        n_right, nearest = n_right + (distance <= reach), min(nearest, distance)
    n_left = n - n_right
    for i in range(n_right):
        rows[n_left + i] = spare[i]
    return n_left, nearest
