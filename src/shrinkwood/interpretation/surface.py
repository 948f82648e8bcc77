"""A model's predictions over the plane of two of its variables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.counterfactuals import grid_of, typical_row
from shrinkwood.interpretation.partial_dependence import grid_rows, variables_named
from shrinkwood.interpretation.predictor import ModelPredictor, as_predictor

_SURFACE_POINTS = 240
_MOST_LEVELS = 30


class Surface(NamedTuple):
    """Predictions over a plane of two variables, and the rows that lie in it."""

    axes: dict[str, pd.Series]  # evenly spaced numbers, or levels
    predicted: np.ndarray  # first axis by second axis, and by class for a classifier
    points: dict[str, pd.Series]
    response: np.ndarray | None  # of the points: numbers, or positions in `classes`
    classes: np.ndarray | None
    response_name: str
    holds_others: bool
    is_effect: bool


def surface(
    model: BaseEstimator, data: Any, y: Any, variables: Sequence[str | int] | None
) -> Surface:
    """Any other predictor is held at its median, or at its commonest value."""
    predictor = as_predictor(model, "boundary")
    rows, _ = predictor.usable_rows(data)
    predictors = predictor.variables(rows)
    if variables is None and len(predictors) != 2:
        raise ShrinkwoodError(
            "The model has {count:,} predictors. Name two, as in variables={known}.",
            count=len(predictors),
            known=predictors[:2],
        )
    names = variables_named(predictors if variables is None else variables, predictors, rows)
    if len(names) != 2:
        raise ShrinkwoodError(
            "variables={variables!r} must name two predictors.", variables=variables
        )
    axes = {name: _even_axis(predictor, name, rows.column(name)) for name in names}
    others = [name for name in predictors if name not in names]
    typical = typical_row(rows, others, lambda v: v.sort_values().iloc[(len(v) - 1) // 2])
    grid = grid_of(axes)
    predicted = grid.mean_predictions(predictor.predict, typical)
    observed, response = predictor.observed(data, y)
    return Surface(
        axes,
        predicted.reshape(*grid.shape, *predicted.shape[1:]),
        {name: observed.column(name) for name in names},
        response,
        predictor.classes,
        predictor.response_name,
        bool(others),
        predictor.predicts_effects,
    )


def _even_axis(predictor: ModelPredictor, name: str, values: pd.Series) -> pd.Series:
    if predictor.is_factor(name, values):
        return values.take(grid_rows(values, name, _MOST_LEVELS)).astype("category")
    low, high = values.dropna().agg(["min", "max"])
    if not low < high:
        raise ShrinkwoodError("{name!r} takes a single value, so it spans no axis.", name=name)
    return pd.Series(low + (high - low) * np.linspace(0, 1, _SURFACE_POINTS))
