"""The probabilistic neural network: Bayes's rule on Parzen densities (Specht 1990)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shrinkwood.errors import check_number
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Classifier
from shrinkwood.language import _, deferred
from shrinkwood.learners.base import BLOCK_CELLS, TimedLearner
from shrinkwood.learners.kept_rows import KeptRows, seconds_per_distance
from shrinkwood.learners.scaled_rows import ENOUGH_HELD_OUT, ScaledRows
from shrinkwood.numerics.distances import squared_distances, squared_norms
from shrinkwood.runtime.parallel.threads import raise_if_stopped, row_blocks
from shrinkwood.runtime.records import saved

_GRID_SIZE = 14
_SECONDS_PER_EXP = 3e-9
_LEAST_EXPONENT = -600.0  # beyond it, exp takes a slow path to numbers that count for nothing


@saved("Parzen")
@dataclass(frozen=True, eq=False)
class Parzen:
    rows: KeptRows
    bandwidth: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @cached_property
    def _prepared(self) -> tuple[np.ndarray, np.ndarray]:
        return squared_norms(self.rows.points), self.rows.targets()

    def outputs(self, points: Any) -> np.ndarray:
        return self.path(points, [self.bandwidth])[0]

    def path(self, points: Any, bandwidths: Sequence[float]) -> np.ndarray:
        """Probabilities by bandwidth, class and point."""
        norms, targets = self._prepared
        densities = np.empty((len(bandwidths), self.rows.n_classes, points.shape[0]))
        for rows in row_blocks(points.shape[0], max(8, BLOCK_CELLS // len(norms))):
            raise_if_stopped()
            squares = squared_distances(points[rows], self.rows.points, norms)
            # Measured from the nearest row, the densities of a far point cannot all vanish.
            squares -= squares.min(axis=1, keepdims=True)
            kernels = np.empty_like(squares)
            for position, bandwidth in enumerate(bandwidths):
                np.multiply(squares, -0.5 / bandwidth**2, out=kernels)
                np.exp(np.maximum(kernels, _LEAST_EXPONENT, out=kernels), out=kernels)
                densities[position, :, rows] = (kernels @ targets).T
        return densities / densities.sum(axis=1, keepdims=True)

    def check(self) -> None:
        check_number("bandwidth", self.bandwidth, strict=True)


class PNN(TimedLearner, Classifier):
    """Each class's probability is its share of the Gaussian kernels around the training rows.

    Args:
        bandwidth: the kernel's standard deviation, in standardised units: a number, a list to
            choose from, or None to choose by `cv`.
        max_hours: work estimated to take longer is refused before it starts.

    Attributes:
        bandwidth_: the bandwidth used.
        tuning_: by bandwidth, `cv_mean` and `cv_se`; None if one was given.

    >>> import shrinkwood as sw
    >>> model = sw.PNN("y ~ x").fit({"x": [1, 2, 3, 7, 8, 9], "y": list("aaabbb")})
    >>> model.predict({"x": [0, 6]}).tolist()
    ['a', 'b']
    """

    bandwidth: float | Sequence[float] | None = None

    _title = deferred("Probabilistic neural network")
    _setting = "bandwidth"
    predictor_: Parzen = fitted()
    bandwidth_: float = fitted()

    def _check_value(self, value: Any) -> None:
        check_number("bandwidth", value, 1e-100, 1e100)

    def _grid(self, rows: ScaledRows) -> Iterable[float]:
        radius = np.sqrt(rows.variances.sum()) or 1.0
        return [float(f"{2 * radius * 0.5 ** (step / 2):.3g}") for step in range(_GRID_SIZE)]

    def _fit_predictor(self, rows: ScaledRows, candidates: list[float]) -> Parzen:
        if len(candidates) > 1:
            seconds = _seconds_per_row(rows.points, len(candidates))
            work = _("tune its bandwidth on {n:,} rows", n=rows.sample.n)
            self._check_time(min(rows.sample.n, ENOUGH_HELD_OUT) * seconds, work)
        self.bandwidth_ = self._tuned(rows, candidates, _path)
        return Parzen(KeptRows.of(rows), self.bandwidth_)

    def _block_rows(self) -> int:
        return max(64, 8 * BLOCK_CELLS // len(self.predictor_.rows.y))

    def _seconds_per_row(self) -> float:
        return _seconds_per_row(self.predictor_.rows.points, 1)


def _seconds_per_row(points: Any, n_bandwidths: int) -> float:
    return points.shape[0] * (seconds_per_distance(points) + n_bandwidths * _SECONDS_PER_EXP)


def _path(train: ScaledRows, bandwidths: Sequence[float], points: Any) -> np.ndarray:
    return Parzen(KeptRows.of(train), bandwidths[0]).path(points, bandwidths)
