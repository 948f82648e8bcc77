"""Shapley values of trees, leaf by leaf.

A row's pattern at a leaf is the set of variables whose tests, on the way there, it fails. A mix of
a row and a background row reaches the leaf only if their patterns are disjoint, and what each
variable then earns depends on the two patterns alone (Lundberg et al. 2020). So the background's
patterns are counted once, each pattern among the rows is solved once, and a row is a look-up.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import Pointer, as_pointer, inline, int64, noinline, offset

MOST_ON_A_PATH = 62
"""Variables, each of which takes a bit."""

_LEVEL = np.dtype([("node", np.int64), ("side", np.int64), ("n_used", np.int64)])


class _RowSet(NamedTuple):
    """The rows, or the background, on their way down a tree."""

    columns: Pointer  # float64, columns by rows
    # At each depth:
    row: Pointer  # uint32: those still in play
    fails: Pointer  # int64: their patterns
    count: Pointer  # int64
    shared: Pointer  # int64: the variables that they all fail
    # At a leaf:
    kind: Pointer  # uint32, per row in play: its position in `pattern`
    pattern: Pointer  # int64: the distinct ones


class _Scratch(NamedTuple):
    path: Pointer  # a `_LEVEL` per depth
    variable: Pointer  # int64, per bit
    table: Pointer  # int32: a hash table of kinds, all -1 between uses
    places: Pointer  # int64, per kind: in `table`
    weight: Pointer  # float64, per kind of the background
    size: Pointer  # int64, per kind of the background: the variables that it fails
    gains: Pointer  # float64, per bit
    solved: Pointer  # float64, bits by kinds of the rows


def add_trees(
    trees: Any,
    cycle: int,
    variable_of: np.ndarray,
    rows: np.ndarray,
    background: np.ndarray,
    weights: np.ndarray,
    shapley_weights: np.ndarray,
    values: np.ndarray,
) -> bool:
    """Add to `values`, outputs by variables by rows. False if a path has too many variables.

    `rows` and `background` are columns by rows, and `variable_of` is each column's variable.
    `shapley_weights[a, b]` goes to each of `a` variables that must come from the row, where `b`
    others must come from the background. `trees` is cut by `Trees.part` at a multiple of `cycle`.
    """
    n, m, width = rows.shape[1], background.shape[1], MOST_ON_A_PATH + 1
    deepest = _depth(trees) + 2
    scratch = _Scratch(
        path=np.zeros(deepest, _LEVEL),
        variable=np.empty(width, np.int64),
        table=np.full(1 << (4 * max(n, m) - 1).bit_length(), -1, np.int32),
        places=np.empty(max(n, m), np.int64),
        weight=np.empty(m),
        size=np.empty(m, np.int64),
        gains=np.empty(width),
        solved=np.empty((width, n)),
    )
    sides = _at_the_root(rows, deepest), _at_the_root(background, deepest)
    totals = values.reshape(len(values), -1)
    return _descend(trees, cycle, variable_of, *sides, weights, shapley_weights, scratch, totals)


def _depth(trees: Any) -> int:
    """The most splits on a path."""
    nodes, depth = trees.root, 0
    while len(splits := nodes[nodes >= 0]):
        nodes, depth = np.unique(trees.children[splits]), depth + 1
    return depth


def _at_the_root(columns: np.ndarray, deepest: int) -> _RowSet:
    n = columns.shape[1]
    row, fails = np.empty((deepest, n), np.uint32), np.empty((deepest, n), np.int64)
    row[0], fails[0] = np.arange(n), 0
    count, shared = np.full(deepest, n, np.int64), np.zeros(deepest, np.int64)
    kind, pattern = np.empty(n, np.uint32), np.empty(n, np.int64)
    return _RowSet(columns, row, fails, count, shared, kind, pattern)


@kernel(allocates=False)
def _descend(
    arrays: Any,
    cycle: int,
    variable_of: np.ndarray,
    rows: _RowSet,
    background: _RowSet,
    weights: np.ndarray,
    shapley_weights: np.ndarray,
    scratch: _Scratch,
    totals: np.ndarray,
) -> bool:
    """Take both sides down every branch that a mix of them can reach."""
    trees, x, z, work = (
        as_pointer(arrays),
        as_pointer(rows),
        as_pointer(background),
        as_pointer(scratch),
    )
    path, variable, last_place = scratch.path, work.variable, len(scratch.table) - 1
    for tree in range(len(arrays.root)):
        depth, path[0].node, path[0].side = int64(0), trees.root[tree], 0
        while depth >= 0:
            here = path[depth]
            at, used, side = here.node, here.n_used, here.side
            if at < 0:
                kinds = _distinct(x, depth, work, last_place)
                others = _distinct(z, depth, work, last_place)
                _solve(
                    x.pattern,
                    kinds,
                    z,
                    depth,
                    others,
                    used,
                    as_pointer(weights),
                    as_pointer(shapley_weights),
                    work,
                )
                for output in range(arrays.value.shape[1]):
                    value, total = (
                        trees.value[~at][output],
                        as_pointer(totals)[tree % cycle + output],
                    )
                    for bit in range(used if value else 0):
                        variable_total = offset(total, variable[bit] * x.count[0])
                        _add(
                            x.row[depth],
                            x.kind,
                            x.count[depth],
                            value,
                            work.solved[bit],
                            variable_total,
                        )
            if at < 0 or side == 2:
                depth -= 1
                continue
            tested, bit, below = as_pointer(variable_of)[trees.column[at]], int64(0), depth + 1
            while bit < used and variable[bit] != tested:
                bit += 1
            if bit == MOST_ON_A_PATH:
                return False
            variable[bit], here.side, child = tested, side + 1, path[below]
            child.node, child.side, child.n_used = trees.children[at][side], 0, used + (bit == used)
            _test(trees, at, side == 1, bit, x, depth)
            _test(trees, at, side == 1, bit, z, depth)
            # A row is out once it fails a variable that every row of the other side fails.
            depth += _keep(x, below, z.shared[below]) & _keep(z, below, x.shared[below])
    return True


@noinline
def _test(trees: Any, split: int, right: bool, bit: int, side_rows: _RowSet, depth: int) -> None:
    """Copy the rows one level down, marking those that go the other way."""
    threshold, missing_right = trees.threshold[split], trees.missing_right[split] != 0
    first, stop, common = trees.first_level[split], trees.first_level[split + 1], -1
    above, below = side_rows.row[depth], side_rows.row[depth + 1]
    was, now = side_rows.fails[depth], side_rows.fails[depth + 1]
    column, is_factor = side_rows.columns[trees.column[split]], math.isnan(threshold)
    for i in range(side_rows.count[depth]):
        x = column[above[i]]
        goes_right = x > threshold
        if math.isnan(x):
            goes_right = missing_right
        elif is_factor:
            at, span = first, stop - first
            while span > 1:
                at += (span >> 1) * (trees.levels[at + (span >> 1)] <= x)
                span -= span >> 1
            goes_right = span == 0 or trees.levels[at] != x
        below[i], now[i] = above[i], was[i] | int64(goes_right != right) << bit
        common &= now[i]
    side_rows.count[depth + 1], side_rows.shared[depth + 1] = side_rows.count[depth], common


@noinline
def _keep(side_rows: _RowSet, depth: int, barred: int) -> bool:
    """Drop the rows that fail a barred variable, and say if any are left."""
    if barred:
        row, fails, kept = side_rows.row[depth], side_rows.fails[depth], 0
        for i in range(side_rows.count[depth]):
            row[kept], fails[kept] = row[i], fails[i]
            kept += (fails[i] & barred) == 0
        side_rows.count[depth] = kept
    return side_rows.count[depth] > 0


@noinline
def _distinct(side_rows: _RowSet, depth: int, work: _Scratch, last_place: int) -> int:
    """Number the distinct patterns, and count them."""
    table, fails, pattern, n_distinct = work.table, side_rows.fails[depth], side_rows.pattern, 0
    for i in range(side_rows.count[depth]):
        key = fails[i]
        place = int64(uint64(key) * uint64(0x9E3779B97F4A7C15) >> uint64(33)) & last_place
        while table[place] >= 0 and pattern[table[place]] != key:
            place = (place + 1) & last_place
        if table[place] < 0:
            table[place], pattern[n_distinct], work.places[n_distinct] = n_distinct, key, place
            n_distinct += 1
        side_rows.kind[i] = table[place]
    for k in range(n_distinct):
        table[work.places[k]] = -1
    return n_distinct


@inline
def _solve(
    patterns: Pointer,
    kinds: int,
    background: _RowSet,
    depth: int,
    others: int,
    used: int,
    weights: Pointer,
    shapley_weights: Pointer,
    work: _Scratch,
) -> None:
    """What each bit earns at a leaf of value 1, for each of the rows' `patterns`."""
    weight, size, gains, background_patterns = (
        work.weight,
        work.size,
        work.gains,
        background.pattern,
    )
    for k in range(others):
        weight[k], size[k] = 0.0, _count_bits(background_patterns[k])
    for i in range(background.count[depth]):
        weight[background.kind[i]] += weights[background.row[depth][i]]
    for kind in range(kinds):
        fails, loss = patterns[kind], 0.0
        n_fails = _count_bits(fails)
        for bit in range(used):
            gains[bit] = 0.0
        for k in range(others):
            if not fails & background_patterns[k]:
                loss += weight[k] * shapley_weights[n_fails][size[k]]
                gain = weight[k] * shapley_weights[size[k]][n_fails]
                for bit in range(used):
                    gains[bit] += gain * (background_patterns[k] >> bit & 1)
        for bit in range(used):
            work.solved[bit][kind] = gains[bit] - loss * (fails >> bit & 1)


@inline
def _add(
    row: Pointer, kind: Pointer, count: int, value: float, solved: Pointer, total: Pointer
) -> None:
    for i in range(count):
        total[row[i]] += value * solved[kind[i]]


@inline
def _count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count
