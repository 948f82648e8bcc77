"""The base of every estimator: `fit(data)` with a formula, `fit(X, y)` without.

A subclass declares its settings in `__init__` and writes `_fit` and `_predict` on a `Sample`.
Resampling calls `fit_sample` and `predict_sample`, which skip the reading of tables.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from shrinkwood.design.averaging import over_unknown_levels
from shrinkwood.design.containers import as_column
from shrinkwood.design.design import Design
from shrinkwood.design.domain import Domain, learn_domain
from shrinkwood.design.fingerprint import fingerprint
from shrinkwood.design.intake import Roles, new_sample, training_sample
from shrinkwood.design.new_levels import user_level
from shrinkwood.design.response import Task, baseline_index
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import as_frame, is_dask, label
from shrinkwood.errors import ShrinkwoodError, check_choice, listed
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.dask_predict import partitionwise
from shrinkwood.estimator.declared import Declared, fitted
from shrinkwood.families import Family
from shrinkwood.families.by_name import BINARY, TASKS
from shrinkwood.numerics.seeds import as_seed
from shrinkwood.runtime.threads import single_blas

if TYPE_CHECKING:
    from shrinkwood.design.partitions import Partitions


class UnfittedError(ShrinkwoodError, NotFittedError):
    """A result was asked of a model before `fit`."""


class Model(Capabilities, Declared):
    """Settings named `formula`, `missing`, `weights`, `groups`, `cluster`, `treatment` and
    `random_state` are understood here, for the subclasses that have them."""

    formula: str | None = field(default=None, kw_only=False)
    design_: Design = fitted()
    domain_: Domain = fitted(optional=True)
    classes_: np.ndarray = fitted(optional=True)
    n_features_in_: int = fitted(optional=True)
    _unweighted_fingerprint_: Any = fitted(optional=True)
    fingerprint_: Any = fitted(optional=True)
    feature_names_in_: np.ndarray = fitted(optional=True)
    n_rows_: int = fitted()
    n_dropped_: int = fitted()

    expected_failed_checks: ClassVar[dict[str, str]] = {}
    """scikit-learn's checks that do not apply, each with its reason."""

    @classmethod
    def settings_for(cls, family: Family) -> dict[str, Any]:
        """The settings that suit the model to a response of this family, where it has them."""
        return {"task": family.task, "family": family.name}

    @property
    def response_task(self) -> Task:
        return "unsupervised"

    @property
    def two_classes_only(self) -> bool:
        return False

    @property
    def answers_new_levels(self) -> bool:
        """Whether a level that the fit never saw gets an answer, and not a missing value."""
        return False

    def _fit(self, sample: Sample) -> None:
        """Check the settings and set the fitted attributes. Every class has a row."""
        raise NotImplementedError

    def _check_task(self) -> None:
        """Raise if the settings that decide how the response is read are wrong."""

    def _check_state(self) -> None:
        """Raise if the attributes of a loaded model disagree with each other."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table (with a formula) or to `X` and `y`.

        `sample_weight` counts repeated rows: a weight of 2 is that row twice.
        """
        if is_dask(X):
            return self._fit_dask(X, y, sample_weight)
        sample = self.read_training(X, y, sample_weight)
        self.fit_final(sample)
        has_zeros = sample.n < sample.n_complete
        if sample.counts is not None and (has_zeros or np.ptp(sample.counts)):
            # So that a tool knows this table when it comes again without its sample_weight.
            self._unweighted_fingerprint_ = self.fingerprint_
            if has_zeros:
                with suppress(ShrinkwoodError):  # a row of weight zero may hold anything
                    self._unweighted_fingerprint_ = fingerprint(self.read_training(X, y))
        return self

    def _fit_dask(self, frame: Any, y: Any, sample_weight: Any) -> Self:
        from shrinkwood.design.partitions import Partitions

        self._check_task()
        if not self._fits_partitions():
            raise ShrinkwoodError(
                f"{self!r} needs all rows at once, and a Dask table is never gathered silently. Fit"
                " it on data.compute() or on a sample. OLS, GLM, BestSubset, PCA and the gaussian"
                " Ridge, Lasso and ElasticNet work partition by partition."
            )
        formula = (
            "~ ." if self.formula is None and self.response_task == "unsupervised" else self.formula
        )
        if formula is None or y is not None or sample_weight is not None:
            raise ShrinkwoodError(
                "With a Dask table, name the response in a formula and any weights in weights=;"
                " pass neither y nor sample_weight."
            )
        parts = Partitions.survey(
            formula, frame, self.response_task, self._missing_policy(), self.named_roles()
        )
        with self._fitting(parts.head, parts.n_rows, parts.n_dropped):
            self._fit_partitions(parts)
        return self._remember(*parts.traces())

    def _fits_partitions(self) -> bool:
        """Whether `_fit_partitions` serves these settings."""
        return False

    def _fit_partitions(self, parts: "Partitions") -> None:
        """`_fit`, from summaries that each partition of a Dask table sends."""
        raise NotImplementedError

    def _missing_policy(self) -> str:
        missing = getattr(self, "missing", "drop")
        check_choice("missing", missing, ("drop", "impute"))
        return "keep" if self.routes_missing else missing

    def named_roles(self) -> Roles:
        return {r: getattr(self, r, None) for r in ("weights", "groups", "cluster", "treatment")}

    def _roles_in(self, X: Any) -> Roles:
        """The roles whose columns this table has."""
        frame = as_frame(X)
        known = set() if frame is None else {label(name) for name in frame.columns}
        return {
            r: v for r, v in self.named_roles().items() if isinstance(v, str) and label(v) in known
        }

    def read_training(
        self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any
    ) -> Sample:
        self._check_task()
        return training_sample(
            self.formula,
            X,
            y,
            task=self.response_task,
            missing=self._missing_policy(),
            roles=self.named_roles() | {role: v for role, v in roles.items() if v is not None},
            sample_weight=sample_weight,
        )

    def fit_final(self, sample: Sample) -> Self:
        """`fit_sample`, and what only a model in a user's hands needs."""
        if sample.design.formula.response is not None:
            refuse_constant_response(sample)
        self.fit_sample(sample)
        numbers = sample.columns.numbers
        # Once woken, BLAS's threads spin for a while on the cores that the next fit needs.
        with single_blas if numbers.size > 4096 else nullcontext():
            return self._remember(learn_domain(numbers), fingerprint(sample))

    def _remember(self, domain: Domain, digest: tuple[int, int, int]) -> Self:
        self.domain_, self.fingerprint_ = domain, digest
        sources = self.design_.schema.sources()
        self.n_features_in_ = len(sources)
        if self.design_.by_name:
            self.feature_names_in_ = np.array(sources, dtype=object)
        return self

    def fit_sample(self, sample: Sample) -> Self:
        self._forget()
        sample = sample.with_classes_present()
        with self._fitting(sample, sample.n, sample.n_dropped):
            self._fit(sample)
        return self

    @contextmanager
    def _fitting(self, sample: Sample, n_rows: int, n_dropped: int) -> Iterator[None]:
        """Set what every fit has. Half of a fit must not pass for a whole one."""
        self._forget()
        if sample.design.has_offset and not self.takes_offset:
            raise ShrinkwoodError(
                "This model cannot use an offset. Leave offset() out of the formula."
            )
        if sample.classes is not None:
            if self.two_classes_only and sample.n_classes > 2:
                raise ShrinkwoodError(
                    f"Only binary classification is supported by this family, but"
                    f" {sample.design.response_name} has {sample.n_classes} classes"
                    f" ({listed(sample.classes)}). Use family='multinomial'."
                )
            self.classes_ = sample.classes
        self.design_, self.n_rows_, self.n_dropped_ = sample.design, n_rows, n_dropped
        try:
            yield
        except BaseException:
            self._forget()
            raise

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _seed(self) -> int:
        return as_seed(getattr(self, "random_state", 0))

    def check_fitted(self) -> None:
        if "design_" not in vars(self):
            raise UnfittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _read(self, X: Any, y: Any = None, **options: Any) -> Sample:
        """New rows under the fitted design, without a word on those that are left out."""
        self.check_fitted()
        name, keeps = type(self).__name__, self.answers_new_levels
        return new_sample(self.design_, X, y, model_name=name, keeps_unknown=keeps, **options)

    def _announced(self, sample: Sample) -> Sample:
        sample.new_levels.announce(self.design_, self.n_rows_, self.answers_new_levels)
        return sample

    def read_new(self, X: Any, **roles: Any) -> Sample:
        """The rows of `X` that can be predicted; see `expand_to_table` for their results."""
        sample = self._announced(self._read(X, roles=roles))
        if sample.n_dropped:
            warnings.warn(
                f"{sample.n_dropped:,} of {sample.n_table:,} rows get a missing result, for lack"
                f" of {listed(sample.dropped)}.",
                stacklevel=user_level(),
            )
        return sample

    def read_scored(self, X: Any, y: Any = None, sample_weight: Any = None) -> Sample:
        """The usable rows of `X` with their response, and the weights or groups that it has."""
        self.check_fitted()
        sample = self._read(
            X,
            y,
            task=self.response_task,
            classes=getattr(self, "classes_", None),
            roles=self._roles_in(X),
            sample_weight=sample_weight,
        )
        if not self._announced(sample).n:
            where = sample.new_levels.describe(self.design_, is_answered=False)
            raise ShrinkwoodError(f"No row can be scored. {where}")
        return sample

    def matches_training_data(self, sample: Sample) -> str | None:
        """ "same" for the training rows, "reordered" for them in another order, else None."""
        theirs, ours = fingerprint(sample), tuple(self.fingerprint_)
        if theirs[:2] != ours[:2]:
            return None
        return "same" if theirs == ours else "reordered"

    @partitionwise
    def outside_domain(self, X: Any) -> np.ndarray:
        """For each row, whether it lies where the model has seen no data.

        That is at a level that the fit never saw, well beyond a numeric column's training range,
        or off the joint cloud of those columns, even inside every range. About 5% of fresh rows
        from the training law are flagged on the smallest tables, and far fewer on large ones.
        """
        return self._outside(self._read(X))

    def _outside(self, sample: Sample) -> np.ndarray:
        """One flag per row of the user's table."""
        flags = np.zeros(sample.n_table, bool)
        flags[sample.rows] = self.domain_.outside(sample.columns.numbers)
        return flags if sample.has_new_level is None else flags | sample.has_new_level

    def _interval_table(self, sample: Sample, fit: Any, low: Any, high: Any) -> pd.DataFrame:
        """What every `predict_interval` returns."""
        bounds = {"fit": fit, "low": low, "high": high}
        columns = {name: expand_to_table(sample, values) for name, values in bounds.items()}
        return pd.DataFrame(columns | {"outside_domain": self._outside(sample)}, sample.index)

    def __sklearn_is_fitted__(self) -> bool:
        return "design_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.routes_missing or getattr(self, "missing", "") == "impute"
        return tags


