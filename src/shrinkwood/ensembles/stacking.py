"""The average of several models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from shrinkwood.design.containers import as_column
from shrinkwood.design.formula import read_formula, response_of
from shrinkwood.design.intake import training_sample
from shrinkwood.design.response import Task
from shrinkwood.design.sample import Sample
from shrinkwood.design.syntax import named_columns
from shrinkwood.ensembles.sklearn_adapter import as_supervised
from shrinkwood.ensembles.wrapper import Wrapper, adapted, formula_of
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number, listed
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.registry import make_model, predictors
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.results.summary import Summary

_DEFAULT_MEMBERS = ("lasso", "forest", "boosting")


class Ensemble(Wrapper):
    """The mean of several models' predictions, or of their class probabilities.

    Args:
        formula: for the members that have none of their own. A list of members may stand here.
        estimators: unfitted estimators, or model names such as "ridge". None is a lasso, a forest
            and boosting. Their formulas may differ, except in the response. As they share their
            rows, the `weights`, `groups`, `cluster` or `missing="impute"` of one hold for all.
        shares: each member's weight in the mean; equal if None.
        task: "regression", "classification" or "count". None takes it from the members, or else
            from the response. Without a formula, a `y` of numbers means regression.

    Attributes:
        estimators_: the fitted members, all from the same rows.
        shares_: their weights, which add up to 1.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> model = sw.Ensemble("lpsa ~ lcavol + lweight", estimators=["ridge", sw.KNNRegressor(k=9)])
    >>> model.fit(data).score(data) > 0.5
    True
    """

    estimators: Sequence[Any] | None = None
    shares: Sequence[float] | None = None
    task: Task | None = None

    task_: Task = fitted()
    shares_: np.ndarray = fitted()

    def _listed(self) -> list[Any]:
        given = self.formula if isinstance(self.formula, list | tuple) else self.estimators
        if given is None:
            return list(_DEFAULT_MEMBERS)
        if not isinstance(given, list | tuple) or not given:
            raise ShrinkwoodError(
                f"estimators={given!r:.60} must be a list of estimators or names."
            )
        return [member if isinstance(member, str) else as_supervised(member) for member in given]

    def _given_members(self) -> list[Supervised]:
        return [member for member in self._listed() if not isinstance(member, str)]

    def _declared_task(self) -> Task | None:
        tasks = (
            member._declared_task() if isinstance(member, Ensemble) else member.response_task
            for member in self._given_members()
        )
        return self.task or next(filter(None, tasks), None)

    def _adopt(self, task: Task, formula: str | None) -> Self:
        self.task = self._declared_task() or task
        if formula is not None and not isinstance(self.formula, str):
            self.formula, self.estimators = formula, self.formula or self.estimators
        return self

    @property
    def response_task(self) -> Task:
        return vars(self).get("task_") or self._declared_task() or "regression"

    def _whole_formula(self) -> str | None:
        own = None if isinstance(self.formula, list | tuple) else self.formula
        given = [own, *map(formula_of, self._given_members())]
        formulas = list(dict.fromkeys(formula for formula in given if formula is not None))
        if len(formulas) < 2:
            return next(iter(formulas), None)
        responses = {left.name if left else "" for left in map(response_of, formulas)}
        if len(responses) > 1:
            raise ShrinkwoodError(f"The members have different responses: {listed(responses)}.")
        left = formulas[0].partition("~")[0]
        return f"{left}~ " + "".join(f"({text.partition('~')[2]}) + " for text in formulas) + "1"

    def read_training(
        self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any
    ) -> Sample:
        check_choice("missing", self.missing, ("drop", "impute"))
        check_choice("task", self.task, (None, "regression", "classification", "count"))
        formula, task = self._whole_formula(), self._declared_task()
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
            roles=self.named_roles().overridden(**roles),
            sample_weight=sample_weight,
        )

    def _fit(self, sample: Sample) -> None:
        self.task_ = sample.task
        members = [self._member(member, sample) for member in self._listed()]
        shares = [1.0] * len(members) if self.shares is None else list(np.ravel(self.shares))
        for share in shares:
            check_number("shares", share)
        if len(shares) != len(members) or not any(shares):
            raise ShrinkwoodError(
                f"shares={self.shares!r} needs one weight for each of the {len(members)} members,"
                " not all zero."
            )
        self.shares_ = np.array(shares) / sum(shares)
        own = self.formula if isinstance(self.formula, str) else None
        is_mixed = len({own, *map(formula_of, members)} - {None}) > 1
        self.estimators_ = [
            member.fit_sample(
                _with_terms(sample, formula_of(member) or own) if is_mixed else sample
            )
            for member in members
        ]

    def _member(self, member: Any, sample: Sample) -> Any:
        if isinstance(member, str):
            check_choice(
                "estimators", member, [name for name in predictors() if name != "ensemble"]
            )
            shared = {"random_state": self._seed(), "n_jobs": self.n_jobs}
            member = make_model(member, sample.task, sample.n_classes, **shared)
        member = adapted(member, sample.task)
        if member.is_classifier() != (sample.classes is not None):
            raise ShrinkwoodError(
                f"{type(member).__name__} does not do {sample.task}. The members must all be"
                " classifiers or all be regressors; a linear model's family decides which it is."
            )
        return member

    def _predict(self, sample: Sample) -> np.ndarray:
        members = zip(self.shares_, self.estimators_, strict=True)
        return np.sum([share * member.predict_sample(sample) for share, member in members], axis=0)

    def summary(self) -> Summary:
        """The members and their shares."""
        self.check_fitted()
        notes = " ".join(self._summary_lines())
        names = [type(member).__name__ for member in self.estimators_]
        table = pd.DataFrame({"share": self.shares_}, names)
        return Summary(f"Ensemble for {self.design_.response_name}", [notes, table])

    def _check_state(self) -> None:
        self._check_members(self.shares_)


def _holds_categories(y: Any) -> bool:
    return pd.api.types.infer_dtype(as_column(y)) in ("string", "categorical")


def _with_terms(sample: Sample, formula: str | None) -> Sample:
    """The same coded rows, with the terms of one member's formula."""
    if formula is None:
        return sample
    design = sample.design
    sources = design.schema.sources()
    others = sorted(named_columns(formula).difference(sources))
    terms = read_formula(formula, [*sources, *others], others)
    variables = terms.variables()
    read = {name for variable in variables for name in terms.sources_of(variable)}
    indicators = [name for name in design.indicators if name in read or name in variables]
    design = replace(design, formula=terms, indicators=indicators)
    return sample.with_design(design.learned(sample.columns, sample.counts).laid_out())
