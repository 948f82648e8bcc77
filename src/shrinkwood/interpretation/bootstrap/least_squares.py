"""Least squares on many resamples at once, from their cross-products."""

import numpy as np

from shrinkwood.interpretation.bootstrap.statistics import OneByOne
from shrinkwood.runtime.parallel.threads import row_blocks

_MOST_PRODUCTS = 2**23
_CACHED_CELLS = 2**16
# In the whole sample's orthonormal basis every eigenvalue is 1; this far below, QR takes over.
_SMALL_EIGENVALUE = 1e-4
_RIDGE = 1e-13  # so that one singular resample does not stop its batch


class LeastSquares:
    """Works in the whole sample's orthonormal basis; `one_by_one` refits singular resamples.

    `rows` holds the weighted coordinates and residual. A resample's cross-products are its counts
    times the rows' pairwise `products`, so a batch takes one matrix product. Solving them gives
    the change in the coefficients, which `contrasts` turn into the values wanted:

        change = argmin sum(c (r - Q b)²) = (Q' C Q)⁻¹ Q' C r,    estimate + contrasts @ change

    where `rows` is [Q, r], n by (p + 1), c holds a resample's n counts, and C = diag(c).
    """

    def __init__(
        self, rows: np.ndarray, contrasts: np.ndarray, estimate: np.ndarray, one_by_one: OneByOne
    ) -> None:
        self.rows, self.contrasts = np.ascontiguousarray(rows), contrasts
        self.estimate, self.one_by_one = estimate, one_by_one
        first, second = np.tril_indices(width := rows.shape[1])
        self.places = np.empty((width, width), np.intp)
        self.places[first, second] = self.places[second, first] = np.arange(len(first))
        self.products = None
        if len(rows) * len(first) <= _MOST_PRODUCTS:
            self.products = np.multiply(rows.T[first[:-1]], rows.T[second[:-1]], order="C")

    def __call__(self, counts: np.ndarray) -> tuple[np.ndarray, str | None]:
        if self.products is not None:
            systems = (self.products @ counts.T).T[:, self.places[:-1]]
        else:
            systems = np.array([self._cross_products(times)[:-1] for times in counts])
        size = systems.shape[1]
        # The solution for an arbitrary right-hand side explodes where a matrix is nearly singular.
        sides = np.stack(np.broadcast_arrays(systems[..., -1], np.cos(np.arange(size))), axis=-1)
        changes, probe = np.linalg.solve(systems[..., :-1] + _RIDGE * np.eye(size), sides).T
        values, reason = self.estimate + (self.contrasts @ changes).T, None
        if (singular := (np.abs(probe) > 1 / _SMALL_EIGENVALUE).any(axis=0)).any():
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
