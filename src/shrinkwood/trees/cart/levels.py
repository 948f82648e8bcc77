"""The best way to split a factor's levels in two sets."""

import math

import numpy as np

from shrinkwood.resampling.draws import random_below
from shrinkwood.runtime.jit.pointers import Pointer, inline, int64, offset
from shrinkwood.runtime.jit.simd import (
    LANES,
    add_pair,
    broadcast,
    load,
    store,
    trailing_zeros,
    where,
)
from shrinkwood.trees.cart.histograms import value_of
from shrinkwood.trees.cart.node import (
    CELL,
    CHOSEN,
    CONSTANT_UNTIL,
    DRAW_INDEX,
    PLANE,
    PRESENT,
    Extras,
    Node,
    NodeSplit,
    Scratch,
    allowed,
    to_beat,
)
from shrinkwood.trees.coding import MISSING, Coded

KEYS, NAMES, _RANKS, _STOPS = range(4)
"""Rows of `Extras.sorting`."""

_EXHAUSTIVE_LEVELS = 14
_FREE_LEVELS = 6  # a factor with so many levels fits noise about as well as a number does
_RANKED_LEVELS = 32  # are sorted by comparing every pair


@inline
def level_of(coded: Coded, row: int, column: int) -> int:
    """A row's level; a missing one counts as a level after the last."""
    n_levels = coded.n_levels[column]
    if n_levels <= MISSING:
        code = int64(coded.codes[row][column])
        return code if code < n_levels else n_levels
    x = value_of(coded, row, column)
    return n_levels if math.isnan(x) else int64(x)


@inline
def search_levels(
    coded: Coded, node: Node, column: int, lane: int, is_penalised: bool, work: Scratch,
    extras: Extras, best: NodeSplit,
) -> NodeSplit:  # fmt: skip
    """Improve on `best`, given the factor's `lane` in the cells, or -1 if it has none.

    Levels are tried in the order of their means, which finds the best split for a number or two
    classes (Fisher 1958). More classes try every set, or past 14 levels each class's own order.
    If `is_penalised`, the factor's score loses what its many levels would gain on pure noise.
    """
    sums, present, draw_index = (
        extras.level_sums,
        extras.levels[PRESENT],
        work.columns[column][DRAW_INDEX],
    )
    classes = 2 + 2 * node.counted
    n_sums = classes + ((node.n_classes + 1) & ~1)
    if lane < 0:
        m = _sum_by_level(coded, node, column, work, extras)
    else:
        m = _take_lane(offset(work.cells, 2 * lane), coded.n_levels[column], n_sums, extras)
    work.columns[column][CONSTANT_UNTIL] = node.constant_until * (m < 2)
    # Splitting normal means at their centre explains 2/π of their sum of squares along one axis.
    # That sum is a chi-square, taken here two standard deviations above its mean.
    excess = m + 2 * math.sqrt(2 * m) - (_FREE_LEVELS + 2 * math.sqrt(2 * _FREE_LEVELS))
    penalty = (is_penalised & (excess > 0)) * excess * node.variance / node.n_rows
    penalty *= 2 / np.pi / (node.n_classes - 1 if node.n_classes else 1)
    # Where two of several classes are left, their order serves unless a size limit bars its best.
    exhaustive = (node.n_present + (node.min_count > 1) > 2) & (m <= _EXHAUSTIVE_LEVELS)
    n_orders = node.n_classes if (node.n_classes > 0) & (not exhaustive) else 1

    # No split gains more than all the levels apart, which often spares the search.
    between = 0.0
    for i in range(m):
        level_sums = sums[present[i]]
        between += (
            _squared_excess(node, level_sums[0], level_sums[1], offset(level_sums, classes), work)
            / level_sums[0]
        )
    may_improve = between * (1 + 1e-9) >= (to_beat(best, draw_index, node) + penalty) * node.weight
    for order in range(n_orders * (may_improve & (m > 1))):
        for i in range(m):
            level_sums = sums[present[i]]
            mean = level_sums[classes + order if node.n_classes else 1] / level_sums[0]
            extras.sorting[KEYS][i] = 0.0 if exhaustive | math.isnan(mean) else mean
            extras.sorting[NAMES][i] = present[i]
        sort_levels(extras.sorting, m, present)
        score, moves, left_count = _move_levels(node, m, exhaustive, work, extras)
        if score - penalty > to_beat(best, draw_index, node):
            n_chosen, missing_left = 0, False
            for i in range(m):
                moved = _gray_bit(moves, i) if exhaustive else i < moves
                smaller = moved == (2 * left_count <= node.total_count)
                is_missing = present[i] == coded.n_levels[column]
                extras.levels[CHOSEN][n_chosen] = present[i]
                n_chosen += smaller & (not is_missing)
                missing_left |= smaller & is_missing
            best = NodeSplit(score - penalty, column, draw_index, n_chosen, missing_left, penalty)
    for k in range(n_sums):
        for i in range(m):
            sums[present[i]][k] = 0.0
    return best


