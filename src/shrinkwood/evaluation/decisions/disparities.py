"""Gaps between groups' held-out errors that chance does not explain and that matter."""

from collections.abc import Iterator
from itertools import permutations
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import special

from shrinkwood.audit.inputs import Disparity
from shrinkwood.design.frames.table import Factor
from shrinkwood.design.groups import group_in_words
from shrinkwood.evaluation.cross_validation.cv_results import CVResults
from shrinkwood.evaluation.decisions.subgroups import members_by_name
from shrinkwood.evaluation.decisions.thresholds import HeldOutProbabilities
from shrinkwood.evaluation.metrics.rates import Rate, rate_of, rows_of
from shrinkwood.inference.wald import critical_value

# Shared among all pairs and measures. Half of the 5% promised, as the intervals are approximate.
_FAMILYWISE_ALPHA = 0.025
_FEWEST_ROWS = 10
CALIBRATIONS = ("calibration", "calibration_high", "calibration_low")
# A gap matters from five points, or from two if it doubles the rate.
_LEAST_GAP = (0.02, 0.05)


class _Bounded(NamedTuple):
    """A group's value, how far chance could move it each way, and the rate that sets its scale."""

    value: float
    down: float
    up: float
    scale: float


def disparities(
    cv_results: CVResults, model: str, groups: Factor, threshold: float, is_predictor: bool
) -> list[Disparity]:
    """For each measure, the widest such gap. `is_predictor`: whether the model sees the groups."""
    scorer = cv_results.scorer
    parts = {
        group_in_words(name): members
        for name, members in members_by_name(scorer, groups).items()
        if rows_of(scorer, members).effective_rows() >= _FEWEST_ROWS
    }
    if scorer.sample.classes is None or len(parts) < 2:
        return []
    if scorer.sample.n_classes == 2:
        risks = HeldOutProbabilities.of(cv_results.held_out(model))
        level = _bonferroni_level(len(parts), 2 + len(CALIBRATIONS))
        by_group = {
            name: _error_rates(risks, members, threshold, level, is_predictor)
            | _calibrations(risks, members, level)
            for name, members in parts.items()
        }
    else:
        is_wrong = cv_results.predicted(model).argmax(axis=1) != scorer.y
        level = _bonferroni_level(len(parts), 1)
        by_group = {
            name: {"error_rate": _bounded(rate_of(scorer, is_wrong, members), level)}
            for name, members in parts.items()
        }
    widest: dict[str, Disparity] = {}
    for measure in next(iter(by_group.values())):
        values = {name: measures[measure] for name, measures in by_group.items()}
        if gaps := list(_clear_gaps(measure, values)):
            widest.setdefault("calibration" if measure in CALIBRATIONS else measure, max(gaps)[1])
    return list(widest.values())


def _bonferroni_level(n_groups: int, n_measures: int) -> float:
    return 1 - _FAMILYWISE_ALPHA / (n_measures * comb(n_groups, 2))


def _bounded(rate: Rate, level: float) -> _Bounded:
    low, high = rate.bounds(level) if rate.n >= _FEWEST_ROWS else (np.nan, np.nan)
    return _Bounded(rate.value, rate.value - low, high - rate.value, rate.value)


def _error_rates(
    risks: HeldOutProbabilities,
    members: np.ndarray,
    threshold: float,
    level: float,
    is_predictor: bool,
) -> dict[str, _Bounded]:
    subgroup, z = rows_of(risks.scorer, members), critical_value(level)
    probability, rates = risks.probability[members], risks.rates(threshold, members)
    variance = np.average(probability * (1 - probability), weights=subgroup.weights)
    n = rates["observed"].n
    bounded = {k: _bounded(rates[k], level) for k in ("false_positive_rate", "false_negative_rate")}
    if is_predictor and variance > 0:
        # The model learns each group's log odds with an error, which alone moves its rates.
        shift = z / np.sqrt(n * variance)
        thresholds = special.expit(special.logit(threshold) + np.array([-shift, shift]))
        moved = [risks.rates(other, members) for other in thresholds]
        for key, (value, down, up, scale) in bounded.items():
            low, high = sorted(other[key].value for other in moved)
            down, up = np.hypot(down, value - low), np.hypot(up, high - value)
            bounded[key] = _Bounded(value, down, up, scale)
    return bounded


def _calibrations(
    risks: HeldOutProbabilities, members: np.ndarray, level: float
) -> dict[str, _Bounded]:
    """Errors at high and at low risks can cancel, so each half is looked at too."""
    is_high = risks.probability > np.median(risks.probability)
    parts = zip(CALIBRATIONS, (members, members & is_high, members & ~is_high), strict=True)
    return {measure: _excess(risks, rows, level) for measure, rows in parts}


def _excess(risks: HeldOutProbabilities, members: np.ndarray, level: float) -> _Bounded:
    """The mean probability less the share observed."""
    observed = _bounded(rate_of(risks.scorer, risks.is_positive, members), level)
    if np.isnan(observed.up):
        return observed
    probability = risks.probability[members]
    excess, std_error = rows_of(risks.scorer, members).mean(
        probability - risks.is_positive[members]
    )
    # Few events are skewed, so the margins are at least Wilson's, less what the model explains.
    noise = np.mean(probability * (1 - probability))
    unexplained = np.sqrt(noise / (noise + np.var(probability))) if noise else 0.0
    min_margins = unexplained * np.array([observed.up, observed.down])
    down, up = np.maximum(critical_value(level) * std_error, min_margins)
    return _Bounded(excess, down, up, observed.value)


def _clear_gaps(measure: str, by_group: dict[str, _Bounded]) -> Iterator[tuple[float, Disparity]]:
    """Each with its part beyond chance, by Newcombe's (1998) interval for a difference."""
    for (above, high), (below, low) in permutations(by_group.items(), 2):
        gap, margin = high.value - low.value, np.hypot(high.down, low.up)
        if gap > margin and gap >= np.clip(min(high.scale, low.scale), *_LEAST_GAP):
            yield gap - margin, Disparity(measure, above, below, high.value, low.value)
