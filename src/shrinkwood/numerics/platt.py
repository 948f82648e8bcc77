"""Platt's (1999) scaling: probabilities from a logistic regression on one score."""

import numpy as np
from scipy.special import expit, logit


def platt_scaling(
    scores: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> np.ndarray:
    """The slope and the intercept of the log-odds of `targets`, which lie between 0 and 1.

    Log-odds are held within `bounds`, as the caller will hold them. Newton's steps are halved until
    they lower the log loss, which is continued along its tangent beyond the bounds.
    """
    inputs = np.stack([scores, np.ones(len(scores))])

    def loss(line: np.ndarray) -> float:
        logits = line @ inputs
        held = logits.clip(*bounds)
        losses = np.logaddexp(0, held) + expit(held) * (logits - held) - targets * logits
        return float(weights @ losses)

    line = np.array([0.0, logit(np.average(targets, weights=weights))])
    current = loss(line)
    for _ in range(100):
        chance = expit((line @ inputs).clip(*bounds))
        curvature = (inputs * (weights * chance * (1 - chance))) @ inputs.T
        step = np.linalg.lstsq(curvature, inputs @ (weights * (targets - chance)))[0]
        while (following := loss(line + step)) > current + 1e-12 * abs(current):
            step /= 2
        line, current = line + step, following
        if np.abs(step).max() < 1e-8:
            break
    return line
