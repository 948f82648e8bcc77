"""A model's coefficients or predictions, on batches of resamples."""

from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.sklearn_adapter import as_supervised, class_name, linear_coefficients
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.estimator.base import Model
from shrinkwood.estimator.narrowing import has_inference, is_least_squares, predicts_effects
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.interpretation.bootstrap.least_squares import LeastSquares
from shrinkwood.interpretation.bootstrap.statistics import THREADS_FROM_ROWS, OneByOne, Statistic
from shrinkwood.interpretation.permutation import grouped
from shrinkwood.language import _, deferred
from shrinkwood.resampling.absent_levels import AbsentLevels
from shrinkwood.results.notes import Note

if TYPE_CHECKING:
    from shrinkwood.linear.regression import Regression


def model_statistic(estimator: Any, data: Any, y: Any, cluster: Any, new: Any) -> Statistic:
    """The coefficients of `estimator`, or its predictions for the rows of `new`."""
    if isinstance(estimator, Model) and (
        estimator.protocol.response_task == "unsupervised" or predicts_effects(estimator)
    ):
        why = _(", which has a treatment,") if predicts_effects(estimator) else ""
        raise ShrinkwoodError(
            "bootstrap cannot refit a {name}{why} by itself. Pass a function that fits it to the"
            " rows given and returns the numbers wanted.",
            name=type(estimator).__name__,
            why=why,
        )
    template: Any = as_supervised(clone(estimator))
    if template.protocol.capabilities.takes_random_terms:
        raise ShrinkwoodError(
            "bootstrap cannot refit a mixed model, which would take a group drawn twice for one"
            " group. Its coef_table, variance_components and predict_interval give intervals."
        )
    model_roles = template.protocol.named_roles().given()
    if "survey" in model_roles:
        raise ShrinkwoodError(
            "Drawing rows again would ignore the survey's design, which the model's own intervals"
            " follow. Use coef_table(), marginal_effects() or predict_interval()."
        )
    if has_inference(template) and "time" in model_roles and cluster is None:
        raise ShrinkwoodError(
            "The bootstrap takes rows as independent, which those of a series are not. Use the"
            " model's own errors, or give as cluster a column that marks long blocks of time."
        )
    # A cluster of the model's that `cluster` replaces must still stay out of the formula's dot.
    groups = None if cluster is None else model_roles.get("groups", model_roles.get("cluster"))
    sample = template.protocol.read_training(data, y, cluster=cluster, groups=groups)
    units = sample.groups if sample.cluster is None else sample.cluster
    if units is None and has_inference(template) and sample.design.absorbed:
        units = copy(template).protocol.fit_sample(sample).protocol.default_cluster(sample)
    # Only estimates are wanted. Tuning inside a resample must keep each cluster in one fold.
    sample = grouped(sample).with_roles(cluster=None)
    if has_inference(template):
        template.set_params(se="classical", **{"lags": None} if "time" in model_roles else {})
    full_fit: Any = copy(template).protocol.fit_sample(sample)
    rows = None if new is None else full_fit.protocol.read_new(new)
    if rows is None:
        estimate = _coefficients(full_fit)
        full_fit.protocol.refuse_filled_gaps()
    else:
        rows = rows if sample.classes is None else rows.with_classes(sample.classes)
        estimate = _labelled_predictions(full_fit, rows)
    one_by_one = OneByOne(_Refit(template, full_fit, sample, rows, estimate.index), len(estimate))
    notes = _orientation(full_fit, rows is None)
    statistic = Statistic(estimate, one_by_one, sample.n, units, slow=True, notes=notes)
    if rows is not None or has_inference(full_fit):
        reason = _why_missing(of_coefficients=rows is None, by_cluster=units is not None)
        statistic = statistic._replace(why_missing=reason)
    if is_least_squares(full_fit) and not sample.design.learns:
        contrasts = full_fit.protocol.orthonormal_contrasts(rows)
        contrasts = contrasts if rows is None else rows.expand_to_table(contrasts)
        coordinates = full_fit.protocol.orthonormal_rows(sample)
        evaluate = LeastSquares(coordinates, contrasts, estimate.to_numpy(), one_by_one)
        return statistic._replace(evaluate=evaluate, slow=False)
    threaded = sample.n >= THREADS_FROM_ROWS or not has_inference(full_fit)
    return statistic._replace(threaded=threaded)


