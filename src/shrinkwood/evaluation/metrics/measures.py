"""The measures of predictions. A response's `Family.measures` names those that it gets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from shrinkwood.evaluation.metrics.auc import auc_over_folds, auc_over_rows
from shrinkwood.evaluation.metrics.censored import concordance_over_folds, concordance_over_rows
from shrinkwood.evaluation.metrics.rates import Rate
from shrinkwood.evaluation.metrics.scorer import FEW_ROWS, Estimate, RowScorer, Scorer
from shrinkwood.families.losses import squared_error
from shrinkwood.language import _, deferred


class Measure(NamedTuple):
    """Two ways to the same value: with its standard error between folds, or over rows.

    A measure that ranks the models is the family's mean loss once raised to `power`.
    """

    label: str
    over_folds: Callable[[Scorer, np.ndarray], Estimate]
    over_rows: Callable[[RowScorer, np.ndarray], Estimate]
    is_loss: bool = True
    power: int = 1


def _mean_loss(scorer: Scorer, predicted: np.ndarray) -> Estimate:
    return scorer.mean(scorer.loss(predicted))


def _mae(scorer: Scorer, predicted: np.ndarray) -> Estimate:
    return scorer.mean(np.abs(scorer.y - predicted))


def _accuracy(scorer: Scorer, predicted: np.ndarray) -> Estimate:
    return scorer.mean(predicted.argmax(axis=1) == scorer.y)


def _rmse(scorer: Scorer, predicted: np.ndarray) -> Estimate:
    """Its standard error is by the delta method."""
    mse = scorer.mean(squared_error(scorer.y, predicted))
    rmse = np.sqrt(mse.value)
    return Estimate(rmse, mse.std_error / (2 * rmse) if rmse else 0.0)


def _r2(scorer: Scorer, predicted: np.ndarray) -> Estimate:
    """One minus a ratio of means, so its standard error is by the delta method."""
    y = scorer.y
    residual = squared_error(y, predicted)
    total = squared_error(y, np.average(y, weights=scorer.weights))
    variance = scorer.mean(total).value or np.nan
    unexplained = scorer.mean(residual).value / variance
    return Estimate(
        1 - unexplained, scorer.mean(residual - unexplained * total).std_error / variance
    )


def _r2_over_rows(scorer: RowScorer, predicted: np.ndarray) -> Estimate:
    y = scorer.y
    centred = y - np.average(y, weights=scorer.weights)
    if not scorer.mean(centred**2).value:
        return Estimate(np.nan, np.nan)
    return scorer.jackknife(
        lambda mse, mean, square: 1 - mse / (square - mean**2),
        squared_error(y, predicted),
        centred,
        centred**2,
    )


# Few rows often lack the rare large residual, so their standard error is at least theory's.


def _at_least(estimate: Estimate, min_std_error: float) -> Estimate:
    return Estimate(estimate.value, float(np.maximum(estimate.std_error, min_std_error)))


def _at_least_normal(scorer: RowScorer, estimate: Estimate, variation: float) -> Estimate:
    """`variation` is one row's coefficient of variation, if residuals are normal."""
    n = scorer.effective_rows()
    min_std_error = variation * estimate.value / max(n - 1, 1) ** 0.5
    return _at_least(estimate, min_std_error) if n < FEW_ROWS else estimate


def _rmse_over_rows(scorer: RowScorer, predicted: np.ndarray) -> Estimate:
    rmse, std_error = _rmse(scorer, predicted)
    std_error *= scorer.widening(squared_error(scorer.y, predicted))
    return _at_least_normal(scorer, Estimate(rmse, std_error), 0.5**0.5)


def _mae_over_rows(scorer: RowScorer, predicted: np.ndarray) -> Estimate:
    return _at_least_normal(scorer, _mae(scorer, predicted), (np.pi / 2 - 1) ** 0.5)


def _deviance_over_rows(scorer: RowScorer, predicted: np.ndarray) -> Estimate:
    return _at_least_normal(scorer, _mean_loss(scorer, predicted), 2**0.5)


def _accuracy_over_rows(scorer: RowScorer, predicted: np.ndarray) -> Estimate:
    accuracy, n = _accuracy(scorer, predicted), scorer.effective_rows()
    if n * min(accuracy.value, 1 - accuracy.value) >= 5:
        return accuracy
    return _at_least(accuracy, Rate(accuracy.value, n).std_error)


def _log_loss_over_rows(scorer: RowScorer, predicted: np.ndarray) -> Estimate:
    loss, n, y = _mean_loss(scorer, predicted), scorer.effective_rows(), scorer.y
    if min(n, *(scorer.effective_rows(y == k) for k in np.unique(y))) >= FEW_ROWS:
        return loss
    # The variance of the loss if the probabilities are right.
    entropy = special.entr(predicted)
    squares = -special.xlogy(entropy, predicted).sum(axis=1)
    variance = np.average(squares - entropy.sum(axis=1) ** 2, weights=scorer.weights)
    return _at_least(loss, np.sqrt(max(variance, 0) / n))


MEASURES = {
    "rmse": Measure(deferred("RMSE"), _rmse, _rmse_over_rows, power=2),
    "mae": Measure(deferred("MAE"), _mae, _mae_over_rows),
    "r2": Measure(deferred("R²"), _r2, _r2_over_rows, is_loss=False),
    "deviance": Measure(deferred("Deviance"), _mean_loss, _deviance_over_rows),
    "log_loss": Measure(deferred("Log loss"), _mean_loss, _log_loss_over_rows),
    "brier": Measure(deferred("Integrated Brier score"), _mean_loss, _mean_loss),
    "concordance": Measure(
        deferred("Concordance"), concordance_over_folds, concordance_over_rows, is_loss=False
    ),
    "auc": Measure(deferred("AUC"), auc_over_folds, auc_over_rows, is_loss=False),
    "accuracy": Measure(deferred("Accuracy"), _accuracy, _accuracy_over_rows, is_loss=False),
}


def measure_label(name: str) -> str:
    return _(MEASURES[name].label)


def measure_all(scorer: Scorer, predicted: np.ndarray) -> dict[str, Estimate]:
    names = scorer.family.measures
    if isinstance(scorer, RowScorer):
        return {name: MEASURES[name].over_rows(scorer, predicted) for name in names}
    return {name: MEASURES[name].over_folds(scorer, predicted) for name in names}


def as_columns(estimates: dict[str, Estimate], prefix: str = "") -> dict[str, float]:
    """Each value under its name, and its standard error under that name with `_se`."""
    return {
        f"{prefix}{name}{suffix}": number
        for name, estimate in estimates.items()
        for suffix, number in zip(("", "_se"), estimate, strict=True)
    }
