"""Prediction intervals from held-out errors: locally weighted conformal (Lei and others 2018).

A fit only copies some rows into `CalibrationRows`. The work is done when an interval or a file is
first asked for, and gives a `Calibration`, which holds no row's predictors.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.noise import NoiseCurve, Variables, design_effect, learn_noise
from shrinkwood.estimator.smearing import Smearing
from shrinkwood.language import _
from shrinkwood.numerics.grouping import is_constant_within
from shrinkwood.numerics.seeds import stream
from shrinkwood.runtime.parallel.threads import single_blas
from shrinkwood.runtime.records import saved

MOST_ERRORS = 3000  # they pin a coverage of 90% to about half a point
_ROWS_PER_TAIL = 10  # needed beyond each bound before the two tails are treated apart
_ROWS_PER_BAND, _MOST_BANDS = 300, 6
_SIZE_VARIATION = math.sqrt(math.pi / 2 - 1)  # the coefficient of variation of |normal error|
_LEAST_MEAN = 0.05  # of a count, so that no size is zero


def some_rows(n: int, most: int = MOST_ERRORS) -> np.ndarray:
    """The positions of all `n` rows, or of a fixed random `most` of them."""
    if n <= most:
        return np.arange(n)
    return np.sort(stream(0).choice(n, most, replace=False, shuffle=False))


def effective_rows(weights: np.ndarray, counts: np.ndarray | float = 1.0) -> float:
    """How many rows of equal weight would be as precise (Kish 1965). Each weight is the total of
    `counts` independent rows."""
    return float(weights.sum() ** 2 / (weights @ (weights / counts)))


def _quantile(scores: np.ndarray, weights: np.ndarray, n: float, level: float) -> float:
    order = np.argsort(scores)
    below = np.cumsum(weights[order])
    wanted = level * (1 + 1 / n) * below[-1] * (1 - 1e-12)
    return float(scores[order[min(np.searchsorted(below, wanted), len(scores) - 1)]])


def highest_level(n: float) -> float:
    """Beyond it, the conformal bounds from `n` independent errors are infinite."""
    return n / (n + 1) + 1e-9


def too_few_errors(level: float, highest: float) -> str:
    digits = max(2, math.ceil(-math.log10(1 - highest)) + 1)
    return _(
        "Too few independent rows were held out for an interval at level {level}: it takes"
        " {needed:,}. Ask for level={highest} or less.",
        level=str(level),
        needed=math.ceil(level / (1 - level) - 1e-6),
        highest=str(math.floor(highest * 10**digits) / 10**digits),
    )


def conformal_bounds(
    scores: np.ndarray, weights: np.ndarray, n: float, level: float
) -> tuple[float, float]:
    """What a new score lies between, given these, which are worth `n` independent ones."""
    if level > highest_level(n):
        raise ShrinkwoodError(too_few_errors(level, highest_level(n)))
    if n * (1 - level) / 2 >= _ROWS_PER_TAIL:
        side = (1 + level) / 2
        return -_quantile(-scores, weights, n, side), _quantile(scores, weights, n, side)
    half = _quantile(np.abs(scores), weights, n, level)
    return -half, half


def _usual_size(fit: np.ndarray, is_count: bool) -> np.ndarray:
    return np.sqrt(np.maximum(fit, 0) + _LEAST_MEAN) if is_count else np.ones(len(fit))


@saved("Calibration")
class Calibration(NamedTuple):
    """Held-out errors over their expected size, by increasing prediction.

    They are worth `n` independent rows. Each of the bands of predictions, which start at `starts`
    and lie around `centres`, has its own quantiles: a model's bias differs from band to band.
    The errors are those of new levels of `unseen_factors`, which were held out with their groups.
    """

    curves: list[NoiseCurve]
    scores: Annotated[np.ndarray, "rows"]
    weights: Annotated[np.ndarray, "rows"]
    n: float
    starts: Annotated[np.ndarray, "bins"]
    centres: Annotated[np.ndarray, "bins"]
    is_count: bool
    is_whole: bool
    smearing: Smearing
    unseen_factors: tuple[str, ...] = ()

    def check(self) -> None:
        sizes = np.diff(self.starts, append=len(self.scores))
        if not (len(sizes) and (sizes > 0).all() and self.n > 0):
            raise ShrinkwoodError("The model's held-out errors are damaged. Fit and save it again.")

    @classmethod
    def of_smearing(
        cls, smearing: Smearing, curves: list[NoiseCurve], is_count: bool = False
    ) -> "Calibration":
        """All that a mean needs: the smearing's few points stand for the errors."""
        scores, shares, band = smearing.points, smearing.shares, np.zeros(1, np.intp)
        return cls(curves, scores, shares, smearing.n, band, np.zeros(1), is_count, False, smearing)

    def size(self, sample: Sample, fit: np.ndarray) -> np.ndarray:
        variables = Variables.of(sample)
        log_size = sum(curve.at(variables.values(curve.source, fit)) for curve in self.curves)
        return _usual_size(fit, self.is_count) * np.exp(log_size)

    @property
    def size_error(self) -> float:
        """The standard error of a typical row's log size, as in a gamma regression."""
        n_heights = sum(len(curve.knots) - 1 for curve in self.curves)
        return _SIZE_VARIATION * math.sqrt(n_heights / self.n)

    def offsets(self, sample: Sample, fit: np.ndarray, level: float) -> np.ndarray:
        """What to add to the predictions for the lower and the upper bound."""
        share = self.n / len(self.scores)
        smallest = np.diff(self.starts, append=len(self.scores)).min() * share
        is_banded = smallest * (1 - level) / 2 >= _ROWS_PER_TAIL / 2
        centres = self.centres if is_banded else self.centres[:1]
        cuts = self.starts[1 : len(centres)]
        bands = zip(np.split(self.scores, cuts), np.split(self.weights, cuts), strict=True)
        bounds = np.array([conformal_bounds(s, w, share * len(s), level) for s, w in bands])
        size = self.size(sample, fit)
        return np.array([size * np.interp(fit, centres, side) for side in bounds.T])

    def possible(self, bounds: np.ndarray) -> np.ndarray:
        """As values that the response can take."""
        bounds = np.maximum(bounds, 0) if self.is_count else bounds
        return np.round(bounds) if self.is_whole else bounds


