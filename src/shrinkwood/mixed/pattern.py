"""Where Z'Z is not zero, which neither the weights nor the variances change."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.mixed.groupings import Grouping

MAX_CROSSED = 5_000
"""The side of a dense block: it takes 200 MB, and seconds at each step."""


class LevelPairs(NamedTuple):
    """The pairs of two factors' levels that have rows, sorted. Level l is the `left` of those at
    `starts[l]:starts[l + 1]`, and `of_row` is each row's pair."""

    left: np.ndarray
    right: np.ndarray
    starts: np.ndarray
    of_row: np.ndarray

    @classmethod
    def of(cls, first: Grouping, second: Grouping) -> "LevelPairs":
        cells = first.codes.astype(np.int64) * second.n_levels + second.codes
        cells, of_row = np.unique(cells, return_inverse=True)
        left, right = np.divmod(cells, second.n_levels)
        return cls(left, right, np.searchsorted(left, np.arange(first.n_levels + 1)), of_row)

    def times(self, blocks: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """The matrix of these `blocks` (q, q', pairs) times `vectors` (c, q', right levels)."""
        rows = [
            sum(self._matrix(values) @ vectors[:, b].T for b, values in enumerate(row))
            for row in blocks
        ]
        return np.stack(rows).transpose(2, 0, 1)

    def transposed_times(self, blocks: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        rows = [
            sum(self._matrix(values).T @ vectors[:, a].T for a, values in enumerate(column))
            for column in blocks.swapaxes(0, 1)
        ]
        return np.stack(rows).transpose(2, 0, 1)

    def _matrix(self, values: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((values, self.right, self.starts))


def level_pairs(groupings: list[Grouping]) -> dict[tuple[int, int], LevelPairs]:
    positions = combinations(range(len(groupings)), 2)
    return {(j, k): LevelPairs.of(groupings[j], groupings[k]) for j, k in positions}


class Batch(NamedTuple):
    """Dense blocks of one size, at these `cells` of the storage, for these `effects` in turn."""

    size: int
    cells: slice
    effects: np.ndarray


class Remainder:
    """The layout of what is left once the first factor is eliminated: a dense block for each set of
    levels that rows link together. Nested factors give many small ones, and crossed factors one.

    Attributes:
        effects: for each later factor, the number of each effect (q, levels).
        entries: the order in which the kernels take the pairs of the first factor, from the
            blocks (q', pairs) of the later factors laid end to end.
        layout: the `starts`, `row_starts` and `places` of the kernels.
    """

    def __init__(self, groupings: list[Grouping], pairs: dict[tuple[int, int], LevelPairs]) -> None:
        later = range(1, len(groupings))
        self.effects, count = dict[int, np.ndarray](), 0
        for k in later:
            width, n_levels = len(groupings[k].z), groupings[k].n_levels
            self.effects[k] = count + np.arange(width * n_levels).reshape(width, -1)
            count += width * n_levels
        by_level = _linked_sets(groupings, pairs)
        sets = np.concatenate([np.tile(by_level[k], len(groupings[k].z)) for k in later])
        sizes = np.bincount(sets)[sets]
        if sizes.max() > MAX_CROSSED:
            raise ShrinkwoodError(
                "Besides {first!r}, the crossed factors have {count:,} effects, most of them for"
                " {second!r}; the limit is {limit:,}. Group those levels, or absorb the factors as"
                " fixed effects with OLS: y ~ x | a + b.",
                first=groupings[0].name,
                second=groupings[1].name,
                count=sizes.max(),
                limit=MAX_CROSSED,
            )
        order = np.lexsort((sets, sizes))
        self._row_starts, self._places = np.empty((2, count), np.intp)
        self.batches, self.n_cells = list[Batch](), 0
        for effects in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
            size, positions = int(sizes[effects[0]]), np.arange(len(effects))
            self._row_starts[effects] = self.n_cells + positions * size
            self._places[effects] = positions % size
            cells = slice(self.n_cells, self.n_cells + size * len(effects))
            self.batches.append(Batch(size, cells, effects))
            self.n_cells = cells.stop

        levels = np.concatenate([np.tile(pairs[0, k].left, len(groupings[k].z)) for k in later])
        columns = np.concatenate([self.effects[k][:, pairs[0, k].right].ravel() for k in later])
        self.entries = np.argsort(levels, kind="stable")
        starts, columns = np.append(0, np.cumsum(np.bincount(levels))), columns[self.entries]
        # Unsigned, so that the kernels need not test for negative indices.
        layout = (starts, self._row_starts[columns], self._places[columns])
        self.layout = tuple(indices.astype(np.uint64) for indices in layout)
        self.cells = {(k, k): self._cells(self.effects[k], self.effects[k]) for k in later}
        for j, k in combinations(later, 2):
            left = self.effects[j][:, pairs[j, k].left]
            right = self.effects[k][:, pairs[j, k].right]
            self.cells[j, k] = self._cells(left, right)

    def _cells(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where the blocks (q, q', count) of these effects are kept, in the lower triangle."""
        rows, columns = rows[:, None], columns[None]
        return self._row_starts[np.maximum(rows, columns)] + self._places[np.minimum(rows, columns)]


def _linked_sets(
    groupings: list[Grouping], pairs: dict[tuple[int, int], LevelPairs]
) -> list[np.ndarray]:
    """For each factor, the connected component of each level."""
    firsts = np.cumsum([0, *(grouping.n_levels for grouping in groupings)])
    later = range(1, len(groupings))
    left = np.concatenate([pairs[0, k].left for k in later])
    right = np.concatenate([pairs[0, k].right + firsts[k] for k in later])
    graph = sparse.coo_array((np.ones(len(left)), (left, right)), (firsts[-1],) * 2)
    return np.split(connected_components(graph, directed=False)[1], firsts[1:-1])
