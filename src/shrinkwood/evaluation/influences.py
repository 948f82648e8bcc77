"""The leading predictors of a model: which way each moves the prediction, and how far."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.sample import Sample
from shrinkwood.evaluation.evidence import Evidence
from shrinkwood.evaluation.misses import Units, quantiles
from shrinkwood.evaluation.survival import as_told
from shrinkwood.interpretation.partial_dependence import coded_column, dependence

_FEWEST, _MOST = 3, 5
_MINOR = 0.05  # of the leader's importance
_RARE_LEVEL = 0.02
_TURN = 0.25  # of a curve's range: a smaller dip or bump is taken for noise


class Point(NamedTuple):
    value: Any
    prediction: float


class Influence(NamedTuple):
    """One predictor's partial dependence, in the response's own units or as a probability.

    Attributes:
        companions: the correlated predictors that were shuffled with it.
        is_clear: its importance is more than two standard errors above zero.
        curve: None for a text.
        points: of a number, its 10th percentile, any peak or trough, and its 90th percentile. Of
            a factor, the lowest and the highest of its common levels.
        of: the class or the event whose probability they give: of several, the one that moves most.
    """

    variable: str
    companions: list[str]
    is_clear: bool
    curve: pd.DataFrame | None = None
    points: tuple[Point, ...] = ()
    is_factor: bool = False
    of: str | None = None


def leading_influences(evidence: Evidence, name: str) -> list[Influence]:
    """The three most important, and up to two more that clearly matter."""
    if name == "baseline":
        return []
    table = evidence.importance(name)
    groups, found = table.attrs.get("groups", {}), list[Influence]()
    leaders = evidence.leading(name, _MOST)
    for key, row in table[table["importance"] > 0].head(_MOST).iterrows():
        is_clear = bool(row["importance"] > 2 * row["std_error"])
        is_major = row["importance"] > _MINOR * table["importance"].max()
        if len(found) < _FEWEST or (is_clear and is_major):
            members = sorted(groups.get(key, [key]), key=lambda member: member not in leaders)
            found.append(_influence(evidence, name, members, is_clear))
    return found


def _influence(evidence: Evidence, name: str, members: list[str], is_clear: bool) -> Influence:
    """A group is told through its first member, which the others follow as they do in the rows."""
    sample, model = evidence.cv_results.candidates[name].sample, evidence.shown(name)
    variable, *companions = members
    if any(variable in text.columns() for text in sample.design.schema.texts.values()):
        return Influence(variable, companions, is_clear)
    curve = dependence(
        as_told(model, evidence.sample), sample, [variable], along=companions, seed=evidence.seed
    )
    units = Units.of(sample)
    curve.loc[:, :] = units.original(curve.to_numpy())
    curve.attrs["response"] = units.name
    is_factor = variable in curve.attrs["factors"]
    usual = curve[_is_usual(curve.index, sample, is_factor)]
    usual = usual if len(usual) > 1 else curve
    column = (usual.max() - usual.min()).idxmax()
    heights = usual[column].to_numpy()
    places = [heights.argmin(), heights.argmax()] if is_factor else _ends_and_turn(heights)
    points = tuple(Point(usual.index[k], float(heights[k])) for k in places)
    of = str(column) if curve.shape[1] > 1 else curve.attrs["positive"]
    if sample.task == "survival":
        of = sample.design.event_condition
    return Influence(variable, companions, is_clear, curve, points, is_factor, of)


def _is_usual(grid: pd.Index, sample: Sample, is_factor: bool) -> np.ndarray:
    values = pd.Series(coded_column(sample, str(grid.name)))
    if is_factor:
        return values.value_counts(normalize=True)[grid].to_numpy() >= _RARE_LEVEL
    known = values.notna().to_numpy()
    weights = None if sample.weights is None else sample.weights[known]
    ranks = np.searchsorted(grid.to_numpy(), values[known].to_numpy())
    first, last = quantiles(ranks, [0.1, 0.9], weights)
    return (first <= np.arange(len(grid))) & (np.arange(len(grid)) <= last)


def _ends_and_turn(heights: np.ndarray) -> list[Any]:
    ends = heights[[0, -1]]
    peak, trough = heights.max() - ends.max(), ends.min() - heights.min()
    if max(peak, trough) <= _TURN * np.ptp(heights):
        return [0, -1]
    return [0, heights.argmax() if peak > trough else heights.argmin(), -1]
