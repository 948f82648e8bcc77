"""What every model of censored times shares, given its risk score."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from shrinkwood.design.averaging import over_unknown_levels
from shrinkwood.design.new_levels import MissingResultWarning, user_level
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.families.cox import events_of, risk_sets_of
from shrinkwood.language import _
from shrinkwood.numerics.censored import concordance
from shrinkwood.numerics.risk_sets import BaselineHazard


def as_times(times: Any) -> np.ndarray:
    """The times that a user asks about, checked."""
    try:
        values = np.atleast_1d(np.asarray(times, float))
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not values.size or not (np.isfinite(values) & (values >= 0)).all():
        raise ShrinkwoodError(
            "times must be a number or a list of numbers, none of them negative or missing, in the"
            " unit of the formula's time."
        )
    return values


class RiskScored(Supervised):
    """On censored times, `predict` gives the log of a relative hazard: higher is riskier.

    A subclass ends its `_fit` with `_learn_baseline`. On other responses, nothing here applies.
    """

    baseline_hazard_: BaselineHazard = fitted(optional=True)

    def _is_survival(self) -> bool:
        return self._response_task == "survival"

    def _learn_baseline(self, sample: Sample, eta: np.ndarray, *, efron: bool = True) -> None:
        """`eta` is what `_predict` gives for these training rows."""
        risks = risk_sets_of(sample).at(eta, sample.weights, efron=efron, counts=sample.counts)
        self.baseline_hazard_ = risks.baseline()

    def _survival_sample(self, sample: Sample, times: np.ndarray) -> np.ndarray:
        if not sample.n:
            return np.empty((0, len(times)))
        return over_unknown_levels(
            sample.with_design(self.design_),
            lambda rows: self.baseline_hazard_.survival(
                self._predict(rows), times, rows.cox_strata
            ),
        )

    @available_if(_is_survival)
    def predict_survival(self, new: Any, times: Any) -> pd.DataFrame:
        """The probability of having had no event by each time: a row per row, a column per time.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> model = sw.Cox("Surv(week, arrest) ~ age + prio").fit(data)
        >>> model.predict_survival(data[:3], times=[26, 52]).shape
        (3, 2)
        """
        values, sample = as_times(times), self.protocol.read_new(new)
        survival, stratum = self._survival_sample(sample, values), sample.cox_strata
        if values.max() > (last := self.baseline_hazard_.last_time):
            survival[:, values > last] = np.nan
            warnings.warn(
                _(
                    "No training row was followed beyond {last:g}, so later times get a missing"
                    " result. The survival at {last:g} is an upper bound for them.",
                    last=last,
                ),
                stacklevel=user_level(),
            )
        if stratum is not None:
            unseen = ~np.isin(stratum, [-1, *self.baseline_hazard_.seen_strata])
            if unseen.any():
                survival[unseen] = np.nan
                warnings.warn(
                    _(
                        "{count:,} of {n_table:,} rows get a missing result: no training row was"
                        " in their combination of strata.",
                        count=unseen.sum(),
                        n_table=sample.n_table,
                    ),
                    MissingResultWarning,
                    stacklevel=user_level(),
                )
        columns = pd.Index(values, name="time")
        return pd.DataFrame(sample.expand_to_table(survival), sample.index, columns)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The concordance for censored times, accuracy for classes, and otherwise R²."""
        if not self._is_survival():
            return super().score(X, y, sample_weight)
        rows = self.protocol.read_scored(X, y, sample_weight)
        risk = self._predict_sample(rows)
        return concordance(rows.y, events_of(rows), risk, rows.weights, rows.cox_strata).value
