"""Generalised linear models, for any family but least squares."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Self

import numpy as np
import pandas as pd

from shrinkwood.design.blocks import RowBlocks, totals
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.conformal_mixin import INTERVAL_KINDS
from shrinkwood.estimator.sums import Sum, linear_sum
from shrinkwood.families.binomial import trials_of
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.model import SerialEstimator
from shrinkwood.inference.scores import Scores
from shrinkwood.inference.summary import positive_class_sentence
from shrinkwood.inference.wald import joint_p_value
from shrinkwood.language import _, deferred, number
from shrinkwood.linear.basis import Basis, spans_constant
from shrinkwood.linear.fit import LinearFit
from shrinkwood.linear.fixed_effects.counts import maximise_absorbing, without_separated_zeros
from shrinkwood.linear.fixed_effects.effects import FixedEffects
from shrinkwood.linear.fixed_effects.scores import Regressors
from shrinkwood.linear.fixed_effects.within import Within
from shrinkwood.linear.identification import identified
from shrinkwood.linear.likelihood import (
    Likelihood,
    Maximum,
    inverse_information,
    likelihood_of,
    log_likelihood,
    maximise,
    maximise_jointly,
    newton,
    null_basis,
    total_of,
    working_weights,
)
from shrinkwood.linear.matched.model import ConditionalLogit
from shrinkwood.linear.model import check_has_ratios
from shrinkwood.linear.ordered import proportional_odds
from shrinkwood.linear.qr import factorise
from shrinkwood.linear.regression import Submodels, uncentred
from shrinkwood.linear.scores import BlockScores
from shrinkwood.linear.separation import COMPLETE, fewest_separating, unbounded_terms
from shrinkwood.linear.summaries import cutpoint_lines, deviance_lines, dispersion_lines
from shrinkwood.numerics.products import weighted
from shrinkwood.numerics.qr import QRFactor
from shrinkwood.results.notes import Note
from shrinkwood.results.summary import Summary

MAX_CLASSES = 100
_MOST_NARROWED = 300


class GLM(ConditionalLogit, SerialEstimator):
    """Maximum likelihood for classes, counts and amounts, with the inference of R's glm.

    Args:
        formula: such as "arrest ~ age + prio". An exposure goes in as "+ offset(log(years))".
            A Poisson model absorbs the fixed effects that follow a bar: "y ~ x | firm + year".
            In a logit, "case ~ x | set" is the exact conditional likelihood of R's clogit.
        family: "logit" (or "binomial") and "probit", for two classes, for "cbind(successes,
            failures) ~" or for a share; "poisson" or "negbin" for counts; "gamma" for positive
            amounts; "ordinal" or "multinomial" for several classes.
        weights: a column of sampling weights, whose unit is moot. If `se` is given, they are R's
            prior weights, which multiply each row's log-likelihood. Beside a share, whole weights
            are its numbers of trials.
        se: as for `OLS`. None also means "hc1" with overdispersion, for shares with no number of
            trials, and for a Poisson response that is not a count.
        cluster, time, panel, lags, survey, missing, n_jobs: as for `OLS`, whose defaults apply too.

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
    def _capabilities(self) -> Capabilities:
        family = self._tagged_family
        return super()._capabilities._replace(
            absorbs=family.absorbs_effects or family.conditions_on_sets
        )

    @property
    def _interval_kinds(self) -> tuple[str, ...]:
        if self._response_task == "proportion":
            return INTERVAL_KINDS if self._has_held_out_errors else ("confidence",)
        if not self._is_classifier():
            return (
                INTERVAL_KINDS[:1]
                if self.__sklearn_is_fitted__() and self._effects
                else INTERVAL_KINDS
            )
        return ("confidence",) if self._capabilities.two_classes_only else ()

    def _check_task(self) -> None:
        if self._family_object.is_least_squares:
            raise ShrinkwoodError("For family={family!r}, use OLS.", family=self.family)
        if self._family_object.task == "survival":
            raise ShrinkwoodError("For family={family!r}, use Cox.", family=self.family)

    def _check_rows(self, head: Sample) -> None:
        if head.design.has_offset and not self._family_object.takes_offset:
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
        likelihood, qr = likelihood_of(self._family_object, rows), factorise(rows)
        basis = identified(qr, design, design.intercept).basis
        constant = spans_constant(qr, basis)
        likelihood, maximum = maximise_jointly(likelihood, basis)
        family = likelihood.family
        self.separated_ = self._separating(maximum, qr)

        bread = np.full((maximum.theta.size,) * 2, np.nan)
        if not self.separated_:
            bread = inverse_information(likelihood, maximum)
        fit = LinearFit(family, maximum.basis, maximum.theta, bread, Covariance(matrix=bread))
        df_resid, unit = fit.residual_df(n, basis.rank), self._weight_unit(likelihood)
        dispersion = np.nan
        if df_resid > 0 and family.sums_over_rows and not family.is_ordered:
            dispersion = float(total_of(likelihood, maximum, family.pearson) / unit / df_resid)
        scale, df = (dispersion, df_resid) if family.estimates_dispersion else (unit, None)
        fit = replace(fit, covariance=Covariance(matrix=scale * bread, df=df), dispersion=scale)
        self.estimate_, self.qr_ = fit, qr
        if not self.separated_:
            scores = BlockScores.of(fit, rows, float(np.nan_to_num(dispersion, nan=1.0)) * unit)
            self._estimate_covariance(scores, rows, dispersion, df_resid)
            # As in car, collinearity is judged under the fit's weights.
            if family.sums_over_rows and not family.per_class:
                self.qr_ = factorise(rows, partial(working_weights, family, 1.0, maximum))
        statistics = {
            "n": n,
            "df_resid": df_resid,
            **_deviance_statistics(likelihood, maximum, fit, constant, dispersion),
            **uncentred(constant),
            **family.parameters,
        }
        if trials_of(rows.head) is not None:
            statistics["n_trials"] = _count_trials(rows)
        self._record_statistics(statistics | self._slopes_test(constant))

    def _estimate_covariance(
        self, scores: Scores, rows: RowBlocks, dispersion: float, df_resid: float
    ) -> None:
        robust_reason = self._family_object.variance_violation(rows, dispersion, df_resid)
        covariance = self._covariance_estimator(scores, robust_reason)(scores)
        self.estimate_ = replace(self.estimate_, covariance=covariance)

    def _slopes_test(self, has_constant: bool) -> dict[str, float]:
        """Wald's test of all slopes, where robust errors void the likelihood ratio."""
        fit, basis = self.estimate_, self.estimate_.basis
        if fit.covariance.is_classical:
            return {}
        ones = np.empty((basis.rank, 0))
        if has_constant and self._effects is None:  # dummies may make it up
            upper = self.qr_.about(np.r_[0.0, basis.centre, 0.0])[:, :-1]
            ones = np.linalg.lstsq(upper @ basis.whitener, upper[:, :1])[0]
        if not (count := fit.n_parameters(basis.rank) - fit.n_parameters(ones.shape[1])):
            return {}
        chi2, p_value = fit.wald(ones, np.eye(basis.rank))
        return {"wald_chi2": chi2, "wald_df": count, "wald_p_value": p_value}

    def _family_parameters(self) -> Mapping[str, float]:
        return self.estimate_.family.parameters if "estimate_" in vars(self) else {}

    def _separating(self, maximum: Maximum, qr: QRFactor) -> list[str]:
        if not maximum.flat.size:
            return []
        terms = unbounded_terms(
            maximum.basis, maximum.theta, maximum.flat, qr, self.design_.term_of
        )
        return [self.design_.term_names[term] for term in terms] or ["Intercept"]

    def _weight_unit(self, likelihood: Likelihood) -> float:
        """The mean of sampling weights, unless a dispersion that is estimated takes it up."""
        rows = likelihood.rows
        if self.weight_kind_ != "sampling" or likelihood.family.estimates_dispersion:
            return 1.0
        has_trials = trials_of(rows.head) is not None
        return float(likelihood.total_weight / (_count_trials(rows) if has_trials else rows.n))

    def _fit_sample(self, sample: Sample) -> Self:
        if sample.design.formula.absorbed and not self._capabilities.absorbs:
            raise ShrinkwoodError(
                "family={family!r} cannot absorb fixed effects. Use family='poisson', OLS, or"
                " family='logit' for the conditional logit of matched sets. Only a factor with"
                " many rows in each level can go before the bar: y ~ x + C(region).",
                family=self.family,
            )
        return super()._fit_sample(sample)

    def _solve_within(self, sample: Sample) -> None:
        family = self._family_object
        within, optimum = without_separated_zeros(sample, family, self.n_jobs)
        maximum, effects, eta, information, first_qr, _is_separated = optimum
        del optimum
        within.stop_sweeping()
        likelihood, n, self.n_rows_ = (
            likelihood_of(family, within.blocks()),
            within.n,
            within.all_rows.n,
        )
        basis, unit = maximum.basis, self._weight_unit(likelihood)
        self.separated_ = self._separating(maximum, first_qr)
        df_resid = n - basis.rank - within.n_absorbed
        y = within.of_kept(within.all_rows.y)
        pearson = weighted(within.weights, family.pearson(y, eta)).sum()
        residuals = family.score_and_information(y, eta)[0]
        del y, eta  # the errors need the room
        dispersion = float(pearson / unit / df_resid) if df_resid > 0 else np.nan

        bread = maximum.information
        factor = unit * (n - 1) / df_resid if df_resid > 0 else np.nan  # as in fixest
        fit = LinearFit(
            family, basis, maximum.theta, bread, Covariance(matrix=factor * bread), unit
        )
        self.estimate_, self.qr_ = fit, within.qr
        if not self.separated_:
            regressors = Regressors(within, within.multiples(basis), information)
            scores = regressors.scores(fit, residuals, dispersion * unit)
            self._estimate_covariance(scores, likelihood.rows, dispersion, df_resid)
        slopes = fit.coefficients()[1:, 0]
        self.effects_ = FixedEffects.of(within, family, slopes, effects, information)
        statistics = {
            "n": n,
            "df_resid": df_resid,
            **_deviance_statistics(likelihood, maximum, fit, True, dispersion, within.n_absorbed),
            **within.dropped(),
            "n_separated": sample.n_repeated - within.all_rows.n_repeated,
        }
        self._record_statistics(statistics | self._slopes_test(True))

    def _submodels(self, sample: Sample) -> Submodels:
        if self._is_conditional:
            return self._conditional_submodels(sample)
        family, unit = self.estimate_.family, self.estimate_.weight_unit
        rows = cache(lambda: self._blocks(sample.with_classes_present(), reuse=True))
        likelihood = cache(lambda: likelihood_of(family, rows()))

        def deviance(mask: np.ndarray, basis: Basis, span: np.ndarray) -> float:
            if self._effects is None:
                return maximise(likelihood(), basis).deviance / unit
            within = Within(sample, self.n_jobs)
            return maximise_absorbing(within, family, mask).maximum.deviance / unit

        return Submodels(deviance, lambda: self.qr_ if self._effects else factorise(rows()))

    def _as_sum(self) -> Sum | None:
        family, terms = self.estimate_.family, self._linear_predictor
        return linear_sum(self, family, terms=terms, coefficients=self.coef_, reads=self._reads())

    def _fit_final(self, sample: Sample) -> Self:
        super()._fit_final(sample)
        is_small = self.estimate_.theta.size <= _MOST_NARROWED
        if len(self.separated_) > 1 and self._is_classifier() and is_small and self._is_plain:
            weights = sample.row_weights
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
        return (
            predicted[:, ::-1]
            if self._capabilities.two_classes_only and self._baseline()
            else predicted
        )

    def coef_table(self, level: float = 0.95, *, exponentiate: bool = False) -> pd.DataFrame:
        """Each coefficient with its standard error, Wald test and interval; NaN where aliased.

        With `exponentiate`, the estimates and bounds are odds or rate ratios. Standard errors
        and tests stay on the log scale, where they hold.
        """
        if exponentiate:
            check_has_ratios(self._family_object, self.family)
        return self._coefficients().table(level, exponentiate=exponentiate)

    def _interval_sample(
        self, sample: Sample, level: float, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self._family_object.per_class:
            raise ShrinkwoodError(
                "With family={family!r}, each row has several probabilities. For their intervals,"
                " use bootstrap(model, data, new=rows).",
                family=self.family,
            )
        if kind == "prediction" and self._is_classifier():
            raise ShrinkwoodError(
                "A class has no prediction interval. Ask for kind='confidence', which bounds its"
                " probability."
            )
        if kind not in self._interval_kinds and self._response_task == "proportion":
            raise ShrinkwoodError(
                "How much a new share varies depends on its number of trials. Ask for"
                " kind='confidence', which bounds the probability of a success."
            )
        return super()._interval_sample(sample, level, kind)

    def summary(self) -> Summary:
        """The coefficients and the statistics of the fit, laid out as R does."""
        stats, family = self.fit_stats(), self._checked_fit().family
        if self._is_conditional:
            return self._conditional_summary([*self._about_response()])
        lines = [*deviance_lines(stats, family, self._covariance)]
        if self.weight_kind_ == "sampling" and not family.estimates_dispersion:
            lines.append(_("These figures take the weights as relative, with a mean of 1."))
        if self._has_nominal_variance:
            lines += dispersion_lines(stats, family, self._covariance)
        cutpoints = cutpoint_lines(self.cutpoint_table()) if family.is_ordered else ()
        opening = [*self._about_response()]
        return self._summary(family.title, opening, "\n".join(cutpoints), "\n".join(lines))

    @property
    def _has_nominal_variance(self) -> bool:
        """A share of no known number of trials has none, and nor has an amount."""
        is_bare_share = self._response_task == "proportion" and "n_trials" not in self.statistics_
        return not is_bare_share and self._covariance.reason != "not_counts"

    def _about_response(self) -> Iterator[str]:
        response, family = self.design_.response_name, self.estimate_.family
        if family.is_ordered:
            yield _(
                "Classes of {response}: {ranked}. A positive estimate favours the higher ones.",
                response=response,
                ranked=" < ".join(map(str, self.classes_[self.class_order_])),
            )
        elif "n_trials" in self.statistics_:
            count = number(self.statistics_["n_trials"])
            yield _("Each row is a share of successes, in {count} trials.", count=count)
        elif family.per_class:
            yield _(
                "Each class of {response} is set against {baseline_class!r}.",
                response=response,
                baseline_class=str(self.baseline_class_),
            )
        elif family.two_classes:
            yield positive_class_sentence(response, self.positive_class_)

    def _caveats(self) -> Iterator[Note]:
        yield from super()._caveats()
        dispersion, df_resid = self.statistics_.get("dispersion", 1.0), self.statistics_["df_resid"]
        is_overdispersed = self.estimate_.family.is_overdispersed(dispersion, df_resid)
        if is_overdispersed and self._covariance.is_classical and self._has_nominal_variance:
            message = deferred(
                "There is overdispersion: the response spreads {factor:.1f} times wider than these"
                " errors assume. Use se='hc1'."
            )
            yield Note(message, factor=np.sqrt(dispersion))


def _trials_in(block: Sample) -> tuple[float]:
    trials = trials_of(block)
    return (0.0 if trials is None else weighted(block.counts, trials).sum(),)


def _count_trials(rows: RowBlocks) -> float:
    return float(totals(rows, _trials_in)[0])


def _deviance_statistics(
    likelihood: Likelihood,
    maximum: Maximum,
    fit: LinearFit,
    constant: bool,
    dispersion: float,
    n_absorbed: int = 0,
) -> dict[str, float]:
    """The fit against the null model, and its criteria."""
    family, n, unit = likelihood.family, likelihood.rows.n, fit.weight_unit
    n_coefficients = fit.n_parameters(maximum.basis.rank) + n_absorbed
    df_model = n_coefficients - fit.n_parameters(int(constant))
    deviance = maximum.deviance / unit
    without = null_basis(likelihood, len(maximum.basis.centre), constant)
    null = newton(likelihood, without).deviance / unit
    loglik = float(log_likelihood(likelihood, maximum.deviance) / unit)
    gain = null - deviance
    if family.parameters:  # the null model has parameters of its own, and so another deviance
        refitted, optimum = maximise_jointly(likelihood, without)
        gain = 2 * (loglik - log_likelihood(refitted, optimum.deviance) / unit)
    chi2 = max(gain, 0.0) if df_model else np.nan
    if family.estimates_dispersion:
        chi2 = chi2 / dispersion if dispersion else np.nan
    size = n_coefficients + len(family.parameters) + family.estimates_dispersion
    of_response = {} if family.per_class else {"response_mean": float(likelihood.mean)}
    if not family.estimates_dispersion and loglik < 0 <= gain:
        of_response["pseudo_r2"] = gain / (gain - 2 * loglik)  # McFadden's
    return {
        "deviance": deviance,
        "null_deviance": null,
        "df_model": df_model,
        "df_null": fit.residual_df(n, int(constant)),
        "chi2": chi2,
        "chi2_p_value": float(joint_p_value(chi2, df_model, fit.covariance.df)),
        "dispersion": dispersion,
        "loglik": loglik,
        "aic": 2 * size - 2 * loglik,
        "bic": float(np.log(n) * size - 2 * loglik),
        **of_response,
    }
