"""What the learners share: scaling inside the fit, one tuned setting, and a guard on their time."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from shrinkwood.design.sample import Sample
from shrinkwood.design.scaling import Scaling, with_every_level
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number, listed
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.language import _, number
from shrinkwood.learners.outputs import LearnerState, break_ties, class_precedence
from shrinkwood.learners.scaled_rows import (
    ScaledRows,
    content_order,
    mean_loss,
    scaled_split,
    tuning_folds,
)
from shrinkwood.numerics.seeds import RandomState
from shrinkwood.resampling.cross_fit import Split, cross_fit
from shrinkwood.resampling.folds import CV, Fold
from shrinkwood.resampling.tuning import RULES, choose, cv_curve
from shrinkwood.results.lines import rows_line
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import row_blocks, single_blas, thread_count, thread_map

_WARN_FROM_SECONDS = 300
_THREADED_FROM = 400
BLOCK_CELLS = 131_072

_SOLVER_TOLERANCE = "The solver stops at a tolerance, which weights and repeats reach differently."
INEXACT_WEIGHTS = {
    "check_sample_weight_equivalence_on_dense_data": _SOLVER_TOLERANCE,
    "check_sample_weight_equivalence_on_sparse_data": _SOLVER_TOLERANCE,
}


OutputPath = Callable[[ScaledRows, Sequence[Any], Any], Iterable[np.ndarray]]
"""From training rows, settings and held-out points to the outputs under each setting."""


class Learner(Supervised):
    """The setting named `_setting` is one value, a list to choose from, or None for `_grid`.

    The value used is kept under the same name, with an underscore.
    """

    cv: CV = 10
    rule: str = "min"
    weights: str | None = None
    groups: str | None = None
    missing: str = "drop"
    random_state: RandomState = 0
    n_jobs: int | None = -1

    predictor_: LearnerState = fitted("outputs, columns")
    tuning_: pd.DataFrame | None = fitted()
    scaling_: Scaling = fitted("unit: columns")
    precedence_: np.ndarray = fitted("outputs", optional=True)

    _title: ClassVar[str]
    _setting: ClassVar[str]
    _larger_is_simpler: ClassVar[bool] = True

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(uses_scheduler="cv" not in self._unused_settings)

    @property
    def _unused_settings(self) -> tuple[str, ...]:
        return ("cv", "rule") if isinstance(self._given, Real) else ()

    @property
    def _holding_out(self) -> str:  # type: ignore[override]
        return _(
            "Fit it again with {setting}=None, or with a list of values to choose from.",
            setting=self._setting,
        )

    @property
    def _given(self) -> Any:
        return getattr(self, self._setting)

    def _check_value(self, value: Any) -> None:
        check_number(self._setting, value, strict=True)

    def _grid(self, rows: ScaledRows) -> Iterable[Any]:
        raise NotImplementedError

    def _fit_predictor(self, rows: ScaledRows, candidates: list[Any]) -> LearnerState:
        raise NotImplementedError

    def _fit_sample(self, sample: Sample) -> Self:
        return super()._fit_sample(with_every_level(sample))

    def _fit(self, sample: Sample) -> None:
        check_choice("rule", self.rule, RULES)
        if sample.n < 2:
            raise ShrinkwoodError(
                "{name} needs two rows, but has 1 sample.", name=type(self).__name__
            )
        with single_blas:
            rows = ScaledRows.of(sample)
            self.scaling_, self.tuning_ = rows.scaling, None
            if rows.n_classes:
                self.precedence_ = class_precedence(rows)
            self.predictor_ = self._fit_predictor(rows, self._candidates(rows))

    def _candidates(self, rows: ScaledRows) -> list[Any]:
        """From the simplest model to the most flexible."""
        given = self._grid(rows) if self._given is None else self._given
        values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
        if not values:
            raise ShrinkwoodError(
                "{setting} is empty. Give values, or None to tune it.", setting=self._setting
            )
        for value in values:
            self._check_value(value)
        return np.array(sorted(set(values), reverse=self._larger_is_simpler)).tolist()

    def _threads(self, rows: ScaledRows) -> int | None:
        """On a small table the work is Python's, and threads would only take turns."""
        thread_count(self.n_jobs)
        return self.n_jobs if rows.sample.n >= _THREADED_FROM else 1

    def _folds(self, rows: ScaledRows, order: np.ndarray | None = None) -> list[Fold]:
        order = content_order(rows) if order is None else order
        return tuning_folds(self.cv, rows.sample, order, self._seed())

    def _tuned(self, rows: ScaledRows, candidates: list[Any], path: OutputPath) -> Any:
        """The choice among `candidates`, for methods that try them all in one pass."""
        if len(candidates) == 1:
            return candidates[0]
        folds = self._folds(rows)
        task = partial(_losses, candidates, path)
        losses, outputs = zip(
            *cross_fit(task, rows.sample, folds, self._threads(rows)), strict=True
        )
        best = self._choose(candidates, np.array(losses), rows.fold_weights(folds))
        if not rows.n_classes:
            self._hold_out_folds(
                rows, folds, [fold_outputs[candidates.index(best)] for fold_outputs in outputs]
            )
        return best

    def _hold_out_folds(self, rows: ScaledRows, folds: list[Fold], outputs: list[Any]) -> None:
        tests = np.concatenate([test for _, test in folds])
        self._hold_out(rows.sample, np.hstack(outputs)[0], tests)

    def _tuned_sequentially(
        self,
        rows: ScaledRows,
        folds: list[Fold],
        candidates: list[Any],
        outputs_at: Callable[[Any], list[np.ndarray]],
    ) -> Any:
        """The same where each candidate costs a fit: stop once one is clearly past the best."""
        losses: list[list[float]] = []
        weights, outputs = rows.fold_weights(folds), {}
        for value in candidates:
            outputs[value] = outputs_at(value)
            by_fold = zip(outputs[value], folds, strict=True)
            losses.append(
                [mean_loss(rows.sample, fold_outputs, test) for fold_outputs, (_, test) in by_fold]
            )
            mean, standard_error = cv_curve(np.transpose(losses), weights)
            best = mean.argmin()
            if self._given is None and mean[-1] > mean[best] + standard_error[best]:
                break
        chosen = self._choose(candidates[: len(losses)], np.transpose(losses), weights)
        self._hold_out_folds(rows, folds, outputs[chosen])
        return chosen

    def _choose(self, candidates: list[Any], losses: np.ndarray, weights: np.ndarray) -> Any:
        mean, standard_error = cv_curve(losses, weights)
        index = pd.Index(candidates, name=self._setting)
        self.tuning_ = pd.DataFrame({"cv_mean": mean, "cv_se": standard_error}, index)
        # Losses that differ by round-off are equal, and the simpler model wins.
        rounded = np.round(mean / (mean.max() or 1), 10) * mean.max()
        return candidates[choose(rounded, standard_error, self.rule)]

    def _block_rows(self) -> int:
        return max(64, BLOCK_CELLS // max(self.predictor_.shape))

    def _outputs(self, matrix: Any) -> np.ndarray:
        return self.predictor_.outputs(self.scaling_.apply(matrix))

    def _predict(self, sample: Sample) -> np.ndarray:
        matrix, is_classifier = sample.matrix(), self._is_classifier()
        predicted = np.empty((sample.n, self.predictor_.shape[0]))

        def predict(rows: slice) -> None:
            outputs = self._outputs(matrix[rows])
            if is_classifier:
                break_ties(outputs, self.precedence_)
            for column, values in zip(predicted[rows].T, outputs, strict=True):
                column[:] = values  # quicker than transposing a few long rows

        thread_map(predict, row_blocks(sample.n, self._block_rows()), n_jobs=self.n_jobs)
        return predicted if is_classifier else predicted[:, 0]

    def _details(self) -> list[str | pd.DataFrame]:
        return []

    def summary(self) -> Summary:
        """The rows, the classes, the setting used and how the others fared."""
        self._check_fitted()
        notes = [rows_line(self.n_rows_, self.n_dropped_)]
        if self._is_classifier():
            classes = _("Classes: {classes}", classes=listed(self.classes_))
            if len(self.classes_) == 2:
                classes += _("; the positive one is {name}", name=listed([self.positive_class_]))
            notes.append(f"{classes}.")
        setting = f"{self._setting} = {getattr(self, f'{self._setting}_'):.4g}"
        blocks = self._details()
        if self.tuning_ is not None:
            setting += (
                _(", chosen by the cross-validated Brier score")
                if self._is_classifier()
                else _(", chosen by the cross-validated squared error")
            )
            blocks.insert(0, self.tuning_.rename(lambda value: f"{self._setting} = {value:.4g}"))
        title = _(
            "{model} for {response}", model=_(self._title), response=self.design_.response_name
        )
        return Summary(title, ["\n".join([*notes, setting + "."]), *blocks])

    def _check_state(self) -> None:
        if self._is_classifier() and "precedence_" not in vars(self):
            raise ValueError("its classes lack their order of precedence")


class TimedLearner(Learner):
    """A learner whose work can run to hours."""

    max_hours: float | None = 1.0

    def _seconds_per_row(self) -> float:
        return 0.0

    def _predict(self, sample: Sample) -> np.ndarray:
        self._check_time(sample.n * self._seconds_per_row(), _("predict {n:,} rows", n=sample.n))
        return super()._predict(sample)

    def _check_time(self, seconds: float, work: str) -> None:
        """Refuse or announce long work. `seconds` is a rough figure for one core."""
        check_number("max_hours", self.max_hours, strict=True, optional=True)
        if self.max_hours is None:
            return
        if seconds > 3600 * self.max_hours:
            raise ShrinkwoodError(
                "{name} would take about {hours} hours to {work}; the limit is"
                " max_hours={max_hours:g}. Train on a sample of the rows, use a forest or"
                " boosting, or raise the limit.",
                name=type(self).__name__,
                hours=number(seconds / 3600, 2),
                work=work,
                max_hours=self.max_hours,
            )
        if seconds > _WARN_FROM_SECONDS:
            name = type(self).__name__
            message = _(
                "{name} may take about {minutes:.0f} minutes to {work}.",
                name=name,
                minutes=seconds / 60,
                work=work,
            )
            warnings.warn(message, stacklevel=2)


def _losses(candidates: list[Any], path: OutputPath, split: Split) -> tuple[list[float], list[Any]]:
    """Each candidate's loss and, for a number, its outputs."""
    train, points = scaled_split(split)
    losses, kept = [], []
    for outputs in path(train, candidates, points):
        losses.append(mean_loss(split.test, outputs))
        kept.append(None if train.n_classes else outputs)
    return losses, kept
