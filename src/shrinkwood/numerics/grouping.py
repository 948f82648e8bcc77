"""Rows under group codes, which count from 0: their sums, and what is said of the groups."""

from typing import Any

import numpy as np
from scipy import sparse

from shrinkwood.numerics.distances import as_dense

_FEW_CELLS = 4096  # below it, building a sparse matrix is most of the work


def group_sums(
    values: Any, groups: np.ndarray, n_groups: int | None = None, weights: Any = None
) -> np.ndarray:
    """The weighted sum of each group's rows, dense or CSR. By default, up to the highest code."""
    n, n_groups = len(groups), int(groups.max()) + 1 if n_groups is None else n_groups
    weights = np.ones(n) if weights is None else weights
    if n * n_groups <= _FEW_CELLS and isinstance(values, np.ndarray):
        return ((groups == np.arange(n_groups)[:, None]) * weights) @ values
    members = sparse.csc_array((weights, groups, np.arange(n + 1)), (n_groups, n))
    return as_dense(members @ values)


def group_rows(groups: np.ndarray) -> list[np.ndarray]:
    """For each code up to the highest, the positions of its rows, in order."""
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])


def is_constant_within(codes: np.ndarray, values: np.ndarray) -> bool:
    by_level = np.empty(codes.max() + 1, values.dtype)
    by_level[codes] = values
    return np.array_equal(by_level[codes], values)


def by_first_appearance(groups: np.ndarray, n_groups: int) -> np.ndarray:
    """The groups in the order in which their first rows come; any that has no row is last."""
    first = np.full(n_groups, len(groups))
    np.minimum.at(first, groups, np.arange(len(groups)))
    return np.argsort(first, kind="stable")
