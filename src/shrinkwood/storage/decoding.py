"""Rebuild a model from JSON values and arrays, checking each part before it can be used."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.runtime.records import check_record
from shrinkwood.storage.catalogue import KINDS, class_named, field_names
from shrinkwood.storage.encoding import ARRAY_KINDS, SEQUENCES, Unsaved
from shrinkwood.storage.migrations import Step

ReadArray = Callable[[int, np.dtype, tuple[int, ...]], np.ndarray]


class UnknownClassError(LookupError):
    """The file names a class that this release does not list."""


class Decoder:
    """Any exception that `decode` raises means that the file is not what `save` writes."""

    def __init__(self, read_array: ReadArray, steps: Sequence[Step] = ()) -> None:
        self._read_array, self._steps = read_array, steps
        self._shared: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        kind = node["type"]
        if kind in KINDS:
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
        kind, name = node["type"], node["class"]
        if kind == "estimator":
            _known_class(kind, name)  # first, since its module lists the records of its state
        settings = self._fields(node.get("settings", {}))
        state = self._fields(node.get("fitted" if kind == "estimator" else "fields", {}))
        for step in self._steps:
            name = step(name, settings, state)
        cls = _known_class(kind, name)
        if kind in ("estimator", "splitter"):
            instance = cls(**settings)
            if kind == "estimator" and state:
                instance.protocol.restore_state(state)
            return instance
        if odd := sorted(state.keys() ^ set(field_names(cls))):
            raise ValueError(f"its {name} has, or lacks, {odd[0]!r}")
        record = cls(**state)
        check_record(record)
        if "id" in node:
            self._shared[node["id"]] = record
        return record


def _known_class(kind: str, name: str) -> Any:
    if cls := class_named(kind, name):
        return cls
    raise UnknownClassError(name)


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
