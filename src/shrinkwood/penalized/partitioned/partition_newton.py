"""Proximal Newton steps for a whole path at once, where each reading of the rows is costly.

Each update is that of `solvers.newton`, for a gradient g (m,) and a Hessian H (m, m) at a:

    b ← argmin g'(b − a) + (b − a)'H(b − a)/2 + Σ (l1·|b| + l2·b²/2).

In memory the penalties are solved in turn, which would take hundreds of passes. Here every pair
of a penalty and a fit is a point, and one pass gives the exact gradient of them all. Hessians are
taken at a few of the points and interpolated, which costs steps and not accuracy. Each step is
solved by `gram_path`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from shrinkwood.numerics.newton import bfgs_update
from shrinkwood.penalized.partitioned.partition_loss import PartitionDerivatives, PartitionLoss
from shrinkwood.penalized.solvers.gaussian import gram_path

_MOST_BEFORE_FOLDS, _CHECKPOINTS = 8, (0, 6, 10, 15, 25, 60)
_FEWEST_ANCHORS, _USUAL_ANCHORS, _MOST_ANCHORS = 3, 8, 128
_HESSIAN_CELLS = 4_000_000  # in what one partition sends
_LEADING = 25  # penalties not yet solved, among which the anchors lie: the others may not matter
_NEAR = 1e-2  # a step after which the whole table's solution can start those of the folds


@dataclass
class PathPoint:
    """One fit at one penalty, which `l1` and `l2` include.

    `coef` is to be evaluated next. It was proposed from `base`, whose gradient is `base_gradient`,
    by a model with `model_curvature` along the step. With `is_guess`, that gradient came from the
    whole table's columns, which may differ a little from a fold's.
    """

    fit: int
    coef: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    base: np.ndarray | None = None
    base_gradient: np.ndarray = field(default_factory=lambda: np.empty(0))
    parts: np.ndarray = field(default_factory=lambda: np.empty(0))
    model_curvature: float = 0.0
    step_error: float = np.inf
    is_guess: bool = False

    def curvature_ratio(self, gradient: np.ndarray) -> float:
        """How much more the loss curved along the last step than its model did."""
        if self.base is None:
            return 1.0
        step = self.coef - self.base
        ridge = self.l2 @ step**2 + 1e-18
        return float(
            ((gradient - self.base_gradient) @ step + ridge) / (self.model_curvature + ridge)
        )

    def overshoot(self, gradient: np.ndarray) -> float:
        """The length of the last step, over that at which the objective seems to stop falling."""
        if self.base is None:
            return 1.0
        step, is_allowed = self.coef - self.base, self.l1 < np.inf
        rise = self.l1[is_allowed] @ (np.abs(self.coef) - np.abs(self.base))[is_allowed]
        fall = max(-(self.base_gradient + self.l2 * self.base) @ step - rise, 0.0) + 1e-18
        with np.errstate(all="ignore"):
            ratio = ((gradient - self.base_gradient) @ step + self.l2 @ step**2) / fall
        return float(ratio) if np.isfinite(ratio) else np.inf

    def shorten(self, ratio: float) -> None:
        assert self.base is not None
        if self.is_guess:
            self.coef, self.base, self.is_guess = self.base, None, False
            return
        share = max(1 / ratio, 0.1)
        self.coef = self.base + share * (self.coef - self.base)
        self.model_curvature, self.step_error = self.model_curvature * share**2, np.inf

    def step(self, gradient: np.ndarray, hessian: np.ndarray, step_factor: float = 1.0) -> None:
        """Move to the minimum of the quadratic model. A `step_error` of NaN is a failure."""
        current, target = self.coef, hessian @ self.coef - gradient
        tolerance = 1e-13 * hessian[0, 0]
        solutions = gram_path(hessian, target, current, self.l1, self.l2, np.ones(1), tolerance)
        if not len(solutions):
            self.step_error = np.nan
            return
        self.base, self.base_gradient, self.coef, self.is_guess = (
            current,
            gradient,
            solutions[0],
            False,
        )
        step, is_penalised = self.coef - current, (self.l1 + self.l2 > 0) & (self.l1 < np.inf)
        sizes = np.abs(self.coef[is_penalised] if is_penalised.any() else self.coef)
        self.model_curvature = step @ hessian @ step
        self.step_error = step_factor * np.abs(step).max() / max(sizes.max(), 1e-3)


class PartitionNewton:
    """`hessians` are by fold, at each of the `anchors`."""

    def __init__(self, loss: PartitionLoss) -> None:
        self.loss = loss
        m = 1 + len(loss.codings[0].design.names)
        self.anchors, self.hessians = np.empty((0, m)), np.empty((loss.folds.count, 0, m, m))
        self._last_single_point: tuple[int, np.ndarray, PartitionDerivatives] | None = None

    def solve(
        self,
        points: list[list[PathPoint]],
        tolerance: float,
        may_stop: Callable[[], bool] | None = None,
    ) -> bool:
        """`points` are by fit and penalty. Any fit after the first starts from where that ends.

        While some have not converged, it asks now and then if it `may_stop`, and says if it did.
        """
        first, *others = points
        for iteration in range(_MOST_BEFORE_FOLDS if others else 0):
            is_mostly_near = np.median([point.step_error for point in first]) <= _NEAR
            self._descend(first, _NEAR, range(iteration, iteration + 1))
            if is_mostly_near:
                break
        for fold_points in others:
            for point, full_point in zip(fold_points, first, strict=True):
                if full_point.base is None:
                    point.step_error = np.nan
                    continue
                gradient = np.delete(full_point.parts, point.fit - 1, axis=0).sum(axis=0)
                point.coef = full_point.base
                point.step(gradient / self.loss.weights[point.fit], self.hessian(point))
                point.is_guess, point.step_error = True, point.step_error + np.inf
        every = [point for at_penalty in zip(*points, strict=True) for point in at_penalty]
        for start, stop in pairwise(_CHECKPOINTS):
            self._descend(every, tolerance, range(start, stop))
            if may_stop and any(point.step_error > tolerance for point in every) and may_stop():
                return True
        return False

    def _descend(self, points: list[PathPoint], tolerance: float, iterations: range) -> None:
        for iteration in iterations:
            if not (points := [point for point in points if point.step_error > tolerance]):
                return
            fits, coefs = np.array([p.fit for p in points]), np.array([p.coef for p in points])
            # Points that are slow to converge, as near separation, get Hessians of their own.
            room = _HESSIAN_CELLS // (self.loss.folds.count * coefs.shape[1] ** 2)
            most = np.clip(room, _FEWEST_ANCHORS, _MOST_ANCHORS)
            count = min(_USUAL_ANCHORS * 2 ** max(0, iteration - 4), most)
            chosen = _farthest_points(coefs[: _LEADING * len(self.loss.codings)], count)
            derivatives = self.derivatives(fits, coefs, chosen)
            gradients = derivatives.gradients / self.loss.weights[fits, None]
            ratios = np.array(list(map(PathPoint.overshoot, points, gradients)))
            is_accepted = ratios[chosen] <= 2
            self._keep(coefs[chosen[is_accepted]], derivatives.hessians[:, is_accepted])
            parts = iter(derivatives.parts.swapaxes(0, 1))
            for point, gradient, ratio in zip(points, gradients, ratios, strict=True):
                fold_gradients = point.parts if point.fit else next(parts)
                if ratio > 2:
                    point.shorten(ratio)
                    continue
                # Where the loss is flatter than its model, a step understates the distance left.
                point.parts, step_factor = (
                    fold_gradients,
                    1 / np.clip(point.curvature_ratio(gradient), 0.01, 1),
                )
                point.step(gradient, self._bfgs_hessian(point, gradient), step_factor)

    def _keep(self, anchors: np.ndarray, hessians: np.ndarray) -> None:
        """These, and a few older ones far from them, for the points that have converged."""
        count = len(anchors)
        anchors = np.concatenate([anchors, self.anchors])
        kept = _farthest_points(anchors, count + _USUAL_ANCHORS, count or 1)
        self.anchors = anchors[kept]
        self.hessians = np.concatenate([hessians, self.hessians], axis=1)[:, kept]
        self.totals = self.hessians.sum(axis=0)

    def derivatives(
        self, fits: np.ndarray, coefs: np.ndarray, chosen: np.ndarray
    ) -> PartitionDerivatives:
        """With Hessians at the `chosen` points. A path starts with all of them in one place,
        which has often just been evaluated."""
        fit, coef = int(fits[0]), coefs[0]
        if (fits != fit).any() or (coefs != coef).any():
            return self.loss.derivatives(fits, coefs, coefs[chosen])
        last = self._last_single_point
        if last is None or last[0] != fit or not np.allclose(last[1], coef, 0, 1e-12):
            derivatives = self.loss.derivatives(fits[:1], coefs[:1], coefs[:1])
            last = self._last_single_point = fit, coef, derivatives
        gradients, parts, hessians = last[2]
        return PartitionDerivatives(
            gradients.repeat(len(fits), 0), parts.repeat(len(fits), 1), hessians
        )

    def hessian(self, point: PathPoint) -> np.ndarray:
        """On the line between the two nearest anchors."""
        near = np.argsort(np.linalg.norm(self.anchors - point.coef, axis=1))[:2]
        first, last = self.anchors[near[0]], self.anchors[near[-1]]
        segment = last - first
        share = np.clip((point.coef - first) @ segment / (segment @ segment or 1.0), 0, 1)
        ends = self.totals[near]
        if point.fit:
            ends -= self.hessians[point.fit - 1, near]
        return ((1 - share) * ends[0] + share * ends[-1]) / self.loss.weights[point.fit]

    def _bfgs_hessian(self, point: PathPoint, gradient: np.ndarray) -> np.ndarray:
        """After a step shorter than the way to any anchor, BFGS's update from the gradients."""
        hessian = self.hessian(point)
        if point.base is None or point.is_guess:
            return hessian
        step, change = point.coef - point.base, gradient - point.base_gradient
        is_local = np.linalg.norm(step) < np.linalg.norm(self.anchors - point.coef, axis=1).min()
        if is_local:
            bfgs_update(hessian, step, change, least_ratio=0.1)
        return hessian


def _farthest_points(coefs: np.ndarray, count: int, given: int = 1) -> np.ndarray:
    """The first `given` points, then each time the farthest from those chosen (Gonzalez 1985)."""
    chosen: list[int] = []
    distances = np.full(len(coefs), np.inf)
    while len(chosen) < given or (len(chosen) < count and distances.max() > 0):
        chosen.append(len(chosen) if len(chosen) < given else int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(coefs - coefs[chosen[-1]], axis=1))
    return np.array(chosen)
