"""A model as JSON values and a list of arrays. `decoding` is the way back."""

import dataclasses
import datetime
import math
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.storage.catalogue import entry_of, field_names

ARRAY_KINDS = "biufUMm"
SEQUENCES = {"tuple": tuple, "set": set, "frozenset": frozenset}


@dataclasses.dataclass(frozen=True, repr=False)
class Unsaved:
    """Stands for a setting that was code, such as a custom splitter. Prediction needs none."""

    was: str

    def __repr__(self) -> str:
        return f"<a {self.was}, which model files do not keep>"


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        # The members of an ensemble share one design, which is written once. Holding each
        # value keeps its id from being reused.
        self._shared: dict[int, tuple[int, object]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, str):
            return str(value)
        if value is None or type(value) in (bool, int):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"type": "float", "value": str(value)}
        if type(value) is list:
            return [self.encode(item) for item in value]
        if type(value) in SEQUENCES.values():
            items = value if isinstance(value, tuple) else sorted(value, key=repr)
            return {"type": type(value).__name__, "items": self.encode(list(items))}
        if isinstance(value, dict):
            return self._node("dict", keys=list(value), values=list(value.values()))
        if isinstance(value, range):
            return self._node("range", start=value.start, stop=value.stop, step=value.step)
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return self._node("scalar", dtype=value.dtype.name, value=value.item())
        if isinstance(value, datetime.date | np.datetime64):
            return self._node("timestamp", value=pd.Timestamp(value).isoformat())
        if isinstance(value, np.ndarray):
            return self._array(value)
        if sparse.issparse(value):
            matrix = value if value.format == "csc" else value.tocsr()
            parts = {part: getattr(matrix, part) for part in ("data", "indices", "indptr")}
            return self._node(matrix.format, shape=list(map(int, matrix.shape)), **parts)
        if isinstance(value, pd.DataFrame | pd.Series | pd.Index):
            return self._table(value)
        if isinstance(value, Unsaved):
            return self._node("unsaved", was=value.was)
        return self._instance(value)

    def _node(self, kind: str, /, **parts: Any) -> dict[str, Any]:
        return {"type": kind} | self._fields(parts)

    def _fields(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in values.items()}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        shape = list(array.shape)
        if array.dtype == object:
            return self._node("objects", shape=shape, items=array.ravel().tolist())
        if array.dtype.kind not in ARRAY_KINDS:
            raise ShrinkwoodError("Cannot save an array of {dtype}.", dtype=array.dtype)
        self.arrays.append(array)
        return self._node("array", member=len(self.arrays) - 1, dtype=array.dtype.str, shape=shape)

    def _table(self, table: pd.DataFrame | pd.Series | pd.Index) -> dict[str, Any]:
        if isinstance(table, pd.DataFrame):
            axes = self._node("frame", index=table.index, columns=table.columns)
            if table.shape[1] and (table.dtypes == np.float64).all():
                return axes | {"values": self._array(table.to_numpy())}
            return axes | {"values": [self._column(column) for _, column in table.items()]}
        if isinstance(table, pd.Series):
            labels = self._node("series", index=table.index, name=table.name)
            return labels | {"values": self._column(table)}
        if isinstance(table, pd.MultiIndex):
            levels = [table.get_level_values(level) for level in range(table.nlevels)]
            return self._node("multi_index", levels=levels)
        if isinstance(table, pd.RangeIndex):
            values = self.encode(range(table.start, table.stop, table.step))
        else:
            values = self._column(table)
        return self._node("index", name=table.name) | {"values": values}

    def _column(self, column: pd.Series | pd.Index) -> dict[str, Any]:
        if isinstance(column.dtype, pd.CategoricalDtype):
            values = column.array
            parts = {"codes": values.codes, "levels": values.categories, "ordered": values.ordered}
            return self._node("categorical", **parts)
        if isinstance(column.dtype, np.dtype):
            return self._array(column.to_numpy())
        items = column.to_numpy(dtype=object, na_value=None).tolist()
        return self._node("column", dtype=str(column.dtype), items=items)

    def _instance(self, value: Any) -> dict[str, Any]:
        entry = entry_of(type(value))
        if entry is None:
            raise ShrinkwoodError(
                "Cannot save a {module}.{qualname}: a model file holds only data and shrinkwood's"
                " own models. Use pickle for other objects.",
                module=type(value).__module__,
                qualname=type(value).__qualname__,
            )
        kind, name = entry
        node: dict[str, Any] = {"type": kind, "class": name}
        if kind == "estimator":
            settings = self._settings(value.protocol.as_fitted().get_params(deep=False))
            return node | {
                "settings": settings,
                "fitted": self._fields(value.protocol.fitted_state()),
            }
        if kind == "splitter":
            # Repeated splitters keep some of their arguments in `cvargs`.
            arguments = getattr(value, "cvargs", {}) | vars(value)
            names = signature(type(value)).parameters
            return node | {"settings": self._settings({key: arguments[key] for key in names})}
        if id(value) in self._shared:
            return {"type": "same", "id": self._shared[id(value)][0]}
        given = {field: getattr(value, field) for field in field_names(value)}
        node |= {"fields": self._fields(given), "id": len(self._shared)}
        self._shared[id(value)] = node["id"], value
        return node

    def _settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        def is_data(value: Any) -> bool:
            try:
                Encoder().encode(value)
            except ShrinkwoodError:
                return False
            return True

        return self._fields(
            {k: v if is_data(v) else Unsaved(type(v).__name__) for k, v in settings.items()}
        )
