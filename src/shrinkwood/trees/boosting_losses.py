"""Losses and their derivatives, for a block of rows that stays in the fastest cache.

Log links keep the exponential of the score, which a tree multiplies by one factor per leaf, so no
row ever needs an exponential.
"""

import math
from typing import Any

import numpy as np
from numpy import float64, int32, int64, uint64

from shrinkwood.trees.boosting_state import LOGISTIC, POISSON, SQUARED, Rows, step, summing_step

_LARGEST_STEP = 4.0  # LogitBoost's limit (Friedman, Hastie and Tibshirani 2000)
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD

GRADIENT_SIZE, HESSIAN_SUM, GRADIENT_SQUARES, TRAINING_LOSS, HELD_OUT_LOSS = range(5)
N_SUMS = 5


@step
def leaf_step(loss: int, gradient: float, hessian: float) -> float:
    """Newton's step; for counts the exact minimiser, since Newton's overshoots a large rise."""
    ratio = gradient / hessian
    if loss == SQUARED:
        return ratio
    if loss == POISSON:
        ratio = math.log1p(max(ratio, -0.999))
    return min(max(ratio, -_LARGEST_STEP), _LARGEST_STEP)


@step
def apply_steps(
    rows: Rows, loss: int, output: int, leaves: np.ndarray, start: uint64, stop: uint64
) -> None:
    for i in range(start, stop):
        fit, change = rows.fit[output, i], leaves[rows.leaf[i]].step
        rows.fit[output, i] = (
            fit + change if loss == SQUARED else min(max(fit * change, 1e-100), 1e100)
        )


@step
def _log(x: float) -> float:
    """The logarithm to 1e-12, in arithmetic that vectorises; finite at 0."""
    bits = float64(x).view(int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = int64(bits - (exponent << 52)).view(float64)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    s = z * z
    series = 1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s / 13)))))
    return int32(exponent) * 0.6931471805599453 + 2 * z * series


@summing_step
def close_round(
    rows: Rows, loss: int, start: uint64, stop: uint64, own: np.ndarray, sums: np.ndarray
) -> None:
    """Renew the class normalisers, and sum the loss. `own` is scratch, one entry per row."""
    n_outputs = len(rows.fit)
    if loss == LOGISTIC:
        binary = n_outputs == 1  # the first class then has a score of 0 and no output
        for i in range(start, stop):
            own[i - start] = rows.normaliser[i] = 1.0 if binary else 0.0
        for k in range(n_outputs):
            for i in range(start, stop):
                fit, so_far = rows.fit[k, i], own[i - start]
                rows.normaliser[i] += fit
                own[i - start] = fit if rows.y[i] == k + binary else so_far
        for i in range(start, stop):
            own[i - start] = _log(rows.normaliser[i] / own[i - start])
    elif loss == POISSON:
        for i in range(start, stop):
            y, mean = rows.y[i], rows.fit[0, i]
            own[i - start] = 2 * (y * _log(y / mean) - y + mean)
    else:
        for i in range(start, stop):
            error = rows.y[i] - rows.fit[0, i]
            own[i - start] = error * error
    training = held_out = 0.0
    first_weight, first_repeat = start % uint64(len(rows.weight)), start % uint64(len(rows.repeats))
    for i in range(stop - start):
        weighted = own[i] * rows.weight[first_weight + i] * rows.repeats[first_repeat + i]
        is_held_out = rows.held_out[start + i] != 0
        training += 0.0 if is_held_out else weighted
        held_out += weighted if is_held_out else 0.0
    sums[TRAINING_LOSS], sums[HELD_OUT_LOSS] = training, held_out


@summing_step
def fill_cells(
    rows: Rows,
    plan: Any,
    start: uint64,
    stop: uint64,
    derivatives: np.ndarray,
    cell: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each row's negative gradient and Hessian for the next tree, in fixed point."""
    n_outputs = len(rows.fit)
    output = uint64(plan.tree % n_outputs)
    if plan.loss == LOGISTIC:
        # All classes step at once, which Friedman (2001) allows for with this factor.
        damping = 1.0 if n_outputs == 1 else n_outputs / (n_outputs - 1)
        target = 1.0 if n_outputs == 1 else float64(output)
        for i in range(start, stop):
            chance = rows.fit[output, i] / rows.normaliser[i]
            derivatives[0, i - start] = (1.0 if rows.y[i] == target else 0.0) - chance
            derivatives[1, i - start] = damping * chance * (1.0 - chance)
    else:
        is_poisson = plan.loss == POISSON
        for i in range(start, stop):
            mean = rows.fit[0, i]
            derivatives[0, i - start] = rows.y[i] - mean
            derivatives[1, i - start] = mean if is_poisson else 1.0

    size = hessians = squares = 0.0
    first_weight, first_repeat = start % uint64(len(rows.weight)), start % uint64(len(rows.repeats))
    gradient_scale = plan.gradient_scale * plan.refinement
    hessian_scale = plan.hessian_scale * plan.refinement
    coarsening = 1 / plan.refinement
    for i in range(stop - start):
        weight, repeats = rows.weight[first_weight + i], rows.repeats[first_repeat + i]
        gradient, hessian = derivatives[0, i] * weight, derivatives[1, i] * weight
        size += abs(gradient) * repeats
        hessians += hessian * repeats
        squares += gradient * gradient * repeats
        # Rounding comes first, so that a row that counts twice equals two rows to the last bit.
        upper = np.rint(np.rint(gradient * gradient_scale) * repeats * coarsening)
        lower = np.rint(np.rint(hessian * hessian_scale) * repeats * coarsening)
        cell[start + i] = (int64(int32(upper)) << 32) + int32(lower)
    sums[GRADIENT_SIZE], sums[HESSIAN_SUM], sums[GRADIENT_SQUARES] = size, hessians, squares
