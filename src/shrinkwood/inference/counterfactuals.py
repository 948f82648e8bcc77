"""Counterfactual predictions: give every row the same values of some columns, predict, average.

A grid holds the values to try. It changes rows as the user gave them (`RawRows`) or rows that are
already coded (`Sample`). Marginal effects, partial dependence, curves and surfaces differ only in
their grid, and in their rows: all of them, a sample, or one `typical_row`.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import kind_of, label, one_or_several
from shrinkwood.design.raw_rows import RawRows
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.runtime.parallel.threads import row_blocks

Rows = TypeVar("Rows", RawRows, Sample)

CELLS_PER_CALL = 4_000_000


@dataclass(frozen=True)
class Axis(Generic[Rows]):
    """The `values` of a variable. `donors` has a row for each, which lends it its `columns`."""

    values: pd.Series
    donors: Rows
    columns: list[str]


@dataclass(frozen=True)
class CounterfactualGrid(Generic[Rows]):
    """A point for each combination of the axes' values, the last axis varying fastest."""

    axes: dict[str, Axis[Rows]]

    @property
    def shape(self) -> list[int]:
        return [len(axis.values) for axis in self.axes.values()]

    def _positions(self, points: slice) -> np.ndarray:
        """Along each axis: axes by points."""
        return np.indices(self.shape).reshape(len(self.axes), -1)[:, points]

    def index(self) -> pd.Index:
        axes = zip(self.axes.items(), self._positions(slice(None)), strict=True)
        values = [axis.values.take(at).rename(name) for (name, axis), at in axes]
        return pd.Index(values[0]) if len(values) == 1 else pd.MultiIndex.from_arrays(values)

    def applied(self, rows: Rows, points: slice = slice(None)) -> Rows:
        """All the rows at the first of these points, then all at the next."""
        positions = self._positions(points)
        copies = rows.take(np.tile(np.arange(rows.n), positions.shape[1]))
        for axis, at in zip(self.axes.values(), positions, strict=True):
            copies = copies.with_columns_from(axis.donors.take(at.repeat(rows.n)), axis.columns)
        return copies

    def scenarios(self, rows: Rows) -> Iterator[tuple[tuple[Any, ...], Rows]]:
        """Each point's values, and the rows at that point."""
        for k, point in enumerate(self.index()):
            yield point if len(self.axes) > 1 else (point,), self.applied(rows, slice(k, k + 1))

    def mean_predictions(
        self, predict: Callable[[Rows], np.ndarray], rows: Rows, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """By point, and by class if `predict` has a column for each. Points share a call."""
        width = len(rows.position if isinstance(rows, RawRows) else rows.design.schema.numbers)
        means = []
        for points in row_blocks(
            prod(self.shape), max(1, CELLS_PER_CALL // (rows.n * (width + 20)))
        ):
            predicted = predict(self.applied(rows, points))
            means.append(
                np.average(predicted.reshape(-1, rows.n, *predicted.shape[1:]), 1, weights)
            )
        return np.concatenate(means)


def grid_of(values: Mapping[str, pd.Series]) -> CounterfactualGrid[RawRows]:
    """From the values to try, by column."""
    axes = {
        name: Axis(series, RawRows(series.to_frame(), {name: 0}), [name])
        for name, series in values.items()
    }
    return CounterfactualGrid(axes)


def grid_at(at: Mapping[str, Any], design: Design) -> CounterfactualGrid[RawRows]:
    """From a user's `at={"age": [30, 50]}`."""
    if not isinstance(at, Mapping):
        raise ShrinkwoodError("at must be a dict, such as {'age': [30, 50]}.")
    sources, axes = design.schema.sources(), {}
    for name, given in ((label(name), given) for name, given in at.items()):
        if name not in sources:
            raise ShrinkwoodError(
                "at names {name!r}, which the model does not read. {hint}",
                name=name,
                hint=suggestion(name, sources),
            )
        values = list(dict.fromkeys(one_or_several(given)))
        if not values or pd.isna(values).any():
            raise ShrinkwoodError(
                "at needs values for {name!r}, and none may be missing.", name=name
            )
        axes[name] = pd.Series(pd.to_datetime(values) if name in design.schema.dates else values)
    return grid_of(axes)


def typical_row(
    rows: RawRows,
    names: Collection[str],
    centre: Callable[[pd.Series], Any],
    factors: Collection[str] = (),
) -> RawRows:
    """One row, in which these columns are at their `centre` or, if they hold levels or are among
    `factors`, at their commonest value."""
    row = rows.take(np.zeros(1, np.intp))
    for name in names:
        if len(values := rows.column(name).dropna()):
            is_factor = name in factors or kind_of(values, name) == "factor"
            typical = values.mode().iloc[:1] if is_factor else pd.Series([centre(values)])
            row = row.with_values({name: typical})
    return row
