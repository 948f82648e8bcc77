"""Newton's method for a few parameters, and the directions in which a likelihood is flat.

It minimises a deviance D(θ) = −2 ℓ(θ), given the gradient g (p,) of the log-likelihood ℓ and its
information I (p, p). The update is θ ← θ + I⁻¹g, shortened until the deviance does not rise.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import lapack

Objective: TypeAlias = Callable[
    [np.ndarray], tuple[float, Callable[[], tuple[np.ndarray, np.ndarray]]]
]
"""At θ: the deviance, and what computes the gradient and the information if θ is accepted."""

_MOST_EVALUATIONS = 1000
_CONSTANT = 1e-7


class Iterate(NamedTuple):
    """An accepted `theta`, and the `step` from it. Newton's `decrement` g'I⁻¹g is what the deviance
    would fall by if it were quadratic."""

    theta: np.ndarray
    deviance: float
    information: np.ndarray
    step: np.ndarray
    decrement: float


def newton_iterates(
    objective: Objective,
    start: np.ndarray,
    *,
    rounding: float,
    least_information: float = 0.0,
    expansion: np.ndarray | None = None,
    trusted_share: Callable[[np.ndarray, np.ndarray], float] | None = None,
) -> Iterator[Iterate]:
    """The caller stops when it has converged; if they run out, it has not.

    Args:
        rounding: a rise in the deviance that may be rounding error, beside its own last digits.
        least_information: no step is taken along a direction with less information than this.
        expansion: the matrix from the free parameters, those of g and I, to all of θ.
        trusted_share: from θ and a step, how much of it to try first.
    """
    theta, step, lowest = start, start, np.inf  # a start that overflows shrinks towards 0
    for _ in range(_MOST_EVALUATIONS):
        deviance, derivatives = objective(theta)
        if not (deviance <= lowest + rounding + 1e-12 * abs(lowest) and deviance < np.inf):
            kept = 0.5 if deviance < 2 * lowest else 0.2
            theta, step = theta - (1 - kept) * step, kept * step
            continue
        gradient, information = derivatives()
        direction = _solve(information, gradient, least_information)
        step, lowest = (
            (direction if expansion is None else expansion @ direction).reshape(theta.shape),
            deviance,
        )
        yield Iterate(theta, float(deviance), information, step, float(direction @ gradient))
        step = step if trusted_share is None else trusted_share(theta, step) * step
        theta = theta + step


def bfgs_update(
    hessian: np.ndarray, step: np.ndarray, change: np.ndarray, least_ratio: float
) -> bool:
    """Correct `hessian`, in place, by the gradient's `change` along a `step`; True if it did.

    It does not where the loss curved less than `least_ratio` times what the Hessian predicted.
    """
    predicted = hessian @ step
    if not change @ step > least_ratio * (predicted @ step) > 1e-20:
        return False
    pair = np.stack([change, predicted])
    hessian += pair.T * ([1, -1] / (pair @ step)) @ pair
    return True


def _exceeds(information: np.ndarray, least: float) -> bool:
    """Whether every eigenvalue does, which a Cholesky factorisation tells soonest."""
    size = len(information)
    return bool(size) and not lapack.dpotrf(information - least * np.eye(size))[1]


def _solve(information: np.ndarray, gradient: np.ndarray, least_information: float) -> np.ndarray:
    if _exceeds(information, least_information):
        return lapack.dposv(information, gradient)[1]
    values, vectors = np.linalg.eigh(information)
    moving = values > least_information
    return vectors[:, moving] @ (gradient @ vectors[:, moving] / values[moving])


def flat_directions(information: np.ndarray, least: float) -> np.ndarray:
    """A column for each direction with less information than `least`: the test of separation.

    The parameters must multiply orthonormal columns, as `orthonormaliser` gives. An eigenvalue is
    then the mean variance of the rows that inform its direction, which vanishes only as their
    fitted means reach the edge of the link.
    """
    if _exceeds(information, least):
        return np.empty((len(information), 0))
    values, vectors = np.linalg.eigh(information)
    return vectors[:, values < least]


def orthonormaliser(gram: np.ndarray) -> np.ndarray:
    """The combinations of standardised columns that are orthonormal, less those that are nil."""
    variances, axes = np.linalg.eigh(gram)
    varies = variances > _CONSTANT * variances[-1]
    return axes[:, varies] / np.sqrt(variances[varies])
