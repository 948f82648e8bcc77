"""A user's table or matrix, uncoded, for asking any fitted estimator what it would predict."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.columns import take_rows
from shrinkwood.design.formula import unknown_column
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import Table, as_frame, as_matrix, label
from shrinkwood.ensembles.wrapper import given_roles
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.base import Model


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

    def column(self, name: str) -> pd.Series:
        if name not in self.position:
            raise unknown_column(name, self.position)
        j = self.position[name]
        if isinstance(self.data, pd.DataFrame):
            return self.data.iloc[:, j]
        values = self.data[:, [j]]
        return pd.Series((values.toarray() if sparse.issparse(values) else values)[:, 0])

    def with_values(self, columns: dict[str, pd.Series]) -> "RawRows":
        where = [self.position[name] for name in columns]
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


def unscored_sample(
    model: Model, data: Any, roles: Collection[str], sample_weight: Any = None
) -> Sample:
    """The rows that a model can predict, with those of its `roles` that go with them."""
    rows, own = RawRows.of(data), given_roles(model.named_roles())
    values = {role: v for role, v in own.items() if not isinstance(v, str) and len(v) == rows.n}
    found = {role: v for role, v in (values | model._roles_in(rows.data)).items() if role in roles}
    return model._announced(model._read(rows.data, roles=found, sample_weight=sample_weight))


def predictors_of(model: Model) -> list[str]:
    """The table's columns that a fitted model's terms read; an offset is not a predictor."""
    formula = model.design_.formula
    sources = (name for variable in formula.variables() for name in formula.sources_of(variable))
    return list(dict.fromkeys(sources))


def check_predicts(model: Any, function: str) -> None:
    is_unsupervised = isinstance(model, Model) and model.response_task == "unsupervised"
    if is_unsupervised or isinstance(model, type) or not hasattr(model, "predict"):
        raise ShrinkwoodError(
            f"{function} needs a model that predicts a response, not {model!r:.60}."
        )
