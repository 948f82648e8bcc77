"""What a linear predictor `eta` means for a response, and how well it fits."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shrinkwood.design.response import Task
from shrinkwood.families.links import Link
from shrinkwood.language import deferred


@dataclass(frozen=True)
class Family:
    """A distribution with its link, as in R. Fields, if any, are its fitted parameters.

    A subclass gives its `name`, `task`, `link`, `variance` and `unit_deviance`. Every other member
    follows from those, and is overridden only for precision, speed or wording. Arguments broadcast.
    """

    name: ClassVar[str]
    task: ClassVar[Task]
    link: ClassVar[Link]

    two_classes: ClassVar[bool] = False
    """`y` is 1 for the positive class and 0 for the baseline."""
    per_class: ClassVar[bool] = False
    """`y` holds class codes, and the last axis of `eta` has one entry per class."""
    takes_offset: ClassVar[bool] = True
    estimates_dispersion: ClassVar[bool] = False
    """The variance is `variance(mean)` times a parameter, so tests use Student's t."""
    is_least_squares: ClassVar[bool] = False
    """Means and cross-products are enough to fit it."""
    sums_over_rows: ClassVar[bool] = True
    """If not, as in a partial likelihood, methods need all the rows at once, never a block."""

    ratio_name: ClassVar[str | None] = None
    """What the exponential of a coefficient is, where it is anything."""
    deviance_name: ClassVar[str] = deferred("mean deviance")
    measures: ClassVar[tuple[str, ...]] = ("deviance", "rmse", "mae", "r2")
    """What a comparison shows. The first ranks the models, by `loss`."""

    def variance(self, mean: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def saturated_loglik(self, y: np.ndarray, dispersion: float = 1.0) -> np.ndarray:
        """Each row's log-likelihood at a mean of `y`; NaN, as is then the AIC, if there is none."""
        return np.full(len(y), np.nan)

    def check_response(self, y: np.ndarray, name: str) -> None:
        """Raise if `y` holds a value that the distribution cannot give."""

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return self.link.inverse(eta)

    def predictions(self, eta: np.ndarray) -> np.ndarray:
        """Means, or one probability column per class."""
        return self.mean(eta)

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Each row's share of the deviance."""
        return self.unit_deviance(y, self.mean(eta))

    def loss(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Each held-out row's loss under any model's `predictions`."""
        return self.unit_deviance(y, predicted)

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihood's slope in `eta`, and its expected curvature."""
        mean, slope = self.mean(eta), self.link.slope(eta)
        weight = slope / self.variance(mean)
        return (y - mean) * weight, slope * weight

    def observed_information(
        self, y: np.ndarray, eta: np.ndarray, score: np.ndarray
    ) -> np.ndarray | None:
        """Under a non-canonical link, the curvature that makes Newton's method quadratic."""
        return None

    def pearson(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Each row's squared Pearson residual."""
        mean = self.mean(eta)
        return (y - mean) ** 2 / np.maximum(self.variance(mean), 1e-300)

    def starting_eta(self, y: np.ndarray, overall_mean: float) -> np.ndarray:
        """Halfway between each row and the mean, which keeps it off the edge of the link."""
        return self.link.function((y + overall_mean) / 2)
