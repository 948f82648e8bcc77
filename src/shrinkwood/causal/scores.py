"""Doubly robust scores, and what is inferred from them, whatever model gave the residuals."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import stdtr

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.anderson_rubin import AndersonRubin, is_weak
from shrinkwood.inference.sandwich import robust_covariance, sum_by
from shrinkwood.inference.wald import critical_value
from shrinkwood.runtime.records import saved
from shrinkwood.runtime.threads import single_blas

Rows: TypeAlias = np.ndarray | slice


@saved("Sampling")
class Sampling(NamedTuple):
    """How the rows were drawn. `weights` include the repeats that `counts` gives.

    `is_asymptotic` gives a mean of independent rows DoubleML's error, without grf's n / (n - 1).
    `inflation` multiplies every variance; NaN withholds them all.
    """

    weights: np.ndarray
    counts: np.ndarray
    clusters: np.ndarray | None
    is_asymptotic: bool = False
    inflation: float = 1.0

    def take(self, rows: Rows) -> "Sampling":
        clusters = None if self.clusters is None else self.clusters[rows]
        return self._replace(
            weights=self.weights[rows], counts=self.counts[rows], clusters=clusters
        )


class Slopes(NamedTuple):
    values: np.ndarray
    covariance: np.ndarray
    df: float | None


def doubly_robust_scores(
    effects: np.ndarray, y: np.ndarray, w: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Each row's effect, corrected by its residual (Robins, Rotnitzky and Zhao 1994).

    `y` and `w` are the residuals of the outcome and of the treatment, and `variance` is that of `w`
    given the predictors. None of them, nor `effects`, may have been fitted on the row itself.
    """
    return effects + w / variance * (y - w * effects)


def average_score(
    scores: np.ndarray, sampling: Sampling, level: float, shares: np.ndarray | float = 1.0
) -> pd.Series:
    """The total of `scores` over that of `shares`, with its error and its interval."""
    (estimate,), covariance, df = project(np.ones((len(scores), 1)), scores, sampling, shares)
    error = np.sqrt(covariance[0, 0])
    half = critical_value(level, df) * error
    bounds = {"conf_low": estimate - half, "conf_high": estimate + half}
    return pd.Series({"estimate": estimate, "std_error": error} | bounds)


def first_stage_f(z: np.ndarray, w: np.ndarray, sampling: Sampling) -> float:
    """The robust F of the treatment's residuals `w` on the instrument's, `z`."""
    slope, error = average_score(z * w, sampling._replace(inflation=1.0), 0.95, z * z).iloc[:2]
    return float((slope / error) ** 2) if error else np.inf


def weak_instrument_test(
    y: np.ndarray, w: np.ndarray, z: np.ndarray, sampling: Sampling
) -> AndersonRubin | None:
    """The test that z (y - b w) has mean 0 at each effect b; None if the instrument is strong."""
    if np.isnan(sampling.inflation) or not is_weak(first_stage_f(z, w, sampling), 1):
        return None
    scale = float(y.std() / w.std())
    ones, plain = np.ones((len(y), 1)), sampling._replace(inflation=1.0)
    start, slope, both = (
        project(ones, z * part, plain, z * z) for part in (y, -scale * w, y - scale * w)
    )
    mixed = both.covariance - start.covariance - slope.covariance
    covariances = np.array([[start.covariance, mixed, slope.covariance]])
    moments = np.array([start.values, slope.values])
    return AndersonRubin(0.0, scale, moments, covariances, np.array([start.df], float))


def jackknife_variance(scores: np.ndarray, shares: np.ndarray, sampling: Sampling) -> float:
    """That of the ratio of two totals, from leaving out each cluster (CR3).

    The sandwich is too small when a few clusters carry most of the shares.
    """
    weighted = np.column_stack([scores, shares]) * sampling.weights[:, None]
    totals = sum_by(np.asarray(sampling.clusters), weighted)[1]
    whole, count = totals.sum(axis=0), len(totals)
    left_out = np.divide(*(whole - totals).T)
    return float(np.sum((left_out - whole[0] / whole[1]) ** 2) * (count - 1) / count)


def calibration_test(
    effects: np.ndarray, y: np.ndarray, w: np.ndarray, sampling: Sampling
) -> pd.Series:
    """The slope of true effects on estimated ones, from the residuals `y` and `w`."""
    differences = effects - np.average(effects, weights=sampling.weights)
    unit = np.abs(differences).max() or 1
    slopes, covariance, df = project(np.column_stack([w, w * differences / unit]), y, sampling)
    slope, error = slopes[-1], np.sqrt(covariance[-1, -1])
    statistic = slope / error if error else 0.0
    results = {"estimate": slope / unit, "std_error": error / unit, "statistic": statistic}
    return pd.Series(results | {"p_value": stdtr(df, -statistic)})


def project(
    terms: np.ndarray,
    scores: np.ndarray,
    sampling: Sampling,
    shares: np.ndarray | float = 1.0,
    rank: int = 1,
) -> Slopes:
    """The slopes under which `scores - shares * (terms @ slopes)` is orthogonal to the terms.

    With shares of 1, that is weighted least squares. The errors allow for `rank` slopes.
    """
    weights, counts, clusters, is_asymptotic, inflation = sampling
    if clusters is None and counts.sum() <= 1:
        raise ShrinkwoodError("sample_weight counts repeats; give sampling weights as weights=.")
    with single_blas:
        solver = np.linalg.pinv(terms.T * (weights * shares) @ terms) @ terms.T * weights
        slopes = solver @ scores
        influence = np.sqrt(inflation) * (solver * (scores - shares * (terms @ slopes))).T
        if clusters is not None:
            return Slopes(slopes, *robust_covariance(influence, clusters=clusters, rank=rank))
        rank = 0 if is_asymptotic and rank == 1 else rank
        copy = influence / counts[:, None]
        return Slopes(slopes, *robust_covariance(copy, counts=counts, rank=rank))
