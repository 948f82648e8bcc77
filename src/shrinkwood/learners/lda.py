"""Linear discriminant analysis, with a covariance that can be shrunk toward its diagonal."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families.links import LOGIT
from shrinkwood.language import deferred
from shrinkwood.learners.discriminant import (
    Discriminant,
    ShrunkCovariances,
    class_means,
    log_priors,
)
from shrinkwood.learners.scaled_rows import ScaledRows
from shrinkwood.numerics.distances import as_dense
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.numerics.moments import cache_blocks, degrees_of_freedom
from shrinkwood.numerics.products import gram

# No variance within classes counts as less than this share of the column's total variance.
_LEAST_VARIANCE = 1e-10
_LARGEST_SIDE = 10_000
_SMALL_OFFSET = 100


class PooledCovariance:
    """The class means and the pooled correlation matrix, decomposed once for every penalty.

    With more columns than rows it is the rows' inner products that are decomposed.
    """

    def __init__(self, rows: ScaledRows) -> None:
        points, (n, p) = rows.points, rows.points.shape
        if min(n, p) > _LARGEST_SIDE:
            raise ShrinkwoodError(
                "LDA needs at most {most:,} rows or columns, but has {n:,} and {p:,}. Use"
                " NaiveBayes, or a ridge or lasso with family='logit'.",
                most=_LARGEST_SIDE,
                n=n,
                p=p,
            )
        self.rows, self.is_wide = rows, p > n
        self.class_weights, self.means = class_means(rows, points)
        self.centre = self.class_weights @ self.means / self.class_weights.sum()
        df = degrees_of_freedom(self.class_weights.sum(), int(np.count_nonzero(self.class_weights)))
        self.root_weights = np.sqrt(rows.weights / df)
        if self.is_wide:
            squares = class_means(rows, points * points)[1] - self.means**2
            variances = self.class_weights @ squares / df
        else:
            covariance = self._cross_products() / df
            variances = covariance.diagonal()
        variances = np.maximum(variances, _LEAST_VARIANCE * rows.variances)
        self.scale = np.divide(1, np.sqrt(variances), out=np.zeros(p), where=variances > 0)
        if self.is_wide:
            self.scaled = points @ sparse.diags_array(self.scale)
            products = self._residuals(self._residuals(as_dense(self.scaled @ self.scaled.T)).T)
        else:
            products = covariance * np.outer(self.scale, self.scale)
        eigenvalues, self.eigenvectors = np.linalg.eigh(products)
        self.eigenvalues = np.maximum(eigenvalues, 0)

    def _cross_products(self) -> np.ndarray:
        rows, points = self.rows, self.rows.points
        if not isinstance(points, np.ndarray):
            total = as_dense(points.T @ (sparse.diags_array(rows.weights) @ points))
            return total - (self.means.T * self.class_weights) @ self.means
        cross, weights = np.zeros((points.shape[1],) * 2), rows.sample.weights
        for block in cache_blocks(points, least=2 * points.shape[1]):
            residuals = points[block] - self.means.take(rows.y[block], axis=0)
            cross += gram(residuals, None if weights is None else weights[block])
        return cross

    def _residuals(self, values: np.ndarray) -> np.ndarray:
        """One row per training row, less its class's mean, weighted."""
        return (values - class_means(self.rows, values)[1][self.rows.y]) * self.root_weights[
            :, None
        ]

    def _solve(self, targets: np.ndarray, penalty: float) -> np.ndarray:
        """((1 - penalty) R + penalty I)⁻¹ targets, for the pooled correlations R."""
        shrunk = np.maximum((1 - penalty) * self.eigenvalues + penalty, _LEAST_VARIANCE)[:, None]
        if not self.is_wide:
            coordinates = self.eigenvectors.T @ targets
            # A redundant column leaves an axis on which neither the rows nor the classes vary.
            coordinates[
                (self.eigenvalues < _LEAST_VARIANCE) & (np.abs(coordinates).max(axis=1) < 1e-6)
            ] = 0
            return self.eigenvectors @ (coordinates / shrunk)
        # Woodbury's identity. These multipliers sum to zero in each class but for round-off.
        coordinates = self.eigenvectors.T @ self._residuals(self.scaled @ targets)
        multipliers = self.root_weights[:, None] * (
            self.eigenvectors @ ((1 - penalty) * coordinates / shrunk)
        )
        by_class = group_sums(multipliers, self.rows.y, self.rows.n_classes)
        correction = self.scaled.T @ multipliers - (self.means * self.scale).T @ by_class
        return (targets - correction) / max(penalty, _LEAST_VARIANCE)

    def discriminant(self, penalty: float) -> Discriminant:
        """δ_k(x) = log π_k + (μ_k - μ)' Σ⁻¹ (x - (μ_k + μ) / 2), with μ the overall mean."""
        centred_means = np.where(self.class_weights[:, None] > 0, self.means - self.centre, 0)
        linear = self._solve((centred_means * self.scale).T, penalty).T * self.scale
        intercepts = log_priors(self.class_weights) - np.sum(
            linear * (self.centre + centred_means / 2), axis=1
        )
        return Discriminant(intercepts, np.ascontiguousarray(linear))


