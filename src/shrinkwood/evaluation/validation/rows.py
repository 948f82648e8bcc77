"""From models, or predictions that came from elsewhere, and a table, to their `Predictions`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.frames.table import as_frame, as_table, label
from shrinkwood.design.intake import training_sample
from shrinkwood.design.response.censored_times import time_and_event
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_number, listed
from shrinkwood.estimator.follow_up import FollowUp
from shrinkwood.estimator.narrowing import predicts_effects
from shrinkwood.estimator.risk_scores import RiskScored
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.metrics.predictions import Predictions
from shrinkwood.evaluation.metrics.scorer import Scorer
from shrinkwood.families.cox import events_of
from shrinkwood.interpretation.curves import named_models
from shrinkwood.interpretation.permutation import scored_output
from shrinkwood.interpretation.publishing.linear_form import check_followed


def are_predictions(source: object) -> bool:
    """Whether this is numbers, or the name of a column of them, in the place of a model."""
    if isinstance(source, list | tuple):
        return bool(source) and isinstance(source[0], Real)
    return isinstance(source, str) or hasattr(source, "__array__")


def named_sources(sources: Any) -> dict[Any, Any]:
    """`named_models`, for models and predictions alike. A column goes by its name."""
    if isinstance(sources, Mapping):
        return named_models(sources)
    if are_predictions(sources):
        return {sources if isinstance(sources, str) else "predictions": sources}
    return {s if isinstance(s, str) else name: s for name, s in named_models(sources).items()}


def predictions_on(
    sources: Mapping[Any, Any], data: Any, y: Any, time: float | None, tool: str
) -> dict[Any, Predictions]:
    """For censored times, all have one horizon: `time`, or else the latest that suits them all."""
    check_number("time", time, strict=True, optional=True)
    samples, given = {}, {}
    for name, source in sources.items():
        if are_predictions(source):
            samples[name], given[name] = _read_predictions(source, data, y, time, tool)
        else:
            samples[name] = scored_sample(source, data, y, tool)
    censored = [name for name, sample in samples.items() if sample.task == "survival"]
    if time is not None and len(censored) < len(samples):
        raise ShrinkwoodError("A time is for censored times, Surv(time, event). Leave it out.")
    models = [sources[name] for name in censored]
    baselines = [model.baseline_hazard_ for model in models if isinstance(model, RiskScored)]
    if censored:
        horizons = (FollowUp.of(samples[name]).horizon for name in censored)
        horizon = time or min([*horizons, *(baseline.last_time for baseline in baselines)])
        for baseline in baselines:
            check_followed(horizon, baseline)
        samples |= {n: _followed_to(samples[n], horizon, stops=time is not None) for n in censored}
    return {
        name: Predictions(
            Scorer.of(sample, [np.arange(sample.n)], None),
            given[name] if name in given else scored_output(sources[name], sample)(sample),
        )
        for name, sample in samples.items()
    }


def scored_sample(model: object, data: Any, y: Any, tool: str) -> Sample:
    """The rows of `data` that a model can be scored on. Its clusters count as groups."""
    if not isinstance(model, Supervised) or predicts_effects(model):
        raise ShrinkwoodError(
            "{tool} needs a fitted shrinkwood model that predicts a response, not {model!r:.60}.",
            tool=tool,
            model=model,
        )
    if data is None:
        raise ShrinkwoodError("Call {tool}(model, new_rows).", tool=tool)
    model.protocol.check_fitted()
    if isinstance(y, str) and "".join(y.split()) == model.design_.response_name.replace(" ", ""):
        y = None
    sample = model.protocol.read_scored(data, as_table(data).series(y) if isinstance(y, str) else y)
    if sample.groups is None and sample.clusters is not None:
        return sample.with_roles(groups=sample.clusters[:, 0])
    return sample


def _followed_to(sample: Sample, horizon: float, *, stops: bool) -> Sample:
    """The rows with this horizon. If follow-up `stops` there, later events are not seen."""
    if horizon > sample.y.max():
        raise ShrinkwoodError(
            "No row of this table was followed beyond {last:g}, so a risk at {time:g} cannot be"
            " checked. Choose an earlier time, in the unit of the formula's time.",
            last=sample.y.max(),
            time=horizon,
        )
    seen: dict[str, Any] = {"event": events_of(sample) & ((sample.y <= horizon) | (not stops))}
    sample = sample.with_response(replace(sample.response, **seen))
    FollowUp.of(sample, horizon)
    return sample


def _read_predictions(
    source: Any, data: Any, y: Any, time: float | None, tool: str
) -> tuple[Sample, np.ndarray]:
    """The rows that have a response and a prediction, and the latter as a model would give it."""
    if isinstance(source, str):
        source = as_table(data).series(source)
    frame, response = _response(data, y, tool)
    values = _as_numbers(source, frame)
    rows = np.flatnonzero(~np.isnan(values).any(axis=1))
    read = partial(training_sample, f"{response} ~ 1", frame.iloc[rows])
    sample = read(task=None)
    are_probabilities = 0 <= values[rows].min() <= values[rows].max() <= 1
    if not are_probabilities and _are_amounts(sample.classes):
        sample = read(task="regression")
    if sample.n_classes == 1:
        sample.check_response_varies()
    sample = replace(sample, rows=rows[sample.rows], n_table=len(frame), index=frame.index)
    values, is_censored = values[sample.rows], sample.task == "survival"
    if values.shape[1] not in (1 if sample.n_classes <= 2 else None, sample.n_classes):
        raise ShrinkwoodError(
            "The predictions have {count} columns. Give one, or a probability for each class.",
            count=values.shape[1],
        )
    if sample.task in ("regression", "count"):
        return sample, values[:, 0]
    if not are_probabilities:
        raise ShrinkwoodError(
            "The predictions of {name} must be probabilities, but run from {low:.3g} to {high:.3g}."
            " Convert percentages, log odds or risk scores first.",
            name=sample.design.response_name,
            low=values.min(),
            high=values.max(),
        )
    if is_censored and time is None:
        raise ShrinkwoodError(
            "Predictions of censored times are probabilities of the event by one time. Say which,"
            " as in time=365."
        )
    if is_censored:
        return sample, np.c_[values, 1 - values]
    if sample.classes is None:
        return sample, values[:, 0]
    if values.shape[1] == 1:
        return sample, np.where(np.arange(2) == sample.positive, values, 1 - values)
    return sample, _by_class(values, source, [*map(label, sample.classes)])


def _are_amounts(classes: np.ndarray | None) -> bool:
    """Whether the two values of a few rows are numbers that code no classes."""
    is_numeric = classes is not None and classes.dtype.kind in "iuf"
    return is_numeric and not np.isin(np.asarray(classes), (-1, 0, 1, 2)).all()


def _response(data: Any, y: Any, tool: str) -> tuple[pd.DataFrame, str]:
    """A table that holds the response, and the left side of a formula that reads it."""
    if isinstance(y, str):
        table = as_table(data)
        return table.frame, quoted(y) if y in table else y
    observed = data if y is None else y
    frame = as_frame(observed)
    is_table = y is None and frame is not None and frame.shape[1] > 1
    if observed is None or is_table:
        raise ShrinkwoodError(
            'Predictions need what was observed. Name it, as in {tool}(predictions, data, "died"),'
            ' or write "Surv(time, event)".',
            tool=tool,
        )
    if pair := time_and_event(observed):
        return pd.DataFrame(pair), "Surv(time, event)"
    if frame is None:
        frame = pd.DataFrame(observed)
    if frame.shape[1] != 1:
        raise ShrinkwoodError("y must be one column, or a time and an event.")
    name = frame.columns[0] if isinstance(frame.columns[0], str) else "y"
    return frame.set_axis([name], axis=1), quoted(name)


def _as_numbers(source: Any, frame: pd.DataFrame) -> np.ndarray:
    """Rows by columns, in the order of `frame`."""
    try:
        table = pd.DataFrame(
            source if isinstance(source, pd.Series | pd.DataFrame) else np.asarray(source)
        )
        values = table.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise ShrinkwoodError(
            "Predictions must be numbers: of classes, give probabilities and not labels."
        ) from None
    if len(values) != len(frame) or np.isinf(values).any() or np.isnan(values).all():
        raise ShrinkwoodError(
            "There are {count:,} finite predictions for {n:,} rows. Give one for each row, or NaN.",
            count=np.isfinite(values).all(axis=1).sum(),
            n=len(frame),
        )
    index = source.index if isinstance(source, pd.Series | pd.DataFrame) else frame.index
    if not index.equals(frame.index) and index.isin(frame.index).all():
        raise ShrinkwoodError(
            "The predictions have the rows' labels in another order. Sort them alike, or pass"
            " predictions.to_numpy() to match them by position."
        )
    return values


def _by_class(probabilities: np.ndarray, source: Any, classes: list[str]) -> np.ndarray:
    """In the order of `classes`, which is theirs unless the columns bear the classes' names."""
    if not np.allclose(probabilities.sum(axis=1), 1, atol=0.02):
        raise ShrinkwoodError(
            "Each row's probabilities of {classes} must add up to 1.", classes=listed(classes)
        )
    names = [*map(label, source.columns)] if isinstance(source, pd.DataFrame) else []
    if set(names) != set(classes):
        return probabilities
    return probabilities[:, [names.index(name) for name in classes]]
