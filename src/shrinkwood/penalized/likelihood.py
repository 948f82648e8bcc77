"""Slopes and curvatures of each family's loss in the linear predictor, for many fits at once.

The solvers ask for these thousands of times, which is why they are compiled and not taken from
`core.families`, their reference in the tests. Probit curvature is observed, not expected, so
that Newton's method converges quadratically.
"""

import math

import numpy as np

from shrinkwood.core.kernels import kernel

GAUSSIAN, LOGIT, PROBIT, POISSON, MULTINOMIAL = range(5)
CODES = {"gaussian": 0, "logit": 1, "probit": 2, "poisson": 3, "multinomial": 4}

_TAYLOR = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_ROOT_HALF, _NORMAL_PEAK = math.sqrt(0.5), 1 / math.sqrt(2 * math.pi)


@kernel(fastmath={"contract"})
def _exp(x: float) -> float:
    """exp within ±64, as exp(x/256)²⁵⁶. Unlike the C library's, loops over it are vectorised."""
    x = 64.0 if x > 64 else (-64.0 if x < -64 else x)
    value = 0.0
    for term in _TAYLOR:
        value = value * (x * (1 / 256)) + term
    for _ in range(8):
        value *= value
    return value


@kernel(fastmath={"contract"})
def differentiate(
    family: int, eta: np.ndarray, y: np.ndarray, weights: np.ndarray, curvature: np.ndarray
) -> None:
    """Overwrite `eta` (fits × predictors × rows) with the weighted slopes of the loss.

    `y` is predictors × rows and `weights` is fits × rows. `curvature` (predictors × rows) gets the
    last fit's unweighted curvatures, or its probabilities in the multinomial family.
    """
    fits, classes, n = eta.shape
    for f in range(fits):
        if family == GAUSSIAN:
            for i in range(n):
                eta[f, 0, i] = weights[f, i] * (eta[f, 0, i] - y[0, i])
                curvature[0, i] = 1.0
        elif family == LOGIT:
            for i in range(n):
                odds = _exp(eta[f, 0, i])
                failure = 1 / (1 + odds)
                eta[f, 0, i] = weights[f, i] * failure * (odds * (1 - y[0, i]) - y[0, i])
                curvature[0, i] = odds * failure * failure
        elif family == POISSON:
            for i in range(n):
                mean = _exp(eta[f, 0, i])
                eta[f, 0, i] = weights[f, i] * (mean - y[0, i])
                curvature[0, i] = mean
        elif family == PROBIT:
            for i in range(n):
                z = max(-30.0, min(30.0, eta[f, 0, i]))
                density = _NORMAL_PEAK * math.exp(-z * z / 2)
                tail = math.erfc(abs(z) * _ROOT_HALF) / 2
                up = density / (tail if z < 0 else 1 - tail)
                down = density / (1 - tail if z < 0 else tail)
                eta[f, 0, i] = weights[f, i] * ((1 - y[0, i]) * down - y[0, i] * up)
                curvature[0, i] = y[0, i] * up * (up + z) + (1 - y[0, i]) * down * (down - z)
        else:
            _softmax(eta[f], curvature)
            for k in range(classes):
                for i in range(n):
                    eta[f, k, i] = weights[f, i] * (curvature[k, i] - y[k, i])


@kernel(fastmath={"contract"})
def _softmax(eta: np.ndarray, out: np.ndarray) -> None:
    classes, n = eta.shape
    top, total = np.empty(n), np.empty(n)
    for i in range(n):
        top[i], total[i] = eta[0, i], 0.0
    for k in range(1, classes):
        for i in range(n):
            top[i] = eta[k, i] if eta[k, i] > top[i] else top[i]
    for k in range(classes):
        for i in range(n):
            out[k, i] = _exp(eta[k, i] - top[i])
            total[i] += out[k, i]
    for k in range(classes):
        for i in range(n):
            out[k, i] /= total[i]
