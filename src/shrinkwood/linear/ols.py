"""Ordinary and weighted least squares."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.design.blocks import RowBlocks, totals
from shrinkwood.design.sample import Sample
from shrinkwood.estimator.dask_predict import partitionwise
from shrinkwood.estimator.supervised import Regressor
from shrinkwood.families.gaussian import Gaussian
from shrinkwood.linear.basis import spans_constant
from shrinkwood.linear.estimate import Estimate
from shrinkwood.linear.identification import identified
from shrinkwood.linear.model import KINDS, Inferential, optional_statistics
from shrinkwood.linear.qr import factorise
from shrinkwood.linear.robust import with_errors
from shrinkwood.linear.rows import dense, row_weights
from shrinkwood.linear.summaries import ols_summary
from shrinkwood.numerics.products import root_weighted, weighted
from shrinkwood.numerics.qr import QRFactor
from shrinkwood.results.summary import Summary


class OLS(Inferential, Regressor):
    """Least squares with the inference of R's lm, car and sandwich.

    Args:
        formula: such as "wage ~ age + education"; without one, call `fit(X, y)`.
        weights: a column of precisions, R's prior weights: a row of weight 2 has half the
            variance. Survey weights want `se="hc1"`.
        se: "classical", which None means here, or "hc1" or "hc3" to allow unequal variances.
        cluster: a column whose groups may have correlated errors.
        missing: "drop" leaves incomplete rows out; "impute" fills them and adds an indicator.
        n_jobs: threads, for long tables.

    Attributes:
        coef_, intercept_: the coefficients; 0 for an aliased column.
        aliased_: the columns that others explain entirely, which get no estimate.

    >>> import shrinkwood as sw
    >>> model = sw.OLS("lpsa ~ lcavol + svi").fit(sw.datasets.load("prostate"))
    >>> model.coef_table()[["estimate", "std_error"]].round(2)
               estimate  std_error
    term
    Intercept      1.53       0.12
    lcavol         0.59       0.08
    svi            0.67       0.22
    """

    is_least_squares = True
    interval_kinds = KINDS

    @property
    def family_object(self) -> Gaussian:
        return Gaussian()

    def _solve(self, rows: RowBlocks) -> None:
        qr = factorise(rows)
        basis, effects, rss = identified(qr, rows.head.design)
        n, rank, identity = rows.n, basis.rank, np.eye(basis.rank)
        df = n - rank
        variance = rss / df if df > 0 else np.nan
        classical = Estimate(
            Gaussian(), basis, effects[:, None], identity, variance * identity, variance, df
        )
        self.se_ = self.se or "classical"
        estimate, n_clusters = with_errors(classical, rows, self.se_)

        constant = spans_constant(qr, basis)
        df_model, total = rank - constant, total_squares(qr, constant)
        with np.errstate(all="ignore"):
            # The sum of the effects keeps its digits where the model explains little.
            explained = np.sum(effects[1:] ** 2) if basis.kept[0] else total - rss
            r2 = explained / total
            f = explained / variance / df_model if df_model else np.nan
        p_value = special.fdtrc(df_model, df, f)
        if estimate is not classical and df_model:
            ones = qr.about(np.r_[0.0, basis.centre, 0.0])[:1, :-1] @ basis.whitener
            chi2, p_value = estimate.wald(ones.T[:, :constant], identity)
            f = chi2 / df_model
        self.estimate_, self.qr_, self.separated_ = estimate, qr, []
        self.statistics_ = {
            "n": n,
            "df_resid": df,
            "sigma": float(np.sqrt(variance)),
            "r2": float(r2),
            "adj_r2": float(1 - (1 - r2) * (n - constant) / df) if df > 0 else np.nan,
            "f": float(f),
            "f_p_value": float(p_value),
            "df_model": df_model,
            "rss": rss,
            **{k: float(v) for k, v in criteria(rss, rank, n, log_weights(rows)).items()},
            **optional_statistics(constant, n_clusters),
        }

    @partitionwise
    def predict_interval(
        self, new: Any, kind: str = "prediction", level: float = 0.95
    ) -> pd.DataFrame:
        """For each row: `fit`, `low`, `high`, and whether it is `outside_domain`.

        A "prediction" interval is for one new response, a "confidence" interval for its mean.
        """
        return self._intervals(new, kind, level)

    def orthonormal_rows(self, sample: Sample) -> np.ndarray:
        """The training rows in the fit's orthonormal basis, then the residual; both weighted."""
        coordinates = self.estimate_.basis.of(dense(sample))
        residuals = sample.y - coordinates @ self.estimate_.theta[:, 0]
        residuals = residuals if sample.offset is None else residuals - sample.offset
        return root_weighted(row_weights(sample), np.column_stack([coordinates, residuals]))

    def orthonormal_contrasts(self, new: Sample | None = None) -> np.ndarray:
        """The multiples of the basis's parameters that give each coefficient, or row of `new`."""
        return self._coefficient_contrasts() if new is None else self.estimate_.basis.of(dense(new))

    def summary(self) -> Summary:
        """The coefficients and the statistics of the fit, laid out as R does."""
        return ols_summary(self)


def total_squares(qr: QRFactor, constant: bool) -> np.float64:
    """The residual sum of squares of the mean or, without a constant, of zero."""
    return np.sum((qr.upper[1:] if constant else qr.about(0.0))[:, -1] ** 2)


def _log_weights(block: Sample) -> tuple[float]:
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
