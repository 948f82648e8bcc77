"""What the learners share: scaling inside the fit, one tuned setting, and a guard on their time."""

import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from shrinkwood.design.sample import Sample
from shrinkwood.design.scaling import LEVEL, with_every_level
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number, listed
from shrinkwood.estimator.base import Supervised
from shrinkwood.estimator.declared import fitted
from shrinkwood.language import number
from shrinkwood.learners.rows import Rows, content_order, split_rows, tuning_folds
from shrinkwood.numerics.distances import by_first_appearance, content_keys
from shrinkwood.resampling.folds import CV, Fold
from shrinkwood.resampling.tuning import RULES, choose, cv_curve
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.threads import (
    parallel_map,
    row_blocks,
    single_blas,
    thread_count,
    thread_map,
)

_WARN_FROM_SECONDS = 300
_THREADED_FROM = 400
_TIE = 1e-12
BLOCK_CELLS = 131_072

SOLVER_TOLERANCE = "The solver stops at a tolerance, which weights and repeats reach differently."
INEXACT_WEIGHTS = {
    "check_sample_weight_equivalence_on_dense_data": SOLVER_TOLERANCE,
    "check_sample_weight_equivalence_on_sparse_data": SOLVER_TOLERANCE,
}


class Predictor(Protocol):
    """A fitted model as plain data."""

    def outputs(self, points: Any) -> np.ndarray:
        """A column per scaled point: its class probabilities, or one number."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of outputs, and of the points' columns."""


Path = Callable[[Rows, Sequence[Any], Any], Iterable[np.ndarray]]
"""From training rows, settings and held-out points to the outputs under each setting."""


