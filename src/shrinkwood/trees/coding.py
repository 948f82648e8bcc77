"""Code each column once, so that no tree ever sorts numbers."""

import math
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from shrinkwood.core.kernels import kernel
from shrinkwood.core.pointers import Pointer, after, bare, step
from shrinkwood.core.threads import row_blocks, thread_map
from shrinkwood.design.limits import MAX_DENSE_CELLS
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.trees.ensemble import as_features

MISSING = 255
"""The code of a missing value; bins take the codes below it."""

Bins: TypeAlias = int | Literal["auto"] | None

_CELLS_PER_TASK = 2**16
_TAIL_SHARE = 0.3  # of the bins, which narrow geometrically towards both ends of a column
_EXTREME_SHARE = 20  # at each end, one bin in so many holds a single value
_JUMP_SHARE = 8  # one bin in so many may end at a jump in the response
_JUMP_EVIDENCE = 30.0  # an F statistic that noise alone almost never reaches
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
    order: np.ndarray  # uint32: the rows by increasing value, missing ones last
    usual: np.ndarray  # uint8, per column of sparse input; otherwise empty, like the next three
    first_rare: np.ndarray  # int64, per column, and one more for the end
    rare_rows: np.ndarray  # int64
    rare_codes: np.ndarray  # uint8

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
        order = position[self.order]
        order = order[order < len(rows)].reshape(len(order), len(rows))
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


@step
def midpoint(low: float, high: float) -> float:
    """Halfway, without overflow; `low` itself where no number lies between the two."""
    middle = low / 2 + high / 2
    return middle * (middle < high) + low * (middle >= high)


