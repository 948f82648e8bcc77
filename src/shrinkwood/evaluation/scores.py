"""Measures of predictions, each with its standard error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from shrinkwood.design.sample import Sample
from shrinkwood.families.losses import auc, log_loss, poisson_deviance, squared_error

_PERIODS = 20
# Fewer rows than this can agree by luck, so their own spread is not trusted alone.
_FEW_ROWS = 30


class Estimate(NamedTuple):
    value: float
    error: float


def row_losses(sample: Sample, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The loss by which models are ranked."""
    if sample.task == "classification":
        return log_loss(y, predicted)
    return (poisson_deviance if sample.task == "count" else squared_error)(y, predicted)


@dataclass(frozen=True)
class Scorer:
    """Scores predictions of `rows` of a sample, each made by the model of its `fold`.

    Errors come from the spread between folds, with `overlap` added to 1/K as Nadeau and Bengio
    (2003) prescribe for training sets that share rows.
    """

    sample: Sample
    rows: np.ndarray
    fold: np.ndarray
    overlap: float = 0.0

    @staticmethod
    def of(sample: Sample, parts: list[np.ndarray], overlap: float | None) -> "Scorer":
        """With one part or no `overlap`, errors are taken over rows."""
        rows = np.concatenate(parts)
        fold = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        if overlap is not None and len(parts) > 1:
            return Scorer(sample, rows, fold, overlap)
        return RowScorer(sample, rows, fold)

    @property
    def y(self) -> np.ndarray:
        return self.sample.y[self.rows]

    @property
    def weights(self) -> np.ndarray:
        weights = self.sample.weights
        return np.ones(len(self.rows)) if weights is None else weights[self.rows]

    def _error(self, by_fold: np.ndarray, sizes: np.ndarray) -> float:
        known = np.isfinite(by_fold) & (sizes > 0)
        values, count = by_fold[known], known.sum()
        if count < 2:
            return np.nan
        share = sizes[known] / sizes[known].sum()
        variance = share @ (values - share @ values) ** 2 * count / (count - 1)
        return float(np.sqrt(variance * (1 / count + self.overlap)))

    def mean(self, values: np.ndarray) -> Estimate:
        weights = self.weights
        sizes, totals = np.bincount(self.fold, weights), np.bincount(self.fold, weights * values)
        by_fold = totals / np.where(sizes > 0, sizes, np.nan)
        return Estimate(float(totals.sum() / sizes.sum()), self._error(by_fold, sizes))

    def loss(self, predicted: np.ndarray) -> np.ndarray:
        return row_losses(self.sample, self.y, predicted)

    def measures(self, predicted: np.ndarray) -> dict[str, Estimate]:
        y = self.y
        if self.sample.task == "classification":
            return {
                "log_loss": self.mean(self.loss(predicted)),
                "auc": self._auc(predicted),
                "accuracy": self.mean(predicted.argmax(axis=1) == y),
            }
        squares = squared_error(y, predicted)
        spreads = squared_error(y, np.average(y, weights=self.weights))
        mse, variance = self.mean(squares), self.mean(spreads).value or np.nan
        rmse, unexplained = np.sqrt(mse.value), mse.value / variance
        # Both errors by the delta method: R² is one minus a ratio of means.
        measures = {
            "rmse": Estimate(rmse, mse.error / (2 * rmse) if rmse else 0.0),
            "mae": self.mean(np.abs(y - predicted)),
            "r2": Estimate(
                1 - unexplained, self.mean(squares - unexplained * spreads).error / variance
            ),
        }
        if self.sample.task == "count":
            return {"deviance": self.mean(self.loss(predicted))} | measures
        return measures

    def _auc(self, probabilities: np.ndarray) -> Estimate:
        """Within each fold, since the probabilities of different fits do not rank together."""
        y, weights = self.y, self.weights
        by_fold = np.array([mean_auc(y[m], probabilities[m], weights[m]) for m in self._members])
        known, sizes = np.isfinite(by_fold), np.bincount(self.fold, weights)
        if not known.any():  # folds of one class each, as in leave-one-out
            return Estimate(mean_auc(y, probabilities, weights), np.nan)
        value = np.average(by_fold[known], weights=sizes[known])
        return Estimate(float(value), self._error(by_fold, sizes))

    @cached_property
    def _members(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.fold == k) for k in range(self.fold.max() + 1)]


