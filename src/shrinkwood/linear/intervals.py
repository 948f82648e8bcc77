"""Intervals of `OLS` and `GLM` for new rows: on a mean, or on one new response."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkwood.design.blocks import Blocks
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.wald import critical_value
from shrinkwood.linear.estimate import Estimate, linear_predictor
from shrinkwood.linear.rows import dense

if TYPE_CHECKING:
    from shrinkwood.linear.model import Inferential


def weights_of_new_rows(model: "Inferential", new: Any) -> str | None:
    """The column of weights, which the formula for a prediction interval reads."""
    if model.weights is None:
        return None
    if (weights := model._weights_in(new)) is None:
        column = f" {model.weights!r}" if isinstance(model.weights, str) else ""
        raise ShrinkwoodError(
            "A row's weight sets the width of its prediction interval, so the new rows"
            " need the weights column{column}. Add it, or ask for kind='confidence'.",
            column=column,
        )
    return weights


def fit_and_bounds(
    model: "Inferential", sample: Sample, level: float, kind: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    estimate = model._estimate()
    eta = width = np.empty(0)
    if model._effects is not None and kind == "confidence":
        raise ShrinkwoodError(
            "Fixed effects have no standard errors, so a mean has no confidence interval. Ask"
            " for kind='prediction', or write the factors as C(firm)."
        )
    if sample.n and model._effects is not None:
        sample, effects = sample.with_design(model.design_), model._effects
        z = estimate.basis.of(dense(sample) - effects.explained(sample))
        of_effects = np.sqrt(row_dispersion(model) * effects.variance(sample))
        eta, width = model._linear_predictor(sample), np.hypot(estimate.errors(z), of_effects)
    elif sample.n:
        blocks = Blocks(sample.with_design(model.design_), model.n_jobs)
        parts = blocks.map(_eta_and_width, estimate, level if kind == "confidence" else None)
        eta, width = np.concatenate(parts, axis=1)
    fit = estimate.family.mean(eta)
    if kind == "prediction":
        weights = 1.0 if sample.prior_weights is None else sample.prior_weights
        return fit, *_prediction_bounds(model, eta, width**2, weights, level)
    ends = estimate.family.mean(eta - width), estimate.family.mean(eta + width)
    return fit, np.minimum(*ends), np.maximum(*ends)  # a link may be decreasing


def row_dispersion(model: "Inferential") -> float:
    """The variance of a row of weight 1, over that of its family."""
    estimate = model.estimate_
    if estimate.family.estimates_dispersion or not model._is_robust():
        return estimate.dispersion
    return estimate.dispersion * float(np.fmax(model.statistics_["dispersion"], 1.0))


def _prediction_bounds(
    model: "Inferential",
    eta: np.ndarray,
    eta_variance: np.ndarray,
    weights: np.ndarray | float,
    level: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on a new response, which allow for its own variance and for that of its mean."""
    estimate, family = model.estimate_, model.estimate_.family
    mean, weights = family.mean(eta), weights / estimate.weight_unit
    own, of_mean = family.variance(mean) / weights, family.link.slope(eta) ** 2 * eta_variance
    if family.estimates_dispersion:
        widening = critical_value(level, estimate.df) / critical_value(level)
        variance = (estimate.dispersion * own + of_mean) * widening**2
    else:  # robust errors already allow for overdispersion
        dispersion = np.fmax(model.statistics_["dispersion"], 1.0)
        variance = dispersion * own + of_mean * (1 if model._is_robust() else dispersion)
    low, high = (
        family.quantile((1 + side) / 2, mean, variance, weights) for side in (-level, level)
    )
    return low, high


def _eta_and_width(estimate: Estimate, level: float | None, block: Sample) -> np.ndarray:
    """`eta`, with its interval's half-width or, without a level, its standard error."""
    z = estimate.basis.of(dense(block))
    eta = linear_predictor(estimate.family, z, estimate.theta, block.offset)
    if level is None:
        return np.stack([eta, estimate.errors(z)])
    errors, df = estimate.test_errors(z)
    return np.stack([eta, critical_value(level, df) * errors])
