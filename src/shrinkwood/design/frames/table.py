"""One view of the tables and arrays that users pass, and the typing of their columns."""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from shrinkwood.design.frames.containers import (
    as_column,
    frame_of_cells,
    is_plain_number,
    plain_frame,
)
from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.language import _

_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_DATE_KINDS = ("date", "datetime", "datetime64")
_DECIMAL = re.compile(r"\s*-?[\d\s]*\d[.,]\d+\s*")


class Factor(NamedTuple):
    """Positions in `levels`; -1 is missing."""

    codes: np.ndarray
    levels: list[str]


def label(value: object) -> str:
    """The text by which levels and columns are matched: 2004 and 2004.0 are one level."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def one_or_several(given: Any) -> list[Any]:
    """The items of an argument that takes a list of them, or one alone, such as a name."""
    return list(given) if types.is_list_like(given) else [given]


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def refuse_dask(data: Any) -> None:
    if is_dask(data):
        raise ShrinkwoodError(
            "This cannot work partition by partition, and a Dask collection is never gathered"
            " silently. If it fits in memory, pass data.compute() or a sample of it."
        )


def as_frame(data: Any) -> pd.DataFrame | None:
    """A pandas, polars or Arrow table, or a dict of columns, as a frame; None for anything else."""
    if isinstance(data, pd.DataFrame):
        return data
    refuse_dask(data)
    if sparse.issparse(data):
        return None
    if isinstance(data, np.ndarray):
        if data.dtype.names is None:
            return frame_of_cells(data) if data.ndim == 2 and data.dtype.kind in "OUST" else None
        data = {name: data[name] for name in data.dtype.names}
    elif {"polars", "pyarrow"} & sys.modules.keys() and not isinstance(data, Mapping):
        import narwhals

        table = narwhals.from_native(data, eager_only=True, pass_through=True)
        if isinstance(table, narwhals.DataFrame):
            data = {series.name: series.to_native() for series in table.iter_columns()}
    if not isinstance(data, Mapping):
        return None
    try:
        if all(map(types.is_scalar, data.values())):
            return pd.DataFrame([data])
        return pd.DataFrame({name: _dict_column(v) for name, v in data.items()}, copy=False)
    except ValueError as error:
        raise ShrinkwoodError("These columns do not form a table: {error}.", error=error) from error


def _dict_column(values: Any) -> Any:
    """pandas reads its own objects, lists and nested dicts, and repeats a single value."""
    if types.is_scalar(values) or isinstance(values, pd.Series | Mapping | list | tuple):
        return values
    column = as_column(values)
    return column.array if isinstance(column, pd.Series) else column


def as_matrix(data: Any) -> Any:
    """An array as float64, dense or CSR, copied only if it must be."""
    if type(data) is np.ndarray and data.dtype == np.float64 and data.ndim == 2 and data.size:
        return data
    if isinstance(data, pd.DataFrame):
        data = Table(data).frame
    elif isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    if getattr(data, "dtype", None) == np.dtype(object):
        data = np.where(pd.isna(data), np.nan, data)
    from sklearn.utils import check_array

    try:
        matrix = check_array(data, "csr", dtype=np.float64, ensure_all_finite=False)
    except ValueError as error:
        raise ShrinkwoodError(
            "X must be a table or a matrix of numbers. {error}", error=error
        ) from error
    if not sparse.issparse(matrix):
        return matrix
    matrix = sparse.csr_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def kind_of(series: pd.Series, name: str) -> str:
    """ "number", "date" or "factor"."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype | pd.StringDtype):
        return "factor"
    if dtype.kind in "biufm":
        return "number"
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return "date"
    inferred = types.infer_dtype(series, skipna=True)
    if inferred in _NUMBER_KINDS or inferred in _DATE_KINDS:
        return "number" if inferred in _NUMBER_KINDS else "date"
    if inferred in ("string", "time", "interval"):
        return "factor"
    present = series.dropna()
    if present.empty:
        return "number"
    examples = {type(value).__name__: value for value in present.iloc[::-1]}
    shown = _(" and ").join(f"{value!r:.30} ({kind})" for kind, value in list(examples.items())[:3])
    raise ShrinkwoodError(
        "Column {name!r} holds {shown}. Make it all real numbers, all dates or all text.",
        name=name,
        shown=shown,
    )


