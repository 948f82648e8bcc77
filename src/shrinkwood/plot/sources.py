"""What a figure of probabilities draws: a comparison's held-out rows, or a model and a table."""

from typing import Any

import numpy as np

from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.estimator.registry import model_label
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.evaluation.metrics.predictions import Predictions
from shrinkwood.evaluation.validation.rows import named_sources, predictions_on
from shrinkwood.language import _
from shrinkwood.plot.canvas import literal


def drawn_predictions(
    figure: str,
    result: Any,
    data: Any,
    y: Any,
    model: str | None,
    time: float | None,
    *,
    every_model: bool = False,
) -> dict[str, Predictions]:
    """By the name that a legend gives them. Of a comparison, `data` may stand for `model`.

    With `every_model`, a comparison's held-out rows are by default those of all but the baseline.
    """
    tool = f"plot.{figure}"
    if not isinstance(result, Comparison):
        if model is not None:
            raise ShrinkwoodError("model picks one of a comparison's models. Here, leave it out.")
        return predictions_on(named_sources(result), data, y, time, tool)
    if isinstance(data, str):
        data, model = None, data
    names = [model or result.recommended]
    if data is not None:
        check_choice("model", names[0], list(result.models))
        return predictions_on({model_label(names[0]): result.models[names[0]]}, data, y, time, tool)
    if y is not None or time is not None:
        raise ShrinkwoodError(
            "y and time describe another table. Call {tool}(model, new_rows), or leave them out.",
            tool=tool,
        )
    if every_model and model is None and result.state.sample.n_classes <= 2:
        names = [name for name in result.models if name != "baseline"] or ["baseline"]
    held_out = {name: result.state.cv_results.held_out(name) for name in names}
    return {model_label(name): predictions for name, predictions in held_out.items()}


def subject_note(predictions: Predictions) -> str:
    """Which class or event the probabilities are of; empty for more than two classes."""
    sample = predictions.scorer.sample
    if predictions.is_censored:
        return _(
            "Event: {event}, by {name} = {time:g}",
            event=literal(sample.design.event_condition, 25),
            name=literal(sample.design.time_name, 20),
            time=predictions.horizon,
        )
    if sample.n_classes != 2:
        return ""
    return _(
        "Positive class: {response} = {level}",
        response=literal(sample.design.response_name, 25),
        level=literal(np.asarray(sample.classes)[sample.positive], 20),
    )
