"""Prediction intervals for a forest, from its out-of-bag errors.

A second, small forest learns the size of the errors, and the quantiles of error over size set the
bounds: locally weighted conformal prediction (Lei and others 2018), with out-of-bag rows in the
place of a calibration set.
"""

from typing import Any, NamedTuple

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.wald import critical_value
from shrinkwood.resampling.draws import Bags
from shrinkwood.runtime.records import saved
from shrinkwood.trees.cart.growing import Growth, Target
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.forest.bagged import grow_forest, out_of_bag, some_rows
from shrinkwood.trees.packed import Trees

_TREES = 24
_ROWS = 6000
_LEAST_TRIED = 8  # columns; with fewer, shallow trees pull every size towards the mean
_FLOOR = 0.02  # of the mean size, added everywhere so that no size is zero
_ROWS_PER_TAIL = 10  # needed beyond each bound before the two tails are treated apart


@saved
class ErrorModel(NamedTuple):
    sizes: Trees
    scores: np.ndarray  # error over size, increasing
    weights: np.ndarray

    def check(self) -> None:
        if (
            not self.sizes.n_trees
            or self.scores.ndim != 1
            or self.scores.shape != self.weights.shape
        ):
            raise ShrinkwoodError("The forest's errors are damaged. Fit and save it again.")

    def offsets(
        self, features: Any, level: float, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """What to add to predictions for the lower and the upper bound."""
        size = self.sizes.total(features, n_jobs=n_jobs)[:, 0, 0] / self.sizes.n_trees
        if len(self.scores) * (1 - level) / 2 >= _ROWS_PER_TAIL:
            low = -_conformal_quantile(-self.scores, self.weights, (1 + level) / 2)
            high = _conformal_quantile(self.scores, self.weights, (1 + level) / 2)
            return low * size, high * size
        half = _conformal_quantile(np.abs(self.scores), self.weights, level)
        if (len(self.scores) + 1) * level > len(self.scores):
            # Too few rows to see that far into the tails: suppose that they are no lighter than t.
            std = np.sqrt(np.average(self.scores**2, weights=self.weights))
            half = max(half, std * critical_value(level, len(self.scores)))
        return -half * size, half * size


def _conformal_quantile(scores: np.ndarray, weights: np.ndarray, level: float) -> float:
    order = np.argsort(scores)
    below = np.cumsum(weights[order])
    wanted = level * (below[-1] + below[-1] / len(scores))
    return float(scores[order[min(np.searchsorted(below, wanted), len(scores) - 1)]])


def learn_errors(
    coded: Coded, features: Any, errors: Target, max_features: int, bags: Bags, n_jobs: int | None
) -> ErrorModel | None:
    """A model of `errors.y`, which is NaN in rows that no tree left out; None if all are."""
    known = np.flatnonzero(~np.isnan(errors.y))
    if not len(known):
        return None
    rows = known[some_rows(len(known), _ROWS, bags.seed)]
    errors = errors.take(rows)
    typical = np.average(np.abs(errors.y), weights=errors.weights)
    sizes = errors._replace(y=np.abs(errors.y) + _FLOOR * typical)
    min_leaf = max(10.0, np.sqrt(len(rows))) * errors.counts.mean()
    bags = bags.among(rows, _TREES, 2)
    growth = Growth(max(max_features, min(_LEAST_TRIED, len(coded.varying))), min_leaf)
    trees, in_bag = grow_forest(coded.take(rows), sizes, growth, bags, n_jobs)
    size = np.nan_to_num(out_of_bag(trees, features[rows], in_bag, n_jobs)[:, 0], nan=typical)
    scores = errors.y / np.where(size > 0, size, np.inf)
    order = np.argsort(scores, kind="stable")
    return ErrorModel(trees, scores[order], errors.weights[order])
