"""Numbers with a constant variance."""

import numpy as np

from shrinkwood.families.boosting import SquaredLoss
from shrinkwood.families.family import Family
from shrinkwood.families.links import IDENTITY
from shrinkwood.language import deferred


class Gaussian(Family):
    name, task, link = "gaussian", "regression", IDENTITY
    estimates_dispersion = is_least_squares = takes_random_effects = True
    deviance_name = deferred("mean squared error")
    measures = ("rmse", "mae", "r2")
    boosting = SquaredLoss()
    _title = deferred("Least squares")

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return np.ones_like(mean)

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return (y - mean) ** 2

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return y - eta, np.ones_like(eta)
