"""Doubly robust scores, and what is inferred from them, whatever model gave the residuals."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import stdtr

from shrinkwood.design.columns import Columns, Schema
from shrinkwood.design.design import Design
from shrinkwood.design.formula.algebra import read_formula
from shrinkwood.design.roles import Roles
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.anderson_rubin import AndersonRubin, is_weak
from shrinkwood.inference.clustered import ClusterRobust
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.defaults import given_clusters
from shrinkwood.inference.estimates import Estimates
from shrinkwood.inference.independent import Robust
from shrinkwood.inference.scores import CovarianceEstimator, RowScores
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.runtime.parallel.threads import single_blas
from shrinkwood.runtime.records import saved

Rows: TypeAlias = np.ndarray | slice


@saved("Sampling")
class RowSampling(NamedTuple):
    """How the rows were drawn. `weights` include the repeats that `counts` gives.

    `is_asymptotic` gives a mean of independent rows DoubleML's error, without grf's n / (n - 1).
    `inflation` multiplies every variance; NaN withholds them all.
    """

    weights: Annotated[np.ndarray, "rows"]
    counts: Annotated[np.ndarray, "rows"]
    clusters: Annotated[np.ndarray | None, "rows"]
    is_asymptotic: bool = False
    inflation: float = 1.0

    def take(self, rows: Rows) -> "RowSampling":
        clusters = None if self.clusters is None else self.clusters[rows]
        return self._replace(
            weights=self.weights[rows], counts=self.counts[rows], clusters=clusters
        )

    def as_sample(self) -> Sample:
        """The rows as a covariance reads them, with no column."""
        n, roles = len(self.counts), Roles(cluster=self.clusters)
        rows, columns = np.arange(n), Columns(np.empty((n, 0)))
        return Sample(_no_design(), columns, rows, rows, n, n, roles=roles, counts=self.counts)


@cache
def _no_design() -> Design:
    return Design(read_formula("~ 1", []), Schema([]))


@dataclass(eq=False, kw_only=True)
class InfluenceScores(RowScores):
    """Influence values are scores whose bread is the identity."""

    values: np.ndarray

    def by_row(self) -> np.ndarray:
        return self.values


def doubly_robust_scores(
    effects: np.ndarray, y: np.ndarray, w: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Each row's effect, corrected by its residual (Robins, Rotnitzky and Zhao 1994).

    `y` and `w` are the residuals of the outcome and of the treatment, and `variance` is that of `w`
    given the predictors. None of them, nor `effects`, may have been fitted on the row itself.
    """
    return effects + w / variance * (y - w * effects)


def average_score(
    scores: np.ndarray, sampling: RowSampling, shares: np.ndarray | float = 1.0
) -> Estimates:
    """The total of `scores` over that of `shares`."""
    return as_estimates(*project(np.ones((len(scores), 1)), scores, sampling, shares), sampling)


def ratio_and_error(
    scores: np.ndarray, sampling: RowSampling, shares: np.ndarray | float = 1.0
) -> tuple[float, float]:
    average = average_score(scores, sampling, shares)
    return average.values[0], average.errors[0]


def first_stage_f(z: np.ndarray, w: np.ndarray, sampling: RowSampling) -> float:
    """The robust F of the treatment's residuals `w` on the instrument's, `z`."""
    slope, std_error = ratio_and_error(z * w, sampling._replace(inflation=1.0), z * z)
    return float((slope / std_error) ** 2) if std_error else np.inf


def weak_instrument_test(
    y: np.ndarray, w: np.ndarray, z: np.ndarray, sampling: RowSampling
) -> AndersonRubin | None:
    """The test that z (y - b w) has mean 0 at each effect b; None if the instrument is strong."""
    if np.isnan(sampling.inflation) or not is_weak(first_stage_f(z, w, sampling), 1):
        return None
    scale = float(y.std() / w.std())
    plain, ones = sampling._replace(inflation=1.0), np.ones((len(y), 1))
    moments, influence = zip(
        *(project(ones, z * v, plain, z * z) for v in (y, -scale * w)), strict=True
    )
    covariance = covariance_of(np.hstack(influence), plain)
    (start, mixed), (_mixed, slope) = covariance.matrix
    covariances = np.reshape([start, 2 * mixed, slope], (1, 3, 1, 1))
    return AndersonRubin(0.0, scale, np.array(moments), covariances, np.array([covariance.df]))


def jackknife_variance(scores: np.ndarray, shares: np.ndarray, sampling: RowSampling) -> float:
    """That of the ratio of two totals, from leaving out each cluster (CR3).

    The sandwich is too small when a few clusters carry most of the shares.
    """
    terms = np.column_stack([scores, shares])
    totals = group_sums(terms, np.asarray(sampling.clusters), weights=sampling.weights)
    overall, count = totals.sum(axis=0), len(totals)
    left_out = np.divide(*(overall - totals).T)
    return float(np.sum((left_out - overall[0] / overall[1]) ** 2) * (count - 1) / count)


def calibration_test(
    effects: np.ndarray, y: np.ndarray, w: np.ndarray, sampling: RowSampling
) -> pd.Series:
    """The slope of true effects on estimated ones, from the residuals `y` and `w`."""
    differences = effects - np.average(effects, weights=sampling.weights)
    unit = np.abs(differences).max() or 1
    slopes = as_estimates(
        *project(np.column_stack([w, w * differences / unit]), y, sampling), sampling
    )
    slope, std_error = slopes.values[-1], slopes.errors[-1]
    statistic = slope / std_error if std_error else 0.0
    results = {"estimate": slope / unit, "std_error": std_error / unit, "statistic": statistic}
    return pd.Series(results | {"p_value": stdtr(slopes.covariance.df, -statistic)})


def project(
    terms: np.ndarray, scores: np.ndarray, sampling: RowSampling, shares: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """The slopes under which `scores - shares * (terms @ slopes)` is orthogonal to the terms, and
    the influence on them of one copy of each row. With shares of 1, that is least squares."""
    weights = sampling.weights
    with single_blas:
        solver = np.linalg.pinv(terms.T * (weights * shares) @ terms) @ terms.T * weights
        slopes = solver @ scores
        residuals = (scores - shares * (terms @ slopes)) / sampling.counts
    return slopes, np.sqrt(sampling.inflation) * (solver * residuals).T


def covariance_of(influence: np.ndarray, sampling: RowSampling, rank: int = 1) -> Covariance:
    """Its small-sample factor allows for `rank` slopes."""
    n, width = float(sampling.counts.sum()), influence.shape[1]
    estimator: CovarianceEstimator = ClusterRobust(given_clusters, [])
    if sampling.clusters is None:
        if n <= 1:
            raise ShrinkwoodError(
                "sample_weight counts repeats; give sampling weights as weights=."
            )
        rank = 0 if sampling.is_asymptotic and rank == 1 else rank
        estimator = Robust("hc1" if rank else "hc0")
    scores = InfluenceScores(
        values=influence,
        head=sampling.as_sample(),
        n=n,
        rank=rank,
        bread=np.eye(width),
        classical=Covariance(matrix=np.full((width, width), np.nan), df=n - rank),
    )
    with single_blas:
        return replace(estimator(scores), rests_on_fills=bool(np.isnan(sampling.inflation)))


def as_estimates(
    slopes: np.ndarray, influence: np.ndarray, sampling: RowSampling, rank: int = 1
) -> Estimates:
    count = len(slopes)
    return Estimates(
        pd.RangeIndex(count), slopes, np.eye(count), covariance_of(influence, sampling, rank)
    )
