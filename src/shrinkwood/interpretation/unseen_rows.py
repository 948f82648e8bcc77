"""Rows that a model never saw: the user's own, those out of bag, or those of refitted folds."""

from contextlib import suppress
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from shrinkwood.design.intake import training_sample
from shrinkwood.design.raw_rows import RawRows
from shrinkwood.design.response.kinds import code_classes
from shrinkwood.design.roles import columns_named
from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.sklearn_adapter import as_supervised, seeded_clone, sklearn_predictions
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.base import Model
from shrinkwood.estimator.narrowing import has_out_of_bag, predicts_effects
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.interpretation.permutation import (
    LabelledRows,
    PermutationOptions,
    ScoringSet,
    ScoringSets,
    grouped,
    scored_output,
)
from shrinkwood.interpretation.predictor import predictors_of, unscored_sample
from shrinkwood.resampling.cross_fit import Split, cross_fit, fit_fold
from shrinkwood.resampling.folds import make_folds
from shrinkwood.resampling.split import forward_folds

_MOST_SEEN = 0.05  # of the rows given: so few training rows are left out, and more mean a refit


def unseen_rows(
    model: BaseEstimator,
    data: Any,
    y: Any,
    sample_weight: Any,
    held_out: bool | None,
    options: PermutationOptions,
) -> ScoringSets:
    """Our models know their training rows; scikit-learn's are refitted unless `held_out`."""
    if not isinstance(model, Supervised):
        return _of_sklearn(model, data, y, sample_weight, held_out, options)
    if predicts_effects(model):  # an effect is never observed, so there is no loss to rise
        model.protocol.check_fitted()
        rows = RawRows.of(data)
        sample = unscored_sample(model, rows, "weights", "cluster", sample_weight=sample_weight)
        return _without_refits(model, sample, "given")
    if held_out or model.__sklearn_is_fitted__():
        model.protocol.check_fitted()
        sample, training_match = _recognised(model, data, y, sample_weight)
        if held_out is None and training_match == "same" and has_out_of_bag(model):
            return _without_refits(model, sample, "out of bag")
        if sample.n < 2:
            raise ShrinkwoodError("Shuffling needs at least two complete rows.")
        seen = model.protocol.seen_rows(sample, in_doubt=not held_out) | bool(training_match)
        if held_out is not False and seen.mean() <= _MOST_SEEN:
            unseen = sample.take(np.flatnonzero(~seen)) if seen.any() else sample
            return _without_refits(model, unseen, "held out")
        if held_out:
            raise ShrinkwoodError(
                "held_out=True, but the model was fitted on these rows, or on some of them. Pass"
                " only new rows, or leave held_out out."
            )
    sample = model.protocol.read_training(data, y, sample_weight)
    fits = _refits(partial(fit_fold, clone(model.protocol.as_fitted())), sample, options)
    tests = [
        ScoringSet.of(
            partial(fit.absent.averaged, scored_output(fit.model, sample)),
            LabelledRows(fit.test, fit.test),
        )
        for fit in fits
    ]
    return ScoringSets(
        tests, LabelledRows(sample, sample), predictors_of(fits[0].model), "cross-validation"
    )


def _refits(task: Any, sample: Sample, options: PermutationOptions) -> list[Any]:
    """`task` on the first folds of `cv`, until they hold out enough rows."""
    folds = make_folds(options.cv, grouped(sample), options.seed)
    if sample.time is not None and isinstance(options.cv, Integral):  # a series' latest rows first
        cuts = np.arange(1, len(folds) + 1) / (len(folds) + 1)
        folds = forward_folds(sample.time, cuts, sample.groups)[::-1]
    enough = np.searchsorted(np.cumsum([len(test) for _, test in folds]), options.max_rows) + 1
    return cross_fit(task, sample, folds[:enough], options.n_jobs)


def _without_refits(model: Supervised, sample: Sample, source: str) -> ScoringSets:
    pool = LabelledRows(sample, sample)
    if source == "out of bag":
        test = ScoringSet(model.protocol.out_of_bag_predictor, pool)
    else:
        test = ScoringSet.of(scored_output(model, sample), pool)
    return ScoringSets([test], pool, predictors_of(model), source)


def _recognised(model: Model, data: Any, y: Any, sample_weight: Any) -> tuple[Sample, str | None]:
    """The rows, and whether the model knows them, as `Model.matches_training_data` says it.

    Weights of zero leave rows out, so the training table need not look like the training rows.
    """
    if (
        sample_weight is None
        and model.protocol.had_uneven_counts
        and model.protocol.is_training_table(data, y)
    ):
        raise ShrinkwoodError(
            "The model was fitted on these rows with a sample_weight. Pass the same sample_weight."
        )
    if not all(map(columns_named, model.protocol.named_roles().given().values())):
        with suppress(ShrinkwoodError):  # a role's own values go with the training rows alone
            sample = model.protocol.read_training(data, y, sample_weight).with_design(model.design_)
            if model.protocol.matches_training_data(sample) == "same":
                return sample, "same"
    sample = model.protocol.read_scored(data, y, sample_weight)
    training_match = model.protocol.matches_training_data(sample)
    if (
        not training_match
        and sample_weight is not None
        and model.protocol.is_training_table(data, y)
    ):
        training_match = "reordered"
    return sample, training_match


def _of_sklearn(
    model: Any,
    data: Any,
    y: Any,
    sample_weight: Any,
    held_out: bool | None,
    options: PermutationOptions,
) -> ScoringSets:
    """The estimator gets the user's own columns, since a pipeline may code them its own way."""
    table, task = RawRows.of(data), as_supervised(model).protocol.response_task
    truth = training_sample(None, np.zeros((table.n, 1)), y, task=task, sample_weight=sample_weight)
    if held_out:
        check_is_fitted(model)
        if truth.classes is not None:
            y, classes = code_classes(truth.classes[truth.y], "y", model.classes_)
            truth = truth.with_classes(classes, y)
        fits = [(model, truth)]
    elif sample_weight is not None and not has_fit_parameter(model, "sample_weight"):
        raise ShrinkwoodError(
            "{name} cannot be refitted with a sample_weight. Leave it out, or pass rows that the"
            " model never saw and held_out=True.",
            name=type(model).__name__,
        )
    else:
        fits = _refits(partial(_refit_sklearn, model, table), truth, options)
    tests = [
        ScoringSet.of(
            partial(_predict_sklearn, fit, test.classes), LabelledRows(table.take(test.rows), test)
        )
        for fit, test in fits
    ]
    source = "held out" if held_out else "cross-validation"
    return ScoringSets(
        tests, LabelledRows(table.take(truth.rows), truth), list(table.position), source
    )


def _refit_sklearn(model: Any, table: RawRows, split: Split) -> tuple[Any, Sample]:
    train = split.train
    y = train.y if train.classes is None else train.classes[train.y]
    weights = {} if train.counts is None else {"sample_weight": train.counts}
    return seeded_clone(model, 0).fit(table.take(train.rows).data, y, **weights), split.test


def _predict_sklearn(model: Any, classes: np.ndarray | None, rows: RawRows) -> np.ndarray:
    """With a column for each of `classes`, even one that the fold lacked."""
    predicted = sklearn_predictions(model, rows.data)
    return predicted if classes is None else predicted @ np.equal.outer(model.classes_, classes)
