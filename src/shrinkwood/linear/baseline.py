"""The model that any other must beat."""

from typing import Self

import numpy as np

from shrinkwood.design.response.kinds import Task
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.risk_scores import RiskScored
from shrinkwood.estimator.sums import Sum
from shrinkwood.families.cox import events_of, exits_of
from shrinkwood.families.links import LOG
from shrinkwood.language import deferred
from shrinkwood.numerics.censored import count_at, product_limit
from shrinkwood.numerics.risk_sets import BaselineHazard


class Baseline(RiskScored):
    """Ignores the predictors: the mean, the class shares or, with an offset, the overall rate.

    For censored times, it is Kaplan and Meier's curve, or Aalen and Johansen's.
    """

    task: Task = "regression"
    weights: str | None = None

    level_: float | np.ndarray = fitted()

    _takes_periods = True
    _holding_out = deferred("Fit it again, on more than one row or group.")

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(
            routes_missing=True, takes_offset=True, takes_strata=self._is_survival()
        )

    @property
    def _response_task(self) -> Task:
        return self.task

    @property
    def _answers_new_levels(self) -> bool:
        return True

    def _offset(self, sample: Sample) -> np.ndarray | None:
        """That of classes or shares is on the scale of a link, which a plain mean lacks."""
        return None if self.task in ("classification", "proportion", "survival") else sample.offset

    def _fit(self, sample: Sample) -> None:
        y, weights, offset = sample.y, sample.weights, self._offset(sample)
        if self._is_survival():
            self.level_, self.baseline_hazard_ = 0.0, _kaplan_meier(sample)
        elif sample.classes is not None:
            self.level_ = np.bincount(y, weights) / sample.total_weight()
        elif offset is None or self.task != "count":
            self.level_ = np.average(y if offset is None else y - offset, weights=weights)
        else:
            self.level_ = np.average(y, weights=weights) / np.average(
                np.exp(offset), weights=weights
            )
        if self._predicts_numbers:
            self._hold_out(sample, self._left_out(sample), with_predictors=False)

    def _fit_final(self, sample: Sample) -> Self:
        """Its intervals also widen in noisy regions, which folds have no time to look for."""
        super()._fit_final(sample)
        if self._predicts_numbers:
            self._hold_out(sample, self._left_out(sample))
        return self

    def _left_out(self, sample: Sample) -> np.ndarray:
        """Each row's prediction from the other rows, or from the other groups."""
        weights = sample.weights_or_ones
        offset = 0.0 if (given := self._offset(sample)) is None else given
        exposure, shift = (np.exp(offset), 0.0) if self.task == "count" else (1.0, offset)

        def of_others(values: np.ndarray) -> np.ndarray:
            groups = sample.groups
            left_out = values if groups is None else np.bincount(groups, values)[groups]
            return values.sum() - left_out

        totals, sizes = of_others(weights * (sample.y - shift)), of_others(weights * exposure)
        has_others = sizes > 1e-12 * np.sum(weights * exposure)
        return totals / np.where(has_others, sizes, np.nan) * exposure + shift

    def _predict(self, sample: Sample) -> np.ndarray:
        predicted = np.full((sample.n, *np.shape(self.level_)), self.level_)
        if (offset := self._offset(sample)) is None:
            return predicted
        return predicted * np.exp(offset) if self.task == "count" else predicted + offset

    def _as_sum(self) -> Sum:
        if self.task == "count":
            return Sum(link=LOG, terms=lambda rows: np.log(self._predict(rows)), reads=[])
        return Sum(terms=self._predict, reads=[])

    def _check_state(self) -> None:
        if np.shape(self.level_) != (self.classes_.shape if self._is_classifier() else ()):
            raise ShrinkwoodError("The baseline does not match its classes.")


def _kaplan_meier(sample: Sample) -> BaselineHazard:
    """Each stratum's curve, as the log of a cumulative hazard. Tied causes share each step."""
    strata = np.zeros(sample.n, np.int64) if sample.cox_strata is None else sample.cox_strata
    weights, parts = sample.weights_or_ones, []
    for stratum in np.unique(strata):
        in_stratum = strata == stratum
        time, row_weights = sample.y[in_stratum], weights[in_stratum]
        curve = product_limit(time, exits_of(sample)[in_stratum], row_weights)
        events = count_at(curve, time, row_weights * events_of(sample)[in_stratum])
        steps = np.diff(-np.log(np.clip(curve.survival, 1e-300, 1.0)), prepend=0.0)[events > 0]
        times, shares = curve.times[events > 0], events[events > 0] / curve.events[events > 0]
        hazard = np.maximum(np.cumsum(steps * shares), 1e-16)
        parts.append((times, np.full(len(times), stratum), np.log(hazard)))
    times, codes, logs = map(np.concatenate, zip(*parts, strict=True))
    return BaselineHazard(times, codes, logs, np.unique(strata), float(sample.y.max()))