@dataclass(frozen=True, eq=False)
class CalibrationRows:
    """Some training rows, each with its prediction by a fit that did not see it."""

    y: np.ndarray
    fit: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    variables: Variables
    is_count: bool
    unseen_factors: tuple[str, ...]

    @classmethod
    def of(
        cls, sample: Sample, fit: np.ndarray, rows: np.ndarray, with_predictors: bool
    ) -> "CalibrationRows":
        weights = sample.weights
        groups = sample.clusters if sample.groups is None else sample.groups
        return cls(
            sample.y[rows],
            fit,
            np.ones(len(rows)) if weights is None else weights[rows],
            None if groups is None else groups[rows].reshape(len(rows), -1)[:, 0],
            Variables.of(sample, rows) if with_predictors else Variables(np.empty((0, 0)), {}),
            sample.task == "count",
            _factors_within_groups(sample),
        )

    @cached_property
    def calibration(self) -> Calibration:
        fit, weights, errors = self.fit, self.weights, self.y - self.fit
        groups = None if self.groups is None else np.unique(self.groups, return_inverse=True)[1]
        n = effective_rows(weights) / design_effect(errors, weights, groups)
        # Leaving a row out moves even a constant's prediction, and away from that row's response.
        fit_varies = np.std(fit) > max(0.05, 3 / n) * np.median(np.abs(errors))
        sources: list[int | str | None] = [None] if fit_varies else []
        sources += [*range(self.variables.numbers.shape[1]), *self.variables.codes]
        candidates = {source: self.variables.values(source, fit) for source in sources}
        relative = errors / _usual_size(fit, self.is_count)
        with single_blas:
            curves, log_size = learn_noise(np.abs(relative), weights, groups, candidates)

        order = np.argsort(fit, kind="stable")
        count = int(np.clip(n // _ROWS_PER_BAND, 1, _MOST_BANDS)) if fit_varies else 1
        starts = _band_starts(fit[order], count)
        centres = np.array([np.median(band) for band in np.split(fit[order], starts[1:])])
        sizes = _usual_size(fit, self.is_count) * np.exp(log_size)
        return Calibration(
            curves,
            (errors / sizes)[order],
            weights[order],
            n,
            starts,
            centres,
            self.is_count,
            is_whole=self.is_count and not (self.y % 1).any(),
            smearing=Smearing.of(self.y, fit, weights, n, sizes, may_slope=bool(fit_varies)),
            unseen_factors=self.unseen_factors,
        )


def _factors_within_groups(sample: Sample) -> tuple[str, ...]:
    """Those each level of which lies in one group. With a time, groups may not be kept whole."""
    if (groups := sample.groups) is None or sample.time is not None:
        return ()
    factors = sample.columns.codes.items()
    return tuple(name for name, codes in factors if is_constant_within(codes + 1, groups))


def _band_starts(ascending: np.ndarray, count: int) -> np.ndarray:
    """Of at most `count` bands of about equal size. Equal predictions stay together."""
    n, starts = len(ascending), [0]
    for start in np.searchsorted(ascending, ascending[np.arange(1, count) * n // count]):
        if min(start - starts[-1], n - start) >= 0.7 * n / count:
            starts.append(int(start))
    return np.array(starts)