@inline
def _take_lane(cells: Pointer, n_levels: int, n_sums: int, extras: Extras) -> int:
    """Move a lane to `extras.level_sums`, list the levels present, and return their number."""
    m = 0
    for pair in range(n_sums >> 1):
        m = 0
        for level in range(n_levels + 1):
            cell = offset(cells, pair * PLANE + (level if level < n_levels else MISSING) * CELL)
            sums = extras.level_sums[level]
            sums[2 * pair], sums[2 * pair + 1] = cell[0], cell[1]
            cell[0] = cell[1] = 0.0
            extras.levels[PRESENT][m] = level
            m += sums[0] > 0
    return m


@inline
def _sum_by_level(coded: Coded, node: Node, column: int, work: Scratch, extras: Extras) -> int:
    """The same from the node's rows."""
    m = 0
    for kind in range(node.n_kinds):
        pairs = work.pairs[kind]
        for i in range(node.n_rows):
            level = level_of(coded, node.rows[i], column)
            sums = extras.level_sums[level]
            extras.levels[PRESENT][m] = level
            m += sums[0] == 0
            pair = kind + (work.class_pair[i] if kind > node.counted else 0)
            add_pair(sums, 2 * pair, pairs[2 * i], pairs[2 * i + 1])
    return m


@inline
def _squared_excess(
    node: Node, weight: float, total: float, by_class: Pointer, work: Scratch
) -> float:
    """d² for rows with this weight and sum, and these weights `by_class`."""
    excess = total - weight * node.mean
    squares = excess * excess
    for k in range(node.n_classes):
        excess = by_class[k] - weight * work.shares[k]
        squares += excess * excess
    return squares


@inline
def _move_levels(
    node: Node, m: int, exhaustive: bool, work: Scratch, extras: Extras
) -> tuple[float, int, float]:
    """Move levels across one at a time: in order, or in a Gray code that visits every set.

    Returns the best score, after how many moves, and the count moved.
    """
    weight = total = count = treated = best_count = 0.0
    for k in range(node.n_classes):
        work.class_sums[k] = 0.0
    best_score, best_move, counts = -math.inf, 0, 2 * node.counted
    for move in range(1, 1 << (m - 1) if exhaustive else m):
        i = trailing_zeros(move) if exhaustive else move - 1
        sign = -1.0 if exhaustive & (not _gray_bit(move, i & 31)) else 1.0
        level_sums = extras.level_sums[extras.levels[PRESENT][i]]
        weight, total = weight + sign * level_sums[0], total + sign * level_sums[1]
        count, treated = (
            count + sign * level_sums[counts],
            treated + sign * level_sums[counts + 1] * node.counted,
        )
        for k in range(node.n_classes):
            work.class_sums[k] += sign * level_sums[counts + 2 + k]
        balance = weight * (node.weight - weight)
        score = _squared_excess(node, weight, total, work.class_sums, work) / balance
        score = score if (balance > 0) & allowed(node, count, treated) else -math.inf
        better = score > best_score + node.tie
        best_move, best_count = move if better else best_move, count if better else best_count
        best_score = score if score > best_score else best_score
    return best_score, best_move, best_count


@inline
def _gray_bit(number: int, bit: int) -> bool:
    return ((number ^ (number >> 1)) >> bit) & 1 == 1


@inline
def sort_levels(sorting: Pointer, n: int, levels: Pointer) -> None:
    """Write the first n names to `levels`, by key and then by name.

    Quicksort cuts short runs, where each name counts those before it. No branch depends on a key.
    """
    keys, names, ranks, stops = sorting[KEYS], sorting[NAMES], sorting[_RANKS], sorting[_STOPS]
    start, depth, random, stops[0] = 0, 0, np.uint64(n), n
    while depth >= 0:
        stop = int64(stops[depth])
        if stop - start > _RANKED_LEVELS:
            random, pivot = random_below(random, stop - start)
            pivot_key, pivot_name, middle = keys[start + pivot], names[start + pivot], start
            for i in range(start, stop):
                key, name = keys[i], names[i]
                keys[i], names[i] = keys[middle], names[middle]
                keys[middle], names[middle] = key, name
                middle += (key < pivot_key) | ((key == pivot_key) & (name <= pivot_name))
            depth += middle < stop
            stops[depth] = middle
            continue
        for block in range(start, stop, LANES):
            block_keys, block_names, before = load(keys, block), load(names, block), broadcast(0.0)
            for i in range(start, stop):
                after_it = where(
                    block_names > names[i], block_keys >= keys[i], block_keys > keys[i]
                )
                before = where(after_it, before + 1.0, before)
            store(ranks, block, before)
        for i in range(start, stop):
            levels[start + int64(ranks[i])] = int64(names[i])
        start, depth = stop, depth - 1
