"""Estimates whose covariance is that of their replicates."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.estimates import Estimates
from shrinkwood.language import _


class Resampled(Covariance):
    def label(self, name_of: Callable[[str], str] = str) -> str:
        return _("Bootstrap")

    def _description(self) -> str:
        return _("bootstrap")


def resampled(estimate: pd.Series, replicates: np.ndarray) -> Estimates:
    """`replicates` has a row per resample, and NaN where it failed.

    Each resample is an error of its own, since the matrix of many predictions would not fit.
    """
    succeeded = ~np.isnan(replicates)
    counts, loadings = succeeded.sum(axis=0), np.where(succeeded, replicates - estimate.values, 0.0)
    with np.errstate(all="ignore"):
        loadings -= loadings.sum(axis=0) / counts
        loadings *= succeeded / np.sqrt(counts - 1.0)
    covariance = Resampled(matrix=np.empty((0, 0)), kind="bootstrap")
    no_parameter = np.empty((len(estimate), 0))
    return Estimates(estimate.index, estimate.to_numpy(), no_parameter, covariance, loadings.T)
