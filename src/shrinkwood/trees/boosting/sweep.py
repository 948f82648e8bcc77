"""Many rows through small trees: every split is put to every row, a vector of rows at a time.

A number becomes one byte, its rank among its column's thresholds, and so does a row's place in a
tree: the last *edge* that it took, 2 * split + side. For a few dozen leaves that is several times
quicker than following each row's own path, as `Trees.total` does. The sums have the same bits.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint8
from scipy import sparse

from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import Pointer, as_pointer
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map
from shrinkwood.trees.packed import Trees

_LEAST_PAIRS = 300_000  # of a row and a tree; fewer do not repay compiling a second kernel
_LEAST_ROWS = 1000
_ROWS_PER_TASK = 2048
_NO_EDGE = _MISSING = 255


class _InBytes(NamedTuple):
    thresholds: Pointer  # float64, used columns by 256: increasing, then infinite
    column: Pointer  # int64, per split: among the used columns
    rank: Pointer  # uint8, per split: of its threshold
    edge_in: Pointer  # uint8, per split: the edge that leads to it
    value: Pointer  # float64, trees by edges: of the leaf that it leads to


def total_scores(trees: Trees, features: Any, cycle: int, n_jobs: int | None) -> np.ndarray:
    """Rows by `cycle`: the sum of leaf values, with tree t adding to position t % cycle."""
    n = features.shape[0]
    is_many = n >= _LEAST_ROWS and n * trees.n_trees >= _LEAST_PAIRS
    if not is_many or (small := _in_bytes(trees)) is None:
        return trees.total(features, cycle=cycle, n_jobs=n_jobs)[:, :, 0]
    used, n_levels = np.unique(trees.column), int(trees.levels.max(initial=0)) + 1

    def add(rows: slice) -> np.ndarray:
        block = features[rows][:, used].T
        columns = np.ascontiguousarray(block.toarray() if sparse.issparse(block) else block)
        totals = np.zeros((cycle, columns.shape[1]))
        codes = np.zeros((len(used) + 2, columns.shape[1]), np.uint8)
        _sweep(trees, small, columns, codes, np.zeros(n_levels + 1, np.uint8), totals)
        return totals.T

    return np.concatenate(thread_map(add, row_blocks(n, _ROWS_PER_TASK), n_jobs=n_jobs))


def _in_bytes(trees: Trees) -> _InBytes | None:
    """None if a tree has more edges, or a column more thresholds, than a byte can number."""
    sizes, n_splits = np.diff(trees.first_split), len(trees.column)
    if 2 * sizes.max() > _NO_EDGE or sizes.sum() != n_splits:
        return None
    used, column = np.unique(trees.column, return_inverse=True)
    finite = np.flatnonzero(np.isfinite(trees.threshold))
    pairs, pair = np.unique(column[finite] + 1j * trees.threshold[finite], return_inverse=True)
    pair_column = pairs.real.astype(np.intp)  # complex numbers sort by column, then by threshold
    place = np.arange(len(pairs)) - np.searchsorted(pair_column, pair_column)
    if place.max(initial=0) >= _MISSING - 1:
        return None
    thresholds, rank = np.full((len(used), 256), np.inf), np.full(n_splits, _MISSING - 1, np.uint8)
    thresholds[pair_column, place], rank[finite] = pairs.imag, place[pair]

    # Each tree's root counts as the child of an edge from nowhere.
    tree = np.repeat(np.arange(trees.n_trees), 2 * sizes)
    edge = np.append(np.arange(2 * n_splits) - 2 * trees.first_split[tree], [_NO_EDGE] * len(sizes))
    tree, child = np.append(tree, np.arange(len(sizes))), np.append(trees.children, trees.root)
    edge_in, value, to_leaf = np.zeros(n_splits, np.uint8), np.zeros((len(sizes), 256)), child < 0
    edge_in[child[~to_leaf]] = edge[~to_leaf]
    value[tree[to_leaf], edge[to_leaf]] = trees.value[~child[to_leaf], 0]
    return _InBytes(thresholds, column, rank, edge_in, value)


@kernel(allocates=False)
def _sweep(
    arrays: Trees,
    in_bytes: _InBytes,
    columns: np.ndarray,
    scratch: np.ndarray,
    marks: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each tree's leaf values to `totals`.

    `scratch` has two rows more than `columns`. `marks` is zeros: one per level, and one more.
    """
    trees, small, codes, is_listed = (
        as_pointer(arrays),
        as_pointer(in_bytes),
        as_pointer(scratch),
        as_pointer(marks),
    )
    (n_columns, n), unlisted = columns.shape, len(marks) - 1
    for j in range(n_columns):
        x, code, thresholds = as_pointer(columns)[j], codes[j], small.thresholds[j]
        for i in range(n):
            below = 0
            for power in range(8):
                below += (128 >> power) * (thresholds[below + (128 >> power) - 1] < x[i])
            code[i] = _MISSING if math.isnan(x[i]) else below

    edge, sides = codes[n_columns], codes[n_columns + 1]
    for tree in range(len(arrays.root)):
        for i in range(n):
            edge[i] = _NO_EDGE
        for split in range(trees.first_split[tree], trees.first_split[tree + 1]):
            code, rank = codes[small.column[split]], small.rank[split]
            shift = uint8(1 - trees.missing_right[split])  # wraps the missing code round to 0
            if math.isnan(trees.threshold[split]):
                x, code, rank = as_pointer(columns)[small.column[split]], sides, uint8(0)
                for k in range(trees.first_level[split], trees.first_level[split + 1]):
                    is_listed[max(trees.levels[k], 0)] = 1
                for i in range(n):
                    level = int(x[i]) if 0 <= x[i] < unlisted else unlisted
                    sides[i] = _MISSING if math.isnan(x[i]) else 1 - is_listed[level]
                for k in range(trees.first_level[split], trees.first_level[split + 1]):
                    is_listed[max(trees.levels[k], 0)] = 0
            edge_in, limit = small.edge_in[split], uint8(rank + shift)
            left = uint8(2 * (split - trees.first_split[tree]))
            for i in range(n):
                taken = uint8(left + (uint8(code[i] + shift) > limit))
                edge[i] = uint8(edge[i] + uint8(taken - edge_in) * (edge[i] == edge_in))
        total, value = as_pointer(totals)[tree % len(totals)], small.value[tree]
        for i in range(n):
            total[i] += value[edge[i]]
