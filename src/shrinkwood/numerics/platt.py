"""Platt's (1999) scaling: probabilities from a logistic regression on one score."""

from collections.abc import Callable
from itertools import islice

import numpy as np
from scipy.special import expit, logit

from shrinkwood.numerics.newton import newton_iterates
from shrinkwood.numerics.products import gram


def platt_scaling(
    scores: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> np.ndarray:
    """The slope and the intercept of the log-odds of `targets`, which lie between 0 and 1.

    Log-odds are held within `bounds`, as the caller will hold them. The log loss is continued
    along its tangent beyond the bounds.
    """
    inputs = np.stack([scores, np.ones(len(scores))])

    def objective(
        coefficients: np.ndarray,
    ) -> tuple[float, Callable[[], tuple[np.ndarray, np.ndarray]]]:
        logits = coefficients @ inputs
        clipped = logits.clip(*bounds)
        probability = expit(clipped)
        losses = np.logaddexp(0, clipped) + probability * (logits - clipped) - targets * logits
        return 2 * float(weights @ losses), lambda: (
            inputs @ (weights * (targets - probability)),
            gram(inputs.T, weights * probability * (1 - probability)),
        )

    start = np.array([0.0, logit(np.average(targets, weights=weights))])
    least_information = 1e-15 * np.trace(gram(inputs.T, weights))
    for last in islice(
        newton_iterates(objective, start, rounding=0.0, least_information=least_information), 100
    ):
        if np.abs(last.step).max() < 1e-8:
            return last.theta + last.step
    return last.theta
