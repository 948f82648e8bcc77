"""Draw a node's columns, and search each in the way that suits it."""

from typing import NamedTuple

from shrinkwood.resampling.draws import random_below
from shrinkwood.runtime.jit.pointers import Pointer, inline, offset
from shrinkwood.runtime.jit.simd import LANES
from shrinkwood.trees.cart.histograms import fill_from_codes
from shrinkwood.trees.cart.levels import search_levels
from shrinkwood.trees.cart.node import (
    BARREN_UNTIL,
    BINNED,
    FEW_LEVELS,
    MANY_LEVELS,
    SORTED,
    TURN,
    VARYING,
    WAY,
    Extras,
    Node,
    Scratch,
    Split,
)
from shrinkwood.trees.cart.thresholds import search_thresholds
from shrinkwood.trees.coding import Coded


class Draw(NamedTuple):
    """`size` of `n_columns` at a time: at random in a forest, and otherwise in order."""

    size: int
    n_columns: int
    in_forest: bool
    random: Pointer  # to the tree's generator


@inline
def best_split(
    coded: Coded, node: Node, draw: Draw, work: Scratch, extras: Extras | None, best: Split
) -> Split:
    """Improve on `best`, which is no split, with the first draw of columns that allows one."""
    columns, n_waiting, random, turn = work.waiting[VARYING], work.n_waiting, draw.random[0], 0
    if extras is not None:
        for i in range(node.n_rows * extras.sparse):
            extras.in_node[node.rows[i]] = i + 1
    while (turn < draw.n_columns) & (best.column < 0):
        stop = turn + draw.size
        n_waiting[BINNED] = n_waiting[SORTED] = n_waiting[FEW_LEVELS] = n_waiting[MANY_LEVELS] = 0
        while (turn < stop) & (turn < draw.n_columns):
            column = columns[turn]
            if draw.in_forest:
                random, ahead = random_below(random, draw.n_columns - turn)
                columns[turn + ahead], column = column, columns[turn + ahead]
            own, columns[turn] = work.columns[column], column
            way, own[TURN] = own[WAY], turn
            at = n_waiting[way]
            work.waiting[way][at], n_waiting[way] = column, at + (own[BARREN_UNTIL] <= node.start)
            turn += 1
        for way in range(SORTED + 1 if extras is None else MANY_LEVELS + 1):
            for group in range((n_waiting[way] + LANES - 1) >> 3):
                lanes = offset(work.waiting[way], group * LANES)
                left = n_waiting[way] - group * LANES
                n_lanes = left if left < LANES else LANES
                best = _search_lanes(coded, node, way, lanes, n_lanes, draw, work, extras, best)
    if extras is not None:
        for i in range(node.n_rows * extras.sparse):
            extras.in_node[node.rows[i]] = 0
    draw.random[0] = random
    return best


@inline
def _search_lanes(
    coded: Coded, node: Node, way: int, lanes: Pointer, n_lanes: int, draw: Draw, work: Scratch,
    extras: Extras | None, best: Split,
) -> Split:  # fmt: skip
    n_cells, ranked = -1, False
    if (way == BINNED) | (way == FEW_LEVELS):
        n_cells, ranked = fill_from_codes(coded, node, lanes, n_lanes, way == BINNED, work, extras)
    if extras is not None and way > SORTED:
        for lane in range(n_lanes):
            at = lane if way == FEW_LEVELS else -1
            best = search_levels(coded, node, lanes[lane], at, draw.in_forest, work, extras, best)
        return best
    return search_thresholds(coded, node, lanes, n_lanes, n_cells, ranked, work, best)
