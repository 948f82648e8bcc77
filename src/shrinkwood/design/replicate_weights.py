"""Replicate weights, and the scale that makes their spread a variance.

An estimate's variance is Σᵣ scaleᵣ (θᵣ - θ̄)². For that to hold of one row's total, the factors
fᵣ by which the replicates multiply its weight must have Σᵣ scaleᵣ (fᵣ - 1)² = 1. That identity
tells the methods apart.
"""

from dataclasses import dataclass

import numpy as np

from shrinkwood.design.survey import Survey
from shrinkwood.errors import ShrinkwoodError

_ROUNDING = 0.01
_MOST_ADJUSTMENT = 1.5
"""How far adjustments for non-response and calibration are taken to move the identity."""


@dataclass(frozen=True, eq=False)
class Replicates:
    """`factors` is replicates by rows. `df` is their rank within the domain, less one."""

    factors: np.ndarray
    scales: np.ndarray
    df: int

    @classmethod
    def of(
        cls, survey: Survey, weights: np.ndarray, columns: list[np.ndarray], in_domain: np.ndarray
    ) -> "Replicates":
        replicates, has_weight = np.array(columns), weights > 0
        if len(columns) < 2 or not weights.sum() / 2 < replicates.mean(0).sum() < 2 * weights.sum():
            raise ShrinkwoodError(
                "replicates must be two columns or more of full weights, with about the total of"
                " {weights!r}. If they are factors, multiply them by it.",
                weights=survey.weights,
            )
        in_use = replicates[:, in_domain]
        rank = np.linalg.matrix_rank(in_use @ in_use.T, rtol=1e-12, hermitian=True)
        factors = replicates / np.where(has_weight, weights, np.inf)
        return cls(factors, _scales(survey, factors[:, has_weight]), int(rank) - 1)


def _scales(survey: Survey, factors: np.ndarray) -> np.ndarray:
    scale, count = survey.scale, len(factors)
    if scale is None and survey.rho is not None:
        scale = "fay"
    if isinstance(scale, tuple) and len(scale) != count:
        raise ShrinkwoodError(
            "scale has {given} numbers, for {count} replicates.", given=len(scale), count=count
        )
    if not isinstance(scale, str | None):
        return np.broadcast_to(np.array(scale, float), count)
    stated = {"brr": 1 / count, "bootstrap": 1 / (count - 1), "sdr": 4 / count}
    if survey.rho is not None:
        stated["fay"] = 1 / (count * (1 - survey.rho) ** 2)
    if scale in stated:
        return np.full(count, stated[scale])

    squares = (factors - 1) ** 2
    with np.errstate(divide="ignore"):
        # A jackknife spreads one unit's weight over the others of its stratum. BRR has rho = 0.
        exact = {"fay": np.full(count, 1 / squares.sum(axis=0).mean())}
        exact["jackknife"] = 1 / factors.max(axis=1)
    is_balanced = np.ptp(np.sqrt(squares)) < _ROUNDING
    if is_balanced and scale in (None, "fay"):
        return exact["fay"]
    if scale in (None, "jackknife"):
        if np.abs(exact["jackknife"] @ squares - 1).max() < _ROUNDING:
            return exact["jackknife"]
        one_stratum = np.full(count, (count - 1) / count)
        if scale and 1 / _MOST_ADJUSTMENT < np.median(one_stratum @ squares) < _MOST_ADJUSTMENT:
            return one_stratum
    raise ShrinkwoodError(
        "These replicate weights do not show their scale. The survey's documentation gives it:"
        " write scale='jackknife' (without strata), 'brr', 'bootstrap' or 'sdr', or scale='fay'"
        " with its rho. Or give the number that multiplies the squared deviations, or one for each"
        " replicate."
    )
