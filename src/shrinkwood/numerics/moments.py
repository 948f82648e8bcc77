"""Weighted means and centred sums of squares and products, which lose no digits to a large mean.

`+` merges the `Moments` of two sets of rows, so the rows may live anywhere.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.runtime.parallel.threads import row_blocks

_CACHE_CELLS = 65_536
_GATHERED_CELLS = 100_000
# A standard deviation this small beside a column's mean is round-off: the column is constant.
_ROUND_OFF = 1e-14
_LEAST_SHARE = 0.01  # of a sum, that a subtraction may leave


class ColumnMoments(NamedTuple):
    """The rows' total weight, and each column's mean and sum of squares about it."""

    weight: float
    mean: np.ndarray
    squares: np.ndarray


@dataclass(frozen=True)
class Moments:
    """`n` counts the rows, `weight` sums their weights, and `cross` is about their mean.

    `centre` is that mean measured from `origin`, which keeps the digits of a distant one.
    """

    n: float
    weight: float
    centre: np.ndarray
    cross: np.ndarray
    origin: np.ndarray | float = 0.0

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.centre

    @property
    def columns(self) -> ColumnMoments:
        return ColumnMoments(self.weight, self.mean, np.maximum(self.cross.diagonal(), 0))

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows (Chan, Golub and LeVeque 1979)."""
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        gap = (other.origin - self.origin) + (other.centre - self.centre)
        cross = np.outer(gap * (self.weight * other.weight / weight), gap)
        cross += self.cross
        cross += other.cross
        centre = self.centre + gap * (other.weight / weight)
        return Moments(self.n + other.n, weight, centre, cross, self.origin)


def merged(parts: list[Moments]) -> Moments:
    return reduce(add, parts)


def complement(total: Moments, parts: list[Moments], k: int) -> Moments:
    """The merge of all the `parts` of `total` but the one at `k`.

    Subtracting that one would lose the others' digits if it held most of a column's variance, as
    an outlier does. They are then merged anew.
    """
    part = parts[k]
    if (weight := total.weight - part.weight) > _LEAST_SHARE * total.weight:
        gap = (part.origin - total.origin) + (part.centre - total.centre)
        cross = np.outer(gap * (-part.weight * total.weight / weight), gap)
        cross += total.cross
        cross -= part.cross
        if (cross.diagonal() >= _LEAST_SHARE * total.cross.diagonal()).all():
            centre = total.centre - gap * (part.weight / weight)
            return Moments(total.n - part.n, weight, centre, cross, total.origin)
    return merged(parts[:k] + parts[k + 1 :])


def complements(parts: list[Moments]) -> list[Moments]:
    total = merged(parts)
    return [complement(total, parts, k) for k in range(len(parts))]


def column_moments(matrix: Any, weights: np.ndarray | None) -> ColumnMoments:
    """Of a dense or CSR matrix."""
    n, p = matrix.shape
    weights = np.ones(n) if weights is None else weights
    total = float(weights.sum())
    if sparse.issparse(matrix):
        entry = np.repeat(weights, np.diff(matrix.indptr))
        shift = np.bincount(matrix.indices, entry * matrix.data, p) / total
        deviations = matrix.data - shift[matrix.indices]
        is_full = np.bincount(matrix.indices, minlength=p) == n
        zeros = np.where(is_full, 0, total - np.bincount(matrix.indices, entry, p))
        sums = np.bincount(matrix.indices, entry * deviations, p) - zeros * shift
        squares = np.bincount(matrix.indices, entry * deviations**2, p) + zeros * shift**2
    else:
        shift, sums, squares = _typical_row(matrix), np.zeros(p), np.zeros(p)
        for rows in cache_blocks(matrix):
            deviations = matrix[rows] - shift
            sums += weights[rows] @ deviations
            squares += weights[rows] @ np.square(deviations, out=deviations)
    return ColumnMoments(total, shift + sums / total, np.maximum(squares - sums**2 / total, 0))


