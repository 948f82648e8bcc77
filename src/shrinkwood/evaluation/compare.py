"""An honest comparison of models on rows that they have not seen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.audit.findings import gather_findings
from shrinkwood.audit.screening import SetAside, screen
from shrinkwood.design.intake import Roles, as_table, training_sample
from shrinkwood.design.response import Task
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import label
from shrinkwood.ensembles.sklearn_adapter import as_supervised
from shrinkwood.ensembles.wrapper import adapted, formula_of, given_roles, is_same_role
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.estimator.base import Supervised, refuse_constant_response
from shrinkwood.evaluation import diagnostics, lineup
from shrinkwood.evaluation.cv_results import Candidate, run_contest
from shrinkwood.evaluation.evidence import Evidence
from shrinkwood.evaluation.plan import (
    FOREST_TREES,
    INNER_FOLDS,
    Plan,
    make_plan,
    plain_fit_obstacle,
)
from shrinkwood.language import _, quote
from shrinkwood.numerics.seeds import RandomState, as_seed
from shrinkwood.resampling.folds import CV
from shrinkwood.results.summary import Summary

_SHARED_ROLES = {"weights": "all are scored alike", "groups": "all are held to the same folds"}


class Refitted(Mapping[str, Supervised]):
    """Models by name, each fitted on all rows when it is first asked for."""

    def __init__(self, entrants: dict[str, Candidate]) -> None:
        self._entrants = entrants
        self._fitted: dict[str, Supervised] = {}

    def __getitem__(self, name: str) -> Supervised:
        if name not in self._fitted:
            model, sample = self._entrants[name]
            self._fitted[name] = clone(model).fit_final(sample)
        return self._fitted[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entrants

    def __iter__(self) -> Iterator[str]:
        return iter(self._entrants)

    def __len__(self) -> int:
        return len(self._entrants)


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns.

    Attributes:
        table: by model, each held-out measure and its `_se`, the same on training rows (`train_`),
            interval `coverage` and `width`, the `gap` in loss to the best, and any `failure`.
        recommended: the simplest model whose gap is within one standard error.
        models: each model refitted on all rows.
        formula: the formula, less the columns set aside.
    """

    table: pd.DataFrame
    plan: Plan
    evidence: Evidence

    @property
    def recommended(self) -> str:
        return self.evidence.recommended

    @property
    def models(self) -> Mapping[str, Supervised]:
        return self.evidence.models

    @property
    def formula(self) -> str:
        return self.evidence.formula

    @property
    def measures(self) -> list[str]:
        """The held-out measures of `table`; models are ranked by the first."""
        known = ("log_loss", "auc", "accuracy", "deviance", "rmse", "mae", "r2")
        return [name for name in known if name in self.table]

    @cached_property
    def findings(self) -> pd.DataFrame:
        """What not to trust: a row per finding, with its `kind`, `terms` and `message`."""
        return gather_findings(self.evidence)

    def roc(self, model: str | None = None) -> pd.DataFrame:
        """By false positive rate, each class's true positive rate; of `recommended` by default."""
        return diagnostics.roc_table(self.evidence.contest, model or self.recommended)

    def calibration(self, model: str | None = None) -> pd.DataFrame:
        """Predicted probabilities beside the shares observed on held-out rows."""
        return diagnostics.calibration_table(self.evidence.contest, model or self.recommended)

    def held_out(self, model: str | None = None) -> pd.DataFrame:
        """For a regression, the `observed` and `predicted` value of each held-out row."""
        return diagnostics.held_out_table(self.evidence.contest, model or self.recommended)

    def by(self, column: str, model: str | None = None) -> pd.DataFrame:
        """Held-out errors within each value of `column`, or each quartile if it has many.

        Standard errors are taken over rows, or over `groups`.
        """
        groups = diagnostics.subgroups(self.evidence.table, column)
        return diagnostics.subgroup_table(self.evidence.contest, model or self.recommended, groups)

    def summary(self) -> Summary:
        first, sample = self.measures[0], self.evidence.sample
        shown = self.table[[first, f"{first}_se", f"train_{first}", *self.measures[1:]]]
        failed = self.table["failure"].dropna()
        blocks = [
            self.plan.describe(),
            shown.drop(failed.index),
            f"Recommended: {self.recommended}",
        ]
        if sample.n_classes == 2:
            blocks.insert(1, f"Positive class: {np.asarray(sample.classes)[sample.positive]}")
        blocks += [f"{name} could not be fitted. {reason}" for name, reason in failed.items()]
        return Summary(f"{self.formula}, on {sample.n:,} rows", blocks)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def compare(
    formula: str,
    data: Any,
    *,
    models: Sequence[Any] | Mapping[str, Any] | None = None,
    task: Task | None = None,
    cv: CV = None,
    repeats: int = 1,
    groups: str | None = None,
    time: str | None = None,
    test_size: float | None = None,
    weights: str | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = -1,
) -> Comparison:
    """Score models on the same held-out rows, repeating all learning and tuning inside each fold.

    Args:
        models: names (see docs/comparison.md), or a dict from your own names to estimators, ours
            or scikit-learn's, simplest first. By default: a baseline, the plain linear model,
            lasso, ridge, a pruned tree, a forest and boosting.
        task: "regression", "classification" or "count". By default, text or two values are classes.
        cv: folds. By default 10 up to 2,000 rows, 5 up to 100,000, then one split.
        repeats: how many times to shuffle the folds.
        groups: a column whose groups stay on one side of every split.
        time: a column of dates or numbers; models then predict only later rows.
        test_size: hold out this share of the rows once, in place of folds.
        weights: a column of weights, for fitting and scoring.

    >>> import shrinkwood as sw
    >>> result = sw.compare("lpsa ~ .", sw.datasets.load("prostate"), models=["baseline", "ols"])
    >>> result.recommended
    'ols'
    """
    if task is not None:
        check_choice("task", task, ("regression", "classification", "count"))
    seed = as_seed(random_state)
    table = as_table(data)
    roles: Roles = {"weights": weights, "groups": groups, "time": time}
    formula, set_aside = screen(
        formula, table, [label(v) for v in roles.values() if isinstance(v, str)]
    )
    sample = training_sample(formula, table.frame, task=task, missing="impute", roles=roles)
    refuse_constant_response(sample)
    _refuse_hopeless(sample, set_aside)
    plan = make_plan(sample, cv, repeats, test_size, seed)

    shared: dict[str, Any] = {"formula": formula, "missing": "impute", "random_state": seed}
    shared |= {"weights": weights, "groups": groups, "n_jobs": n_jobs}
    chosen = _chosen_models(models, sample, shared)
    entrants = {
        name: _entrant(model, formula, sample, table.frame, roles) for name, model in chosen.items()
    }
    # The baseline always runs, since "is any model better than none?" is always worth asking.
    everyone = {"baseline": Candidate(_named("baseline", sample, shared), sample)} | entrants
    skipped = {name: why for name, entrant in entrants.items() if (why := _unsuited(*entrant))}
    plain = lineup.plain_model(sample.task, sample.n_classes)
    is_ours = plain in entrants and entrants[plain].sample is sample
    if is_ours and (obstacle := plain_fit_obstacle(sample, models is not None)):
        skipped[plain] = obstacle
    contest = run_contest(everyone, skipped, sample, plan, seed, n_jobs)

    working = [name for name in entrants if name in contest.predictions]
    if not working:
        reason = contest.table["failure"].dropna().iloc[0]
        raise ShrinkwoodError(f"No model could be fitted. {reason}")
    if all(name in lineup.PREDICTORS for name in working):
        working.sort(key=lineup.PREDICTORS.index)
    recommended = contest.simplest_as_good(working)
    beats_baseline = contest.simplest_as_good(["baseline", *working]) != "baseline"
    refitted = Refitted({name: entrants[name] for name in working})
    evidence = Evidence(
        formula,
        table,
        roles,
        sample,
        contest,
        refitted,
        recommended,
        beats_baseline,
        set_aside,
        seed,
        n_jobs,
    )
    return Comparison(contest.table.loc[list(entrants)], plan, evidence)


