"""Support vector machines."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from shrinkwood.errors import ShrinkwoodError, check_choice, check_number
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Classifier, Regressor
from shrinkwood.language import _, deferred
from shrinkwood.learners.base import BLOCK_CELLS, INEXACT_WEIGHTS, TimedLearner
from shrinkwood.learners.kept_rows import seconds_per_distance
from shrinkwood.learners.machines import Machines, SvmSettings, coupled, fit_machines, fit_sigmoids
from shrinkwood.learners.scaled_rows import ScaledRows, content_order, scaled_split
from shrinkwood.resampling.cross_fit import Split, cross_fit
from shrinkwood.resampling.folds import CV

_POWERS_OF_FOUR = {"rbf": range(-1, 5), "linear": range(-5, 3)}
_MOST_CLASSES = 100
_KERNEL_EVALUATION = 10  # libsvm's, one at a time, in distances computed by the block


class _SVM(TimedLearner):
    kernel: str = "rbf"
    cost: float | Sequence[float] | None = None
    gamma: float | None = None
    cv: CV = 5

    _title = deferred("Support vector machine")
    _setting = "cost"
    _larger_is_simpler = False
    _expected_failed_checks: ClassVar[dict[str, str]] = INEXACT_WEIGHTS
    predictor_: Machines = fitted()
    cost_: float = fitted()
    gamma_: float | None = fitted()

    def _grid(self, rows: ScaledRows) -> Iterable[float]:
        check_choice("kernel", self.kernel, _POWERS_OF_FOUR)
        return [4.0**power for power in _POWERS_OF_FOUR[self.kernel]]

    def _fit_predictor(self, rows: ScaledRows, candidates: list[float]) -> Machines:
        check_choice("kernel", self.kernel, _POWERS_OF_FOUR)
        check_number("gamma", self.gamma, strict=True, optional=True)
        if self.kernel == "linear" and self.gamma is not None:
            raise ShrinkwoodError("gamma belongs to kernel='rbf'. Leave it out of a linear kernel.")
        if rows.n_classes > _MOST_CLASSES:
            raise ShrinkwoodError(
                "{response_name} has {n_classes:,} classes, and each pair needs a machine; the"
                " limit is {most_classes}. Merge rare classes, or use LDA.",
                response_name=self.design_.response_name,
                n_classes=rows.n_classes,
                most_classes=_MOST_CLASSES,
            )
        order, cost = content_order(rows), candidates[0]
        folds = self._folds(rows, order) if rows.n_classes or len(candidates) > 1 else []
        if self.kernel == "rbf":
            seconds_per_kernel = _KERNEL_EVALUATION * seconds_per_distance(rows.points)
            sizes = [len(train) for train, _ in folds] * len(candidates) + [rows.sample.n]
            work = _("fit {n:,} rows with kernel='rbf' (kernel='linear' is quick)", n=rows.sample.n)
            self._check_time(seconds_per_kernel * sum(size**2 for size in sizes) / 2, work)
        sigmoids: dict[float, np.ndarray] = {}

        def outputs_at(cost: float) -> list[np.ndarray]:
            task, sample = (
                partial(_decisions, SvmSettings(self.kernel, cost, self.gamma)),
                rows.sample,
            )
            outputs = cross_fit(task, sample, folds, self._threads(rows))
            if rows.n_classes:
                held_out = np.concatenate([test for _, test in folds])
                y, weights = rows.y[held_out], rows.weights[held_out]
                sigmoids[cost] = fit_sigmoids(np.hstack(outputs), y, weights, rows.n_classes)
                outputs = [coupled(part, sigmoids[cost], rows.n_classes) for part in outputs]
            return outputs

        if len(candidates) > 1:
            cost = self._tuned_sequentially(rows, folds, candidates, outputs_at)
        elif rows.n_classes:
            outputs_at(cost)
        settings = SvmSettings(self.kernel, cost, self.gamma)
        machines = fit_machines(rows.take(order), settings, self._threads(rows))
        self.cost_, self.gamma_ = cost, machines.gamma if self.kernel == "rbf" else None
        return replace(machines, sigmoids=sigmoids.get(cost))

    def _block_rows(self) -> int:
        vectors = self.predictor_.vectors
        if vectors is None:
            return super()._block_rows()
        return max(64, 8 * BLOCK_CELLS // max(vectors.shape))

    def _seconds_per_row(self) -> float:
        vectors = self.predictor_.vectors
        return 0.0 if vectors is None else 2 * vectors.shape[0] * seconds_per_distance(vectors)

    def _details(self) -> list[Any]:
        vectors = self.predictor_.vectors
        if vectors is None:
            return [_("Linear kernel.")]
        return [
            _(
                "RBF kernel, gamma = {gamma:.4g}; {count:,} support vectors.",
                gamma=self.gamma_,
                count=vectors.shape[0],
            )
        ]


def _decisions(settings: SvmSettings, split: Split) -> np.ndarray:
    train, points = scaled_split(split)
    return fit_machines(train, settings).decisions(points)


class SVMRegressor(_SVM, Regressor):
    """Support vector regression, which ignores residuals below 0.1 standard deviations.

    Args:
        kernel: "rbf" or "linear", on standardised columns.
        cost: the weight of errors against smoothness, often written C: a number, a list to choose
            from, or None to choose among powers of 4 by `cv`.
        gamma: the RBF kernel is exp(-gamma d²). None is 1 over the columns' total variance.
        max_hours: work estimated to take longer is refused before it starts.

    Attributes:
        cost_, gamma_: the values used.
        tuning_: by cost, `cv_mean` and `cv_se`; None if one was given.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> sw.SVMRegressor("lpsa ~ lcavol + lweight").fit(data).score(data) > 0.5
    True
    """


class SVMClassifier(_SVM, Classifier):
    """The widest margin between each pair of classes. Settings are those of `SVMRegressor`.

    Probabilities come from a sigmoid fitted to held-out decisions, and `predict` follows them.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.reports(60)
    >>> sw.SVMClassifier("label ~ text(report)", kernel="linear").fit(data).score(data) > 0.9
    True
    """

    @property
    def _unused_settings(self) -> tuple[str, ...]:
        return tuple(name for name in super()._unused_settings if name != "cv")  # for the sigmoids
