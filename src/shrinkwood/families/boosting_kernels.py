"""The compiled side of each `BoostingLoss`, on `count` rows from `start`.

`rows` has the `y` and `fit` of `InitialFit`, and a `normaliser` that turns the fit into class
probabilities. Log links keep the exponential of the score, which a tree multiplies by one factor
per leaf, so no row ever needs an exponential.
"""

import math
from typing import Any

from numpy import float64, int32, int64

from shrinkwood.families.boosting import LOGISTIC, POISSON, SQUARED
from shrinkwood.runtime.jit.pointers import Pointer, inline, noinline, offset

_LARGEST_STEP = 4.0  # LogitBoost's limit (Friedman, Hastie and Tibshirani 2000)
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@inline
def leaf_step(loss: int, gradient: float, hessian: float) -> float:
    """Newton's step G / H, from a leaf's sums of negative gradients and of Hessians.

    For counts it is the exact minimiser log(1 + G / H), since Newton's overshoots a large rise.
    """
    ratio = gradient / hessian
    if loss == SQUARED:
        return ratio
    if loss == POISSON:
        ratio = math.log1p(max(ratio, -0.999))
    return min(max(ratio, -_LARGEST_STEP), _LARGEST_STEP)


@inline
def _log(x: float) -> float:
    """The logarithm to 1e-12, in arithmetic that vectorises; finite at 0."""
    bits = float64(x).view(int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = int64(bits - (exponent << 52)).view(float64)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    s = z * z
    series = 1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s / 13)))))
    return int32(exponent) * 0.6931471805599453 + 2 * z * series


@noinline
def row_losses(
    loss: int, rows: Any, n_outputs: int, start: int, count: int, losses: Pointer
) -> None:
    """Fill `losses`, and renew the normalisers on the way."""
    y, fit = offset(rows.y, start), offset(rows.fit[0], start)
    if loss == LOGISTIC:
        normaliser, observed = offset(rows.normaliser, start), losses
        binary = 1.0 if n_outputs == 1 else 0.0  # the first class then has no output
        for i in range(count):
            observed[i] = normaliser[i] = binary
        for k in range(n_outputs):
            fit = offset(rows.fit[k], start)
            for i in range(count):
                odds, so_far = fit[i], observed[i]
                normaliser[i] += odds
                observed[i] = odds if y[i] == k + binary else so_far
        for i in range(count):
            losses[i] = _log(normaliser[i] / observed[i])
    elif loss == POISSON:
        for i in range(count):
            losses[i] = 2 * (y[i] * _log(y[i] / fit[i]) - y[i] + fit[i])
    else:
        for i in range(count):
            losses[i] = (y[i] - fit[i]) * (y[i] - fit[i])


@noinline
def row_derivatives(
    loss: int,
    rows: Any,
    n_outputs: int,
    output: int,
    start: int,
    count: int,
    gradients: Pointer,
    hessians: Pointer,
) -> None:
    """Each row's negative gradient and Hessian in the score of one output."""
    y, fit = offset(rows.y, start), offset(rows.fit[output], start)
    if loss == LOGISTIC:
        # All classes step at once, which Friedman (2001) allows for with this factor.
        damping = 1.0 if n_outputs == 1 else n_outputs / (n_outputs - 1)
        target = 1.0 if n_outputs == 1 else float64(output)
        for i in range(count):
            probability = fit[i] / rows.normaliser[start + i]
            gradients[i] = (1.0 if y[i] == target else 0.0) - probability
            hessians[i] = damping * probability * (1.0 - probability)
    else:
        is_poisson = loss == POISSON
        for i in range(count):
            mean = fit[i]
            gradients[i], hessians[i] = y[i] - mean, mean if is_poisson else 1.0
