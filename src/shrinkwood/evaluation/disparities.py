"""Gaps between groups' held-out errors that chance does not explain and that matter."""

from collections.abc import Iterator
from itertools import permutations
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import special

from shrinkwood.audit.inputs import Disparity
from shrinkwood.design.table import Factor
from shrinkwood.evaluation.cv_results import CVResults
from shrinkwood.evaluation.decisions import Risks
from shrinkwood.evaluation.rates import Rate, rate_of, rows_of
from shrinkwood.evaluation.subgroups import members_by_name

# Shared among all pairs and measures. Half of the 5% promised, as the intervals are approximate.
_FALSE_ALARMS = 0.025
_FEWEST_ROWS = 10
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
        name: members
        for name, members in members_by_name(scorer, groups).items()
        if rows_of(scorer, members).effective_rows() >= _FEWEST_ROWS
    }
    if scorer.sample.classes is None or len(parts) < 2:
        return []
    level = 1 - _FALSE_ALARMS / (3 * comb(len(parts), 2))
    measures: dict[str, dict[str, _Bounded]] = {}
    for name, members in parts.items():
        if scorer.sample.n_classes == 2:
            own = _two_classes(Risks.of(cv_results, model), members, threshold, level, is_predictor)
        else:
            is_wrong = cv_results.predicted(model).argmax(axis=1) != scorer.y
            own = {"error_rate": _bounded(rate_of(scorer, is_wrong, members), level)}
        for measure, bounded in own.items():
            measures.setdefault(measure, {})[name] = bounded
    found = (list(_clear_gaps(measure, by_group)) for measure, by_group in measures.items())
    return [max(gaps)[1] for gaps in found if gaps]


def _bounded(rate: Rate, level: float) -> _Bounded:
    low, high = rate.bounds(level) if rate.n >= _FEWEST_ROWS else (np.nan, np.nan)
    return _Bounded(rate.value, rate.value - low, high - rate.value, rate.value)


def _two_classes(
    risks: Risks, members: np.ndarray, threshold: float, level: float, is_predictor: bool
) -> dict[str, _Bounded]:
    own, z = rows_of(risks.scorer, members), special.ndtri((1 + level) / 2)
    probability, rates = risks.probability[members], risks.rates(threshold, members)
    variance = np.average(probability * (1 - probability), weights=own.weights)
    n = rates["observed"].n
    found = {k: _bounded(rates[k], level) for k in ("false_positive_rate", "false_negative_rate")}
    if is_predictor and variance > 0:
        # The model learns each group's log odds with an error, which alone moves its rates.
        shift = z / np.sqrt(n * variance)
        thresholds = special.expit(special.logit(threshold) + np.array([-shift, shift]))
        moved = [risks.rates(other, members) for other in thresholds]
        for key, (value, down, up, scale) in found.items():
            low, high = sorted(other[key].value for other in moved)
            down, up = np.hypot(down, value - low), np.hypot(up, high - value)
            found[key] = _Bounded(value, down, up, scale)
    excess, error = own.mean(probability - risks.is_positive[members])
    # Few events are skewed, so the margins are at least Wilson's for the share observed.
    observed = _bounded(rates["observed"], level)
    explained = np.sqrt(variance / max(variance + np.var(probability), 1e-300))
    down, up = np.maximum(z * error, explained * np.array([observed.up, observed.down]))
    return found | {"calibration": _Bounded(excess, down, up, observed.value)}


def _clear_gaps(measure: str, by_group: dict[str, _Bounded]) -> Iterator[tuple[float, Disparity]]:
    """Each with its part beyond chance, by Newcombe's (1998) interval for a difference."""
    for (above, high), (below, low) in permutations(by_group.items(), 2):
        gap, chance = high.value - low.value, np.hypot(high.down, low.up)
        if gap > chance and gap >= np.clip(min(high.scale, low.scale), *_LEAST_GAP):
            yield gap - chance, Disparity(measure, above, below, high.value, low.value)
