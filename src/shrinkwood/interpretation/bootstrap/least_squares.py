"""Least squares on many resamples at once, from their cross-products."""

import numpy as np

from shrinkwood.interpretation.bootstrap.statistics import OneByOne
from shrinkwood.runtime.kernels import kernel
from shrinkwood.runtime.threads import row_blocks

_MOST_PRODUCTS = 2**23
_CACHED_CELLS = 2**16
# In the whole sample's orthonormal basis every pivot is 1; this far below, QR takes over.
_SMALL_PIVOT = 1e-4


class LeastSquares:
    """Works in the whole sample's orthonormal basis; `one_by_one` refits singular resamples.

    `rows` holds the weighted coordinates and residual. A resample's cross-products are its counts
    times the rows' pairwise `products`, so a batch takes one matrix product. Solving them gives
    the change in the coefficients, which `contrasts` turn into the values wanted.
    """

    def __init__(
        self, rows: np.ndarray, contrasts: np.ndarray, estimate: np.ndarray, one_by_one: OneByOne
    ) -> None:
        self.rows, self.contrasts = np.ascontiguousarray(rows), contrasts
        self.estimate, self.one_by_one = estimate, one_by_one
        first, second = np.tril_indices(rows.shape[1])
        self.products = None
        if len(rows) * len(first) <= _MOST_PRODUCTS:
            self.products = np.multiply(rows.T[first[:-1]], rows.T[second[:-1]], order="C")

    def __call__(self, counts: np.ndarray) -> tuple[np.ndarray, str | None]:
        if self.products is not None:
            packed = np.ascontiguousarray((self.products @ counts.T).T)
        else:
            lower = np.tril_indices(self.rows.shape[1])
            packed = np.array([self._cross_products(times)[lower][:-1] for times in counts])
        changes = np.empty((len(counts), self.rows.shape[1] - 1))
        _solve_packed(packed, changes)
        values, reason = self.estimate + changes @ self.contrasts.T, None
        if (singular := np.isnan(changes).any(axis=1)).any():
            values[singular], reason = self.one_by_one(counts[singular])
        return values, reason

    def _cross_products(self, times: np.ndarray) -> np.ndarray:
        drawn, width = np.flatnonzero(times > 0), self.rows.shape[1]
        total = np.zeros((width, width))
        for block in row_blocks(len(drawn), max(_CACHED_CELLS // width, 4 * width)):
            rows = self.rows.take(drawn[block], axis=0)
            rows *= np.sqrt(times[drawn[block]])[:, None]
            total += rows.T @ rows
        return total


@kernel(allocates=False, fastmath={"reassoc", "contract"})
def _solve_packed(systems: np.ndarray, solutions: np.ndarray) -> None:
    """Cholesky's method on each row of `systems`, which it overwrites; NaN at a small pivot.

    A row holds the lower triangle of the matrix, line by line, and then the right-hand side.
    """
    size = solutions.shape[1]
    for number in range(len(systems)):
        packed, solution = systems[number], solutions[number]
        for i in range(size + 1):
            line = packed[i * (i + 1) // 2 :]
            for j in range(min(i + 1, size)):
                above, known = packed[j * (j + 1) // 2 :], 0.0
                for k in range(j):
                    known += line[k] * above[k]
                left = line[j] - known
                if j < i:
                    line[j] = left * above[j]
                else:  # the diagonal is kept inverted
                    line[j] = 1 / np.sqrt(left) if left > _SMALL_PIVOT else np.nan
        right = packed[size * (size + 1) // 2 :]
        for i in range(size - 1, -1, -1):
            line = packed[i * (i + 1) // 2 :]
            solution[i] = value = right[i] * line[i]
            for k in range(i):
                right[k] -= value * line[k]
