"""A quadratic loss under a group penalty: sweeps find the blocks in use, and Newton's steps finish.

With the gradient g, and d a bound on the Hessian within a block, a sweep sets each block to

    c ← z · max(0, 1 − lam·l1/‖z‖) / (d + lam·l2),  where z = d·c − g  (Yang and Zou 2015).

Sweeps crawl on correlated blocks. The objective is smooth in the blocks that are not zero, though.
"""

import math

import numpy as np
from scipy import linalg

from shrinkwood.penalized.grouped.penalty import Blocks
from shrinkwood.runtime.jit.kernels import kernel

_MOST_ROUNDS = 300
_RIDGE = 1e-11  # for blocks that are aliased, as a share of the largest curvature


class GroupedQuadratic:
    def __init__(self, hessian: np.ndarray, blocks: Blocks) -> None:
        """`hessian` is in the coefficients; this keeps it in the coordinates of `blocks`."""
        self.blocks, self.to_coordinates = blocks, blocks.expand.T.tocsr()
        self.hessian = np.ascontiguousarray(self.to_coordinates @ (self.to_coordinates @ hessian).T)
        self.bounds = np.empty(len(blocks.l1))
        _gershgorin_bounds(self.hessian, blocks.starts, self.bounds)

    def follow(
        self, coef: np.ndarray, gradient: np.ndarray, lams: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """From `coef`, where the loss has `gradient`: a row for each of `lams` that converges."""
        point, gradient = self.blocks.reduce @ coef, self.to_coordinates @ gradient
        points = []
        for lam in lams.tolist():
            if not self._minimise(point, gradient, lam, tolerance):
                break
            points.append(point.copy())
        return (self.blocks.expand @ np.reshape(points, (len(points), len(point))).T).T

    def _minimise(
        self, point: np.ndarray, gradient: np.ndarray, lam: float, tolerance: float
    ) -> bool:
        blocks = self.blocks
        model = self.hessian, self.bounds, blocks.starts, lam * blocks.l1, lam * blocks.l2
        for _round in range(_MOST_ROUNDS):
            # As many sweeps as cost one step.
            most = 30 + np.count_nonzero(point) // 8
            if _sweep(*model, point, gradient, np.empty_like(point), tolerance, most):
                return True
            if not np.isfinite(gradient).all():
                break
            self._newton_step(point, gradient, lam)
        return False

    def _newton_step(self, point: np.ndarray, gradient: np.ndarray, lam: float) -> None:
        """On the blocks in use, where the Hessian of ‖c‖ is (I − uu')/‖c‖ for u = c/‖c‖."""
        blocks = self.blocks
        block_of = np.arange(len(blocks.l1)).repeat(np.diff(blocks.starts))
        norms = np.sqrt(np.bincount(block_of, point**2))
        used = np.flatnonzero((norms > 0)[block_of])
        of, c, curvature = block_of[used], point[used], self.hessian[np.ix_(used, used)]
        l1_curvature, direction = lam * blocks.l1[of] / norms[of], c / norms[of]
        shrinkage = l1_curvature + lam * blocks.l2[of]
        hessian = curvature - (of == of[:, None]) * np.outer(l1_curvature * direction, direction)
        hessian.flat[:: len(used) + 1] += shrinkage + _RIDGE * self.bounds.max()
        try:
            step = -linalg.cho_solve(linalg.cho_factor(hessian), gradient[used] + shrinkage * c)
        except linalg.LinAlgError:
            return
        # The objective at ever shorter steps, and where each block comes nearest to zero.
        inner_products, squared_steps = np.bincount(of, c * step), np.bincount(of, step**2)
        nearest = -inner_products / np.maximum(squared_steps, 1e-300)
        step_sizes = np.append(0.5 ** np.arange(30), nearest[(nearest > 0) & (nearest < 1)])[
            :, None
        ]
        growth, before = (
            step_sizes * (2 * inner_products + step_sizes * squared_steps),
            norms[: len(inner_products)],
        )
        after = np.sqrt(np.maximum(before**2 + growth, 0))
        penalty = (growth / np.maximum(after + before, 1e-300)) @ blocks.l1[: len(inner_products)]
        penalty += growth @ blocks.l2[: len(inner_products)] / 2
        step_sizes = step_sizes[:, 0]
        change = step_sizes * (gradient[used] @ step + step_sizes * (step @ curvature @ step) / 2)
        change += lam * penalty
        if change.min() < 0:
            step *= step_sizes[change.argmin()]
            point[used] += step
            gradient += step @ self.hessian[used]


@kernel(allocates=False)
def _gershgorin_bounds(hessian: np.ndarray, starts: np.ndarray, bounds: np.ndarray) -> None:
    for k in range(len(bounds)):
        bounds[k] = 1e-300
        for i in range(starts[k], starts[k + 1]):
            total = 0.0
            for j in range(starts[k], starts[k + 1]):
                total += abs(hessian[i, j])
            bounds[k] = total if total > bounds[k] else bounds[k]


@kernel(allocates=False)
def _sweep(
    hessian: np.ndarray,
    bounds: np.ndarray,
    starts: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    point: np.ndarray,
    gradient: np.ndarray,
    target: np.ndarray,
    tolerance: float,
    most: int,
) -> bool:
    """Whether some sweep moved no gradient within a block by more than `tolerance`."""
    for _ in range(most):
        largest = 0.0
        for k in range(len(bounds)):
            squares = 0.0
            for i in range(starts[k], starts[k + 1]):
                target[i] = bounds[k] * point[i] - gradient[i]
                squares += target[i] ** 2
            norm = math.sqrt(squares)
            # The margin keeps a copy of a block in use from entering on round-off.
            share = (1 - l1[k] / norm) / (bounds[k] + l2[k]) if norm > l1[k] * (1 + 1e-12) else 0.0
            for i in range(starts[k], starts[k + 1]):
                move = share * target[i] - point[i]
                if move != 0:
                    point[i], row = share * target[i], hessian[i]
                    for j in range(len(gradient)):
                        gradient[j] += move * row[j]
                    if not abs(move) * bounds[k] <= largest:
                        largest = abs(move) * bounds[k]
        if largest <= tolerance:
            return True
    return False
