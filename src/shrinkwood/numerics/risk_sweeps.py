"""The partial likelihood of many fits in one call, as a path of penalties needs it."""

import numpy as np

from shrinkwood.numerics import risk_sweep_kernel as kernel
from shrinkwood.numerics.risk_sets import RiskSets

_WIDEST = 300.0  # range of log hazards that one common scale holds


def sweep(
    sets: RiskSets,
    eta: np.ndarray,
    weights: np.ndarray,
    *,
    efron: bool,
    counts: np.ndarray | None = None,
    with_loglik: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """`RiskSetSums.expected` and, if asked, `RiskSetSums.loglik`, for each row of `eta`.

    `weights` has a row for each, or one for all.
    """
    relative = eta - eta.max(axis=1, keepdims=True)
    if not relative.min() > -_WIDEST:
        pairs = zip(eta, np.broadcast_to(weights, eta.shape), strict=True)
        likelihoods = [sets.at(*pair, efron=efron, counts=counts) for pair in pairs]
        return np.array([likelihood.expected for likelihood in likelihoods]), np.array(
            [likelihood.loglik for likelihood in likelihoods]
        )
    tied = sets.event * efron * (1.0 if counts is None else np.ceil(counts))
    expected, logs = np.exp(relative, order="C"), np.zeros(len(eta) * with_loglik)
    sums = np.empty((len(sets.joined), 4))
    weights = np.require(weights, float, ["C", "W"])
    kernel.sweep_sets(sets.slot, sets.event, sets.joined, tied, weights, expected, sums, logs)
    return expected, np.vecdot(relative, weights * sets.event) - logs if with_loglik else logs
