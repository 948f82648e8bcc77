"""Cross-validation folds."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.numerics.seeds import random_rows, shuffled_positions

Fold: TypeAlias = tuple[np.ndarray, np.ndarray]
"""Positions of the training rows and of the held-out rows."""

CV: TypeAlias = Any
"""A number of folds, a scikit-learn splitter, or a list of (train, test) positions."""


def stratified_permutation(
    n: int, seed: int, strata: np.ndarray | None = None, groups: np.ndarray | None = None
) -> np.ndarray:
    """Each row's rank in a shuffle of the rows, or of whole groups, sorted by stratum.

    Strata and groups are taken in order of appearance, so their spelling changes nothing.
    """
    if groups is not None:
        _, first_row, group = np.unique(groups, return_index=True, return_inverse=True)
        by_appearance = np.argsort(first_row)
        group_strata = None if strata is None else strata[first_row[by_appearance]]
        rank = np.empty(len(first_row), np.intp)
        rank[by_appearance] = stratified_permutation(len(first_row), seed, group_strata)
        return rank[group]
    rank = shuffled_positions(np.arange(n), n, seed)
    if strata is not None:
        shuffled = np.empty(n, np.intp)
        shuffled[rank] = np.arange(n)
        _, first_row, stratum = np.unique(strata, return_index=True, return_inverse=True)
        order = np.argsort(np.argsort(first_row)).astype(np.min_scalar_type(len(first_row)))
        rank[shuffled[np.argsort(order[stratum[shuffled]], kind="stable")]] = np.arange(n)
    return rank


def make_folds(cv: CV, sample: Sample, seed: int) -> list[Fold]:
    """The folds that a `cv` setting means for these rows.

    A number gives shuffled folds, stratified for classes, that keep each group whole; with fewer
    rows or groups than that, each is left out in turn.
    """
    if isinstance(cv, Integral):
        check_integer("cv", cv, 2)
        rank = stratified_permutation(sample.n, seed, sample.stratify_by, sample.groups)
        units = int(rank.max()) + 1
        if units < 2:
            if sample.groups is None:
                raise ShrinkwoodError("Cross-validation needs more than one row (1 sample).")
            raise ShrinkwoodError("Cross-validation needs more than one group.")
        fold = rank % int(cv)
        return [
            (np.flatnonzero(fold != k), np.flatnonzero(fold == k))
            for k in range(min(int(cv), units))
        ]
    if hasattr(cv, "get_n_splits"):
        groups = {} if sample.groups is None else {"groups": sample.groups}
        try:
            folds = list(cv.split(np.empty((sample.n, 0)), sample.y, **groups))
        except ValueError as error:
            raise ShrinkwoodError(
                "cv={cv!r} cannot split these rows: {error}", cv=cv, error=error
            ) from error
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        folds = [_among_rows_kept(pair, sample) for pair in cv]
    else:
        raise ShrinkwoodError(
            "cv={cv!r} must be a number of folds, a splitter or a list of (train, test) positions.",
            cv=cv,
        )
    folds = [(train, test) for train, test in folds if len(train) and len(test)]
    if not folds:
        raise ShrinkwoodError("cv gives no fold that has both training and held-out rows.")
    return folds


def _among_rows_kept(pair: Any, sample: Sample) -> Fold:
    """A listed fold, for a sample that may be a resample of the rows that the list numbers."""
    sides = [np.asarray(side) for side in pair] if isinstance(pair, Iterable) else []
    if len(sides) != 2 or any(s.ndim != 1 or (s.size and s.dtype.kind not in "iu") for s in sides):
        raise ShrinkwoodError("Each fold of cv must be a pair (train, test) of row positions.")
    for side in sides:
        if side.size and not 0 <= side.min() <= side.max() < sample.n_complete:
            raise ShrinkwoodError(
                "cv holds a position outside 0 to {last}. Positions count the rows used,"
                " after incomplete rows are left out.",
                last=sample.n_complete - 1,
            )
    if np.intersect1d(sides[0], sides[1]).size:
        raise ShrinkwoodError("A fold of cv has a row on both sides, which would flatter the fit.")
    train, test = (np.flatnonzero(np.isin(sample.positions, side)) for side in sides)
    return train, test


def as_partition(folds: list[Fold], n: int) -> np.ndarray | None:
    """Each row's fold, if every row is held out once and trains all the other folds; else None."""
    fold = np.full(n, -1, np.intp)
    for k, (train, test) in enumerate(folds):
        if len(train) + len(test) != n or (fold[test] >= 0).any():
            return None
        fold[test] = k
    return fold if (fold >= 0).all() else None


def at_most(rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A random `count` of these rows, in their order."""
    return rows if len(rows) <= count else np.sort(rows[random_rows(len(rows), count, seed)])


def subsample(sample: Sample, count: int, seed: int) -> Sample:
    """The sample itself, or a random `count` of its rows if it has more."""
    return sample if sample.n <= count else sample.take(random_rows(sample.n, count, seed))
