"""Paths by proximal Newton steps (Lee, Sun and Saunders 2014), several fits advancing together.

Each fit minimises L(b) + lam·P(b), for the `Loss` L and P(b) = Σ (l1·|b| + l2·b²/2). From the
anchor a, with the gradient g (m,) there and a Hessian H (m, m), `active_set` solves the update

    b ← argmin g'(b − a) + (b − a)'H(b − a)/2 + lam·P(b).

The fits are the folds of one table, so their exact gradients (fits, m) are one matrix product.
Hessians are kept until the extra steps that they cause have cost as much as new ones. Each penalty
starts from an extrapolation of the gradient along the path, so that one step is often enough.
"""

import math
from collections import deque

import numpy as np

from shrinkwood.numerics.newton import bfgs_update
from shrinkwood.penalized.solvers.active_set import CholeskyFactors, minimise
from shrinkwood.penalized.solvers.loss import Loss
from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import as_pointer
from shrinkwood.runtime.parallel.threads import raise_if_stopped, thread_map

# The last step, beside the largest coefficient. The error left is about a tenth of it.
TUNING_ONLY, ALONG_PATH, EXACT = 1e-3, 1e-4, 1e-8
_MOST_STEPS = 100
_LONG_STEP, _TRUSTED_MOVE = 0.02, 5.0
# Beside the intercept's curvature: the round-off of a gradient in float32, and the least gradient
# for which that will do. A penalty that takes more than a few steps goes on in float64.
_ROUGH_ERROR, _LEAST_ROUGH_GRADIENT = 3e-8, 3e-5
_MOST_ROUGH_STEPS, _LEAST_ROUGH_CELLS = 8, 25_000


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
    `model_gradient`. `anchor` is the last point at which the true gradient, `anchor_gradient`, was
    accepted.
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
        self.all_fits = np.arange(count)
        self.fit_ids = self.all_fits if fit_ids is None else fit_ids
        self.coef = np.where(l1 < np.inf, start, 0.0)
        self.model_gradient = loss.gradients(self.coef, self.fit_ids)
        is_large = loss.values.size * len(loss.y) > _LEAST_ROUGH_CELLS
        self.may_be_rough = self.is_rough = tolerance > (EXACT if is_large else ALONG_PATH)
        self.anchor, self.anchor_gradient = self.coef.copy(), self.model_gradient.copy()
        self.hessian, self.factors = np.empty((count, m, m)), CholeskyFactors.empty(count, m)
        self.history: deque[tuple[float, np.ndarray, np.ndarray]] = deque(maxlen=3)
        self.extra_steps = np.zeros(count)
        # A Hessian's price in gradients. On few rows, calls cost more than arithmetic.
        self.hessian_cost = 3 + m / 12
        # Rare columns that near separation spoil a Hessian in a few directions at each penalty.
        # Once that shows, a BFGS update is cheaper than a new one, if there are many rows.
        self.may_use_bfgs = tolerance > EXACT and loss.y.shape[1] >= max(2000, 20 * m)
        self.uses_bfgs = False
        # With few rows per coefficient, a fold's curvatures are too unlike those of all rows.
        self.shares_hessians = held_out is not None and loss.y.shape[1] >= 8 * m

    def follow(self, lams: np.ndarray) -> np.ndarray:
        """Solutions as penalties × fits × coefficients, up to the first that does not converge."""
        self._refresh_hessians(self.all_fits, lams[0], together=self.shares_hessians)
        self.curvature = self.hessian[0, 0, 0]
        self.kkt_tolerance = 1e-5 * self.tolerance * self.curvature
        out = np.empty((len(lams), *self.coef.shape))
        for i, lam in enumerate(lams.tolist()):
            raise_if_stopped()
            if not self._solve(lam):
                return out[:i]
            out[i] = self.coef
            if lam > 0:
                self.history.append((math.log(lam), out[i], self.model_gradient.copy()))
        return out

    def _choose_precision(self) -> None:
        least = _LEAST_ROUGH_GRADIENT * self.curvature
        self.is_rough = self.may_be_rough and np.abs(self.model_gradient[0]).max() > least

    def _solve(self, lam: float) -> bool:
        pending = self.all_fits
        self._choose_precision()
        if self.shares_hessians and self.extra_steps.sum() > 2 * self.hessian_cost:
            self._refresh_hessians(pending, lam, together=True)
        correction = self._extrapolate_gradient(lam)
        self.model_gradient += correction
        if not self._minimise(pending, lam):
            return False
        self.model_gradient -= correction

        points = self.coef, self.model_gradient, self.anchor, self.anchor_gradient, self.l2
        least_size = 0.1 if self.may_be_rough else 1e-3
        sizes = self.coef, self.anchor, self.l1, self.l2, least_size
        last = np.full(len(pending), np.inf)
        worst = np.inf if np.isscalar(correction) else 0.0
        for iteration in range(_MOST_STEPS):
            if worst > _LONG_STEP:
                self._limit_steps(pending)
            self.is_rough &= iteration < _MOST_ROUGH_STEPS
            fits = self.fit_ids[pending]
            gradients = self.loss.gradients(self.coef[pending], fits, rough=self.is_rough)
            step_errors = np.empty_like(last)
            if self.uses_bfgs:
                steps = self.coef[pending] - self.anchor[pending]
                secants = np.stack([steps, gradients - self.anchor_gradient[pending]], axis=1)
            _accept_or_shorten(pending, lam, gradients, step_errors, self.factors.size, *points)
            if not self._minimise(pending[step_errors < np.inf], lam):
                return False
            worst = _relative_steps(pending, lam, step_errors, *sizes)
            if worst <= self.tolerance:
                return True
            unconverged = step_errors > self.tolerance
            slow = (step_errors > 0.4 * last)[unconverged]
            pending, last = pending[unconverged], step_errors[unconverged]
            if self.uses_bfgs:
                self._bfgs_update(pending[last < np.inf], secants[unconverged][last < np.inf])
                slow &= iteration >= 3
            elif self.may_use_bfgs and slow.any():
                self.uses_bfgs, self.hessian_cost = True, 3 * self.hessian_cost
            self.extra_steps[pending] += 1 if iteration else 0.25
            stale = slow | (self.extra_steps[pending] > self.hessian_cost)
            if count := int(np.count_nonzero(stale)):
                together = self.shares_hessians and iteration < 3 and count > len(self.coef) / 2
                self._refresh_hessians(pending[stale], lam, together)
        return False

    def _limit_steps(self, fits: np.ndarray) -> None:
        """A trust region: a coefficient moves no row's predictor by over a few units, or else at
        most doubles. A rare column could otherwise land where the loss has no curvature left."""
        if self.loss.family.is_least_squares:
            return
        anchors, reach = self.anchor[fits], np.tile(self.loss.reach, len(self.loss.y))
        steps = self.coef[fits] - anchors
        limits = np.maximum(_TRUSTED_MOVE, reach * np.abs(anchors))
        excess = (reach * np.abs(steps) / limits).max(axis=1)
        if (is_long := excess > 1).any():
            self.coef[fits[is_long]] = anchors[is_long] + steps[is_long] / excess[is_long, None]
            self.factors.size[fits[is_long]] = 0

    def _minimise(self, fits: np.ndarray, lam: float) -> bool:
        model = self.hessian, self.model_gradient, self.coef, self.l1, self.l2
        unused = np.empty((1, self.coef.shape[1]))
        tolerance = max(self.kkt_tolerance, self.is_rough * _ROUGH_ERROR * self.curvature)
        return bool(minimise(fits, np.array([lam]), tolerance, unused, *model, *self.factors))

    def _factor(self, fit: int, lam: float) -> None:
        """Prepare `_minimise` for a new Hessian."""
        self.factors.renew(fit, self.hessian[fit], self.coef[fit], lam * self.l2[fit])

    def _bfgs_update(self, fits: np.ndarray, secants: np.ndarray) -> None:
        """Correct each Hessian by its last step and the gradient's change along it (BFGS)."""
        for fit, (step, change) in zip(fits, secants, strict=True):
            if bfgs_update(self.hessian[fit], step, change, least_ratio=0.01):
                self.factors.size[fit] = 0

    def _refresh_hessians(self, fits: np.ndarray, lam: float, together: bool) -> None:
        """New Hessians: all at the first fit's point, or each at its own."""
        loss = self.loss.rounded if self.is_rough else self.loss
        if together and self.held_out is not None:
            fits = self.all_fits
            self.hessian[:] = loss.hessians_without(self.anchor[0], self.held_out, self.fit_ids)

        def renew(fit: int) -> None:
            if not together:
                self.hessian[fit] = loss.hessian(self.anchor[fit], self.fit_ids[fit])
            self._factor(fit, lam)

        if self.coef.shape[1] > 100:
            thread_map(renew, fits, n_jobs=self.loss.n_jobs)
        else:
            for fit in fits:
                renew(fit)
        self.extra_steps[fits] = 0

    def _extrapolate_gradient(self, lam: float) -> np.ndarray | float:
        """How much the true gradients will differ from the models' at the solutions for `lam`.

        That changes smoothly with log(lam), even where the active set changes, so it is
        extrapolated from the last three solutions.
        """
        if len(self.history) < 3 or lam == 0:
            return 0.0
        (a, coef_a, gradient_a), (b, coef_b, gradient_b), (c, coef_c, gradient_c) = self.history
        x = math.log(lam)
        if not (c - x < 0.5 and c - x < 1.5 * min(a - b, b - c)):
            return 0.0
        first = (x - b) * (x - c) / ((a - b) * (a - c))
        second = (x - a) * (x - c) / ((b - a) * (b - c))
        move = first * (coef_a - coef_c) + second * (coef_b - coef_c)
        change = first * (gradient_a - gradient_c) + second * (gradient_b - gradient_c)
        return change - (self.hessian @ move[:, :, None])[:, :, 0]


