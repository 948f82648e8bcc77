"""One cohort against its controls, between two periods.

Each unit has a change Δ (n,), a weight w (n,), and perhaps covariates X (n, p). Without them, the
effect is the difference of the two mean changes. With them it is Sant'Anna and Zhao's (2020):

    Σ₁ w e / Σ₁ w − Σ₀ w o e / Σ₀ w o,   e = Δ − Xβ,

where Σ₁ sums over the treated and Σ₀ over the controls, β is least squares on the controls, and o
is the odds of being in the cohort, from a logit.
"""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from shrinkwood.numerics.newton import newton_iterates, orthonormaliser
from shrinkwood.numerics.products import gram

_TRIMMED, _SEPARATED = 0.995, 0.999  # propensities, as in R's DRDID and did
_MOST_STEPS = 50
_NIL = 1e-9


class Arm(NamedTuple):
    """A unit that is not seen in both periods has a weight of 0."""

    changes: np.ndarray
    weights: np.ndarray


class TwoByTwo(NamedTuple):
    """`treated` and `controls` are each unit's influence on `estimate`.

    Attributes:
        residuals: each control's change, less what was expected of it.
        inflation: for each control, by how much the covariates add to the effect of deleting it.
        is_separated: the covariates tell the arms apart, so the odds were left out.
    """

    estimate: float
    treated: np.ndarray
    controls: np.ndarray
    residuals: np.ndarray
    inflation: np.ndarray | None = None
    is_separated: bool = False


def difference_of_means(treated: Arm, controls: Arm) -> TwoByTwo:
    totals = treated.weights.sum(), controls.weights.sum()
    means = [
        arm.weights @ arm.changes / n for arm, n in zip((treated, controls), totals, strict=True)
    ]
    residuals = controls.changes - means[1]
    influence = residuals * controls.weights
    influence *= -1 / totals[1]
    of_treated = (treated.changes - means[0]) * treated.weights / totals[0]
    return TwoByTwo(means[0] - means[1], of_treated, influence, residuals)


def doubly_robust(treated: Arm, controls: Arm, covariates: np.ndarray) -> TwoByTwo | None:
    """`covariates` has the rows of the treated first. None if the controls cannot tell what to
    expect of them, as when a level is theirs alone."""
    changes, weights = (np.concatenate(pair) for pair in zip(treated, controls, strict=True))
    weights /= weights.sum()
    n_treated = len(treated.weights)
    is_treated = np.arange(len(weights)) < n_treated
    X = _orthonormal(covariates, weights)
    of_controls = np.where(is_treated, 0, weights)
    control_gram = gram(X, of_controls)
    is_singular = np.linalg.eigvalsh(control_gram)[0] < _NIL * of_controls.sum()
    if is_singular or np.count_nonzero(of_controls) <= X.shape[1]:
        return None
    bread = np.linalg.inv(control_gram)
    residuals = changes - X @ (bread @ (of_controls * changes @ X))

    propensities = _propensities(X, is_treated, weights)
    if is_separated := bool(propensities[weights > 0].max() >= _SEPARATED):
        propensities = np.full(len(X), weights[:n_treated].sum())
    kept = np.where(propensities < _TRIMMED, propensities, 0)
    odds = kept / (1 - kept) if kept[of_controls > 0].any() else 1.0
    shares = [part / part.sum() for part in (weights - of_controls, of_controls * odds)]
    means = [share @ residuals for share in shares]
    by_arm = [share * (residuals - mean) for share, mean in zip(shares, means, strict=True)]

    influence = by_arm[0] - by_arm[1]
    influence -= of_controls * residuals * (X @ (bread @ ((shares[0] - shares[1]) @ X)))
    if not is_separated:
        information = gram(X, weights * propensities * (1 - propensities))
        direction = np.linalg.lstsq(information, by_arm[1] @ X, _NIL)[0]
        influence -= weights * (is_treated - propensities) * (X @ direction)
    leverages = of_controls * np.einsum("ij,ij->i", X @ bread, X)
    inflation = (1 - of_controls / of_controls.sum()) / np.maximum(1 - leverages, 1e-6)
    return TwoByTwo(
        means[0] - means[1],
        influence[:n_treated],
        influence[n_treated:],
        residuals[n_treated:],
        inflation[n_treated:],
        is_separated,
    )


def _orthonormal(covariates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A constant, then a basis of the columns that vary. The weights add up to 1."""
    shifted = covariates - covariates[weights.argmax()]  # which makes a constant exactly 0
    centred = shifted - weights @ shifted
    covariance = gram(centred, weights)
    varies = np.flatnonzero(covariance.diagonal() > 0)
    if not len(varies):
        return np.ones((len(weights), 1))
    scale = covariance.diagonal()[varies] ** -0.5
    basis = orthonormaliser(covariance[np.ix_(varies, varies)] * np.outer(scale, scale))
    return np.column_stack([np.ones(len(weights)), centred[:, varies] @ (scale[:, None] * basis)])


def _propensities(X: np.ndarray, is_treated: np.ndarray, weights: np.ndarray) -> np.ndarray:
    def objective(theta: np.ndarray) -> tuple[float, Callable[[], tuple[np.ndarray, np.ndarray]]]:
        p = expit(X @ theta)
        likelihoods = np.where(is_treated, p, 1 - p).clip(1e-300)
        deviance = -2 * weights @ np.log(likelihoods)
        return deviance, lambda: (weights * (is_treated - p) @ X, gram(X, weights * p * (1 - p)))

    theta = np.zeros(X.shape[1])
    theta[0] = np.log(weights[is_treated].sum() / weights[~is_treated].sum())
    iterates = newton_iterates(objective, theta, rounding=1e-14, least_information=1e-13)
    for iterate in islice(iterates, _MOST_STEPS):
        theta = iterate.theta + iterate.step
        if iterate.decrement < 1e-12:
            break
    return expit(X @ theta)
