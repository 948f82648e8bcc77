"""Measures of predictions, each with its standard error."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkwood.core.folds import dealing_order
from shrinkwood.core.losses import auc, log_loss, poisson_deviance, squared_error
from shrinkwood.design.sample import Sample

_BLOCKS = 20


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

    Errors come from the spread between `unit`s. Those are the folds, with `overlap` added to 1/K
    as Nadeau and Bengio (2003) prescribe for training sets that share rows; or, for a single
    split and for training rows, disjoint blocks of rows.
    """

    sample: Sample
    rows: np.ndarray
    fold: np.ndarray
    unit: np.ndarray
    overlap: float

    @classmethod
    def of(cls, sample: Sample, parts: list[np.ndarray], overlap: float | None) -> "Scorer":
        rows = np.concatenate(parts)
        fold = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        if overlap is not None and len(parts) > 1:
            return cls(sample, rows, fold, fold, overlap)
        distinct, back = np.unique(rows, return_inverse=True)
        count = int(np.clip(len(distinct) // 5, 2, _BLOCKS))
        if sample.time is not None:  # neighbours in time have similar errors
            unit = np.argsort(np.argsort(sample.time[distinct])) * count // len(distinct)
        else:
            groups = None if sample.groups is None else sample.groups[distinct]
            unit = dealing_order(len(distinct), 0, groups=groups) % count
        return cls(sample, rows, fold, unit[back], 0.0)

    @property
    def y(self) -> np.ndarray:
        return self.sample.y[self.rows]

    @property
    def weights(self) -> np.ndarray:
        weights = self.sample.weights
        return np.ones(len(self.rows)) if weights is None else weights[self.rows]

    def _error(self, by_unit: np.ndarray, sizes: np.ndarray) -> float:
        known = np.isfinite(by_unit) & (sizes > 0)
        values, count = by_unit[known], known.sum()
        if count < 2:
            return np.nan
        share = sizes[known] / sizes[known].sum()
        variance = share @ (values - share @ values) ** 2 * count / (count - 1)
        return float(np.sqrt(variance * (1 / count + self.overlap)))

    def mean(self, values: np.ndarray) -> Estimate:
        weights = self.weights
        sizes, totals = np.bincount(self.unit, weights), np.bincount(self.unit, weights * values)
        by_unit = totals / np.where(sizes > 0, sizes, np.nan)
        return Estimate(float(totals.sum() / sizes.sum()), self._error(by_unit, sizes))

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

        def within(part: np.ndarray) -> np.ndarray:
            members = (np.flatnonzero(part == k) for k in range(part.max() + 1))
            return np.array([mean_auc(y[m], probabilities[m], weights[m]) for m in members])

        by_fold = within(self.fold)
        known = np.isfinite(by_fold)
        if not known.any():  # folds of one class each, as in leave-one-out
            return Estimate(mean_auc(y, probabilities, weights), np.nan)
        value = np.average(by_fold[known], weights=np.bincount(self.fold, weights)[known])
        by_unit = by_fold if self.unit is self.fold else within(self.unit)
        return Estimate(float(value), self._error(by_unit, np.bincount(self.unit, weights)))


def mean_auc(y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    """For more than two classes, the mean over those present of each against the rest."""
    present = np.flatnonzero(np.bincount(y))
    if len(present) < 2:
        return np.nan
    classes = [1] if probabilities.shape[1] == 2 else present
    return float(np.mean([auc(y == k, probabilities[:, k], weights) for k in classes]))
