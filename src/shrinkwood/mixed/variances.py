"""Intervals for variance components.

With balanced groups, the variance v of the effects plus the sampling variance s of a group's mean
is a sum of squares over a chi-squared variable. That pivot is used for every design, with the
degrees of freedom that the levels amount to, and the s that gives v its standard error. Unlike
Wald's interval it is skewed as v's distribution is, and has an upper bound where v is 0.
"""

from typing import Annotated, NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from shrinkwood.mixed.cholesky import inverse_roots
from shrinkwood.mixed.groupings import Grouping
from shrinkwood.mixed.likelihood import Evaluation
from shrinkwood.runtime.records import saved


@saved("VariancePivots")
class VariancePivots(NamedTuple):
    """Each variance is `squares` / χ²(`df`) - `shifts`."""

    squares: Annotated[np.ndarray, "variances"]
    df: Annotated[np.ndarray, "variances"]
    shifts: Annotated[np.ndarray, "variances"]

    def bounds(self, level: float) -> np.ndarray:
        """The lower ones, then the upper ones."""
        tails = np.array([[1 - level], [1 + level]]) / 2
        with np.errstate(divide="ignore", over="ignore"):
            return np.maximum(self.squares / special.chdtri(self.df, tails) - self.shifts, 0.0)


def variance_pivots(
    grouping: Grouping,
    k: int,
    interior: Evaluation,
    root: np.ndarray,
    covariance_errors: np.ndarray,
    is_restricted: bool,
) -> VariancePivots:
    """For the factor at `k`, with the `root` and `covariance_errors` of its `GroupEffects`.

    `interior` is at the estimates, but for a Λ that is not singular.
    """
    given, levels, df, information = interior.given_variances(), [], [], []
    for basis, block in zip(grouping.bases, grouping.blocks, strict=True):
        shares = (1 + 1e-12) * np.eye(basis.rank)[:, :, None]
        with np.errstate(invalid="ignore"):  # a level of one row may tell nothing of a slope
            roots = inverse_roots(shares - interior.factorisation.inverse[k, k][block, block])
        roots = np.nan_to_num(roots, nan=1e6)
        for direction in basis.to_kept() @ interior.lambdas[k][block, block]:
            half = np.einsum("abl,b->al", roots, direction)
            precisions = 1 / np.einsum("al,al->l", half, half)  # σ² / (v + s), by level
            weights = np.einsum("abl,al->bl", roots, half * precisions)
            moved = np.einsum("pal,al->pl", given.loadings[k][:, block], weights)
            # What is left of the levels once the fixed effects have taken their share.
            left = 1 - np.vdot(given.covariance, moved @ moved.T) / precisions.sum()
            levels.append(precisions.sum() ** 2 / (precisions @ precisions))
            df.append(levels[-1] * left)
            information.append(precisions @ precisions / 2 * (left if is_restricted else 1))
    to_effects = block_diag(*(basis.to_kept() for basis in grouping.bases))
    variances = np.sum((to_effects @ root) ** 2, axis=1)
    errors = np.einsum("ia,eab,ib->ei", to_effects, covariance_errors, to_effects)
    counts = np.maximum(df if is_restricted else levels, 0)
    # At zero the Hessian gives no error, but the expected information does.
    expected = interior.sigma2 / np.sqrt(np.maximum(information, 1e-300))
    totals = np.maximum(np.linalg.norm(errors, axis=0), expected) * np.sqrt(counts / 2)
    return VariancePivots(totals * counts, np.array(df), totals - variances)
