"""The leading predictors of a model: which way each moves the prediction, and how far."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import label
from shrinkwood.design.sample import Sample
from shrinkwood.estimator.follow_up import FollowUp
from shrinkwood.evaluation.compare.state import ComparisonState
from shrinkwood.evaluation.cross_validation.cv_results import CVResults
from shrinkwood.evaluation.metrics.censored import as_event_probability, predicted_risk
from shrinkwood.evaluation.metrics.rates import rows_of
from shrinkwood.evaluation.metrics.scorer import Scorer
from shrinkwood.families.cox import events_of, exits_of
from shrinkwood.inference.wald import critical_value
from shrinkwood.interpretation.partial_dependence import Dependence, coded_column, dependence
from shrinkwood.reporting.analysis.error_quantiles import Units, quantiles

_ALWAYS_REPORTED, _MOST = 3, 5
# One-sided. Folds share training rows, which makes an importance seem surer than it is; but a model
# that beats the baseline owes that to some predictor.
_LEVEL_OF_FIRST, _LEVEL_OF_OTHERS = 0.025, 0.005
_MINOR = 0.05  # of the leader's importance
_RARE_LEVEL = 0.02
_TURN = 0.25  # of a curve's range: a smaller dip or bump is not worth telling
_CLEAR_TURN = 3  # standard errors: more than two, as a turn is picked where the curve is extreme
# A straight effect changes by 1.8 times the root of its importance over its usual range. One that
# acts through interactions or gaps changes by far less, and in a direction that is noise.
_LEAST_CHANGE = 0.4


class CurvePoint(NamedTuple):
    value: Any
    prediction: float


class DependenceSummary(NamedTuple):
    """One predictor's partial dependence, in the response's own units or as a probability.

    Attributes:
        companions: the correlated predictors that were shuffled with it.
        curve: None for a text.
        points: of a number, its 10th percentile, any peak or trough, and its 90th percentile. Of
            a factor, the lowest and the highest of its common levels. Empty if the curve
            has no clear direction.
        of: the class or the event whose probability they give: of several, the one that moves most.
    """

    variable: str
    companions: list[str]
    curve: Dependence | None = None
    points: tuple[CurvePoint, ...] = ()
    is_factor: bool = False
    of: str | None = None


def leading_predictors(state: ComparisonState, name: str) -> list[DependenceSummary]:
    """Of the predictors that stand out from noise, the first three, and up to two more if large.

    Shuffling adds noise of its own, so a clear term of the classical table counts too. Both tests
    allow for the number of predictors (Bonferroni).
    """
    if name == "baseline" or not state.beats_baseline:
        return []
    importances, summaries = state.importance(name), list[DependenceSummary]()
    table, groups = importances.by_variable, importances.groups
    significant = state.classical.significant_columns()
    for key, row in table[table["importance"] > 0].iterrows():
        # An identifier drives nothing, even if the formula names it.
        members = [member for member in groups.get(key, [key]) if member != state.unit]
        level = _LEVEL_OF_OTHERS if summaries else _LEVEL_OF_FIRST
        critical = critical_value(1 - 2 * level / len(table))
        is_clear = row["importance"] > critical * row["std_error"] or significant & set(members)
        is_major = row["importance"] > _MINOR * table["importance"].max()
        if members and is_clear and len(summaries) < (_MOST if is_major else _ALWAYS_REPORTED):
            members = state.by_importance(name, members)
            summaries.append(_summarise(state, name, members, row["importance"]))
    return summaries


def _summarise(
    state: ComparisonState, name: str, members: list[str], importance: float
) -> DependenceSummary:
    """A group's curve is its first member's, which the others follow as they do in the rows."""
    candidate, model = state.cv_results.candidates[name], state.shown(name)
    sample, (variable, *companions) = candidate.sample, members
    if any(variable in text.columns() for text in sample.design.schema.texts.values()):
        return DependenceSummary(variable, companions)
    result = dependence(
        as_event_probability(model, state.sample),
        sample,
        [variable],
        along=companions,
        seed=state.seed,
    )
    units, as_fitted, curve = Units.of(sample), result.means, result.means.copy()
    curve.loc[:, :] = units.original(curve.to_numpy())
    is_factor = variable in result.factors
    positions = _grid_positions(curve.index, coded_column(sample, variable), is_factor)
    usual = _usual_positions(positions, len(curve), sample, is_factor)
    column = (curve.iloc[usual].max() - curve.iloc[usual].min()).idxmax()
    of = str(column) if curve.shape[1] > 1 else result.positive
    heights = (curve if candidate.is_transformed else as_fitted)[column].to_numpy()
    if is_factor:
        reported = usual[[heights[usual].argmin(), heights[usual].argmax()]].tolist()
    else:
        scorer, residuals = state.cv_results.scorer, _residuals(state.cv_results, name, of)
        reported = _ends_and_turn(
            _PartialResiduals(scorer, positions[scorer.rows], heights, residuals), usual
        )
    if sample.task == "count":  # a Poisson deviance is about a squared error over the mean
        importance *= sample.y.mean()
    if np.ptp(as_fitted[column].iloc[reported]) < _LEAST_CHANGE * np.sqrt(importance):
        reported = []
    points = tuple(CurvePoint(curve.index[k], float(curve[column].iloc[k])) for k in reported)
    if sample.task == "survival":
        of = sample.design.event_condition
    result = result._replace(means=curve, response=units.name)
    return DependenceSummary(variable, companions, result, points, is_factor, of)


def _grid_positions(grid: pd.Index, values: pd.Series, is_factor: bool) -> np.ndarray:
    """Each row's position on the grid, and -1 if it has none."""
    if is_factor:
        return np.asarray(grid.get_indexer(values))
    return np.where(pd.isna(values), -1, np.searchsorted(grid.to_numpy()[:-1], np.asarray(values)))


