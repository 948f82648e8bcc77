"""Ridge regression with a Laplace kernel, whose column scales are learned from its gradients.

For n standardised points x of p columns, f(x) = Σ αᵢ exp(−‖s ∘ (x − xᵢ)‖) minimises
Σ wᵢ (yᵢ − ȳ − f(xᵢ))² + penalty·‖f‖², so α (n) solves (K + diag(penalty / w)) α = y − ȳ.

The scales s (p) start equal. Each update fits f and sets sⱼ⁴ ∝ Σ wᵢ (∂f/∂xⱼ at xᵢ)²: a recursive
feature machine (Radhakrishnan et al. 2024), on the diagonal of the average gradient outer product.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from shrinkwood.errors import ShrinkwoodError, check_number
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Regressor
from shrinkwood.language import deferred
from shrinkwood.learners.base import BLOCK_CELLS, Learner
from shrinkwood.learners.scaled_rows import ScaledRows
from shrinkwood.numerics.distances import as_dense, squared_distances
from shrinkwood.resampling.folds import CV
from shrinkwood.runtime.parallel.threads import raise_if_stopped
from shrinkwood.runtime.records import saved

_PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)
_UPDATES, _PENALTY_IN_UPDATES = 2, 0.05
_MEAN_DISTANCE = 1 / 3  # between scaled points; a kernel this wide gives smooth fits
_SAME_POINT = 1e-6  # a distance below it is round-off
_MOST_CELLS = 25_000_000  # of the kernel matrix or of the dense points: 200 MB


@saved("KernelExpansion")
@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """`points` are the training rows times `scales`, and `coefficients` are their α."""

    scales: Annotated[np.ndarray, "columns"]
    points: Annotated[np.ndarray, "rows, columns"]
    coefficients: Annotated[np.ndarray, "rows"]
    intercept: float

    @property
    def shape(self) -> tuple[int, int]:
        return 1, len(self.scales)

    def outputs(self, points: Any) -> np.ndarray:
        kernel = _laplace(_distances(as_dense(points) * self.scales, self.points))
        return (kernel @ self.coefficients + self.intercept)[None]


class KernelRidge(Learner, Regressor):
    """A smooth surface through a small table, which learns how much each column counts.

    Its time grows with the cube of the rows, and it takes at most 5,000.

    Args:
        penalty: the weight of smoothness against errors: a number, a list to choose from, or None
            to choose by `cv`.

    Attributes:
        penalty_: the penalty used.
        tuning_: by penalty, `cv_mean` and `cv_se`; None if one was given.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> sw.KernelRidge("lpsa ~ lcavol + lweight").fit(data).score(data) > 0.5
    True
    """

    penalty: float | Sequence[float] | None = None
    cv: CV = 5

    _title = deferred("Kernel ridge")
    _setting = "penalty"
    predictor_: KernelExpansion = fitted()
    penalty_: float = fitted()

    @property
    def _answers_new_levels(self) -> bool:
        return True

    def _check_value(self, value: Any) -> None:
        check_number("penalty", value, 1e-4, 1e100)  # less may not outweigh the kernel's round-off

    def _grid(self, rows: ScaledRows) -> Iterable[float]:
        return _PENALTIES

    def _fit_predictor(self, rows: ScaledRows, candidates: list[float]) -> KernelExpansion:
        n_rows, n_columns = rows.points.shape
        if n_rows * max(n_rows, n_columns) > _MOST_CELLS:
            raise ShrinkwoodError(
                "{n_rows:,} rows of {n_columns:,} columns are too many for a kernel ridge. Train on"
                " a sample of the rows, or use a forest or boosting.",
                n_rows=n_rows,
                n_columns=n_columns,
            )
        self.penalty_ = self._tuned(rows, candidates, _path)
        return _expansions(rows, [self.penalty_])[0]

    def _block_rows(self) -> int:
        return max(64, BLOCK_CELLS // max(self.predictor_.points.shape))


def _path(train: ScaledRows, penalties: Sequence[float], points: Any) -> list[np.ndarray]:
    return [expansion.outputs(points) for expansion in _expansions(train, penalties)]


def _expansions(rows: ScaledRows, penalties: Sequence[float]) -> list[KernelExpansion]:
    """One for each penalty. They share their scales."""
    standardised, weights = as_dense(rows.points), rows.weights
    response, mean, deviation = rows.standard_response()
    shares, scales = weights / weights.sum(), np.ones(standardised.shape[1])

    def solve(kernel: np.ndarray, penalty: float) -> np.ndarray:
        raise_if_stopped()
        system = kernel.copy().T  # symmetric, and LAPACK's order
        system[np.diag_indices_from(system)] += penalty / weights
        return cho_solve(cho_factor(system, overwrite_a=True, check_finite=False), response)

    for update in range(_UPDATES + 1):
        points = standardised * scales
        distances = _distances(points, points)
        stretch = _MEAN_DISTANCE / ((shares @ distances @ shares) or 1.0)
        for array in (scales, points, distances):
            array *= stretch
        kernel = _laplace(distances)
        if update < _UPDATES:
            gradients = _gradients(points, distances, kernel, solve(kernel, _PENALTY_IN_UPDATES))
            scales = (shares @ (gradients * scales) ** 2) ** 0.25
    return [
        KernelExpansion(scales, points, deviation * solve(kernel, penalty), mean)
        for penalty in penalties
    ]


def _distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    squares = squared_distances(rows, others)
    squares[squares < _SAME_POINT**2] = 0  # the root would magnify round-off
    return np.sqrt(squares, out=squares)


def _laplace(distances: np.ndarray) -> np.ndarray:
    kernel = -distances
    return np.exp(kernel, out=kernel)


def _gradients(
    points: np.ndarray, distances: np.ndarray, kernel: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Of f at each training point (n, p). The cusp of a point's kernel at itself counts as flat."""
    ratios = np.divide(kernel, distances, out=np.zeros_like(kernel), where=distances > 0)
    return ratios @ (coefficients[:, None] * points) - (ratios @ coefficients)[:, None] * points
