"""The best split of one node (Breiman, Friedman, Olshen and Stone 1984).

Every tree lowers a sum of squares: of the response, of the class indicators (which is n·Gini), or
of the rows' influence on a treatment effect. If the left child has weight w out of W, and its sum
exceeds w times the node's mean by d, the split gains d² W / (w (W - w)). The searches compare
d² / (w (W - w)), which they call the score.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from shrinkwood.trees.coding import MISSING, Coded
from shrinkwood.trees.lanes import (
    LANES,
    add_pair,
    any_lane,
    load,
    load_pairs,
    load_repeated,
    spread,
    store,
    where,
)

step = register_jitable(_nrt=False, forceinline=True, error_model="numpy")
"""Marks a part of the growing kernel, which allocates nothing and is not called from Python."""

ROW = np.dtype([("weight", "f8"), ("y", "f8"), ("count", "f8"), ("treated", "f8")])
RANKED_ROWS = 64  # up to here, ranking a node's codes costs less than visiting every bin
EXHAUSTIVE_LEVELS = 14
_PAIRS = 2 * LANES
_FREE_LEVELS = 6  # a factor with so many levels fits noise about as well as a number does


class Node(NamedTuple):
    weight: float
    count: float
    treated: float
    origin: float  # one row's response, taken from all so that large offsets cost no digits
    mean: float  # of the response less `origin`
    variance: float
    n_classes: int  # those present, or 0 where the response is one number
    min_count: float  # in each child
    min_arm: float  # treated rows, and untreated rows, in each child
    tie: float  # a score must win by this much, so that rounding never decides


class Split(NamedTuple):
    score: float
    column: int
    cut: int  # the last cell or position on the left; for a factor, the number of levels there
    missing: int  # 1 if missing values go left, 0 if right, -1 if the node has none
    handicap: float  # already taken off `score`


class Scratch(NamedTuple):
    """One thread's working memory. `cells` and `level_sums` are all zero between searches."""

    table: np.ndarray  # ROW, per row of the data
    slot: np.ndarray  # per class: its position among those present in the node
    shares: np.ndarray  # per class present
    class_sums: np.ndarray  # classes by lanes, flat
    lane_columns: np.ndarray
    lane_results: np.ndarray
    cells: np.ndarray  # bins by pairs of sums by lanes, flat
    node_codes: np.ndarray  # a small node's rows by lanes, flat
    node_ranks: np.ndarray
    level_sums: np.ndarray  # levels by (weight, sum, count, treated, classes...)
    level_keys: np.ndarray
    present: np.ndarray
    on_left: np.ndarray
    chosen: np.ndarray  # the levels that the best split on a factor sends left


@step
def _allowed(node: Node, count: float, treated: float) -> bool:
    """Whether a left child of this size leaves enough on both sides; for numbers or lanes."""
    untreated = count - treated
    return (
        (count >= node.min_count)
        & (count <= node.count - node.min_count)
        & (treated >= node.min_arm)
        & (treated <= node.treated - node.min_arm)
        & (untreated >= node.min_arm)
        & (untreated <= node.count - node.treated - node.min_arm)
    )


@step
def _squared_excess(node: Node, work: Scratch, weight: float, total: float) -> float:
    squares = (total - weight * node.mean) ** 2
    for k in range(node.n_classes):
        squares += (work.class_sums[k] - weight * work.shares[k]) ** 2
    return squares