class RowScorer(Scorer):
    """For one split, a subgroup or training rows: the jackknife over rows, and DeLong's AUC.

    A row that is scored several times counts once. Where rows come in groups or periods, whole
    ones are left out too, and the larger error is kept.
    """

    @cached_property
    def _units(self) -> list[np.ndarray]:
        """Each way to cut the rows into independent units, as codes; first, by row."""
        sample = self.sample
        distinct, row = np.unique(self.rows, return_inverse=True)
        units = [row]
        if sample.groups is not None:
            units.append(np.unique(sample.groups[self.rows], return_inverse=True)[1])
        if sample.time is not None and len(distinct) > _PERIODS:
            rank = np.argsort(np.argsort(sample.time[distinct], kind="stable"))
            units.append((rank * _PERIODS // len(distinct))[row])
        return units

    def _effective_rows(self, among: np.ndarray | float = 1.0) -> float:
        """Kish's number of equal rows that would be as precise."""
        weights = np.bincount(self._units[0], self.weights * among)
        return float(weights.sum() ** 2 / (weights @ weights))

    def _largest(self, errors: list[float]) -> float:
        """Of one error per kind of unit. Student's t widens that of a few groups."""
        widening = np.ones(len(errors))
        if self.sample.groups is not None:
            widening[1] = _student_widening(self._units[1].max())
        return float(np.max(widening * errors))

    def _jackknife(self, statistic: Callable[..., np.ndarray], *values: np.ndarray) -> Estimate:
        """`statistic` is a function of the weighted means of `values`."""
        weights, errors = self.weights, []
        for unit in self._units:
            sizes = np.bincount(unit, weights)
            totals = [np.bincount(unit, weights * column) for column in values]
            with np.errstate(divide="ignore", invalid="ignore"):
                without = statistic(*((t.sum() - t) / (sizes.sum() - sizes) for t in totals))
                errors.append(np.sqrt((len(sizes) - 1) * without.var()))
                value = statistic(*(t.sum() / sizes.sum() for t in totals))
        error = self._largest(errors)
        return Estimate(*(float(x) if np.isfinite(x) else np.nan for x in (value, error)))

    def mean(self, values: np.ndarray) -> Estimate:
        return self._jackknife(lambda mean: mean, values)

    def measures(self, predicted: np.ndarray) -> dict[str, Estimate]:
        measures, y = super().measures(predicted), self.y
        if "r2" in measures and np.isfinite(measures["r2"].value):
            centred = y - np.average(y, weights=self.weights)
            measures["r2"] = self._jackknife(
                lambda mse, mean, square: 1 - mse / (square - mean**2),
                squared_error(y, predicted),
                centred,
                centred**2,
            )
        if "rmse" in measures:
            rmse, error = measures["rmse"]
            measures["rmse"] = Estimate(rmse, error * self._widening(squared_error(y, predicted)))
        for key, least in self._least_errors(measures, predicted).items():
            measures[key] = Estimate(
                measures[key].value, float(np.maximum(measures[key].error, least))
            )
        return measures

    def _widening(self, values: np.ndarray) -> float:
        """For a spread that rests on a few large values, by Satterthwaite's degrees of freedom."""
        centred = self.weights * (values - np.average(values, weights=self.weights))
        squares = np.bincount(self._units[0], centred / (np.abs(centred).max() or 1)) ** 2
        if not squares.var():
            return 1.0
        return _student_widening(2 * len(squares) * squares.mean() ** 2 / squares.var())

    def _least_errors(
        self, measures: dict[str, Estimate], predicted: np.ndarray
    ) -> dict[str, float]:
        """What theory expects of few rows, which often lack the rare large miss."""
        n, least = self._effective_rows(), {}
        if self.sample.task != "classification":
            # Of normal misses: the spread of each measure over its mean.
            ratios = {"rmse": 0.5**0.5, "mae": (np.pi / 2 - 1) ** 0.5, "deviance": 2**0.5}
            keys = [key for key in ratios if key in measures and n < _FEW_ROWS]
            return {key: ratios[key] * measures[key].value / max(n - 1, 1) ** 0.5 for key in keys}
        accuracy = measures["accuracy"].value
        if n * min(accuracy, 1 - accuracy) < 5:  # Agresti and Coull (1998)
            share = (n * accuracy + 2) / (n + 4)
            least["accuracy"] = np.sqrt(share * (1 - share) / (n + 4))
        rarest = min(self._effective_rows(self.y == k) for k in np.unique(self.y))
        if min(n, rarest) < _FEW_ROWS:
            # The spread of the loss if the probabilities are right.
            surprise = special.entr(predicted)
            squares = -special.xlogy(surprise, predicted).sum(axis=1)
            variance = np.average(squares - surprise.sum(axis=1) ** 2, weights=self.weights)
            least["log_loss"] = np.sqrt(max(variance, 0) / n)
        return least

    def _auc(self, probabilities: np.ndarray) -> Estimate:
        y, weights = self.y, self.weights
        ranked = [m for m in self._members if len(m) and np.ptp(y[m])]
        if not ranked:
            return Estimate(mean_auc(y, probabilities, weights), np.nan)
        value, influence = 0.0, np.zeros(len(y))
        total = sum(weights[m].sum() for m in ranked)
        for m in ranked:
            classes = _ranked_classes(y[m], probabilities)
            share = weights[m].sum() / total / len(classes)
            for k in classes:
                area, pulls = _auc_and_influence(y[m] == k, probabilities[m, k], weights[m])
                value += share * area
                influence[m] += share * pulls
        errors = [float(np.linalg.norm(np.bincount(unit, influence))) for unit in self._units]
        error = self._largest(errors)
        classes = _ranked_classes(y, probabilities)
        sizes = [(self._effective_rows(y == k), self._effective_rows(y != k)) for k in classes]
        if min(map(min, sizes)) < _FEW_ROWS:
            least = np.sqrt(sum(_auc_variance(value, *pair) for pair in sizes)) / len(sizes)
            error = float(np.maximum(error, least))
        return Estimate(float(value), error)


def _student_widening(freedom: float) -> float:
    """The factor by which two errors each way still cover 95%, when the error is itself unsure."""
    return float(special.stdtrit(freedom, 0.975) / special.ndtri(0.975))


def _auc_and_influence(
    is_class: np.ndarray, score: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The AUC, and terms by row whose squares sum to the variance of DeLong and others (1988)."""
    rank = np.unique(score, return_inverse=True)[1]
    shares = [
        np.bincount(rank, weights * side) / (weights @ side) for side in (is_class, ~is_class)
    ]
    positives_below, negatives_below = (np.cumsum(share) - share / 2 for share in shares)
    area = float(shares[0] @ negatives_below)
    placement = np.where(is_class, negatives_below[rank], 1 - positives_below[rank])
    side = is_class.astype(np.intp)
    counts = np.bincount(side)
    scale = np.sqrt(counts / np.maximum(counts - 1, 1)) / np.bincount(side, weights)
    return area, weights * (placement - area) * scale[side]


def _auc_variance(area: float, n_class: float, n_others: float) -> float:
    """Hanley and McNeil's, as Newcombe (2006) evened it. DeLong's is 0 for a perfect ranking."""
    fewer = min(n_class, n_others)
    area = (fewer * area + 0.5) / (fewer + 1)
    ties = ((n_class + n_others) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
    return area * (1 - area) * (1 + ties) / (n_class * n_others)


def _ranked_classes(y: np.ndarray, probabilities: np.ndarray) -> list[int]:
    """Of two classes, either has the same AUC. Of more, each that is present faces the rest."""
    return [1] if probabilities.shape[1] == 2 else np.flatnonzero(np.bincount(y)).tolist()


def mean_auc(y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    """For more than two classes, the mean over those present of each against the rest."""
    if not len(y) or not np.ptp(y):
        return np.nan
    classes = _ranked_classes(y, probabilities)
    return float(np.mean([auc(y == k, probabilities[:, k], weights) for k in classes]))
