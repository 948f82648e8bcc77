"""Any scikit-learn estimator, fitted and scored like one of ours.

Such estimators declare no capabilities, so this module alone looks at their attributes.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from shrinkwood.design.response.kinds import Task
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.base import Model
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.narrowing import has_coefficients, predicts_effects
from shrinkwood.estimator.supervised import Supervised

# Steps that pick columns by name or encode categories, and so want a table.
_TABLE_STEPS = {"ColumnTransformer", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}


def as_supervised(estimator: Any) -> Supervised:
    """One of our predictive models as it is; any other estimator wrapped in `SklearnAdapter`."""
    if predicts_effects(estimator):
        raise ShrinkwoodError(
            "{name} estimates the effect of a treatment, and this needs a model that predicts the"
            " response.",
            name=type(estimator).__name__,
        )
    if isinstance(estimator, Supervised):
        return estimator
    needs = ("fit", "predict", "get_params", "__sklearn_tags__")
    if (
        isinstance(estimator, type)
        or not all(hasattr(estimator, name) for name in needs)
        or get_tags(estimator).estimator_type not in ("regressor", "classifier")
    ):
        raise ShrinkwoodError(
            "{estimator!r:.60} is not a regressor or a classifier. Pass an estimator such as"
            " TreeRegressor(), ours or scikit-learn's.",
            estimator=estimator,
        )
    return SklearnAdapter(estimator=estimator)


def check_predicts(model: object, function: str) -> None:
    is_unsupervised = isinstance(model, Model) and model.protocol.response_task == "unsupervised"
    if is_unsupervised or isinstance(model, type) or not hasattr(model, "predict"):
        raise ShrinkwoodError(
            "{function} needs a model that predicts a response, not {model!r:.60}.",
            function=function,
            model=model,
        )


class SklearnAdapter(Supervised):
    """Gives `estimator` the design matrix, or a table of the variables if it codes them itself.

    A `random_state` that the estimator leaves at None is taken from ours.
    """

    estimator: Any = None
    missing: str = "drop"
    weights: str | None = None
    groups: str | None = None
    random_state: int | None = 0

    as_table_: bool = fitted()
    as_sparse_: bool = fitted()
    estimator_: Any = fitted()

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(
            routes_missing=self.missing != "impute"
            and (self._wants_table() or get_tags(self.estimator).input_tags.allow_nan)
        )

    @property
    def _response_task(self) -> Task:
        return "classification" if is_classifier(self.estimator) else "regression"

    def _wants_table(self) -> bool:
        steps = self.estimator.get_params().values()
        return any(type(step).__name__ in _TABLE_STEPS for step in steps)

    def _fit(self, sample: Sample) -> None:
        estimator = seeded_clone(self.estimator, self._seed())
        self.as_table_ = self._wants_table()
        self.as_sparse_ = get_tags(estimator).input_tags.sparse
        weights = {}
        if sample.weights is not None and has_fit_parameter(estimator, "sample_weight"):
            weights = {"sample_weight": sample.weights}
        elif sample.weights is not None:
            if (sample.weights % 1).any():
                raise ShrinkwoodError(
                    "{name} takes no weights, and only whole numbers can be given to it as"
                    " repeated rows. Leave the weights out.",
                    name=type(estimator).__name__,
                )
            sample = sample.take(np.repeat(np.arange(sample.n), sample.weights.astype(np.intp)))
        self.estimator_ = estimator.fit(self._input(sample), sample.y, **weights)

    def _input(self, sample: Sample) -> Any:
        if self.as_table_:
            return _variables(sample)
        matrix = sample.matrix() if self.as_sparse_ else sample.dense()
        if sparse.issparse(matrix):  # scikit-learn's trees and SVMs refuse 64-bit indices
            indices, starts = sparse.safely_cast_index_arrays(matrix)
            matrix = sparse.csr_array((matrix.data, indices, starts), matrix.shape)
        return matrix

    def _predict(self, sample: Sample) -> np.ndarray:
        return sklearn_predictions(self.estimator_, self._input(sample))


def class_name(model: Supervised) -> str:
    """The name of the class that the user chose."""
    return type(model.estimator if isinstance(model, SklearnAdapter) else model).__name__


def linear_coefficients(model: Supervised) -> np.ndarray | None:
    """A row per equation: the intercept, then the slopes. Of two classes, the positive one's."""
    if not isinstance(model, SklearnAdapter):
        return _stacked(model.intercept_, model.coef_) if has_coefficients(model) else None
    if not hasattr(model.estimator_, "coef_"):
        return None
    values = _stacked(getattr(model.estimator_, "intercept_", 0), model.estimator_.coef_)
    # scikit-learn's coefficients speak of the second class in sorted order.
    is_binary = model.protocol.is_classifier() and len(model.classes_) == 2 and len(values) == 1
    return -values if is_binary and model.positive_class_ != model.classes_[1] else values


def _stacked(intercept: Any, coef: np.ndarray) -> np.ndarray:
    slopes = np.atleast_2d(coef)
    return np.column_stack([np.broadcast_to(intercept, len(slopes)), slopes])


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy that never draws from NumPy's global generator."""
    estimator = clone(estimator)
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unseeded, seed % 2**31))


def sklearn_predictions(estimator: Any, X: Any) -> np.ndarray:
    """Numbers, or class probabilities. A classifier that has none gives its vote."""
    if not is_classifier(estimator):
        return np.asarray(estimator.predict(X), np.float64).reshape(-1)
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(X), np.float64)
    return np.equal.outer(estimator.predict(X), estimator.classes_).astype(np.float64)


def _variables(sample: Sample) -> pd.DataFrame:
    features = sample.features()
    features = features.toarray() if sparse.issparse(features) else features
    columns = {}
    for feature, values in zip(sample.design.feature_list(), features.T, strict=True):
        if feature.levels is not None:
            codes = np.nan_to_num(values, nan=-1).astype(np.intp)
            values = pd.Categorical.from_codes(codes, feature.levels)
        columns[feature.name] = values
    return pd.DataFrame(columns)
