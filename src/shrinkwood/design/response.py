"""The response: numbers, counts or classes."""

import warnings
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.table import as_factor, as_frame, as_numbers, kind_of, recoded, refuse_dask
from shrinkwood.errors import ShrinkwoodError, listed

Task: TypeAlias = Literal["regression", "count", "classification", "unsupervised"]


def as_vector(values: Any, name: str, n: int) -> np.ndarray | pd.Series:
    """One value per row, from anything that holds them; plain numbers stay an array."""
    refuse_dask(values)
    if sparse.issparse(values):
        raise ShrinkwoodError(f"{name} must be one dense value per row, not a sparse matrix.")
    if not isinstance(values, pd.Series):
        frame = None if isinstance(values, np.ndarray | list) else as_frame(values)
        values = np.asarray(values if frame is None else frame)
        if values.ndim == 2 and values.shape[1] == 1 and name == "y":
            from sklearn.exceptions import DataConversionWarning

            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=5)
            values = values[:, 0]
    if values.shape != (n,):
        raise ShrinkwoodError(
            f"{name} must have one value for each of the {n:,} rows, but its shape is"
            f" {values.shape}."
        )
    if values.dtype.kind == "c":
        raise ShrinkwoodError(f"Complex data not supported in {name}.")
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return np.asarray(values)
    return values if isinstance(values, pd.Series) else pd.Series(values, dtype=object)


def as_floats(values: np.ndarray | pd.Series, name: str) -> np.ndarray:
    numbers = values if isinstance(values, np.ndarray) else as_numbers(values, name)
    numbers = np.ascontiguousarray(numbers, dtype=np.float64)
    if np.isinf(numbers).any():
        raise ShrinkwoodError(f"{name!r} holds an infinity. Correct it or make it missing.")
    return numbers


def infer_task(values: np.ndarray | pd.Series, name: str) -> Task:
    """Text, categories and two values are classes; other numbers are regression."""
    is_text = isinstance(values, pd.Series) and kind_of(values, name) == "factor"
    return "classification" if is_text or len(pd.unique(values)) == 2 else "regression"


def code_numbers(values: np.ndarray | pd.Series, name: str, task: Task) -> np.ndarray:
    if isinstance(values, pd.Series) and kind_of(values, name) == "factor":
        raise ShrinkwoodError(
            f"The response {name!r} holds categories such as {values.iloc[0]!r}, but this model"
            " predicts numbers. Use a classifier, or family='logit'."
        )
    y = as_floats(values, name)
    if task == "count" and y.min() < 0:
        raise ShrinkwoodError(f"The response {name!r} must be a count, but holds {y.min():g}.")
    return y


def code_classes(
    values: np.ndarray | pd.Series, name: str, classes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Positions in the sorted classes, which are found here unless a model already has them."""
    if classes is not None:
        factor = as_factor(values)
        known = as_factor(classes)
        codes = recoded(factor, [known.levels[code] for code in known.codes]).codes
        if (codes < 0).any():
            unseen = listed(factor.levels[code] for code in np.unique(factor.codes[codes < 0]))
            raise ShrinkwoodError(f"{name!r} has {unseen}, a class that the model never saw.")
        return codes.astype(np.intp), classes
    if isinstance(values, pd.Series):
        categories = getattr(values.dtype, "categories", None)
        if categories is None and kind_of(values, name) == "number":
            values = np.array(values.tolist())
        elif categories is not None and categories.dtype.kind in "biuf":
            values = np.asarray(values, categories.dtype)
        else:
            factor = as_factor(values.astype(object))
            return factor.codes.astype(np.intp), np.array(factor.levels, dtype=object)
    codes, classes = pd.factorize(values, sort=True)
    if classes.dtype.kind == "f":
        as_floats(classes, name)
        if len(classes) > 2 and (classes != np.round(classes)).any():
            raise ShrinkwoodError(
                f"Unknown label type: the response {name!r} is continuous, with values such as"
                f" {classes[classes != np.round(classes)][0]:g}, but this model predicts classes."
            )
    return codes, classes
