"""A model's predictions over the plane of two of its variables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from shrinkwood.design.new_levels import part_of_a_batch
from shrinkwood.design.response import as_floats, as_vector, code_classes
from shrinkwood.design.table import kind_of
from shrinkwood.ensembles.sklearn_adapter import foreign_predictions
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.base import Model
from shrinkwood.interpretation.partial_dependence import (
    CELLS_PER_CALL,
    as_named,
    grid_rows,
    is_factor,
    response_name_of,
    usable_rows,
    variables_named,
)
from shrinkwood.interpretation.raw_rows import RawRows
from shrinkwood.runtime.threads import row_blocks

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


def surface(model: Any, data: Any, y: Any, variables: Sequence[str | int] | None) -> Surface:
    """Any other predictor is held at its median, or at its commonest value."""
    rows, _, known = usable_rows(model, data, "boundary")
    if variables is None and len(known) != 2:
        raise ShrinkwoodError(
            f"The model has {len(known):,} predictors. Name two, as in variables={known[:2]}."
        )
    names = variables_named(known if variables is None else variables, known, rows)
    if len(names) != 2:
        raise ShrinkwoodError(f"variables={variables!r} must name two predictors.")
    axes = {name: _even_axis(model, name, rows.column(name)) for name in names}
    others = [name for name in known if name not in names]
    typical = rows.take(np.zeros(1, np.intp))
    if others:
        typical = typical.with_values({name: _typical(rows.column(name), name) for name in others})

    shape = [len(axis) for axis in axes.values()]
    cells, parts = np.indices(shape).reshape(2, -1), []
    for block in row_blocks(cells.shape[1], max(1, CELLS_PER_CALL // len(rows.position))):
        values = {
            name: axes[name].take(at) for name, at in zip(names, cells[:, block], strict=True)
        }
        plane = typical.take(np.zeros(block.stop - block.start, np.intp)).with_values(values)
        with part_of_a_batch():
            parts.append(foreign_predictions(model, plane.data))
    predicted = np.concatenate(parts).reshape(*shape, *parts[0].shape[1:])
    classes = np.asarray(model.classes_) if is_classifier(model) else None
    with part_of_a_batch():
        points, response = _observed(model, data, y, names)
    return Surface(
        axes,
        predicted,
        points,
        response,
        classes,
        response_name_of(model),
        bool(others),
        hasattr(model, "treatment"),
    )


def _observed(
    model: Any, data: Any, y: Any, names: list[str]
) -> tuple[dict[str, pd.Series], np.ndarray | None]:
    """The rows' values of two variables, and their response where `data` or `y` gives it."""
    rows, response = RawRows.of(data), None
    if isinstance(model, Model):
        expression = model.design_.formula.response
        is_given = y is not None or (expression and rows.position.keys() >= {*expression.columns()})
        if is_given and not hasattr(model, "treatment"):
            sample = model.read_scored(data, y)
            rows, response = rows.take(sample.rows), sample.y
    elif y is not None:
        y = as_vector(y, "y", rows.n)
        response = (
            code_classes(y, "y", model.classes_)[0] if is_classifier(model) else as_floats(y, "y")
        )
    return {name: as_named(model, rows).column(name) for name in names}, response


def _even_axis(model: Any, name: str, values: pd.Series) -> pd.Series:
    if is_factor(model, name, values):
        return values.take(grid_rows(values, name, _MOST_LEVELS)).astype("category")
    low, high = values.dropna().agg(["min", "max"])
    if not low < high:
        raise ShrinkwoodError(f"{name!r} takes a single value, so it spans no axis.")
    return pd.Series(low + (high - low) * np.linspace(0, 1, _SURFACE_POINTS))


def _typical(values: pd.Series, name: str) -> pd.Series:
    present = values.dropna()
    if present.empty:
        return values.iloc[:1]
    if kind_of(values, name) == "factor":
        return present[(present == present.mode().iloc[0]).to_numpy()].iloc[:1]
    return present.sort_values().iloc[[(len(present) - 1) // 2]]
