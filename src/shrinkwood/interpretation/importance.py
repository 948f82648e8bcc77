"""Which variables a model relies on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from shrinkwood.design.fingerprint import fingerprint
from shrinkwood.design.intake import training_sample
from shrinkwood.design.response import code_classes
from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.sklearn_adapter import as_supervised, foreign_predictions, seeded_clone
from shrinkwood.ensembles.wrapper import given_roles
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.estimator.base import Model
from shrinkwood.interpretation.permutation import Pool, Unseen, grouped, permutation_table, ranked
from shrinkwood.interpretation.raw_rows import (
    RawRows,
    check_predicts,
    predictors_of,
    unscored_sample,
)
from shrinkwood.numerics.seeds import RandomState, as_seed
from shrinkwood.resampling.absent_levels import AbsentLevels
from shrinkwood.resampling.folds import CV, Fold, make_folds
from shrinkwood.runtime.threads import parallel_map

_MAX_ROWS = 10_000
_MAX_VARIABLES = 200


def importance(
    model: Any,
    data: Any = None,
    y: Any = None,
    *,
    kind: str = "permutation",
    held_out: bool | None = None,
    cv: CV = 10,
    n_shuffles: int | None = None,
    max_rows: int = _MAX_ROWS,
    max_variables: int | None = _MAX_VARIABLES,
    sample_weight: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """How much each column of the table matters to a model, ours or scikit-learn's.

    A factor, a text, or a column that enters several terms counts as one variable.

    Args:
        kind: "permutation" is the rise in loss on unseen rows when the variable is shuffled:
            squared error, Poisson deviance for counts, the Brier score for classes. Tree models
            also offer, per tree and without `data`, the fall in training "loss" and the number of
            "splits"; both favour columns with many values.
        held_out: whether the model never saw these rows. Our models know: on their training rows,
            forests and bagging use out-of-bag predictions and others are refitted by `cv`. Other
            estimators are refitted unless this is True.
        n_shuffles: by default from 20 on a small table down to 1 on a large one.
        max_rows: more rows than this are sampled.
        sample_weight: how often each row stands. On its training rows, a model needs its own again.
        max_variables: of more variables, only those that move the predictions most are listed.

    Returns:
        By variable, the most important first: `importance` and `std_error`.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> sw.importance(sw.OLS("lpsa ~ .").fit(data), data).index[0]
    'lcavol'
    """
    check_choice("kind", kind, ("permutation", "loss", "splits"))
    check_predicts(model, "importance")
    if kind != "permutation":
        if sample_weight is not None:
            raise ShrinkwoodError(
                f"kind={kind!r} reads the fitted trees, so it takes no sample_weight. Give it"
                " to fit."
            )
        return split_importance(model, kind)
    check_choice("held_out", held_out, (None, True, False))
    check_integer("n_shuffles", n_shuffles, optional=True)
    check_integer("max_rows", max_rows, 2)
    check_integer("max_variables", max_variables, optional=True)
    if data is None:
        raise ShrinkwoodError("Permutation importance needs rows: call importance(model, data).")
    seed = as_seed(random_state)
    find_tests = _own_tests if isinstance(model, Model) else _foreign_tests
    tests, pool, variables, source = find_tests(
        model, data, y, sample_weight, held_out, _Refitting(cv, max_rows, seed, n_jobs)
    )
    if pool.truth.n < 2:
        raise ShrinkwoodError("Shuffling needs at least two complete rows.")
    table = permutation_table(
        tests,
        pool,
        variables,
        n_shuffles=n_shuffles,
        max_rows=max_rows,
        max_variables=max_variables,
        seed=seed,
        n_jobs=n_jobs,
    )
    table.attrs |= {"kind": kind, "rows": source}
    return table


def permutation_importance(
    pairs: Sequence[tuple[Any, Sample]],
    donors: Sample | None = None,
    *,
    seed: int = 0,
    max_rows: int = _MAX_ROWS,
    max_variables: int | None = _MAX_VARIABLES,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """`importance` from models that are already fitted, each with the rows that it never saw.

    `donors`, the whole sample, supplies the shuffled values; small folds have too few of their own.
    """
    table = permutation_table(
        [_held_out_test(model, sample) for model, sample in pairs],
        None if donors is None else Pool(donors, donors),
        predictors_of(pairs[0][0]),
        n_shuffles=None,
        max_rows=max_rows,
        max_variables=max_variables,
        seed=seed,
        n_jobs=n_jobs,
    )
    table.attrs |= {"kind": "permutation", "rows": "held out"}
    return table


def split_importance(model: Any, kind: str) -> pd.DataFrame:
    """The mean over a model's trees, with its standard error across them."""
    if isinstance(model, Model):
        model.check_fitted()
    members = getattr(model, "estimators_", [model]) if hasattr(model, "n_estimators") else [model]
    if not isinstance(model, Model) or not hasattr(members[0], "split_importance"):
        raise ShrinkwoodError(
            f"kind={kind!r} needs one of shrinkwood's tree models, not {type(model).__name__}."
            " Use kind='permutation'."
        )
    position = {name: j for j, name in enumerate(predictors_of(model))}
    by_tree = []
    for member in members:
        by_feature, design = member.split_importance(kind), member.design_
        by_variable = np.zeros((len(by_feature), len(position)))
        for values, feature in zip(by_feature.T, design.feature_list(), strict=True):
            sources = design.formula.sources_of(feature.variable)
            by_variable[:, [position[name] for name in sources]] += values[:, None] / len(sources)
        by_tree.append(by_variable)
    trees = pd.DataFrame(np.vstack(by_tree))
    table = ranked(list(position), trees.mean().to_numpy(), trees.sem().to_numpy())
    table.attrs = {"kind": kind, "rows": "training"}
    return table


