"""Generalised linear models, for any family but least squares."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from shrinkwood.design.blocks import RowBlocks, totals
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.calibrated import INTERVAL_KINDS
from shrinkwood.estimator.sums import Sum, linear_sum
from shrinkwood.families.binomial import counts_trials, trials_of, weights_are_trials
from shrinkwood.families.links import LOG, PROBIT
from shrinkwood.inference.wald import as_ratios, joint_p_value
from shrinkwood.language import _
from shrinkwood.linear.basis import spans_constant
from shrinkwood.linear.estimate import Estimate
from shrinkwood.linear.fixed_effects.counts import maximise_absorbing
from shrinkwood.linear.fixed_effects.effects import FixedEffects
from shrinkwood.linear.fixed_effects.errors import Errors, Scores
from shrinkwood.linear.fixed_effects.within import Within
from shrinkwood.linear.glm_summary import glm_summary
from shrinkwood.linear.hypotheses import slopes_test
from shrinkwood.linear.identification import identified
from shrinkwood.linear.likelihood import (
    Likelihood,
    Maximum,
    inverse_information,
    likelihood_of,
    log_likelihood,
    maximise_jointly,
    newton,
    null_basis,
    total_of,
    working_weights,
)
from shrinkwood.linear.model import optional_statistics
from shrinkwood.linear.ordered import OrderedClasses, proportional_odds
from shrinkwood.linear.qr import factorise
from shrinkwood.linear.robust import with_errors
from shrinkwood.linear.rows import row_weights
from shrinkwood.linear.separation import COMPLETE, fewest_separating, unbounded_terms
from shrinkwood.numerics.products import weighted
from shrinkwood.numerics.qr import QRFactor
from shrinkwood.results.summary import Summary

MAX_CLASSES = 100
_MOST_NARROWED = 300


class GLM(OrderedClasses):
    """Maximum likelihood for classes, counts and amounts, with the inference of R's glm.

    Args:
        formula: such as "arrest ~ age + prio". An exposure goes in as "+ offset(log(years))".
            A Poisson model absorbs the fixed effects that follow a bar: "y ~ x | firm + year".
        family: "logit" (or "binomial") and "probit", for two classes, for "cbind(successes,
            failures) ~" or for a share; "poisson" or "negbin" for counts; "gamma" for positive
            amounts; "ordinal" or "multinomial" for several classes.
        weights: a column of R's prior weights, which multiply each row's log-likelihood. Beside a
            share, whole weights are its numbers of trials.
        se: "classical", "hc1" or "hc3". None means "hc1" with weights or overdispersion, and
            otherwise "classical". It also takes weights as relative, so that their unit is moot.
            Neither holds for trials, nor under "gamma", which estimates its dispersion.
        cluster, panel, missing, n_jobs: as for `OLS`, whose default clustering applies too.

    Attributes:
        coef_, intercept_: on the scale of the link, for `positive_class_`. A multinomial model
            has a row per entry of `classes_`, with zeros for `baseline_class_`.
        theta_: under "negbin", whose variance is mean + mean² / theta.
        cutpoints_, class_order_: under "ordinal", the thresholds with the signs of R's polr, and
            the positions in `classes_` from the lowest class to the highest.
        aliased_: the columns that others explain entirely, which get no estimate.
        separated_: the terms that predict some rows perfectly. If there are any, the model
            predicts but refuses inference.

    >>> import shrinkwood as sw
    >>> model = sw.GLM("arrest ~ age + prio", family="logit").fit(sw.datasets.load("recidivism"))
    >>> model.coef_table(exponentiate=True)["estimate"].round(2).to_dict()
    {'Intercept': 1.65, 'age': 0.93, 'prio': 1.11}
    """

    family: str = "logit"

    @property
    def interval_kinds(self) -> tuple[str, ...]:  # type: ignore[override]
        if self.response_task == "proportion":
            return INTERVAL_KINDS if self.has_held_out_errors else ("confidence",)
        if not self.is_classifier():
            return (
                INTERVAL_KINDS[:1]
                if self.__sklearn_is_fitted__() and self._effects
                else INTERVAL_KINDS
            )
        return ("confidence",) if self.two_classes_only else ()

    def _check_task(self) -> None:
        if self.family_object.is_least_squares:
            raise ShrinkwoodError("For family={family!r}, use OLS.", family=self.family)
        if self.family_object.task == "survival":
            raise ShrinkwoodError("For family={family!r}, use Cox.", family=self.family)

    def _check_rows(self, head: Sample) -> None:
        if head.design.has_offset and not self.family_object.takes_offset:
            raise ShrinkwoodError(
                "A {family} model cannot use an offset. Leave offset() out.", family=self.family
            )
        if head.n_classes > MAX_CLASSES:
            raise ShrinkwoodError(
                "{response_name} has {n_classes:,} classes; the limit is {max_classes}. Merge"
                " rare classes or, if it is a number, use OLS.",
                response_name=head.design.response_name,
                n_classes=head.n_classes,
                max_classes=MAX_CLASSES,
            )

    def _solve(self, rows: RowBlocks) -> None:
        self._check_rows(rows.head)
        design, n = rows.head.design, rows.n
        likelihood, qr = likelihood_of(self.family_object, rows), factorise(rows)
        basis = identified(qr, design, design.intercept).basis
        constant = spans_constant(qr, basis)
        likelihood, maximum = maximise_jointly(likelihood, basis)
        family, n_clusters = likelihood.family, 0
        self.separated_ = self._separating(maximum, qr)

        bread = np.full((maximum.theta.size,) * 2, np.nan)
        if not self.separated_:
            bread = inverse_information(likelihood, maximum)
        classical = Estimate(family, maximum.basis, maximum.theta, bread, bread)
        df_resid, unit = classical.residual_df(n, basis.rank), self._weight_unit(likelihood)
        dispersion = np.nan
        if df_resid > 0 and family.sums_over_rows and not family.is_ordered:
            dispersion = float(total_of(likelihood, maximum, family.pearson) / unit / df_resid)
        self.se_ = self.se or self._default_se(rows.head, dispersion, df_resid)

        scale, df = (dispersion, df_resid) if family.estimates_dispersion else (unit, None)
        classical = replace(classical, covariance=scale * bread, dispersion=scale, df=df)
        self.estimate_, self.qr_ = classical, qr
        if not self.separated_:
            self.estimate_, n_clusters = with_errors(classical, rows, self.se_)
            # As in car, collinearity is judged under the fit's weights.
            if family.sums_over_rows and not family.per_class:
                self.qr_ = factorise(rows, partial(working_weights, family, 1.0, maximum))
        self.statistics_ = {
            "n": n,
            "df_resid": df_resid,
            **_deviance_statistics(likelihood, maximum, classical, constant, dispersion),
            **optional_statistics(constant, n_clusters),
            **asdict(family),
        }
        if trials_of(rows.head) is not None:
            self.statistics_["n_trials"] = _count_trials(rows)
        self.statistics_ |= slopes_test(self)

    def _family_parameters(self) -> Mapping[str, float]:
        return asdict(self.estimate_.family) if "estimate_" in vars(self) else {}

    @property
    def has_relative_weights(self) -> bool:
        """Whether the fit scaled its `weights` to a mean of 1."""
        are_trials = "n_trials" in self.statistics_ and not counts_trials(
            self.design_.formula.response
        )
        return self.weights is not None and not are_trials and self._rescales_weights

    @property
    def _rescales_weights(self) -> bool:
        return self.se is None and not self.family_object.estimates_dispersion

    def _separating(self, maximum: Maximum, qr: QRFactor) -> list[str]:
        if not maximum.flat.size:
            return []
        terms = unbounded_terms(maximum, qr, self.design_.term_of)
        return [self.design_.term_names[term] for term in terms] or ["Intercept"]

    def _takes_weights_as_relative(self, head: Sample) -> bool:
        is_weighted = head.roles.weights is not None and not weights_are_trials(head)
        return is_weighted and self._rescales_weights

    def _weight_unit(self, likelihood: Likelihood) -> float:
        rows = likelihood.rows
        if not self._takes_weights_as_relative(rows.head):
            return 1.0
        has_trials = trials_of(rows.head) is not None
        return float(likelihood.total_weight / (_count_trials(rows) if has_trials else rows.n))

    def _default_se(self, head: Sample, dispersion: float, df_resid: float) -> str:
        is_doubtful = self.family_object.is_overdispersed(dispersion, df_resid)
        # A share of no known number of trials has no known variance.
        is_doubtful |= head.task == "proportion" and trials_of(head) is None
        return "hc1" if is_doubtful or self._takes_weights_as_relative(head) else "classical"

    @property
    def absorbs(self) -> bool:  # type: ignore[override]
        """Under any likelihood but Poisson's, effects estimated from few rows bias the slopes."""
        family = self._tagged_family
        return family.task == "count" and family.link is LOG and not fields(family)

    def fit_sample(self, sample: Sample) -> Self:
        if sample.design.formula.absorbed and not self.absorbs:
            raise ShrinkwoodError(
                "family={family!r} cannot absorb fixed effects. Use family='poisson' or OLS, or"
                " write the factors before the bar: y ~ x + C(firm).",
                family=self.family,
            )
        return super().fit_sample(sample)

    def _solve_within(self, within: Within) -> None:
        family, n = self.family_object, within.n
        likelihood = likelihood_of(family, within.blocks())
        maximum, effects, eta, information, first_qr = maximise_absorbing(within, family)
        within.stop_sweeping()
        basis, unit = maximum.basis, self._weight_unit(likelihood)
        self.separated_ = self._separating(maximum, first_qr)
        df_resid = n - basis.rank - within.n_absorbed
        y, head = within.of_kept(within.whole.y), likelihood.rows.head
        pearson = weighted(within.weights, family.pearson(y, eta)).sum()
        residual = family.score_and_information(y, eta)[0]
        del y, eta  # the errors need the room
        dispersion = float(pearson / unit / df_resid) if df_resid > 0 else np.nan
        errors = Errors(within, self.se, self._default_se(head, dispersion, df_resid))

        bread = maximum.information
        factor = unit * (n - 1) / df_resid if df_resid > 0 else np.nan  # as in fixest
        classical = Estimate(family, basis, maximum.theta, bread, factor * bread, unit)
        self.estimate_, self.qr_, self.se_ = classical, within.qr, errors.se
        if not self.separated_:
            multiples = within.multiples(basis)
            self.estimate_ = Scores(errors, multiples, information).applied(classical, residual)
        slopes = classical.coefficients()[1:, 0]
        self.effects_ = FixedEffects.of(within, family, slopes, effects, information)
        self.statistics_ = {
            "n": n,
            "df_resid": df_resid,
            **_deviance_statistics(
                likelihood, maximum, classical, True, dispersion, within.n_absorbed
            ),
            **within.dropped(),
            **optional_statistics(True, errors.n_clusters),
        }
        self.statistics_ |= slopes_test(self)

    def as_sum(self) -> Sum | None:
        family, terms = self.estimate_.family, self._linear_predictor
        return linear_sum(self, family, terms=terms, coefficients=self.coef_, reads=self._reads())

    def fit_final(self, sample: Sample) -> Self:
        super().fit_final(sample)
        is_small = self.estimate_.theta.size <= _MOST_NARROWED
        if len(self.separated_) > 1 and self.is_classifier() and is_small:
            weights = row_weights(sample)
            rows = self._blocks(sample.with_classes_present(), reuse=True)
            self._narrow_separation(rows, 1.0 if weights is None else weights.min())
        has_slopes_to_compare = self._is_ordered and min(self.estimate_.theta.shape) > 1
        if has_slopes_to_compare and is_small and not self.separated_:
            rows = self._blocks(sample.with_classes_present())
            self.statistics_ |= proportional_odds(self.estimate_, rows)
        return self

    def _narrow_separation(self, rows: RowBlocks, least_weight: float) -> None:
        """Shorten `separated_` by refitting, which folds and resamples have no use for."""
        if self.statistics_["deviance"] * self.estimate_.weight_unit < COMPLETE * least_weight:
            names = self.design_.term_names
            terms = [names.index(name) for name in self.separated_]
            likelihood = likelihood_of(self.estimate_.family, rows)
            terms = fewest_separating(likelihood, self.qr_, terms, least_weight)
            self.separated_ = [names[term] for term in terms]

    def _predict(self, sample: Sample) -> np.ndarray:
        if self._is_ordered:
            return self._class_probabilities(sample)
        predicted = self.estimate_.family.predictions(self._linear_predictor(sample))
        return predicted[:, ::-1] if self.two_classes_only and self._baseline() else predicted

    def coef_table(self, level: float = 0.95, *, exponentiate: bool = False) -> pd.DataFrame:
        """Each coefficient with its standard error, Wald test and interval; NaN where aliased.

        With `exponentiate`, the estimates and bounds are odds or rate ratios. Standard errors
        and tests stay on the log scale, where they hold.
        """
        table = super().coef_table(level)
        if self._is_ordered:  # a slope is for every higher class against every lower one
            table.columns.name = None
            del table.attrs["baseline_class"]
        family = self.family_object
        if exponentiate and family.ratio_name is None and family.link is not LOG:
            raise ShrinkwoodError(
                "A {family} coefficient is not the log of a ratio. Use"
                " marginal_effects(data){odds}.",
                family=self.family,
                odds=_(", or family='logit' for odds ratios") * (family.link is PROBIT),
            )
        return as_ratios(table) if exponentiate else table

    def interval_sample(
        self, sample: Sample, level: float, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self.family_object.per_class:
            raise ShrinkwoodError(
                "With family={family!r}, each row has several probabilities. For their intervals,"
                " use bootstrap(model, data, new=rows).",
                family=self.family,
            )
        if kind == "prediction" and self.is_classifier():
            raise ShrinkwoodError(
                "A class has no prediction interval. Ask for kind='confidence', which bounds its"
                " probability."
            )
        if kind not in self.interval_kinds and self.response_task == "proportion":
            raise ShrinkwoodError(
                "How much a new share varies depends on its number of trials. Ask for"
                " kind='confidence', which bounds the probability of a success."
            )
        return super().interval_sample(sample, level, kind)

    def summary(self) -> Summary:
        """The coefficients and the statistics of the fit, laid out as R does."""
        return glm_summary(self)


def _trials_in(block: Sample) -> tuple[float]:
    trials = trials_of(block)
    return (0.0 if trials is None else weighted(block.counts, trials).sum(),)


def _count_trials(rows: RowBlocks) -> float:
    return float(totals(rows, _trials_in)[0])


def _deviance_statistics(
    likelihood: Likelihood,
    maximum: Maximum,
    classical: Estimate,
    constant: bool,
    dispersion: float,
    n_absorbed: int = 0,
) -> dict[str, float]:
    """The fit against the null model, and its criteria."""
    family, n, unit = likelihood.family, likelihood.rows.n, classical.weight_unit
    n_coefficients = classical.n_parameters(maximum.basis.rank) + n_absorbed
    df_model = n_coefficients - classical.n_parameters(int(constant))
    deviance = maximum.deviance / unit
    without = null_basis(likelihood, len(maximum.basis.centre), constant)
    null = newton(likelihood, without).deviance / unit
    loglik = float(log_likelihood(likelihood, maximum.deviance) / unit)
    gain = null - deviance
    if fields(family):  # the null model has parameters of its own, and so another deviance
        refitted, reached = maximise_jointly(likelihood, without)
        gain = 2 * (loglik - log_likelihood(refitted, reached.deviance) / unit)
    chi2 = max(gain, 0.0) if df_model else np.nan
    if family.estimates_dispersion:
        chi2 = chi2 / dispersion if dispersion else np.nan
    size = n_coefficients + len(fields(family)) + family.estimates_dispersion
    return {
        "deviance": deviance,
        "null_deviance": null,
        "df_model": df_model,
        "df_null": classical.residual_df(n, int(constant)),
        "chi2": chi2,
        "chi2_p_value": float(joint_p_value(chi2, df_model, classical.df)),
        "dispersion": dispersion,
        "loglik": loglik,
        "aic": 2 * size - 2 * loglik,
        "bic": float(np.log(n) * size - 2 * loglik),
    }
