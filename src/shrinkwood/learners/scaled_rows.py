"""Scaled rows and their folds: what the array functions of this package work on."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from shrinkwood.design.columns import take_rows
from shrinkwood.design.sample import Sample
from shrinkwood.design.scaling import LEVEL, Scaling, column_kinds, learn_scaling, sample_moments
from shrinkwood.families.losses import quadratic_loss
from shrinkwood.numerics.distances import content_keys
from shrinkwood.resampling.cross_fit import Split
from shrinkwood.resampling.folds import CV, Fold, make_folds

# A choice among a dozen settings gains nothing from more held-out rows than this.
ENOUGH_HELD_OUT = 5000


@dataclass(frozen=True)
class ScaledRows:
    """`y` holds numbers, or codes of `n_classes` classes, of which a fold may lack some."""

    sample: Sample
    scaling: Scaling
    points: Any
    variances: np.ndarray

    @classmethod
    def of(cls, sample: Sample, *, overwrite: bool = False) -> "ScaledRows":
        scaling, moments = learn_scaling(sample), sample_moments(sample)
        variances = moments.squares / moments.weight * scaling.multiplier**2
        return cls(sample, scaling, scaling.apply(sample.matrix(), overwrite=overwrite), variances)

    @property
    def y(self) -> np.ndarray:
        return self.sample.y

    @property
    def n_classes(self) -> int:
        return self.sample.n_classes

    @property
    def weights(self) -> np.ndarray:
        return self.sample.weights_or_ones

    @property
    def kinds(self) -> np.ndarray:
        return column_kinds(self.sample.design)

    @property
    def is_level(self) -> np.ndarray:
        return self.kinds == LEVEL

    @property
    def counts(self) -> np.ndarray:
        """How many rows each one stands for. A weight below 1 leaves it a whole row."""
        counts = self.sample.counts
        return np.ones(self.sample.n) if counts is None else np.maximum(counts, 1)

    def standard_response(self) -> tuple[np.ndarray, float, float]:
        """A numeric response with mean 0 and variance 1, then its mean and standard deviation."""
        mean = float(np.average(self.y, weights=self.weights))
        deviation = float(np.sqrt(np.average((self.y - mean) ** 2, weights=self.weights))) or 1.0
        return (self.y - mean) / deviation, mean, deviation

    def fold_weights(self, folds: list[Fold]) -> np.ndarray:
        return np.array([self.sample.total_weight(test) for _, test in folds])

    def take(self, order: np.ndarray) -> "ScaledRows":
        """The same rows in another order."""
        return replace(self, sample=self.sample.take(order), points=take_rows(self.points, order))


def mean_loss(sample: Sample, outputs: np.ndarray, rows: np.ndarray | slice = slice(None)) -> float:
    """Squared error or Brier score. `outputs` has a column for each of `rows`."""
    losses = quadratic_loss(sample.y[rows], outputs.T if sample.n_classes else outputs[0])
    weights = sample.weights
    return float(np.average(losses, weights=None if weights is None else weights[rows]))


def content_order(rows: ScaledRows) -> np.ndarray:
    """An order of the rows that neither their order in the table nor their labels' names affect."""
    response = rows.y.astype(np.intp) if rows.n_classes else rows.standard_response()[0]
    return np.argsort(content_keys(rows.points, rows.is_level, response), kind="stable")


def tuning_folds(cv: CV, sample: Sample, order: np.ndarray, seed: int) -> list[Fold]:
    """The folds of `cv`, each listing its rows in `order`.

    A number of folds is dealt in that order, and on a large table only the first few are kept.
    """
    if not isinstance(cv, Integral):
        rank = np.argsort(order)
        return [
            (order[np.sort(rank[train])], order[np.sort(rank[test])])
            for train, test in make_folds(cv, sample, seed)
        ]
    folds = make_folds(cv, sample.take(order), seed)
    needed = max(2, -(-ENOUGH_HELD_OUT * len(folds) // sample.n))
    step = max(1, 2 * sample.n // (len(folds) * ENOUGH_HELD_OUT))
    return [(order[train], order[test[::step]]) for train, test in folds[:needed]]


def scaled_split(split: Split) -> tuple[ScaledRows, Any]:
    """A fold's training rows, and its held-out points under the scales of the former."""
    train = ScaledRows.of(split.train, overwrite=True)
    return train, train.scaling.apply(split.test.matrix())
