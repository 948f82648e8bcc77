"""The model that any other must beat."""

import numpy as np

from shrinkwood.design.response import Task
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Supervised


class Baseline(Supervised):
    """Ignores the predictors: the mean, the class shares or, with an offset, the overall rate."""

    task: Task = "regression"
    weights: str | None = None

    level_: float | np.ndarray = fitted()

    routes_missing = True
    takes_offset = True

    @property
    def response_task(self) -> Task:
        return self.task

    @property
    def answers_new_levels(self) -> bool:
        return True

    def _fit(self, sample: Sample) -> None:
        y, weights, offset = sample.y, sample.weights, sample.offset
        if sample.classes is not None:
            self.level_ = np.bincount(y, weights) / sample.total_weight()
        elif offset is None or self.task != "count":
            self.level_ = np.average(y if offset is None else y - offset, weights=weights)
        else:
            self.level_ = np.average(y, weights=weights) / np.average(
                np.exp(offset), weights=weights
            )

    def _predict(self, sample: Sample) -> np.ndarray:
        predicted = np.full((sample.n, *np.shape(self.level_)), self.level_)
        if sample.offset is None or self.is_classifier():
            return predicted
        return (
            predicted * np.exp(sample.offset) if self.task == "count" else predicted + sample.offset
        )

    def _check_state(self) -> None:
        if np.shape(self.level_) != (self.classes_.shape if self.is_classifier() else ()):
            raise ShrinkwoodError("The baseline does not match its classes.")