class _Refitting(NamedTuple):
    cv: CV
    max_rows: int
    seed: int
    n_jobs: int | None

    def folds(self, sample: Sample) -> list[Fold]:
        """The first folds of `cv`, until they hold out enough rows."""
        folds = make_folds(self.cv, grouped(sample), self.seed)
        return folds[: np.searchsorted(np.cumsum([len(t) for _, t in folds]), self.max_rows) + 1]


_Tests = tuple[list[Unseen], Pool, list[str], str]


def _own_tests(
    model: Any, data: Any, y: Any, sample_weight: Any, held_out: bool | None, refitting: _Refitting
) -> _Tests:
    if hasattr(model, "treatment"):  # an effect is never observed, so there is no loss to rise
        model.check_fitted()
        sample = unscored_sample(model, data, ["weights", "cluster"], sample_weight)
        return [_held_out_test(model, sample)], Pool(sample, sample), predictors_of(model), "given"
    if held_out or model.__sklearn_is_fitted__():
        model.check_fitted()
        sample, known = _recognised(model, data, y, sample_weight)
        if held_out and known:
            raise ShrinkwoodError(
                "held_out=True, but these are the rows that the model was fitted on."
            )
        if held_out or (held_out is None and not known):
            return (
                [_held_out_test(model, sample)],
                Pool(sample, sample),
                predictors_of(model),
                "held out",
            )
        if held_out is None and known == "same" and hasattr(model, "out_of_bag_predictor"):
            test = Unseen(model.out_of_bag_predictor, Pool(sample, sample))
            return [test], Pool(sample, sample), predictors_of(model), "out of bag"
    sample = model.read_training(data, y, sample_weight)
    shared = clone(model), sample
    fits = parallel_map(_refit, refitting.folds(sample), *shared, n_jobs=refitting.n_jobs)
    tests = [_held_out_test(*fit) for fit in fits]
    return tests, Pool(sample, sample), predictors_of(fits[0][0]), "cross-validation"


