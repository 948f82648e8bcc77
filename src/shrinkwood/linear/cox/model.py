"""Cox's regression of times to an event."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import xlogy

from shrinkwood.design.response.kinds import Task
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, listed
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.competing import with_cause
from shrinkwood.estimator.risk_scores import RiskScored
from shrinkwood.families import Family
from shrinkwood.families.cox import (
    ProportionalHazards,
    competing_of,
    concordance_of,
    entry_of,
    episodes_of,
    events_of,
    sum_episodes,
)
from shrinkwood.inference.estimates import Estimates, Subject
from shrinkwood.inference.summary import ratio_table
from shrinkwood.language import _, deferred
from shrinkwood.linear.basis import Basis
from shrinkwood.linear.cox.proportionality import TRANSFORMS, Proportionality, SchoenfeldResiduals
from shrinkwood.linear.cox.scores import CoxScores
from shrinkwood.linear.cox.solver import (
    PartialLikelihood,
    PartialMaximum,
    centred_and_factor,
    informative_weights,
    reconditioning,
    wald_statistics,
    whitened,
    within_strata,
)
from shrinkwood.linear.cox.summary import advice_lines, event_lines, fit_lines
from shrinkwood.linear.identification import identified
from shrinkwood.linear.predictor import FittedPredictor
from shrinkwood.linear.regression import Regression, RegressionProtocol, Submodels
from shrinkwood.linear.rows import refuse_wide
from shrinkwood.numerics.products import root_weighted, weighted
from shrinkwood.numerics.risk_sets import BaselineHazard, RiskSetSums
from shrinkwood.results.notes import Note
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import single_blas

_EVENTS_PER_COEFFICIENT = 5


class Cox(RiskScored, Regression):
    """Proportional hazards for right-censored times, with the inference of R's coxph.

    Args:
        formula: such as "Surv(week, arrest) ~ age + prio". Each level of "+ strata(g)" has a
            baseline hazard of its own, and "tt(x, cuts=c(90, 180))" has a hazard ratio for each
            period. With "Surv(start, stop, event)", a row is at risk only after its start.
        cause: of "Surv(time, cause)", where 0 or a label marks the censored times, the event whose
            hazard is fitted; by default, 1. The other causes compete with it in `predict_risk`.
        ties: "efron" or "breslow", the rule for events at the same time.
        weights: a column of case weights, as in R.
        se: "classical", "hc0" (R's robust errors) or "hc1". None means "hc0" with weights, and
            otherwise "classical".
        cluster: a column whose rows may be correlated. The errors are R's; with few clusters,
            p-values and intervals are corrected as for `OLS`.
        panel, survey, missing, n_jobs: as for `OLS`.

    Attributes:
        coef_: the logs of hazard ratios. `predict` is the columns times these: high is risky.
            With `tt`, it is that of the first period.
        competing_: by label, the fit of each competing cause's hazard.
        aliased_: the columns that others, or the strata, explain entirely.
        separated_: the terms with infinite coefficients. If there are any, the model predicts but
            refuses inference.

    >>> import shrinkwood as sw
    >>> model = sw.Cox("Surv(week, arrest) ~ fin + prio").fit(sw.datasets.load("recidivism"))
    >>> model.coef_table(exponentiate=True)["estimate"].round(2).to_dict()
    {'fin': 0.67, 'prio': 1.11}
    """

    ties: str = "efron"
    cause: str | int | None = None

    _interval_kinds = ()
    _takes_entry = _takes_periods = True

    @property
    def protocol(self) -> "CoxProtocol":
        return CoxProtocol(self)

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(takes_strata=True, absorbs=False)

    @property
    def _response_task(self) -> Task:
        return "survival"

    @property
    def _family_object(self) -> Family:
        return ProportionalHazards()

    @property
    def _has_intercept(self) -> bool:
        """The baseline hazard takes its place."""
        return False

    def _read_training(
        self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any
    ) -> Sample:
        return with_cause(super()._read_training(X, y, sample_weight, **roles), self.cause)

    def _fit_sample(self, sample: Sample) -> Self:
        event = sample.design.event
        if sample.task == "survival" and with_cause(sample, self.cause).design.event != event:
            raise ShrinkwoodError(
                "The event that is scored is {event}, but this model has cause={cause!r}. Leave"
                " cause out, and pick it in the formula, as in Surv(time, status == 2).",
                event=sample.design.event_condition,
                cause=self.cause,
            )
        return super()._fit_sample(sample)

    def _for_cause(self, cause: str) -> RiskScored:
        return super()._for_cause(cause).set_params(cause=None)

    def _fit(self, sample: Sample) -> None:
        check_choice("ties", self.ties, ("efron", "breslow"))
        self._read_settings(sample)
        n = sample.n_repeated
        refuse_wide(sample.design, max(n, sample.n), _("Use Ridge or Lasso, with family='cox'."))
        with single_blas:
            self._maximise(sample)

    def _maximise(self, sample: Sample) -> None:
        design, episodes = sample.design, episodes_of(sample)
        columns, self.qr_ = centred_and_factor(
            episodes, informative_weights(episodes), partial(within_strata, episodes)
        )
        basis = identified(self.qr_, design, intercept=False).basis
        columns = whitened(columns, basis)
        likelihood = PartialLikelihood(sample, columns, self._is_efron, self.n_jobs)
        maximum = likelihood.maximum()
        if (change := reconditioning(maximum)) is not None:
            basis, columns = basis._replace(whitener=basis.whitener @ change), columns @ change
            likelihood = replace(likelihood, coordinates=columns)
            maximum = likelihood.maximum()
        self.aliased_ = basis.aliased(design.names)
        self.coef_, self.intercept_ = basis.whitener[1:] @ maximum.theta, 0.0
        risks = likelihood.risks(eta := likelihood.eta(maximum.theta))
        if entry_of(episodes) is None:
            self.baseline_hazard_ = self._baseline_at_zero(sample, risks, eta)
        else:  # the solver has centred the spans of time that no row links, each by itself
            self._learn_baseline(episodes, self._linear_predictor(episodes), efron=self._is_efron)

        self.separated_ = maximum.separated(basis, self.qr_, design)
        fit = maximum.fit(self._family_object, basis)
        statistics = _statistics(sample, maximum, risks.loglik, eta, self.n_jobs)
        if basis.rank and not self.separated_:
            scores = CoxScores.of(fit, sample, risks, columns, self._is_efron)
            fit = replace(fit, covariance=self._covariance_estimator(scores)(scores))
            statistics |= wald_statistics(fit)
        self.estimate_ = fit
        self._record_statistics(statistics)

    def _baseline_at_zero(
        self, sample: Sample, risks: RiskSetSums, eta: np.ndarray
    ) -> BaselineHazard:
        """The solver's is at each stratum's mean, and any one row shows how far that is from 0."""
        centred, sets = risks.baseline(), risks.sets
        in_set = np.empty(len(sets.joined), np.intp)
        in_set[sets.slot] = np.arange(sample.n)
        _, firsts, stratum_of_set = np.unique(sets.strata, return_index=True, return_inverse=True)
        rows = in_set[firsts]
        shifts = self._linear_predictor(sample.take(rows)) - eta[rows]
        return replace(centred, log_cumulative=centred.log_cumulative - shifts[stratum_of_set])

    @property
    def _is_efron(self) -> bool:
        return self.ties == "efron"

    def _likelihood(self, sample: Sample) -> PartialLikelihood:
        return PartialLikelihood.of(sample, self.estimate_.basis, self._is_efron)

    def _submodels(self, sample: Sample) -> Submodels:
        likelihood = self._likelihood(sample)

        def deviance(mask: np.ndarray, basis: Basis, span: np.ndarray) -> float:
            restricted = replace(likelihood, coordinates=likelihood.coordinates @ span)
            return -2 * restricted.risks(restricted.eta(restricted.maximum().theta)).loglik

        return Submodels(deviance, lambda: self.qr_)

    def _predictor(self) -> FittedPredictor:
        self._check_fitted()
        if self.design_.formula.periods:
            raise ShrinkwoodError(
                "With tt(), a column has an effect in each period, and no single one. Read them in"
                " coef_table(), and compare them with test()."
            )
        return super()._predictor()

    def _separation_error(self) -> ShrinkwoodError:
        return ShrinkwoodError(
            "There is separation: the coefficients of {separated} are infinite and have no"
            " standard errors. This happens when a level has no event, or when a column puts"
            " the events in perfect order. Merge rare levels, leave the term out, or use"
            " Ridge(family='cox'). The model can still predict.",
            separated=listed(self.separated_),
        )

    def coef_table(self, level: float = 0.95, *, exponentiate: bool = False) -> pd.DataFrame:
        """Each coefficient with its standard error, Wald test and interval; NaN where aliased.

        With `exponentiate`, the estimates and bounds are hazard ratios. Standard errors and tests
        stay on the log scale, where they hold.
        """
        return self._coefficients().table(level, exponentiate=exponentiate)

    def _qualified(self, estimates: Estimates) -> Estimates:
        return replace(
            super()._qualified(estimates), subject=Subject(event=self.design_.event_condition)
        )

    def _caveats(self) -> Iterator[Note]:
        yield from super()._caveats()
        if self.design_.formula.strata and self.aliased_:
            message = deferred("A column that is constant within each stratum has no estimate.")
            yield Note(message, self.aliased_)
        for cause, model in vars(self).get("competing_", {}).items():
            if model.separated_:
                message = deferred(
                    "The competing cause {cause} has too few events for finite coefficients of"
                    " {columns}, so some predicted risks are extreme. Merge it with another cause."
                )
                yield Note(message, cause=cause, columns=listed(model.separated_))
        if self.statistics_["n_events"] < _EVENTS_PER_COEFFICIENT * self.statistics_["df_model"]:
            message = deferred(
                "There are fewer than {count} events per coefficient, so the ratios tend to be too"
                " far from 1. Use fewer terms, or Ridge(family='cox')."
            )
            yield Note(message, count=_EVENTS_PER_COEFFICIENT)

    def proportional_hazards(
        self, data: Any, y: Any = None, *, transform: str = "km", sample_weight: Any = None
    ) -> pd.DataFrame:
        """For each term, then for all: the test that its hazard ratio is constant, as R's cox.zph.

        `data` is the training table. A small `p_value` says that the ratio drifts with time, on
        the scale `transform`: "km", "rank", "identity" or "log". If the model's errors are robust
        or clustered, so are these tests. The remedy is `tt(x, cuts=c(90, 180))` in the place of x,
        for a ratio in each period.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> tests = sw.Cox("Surv(week, arrest) ~ fin + age").fit(data).proportional_hazards(data)
        >>> (tests["p_value"] < 0.05).to_dict()
        {'fin': False, 'age': True, 'GLOBAL': True}
        """
        return self._proportional_hazards_sample(self._training(data, y, sample_weight), transform)

    def _proportional_hazards_sample(self, sample: Sample, transform: str = "km") -> pd.DataFrame:
        return self._proportionality(sample, transform).tests(not self._covariance.is_classical)

    def schoenfeld(
        self, data: Any, y: Any = None, *, transform: str = "km", sample_weight: Any = None
    ) -> SchoenfeldResiduals:
        """The `points` and `curves` of `plot.proportional_hazards`: coefficients over time.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> sw.Cox("Surv(week, arrest) ~ fin + age").fit(data).schoenfeld(data).points.shape
        (114, 2)
        """
        return self._proportionality(self._training(data, y, sample_weight), transform).residuals()

    def _training(self, data: Any, y: Any, sample_weight: Any) -> Sample:
        sample = self.protocol.read_scored(data, y, sample_weight)
        if not self.protocol.matches_training_data(sample):
            raise ShrinkwoodError(
                "Proportional hazards are checked on the rows of the fit. Pass the training table,"
                " with its sample_weight if it had any."
            )
        return sample

    def _proportionality(self, sample: Sample, transform: str) -> Proportionality:
        check_choice("transform", transform, TRANSFORMS)
        estimate = self._checked_fit()
        if not estimate.basis.rank:
            raise ShrinkwoodError("This model has no coefficient, so there is nothing to test.")
        likelihood = self._likelihood(sample.with_design(self.design_))
        return Proportionality(likelihood, estimate, transform)

    def _influence_sample(self, sample: Sample) -> pd.DataFrame:
        """By row: expected events, martingale and deviance residuals, and Cook's distance."""
        estimate, likelihood = (
            self._checked_fit(),
            self._likelihood(sample.with_design(self.design_)),
        )
        risks, event = likelihood.risks(likelihood.eta(estimate.theta[:, 0])), events_of(sample)
        residuals = sum_episodes(sample, risks.score_residuals(likelihood.coordinates))
        scores = weighted(sample.prior_weights, residuals)
        displacement = np.einsum("ij,ij->i", scores @ estimate.bread, scores)
        expected = sum_episodes(sample, risks.expected)
        deviance = np.maximum(-2 * (event - expected + xlogy(event, expected)), 0.0)
        columns = {
            "cooks_distance": displacement / max(estimate.basis.rank, 1),
            "fitted": expected,
            "residual": event - expected,
            "std_residual": np.copysign(np.sqrt(deviance), event - expected),
        }
        return pd.DataFrame(columns, sample.labels)

    def _why_no_interval(self) -> str:
        return _(
            "A risk score has no prediction interval. For the chance of no event by given"
            " times, use predict_survival(new, times)."
        )

    def _interval_sample(
        self, sample: Sample, level: float, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        raise ShrinkwoodError(self._why_no_interval())

    def summary(self) -> Summary:
        """The coefficients, hazard ratios and tests, laid out as R does."""
        stats = self.fit_stats()
        ratios = ratio_table(self.coef_table(exponentiate=True), _("Hazard ratio"))
        n_strata = len(np.unique(self.baseline_hazard_.strata))
        opening = [*event_lines(self.design_, stats, self.ties, n_strata)]
        tests = "\n".join(fit_lines(stats, self._covariance))
        return self._summary(_("Cox regression"), opening, ratios, tests)

    def _advice(self) -> Iterator[str]:
        yield from super()._advice()
        yield from advice_lines(self.design_, self.fit_stats())

    def _check_state(self) -> None:
        super()._check_state()
        if "baseline_hazard_" not in vars(self):
            raise ShrinkwoodError("The model lacks its baseline hazard.")


class CoxProtocol(RegressionProtocol[Cox]):
    def proportional_hazards_sample(self, sample: Sample, transform: str = "km") -> pd.DataFrame:
        return self._model._proportional_hazards_sample(sample, transform)


def _statistics(
    sample: Sample, maximum: PartialMaximum, loglik: float, eta: np.ndarray, n_jobs: int | None
) -> dict[str, float]:
    ends = {"n_events": events_of(sample), "n_competing": competing_of(sample)}
    counts = {k: float(weighted(sample.counts, v).sum()) for k, v in ends.items() if v is not None}
    ranking = concordance_of(sample, eta, n_jobs)
    if sample.cluster is not None:
        influence = np.bincount(sample.cluster, ranking.influence)
    else:
        influence = root_weighted(
            None if sample.counts is None else 1 / sample.counts, ranking.influence[:, None]
        )
    return {
        "n": sample.n_repeated,
        **counts,
        "concordance": ranking.value,
        "concordance_std_error": float(np.linalg.norm(influence)),
        **maximum.statistics(loglik, sample.n_repeated, counts["n_events"]),
    }
