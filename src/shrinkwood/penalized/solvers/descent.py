"""Paths by coordinate descent (Friedman, Hastie and Tibshirani 2010), which needs no Hessian.

It serves sparse tables and wide ones outside the gaussian family. Columns are centred implicitly,
under the current curvatures, so that sparse ones stay sparse.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.penalized.solvers.loss import Loss
from shrinkwood.runtime.kernels import kernel

_MOST_ROUNDS = 1000
_MOST_SWEEPS = 100
_MOST_HALVINGS = 200
_CALL_CELLS = 100_000  # what the Python around one call costs
_LEAST_CURVATURE = 1e-7
# Overshooting each coordinate's minimum converges for any factor below 2, and much sooner.
_RELAXATION = 1.3
# On columns that share one strong direction, a fixed order is slower than a random one by up to
# the square of their number (Lee and Wright 2019). Sweeps after these are shuffled.
_ORDERLY_SWEEPS = 12


class Stored(NamedTuple):
    """Columns end to end. Dense ones have no `rows`."""

    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray

    @staticmethod
    def of(values: np.ndarray | sparse.csr_array) -> "Stored":
        if isinstance(values, np.ndarray):
            starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.uintp)
            return Stored(values.ravel(), np.empty(0, np.uint32), starts)
        return Stored(values.data, values.indices.astype(np.uint32), values.indptr.astype(np.uintp))


@kernel(fastmath={"reassoc", "contract"})
def sweep_until(
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    eta: np.ndarray,
    coef: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    lam: float,
    tolerance: float,
) -> tuple[float, int]:
    """Lower the quadratic model whose rows have this `slope` and `curvature` at `coef`.

    Moves `coef` and the predictor `eta`. The first sweep reads every column, and the others only
    those in use. Returns the largest violation met in the first, and their number.
    """
    n, m, dense, intercept = len(slope), len(coef), len(rows) == 0, l1[0] == 0
    now, mean, square, used = np.empty(n), np.empty(m), np.empty(m), np.empty(m, np.intp)
    total, mass = 0.0, 0.0
    for i in range(n):
        now[i] = slope[i]
        total += slope[i]
        mass += curvature[i]
    first = abs(total) if intercept else 0.0
    count, draw = 0, 1
    for sweep in range(_MOST_SWEEPS):
        worst, relaxation = 0.0, _RELAXATION
        if sweep >= _ORDERLY_SWEEPS:
            relaxation = 1.0
            for place in range(1, count):
                draw = draw * 48271 % 2147483647  # Lehmer's generator
                other = draw % (place + 1)
                used[place], used[other] = used[other], used[place]
        for place in range(m - 1 if sweep == 0 else count):
            j = place + 1 if sweep == 0 else used[place]
            if l1[j] == np.inf:
                continue
            start, stop = starts[j], starts[j + 1]
            gradient, moment, second = 0.0, 0.0, 0.0
            if sweep == 0:
                if dense:
                    for k in range(stop - start):
                        x = values[start + k]
                        gradient += x * now[k]
                        moment += x * curvature[k]
                        second += x * x * curvature[k]
                else:
                    for k in range(start, stop):
                        x = values[k]
                        gradient += x * now[rows[k]]
                        moment += x * curvature[rows[k]]
                        second += x * x * curvature[rows[k]]
                mean[j] = moment / mass if intercept else 0.0
                square[j] = max(second - moment * mean[j], 1e-12 * second) + 1e-300
            elif dense:
                for k in range(stop - start):
                    gradient += values[start + k] * now[k]
            else:
                for k in range(start, stop):
                    gradient += values[k] * now[rows[k]]

            pull = square[j] * coef[j] - (gradient - mean[j] * total)
            stiffness = square[j] + lam * l2[j]
            best = np.copysign(max(abs(pull) - lam * l1[j], 0.0), pull) / stiffness
            step = best - coef[j]
            if sweep == 0 and (best != 0 or abs(pull) > 0.98 * lam * l1[j]):
                used[count] = j
                count += 1
            if step == 0:
                continue
            worst = max(worst, abs(step) * stiffness)
            if (coef[j] + relaxation * step) * best > 0:
                step *= relaxation
            coef[j] += step
            total += step * mean[j] * mass
            if dense:
                for k in range(stop - start):
                    now[k] += step * values[start + k] * curvature[k]
            else:
                for k in range(start, stop):
                    now[rows[k]] += step * values[k] * curvature[rows[k]]
        if sweep == 0:
            first = max(first, worst)
        if worst <= max(0.7 * tolerance, 0.05 * first) or first <= tolerance:
            break
    shift = -total / mass if intercept else 0.0
    coef[0] += shift
    for i in range(n):
        eta[i] += shift + (now[i] - slope[i]) / curvature[i]
    return first, sweep + 1


def descent_path(
    loss: Loss,
    l1: np.ndarray,
    l2: np.ndarray,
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
    columns = Stored.of(loss.values)
    out = np.empty((len(lams), *l1.shape))
    for i, lam in enumerate(lams):
        out[i] = _extrapolate(history, lam, l1)
        if not _solve(loss, columns, out[i], l1, l2, lam, tolerances[i], budget):
            return out[:i]
        history = [history[-1], (lam, out[i])]
    return out


def _extrapolate(history: list[tuple[float, np.ndarray]], lam: float, l1: np.ndarray) -> np.ndarray:
    (far_lam, far), (near_lam, near) = history[0], history[-1]
    if not lam < near_lam < far_lam < np.inf or near_lam - lam > 1.5 * (far_lam - near_lam):
        return near
    guess = near + (near - far) * ((near_lam - lam) / (far_lam - near_lam))
    return np.where((guess * near > 0) | (l1 == 0), guess, 0.0)


def _solve(
    loss: Loss,
    columns: Stored,
    coef: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    lam: float,
    tolerance: float,
    budget: float,
) -> bool:
    """Newton steps, class by class, each solved by sweeps. Moves `coef`."""
    eta, weights = loss.predictor(coef), loss.weights[0]
    slope, curvature = loss.derivatives(eta)
    for _ in range(_MOST_ROUNDS):
        worst = 0.0
        for k in range(len(coef)):
            own = curvature[k] * (1 - curvature[k]) if loss.family.per_class else curvature[k]
            own = weights * np.maximum(own, _LEAST_CURVATURE * own.max()) + 1e-100
            last_coef, last_eta, last_slope = coef[k].copy(), eta[k].copy(), slope[k]
            violation, sweeps = sweep_until(
                *columns, slope[k], own, eta[k], coef[k], l1[k], l2[k], lam, tolerance
            )
            worst = max(worst, violation)
            if worst <= tolerance and k == len(coef) - 1:
                return True
            budget -= _CALL_CELLS + sweeps * len(columns.values) / len(coef)
            if budget < 0:
                return False
            # Halve a step along which the loss curved over twice as much as the model.
            move = eta[k] - last_eta
            allowed = 2 * (own * move) @ move
            for _ in range(_MOST_HALVINGS):
                slope, curvature = loss.derivatives(eta)
                if (slope[k] - last_slope) @ move <= allowed + 1e-20:
                    break
                coef[k], eta[k] = (coef[k] + last_coef) / 2, (eta[k] + last_eta) / 2
            else:
                return False
    return False
