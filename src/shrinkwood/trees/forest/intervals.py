"""Prediction intervals for a forest, from its out-of-bag errors.

A second, small forest learns the size of the errors, and the quantiles of error over size set the
bounds: locally weighted conformal prediction (Lei and others 2018), with out-of-bag rows in the
place of a calibration set.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.conformal import conformal_bounds, effective_rows
from shrinkwood.estimator.noise import design_effect
from shrinkwood.resampling.draws import Bags
from shrinkwood.runtime.records import saved
from shrinkwood.trees.cart.growing import Growth, Target
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.forest.bagged import grow_forest, some_rows
from shrinkwood.trees.packed import Trees

_TREES = 24
_ROWS = 6000
_LEAST_TRIED = 8  # columns; with fewer, shallow trees pull every size towards the mean
_FLOOR = 0.02  # of the mean size, added everywhere so that no size is zero


@saved("ErrorModel")
class ErrorModel(NamedTuple):
    sizes: Trees
    scores: Annotated[np.ndarray, "rows"]  # error over size, increasing
    weights: Annotated[np.ndarray, "rows"]
    n: float  # the independent rows that they are worth

    def check(self) -> None:
        if not self.sizes.n_trees:
            raise ShrinkwoodError("The forest's errors are damaged. Fit and save it again.")

    def offsets(
        self, features: Any, level: float, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """What to add to predictions for the lower and the upper bound."""
        size = self.sizes.total(features, n_jobs=n_jobs)[:, 0, 0] / self.sizes.n_trees
        low, high = conformal_bounds(self.scores, self.weights, self.n, level)
        return low * size, high * size


def learn_errors(
    coded: Coded, errors: Target, max_features: int, bags: Bags, n_jobs: int | None
) -> ErrorModel | None:
    """A model of `errors.y`, which is NaN in rows that no tree left out; None if all are."""
    with_oob = np.flatnonzero(~np.isnan(errors.y))
    if not len(with_oob):
        return None
    rows = with_oob[some_rows(len(with_oob), _ROWS, bags.seed)]
    errors = errors.take(rows)
    typical = np.average(np.abs(errors.y), weights=errors.weights)
    sizes = errors._replace(y=np.abs(errors.y) + _FLOOR * typical)
    min_leaf = max(10.0, np.sqrt(len(rows))) * errors.counts.mean()
    bags = bags.among(rows, _TREES, 2)
    growth = Growth(max(max_features, min(_LEAST_TRIED, len(coded.varying))), min_leaf)
    trees, values, _ = grow_forest(coded.take(rows), sizes, growth, bags, n_jobs)
    size = np.nan_to_num(values[:, 0], nan=typical)
    scores = errors.y / np.where(size > 0, size, np.inf)
    order = np.argsort(scores, kind="stable")
    n = effective_rows(errors.weights) / design_effect(errors.y, errors.weights, bags.groups)
    return ErrorModel(trees, scores[order], errors.weights[order], n)
