"""Generalised linear models: logit, probit, Poisson and multinomial."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.estimator.base import FamilyModel
from shrinkwood.estimator.dask_predict import partitionwise
from shrinkwood.families import by_name as families
from shrinkwood.linear import wording
from shrinkwood.linear.basis import spans_constant
from shrinkwood.linear.estimate import Estimate, row_terms
from shrinkwood.linear.identification import identified
from shrinkwood.linear.likelihood import (
    expected_information,
    is_overdispersed,
    likelihood_of,
    maximise,
    null_deviance,
    working_weights,
)
from shrinkwood.linear.model import Inferential
from shrinkwood.linear.qr import factorise
from shrinkwood.linear.robust import with_errors
from shrinkwood.linear.rows import Rows, row_weights, totals, weighted
from shrinkwood.linear.separation import COMPLETE, fewest_separating, unbounded_terms
from shrinkwood.results.summary import Summary

FAMILIES = ("logit", "probit", "poisson", "multinomial")
MAX_CLASSES = 100
_MOST_NARROWED = 300


class GLM(Inferential, FamilyModel):
    """Maximum likelihood for classes and counts, with the inference of R's glm. No penalty.

    Args:
        formula: such as "arrest ~ age + prio". An exposure goes in as "+ offset(log(years))".
        family: "logit", "probit", "poisson" or "multinomial".
        weights: a column of R's prior weights, which multiply each row's log-likelihood.
        se: "classical", "hc1" or "hc3". None means "hc1" with weights or overdispersed counts, and
            otherwise "classical". It also takes weights as relative, so that their unit is moot.
        cluster, missing, n_jobs: as for `OLS`.

    Attributes:
        coef_, intercept_: on the scale of the link, for `positive_class_`. A multinomial model
            has a row per entry of `classes_`, with zeros for `baseline_class_`.
        aliased_: the columns that others explain entirely, which get no estimate.
        separated_: the terms that predict some rows perfectly. If there are any, the model
            predicts but refuses inference.

    >>> import shrinkwood as sw
    >>> model = sw.GLM("arrest ~ age + prio", family="logit").fit(sw.datasets.load("recidivism"))
    >>> model.coef_table(exponentiate=True)["estimate"].round(2).to_dict()
    {'Intercept': 1.65, 'age': 0.93, 'prio': 1.11}
    """

    family: str = "logit"
    weights: str | None = None
    se: str | None = None
    cluster: str | None = None
    missing: str = "drop"
    n_jobs: int | None = -1

    def _check_task(self) -> None:
        if self.family == "gaussian":
            raise ShrinkwoodError("For family='gaussian', use OLS.")
        check_choice("family", self.family, FAMILIES)

    def _solve(self, rows: Rows) -> None:
        family, design, n = self.family, rows.head.design, rows.n
        if family == "multinomial" and design.has_offset:
            raise ShrinkwoodError("A multinomial model cannot use an offset. Leave offset() out.")
        if rows.head.n_classes > MAX_CLASSES:
            raise ShrinkwoodError(
                f"{design.response_name} has {rows.head.n_classes:,} classes; the limit is"
                f" {MAX_CLASSES}. Merge rare classes or, if it is a number, use OLS."
            )
        triangle = factorise(rows)
        basis = identified(triangle, design).basis
        constant = spans_constant(triangle, basis)
        likelihood = likelihood_of(family, rows)
        maximum = maximise(likelihood, basis)
        size, n_clusters, self.separated_ = maximum.theta.size, 0, []
        # Weights that are only relative act as a dispersion equal to their mean.
        is_relative = self.se is None and rows.head.prior_weights is not None
        unit = float(likelihood.total_weight / n) if is_relative else 1.0
        if maximum.flat.size:
            terms = unbounded_terms(maximum, triangle, design.term_of)
            self.separated_ = [design.term_names[term] for term in terms] or ["Intercept"]
            unknown = np.full((size, size), np.nan)
            estimate = Estimate(family, maximum.basis, maximum.theta, unknown, unknown, unit)
        else:
            bread = np.linalg.inv(expected_information(likelihood, maximum))
            estimate = Estimate(family, maximum.basis, maximum.theta, bread, unit * bread, unit)
        df_resid, df_model = (
            k * likelihood.equations for k in (n - basis.rank, basis.rank - constant)
        )
        pearson = totals(rows, _pearson, estimate)[0] / unit
        dispersion = float(pearson / df_resid) if df_resid > 0 else np.nan
        is_doubtful = is_relative or (
            family == "poisson" and is_overdispersed(dispersion, df_resid)
        )
        self._se_ = self.se or ("hc1" if is_doubtful else "classical")
        if not self.separated_:
            estimate, n_clusters = with_errors(estimate, rows, self._se_)
            if family != "multinomial":  # as in car, collinearity is judged under the fit's weights
                triangle = factorise(rows, partial(working_weights, family, 1.0, maximum))

        deviance = maximum.deviance / unit
        null = null_deviance(likelihood, len(design.names), constant) / unit
        loglik = float(likelihood.saturated / unit - deviance / 2)
        chi2 = max(null - deviance, 0.0) if df_model else np.nan
        self.estimate_, self.qr_ = estimate, triangle
        self.statistics_ = {
            "n": n,
            "df_resid": df_resid,
            "deviance": deviance,
            "null_deviance": null,
            "df_model": df_model,
            "df_null": df_resid + df_model,
            "chi2": chi2,
            "chi2_p_value": float(special.chdtrc(df_model, chi2)),
            "dispersion": dispersion,
            "loglik": loglik,
            "aic": 2 * size - 2 * loglik,
            "bic": float(np.log(n) * size - 2 * loglik),
            **wording.flags(constant, n_clusters),
        }

    def fit_final(self, sample: Sample) -> Self:
        super().fit_final(sample)
        is_small = self.estimate_.theta.size <= _MOST_NARROWED
        if len(self.separated_) > 1 and self.is_classifier() and is_small:
            weights = row_weights(sample)
            rows = self._blocks(sample.with_classes_present(), reuse=True)
            self._narrow_separation(rows, 1.0 if weights is None else weights.min())
        return self

    def _narrow_separation(self, rows: Rows, least_weight: float) -> None:
        """Shorten `separated_` by refitting, which folds and resamples have no use for."""
        if self.statistics_["deviance"] * self.estimate_.dispersion < COMPLETE * least_weight:
            names = self.design_.term_names
            terms = [names.index(name) for name in self.separated_]
            likelihood = likelihood_of(self.family, rows)
            terms = fewest_separating(likelihood, self.qr_, terms, least_weight)
            self.separated_ = [names[term] for term in terms]

    def _predict(self, sample: Sample) -> np.ndarray:
        predicted = families.predictions(self.estimate_.family, self._linear_predictor(sample))
        return predicted[:, ::-1] if self.two_classes_only and self._baseline() else predicted

    def coef_table(self, level: float = 0.95, *, exponentiate: bool = False) -> pd.DataFrame:
        """Each coefficient with its standard error, Wald test and interval; NaN where aliased.

        With `exponentiate`, the estimates and bounds are odds or rate ratios. The errors and
        tests stay on the log scale, where they hold.
        """
        table = super().coef_table(level)
        if exponentiate:
            if self.family == "probit":
                raise ShrinkwoodError(
                    "A probit coefficient is not the log of a ratio. Use marginal_effects(data),"
                    " or family='logit' for odds ratios."
                )
            bounds = ["estimate", "conf_low", "conf_high"]
            with np.errstate(over="ignore"):
                table[bounds] = np.exp(table[bounds])
        return table

    @partitionwise
    def predict_interval(
        self, new: Any, kind: str = "confidence", level: float = 0.95
    ) -> pd.DataFrame:
        """For each row: `fit`, `low`, `high`, and whether it is `outside_domain`.

        A "confidence" interval is for the mean count, or for the probability of `positive_class_`.
        A "prediction" interval is for one new count, and allows for overdispersion.
        """
        return self._intervals(new, kind, level)

    def interval_sample(
        self, sample: Sample, level: float, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self.family == "multinomial":
            raise ShrinkwoodError(
                "A multinomial model predicts several probabilities per row. For their intervals,"
                " use bootstrap(model, data, new=rows)."
            )
        if kind == "prediction" and self.is_classifier():
            raise ShrinkwoodError(
                "A class has no prediction interval. Ask for kind='confidence', which bounds its"
                " probability."
            )
        return super().interval_sample(sample, level, kind)

    def _outcome_bounds(
        self, mean: np.ndarray, variance: np.ndarray, weights: Any, level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Quantiles of the negative binomial law that has the variance of count and mean."""
        from scipy.stats import nbinom

        dispersion = np.fmax(self.statistics_["dispersion"], 1.0)
        robust = self._is_robust()
        # A row of weight w is the average of w counts.
        weights = weights / self.estimate_.dispersion
        total = mean * weights
        excess = np.maximum(dispersion - 1 + total * variance * (1 if robust else dispersion), 1e-9)
        low, high = (
            nbinom.ppf(tail, total / excess, 1 / (1 + excess)) / weights
            for tail in ((1 - level) / 2, (1 + level) / 2)
        )
        return low, high

    def summary(self) -> Summary:
        """The coefficients and the statistics of the fit, laid out as R does."""
        return wording.glm_summary(self)


def _pearson(estimate: Estimate, block: Sample) -> tuple[float]:
    terms, weights = row_terms(estimate, block), row_weights(block)
    if estimate.family == "poisson":
        squares = terms.score[:, 0] ** 2 / np.maximum(terms.information, 1e-300)
        return (weighted(block.counts, squares).sum(),)
    # For classes, the sum over them of (y - p)² / p is the odds against the one observed.
    surprise = families.deviance(estimate.family, block.y, terms.eta) / 2
    return (weighted(weights, np.expm1(np.minimum(surprise, 600))).sum(),)
