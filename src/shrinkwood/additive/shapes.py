"""A fitted term, as a model keeps it. The last axis of its arrays has an entry per equation."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeAlias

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


@saved("PairMargin")
class Margin(NamedTuple):
    """One of a pair's variables: its `basis` at each of the `nodes`, or at each level.

    A level that the fit never saw has the last row. `bulk` is as for `CurveShape`.
    """

    nodes: Annotated[np.ndarray | None, "points"]
    bulk: tuple[int, int]
    basis: Annotated[np.ndarray, "points, functions"]

    def positions(self, values: np.ndarray) -> np.ndarray:
        nodes = self.nodes
        return values if nodes is None else np.interp(values, nodes, np.arange(len(nodes)))

    def at(self, values: np.ndarray) -> np.ndarray:
        return interpolated(self.basis, self.positions(values))


@saved("PairShape")
@dataclass(frozen=True)
class PairShape:
    """A slope in `effects` for each product of the `margins`' functions, taken in `order`.

    `shares` and `errors` have a row per cell: each point of one margin with each of the other.
    """

    margins: tuple[Margin, Margin]
    order: Annotated[np.ndarray, "products"]
    means: Annotated[np.ndarray, "products"]
    shares: Annotated[np.ndarray, "cells"]
    effects: Annotated[np.ndarray, "products, equations"]
    errors: Annotated[np.ndarray, "cells, equations"]

    def columns(self, inputs: Any) -> np.ndarray:
        first, second = _bases_at(self.margins, inputs)
        return centred_products(first, second, self.order, self.means)

    def factors(self, inputs: Any) -> tuple[np.ndarray, np.ndarray]:
        """The first margin's functions, and their slopes where the second margin is."""
        first, second = _bases_at(self.margins, inputs)
        slopes = self.effects[np.argsort(self.order)].reshape(first.shape[1], second.shape[1], -1)
        return first, np.tensordot(second, slopes, (1, 1))

    def at(self, inputs: Any) -> np.ndarray:
        products = np.einsum("ir,irk->ik", *self.factors(inputs))
        return np.asarray(products - self.means @ self.effects)

    def at_cells(self) -> np.ndarray:
        products = products_at_cells(self.margins)[:, self.order]
        return np.asarray((products - self.means) @ self.effects)

    def check(self) -> None:
        cells, count = np.multiply(*(margin.basis.shape for margin in self.margins))
        if cells != len(self.shares) or not np.array_equal(np.sort(self.order), range(count)):
            raise ValueError("its products do not match its margins")


Shape: TypeAlias = CurveShape | LevelShape | ColumnsShape | PairShape


def interpolated(basis: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The rows of `basis` at fractional positions."""
    left = np.minimum(positions.astype(np.intp), len(basis) - 2)
    columns = basis.take(left, axis=0)
    if (fractions := positions - left).any():
        columns += (basis[1:] - basis[:-1]).take(left, axis=0) * fractions[:, None]
    return columns


def _bases_at(margins: tuple[Margin, Margin], inputs: Any) -> list[np.ndarray]:
    return [margin.at(term.values) for margin, term in zip(margins, inputs, strict=True)]


def centred_products(
    first: np.ndarray, second: np.ndarray, order: np.ndarray, means: np.ndarray
) -> np.ndarray:
    """Each column of one times each of the other, taken in `order`, less their `means`."""
    of_first, of_second = np.divmod(order, second.shape[1])
    products = first @ np.eye(first.shape[1])[:, of_first]  # quicker than indexing the columns
    products *= second @ np.eye(second.shape[1])[:, of_second]
    products -= means
    return products


def products_at_cells(margins: tuple[Margin, Margin]) -> np.ndarray:
    return np.kron(*(margin.basis for margin in margins))


def dense_columns(matrix: Any, kept: np.ndarray) -> np.ndarray:
    columns = matrix[:, kept]
    return columns if isinstance(columns, np.ndarray) else np.asarray(columns.toarray())
