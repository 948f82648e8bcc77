"""Fixed effects as integer codes. Their levels stay in arrays, since there may be millions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.formula.expressions import Expression, without_factor
from shrinkwood.design.formula.transforms import evaluate
from shrinkwood.design.frames.table import Table, label
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.records import saved

_SPAN_PER_ROW = 4  # whole numbers as close together as this are looked up, not hashed


@saved("Absorbed")
@dataclass(frozen=True, eq=False)
class Absorbed:
    """A factor, or several crossed. Each part has an array of `keys`, with one entry per level."""

    name: str
    parts: list[Expression]
    keys: list[np.ndarray]

    @property
    def n_levels(self) -> int:
        return len(self.keys[0])

    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.columns()))

    def text_columns(self) -> list[str]:
        pairs = zip(map(without_factor, self.parts), self.keys, strict=True)
        return [p.name for p, keys in pairs if p.operation == "column" and keys.dtype == object]

    def index(self) -> pd.Index:
        """The levels, in the order of their codes."""
        if len(self.keys) == 1:
            return pd.Index(self.keys[0], name=self.name)
        return pd.MultiIndex.from_arrays(self.keys, names=[part.name for part in self.parts])

    def label_of(self, code: int) -> str:
        return ":".join(label(keys[code]) for keys in self.keys)

    def read(self, table: Table) -> tuple["Absorbed", np.ndarray]:
        """With the levels of this table, and each row's code: -1 where a part is missing."""
        (codes, first), *others = (level_codes(_values(part, table)) for part in self.parts)
        keys = [first]
        for more, distinct in others:
            is_complete = (codes >= 0) & (more >= 0)
            cells = codes[is_complete].astype(np.int64) * len(distinct) + more[is_complete]
            codes = np.full(len(codes), -1, np.int32)
            codes[is_complete], present = level_codes(cells)
            before, added = np.divmod(present, max(1, len(distinct)))
            keys = [*(part_keys[before] for part_keys in keys), distinct[added]]
        return replace(self, keys=keys), codes

    def settled(self, codes: np.ndarray) -> tuple["Absorbed", np.ndarray]:
        """Without the levels that no row has."""
        codes, kept = compacted(codes, self.n_levels)
        return replace(self, keys=[keys[kept] for keys in self.keys]), codes

    def replay(self, table: Table) -> tuple[np.ndarray, list[str]]:
        """The codes of new rows, which run past `n_levels` for the new levels; and their labels."""
        in_table, codes = self.read(table)
        fitted_keys, table_keys = list(self.keys), list(in_table.keys)
        for k, pair in enumerate(zip(self.keys, in_table.keys, strict=True)):
            if (pair[0].dtype == object) != (pair[1].dtype == object):
                fitted_keys[k], table_keys[k] = map(_labels, pair)
        where = (
            replace(self, keys=fitted_keys)
            .index()
            .get_indexer(replace(self, keys=table_keys).index())
        )
        new = np.flatnonzero(where < 0)
        where[new] = self.n_levels + np.arange(len(new))
        return np.append(where, -1).astype(np.int32)[codes], [*map(in_table.label_of, new.tolist())]

    def check(self) -> None:
        if len(self.keys) != len(self.parts) or len({keys.shape for keys in self.keys}) != 1:
            raise ShrinkwoodError("The levels of {name} do not match its columns.", name=self.name)


def _values(part: Expression, table: Table) -> Any:
    source = without_factor(part)
    if source.operation != "column":
        return evaluate(source, table.values, {})
    table.kind(source.value)  # refuses a column of mixed types
    return table.series(source.value)


def _labels(values: Any) -> np.ndarray:
    return np.array([label(value) for value in values.tolist()], object)


def compacted(codes: np.ndarray, n_levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Codes renumbered over the levels that are present, and those levels. -1 stays."""
    is_present = np.zeros(n_levels + 1, bool)
    is_present[codes] = True
    kept = np.flatnonzero(is_present[:-1])
    if len(kept) == n_levels:
        return codes.astype(np.int32, copy=False), kept
    renumbered = np.full(n_levels + 1, -1, np.int32)
    renumbered[kept] = np.arange(len(kept))
    return renumbered[codes], kept


def level_codes(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Dense codes, -1 where missing, and the distinct values: numbers, or else labels."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, kept = compacted(values.array.codes, len(values.dtype.categories))
        return _with_plain_keys(codes, values.dtype.categories[kept])
    if len(values) and values.dtype.kind in "iuf":
        values = np.asarray(values)
        low, high = values.min().item(), values.max().item()
        if high - low <= _SPAN_PER_ROW * len(values) and max(-low, high) < 2**53:
            integers = values.astype(np.int64, copy=False)
            if values.dtype.kind != "f" or np.array_equal(integers, values):
                codes, kept = compacted(
                    integers - int(low) if low else integers, int(high - low) + 1
                )
                return codes, kept + int(low)
    codes, distinct = pd.factorize(values)
    return _with_plain_keys(codes.astype(np.int32), pd.Index(distinct))


def _with_plain_keys(codes: np.ndarray, distinct: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    if distinct.dtype.kind in "iuf":
        keys = distinct.to_numpy()
        if keys.dtype.kind == "f" and (np.abs(keys) < 2**53).all() and (keys % 1 == 0).all():
            keys = keys.astype(np.int64)  # a gap in the column made its identifiers floats
        return codes, keys
    if distinct.inferred_type == "string" and "".join(keys := distinct.to_numpy(object)).isascii():
        return codes, keys
    # Two spellings of an accent are one level.
    merged, keys = pd.factorize(_labels(distinct))
    return np.append(merged, -1).astype(np.int32)[codes], keys
