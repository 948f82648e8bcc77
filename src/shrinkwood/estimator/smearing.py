"""The mean of a response that was modelled on another scale, by Duan's (1983) smearing.

The inverse of a mean is not the mean of the inverse, so the errors are added before undoing.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.inverse import Inverse
from shrinkwood.runtime.records import saved

_EDGES = special.ndtr(np.linspace(-3.6, 3.6, 19))  # finer in the tails, where inverses bend most
_SURE = 3.0  # standard errors


@saved
class Smearing(NamedTuple):
    """A few `points` with their `shares` stand for `n` centred errors over their sizes.

    `bias` is the mean error, where it is beyond doubt. `error_range` and `response_range` hold the
    least and the greatest that were seen.
    """

    points: np.ndarray
    shares: np.ndarray
    n: float
    bias: float
    error_range: np.ndarray
    response_range: np.ndarray

    @classmethod
    def of(
        cls, y: np.ndarray, errors: np.ndarray, weights: np.ndarray, scores: np.ndarray, n: float
    ) -> "Smearing":
        """`scores` are the errors over their sizes."""
        weights = weights / weights.sum()
        bias = float(weights @ errors)
        is_biased = bias**2 * n > _SURE**2 * (weights @ (errors - bias) ** 2)
        scores = scores - weights @ scores
        edges = np.sort(scores)[(_EDGES * len(scores)).astype(np.intp)]
        slices = np.searchsorted(edges, scores)
        shares = np.bincount(slices, weights)
        used = shares > 0
        shares[~used] = 1
        means = np.bincount(slices, weights * scores) / shares
        spreads = np.sqrt(np.bincount(slices, weights * (scores - means[slices]) ** 2) / shares)
        # Two points for each slice keep its mean and its variance.
        points = np.append((means - spreads)[used], (means + spreads)[used])
        error_range, y_range = (np.array([v.min(), v.max()]) for v in (errors - bias, y))
        return cls(points, np.tile(shares[used] / 2, 2), n, bias * is_biased, error_range, y_range)

    def check(self) -> None:
        ranges = self.error_range.shape, self.response_range.shape
        if self.points.ndim != 1 or self.points.shape != self.shares.shape or set(ranges) != {(2,)}:
            raise ShrinkwoodError("The model's residuals are damaged. Fit and save it again.")

    def _undone(self, inverse: Inverse, values: np.ndarray) -> np.ndarray:
        # Near a pole the mean would be infinite, on the strength of responses never seen.
        return inverse(np.clip(values, *self.response_range) if inverse.has_pole else values)

    def mean(self, inverse: Inverse, fit: np.ndarray, size: np.ndarray | float) -> np.ndarray:
        total, fit = np.zeros(len(fit)), fit + self.bias
        for point, share in zip(self.points, self.shares, strict=True):
            total += share * self._undone(inverse, fit + np.clip(size * point, *self.error_range))
        return total

    def std_error(self, inverse: Inverse) -> float:
        """What estimating the errors' shape adds to the error of a fit, on the formula's scale."""
        undone = self._undone(inverse, self.response_range.mean() + self.points)
        centred, variance = undone - self.shares @ undone, self.shares @ self.points**2
        if not centred.any():
            return 0.0
        slope = self.shares @ (centred * self.points) / variance
        return float(np.sqrt(self.shares @ (centred / slope - self.points) ** 2 / self.n))
