"""Draw a node's columns, and search each in the way that suits it."""

from typing import NamedTuple

from shrinkwood.resampling.draws import random_below
from shrinkwood.runtime.jit.pointers import Pointer, inline, offset
from shrinkwood.runtime.jit.simd import LANES
from shrinkwood.trees.cart.histograms import fill_from_codes
from shrinkwood.trees.cart.levels import search_levels
from shrinkwood.trees.cart.node import (
    BINNED,
    CONSTANT_UNTIL,
    DRAW_INDEX,
    FEW_LEVELS,
    MANY_LEVELS,
    METHOD,
    SORTED,
    VARYING,
    Extras,
    Node,
    NodeSplit,
    Scratch,
)
from shrinkwood.trees.cart.thresholds import search_thresholds
from shrinkwood.trees.coding import Coded


class ColumnDraw(NamedTuple):
    """`size` of `n_columns` at a time: at random in a forest, and otherwise in order."""

    size: int
    n_columns: int
    in_forest: bool
    random: Pointer  # to the tree's generator


@inline
def best_split(
    coded: Coded,
    node: Node,
    draw: ColumnDraw,
    work: Scratch,
    extras: Extras | None,
    best: NodeSplit,
) -> NodeSplit:
    """Improve on `best`, which is no split, with the first draw of columns that allows one."""
    columns, n_waiting, random, draw_index = (
        work.waiting[VARYING],
        work.n_waiting,
        draw.random[0],
        0,
    )
    if extras is not None:
        for i in range(node.n_rows * extras.sparse):
            extras.in_node[node.rows[i]] = i + 1
    while (draw_index < draw.n_columns) & (best.column < 0):
        stop = draw_index + draw.size
        n_waiting[BINNED] = n_waiting[SORTED] = n_waiting[FEW_LEVELS] = n_waiting[MANY_LEVELS] = 0
        while (draw_index < stop) & (draw_index < draw.n_columns):
            column = columns[draw_index]
            if draw.in_forest:
                random, ahead = random_below(random, draw.n_columns - draw_index)
                columns[draw_index + ahead], column = column, columns[draw_index + ahead]
            column_state, columns[draw_index] = work.columns[column], column
            method, column_state[DRAW_INDEX] = column_state[METHOD], draw_index
            at = n_waiting[method]
            work.waiting[method][at], n_waiting[method] = (
                column,
                at + (column_state[CONSTANT_UNTIL] <= node.start),
            )
            draw_index += 1
        for method in range(SORTED + 1 if extras is None else MANY_LEVELS + 1):
            for group in range((n_waiting[method] + LANES - 1) >> 3):
                lanes = offset(work.waiting[method], group * LANES)
                left = n_waiting[method] - group * LANES
                n_lanes = left if left < LANES else LANES
                best = _search_lanes(coded, node, method, lanes, n_lanes, draw, work, extras, best)
    if extras is not None:
        for i in range(node.n_rows * extras.sparse):
            extras.in_node[node.rows[i]] = 0
    draw.random[0] = random
    return best


@inline
def _search_lanes(
    coded: Coded, node: Node, method: int, lanes: Pointer, n_lanes: int, draw: ColumnDraw,
    work: Scratch, extras: Extras | None, best: NodeSplit,
) -> NodeSplit:  # fmt: skip
    n_cells, ranked = -1, False
    if (method == BINNED) | (method == FEW_LEVELS):
        n_cells, ranked = fill_from_codes(
            coded, node, lanes, n_lanes, method == BINNED, work, extras
        )
    if extras is not None and method > SORTED:
        for lane in range(n_lanes):
            at = lane if method == FEW_LEVELS else -1
            best = search_levels(coded, node, lanes[lane], at, draw.in_forest, work, extras, best)
        return best
    return search_thresholds(coded, node, lanes, n_lanes, n_cells, ranked, work, best)