def cross_products(matrix: np.ndarray, weights: np.ndarray | None) -> Moments:
    """Of a dense matrix, read in place where it can be."""
    n, p = matrix.shape
    roots = np.ones(n) if weights is None else np.sqrt(weights)
    shift, sums, cross = _typical_row(matrix), np.zeros(p), np.zeros((p, p))
    # Columns that lie around zero lose no digit without a shift, which spares a pass.
    needs_shift = (np.abs(shift) > 2 * np.ptp(matrix[:: 1 + n // 8], axis=0)).any()
    is_copied = bool(needs_shift) or weights is not None
    shift = shift * needs_shift
    for rows in cache_blocks(matrix, least=max(512, 2 * p)):
        block = matrix[rows] - shift if is_copied else matrix[rows]
        if weights is not None:
            block *= roots[rows, None]
        sums += roots[rows] @ block
        cross += block.T @ block
    total = float(n if weights is None else weights.sum())
    return Moments(n, total, sums / total, cross - np.outer(sums, sums / total), shift)


def joint_moments(
    X: Any,
    y: np.ndarray,
    weights: np.ndarray | None = None,
    counts: np.ndarray | None = None,
    rows: np.ndarray | None = None,
) -> Moments:
    """Of `rows` of a dense or sparse X, with y last. `weights` include the `counts` of copies."""
    rows = np.arange(len(y)) if rows is None else rows
    p = X.shape[1]
    weight = float(len(rows) if weights is None else weights[rows].sum())
    if not weight:
        return Moments(0.0, 0.0, np.zeros(p + 1), np.zeros((p + 1, p + 1)))
    root = None if weights is None else np.sqrt(weights)
    shift, sums = (_sparse_sums if sparse.issparse(X) else _dense_sums)(X, y, root, rows)
    drift = sums[-1, :-1] / weight
    cross = sums[:-1, :-1] - np.outer(weight * drift, drift)
    return Moments(row_count(counts, rows), weight, shift + drift, cross)


def _dense_sums(
    X: np.ndarray, y: np.ndarray, root: np.ndarray | None, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A point near the mean, and the cross-products of [X, y, 1] about it."""
    p = X.shape[1]
    probe = rows[:: len(rows) // 64 + 1]
    sampled = np.column_stack([X[probe], y[probe]])
    shift = sampled[0] + (sampled - sampled[0]).mean(axis=0)  # exact for a constant column
    sums = np.zeros((p + 2, p + 2))
    size = max(512, _GATHERED_CELLS // (p + 2))
    buffer = np.empty((min(size, len(rows)), p + 2))
    for part in row_blocks(len(rows), size):
        chosen = rows[part]
        block = buffer[: len(chosen)]
        gathered = X.take(chosen, axis=0) if X.flags.c_contiguous else X[chosen]
        np.subtract(gathered, shift[:p], out=block[:, :p])
        block[:, p], block[:, p + 1] = y[chosen] - shift[p], 1
        if root is not None:
            block *= root[chosen, None]
        sums += block.T @ block
    return shift, sums


def _sparse_sums(
    X: Any, y: np.ndarray, root: np.ndarray | None, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    block = sparse.hstack([X[rows], y[rows, None], np.ones((len(rows), 1))], format="csc")
    block = sparse.csc_array(block)
    shift = centre_full_columns(block, slice(-1))
    if root is not None:
        block.data *= root[rows][block.indices]
    return shift[:-1], (block.T @ block).toarray()


def centre_full_columns(X: Any, among: slice = slice(None)) -> np.ndarray:
    """Centre, in place, the columns of a CSC matrix that store every row, and return the shifts.

    Only those can have a mean large enough to swamp their variance. Centring them fills nothing.
    """
    shift = np.zeros(X.shape[1])
    for j in np.flatnonzero(np.diff(X.indptr)[among] == X.shape[0]):
        values = X.data[X.indptr[j] : X.indptr[j + 1]]
        shift[j] = values[0] + np.mean(values - values[0])
        values -= shift[j]
    return shift


def std_of(variance: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Standard deviations, exactly 0 for the columns that are constant but for round-off."""
    std = np.sqrt(np.maximum(variance, 0))
    return np.where(std <= _ROUND_OFF * np.abs(mean), 0.0, std)


def degrees_of_freedom(total: float, ddof: int) -> float:
    """Weights that add up to less than a few rows are shares, with no freedom to take off."""
    return total - ddof if total >= ddof + 1 else total


def row_count(counts: np.ndarray | None, rows: np.ndarray) -> float:
    """Rows with their copies. A count below one is a weight, and its row is still a row."""
    return float(len(rows) if counts is None else np.maximum(counts[rows], 1).sum())


def cache_blocks(matrix: Any, least: int = 256) -> list[slice]:
    """Blocks of rows that fit in the processor's cache."""
    n, p = matrix.shape
    size = _CACHE_CELLS // max(1, p) if isinstance(matrix, np.ndarray) else 16_384
    return row_blocks(n, max(least, size))


def _typical_row(matrix: np.ndarray) -> np.ndarray:
    """Values of the table near its means. Sums about them lose nothing to a large offset."""
    some = np.sort(matrix[:: 1 + len(matrix) // 8], axis=0)
    return some[len(some) // 2]
