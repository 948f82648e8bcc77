"""Naive Bayes for numbers, factors and words together."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from shrinkwood.design.scaling import NUMBER
from shrinkwood.estimator.declared import fitted
from shrinkwood.language import deferred
from shrinkwood.learners.discriminant import ClassModel, Discriminant, class_means, log_priors
from shrinkwood.learners.scaled_rows import ScaledRows

_GRID = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03)
_NO_VARIANCE = 1e-10


class ClassSums:
    """What each class holds of each column. A column that never varies is left out."""

    def __init__(self, rows: ScaledRows) -> None:
        points, kinds, varies = rows.points, rows.kinds, rows.scaling.unit > 0
        self.class_weights, self.means = class_means(rows, points)
        self.is_number, self.is_level = varies & (kinds == NUMBER), varies & rows.is_level
        self.is_binary = varies & ~self.is_number & ~self.is_level
        self.terms = rows.sample.design.term_of[self.is_level]
        class_weights = self.class_weights[:, None]
        if self.is_number.any():
            about_mean = (class_means(rows, points * points)[1] - self.means**2)[:, self.is_number]
            variances = about_mean * np.where(
                class_weights >= 2, class_weights / np.maximum(class_weights - 1, 1), 1
            )
            # A class in which a column is constant would veto every other value. It gets the
            # variance that one more row, a standard deviation away, would give it.
            self.variances = np.where(about_mean > _NO_VARIANCE, variances, 1 / (class_weights + 1))
        if self.is_binary.any():
            shares = class_means(rows, (points > 0).astype(np.float64))[1]
            self.occurrences = class_weights * shares[:, self.is_binary]

    def discriminant(self, smoothing: float) -> Discriminant:
        """δ_k(x) = log π_k + Σ_j log p(x_j | k), with `smoothing` added to each count."""
        class_weights, intercepts = self.class_weights[:, None], log_priors(self.class_weights)
        linear, quadratic, present = np.zeros(self.means.shape), None, None
        if self.is_number.any():
            means, quadratic = self.means[:, self.is_number], np.zeros(linear.shape)
            quadratic[:, self.is_number] = -0.5 / self.variances
            linear[:, self.is_number] = means / self.variances
            intercepts -= 0.5 * np.sum(means**2 / self.variances + np.log(self.variances), axis=1)
        if self.is_level.any():
            counts, n_levels = class_weights * self.means[:, self.is_level], np.bincount(self.terms)
            shares = (counts + smoothing) / (class_weights + smoothing * n_levels[self.terms])
            linear[:, self.is_level] = np.log(shares)
        if self.is_binary.any():
            absences, present = (
                np.maximum(class_weights - self.occurrences, 0),
                np.zeros(linear.shape),
            )
            present[:, self.is_binary] = np.log(
                (self.occurrences + smoothing) / (absences + smoothing)
            )
            intercepts += np.log((absences + smoothing) / (class_weights + 2 * smoothing)).sum(
                axis=1
            )
        return Discriminant(intercepts, linear, quadratic, present)


class NaiveBayes(ClassModel):
    """Columns taken as independent within each class.

    A number is Gaussian, a factor has a share per level, and a word is present or absent.

    Args:
        smoothing: the count added to each level and word in each class (Laplace's is 1): a number,
            a list to choose from, or None to choose by `cv`. Numbers need none.

    Attributes:
        smoothing_: the smoothing used.
        priors_, means_: each class's share, and its means in the original units.
        tuning_: by smoothing, `cv_mean` and `cv_se`; None if there was nothing to choose.

    >>> import shrinkwood as sw
    >>> model = sw.NaiveBayes("y ~ g", smoothing=1).fit({"g": list("uuvv"), "y": list("aabb")})
    >>> model.predict_proba({"g": ["u"]})
    array([[0.75, 0.25]])
    """

    smoothing: float | Sequence[float] | None = None

    smoothing_: float = fitted()

    _title = deferred("Naive Bayes")
    _setting = "smoothing"

    def _grid(self, rows: ScaledRows) -> Iterable[float]:
        return [1.0] if (rows.kinds == NUMBER).all() else _GRID

    def _fit_predictor(self, rows: ScaledRows, candidates: list[float]) -> Discriminant:
        sums = ClassSums(rows)
        self.class_weights_, self.scaled_means_ = sums.class_weights, sums.means
        self.smoothing_ = self._tuned(rows, candidates, _path)
        return sums.discriminant(self.smoothing_)


def _path(train: ScaledRows, smoothings: Sequence[float], points: Any) -> Iterator[np.ndarray]:
    sums = ClassSums(train)
    return (sums.discriminant(smoothing).outputs(points) for smoothing in smoothings)
