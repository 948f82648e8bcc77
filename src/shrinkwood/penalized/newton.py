"""Paths by proximal Newton steps (Lee, Sun and Saunders 2014), several fits advancing together.

The fits are the folds of one table, so their exact gradients are one matrix product. Hessians are
kept until the extra steps that they cause have cost as much as new ones. Each penalty starts from
a prediction of the true gradient along the path, so that one step is often enough.
"""

from collections import deque

import numpy as np

from shrinkwood.core.threads import raise_if_stopped, thread_map
from shrinkwood.penalized.active_set import Factors, Iterates, newton_steps
from shrinkwood.penalized.loss import Loss

# The last step, beside the largest coefficient. The error left is about a tenth of it.
ALONG_PATH, EXACT = 1e-4, 1e-8
_MOST_STEPS = 100


class Newton:
    """`l1`, `l2` and `start` have a row per fit. See `Loss.hessians_without` for `held_out`."""

    def __init__(
        self,
        loss: Loss,
        l1: np.ndarray,
        l2: np.ndarray,
        start: np.ndarray,
        tolerance: float,
        held_out: list[slice] | None = None,
    ) -> None:
        count, m = start.shape
        self.loss, self.tolerance, self.held_out = loss, tolerance, held_out
        self.everyone = np.arange(count)
        coef = np.where(l1 < np.inf, start, 0.0)
        slope = loss.gradients(coef, self.everyone)
        hessian, expected = np.empty((count, m, m)), np.zeros(count)
        self.state = Iterates(hessian, l1, l2, coef, slope, coef.copy(), slope.copy(), expected)
        self.factors = Factors.empty(count, m)
        self.history: deque[tuple[float, np.ndarray, np.ndarray]] = deque(maxlen=3)
        self.wasted = np.zeros(count)
        # A Hessian's price in gradients. On few rows, calls cost more than arithmetic.
        self.price = 3 + m / 12
        # With few rows per coefficient, a fold's curvatures are too unlike those of the whole.
        self.shares = held_out is not None and loss.y.shape[1] >= 8 * m

    def follow(self, lams: np.ndarray) -> np.ndarray:
        """Solutions as penalties × fits × coefficients, up to the first that does not converge."""
        self._renew(self.everyone, lams[0], together=self.shares)
        self.least_gradient = 1e-5 * self.tolerance * self.state.hessian[0, 0, 0]
        out = np.empty((len(lams), *self.state.coef.shape))
        for i, lam in enumerate(lams):
            raise_if_stopped()
            if not self._solve(lam):
                return out[:i]
            out[i] = self.state.coef
            if lam > 0:
                self.history.append((np.log(lam), out[i], self.state.slope.copy()))
        return out

    def _solve(self, lam: float) -> bool:
        pending, coef = self.everyone, self.state.coef
        if self.shares and self.wasted.sum() > 2 * self.price:
            self._renew(pending, lam, together=True)
        self._step(pending, self._predicted_gradients(lam), False, lam)
        last = np.full(len(pending), np.inf)
        for turn in range(_MOST_STEPS):
            errors = self._step(pending, self.loss.gradients(coef[pending], pending), True, lam)
            unsettled = ~(errors <= self.tolerance)
            if not unsettled.any():
                return True
            if np.isnan(errors).any():
                return False
            slow = (errors > 0.4 * last)[unsettled]
            pending, last = pending[unsettled], errors[unsettled]
            self.wasted[pending] += 1 if turn else 0.25
            stale = slow | (self.wasted[pending] > self.price)
            if stale.any():
                together = self.shares and turn < 3 and stale.sum() > len(coef) / 2
                self._renew(pending[stale], lam, together)
        return False

    def _step(
        self, fits: np.ndarray, gradients: np.ndarray, measured: bool, lam: float
    ) -> np.ndarray:
        errors = np.empty(len(fits))
        least = self.least_gradient
        newton_steps(self.state, self.factors, fits, gradients, measured, lam, least, errors)
        return errors

    def _renew(self, fits: np.ndarray, lam: float, together: bool) -> None:
        """New Hessians: all at the first fit's point, or each at its own."""
        state = self.state
        if together and self.held_out is not None:
            fits = self.everyone
            state.hessian[:] = self.loss.hessians_without(state.anchor[0], self.held_out)

        def renew(fit: int) -> None:
            if not together:
                state.hessian[fit] = self.loss.hessian(state.anchor[fit], fit)
            self.factors.renew(fit, state.hessian[fit], state.coef[fit], lam * state.l2[fit])

        is_large = state.coef.shape[1] > 100
        thread_map(renew, fits, n_jobs=self.loss.n_jobs if is_large else 1)
        self.wasted[fits] = 0

    def _predicted_gradients(self, lam: float) -> np.ndarray:
        """Gradients at the current coefficients that steer the model to the solution at `lam`.

        The true gradient less the model's changes smoothly with log(lam), even where the
        coefficients turn a corner, so that is what is extrapolated.
        """
        slope = self.state.slope.copy()
        if len(self.history) < 3 or lam == 0:
            return slope
        (a, coef_a, slope_a), (b, coef_b, slope_b), (c, coef_c, slope_c) = self.history
        x = np.log(lam)
        if not (c - x < 0.5 and c - x < 1.5 * min(a - b, b - c)):
            return slope
        first = (x - b) * (x - c) / ((a - b) * (a - c))
        second = (x - a) * (x - c) / ((b - a) * (b - c))
        move = first * (coef_a - coef_c) + second * (coef_b - coef_c)
        slope += first * (slope_a - slope_c) + second * (slope_b - slope_c)
        return slope - np.matvec(self.state.hessian, move)
