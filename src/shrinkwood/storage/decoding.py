"""Rebuild a model from JSON values and arrays, checking each part before it can be used."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.storage.catalogue import CLASSES, class_at
from shrinkwood.storage.encoding import ARRAY_KINDS, SEQUENCES, Unsaved, is_fitted_name

ReadArray = Callable[[int, np.dtype, tuple[int, ...]], np.ndarray]


class UnknownClassError(LookupError):
    """The file names a class that this release does not list."""


class Decoder:
    """Any exception that `decode` raises means that the file is not what `save` writes."""

    def __init__(self, read_array: ReadArray) -> None:
        self._read_array = read_array
        self._shared: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        kind = node["type"]
        if kind in CLASSES:
            return self._instance(node)
        if kind == "same":
            return self._shared[node["id"]]
        if kind == "array":
            dtype = np.dtype(str(node["dtype"]))
            if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
                raise ValueError(f"an array cannot hold {dtype}")
            return self._read_array(node["member"], dtype, tuple(node["shape"]))
        parts = self._fields({name: part for name, part in node.items() if name != "type"})
        return SEQUENCES[kind](parts["items"]) if kind in SEQUENCES else _BUILDERS[kind](**parts)

    def _fields(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in nodes.items()}

    def _instance(self, node: dict[str, Any]) -> Any:
        place = CLASSES[node["type"]].get(node["class"])
        if place is None:
            raise UnknownClassError(node["class"])
        cls = class_at(place)
        if node["type"] == "record":
            record = cls(**self._fields(node["fields"]))
            if hasattr(record, "check"):
                record.check()
            if not isinstance(record, tuple):
                self._shared[node["id"]] = record
            return record
        instance = cls(**self._fields(node["settings"]))
        if node["type"] == "estimator" and (fitted := self._fields(node["fitted"])):
            if odd := [name for name in fitted if not is_fitted_name(name)]:
                raise ValueError(f"{odd[0]!r} is not a fitted attribute")
            vars(instance).update(fitted)
            if hasattr(instance, "_check_state"):
                instance._check_state()
        return instance


def _objects(shape: list[int], items: list) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _scalar(dtype: str, value: Any) -> Any:
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"a number cannot be {dtype}")
    return np.dtype(dtype).type(value)


def _sparse(layout: type) -> Callable[..., Any]:
    def build(shape: list[int], data: Any, indices: Any, indptr: Any) -> Any:
        matrix = layout((data, indices, indptr), shape=tuple(shape))
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():
            raise ValueError("the rows of a sparse matrix are out of order")
        return matrix

    return build


def _held_as(values: Any) -> Any:
    """Stops pandas from inferring another type for a column of objects."""
    return getattr(values, "dtype", None)


def _frame(index: pd.Index, columns: pd.Index, values: Any) -> pd.DataFrame:
    if isinstance(values, np.ndarray):
        return pd.DataFrame(values, index, columns)
    if any(len(column) != len(index) for column in values):
        raise ValueError("the columns of a table differ in length")
    series = {j: pd.Series(column, dtype=_held_as(column)) for j, column in enumerate(values)}
    frame = pd.DataFrame(series, pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(columns, axis=1)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": lambda value: float(value),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "range": lambda start, stop, step: range(start, stop, step),
    "scalar": _scalar,
    "timestamp": lambda value: pd.Timestamp(value),
    "objects": _objects,
    "csr": _sparse(sparse.csr_array),
    "csc": _sparse(sparse.csc_array),
    "column": lambda dtype, items: pd.array(items, dtype=dtype),
    "categorical": lambda codes, levels, ordered: pd.Categorical.from_codes(codes, levels, ordered),
    "index": lambda name, values: pd.Index(values, _held_as(values), name=name),
    "multi_index": lambda levels: pd.MultiIndex.from_arrays(levels),
    "series": lambda index, name, values: pd.Series(values, index, _held_as(values), name),
    "frame": _frame,
    "unsaved": lambda was: Unsaved(str(was)),
}
