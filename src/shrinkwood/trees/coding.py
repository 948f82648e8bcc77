"""Code each column once, so that no tree ever sorts numbers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from shrinkwood.design.limits import MAX_DENSE_CELLS
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.jit.pointers import inline
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map
from shrinkwood.trees.binning import bin_columns, sorted_rows
from shrinkwood.trees.packed import as_features

MISSING = 255
"""The code of a missing value; bins take the codes below it."""

Bins: TypeAlias = int | Literal["auto"] | None

_CELLS_PER_TASK = 2**16
_HIDDEN_SHARE = 3e-4  # of the response's variance, which bins may hide under "auto"


class Coded(NamedTuple):
    """Predictors as one byte per value.

    Bin b of numeric column j holds the values from `low[j, b]` to `high[j, b]`. A factor's code is
    its level; one with more than 255 levels keeps the 254 commonest apart and pools the others.
    A numeric column that must stay exact and has more than 255 values has no bins: it has a row
    in `order`. Of sparse input, the `rare` fields list each column's codes other than its `usual`.
    """

    features: np.ndarray  # float64, read-only; of sparse input, only the columns bytes cannot hold
    feature_of: np.ndarray  # int64, per column: its position in `features`
    codes: np.ndarray  # uint8, rows by columns
    n_levels: np.ndarray  # int64, per column: 0 for a number
    n_bins: np.ndarray  # int64, per column, without the missing code
    has_missing: np.ndarray  # bool, per column
    varying: np.ndarray  # int64: the columns that are not constant
    low: np.ndarray  # float64, columns by bins
    high: np.ndarray  # float64, columns by bins
    sorted_as: np.ndarray  # int64, per column: its row of `order`, or -1
    order: np.ndarray  # uint32: twice each row by increasing value, plus 1 where a value begins
    has_ties: np.ndarray  # bool, per row of `order`, where missing values come last
    usual: np.ndarray = np.empty(0, np.uint8)  # per column
    first_rare: np.ndarray = np.empty(0, np.int64)  # per column, and one more for the end
    rare_rows: np.ndarray = np.empty(0, np.int64)
    rare_codes: np.ndarray = np.empty(0, np.uint8)

    def thresholds(self, column: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
        """Thresholds halfway between two bins; infinite where `above` is past the last bin."""
        last = self.n_bins[column] - 1
        low = self.high[column, np.minimum(below, last)]
        high = self.low[column, np.minimum(above, last)]
        return np.where(above > last, np.inf, midpoint(low, high))

    def take(self, rows: np.ndarray | slice) -> "Coded":
        """All rows (a slice) or those at some positions, under the same bins."""
        if isinstance(rows, slice):
            return self
        position = np.full(len(self.codes), len(rows), np.uint32)
        position[rows] = np.arange(len(rows))
        order = np.empty((len(self.order), len(rows)), np.uint32)
        for entries, kept in zip(self.order, order, strict=True):
            at = np.flatnonzero(position[entries >> 1] < len(rows))
            ranks = np.cumsum(entries & 1, dtype=np.int64)[at]
            kept[:] = 2 * position[entries[at] >> 1] + (np.diff(ranks, prepend=0) > 0)
        features = as_features(self.features[rows])
        taken = self._replace(features=features, codes=self.codes[rows], order=order)
        if not len(self.usual):
            return taken
        kept = position[self.rare_rows] < len(rows)
        return taken._replace(
            first_rare=np.append(0, np.cumsum(kept))[self.first_rare],
            rare_rows=position[self.rare_rows[kept]].astype(np.int64),
            rare_codes=self.rare_codes[kept],
        )

    def without_rarer(self, min_leaf: float, counts: np.ndarray | None) -> "Coded":
        """Leave out of the search the sparse columns that cannot fill a leaf, as most words."""
        if not len(self.usual):
            return self
        most = np.diff(self.first_rare) * (1 if counts is None else np.ceil(counts.max()))
        can_split = (most >= min_leaf) | (self.sorted_as >= 0)
        return self._replace(varying=self.varying[can_split[self.varying]])

    def level_codes(self, column: int) -> np.ndarray:
        """The code of each level of a factor."""
        n_levels = int(self.n_levels[column])
        values = self.features[:, self.feature_of[column]] if n_levels > MISSING else np.empty(0)
        return _level_codes(values, n_levels)


@inline
def midpoint(low: float, high: float) -> float:
    """Halfway, without overflow; `low` itself where no number lies between the two."""
    middle = low / 2 + high / 2
    return middle * (middle < high) + low * (middle >= high)


def code_sample(
    sample: Sample, max_bins: Bins, n_jobs: int | None, as_numbers: tuple[int, ...] = ()
) -> Coded:
    """The coding of a sample's features, which the models of one fold share.

    The factors at the positions `as_numbers` are split by the order of their levels.
    """
    n_levels = np.array([len(feature.levels or ()) for feature in sample.design.feature_list()])
    n_levels[list(as_numbers)] = 0
    return sample.cached(
        ("coded", max_bins, *as_numbers),
        lambda: code_columns(
            sample.features(),
            n_levels,
            max_bins=max_bins,
            response=sample.y,
            counts=sample.counts,
            n_jobs=n_jobs,
        ),
    )


def code_columns(
    features: Any,
    n_levels: np.ndarray,
    *,
    max_bins: Bins = MISSING,
    response: np.ndarray | None = None,
    counts: np.ndarray | None = None,
    n_jobs: int | None = 1,
) -> Coded:
    """Code `features`, dense or sparse, with level numbers for factors and NaN for missing values.

    A column with at most `max_bins` values loses nothing. Others get bins of equal count that
    narrow in the tails, with an edge wherever the mean of `response` (numbers or class codes)
    clearly jumps. `max_bins=None` keeps every value, and "auto" does so in the columns where bins
    would hide some of the response. `counts` says how often each row is repeated.
    """
    n_levels = np.array(n_levels, np.int64)
    most = MISSING if max_bins is None or max_bins == "auto" else min(max_bins, MISSING)
    tolerated = _HIDDEN_SHARE if max_bins == "auto" else math.inf if max_bins else -math.inf
    row_data = np.empty((features.shape[0], 2))
    row_data[:, 0] = 1.0 if counts is None else counts
    row_data[:, 1] = 0.0 if response is None else response - np.mean(response)
    by_sorting = partial(_code_by_sorting, row_data, most, tolerated, n_jobs)
    if sparse.issparse(features):
        return _code_sparse(sparse.csc_array(features), n_levels, most, by_sorting)
    return by_sorting(features, n_levels)


def _code_by_sorting(
    row_data: np.ndarray,
    most: int,
    tolerated: float,
    n_jobs: int | None,
    features: Any,
    n_levels: np.ndarray,
) -> Coded:
    (n, p), is_sparse = features.shape, sparse.issparse(features)
    codes, has_missing = np.full((p, n), MISSING, np.uint8), np.zeros(p, np.bool_)
    n_bins, varies = np.minimum(n_levels, MISSING), np.zeros(p, np.bool_)
    low, high = np.zeros((2, p, min(n + 1, most)))
    low[:, 1] = high[:, 1] = 1.0  # so that a factor with two levels can be split like a number

    def code(columns: slice) -> np.ndarray:
        block = features[:, columns].T
        values = np.array(block.toarray() if is_sparse else block, np.float64, order="C")
        is_missing = np.isnan(values)
        has_missing[columns] = is_missing.any(axis=1)
        numeric = np.flatnonzero(n_levels[columns] == 0)
        order, ascending = sorted_rows(values)
        scratch = np.empty((5, n + 1)), np.empty(n + MISSING, np.int64)
        outputs = codes[columns], n_bins[columns], low[columns], high[columns]
        bin_columns(ascending, order, numeric, row_data, most, tolerated, *scratch, *outputs)
        for j in np.flatnonzero(n_levels[columns]):
            table = np.append(_level_codes(values[j], n_levels[columns][j]), np.uint8(MISSING))
            codes[columns][j] = table[np.where(is_missing[j], -1, values[j]).astype(np.intp)]
        varies[columns] = (n_bins[columns] < 0) | (np.ptp(codes[columns], axis=1) > 0)
        return order[n_bins[columns] < 0].astype(np.uint32)

    orders = thread_map(code, row_blocks(p, max(1, _CELLS_PER_TASK // n)), n_jobs=n_jobs)
    exact, order = n_bins < 0, np.concatenate(orders) if orders else np.empty((0, n), np.uint32)
    kept = exact | (n_levels > MISSING) | (not is_sparse)
    return Coded(
        features=as_features(features[:, kept] if is_sparse else features),
        feature_of=np.cumsum(kept) - 1,
        codes=codes.T.copy(),
        n_levels=n_levels,
        n_bins=np.maximum(n_bins, 0),
        has_missing=has_missing,
        varying=np.flatnonzero(varies),
        low=low,
        high=high,
        sorted_as=np.where(exact, np.cumsum(exact) - 1, -1),
        order=order,
        has_ties=np.bitwise_and.reduce(order, axis=1) & 1 == 0,
    )


def _code_sparse(
    features: Any, n_levels: np.ndarray, most: int, by_sorting: Callable[[Any, np.ndarray], Coded]
) -> Coded:
    """Rank the stored entries and one zero a column. Only columns that need bins are made dense."""
    n, p = features.shape
    if n * p > MAX_DENSE_CELLS:
        raise ShrinkwoodError(
            "Trees need a byte for each of {n:,} rows by {p:,} columns; the limit is"
            " {max_dense_cells:,}. Keep fewer columns or words, or use a lasso, which stays"
            " sparse.",
            n=n,
            p=p,
            max_dense_cells=MAX_DENSE_CELLS,
        )
    stored, with_zeros = np.diff(features.indptr), np.flatnonzero(np.diff(features.indptr) < n)
    column = np.append(np.repeat(np.arange(p), stored), with_zeros)
    row = np.append(features.indices, np.full(len(with_zeros), -1)).astype(np.int64)
    value = np.append(features.data, np.zeros(len(with_zeros)))
    order = np.lexsort((value, column))
    column, row, value = column[order], row[order], value[order]
    is_new = np.append(True, (column[1:] != column[:-1]) | (value[1:] != value[:-1]))
    n_bins = np.bincount(column[is_new], minlength=p)
    rank = np.cumsum(is_new) - 1 - (np.cumsum(n_bins) - n_bins)[column]
    is_hard = (n_bins > most) | (n_levels > 0) | (np.bincount(column, np.isnan(value), p) > 0)
    hard = np.flatnonzero(is_hard)
    binned = by_sorting(features[:, hard], n_levels[hard])

    column, row, value, rank = (part[~is_hard[column]] for part in (column, row, value, rank))
    usual, low = np.zeros(p, np.uint8), np.zeros((p, binned.low.shape[1]))
    usual[column[row < 0]], low[column, rank] = rank[row < 0], value
    usual[hard] = [np.bincount(column_codes)[:MISSING].argmax() for column_codes in binned.codes.T]
    is_rare, (hard_row, hard_column) = (
        rank != usual[column],
        (binned.codes != usual[hard]).nonzero(),
    )
    column, row = np.append(column[is_rare], hard[hard_column]), np.append(row[is_rare], hard_row)
    code = np.append(rank[is_rare], binned.codes[hard_row, hard_column]).astype(np.uint8)
    codes, order = np.tile(usual, (n, 1)), np.argsort(column, kind="stable")
    codes[row, column] = code

    def merged(easy: np.ndarray, of_hard: np.ndarray) -> np.ndarray:
        easy[hard] = of_hard
        return easy

    return binned._replace(
        feature_of=merged(np.zeros(p, np.int64), binned.feature_of),
        codes=codes,
        n_levels=n_levels,
        varying=np.union1d(np.flatnonzero(~is_hard & (n_bins > 1)), hard[binned.varying]),
        n_bins=merged(n_bins, binned.n_bins),
        has_missing=merged(np.zeros(p, np.bool_), binned.has_missing),
        high=merged(low.copy(), binned.high),
        low=merged(low, binned.low),
        sorted_as=merged(np.full(p, -1), binned.sorted_as),
        usual=usual,
        first_rare=np.searchsorted(column[order], np.arange(p + 1)),
        rare_rows=row[order],
        rare_codes=code[order],
    )


def _level_codes(values: np.ndarray, n_levels: int) -> np.ndarray:
    if n_levels <= MISSING:
        return np.arange(n_levels, dtype=np.uint8)
    frequency = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=n_levels)
    table = np.full(n_levels, MISSING - 1, np.uint8)
    table[np.argsort(-frequency, kind="stable")[: MISSING - 1]] = np.arange(MISSING - 1)
    return table
