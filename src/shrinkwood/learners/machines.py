"""Support vector machines as plain arrays, fitted by libsvm and liblinear through scikit-learn.

Each machine f(x) = β'φ(x) + b minimises |β|² / 2 + cost Σ_i w_i loss_i. The loss is the hinge
max(0, 1 - y f) for classes, or max(0, |y - f| - epsilon) for a standardised number. With the linear
kernel it is squared, and liblinear solves the primal; with the RBF kernel libsvm solves the dual.

Classes are told apart pair by pair, in the order of `itertools.combinations`.
"""

import threading
import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.learners.base import BLOCK_CELLS
from shrinkwood.learners.outputs import linear_scores
from shrinkwood.learners.scaled_rows import ScaledRows
from shrinkwood.numerics.distances import as_dense, squared_distances, squared_norms
from shrinkwood.numerics.platt import platt_scaling
from shrinkwood.runtime.parallel.interrupts import interruptible
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map
from shrinkwood.runtime.records import saved

# liblinear penalises the intercept like a coefficient; this leaves a hundredth of that penalty.
_LINEAR = {"dual": False, "intercept_scaling": 10.0, "random_state": 0}
# How often a solver may go over the table; with a kernel, for each row.
_LINEAR_PASSES, _KERNEL_PASSES = 1000, 100


class SvmSettings(NamedTuple):
    kernel: str
    cost: float
    gamma: float | None
    epsilon: float = 0.1


