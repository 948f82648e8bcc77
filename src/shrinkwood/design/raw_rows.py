"""A user's table or matrix, uncoded, in which rows can be picked and columns replaced."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.columns import take_rows
from shrinkwood.design.frames.table import Table, as_frame, as_matrix, label, unknown_column
from shrinkwood.numerics.distances import as_dense


@dataclass(frozen=True)
class RawRows:
    """A frame, or a dense or CSR matrix whose columns are named x0, x1..."""

    data: Any
    position: dict[str, int]

    @classmethod
    def of(cls, data: Any) -> "RawRows":
        frame = as_frame(data)
        data = as_matrix(data) if frame is None else Table(frame).frame
        names = [f"x{j}" for j in range(data.shape[1])] if frame is None else frame.columns
        return cls(data, {label(name): j for j, name in enumerate(names)})

    @property
    def n(self) -> int:
        return int(self.data.shape[0])

    def take(self, rows: np.ndarray) -> "RawRows":
        is_frame = isinstance(self.data, pd.DataFrame)
        return replace(self, data=self.data.take(rows) if is_frame else take_rows(self.data, rows))

    def _position(self, name: str) -> int:
        if name not in self.position:
            raise unknown_column(name, self.position)
        return self.position[name]

    def column(self, name: str) -> pd.Series:
        j = self._position(name)
        if isinstance(self.data, pd.DataFrame):
            return self.data.iloc[:, j]
        return matrix_column(self.data, j)

    def with_values(self, columns: dict[str, pd.Series]) -> "RawRows":
        where = [self._position(name) for name in columns]
        if isinstance(self.data, pd.DataFrame):
            data = self.data.copy(deep=False)
            for j, values in zip(where, columns.values(), strict=True):
                data.isetitem(j, values.set_axis(data.index))
            return replace(self, data=data)
        block = np.column_stack([as_matrix(values.to_frame()) for values in columns.values()])
        if not sparse.issparse(self.data):
            data = self.data.copy()
            data[:, where] = block
            return replace(self, data=data)
        width = self.data.shape[1]
        placed = sparse.csr_array(block) @ sparse.eye_array(width, format="csr")[where]
        kept = self.data * ~np.isin(np.arange(width), where)
        return replace(self, data=sparse.csr_array(kept + placed))

    def with_columns_from(self, donor: "RawRows", names: Collection[str]) -> "RawRows":
        return self.with_values({name: donor.column(name) for name in names})


def matrix_column(matrix: Any, position: int) -> pd.Series:
    return pd.Series(as_dense(matrix[:, [position]])[:, 0])
