"""Paths by coordinate descent, which needs no Hessian.

It serves sparse tables, and wide ones outside the gaussian family.
"""

from typing import Protocol

import numpy as np
from scipy import sparse

from shrinkwood.penalized.solvers.loss import Loss
from shrinkwood.penalized.solvers.sweeps import (
    Model,
    Stored,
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
        self, coef: np.ndarray, reach: float, lam: float, tolerance: float, budget: float
    ) -> bool:
        """Move `coef`, a guess that lies `reach` times the last step past the last solution."""


def descent_path(
    descent: Descent,
    lams: np.ndarray,
    history: list[tuple[float, np.ndarray]],
    tolerances: np.ndarray,
    budget: float,
) -> np.ndarray:
    """Solutions at `lams`, up to the first that does not converge.

    `history` has the last one or two penalties solved, with their solutions. `tolerances` say
    how far the optimality conditions may be off at each of `lams`. It gives up on a penalty that
    takes more than `budget` cells read.
    """
    out, has_no_corner = np.empty((len(lams), *descent.l1.shape)), descent.l1 == 0
    for i, lam in enumerate(lams.tolist()):
        raise_if_stopped()
        (far_lam, far), (near_lam, near) = history[0], history[-1]
        is_near = lam < near_lam < far_lam < np.inf and near_lam - lam <= 1.5 * (far_lam - near_lam)
        reach = (near_lam - lam) / (far_lam - near_lam) if is_near else 0.0
        guess = _beyond(far, near, reach)
        np.multiply(guess, (guess * near > 0) | has_no_corner, out=out[i])
        if not descent.solve(out[i], reach, lam, tolerances[i], budget):
            return out[:i]
        history = [history[-1], (lam, out[i])]
    return out + 0.0  # no negative zeros


def _beyond(far: np.ndarray, near: np.ndarray, reach: float) -> np.ndarray:
    return near + (near - far) * reach


class OnRows:
    """Newton steps, each solved by sweeps over the columns."""

    def __init__(self, loss: Loss, l1: np.ndarray, l2: np.ndarray) -> None:
        self.loss, self.l1, self.l2, self.intercepts = loss, l1, l2, l1[:, 0] == 0
        self.columns = Stored.of(loss.values)
        self.model = Model.empty(len(l1), *loss.values.shape)

    def solve(
        self, coef: np.ndarray, reach: float, lam: float, tolerance: float, budget: float
    ) -> bool:
        loss, columns, model = self.loss, self.columns, self.model
        eta = np.zeros(loss.y.shape)
        if loss.offset is not None:
            eta += loss.offset
        add_columns(*columns, coef, eta)
        slope, curvature = loss.derivatives(eta)
        moves, penalty = model.moves[0], (self.l1, self.l2, lam, tolerance)
        move = moves[: eta.size].reshape(eta.shape)
        for _ in range(_MOST_ROUNDS):
            set_model(*columns, loss.weights[0], slope, curvature, self.intercepts, *model[:3])
            last_coef, last_slope = coef.copy(), slope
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
                slope, curvature = loss.derivatives(eta + move)
                if np.vdot(slope - last_slope, move) <= allowed:
                    break
                coef[:] = (coef + last_coef) / 2
                move /= 2
            else:
                return False
            eta += move
        return False


class OnProducts:
    """Least squares by sweeps over the sparse mean `products` of the columns.

    These never read the rows, and a column that stays at zero costs nothing.
    """

    def __init__(
        self, loss: Loss, products: sparse.csr_array, l1: np.ndarray, l2: np.ndarray
    ) -> None:
        self.l1, self.l2, self.columns = l1, l2, Stored.of(products)
        mean, square = products[:1].toarray()[0] * (l1[0, 0] == 0), products.diagonal()
        self.moments = np.stack([mean, np.maximum(square - mean**2, 1e-12 * abs(square)) + 1e-300])
        target = loss.values @ (loss.weights[0] * loss.y[0])
        self.known = [np.stack([0 * target, -target])]  # the last solutions, with their gradients
        self.work = np.empty((4, len(target)))

    def solve(
        self, coef: np.ndarray, reach: float, lam: float, tolerance: float, budget: float
    ) -> bool:
        # Gradients are linear in the coefficients, so only those that stopped at zero are read.
        state = _beyond(self.known[0], self.known[-1], reach)
        add_columns(*self.columns, coef - state[0], state[1:])
        problem = state[1], coef[0], self.l1[0], self.l2[0], lam, tolerance
        for _ in range(_MOST_ROUNDS):
            violation, sweeps = sweep_products(*self.columns, self.moments, *problem, self.work)
            budget -= sweeps * len(self.columns.values)
            if violation <= tolerance or budget < 0:
                break
        state[0] = coef[0]
        self.known = [self.known[-1], state]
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
