"""A few held-out rows, with the reasons for their predictions."""

from typing import NamedTuple

import numpy as np

from shrinkwood.evaluation.compare.state import ComparisonState
from shrinkwood.evaluation.metrics.censored import as_event_probability
from shrinkwood.families.cox import events_of
from shrinkwood.interpretation.explanation import explain_sample
from shrinkwood.numerics.seeds import random_rows
from shrinkwood.reporting.analysis.error_quantiles import Units

_BACKGROUND = 100
_DRAWS = 100
_REASONS = 3


class Example(NamedTuple):
    """`row` is a position in the table. `reasons` are the largest Shapley values by variable: in
    probability of the class `of`, as relative changes under a logarithm, else as fitted."""

    row: int
    observed: object
    predicted: float
    of: object
    reasons: dict[str, float]
    had_event: bool | None = None


def examples(state: ComparisonState, name: str) -> list[Example]:
    """A low, a middling and a high prediction; of several classes, a typical row of each."""
    model, held_out = state.cv_results.unseen(name)[0]
    model = as_event_probability(model, state.sample)
    units, classes = Units.of(held_out), held_out.classes
    predicted = model.protocol.predict_sample(held_out)
    rows = held_out.take(
        _chosen(predicted[:, held_out.positive] if held_out.n_classes == 2 else predicted)
    )
    sample = state.cv_results.candidates[name].sample
    background = sample.take(random_rows(sample.n, _BACKGROUND, state.seed))
    explanation = explain_sample(
        model,
        rows,
        background.with_design(model.design_),
        scale="response",
        n_draws=_DRAWS,
        seed=state.seed,
        n_jobs=state.n_jobs,
    )
    observed = units.original(rows.y) if classes is None else classes[rows.y]
    explained = []
    for i, output in enumerate(explanation.outputs_for()):
        values, fit = explanation.values[i, :, output], explanation.predictions[i, [output]]
        prediction = units.original(fit)
        sizes = prediction / units.original(fit - values) - 1 if units.is_relative else values
        largest = np.argsort(-np.abs(values), kind="stable")[:_REASONS]
        reasons = {explanation.variables[j]: float(sizes[j]) for j in largest if values[j]}
        of = None if classes is None else classes[output]
        had_event = None
        if rows.task == "survival":
            of, had_event = rows.design.event_condition, bool(events_of(rows)[i])
        explained.append(
            Example(int(rows.rows[i]), observed[i], float(prediction[0]), of, reasons, had_event)
        )
    return explained


def _chosen(predicted: np.ndarray) -> np.ndarray:
    if predicted.ndim == 1:
        order_finite = np.argsort(predicted, kind="stable")[: np.isfinite(predicted).sum()]
        return order_finite[np.unique((np.array([0.1, 0.5, 0.9]) * len(order_finite)).astype(int))]
    likeliest, order = predicted.argmax(axis=1), np.argsort(predicted.max(axis=1), kind="stable")
    by_class = (order[likeliest[order] == k] for k in np.unique(likeliest)[:5])
    return np.array([rows[len(rows) // 2] for rows in by_class])
