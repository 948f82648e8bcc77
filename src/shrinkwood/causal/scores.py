"""Doubly robust scores, and what is inferred from them, whatever model gave the residuals."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.sandwich import robust_covariance
from shrinkwood.inference.wald import critical_value
from shrinkwood.runtime.threads import single_blas


class Sampling(NamedTuple):
    """How the rows were drawn. `weights` include the repeats that `counts` gives."""

    weights: np.ndarray
    counts: np.ndarray
    clusters: np.ndarray | None


def doubly_robust_scores(
    effects: np.ndarray, y: np.ndarray, w: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Each row's effect, corrected by its residual (Robins, Rotnitzky and Zhao 1994).

    `y` and `w` are the residuals of the outcome and of the treatment, and `variance` is that of `w`
    given the predictors. None of them, nor `effects`, may have been fitted on the row itself.
    """
    return effects + w / variance * (y - w * effects)


def average_score(scores: np.ndarray, sampling: Sampling, level: float) -> pd.Series:
    estimate, error, df = _last_slope(np.ones((len(scores), 1)), scores, sampling)
    half = critical_value(level, df) * error
    bounds = {"conf_low": estimate - half, "conf_high": estimate + half}
    return pd.Series({"estimate": estimate, "std_error": error} | bounds)


def calibration_test(
    effects: np.ndarray, y: np.ndarray, w: np.ndarray, sampling: Sampling
) -> pd.Series:
    """The slope of true effects on estimated ones, from the residuals `y` and `w`."""
    differences = effects - np.average(effects, weights=sampling.weights)
    unit = np.abs(differences).max() or 1
    slope, error, df = _last_slope(np.column_stack([w, w * differences / unit]), y, sampling)
    statistic = slope / error if error else 0.0
    results = {"estimate": slope / unit, "std_error": error / unit, "statistic": statistic}
    return pd.Series(results | {"p_value": stdtr(df, -statistic)})


def _last_slope(terms: np.ndarray, y: np.ndarray, sampling: Sampling) -> tuple[float, float, float]:
    """The last weighted least-squares slope, its robust standard error and degrees of freedom."""
    weights, counts, clusters = sampling
    if clusters is None and counts.sum() <= 1:
        raise ShrinkwoodError("sample_weight counts repeats; give sampling weights as weights=.")
    root = np.sqrt(weights)
    with single_blas:
        solver = np.linalg.pinv(terms * root[:, None]) * root
        slopes = solver @ y
        influence = solver[-1] * (y - terms @ slopes)
        if clusters is None:
            covariance, df = robust_covariance(influence / counts, counts=counts)
        else:
            covariance, df = robust_covariance(influence, clusters=clusters)
    return float(slopes[-1]), float(np.sqrt(covariance[0, 0])), df