def _recognised(model: Any, data: Any, y: Any, sample_weight: Any) -> tuple[Sample, str | None]:
    """The rows, and whether the model knows them, as `Model.matches_training_data` says it.

    Weights of zero leave rows out, so the training table need not look like the training rows.
    """
    unweighted = getattr(model, "_unweighted_fingerprint_", None)

    def is_training_table() -> bool:
        with suppress(ShrinkwoodError):  # other rows need not fit the model's roles
            digest = fingerprint(model.read_training(data, y))
            return digest[:2] == tuple(unweighted or model.fingerprint_)[:2]
        return False

    if unweighted and sample_weight is None and is_training_table():
        raise ShrinkwoodError(
            "The model was fitted on these rows with a sample_weight. Pass the same sample_weight."
        )
    if not all(isinstance(role, str) for role in given_roles(model.named_roles()).values()):
        with suppress(ShrinkwoodError):  # a role's own values go with the training rows alone
            sample = model.read_training(data, y, sample_weight).with_design(model.design_)
            if model.matches_training_data(sample) == "same":
                return sample, "same"
    sample = model.read_scored(data, y, sample_weight)
    known = model.matches_training_data(sample)
    if not known and sample_weight is not None and is_training_table():
        known = "reordered"
    return sample, known


def _refit(model: Model, sample: Sample, fold: Fold) -> tuple[Model, Sample, AbsentLevels]:
    training, test = sample.split(*fold)
    return clone(model).fit_sample(training), test, AbsentLevels.of(training)


def _held_out_test(model: Any, sample: Sample, absent: AbsentLevels | None = None) -> Unseen:
    predict = model.predict_sample
    if absent is not None:
        predict = partial(absent.averaged, predict)
    return Unseen(lambda positions: predict, Pool(sample, sample))


def _foreign_tests(
    model: Any, data: Any, y: Any, sample_weight: Any, held_out: bool | None, refitting: _Refitting
) -> _Tests:
    """The estimator gets the user's own columns, since a pipeline may code them its own way."""
    rows, task = RawRows.of(data), as_supervised(model).response_task
    blank = np.zeros((rows.n, 1))
    truth = training_sample(None, blank, y, task=task, sample_weight=sample_weight)
    rows = rows.take(truth.rows)
    if held_out:
        check_is_fitted(model)
        if truth.classes is not None:
            y, classes = code_classes(truth.classes[truth.y], "y", model.classes_)
            truth = replace(truth, y=y, classes=classes)
        return (
            [_foreign_test(model, rows, truth)],
            Pool(rows, truth),
            list(rows.position),
            "held out",
        )
    if sample_weight is not None and not has_fit_parameter(model, "sample_weight"):
        raise ShrinkwoodError(
            f"{type(model).__name__} cannot be refitted with a sample_weight. Leave it out, or pass"
            " rows that the model never saw and held_out=True."
        )
    folds = refitting.folds(truth)
    fitted = parallel_map(_refit_foreign, folds, model, rows, truth, n_jobs=refitting.n_jobs)
    tests = [
        _foreign_test(member, rows.take(test), truth.take(test))
        for member, (_, test) in zip(fitted, folds, strict=True)
    ]
    return tests, Pool(rows, truth), list(rows.position), "cross-validation"


def _refit_foreign(model: Any, rows: RawRows, truth: Sample, fold: Fold) -> Any:
    truth = truth.take(fold[0])
    y = truth.y if truth.classes is None else truth.classes[truth.y]
    weights = {} if truth.counts is None else {"sample_weight": truth.counts}
    return seeded_clone(model, 0).fit(rows.take(fold[0]).data, y, **weights)


def _foreign_test(model: Any, rows: RawRows, truth: Sample) -> Unseen:
    def predict(rows: RawRows) -> np.ndarray:
        predicted = foreign_predictions(model, rows.data)
        if truth.classes is None:
            return predicted
        return predicted @ np.equal.outer(model.classes_, truth.classes)  # a fold may lack a class

    return Unseen(lambda positions: predict, Pool(rows, truth))