@saved("Machines")
@dataclass(frozen=True, eq=False)
class Machines:
    """One row of `coefficients` per machine, over the support `vectors` or else the columns.

    `sigmoids` has a slope and an intercept per machine, for the first class of its pair.
    """

    vectors: Any
    gamma: float
    coefficients: np.ndarray
    intercepts: np.ndarray
    n_classes: int
    sigmoids: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        columns = self.coefficients if self.vectors is None else self.vectors
        return max(1, self.n_classes), columns.shape[1]

    @cached_property
    def _norms(self) -> np.ndarray:
        return squared_norms(self.vectors)

    def decisions(self, points: Any) -> np.ndarray:
        """By machine and point."""
        if self.vectors is None:
            return linear_scores(points, self.coefficients, self.intercepts)
        decisions = np.empty((len(self.intercepts), points.shape[0]))
        for rows in row_blocks(points.shape[0], max(16, BLOCK_CELLS // (1 + len(self._norms)))):
            kernels = squared_distances(points[rows], self.vectors, self._norms)
            kernels *= -self.gamma
            np.exp(kernels, out=kernels)
            decisions[:, rows] = linear_scores(kernels, self.coefficients, self.intercepts)
        return decisions

    def outputs(self, points: Any) -> np.ndarray:
        decisions = self.decisions(points)
        if self.sigmoids is None:
            return decisions
        return coupled(decisions, self.sigmoids, self.n_classes)

    def check(self) -> None:
        count = max(1, self.n_classes * (self.n_classes - 1) // 2)
        inputs = self.shape[1] if self.vectors is None else self.vectors.shape[0]
        sigmoids = None if self.sigmoids is None else self.sigmoids.shape
        if (
            self.coefficients.shape != (count, inputs)
            or self.intercepts.shape != (count,)
            or sigmoids != ((count, 2) if self.n_classes else None)
        ):
            raise ShrinkwoodError("The support vectors and their coefficients do not match.")


class _IgnoringConvergence:
    """Silences scikit-learn's solvers about their iteration limit, which is part of the method.

    Warning filters are process-wide, so only the first thread in and the last out touch them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._callers == 0:
                self._filters = warnings.catch_warnings(
                    action="ignore", category=ConvergenceWarning
                )
                self._filters.__enter__()
            self._callers += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                self._filters.__exit__(None, None, None)


_ignoring_convergence = _IgnoringConvergence()


def fit_machines(rows: ScaledRows, settings: SvmSettings, n_jobs: int | None = 1) -> Machines:
    """Without probabilities. A pair with a class that these rows lack decides 0 everywhere."""
    gamma = settings.gamma or 1 / (rows.variances.sum() or 1.0)
    problems = [*combinations(range(rows.n_classes), 2)] if rows.n_classes else [()]
    with _ignoring_convergence:
        fits = thread_map(_fit_one, problems, rows, settings._replace(gamma=gamma), n_jobs=n_jobs)
    used = np.unique(np.concatenate([positions for positions, _, _ in fits]))
    is_linear = settings.kernel == "linear"
    used = np.arange(rows.points.shape[1]) if is_linear else used
    coefficients = np.zeros((len(fits), len(used)))
    for machine, (positions, values, _) in enumerate(fits):
        coefficients[machine, np.searchsorted(used, positions)] = values
    intercepts = np.array([intercept for _, _, intercept in fits])
    vectors = None if is_linear else rows.points[used]
    return Machines(vectors, float(gamma), coefficients, intercepts, rows.n_classes)


def _fit_one(
    rows: ScaledRows, settings: SvmSettings, pair: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, float]:
    """The positions of the support vectors or columns, their coefficients, and the intercept."""
    from sklearn import svm

    is_linear = settings.kernel == "linear"
    if not pair:
        members = np.arange(rows.sample.n)
        target, shift, scale = rows.standard_response()
        if is_linear:
            loss = "squared_epsilon_insensitive"
            model = svm.LinearSVR(C=settings.cost, epsilon=settings.epsilon, loss=loss, **_LINEAR)
        else:
            model = svm.SVR(C=settings.cost, epsilon=settings.epsilon, gamma=settings.gamma)
    else:
        members = np.flatnonzero((rows.y == pair[0]) | (rows.y == pair[1]))
        classes = rows.y[members]
        if not len(members) or (classes == classes[0]).all():
            return np.empty(0, np.intp), np.empty(0), 0.0
        # The solver's steps depend on which class is positive: let the rows say, not the names.
        target, shift, scale = classes == classes[0], 0.0, 1.0 if classes[0] == pair[0] else -1.0
        if is_linear:
            model = svm.LinearSVC(C=settings.cost, **_LINEAR)
        else:
            model = svm.SVC(C=settings.cost, gamma=settings.gamma, random_state=0)
    points = rows.points if len(members) == rows.sample.n else rows.points[members]
    weights = None if rows.sample.weights is None else rows.sample.weights[members]
    passes = _LINEAR_PASSES if is_linear else _KERNEL_PASSES * len(members)
    interruptible(partial(model.fit, points, target, sample_weight=weights), passes * points.size)
    values = as_dense(model.coef_ if is_linear else model.dual_coef_).ravel()
    positions = np.arange(len(values)) if is_linear else members[model.support_]
    return positions, scale * values, shift + scale * float(np.ravel(model.intercept_)[0])


def fit_sigmoids(
    decisions: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    """Platt's (1999) sigmoid for each pair of classes, from held-out decisions."""
    sigmoids = []
    for values, (first, second) in zip(decisions, combinations(range(n_classes), 2), strict=True):
        members = (y == first) | (y == second)
        sigmoids.append(_sigmoid(values[members], y[members] == first, weights[members]))
    return np.array(sigmoids)


def _sigmoid(decisions: np.ndarray, is_first: np.ndarray, weights: np.ndarray) -> np.ndarray:
    firsts, seconds = weights[is_first].sum(), weights[~is_first].sum()
    flat = np.array([0.0, np.log((firsts + 1) / (seconds + 1))])
    if not (firsts and seconds):  # rare classes, of which no row was held out
        return flat
    # Targets short of 0 and 1 keep the slope finite when the classes are separated.
    targets = np.where(is_first, (firsts + 1) / (firsts + 2), 1 / (seconds + 2))
    sigmoid = platt_scaling(decisions, targets, weights)
    # A falling sigmoid would say that the machine is reliably wrong, which is the folds' doing.
    return sigmoid if sigmoid[0] > 0 else flat


def coupled(decisions: np.ndarray, sigmoids: np.ndarray, n_classes: int) -> np.ndarray:
    """Class probabilities from those of each pair (Price, Knerr, Personnaz and Dreyfus 1994)."""
    odds = np.exp(np.clip(sigmoids[:, :1] * decisions + sigmoids[:, 1:], -300, 300))
    against = np.ones((n_classes, decisions.shape[1]))
    for pair_odds, (first, second) in zip(odds, combinations(range(n_classes), 2), strict=True):
        against[first] += 1 / pair_odds
        against[second] += pair_odds
    shares = 1 / against
    return shares / shares.sum(axis=0)
