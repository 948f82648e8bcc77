"""The components of standardised columns X (n, p), and the slope of a centred y (n,) on each.

Component a has the scores t = X r. The scores are orthogonal, so each slope is q = t'y / t't, and
the fit on k components has the coefficients r₁q₁ + ... + rₖqₖ. Both methods read the rows only
through X'X and X'y, so a fold costs no pass over them.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shrinkwood.numerics.distances import as_dense
from shrinkwood.numerics.moments import Moments, column_moments, degrees_of_freedom, std_of

_NOTHING_LEFT = 1e-12  # as a share of the columns' total variance


@dataclass(frozen=True, eq=False)
class Standardised:
    """X is (columns − `mean`) × `scale`. It is held as `rows` if it is wide, and otherwise as
    the `cross`-products of the centred columns.

    `moments` is X'y, and `total` the sum of squares of y.
    """

    mean: np.ndarray
    scale: np.ndarray
    mean_response: float
    moments: np.ndarray
    total: float
    cross: Any = None
    rows: np.ndarray | None = None

    @classmethod
    def of_moments(cls, joint: Moments, standardize: bool) -> "Standardised":
        """From those of the columns and then the response."""
        mean, cross = joint.mean, joint.cross
        scale = _scale(cross.diagonal()[:-1], mean[:-1], joint.weight, standardize)
        moments, total = cross[-1, :-1] * scale, cross[-1, -1]
        return cls(mean[:-1], scale, mean[-1], moments, total, cross[:-1, :-1])

    @classmethod
    def of_rows(
        cls, matrix: Any, y: np.ndarray, weights: np.ndarray, standardize: bool
    ) -> "Standardised":
        weight, mean, squares = column_moments(matrix, weights)
        scale, roots = _scale(squares, mean, weight, standardize), np.sqrt(weights)
        rows, mean_response = (
            (as_dense(matrix) - mean) * scale * roots[:, None],
            weights @ y / weight,
        )
        centred = (y - mean_response) * roots
        return cls(mean, scale, mean_response, centred @ rows, centred @ centred, rows=rows)

    @property
    def trace(self) -> float:
        if self.rows is None:
            return float(self.scale * self.cross.diagonal() @ self.scale)
        return float(np.vdot(self.rows, self.rows))

    def gram_times(self, vector: np.ndarray) -> np.ndarray:
        if self.rows is None:
            return self.scale * (self.cross @ (self.scale * vector))
        return self.rows.T @ (self.rows @ vector)


def _scale(squares: np.ndarray, mean: np.ndarray, weight: float, standardize: bool) -> np.ndarray:
    """0 for a constant column."""
    std = std_of(squares / degrees_of_freedom(weight, 1), mean)
    return (std > 0) / np.where(std > 0, std, 1.0) ** standardize


class Directions(NamedTuple):
    """`projection` (p, k) holds each r, `loadings` (p, k) the slopes of X on each score, `squares`
    each t't, and `slopes` each q."""

    projection: np.ndarray
    loadings: np.ndarray
    squares: np.ndarray
    slopes: np.ndarray

    def coefficients(self, columns: Standardised, counts: np.ndarray) -> np.ndarray:
        """In the original units, a column for each of `counts`; past the rank, as at the rank."""
        sums = np.cumsum(np.c_[np.zeros(len(self.projection)), self.projection * self.slopes], 1)
        return sums[:, np.minimum(counts, len(self.slopes))] * columns.scale[:, None]


def principal_directions(columns: Standardised, most: int) -> Directions:
    """The leading eigenvectors of X'X, each with its largest entry positive."""
    rows, scale = columns.rows, columns.scale
    gram = columns.cross * scale * scale[:, None] if rows is None else rows @ rows.T
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > _NOTHING_LEFT * columns.trace)[::-1][:most]
    values, axes = values[kept], vectors[:, kept]
    if rows is not None:
        axes = rows.T @ axes / np.sqrt(values)
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(kept))])
    return Directions(axes, axes, values, columns.moments @ axes / values)


def partial_least_squares(columns: Standardised, most: int) -> Directions:
    """Dayal and MacGregor's (1997) kernel algorithm.

    With s = X'y, less what the earlier components explain: w = s / ‖s‖ maximises the covariance of
    the scores with y; r = w − R P'w makes them orthogonal to the earlier ones; s ← s − X'X r q.
    """
    projection, loadings = np.zeros((2, most, len(columns.moments)))
    squares, slopes, left = list[float](), list[float](), columns.moments.copy()
    least, shortest = _NOTHING_LEFT * np.array([columns.trace, np.linalg.norm(left)])
    for a in range(most):
        length = (left @ left) ** 0.5
        # Once y is fitted in full, further components would follow rounding errors.
        if not length > shortest:
            break
        direction = left / length
        direction -= (loadings[:a] @ direction) @ projection[:a]
        product = columns.gram_times(direction)
        if not (square := float(direction @ product)) > least:
            break
        projection[a], loadings[a] = direction, product / square
        squares.append(square)
        slopes.append(float(direction @ left) / square)
        left -= product * slopes[-1]
    count = len(slopes)
    return Directions(projection[:count].T, loadings[:count].T, np.array(squares), np.array(slopes))
