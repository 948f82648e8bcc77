"""The best split of a node on one column: at any threshold, or by any set of levels."""

import math

import numpy as np

from shrinkwood.runtime.pointers import Pointer, int64, step
from shrinkwood.runtime.simd import add_pair
from shrinkwood.trees.cart.node import (
    CLASSES,
    COUNT,
    TREATED,
    WEIGHT,
    Node,
    Scratch,
    Split,
    Y,
    allowed,
    squared_excess,
)
from shrinkwood.trees.coding import MISSING, Coded

_EXHAUSTIVE_LEVELS = 14
_FREE_LEVELS = 6  # a factor with so many levels fits noise about as well as a number does


@step
def value_of(coded: Coded, row: int, column: int) -> float:
    return coded.features[row][coded.feature_of[column]]


@step
def level_of(coded: Coded, row: int, column: int) -> int:
    """A row's level; a missing one counts as a level after the last."""
    n_levels = coded.n_levels[column]
    if n_levels <= MISSING:
        return min(int64(coded.codes[row][column]), n_levels)
    x = value_of(coded, row, column)
    return n_levels if math.isnan(x) else int64(x)


@step
def search_sorted(
    coded: Coded, node: Node, rows: Pointer, column: int, work: Scratch, best: Split
) -> Split:
    """Improve on `best` at every threshold, given the node's `rows` by increasing value."""
    n = n_present = node.n_rows
    if coded.has_missing[column]:
        while n_present and math.isnan(value_of(coded, rows[n_present - 1], column)):
            n_present -= 1
    # A second pass starts with the missing rows, which the first leaves on the right.
    for shift in range(1 + (n_present < n)):
        weight = total = count = treated = 0.0
        for k in range(node.n_classes):
            work.class_sums[k] = 0.0
        to_beat, cut, start = best.score + node.tie, -1, shift * (n_present - n)
        for i in range(start, start + n - 1):
            own = work.table[rows[i + (n & (i >> 63))]]
            weight += own[WEIGHT]
            if node.counted:
                count, treated = count + own[COUNT], treated + own[TREATED]
            if node.n_classes:
                work.class_sums[work.slot[int64(own[Y])]] += own[WEIGHT]
            else:
                total += own[WEIGHT] * (own[Y] - node.origin)
            squares = squared_excess(node, work, weight, total)
            balance = weight * (node.weight - weight)
            if (
                squares > to_beat * balance
                and allowed(node, count if node.counted else weight, treated)
                and (i >= 0) & (i < n_present) & (balance > 0)
                and value_of(coded, rows[i], column) != value_of(coded, rows[i + 1], column)
            ):
                to_beat, cut = squares / balance + node.tie, i
        if cut >= 0:
            best = Split(to_beat - node.tie, column, cut, shift if n_present < n else -1, 0.0)
    return best


@step
def search_levels(
    coded: Coded, node: Node, column: int, wary: bool, work: Scratch, best: Split
) -> Split:
    """Improve on `best` among the ways to part a factor's levels in two sets.

    Levels are tried in the order of their means, which finds the best split for a number or two
    classes (Fisher 1958). More classes try every set, or past 14 levels each class's own order.
    If `wary`, the factor is docked what its many levels would gain on pure noise.
    """
    sums, present = work.level_sums, work.present
    m = _sum_by_level(coded, node, column, work)
    # Parting normal means at their centre explains 2/π of their sum of squares along one direction.
    # That sum is a chi-square, taken here two standard deviations above its mean.
    excess = m + 2 * math.sqrt(2 * m) - (_FREE_LEVELS + 2 * math.sqrt(2 * _FREE_LEVELS))
    handicap = wary * max(excess, 0.0) * node.variance / node.n_rows
    handicap *= 2 / np.pi / max(node.n_classes - 1, 1)
    # Where two of several classes are left, their order serves unless a size limit bars its best.
    exhaustive = (node.n_classes + (node.min_count > 1) > 2) & (m <= _EXHAUSTIVE_LEVELS)
    for order in range(node.n_classes if node.n_classes > 2 and not exhaustive else 1):
        for i in range(m):
            own = sums[present[i]]
            mean = own[CLASSES + order if node.n_classes else Y] / own[WEIGHT]
            work.level_keys[present[i]] = 0.0 if exhaustive else mean
        sort_levels(present, m, work.level_keys)
        score, moves, left_count = _move_levels(node, m, exhaustive, best.score + handicap, work)
        if moves:
            n_chosen, missing = 0, -1
            for i in range(m):
                moved = _gray_bit(moves, i) if exhaustive else i < moves
                smaller = moved == (2 * left_count <= node.total_count)
                if present[i] == coded.n_levels[column]:
                    missing = int64(smaller)
                else:
                    work.chosen[n_chosen] = present[i]
                    n_chosen += smaller
            best = Split(score - handicap, column, n_chosen, missing, handicap)
    for i in range(m):
        own = sums[present[i]]
        own[WEIGHT] = own[Y] = own[COUNT] = own[TREATED] = 0.0
        for k in range(node.n_classes):
            own[CLASSES + k] = 0.0
    return best