def as_numbers(series: pd.Series, name: str) -> np.ndarray:
    """Floats, with NaN where missing. Dates count days since 1970, as in R."""
    kind = kind_of(series, name)
    if kind == "factor":
        present = series.dropna()
        if present.empty:
            return np.full(len(series), np.nan)
        odd = present[pd.to_numeric(present.astype(object), errors="coerce").isna().to_numpy()]
        raise ShrinkwoodError(
            "Column {name!r} must hold numbers here, but holds text such as {value!r}.",
            name=name,
            value=(present if odd.empty else odd).iloc[0],
        )
    if kind == "date":
        if isinstance(series.dtype, pd.PeriodDtype):
            series = series.dt.to_timestamp()
        series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    if series.dtype.kind == "m":
        series = series / pd.Timedelta(days=1)
    return np.asarray(series.to_numpy(dtype=np.float64, na_value=np.nan))


def as_factor(values: Any) -> Factor:
    """Levels sort by value (text by codepoint); a categorical keeps its own order."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, distinct = values.array.codes, values.dtype.categories
        labels = order = [label(value) for value in distinct]
    else:
        codes, distinct = pd.factorize(values.array if isinstance(values, pd.Series) else values)
        distinct = distinct.tolist()
        labels = [label(value) for value in distinct]
        if distinct and isinstance(distinct[0], str):
            order = sorted(labels)
        else:
            order = [label(value) for value in sorted(distinct)]
    return recoded(Factor(codes, labels), list(dict.fromkeys(order)))


def recoded(factor: Factor, levels: list[str]) -> Factor:
    """The same values as positions in `levels`; one that is not there becomes missing."""
    position = {level: index for index, level in enumerate(levels)}
    lookup = np.array([*(position.get(level, -1) for level in factor.levels), -1], np.int32)
    return Factor(lookup[factor.codes], levels)


def refuse_numbers_as_text(name: str, factor: Factor) -> None:
    """One typo or a decimal comma must not turn a measurement into hundreds of levels."""
    sample = factor.levels[:: max(1, len(factor.levels) // 200)]
    odd = [level for level in sample if not _DECIMAL.fullmatch(level)]
    if len(sample) >= 6 and len(odd) < len(sample) / 2:
        words = [level for level in factor.levels if re.search(r"[^\d\s.,-]", level)]
        raise ShrinkwoodError(
            "Column {name!r} looks like numbers but holds text, such as {value!r}. Read the file"
            " with read_table, or write C({name}) if these are categories.",
            name=name,
            value=(words or factor.levels)[0],
        )


class Origin(NamedTuple):
    """The larger table that some rows were drawn from, with their `positions` in it.

    Of its `n_table` rows, `n_complete` lack nothing that is never filled in, and `n_rows` of those
    have a weight. `dropped` has, for each column, how many it made incomplete.
    """

    positions: np.ndarray
    n_table: int
    n_complete: int
    n_rows: int
    dropped: dict[str, int]

    @property
    def n_dropped(self) -> int:
        return self.n_table - self.n_complete


class Table:
    """A frame of plain columns, found by name whatever the composition of their accents."""

    origin: Origin | None = None

    def __init__(self, frame: pd.DataFrame) -> None:
        self._dtypes = frame.dtypes.tolist()
        self.frame = plain_frame(frame, self._dtypes)
        if self.frame is not frame:
            self._dtypes = self.frame.dtypes.tolist()
        self.names = [label(name) for name in frame.columns.tolist()]
        self._position = {name: index for index, name in enumerate(self.names)}
        self._repeated = set()
        if len(self._position) < len(self.names):
            self._repeated = {name for name, count in Counter(self.names).items() if count > 1}

    def __contains__(self, name: str) -> bool:
        return name in self._position

    @property
    def reading(self) -> Mapping[str, Any]:
        """How `read_table` read it; empty if it came from elsewhere."""
        return self.frame.attrs.get("reading", {})

    @property
    def variable_labels(self) -> Mapping[str, str]:
        """By column, those of a Stata or SPSS file."""
        return self.frame.attrs.get("labels", {})

    def position(self, name: str) -> int:
        if name not in self._position:
            raise unknown_column(name, self.names)
        if name in self._repeated:
            raise ShrinkwoodError(
                "The table has two columns named {name!r}. Rename one.", name=name
            )
        return self._position[name]

    def row_numbers(self, rows: Any) -> Any:
        """As readers count them: from 1, in the table that they gave."""
        return 1 + (rows if self.origin is None else self.origin.positions[rows])

    def sources_of(self, name: str) -> list[str]:
        """The columns that a name stands for: "a:b" crosses two, unless it is a column itself."""
        return [name] if name in self else crossed_names(name)

    def series(self, name: str) -> pd.Series:
        if len(parts := self.sources_of(name)) > 1:
            return _crossed([*map(self.series, parts)]).rename(name)
        return self.frame[self.frame.columns[self.position(name)]]

    def with_columns(self, columns: dict[str, Any]) -> "Table":
        """With these columns added or replaced; the user's frame is left as it is."""
        if not columns:
            return self
        frame = self.frame.set_axis(self.names, axis=1)
        for name, values in columns.items():
            frame[name] = values.array if isinstance(values, pd.Series) else values
        return Table(frame)

    def _is_plain_number(self, name: str) -> bool:
        return is_plain_number(self._dtypes[self.position(name)])

    def kind(self, name: str) -> str:
        return "number" if self._is_plain_number(name) else kind_of(self.series(name), name)

    def values(self, name: str) -> np.ndarray | Factor:
        series = self.series(name)
        return as_factor(series) if self.kind(name) == "factor" else as_numbers(series, name)

    def numbers(self, names: list[str]) -> np.ndarray:
        """These columns side by side; a view of the frame where its layout allows."""
        if names and all(map(self._is_plain_number, names)):
            where = [self.position(name) for name in names]
            if where == list(range(where[0], where[0] + len(where))):
                return self.frame.iloc[:, where[0] : where[-1] + 1].to_numpy(np.float64)
            if len(self.frame) < 10_000:  # on long columns, the loop below copies less
                return self.frame.take(where, axis=1).to_numpy(np.float64)
        block = np.empty((len(self.frame), len(names)), order="F")
        for index, name in enumerate(names):
            series = self.series(name)
            plain = self._is_plain_number(name)
            block[:, index] = series.to_numpy() if plain else as_numbers(series, name)
        return block