def code_sample(sample: Sample, max_bins: Bins, n_jobs: int | None) -> Coded:
    """The coding of a sample's features, which the models of one fold share."""
    n_levels = np.array([len(feature.levels or ()) for feature in sample.design.feature_list()])
    return sample.cached(
        ("coded", max_bins),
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
    """Code `features`, dense or sparse, whose factors hold level numbers and whose gaps are NaN.

    A column with at most `max_bins` values loses nothing. Others get bins of equal count that
    narrow in the tails, with an edge wherever the mean of `response` (numbers or class codes)
    clearly jumps. `max_bins=None` keeps every value, and "auto" does so in the columns where bins
    would hide some of the response. `counts` says how often each row is repeated.
    """
    n, p = features.shape
    is_sparse, n_levels = sparse.issparse(features), np.array(n_levels, np.int64)
    if is_sparse and n * p > MAX_DENSE_CELLS:
        raise ShrinkwoodError(
            f"Trees need a byte for each of {n:,} rows by {p:,} columns; the limit is"
            f" {MAX_DENSE_CELLS:,}. Keep fewer columns or words, or use a lasso, which stays"
            " sparse."
        )
    features = features.tocsc() if is_sparse else features
    most = MISSING if max_bins is None or max_bins == "auto" else min(max_bins, MISSING)
    tolerated = _HIDDEN_SHARE if max_bins == "auto" else math.inf if max_bins else -math.inf
    codes, has_missing = np.full((p, n), MISSING, np.uint8), np.zeros(p, np.bool_)
    n_bins, varies = np.minimum(n_levels, MISSING), np.zeros(p, np.bool_)
    low, high = np.zeros((2, p, min(n + 1, most)))
    low[:, 1] = high[:, 1] = 1.0  # so that a factor with two levels can be split like a number
    row_data = np.empty((n, 2))
    row_data[:, 0] = 1.0 if counts is None else counts
    row_data[:, 1] = 0.0 if response is None else response - np.mean(response)

    def code(columns: slice) -> np.ndarray:
        block = features[:, columns].T
        values = np.array(block.toarray() if is_sparse else block, np.float64, order="C")
        gaps = np.isnan(values)
        has_missing[columns] = gaps.any(axis=1)
        numeric = np.flatnonzero(n_levels[columns] == 0)
        # NumPy's vectorised sort gives way to a slow one at the first NaN.
        order = np.argsort(np.where(gaps, np.inf, values) if gaps.any() else values, axis=1)
        scratch = np.empty((5, n + 1)), np.empty(n + MISSING, np.int64)
        outputs = codes[columns], n_bins[columns], low[columns], high[columns]
        _bin_columns(values, order, numeric, row_data, most, tolerated, *scratch, *outputs)
        for j in np.flatnonzero(n_levels[columns]):
            table = np.append(_level_codes(values[j], n_levels[columns][j]), np.uint8(MISSING))
            codes[columns][j] = table[np.where(gaps[j], -1, values[j]).astype(np.intp)]
        varies[columns] = (n_bins[columns] < 0) | (np.ptp(codes[columns], axis=1) > 0)
        return order[n_bins[columns] < 0].astype(np.uint32)

    orders = thread_map(code, row_blocks(p, max(1, _CELLS_PER_TASK // n)), n_jobs=n_jobs)
    exact = n_bins < 0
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
        order=np.concatenate(orders) if orders else np.empty((0, n), np.uint32),
        **_rare_codes(codes if is_sparse else codes[:0]),
    )


def _rare_codes(by_column: np.ndarray) -> dict[str, np.ndarray]:
    usual = np.array([np.bincount(own).argmax() for own in by_column], np.uint8)
    usual[usual == MISSING] = 0
    column, row = np.nonzero(by_column != usual[:, None])
    return {
        "usual": usual,
        "first_rare": np.searchsorted(column, np.arange(len(by_column) + 1)),
        "rare_rows": np.ascontiguousarray(row),
        "rare_codes": by_column[column, row],
    }


def _level_codes(values: np.ndarray, n_levels: int) -> np.ndarray:
    if n_levels <= MISSING:
        return np.arange(n_levels, dtype=np.uint8)
    frequency = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=n_levels)
    table = np.full(n_levels, MISSING - 1, np.uint8)
    table[np.argsort(-frequency, kind="stable")[: MISSING - 1]] = np.arange(MISSING - 1)
    return table


@kernel(_nrt=False, no_cfunc_wrapper=True)
def _bin_columns(
    values: np.ndarray,
    order: np.ndarray,
    numeric: np.ndarray,
    row_data: np.ndarray,
    most: int,
    tolerated: float,
    scratch: np.ndarray,
    positions: np.ndarray,
    codes: np.ndarray,
    n_bins: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    """Bin the `numeric` rows of `values`. A column that stays exact gets -1 for its `n_bins`.

    That is one whose bins would hide more than the `tolerated` share of the response's variance.
    `row_data` holds each row's count and response. `codes` starts as all missing.
    """
    distinct, opens_bin = bare(scratch)[0], bare(scratch)[1]
    counts, sums, squares = bare(scratch)[2], bare(scratch)[3], bare(scratch)[4]  # below each value
    ranks, segments = bare(positions), after(bare(positions), values.shape[1])
    for j in numeric:
        rows, m = bare(order)[j], 0
        count = total = square = 0.0
        previous = math.nan
        for i in range(values.shape[1]):
            x, own = bare(values)[j][rows[i]], bare(row_data)[rows[i]]
            ranks[i] = -1
            if math.isnan(x):
                continue
            distinct[m], counts[m], sums[m], squares[m] = x, count, total, square
            opens_bin[m] = 1.0
            m += x != previous
            ranks[i], previous, amount = m - 1, x, own[0] * own[1]
            count, total, square = count + own[0], total + amount, square + amount * own[1]
        counts[m], sums[m], squares[m] = count, total, square
        if m > most and tolerated < 0:
            bare(n_bins)[j] = -1
            continue
        if m > most:
            n_jumps = _find_jumps(counts, sums, squares, m, most // _JUMP_SHARE, segments)
            _spread_bins(counts, m, most - n_jumps, opens_bin)
            for k in range(2 * n_jumps + 1):
                opens_bin[segments[2 * k]] = 1.0
            if _hidden_share(counts, sums, squares, m, opens_bin) > tolerated:
                bare(n_bins)[j] = -1
                continue
        code, code_of = -1, opens_bin
        for k in range(m):
            if opens_bin[k]:
                code += 1
                bare(low)[j][code] = distinct[k]
            bare(high)[j][code], code_of[k] = distinct[k], code
        bare(n_bins)[j] = code + 1
        for i in range(values.shape[1]):
            if ranks[i] >= 0:
                bare(codes)[j][rows[i]] = np.int64(code_of[ranks[i]])


@step
def _find_jumps(
    counts: Pointer, sums: Pointer, squares: Pointer, m: int, most: int, segments: Pointer
) -> int:
    """Binary segmentation of the response along one column (Scott and Knott 1974).

    `segments` gets the start and stop of the whole range, then of the two sides of each jump.
    Returns the number of jumps.
    """
    segments[0], segments[1] = 0, m
    n_jumps = done = 0
    while done <= 2 * n_jumps and n_jumps < most:
        start, stop = segments[2 * done], segments[2 * done + 1]
        done += 1
        count = counts[stop] - counts[start]
        mean = (sums[stop] - sums[start]) / count
        best, at = 0.0, start
        for k in range(start + 1, stop):
            left = counts[k] - counts[start]
            excess, balance = sums[k] - sums[start] - left * mean, left * (count - left)
            if excess * excess > best * balance:
                best, at = excess * excess / balance, k
        gain = best * count
        residual = squares[stop] - squares[start] - count * mean * mean - gain
        if gain * count > _JUMP_EVIDENCE * residual and gain > 1e-9 * squares[m]:
            n_jumps += 1
            sides = after(segments, 4 * n_jumps - 2)
            sides[0], sides[1], sides[2], sides[3] = start, at, at, stop
    return n_jumps


@step
def _hidden_share(
    counts: Pointer, sums: Pointer, squares: Pointer, m: int, opens_bin: Pointer
) -> float:
    """The share of the variance within bins that is clearly a trend in the column.

    A mean that moves by d across a bin varies by d²/12 inside it. The step from the bin before
    stands for d, and five standard deviations of what noise would add are taken off.
    """
    start, n_bins, within, trend, noise = 0, 0, squares[m], 0.0, 0.0
    last_mean = last_count = 0.0
    for stop in range(1, m + 1):
        if stop < m and not opens_bin[stop]:
            continue
        count = counts[stop] - counts[start]
        mean = (sums[stop] - sums[start]) / count
        within -= count * mean * mean
        if start and stop - start > 1:
            trend += count * (mean - last_mean) ** 2 / 12
            noise += (1 + count / last_count) / 12
        start, n_bins, last_mean, last_count = stop, n_bins + 1, mean, count
    by_chance = noise * (1 + 5 * math.sqrt(3 / n_bins)) / (m - n_bins)
    return trend / within - by_chance if within > 1e-12 * squares[m] else 0.0


@step
def _spread_bins(counts: Pointer, m: int, n_bins: int, opens_bin: Pointer) -> None:
    """Mark the values that open at most `n_bins` bins of about equal mass.

    Mass is a share of the rows, raised in the tails, and no value weighs more than a bin.
    """
    mass, n = opens_bin, counts[m]
    body, tail = (1 - _TAIL_SHARE) / n, _TAIL_SHARE / (2 * math.log(1 + n / 4))
    for k in range(m):
        inward = n / 2 - abs(counts[k] + counts[k + 1] - n) / 2
        own = max(counts[k + 1] - counts[k], 1e-12 * n)  # a value lost to rounding stalls the loop
        mass[k] = own * (body + tail / (2 + max(inward, 0.0)))
    for k in range(n_bins // _EXTREME_SHARE):
        mass[k] = mass[m - 1 - k] = 1.0
    width = total = 1.0
    while total < 0.97 * n_bins * width:
        width, total = total / n_bins, 0.0
        for k in range(m):
            total += mass[k] if mass[k] < width else width
    below, edge, opened = 0.0, 0.0, 0
    for k in range(m):
        own = mass[k] if mass[k] < width else width
        opens_bin[k] = 0.0
        if below + own / 2 >= edge and opened < n_bins:
            opens_bin[k], opened = 1.0, opened + 1
            edge = (math.floor((below + own / 2) / width) + 1) * width
        below += own
