"""The loop of `risk_sweeps.sweep`."""

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel


@kernel(allocates=False)
def sweep_sets(
    slot: np.ndarray,
    event: np.ndarray,
    joined: np.ndarray,
    tied: np.ndarray,
    weights: np.ndarray,
    risks: np.ndarray,
    sums: np.ndarray,
    logs: np.ndarray,
) -> None:
    """Turn each fit's `risks` into expected events, and fill any `logs` of the risk sums.

    For each set, `sums` first holds the risk of its censored and of its failing rows, the weight of
    the deaths and Efron's number of steps. The first two then become those rows' exposures.
    """
    for fit in range(len(risks)):
        own = min(fit, len(weights) - 1)
        for k in range(len(sums)):
            for j in range(4):
                sums[k, j] = 0.0
        for i in range(len(slot)):
            k, weight, kind = slot[i], weights[own, i], int(event[i])
            sums[k, kind] += weight * risks[fit, i]
            sums[k, 2] += weight * kind
            sums[k, 3] += tied[i] * (weight > 0)
        at_risk = 0.0
        for k in range(len(sums) - 1, -1, -1):
            failing, deaths, steps = sums[k, 1], sums[k, 2], max(sums[k, 3], 1.0)
            at_risk = at_risk * joined[k] + sums[k, 0] + failing
            whole = kept = 0.0
            for step in range(int(steps) if deaths > 0 else 0):
                gone = step / steps
                left = at_risk - gone * failing
                hazard = deaths / (steps * left)
                whole += hazard
                kept += hazard * (1 - gone)
                if len(logs):
                    logs[fit] += deaths / steps * np.log(left)
            sums[k, 0], sums[k, 1] = whole, kept
        earlier = 0.0
        for k in range(len(sums)):
            sums[k, 0] += earlier
            sums[k, 1] += earlier
            earlier = sums[k, 0] * joined[k]
        for i in range(len(slot)):
            risks[fit, i] *= sums[slot[i], int(event[i])]
