"""A fitted term, as a model keeps it. The last axis of its arrays has an entry per equation."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np

from shrinkwood.runtime.records import saved


@saved("CurveShape")
@dataclass(frozen=True)
class CurveShape:
    """Interpolated between `nodes` and flat past them. `shares` of the rows are nearest to each.

    `bulk` gives the first node of the training range and the one after its last, outliers apart.
    """

    nodes: Annotated[np.ndarray, "nodes"]
    bulk: tuple[int, int]
    shares: Annotated[np.ndarray, "nodes"]
    effects: Annotated[np.ndarray, "nodes, equations"]
    errors: Annotated[np.ndarray, "nodes, equations"]

    def at(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [np.interp(values, self.nodes, effects) for effects in self.effects.T]
        )


@saved("LevelShape")
@dataclass(frozen=True)
class LevelShape:
    """A row per level, and a last one for a level that the fit never saw."""

    shares: Annotated[np.ndarray, "levels"]
    effects: Annotated[np.ndarray, "levels, equations"]
    errors: Annotated[np.ndarray, "levels, equations"]

    def at(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(self.effects[codes])


@saved("ColumnsShape")
@dataclass(frozen=True)
class ColumnsShape:
    """A slope in `effects` for each `kept` column of a term, within its training range."""

    kept: Annotated[np.ndarray, "columns"]
    low: Annotated[np.ndarray, "columns"]
    high: Annotated[np.ndarray, "columns"]
    means: Annotated[np.ndarray, "columns"]
    effects: Annotated[np.ndarray, "columns, equations"]
    errors: Annotated[np.ndarray, "columns, equations"]

    def at(self, matrix: Any) -> np.ndarray:
        columns = np.clip(dense_columns(matrix, self.kept), self.low, self.high)
        return np.asarray((columns - self.means) @ self.effects)


Shape: TypeAlias = CurveShape | LevelShape | ColumnsShape


def dense_columns(matrix: Any, kept: np.ndarray) -> np.ndarray:
    columns = matrix[:, kept]
    return columns if isinstance(columns, np.ndarray) else np.asarray(columns.toarray())
