"""The best split of a node among binned columns, eight of them side by side.

A histogram has a cell per bin and lane. A cell holds pairs of sums: (weight, response), then
(count, treated) if the node is counted, then the classes two by two.
"""

import math
from typing import Any

import numpy as np

from shrinkwood.runtime.pointers import Pointer, after, int64, step
from shrinkwood.runtime.simd import (
    LANES,
    add_pair,
    any_lane,
    broadcast,
    lane_of,
    load,
    load_pairs,
    load_repeated,
    store,
    where,
)
from shrinkwood.trees.cart.node import (
    COUNT,
    RANKED_ROWS,
    TREATED,
    WEIGHT,
    Node,
    Scratch,
    Split,
    Y,
    allowed,
)
from shrinkwood.trees.coding import MISSING, Coded

_PAIRS = 2 * LANES
_BYTES = 64
_RARE_CODES_PER_ROW = 2  # read in order, for the price of one code fetched from a wide row


@step
def search_bins(coded: Coded, node: Node, n_lanes: int, work: Scratch, best: Split) -> Split:
    """Improve on `best` among the first `n_lanes` of `work.lane_columns`."""
    stride = _PAIRS * (1 + node.counted + ((node.n_classes + 1) >> 1))
    n_cells = n_rare = 0
    for lane in range(n_lanes):
        column = work.lane_columns[lane]
        n_cells = max(n_cells, coded.n_bins[column])
        if node.is_marked:
            n_rare += coded.first_rare[column + 1] - coded.first_rare[column]
    by_column = node.is_marked & (n_rare < _RARE_CODES_PER_ROW * node.n_rows * n_lanes)
    ranked = (node.n_rows <= RANKED_ROWS) & (3 * node.n_rows < n_cells) & (not by_column)
    if ranked:
        n_cells = node.n_rows
        _rank_codes(coded, node, work)
    if by_column:
        _fill_from_rare_codes(coded, node, n_lanes, stride, work)
    else:
        _fill_cells(coded, node, n_lanes, ranked, stride, work)

    # A second pass starts from the missing cell, which the first leaves on the right.
    missing_weights = load_pairs(work.cells, MISSING * stride, False)[0]
    n_passes = 1 + any_lane(missing_weights > 0.0)
    for shift in range(n_passes):
        scores, cuts = _scan_cells(node, stride, -shift, n_cells, shift == n_passes - 1, work)
        score, winner = best.score, -1
        for lane in range(LANES):
            if lane_of(scores, lane) > score + node.tie:
                score, winner = lane_of(scores, lane), lane
        if winner >= 0:
            cut = int64(lane_of(cuts, winner))
            if ranked:
                at = winner
                while work.node_ranks[at] != cut:
                    at += LANES
                cut = int64(work.node_codes[at])
            missing = shift if lane_of(missing_weights, winner) > 0 else -1
            best = Split(score, work.lane_columns[winner], cut, missing, 0.0)
    return best


@step
def _rank_codes(coded: Coded, node: Node, work: Scratch) -> None:
    """Replace each code by the number of smaller ones in the node, sixteen rows at a time."""
    columns = load(work.lane_columns, 0)
    for i in range(node.n_rows):
        codes = coded.codes[node.rows[i]]
        for lane in range(LANES):
            work.node_codes[i * LANES + lane] = codes[lane_of(columns, lane)]
    for block in range(0, node.n_rows * LANES, 2 * _BYTES):
        first, second = load(work.node_codes, block), load(work.node_codes, block + _BYTES)
        first_ranks = second_ranks = broadcast(np.uint8(0))
        for i in range(node.n_rows):
            other = load_repeated(work.node_codes, i * LANES)
            first_ranks = where(first > other, first_ranks + 1, first_ranks)
            second_ranks = where(second > other, second_ranks + 1, second_ranks)
        store(work.node_ranks, block, where(first >= MISSING, MISSING, first_ranks))
        store(work.node_ranks, block + _BYTES, where(second >= MISSING, MISSING, second_ranks))


@step
def _fill_cells(
    coded: Coded, node: Node, n_lanes: int, ranked: bool, stride: int, work: Scratch
) -> None:
    columns = after(work.lane_columns, LANES * ranked)
    if stride == _PAIRS:  # the usual case, in a loop that keeps everything in registers
        held = load(columns, 0)
        for i in range(node.n_rows):
            own = work.table[node.rows[i]]
            codes = after(work.node_ranks, i * LANES) if ranked else coded.codes[node.rows[i]]
            weight, amount = own[WEIGHT], own[WEIGHT] * (own[Y] - node.origin)
            for lane in range(LANES):
                if lane < n_lanes:
                    at = codes[lane_of(held, lane)] * _PAIRS + 2 * lane
                    add_pair(work.cells, at, weight, amount)
        return
    for i in range(node.n_rows):
        own = work.table[node.rows[i]]
        codes = after(work.node_ranks, i * LANES) if ranked else coded.codes[node.rows[i]]
        amount, class_at = _share_of(own, node, work)
        for lane in range(n_lanes):
            cell = after(work.cells, codes[columns[lane]] * stride + 2 * lane)
            _add_row(cell, own, amount, class_at, 1.0, node)


