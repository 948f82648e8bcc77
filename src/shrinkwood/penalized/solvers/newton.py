"""Paths by proximal Newton steps (Lee, Sun and Saunders 2014), several fits advancing together.

The fits are the folds of one table, so their exact gradients are one matrix product. Hessians are
kept until the extra steps that they cause have cost as much as new ones. Each penalty starts from
a prediction of the true gradient along the path, so that one step is often enough.
"""

import math
from collections import deque

import numpy as np

from shrinkwood.penalized.solvers.active_set import Factors, minimise
from shrinkwood.penalized.solvers.loss import Loss
from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import as_pointer
from shrinkwood.runtime.parallel.threads import raise_if_stopped, thread_map

# The last step, beside the largest coefficient. The error left is about a tenth of it.
ALONG_PATH, EXACT = 1e-4, 1e-8
_MOST_STEPS = 100


def pinned(l1: np.ndarray, l2: np.ndarray, coef: np.ndarray) -> tuple[np.ndarray, ...]:
    """Adding the same to every class changes nothing, so the first's free coefficients become 0."""
    if len(coef) == 1:
        return l1, l2, coef
    free, l1 = (l1[0] == 0) & (l2[0] == 0), l1.copy()
    l1[0, free] = np.inf
    return l1, l2, coef - coef[0] * free


class Newton:
    """`l1`, `l2` and `start` have a row per fit, which `fit_ids` numbers among those of the loss.

    `held_out` lets fits share the work of their Hessians, as in `Loss.hessians_without`.

    Each fit has a quadratic model of its loss, whose minimum is `coef` and whose gradient there is
    `slope`. `anchor` is the last point at which the true gradient, `anchor_slope`, was accepted.
    """

    def __init__(
        self,
        loss: Loss,
        l1: np.ndarray,
        l2: np.ndarray,
        start: np.ndarray,
        tolerance: float,
        held_out: list[slice] | None = None,
        fit_ids: np.ndarray | None = None,
    ) -> None:
        count, m = start.shape
        self.loss, self.l1, self.l2 = loss, l1, l2
        self.tolerance, self.held_out = tolerance, held_out
        self.everyone = np.arange(count)
        self.fit_ids = self.everyone if fit_ids is None else fit_ids
        self.coef = np.where(l1 < np.inf, start, 0.0)
        self.slope = loss.gradients(self.coef, self.fit_ids)
        self.anchor, self.anchor_slope = self.coef.copy(), self.slope.copy()
        self.hessian, self.factors = np.empty((count, m, m)), Factors.empty(count, m)
        self.history: deque[tuple[float, np.ndarray, np.ndarray]] = deque(maxlen=3)
        self.wasted = np.zeros(count)
        # A Hessian's price in gradients. On few rows, calls cost more than arithmetic.
        self.price = 3 + m / 12
        # Rare columns that near separation spoil a Hessian in a few directions at each penalty.
        # Once that shows, mending it is cheaper than a new one, if there are many rows.
        self.may_learn = tolerance > EXACT and loss.y.shape[1] >= max(2000, 40 * m)
        self.learns = False
        # With few rows per coefficient, a fold's curvatures are too unlike those of the whole.
        self.shares = held_out is not None and loss.y.shape[1] >= 8 * m

    def follow(self, lams: np.ndarray) -> np.ndarray:
        """Solutions as penalties × fits × coefficients, up to the first that does not converge."""
        self._renew(self.everyone, lams[0], together=self.shares)
        self.least_gradient = 1e-5 * self.tolerance * self.hessian[0, 0, 0]
        out = np.empty((len(lams), *self.coef.shape))
        for i, lam in enumerate(lams.tolist()):
            raise_if_stopped()
            if not self._solve(lam):
                return out[:i]
            out[i] = self.coef
            if lam > 0:
                self.history.append((math.log(lam), out[i], self.slope.copy()))
        return out

    def _solve(self, lam: float) -> bool:
        pending = self.everyone
        if self.shares and self.wasted.sum() > 2 * self.price:
            self._renew(pending, lam, together=True)
        steer = self._steer(lam)
        self.slope += steer
        if not self._minimise(pending, lam):
            return False
        self.slope -= steer

        points = self.coef, self.slope, self.anchor, self.anchor_slope, self.l2
        last = np.full(len(pending), np.inf)
        for turn in range(_MOST_STEPS):
            gradients = self.loss.gradients(self.coef[pending], self.fit_ids[pending])
            errors = np.empty_like(last)
            if self.learns:
                steps = self.coef[pending] - self.anchor[pending]
                secants = np.stack([steps, gradients - self.anchor_slope[pending]], axis=1)
            _judge_steps(pending, lam, gradients, errors, self.factors.size, *points)
            if not self._minimise(pending[errors < np.inf], lam):
                return False
            if (
                _measure_steps(pending, lam, errors, self.coef, self.anchor, self.l1, self.l2)
                <= self.tolerance
            ):
                return True
            unsettled = errors > self.tolerance
            slow = (errors > 0.4 * last)[unsettled]
            pending, last = pending[unsettled], errors[unsettled]
            if self.learns:
                self._learn(pending[last < np.inf], secants[unsettled][last < np.inf])
                slow &= turn >= 3
            elif self.may_learn and slow.any():
                self.learns, self.price = True, 3 * self.price
            self.wasted[pending] += 1 if turn else 0.25
            stale = slow | (self.wasted[pending] > self.price)
            if count := int(np.count_nonzero(stale)):
                together = self.shares and turn < 3 and count > len(self.coef) / 2
                self._renew(pending[stale], lam, together)
        return False

    def _minimise(self, fits: np.ndarray, lam: float) -> bool:
        model = self.hessian, self.slope, self.coef, self.l1, self.l2
        unused = np.empty((1, self.coef.shape[1]))
        return bool(
            minimise(fits, np.array([lam]), self.least_gradient, unused, *model, *self.factors)
        )

    def _learn(self, fits: np.ndarray, secants: np.ndarray) -> None:
        """Correct each Hessian by its last step and the gradient's change along it (BFGS)."""
        for fit, (step, change) in zip(fits, secants, strict=True):
            expected = self.hessian[fit] @ step
            if change @ step > 0.01 * (expected @ step) > 0:
                pair = np.stack([change, expected])
                self.hessian[fit] += pair.T * ([1, -1] / (pair @ step)) @ pair
                self.factors.size[fit] = 0

    def _renew(self, fits: np.ndarray, lam: float, together: bool) -> None:
        """New Hessians: all at the first fit's point, or each at its own."""
        if together and self.held_out is not None:
            fits = self.everyone
            self.hessian[:] = self.loss.hessians_without(
                self.anchor[0], self.held_out, self.fit_ids
            )

        def renew(fit: int) -> None:
            if not together:
                self.hessian[fit] = self.loss.hessian(self.anchor[fit], self.fit_ids[fit])
            self.factors.renew(fit, self.hessian[fit], self.coef[fit], lam * self.l2[fit])

        if self.coef.shape[1] > 100:
            thread_map(renew, fits, n_jobs=self.loss.n_jobs)
        else:
            for fit in fits:
                renew(fit)
        self.wasted[fits] = 0

    def _steer(self, lam: float) -> np.ndarray | float:
        """How much the true gradients will differ from the models' at the solutions for `lam`.

        That changes smoothly with log(lam), even where the coefficients turn a corner, so it is
        extrapolated from the last three solutions.
        """
        if len(self.history) < 3 or lam == 0:
            return 0.0
        (a, coef_a, slope_a), (b, coef_b, slope_b), (c, coef_c, slope_c) = self.history
        x = math.log(lam)
        if not (c - x < 0.5 and c - x < 1.5 * min(a - b, b - c)):
            return 0.0
        first = (x - b) * (x - c) / ((a - b) * (a - c))
        second = (x - a) * (x - c) / ((b - a) * (b - c))
        move = first * (coef_a - coef_c) + second * (coef_b - coef_c)
        change = first * (slope_a - slope_c) + second * (slope_b - slope_c)
        return change - (self.hessian @ move[:, :, None])[:, :, 0]


