"""Cross-fit any learners to the quantities that an effect's score needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.causal.controls import without_outliers
from shrinkwood.causal.selection import predict_by_selection
from shrinkwood.design.response.kinds import Classes, Numbers, Task
from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.shares import learn_shares, mixed
from shrinkwood.ensembles.sklearn_adapter import SklearnAdapter, as_supervised, class_name
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.estimator.registry import entry_named, make_model, plain_model
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.resampling.cross_fit import Split, cross_fit_each, fit_fold, in_row_order
from shrinkwood.resampling.folds import Fold

_TWO_CLASSES = np.array([0, 1])
_LEAST_SHARE_SHOWN = 0.005
_ROWS_PER_SMOOTH_COLUMN = 20
_MOST_SMOOTH_COLUMNS = 30
_MOST_SELECTED_FROM = 5_000  # columns
# The one-standard-error rule shrinks more, and the confounding that it leaves biases the effect.
_SETTINGS = {"rule": "min", "cv": 5}
_LONG_TABLE = 20_000
# Longer steps and smaller trees take half the time there, and explain almost as much.
_ON_LONG_TABLES = {"boosting": {"learning_rate": 0.15, "max_leaves": 16}}


class Nuisance(NamedTuple):
    """A quantity to predict for every row, from the rows `among`, by the learner of its `role`."""

    name: str
    role: str
    values: np.ndarray
    among: np.ndarray
    is_propensity: bool = False


class CrossFitted(NamedTuple):
    """Held-out predictions, who made them, and the share of variance that they explain.

    `by_repeat` has a row for each drawing of the folds, and `predicted` is their mean.
    """

    predicted: np.ndarray
    by_repeat: np.ndarray
    learner: str
    r2: float


def learners_by_role(setting: Any, roles: list[str]) -> dict[str, Any]:
    if not isinstance(setting, Mapping):
        return dict.fromkeys(roles, setting)
    if unknown := [role for role in setting if role not in roles]:
        raise ShrinkwoodError(
            "learner has the key {unknown!r}. Its keys are {roles}.",
            unknown=unknown[0],
            roles=listed(roles),
        )
    return {role: setting.get(role) for role in roles}


def may_be_linear(learner: Any) -> bool:
    """Whether it is one of our linear models, or one of scikit-learn's, which do not say."""
    if learner is None:
        return False
    if isinstance(learner, str):
        return bool(
            entry_named(learner).model_class("regression")().protocol.capabilities.has_coefficients
        )
    model = as_supervised(learner)
    return model.protocol.capabilities.has_coefficients or isinstance(model, SklearnAdapter)


def learn(
    nuisances: list[Nuisance],
    learners: dict[str, Any],
    sample: Sample,
    folds: list[Fold],
    seed: int,
    n_jobs: int | None,
) -> list[CrossFitted]:
    """A row held out several times gets the mean of its predictions.

    Several members are mixed once, on those predictions (Ahrens and others 2025), which spares
    each fold a cross-validation of its own.
    """
    ensembles = [
        _members(learners[nuisance.role], nuisance, sample, seed) for nuisance in nuisances
    ]
    cleaned = without_outliers(sample)  # trees give such values a branch of their own
    tasks = [
        (
            partial(_predict_fold, member),
            _nuisance_sample(
                sample if member.protocol.capabilities.routes_missing else cleaned, nuisance, member
            ),
        )
        for nuisance, ensemble in zip(nuisances, ensembles, strict=True)
        for member in ensemble.values()
    ]
    selects = None in learners.values() and _is_dense(cleaned)
    if selects:
        numbered = replace(cleaned, positions=np.arange(sample.n))
        tasks.insert(0, (partial(predict_by_selection, nuisances), numbered))
    fold_predictions = iter(cross_fit_each(tasks, folds, n_jobs))
    selected = next(fold_predictions) if selects else []
    results = []
    for k, (nuisance, ensemble) in enumerate(zip(nuisances, ensembles, strict=True)):
        by_name = {name: next(fold_predictions) for name in ensemble}
        if selects and learners[nuisance.role] is None:
            by_name["selection"] = [fold[:, k] for fold in selected]
        by_member = [[_bounded(fold, nuisance) for fold in by_fold] for by_fold in by_name.values()]
        predicted = np.array([in_row_order(by_fold, folds, sample.n) for by_fold in by_member])
        if not np.isfinite(predicted).all():
            raise ShrinkwoodError(
                "The learner gave missing or infinite predictions of {name}. Choose another.",
                name=nuisance.name,
            )
        rows = np.flatnonzero(nuisance.among)
        scored = _nuisance_sample(sample, nuisance, next(iter(ensemble.values())))
        held_out = predicted[:, rows]
        if scored.classes is not None:
            held_out = np.stack([1 - held_out, held_out], axis=-1)
        shares = learn_shares(held_out, scored, rows)
        mean = mixed(shares, predicted)
        by_repeat = mixed(shares, np.array([_by_repeat(by_fold, folds) for by_fold in by_member]))
        described = _described(list(by_name), shares)
        results.append(CrossFitted(mean, by_repeat, described, _r2(nuisance, mean, sample)))
    return results


def _is_dense(sample: Sample) -> bool:
    is_narrow = len(sample.design.names) <= _MOST_SELECTED_FROM
    return is_narrow and not sparse.issparse(sample.matrix())


