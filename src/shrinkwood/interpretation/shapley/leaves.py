"""Shapley values of trees, leaf by leaf.

A row's pattern at a leaf is the set of variables whose tests, on the way there, it fails. A mix of
a row and a background row reaches the leaf only if their patterns are disjoint, and what each
variable then earns depends on the two patterns alone (Lundberg et al. 2020). So the background's
patterns are counted once, each pattern among the rows is solved once, and a row is a look-up.
"""

import math
from typing import Any

import numpy as np

from shrinkwood.runtime.kernels import kernel

MOST_ON_A_PATH = 62
"""Variables, each of which takes a bit."""


@kernel
def add_trees(
    trees: Any,
    cycle: int,
    owner: np.ndarray,
    rows: np.ndarray,
    background: np.ndarray,
    weights: np.ndarray,
    earned: np.ndarray,
    values: np.ndarray,
) -> bool:
    """Add to `values`, outputs by variables by rows. False if a path has too many variables.

    `rows` and `background` are columns by rows, and `owner` is each column's variable.
    `earned[a, b]` goes to each of `a` variables that must come from the row, where `b` others must
    come from the background. `trees` is cut by `Trees.part` at a multiple of `cycle`.
    """
    n, m, width = rows.shape[1], background.shape[1], MOST_ON_A_PATH + 1
    deepest = _depth(trees) + 2
    # At each depth: the rows still in play, with their patterns.
    x_row, x_fails = np.empty((deepest, n), np.int32), np.empty((deepest, n), np.int64)
    z_row, z_fails = np.empty((deepest, m), np.int32), np.empty((deepest, m), np.int64)
    n_x, n_z = np.empty(deepest, np.int64), np.empty(deepest, np.int64)
    x_shared, z_shared = np.zeros(deepest, np.int64), np.zeros(deepest, np.int64)
    node, side = np.empty(deepest, np.int64), np.empty(deepest, np.int64)
    n_used, variable = np.zeros(deepest, np.int64), np.empty(width, np.int64)
    size = 16
    while size < 4 * max(n, m):
        size *= 2
    table, places = np.full(size, -1, np.int32), np.empty(max(n, m), np.int64)
    x_kind, x_pattern = np.empty(n, np.int32), np.empty(n, np.int64)
    z_kind, z_pattern = np.empty(m, np.int32), np.empty(m, np.int64)
    z_weight, z_size = np.empty(m), np.empty(m, np.int64)
    solved, gains = np.empty((width, n)), np.empty(width)
    for i in range(n):
        x_row[0, i], x_fails[0, i] = i, 0
    for i in range(m):
        z_row[0, i], z_fails[0, i] = i, 0
    n_x[0], n_z[0] = n, m

    for tree in range(len(trees.root)):
        depth, node[0], side[0] = 0, trees.root[tree], 0
        while depth >= 0:
            at, used = node[depth], n_used[depth]
            if at < 0:
                count = n_x[depth]
                kinds = _distinct(x_fails[depth], count, table, places, x_kind, x_pattern)
                others = _distinct(z_fails[depth], n_z[depth], table, places, z_kind, z_pattern)
                for k in range(others):
                    z_weight[k], z_size[k] = 0.0, _count_bits(z_pattern[k])
                for i in range(n_z[depth]):
                    z_weight[z_kind[i]] += weights[z_row[depth, i]]
                for kind in range(kinds):
                    fails, loss = x_pattern[kind], 0.0
                    n_fails = _count_bits(fails)
                    for bit in range(used):
                        gains[bit] = 0.0
                    for k in range(others):
                        if not fails & z_pattern[k]:
                            loss += z_weight[k] * earned[n_fails, z_size[k]]
                            gain = z_weight[k] * earned[z_size[k], n_fails]
                            for bit in range(used):
                                gains[bit] += gain * (z_pattern[k] >> bit & 1)
                    for bit in range(used):
                        solved[bit, kind] = gains[bit] - loss * (fails >> bit & 1)
                for output in range(trees.value.shape[1]):
                    value = trees.value[~at, output]
                    for bit in range(used if value else 0):
                        total, own = values[tree % cycle + output, variable[bit]], solved[bit]
                        which = x_row[depth]
                        for i in range(count):
                            total[np.uint32(which[i])] += value * own[np.uint32(x_kind[i])]
                depth -= 1
            elif side[depth] == 2:
                depth -= 1
            else:
                column, right, below = trees.column[at], side[depth] == 1, depth + 1
                bit = 0
                while bit < used and variable[bit] != owner[column]:
                    bit += 1
                if bit == MOST_ON_A_PATH:
                    return False
                variable[bit], n_used[below] = owner[column], max(used, bit + 1)
                _test(trees, at, right, rows[column], bit, x_row, x_fails, depth, n_x, x_shared)
                _test(
                    trees, at, right, background[column], bit, z_row, z_fails, depth, n_z, z_shared
                )
                # A row is out once it fails a variable that every row of the other side fails.
                n_x[below] = _keep(x_row[below], x_fails[below], n_x[below], z_shared[below])
                n_z[below] = _keep(z_row[below], z_fails[below], n_z[below], x_shared[below])
                node[below], side[below] = trees.children[at, side[depth]], 0
                side[depth] += 1
                depth += n_x[below] > 0 and n_z[below] > 0
    return True


