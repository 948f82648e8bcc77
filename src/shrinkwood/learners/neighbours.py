"""The votes of nearest neighbours.

All the rows tied with the k-th nearest vote, as in R's class::knn, so row order decides nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from scipy.spatial import KDTree

from shrinkwood.errors import check_integer
from shrinkwood.learners.kept_rows import KeptRows
from shrinkwood.learners.nearest import keep_smallest
from shrinkwood.numerics.distances import content_keys, squared_distances, squared_norms
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.runtime.parallel.threads import row_blocks
from shrinkwood.runtime.records import saved

_TREE_COLUMNS = 10
_TREE_ROWS = 500
_DIRECT_CELLS = 400_000
_VOTE_CELLS = 2**21
_TILE_ROWS, _TILE_COLUMNS = 128, 512


@saved("Neighbours")
@dataclass(frozen=True, eq=False)
class Neighbours:
    """A row with a count of 3 is three of the k neighbours; its weight is that of its vote."""

    rows: Annotated[KeptRows, "y: rows"]
    counts: Annotated[np.ndarray, "rows"]
    k: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @cached_property
    def index(self) -> "NeighbourIndex":
        return NeighbourIndex(self.rows, self.counts)

    def outputs(self, points: Any) -> np.ndarray:
        return self.index.votes(points, [self.k])[0]

    def check(self) -> None:
        check_integer("k", self.k)


def suits_a_tree(points: Any) -> bool:
    n, p = points.shape
    return isinstance(points, np.ndarray) and p <= _TREE_COLUMNS and n >= _TREE_ROWS


class NeighbourIndex:
    """The distinct training points, each with its count and its total vote."""

    def __init__(self, rows: KeptRows, counts: np.ndarray) -> None:
        points = rows.points
        # Each point's votes for the outputs, then their total weight.
        vote_sums = np.column_stack([rows.targets(), rows.weights])
        keys = content_keys(points, np.zeros(points.shape[1], bool))
        if len(np.unique(keys)) < len(keys):
            _, first, group = np.unique(keys, return_index=True, return_inverse=True)
            if not squared_norms(points - points[first[group]]).any():
                points, counts = points[first], np.bincount(group, counts)
                vote_sums = group_sums(vote_sums, group, len(first))
        self.points, self.counts, self.vote_sums = points, counts, vote_sums
        self.norms = squared_norms(points)
        self.tree = None
        if suits_a_tree(points):
            self.tree = KDTree(points, 24, balanced_tree=False, compact_nodes=False)

    def votes(self, points: Any, ks: Sequence[int], width: int = 0) -> np.ndarray:
        """By k, output and point. `width` neighbours are fetched, and more where ties need it."""
        width = min(width or max(ks) + 1, len(self.counts))
        votes = np.empty((len(ks), self.vote_sums.shape[1] - 1, points.shape[0]))
        step = 1 + _VOTE_CELLS // (width * self.vote_sums.shape[1])
        for rows in row_blocks(points.shape[0], step):
            squares, nearest = self._search(points[rows], width)
            cumulative_counts = self.counts[nearest].cumsum(axis=1)
            vote_sums, row_index = (
                self.vote_sums.take(nearest, 0).cumsum(axis=1),
                np.arange(len(nearest)),
            )
            needs_more = np.zeros(len(nearest), bool)
            for position, k in enumerate(ks):
                kth = np.minimum(np.count_nonzero(cumulative_counts < k - 1e-9, axis=1), width - 1)
                radius = squares[row_index, kth] * (1 + 1e-9) + 1e-12
                last = np.count_nonzero(squares <= radius[:, None], axis=1) - 1
                totals = vote_sums[row_index, last].T
                votes[position, :, rows] = totals[:-1] / totals[-1]
                needs_more |= last == width - 1
            if width < len(self.counts) and needs_more.any():
                again = rows.start + np.flatnonzero(needs_more)
                votes[:, :, again] = self.votes(points[again], ks, 3 * width)
        return votes

    def _search(self, points: Any, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances to the nearest points, increasing, and their positions."""
        n, m = points.shape[0], len(self.counts)
        if self.tree is not None and 8 * width < m:
            distances, nearest = self.tree.query(points, width)
            return distances**2, nearest
        # Keeping a row's nearest in order costs about width², so many of them are partitioned.
        if n * m > _DIRECT_CELLS and n > 16 and width**2 < m and isinstance(points, np.ndarray):
            return self._scanned(points, width)
        blocks = [
            self._sorted(points[rows], width) for rows in row_blocks(n, 1 + _DIRECT_CELLS // m)
        ]
        return np.vstack([part[0] for part in blocks]), np.vstack([part[1] for part in blocks])

    def _scanned(self, points: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        least = np.full((len(points), width), np.inf)
        nearest, doubled = np.zeros(least.shape, np.intp), -2 * points
        for tile in row_blocks(len(self.norms), _TILE_COLUMNS):
            others, norms = self.points[tile].T, self.norms[tile]
            for rows in row_blocks(len(points), _TILE_ROWS):
                keep_smallest(doubled[rows] @ others, norms, tile.start, least[rows], nearest[rows])
        return np.maximum(least + squared_norms(points)[:, None], 0), nearest

    def _sorted(self, points: Any, width: int) -> tuple[np.ndarray, np.ndarray]:
        squares = squared_distances(points, self.points, self.norms)
        row_index = np.arange(len(squares))[:, None]
        nearest = np.argpartition(squares, width - 1, axis=1)[:, :width]
        nearest = nearest[row_index, squares[row_index, nearest].argsort(axis=1)]
        return squares[row_index, nearest], nearest
