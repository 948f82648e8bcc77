"""What happens to held-out rows when those at or above a probability are flagged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import Factor
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_number
from shrinkwood.evaluation.decisions.subgroups import members_by_name
from shrinkwood.evaluation.metrics.predictions import Predictions
from shrinkwood.evaluation.metrics.rates import Rate, rate_of, rows_of
from shrinkwood.evaluation.metrics.scorer import FEW_ROWS, Estimate, Scorer
from shrinkwood.language import _, deferred

Costs = Sequence[float]
EVERYONE = "all"
CELLS = ("true_positives", "false_positives", "false_negatives", "true_negatives")
CLINICAL_RATES = {
    "sensitivity": deferred("Sensitivity"),
    "specificity": deferred("Specificity"),
    "ppv": deferred("Positive predictive value"),
    "npv": deferred("Negative predictive value"),
}


def chosen_threshold(threshold: float | None, costs: Costs | None) -> float:
    """With costs, the probability at which flagging and passing cost the same (Elkan 2001)."""
    if costs is None:
        check_number("threshold", threshold, 0, 1, optional=True)
        return 0.5 if threshold is None else float(threshold)
    if threshold is not None:
        raise ShrinkwoodError("Give a threshold or costs, not both: the costs set the threshold.")
    if not isinstance(costs, tuple | list | np.ndarray) or np.array(costs, object).shape != (2,):
        raise ShrinkwoodError(
            "costs takes two numbers: the cost of a false positive, then that of a false negative,"
            " as in costs=(1, 5)."
        )
    for cost in costs:
        check_number("cost", cost, strict=True)
    return float(costs[0] / (costs[0] + costs[1]))


def check_two_classes(sample: Sample) -> None:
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
    def of(predictions: Predictions) -> "HeldOutProbabilities":
        scorer = predictions.scorer
        check_two_classes(scorer.sample)
        positive = scorer.sample.positive
        return HeldOutProbabilities(scorer, predictions.values[:, positive], scorer.y == positive)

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

    def clinical_rates(self, threshold: float, members: np.ndarray) -> dict[str, Rate]:
        """The same decision, in the words of a diagnostic test."""
        flagged, positive = self.probability >= threshold, self.is_positive
        among = {"sensitivity": positive, "specificity": ~positive, "ppv": flagged, "npv": ~flagged}
        return {
            name: rate_of(self.scorer, flagged == positive, members & rows)
            for name, rows in among.items()
        }

    def net_benefit(self, threshold: float) -> Estimate:
        flagged, positive = self.probability >= threshold, self.is_positive
        return self.scorer.mean(_net_benefit(flagged & positive, flagged & ~positive, threshold))

    def cells(self, thresholds: np.ndarray, members: np.ndarray) -> pd.DataFrame:
        """By threshold, the shares of the rows in each cell of the confusion matrix."""
        weights, positive = self.scorer.weights[members], self.is_positive[members]
        reached = np.searchsorted(thresholds, self.probability[members], "right")
        flagged, passed = [], []
        for side in (positive, ~positive):
            shares = np.bincount(reached, weights * side, len(thresholds) + 1) / weights.sum()
            flagged.append(np.cumsum(shares[::-1])[::-1][1:])
            passed.append(np.cumsum(shares)[:-1])
        cells = dict(zip(CELLS, flagged + passed, strict=True))
        return pd.DataFrame(cells, pd.Index(thresholds, name="threshold"))

    def mean_probability(self, members: np.ndarray) -> float:
        return float(np.average(self.probability[members], weights=self.scorer.weights[members]))


def _net_benefit(true_positives: Any, false_positives: Any, threshold: Any) -> Any:
    """Vickers and Elkin's (2006): a false positive costs the threshold's odds, in true ones."""
    odds = np.divide(threshold, np.where(threshold < 1, 1 - threshold, np.nan))
    return true_positives - odds * false_positives


def _net_benefits(cells: pd.DataFrame) -> dict[str, pd.Series]:
    (tp, fp, fn, tn), thresholds = (cells[name] for name in CELLS), cells.index.to_numpy()
    return {
        "net_benefit": _net_benefit(tp, fp, thresholds),
        "net_benefit_flag_all": _net_benefit(tp + fn, fp + tn, thresholds),
    }


def _with_bounds(rates: dict[str, Rate], level: float) -> dict[str, float]:
    return {
        key + suffix: value
        for key, rate in rates.items()
        for suffix, value in zip(
            ("", "_low", "_high"), (rate.value, *rate.bounds(level)), strict=True
        )
    }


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
        row |= _with_bounds(rates, level)
        row["predicted"] = risks.mean_probability(members)
        cells = risks.cells(np.array([threshold]), members)
        row |= cells.iloc[0].to_dict()
        if costs is not None:
            row |= _costs(risks, threshold, costs, members, rates["observed"].value)
        fewest = min(rates["false_positive_rate"].n, rates["false_negative_rate"].n)
        row["uncertain"] = round(fewest) < FEW_ROWS
        row |= _with_bounds(risks.clinical_rates(threshold, members), level)
        rows[name] = row | {key: values.item() for key, values in _net_benefits(cells).items()}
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
        cells = risks.cells(thresholds, members)
        tp, fp, fn, tn = (cells[cell] for cell in CELLS)
        curve = {
            "flagged": tp + fp,
            "false_positive_rate": fp / (fp + tn),
            "false_negative_rate": fn / (tp + fn),
            "precision": tp / (tp + fp),
        }
        if costs is not None:
            curve["cost"] = costs[0] * fp + costs[1] * fn
        curve |= {
            "sensitivity": tp / (tp + fn),
            "specificity": tn / (fp + tn),
            "ppv": curve["precision"],
            "npv": tn / (tn + fn),
        }
        curves[name] = pd.DataFrame(curve | _net_benefits(cells))
    return pd.concat(curves, names=["group"])
