"""Bands that hold all of several estimates at once, and the test that goes with them.

Both rest on the largest |t| (Montiel Olea and Plagborg-Møller 2019). Each estimate keeps its
degrees of freedom, and their p-values are tied by a Gaussian copula.
"""

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.inference.estimates import Estimates
from shrinkwood.inference.wald import critical_value
from shrinkwood.numerics.seeds import stream

_N_DRAWS = 20_000


class LargestT:
    """For the `estimates` that can be tested, given the `covariance` that their tests rest on.

    Those that are `left_out` get no band.
    """

    def __init__(self, estimates: Estimates, covariance: np.ndarray, left_out: np.ndarray) -> None:
        self._values = estimates.values
        errors, df = estimates.test_errors
        self._errors = np.where(left_out, np.nan, errors)
        self._df = np.broadcast_to(np.inf if df is None else df, self._errors.shape)
        self._tested = tested = np.flatnonzero(self._errors > 0)
        # Few degrees of freedom overstate correlations, which would narrow the band.
        scale = 1 / self._errors[tested] / np.sqrt(1 + len(tested) / self._df[tested])
        correlations = covariance[np.ix_(tested, tested)] * np.outer(scale, scale)
        np.fill_diagonal(correlations, 1)
        variances, axes = np.linalg.eigh(correlations)
        root = (axes * np.sqrt(variances.clip(0))) @ axes.T
        draws = root @ stream(0).standard_normal((len(tested), _N_DRAWS))
        self._least_p_values = 2 * special.ndtr(-np.abs(draws).max(axis=0, initial=0))

    def half_widths(self, level: float) -> np.ndarray:
        pointwise_level = max(level, 1 - float(np.quantile(self._least_p_values, 1 - level)))
        return critical_value(pointwise_level, self._df) * self._errors

    def test(self) -> pd.Series:
        """That all are 0: the clearest one's |t|, their number `df`, and the `p_value`."""
        tested = self._tested
        if not len(tested):
            return pd.Series({"statistic": np.nan, "df": 0.0, "p_value": np.nan})
        statistics = np.abs(self._values[tested]) / self._errors[tested]
        p_values = 2 * special.stdtr(self._df[tested], -statistics)
        least = p_values.min()
        # Beyond the draws, Bonferroni's bound takes over.
        simulated = (1 + np.count_nonzero(self._least_p_values <= least)) / (1 + _N_DRAWS)
        p_value = np.clip(simulated, least, len(tested) * least)
        statistic = statistics[p_values.argmin()]
        return pd.Series({"statistic": statistic, "df": len(tested), "p_value": p_value})