@step
def _share_of(own: Pointer, node: Node, work: Scratch) -> tuple[float, int]:
    """What a row adds to a cell's response, and where in the cell its class is summed."""
    if node.n_classes:
        slot = work.slot[int64(own[Y])]
        return 0.0, _PAIRS * (1 + node.counted + (slot >> 1)) + (slot & 1)
    return own[WEIGHT] * (own[Y] - node.origin), 0


@step
def _add_row(
    cell: Pointer, own: Pointer, amount: float, class_at: int, sign: float, node: Node
) -> None:
    add_pair(cell, 0, sign * own[WEIGHT], sign * amount)
    if node.counted:
        add_pair(cell, _PAIRS, sign * own[COUNT], sign * own[TREATED])
    if class_at:
        cell[class_at] += sign * own[WEIGHT]


@step
def _fill_from_rare_codes(
    coded: Coded, node: Node, n_lanes: int, stride: int, work: Scratch
) -> None:
    """Put the whole node in each column's usual cell, then move out the few other rows."""
    for lane in range(n_lanes):
        column, cells = work.lane_columns[lane], after(work.cells, 2 * lane)
        usual = after(cells, coded.usual[column] * stride)
        add_pair(usual, 0, node.weight, node.weight * node.mean)
        if node.counted:
            add_pair(usual, _PAIRS, node.total_count, node.treated)
        for k in range(node.n_classes):
            usual[_PAIRS * (1 + node.counted + (k >> 1)) + (k & 1)] = node.weight * work.shares[k]
        for at in range(coded.first_rare[column], coded.first_rare[column + 1]):
            if work.in_node[coded.rare_rows[at]]:
                own = work.table[coded.rare_rows[at]]
                amount, class_at = _share_of(own, node, work)
                cell = after(cells, coded.rare_codes[at] * stride)
                _add_row(cell, own, amount, class_at, 1.0, node)
                _add_row(usual, own, amount, class_at, -1.0, node)


@step
def _scan_cells(
    node: Node, stride: int, start: int, stop: int, clear: bool, work: Scratch
) -> tuple[Any, Any]:
    """Each lane's best score, and the last cell on its left. Cell -1 is the missing one."""
    zero, n_pairs = broadcast(0.0), (node.n_classes + 1) >> 1
    weight = total = count = treated = best_cut = best_balance = cut = zero
    # A barred cut scores minus infinity: masks that outlive a branch are slow without AVX-512.
    best_squares, never = broadcast(-1.0), broadcast(-math.inf)
    least_balance = node.min_count * (node.weight - node.min_count) * (1 - 1e-12)
    for k in range(2 * n_pairs):
        store(work.class_sums, k * LANES, zero)
    for code in range(start, stop):
        cell = after(work.cells, (code & MISSING) * stride)
        weights, amounts = load_pairs(cell, 0, clear)
        weight, total = weight + weights, total + amounts
        excess = total - weight * node.mean
        squares, balance = excess * excess, weight * (broadcast(node.weight) - weight)
        if node.counted:
            cell = after(cell, _PAIRS)
            counts, arms = load_pairs(cell, 0, clear)
            count, treated = count + counts, treated + arms
            squares = where(allowed(node, count, treated) & (balance > 0.0), squares, never)
        else:
            squares = where(balance >= least_balance, squares, never)
        for k in range(n_pairs):
            sums = after(work.class_sums, k * _PAIRS)
            even, odd = load_pairs(cell, (k + 1) * _PAIRS, clear)
            even, odd = even + load(sums, 0), odd + load(sums, LANES)
            store(sums, 0, even)
            store(sums, LANES, odd)
            even, odd = even - weight * work.shares[2 * k], odd - weight * work.shares[2 * k + 1]
            squares = squares + (even * even + odd * odd)
        if code >= 0:
            # Fractions are compared by cross-multiplying: a division would double the cost.
            better = squares * best_balance > best_squares * balance
            best_squares = where(better, squares + balance * node.tie, best_squares)
            best_balance = where(better, balance, best_balance)
            best_cut, cut = where(better, cut, best_cut), cut + 1.0
    return best_squares / best_balance - node.tie, best_cut
