"""The smooth part of the objective, deviance/(2n), under one or more weightings of the rows."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from shrinkwood.families import Family
from shrinkwood.families.compiled import (
    BLOCK,
    FITS_PER_TILE,
    STRIP,
    Tiled,
    add_gradients,
    differentiate,
    kernel_code,
)
from shrinkwood.runtime.jit.simd import aligned_zeros
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map

_BLOCK_CELLS = 80_000  # a block is read several times, so it should stay in the cache
_TASK_CELLS = 750_000  # less work than this does not pay for waking a thread
_FEW_COLUMNS = 40  # up to which one plain product is quicker than several symmetric ones
_LANE_SUM = np.ones(STRIP, np.float32)
_FLOAT32_DAMPING = 3e-7  # of a Hessian's diagonal, so that round-off leaves it positive definite


@dataclass(frozen=True)
class Loss:
    """`values` is (1 + columns) × rows, `y` is predictors × rows and `weights` is fits × rows.

    Each fit's weights sum to one, and are zero on the rows that it holds out. If the family's
    loss does not sum over rows, they are never cut into blocks or thinned, and the Hessian is made
    of each row's own curvature alone, which costs steps and not accuracy.
    """

    family: Family
    values: Any
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None
    n_jobs: int | None = 1

    def take(self, places: np.ndarray) -> "Loss":
        """The loss as a function of the rows `places` of `values` alone."""
        return replace(self, values=self.values[places])

    def compact(self) -> "Loss":
        """A copy with nothing cached, and dense if it is so small that sparse calls cost more."""
        is_tiny = sparse.issparse(self.values) and math.prod(self.values.shape) <= _BLOCK_CELLS
        return replace(self, values=self.values.toarray() if is_tiny else self.values)

    def _on(self, rows: slice, fit: int) -> "Loss":
        """One fit's terms for some of the rows."""
        if rows == slice(0, self.y.shape[1]) and len(self.weights) == 1:
            return self
        y, weights = self.y[:, rows].copy(), self.weights[fit, None, rows].copy()
        offset = None if self.offset is None else self.offset[rows]
        return Loss(self.family, self.values[:, rows], y, weights, offset)

    def thinned(self, most: int) -> "Loss":
        """The first fit's loss on at most that many evenly spaced rows."""
        step = -(-self.y.shape[1] // most) if self.family.sums_over_rows else 1
        few = self._on(slice(None, None, step) if step > 1 else slice(0, self.y.shape[1]), 0)
        return replace(few, weights=few.weights / few.weights.sum())

    def predictor(self, coef: np.ndarray) -> np.ndarray:
        flat = coef.reshape(-1, coef.shape[-1]).astype(self.values.dtype, copy=False)
        eta = np.ascontiguousarray(flat @ self.values, np.float64).reshape(*coef.shape[:-1], -1)
        return eta if self.offset is None else eta + self.offset

    def derivatives(
        self, eta: np.ndarray, fits: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weighted gradients by row at one or several `eta`, and the rows' curvatures at the last.

        Each is weighted as in the first fit, unless `fits` names others. With a predictor per
        class, the classes' probabilities stand for the curvatures.
        """
        classes, n = self.y.shape
        row_gradients, curvature = eta.reshape(-1, n).copy(), np.empty((classes + 2, n))
        fits = np.zeros(len(row_gradients) // classes, np.intp) if fits is None else fits
        if (code := kernel_code(self.family)) is not None:
            differentiate(code, row_gradients, self.y, self.weights, fits, curvature)
        else:
            for fit_gradients, fit in zip(row_gradients.reshape(-1, classes, n), fits, strict=True):
                fit_gradients[:], curvature[:classes] = self._plain_derivatives(
                    fit_gradients, self.weights[fit]
                )
        return row_gradients.reshape(eta.shape), curvature[:classes]

    def _plain_derivatives(
        self, eta: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """By the family's methods. The solvers shorten a step whose gradients are not finite."""
        if self.family.per_class:
            probabilities = self.family.mean(eta.T).T
            return weights * (probabilities - self.y), probabilities
        with np.errstate(all="ignore"):
            score, curvature = self.family.score_and_curvature(self.y[0], eta[0], weights)
            return -weights * score, curvature

    def mean_curvature(self, eta: np.ndarray) -> float:
        curvature = self.derivatives(eta)[1]
        if self.family.per_class:  # averaged over the K − 1 directions that matter
            curvature = (curvature * (1 - curvature)).sum(axis=0) / (len(curvature) - 1)
        return float(curvature.ravel() @ self.weights[0])

    @cached_property
    def reach(self) -> np.ndarray:
        """The largest absolute value in each row of `values`."""
        if sparse.issparse(self.values):
            return abs(self.values).max(axis=1).toarray().ravel()
        return np.maximum(self.values.max(axis=1), -self.values.min(axis=1))

    @cached_property
    def _row_chunks(self) -> list[slice]:
        """Rows for the threads. A power of two of them shares out evenly on most machines."""
        n, work = self.y.shape[1], self.values.size * len(self.y)
        if not self.family.sums_over_rows:
            return [slice(0, n)]
        count = min(16, 2 ** int(np.log2(max(1, work // _TASK_CELLS))))
        return row_blocks(n, -(-n // (count * BLOCK)) * BLOCK)

    def _summed(self, task: Any, items: list[Any], *shared: Any) -> np.ndarray:
        if len(items) == 1:
            return task(*shared, items[0])
        parts = thread_map(task, items, *shared, n_jobs=self.n_jobs)
        return sum(parts[1:], parts[0])

    @cached_property
    def tiles(self) -> list[Tiled]:
        """The rows as the compiled gradients read them; none where those cannot serve."""
        if sparse.issparse(self.values) or kernel_code(self.family) is None:
            return []
        return thread_map(self._tiled, self._row_chunks, n_jobs=self.n_jobs)

    def _tiled(self, rows: slice) -> Tiled:
        blocks = -(-(rows.stop - rows.start) // BLOCK)

        def cut(array: np.ndarray, size: int, dtype: type = np.float64) -> np.ndarray:
            n_full_tiles, rest = divmod(rows.stop - rows.start, size)
            m, split = len(array), rows.start + n_full_tiles * size
            tiles = aligned_zeros(blocks * BLOCK // size, m, size, dtype=dtype)
            tiles[:n_full_tiles] = (
                array[:, rows.start : split].reshape(m, n_full_tiles, size).swapaxes(0, 1)
            )
            tiles[n_full_tiles : n_full_tiles + 1, :, :rest] = array[:, split : rows.stop]
            return tiles

        offset = np.zeros(rows.stop) if self.offset is None else self.offset
        values = cut(self.values, STRIP, np.float32).reshape(blocks, -1)
        offset = cut(offset[None], BLOCK).reshape(blocks, -1)
        return Tiled(values, cut(self.y, BLOCK), cut(self.weights, BLOCK), offset)

    def gradients(self, coefs: np.ndarray, fits: np.ndarray, *, rough: bool = False) -> np.ndarray:
        """The gradient of each of `fits` at its row of `coefs`, in one pass over the columns.

        A `rough` one may be computed in float32, which is several times quicker.
        """
        count, m = len(fits) * len(self.y), self.values.shape[0]
        flat = coefs.reshape(count, m)
        if not (rough and self.tiles):
            row_gradients = self.derivatives(self.predictor(flat), fits)[0]
            return np.ascontiguousarray(row_gradients @ self.values.T).reshape(coefs.shape)
        padded = np.zeros((count + -count % FITS_PER_TILE, m), np.float32)
        padded[:count, 1:] = flat[:, 1:]
        shared = padded, flat[:, 0].copy(), np.flatnonzero(padded.any(axis=0)), fits
        total = self._summed(self._tile_gradients, self.tiles, *shared)
        gradients = total[: coefs.size].astype(np.float64).reshape(len(fits), -1, m)
        if self.family.per_class:  # they sum to zero, and round-off must not break that tie
            gradients -= gradients.mean(axis=1, keepdims=True)
        return gradients.reshape(coefs.shape)

    def _tile_gradients(
        self,
        coefs: np.ndarray,
        intercepts: np.ndarray,
        in_use: np.ndarray,
        fits: np.ndarray,
        rows: Tiled,
    ) -> np.ndarray:
        rounded = aligned_zeros(len(coefs), BLOCK, dtype=np.float32)
        scratch = rounded, np.empty(rounded.shape), np.empty((len(self.y) + 2, BLOCK))
        totals = np.zeros((len(coefs), coefs.shape[1] * STRIP), np.float32)
        code = kernel_code(self.family)
        add_gradients(code, coefs, intercepts, in_use, fits, *scratch, totals, *rows)
        return totals.reshape(-1, STRIP) @ _LANE_SUM

    @cached_property
    def rounded(self) -> "Loss":
        """With dense columns in float32, for Hessians that only steer the steps."""
        return replace(self, values=self.values.astype(np.float32)) if self.tiles else self

    def hessian(self, coef: np.ndarray, fit: int) -> np.ndarray:
        return self._summed(self._hessian, self._row_chunks, coef, fit)

    def hessians_without(
        self, coef: np.ndarray, held_out: list[slice], fits: np.ndarray
    ) -> np.ndarray:
        """The Hessians of `fits` at one point, for the price of one.

        Fit 0 has all the rows, and each of the others leaves out its slice of `held_out`.
        """
        n_jobs = self.n_jobs if len(self._row_chunks) > 1 else 1
        parts = thread_map(self._hessian, held_out, coef, 0, n_jobs=n_jobs)
        total = sum(parts[1:], parts[0])
        kept = [1 - self.weights[0, rows].sum() for rows in held_out]
        # Hₖ = (H − H of the held-out rows) / the weight that is kept.
        return np.array([(total - parts[k - 1]) / kept[k - 1] if k else total for k in fits])

    def _hessian(self, coef: np.ndarray, fit: int, rows: slice) -> np.ndarray:
        classes, m = len(self.y), self.values.shape[0]
        # diag(p) − pp' is the sum over pairs of classes of pₐp_b(eₐ − e_b)(eₐ − e_b)'.
        a, b = _pairs(classes)
        grams = np.zeros((max(len(a), 1), m, m))
        is_cut = self.family.sums_over_rows and not sparse.issparse(self.values)
        is_stacked = is_cut and m <= _FEW_COLUMNS
        cells_per_row = m * len(grams) if is_stacked else m
        size = max(512, _BLOCK_CELLS // cells_per_row) if is_cut else rows.stop
        for start in range(rows.start, rows.stop, size):
            block = self._on(slice(start, min(start + size, rows.stop)), fit)
            curvature = block.derivatives(block.predictor(coef.reshape(classes, m)))[1]
            weights = block.weights * (curvature[a] * curvature[b] if len(a) else curvature)
            weights = weights.astype(self.values.dtype, copy=False)
            if is_stacked:
                stack = (weights[:, None] * block.values).reshape(-1, weights.shape[1])
                grams += (stack @ block.values.T).reshape(grams.shape)
            else:
                for gram, pair_weights in zip(grams, weights, strict=True):
                    gram += weighted_gram(block.values, pair_weights)
        if self.values.dtype == np.float32:
            grams = (grams + grams.swapaxes(1, 2)) / 2
            grams.reshape(len(grams), -1)[:, :: m + 1] *= 1 + _FLOAT32_DAMPING
        if not len(a):
            return grams[0]
        total, diagonal = np.zeros((classes, m, classes, m)), np.arange(classes)
        total[a, :, b] = total[b, :, a] = -grams
        total[diagonal, :, diagonal] = -total.sum(axis=2)
        return total.reshape(classes * m, -1)


@cache
def _pairs(classes: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(classes, 1)


def weighted_gram(values: Any, weights: np.ndarray) -> np.ndarray:
    scaled = values * np.sqrt(weights)
    gram = scaled @ scaled.T
    return gram if isinstance(gram, np.ndarray) else gram.toarray()
