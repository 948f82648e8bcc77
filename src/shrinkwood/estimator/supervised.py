"""The bases of the models that have a response, and so predict and score."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from shrinkwood.design.averaging import over_unknown_levels
from shrinkwood.design.containers import as_column
from shrinkwood.design.response import Task, baseline_index
from shrinkwood.design.sample import Sample
from shrinkwood.errors import check_number
from shrinkwood.estimator.calibrated import Calibrated
from shrinkwood.estimator.dask_predict import partitionwise
from shrinkwood.estimator.sums import Sum
from shrinkwood.families import FAMILIES, Family, default_family, family_named


class Supervised(Calibrated):
    """A model with a response. `response_task` says whether it is a classifier."""

    def _predict(self, sample: Sample) -> np.ndarray:
        """One number per row, or one probability per row and class. There is at least one row."""
        raise NotImplementedError

    def as_sum(self) -> Sum | None:
        """The fitted model's output as a sum, on some scale; None if it is not one."""
        return None

    def is_classifier(self) -> bool:
        return self.response_task == "classification"

    @property
    def baseline_class_(self) -> Any:
        """The class that the others are measured against."""
        return self.classes_[baseline_index(self.classes_, self.design_.baseline)]

    @property
    def positive_class_(self) -> Any:
        """Of two classes, the one that coefficients, curves and thresholds speak of."""
        if len(self.classes_) != 2:
            raise AttributeError("Only a model of two classes has a positive_class_.")
        return self.classes_[1 - baseline_index(self.classes_, self.design_.baseline)]

    def predict_sample(self, sample: Sample) -> np.ndarray:
        """`_predict`, with a column for each class of `sample`, even one that the fit lacked."""
        if not sample.n:
            return np.empty((0, len(self.classes_)) if self.is_classifier() else 0)
        predicted = over_unknown_levels(sample.with_design(self.design_), self._predict)
        if sample.classes is None or sample.n_classes == len(self.classes_):
            return predicted
        probabilities = np.zeros((sample.n, sample.n_classes))
        probabilities[:, np.isin(sample.classes, self.classes_)] = predicted
        return probabilities

    @partitionwise
    def predict(self, X: Any, *, scale: str = "formula") -> np.ndarray:
        """One prediction per row of `X`, on the scale of the formula's left-hand side.

        With `log(price)` there, `scale="original"` gives the mean price.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("wage")
        >>> model = sw.OLS("log(wage) ~ age + education").fit(data)
        >>> round(model.predict(data, scale="original").mean()), round(data["wage"].mean())
        (112, 112)
        """
        self._check_scale(scale)
        sample = self.read_new(X)
        predicted = self.predict_sample(sample)
        if scale == "original":
            predicted = self.original_mean(sample, predicted)
        elif self.is_classifier():
            predicted = self.classes_[predicted.argmax(axis=1)]
        return sample.expand_to_table(predicted)

    @available_if(is_classifier)
    @partitionwise
    def predict_proba(self, X: Any) -> np.ndarray:
        """One probability per row of `X` and entry of `classes_`."""
        sample = self.read_new(X)
        return sample.expand_to_table(self.predict_sample(sample))

    @available_if(lambda self: not self.is_classifier())
    @partitionwise
    def predict_interval(
        self, X: Any, level: float = 0.95, *, scale: str = "formula"
    ) -> pd.DataFrame:
        """For each row: `fit`, `low` and `high` for one new response, and `outside_domain`.

        The bounds come from errors on held-out rows, and are wider where those were larger.
        `scale="original"` undoes a transformed response, and `fit` is then its mean.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("wage")
        >>> model = sw.Lasso("log(wage) ~ age + education").fit(data[:2000])
        >>> new = model.predict_interval(data[2000:], level=0.9, scale="original")
        >>> float(data["wage"][2000:].between(new["low"], new["high"]).mean().round(1))
        0.9
        """
        self._check_scale(scale)
        check_number("level", level, 0, 1, strict=True)
        sample = self.read_new(X)
        return self._interval_table(sample, *self.interval_sample(sample, level), scale)

    def _interval_table(
        self,
        sample: Sample,
        fit: Any,
        low: Any,
        high: Any,
        scale: str = "formula",
        confidence: float | None = None,
    ) -> pd.DataFrame:
        """What every `predict_interval` returns. Bounds on a mean come with their `confidence`."""
        self._check_scale(scale)
        if scale == "original":
            if confidence is None:
                low, high = self.original_bounds(low, high)
            else:
                low, high = self._original_mean_bounds(sample, fit, low, high, confidence)
            fit = self.original_mean(sample, fit)
        bounds = {"fit": fit, "low": low, "high": high}
        columns = {name: sample.expand_to_table(values) for name, values in bounds.items()}
        return pd.DataFrame(columns | {"outside_domain": self._outside(sample)}, sample.index)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, else R², on the rows predicted. A formula needs no `y`."""
        from sklearn.metrics import r2_score

        if self.is_classifier() and self.formula is None and y is not None:
            # A fold may hold a class that the fit never saw: it counts as an error.
            sample = self.read_new(X)
            if sample.n:
                predicted = self.classes_[self.predict_sample(sample).argmax(axis=1)]
                hits = (sample.expand_to_table(predicted) == np.ravel(as_column(y)))[sample.rows]
                weights = None if sample_weight is None else np.ravel(sample_weight)[sample.rows]
                return float(np.average(hits, weights=weights))
        sample = self.read_scored(X, y, sample_weight)
        predicted = self.predict_sample(sample)
        if self.is_classifier():
            return float(np.average(predicted.argmax(axis=1) == sample.y, weights=sample.weights))
        return float(r2_score(sample.y, predicted, sample_weight=sample.weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.positive_only = self.response_task == "count"
        if self.is_classifier():
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=not self.two_classes_only)
        else:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        return tags


class Regressor(Supervised):
    @property
    def response_task(self) -> Task:
        return "regression"


class Classifier(Supervised):
    @property
    def response_task(self) -> Task:
        return "classification"


class FamilyModel(Supervised):
    """A model whose `family` decides what it predicts."""

    family: str
    takes_offset = True

    @property
    def family_object(self) -> Family:
        return family_named(self.family)

    @property
    def _tagged_family(self) -> Family:
        """scikit-learn reads tags before `fit`, which is where a wrong setting must be refused."""
        is_known = isinstance(self.family, str) and self.family in FAMILIES
        return self.family_object if is_known else default_family("regression")

    @property
    def response_task(self) -> Task:
        return self._tagged_family.task

    @property
    def two_classes_only(self) -> bool:
        return self._tagged_family.two_classes

    def _check_task(self) -> None:
        family_named(self.family)
