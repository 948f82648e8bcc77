"""The weighted mean of several models."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import clone

from shrinkwood.design.formula.algebra import read_formula, response_of
from shrinkwood.design.formula.syntax import named_columns
from shrinkwood.design.frames.containers import as_column
from shrinkwood.design.intake import training_sample
from shrinkwood.design.response.kinds import Task
from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.shares import held_out_predictions, learn_shares, mixed
from shrinkwood.ensembles.sklearn_adapter import as_supervised, class_name
from shrinkwood.ensembles.wrapper import Wrapper, adapted, formula_of
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number, listed
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.registry import MODELS, make_model, predictors
from shrinkwood.estimator.sums import Member, Sum
from shrinkwood.estimator.supervised import Supervised, SupervisedProtocol
from shrinkwood.language import _, deferred, number
from shrinkwood.numerics.seeds import child_seeds
from shrinkwood.resampling.tuning import INNER_FOLDS
from shrinkwood.results.summary import Summary

DEFAULT_MEMBERS = ("ridge", "gam", "forest", "boosting")
"""They err in different ways: a plane, a sum of curves, local means, and interactions."""
# A smooth surface joins them on a small table of numbers, where trees' steps are coarse. Its time
# grows with the cube of the rows. Tuning its penalty would triple that, and gains the mean nothing.
_KERNEL_ROWS, _KERNEL_COLUMNS, _KERNEL_PENALTY = 2_000, 500, 0.01
# The noise of boosting's random draws costs the mean as the square of its share.
_BOOSTING_SEEDS, _SEEDS_FROM_SHARE = 3, 0.5


class Ensemble(Wrapper):
    """A weighted mean of several models' predictions, or of their class probabilities.

    Args:
        formula: for the members that have none of their own. A list of members may stand here.
        estimators: unfitted estimators, or model names such as "ridge". None is ridge, an additive
            model, a forest and boosting, less any that cannot fit the table; where shares are
            learned for a number on up to 2,000 rows, a kernel ridge joins them. Their formulas may
            differ, except in the response. As they share their rows, the `weights`, `groups`,
            `cluster` or `missing="impute"` of one hold for all.
        shares: each member's weight in the mean, or "equal". None learns them from held-out
            predictions, whose errors also give the prediction intervals.
        missing: "impute" keeps every row: trees route the gaps, and the other members fill them.
            "drop" leaves incomplete rows out.
        task: "regression", "classification" or "count". None takes it from the members, or else
            from the response. Without a formula, a `y` of numbers means regression.

    Attributes:
        estimators_: the members, each fitted on all the rows. If the default boosting earns half
            of the weight, three fits of it from different seeds divide that.
        shares_: their weights, which add up to 1.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> model = sw.Ensemble("lpsa ~ lcavol + lweight", estimators=["baseline", "ols"]).fit(data)
    >>> model.shares_.round(1).tolist()
    [0.0, 1.0]
    """

    estimators: Sequence[Any] | None = None
    shares: Sequence[float] | Literal["equal"] | None = None
    missing: str = "impute"
    task: Task | None = None

    task_: Task = fitted()
    shares_: np.ndarray = fitted("members")
    _n_held_out_: int = fitted(optional=True)
    """The rows that the shares were learned from."""

    _holding_out = deferred("Fit it again with shares=None, which holds rows out.")

    @property
    def protocol(self) -> "EnsembleProtocol":
        return EnsembleProtocol(self)

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(smooths=True)

    @property
    def _has_default_members(self) -> bool:
        return self.estimators is None and not isinstance(self.formula, list | tuple)

    @property
    def _answers_new_levels(self) -> bool:
        return self._has_default_members or super()._answers_new_levels

    def _listed(self) -> list[Any]:
        given = self.formula if isinstance(self.formula, list | tuple) else self.estimators
        if given is None:
            return list(DEFAULT_MEMBERS)
        if not isinstance(given, list | tuple) or not given:
            raise ShrinkwoodError(
                "estimators={given!r:.60} must be a list of estimators or names.", given=given
            )
        return [member if isinstance(member, str) else as_supervised(member) for member in given]

    def _given_members(self) -> list[Supervised]:
        return [member for member in self._listed() if not isinstance(member, str)]

    def _declared_task(self) -> Task | None:
        tasks = (
            member._declared_task()
            if isinstance(member, Ensemble)
            else member.protocol.response_task
            for member in self._given_members()
        )
        return self.task or next(filter(None, tasks), None)

    def _adopt(self, task: Task, formula: str | None) -> Self:
        self.task = self._declared_task() or task
        if formula is not None and not isinstance(self.formula, str):
            self.formula, self.estimators = formula, self.formula or self.estimators
        return self

    @property
    def _response_task(self) -> Task:
        return vars(self).get("task_") or self._declared_task() or "regression"

    def _combined_formula(self) -> str | None:
        shared_formula = None if isinstance(self.formula, list | tuple) else self.formula
        given = [shared_formula, *map(formula_of, self._given_members())]
        formulas = list(dict.fromkeys(formula for formula in given if formula is not None))
        if len(formulas) < 2:
            return next(iter(formulas), None)
        responses = {left.name if left else "" for left in map(response_of, formulas)}
        if len(responses) > 1:
            raise ShrinkwoodError(
                "The members have different responses: {responses}.", responses=listed(responses)
            )
        left = formulas[0].partition("~")[0]
        return f"{left}~ " + "".join(f"({text.partition('~')[2]}) + " for text in formulas) + "1"

    def _read_training(
        self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any
    ) -> Sample:
        check_choice("missing", self.missing, ("drop", "impute"))
        check_choice("task", self.task, (None, "regression", "classification", "count"))
        formula, task = self._combined_formula(), self._declared_task()
        if task is None and formula is None:
            task = "classification" if _holds_categories(y) else "regression"
        imputes = any(
            model.get_params(deep=False).get("missing") == "impute"
            for model in (self, *self._given_members())
        )
        return training_sample(
            formula,
            X,
            y,
            task=task,
            missing="impute" if imputes else "drop",
            roles=self._named_roles().overridden(**roles),
            sample_weight=sample_weight,
        )

    def _fit(self, sample: Sample) -> None:
        self.task_ = sample.task
        members = [self._member(member, sample) for member in self._listed()]
        shares = self._given_shares(len(members))
        if self._has_default_members and shares is None and _suits_kernel(sample):
            members.append(self._member("kernel-ridge", sample, penalty=_KERNEL_PENALTY))
        # With no member that smooths, one of them will refuse an s() by name.
        plain = (
            sample.without_smooths()
            if any(member.protocol.capabilities.smooths for member in members)
            else sample
        )
        formula = self.formula if isinstance(self.formula, str) else None
        is_mixed = len({formula, *map(formula_of, members)} - {None}) > 1
        may_leave_out = self._has_default_members and not isinstance(shares, np.ndarray)
        fits, refusals = [], []
        for member in members:
            rows = sample if member.protocol.capabilities.smooths else plain
            if is_mixed:
                rows = _with_terms(sample, formula_of(member) or formula)
            try:
                fits.append((_fit_member(member, rows), rows))
            except ShrinkwoodError as refusal:
                if not may_leave_out:
                    raise
                refusals.append(refusal)
        if not fits:
            raise refusals[0]
        self.estimators_ = [member for member, _ in fits]
        if shares is None:
            predicted, held_out = held_out_predictions(fits, self._seed(), self.n_jobs)
            self._adopt_shares(
                sample, learn_shares(predicted, sample, held_out), predicted, held_out
            )
            if self._has_default_members:
                self._average_boosting_seeds(plain)
        else:
            shares = np.ones(len(fits)) if isinstance(shares, str) else shares
            self.shares_ = shares / shares.sum()

    def _average_boosting_seeds(self, sample: Sample) -> None:
        """If randomised boosting leads, divide its share among fits from several seeds."""
        k = int(self.shares_.argmax())
        leader: Any = self.estimators_[k]
        is_boosting = isinstance(leader, MODELS["boosting"].model_class(sample.task))
        if self.shares_[k] < _SEEDS_FROM_SHARE or not (is_boosting and leader.subsample_ < 1):
            return
        self.estimators_[k + 1 : k + 1] = [
            _fit_member(clone(leader).set_params(random_state=int(seed)), sample)
            for seed in child_seeds(self._seed(), _BOOSTING_SEEDS - 1)
        ]
        copies = np.where(np.arange(len(self.shares_)) == k, _BOOSTING_SEEDS, 1)
        self.shares_ = np.repeat(self.shares_ / copies, copies)

    def _given_shares(self, count: int) -> np.ndarray | str | None:
        if self.shares is None or isinstance(self.shares, str):
            check_choice("shares", self.shares, (None, "equal"))
            return self.shares
        shares = list(np.ravel(self.shares))
        for share in shares:
            check_number("shares", share)
        if len(shares) != count or not any(shares):
            raise ShrinkwoodError(
                "shares={shares!r} needs one weight for each of the {count} members, not all zero.",
                shares=self.shares,
                count=count,
            )
        return np.array(shares, np.float64)

    def _adopt_shares(
        self, sample: Sample, shares: np.ndarray, predicted: np.ndarray, rows: np.ndarray
    ) -> None:
        self.shares_, self._n_held_out_ = shares, len(rows)
        self._hold_out(sample, mixed(shares, predicted), rows, is_forward=True)

    def _assemble(
        self,
        sample: Sample,
        members: Sequence[Supervised],
        predicted: np.ndarray,
        rows: np.ndarray,
        shares: np.ndarray,
    ) -> Self:
        """In the place of a fit, take members that were fitted on `sample`, and their shares.

        Those were learned from `predicted`: by member, the held-out predictions of some `rows`.
        """
        sample = sample.with_classes_present()
        with self._fitting(sample, sample.n, sample.n_dropped):
            self.task_ = sample.task
            self.estimators_ = [copy(member).protocol.drop_held_out() for member in members]
            self._adopt_shares(sample, shares, predicted, rows)
            if sample.time is not None:  # the members looked further ahead than the folds did
                self._mix_held_out(members, shares / shares.sum())
        if "domain_" in vars(members[0]):
            self._remember_rows(sample)
        return self

    def _member(self, member: Any, sample: Sample, **settings: Any) -> Any:
        if isinstance(member, str):
            check_choice(
                "estimators", member, [name for name in predictors() if name != "ensemble"]
            )
            shared = {"random_state": self._seed(), "n_jobs": self.n_jobs}
            if self._has_default_members:
                shared |= settings or quick_settings(member, sample)
            member = make_model(member, sample.task, sample.n_classes, **shared)
        member = adapted(member, sample.task)
        if member.protocol.is_classifier() != (sample.classes is not None):
            raise ShrinkwoodError(
                "{name} does not do {task}. The members must all be classifiers or all be"
                " regressors; a linear model's family decides which it is.",
                name=type(member).__name__,
                task=sample.task,
            )
        return member

    def _weighted_members(self) -> list[Member]:
        members = map(Member, self.shares_, self.estimators_)
        return [member for member in members if member.share]

    def _predict(self, sample: Sample) -> np.ndarray:
        if sample.classes is not None and sample.n_classes != len(self.classes_):
            sample = sample.with_classes(self.classes_)  # the caller adds those that a fold lacked
        shares = self.shares_[self.shares_ > 0]
        return mixed(
            shares,
            [member.model.protocol.predict_sample(sample) for member in self._weighted_members()],
        )

    def _as_sum(self) -> Sum:
        return Sum(members=self._weighted_members())

    def summary(self) -> Summary:
        """The members and their shares."""
        self._check_fitted()
        lines = []
        if count := vars(self).get("_n_held_out_"):
            lines.append(
                _("The shares were learned from {count} held-out rows.", count=number(count))
            )
        elif count == 0:
            lines.append(_("The shares are equal: no row could be held out to learn them."))
        names = [class_name(member) for member in self.estimators_]
        table = pd.DataFrame({"share": self.shares_}, names)
        notes = " ".join(self._summary_lines(*lines))
        title = _("Ensemble for {response}", response=self.design_.response_name)
        return Summary(title, [notes, table])


class EnsembleProtocol(SupervisedProtocol[Ensemble]):
    def assemble(
        self,
        sample: Sample,
        members: Sequence[Supervised],
        predicted: np.ndarray,
        rows: np.ndarray,
        shares: np.ndarray,
    ) -> Ensemble:
        return self._model._assemble(sample, members, predicted, rows, shares)


def quick_settings(name: str, sample: Sample) -> dict[str, Any]:
    """Those that suit a named model to being fitted many times, here or in a comparison."""
    entry, design = MODELS[name], sample.design
    is_wide = len(design.names) > entry.cost.most_decomposed
    is_wide = is_wide and issparse(sample.take(slice(1)).matrix())
    is_plain = sample.task == "regression" and sample.groups is None and not design.learns
    has_shortcut = is_plain and not is_wide
    tuning = {} if entry.leaves_one_out and has_shortcut else {"cv": INNER_FOLDS}
    return tuning | dict(entry.comparing)


def _fit_member(member: Supervised, sample: Sample) -> Supervised:
    # Time would only serve a member's own intervals, at the price of one more fit.
    return member.protocol.fit_sample(sample.with_roles(time=None)).protocol.drop_held_out()


def _suits_kernel(sample: Sample) -> bool:
    is_small = sample.n <= _KERNEL_ROWS and len(sample.design.names) <= _KERNEL_COLUMNS
    return is_small and sample.task == "regression"


def _holds_categories(y: Any) -> bool:
    return pd.api.types.infer_dtype(as_column(y)) in ("string", "categorical")


def _with_terms(sample: Sample, formula: str | None) -> Sample:
    """The same coded rows, with the terms of one member's formula."""
    if formula is None:
        return sample
    design = sample.design
    sources = design.schema.sources()
    others = sorted(named_columns(formula).difference(sources))
    terms = read_formula(formula, [*sources, *others], others, design.schema.texts.values())
    variables = terms.variables()
    read = {name for variable in variables for name in terms.sources_of(variable)}
    indicators = [name for name in design.indicators if name in read or name in variables]
    design = replace(design, formula=terms, indicators=indicators)
    design = design.learned(sample.columns, sample.counts).laid_out()
    return sample.with_design(design.with_spanned_margins(sample.columns))
