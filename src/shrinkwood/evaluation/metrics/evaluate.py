"""The error of fitted models on a table of the user's choice."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.new_levels import user_level
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_number, listed
from shrinkwood.estimator.conformal import too_few_errors
from shrinkwood.estimator.narrowing import predicts_effects
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.metrics.measures import as_columns, measure_all
from shrinkwood.evaluation.metrics.scorer import Scorer
from shrinkwood.families.losses import quadratic_loss
from shrinkwood.interpretation.curves import named_models
from shrinkwood.interpretation.permutation import scored_output
from shrinkwood.language import _, deferred
from shrinkwood.runtime.progress import with_progress


@with_progress(deferred("Predicting"))
def evaluate(
    model: Supervised, data: Any, y: Any = None, *, level: float | None = None
) -> pd.DataFrame:
    """Score a fitted model, or a list or a dict of them, on the rows of `data`, however few.

    Nothing is fitted: new rows give the test error, and the training rows the training error.

    Args:
        y: the response, for models fitted without a formula.
        level: adds the `coverage` of the prediction intervals at this level, and the share of
            rows that are `outside_domain`.

    Returns:
        A row per model: the `n` rows scored, `mse`, and the measures of `compare`, each with its
        standard error (`_se`). For classes, `mse` is the Brier score: of one class if there are
        two, and otherwise summed over them.

    >>> import shrinkwood as sw
    >>> line = sw.OLS("y ~ x").fit({"x": [1, 2, 3], "y": [2, 4, 6]})
    >>> sw.evaluate(line, {"x": [4, 5], "y": [9, 7]})[["n", "mse", "mae"]]
           n  mse  mae
    model
    OLS    2  5.0  2.0
    """
    check_number("level", level, 0, 1, strict=True, optional=True)
    models = named_models(model)
    samples = {name: _scored_sample(fit, data, y, "evaluate") for name, fit in models.items()}
    _warn_if_unlike(list(samples.values()))
    rows = [_scores(models[name], sample, level) for name, sample in samples.items()]
    return pd.DataFrame(rows, pd.Index(list(models), name="model", tupleize_cols=False))


def scored_rows(model: Supervised, data: Any, y: Any, level: float, tool: str) -> pd.DataFrame:
    """Each row's `observed` and `predicted` number, `low`, `high` and `outside_domain`."""
    check_number("level", level, 0, 1, strict=True)
    sample = _scored_sample(model, data, y, tool)
    if model.protocol.is_classifier() or sample.task == "survival":
        raise ShrinkwoodError(
            "{tool} needs a model that predicts numbers. For classes, use plot.calibration.",
            tool=tool,
        )
    columns = {"observed": sample.y, "predicted": model.protocol.predict_sample(sample)}
    return pd.DataFrame(columns | _reliability(model, sample, level), sample.labels)


def _scored_sample(model: Supervised, data: Any, y: Any, tool: str) -> Sample:
    if not isinstance(model, Supervised) or predicts_effects(model):
        raise ShrinkwoodError(
            "{tool} needs a fitted shrinkwood model that predicts a response, not {model!r:.60}.",
            tool=tool,
            model=model,
        )
    return model.protocol.read_scored(data, y)


def _reliability(model: Supervised, sample: Sample, level: float) -> dict[str, np.ndarray]:
    """Each row's prediction interval, missing if the model has none, and whether it is outside."""
    low = high = np.full(sample.n, np.nan)
    if "prediction" in model.protocol.interval_kinds and level <= model.protocol.highest_level:
        _, low, high = model.protocol.interval_sample(sample, level)
    outside = model.domain_.outside(sample.columns.numbers)
    if sample.has_new_level is not None:
        outside = outside | sample.has_new_level[sample.rows]
    return {"low": low, "high": high, "outside_domain": outside}


def _scores(model: Supervised, sample: Sample, level: float | None) -> dict[str, float]:
    scorer = Scorer.of(sample, [np.arange(sample.n)], None)
    predicted = scored_output(model, sample)(sample)
    if sample.task == "survival":
        squares = scorer.loss(predicted)
    else:
        squares = quadratic_loss(sample.y, predicted)
    measures = measure_all(scorer, predicted)
    if (
        "threshold_" in model.protocol.fitted_state()
    ):  # its answer is then not always the likeliest class
        answers = np.eye(2)[model.protocol.class_codes(predicted)]
        measures["accuracy"] = measure_all(scorer, answers)["accuracy"]
    mse = scorer.mean(squares)
    if "rmse" in measures:  # whose error allows for few rows
        mse = mse._replace(std_error=2 * measures["rmse"].value * measures["rmse"].std_error)
    scores = {"n": sample.n} | as_columns({"mse": mse} | measures)
    if level is None:
        return scores
    if level > model.protocol.highest_level:
        raise ShrinkwoodError(too_few_errors(level, model.protocol.highest_level))
    low, high, outside = _reliability(model, sample, level).values()
    covered = np.where(np.isnan(low), np.nan, (low <= sample.y) & (sample.y <= high))
    shares = {"coverage": covered, "outside_domain": outside}
    return scores | {name: np.average(of, weights=sample.weights) for name, of in shares.items()}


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
