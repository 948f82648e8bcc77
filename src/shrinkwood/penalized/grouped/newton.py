"""Grouped paths from the rows: proximal Newton steps, on all the groups or on a working set."""

from typing import Any

import numpy as np

from shrinkwood.penalized.grouped.penalty import Blocks
from shrinkwood.penalized.grouped.quadratic import GroupedQuadratic
from shrinkwood.penalized.solvers.columns import ScaledColumns
from shrinkwood.penalized.solvers.loss import Loss
from shrinkwood.penalized.solvers.newton import Newton
from shrinkwood.penalized.solvers.path import Path
from shrinkwood.penalized.solvers.screening import largest_violators, warm_start_lams

_BATCH = 5  # penalties for each working set
_KKT_MARGIN = 0.9


class GroupedNewton(Newton):
    """`Newton` under each fit's `blocks` of one predictor; its l1 and l2 only judge the steps."""

    def __init__(self, blocks: list[Blocks], loss: Loss, *others: Any) -> None:
        super().__init__(loss, *others)
        self.blocks = [of_fit.across(len(loss.y)) for of_fit in blocks]
        self.quadratics: dict[int, GroupedQuadratic] = {}
        self.may_use_bfgs = False

    def _factor(self, fit: int, lam: float) -> None:
        self.quadratics[fit] = GroupedQuadratic(self.hessian[fit], self.blocks[fit])

    def _minimise(self, fits: np.ndarray, lam: float) -> bool:
        lams = np.array([lam])
        for fit in fits.tolist():
            coef, gradient = self.coef[fit], self.model_gradient[fit]
            solved = self.quadratics[fit].follow(coef, gradient, lams, 1e3 * self.kkt_tolerance)
            if not len(solved):
                return False
            gradient += self.hessian[fit] @ (solved[0] - coef)
            coef[:] = solved[0]
        return True


def screened_group_path(
    columns: ScaledColumns,
    loss: Loss,
    blocks: Blocks,
    lams: np.ndarray,
    start: np.ndarray,
    tolerance: float,
) -> Path:
    """Solutions at `lams`, up to the first that does not converge. The loss has one fit.

    A group stays at zero under the KKT condition ‖g‖/l1 ≤ lam. Those near that bound make the
    working set. A batch of penalties is solved again from the first at which another violates it.
    """

    def entry_lams_at(working: Loss, coefs: np.ndarray) -> np.ndarray:
        row_gradients = loss.derivatives(working.predictor(coefs))[0]
        gradients = row_gradients.reshape(-1, loss.y.shape[1]) @ loss.values.T
        return blocks.entry_lams(gradients.reshape(len(coefs), *start.shape))

    coef, entry = start, entry_lams_at(loss, start[None])[0]
    steps, asked = warm_start_lams(float(entry.max()), lams)
    pieces, done, chosen = [columns.to_path(start[None])[:0]], 0, blocks.l1 == 0
    while done < len(steps):
        batch = steps[done : done + _BATCH]
        chosen = chosen | (blocks.sizes(coef[None])[0] > 0)
        chosen[largest_violators(entry * ~chosen, _KKT_MARGIN * batch[-1], chosen.sum())] = True
        subset, places = blocks.take(chosen)
        working, flat = loss.take(places).compact(), coef[:, places].reshape(1, -1)
        newton = GroupedNewton([subset], working, np.ones_like(flat), 0 * flat, flat, tolerance)
        coefs = newton.follow(batch).reshape(-1, len(coef), len(places))
        if not len(coefs):
            break
        batch_entry_lams = entry_lams_at(working, coefs)
        is_violated = (batch_entry_lams * ~chosen).max(axis=1) > batch[: len(coefs)]
        n_valid = int(np.argmax(np.append(is_violated, True)))
        entry = batch_entry_lams[min(n_valid, len(coefs) - 1)]
        if n_valid:
            coef, chosen = np.zeros_like(start), blocks.l1 == 0
            coef[:, places] = coefs[n_valid - 1]
        pieces.append(columns.to_path(coefs[:n_valid][asked[done : done + n_valid]], places))
        done += n_valid
    return Path.join(pieces)
