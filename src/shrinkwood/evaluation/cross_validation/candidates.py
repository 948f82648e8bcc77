"""From the `models` of a comparison to estimators, each with the rows that it reads."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from shrinkwood.design.formula.algebra import response_of
from shrinkwood.design.formula.expressions import without_factor
from shrinkwood.design.formula.syntax import quoted, with_response, without_smooths
from shrinkwood.design.frames.table import Table
from shrinkwood.design.intake import training_sample
from shrinkwood.design.roles import Roles, is_same_role
from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.sklearn_adapter import as_supervised
from shrinkwood.ensembles.stacking import DEFAULT_MEMBERS, quick_settings
from shrinkwood.ensembles.wrapper import Wrapper, adapted, formula_of
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator import registry
from shrinkwood.estimator.inverse import inverse_of
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.cross_validation.absorbing import (
    FactorAbsorber,
    absorbing_formula,
    with_absorbed,
)
from shrinkwood.evaluation.cross_validation.limits import (
    factors_to_absorb,
    plain_fit_obstacle,
    why_skip,
    why_skip_plain,
)
from shrinkwood.evaluation.cross_validation.plan import Plan
from shrinkwood.language import _, deferred, quote

_FEWEST_GROUPS = 5
_SHARED_ROLES = {
    "weights": deferred("all are scored alike"),
    "groups": deferred("all are held to the same folds"),
    "survey": deferred("all are scored alike"),
}


@dataclass(frozen=True, eq=False)
class ComparisonProblem:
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

    def formula_for(self, model: Supervised) -> str:
        """A model that fits no curves gets the plain column in the place of `s(x)`, and a mixed
        model an intercept for each of the groups."""
        capabilities, groups = model.protocol.capabilities, self.roles.groups
        formula = self.formula if capabilities.smooths else without_smooths(self.formula)
        if capabilities.takes_random_terms and isinstance(groups, str):
            factor = ":".join(map(quoted, self.table.sources_of(groups)))
            return f"{formula} + (1 | {factor})"
        return formula

    @property
    def has_random_intercept(self) -> bool:
        """Whether the groups are enough, and repeated enough, to give their variance."""
        sample, groups = self.sample, self.roles.groups
        if sample.groups is None or not isinstance(groups, str) or sample.roles.survey is not None:
            return False
        is_suited = sample.task in registry.MODELS["mixed"].tasks and sample.n_classes <= 2
        return is_suited and _FEWEST_GROUPS <= len(np.unique(sample.groups)) <= 0.9 * sample.n

    def make_model(self, name: str, **settings: Any) -> Any:
        shared = {"weights": self.roles.weights, "n_jobs": self.n_jobs}
        sample = self.sample
        model = registry.make_model(name, sample.task, sample.n_classes, **shared, **settings)
        return model.set_params(formula=self.formula_for(model))


class Candidate(NamedTuple):
    """An unfitted model, the rows under the design that it reads, and any reason not to fit it.

    With `is_transformed`, it predicts a transform of the response, which is undone to score it. An
    ensemble that has `members` is put together from their fits, and never fitted itself. A
    model that only stands in for another in the folds has that other as its `final`. One that has
    `fits` was fitted beforehand for each fold, on more rows than `sample` has.
    """

    model: Supervised
    sample: Sample
    obstacle: str | None
    is_transformed: bool = False
    members: Mapping[str, "Candidate"] | None = None
    is_skipped: bool = False
    final: "Candidate | None" = None
    fits: list[Supervised] | None = None

    def skipped(self, reason: str | None) -> "Candidate":
        """Left out for this reason, if there is one and the model could have been fitted."""
        if reason is None or self.obstacle:
            return self
        return self._replace(obstacle=reason, is_skipped=True, members=None)


def make_candidates(
    models: Any, problem: ComparisonProblem, plan: Plan
) -> tuple[dict[str, Candidate], ComparisonProblem]:
    """By name; and the problem on which they are scored."""
    sample, is_asked_for = problem.sample, models is not None
    if not is_asked_for:
        is_ordered = sample.response.order is not None
        models = registry.default_lineup(sample.task, sample.n_classes, is_ordered=is_ordered)
        is_predictor = problem.roles.name_of("groups") in sample.design.schema.sources()
        if problem.has_random_intercept and not (is_predictor or plain_fit_obstacle(sample)):
            models = sorted([*models, "mixed"], key=registry.predictors().index)
    given = {str(name): model for name, model in _by_name(models).items()}
    built = {name: _built(model, problem) for name, model in given.items()}
    scored = _on_common_scale(built.values(), problem)
    candidates = {
        name: _lighter_in_folds(given[name], _candidate(model, scored))
        for name, model in built.items()
    }
    plain = candidates.get(problem.plain_name)
    if plain and formula_of(plain.model) == problem.formula_for(plain.model):
        plain = plain._replace(obstacle=plain_fit_obstacle(sample) or plain.obstacle)
        if given[problem.plain_name] == problem.plain_name:
            plain = _without_many_dummies(plain, problem, is_asked_for)
        candidates[problem.plain_name] = plain
    keys = {model: name for name, model in given.items() if isinstance(model, str)}
    if "ensemble" in keys and scored is problem and sample.task != "survival":
        members = {
            keys.get(name, f"{name} of {keys['ensemble']}"): named_candidate(name, problem)
            for name in DEFAULT_MEMBERS
        }
        candidates[keys["ensemble"]] = candidates[keys["ensemble"]]._replace(members=members)
    return candidates if is_asked_for else _affordable(candidates, plan), scored


def formulas_of(models: Any) -> list[str]:
    """Those that these `models` bring with them."""
    given = [] if models is None else _by_name(models).values()
    return [text for m in given if isinstance(m, Supervised) and (text := formula_of(m))]


def _without_many_dummies(
    plain: Candidate, problem: ComparisonProblem, is_asked_for: bool
) -> Candidate:
    """The folds absorb factors of many levels. So does the last fit, if dummies are too slow."""
    sample, factors = plain.sample, factors_to_absorb(plain.sample)
    if plain.obstacle or plain.is_transformed:
        return plain
    too_slow = None if is_asked_for else why_skip_plain(sample)
    if not factors:
        return plain.skipped(too_slow)
    final = plain.final or plain
    if too_slow:
        if reason := why_skip_plain(with_absorbed(sample, factors)):
            return plain.skipped(reason)
        formula = absorbing_formula(str(plain.model.formula), sample, factors)
        model = clone(final.model).set_params(formula=formula)
        final = Candidate(model, model.protocol.read_training(problem.table.frame), None)
    return plain._replace(model=FactorAbsorber(model=plain.model, factors=factors), final=final)


def _affordable(lineup: dict[str, Candidate], plan: Plan) -> dict[str, Candidate]:
    """The default line-up, less what the table is too wide for."""
    lineup = {
        name: candidate.skipped(why_skip(name, candidate.sample, plan.n_training_rows))
        for name, candidate in lineup.items()
    }
    for name, candidate in lineup.items():
        if candidate.members:
            lineup[name] = candidate._replace(
                members={key: lineup[key] for key in candidate.members}
            )
    return lineup


def named_candidate(name: str, problem: ComparisonProblem) -> Candidate:
    return _lighter_in_folds(name, _candidate(_built(name, problem), problem))


def _lighter_in_folds(given: Any, candidate: Candidate) -> Candidate:
    """Half of a forest's trees add about half a percent to its squared error, which will do to
    score it. A log loss would rise far more, as more probabilities fell to zero."""
    sample = candidate.sample
    cost = registry.MODELS[given].cost if isinstance(given, str) else registry.Cost()
    if sample.task != "regression" or sample.n <= cost.all_trees_up_to:
        return candidate
    half = clone(candidate.model).set_params(n_trees=candidate.model.get_params()["n_trees"] // 2)
    return candidate._replace(model=half, final=candidate.final or candidate)


def _built(given: Any, problem: ComparisonProblem) -> Supervised:
    model = _named(given, problem) if isinstance(given, str) else as_supervised(given)
    return adapted(model, problem.sample.task, problem.formula_for(model))


def _candidate(model: Supervised, problem: ComparisonProblem) -> Candidate:
    sample = _sample_for(model, problem)
    is_transformed = _is_transform_of(sample, problem.sample)
    candidate = Candidate(model, sample, _unsuited(model, sample), is_transformed)
    if sample.survey is None:
        return candidate
    if model.get_params(deep=False).get("survey") is not None:
        # No fold needs the design's errors, which take a fit for each replicate.
        return candidate._replace(model=clone(model).set_params(survey=None), final=candidate)
    # With the weights as the table holds them, so that other tools know its training rows.
    rows = replace(sample, survey=None).with_roles(weights=sample.survey.weights[sample.rows])
    return candidate._replace(final=candidate._replace(sample=rows))


def _on_common_scale(models: Iterable[Supervised], problem: ComparisonProblem) -> ComparisonProblem:
    """If the models transform one column in different ways, that of predicting it as it is."""
    formulas = [problem.formula, *filter(None, map(formula_of, models))]
    responses = [without_factor(left) for left in map(response_of, formulas) if left]
    columns = {name for left in responses for name in left.columns()}
    differ = len({left.name for left in responses}) > 1
    is_plain = responses[0].operation == "column"
    if is_plain or not differ or len(columns) > 1 or problem.sample.classes is not None:
        return problem
    formula = with_response(problem.formula, quoted(*columns))
    task, frame = problem.sample.task, problem.table.frame
    sample = training_sample(formula, frame, task=task, missing="impute", roles=problem.roles)
    return replace(problem, formula=formula, sample=sample)


def _is_transform_of(sample: Sample, scored: Sample) -> bool:
    if sample.classes is not None or sample.n != scored.n or np.array_equal(sample.y, scored.y):
        return False
    inverse = inverse_of(sample.design, np.array([sample.y.min(), sample.y.max()]))
    tolerance = 1e-9 * np.ptp(scored.y)
    return inverse is not None and np.allclose(inverse(sample.y), scored.y, 1e-6, tolerance)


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


def _named(name: str, problem: ComparisonProblem) -> Any:
    entry, sample = registry.entry_named(name), problem.sample
    if entry.rank is None:
        raise ShrinkwoodError(
            "{name} does not predict the response, so it cannot be compared.", name=name
        )
    settings = {"missing": "impute", "random_state": problem.seed} | quick_settings(name, sample)
    if problem.table.origin is not None:
        settings |= entry.cost.on_a_sample
    return problem.make_model(name, **settings)


def _unsuited(model: Supervised, sample: Sample) -> str | None:
    """The common reasons not to fit a model, in the current language."""
    if sample.task == "proportion" and model.protocol.response_task != "proportion":
        reason = _("It cannot predict successes out of trials, such as {response}.")
    elif sample.task == "survival" and (
        model.protocol.response_task != "survival" or isinstance(model, Wrapper)
    ):
        reason = _("It cannot take censored times such as {response}.")
    elif model.protocol.is_classifier() and sample.classes is None:
        reason = _("It predicts classes, but {response} is taken as numbers. See the option task.")
    elif not model.protocol.is_classifier() and sample.classes is not None:
        reason = _("It predicts numbers, but {response} is taken as classes. See the option task.")
    elif model.protocol.response_task == "count" and sample.y.min() < 0:
        reason = _("It predicts counts, but {response} has negative values.")
    elif sample.n_classes > 2 and model.protocol.capabilities.two_classes_only:
        reason = _("It predicts two classes, but {response} has more. Use multinomial.")
    elif sample.design.has_offset and not model.protocol.capabilities.takes_offset:
        reason = _("It cannot use the offset() of the formula.")
    else:
        return None
    return reason.format(response=quote(sample.design.response_name))


def _sample_for(model: Supervised, problem: ComparisonProblem) -> Sample:
    """A model may bring its own formula and cluster, as long as it predicts the same rows.

    It is given the shared roles, so that once refitted it takes them into other tools.
    """
    formula, sample = problem.formula, problem.sample
    model_roles, shared = model.protocol.named_roles().given(), problem.roles.given()
    if "survey" in shared and "survey" not in model.protocol.setting_names():
        shared["weights"] = shared["survey"].weights
    for role, reason in _SHARED_ROLES.items():
        if role in model_roles and not is_same_role(model_roles.pop(role), shared.get(role)):
            raise ShrinkwoodError(
                "Give {role} to compare, not to one model: {reason}.", role=role, reason=_(reason)
            )
        if role in model.protocol.setting_names():
            model.set_params(**{role: shared.get(role)})
    model_formula = formula_of(model)
    is_shared = model_formula == problem.formula_for(model) and not model_roles
    if is_shared and not model.protocol.capabilities.takes_random_terms:
        return sample if model.protocol.capabilities.smooths else sample.without_smooths()
    roles = problem.roles.overridden(**model_roles)
    model_sample = training_sample(
        model_formula, problem.table.frame, task=sample.task, missing="impute", roles=roles
    )
    if model_roles and model_sample.n < sample.n and model_sample.dropped != sample.dropped:
        raise ShrinkwoodError(
            "The {roles} of {name} has missing values, and all models must predict the same rows."
            " Leave those rows out of the table.",
            roles=_(" or ").join(model_roles),
            name=type(model).__name__,
        )
    is_same = np.array_equal(model_sample.y, sample.y) or _is_transform_of(model_sample, sample)
    if not (is_same and np.array_equal(model_sample.rows, sample.rows)):
        raise ShrinkwoodError(
            "The model with the formula {own_formula!r} must predict {response_name} like the"
            " others, or a one-to-one transform of it, or their errors cannot be compared.",
            own_formula=model_formula,
            response_name=sample.design.response_name,
        )
    if model_sample.baseline != sample.baseline:
        raise ShrinkwoodError(
            "The formulas {own_formula!r} and {formula!r} have different baseline classes. Give"
            " them the same left-hand side.",
            own_formula=model_formula,
            formula=formula,
        )
    return model_sample
