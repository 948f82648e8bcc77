"""A model's coefficients or predictions, on batches of resamples."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.sklearn_adapter import SklearnAdapter, as_supervised
from shrinkwood.ensembles.wrapper import given_roles
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.estimator.base import Model, Supervised, expand_to_table
from shrinkwood.interpretation.bootstrap.statistics import THREADS_FROM_ROWS, OneByOne, Statistic
from shrinkwood.linear.model import Inferential
from shrinkwood.linear.ols import OLS
from shrinkwood.linear.rows import dense, row_weights, weighted
from shrinkwood.resampling.absent_levels import AbsentLevels
from shrinkwood.runtime.kernels import kernel
from shrinkwood.runtime.threads import row_blocks

_MOST_PRODUCTS = 2**23
_CACHED_CELLS = 2**16
# In the whole sample's orthonormal basis every pivot is 1; this far below, QR takes over.
_SMALL_PIVOT = 1e-4


def model_statistic(estimator: Any, data: Any, y: Any, cluster: Any, new: Any) -> Statistic:
    """The coefficients of `estimator`, or its predictions for the rows of `new`."""
    if isinstance(estimator, Model) and (
        not isinstance(estimator, Supervised) or hasattr(estimator, "treatment")
    ):
        why = ", which has a treatment," if hasattr(estimator, "treatment") else ""
        raise ShrinkwoodError(
            f"bootstrap cannot refit a {type(estimator).__name__}{why} by itself. Pass a function"
            " that fits it to the rows given and returns the numbers wanted."
        )
    template = as_supervised(clone(estimator))
    own = given_roles(template.named_roles())
    # A cluster of the model's that `cluster` replaces must still stay out of the formula's dot.
    groups = None if cluster is None else own.get("groups", own.get("cluster"))
    sample = template.read_training(data, y, cluster=cluster, groups=groups)
    units = sample.groups if sample.cluster is None else sample.cluster
    # Only estimates are wanted. Tuning inside a resample must keep each cluster in one fold.
    sample = replace(sample, cluster=None, groups=units if sample.groups is None else sample.groups)
    if isinstance(template, Inferential):
        template.se = "classical"
    whole = copy(template).fit_sample(sample)
    rows = None if new is None else whole.read_new(new)
    if rows is None:
        estimate = _coefficients(whole)
    else:
        rows = replace(rows, classes=sample.classes)
        estimate = _labelled_predictions(whole, rows)
    one_by_one = OneByOne(_Refit(template, whole, sample, rows, estimate.index), len(estimate))
    note = _orientation(whole, rows is None)
    statistic = Statistic(estimate, one_by_one, sample.n, units, slow=True, note=note)
    if rows is not None or isinstance(whole, Inferential):
        drawn = f"the {'rows' if units is None else 'clusters'} drawn"
        why = (
            f"A coefficient has no value where {drawn} lack its level or the baseline level, or tie"
            " its column to others."
            if rows is None
            else f"A row has no prediction where {drawn} lack its level."
        )
        statistic = statistic._replace(why_missing=why)
    if type(whole) is OLS and not sample.design.learns:
        evaluate = _LeastSquares.of(whole, sample, rows, one_by_one)
        return statistic._replace(evaluate=evaluate, slow=False)
    threaded = sample.n >= THREADS_FROM_ROWS or not isinstance(whole, Inferential)
    return statistic._replace(threaded=threaded)


def _orientation(model: Supervised, of_coefficients: bool) -> str | None:
    if not model.is_classifier():
        return None
    if len(model.classes_) == 2:
        return f"The positive class is {listed([model.positive_class_])}."
    if of_coefficients and isinstance(model, Inferential):
        return f"The baseline class is {listed([model.baseline_class_])}."
    return None


def _coefficients(model: Supervised) -> pd.Series:
    if isinstance(model, Inferential):
        return model.coef_table()["estimate"]
    fitted = getattr(model, "estimator_", model)
    if not hasattr(fitted, "coef_"):
        raise ShrinkwoodError(
            f"A {type(fitted).__name__} has no coefficients. To bootstrap its predictions, pass"
            " the rows to predict as new=."
        )
    slopes = np.atleast_2d(fitted.coef_)
    values = np.column_stack(
        [np.broadcast_to(getattr(fitted, "intercept_", 0), len(slopes)), slopes]
    )
    # scikit-learn's coefficients speak of the second class in sorted order.
    is_foreign_binary = (
        isinstance(model, SklearnAdapter) and len(getattr(model, "classes_", ())) == 2
    )
    if is_foreign_binary and len(values) == 1 and model.positive_class_ != model.classes_[1]:
        values = -values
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
    predicted = absent.averaged(model.predict_sample, rows)
    if not model.answers_new_levels:
        for mask in absent.masks(rows).values():
            predicted[mask] = np.nan
    return expand_to_table(
        rows, predicted[:, rows.positive] if rows.n_classes == 2 else predicted
    ).ravel()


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
    whole: Supervised
    sample: Sample
    rows: Sample | None
    labels: pd.Index

    def __call__(self, times: np.ndarray) -> np.ndarray:
        resample = self.sample.repeated(times).relearned()
        model = copy(self.template).fit_sample(resample)
        if self.rows is not None:
            return _predictions(model, self.rows, resample)
        if resample.classes is not None and len(model.classes_) < resample.n_classes:
            raise ShrinkwoodError("The resample lacks one of the classes.")
        if model.design_.names != self.whole.design_.names:
            return _coefficients(model).reindex(self.labels).to_numpy()
        if isinstance(model, Inferential) and isinstance(self.whole, Inferential):
            return model.comparable_coefficients(self.whole)
        return _coefficients(model).to_numpy()


@dataclass(frozen=True)
class _LeastSquares:
    """OLS on many resamples at once, in the whole sample's orthonormal basis.

    `rows` holds the weighted coordinates and residual. A resample's cross-products are its counts
    times the rows' pairwise `products`, so a batch takes one matrix product. Solving them gives
    the change in the coefficients, which `report` turns into the values wanted.
    """

    rows: np.ndarray
    products: np.ndarray | None
    report: np.ndarray
    estimate: np.ndarray
    one_by_one: OneByOne

    @classmethod
    def of(
        cls, model: OLS, sample: Sample, new: Sample | None, one_by_one: OneByOne
    ) -> "_LeastSquares":
        basis, weights = model.estimate_.basis, row_weights(sample)
        coordinates = basis.of(dense(sample))
        residuals = sample.y - coordinates @ model.estimate_.theta[:, 0]
        residuals = residuals if sample.offset is None else residuals - sample.offset
        root = None if weights is None else np.sqrt(weights)
        rows = weighted(root, np.column_stack([coordinates, residuals]))
        first, second = np.tril_indices(rows.shape[1])
        products = None
        if sample.n * len(first) <= _MOST_PRODUCTS:
            products = np.multiply(rows.T[first[:-1]], rows.T[second[:-1]], order="C")
        if new is None:
            report = basis.to_coefficients()[1 - sample.design.intercept :]
            estimate = model.comparable_coefficients(model)
        else:
            report, estimate = expand_to_table(new, basis.of(dense(new))), _predictions(model, new)
        return cls(np.ascontiguousarray(rows), products, report, estimate, one_by_one)

    def __call__(self, counts: np.ndarray) -> tuple[np.ndarray, str | None]:
        if self.products is not None:
            packed = np.ascontiguousarray((self.products @ counts.T).T)
        else:
            lower = np.tril_indices(self.rows.shape[1])
            packed = np.array([self._cross_products(times)[lower][:-1] for times in counts])
        changes = np.empty((len(counts), self.rows.shape[1] - 1))
        _solve_packed(packed, changes)
        values, reason = self.estimate + changes @ self.report.T, None
        if (singular := np.isnan(changes).any(axis=1)).any():
            values[singular], reason = self.one_by_one(counts[singular])
        return values, reason

    def _cross_products(self, times: np.ndarray) -> np.ndarray:
        drawn, width = np.flatnonzero(times > 0), self.rows.shape[1]
        total = np.zeros((width, width))
        for block in row_blocks(len(drawn), max(_CACHED_CELLS // width, 4 * width)):
            rows = self.rows.take(drawn[block], axis=0)
            rows *= np.sqrt(times[drawn[block]])[:, None]
            total += rows.T @ rows
        return total


@kernel(allocates=False, fastmath={"reassoc", "contract"})
def _solve_packed(systems: np.ndarray, solutions: np.ndarray) -> None:
    """Cholesky's method on each row of `systems`, which it overwrites; NaN at a small pivot.

    A row holds the lower triangle of the matrix, line by line, and then the right-hand side.
    """
    size = solutions.shape[1]
    for number in range(len(systems)):
        packed, solution = systems[number], solutions[number]
        for i in range(size + 1):
            line = packed[i * (i + 1) // 2 :]
            for j in range(min(i + 1, size)):
                above, known = packed[j * (j + 1) // 2 :], 0.0
                for k in range(j):
                    known += line[k] * above[k]
                left = line[j] - known
                if j < i:
                    line[j] = left * above[j]
                else:  # the diagonal is kept inverted
                    line[j] = 1 / np.sqrt(left) if left > _SMALL_PIVOT else np.nan
        right = packed[size * (size + 1) // 2 :]
        for i in range(size - 1, -1, -1):
            line = packed[i * (i + 1) // 2 :]
            solution[i] = value = right[i] * line[i]
            for k in range(i):
                right[k] -= value * line[k]
