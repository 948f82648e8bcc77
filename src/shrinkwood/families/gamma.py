"""Positive amounts whose spread grows with their mean."""

import numpy as np
from scipy.special import gammaln

from shrinkwood.families.family import Family
from shrinkwood.families.links import LOG
from shrinkwood.language import deferred


class Gamma(Family):
    name, task, link = "gamma", "regression", LOG
    estimates_dispersion = True
    ratio_name = deferred("Ratio of means")
    _title = deferred("Gamma regression (log link)")

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean**2

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        ratio = y / mean
        return 2 * (ratio - 1 - np.log(ratio))

    def saturated_loglik(self, y: np.ndarray, dispersion: float = 1.0) -> np.ndarray:
        shape = 1 / dispersion
        return shape * (np.log(shape) - 1) - gammaln(shape) - np.log(y)

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        score = y / self.mean(eta) - 1
        return score, np.ones_like(score)

    def observed_information(self, y: np.ndarray, eta: np.ndarray, score: np.ndarray) -> np.ndarray:
        # A floor, since a mean far above every response leaves no curvature to size a step by.
        return np.maximum(score + 1, 1e-4)
