"""Quadratic discriminant analysis, with covariances that can be shrunk toward the pooled one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.declared import fitted
from shrinkwood.language import deferred
from shrinkwood.learners.discriminant import ShrunkCovariances, class_means, log_priors
from shrinkwood.learners.outputs import softmax
from shrinkwood.learners.scaled_rows import ScaledRows
from shrinkwood.numerics.distances import as_dense, squared_norms
from shrinkwood.numerics.moments import degrees_of_freedom
from shrinkwood.numerics.newton import orthonormaliser
from shrinkwood.numerics.products import gram
from shrinkwood.runtime.records import saved

_MOST_COLUMNS = 1_000
_LEAST_VARIANCE = 1e-10  # as a share of the total variance along an axis


@saved("QuadraticDiscriminant")
@dataclass(frozen=True, eq=False)
class QuadraticDiscriminant:
    """A class's score is its intercept, less half the squared length of (x − mean) @ whitener."""

    intercepts: Annotated[np.ndarray, "classes"]
    means: Annotated[np.ndarray, "classes, columns"]
    whiteners: Annotated[np.ndarray, "classes, columns, axes"]

    @property
    def shape(self) -> tuple[int, int]:
        return self.means.shape[0], self.means.shape[1]

    def outputs(self, points: Any) -> np.ndarray:
        pairs = zip(self.means, self.whiteners, strict=True)
        distances = [squared_norms(points @ root - mean @ root) for mean, root in pairs]
        return softmax(self.intercepts[:, None] - np.array(distances) / 2)


class ClassCovariances:
    """Each class's covariance, decomposed against the pooled one once for every penalty.

    Along the `axes` of a class, the pooled covariance is the identity and its own is diagonal.
    Axes on which no row varies, as between a factor's dummies, are left out.
    """

    def __init__(self, rows: ScaledRows) -> None:
        points, weights = as_dense(rows.points), rows.weights
        self.class_weights, self.means = class_means(rows, points)
        total = self.class_weights.sum()
        centred = points - self.class_weights @ self.means / total
        basis = orthonormaliser(gram(centred, weights) / total)
        residuals = (points - self.means[rows.y]) @ basis
        members = (rows.y == k for k in range(rows.n_classes))
        scatters = np.array([gram(residuals[rows_k], weights[rows_k]) for rows_k in members])
        pooled = scatters.sum(0) / degrees_of_freedom(
            total, int(np.count_nonzero(self.class_weights))
        )
        variances, axes = np.linalg.eigh(pooled)
        whitener = axes / np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
        df = np.array([degrees_of_freedom(weight, 1) or 1.0 for weight in self.class_weights])
        self.variances, axes = np.linalg.eigh(whitener.T @ scatters @ whitener / df[:, None, None])
        self.axes = basis @ whitener @ axes

    def singular_classes(self) -> np.ndarray:
        least = self.variances.min(axis=1, initial=1.0)
        return np.flatnonzero((least < _LEAST_VARIANCE) & (self.class_weights > 0))

    def discriminant(self, penalty: float) -> QuadraticDiscriminant:
        """δ_k(x) = log π_k − ½ log det Σ_k − ½ (x − μ_k)' Σ_k⁻¹ (x − μ_k)."""
        variances = np.maximum((1 - penalty) * self.variances + penalty, _LEAST_VARIANCE)
        intercepts = log_priors(self.class_weights) - np.log(variances).sum(axis=1) / 2
        return QuadraticDiscriminant(
            intercepts, self.means, self.axes / np.sqrt(variances)[:, None]
        )


class QDA(ShrunkCovariances):
    """Gaussian classes with a covariance each: (1 - penalty) S_k + penalty S (Friedman 1989).

    S is the pooled covariance, so `penalty=0` is R's MASS::qda, and `penalty=1` is MASS::lda.

    Args:
        penalty: as for `LDA`.

    Attributes:
        penalty_, priors_, means_, tuning_: as for `LDA`.

    >>> import shrinkwood as sw
    >>> model = sw.QDA("y ~ x", penalty=0).fit({"x": [-1, 0, 1, -9, 0, 9], "y": list("aaabbb")})
    >>> model.predict_proba({"x": [0]}).round(3)
    array([[0.9, 0.1]])
    """

    predictor_: QuadraticDiscriminant = fitted("outputs, columns")  # type: ignore[assignment]

    _title = deferred("Quadratic discriminant analysis")

    def _can_be_unpenalised(self, rows: ScaledRows) -> bool:
        return not len(_covariances(rows).singular_classes())

    def _fit_predictor(self, rows: ScaledRows, candidates: list[float]) -> QuadraticDiscriminant:
        covariances = _covariances(rows)
        if candidates == [0] and len(singular := covariances.singular_classes()):
            raise ShrinkwoodError(
                "With penalty=0, the class {name!r} has too few rows, or a column that never"
                " varies in it, for a covariance of its own. Give a penalty above 0, or None to"
                " tune it.",
                name=str(self.classes_[singular[0]]),
            )
        self._choose_penalty(rows, candidates, _path)
        self.class_weights_, self.scaled_means_ = covariances.class_weights, covariances.means
        return covariances.discriminant(self.penalty_)


def _covariances(rows: ScaledRows) -> ClassCovariances:
    if rows.points.shape[1] > _MOST_COLUMNS:
        raise ShrinkwoodError(
            "QDA takes at most {most:,} columns, but has {count:,}. Use LDA or NaiveBayes.",
            most=_MOST_COLUMNS,
            count=rows.points.shape[1],
        )
    return rows.sample.cached("class covariances", lambda: ClassCovariances(rows))


def _path(train: ScaledRows, penalties: Sequence[float], points: Any) -> Iterator[np.ndarray]:
    covariances = ClassCovariances(train)
    return (covariances.discriminant(penalty).outputs(points) for penalty in penalties)