class LDA(ShrunkCovariances):
    """Gaussian classes that share one covariance, (1 - penalty) S + penalty diag(S).

    S is pooled over n - K and the priors are the class shares, so `penalty=0` is R's MASS::lda.

    Args:
        penalty: from 0 to 1: a number, a list to choose from, or None to choose by `cv`. None
            keeps 0 unless shrinkage lowers the loss by more than its standard error.

    Attributes:
        penalty_: the penalty used.
        priors_, means_: each class's share, and its means in the original units.
        tuning_: by penalty, `cv_mean` and `cv_se`; None if one was given.

    >>> import shrinkwood as sw
    >>> model = sw.LDA("y ~ x", penalty=0).fit({"x": [1, 2, 3, 3, 4, 5], "y": list("aaabbb")})
    >>> model.predict_proba({"x": [3.5]}).round(3)
    array([[0.269, 0.731]])
    """

    _title = deferred("Linear discriminant analysis")

    def _can_be_unpenalised(self, rows: ScaledRows) -> bool:
        return _has_enough_rows(rows)

    def _fit_predictor(self, rows: ScaledRows, candidates: list[float]) -> Discriminant:
        if candidates == [0] and not _has_enough_rows(rows):
            raise ShrinkwoodError(
                "With penalty=0, {n:,} rows in {n_classes} classes are too few to estimate the"
                " covariance of {p:,} columns. Give a penalty above 0, or None to tune it.",
                n=rows.sample.n,
                n_classes=rows.n_classes,
                p=rows.points.shape[1],
            )
        pooled = PooledCovariance(rows)
        self._choose_penalty(rows, candidates, _path)
        self.class_weights_, self.scaled_means_ = pooled.class_weights, pooled.means
        return pooled.discriminant(self.penalty_)

    def _outputs(self, matrix: Any) -> np.ndarray:
        scaling, scores = self.scaling_, self.predictor_
        if np.abs(scaling.centre * scaling.multiplier).max() > _SMALL_OFFSET:
            return super()._outputs(matrix)
        linear = scores.linear * scaling.multiplier  # cheaper than scaling every row
        intercepts = scores.intercepts - linear @ scaling.centre
        if len(linear) > 2:
            return Discriminant(intercepts, linear).outputs(matrix)
        log_odds = matrix @ (linear[1] - linear[0]) + (intercepts[1] - intercepts[0])
        return LOGIT.inverse(np.array([-log_odds, log_odds]))


def _has_enough_rows(rows: ScaledRows) -> bool:
    varies = rows.variances > 0
    factors = len(set(rows.sample.design.term_of[varies & rows.is_level].tolist()))
    return bool(np.count_nonzero(varies) - factors <= rows.counts.sum() - rows.n_classes)


def _path(train: ScaledRows, penalties: Sequence[float], points: Any) -> Iterator[np.ndarray]:
    pooled = PooledCovariance(train)
    return (pooled.discriminant(penalty).outputs(points) for penalty in penalties)
