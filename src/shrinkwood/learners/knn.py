"""k nearest neighbours."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Classifier, Regressor
from shrinkwood.language import _, deferred
from shrinkwood.learners.base import TimedLearner
from shrinkwood.learners.kept_rows import KeptRows, seconds_per_distance
from shrinkwood.learners.neighbours import NeighbourIndex, Neighbours, suits_a_tree
from shrinkwood.learners.scaled_rows import ENOUGH_HELD_OUT, ScaledRows

_GRID = (1, 3, 5, 7, 9, 11, 15, 21, 31, 45, 65, 101, 151, 225)


class _KNN(TimedLearner):
    k: int | Sequence[int] | None = None

    predictor_: Neighbours = fitted()
    k_: int = fitted()

    _title = deferred("Nearest neighbours")
    _setting = "k"

    def _check_value(self, value: Any) -> None:
        check_integer("k", value)

    def _grid(self, rows: ScaledRows) -> Iterable[int]:
        n = rows.counts.sum()
        return [k for k in _GRID if k <= max(1, min(n / 2, 4 * np.sqrt(n)))]

    def _fit_predictor(self, rows: ScaledRows, candidates: list[int]) -> Neighbours:
        if candidates[0] > (n := rows.counts.sum()):
            raise ShrinkwoodError(
                "k={k} asks for more neighbours than the {n:,.0f} rows. Lower it, or"
                " leave it to be tuned.",
                k=candidates[0],
                n=n,
            )
        if len(candidates) > 1:
            seconds = min(rows.sample.n, ENOUGH_HELD_OUT) * _seconds_per_row(rows.points)
            self._check_time(seconds, _("tune k on {n:,} rows", n=rows.sample.n))
        self.k_ = self._tuned(rows, candidates, _path)
        return Neighbours(KeptRows.of(rows), rows.counts, self.k_)

    def _block_rows(self) -> int:
        return 2048 if suits_a_tree(self.predictor_.rows.points) else 8192

    def _seconds_per_row(self) -> float:
        return _seconds_per_row(self.predictor_.rows.points)

    def _predict(self, sample: Sample) -> np.ndarray:
        self.predictor_.index  # noqa: B018  (built once, before the threads need it)
        return super()._predict(sample)


def _seconds_per_row(points: Any) -> float:
    return 1e-4 if suits_a_tree(points) else points.shape[0] * seconds_per_distance(points)


def _path(train: ScaledRows, ks: Sequence[int], points: Any) -> np.ndarray:
    return NeighbourIndex(KeptRows.of(train), train.counts).votes(points, ks)


class KNNRegressor(_KNN, Regressor):
    """The mean response of the k nearest rows, on standardised columns.

    Args:
        k: a number, a list to choose from, or None to choose from 1 to 225 by `cv`. Rows tied with
            the k-th nearest all count.
        max_hours: work estimated to take longer is refused before it starts.

    Attributes:
        k_: the k used.
        tuning_: by k, `cv_mean` and `cv_se`; None if one k was given.

    >>> import shrinkwood as sw
    >>> model = sw.KNNRegressor("y ~ x", k=2).fit({"x": [1, 2, 3, 9], "y": [10, 20, 30, 90]})
    >>> model.predict({"x": [1.4]})
    array([15.])
    """


class KNNClassifier(_KNN, Classifier):
    """The share of each class among the k nearest rows. Settings are those of `KNNRegressor`.

    >>> import shrinkwood as sw
    >>> model = sw.KNNClassifier("y ~ x", k=3).fit({"x": [1, 2, 3, 9], "y": list("aabb")})
    >>> model.predict_proba({"x": [2]}).round(2)
    array([[0.67, 0.33]])
    """
