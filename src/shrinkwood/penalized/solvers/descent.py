"""Paths by coordinate descent, which needs no Hessian.

It minimises L(b) + lam·Σ (l1·|b| + l2·b²/2) over b (predictors, 1 + columns), by the updates of
`sweeps` on quadratic models of the `Loss` L: glmnet's naive updates, or its covariance updates.
Each penalty starts from b₁ + t·(b₁ − b₂), extrapolated linearly in lam from the last two solutions.

It serves sparse tables, and wide ones outside the gaussian family.
"""

from typing import Protocol

import numpy as np
from scipy import sparse

from shrinkwood.penalized.solvers.loss import Loss
from shrinkwood.penalized.solvers.sweeps import (
    PackedColumns,
    QuadraticModel,
    add_columns,
    set_model,
    sweep_products,
    sweep_until,
)
from shrinkwood.runtime.parallel.threads import raise_if_stopped

_MOST_ROUNDS = 1000
_MOST_HALVINGS = 200
_CALL_CELLS = 100_000  # what the Python around one call costs


class Descent(Protocol):
    l1: np.ndarray

    def solve(
        self, coef: np.ndarray, extrapolation: float, lam: float, tolerance: float, budget: float
    ) -> bool:
        """Move `coef` from the guess b₁ + t·(b₁ − b₂), t = `extrapolation`. True if converged."""


def descent_path(
    descent: Descent,
    lams: np.ndarray,
    history: list[tuple[float, np.ndarray]],
    tolerances: np.ndarray,
    budget: float,
) -> np.ndarray:
    """Solutions at `lams`, up to the first that does not converge.

    `history` has the last one or two penalties solved, with their solutions. `tolerances` say
    how far the KKT conditions may be off at each of `lams`. It gives up on a penalty that
    takes more than `budget` cells read.
    """
    out, is_smooth = np.empty((len(lams), *descent.l1.shape)), descent.l1 == 0
    for i, lam in enumerate(lams.tolist()):
        raise_if_stopped()
        (older_lam, older), (newer_lam, newer) = history[0], history[-1]
        is_falling = lam < newer_lam < older_lam < np.inf
        is_near = is_falling and newer_lam - lam <= 1.5 * (older_lam - newer_lam)
        extrapolation = (newer_lam - lam) / (older_lam - newer_lam) if is_near else 0.0
        guess = _extrapolate(older, newer, extrapolation)
        # Under an L1 penalty, a coefficient that would cross zero stops there.
        np.multiply(guess, (guess * newer > 0) | is_smooth, out=out[i])
        if not descent.solve(out[i], extrapolation, lam, tolerances[i], budget):
            return out[:i]
        history = [history[-1], (lam, out[i])]
    return out + 0.0  # no negative zeros


def _extrapolate(older: np.ndarray, newer: np.ndarray, extrapolation: float) -> np.ndarray:
    return newer + (newer - older) * extrapolation


class NaiveDescent:
    """Newton steps, each solved by sweeps over the columns."""

    def __init__(self, loss: Loss, l1: np.ndarray, l2: np.ndarray) -> None:
        self.loss, self.l1, self.l2, self.intercepts = loss, l1, l2, l1[:, 0] == 0
        self.columns = PackedColumns.of(loss.values)
        self.model = QuadraticModel.empty(len(l1), *loss.values.shape)

    def solve(
        self, coef: np.ndarray, extrapolation: float, lam: float, tolerance: float, budget: float
    ) -> bool:
        loss, columns, model = self.loss, self.columns, self.model
        eta = np.zeros(loss.y.shape)
        if loss.offset is not None:
            eta += loss.offset
        add_columns(*columns, coef, eta)
        row_gradient, curvature = loss.derivatives(eta)
        moves, penalty = model.moves[0], (self.l1, self.l2, lam, tolerance)
        move = moves[: eta.size].reshape(eta.shape)
        for _ in range(_MOST_ROUNDS):
            set_model(
                *columns, loss.weights[0], row_gradient, curvature, self.intercepts, *model[:3]
            )
            last_coef, last_row_gradient = coef.copy(), row_gradient
            violation, sweeps = sweep_until(
                *columns, curvature, coef, *penalty, loss.family.is_least_squares, *model
            )
            if violation <= tolerance:
                return bool(np.isfinite(coef).all())
            budget -= _CALL_CELLS + sweeps * len(coef) * len(columns.values)
            if budget < 0:
                return False
            # Halve a step along which the loss curved over twice as much as the model.
            allowed = 2 * (model.curvature * moves) @ moves + 1e-20
            for _ in range(_MOST_HALVINGS):
                row_gradient, curvature = loss.derivatives(eta + move)
                if np.vdot(row_gradient - last_row_gradient, move) <= allowed:
                    break
                coef[:] = (coef + last_coef) / 2
                move /= 2
            else:
                return False
            eta += move
        return False


class CovarianceDescent:
    """Least squares by sweeps over the sparse mean `products` of the columns.

    These never read the rows, and a column that stays at zero costs nothing.
    """

    def __init__(
        self, loss: Loss, products: sparse.csr_array, l1: np.ndarray, l2: np.ndarray
    ) -> None:
        self.l1, self.l2, self.columns = l1, l2, PackedColumns.of(products)
        mean, square = products[:1].toarray()[0] * (l1[0, 0] == 0), products.diagonal()
        self.moments = np.stack([mean, np.maximum(square - mean**2, 1e-12 * abs(square)) + 1e-300])
        target = loss.values @ (loss.weights[0] * loss.y[0])
        self.history = [np.stack([0 * target, -target])]  # the last solutions, with their gradients
        self.work = np.empty((4, len(target)))

    def solve(
        self, coef: np.ndarray, extrapolation: float, lam: float, tolerance: float, budget: float
    ) -> bool:
        # Gradients are linear in the coefficients, so only those that stopped at zero are read.
        state = _extrapolate(self.history[0], self.history[-1], extrapolation)
        add_columns(*self.columns, coef - state[0], state[1:])
        problem = state[1], coef[0], self.l1[0], self.l2[0], lam, tolerance
        for _ in range(_MOST_ROUNDS):
            violation, sweeps = sweep_products(*self.columns, self.moments, *problem, self.work)
            budget -= sweeps * len(self.columns.values)
            if violation <= tolerance or budget < 0:
                break
        state[0] = coef[0]
        self.history = [self.history[-1], state]
        return bool(violation <= tolerance and np.isfinite(coef).all())


def has_few_products(values: sparse.csr_array) -> bool:
    """Whether the products of these columns are quick to make and about as small as they are."""
    n = values.shape[1]
    cells = np.bincount(values.indices, minlength=n).astype(float)
    scattered = cells - np.count_nonzero(np.diff(values.indptr) == n)
    return bool(scattered @ scattered <= 5 * values.nnz and cells @ cells <= 60 * values.nnz)


def sparse_products(values: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    scaled = values.copy()
    scaled.data *= weights[values.indices]
    return (scaled @ values.T).T.tocsr()  # the conversion sorts it