def _refuse_hopeless(sample: Sample, set_aside: list[SetAside]) -> None:
    response = sample.design.response_name
    if not sample.design.formula.terms:
        why = "".join(f" {found.describe()}" for found in set_aside[:1])
        raise ShrinkwoodError(f"The formula has no predictor to compare models on.{why}")
    if sample.classes is None:
        return
    counts = np.bincount(sample.y)
    if len(counts) > max(20, sample.n // 4) or (counts > 1).sum() < 2:
        raise ShrinkwoodError(
            f"The response {response!r} has {len(counts):,} classes in {sample.n:,} rows, and"
            f" {sample.classes[counts.argmin()]!s} has only {counts.min()}: too few rows per class"
            " to learn from some and test on others."
        )


def _named(name: str, sample: Sample, shared: dict[str, Any]) -> Supervised:
    if name in lineup.NAMES and name not in lineup.PREDICTORS:
        raise ShrinkwoodError(f"{name} does not predict the response, so it cannot be compared.")
    model = lineup.make_model(name, sample.task, sample.n_classes, **shared)
    settings = model.get_params(deep=False)
    is_leave_one_out = name == "ridge" and sample.task == "regression" and sample.groups is None
    if "cv" in settings and not (is_leave_one_out and not sample.design.learns):
        model.set_params(cv=INNER_FOLDS)
    if name == "forest":
        model.set_params(n_trees=FOREST_TREES)
    assert isinstance(model, Supervised)
    return model


def _chosen_models(models: Any, sample: Sample, shared: dict[str, Any]) -> dict[str, Supervised]:
    if models is None:
        models = lineup.default_lineup(sample.task, sample.n_classes)
    if isinstance(models, str) or hasattr(models, "fit"):
        models = [models]
    if not isinstance(models, Mapping):
        names = [model if isinstance(model, str) else type(model).__name__ for model in models]
        if len(set(names)) < len(names):
            raise ShrinkwoodError("Two models have the same name. Pass a dict that names each one.")
        models = dict(zip(names, models, strict=True))
    if not models:
        raise ShrinkwoodError("models is empty. Name at least one, or leave it out.")
    return {
        str(name): _named(model, sample, shared) if isinstance(model, str) else as_supervised(model)
        for name, model in models.items()
    }


def _unsuited(model: Supervised, sample: Sample) -> str | None:
    """The common reasons not to fit a model, in the current language."""
    if model.is_classifier() and sample.classes is None:
        reason = _("It predicts classes, but {response} is taken as numbers. See the option task.")
    elif not model.is_classifier() and sample.classes is not None:
        reason = _("It predicts numbers, but {response} is taken as classes. See the option task.")
    elif model.response_task == "count" and sample.y.min() < 0:
        reason = _("It predicts counts, but {response} has negative values.")
    elif sample.n_classes > 2 and model.two_classes_only:
        reason = _("It predicts two classes, but {response} has more. Use multinomial.")
    elif sample.design.has_offset and not model.takes_offset:
        reason = _("It cannot use the offset() of the formula.")
    else:
        return None
    return reason.format(response=quote(sample.design.response_name))


def _entrant(
    model: Supervised, formula: str, sample: Sample, frame: pd.DataFrame, roles: Roles
) -> Candidate:
    """A model may bring its own formula and cluster, as long as it predicts the same rows."""
    model = adapted(model, sample.task, formula)
    own_roles = given_roles(model.named_roles())
    for role, reason in _SHARED_ROLES.items():
        if role in own_roles and not is_same_role(own_roles.pop(role), roles[role]):
            raise ShrinkwoodError(f"Give {role} to compare, not to one model: {reason}.")
        if hasattr(model, role):  # so that the refitted model takes them into other tools
            setattr(model, role, roles[role])
    own_formula = formula_of(model)
    if own_formula == formula and not own_roles:
        return Candidate(model, sample)
    own = training_sample(
        own_formula, frame, task=sample.task, missing="impute", roles=roles | own_roles
    )
    if own_roles and own.n < sample.n and own.dropped != sample.dropped:
        raise ShrinkwoodError(
            f"The {' or '.join(own_roles)} of {type(model).__name__} has missing values, and all"
            " models must predict the same rows. Leave those rows out of the table."
        )
    if not (np.array_equal(own.rows, sample.rows) and np.array_equal(own.y, sample.y)):
        raise ShrinkwoodError(
            f"The model with the formula {own_formula!r} must predict"
            f" {sample.design.response_name}, like the others, or their errors cannot be compared."
        )
    if own.baseline != sample.baseline:
        raise ShrinkwoodError(
            f"The formulas {own_formula!r} and {formula!r} have different baseline classes. Give"
            " them the same left-hand side."
        )
    return Candidate(model, own)
