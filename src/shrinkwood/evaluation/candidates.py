"""From the `models` of a comparison to estimators, each with the rows that it reads."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from shrinkwood.design.intake import training_sample
from shrinkwood.design.roles import Roles, is_same_role
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import Table
from shrinkwood.ensembles.sklearn_adapter import as_supervised
from shrinkwood.ensembles.wrapper import adapted, formula_of
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator import registry
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.plan import INNER_FOLDS, plain_fit_obstacle
from shrinkwood.language import _, quote

_SHARED_ROLES = {"weights": "all are scored alike", "groups": "all are held to the same folds"}


@dataclass(frozen=True, eq=False)
class Problem:
    """What all the models of a comparison share."""

    formula: str
    table: Table
    roles: Roles
    sample: Sample
    seed: int
    n_jobs: int | None

    @property
    def plain_name(self) -> str:
        return registry.plain_model(self.sample.task, self.sample.n_classes)

    def make_model(self, name: str, **settings: Any) -> Any:
        shared = {"formula": self.formula, "weights": self.roles.weights, "n_jobs": self.n_jobs}
        sample = self.sample
        return registry.make_model(name, sample.task, sample.n_classes, **shared, **settings)


class Candidate(NamedTuple):
    """An unfitted model, the rows under the design that it reads, and any reason not to fit it."""

    model: Supervised
    sample: Sample
    obstacle: str | None


class Refitted(Mapping[str, Supervised]):
    """Models by name, each fitted on all rows when it is first asked for."""

    def __init__(self, candidates: dict[str, Candidate]) -> None:
        self._candidates = candidates
        self._fitted: dict[str, Supervised] = {}

    def __getitem__(self, name: str) -> Supervised:
        if name not in self._fitted:
            model, sample, _obstacle = self._candidates[name]
            self._fitted[name] = clone(model).fit_final(sample)
        return self._fitted[name]

    def __contains__(self, name: object) -> bool:
        return name in self._candidates

    def __iter__(self) -> Iterator[str]:
        return iter(self._candidates)

    def __len__(self) -> int:
        return len(self._candidates)


def make_candidates(models: Any, problem: Problem) -> dict[str, Candidate]:
    sample, candidates = problem.sample, {}
    is_asked_for = models is not None
    if not is_asked_for:
        models = registry.default_lineup(sample.task, sample.n_classes)
    for name, given in _by_name(models).items():
        model = _named(given, problem) if isinstance(given, str) else as_supervised(given)
        model = adapted(model, sample.task, problem.formula)
        own = _sample_for(model, problem)
        is_plain = name == problem.plain_name and own is sample
        too_wide = plain_fit_obstacle(sample, is_asked_for) if is_plain else None
        candidates[str(name)] = Candidate(model, own, too_wide or _unsuited(model, own))
    return candidates


def _by_name(models: Any) -> Mapping[Any, Any]:
    if isinstance(models, str | BaseEstimator) or not isinstance(models, Iterable):
        models = [models]
    if not isinstance(models, Mapping):
        models = list(models)
        names = [model if isinstance(model, str) else type(model).__name__ for model in models]
        if len(set(names)) < len(names):
            raise ShrinkwoodError("Two models have the same name. Pass a dict that names each one.")
        models = dict(zip(names, models, strict=True))
    if not models:
        raise ShrinkwoodError("models is empty. Name at least one, or leave it out.")
    return models


def _named(name: str, problem: Problem) -> Any:
    entry, sample = registry.entry_named(name), problem.sample
    if entry.rank is None:
        raise ShrinkwoodError(f"{name} does not predict the response, so it cannot be compared.")
    has_shortcut = (
        sample.task == "regression" and sample.groups is None and not sample.design.learns
    )
    tuning = {} if entry.leaves_one_out and has_shortcut else {"cv": INNER_FOLDS}
    settings = {"missing": "impute", "random_state": problem.seed, **tuning, **entry.comparing}
    return problem.make_model(name, **settings)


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


def _sample_for(model: Supervised, problem: Problem) -> Sample:
    """A model may bring its own formula and cluster, as long as it predicts the same rows.

    It is given the shared roles, so that once refitted it takes them into other tools.
    """
    formula, sample = problem.formula, problem.sample
    own_roles, shared = model.named_roles().given(), problem.roles.given()
    for role, reason in _SHARED_ROLES.items():
        if role in own_roles and not is_same_role(own_roles.pop(role), shared.get(role)):
            raise ShrinkwoodError(f"Give {role} to compare, not to one model: {reason}.")
        if role in model.setting_names():
            model.set_params(**{role: shared.get(role)})
    own_formula = formula_of(model)
    if own_formula == formula and not own_roles:
        return sample
    roles = problem.roles.overridden(**own_roles)
    own = training_sample(
        own_formula, problem.table.frame, task=sample.task, missing="impute", roles=roles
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
    return own
