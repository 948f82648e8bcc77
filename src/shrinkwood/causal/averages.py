"""From a contrast to its average over a target's rows, to groups, and to a linear projection."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.causal.arms import LEAST_UNITS
from shrinkwood.causal.contrast import Contrast
from shrinkwood.causal.scores import (
    Rows,
    as_estimates,
    covariance_of,
    project,
    weak_instrument_test,
)
from shrinkwood.design.frames.table import Factor
from shrinkwood.design.groups import FOR_TREATMENTS, Groups, as_groups
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.anderson_rubin import AndersonRubin
from shrinkwood.inference.estimates import LOG_SCALE, Estimates, WeaklyInstrumented
from shrinkwood.inference.wald import joint_p_value
from shrinkwood.numerics.seeds import random_rows
from shrinkwood.runtime.records import saved

TARGETS = ("all", "treated", "overlap")
COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]
_MOST_SCREENED = 50  # predictors
_MOST_LEVELS = 10
_SCREENING_ROWS = 10_000


@saved("Difference")
class Difference(NamedTuple):
    """A predictor's groups with their `COLUMNS`. The p-value allows for `n_tried` predictors."""

    name: str
    groups: list[str]
    effects: np.ndarray
    p_value: float
    n_tried: int


def terms(contrast: Contrast, target: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's score and its share: the effect on any rows is the ratio of their two totals."""
    y, w = contrast.outcome_residuals, contrast.treatment_residuals
    if contrast.instrument_residuals is not None:
        return contrast.instrument_residuals * y, contrast.instrument_residuals * w
    if target == "overlap" or contrast.scores is None:
        return w * y, w * w
    if target == "all":
        return contrast.scores, np.ones(len(y))
    treated = contrast.treatment
    return treated * contrast.effects + w / (1 - contrast.propensity) * contrast.errors, treated


def anderson_rubin(contrast: Contrast, rows: Rows = slice(None)) -> AndersonRubin | None:
    """The test that serves these rows if their instrument is weak."""
    if (z := contrast.instrument_residuals) is None:
        return None
    y, w = contrast.outcome_residuals, contrast.treatment_residuals
    return weak_instrument_test(y[rows], w[rows], z[rows], contrast.sampling.take(rows))


def _regression(
    contrasts: Sequence[Contrast], target: str, bases: Sequence[np.ndarray], rank: int
) -> tuple[Estimates, np.ndarray]:
    """The slopes of each arm's effects on its basis, arm after arm, and the rows' influence.

    Arms share their baseline's rows, so their estimates are correlated.
    """
    fits = []
    for contrast, basis in zip(contrasts, bases, strict=True):
        scores, shares = terms(contrast, target)
        fits.append(project(basis, scores, contrast.sampling, shares))
    slopes, influence = map(np.hstack, zip(*fits, strict=True))
    return as_estimates(slopes, influence, contrasts[0].sampling, rank), influence


def average(contrasts: Sequence[Contrast], target: str) -> Estimates:
    """The effect of each arm."""
    ones = np.ones((len(contrasts[0].treatment), 1))
    effects = _regression(contrasts, target, [ones] * len(contrasts), 1)[0]
    if (test := anderson_rubin(contrasts[0])) is None:
        return effects
    return replace(effects, weak=[WeaklyInstrumented(np.ones(1), test)])


def by_group(contrasts: Sequence[Contrast], target: str, groups: Factor) -> Estimates:
    """Arm after arm, each group's effect; missing if the group lacks a comparison.

    A group has the error and the degrees of freedom that it would have alone, whose correction for
    few rows or clusters is the larger.
    """
    members = groups.codes[:, None] == np.arange(len(groups.levels))
    usable = np.array([[_has_comparison(c, rows) for rows in members.T] for c in contrasts])
    bases = [(members & kept).astype(np.float64) for kept in usable]
    effects, influence = _regression(contrasts, target, bases, max(1, usable.sum(axis=1).max()))
    jacobian, df, weak = np.eye(usable.size), np.full(usable.size, np.nan), []
    for k in np.flatnonzero(usable):
        arm, group = divmod(k, members.shape[1])
        rows = members[:, group]
        group_covariance = covariance_of(
            influence[rows, k, None], contrasts[arm].sampling.take(rows)
        )
        jacobian[k, k], df[k] = (
            np.sqrt(group_covariance.factor / effects.covariance.factor),
            group_covariance.df,
        )
        if (test := anderson_rubin(contrasts[arm], rows)) is not None:
            weak.append(WeaklyInstrumented(jacobian[k], test))
    values = np.where(usable.ravel(), effects.values, np.nan)
    return replace(effects, values=values, jacobian=jacobian, df=df, weak=weak)


def over(contrasts: Sequence[Contrast], target: str, groups: Groups | None) -> Estimates:
    """The `average`, or that of each group if there are some."""
    return by_group(contrasts, target, groups.factor()) if groups else average(contrasts, target)


def by_arm(contrasts: Sequence[Contrast]) -> list[Contrast]:
    """Each one's baseline, and then each one's arm, whose averages are mean outcomes."""
    if contrasts[0].baseline_outcomes is None:
        raise ShrinkwoodError(
            "Ratios and each arm's mean need a DML of arms, without an instrument or fixed effects."
            " One saved by an earlier version must be fitted again."
        )
    baselines, arms = zip(*(contrast.by_arm() for contrast in contrasts), strict=True)
    return [*baselines, *arms]


def log_ratios(means: Estimates) -> Estimates:
    """From the averages of `by_arm`."""
    if (means.values <= 0).any():
        raise ShrinkwoodError(
            "A ratio needs positive means, but an arm's is not. Leave contrast out, for"
            " differences."
        )
    baselines, arms = np.split(np.eye(len(means.values)), 2)
    gradient = np.nan_to_num((arms - baselines) / means.values)
    values = np.diff(np.split(np.log(means.values), 2), axis=0)[0]
    ratios = means.transformed(values, gradient, pd.RangeIndex(len(values)))
    return replace(ratios, caveats=[LOG_SCALE], are_log_ratios=True)


def equality_tests(effects: Estimates, n_arms: int) -> list[pd.Series]:
    """For each arm, the test that its groups of `by_group` have one effect.

    It is withheld if the instrument is weak in any group.
    """
    tests, identity = [], np.eye(len(effects.values))
    for positions in np.split(np.arange(len(identity)), n_arms):
        contrasts = np.diff(identity[positions[~np.isnan(effects.values[positions])]], axis=0)
        test = pd.Series({"statistic": np.nan, "df": len(contrasts), "p_value": np.nan})
        if len(contrasts) and not effects.weak:
            differences = contrasts @ np.nan_to_num(effects.values)
            test = effects.transformed(
                differences, contrasts, pd.RangeIndex(len(contrasts))
            ).joint_test()
        tests.append(test)
    return tests


def clearest_difference(sample: Sample, contrast: Contrast, target: str) -> Difference | None:
    """The predictor whose groups differ most clearly; None if there are too many to try.

    However it is picked, Bonferroni's bound over all those tried holds for its test.
    """
    features, feature_list = sample.features(), sample.design.feature_list()
    if sparse.issparse(features) or len(feature_list) > _MOST_SCREENED:
        return None
    tried = [
        j for j, feature in enumerate(feature_list) if len(feature.levels or ()) <= _MOST_LEVELS
    ]

    def groups_of(j: int, rows: np.ndarray | slice) -> Factor:
        values, levels = features[rows, j], feature_list[j].levels
        codes = None if levels is None else np.nan_to_num(values, nan=-1).astype(np.intp)
        return as_groups(values if codes is None else Factor(codes, levels or []), FOR_TREATMENTS)

    screened = random_rows(sample.n, _SCREENING_ROWS, 0)
    scores, shares = (
        contrast.sampling.weights[screened] * values[screened] for values in terms(contrast, target)
    )
    p_values = {j: _rough_p_value(groups_of(j, screened).codes, scores, shares) for j in tried}
    if not p_values:
        return None
    best = min(p_values, key=p_values.__getitem__)
    groups = groups_of(best, slice(None))
    effects = by_group([contrast], target, groups)
    p_value = float(np.minimum(1, equality_tests(effects, 1)[0]["p_value"] * len(tried)))
    figures = effects.table()[COLUMNS].to_numpy()
    return Difference(feature_list[best].name, list(groups.levels), figures, p_value, len(tried))


def _rough_p_value(codes: np.ndarray, scores: np.ndarray, shares: np.ndarray) -> float:
    """Cochran's test of equal effects, blind to clusters."""
    totals, sizes = np.bincount(codes, shares), np.bincount(codes, shares != 0)
    with np.errstate(all="ignore"):
        effects = np.bincount(codes, scores) / totals
        precisions = totals**2 / np.bincount(codes, (scores - shares * effects[codes]) ** 2)
    kept = np.isfinite(precisions) & (sizes >= 4 * LEAST_UNITS)
    if kept.sum() < 2:
        return 1.0
    gaps = effects[kept] - np.average(effects[kept], weights=precisions[kept])
    return float(joint_p_value(precisions[kept] @ gaps**2, kept.sum() - 1))


def _has_comparison(contrast: Contrast, rows: np.ndarray) -> bool:
    rows = rows & contrast.compared
    clusters, treatment = contrast.sampling.clusters, contrast.treatment[rows]
    units = np.flatnonzero(rows) if clusters is None else clusters[rows]
    if not len(units) or treatment.min() == treatment.max():
        return False
    sides = [units[treatment == arm] for arm in (0, 1)] if contrast.labels else [units]
    return min(len(np.unique(side)) for side in sides) >= LEAST_UNITS


def projection(contrasts: Sequence[Contrast], target: str, matrix: np.ndarray) -> Estimates:
    """The best linear approximation of each arm's effects (Semenova and Chernozhukov 2021)."""
    means, spreads = matrix.mean(axis=0), np.ptp(matrix, axis=0)
    basis = np.column_stack(
        [np.ones(len(matrix)), (matrix - means) / np.where(spreads, spreads, 1)]
    )
    count = basis.shape[1]
    rows = (terms(contrast, target)[1] != 0 for contrast in contrasts)
    if any(np.linalg.matrix_rank(basis[kept], rtol=1e-7) < count for kept in rows):
        raise ShrinkwoodError(
            "Among the target's rows, one of these columns is constant or a combination of the"
            " others. Leave it out."
        )
    slopes = _regression(contrasts, target, [basis] * len(contrasts), count)[0]
    to_units = np.diag(np.append(1, 1 / spreads))
    to_units[0, 1:] = -means / spreads
    to_units = np.kron(np.eye(len(contrasts)), to_units)
    weak = (
        [WeaklyInstrumented(row, None) for row in to_units] if anderson_rubin(contrasts[0]) else []
    )
    return replace(slopes, values=to_units @ slopes.values, jacobian=to_units, weak=weak)
