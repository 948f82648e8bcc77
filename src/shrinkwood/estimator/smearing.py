"""The mean of a response that was modelled on another scale, by Duan's (1983) smearing.

The inverse of a mean is not the mean of the inverse, so the errors are added before undoing.
"""

from typing import Annotated, NamedTuple

import numpy as np
from scipy import special

from shrinkwood.estimator.inverse import Inverse
from shrinkwood.runtime.records import saved

_EDGES = special.ndtr(np.linspace(-3.6, 3.6, 19))  # finer in the tails, where inverses bend most
_CRITICAL_Z = 3.0  # standard errors
_OUTLIER_LIMIT = 12.0  # times the mean size of an error
_FIT_QUANTILES = (0.005, 0.995)


def _significant_slope(errors: np.ndarray, x: np.ndarray, weights: np.ndarray, n: float) -> float:
    """The slope of the errors on `x`, if it is significant, else 0. `weights` sum to 1."""
    products = errors * x
    mean = weights @ products
    is_significant = mean**2 * n > _CRITICAL_Z**2 * (weights @ (products - mean) ** 2)
    return float(mean / (weights @ x**2)) if is_significant else 0.0


@saved("Smearing")
class Smearing(NamedTuple):
    """A few `points` with their `shares` stand for `n` centred errors over their sizes.

    The mean error runs in a line between the two `biases`, at the two ends of `fit_range`: a model
    that averages is too low on high responses. The other ranges hold the extremes that were seen.
    """

    points: Annotated[np.ndarray, "points"]
    shares: Annotated[np.ndarray, "points"]
    n: float
    fit_range: Annotated[np.ndarray, "2"]
    biases: Annotated[np.ndarray, "2"]
    error_range: Annotated[np.ndarray, "2"]
    response_range: Annotated[np.ndarray, "2"]

    @classmethod
    def of(
        cls,
        y: np.ndarray,
        fit: np.ndarray,
        weights: np.ndarray,
        n: float,
        sizes: np.ndarray | float = 1.0,
        may_slope: bool = False,
    ) -> "Smearing":
        weights, errors = weights / weights.sum(), y - fit
        # One absurd prediction must not move the centre of all the errors.
        limit = _OUTLIER_LIMIT * sizes * (weights @ np.abs(errors / sizes))
        errors = np.clip(errors, -limit, limit)
        fit_range = np.quantile(fit, _FIT_QUANTILES)
        centre = weights @ np.clip(fit, *fit_range)
        centred_fit = np.clip(fit, *fit_range) - centre
        slope = _significant_slope(errors, centred_fit, weights, n) if may_slope else 0.0
        errors = errors - slope * centred_fit
        bias = _significant_slope(errors, np.ones(len(y)), weights, n)
        errors = errors - weights @ errors
        scores = errors / sizes
        scores -= weights @ scores
        edges = np.sort(scores)[(_EDGES * len(scores)).astype(np.intp)]
        slices = np.searchsorted(edges, scores)
        shares = np.bincount(slices, weights)
        used = shares > 0
        shares[~used] = 1
        means = np.bincount(slices, weights * scores) / shares
        spreads = np.sqrt(np.bincount(slices, weights * (scores - means[slices]) ** 2) / shares)
        # Two points for each slice keep its mean and its variance.
        points = np.append((means - spreads)[used], (means + spreads)[used])
        error_range, y_range = (np.array([v.min(), v.max()]) for v in (errors, y))
        shares, biases = np.tile(shares[used] / 2, 2), bias + slope * (fit_range - centre)
        return cls(points, shares, n, fit_range, biases, error_range, y_range)

    def _undone(self, inverse: Inverse, values: np.ndarray) -> np.ndarray:
        # Near a pole the mean would be infinite, on the strength of responses never seen.
        return inverse(np.clip(values, *self.response_range) if inverse.has_pole else values)

    def mean(self, inverse: Inverse, fit: np.ndarray, size: np.ndarray | float) -> np.ndarray:
        total, fit = np.zeros(len(fit)), fit + np.interp(fit, self.fit_range, self.biases)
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
