"""Counts whose variance is their mean."""

import numpy as np
from scipy.special import gammaln, xlogy

from shrinkwood.families.boosting import PoissonLoss
from shrinkwood.families.family import Family
from shrinkwood.families.links import LOG
from shrinkwood.families.losses import poisson_deviance
from shrinkwood.language import deferred


class Poisson(Family):
    name, task, link = "poisson", "count", LOG
    absorbs_effects = takes_random_effects = True
    boosting = PoissonLoss()
    ratio_name = deferred("Rate ratio")
    _title = deferred("Poisson regression")
    nominal_rows = deferred("Poisson counts")

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def latent_variance(self, overall_mean: float) -> float:
        return float(np.log1p(1 / overall_mean))

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return poisson_deviance(y, mean)

    def saturated_loglik(self, y: np.ndarray, dispersion: float = 1.0) -> np.ndarray:
        return xlogy(y, y) - y - gammaln(y + 1)

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return 2 * (xlogy(y, y) - y * eta - y + self.mean(eta))

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = self.mean(eta)
        return y - mean, mean
