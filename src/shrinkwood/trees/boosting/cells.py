"""From one tree to the next: the fit, the loss and the cells of a block of rows."""

from typing import Any

import numpy as np
from numpy import int32, int64

from shrinkwood.runtime.jit.pointers import Pointer, inline, noinline, offset
from shrinkwood.trees.boosting.state import RowArrays

GRADIENT_ABS_SUM, HESSIAN_SUM, GRADIENT_SQUARES, TRAINING_LOSS, HELD_OUT_LOSS = range(5)
N_SUMS = 5


@noinline
def apply_steps(fit: Pointer, leaf: Pointer, steps: Pointer, count: int, adds: bool) -> None:
    for i in range(count):
        change = steps[leaf[i]]
        fit[i] = fit[i] + change if adds else min(max(fit[i] * change, 1e-100), 1e100)


@noinline
def update_cells(cells: Pointer, leaf: Pointer, steps: Pointer, count: int, scale: float) -> None:
    """The rows' side of `carry_to_root`."""
    for i in range(count):
        cells[i] -= int64(int32(np.rint(steps[leaf[i]] * scale))) << 32


@noinline
def sum_losses(
    rows: RowArrays, plan: Any, start: int, count: int, losses: Pointer, sums: Pointer
) -> None:
    for i in range(count if plan.any_weights else 0):
        losses[i] *= rows.weight[start + i] * rows.repeats[start + i]
    training = held_out = 0.0
    for i in range(count):
        loss, is_held_out = losses[i], rows.held_out[start + i] != 0
        training += 0.0 if is_held_out else loss
        held_out += loss if is_held_out else 0.0
    sums[TRAINING_LOSS], sums[HELD_OUT_LOSS] = training, held_out


@inline
def _packed(gradient: float, hessian: float) -> int64:
    return (int64(int32(np.rint(gradient))) << 32) + int32(np.rint(hessian))


@noinline
def fill_cells(
    rows: RowArrays,
    plan: Any,
    start: int,
    count: int,
    gradients: Pointer,
    hessians: Pointer,
    sums: Pointer,
) -> None:
    """Weigh the rows' derivatives, sum them, and pack them in fixed point for the next tree."""
    cells = offset(rows.cell, start)
    abs_sum = hessian_sum = squares = 0.0
    gradient_scale, hessian_scale = plan.gradient_scale, plan.hessian_scale
    if plan.any_weights:
        fine, coarse = plan.refinement, 1 / plan.refinement
        for i in range(count):
            weight, repeats = rows.weight[start + i], rows.repeats[start + i]
            gradient, hessian = gradients[i] * weight, hessians[i] * weight
            abs_sum += abs(gradient) * repeats
            hessian_sum += hessian * repeats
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
            abs_sum += abs(gradient)
            hessian_sum += hessian
            squares += gradient * gradient
            if not is_carried:
                cells[i] = _packed(gradient * gradient_scale, hessian * hessian_scale)
    sums[GRADIENT_ABS_SUM], sums[HESSIAN_SUM], sums[GRADIENT_SQUARES] = (
        abs_sum,
        hessian_sum,
        squares,
    )