@kernel(allocates=False)
def _test(
    trees: Any,
    split: int,
    right: bool,
    column: np.ndarray,
    bit: int,
    row: np.ndarray,
    fails: np.ndarray,
    depth: int,
    counts: np.ndarray,
    shared: np.ndarray,
) -> None:
    """Copy the rows one level down, marking those that go the other way."""
    threshold, missing_right = trees.threshold[split], trees.missing_right[split]
    first, stop, common = trees.first_level[split], trees.first_level[split + 1], -1
    above, was, below, now = row[depth], fails[depth], row[depth + 1], fails[depth + 1]
    is_factor = math.isnan(threshold)
    for i in range(counts[depth]):
        x = column[np.uint32(above[i])]
        goes_right = x > threshold
        if math.isnan(x):
            goes_right = missing_right
        elif is_factor:
            at, span = first, stop - first
            while span > 1:
                at += (span >> 1) * (trees.levels[at + (span >> 1)] <= x)
                span -= span >> 1
            goes_right = span == 0 or trees.levels[at] != x
        below[i], now[i] = above[i], was[i] | np.int64(goes_right != right) << bit
        common &= now[i]
    counts[depth + 1], shared[depth + 1] = counts[depth], common


@kernel(allocates=False)
def _keep(row: np.ndarray, fails: np.ndarray, count: int, barred: int) -> int:
    if not barred:
        return count
    kept = 0
    for i in range(count):
        row[kept], fails[kept] = row[i], fails[i]
        kept += (fails[i] & barred) == 0
    return kept


@kernel(allocates=False)
def _distinct(
    fails: np.ndarray,
    count: int,
    table: np.ndarray,
    places: np.ndarray,
    kind: np.ndarray,
    pattern: np.ndarray,
) -> int:
    """Number the distinct patterns. The hash `table` is all -1 before and after."""
    found, last = 0, len(table) - 1
    for i in range(count):
        key = fails[i]
        place = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33)) & np.uint64(last)
        while table[place] >= 0 and pattern[np.uint32(table[place])] != key:
            place = (place + np.uint64(1)) & np.uint64(last)
        if table[place] < 0:
            table[place], pattern[found], places[found] = found, key, place
            found += 1
        kind[i] = table[place]
    for k in range(found):
        table[places[k]] = -1
    return found


@kernel(allocates=False)
def _count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@kernel
def _depth(trees: Any) -> int:
    """The most splits on a path. A split comes before its children."""
    first, most = trees.first_split[0], 0
    above = np.zeros(trees.first_split[-1] - first, np.int64)
    for k in range(len(above)):
        most = max(most, above[k] + 1)
        for side in range(2):
            if trees.children[first + k, side] >= 0:
                above[trees.children[first + k, side] - first] = above[k] + 1
    return most
