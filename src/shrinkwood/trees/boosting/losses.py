"""Losses and their derivatives, for a block of rows that stays in the fastest cache.

Log links keep the exponential of the score, which a tree multiplies by one factor per leaf, so no
row ever needs an exponential.
"""

import math
from typing import Any

import numpy as np
from numpy import float64, int32, int64

from shrinkwood.runtime.pointers import Pointer, after, step
from shrinkwood.trees.boosting.state import BLOCK, LOGISTIC, POISSON, SQUARED, Rows, loop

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


@loop
def apply_steps(fit: Pointer, leaf: Pointer, steps: Pointer, count: int, adds: bool) -> None:
    for i in range(count):
        change = steps[leaf[i]]
        fit[i] = fit[i] + change if adds else min(max(fit[i] * change, 1e-100), 1e100)


@loop
def lower_cells(cells: Pointer, leaf: Pointer, steps: Pointer, count: int, scale: float) -> None:
    """The rows' side of `carry_to_root`."""
    for i in range(count):
        cells[i] -= int64(int32(np.rint(steps[leaf[i]] * scale))) << 32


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


@loop
def close_round(rows: Rows, plan: Any, start: int, count: int, own: Pointer, sums: Pointer) -> None:
    """Renew the class normalisers, and sum the loss. `own` is scratch, one entry per row."""
    y, fit = after(rows.y, start), after(rows.fit[0], start)
    if plan.loss == LOGISTIC:
        normaliser = after(rows.normaliser, start)
        binary = 1.0 if plan.n_outputs == 1 else 0.0  # the first class then has no output
        for i in range(count):
            own[i] = normaliser[i] = binary
        for k in range(plan.n_outputs):
            fit = after(rows.fit[k], start)
            for i in range(count):
                odds, so_far = fit[i], own[i]
                normaliser[i] += odds
                own[i] = odds if y[i] == k + binary else so_far
        for i in range(count):
            own[i] = _log(normaliser[i] / own[i])
    elif plan.loss == POISSON:
        for i in range(count):
            own[i] = 2 * (y[i] * _log(y[i] / fit[i]) - y[i] + fit[i])
    else:
        for i in range(count):
            own[i] = (y[i] - fit[i]) * (y[i] - fit[i])
    for i in range(count if plan.any_weights else 0):
        own[i] *= rows.weight[start + i] * rows.repeats[start + i]
    training = held_out = 0.0
    for i in range(count):
        loss, is_held_out = own[i], rows.held_out[start + i] != 0
        training += 0.0 if is_held_out else loss
        held_out += loss if is_held_out else 0.0
    sums[TRAINING_LOSS], sums[HELD_OUT_LOSS] = training, held_out


@step
def _packed(gradient: float, hessian: float) -> int64:
    return (int64(int32(np.rint(gradient))) << 32) + int32(np.rint(hessian))


@loop
def fill_cells(
    rows: Rows, plan: Any, start: int, count: int, scratch: Pointer, sums: Pointer
) -> None:
    """Each row's negative gradient and Hessian for the next tree, in fixed point."""
    n_outputs, gradients, hessians = plan.n_outputs, scratch, after(scratch, BLOCK)
    output = plan.tree % n_outputs
    y, fit, cells = after(rows.y, start), after(rows.fit[output], start), after(rows.cell, start)
    if plan.loss == LOGISTIC:
        # All classes step at once, which Friedman (2001) allows for with this factor.
        damping = 1.0 if n_outputs == 1 else n_outputs / (n_outputs - 1)
        target = 1.0 if n_outputs == 1 else float64(output)
        for i in range(count):
            chance = fit[i] / rows.normaliser[start + i]
            gradients[i] = (1.0 if y[i] == target else 0.0) - chance
            hessians[i] = damping * chance * (1.0 - chance)
    else:
        is_poisson = plan.loss == POISSON
        for i in range(count):
            mean = fit[i]
            gradients[i], hessians[i] = y[i] - mean, mean if is_poisson else 1.0

    size = curvature = squares = 0.0
    gradient_scale, hessian_scale = plan.gradient_scale, plan.hessian_scale
    if plan.any_weights:
        fine, coarse = plan.refinement, 1 / plan.refinement
        for i in range(count):
            weight, repeats = rows.weight[start + i], rows.repeats[start + i]
            gradient, hessian = gradients[i] * weight, hessians[i] * weight
            size += abs(gradient) * repeats
            curvature += hessian * repeats
            squares += gradient * gradient * repeats
            # Rounding comes first, so that a row that counts twice equals two rows to the last bit.
            cells[i] = _packed(
                np.rint(gradient * gradient_scale * fine) * repeats * coarse,
                np.rint(hessian * hessian_scale * fine) * repeats * coarse,
            )
    else:
        is_carried = plan.root_is_ready
        for i in range(count):
            gradient, hessian = gradients[i], hessians[i]
            size += abs(gradient)
            curvature += hessian
            squares += gradient * gradient
            if not is_carried:
                cells[i] = _packed(gradient * gradient_scale, hessian * hessian_scale)
    sums[GRADIENT_SIZE], sums[HESSIAN_SUM], sums[GRADIENT_SQUARES] = size, curvature, squares
