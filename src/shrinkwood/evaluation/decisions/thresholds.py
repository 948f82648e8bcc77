"""What happens to held-out rows when those at or above a probability are flagged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import Factor
from shrinkwood.errors import ShrinkwoodError, check_number
from shrinkwood.evaluation.cross_validation.cv_results import CVResults
from shrinkwood.evaluation.decisions.subgroups import members_by_name
from shrinkwood.evaluation.metrics.rates import Rate, rate_of, rows_of
from shrinkwood.evaluation.metrics.scorer import FEW_ROWS, Scorer
from shrinkwood.language import _

Costs = Sequence[float]
EVERYONE = "all"
CELLS = ("true_positives", "false_positives", "false_negatives", "true_negatives")


def chosen_threshold(threshold: float | None, costs: Costs | None) -> float:
    """With costs, the probability at which flagging and passing cost the same (Elkan 2001)."""
    if costs is None:
        check_number("threshold", threshold, 0, 1, optional=True)
        return 0.5 if threshold is None else float(threshold)
    if threshold is not None:
        raise ShrinkwoodError("Give a threshold or costs, not both: the costs set the threshold.")
    if not isinstance(costs, tuple | list | np.ndarray) or np.shape(np.array(costs, object)) != (
        2,
    ):
        raise ShrinkwoodError(
            "costs takes two numbers: the cost of a false positive, then that of a false negative,"
            " as in costs=(1, 5)."
        )
    for cost in costs:
        check_number("cost", cost, strict=True)
    return float(costs[0] / (costs[0] + costs[1]))


def check_two_classes(cv_results: CVResults) -> None:
    sample = cv_results.scorer.sample
    if sample.n_classes != 2:
        name = sample.design.response_name
        contents = (
            _("{name} has {count} classes", name=name, count=sample.n_classes)
            if sample.n_classes
            else _("{name} holds numbers", name=name)
        )
        raise ShrinkwoodError(
            "A threshold or costs need a response of two classes, but {held}. Leave them"
            " out, or make a yes-or-no column of what is to be flagged.",
            held=contents,
        )


@dataclass(frozen=True)
class HeldOutProbabilities:
    """Each held-out row's probability of the positive class, and whether it has that class."""

    scorer: Scorer
    probability: np.ndarray
    is_positive: np.ndarray

    @staticmethod
    def of(cv_results: CVResults, model: str) -> "HeldOutProbabilities":
        check_two_classes(cv_results)
        scorer = cv_results.scorer
        positive = scorer.sample.positive
        return HeldOutProbabilities(
            scorer, cv_results.predicted(model)[:, positive], scorer.y == positive
        )

    def parts(self, groups: Factor | None) -> dict[str, np.ndarray]:
        """Everyone, then each group. One that is itself named "all" gets quotes."""
        named = {} if groups is None else members_by_name(self.scorer, groups)
        everyone = {EVERYONE: np.ones(len(self.probability), bool)}
        return everyone | {f'"{k}"' if k == EVERYONE else k: rows for k, rows in named.items()}

    def rates(self, threshold: float, members: np.ndarray) -> dict[str, Rate]:
        flagged, positive = self.probability >= threshold, self.is_positive
        return {
            "flagged": rate_of(self.scorer, flagged, members),
            "false_positive_rate": rate_of(self.scorer, flagged, members & ~positive),
            "false_negative_rate": rate_of(self.scorer, ~flagged, members & positive),
            "precision": rate_of(self.scorer, positive, members & flagged),
            "observed": rate_of(self.scorer, positive, members),
        }

    def cells(self, thresholds: np.ndarray, members: np.ndarray) -> pd.DataFrame:
        """By threshold, the shares of the rows in each cell of the confusion matrix."""
        weights, positive = self.scorer.weights[members], self.is_positive[members]
        reached = np.searchsorted(thresholds, self.probability[members], "right")
        shares = []
        for side in (positive, ~positive):
            counts = np.bincount(reached, weights * side, len(thresholds) + 1) / weights.sum()
            shares += [np.cumsum(counts[::-1])[::-1][1:], np.cumsum(counts)[:-1]]
        cells = dict(zip(CELLS, (shares[k] for k in (0, 2, 1, 3)), strict=True))
        return pd.DataFrame(cells, pd.Index(thresholds, name="threshold"))

    def mean_probability(self, members: np.ndarray) -> float:
        return float(np.average(self.probability[members], weights=self.scorer.weights[members]))


def decision_table(
    risks: HeldOutProbabilities,
    threshold: float,
    costs: Costs | None,
    groups: Factor | None,
    level: float,
) -> pd.DataFrame:
    check_number("level", level, 0, 1, strict=True)
    rows = {}
    for name, members in risks.parts(groups).items():
        row: dict[str, Any] = {"n": len(np.unique(risks.scorer.rows[members]))}
        row["threshold"], rates = threshold, risks.rates(threshold, members)
        for key, rate in rates.items():
            low, high = rate.bounds(level)
            row |= {key: rate.value, f"{key}_low": low, f"{key}_high": high}
        row["predicted"] = risks.mean_probability(members)
        row |= risks.cells(np.array([threshold]), members).iloc[0].to_dict()
        if costs is not None:
            row |= _costs(risks, threshold, costs, members, rates["observed"].value)
        fewest = min(rates["false_positive_rate"].n, rates["false_negative_rate"].n)
        rows[name] = row | {"uncertain": round(fewest) < FEW_ROWS}
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="group"))


def _costs(
    risks: HeldOutProbabilities,
    threshold: float,
    costs: Costs,
    members: np.ndarray,
    base_rate: float,
) -> dict[str, float]:
    is_wrong = (risks.probability >= threshold) != risks.is_positive
    paid = is_wrong * np.where(risks.is_positive, float(costs[1]), float(costs[0]))
    cost = rows_of(risks.scorer, members).mean(paid[members])
    return {
        "cost": cost.value,
        "cost_se": cost.std_error,
        "cost_flag_all": costs[0] * (1 - base_rate),
        "cost_flag_none": costs[1] * base_rate,
    }


def threshold_table(
    risks: HeldOutProbabilities, costs: Costs | None, groups: Factor | None
) -> pd.DataFrame:
    """By group and threshold, from 0 to 1 in hundredths, and finer where probabilities crowd."""
    crowded = np.quantile(risks.probability, np.linspace(0, 1, 51)).round(4)
    thresholds = np.union1d(np.arange(101) / 100, crowded)
    curves = {}
    for name, members in risks.parts(groups).items():
        tp, fp, fn, tn = (c for _, c in risks.cells(thresholds, members).items())
        curve = {
            "flagged": tp + fp,
            "false_positive_rate": fp / (fp + tn),
            "false_negative_rate": fn / (tp + fn),
            "precision": tp / (tp + fp),
        }
        if costs is not None:
            curve["cost"] = costs[0] * fp + costs[1] * fn
        curves[name] = pd.DataFrame(curve)
    return pd.concat(curves, names=["group"])
