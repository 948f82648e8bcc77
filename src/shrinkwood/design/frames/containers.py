"""Columns of any container, brought to the few types that a plain pandas table has."""

import sys
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.api.extensions import ExtensionArray

_LARGEST_EXACT = 2**53


def as_column(values: Any) -> Any:
    """One-dimensional values as a plain Series or an array of numbers; others as an array."""
    if isinstance(values, pd.Series | pd.Index | ExtensionArray):
        return plain_series(values if isinstance(values, pd.Series) else pd.Series(values))
    if not isinstance(values, np.ndarray):
        if (series := _foreign_series(values)) is not None:
            return plain_series(series)
        array = np.asarray(values)
        # NumPy would spell a missing value among texts as "nan".
        values = np.asarray(values, object) if array.dtype.kind in "US" else array
    if values.ndim != 1 or (type(values) is np.ndarray and is_plain_number(values.dtype)):
        return values
    kind = values.dtype.kind
    series = pd.Series(np.asarray(values, object if kind in "UST" else None))
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        series = (series.astype(object) if kind in "biu" else series).mask(values.mask)
    return plain_series(series)


def _foreign_series(values: Any) -> pd.Series | None:
    """A polars or Arrow column in pandas; None for anything else."""
    arrow, polars = sys.modules.get("pyarrow"), sys.modules.get("polars")
    if arrow and isinstance(values, arrow.Array | arrow.ChunkedArray):
        return values.to_pandas(integer_object_nulls=True)
    if not (polars and isinstance(values, polars.Series)):
        return None
    # polars' own to_pandas would need pyarrow.
    if values.dtype in (polars.Enum, polars.Categorical):
        levels = values.dtype.categories.to_list() if values.dtype == polars.Enum else None
        return pd.Series(pd.Categorical(values.to_numpy(), levels))
    if values.dtype.is_integer() and values.has_nulls():
        return pd.Series(values.to_list(), dtype=object)
    array = values.to_numpy()
    is_flat = array.ndim == 1 and array.dtype != object
    return pd.Series(array, copy=False) if is_flat else pd.Series(values.to_list(), dtype=object)


def is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.char not in "eg"


def is_plain(dtype: Any) -> bool:
    """Whether a column of this type needs no look at its values."""
    if isinstance(dtype, np.dtype):
        return is_plain_number(dtype) or dtype.kind in "Mm"
    return isinstance(dtype, pd.CategoricalDtype | pd.StringDtype)


def plain_series(series: pd.Series) -> pd.Series:
    """NumPy's numbers with NaN where missing, text, dates or a categorical."""
    dtype = series.dtype
    if is_plain(dtype):
        return series
    if isinstance(dtype, pd.ArrowDtype):
        column = as_column(series.array.__arrow_array__())
        return column.set_axis(series.index).rename(series.name)
    if isinstance(dtype, pd.SparseDtype):
        return plain_series(series.sparse.to_dense())
    if dtype.kind == "f":
        return series.astype(np.float64)
    inferred = types.infer_dtype(series, skipna=True)
    if inferred == "bytes":
        return series.astype(object).str.decode("utf-8", "replace")
    if inferred == "boolean":
        has_gaps = series.hasnans
        return (
            series.astype(object).where(series.notna(), None) if has_gaps else series.astype(bool)
        )
    if inferred not in ("integer", "floating", "mixed-integer-float", "decimal"):
        return series
    numbers = series.to_numpy(np.float64, na_value=np.nan)
    if inferred == "integer" and (np.abs(numbers) >= _LARGEST_EXACT).any():
        return series.astype(object)  # as floats, long identifiers would run together
    is_integer = inferred == "integer" and not series.hasnans
    return pd.Series(
        numbers.astype(np.int64) if is_integer else numbers, series.index, name=series.name
    )


def plain_frame(frame: pd.DataFrame, dtypes: list[Any]) -> pd.DataFrame:
    """`frame`, whose columns have these `dtypes`, with each one plain. It is left as it is."""
    odd = {dtype for dtype in set(dtypes) if not is_plain(dtype)}
    if odd:
        frame = frame.copy(deep=False)
        for position, dtype in enumerate(dtypes):
            if dtype in odd:
                given = frame.iloc[:, position]
                if (plain := plain_series(given)) is not given:
                    frame.isetitem(position, plain)
    return frame


def frame_of_cells(cells: np.ndarray, factors: Collection[str] = ()) -> pd.DataFrame | None:
    """A matrix of objects or texts as a table with columns x0, x1...; None if it has no word.

    The columns in `factors` count as words, even where they look like numbers.
    """
    columns, has_words = {}, bool(factors)
    for position in range(cells.shape[1]):
        column = as_column(cells[:, position])
        if f"x{position}" not in factors and types.infer_dtype(column, skipna=True) == "string":
            try:
                column = column.astype(np.float64)
            except (TypeError, ValueError):
                has_words = True
        columns[f"x{position}"] = column
    return pd.DataFrame(columns) if has_words else None
