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
        weighting = min(fit, len(weights) - 1)
        for k in range(len(sums)):
            for j in range(4):
                sums[k, j] = 0.0
        for i in range(len(slot)):
            k, weight, kind = slot[i], weights[weighting, i], int(event[i])
            sums[k, kind] += weight * risks[fit, i]
            sums[k, 2] += weight * kind
            sums[k, 3] += tied[i] * (weight > 0)
        at_risk = 0.0
        for k in range(len(sums) - 1, -1, -1):
            failing, deaths, steps = sums[k, 1], sums[k, 2], max(sums[k, 3], 1.0)
            at_risk = at_risk * joined[k] + sums[k, 0] + failing
            hazard_sum = tied_hazard_sum = 0.0
            for step in range(int(steps) if deaths > 0 else 0):
                fraction = step / steps
                denominator = at_risk - fraction * failing
                hazard = deaths / (steps * denominator)
                hazard_sum += hazard
                tied_hazard_sum += hazard * (1 - fraction)
                if len(logs):
                    logs[fit] += deaths / steps * np.log(denominator)
            sums[k, 0], sums[k, 1] = hazard_sum, tied_hazard_sum
        earlier = 0.0
        for k in range(len(sums)):
            sums[k, 0] += earlier
            sums[k, 1] += earlier
            earlier = sums[k, 0] * joined[k]
        for i in range(len(slot)):
            risks[fit, i] *= sums[slot[i], int(event[i])]