class Supervised(Model):
    """A model with a response. `response_task` says whether it is a classifier."""

    def _predict(self, sample: Sample) -> np.ndarray:
        """One number per row, or one probability per row and class. There is at least one row."""
        raise NotImplementedError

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
    def predict(self, X: Any) -> np.ndarray:
        """One prediction per row of `X`, on the scale of the formula's left-hand side."""
        sample = self.read_new(X)
        predicted = self.predict_sample(sample)
        if self.is_classifier():
            predicted = self.classes_[predicted.argmax(axis=1)]
        return expand_to_table(sample, predicted)

    @available_if(is_classifier)
    @partitionwise
    def predict_proba(self, X: Any) -> np.ndarray:
        """One probability per row of `X` and entry of `classes_`."""
        sample = self.read_new(X)
        return expand_to_table(sample, self.predict_sample(sample))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, else R², on the rows predicted. A formula needs no `y`."""
        from sklearn.metrics import r2_score

        if self.is_classifier() and self.formula is None and y is not None:
            # A fold may hold a class that the fit never saw: it counts as an error.
            sample = self.read_new(X)
            if sample.n:
                predicted = self.classes_[self.predict_sample(sample).argmax(axis=1)]
                hits = (expand_to_table(sample, predicted) == np.ravel(as_column(y)))[sample.rows]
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
    def response_task(self) -> Task:
        return (
            TASKS.get(self.family, "regression") if isinstance(self.family, str) else "regression"
        )

    @property
    def two_classes_only(self) -> bool:
        return self.family in BINARY

    def _check_task(self) -> None:
        check_choice("family", self.family, TASKS)


def expand_to_table(sample: Sample, values: np.ndarray) -> np.ndarray:
    """Results of the rows used, among all rows of the user's table; the others are missing."""
    if sample.n == sample.n_table:
        return values
    shape = (sample.n_table, *values.shape[1:])
    whole = np.full(shape, np.nan) if values.dtype.kind in "iuf" else np.full(shape, None, object)
    whole[sample.rows] = values
    return whole


def refuse_constant_response(sample: Sample) -> None:
    if sample.classes is not None:
        sample.with_classes_present()
    elif sample.y.min() == sample.y.max():
        raise ShrinkwoodError(
            f"The response {sample.design.response_name!r} is constant ({sample.y[0]:g} in all"
            f" {sample.n:,} rows used), so there is nothing to predict."
        )
