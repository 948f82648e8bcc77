"""A mixed model's intervals for new rows, and its diagnostics for the training rows."""

import numpy as np
import pandas as pd

from shrinkwood.design.sample import Sample
from shrinkwood.inference.wald import critical_value
from shrinkwood.linear.prediction_bounds import Bounds
from shrinkwood.linear.rows import dense
from shrinkwood.mixed.cholesky import Factorisation, RandomMatrix
from shrinkwood.mixed.fitting import MixedFit
from shrinkwood.mixed.groupings import read_groupings
from shrinkwood.mixed.satterthwaite import Satterthwaite, satterthwaite_df
from shrinkwood.numerics.products import weighted


def bounds(fit: MixedFit, rows: Sample, eta: np.ndarray, level: float, of_response: bool) -> Bounds:
    """On the mean of each row's own group, or on one new response.

    The errors of two factors' effects are taken as uncorrelated. They mostly offset each other,
    so that errs on the wide side.
    """
    family, covariance = fit.family, fit.covariance
    parts = [group.uncertainty(rows) for group in fit.groups]
    contrasts = fit.basis.of(dense(rows)) - sum(part.loadings for part in parts)
    within = np.sum([part.seen for part in parts], axis=0)
    beyond = covariance.errors(contrasts) ** 2 + sum(part.new for part in parts)
    weights = 1.0 if rows.prior_weights is None else rows.prior_weights
    if isinstance(covariance, Satterthwaite):
        within = within + of_response * fit.sigma2 / weights
        errors = covariance.variance_errors(contrasts) + np.outer(fit.sigma2_errors, within)
        df = satterthwaite_df(within + beyond, errors + sum(part.new_errors for part in parts))
        reach = critical_value(level, df) * np.sqrt(within + beyond)
        return eta, eta - reach, eta + reach
    variance = within + beyond
    if not of_response:
        reach = critical_value(level) * np.sqrt(variance)
        return family.mean(eta), family.mean(eta - reach), family.mean(eta + reach)
    mean = family.mean(eta + variance / 2)  # that of a count is log-normal
    spread = family.variance(mean) / weights + mean**2 * np.expm1(variance)
    low, high = (family.quantile((1 + side) / 2, mean, spread, weights) for side in (-level, level))
    return family.mean(eta), low, high


def influence(fit: MixedFit, rows: Sample, eta: np.ndarray) -> pd.DataFrame:
    """As lme4's `hatvalues` and `cooks.distance`, which hold the variances fixed."""
    family, z = fit.family, RandomMatrix(read_groupings(rows, has_residual=False))
    information = family.score_and_information(rows.y, eta)[1] / fit.sigma2
    information = weighted(rows.prior_weights, information)
    products = z.cross_products(weighted(rows.counts, information))
    roots = [group.root for group in fit.groups]
    contrasts = fit.basis.of(dense(rows)) - sum(g.uncertainty(rows).loadings for g in fit.groups)
    of_effects = z.quadratic_forms(Factorisation(z, products, roots).inverse, roots)
    leverage = information * (of_effects + fit.covariance.errors(contrasts) ** 2)
    mean = family.mean(eta)
    standardised = (rows.y - mean) * np.sqrt(information / (1 - leverage)) / family.variance(mean)
    columns = {
        "fitted": mean,
        "residual": rows.y - mean,
        "std_residual": standardised,
        "leverage": leverage,
        "cooks_distance": standardised**2 * leverage / (1 - leverage) / max(1, len(fit.beta)),
    }
    return pd.DataFrame(columns, rows.labels)