@step
def search_bins(
    coded: Coded,
    rows: np.ndarray,
    node: Node,
    n_lanes: int,
    counted: bool,
    work: Scratch,
    best: Split,
) -> Split:
    """Improve on `best` among up to eight binned columns, side by side.

    A cell holds pairs of sums: (weight, response), then (count, treated) if `counted`, then the
    classes two by two. Where not `counted`, weights are counts and nobody is treated.
    """
    columns, cells = work.lane_columns, work.cells
    first_class = _PAIRS * (1 + counted)
    stride = first_class + _PAIRS * ((node.n_classes + 1) // 2)
    n_cells = 0
    for lane in range(n_lanes):
        n_cells = max(n_cells, coded.n_bins[columns[lane]])
    ranked = len(rows) <= RANKED_ROWS and 3 * len(rows) < n_cells
    if ranked:
        n_cells = len(rows)
        _rank_codes(coded.codes, rows, work)

    for i in range(len(rows)):
        own, codes = work.table[rows[i]], coded.codes[rows[i]]
        weight, amount = own.weight, own.weight * (own.y - node.origin)
        if counted or node.n_classes:
            slot = work.slot[np.uint64(own.y)] if node.n_classes else 0
            for lane in range(n_lanes):
                code = work.node_ranks[i * LANES + lane] if ranked else codes[columns[lane]]
                at = code * stride + 2 * lane
                add_pair(cells, at, weight, 0.0 if node.n_classes else amount)
                if counted:
                    add_pair(cells, at + _PAIRS, own.count, own.treated)
                if node.n_classes:
                    cells[np.uint64(at + first_class + _PAIRS * (slot >> 1) + (slot & 1))] += weight
        elif ranked:
            for lane in range(LANES):
                if lane < n_lanes:
                    add_pair(
                        cells, work.node_ranks[i * LANES + lane] * _PAIRS + 2 * lane, weight, amount
                    )
        else:
            for lane in range(LANES):
                if lane < n_lanes:
                    add_pair(cells, codes[columns[lane]] * _PAIRS + 2 * lane, weight, amount)

    # The second pass starts from the missing cell, which the first leaves on the right.
    missing_weights = load_pairs(cells, MISSING * stride, False)[0]
    n_passes = 1 + any_lane(missing_weights > 0.0)
    store(work.lane_results, 2 * LANES, missing_weights)
    for shift in range(n_passes):
        _scan_cells(node, counted, stride, n_cells, shift, shift == n_passes - 1, work)
        score, winner = best.score, -1
        for lane in range(n_lanes):
            if work.lane_results[lane] > score + node.tie:
                score, winner = work.lane_results[lane], lane
        if winner >= 0:
            cut = int(work.lane_results[LANES + winner])
            if ranked:
                rank, cut = cut, 0
                for i in range(len(rows)):
                    at = np.uint64(i * LANES + winner)
                    cut = max(cut, work.node_codes[at] * (work.node_ranks[at] <= rank))
            missing = shift if work.lane_results[2 * LANES + winner] > 0 else -1
            best = Split(score, np.int64(columns[winner]), cut, missing, 0.0)
    return best


@step
def _rank_codes(codes: np.ndarray, rows: np.ndarray, work: Scratch) -> None:
    """Replace each code by the number of smaller ones in the node, eight rows at a time."""
    for i in range(len(rows)):
        own = codes[rows[i]]
        for lane in range(LANES):
            work.node_codes[i * LANES + lane] = own[work.lane_columns[lane]]
    for block in range(0, len(rows) * LANES, 2 * LANES * LANES):
        # Two blocks at once halve the number of loop exits, which are hard to predict.
        first, second = load(work.node_codes, block), load(work.node_codes, block + 64)
        first_ranks = second_ranks = spread(np.uint8(0))
        for i in range(len(rows)):
            other = load_repeated(work.node_codes, i * LANES)
            first_ranks = where(first > other, first_ranks + 1, first_ranks)
            second_ranks = where(second > other, second_ranks + 1, second_ranks)
        store(work.node_ranks, block, where(first >= MISSING, MISSING, first_ranks))
        store(work.node_ranks, block + 64, where(second >= MISSING, MISSING, second_ranks))


@step
def _scan_cells(
    node: Node, counted: bool, stride: int, n_cells: int, shift: int, clear: bool, work: Scratch
) -> None:
    """Write each lane's best score, and the step that gave it, in `lane_results`."""
    cells, zero = work.cells, spread(0.0)
    weight = total = count = treated = best_step = best_spread = steps = zero
    best_squares = spread(-1.0)
    n_pairs = (node.n_classes + 1) // 2
    for k in range(2 * n_pairs):
        store(work.class_sums, k * LANES, zero)
    for cell in range(-shift, n_cells):
        at = (cell & MISSING) * stride
        weights, amounts = load_pairs(cells, at, clear)
        weight, total = weight + weights, total + amounts
        excess = total - weight * node.mean
        squares, balance = excess * excess, weight * (spread(node.weight) - weight)
        if counted:
            at += _PAIRS
            counts, arms = load_pairs(cells, at, clear)
            count, treated = count + counts, treated + arms
            allowed = _allowed(node, count, treated) & (balance > 0.0)
        else:
            allowed = (weight >= node.min_count) & (weight <= node.count - node.min_count)
        for k in range(n_pairs):
            even, odd = load_pairs(cells, at + (k + 1) * _PAIRS, clear)
            even = even + load(work.class_sums, k * _PAIRS)
            odd = odd + load(work.class_sums, k * _PAIRS + LANES)
            store(work.class_sums, k * _PAIRS, even)
            store(work.class_sums, k * _PAIRS + LANES, odd)
            even, odd = even - weight * work.shares[2 * k], odd - weight * work.shares[2 * k + 1]
            squares = squares + (even * even + odd * odd)
        if cell < 0:
            continue
        # Fractions are compared by cross-multiplying: a division would double the cost.
        better = allowed & (squares * best_spread > best_squares * balance)
        best_squares = where(better, squares + balance * node.tie, best_squares)
        best_spread, best_step = (
            where(better, balance, best_spread),
            where(better, steps, best_step),
        )
        steps = steps + 1.0
    store(work.lane_results, 0, best_squares / best_spread - node.tie)
    store(work.lane_results, LANES, best_step)


@step
def search_sorted(
    values: np.ndarray,
    rows: np.ndarray,
    column: int,
    gaps: bool,
    node: Node,
    work: Scratch,
    best: Split,
) -> Split:
    """Improve on `best` at every threshold of a column, given `rows` by increasing value."""
    n_present = len(rows)
    while gaps and n_present and np.isnan(values[rows[n_present - 1]]):
        n_present -= 1
    n_missing = len(rows) - n_present
    for shift in range(1 + (n_missing > 0)):
        weight = total = count = treated = 0.0
        for k in range(node.n_classes):
            work.class_sums[k] = 0.0
        to_beat, cut = best.score + node.tie, -1
        # Negative positions count from the end, so the second pass takes the missing rows first.
        for i in range(-shift * n_missing, len(rows) - 1 - shift * n_missing):
            own = work.table[rows[i]]
            weight, count, treated = weight + own.weight, count + own.count, treated + own.treated
            if node.n_classes:
                work.class_sums[work.slot[np.uint64(own.y)]] += own.weight
            else:
                total += own.weight * (own.y - node.origin)
            squares = _squared_excess(node, work, weight, total)
            balance = weight * (node.weight - weight)
            if (
                (squares > to_beat * balance)
                and _allowed(node, count, treated)
                and 0 <= i < n_present
                and values[rows[i]] != values[rows[i + 1]]
                and balance > 0
            ):
                to_beat, cut = squares / balance + node.tie, i
        if cut >= 0:
            best = Split(to_beat - node.tie, column, cut, shift if n_missing else -1, 0.0)
    return best


@step
def level_of(coded: Coded, row: int, column: int) -> int:
    """A row's level; a missing one counts as a level after the last."""
    n_levels = coded.n_levels[column]
    if n_levels <= MISSING:
        return np.uint64(min(np.int64(coded.codes[row, column]), n_levels))
    x = coded.features[row, coded.feature_of[column]]
    return np.uint64(n_levels if np.isnan(x) else np.int64(x))


@step
def search_levels(
    coded: Coded, rows: np.ndarray, column: int, node: Node, wary: bool, work: Scratch, best: Split
) -> Split:
    """Improve on `best` among the ways to part a factor's levels in two sets.

    Levels are tried in the order of their means, which finds the best split for a number or two
    classes (Fisher 1958). More classes try every set, or past 14 levels each class's own order.
    If `wary`, the factor is docked what its many levels would gain on pure noise.
    """
    sums, present, m = work.level_sums, work.present, 0
    for row in rows:
        own, level = work.table[row], level_of(coded, row, np.uint64(column))
        present[m] = level
        m += sums[level, 2] == 0
        amount = 0.0 if node.n_classes else own.weight * (own.y - node.origin)
        add_pair(sums[level], 0, own.weight, amount)
        add_pair(sums[level], 2, own.count, own.treated)
        if node.n_classes:
            sums[level, 4 + work.slot[np.uint64(own.y)]] += own.weight

    # Parting normal means at their centre explains 2/π of their spread, and less of it in
    # several dimensions.
    handicap = wary * max(m - _FREE_LEVELS, 0) * node.variance / len(rows)
    handicap *= 2 / np.pi / max(node.n_classes - 1, 1)
    exhaustive = node.n_classes > 2 and m <= EXHAUSTIVE_LEVELS
    n_orders = node.n_classes if node.n_classes > 2 and not exhaustive else 1
    for order in range(n_orders if m > 1 else 0):
        for i in range(m):
            level = present[i]
            key = sums[level, 4 + order if node.n_classes else 1] / sums[level, 0]
            work.level_keys[level], work.on_left[i] = key * (not exhaustive), False
        sort_levels(present[:m], work.level_keys)
        weight = total = count = treated = left_count = 0.0
        for k in range(node.n_classes):
            work.class_sums[k] = 0.0
        to_beat, last_move = best.score + handicap + node.tie, 0
        for move in range(1, 1 << (m - 1) if exhaustive else m):
            i = move - 1
            if exhaustive:  # a Gray code: each set differs from the last by one level
                i = 0
                while not (move >> i) & 1:
                    i += 1
            sign, own = -1.0 if work.on_left[i] else 1.0, sums[present[i]]
            work.on_left[i] = sign > 0
            weight, total = weight + sign * own[0], total + sign * own[1]
            count, treated = count + sign * own[2], treated + sign * own[3]
            for k in range(node.n_classes):
                work.class_sums[k] += sign * own[4 + k]
            squares = _squared_excess(node, work, weight, total)
            balance = weight * (node.weight - weight)
            if squares > to_beat * balance and balance > 0 and _allowed(node, count, treated):
                to_beat, last_move, left_count = squares / balance + node.tie, move, count
        if last_move:
            n_chosen, missing = 0, -1
            for i in range(m):
                moved = (
                    ((last_move ^ last_move >> 1) >> i) & 1 == 1 if exhaustive else i < last_move
                )
                smaller = moved == (2 * left_count <= node.count)
                if present[i] == coded.n_levels[column]:
                    missing = int(smaller)
                elif smaller:
                    work.chosen[n_chosen] = present[i]
                    n_chosen += 1
            best = Split(to_beat - node.tie - handicap, column, n_chosen, missing, handicap)
    for i in range(m):
        for k in range(4 + node.n_classes):
            sums[present[i], k] = 0.0
    return best


@step
def sort_levels(levels: np.ndarray, keys: np.ndarray) -> None:
    """Shell's sort of `levels` by `keys[level]`, then by level. NumPy's would allocate."""
    gap = 1
    while gap < len(levels) // 3:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(levels)):
            level, j = levels[i], i
            while j >= gap:
                other = levels[j - gap]
                if keys[other] < keys[level] or (keys[other] == keys[level] and other < level):
                    break
                levels[j] = other
                j -= gap
            levels[j] = level
        gap //= 3