def _bounded(predicted: np.ndarray, nuisance: Nuisance) -> np.ndarray:
    """One wild extrapolation would outweigh all other rows. An arm may pass the range a little."""
    low, high = nuisance.values.min(), nuisance.values.max()
    return predicted.clip(low - (high - low) / 2, high + (high - low) / 2)


def _by_repeat(held_out: Sequence[np.ndarray], folds: list[Fold]) -> np.ndarray:
    """Every row's first held-out prediction, then its second, for as long as all rows have one."""
    rows = np.concatenate([test for _, test in folds])
    times = np.bincount(rows)
    places = np.cumsum(times) - times + np.arange(times.min())[:, None]
    return np.concatenate(held_out)[np.argsort(rows, kind="stable")[places]]


def _members(learner: Any, nuisance: Nuisance, sample: Sample, seed: int) -> dict[str, Supervised]:
    is_binary = bool(np.isin(nuisance.values, _TWO_CLASSES).all())
    if learner is not None and not isinstance(learner, str):
        model = _checked(learner, seed)
        if model.protocol.is_classifier() and not is_binary:
            raise ShrinkwoodError(
                "{class_name} predicts classes, but {name} holds numbers. Give a regressor, or"
                " one learner each: learner={{'outcome': ..., 'treatment': ...}}.",
                class_name=class_name(model),
                name=nuisance.name,
            )
        return {class_name(model): model}
    task: Task = "classification" if nuisance.is_propensity else "regression"
    names = _default_learners(sample, int(nuisance.among.sum())) if learner is None else [learner]
    members = {}
    for name in names:
        entry = entry_named(name)
        if entry.rank is None:
            raise ShrinkwoodError(
                "learner={name!r} does not predict. Try 'lasso' or 'boosting'.", name=name
            )
        learner_task = task
        if task not in entry.tasks and name in (
            plain_model("regression"),
            plain_model("classification", 2),
        ):
            name = plain_model(task, 2)  # least squares and the logit stand in for each other
        elif task not in entry.tasks:
            learner_task = "classification" if "classification" in entry.tasks else "regression"
        if learner_task == "classification" and not is_binary:
            raise ShrinkwoodError(
                "learner={name!r} predicts classes, but {column} holds numbers. Give one learner"
                " each, as in learner={{'outcome': 'ols', 'treatment': {name!r}}}.",
                name=name,
                column=nuisance.name,
            )
        settings = _SETTINGS | dict(entry.comparing) | {"random_state": seed}
        if sample.n > _LONG_TABLE:
            settings |= _ON_LONG_TABLES.get(name, {})
        members[name] = make_model(name, learner_task, 2, **settings)
    return members


def _default_learners(sample: Sample, n_rows: int) -> list[str]:
    """For sparse, smooth and rough confounding in turn."""
    width = len(sample.design.feature_list())
    is_narrow = width <= min(_MOST_SMOOTH_COLUMNS, n_rows / _ROWS_PER_SMOOTH_COLUMN)
    is_plain = not sparse.issparse(sample.columns.numbers) and not sample.columns.documents
    return ["lasso", "gam", "boosting"] if is_narrow and is_plain else ["lasso", "boosting"]


def _checked(learner: Any, seed: int) -> Supervised:
    model = as_supervised(learner)
    if model.formula is not None or model.protocol.named_roles().given():
        raise ShrinkwoodError(
            "A learner takes its predictors, weights and clusters from DML. Give it no formula and"
            " no columns of its own."
        )
    return model if model is learner else model.set_params(random_state=seed)


def _nuisance_sample(sample: Sample, nuisance: Nuisance, model: Supervised) -> Sample:
    """The sample whose response is the nuisance. Its treatment marks the rows to learn from."""
    design = sample.design
    design = replace(design, formula=replace(design.formula, response=None), baseline=None)
    values = nuisance.values
    is_classes = model.protocol.is_classifier()
    response = Classes(values.astype(np.intp), _TWO_CLASSES) if is_classes else Numbers(values)
    posed = sample.with_design(design).with_response(response)
    return posed.with_roles(
        treatment=nuisance.among, instrument=None, cluster=None, groups=sample.cluster
    )


def _predict_fold(model: Supervised, split: Split) -> np.ndarray:
    train, among = split.train.with_roles(treatment=None), split.train.roles.treatment
    if not among.any():
        raise ShrinkwoodError("The training rows of a fold lack an arm. Give cv as a number.")
    train = train if among.all() else train.take(np.flatnonzero(among))
    if train.y.min() == train.y.max():
        return np.full(split.test.n, float(train.y[0]))
    predicted = fit_fold(model, split._replace(train=train)).predict(split.test)
    return predicted[:, 1] if model.protocol.is_classifier() else predicted


def _described(names: list[str], shares: np.ndarray) -> str:
    order = [k for k in np.argsort(-shares, kind="stable") if shares[k] >= _LEAST_SHARE_SHOWN]
    if len(order) == 1:
        return names[order[0]]
    return " + ".join(f"{shares[k]:.0%} {names[k]}" for k in order)


def _r2(nuisance: Nuisance, predicted: np.ndarray, sample: Sample) -> float:
    weights = nuisance.among * sample.weights_or_ones
    total = weights @ (nuisance.values - np.average(nuisance.values, weights=weights)) ** 2
    return float(1 - weights @ (nuisance.values - predicted) ** 2 / total) if total else np.nan