@kernel(allocates=False)
def _accept_or_shorten(
    fits: np.ndarray,
    lam: float,
    gradients: np.ndarray,
    step_factors: np.ndarray,
    sizes: np.ndarray,
    coefs: np.ndarray,
    model_gradients: np.ndarray,
    anchors: np.ndarray,
    anchor_gradients: np.ndarray,
    l2: np.ndarray,
) -> None:
    """Compare the true `gradients` at `coefs` with the models', and move the anchors there.

    A step along which the loss curved over twice as much as the model has overshot: it is
    shortened, and its step factor is infinite. Where the loss is the flatter, the next step
    understates the distance left by its entry of `step_factors`.
    """
    m = coefs.shape[1]
    for i in range(len(fits)):
        f, gradient = fits[i], as_pointer(gradients)[i]
        coef, model_gradient = as_pointer(coefs)[f], as_pointer(model_gradients)[f]
        anchor, anchor_gradient = as_pointer(anchors)[f], as_pointer(anchor_gradients)[f]
        actual = expected = 1e-18
        for j in range(m):
            step = coef[j] - anchor[j]
            ridge = lam * as_pointer(l2)[f][j] * step
            actual += (gradient[j] - anchor_gradient[j] + ridge) * step
            expected += (model_gradient[j] - anchor_gradient[j] + ridge) * step
        ratio = actual / expected if expected > 0 else 1.0
        if ratio > 2 or not math.isfinite(actual):
            share = 1 / ratio if 2 < ratio < 3 else 1 / 3
            for j in range(m):
                coef[j] = anchor[j] + share * (coef[j] - anchor[j])
            sizes[f], step_factors[i] = 0, np.inf
        else:
            for j in range(m):
                anchor[j], anchor_gradient[j], model_gradient[j] = coef[j], gradient[j], gradient[j]
            step_factors[i] = 1.0 if ratio > 1 else (1 / ratio if ratio > 0.01 else 100.0)


@kernel(allocates=False)
def _relative_steps(
    fits: np.ndarray,
    lam: float,
    step_errors: np.ndarray,
    coefs: np.ndarray,
    anchors: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    least_size: float,
) -> float:
    """Multiply `step_errors` by each fit's step over its largest coefficient, or `least_size` if
    that is more, and return the worst."""
    worst = 0.0
    for i in range(len(fits)):
        f, longest, largest = fits[i], 1e-300, least_size
        coef, anchor = as_pointer(coefs)[f], as_pointer(anchors)[f]
        for j in range(coefs.shape[1]):
            if abs(coef[j] - anchor[j]) > longest:
                longest = abs(coef[j] - anchor[j])
            if abs(coef[j]) > largest and (
                lam == 0 or as_pointer(l1)[f][j] + as_pointer(l2)[f][j] > 0
            ):
                largest = abs(coef[j])
        step_errors[i] *= longest / largest
        worst = step_errors[i] if step_errors[i] > worst else worst
    return worst
