"""What every model of censored times shares, given its risk score."""

import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from shrinkwood.design.averaging import over_unknown_levels
from shrinkwood.design.new_levels import MissingResultWarning, user_level
from shrinkwood.design.response.censored_times import Survival, picks_values
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.estimator.competing import competing_samples
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.families.cox import at_follow_up, concordance_of, episodes_of, risk_sets_of
from shrinkwood.language import _
from shrinkwood.numerics.incidence import cumulative_incidence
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
    competing_: dict[str, "RiskScored"] = fitted(optional=True)
    """By the label of each competing cause, the same model of its hazard."""

    _takes_entry: ClassVar[bool] = False
    _takes_periods: ClassVar[bool] = False

    def _is_survival(self) -> bool:
        return self._response_task == "survival"

    def _fit_sample(self, sample: Sample) -> Self:
        if not (self._is_survival() and isinstance(sample.response, Survival)):
            return super()._fit_sample(sample)
        has_entry, name = sample.response.start is not None, type(self).__name__
        if has_entry and not self._takes_entry:
            raise ShrinkwoodError(
                "{name} cannot use Surv(start, stop, event). Use Cox or kaplan_meier.", name=name
            )
        if sample.design.formula.periods and not self._takes_periods:
            raise ShrinkwoodError(
                "{name} cannot use tt(). Use Cox, or write the column without tt().", name=name
            )
        causes = competing_samples(sample.with_classes_present())
        competing = {cause: self._for_cause(cause)._fit_hazard(rows) for cause, rows in causes}
        self._fit_hazard(sample)
        if sample.response.competing is not None:
            self.competing_ = competing
        return self

    def _for_cause(self, cause: str) -> "RiskScored":
        """An unfitted model for a competing cause."""
        return clone(self)

    def _fit_hazard(self, sample: Sample) -> Self:
        """Of the event alone, to which other causes are censored times."""
        return super()._fit_sample(sample)

    def _learn_baseline(self, sample: Sample, eta: np.ndarray, *, efron: bool = True) -> None:
        """`eta` is what `_predict` gives for these training rows."""
        risks = risk_sets_of(sample).at(eta, sample.weights, efron=efron, counts=sample.counts)
        self.baseline_hazard_ = risks.baseline()

    def _cumulative_hazard(self, rows: Sample, times: np.ndarray) -> np.ndarray:
        """Of the event alone: rows by times."""
        baseline, stratum = self.baseline_hazard_, rows.cox_strata
        edges = [*self.design_.formula.cuts, np.inf]
        hazard = baseline.cumulative(self._predict(rows), np.minimum(times, edges[0]), stratum)
        for start, end in pairwise(edges):
            eta = self._predict(at_follow_up(rows, np.full(rows.n, end)))
            totals = baseline.cumulative(eta, np.r_[start, np.clip(times, start, end)], stratum)
            hazard += totals[:, 1:] - totals[:, :1]
        return hazard

    def _over_levels(self, sample: Sample, answer: Callable[[Sample], np.ndarray]) -> np.ndarray:
        return over_unknown_levels(sample.with_design(self.design_), answer)

    def _models_by_cause(self) -> list["RiskScored"]:
        """This model, and then those of the competing causes."""
        if (statuses := self.design_.statuses) is None:
            return [self]
        statuses.check_censoring_known()
        if statuses.competing and "competing_" not in vars(self):
            raise ShrinkwoodError(
                "This model knows the hazard of {event} alone, and a risk needs those of all the"
                " causes. Fit a model with this cause as its event.",
                event=self.design_.event_condition,
            )
        return [self, *vars(self).get("competing_", {}).values()]

    def _risk_sample(self, sample: Sample, times: np.ndarray) -> np.ndarray:
        models = self._models_by_cause()
        if not sample.n:
            return np.empty((0, len(times)))
        if len(models) == 1:
            return self._over_levels(
                sample, lambda rows: -np.expm1(-self._cumulative_hazard(rows, times))
            )
        return self._over_levels(sample, lambda rows: self._incidence(models, rows, times))

    def _incidence(self, models: list["RiskScored"], rows: Sample, times: np.ndarray) -> np.ndarray:
        cuts, baselines = self.design_.formula.cuts, [model.baseline_hazard_ for model in models]
        periods = [rows, *(at_follow_up(rows, np.full(rows.n, end)) for end in [*cuts, np.inf][1:])]
        eta = np.array([np.column_stack([m._predict(part) for m in models]) for part in periods])
        strata = pd.Series(0 if rows.cox_strata is None else rows.cox_strata, range(rows.n))
        risks = np.empty((rows.n, len(times)))
        for stratum, members in strata.groupby(strata).indices.items():
            risks[members] = cumulative_incidence(baselines, stratum, cuts, eta[:, members], times)
        return risks

    @available_if(_is_survival)
    def predict_risk(self, new: Any, times: Any) -> pd.DataFrame:
        """The probability of having had the event by each time: a row per row, a column per time.

        With competing events it is the cumulative incidence, from the hazards of all the causes.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> model = sw.Cox("Surv(week, arrest) ~ age + prio").fit(data)
        >>> model.predict_risk(data, times=[26, 52]).mean().round(2).tolist()
        [0.12, 0.26]
        """
        values, sample = as_times(times), self.protocol.read_new(new)
        risks = self._by_time(self._risk_sample(sample, values), sample, values)
        risks.attrs["kind"] = "risk"
        return risks

    @available_if(_is_survival)
    def predict_survival(self, new: Any, times: Any) -> pd.DataFrame:
        """The probability of having had no event by each time: a row per row, a column per time.

        With `Surv(time, cause)`, that is no event of any cause.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> model = sw.Cox("Surv(week, arrest) ~ age + prio").fit(data)
        >>> model.predict_survival(data[:3], times=[26, 52]).shape
        (3, 2)
        """
        values, sample = as_times(times), self.protocol.read_new(new)
        is_picked, statuses = picks_values(self.design_.formula.response), self.design_.statuses
        models = [self] if is_picked else self._models_by_cause()
        if is_picked and statuses and statuses.others:
            warnings.warn(
                _(
                    "These curves count every other value of {name!r} ({levels}) as censored, as R"
                    " does. If one is a competing event, 1 minus a curve overstates the risk: use"
                    " predict_risk.",
                    name=statuses.column,
                    levels=listed(statuses.others),
                ),
                stacklevel=user_level(),
            )

        def survival(rows: Sample) -> np.ndarray:
            return np.exp(-sum(model._cumulative_hazard(rows, values) for model in models))

        curves = self._over_levels(sample, survival) if sample.n else np.empty((0, len(values)))
        return self._by_time(curves, sample, values)

    def _by_time(self, curves: np.ndarray, sample: Sample, times: np.ndarray) -> pd.DataFrame:
        """The user's table of `curves`, missing where the training rows say nothing."""
        stratum = sample.cox_strata
        if times.max() > (last := self.baseline_hazard_.last_time):
            curves[:, times > last] = np.nan
            warnings.warn(
                _(
                    "No training row was followed beyond {last:g}, so later times get a missing"
                    " result. Their risk is at least that at {last:g}.",
                    last=last,
                ),
                stacklevel=user_level(),
            )
        if stratum is not None:
            unseen = ~np.isin(stratum, [-1, *self.baseline_hazard_.seen_strata])
            if unseen.any():
                curves[unseen] = np.nan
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
        columns = pd.Index(times, name="time")
        return pd.DataFrame(sample.expand_to_table(curves), sample.index, columns)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The concordance for censored times, accuracy for classes, and otherwise R²."""
        if not self._is_survival():
            return super().score(X, y, sample_weight)
        rows = self.protocol.read_scored(X, y, sample_weight)
        return concordance_of(rows, self._predict_sample(episodes_of(rows))).value
