"""Rows as the iterative solvers read them: standardised columns behind a column of ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from shrinkwood.numerics.moments import centre_full_columns, std_of
from shrinkwood.penalized.solvers.path import Path, unit_of
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map

_BLOCK_CELLS = 60_000


@dataclass(frozen=True)
class ScaledColumns:
    """`values` holds a row of ones, then (x − centre)/unit for each column: dense, or CSR.

    Solvers keep coefficients as predictors × (1 + columns), the intercept first.
    """

    values: Any
    centre: np.ndarray
    std: np.ndarray
    y_centre: float = 0.0  # what was taken from a gaussian response

    @cached_property
    def unit(self) -> np.ndarray:
        return unit_of(self.std)

    @cached_property
    def single_precision(self) -> tuple[Any, np.ndarray]:
        """`values` at the precision that screening needs, and the length of each rounded column."""
        if self.is_sparse:
            return self.values, np.zeros(self.values.shape[0])
        values = self.values.astype(np.float32)
        return values, np.sqrt(np.vecdot(values, values))

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.values)

    def cells_of(self, chosen: np.ndarray) -> int:
        """The stored cells in the `chosen` rows of `values`."""
        if self.is_sparse:
            return int(np.diff(self.values.indptr) @ chosen)
        return int(np.count_nonzero(chosen) * self.values.shape[1])

    def to_path(self, coefs: np.ndarray, places: np.ndarray | None = None) -> Path:
        """Solutions over the rows `places` of `values`, which start with 0, in original units."""
        columns = np.arange(len(self.std)) if places is None else places[1:] - 1
        slopes = coefs[:, :, 1:] / self.unit[columns]
        intercepts = coefs[:, :, 0] - slopes @ self.centre[columns] + self.y_centre
        return Path.of(intercepts, slopes, columns)

    def from_path(self, path: Path) -> np.ndarray:
        """The solutions of `path` as the solvers keep them."""
        coefs = np.zeros((*path.intercepts.shape, 1 + len(self.std)))
        coefs[:, :, 0] = path.intercepts - self.y_centre + path.slopes @ self.centre[path.columns]
        np.multiply(path.on(np.arange(len(self.std))), self.unit, out=coefs[:, :, 1:])
        return coefs

    def stds(self, weights: np.ndarray) -> np.ndarray | None:
        """The columns' standard deviations under each row of `weights`, which sum to one.

        None if an outlier dwarfs one of these subsets, whose digits the shared scale would lose.
        """
        means, squares = np.empty((2, len(weights), self.values.shape[0]))
        size = len(means[0]) if self.is_sparse else 1 + _BLOCK_CELLS // weights.shape[1]
        for part in row_blocks(len(means[0]), size):
            block = self.values[part]
            means[:, part], squares[:, part] = weights @ block.T, weights @ (block * block).T
        variances = (squares - means**2)[:, 1:]
        has_cancelled = (variances < 1e-5 * squares[:, 1:]) & (self.std > 0)
        for subset in np.flatnonzero(has_cancelled.any(axis=1)):
            block = self.values[1 + np.flatnonzero(has_cancelled[subset])][:, weights[subset] > 0]
            if abs(block.max(axis=1) - block.min(axis=1)).max() > 0:
                return None
        return np.where(has_cancelled, 0.0, np.sqrt(np.maximum(variances, 0))) * self.std

    def take(self, columns: np.ndarray) -> "ScaledColumns":
        values = self.values[np.append(0, 1 + columns)]
        return replace(self, values=values, centre=self.centre[columns], std=self.std[columns])


def sparse_if_mostly_zeros(X: Any) -> Any:
    if sparse.issparse(X):
        return X
    subsample = X[:: 1 + len(X) // 50]
    return sparse.csr_array(X) if np.count_nonzero(subsample) < subsample.size / 10 else X


def standardise(
    X: Any, rows: np.ndarray, weights: np.ndarray, intercept: bool, n_jobs: int | None
) -> ScaledColumns:
    """Standardise `rows` of X under `weights`, which follow `rows` and sum to one."""
    if sparse.issparse(X):
        return _standardise_sparse(X, rows, weights, intercept)
    n, p = len(rows), X.shape[1]
    values = np.empty((1 + p, n))
    values[0] = 1
    body = values[1:]

    def transpose(part: slice) -> None:
        chosen = rows[part]
        body[:, part] = (X.take(chosen, axis=0) if X.flags.c_contiguous else X[chosen]).T

    def scale(part: slice) -> tuple[np.ndarray, np.ndarray]:
        block = body[part]
        mean = block @ weights
        block -= mean[:, None]
        drift = block @ weights  # what round-off left in the mean
        std = std_of((block * block) @ weights - drift**2, mean)
        if not intercept:
            block += mean[:, None]
        block *= ((std > 0) / unit_of(std))[:, None]
        return mean * intercept, std

    n_jobs = n_jobs if n * p > 4 * _BLOCK_CELLS else 1
    thread_map(transpose, row_blocks(n, max(32, _BLOCK_CELLS // (1 + p))), n_jobs=n_jobs)
    parts = thread_map(scale, row_blocks(max(p, 1), 1 + _BLOCK_CELLS // n), n_jobs=n_jobs)
    centre, std = map(np.concatenate, zip(*parts, strict=True))
    return ScaledColumns(values, centre, std)


def _standardise_sparse(
    X: Any, rows: np.ndarray, weights: np.ndarray, intercept: bool
) -> ScaledColumns:
    matrix = sparse.csc_array(X[rows], dtype=np.float64)
    matrix.sum_duplicates()
    centred = matrix if intercept else matrix.copy()
    shift = centre_full_columns(centred)
    mean = weights @ centred
    std = std_of(weights @ (centred * centred) - mean**2, mean + shift)
    matrix.data *= np.repeat((std > 0) / unit_of(std), np.diff(matrix.indptr))
    values = sparse.vstack([sparse.csr_array(np.ones((1, len(rows)))), matrix.T], format="csr")
    return ScaledColumns(sparse.csr_array(values), shift * intercept, std)
