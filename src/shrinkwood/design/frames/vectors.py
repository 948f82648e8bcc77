"""One value per row, from a column or an array: a response, a role or weights."""

import warnings
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.frames.containers import as_column
from shrinkwood.design.frames.table import Factor, as_frame, as_numbers, refuse_dask
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _

Vector: TypeAlias = np.ndarray | pd.Series


def as_vector(values: Any, name: str, n: int) -> Vector:
    """One value per row, from anything that holds them; plain numbers stay an array."""
    refuse_dask(values)
    if sparse.issparse(values):
        raise ShrinkwoodError(
            "{name} must be one dense value per row, not a sparse matrix.", name=name
        )
    frame = None if isinstance(values, np.ndarray | list | pd.Series) else as_frame(values)
    values = as_column(values) if frame is None else frame
    if values.ndim == 2 and values.shape[1] == 1 and name == "y":
        from sklearn.exceptions import DataConversionWarning

        message = _("A column-vector y was passed when a 1d array was expected.")
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        values = as_column(values[:, 0] if frame is None else frame.iloc[:, 0])
    if values.shape != (n,):
        raise ShrinkwoodError(
            "{name} must have one value for each of the {n:,} rows, but its shape is {shape}.",
            name=name,
            n=n,
            shape=values.shape,
        )
    if values.dtype.kind == "c":
        raise ShrinkwoodError("Complex data not supported in {name}.", name=name)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return np.asarray(values)
    return values


def as_floats(values: Vector, name: str) -> np.ndarray:
    numbers = values if isinstance(values, np.ndarray) else as_numbers(values, name)
    numbers = np.ascontiguousarray(numbers, dtype=np.float64)
    if np.isinf(numbers).any():
        raise ShrinkwoodError(
            "{name!r} holds an infinity. Correct it or make it missing.", name=name
        )
    return numbers


def at_rows(values: Any, rows: np.ndarray | slice) -> Any:
    if isinstance(values, Factor):
        return Factor(values.codes[rows], values.levels)
    return values.iloc[rows] if isinstance(values, pd.Series) else values[rows]
