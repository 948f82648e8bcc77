"""The best threshold of a node among eight numeric columns, whose cells are read side by side."""

import math
from typing import Any

from shrinkwood.runtime.jit.pointers import Pointer, inline, int64, offset
from shrinkwood.runtime.jit.simd import (
    LANES,
    any_lane,
    broadcast,
    lane_of,
    load,
    load_pairs,
    store,
    where,
)
from shrinkwood.trees.cart.histograms import SORTED_CELLS, fill_from_lists
from shrinkwood.trees.cart.node import (
    CELL,
    CONSTANT_UNTIL,
    DRAW_INDEX,
    PLANE,
    Node,
    NodeSplit,
    Scratch,
    allowed,
    to_beat,
)
from shrinkwood.trees.coding import MISSING, Coded


@inline
def search_thresholds(
    coded: Coded, node: Node, lanes: Pointer, n_lanes: int, n_cells: int, ranked: bool,
    work: Scratch, best: NodeSplit,
) -> NodeSplit:  # fmt: skip
    """Improve on `best`, given the `n_cells` filled from codes, or -1 for exact columns."""
    exact, zero = n_cells < 0, broadcast(0.0)
    missing_left = False
    while True:  # a second pass starts from the missing cell, which the first leaves on the right
        if exact:
            n_cells = fill_from_lists(coded, node, lanes, n_lanes, True, work)
        missing = load_pairs(work.cells, MISSING * CELL, False)[0]
        is_last = missing_left | (not any_lane(missing > 0.0))
        for k in range((node.n_classes + 1) & ~1):
            store(work.class_sums, k * LANES, zero)
        start = -int64(missing_left)
        running = zero, zero, zero, zero, zero + start, zero - math.inf, zero, zero
        while True:
            running = _scan(node, start, n_cells, is_last | exact, running, work)
            if (not exact) | (n_cells < SORTED_CELLS):
                break
            start, n_cells = 0, fill_from_lists(coded, node, lanes, n_lanes, False, work)
        scores, cuts, counts = running[5], running[6], running[7]

        best_score, winner = -math.inf, 0
        for lane in range(LANES):
            best_score = lane_of(scores, lane) if lane_of(scores, lane) > best_score else best_score
        for lane in range(LANES):
            back = LANES - 1 - lane
            winner = back if lane_of(scores, back) >= best_score - node.tie else winner
        column, cut = lanes[winner], int64(lane_of(cuts, winner))
        draw_index = work.columns[column][DRAW_INDEX]
        if (best_score > to_beat(best, draw_index, node)) & (cut >= 0):
            if ranked:
                at = winner
                while work.node_codes[1][at] != cut:
                    at += LANES
                cut = int64(work.node_codes[0][at])
            larger = 2 * lane_of(counts, winner) > node.total_count
            side = missing_left if lane_of(missing, winner) > 0 else larger
            best = NodeSplit(best_score, column, draw_index, cut, side, 0.0)
        if is_last:
            break
        missing_left = True
        if exact:  # it is filled again with the others
            for pair in range(1 + node.counted + ((node.n_classes + 1) >> 1)):
                load_pairs(work.cells, pair * PLANE + MISSING * CELL, True)
    if not (missing_left or node.counted):  # rounding can hide a light row from a heavy node
        for lane in range(n_lanes):
            is_constant = lane_of(scores, lane) < 0
            work.columns[lanes[lane]][CONSTANT_UNTIL] = node.constant_until * is_constant
    return best


@inline
def _scan(node: Node, start: int, stop: int, clear: bool, running: Any, work: Scratch) -> Any:
    """Move cells to the left child. Cell -1 is the missing one.

    `running` holds the child's four sums and the next cut's number; then each lane's best score,
    with its cut and the count on its left.
    """
    weight, total, count, treated, cut, best_score, best_cut, best_count = running
    # A barred cut scores minus infinity: masks that outlive a branch are slow without AVX-512.
    barred, node_weight = broadcast(-math.inf), broadcast(node.weight)
    least_balance = node.min_count * (node.weight - node.min_count) * (1 - 1e-12)
    for code in range(start, stop):
        cell = offset(work.cells, (code & MISSING) * CELL)
        weights, totals = load_pairs(cell, 0, clear)
        weight, total = weight + weights, total + totals
        excess = total - weight * node.mean
        squares, balance = excess * excess, weight * (node_weight - weight)
        for k in range((node.n_classes + 1) >> 1):
            sums = offset(work.class_sums, k * CELL)
            even, odd = load_pairs(cell, (k + 1 + node.counted) * PLANE, clear)
            even, odd = even + load(sums, 0), odd + load(sums, LANES)
            store(sums, 0, even)
            store(sums, LANES, odd)
            even, odd = even - weight * work.shares[2 * k], odd - weight * work.shares[2 * k + 1]
            squares = squares + (even * even + odd * odd)
        if node.counted:
            counts, arms = load_pairs(cell, PLANE, clear)
            count, treated = count + counts, treated + arms
            score = where(
                allowed(node, count, treated) & (balance > 0.0), squares / balance, barred
            )
        else:
            count, score = weight, where(balance >= least_balance, squares / balance, barred)
        # Only the maximum waits for the step before, so that steps overlap.
        better = score > best_score + node.tie
        best_cut, best_count = where(better, cut, best_cut), where(better, count, best_count)
        best_score, cut = where(score > best_score, score, best_score), cut + 1.0
    return weight, total, count, treated, cut, best_score, best_cut, best_count
