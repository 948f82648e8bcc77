"""Models' predictions along one numeric column, while the others stay at typical values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import as_numbers, kind_of, label
from shrinkwood.design.raw_rows import RawRows
from shrinkwood.design.roles import columns_named
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number, listed
from shrinkwood.estimator.base import Model
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.inference.counterfactuals import grid_of, typical_row
from shrinkwood.interpretation.predictor import ModelPredictor, as_predictor

_STEPS = 800  # enough for a tree's jump to look vertical


def named_models(models: Any) -> dict[Any, Any]:
    """One model, a list or a dict, as a dict. Unnamed ones go by their class, or their settings."""
    if not isinstance(models, Mapping):
        models = list(models) if isinstance(models, list | tuple) else [models]
        namings = (
            [type(model).__name__ for model in models],
            [" ".join(repr(model).replace("formula=", "").split()) for model in models],
            [f"{type(model).__name__} {k}" for k, model in enumerate(models, 1)],
        )
        names = next(names for names in namings if len(set(names)) == len(names))
        models = dict(zip(names, models, strict=True))
    if not models:
        raise ShrinkwoodError("There is no model in this list. Pass at least one fitted model.")
    return dict(models)


class PredictionGrid(NamedTuple):
    """Rows that run along the column `x`, to put to models of one response."""

    predictors: dict[Any, ModelPredictor]
    x: str
    grid: RawRows
    grids: list[RawRows]  # for each model: one that reads `x` as a factor gets the nearest level
    holds_others: bool

    @property
    def first(self) -> ModelPredictor:
        return next(iter(self.predictors.values()))

    def curves(self) -> pd.DataFrame:
        """A column per model; of two classes, the positive one's; of more, a column per class."""
        classes = self.first.classes
        if classes is not None and len(classes) > 2:
            return pd.DataFrame(
                self.first.predict(self.grids[0]), columns=list(map(label, classes))
            )
        predicted = [
            predictor.predict(grid)
            for predictor, grid in zip(self.predictors.values(), self.grids, strict=True)
        ]
        if classes is not None:
            predicted = [probabilities[:, self.positive] for probabilities in predicted]
        return pd.DataFrame(np.column_stack(predicted), columns=list(map(str, self.predictors)))

    @property
    def positive(self) -> int:
        model = self.first.model
        return (
            int(model.positive_class_ == model.classes_[1]) if isinstance(model, Supervised) else 1
        )

    def outside(self) -> np.ndarray:
        """For each row of the grid and each model, whether it is outside the training domain."""
        flags = [
            predictor.model.outside_domain(grid.data)
            if isinstance(predictor.model, Model)
            else np.zeros(grid.n)
            for predictor, grid in zip(self.predictors.values(), self.grids, strict=True)
        ]
        return np.column_stack(flags).astype(bool)

    def bands(self, level: float) -> dict[str, pd.DataFrame]:
        """By kind, widest first, the intervals of a model that is drawn alone, as one curve."""
        check_number("level", level, 0, 1, strict=True)
        model, classes = self.first.model, self.first.classes
        is_one_curve = len(self.predictors) == 1 and (classes is None or len(classes) == 2)
        kinds = (
            model.protocol.interval_kinds if is_one_curve and isinstance(model, Supervised) else ()
        )
        return {
            kind: model.predict_interval(self.grids[0].data, level, kind=kind)
            for kind in sorted(kinds, reverse=True)
            if kind == "confidence" or level <= model.protocol.highest_level
        }

    def points(self, data: Any, y: Any) -> tuple[pd.Series, np.ndarray | None]:
        """The rows' `x`, and their response if it is known, on the scale of the curves."""
        rows, response = self.first.observed(data, y)
        if response is not None and self.first.classes is not None:
            response = (response == self.positive) * 1.0 if len(self.first.classes) == 2 else None
        return _as_axis(rows.column(self.x)), response


def prediction_grid(models: Any, data: Any, x: str | None, held_out: Any = None) -> PredictionGrid:
    """The grid spans both tables. By default, `x` is the first column that is more than a dummy."""
    predictors = {name: as_predictor(m, "plot.fit") for name, m in named_models(models).items()}
    _check_alike(list(predictors.values()))
    first = next(iter(predictors.values()))
    rows = first.usable_rows(data)[0]
    variables = list(
        dict.fromkeys(
            name for predictor in predictors.values() for name in predictor.variables(rows)
        )
    )
    kinds = {name: kind_of(rows.column(name), name) for name in variables}
    read = {
        *variables,
        *(name for predictor in predictors.values() for name in _also_read(predictor, rows)),
    }
    factors = {
        name
        for name in read
        for predictor in predictors.values()
        if _reads_levels(predictor, rows, name)
    }
    numeric = [name for name in variables if kinds[name] != "factor"]
    if not numeric:
        raise ShrinkwoodError("The model has no numeric column to draw along.")
    if x is None:
        x = max(numeric, key=lambda name: (rows.column(name).nunique() > 2, name not in factors))
    check_choice("x", x, numeric)

    along = _as_axis(rows.column(x)).dropna()
    if held_out is not None:
        along = pd.concat([along, _as_axis(first.usable_rows(held_out)[0].column(x))])
    steps = pd.Series(along.min() + (along.max() - along.min()) * np.linspace(0, 1, _STEPS))
    typical = typical_row(rows, read - {x}, lambda values: _as_axis(values).mean(), factors)
    grid = grid_of({x: steps}).applied(typical)
    grids = [
        grid_of({x: _nearest_levels(rows.column(x), steps)}).applied(typical)
        if x in predictor.variables(rows) and _reads_levels(predictor, rows, x)
        else grid
        for predictor in predictors.values()
    ]
    return PredictionGrid(predictors, x, grid, grids, len(variables) > 1)


def _reads_levels(predictor: ModelPredictor, rows: RawRows, name: str) -> bool:
    """Whether a column is a factor to this model: by its type, in `C()`, or as an absorbed one."""
    if predictor.is_factor(name, rows.column(name)):
        return True
    if not isinstance(predictor.model, Model):
        return False
    schema = predictor.model.design_.schema
    return name in schema.sources() and name not in schema.numbers


def _nearest_levels(values: pd.Series, steps: pd.Series) -> pd.Series:
    levels = values.dropna().drop_duplicates().sort_values()
    return levels.take(pd.Index(_as_axis(levels)).get_indexer(steps, method="nearest"))


def _check_alike(predictors: list[ModelPredictor]) -> None:
    responses = {
        (predictor.response_name, predictor.predicts_effects, str(predictor.classes))
        for predictor in predictors
    }
    if len(responses) > 1:
        names = listed(predictor.response_name for predictor in predictors)
        raise ShrinkwoodError(
            "The models do not predict the same thing ({names}), so they cannot share an axis."
            " Draw them apart.",
            names=names,
        )
    classes = predictors[0].classes
    if len(predictors) > 1 and classes is not None and len(classes) > 2:
        raise ShrinkwoodError("Each of these classes takes a curve. Draw one model at a time.")


def _also_read(predictor: ModelPredictor, rows: RawRows) -> list[str]:
    """With the predictors, the offsets and weights, on which a curve or its bands depend."""
    model = predictor.model
    if not isinstance(model, Model):
        return []
    names = [*model.design_.schema.sources(), *columns_named(model.protocol.named_roles().weights)]
    return [name for name in names if name in rows.position]


def _as_axis(values: pd.Series) -> pd.Series:
    name = label(values.name)
    if kind_of(values, name) == "date":
        return pd.to_datetime(values)
    return pd.Series(as_numbers(values, name))