@kernel(allocates=False)
def _judge_steps(
    fits: np.ndarray,
    lam: float,
    gradients: np.ndarray,
    doubts: np.ndarray,
    sizes: np.ndarray,
    coefs: np.ndarray,
    slopes: np.ndarray,
    anchors: np.ndarray,
    anchor_slopes: np.ndarray,
    l2: np.ndarray,
) -> None:
    """Compare the true `gradients` at `coefs` with the models', and move the anchors there.

    A step along which the loss curved over twice as much as the model has overshot: it is
    shortened, and its doubt is infinite. Where the loss is the flatter, the next step understates
    the distance left by the factor `doubts`.
    """
    m = coefs.shape[1]
    for i in range(len(fits)):
        f, gradient = fits[i], as_pointer(gradients)[i]
        coef, slope = as_pointer(coefs)[f], as_pointer(slopes)[f]
        anchor, anchor_slope = as_pointer(anchors)[f], as_pointer(anchor_slopes)[f]
        actual = expected = 1e-18
        for j in range(m):
            step = coef[j] - anchor[j]
            ridge = lam * as_pointer(l2)[f][j] * step
            actual += (gradient[j] - anchor_slope[j] + ridge) * step
            expected += (slope[j] - anchor_slope[j] + ridge) * step
        ratio = actual / expected if expected > 0 else 1.0
        if ratio > 2 or not math.isfinite(actual):
            share = 1 / ratio if 2 < ratio < 10 else 0.1
            for j in range(m):
                coef[j] = anchor[j] + share * (coef[j] - anchor[j])
            sizes[f], doubts[i] = 0, np.inf
        else:
            for j in range(m):
                anchor[j], anchor_slope[j], slope[j] = coef[j], gradient[j], gradient[j]
            doubts[i] = 1.0 if ratio > 1 else (1 / ratio if ratio > 0.01 else 100.0)


@kernel(allocates=False)
def _measure_steps(
    fits: np.ndarray,
    lam: float,
    errors: np.ndarray,
    coefs: np.ndarray,
    anchors: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
) -> float:
    """Multiply `errors` by each fit's step over its largest coefficient, and return the worst."""
    worst = 0.0
    for i in range(len(fits)):
        f, longest, largest = fits[i], 1e-300, 1e-3
        coef, anchor = as_pointer(coefs)[f], as_pointer(anchors)[f]
        for j in range(coefs.shape[1]):
            if abs(coef[j] - anchor[j]) > longest:
                longest = abs(coef[j] - anchor[j])
            if abs(coef[j]) > largest and (
                lam == 0 or as_pointer(l1)[f][j] + as_pointer(l2)[f][j] > 0
            ):
                largest = abs(coef[j])
        errors[i] *= longest / largest
        worst = errors[i] if errors[i] > worst else worst
    return worst
