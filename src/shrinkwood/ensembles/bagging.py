"""Bootstrap aggregation of any estimator (Breiman 1996)."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.design.response.kinds import Task
from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.sklearn_adapter import as_supervised, class_name
from shrinkwood.ensembles.wrapper import Wrapper, adapted, formula_of
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.registry import make_model
from shrinkwood.estimator.sums import Member, Sum
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.families.losses import quadratic_loss
from shrinkwood.language import _, deferred, number
from shrinkwood.numerics.seeds import stream
from shrinkwood.resampling.absent_levels import AbsentLevels
from shrinkwood.resampling.draws import bootstrap_counts
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import parallel_map

_MOST_DRAWS = 50  # for a resample that holds two classes


class _Bagging(Wrapper):
    estimator: Any = None
    n_estimators: int = 100
    subsample: float = 1.0

    _units_: np.ndarray | None = fitted()
    _share_: float = fitted()
    _seeds_: np.ndarray = fitted("members")
    _curve_: np.ndarray = fitted()
    _level_counts_: dict[int, dict[str, np.ndarray]] = fitted()  # where a resample lacks a level
    oob_prediction_: np.ndarray = fitted()
    oob_loss_: float = fitted()

    _classifies: ClassVar[bool]
    _holding_out = deferred("Fit it again, with enough n_estimators for some to leave rows out.")

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(
            has_out_of_bag=True,
            routes_missing=self._template().protocol.capabilities.routes_missing,
            smooths=self._template().protocol.capabilities.smooths,
            has_split_importance=self._template().protocol.capabilities.has_split_importance,
        )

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
        if formula and isinstance(template.formula, str) and template.formula != formula:
            raise ShrinkwoodError(
                "The estimator has the formula {formula!r}, and the bagging {own!r}. Give"
                " only one.",
                formula=template.formula,
                own=formula,
            )
        if self.missing == "impute" and "missing" in template.protocol.setting_names():
            template.missing = "impute"
        return template

    @property
    def _response_task(self) -> Task:
        if self._classifies:
            return "classification"
        return "count" if self._template().protocol.response_task == "count" else "regression"

    def _given_members(self) -> list[Supervised]:
        return [self._template()]

    def _combined_formula(self) -> str | None:
        return formula_of(self._template())

    def _adopt(self, task: Task, formula: str | None) -> Self:
        if formula is not None and not isinstance(self.formula, str):
            template = adapted(self._template(), self._response_task, formula)
            self.formula, self.estimator = template.formula, template
        return self

    def _read_training(
        self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any
    ) -> Sample:
        check_choice("missing", self.missing, ("drop", "impute"))
        roles = self._named_roles().overridden(**roles).given()
        return self._checked_template().protocol.read_training(X, y, sample_weight, **roles)

    def _checked_template(self) -> Supervised:
        template = self._template()
        if template.protocol.is_classifier() != self._classifies:
            kind = _("a classifier") if self._classifies else _("a regressor")
            raise ShrinkwoodError(
                "{name} needs {kind}, and {class_name} is not one. A linear model's family"
                " decides which it is.",
                name=type(self).__name__,
                kind=kind,
                class_name=class_name(template),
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
        self.estimators_ = [fit.member for fit in fits]
        self._seeds_ = np.array([fit.seed for fit in fits])
        self._level_counts_ = {k: fit.counts for k, fit in enumerate(fits) if fit.counts}

        mean = _RunningMean(sample)
        weights = np.ones(sample.n) if sample.weights is None else sample.weights
        self._curve_ = np.full(len(fits), np.nan)
        for index, fit in enumerate(fits):
            mean.add(fit.oob_rows, fit.predicted)
            if (scored := mean.n_members > 0).any():
                losses = quadratic_loss(sample.y, mean.value())
                self._curve_[index] = np.average(losses[scored], weights=weights[scored])
        self.oob_prediction_, self.oob_loss_ = mean.value(), float(self._curve_[-1])
        self._hold_out(sample, self.oob_prediction_)

    def _predict(self, sample: Sample) -> np.ndarray:
        total = sum(self._predict_member(k, sample) for k in range(len(self.estimators_)))
        return np.asarray(total) / len(self.estimators_)

    def _as_sum(self) -> Sum:
        share, counts = 1 / len(self.estimators_), self._level_counts_
        return Sum(
            members=[
                Member(share, member, counts.get(k)) for k, member in enumerate(self.estimators_)
            ]
        )

    def _predict_member(self, index: int, sample: Sample) -> np.ndarray:
        classes = self.classes_ if self._classifies else None
        counts = self._level_counts_.get(index, {})
        return _predictions(self.estimators_[index], counts, sample, classes)

    def _out_of_bag_predictor(self, rows: np.ndarray) -> Callable[[Sample], np.ndarray]:
        """Predicts stand-ins for training `rows`, each from the members that left it out."""
        shared = self.n_rows_, self._units_, self._share_
        draws = (bootstrap_counts(stream(seed), *shared) for seed in self._seeds_.tolist())
        oob_rows = [np.flatnonzero(times[rows] == 0) for times in draws]

        def predict(sample: Sample) -> np.ndarray:
            mean = _RunningMean(sample)
            for index, member_rows in enumerate(oob_rows):
                mean.add(member_rows, self._predict_member(index, sample.take(member_rows)))
            return mean.value()

        return predict

    def _split_importance(self, kind: str) -> np.ndarray:
        """A row per tree. A word that only a resample has counts under another of its text."""
        features = self.design_.feature_list()
        by_name = {feature.name: j for j, feature in enumerate(features)}
        by_variable = {feature.variable: j for j, feature in enumerate(features)}
        tables = []
        member: Any
        for member in self.estimators_:
            member_features, values = (
                member.design_.feature_list(),
                member.protocol.split_importance(kind),
            )
            columns = [
                by_name.get(feature.name, by_variable[feature.variable])
                for feature in member_features
            ]
            tables.append(np.zeros((len(values), len(features))))
            np.add.at(tables[-1].T, columns, values.T)
        return np.vstack(tables)

    @property
    def loss_curve_(self) -> pd.DataFrame:
        """The `out_of_bag` loss of the first 1, 2, 3... members."""
        self._check_fitted()
        sizes = pd.RangeIndex(1, len(self._curve_) + 1, name="n_trees")
        return pd.DataFrame({"out_of_bag": self._curve_}, sizes)

    def summary(self) -> Summary:
        """What was bagged, and its loss on the rows that each member left out."""
        self._check_fitted()
        loss = number(self.oob_loss_)
        lines = self._summary_lines(
            _(
                "The mean of {count:,} fits of {class_name}.",
                count=len(self.estimators_),
                class_name=class_name(self.estimators_[0]),
            ),
            _("Out-of-bag Brier score: {loss}.", loss=loss)
            if self._classifies
            else _("Out-of-bag mean squared error: {loss}.", loss=loss),
        )
        title = _("Bagging for {response}", response=self.design_.response_name)
        return Summary(title, ["\n".join(lines)])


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
        self.n_members = np.zeros(sample.n)

    def add(self, rows: np.ndarray, predicted: np.ndarray) -> None:
        self.total[rows] += predicted
        self.n_members[rows] += 1

    def value(self) -> np.ndarray:
        return (self.total.T / np.where(self.n_members > 0, self.n_members, np.nan)).T


class _MemberFit(NamedTuple):
    member: Supervised
    seed: int  # of its resample
    counts: dict[str, np.ndarray]  # of the resample's levels, if it lacks one that it must average
    oob_rows: np.ndarray
    predicted: np.ndarray  # for the rows left out


def _fit_member(
    template: Supervised,
    sample: Sample,
    units: np.ndarray | None,
    share: float,
    seed: int,
    index: int,
) -> _MemberFit:
    for resample_seed in stream(seed, index).integers(2**31, size=_MOST_DRAWS).tolist():
        times = bootstrap_counts(stream(resample_seed), sample.n, units, share)
        if sample.classes is None or np.ptp(sample.y[times > 0]):
            break
    member: Any = clone(template)
    if "random_state" in member.protocol.setting_names():
        member.random_state = resample_seed
    resample = sample.repeated(times if sample.counts is None else times * sample.counts)
    # Resamples ignore time; a member given it would refit itself, for errors that nobody reads.
    member.protocol.fit_sample(resample.with_roles(time=None).relearned()).protocol.drop_held_out()
    # Coefficients would take a level that the resample lacks for the baseline.
    needs_counts = (
        member.protocol.capabilities.has_coefficients or not member.protocol.answers_new_levels
    )
    counts = AbsentLevels.of(resample).counts if needs_counts else {}
    if all(rows.all() for rows in counts.values()):
        counts = {}
    oob_rows = np.flatnonzero(times == 0)
    predicted = _predictions(member, counts, sample.take(oob_rows), sample.classes)
    return _MemberFit(member, resample_seed, counts, oob_rows, predicted)


def _predictions(
    member: Supervised, counts: dict[str, np.ndarray], sample: Sample, classes: np.ndarray | None
) -> np.ndarray:
    """With a column for each of `classes`, even one that the member's resample lacked."""
    if classes is not None and not sample.n:
        return np.empty((0, len(classes)))
    if classes is not None and sample.classes is not classes:
        sample = sample.with_classes(classes)
    return AbsentLevels(counts).averaged(member.protocol.predict_sample, sample)
