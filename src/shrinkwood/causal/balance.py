"""How far the arms differ on each predictor, before and after weighting by the propensity."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.causal.averages import TARGETS
from shrinkwood.causal.contrast import Contrast
from shrinkwood.design.sample import Sample
from shrinkwood.estimator.conformal import effective_rows
from shrinkwood.inference.descriptive import standardised_differences

LARGE_DIFFERENCE = 0.1  # standard deviations (Austin 2009)
_LEAST_PROPENSITY = 0.01  # as in DoubleML
_ROUNDING = 1e-10
_MOST_LEVELS = 30  # of a factor: the commonest
_MOST_SPARSE = 200  # columns of a sparse table: the fullest


class Predictors(NamedTuple):
    """A row of `values` for each number, level and mark of missing values; NaN where missing."""

    values: np.ndarray
    names: list[str]
    variables: list[str]


def predictors_of(sample: Sample, used: np.ndarray) -> Predictors:
    """Those that vary among the rows `used`."""
    features, described = sample.features(), sample.design.feature_list()
    if sparse.issparse(features):
        filled = np.bincount(features.indices, minlength=features.shape[1])
        kept = np.sort(np.argsort(-filled, kind="stable")[:_MOST_SPARSE])
        features, described = features[:, kept].toarray(), [described[j] for j in kept]
    columns = []
    for x, (name, variable, levels) in zip(features.T, described, strict=True):
        is_missing = np.isnan(x)
        if levels is None:
            columns.append((x, name, variable))
        else:
            sizes = np.bincount(x[~is_missing].astype(np.intp), minlength=len(levels))
            shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LEVELS])
            shown = shown[1:] if len(levels) == 2 else shown
            columns += [(x == level, f"{name} = {levels[level]}", variable) for level in shown]
        if is_missing.any():
            columns.append((is_missing, f"missing({name})", variable))
    columns = [
        column
        for column in columns
        if np.fmax.reduce(column[0][used]) > np.fmin.reduce(column[0][used])
    ]
    values = np.array([column[0] for column in columns], np.float64).reshape(len(columns), sample.n)
    return Predictors(values, [column[1] for column in columns], [column[2] for column in columns])


def balancing_weights(treated: np.ndarray, propensity: np.ndarray, target: str) -> np.ndarray:
    """What makes each arm resemble the target's rows (Li, Morgan and Zaslavsky 2018)."""
    if target == "all":
        propensity = away_from_zero(propensity)
        return 1 / np.where(treated == 1, propensity, 1 - propensity)
    if target == "treated":
        return np.where(treated == 1, 1, propensity / (1 - propensity))
    return np.abs(treated - propensity)


def least_propensity(share: float) -> float:
    """The bound on that of an arm with this share of the rows: lower if it has under a tenth."""
    return min(_LEAST_PROPENSITY, share / 10)


def away_from_zero(propensity: np.ndarray) -> np.ndarray:
    """Bounded as in DML's average over all rows, the only one that divides by it."""
    return propensity.clip(least_propensity(propensity.mean()))


def differences(predictors: Predictors, contrast: Contrast) -> pd.DataFrame:
    """By predictor, the gap `before` weighting and under each target's weights.

    All gaps share the unweighted arms' standard deviation, so that only the means can close them.
    """
    is_observed = ~np.isnan(predictors.values)
    centres = np.nanmean(predictors.values, axis=1)
    x = np.where(is_observed, predictors.values - centres[:, None], 0)
    weights, d = contrast.sampling.weights * contrast.compared, contrast.treatment
    if contrast.labels is None:
        before, after = (_correlations(x, v, weights) for v in (d, contrast.treatment_residuals))
        return pd.DataFrame({"before": before} | dict.fromkeys(TARGETS, after), predictors.names)
    tilts = [1.0, *(balancing_weights(d, contrast.propensity, target) for target in TARGETS)]
    arms = np.array([weights * tilt * (d == arm) for tilt in tilts for arm in (0, 1)])
    totals = arms.sum(axis=1)[:, None] if is_observed.all() else arms @ is_observed.T
    with np.errstate(divide="ignore", invalid="ignore"):
        means = arms @ x.T / totals
        variances = arms[:2] @ (x * x).T / totals[:2] - means[:2] ** 2
    gaps = standardised_differences(np.array([means[::2], means[1::2]]), variances.clip(0))
    means = means[:2] + centres
    means[np.abs(means) < _ROUNDING * np.abs(centres)] = 0  # of a level that an arm lacks
    columns = {"mean_baseline": means[0], "mean_treated": means[1]}
    gaps_by_name = dict(zip(["before", *TARGETS], gaps, strict=True))
    return pd.DataFrame(columns | gaps_by_name, predictors.names)


def _correlations(x: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    shares = weights / weights.sum()
    x, values = x - (x @ shares)[:, None], values - values @ shares
    return x @ (shares * values) / np.sqrt((x * x) @ shares * (values**2 @ shares))


def effective_sizes(contrast: Contrast, target: str) -> np.ndarray:
    """For the baseline and the arm, the equally weighted rows that would be as precise (Kish)."""
    weights, counts = contrast.sampling.weights, contrast.sampling.counts
    weights = weights * balancing_weights(contrast.treatment, contrast.propensity, target)
    arms = [contrast.compared & (contrast.treatment == arm) for arm in (0, 1)]
    return np.array([effective_rows(weights[a], counts[a]) for a in arms])
