"""A mergeable summary of rows: weighted means and centred cross-products.

`summarise` reduces any block of rows to its `Moments`, and `+` merges two of them, so the rows
may live anywhere. No fit from moments looks at a row again.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from shrinkwood.penalized.problem import Path, row_count
from shrinkwood.runtime.threads import row_blocks

_BLOCK_CELLS = 100_000
_PERFECT = 1e-13


@dataclass(frozen=True)
class Moments:
    """Means and centred cross-products of the columns, with the response last.

    `n` counts rows and `weight` sums their weights. An offset is taken from the response first.
    """

    n: float
    weight: float
    mean: np.ndarray
    cross: np.ndarray

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows (Chan, Golub and LeVeque 1979)."""
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        cross = np.outer(gap * (self.weight * other.weight / weight), gap)
        cross += self.cross
        cross += other.cross
        return Moments(self.n + other.n, weight, self.mean + gap * (other.weight / weight), cross)

    def loss(self, path: Path) -> np.ndarray:
        """Each solution's mean squared error on these rows."""
        used = np.append(path.columns, len(self.mean) - 1)
        coefs = np.column_stack([path.slopes[:, 0], np.full(len(path), -1.0)])
        variance = np.einsum("ij,ij->i", coefs @ self.cross[used][:, used], coefs) / self.weight
        bias = coefs @ self.mean[used] + path.intercepts[:, 0]
        # Smaller errors are round-off, which must not decide between penalties.
        return np.maximum(variance + bias**2, _PERFECT * self.cross[-1, -1] / self.weight)


def summarise(
    X: Any,
    y: np.ndarray,
    weights: np.ndarray | None = None,
    counts: np.ndarray | None = None,
    rows: np.ndarray | None = None,
) -> Moments:
    """The moments of `rows` of a dense or sparse X. `weights` include the `counts` of copies."""
    rows = np.arange(len(y)) if rows is None else rows
    p = X.shape[1]
    n = row_count(counts, rows)
    weight = float(len(rows) if weights is None else weights[rows].sum())
    if not weight:
        return Moments(0.0, 0.0, np.zeros(p + 1), np.zeros((p + 1, p + 1)))
    root = None if weights is None else np.sqrt(weights)
    shift, sums = (_sparse_sums if sparse.issparse(X) else _dense_sums)(X, y, root, rows)
    drift = sums[-1, :-1] / weight
    return Moments(n, weight, shift + drift, sums[:-1, :-1] - np.outer(weight * drift, drift))


def _dense_sums(
    X: np.ndarray, y: np.ndarray, root: np.ndarray | None, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A point near the mean, and the cross-products of [X, y, 1] about it."""
    p = X.shape[1]
    probe = rows[:: len(rows) // 64 + 1]
    sampled = np.column_stack([X[probe], y[probe]])
    shift = sampled[0] + (sampled - sampled[0]).mean(axis=0)  # exact for a constant column
    sums = np.zeros((p + 2, p + 2))
    size = max(512, _BLOCK_CELLS // (p + 2))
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

    Only those can have a mean large enough to swamp their spread, and centring them fills nothing.
    """
    shift = np.zeros(X.shape[1])
    for j in np.flatnonzero(np.diff(X.indptr)[among] == X.shape[0]):
        values = X.data[X.indptr[j] : X.indptr[j + 1]]
        shift[j] = values[0] + np.mean(values - values[0])
        values -= shift[j]
    return shift


def complements(parts: list[Moments]) -> list[Moments]:
    """For each part, the merge of the others.

    Subtracting it from the total would lose the others' digits whenever it holds an outlier.
    """
    before = list(accumulate(parts[:-1], add))
    after = list(accumulate(parts[:0:-1], add))[::-1]
    return [after[0], *map(add, before[:-1], after[1:]), before[-1]]


def merged(parts: list[Moments]) -> Moments:
    return reduce(add, parts)
