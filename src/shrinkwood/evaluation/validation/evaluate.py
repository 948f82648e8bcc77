"""The error and the calibration of fitted models on a table of the user's choice."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.new_levels import user_level
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_number, listed
from shrinkwood.estimator.conformal import too_few_errors
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.decisions.thresholds import HeldOutProbabilities, chosen_threshold
from shrinkwood.evaluation.metrics.calibration import calibration_measures
from shrinkwood.evaluation.metrics.measures import as_columns, measure_all
from shrinkwood.evaluation.metrics.predictions import Predictions
from shrinkwood.evaluation.metrics.scorer import Estimate
from shrinkwood.evaluation.validation.rows import (
    are_predictions,
    named_sources,
    predictions_on,
    scored_sample,
)
from shrinkwood.families.losses import quadratic_loss
from shrinkwood.language import _, deferred
from shrinkwood.runtime.progress import with_progress


@with_progress(deferred("Predicting"))
def evaluate(
    model: Any,
    data: Any = None,
    y: Any = None,
    *,
    level: float | None = None,
    time: float | None = None,
    threshold: float | None = None,
) -> pd.DataFrame:
    """Score a fitted model, or predictions from elsewhere, on the rows of `data`, however few.

    No model is refitted: new rows give the test error, and the training rows the training error.

    Args:
        model: a model, predictions, or a list or a dict of them. Predictions are numbers, or the
            name of their column: means, probabilities of the positive class or of each class, or
            probabilities of the event by `time`.
        y: the response, for predictions and for models fitted without a formula: its values, its
            column, or the left side of a formula, such as "Surv(time, event)".
        level: adds the `coverage` of the prediction intervals at this level, and the share of
            rows that are `outside_domain`.
        time: for censored times, the horizon at which risks are checked; follow-up stops there.
            By default, it is the last time with a tenth of the rows at risk.
        threshold: the probability from which a row is flagged. For two classes, it is by default
            the model's, or 0.5.

    Returns:
        A row per model: the `n` rows scored, `mse`, and the measures of `compare`, each with its
        standard error (`_se`). For classes, `mse` is the Brier score: of one class if there are
        two, and otherwise summed over them. For censored times, `mse` and `auc` are those of the
        event by `time`. Then the means `observed` and `predicted`, the `calibration_slope`, and the
        `calibration_intercept` at a slope of 1: ideally 1 and 0. At a `threshold`, `sensitivity`,
        `specificity`, the predictive values `ppv` and `npv`, and the `net_benefit`.

    >>> import shrinkwood as sw
    >>> line = sw.OLS("y ~ x").fit({"x": [1, 2, 3], "y": [2, 4, 6]})
    >>> sw.evaluate(line, {"x": [4, 5], "y": [9, 7]})[["n", "mse", "mae"]]
           n  mse  mae
    model
    OLS    2  5.0  2.0
    >>> sw.evaluate([0.1, 0.4, 0.3, 0.8], y=[0, 0, 1, 1])["auc"].item()
    0.75
    """
    check_number("level", level, 0, 1, strict=True, optional=True)
    check_number("threshold", threshold, 0, 1, optional=True)
    sources = named_sources(model)
    if level is not None and any(map(are_predictions, sources.values())):
        raise ShrinkwoodError("Bare predictions have no intervals to cover. Leave level out.")
    by_model = predictions_on(sources, data, y, time, "evaluate")
    _warn_if_unlike([predictions.scorer.sample for predictions in by_model.values()])
    rows = []
    for name, predictions in by_model.items():
        rows.append(validation_scores(sources[name], predictions, threshold))
        if level is not None:
            rows[-1] |= _coverage(sources[name], predictions.scorer.sample, level)
    return pd.DataFrame(rows, pd.Index(list(sources), name="model", tupleize_cols=False))


def scored_rows(model: Supervised, data: Any, y: Any, level: float, tool: str) -> pd.DataFrame:
    """Each row's `observed` and `predicted` number, `low`, `high` and `outside_domain`."""
    check_number("level", level, 0, 1, strict=True)
    sample = scored_sample(model, data, y, tool)
    if model.protocol.is_classifier() or sample.task == "survival":
        raise ShrinkwoodError(
            "{tool} needs a model that predicts numbers. For classes, use plot.calibration.",
            tool=tool,
        )
    columns = {"observed": sample.y, "predicted": model.protocol.predict_sample(sample)}
    return pd.DataFrame(columns | _reliability(model, sample, level), sample.labels)