def as_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    frame = as_frame(data)
    if frame is None:
        raise ShrinkwoodError(
            "A formula needs a table with named columns, not a {name}. Pass a data frame"
            " (read_table reads files), or leave the formula out and call fit(X, y).",
            name=type(data).__name__,
        )
    return Table(frame)


def crossed_names(name: str) -> list[str]:
    return [part.strip() for part in name.split(":")] if ":" in name else [name]


def _crossed(columns: list[pd.Series]) -> pd.Series:
    """A level for each combination of values that the rows hold; missing where any is."""
    factors, codes = [*map(as_factor, columns)], np.zeros(len(columns[0]), np.intp)
    is_complete = np.all([factor.codes >= 0 for factor in factors], axis=0)
    for factor in factors:
        pairs = codes * len(factor.levels) + factor.codes
        codes[is_complete] = pd.factorize(pairs[is_complete], sort=True)[0]
    codes[~is_complete] = -1
    examples = np.empty(codes.max(initial=-1) + 2, np.intp)
    examples[codes] = np.arange(len(codes))
    labels = [
        [factor.levels[code].replace(":", "\\:") for code in factor.codes[examples[:-1]]]
        for factor in factors
    ]
    levels = pd.Index(map(":".join, zip(*labels, strict=True)), dtype=object)
    return pd.Series(pd.Categorical.from_codes(codes, levels), columns[0].index)


def unknown_column(name: str, columns: Iterable[str]) -> ShrinkwoodError:
    return ShrinkwoodError(
        "The table has no column {name!r}. {hint}", name=name, hint=suggestion(name, columns)
    )
