"""A fitted term, as a model keeps it. The last axis of its arrays has an entry per equation."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.records import saved


@saved("CurveShape")
@dataclass(frozen=True)
class CurveShape:
    """Interpolated between `nodes` and flat past them. `shares` of the rows are nearest to each.

    `bulk` gives the first node of the training range and the one after its last, strays apart.
    """

    nodes: np.ndarray
    bulk: tuple[int, int]
    shares: np.ndarray
    effects: np.ndarray
    errors: np.ndarray

    def at(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(values, self.nodes, own) for own in self.effects.T])

    def check(self) -> None:
        _check_rows(self.effects, self.errors, self.nodes, self.shares)


@saved("LevelShape")
@dataclass(frozen=True)
class LevelShape:
    """A row per level, and a last one for a level that the fit never saw."""

    shares: np.ndarray
    effects: np.ndarray
    errors: np.ndarray

    def at(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(self.effects[codes])

    def check(self) -> None:
        _check_rows(self.effects, self.errors, self.shares)


@saved("ColumnsShape")
@dataclass(frozen=True)
class ColumnsShape:
    """A slope in `effects` for each `kept` column of a term, within its training range."""

    kept: np.ndarray
    low: np.ndarray
    high: np.ndarray
    means: np.ndarray
    effects: np.ndarray
    errors: np.ndarray

    def at(self, matrix: Any) -> np.ndarray:
        columns = np.clip(dense_columns(matrix, self.kept), self.low, self.high)
        return np.asarray((columns - self.means) @ self.effects)

    def check(self) -> None:
        _check_rows(self.effects, self.errors, self.kept, self.low, self.high, self.means)


Shape: TypeAlias = CurveShape | LevelShape | ColumnsShape


def dense_columns(matrix: Any, kept: np.ndarray) -> np.ndarray:
    columns = matrix[:, kept]
    return columns if isinstance(columns, np.ndarray) else np.asarray(columns.toarray())


def _check_rows(effects: np.ndarray, errors: np.ndarray, *vectors: np.ndarray) -> None:
    is_table = effects.ndim == 2 and effects.shape == errors.shape
    if not is_table or any(vector.shape != effects.shape[:1] for vector in vectors):
        raise ShrinkwoodError("The arrays of an additive model's term do not match.")
