"""The bases of the models that have a response, and so predict and score."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from shrinkwood.design.averaging import over_unknown_levels
from shrinkwood.design.formula.algebra import response_of
from shrinkwood.design.frames.containers import as_column
from shrinkwood.design.intake import training_sample
from shrinkwood.design.response.kinds import Task, baseline_index
from shrinkwood.design.response.proportions import Proportions
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.conformal_mixin import INTERVAL_KINDS, ConformalMixin, ConformalProtocol
from shrinkwood.estimator.dask_predict import partitionwise
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.sums import Sum
from shrinkwood.families import Family, default_family, family_named, known_family
from shrinkwood.families.binomial import counts_trials


class Supervised(ConformalMixin):
    """A model with a response. `response_task` says whether it is a classifier."""

    threshold_: float = fitted(optional=True)
    """Of two classes, the probability from which `predict` answers with the positive one."""

    @property
    def protocol(self) -> "SupervisedProtocol[Self]":
        return SupervisedProtocol(self)

    def _predict(self, sample: Sample) -> np.ndarray:
        """One number per row, or one probability per row and class. There is at least one row."""
        raise NotImplementedError

    def _as_sum(self) -> Sum | None:
        """The fitted model's output as a sum, on some scale; None if it is not one."""
        return None

    @property
    def _family_object(self) -> Family:
        raise AttributeError("Only a model with coefficients or curves has a family.")

    def _risk_sample(self, sample: Sample, times: np.ndarray) -> np.ndarray:
        """Of a model of censored times: `predict_risk` for coded rows, as tools need it."""
        raise NotImplementedError

    def _split_importance(self, kind: str) -> np.ndarray:
        """Of a model that `has_split_importance`."""
        raise NotImplementedError

    def _out_of_bag_predictor(self, rows: np.ndarray) -> Callable[[Sample], np.ndarray]:
        """Of a model that `has_out_of_bag`."""
        raise NotImplementedError

    def _is_classifier(self) -> bool:
        return self._response_task == "classification"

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

    def with_threshold(self, threshold: float) -> Self:
        """A copy that predicts the positive class from this probability up, saved or not.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> model = sw.GLM("arrest ~ age + prio", family="logit").fit(data)
        >>> int(model.with_threshold(0).predict(data).sum())
        432
        """
        self._check_fitted()
        check_number("threshold", threshold, 0, 1)
        if not self._is_classifier() or len(self.classes_) != 2:
            raise ShrinkwoodError("A threshold needs a model of two classes.")
        model = copy(self)
        model.threshold_ = float(threshold)
        return model

    def _class_codes(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's position in `classes_`: the likeliest, unless the model has a threshold."""
        if "threshold_" not in vars(self):
            return probabilities.argmax(axis=1)
        negative = baseline_index(self.classes_, self.design_.baseline)
        return np.where(probabilities[:, 1 - negative] >= self.threshold_, 1 - negative, negative)

    def _predict_sample(self, sample: Sample) -> np.ndarray:
        """`_predict`, with a column for each class of `sample`, even one that the fit lacked."""
        if not sample.n:
            return np.empty((0, len(self.classes_)) if self._is_classifier() else 0)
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
        sample = self.protocol.read_new(X)
        predicted = self._predict_sample(sample)
        if scale == "original":
            predicted = self._original_mean(sample, predicted)
        elif self._is_classifier():
            predicted = self.classes_[self._class_codes(predicted)]
        return sample.expand_to_table(predicted)

    @available_if(_is_classifier)
    @partitionwise
    def predict_proba(self, X: Any) -> np.ndarray:
        """One probability per row of `X` and entry of `classes_`."""
        sample = self.protocol.read_new(X)
        return sample.expand_to_table(self._predict_sample(sample))

    @available_if(lambda self: self._capabilities.has_inference or not self._is_classifier())
    @partitionwise
    def predict_interval(
        self, new: Any, level: float = 0.95, *, kind: str | None = None, scale: str = "formula"
    ) -> pd.DataFrame:
        """For each row: `fit`, `low`, `high`, and whether it is `outside_domain`.

        A "prediction" interval is for one new response, and a "confidence" interval for its mean.
        By default, `kind` is "prediction" for numbers and counts, and "confidence" for
        probabilities and effects; `attrs["kind"]` says which. `scale="original"` undoes a
        transformed response, and `fit` is then its mean.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("wage")
        >>> model = sw.Lasso("log(wage) ~ age + education").fit(data[:2000])
        >>> new = model.predict_interval(data[2000:], level=0.9, scale="original")
        >>> float(data["wage"][2000:].between(new["low"], new["high"]).mean().round(1))
        0.9
        """
        kind = self._checked_interval_kind(level, kind, scale)
        sample = self._read_for_interval(new, kind)
        fit, low, high = self._interval_sample(sample, level, kind)
        if scale == "original":
            if kind == "prediction":
                low, high = self._original_bounds(low, high)
            else:
                low, high = self._original_mean_bounds(sample, fit, low, high, level)
            fit = self._original_mean(sample, fit)
        bounds = {"fit": fit, "low": low, "high": high}
        columns = {name: sample.expand_to_table(values) for name, values in bounds.items()}
        table = pd.DataFrame(columns | {"outside_domain": self._outside(sample)}, sample.index)
        return with_interval_kind(table, kind)

    def _checked_interval_kind(self, level: float, kind: str | None, scale: str) -> str:
        self._check_scale(scale)
        if isinstance(level, str) and level in INTERVAL_KINDS:
            raise ShrinkwoodError(
                "The second argument of predict_interval is the level. Write kind={kind!r}.",
                kind=level,
            )
        check_number("level", level, 0, 1, strict=True)
        kind = self._default_interval_kind if kind is None else kind
        check_choice("kind", kind, INTERVAL_KINDS)
        if (
            not self._capabilities.has_inference
            and self._interval_kinds
            and kind not in self._interval_kinds
        ):
            raise ShrinkwoodError(
                "This {name} has no interval of kind={kind!r}. Ask for kind={other!r}.",
                name=type(self).__name__,
                kind=kind,
                other=self._interval_kinds[0],
            )
        return kind

    def _read_for_interval(self, new: Any, kind: str) -> Sample:
        return self.protocol.read_new(new)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, else R², on the rows predicted. A formula needs no `y`."""
        from sklearn.metrics import r2_score

        if self._is_classifier() and self.formula is None and y is not None:
            # A fold may hold a class that the fit never saw: it counts as an error.
            sample = self.protocol.read_new(X)
            if sample.n:
                predicted = self.classes_[self._class_codes(self._predict_sample(sample))]
                hits = (sample.expand_to_table(predicted) == np.ravel(as_column(y)))[sample.rows]
                weights = None if sample_weight is None else np.ravel(sample_weight)[sample.rows]
                return float(np.average(hits, weights=weights))
        sample = self.protocol.read_scored(X, y, sample_weight)
        predicted = self._predict_sample(sample)
        if self._is_classifier():
            hits = self._class_codes(predicted) == sample.y
            return float(np.average(hits, weights=sample.weights))
        return float(r2_score(sample.y, predicted, sample_weight=sample.weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.positive_only = self._response_task == "count"
        if self._is_classifier():
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(
                multi_class=not self._capabilities.two_classes_only
            )
        else:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        return tags


M = TypeVar("M", bound=Supervised, covariant=True)


class SupervisedProtocol(ConformalProtocol[M]):
    """What tools call on a model that has a response."""

    def is_classifier(self) -> bool:
        return self._model._is_classifier()

    def class_codes(self, probabilities: np.ndarray) -> np.ndarray:
        return self._model._class_codes(probabilities)

    def as_sum(self) -> Sum | None:
        return self._model._as_sum()

    @property
    def family_object(self) -> Family:
        return self._model._family_object

    def risk_sample(self, sample: Sample, times: np.ndarray) -> np.ndarray:
        return self._model._risk_sample(sample, times)

    def split_importance(self, kind: str) -> np.ndarray:
        return self._model._split_importance(kind)

    def out_of_bag_predictor(self, rows: np.ndarray) -> Callable[[Sample], np.ndarray]:
        return self._model._out_of_bag_predictor(rows)


class Regressor(Supervised):
    @property
    def _response_task(self) -> Task:
        return "regression"


class Classifier(Supervised):
    @property
    def _response_task(self) -> Task:
        return "classification"


class FamilyModel(Supervised):
    """A model whose `family` decides what it predicts."""

    family: str
    _takes_ordered = False

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(
            takes_offset=True, two_classes_only=self._tagged_family.two_classes
        )

    @property
    def _family_object(self) -> Family:
        return self._as_read(family_named(self.family))

    @property
    def _tagged_family(self) -> Family:
        """scikit-learn reads tags before `fit`, which is where a wrong setting must be refused."""
        return self._as_read(known_family(self.family) or default_family("regression"))

    def _as_read(self, family: Family) -> Family:
        """A family of two classes also takes their shares. Before a fit, only cbind() shows it."""
        if not family.two_classes:
            return family
        is_share = "classes_" not in vars(self) if "design_" in vars(self) else self._counts_trials
        return family.for_task("proportion") if is_share else family

    @property
    def _counts_trials(self) -> bool:
        with suppress(ShrinkwoodError):  # a bad formula is for `fit` to refuse
            return isinstance(self.formula, str) and counts_trials(response_of(self.formula))
        return False

    def _read_training(
        self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any
    ) -> Sample:
        self._check_task()
        family = family_named(self.family)
        options: dict[str, Any] = {
            "missing": self._missing_policy(),
            "roles": self._named_roles().overridden(**roles),
            "sample_weight": sample_weight,
        }
        if family.two_classes:
            sample = training_sample(self.formula, X, y, task=None, **options)
            if sample.task in ("classification", "proportion"):
                return sample
            if sample.task == "regression" and 0 <= sample.y.min() < sample.y.max() <= 1:
                return _as_shares(sample)
        return training_sample(self.formula, X, y, task=family.task, **options)

    def _fit_sample(self, sample: Sample) -> Self:
        if self._tagged_family.is_ordered and not self._takes_ordered:
            raise ShrinkwoodError(
                "{name} cannot fit family={family!r}. Use GLM, or family='multinomial', which"
                " ignores the order of the classes.",
                name=type(self).__name__,
                family=self.family,
            )
        return super()._fit_sample(sample)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_positive = self._tagged_family.link.is_positive and not self._is_classifier()
        tags.target_tags.positive_only = is_positive
        return tags

    def _family_parameters(self) -> Mapping[str, float]:
        return vars(self).get("family_parameters_", {})

    @property
    def theta_(self) -> float:
        """Of a negative binomial fit, whose variance is mean + mean² / theta."""
        if "theta" not in (parameters := self._family_parameters()):
            raise AttributeError("Only a fitted model of family='negbin' has a theta_.")
        return parameters["theta"]

    @property
    def _response_task(self) -> Task:
        return self._tagged_family.task

    def _check_task(self) -> None:
        family_named(self.family)


def with_interval_kind(table: pd.DataFrame, kind: str) -> pd.DataFrame:
    """The kind is printed in the table's corner, and programs read it in `attrs`."""
    table.columns.name = table.attrs["kind"] = kind
    return table


def _as_shares(sample: Sample) -> Sample:
    if sample.counts is not None and sample.roles.weights is None:
        raise ShrinkwoodError(
            "sample_weight repeats rows, so it cannot count the trials behind a share. Give them"
            " to the setting weights, or write cbind(successes, failures) on the left of ~."
        )
    return sample.with_response(Proportions(sample.y, trials=np.ones(sample.n)))
