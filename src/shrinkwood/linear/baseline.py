"""The model that any other must beat."""

import numpy as np

from shrinkwood.design.response import Task
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.sums import Sum
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.families.links import LOG


class Baseline(Supervised):
    """Ignores the predictors: the mean, the class shares or, with an offset, the overall rate."""

    task: Task = "regression"
    weights: str | None = None

    level_: float | np.ndarray = fitted()

    routes_missing = True
    takes_offset = True
    _noise_follows_predictors = False
    _holding_out = "Fit it again, on more than one row or group."

    @property
    def response_task(self) -> Task:
        return self.task

    @property
    def answers_new_levels(self) -> bool:
        return True

    def _offset(self, sample: Sample) -> np.ndarray | None:
        """That of classes or shares is on the scale of a link, which a plain mean lacks."""
        return None if self.is_classifier() or self.task == "proportion" else sample.offset

    def _fit(self, sample: Sample) -> None:
        y, weights, offset = sample.y, sample.weights, self._offset(sample)
        if sample.classes is not None:
            self.level_ = np.bincount(y, weights) / sample.total_weight()
        elif offset is None or self.task != "count":
            self.level_ = np.average(y if offset is None else y - offset, weights=weights)
        else:
            self.level_ = np.average(y, weights=weights) / np.average(
                np.exp(offset), weights=weights
            )
        if sample.classes is None:
            self._hold_out(sample, self._left_out(sample))

    def _left_out(self, sample: Sample) -> np.ndarray:
        """Each row's prediction from the other rows, or from the other groups."""
        weights = np.ones(sample.n) if sample.weights is None else sample.weights
        offset = 0.0 if (own := self._offset(sample)) is None else own
        exposure, shift = (np.exp(offset), 0.0) if self.task == "count" else (1.0, offset)

        def of_others(values: np.ndarray) -> np.ndarray:
            groups = sample.groups
            own = values if groups is None else np.bincount(groups, values)[groups]
            return values.sum() - own

        totals, sizes = of_others(weights * (sample.y - shift)), of_others(weights * exposure)
        is_known = sizes > 1e-12 * np.sum(weights * exposure)
        return totals / np.where(is_known, sizes, np.nan) * exposure + shift

    def _predict(self, sample: Sample) -> np.ndarray:
        predicted = np.full((sample.n, *np.shape(self.level_)), self.level_)
        if (offset := self._offset(sample)) is None:
            return predicted
        return predicted * np.exp(offset) if self.task == "count" else predicted + offset

    def as_sum(self) -> Sum:
        if self.task == "count":
            return Sum(link=LOG, terms=lambda rows: np.log(self._predict(rows)), reads=[])
        return Sum(terms=self._predict, reads=[])

    def _check_state(self) -> None:
        if np.shape(self.level_) != (self.classes_.shape if self.is_classifier() else ()):
            raise ShrinkwoodError("The baseline does not match its classes.")
