"""Covariances for independent rows."""

from dataclasses import dataclass

import numpy as np

from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.sandwich import sandwich
from shrinkwood.inference.scores import Scores


def classical(scores: Scores) -> Covariance:
    """Takes the model's word for the variance of each row."""
    return scores.classical


@dataclass(frozen=True)
class Robust:
    """White's (1980) "hc0", or MacKinnon and White's (1985) "hc1" or "hc3"."""

    kind: str
    reason: str | None = None

    def __call__(self, scores: Scores) -> Covariance:
        meat = scores.leave_one_out_meat() if self.kind == "hc3" else scores.meat()
        n, factor = scores.n, 1.0
        if self.kind == "hc1":
            factor = n / (n - scores.rank) if n > scores.rank else np.nan
        return Covariance(
            matrix=sandwich(scores.bread, factor * meat),
            df=scores.classical.df,
            kind=self.kind,
            reason=self.reason,
            factor=factor,
        )
