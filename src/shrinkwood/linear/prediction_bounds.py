"""Intervals of a linear fit for new rows: on a mean, or on one new response."""

import numpy as np

from shrinkwood.design.blocks import Blocks
from shrinkwood.design.sample import Sample
from shrinkwood.inference.wald import critical_value
from shrinkwood.linear.fit import LinearFit, linear_predictor
from shrinkwood.linear.fixed_effects.effects import FixedEffects
from shrinkwood.linear.rows import dense

Bounds = tuple[np.ndarray, np.ndarray, np.ndarray]


def mean_bounds(fit: LinearFit, rows: Sample, level: float, n_jobs: int | None) -> Bounds:
    """The mean, and the ends of its interval."""
    eta, half_width = _by_block(fit, rows, level, n_jobs)
    ends = fit.family.mean(eta - half_width), fit.family.mean(eta + half_width)
    return fit.family.mean(eta), np.minimum(*ends), np.maximum(*ends)  # a link may be decreasing


def eta_and_variances(
    fit: LinearFit, rows: Sample, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    eta, errors = _by_block(fit, rows, None, n_jobs)
    return eta, errors**2


def absorbed_eta_variances(
    fit: LinearFit, effects: FixedEffects, rows: Sample, dispersion: float
) -> np.ndarray:
    """A row of weight 1 has `dispersion` times its family's variance."""
    z = fit.basis.of(dense(rows) - effects.explained(rows))
    return fit.covariance.errors(z) ** 2 + dispersion * effects.variance(rows)


def response_bounds(
    fit: LinearFit,
    rows: Sample,
    eta: np.ndarray,
    variances: np.ndarray,
    level: float,
    pearson: float,
) -> Bounds:
    """They allow for the response's own variance, and for the `variances` of its `eta`.

    `pearson` is the dispersion of counts.
    """
    family, mean = fit.family, fit.family.mean(eta)
    weights = (1.0 if rows.prior_weights is None else rows.prior_weights) / fit.weight_unit
    of_response, of_mean = (
        family.variance(mean) / weights,
        family.link.inverse_derivative(eta) ** 2 * variances,
    )
    if family.estimates_dispersion:
        widening = critical_value(level, fit.covariance.df) / critical_value(level)
        variance = (fit.dispersion * of_response + of_mean) * widening**2
    else:  # robust errors already allow for overdispersion
        excess = np.fmax(pearson, 1.0)
        variance = excess * of_response + of_mean * (excess if fit.covariance.is_classical else 1)
    low, high = (
        family.quantile((1 + side) / 2, mean, variance, weights) for side in (-level, level)
    )
    return mean, low, high


def _by_block(fit: LinearFit, rows: Sample, level: float | None, n_jobs: int | None) -> np.ndarray:
    return np.concatenate(Blocks(rows, n_jobs).map(_eta_and_width, fit, level), axis=1)


def _eta_and_width(fit: LinearFit, level: float | None, block: Sample) -> np.ndarray:
    """`eta`, with its interval's half-width or, without a level, its standard error."""
    z = fit.basis.of(dense(block))
    eta = linear_predictor(fit.family, z, fit.theta, block.offset)
    if level is None:
        return np.stack([eta, fit.covariance.errors(z)])
    errors, df = fit.covariance.test_errors(z)
    return np.stack([eta, critical_value(level, df) * errors])
