"""The smooth part of the objective, deviance/(2n), for one or several weightings of the same rows."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from shrinkwood.core.threads import row_blocks, thread_map
from shrinkwood.penalized.likelihood import MULTINOMIAL, differentiate

_BLOCK_CELLS = 50_000  # a block is read twice, so it should stay in the cache
_TASK_CELLS = 300_000  # less work than this does not pay for waking a thread


@dataclass(frozen=True)
class Loss:
    """`values` is (1 + columns) × rows, `y` is predictors × rows and `weights` is fits × rows.

    Each fit's weights sum to one, and are zero on the rows that it holds out.
    """

    family: int
    values: Any
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None
    n_jobs: int | None = 1

    def take(self, places: np.ndarray) -> "Loss":
        """The loss of one fit as a function of the rows `places` of `values` alone."""
        return Loss(self.family, self.values[places], self.y, self.weights, self.offset)

    def predictor(self, coef: np.ndarray) -> np.ndarray:
        flat = coef.reshape(-1, coef.shape[-1])
        eta = np.ascontiguousarray(flat @ self.values).reshape(*coef.shape[:-1], -1)
        return eta if self.offset is None else eta + self.offset

    def derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first fit's weighted slopes at each of the predictors `eta`, and the last's curvatures."""
        slopes, curvature = eta.reshape(-1, *self.y.shape).copy(), np.empty_like(self.y)
        weights = self.weights[:1].repeat(len(slopes), axis=0)
        differentiate(self.family, slopes, self.y, weights, curvature)
        return slopes.reshape(eta.shape), curvature

    def mean_curvature(self, eta: np.ndarray) -> float:
        curvature = self.derivatives(eta)[1]
        if self.family == MULTINOMIAL:  # averaged over the K − 1 directions that matter
            curvature = (curvature * (1 - curvature)).sum(axis=0) / (len(curvature) - 1)
        return float(curvature.ravel() @ self.weights[0])

    def thinned(self, most: int) -> "Loss":
        """The same loss on at most that many evenly spaced rows."""
        rows = slice(None, None, -(-self.y.shape[1] // most))
        weights = self.weights[:, rows] / self.weights[:, rows].sum(axis=1, keepdims=True)
        offset = None if self.offset is None else self.offset[rows]
        return Loss(self.family, self.values[:, rows], self.y[:, rows].copy(), weights, offset)

    def _cut(self, rows: slice) -> "list[Loss]":
        is_sparse = sparse.issparse(self.values)
        size = len(self.y[0]) if is_sparse else max(256, _BLOCK_CELLS // len(self.values) // 8 * 8)
        blocks = []
        for start in range(rows.start, rows.stop, size):
            part = slice(start, min(start + size, rows.stop))
            y, weights = self.y[:, part].copy(), self.weights[:, part].copy()
            offset = None if self.offset is None else self.offset[part]
            blocks.append(Loss(self.family, self.values[:, part], y, weights, offset))
        return blocks

    @cached_property
    def blocks(self) -> "list[Loss]":
        return self._cut(slice(0, self.y.shape[1]))

    @cached_property
    def _tasks(self) -> "list[list[Loss]]":
        # A power of two shares out evenly, and does not depend on the number of threads.
        count = min(16, 2 ** int(np.log2(max(1, self.values.size // _TASK_CELLS))))
        size = -(-len(self.blocks) // count)
        return [self.blocks[part] for part in row_blocks(len(self.blocks), size)]

    def gradients(self, coefs: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """The gradient of each of `fits` at its row of `coefs`, in one pass over the columns."""
        flat = coefs.reshape(-1, self.values.shape[0])
        if len(self._tasks) == 1:
            return _gradients(flat, fits, self.blocks).reshape(coefs.shape)
        parts = thread_map(_gradients, self._tasks, flat, fits, n_jobs=self.n_jobs)
        return sum(parts[1:], parts[0]).reshape(coefs.shape)

    def hessian(self, coef: np.ndarray, fit: int) -> np.ndarray:
        coef = coef.reshape(len(self.y), -1)
        if len(self._tasks) == 1:
            return _hessian(coef, fit, self.blocks)
        parts = thread_map(_hessian, self._tasks, coef, fit, n_jobs=self.n_jobs)
        return sum(parts[1:], parts[0])

    def hessians_without(self, coef: np.ndarray, held_out: list[slice]) -> list[np.ndarray]:
        """Every fit's Hessian at one point, for the price of one.

        The first fit has all the rows, and each of the others leaves out a slice of `held_out`.
        """
        coef = coef.reshape(len(self.y), -1)
        n_jobs = self.n_jobs if len(self._tasks) > 1 else 1
        parts = thread_map(_hessian, map(self._cut, held_out), coef, 0, n_jobs=n_jobs)
        total = sum(parts[1:], parts[0])
        kept = [1 - self.weights[0, rows].sum() for rows in held_out]
        return [total, *((total - part) / share for part, share in zip(parts, kept, strict=True))]


def _gradients(coefs: np.ndarray, fits: np.ndarray, blocks: list[Loss]) -> np.ndarray:
    total = np.zeros_like(coefs)
    for block in blocks:
        eta = block.predictor(coefs)
        weights = block.weights if len(fits) == len(block.weights) else block.weights[fits]
        slopes = eta.reshape(len(fits), *block.y.shape)
        differentiate(block.family, slopes, block.y, weights, np.empty_like(block.y))
        total += eta @ block.values.T
    return total


def _hessian(coef: np.ndarray, fit: int, blocks: list[Loss]) -> np.ndarray:
    classes, m = coef.shape
    total = np.zeros((classes, m, classes, m))
    for block in blocks:
        curvature = block.derivatives(block.predictor(coef))[1]
        if block.family != MULTINOMIAL:
            total[0, :, 0] += weighted_gram(block.values, block.weights[fit] * curvature[0])
            continue
        # diag(p) − pp' is the sum over pairs of classes of pₐp_b(eₐ − e_b)(eₐ − e_b)'.
        for a, b in combinations(range(classes), 2):
            pair = weighted_gram(block.values, block.weights[fit] * curvature[a] * curvature[b])
            total[a, :, a] += pair
            total[b, :, b] += pair
            total[a, :, b] -= pair
            total[b, :, a] -= pair
    return total.reshape(classes * m, -1)


def weighted_gram(values: Any, weights: np.ndarray) -> np.ndarray:
    scaled = values * np.sqrt(weights)
    gram = scaled @ scaled.T
    return gram if isinstance(gram, np.ndarray) else gram.toarray()