def _reliability(model: Supervised, sample: Sample, level: float) -> dict[str, np.ndarray]:
    """Each row's prediction interval, missing if the model has none, and whether it is outside."""
    low = high = np.full(sample.n, np.nan)
    if "prediction" in model.protocol.interval_kinds and level <= model.protocol.highest_level:
        _, low, high = model.protocol.interval_sample(sample, level)
    outside = model.domain_.outside(sample.columns.numbers)
    if sample.has_new_level is not None:
        outside = outside | sample.has_new_level[sample.rows]
    return {"low": low, "high": high, "outside_domain": outside}


def validation_scores(
    source: Any, predictions: Predictions, threshold: float | None
) -> dict[str, float]:
    """A row of `evaluate`. `source` is the model that made the predictions, or themselves."""
    scorer, classes = predictions.scorer, predictions.as_classes()
    scores: dict[str, float] = {"n": scorer.sample.n}
    measures = {"mse": classes.scorer.mean(quadratic_loss(classes.scorer.y, classes.values))}
    measures |= measure_all(scorer, predictions.values)
    if predictions.is_censored:
        scores["time"] = predictions.horizon
        measures["auc"] = measure_all(classes.scorer, classes.values)["auc"]
        if are_predictions(source):  # which say nothing of earlier times
            del measures["brier"]
    if "rmse" in measures:  # whose error allows for few rows
        rmse = measures["rmse"]
        measures["mse"] = measures["mse"]._replace(std_error=2 * rmse.value * rmse.std_error)
    scores |= as_columns(measures | calibration_measures(predictions))
    threshold = threshold_of(source) if threshold is None else threshold
    if threshold is None and scorer.sample.n_classes != 2:
        return scores
    risks, chosen = HeldOutProbabilities.of(classes), chosen_threshold(threshold, None)
    rates = risks.clinical_rates(chosen, np.ones(len(risks.probability), bool))
    decided = {name: Estimate(rate.value, rate.std_error) for name, rate in rates.items()}
    decided["net_benefit"] = risks.net_benefit(chosen)
    if threshold is not None and "accuracy" in measures:  # the answer is not the likeliest class
        is_positive_class = np.arange(2) == scorer.sample.positive
        answers = 1.0 * ((risks.probability >= chosen)[:, None] == is_positive_class)
        decided["accuracy"] = measure_all(scorer, answers)["accuracy"]
    return scores | {"threshold": chosen} | as_columns(decided)


def threshold_of(source: Any) -> float | None:
    """That which `with_threshold` gave a model."""
    return (
        source.protocol.fitted_state().get("threshold_") if isinstance(source, Supervised) else None
    )


def _coverage(model: Supervised, sample: Sample, level: float) -> dict[str, float]:
    if level > model.protocol.highest_level:
        raise ShrinkwoodError(too_few_errors(level, model.protocol.highest_level))
    low, high, outside = _reliability(model, sample, level).values()
    covered = np.where(np.isnan(low), np.nan, (low <= sample.y) & (sample.y <= high))
    shares = {"coverage": covered, "outside_domain": outside}
    return {name: np.average(of, weights=sample.weights) for name, of in shares.items()}


def _warn_if_unlike(samples: list[Sample]) -> None:
    responses = dict.fromkeys(sample.design.response_name for sample in samples)
    if len(responses) > 1:
        message = _(
            "The models predict {responses}, so their scores cannot be compared.",
            responses=listed(responses),
        )
    elif any(not np.array_equal(sample.rows, samples[0].rows) for sample in samples):
        message = _(
            "The models are scored on different rows, because some cannot predict them all."
            " To compare them, pass only the rows that all can predict."
        )
    else:
        return
    warnings.warn(message, stacklevel=user_level())