class Learner(Supervised):
    """The setting named `_setting` is one value, a list to choose from, or None for a default list.

    The value used is kept under the same name with a trailing underscore.
    """

    cv: CV
    rule: str
    n_jobs: int | None
    predictor_: Predictor = fitted()
    tuning_: pd.DataFrame | None = fitted()
    scaling_: Any = fitted()
    precedence_: np.ndarray = fitted(optional=True)
    _title: ClassVar[str]
    _setting: ClassVar[str]
    _larger_is_simpler: ClassVar[bool] = True

    def _check_value(self, value: Any) -> None:
        check_number(self._setting, value, strict=True)

    def _grid(self, rows: Rows) -> Iterable[Any]:
        raise NotImplementedError

    def _learn(self, rows: Rows, candidates: list[Any]) -> Predictor:
        raise NotImplementedError

    def fit_sample(self, sample: Sample) -> Self:
        return super().fit_sample(with_every_level(sample))

    def _fit(self, sample: Sample) -> None:
        check_choice("rule", self.rule, RULES)
        if sample.n < 2:
            raise ShrinkwoodError(f"{type(self).__name__} needs two rows, but has 1 sample.")
        with single_blas:
            rows = Rows.of(sample)
            self.scaling_, self.tuning_ = rows.scaling, None
            if rows.n_classes:
                self.precedence_ = _precedence(rows)
            self.predictor_ = self._learn(rows, self._candidates(rows))

    def _candidates(self, rows: Rows) -> list[Any]:
        """From the simplest model to the most flexible."""
        given = getattr(self, self._setting)
        if given is None:
            given = self._grid(rows)
        values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
        if not values:
            raise ShrinkwoodError(f"{self._setting} is empty. Give values, or None to tune it.")
        for value in values:
            self._check_value(value)
        values = np.array(sorted(set(values), reverse=self._larger_is_simpler)).tolist()
        setattr(self, f"{self._setting}_", values[0])
        return values

    def _threads(self, rows: Rows) -> int | None:
        """On a small table the work is Python's, and threads would only take turns."""
        thread_count(self.n_jobs)
        return self.n_jobs if rows.sample.n >= _THREADED_FROM else 1

    def _folds(self, rows: Rows, order: np.ndarray | None = None) -> list[Fold]:
        order = content_order(rows) if order is None else order
        return tuning_folds(self.cv, rows.sample, order, self._seed())

    def _tuned(self, rows: Rows, candidates: list[Any], path: Path) -> Any:
        """The choice among `candidates`, for methods that try them all in one pass."""
        if len(candidates) == 1:
            return candidates[0]
        folds = self._folds(rows)
        n_jobs = self._threads(rows)
        losses = parallel_map(_losses, folds, rows.sample, candidates, path, n_jobs=n_jobs)
        return self._choose(candidates, np.array(losses), fold_weights(rows, folds))

    def _tuned_in_turn(
        self, candidates: list[Any], weights: np.ndarray, losses_at: Callable[[Any], list[float]]
    ) -> Any:
        """The same where each candidate costs a fit: stop once one is clearly past the best."""
        losses: list[list[float]] = []
        for value in candidates:
            losses.append(losses_at(value))
            mean, error = cv_curve(np.transpose(losses), weights)
            best = mean.argmin()
            if getattr(self, self._setting) is None and mean[-1] > mean[best] + error[best]:
                break
        return self._choose(candidates[: len(losses)], np.transpose(losses), weights)

    def _choose(self, candidates: list[Any], losses: np.ndarray, weights: np.ndarray) -> Any:
        mean, error = cv_curve(losses, weights)
        index = pd.Index(candidates, name=self._setting)
        self.tuning_ = pd.DataFrame({"cv_mean": mean, "cv_se": error}, index)
        # Losses that differ by round-off are equal, and the simpler model wins.
        rounded = np.round(mean / (mean.max() or 1), 10) * mean.max()
        value = candidates[choose(rounded, error, self.rule)]
        setattr(self, f"{self._setting}_", value)
        return value

    def _check_time(self, seconds: float, work: str) -> None:
        """Refuse or announce long work. `seconds` is a rough figure for one core."""
        max_hours = getattr(self, "max_hours", None)
        check_number("max_hours", max_hours, strict=True, optional=True)
        if max_hours is None:
            return
        if seconds > 3600 * max_hours:
            raise ShrinkwoodError(
                f"{type(self).__name__} would take about {number(seconds / 3600, 2)} hours to"
                f" {work}; the limit is max_hours={max_hours:g}. Train on a sample of the rows, use"
                " a forest or boosting, or raise the limit."
            )
        if seconds > _WARN_FROM_SECONDS:
            name = type(self).__name__
            message = f"{name} may take about {seconds / 60:.0f} minutes to {work}."
            warnings.warn(message, stacklevel=2)

    def _block_rows(self) -> int:
        return max(64, BLOCK_CELLS // max(self.predictor_.shape))

    def _seconds_per_row(self) -> float:
        return 0.0

    def _outputs(self, matrix: Any) -> np.ndarray:
        return self.predictor_.outputs(self.scaling_.apply(matrix))

    def _predict(self, sample: Sample) -> np.ndarray:
        self._check_time(sample.n * self._seconds_per_row(), f"predict {sample.n:,} rows")
        matrix, is_classifier = sample.matrix(), self.is_classifier()
        predicted = np.empty((sample.n, self.predictor_.shape[0]))

        def predict(rows: slice) -> None:
            outputs = self._outputs(matrix[rows])
            if is_classifier:
                _part_ties(outputs, self.precedence_)
            predicted[rows] = outputs.T

        thread_map(predict, row_blocks(sample.n, self._block_rows()), n_jobs=self.n_jobs)
        return predicted if is_classifier else predicted[:, 0]

    def _details(self) -> list[str | pd.DataFrame]:
        return []

    def summary(self) -> Summary:
        """The rows, the classes, the setting used and how the others fared."""
        self.check_fitted()
        notes = [f"{self.n_rows_:,} rows used, {self.n_dropped_:,} left out."]
        if self.is_classifier():
            classes = f"Classes: {listed(self.classes_)}"
            if len(self.classes_) == 2:
                classes += f"; the positive one is {listed([self.positive_class_])}"
            notes.append(f"{classes}.")
        setting = f"{self._setting} = {getattr(self, self._setting + '_'):.4g}"
        blocks = self._details()
        if self.tuning_ is not None:
            loss = "Brier score" if self.is_classifier() else "squared error"
            setting += f", chosen by the cross-validated {loss}"
            blocks.insert(0, self.tuning_.rename(lambda value: f"{self._setting} = {value:.4g}"))
        title = f"{self._title} for {self.design_.response_name}"
        return Summary(title, ["\n".join([*notes, setting + "."]), *blocks])

    def _check_state(self) -> None:
        outputs = len(self.classes_) if self.is_classifier() else 1
        p = len(self.design_.names)
        if (
            self.predictor_.shape != (outputs, p)
            or self.scaling_.unit.shape != (p,)
            or (self.is_classifier() and self.precedence_.shape != (outputs,))
        ):
            raise ShrinkwoodError("The model does not match its columns and classes.")


def _losses(sample: Sample, candidates: list[Any], path: Path, fold: Fold) -> list[float]:
    train, test = split_rows(sample, fold)
    return [test.loss(outputs) for outputs in path(train, candidates, test.points)]


def fold_weights(rows: Rows, folds: list[Fold]) -> np.ndarray:
    return np.array([rows.sample.total_weight(test) for _, test in folds])


def _precedence(rows: Rows) -> np.ndarray:
    """A rank for each class that owes nothing to its name: by its size, then by its rows."""
    mass = np.bincount(rows.y, rows.sample.weights)
    keys = [mass]
    if len(set(mass.tolist())) < len(mass):
        classes = rows.y.astype(np.intp) if (rows.kinds == LEVEL).any() else None
        contents = np.round(1e4 * content_keys(rows.points, rows.kinds, classes)) * rows.weights
        keys = [
            by_first_appearance(rows.y, len(mass)).argsort(),
            np.bincount(rows.y, contents),
            mass,
        ]
    return np.argsort(np.lexsort(keys))


def _part_ties(probabilities: np.ndarray, precedence: np.ndarray) -> None:
    """Part equally likely classes by a hair, or the first in the alphabet would always win."""
    is_best = probabilities >= probabilities.max(axis=0) - _TIE / 10
    if np.count_nonzero(is_best) > is_best.shape[1]:
        tied = np.flatnonzero(is_best.sum(axis=0) > 1)
        winners = np.where(is_best[:, tied], precedence[:, None], -1).argmax(axis=0)
        probabilities[:, tied] *= 1 - _TIE
        probabilities[winners, tied] += _TIE


class _Solving:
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


solving = _Solving()