def _why_missing(*, of_coefficients: bool, by_cluster: bool) -> Note:
    drawn = Note(deferred("the clusters drawn") if by_cluster else deferred("the rows drawn"))
    if not of_coefficients:
        return Note(deferred("A row has no prediction where {drawn} lack its level."), drawn=drawn)
    message = deferred(
        "A coefficient has no value where {drawn} lack its level or the baseline level, or tie its"
        " column to others."
    )
    return Note(message, drawn=drawn)


def _orientation(model: Supervised, of_coefficients: bool) -> tuple[Note, ...]:
    if model.protocol.is_classifier() and len(model.classes_) == 2:
        message, value = deferred("The positive class is {value}."), model.positive_class_
    elif model.protocol.is_classifier() and of_coefficients and has_inference(model):
        message, value = deferred("The baseline class is {value}."), model.baseline_class_
    else:
        return ()
    return (Note(message, value=listed([value])),)


def _coefficients(model: Supervised) -> pd.Series:
    if has_inference(model):
        return model.coef_table()["estimate"]
    values = linear_coefficients(model)
    if values is None:
        raise ShrinkwoodError(
            "A {class_name} has no coefficients. To bootstrap its predictions, pass the rows to"
            " predict as new=.",
            class_name=class_name(model),
        )
    skip = 1 - model.design_.intercept
    index = pd.Index(["Intercept", *model.design_.names][skip:], name="term")
    if len(values) > 1:
        classes = model.classes_ if len(values) == len(model.classes_) else range(len(values))
        index = pd.MultiIndex.from_product([classes, index], names=["class", "term"])
    return pd.Series(values[:, skip:].ravel(), index)


def _predictions(model: Supervised, rows: Sample, resample: Sample | None = None) -> np.ndarray:
    """Numbers, the probability of the positive class, or those of all classes.

    A level that the `resample` lacks is one that its fit never saw.
    """
    absent = AbsentLevels({}) if resample is None else AbsentLevels.of(resample)
    predicted = absent.averaged(model.protocol.predict_sample, rows)
    if not model.protocol.answers_new_levels:
        for mask in absent.masks(rows).values():
            predicted[mask] = np.nan
        if resample is not None:
            for levels, drawn in zip(rows.absorbed, resample.absorbed, strict=True):
                predicted[~np.isin(levels, drawn)] = np.nan
    predicted = predicted[:, rows.positive] if rows.n_classes == 2 else predicted
    return rows.expand_to_table(predicted).ravel()


def _labelled_predictions(model: Supervised, rows: Sample) -> pd.Series:
    index = pd.RangeIndex(rows.n_table) if rows.index is None else rows.index
    if rows.n_classes > 2:
        parts = [index.to_flat_index(), model.classes_]
        index = pd.MultiIndex.from_product(parts, names=["row", "class"])
    return pd.Series(_predictions(model, rows), index)


@dataclass(frozen=True)
class _Refit:
    """Every learned step is repeated on the resample: transforms, fills, tuning and selection."""

    template: Supervised
    full_fit: Supervised
    sample: Sample
    rows: Sample | None
    labels: pd.Index

    def __call__(self, times: np.ndarray) -> np.ndarray:
        resample = self.sample.repeated(times).relearned()
        model: Any = copy(self.template).protocol.fit_sample(resample)
        if self.rows is not None:
            return _predictions(model, self.rows, resample)
        if resample.classes is not None and len(model.classes_) < resample.n_classes:
            raise ShrinkwoodError("The resample lacks one of the classes.")
        if model.design_.names != self.full_fit.design_.names:
            return _coefficients(model).reindex(self.labels).to_numpy()
        if has_inference(model) and has_inference(self.full_fit):
            refit, full_fit = cast("tuple[Regression, Regression]", (model, self.full_fit))
            return refit.protocol.comparable_coefficients(full_fit)
        return _coefficients(model).to_numpy()
