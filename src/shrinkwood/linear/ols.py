"""Ordinary and weighted least squares."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.design.blocks import RowBlocks, totals
from shrinkwood.design.frames.table import as_frame
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.conformal_mixin import INTERVAL_KINDS
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Regressor
from shrinkwood.families.gaussian import Gaussian
from shrinkwood.inference.anderson_rubin import AndersonRubin
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.estimates import Estimates, WeaklyInstrumented
from shrinkwood.inference.model import SerialEstimator
from shrinkwood.inference.wild import WildRows
from shrinkwood.language import _, deferred
from shrinkwood.linear.basis import Basis, spans_constant
from shrinkwood.linear.fit import LinearFit
from shrinkwood.linear.fixed_effects.effects import FixedEffects
from shrinkwood.linear.fixed_effects.scores import Regressors
from shrinkwood.linear.fixed_effects.staggered import staggered_columns
from shrinkwood.linear.fixed_effects.within import Within
from shrinkwood.linear.identification import identified
from shrinkwood.linear.instruments import TwoStages
from shrinkwood.linear.likelihood import likelihood_of
from shrinkwood.linear.qr import factorise
from shrinkwood.linear.regression import Regression, RegressionProtocol, Submodels, uncentred
from shrinkwood.linear.rows import dense
from shrinkwood.linear.scores import BlockScores
from shrinkwood.linear.summaries import instrument_lines, least_squares_lines
from shrinkwood.linear.wild import wild_rows
from shrinkwood.numerics.products import root_weighted, weighted
from shrinkwood.numerics.qr import QRFactor
from shrinkwood.results.notes import Note
from shrinkwood.results.summary import Summary


class OLS(Regression, SerialEstimator, Regressor):
    """Least squares with the inference of R's lm, car and sandwich.

    Args:
        formula: such as "wage ~ age + education"; without one, call `fit(X, y)`. Fixed effects and
            instruments follow bars: "y ~ x | firm + year", "y ~ x | d ~ z", "y ~ x | firm | d ~ z".
        weights: a column of sampling weights or, if `se` is given, of precisions: R's prior
            weights, under which a row of weight 2 has half the variance.
        se: "classical"; "hc1" or "hc3" to allow unequal variances; "hac" for serial correlation.
            None means "hac" with `time`, clustered on the unit under fixed effects, "hc1" with
            weights, and otherwise "classical".
        cluster: a column whose groups may have correlated errors, "a:b" for the pairs of two
            columns' values, or a list of such ways.
        time: the column that orders one series, for its errors and for `lag` and `diff`.
        lags: those of "hac", which is Newey and West's or, with `panel`, Driscoll and Kraay's.
            None takes 1.3 times the root of the periods, with fixed-b critical values.
        panel: the columns (unit, time) that `lag` and `diff` follow.
        survey: a `Survey`, in the place of `weights`, `se` and `cluster`.
        missing: "drop" leaves incomplete rows out; "impute" fills them and adds an indicator.
        n_jobs: threads, for long tables.

    Attributes:
        coef_, intercept_: the coefficients; 0 for an aliased column.
        aliased_: the columns that others explain entirely, which get no estimate.
        first_stage_: with instruments, each instrumented term's `f`, `df`, `p_value` and `is_weak`.
        anderson_rubin_: if one term is weakly instrumented, its `confidence_set(level)`.

    >>> import shrinkwood as sw
    >>> model = sw.OLS("lpsa ~ lcavol + svi").fit(sw.datasets.load("prostate"))
    >>> model.coef_table()[["estimate", "std_error"]].round(2)
               estimate  std_error
    term
    Intercept      1.53       0.12
    lcavol         0.59       0.08
    svi            0.67       0.22
    """

    first_stage_: pd.DataFrame = fitted(optional=True)
    anderson_rubin_: AndersonRubin = fitted(optional=True)
    _staggered_: list[str] = fitted(optional=True)

    @property
    def protocol(self) -> "OLSProtocol":
        return OLSProtocol(self)

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(
            takes_instruments=True,
            is_least_squares=not self.__sklearn_is_fitted__() or self._is_plain,
        )

    @property
    def _interval_kinds(self) -> tuple[str, ...]:
        is_limited = self.__sklearn_is_fitted__() and (self._effects or self.weakly_instrumented)
        return INTERVAL_KINDS[:1] if is_limited else INTERVAL_KINDS

    @property
    def weakly_instrumented(self) -> list[str]:
        """The terms whose first-stage F, plain or conditional, is too low for Wald's test."""
        self._check_fitted()
        stages = vars(self).get("first_stage_")
        return [] if stages is None else list(stages.index[stages["is_weak"]])

    @property
    def _family_object(self) -> Gaussian:
        return Gaussian()

    def _fit_final(self, sample: Sample) -> Self:
        super()._fit_final(sample)
        if staggered := [name for name in staggered_columns(sample) if name not in self.aliased_]:
            self._staggered_ = staggered
        return self

    def _solve(self, rows: RowBlocks) -> None:
        qr = factorise(rows)
        basis, effects, rss = identified(qr, rows.head.design, rows.head.design.intercept)
        n, rank, identity = rows.n, basis.rank, np.eye(basis.rank)
        df = n - rank
        variance = rss / df if df > 0 else np.nan
        classical = Covariance(matrix=variance * identity, df=df)
        fit = LinearFit(Gaussian(), basis, effects[:, None], identity, classical, variance)
        scores = BlockScores.of(fit, rows, variance)
        fit = replace(fit, covariance=self._covariance_estimator(scores)(scores))

        constant = spans_constant(qr, basis)
        df_model, total = rank - constant, total_squares(qr, constant)
        with np.errstate(all="ignore"):
            # The sum of the effects keeps its digits where the model explains little.
            explained = np.sum(effects[1:] ** 2) if basis.kept[0] else total - rss
            r2 = explained / total
            f = explained / variance / df_model if df_model else np.nan
        p_value = special.fdtrc(df_model, df, f)
        if not fit.covariance.is_classical and df_model:
            chi2, p_value = fit.wald(_ones(qr, basis)[:, :constant], identity)
            f = chi2 / df_model
        self.estimate_, self.qr_, self.separated_ = fit, qr, []
        test = f, p_value, df_model
        statistics = _statistics(n, rank, constant, rss, r2, log_weights(rows), test)
        statistics["response_mean"] = _response_mean(rows, qr)
        self._record_statistics(statistics | uncentred(constant))

    def _solve_within(self, sample: Sample) -> None:
        within, design = Within(sample, self.n_jobs), sample.design
        response = within.columns[-1]
        mean = np.average(response, weights=within.weights)
        total = weighted(within.weights, response - mean) @ (response - mean)
        in_response = within.sweep(within.weights)
        within.stop_sweeping()
        stages = TwoStages(within) if design.formula.instruments else None
        qr = stages.qr if stages else within.design_qr
        solution = stages.solution if stages else identified(qr, design, False)
        basis, multiples = solution.basis, within.multiples(solution.basis)
        residual = within.raw(-1) - multiples @ solution.effects
        regressors = Regressors(within, stages.fitted if stages else multiples, within.weights)
        fit, scores = regressors.of_residual(solution.effects, residual, basis)
        estimator = self._covariance_estimator(scores)
        fit = replace(fit, covariance=estimator(scores))
        self.estimate_, self.qr_, self.separated_ = fit, qr, []

        rss, extra_statistics = float(np.sum((within.qr.upper @ residual) ** 2)), within.dropped()
        constant, ones = True, np.empty((basis.rank, 0))
        with np.errstate(all="ignore"):
            if within.factors is None:
                constant = spans_constant(qr, basis)
                total, ones = total_squares(qr, constant), _ones(qr, basis)[:, :constant]
            else:
                slopes = solution.coefficients()[1:]
                values = in_response - slopes @ within.slopes
                self.effects_ = FixedEffects.of(within, Gaussian(), slopes, values, within.weights)
                extra_statistics["r2_within"] = float(1 - rss / total_squares(qr, False))
            r2 = 1 - rss / total
        df_model = basis.rank - ones.shape[1]
        chi2, p_value = fit.wald(ones, np.eye(basis.rank)) if df_model else (np.nan, np.nan)
        logs = 0.0 if within.prior_weights is None else _log_weights(within)[0]
        if stages:
            self.first_stage_, tests, weak = stages.diagnostics(estimator)
            extra_statistics, logs = (
                extra_statistics | tests,
                np.nan,
            )  # two stages maximise no likelihood
            if weak:
                self.anderson_rubin_ = weak
        test, rank = (chi2 / max(df_model, 1), p_value, df_model), basis.rank + within.n_absorbed
        statistics = _statistics(within.n, rank, constant, rss, r2, logs, test)
        if sample.offset is not None:
            mean += np.average(within.of_kept(sample.offset), weights=within.weights)
        statistics["response_mean"] = float(mean)
        self._record_statistics(statistics | extra_statistics | uncentred(constant))

    def _qualified(self, estimates: Estimates) -> Estimates:
        """A multiple of a weakly instrumented coefficient gets Anderson and Rubin's test."""
        contrasts, test = self.estimate_.basis.to_coefficients(), vars(self).get("anderson_rubin_")
        weak = [
            WeaklyInstrumented(contrasts[1 + self.design_.names.index(name)], test)
            for name in self.weakly_instrumented
        ]
        return replace(super()._qualified(estimates), weak=weak)

    def _caveats(self) -> Iterator[Note]:
        yield from super()._caveats()
        if self.statistics_["df_resid"] > 0 and self.statistics_["r2"] > 1 - 1e-14:
            yield Note(
                deferred(
                    "The fit is essentially perfect, so its errors and tests reflect rounding."
                )
            )
        if "_staggered_" in vars(self):
            message = deferred(
                "The start of {terms} is staggered: it comes at different dates. Unit and time"
                " effects then use units that are already treated as controls, which can bias the"
                " estimate, even in sign (Goodman-Bacon 2021). Use DiD."
            )
            yield Note(message, self._staggered_)
        if "anderson_rubin_" in vars(self):
            message = deferred(
                "The instruments are weak: the usual 5% test could reject a true value over 10% of"
                " the time. So the p-value and interval of {term} are Anderson and Rubin's. Its"
                " standard error, and the other tests, may mislead."
            )
            yield Note(message, term=self.first_stage_.index[0])
            yield self.anderson_rubin_.set_in_words()
        elif self.weakly_instrumented:
            message = deferred(
                "The instruments are weak for {terms}. With several instrumented terms no test"
                " holds then, so there is no p-value or interval, and the others may mislead."
            )
            yield Note(message, self.weakly_instrumented)

    def _wild_rows(self, data: Any) -> WildRows:
        is_served = self.formula and not self.design_.formula.instruments
        if not is_served or len(self.cluster_columns) != 1 or self.protocol.had_uneven_counts:
            return super()._wild_rows(data)
        sample = self._read_training(data) if as_frame(data) is not None else None
        if sample is None or not self.protocol.matches_training_data(sample):
            raise ShrinkwoodError("wild takes the table that the model was fitted on.")
        clusters = self._default_cluster(sample) if sample.cluster is None else sample.cluster
        return wild_rows(self.estimate_, sample, np.asarray(clusters), self.n_jobs)

    def _method(self) -> str:
        return _("2SLS") if self.design_.formula.instruments else _("OLS")

    def _submodels(self, sample: Sample) -> Submodels:
        theta = self.estimate_.theta

        def rss(mask: np.ndarray, basis: Basis, span: np.ndarray) -> float:
            return self.statistics_["rss"] + np.sum((theta - span @ (span.T @ theta)) ** 2)

        return Submodels(rss, lambda: self.qr_)

    def _interval_sample(
        self, sample: Sample, level: float, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if kind == "confidence" and self.weakly_instrumented:
            raise ShrinkwoodError(
                "The instruments are weak, so a confidence interval for a mean would not hold."
                " summary() says what does."
            )
        return super()._interval_sample(sample, level, kind)

    def _orthonormal_rows(self, sample: Sample) -> np.ndarray:
        """The training rows in the fit's orthonormal basis, then the residual; both weighted."""
        coordinates = self.estimate_.basis.of(dense(sample))
        residuals = sample.y - coordinates @ self.estimate_.theta[:, 0]
        residuals = residuals if sample.offset is None else residuals - sample.offset
        return root_weighted(sample.row_weights, np.column_stack([coordinates, residuals]))

    def _orthonormal_contrasts(self, new: Sample | None = None) -> np.ndarray:
        """The multiples of the basis's parameters that give each coefficient, or row of `new`."""
        return self._coefficient_contrasts() if new is None else self.estimate_.basis.of(dense(new))

    def summary(self) -> Summary:
        """The coefficients and the statistics of the fit, laid out as R does."""
        stats, covariance = self.fit_stats(), self._covariance
        about_fit = "\n".join(least_squares_lines(stats, covariance))
        if not self.design_.formula.instruments:
            return self._summary(self._family_object.title, [], about_fit)
        instruments = "\n".join(instrument_lines(self.first_stage_, stats, covariance))
        return self._summary(_("Two-stage least squares"), [], about_fit, instruments)


class OLSProtocol(RegressionProtocol[OLS]):
    def orthonormal_rows(self, sample: Sample) -> np.ndarray:
        return self._model._orthonormal_rows(sample)

    def orthonormal_contrasts(self, new: Sample | None = None) -> np.ndarray:
        return self._model._orthonormal_contrasts(new)


def _ones(qr: QRFactor, basis: Basis) -> np.ndarray:
    """The constant's direction among the coordinates, as a column."""
    return (qr.about(np.r_[0.0, basis.centre, 0.0])[:1, :-1] @ basis.whitener).T


def _statistics(
    n: float,
    rank: int,
    constant: bool,
    rss: float,
    r2: float,
    sum_log_weights: float,
    test: tuple[float, float, int],
) -> dict[str, float]:
    """`rank` counts absorbed effects. `test` is the slopes' F, its p-value and their count."""
    df = n - rank
    return {
        "n": n,
        "df_resid": df,
        "sigma": float(np.sqrt(rss / df)) if df > 0 else np.nan,
        "r2": float(r2),
        "adj_r2": float(1 - (1 - r2) * (n - constant) / df) if df > 0 else np.nan,
        "f": float(test[0]),
        "f_p_value": float(test[1]),
        "df_model": test[2],
        "rss": rss,
        **{name: float(value) for name, value in criteria(rss, rank, n, sum_log_weights).items()},
    }


def total_squares(qr: QRFactor, constant: bool) -> np.float64:
    """The residual sum of squares of the mean or, without a constant, of zero."""
    return np.sum((qr.upper[1:] if constant else qr.about(0.0))[:, -1] ** 2)


def _response_mean(rows: RowBlocks, qr: QRFactor) -> float:
    """The factor holds that of the response less any offset, which spares a pass over the rows."""
    if rows.head.offset is not None:
        return float(likelihood_of(Gaussian(), rows).mean)
    return float(qr.centre[-1] + qr.upper[0, -1] / qr.upper[0, 0])


def _log_weights(block: Sample | Within) -> tuple[float]:
    return (weighted(block.counts, np.log(np.asarray(block.prior_weights))).sum(),)


def log_weights(rows: RowBlocks) -> float:
    """The sum of the logs of the prior weights, which the likelihood counts."""
    return 0.0 if rows.head.prior_weights is None else float(totals(rows, _log_weights)[0])


def criteria(rss: Any, rank: Any, n: float, sum_log_weights: float) -> dict[str, Any]:
    """The Gaussian log-likelihood, AIC and BIC. As in R, sigma counts as a parameter."""
    with np.errstate(divide="ignore"):
        loglik = (sum_log_weights - n * (np.log(2 * np.pi * rss / n) + 1)) / 2
    return {
        "loglik": loglik,
        "aic": 2 * (rank + 1) - 2 * loglik,
        "bic": np.log(n) * (rank + 1) - 2 * loglik,
    }