@step
def _sum_by_level(coded: Coded, node: Node, column: int, work: Scratch) -> int:
    """Fill `work.level_sums`, list the levels in `work.present`, and return their number."""
    m = 0
    for i in range(node.n_rows):
        own, level = work.table[node.rows[i]], level_of(coded, node.rows[i], column)
        sums = work.level_sums[level]
        if sums[COUNT] == 0:
            work.present[m] = level
            m += 1
        if node.counted:
            add_pair(sums, COUNT, own[COUNT], own[TREATED])
        else:
            sums[COUNT] += own[WEIGHT]
        if node.n_classes:
            sums[WEIGHT] += own[WEIGHT]
            sums[CLASSES + work.slot[int64(own[Y])]] += own[WEIGHT]
        else:
            add_pair(sums, WEIGHT, own[WEIGHT], own[WEIGHT] * (own[Y] - node.origin))
    return m


@step
def _move_levels(
    node: Node, m: int, exhaustive: bool, score: float, work: Scratch
) -> tuple[float, int, float]:
    """Move levels across one at a time: in order, or in a Gray code that visits every set.

    Returns the best score, after how many moves (0 if none beats `score`), and the count moved.
    """
    weight = total = count = treated = best_count = 0.0
    for k in range(node.n_classes):
        work.class_sums[k] = 0.0
    best_move = 0
    for move in range(1, 1 << (m - 1) if exhaustive else m):
        i, sign = move - 1, 1.0
        if exhaustive:
            i = 0
            while not (move >> i) & 1:
                i += 1
            sign = 1.0 if _gray_bit(move, i) else -1.0
        own = work.level_sums[work.present[i]]
        weight, total = weight + sign * own[WEIGHT], total + sign * own[Y]
        count, treated = count + sign * own[COUNT], treated + sign * own[TREATED]
        for k in range(node.n_classes):
            work.class_sums[k] += sign * own[CLASSES + k]
        squares = squared_excess(node, work, weight, total)
        balance = weight * (node.weight - weight)
        if (squares > (score + node.tie) * balance) & (balance > 0) & allowed(node, count, treated):
            score, best_move, best_count = squares / balance, move, count
    return score, best_move, best_count


@step
def _gray_bit(number: int, bit: int) -> bool:
    return ((number ^ (number >> 1)) >> bit) & 1 == 1


@step
def sort_levels(levels: Pointer, n: int, keys: Pointer) -> None:
    """Shell's sort of n `levels` by `keys[level]`, then by level. NumPy's would allocate."""
    gap = 1
    while 9 * gap < n:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, n):
            level, j = levels[i], i
            while j >= gap:
                other = levels[j - gap]
                if keys[other] < keys[level] or (keys[other] == keys[level] and other < level):
                    break
                levels[j] = other
                j -= gap
            levels[j] = level
        gap //= 3
