"""The one way to ask a fitted model, ours or scikit-learn's, for predictions on altered rows.

predictor = as_predictor(model, "the tool's name")
rows, weights = predictor.usable_rows(data)
predictor.predict(rows.take(positions).with_values({"age": ages}))
"""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from shrinkwood.design.frames.table import kind_of
from shrinkwood.design.frames.vectors import as_floats, as_vector
from shrinkwood.design.lags import refuse_lags
from shrinkwood.design.new_levels import part_of_a_batch
from shrinkwood.design.raw_rows import RawRows
from shrinkwood.design.response.kinds import code_classes
from shrinkwood.design.roles import NO_ROLES, columns_named
from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.sklearn_adapter import check_predicts, sklearn_predictions
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.base import Model
from shrinkwood.estimator.narrowing import predicts_effects


def as_predictor(model: BaseEstimator, tool: str) -> "ModelPredictor":
    check_predicts(model, tool)
    if isinstance(model, Model):
        model.protocol.check_fitted()
        return _ShrinkwoodPredictor(model, tool)
    check_is_fitted(model)
    return ModelPredictor(model, tool)


class ModelPredictor:
    """What scikit-learn's interface says of a model. It gets the user's own columns, uncoded."""

    response_name = "y"
    baseline: str | None = None
    predicts_effects = predicts_hazards = False

    def __init__(self, model: Any, tool: str) -> None:
        self.model, self.tool = model, tool
        self.classes = np.asarray(model.classes_) if is_classifier(model) else None

    def predict(self, rows: RawRows) -> np.ndarray:
        """A number per row, or a probability per row and entry of `classes`."""
        with part_of_a_batch():  # `usable_rows` has already warned of new levels
            return sklearn_predictions(self.model, rows.data)

    def usable_rows(self, data: Any) -> tuple[RawRows, np.ndarray | None]:
        """The rows that the model can predict, and their weights."""
        return self._not_empty(RawRows.of(data)), None

    def variables(self, rows: RawRows) -> list[str]:
        """The columns that the model predicts from."""
        return list(rows.position)

    def is_factor(self, name: str, values: pd.Series) -> bool:
        return types.is_bool_dtype(values) or kind_of(values, name) == "factor"

    def check_levels(self, rows: RawRows) -> None:
        """Warn of levels that the fit never saw, where the model can tell."""

    def observed(self, data: Any, y: Any) -> tuple[RawRows, np.ndarray | None]:
        """The rows, and their response if it is given: numbers, or positions in `classes`."""
        rows = RawRows.of(data)
        if y is None:
            return rows, None
        y = as_vector(y, "y", rows.n)
        if self.classes is None:
            return rows, as_floats(y, "y")
        return rows, code_classes(y, "y", self.classes)[0]

    def _not_empty(self, rows: RawRows) -> RawRows:
        if not rows.n:
            raise ShrinkwoodError("{tool} needs at least one complete row.", tool=self.tool)
        return rows


class _ShrinkwoodPredictor(ModelPredictor):
    """Our models also know their terms, their response and their roles."""

    def __init__(self, model: Model, tool: str) -> None:
        super().__init__(model, tool)
        refuse_lags(model.design_.formula, tool)
        self.design, self.predicts_effects = (
            model.design_,
            predicts_effects(model),
        )
        self.predicts_hazards = model.protocol.response_task == "survival"
        self.response_name, self.baseline = self.design.response_name, self.design.baseline

    def usable_rows(self, data: Any) -> tuple[RawRows, np.ndarray | None]:
        rows = RawRows.of(data)
        sample = unscored_sample(self.model, rows, "weights")
        return self._not_empty(self._named(rows).take(sample.rows)), sample.weights

    def variables(self, rows: RawRows) -> list[str]:
        return predictors_of(self.model)

    def is_factor(self, name: str, values: pd.Series) -> bool:
        reads = (factor.arguments for factor in self.design.schema.factors.values())
        is_in_c = any(arguments and arguments[0].name == name for arguments in reads)  # C(name)
        return is_in_c or super().is_factor(name, values)

    def check_levels(self, rows: RawRows) -> None:
        self.model.protocol.read_unscored(rows.data, NO_ROLES)

    def observed(self, data: Any, y: Any) -> tuple[RawRows, np.ndarray | None]:
        rows, response = RawRows.of(data), self.design.formula.response
        is_given = y is not None or (response and rows.position.keys() >= {*response.columns()})
        if self.predicts_effects or not is_given:
            return self._named(rows), None
        with part_of_a_batch():
            sample = self.model.protocol.read_scored(data, y)
        return self._named(rows).take(sample.rows), sample.y

    def _named(self, rows: RawRows) -> RawRows:
        """Where the model reads the columns by position, they take its names."""
        if self.design.by_name and isinstance(rows.data, pd.DataFrame):
            return rows
        return RawRows(rows.data, {name: j for j, name in enumerate(self.design.schema.numbers)})


def unscored_sample(model: Model, rows: RawRows, *roles: str, sample_weight: Any = None) -> Sample:
    """The rows that a model can predict, with those of its `roles` that go with them."""
    model_roles = model.protocol.named_roles().only(*roles)
    values = {
        r: v for r, v in model_roles.given().items() if not columns_named(v) and len(v) == rows.n
    }
    return model.protocol.read_unscored(
        rows.data, model_roles.within(rows.data).overridden(**values), sample_weight
    )


def predictors_of(model: Model) -> list[str]:
    """The table's columns that a fitted model's terms read; an offset is not a predictor."""
    formula = model.design_.formula
    sources = (name for variable in formula.variables() for name in formula.sources_of(variable))
    return list(dict.fromkeys(sources))
