"""Bootstrap aggregation of any estimator (Breiman 1996)."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.design.response import Task
from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.sklearn_adapter import SklearnAdapter, as_supervised
from shrinkwood.ensembles.wrapper import Wrapper, adapted, formula_of, given_roles
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number, listed
from shrinkwood.estimator.base import Supervised
from shrinkwood.estimator.declared import fitted
from shrinkwood.evaluation.lineup import make_model
from shrinkwood.families.losses import quadratic_loss
from shrinkwood.language import number
from shrinkwood.numerics.seeds import RandomState, stream
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.threads import parallel_map

_MOST_DRAWS = 50  # for a resample that holds two classes


class _Bagging(Wrapper):
    formula: Any = field(default=None, kw_only=False)
    estimator: Any = None
    n_estimators: int = 100
    subsample: float = 1.0
    missing: str = "drop"
    weights: str | None = None
    groups: str | None = None
    random_state: RandomState = 0
    n_jobs: int | None = -1

    _units_: Any = fitted()
    _share_: float = fitted()
    _seeds_: np.ndarray = fitted()
    _curve_: np.ndarray = fitted()
    oob_prediction_: np.ndarray = fitted()
    oob_loss_: float = fitted()

    _classifies: ClassVar[bool]
    expected_failed_checks: ClassVar[dict[str, str]] = {
        f"check_sample_weight_equivalence_on_{kind}_data": "A row's copies are resampled together."
        for kind in ("dense", "sparse")
    }

    has_out_of_bag = True

    def _template(self) -> Supervised:
        """A copy of the estimator, with our formula and our treatment of missing values."""
        formula, estimator = self.formula, self.estimator
        if not (formula is None or isinstance(formula, str)):
            if estimator is not None:
                raise ShrinkwoodError("Two estimators were given. Pass one, as estimator=.")
            formula, estimator = None, formula
        task: Task = "classification" if self._classifies else "regression"
        if estimator is None:
            estimator = make_model("tree", task, alpha=0)
        template = adapted(as_supervised(estimator), task, formula)
        if (
            formula is not None
            and isinstance(template.formula, str)
            and template.formula != formula
        ):
            raise ShrinkwoodError(
                f"The estimator has the formula {template.formula!r}, and the bagging {formula!r}."
                " Give only one."
            )
        if self.missing == "impute" and hasattr(template, "missing"):
            template.missing = "impute"
        return template

    @property
    def response_task(self) -> Task:
        if self._classifies:
            return "classification"
        return "count" if self._template().response_task == "count" else "regression"

    @property
    def routes_missing(self) -> bool:  # type: ignore[override]
        return self._template().routes_missing

    def _built(self) -> list[Supervised]:
        return [self._template()]

    def _whole_formula(self) -> str | None:
        return formula_of(self._template())

    def _adopt(self, task: Task, formula: str | None) -> Self:
        if formula is not None and not isinstance(self.formula, str):
            template = adapted(self._template(), self.response_task, formula)
            self.formula, self.estimator = template.formula, template
        return self

    def read_training(
        self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any
    ) -> Sample:
        check_choice("missing", self.missing, ("drop", "impute"))
        roles = self.named_roles() | given_roles(roles)
        return self._checked_template().read_training(X, y, sample_weight, **roles)

    def _checked_template(self) -> Supervised:
        template = self._template()
        if template.is_classifier() != self._classifies:
            kind = "classifier" if self._classifies else "regressor"
            raise ShrinkwoodError(
                f"{type(self).__name__} needs a {kind}, and {_name_of(template)} is not one."
                " A linear model's family decides which it is."
            )
        return template

    def _fit(self, sample: Sample) -> None:
        check_integer("n_estimators", self.n_estimators)
        check_number("subsample", self.subsample, strict=True)
        check_number("subsample", self.subsample, 0, 1)
        groups = sample.cluster if sample.groups is None else sample.groups
        self._units_ = None if groups is None else pd.factorize(groups)[0]
        self._share_ = float(self.subsample)
        shared = self._checked_template(), sample, self._units_, self._share_, self._seed()
        fits = parallel_map(_fit_member, range(self.n_estimators), *shared, n_jobs=self.n_jobs)
        self.estimators_ = [member for member, *_ in fits]
        self._seeds_ = np.array([seed for _, seed, *_ in fits])

        mean = _RunningMean(sample)
        weights = np.ones(sample.n) if sample.weights is None else sample.weights
        self._curve_ = np.full(len(fits), np.nan)
        for index, (*_, left_out, predicted) in enumerate(fits):
            mean.add(left_out, predicted)
            if (judged := mean.voters > 0).any():
                losses = quadratic_loss(sample.y, mean.value())
                self._curve_[index] = np.average(losses[judged], weights=weights[judged])
        self.oob_prediction_, self.oob_loss_ = mean.value(), float(self._curve_[-1])

    def _predict(self, sample: Sample) -> np.ndarray:
        total = sum(_predictions(member, sample, self._labels()) for member in self.estimators_)
        return np.asarray(total) / len(self.estimators_)

    def _labels(self) -> np.ndarray | None:
        return self.classes_ if self._classifies else None

    def out_of_bag_predictor(self, rows: np.ndarray) -> Callable[[Sample], np.ndarray]:
        """Predicts stand-ins for training `rows`, each from the members that left it out."""
        draws = (_draw(seed, self.n_rows_, self._units_, self._share_) for seed in self._seeds_)
        left_out = [np.flatnonzero(times[rows] == 0) for times in draws]

        def predict(sample: Sample) -> np.ndarray:
            mean = _RunningMean(sample)
            for member, unseen in zip(self.estimators_, left_out, strict=True):
                mean.add(unseen, _predictions(member, sample.take(unseen), self._labels()))
            return mean.value()

        return predict

    @property
    def loss_curve_(self) -> pd.DataFrame:
        """The `out_of_bag` loss of the first 1, 2, 3... members."""
        self.check_fitted()
        sizes = pd.RangeIndex(1, len(self._curve_) + 1, name="n_trees")
        return pd.DataFrame({"out_of_bag": self._curve_}, sizes)

    def summary(self) -> Summary:
        """What was bagged, and its loss on the rows that each member left out."""
        self.check_fitted()
        loss = "Brier score" if self._classifies else "mean squared error"
        lines = [
            f"{self.n_rows_:,} rows used, {self.n_dropped_:,} left out.",
            f"The mean of {len(self.estimators_):,} fits of {_name_of(self.estimators_[0])}.",
            f"Out-of-bag {loss}: {number(self.oob_loss_)}.",
        ]
        if self._classifies and len(self.classes_) == 2:
            lines.append(f"The positive class is {listed([self.positive_class_])}.")
        return Summary(f"Bagging for {self.design_.response_name}", ["\n".join(lines)])

    def _check_state(self) -> None:
        members = self.estimators_
        if not (members and all(isinstance(member, Supervised) for member in members)) or (
            self._seeds_.shape != (len(members),)
        ):
            raise ShrinkwoodError("The bagged models are damaged. Fit and save them again.")


class BaggingRegressor(_Bagging):
    """The mean prediction of an estimator refitted on bootstrap samples.

    Args:
        formula: unless the estimator has its own. The estimator may also stand here.
        estimator: ours or scikit-learn's; None is an unpruned tree.
        subsample: the size of a resample, as a share of the rows. One nearest neighbour needs
            less than 0.69 for bagging to move its boundary (Hall and Samworth 2005).
        groups: a column whose groups are resampled whole.

    Attributes:
        estimators_: the fitted members.
        oob_prediction_: each training row's prediction by the members that left it out.
        oob_loss_: its mean squared error.
        loss_curve_: the same, by number of members.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> model = sw.BaggingRegressor("lpsa ~ .", estimator=sw.KNNRegressor(k=5), n_estimators=30)
    >>> bool(model.fit(data).oob_loss_ < data["lpsa"].var())
    True
    """

    _classifies = False


class BaggingClassifier(_Bagging):
    """The mean class probabilities of a classifier refitted on bootstrap samples.

    It has the settings and results of `BaggingRegressor`; `oob_loss_` is the Brier score. Members
    without probabilities vote.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> model = sw.BaggingClassifier("arrest ~ age + prio", n_estimators=20).fit(data)
    >>> model.predict_proba(data).shape
    (432, 2)
    """

    _classifies = True


class _RunningMean:
    def __init__(self, sample: Sample) -> None:
        self.total = np.zeros(sample.n if sample.classes is None else (sample.n, sample.n_classes))
        self.voters = np.zeros(sample.n)

    def add(self, rows: np.ndarray, predicted: np.ndarray) -> None:
        self.total[rows] += predicted
        self.voters[rows] += 1

    def value(self) -> np.ndarray:
        return (self.total.T / np.where(self.voters > 0, self.voters, np.nan)).T


def _draw(seed: int, n: int, units: np.ndarray | None, share: float) -> np.ndarray:
    """How often a bootstrap sample takes each row."""
    n_units = n if units is None else int(units.max()) + 1
    size = min(n_units, max(2, round(share * n_units)))
    times = np.bincount(stream(int(seed)).integers(n_units, size=size), minlength=n_units)
    return times if units is None else times[units]


def _fit_member(
    template: Supervised,
    sample: Sample,
    units: np.ndarray | None,
    share: float,
    seed: int,
    index: int,
) -> tuple[Supervised, int, np.ndarray, np.ndarray]:
    """The member, the seed of its rows, the rows that it left out, and its predictions of them."""
    for own_seed in stream(seed, index).integers(2**31, size=_MOST_DRAWS).tolist():
        times = _draw(own_seed, sample.n, units, share)
        if sample.classes is None or np.ptp(sample.y[times > 0]):
            break
    member: Any = clone(template)
    if hasattr(member, "random_state"):
        member.random_state = own_seed
    resample = sample.repeated(times if sample.counts is None else times * sample.counts)
    member.fit_sample(resample.relearned())
    left_out = np.flatnonzero(times == 0)
    return member, own_seed, left_out, _predictions(member, sample.take(left_out), sample.classes)


def _predictions(member: Supervised, sample: Sample, classes: np.ndarray | None) -> np.ndarray:
    """With a column for each of `classes`, even one that the member's resample lacked."""
    if classes is None:
        return member.predict_sample(sample)
    if not sample.n:
        return np.empty((0, len(classes)))
    return member.predict_sample(
        sample if sample.classes is classes else replace(sample, classes=classes)
    )


def _name_of(member: Supervised) -> str:
    return type(member.estimator if isinstance(member, SklearnAdapter) else member).__name__
