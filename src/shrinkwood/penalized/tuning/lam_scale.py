"""The two scales of a penalty: beside the mean loss, as glmnet has it, or beside the RSS."""

from dataclasses import dataclass

import numpy as np

LAM_SCALES = ("mean", "rss")


def mean_l1_ratio(l1_ratio: float, lam_scale: str) -> float:
    """The solvers halve the squares of the penalty and the textbooks do not, so the mix differs."""
    return l1_ratio / (2 - l1_ratio) if lam_scale == "rss" else l1_ratio


def rss_l1_ratio(mean_ratio: float) -> float:
    return 2 * mean_ratio / (1 + mean_ratio)


def rss_per_mean(n: float, mean_ratio: float) -> float:
    """n for ridge, and 2n for the lasso."""
    return n * (1 + mean_ratio)


@dataclass(frozen=True)
class UserScale:
    """The user's penalties are `unit` times the solvers'. `given` are those of the setting."""

    unit: float
    given: np.ndarray | None

    def solved(self) -> np.ndarray | None:
        return None if self.given is None else self.given / self.unit

    def shown(self, lams: np.ndarray) -> np.ndarray:
        """Given penalties come back without round-off, so that they can be looked up."""
        return lams * self.unit if self.given is None else self.given[: len(lams)]