def _usual_positions(
    positions: np.ndarray, size: int, sample: Sample, is_factor: bool
) -> np.ndarray:
    is_placed = positions >= 0
    if is_factor:
        counts = np.bincount(positions[is_placed], minlength=size)
        usual = np.flatnonzero(counts >= _RARE_LEVEL * sample.n)
    else:
        weights = None if sample.weights is None else sample.weights[is_placed]
        first, last = quantiles(positions[is_placed], [0.1, 0.9], weights)
        usual = np.arange(int(first), int(last) + 1)
    return usual if len(usual) > 1 else np.arange(size)


def _residuals(results: CVResults, name: str, level: str | None) -> np.ndarray:
    """Of the held-out rows, on the curve's scale. One that is censored too early has none."""
    scorer, predicted = results.scorer, results.predicted(name)
    sample, observed = scorer.sample, scorer.y
    if sample.task == "survival":
        horizon, predicted = FollowUp.of(sample).horizon, predicted_risk(predicted)
        had_event = events_of(sample)[scorer.rows].astype(bool) & (scorer.y <= horizon)
        observed = np.where(
            exits_of(sample)[scorer.rows] | (scorer.y >= horizon), had_event, np.nan
        )
    elif sample.classes is not None:
        k = [*map(label, sample.classes)].index(str(level))
        observed, predicted = scorer.y == k, predicted[:, k]
    return np.asarray(observed - predicted)


class _PartialResiduals(NamedTuple):
    """A curve's `heights`, with each held-out row's position on it and its residual."""

    scorer: Scorer
    positions: np.ndarray
    heights: np.ndarray
    residuals: np.ndarray

    def has_slope(self, first: int, last: int, sign: int) -> bool:
        """Whether curve plus residual clearly has a slope of this sign between these positions.

        On both sides of a turn, this is Simonsohn's (2018) test of two lines.
        """
        among = (first <= self.positions) & (self.positions <= last) & np.isfinite(self.residuals)
        scorer, positions = rows_of(self.scorer, among), self.positions[among]
        if len(np.unique(positions[scorer.weights > 0])) < 2:
            return False
        x, y = (
            values - np.average(values, weights=scorer.weights)
            for values in (positions, self.heights[positions] + self.residuals[among])
        )
        covariance = scorer.mean(x * y).value
        std_error = scorer.mean(x * (y - x * covariance / scorer.mean(x**2).value)).std_error
        return bool(sign * covariance > _CLEAR_TURN * std_error)


def _ends_and_turn(partial: _PartialResiduals, usual: np.ndarray) -> list[int]:
    """Of a turn that may be noise, only the larger side."""
    heights, (first, last) = partial.heights[usual], usual[[0, -1]].tolist()
    peak, trough = heights.max() - heights[[0, -1]].max(), heights[[0, -1]].min() - heights.min()
    if max(peak, trough) <= _TURN * np.ptp(heights):
        return [first, last]
    turn = int(usual[heights.argmax() if peak > trough else heights.argmin()])
    sign, end = 1 if peak > trough else -1, len(partial.heights) - 1
    if partial.has_slope(0, turn, sign) and partial.has_slope(turn, end, -sign):
        return [first, turn, last]
    return max([first, turn], [turn, last], key=lambda side: np.ptp(partial.heights[side]))
