"""A sample as the boosting kernel reads it, laid out once for every run on those rows."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.design.sample import Sample
from shrinkwood.families.boosting import BoostingLoss, InitialFit
from shrinkwood.runtime.jit.simd import aligned_zeros
from shrinkwood.runtime.parallel.threads import row_blocks
from shrinkwood.trees.base import target_of
from shrinkwood.trees.boosting.state import LINE, STRIDE, WIDTH, HistogramLayout, Rare
from shrinkwood.trees.coding import Coded

_PENALTY_ROWS = 4  # each leaf's Hessian gains that of so many average rows
_ROWS_PER_TRANSPOSE = 2048
_MOST_REPEATS = 2**31
_MOST_RARE_SHARE = 0.2  # of the codes; past it, reading them all is quicker
_NONE_RARE = Rare(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 2), np.uint32))


class BoostingProblem(NamedTuple):
    coded: Coded
    columns: np.ndarray  # those that are searched
    layout: HistogramLayout
    words: np.ndarray  # their codes, as `BoostingArrays` holds them
    by_column: np.ndarray
    rare: Rare
    loss: BoostingLoss
    start: InitialFit
    weight: np.ndarray | None  # of one repeat
    repeats: np.ndarray | None  # whole numbers, which size limits count
    mean_weight: float  # of one repeat

    def penalty(self, has_small_leaves: bool) -> float:
        """Least squares needs none, unless its leaves may hold very few rows."""
        return _PENALTY_ROWS * (self.start.hessian or has_small_leaves) * self.mean_weight

    def constrained(self, directions: np.ndarray) -> "BoostingProblem":
        """With a direction for each of the coded columns."""
        return self._replace(layout=self.layout._replace(direction=directions[self.columns]))

    @property
    def size(self) -> int:
        return len(self.start.y) if self.repeats is None else int(self.repeats.sum())


def problem_of(sample: Sample, coded: Coded, loss: BoostingLoss) -> BoostingProblem:
    target = target_of(sample)
    start = loss.start(target.y, target.weights, sample.offset)
    weights, mean_weight = target.weights, 1.0
    repeats = weight = None
    if sample.counts is not None and (sample.counts >= 1.5).any():
        repeats = np.clip(np.rint(sample.counts), 1, _MOST_REPEATS)
    if sample.weights is not None:
        weight = weights if repeats is None else weights / repeats
        mean_weight = np.average(weight, weights=repeats)
    columns = coded.varying if len(coded.varying) else np.zeros(1, np.int64)
    is_sparse = 0 < len(coded.rare_rows) < _MOST_RARE_SHARE * sample.n * len(coded.varying)
    layout = _layout(coded, columns, is_sparse)
    codes = _sparse_codes(coded, layout) if is_sparse else _dense_codes(coded, columns, layout)
    return BoostingProblem(
        coded, columns, layout, *codes, loss, start, weight, repeats, mean_weight
    )


def _layout(coded: Coded, columns: np.ndarray, is_sparse: bool) -> HistogramLayout:
    n_bins = np.maximum(coded.n_bins[columns], 1)
    n_lines = n_bins // LINE + 1
    first_cell = np.append(0, np.cumsum(n_lines) * LINE)
    column, cell = np.repeat(np.arange(len(columns)), n_lines), np.arange(0, first_cell[-1], LINE)
    code = cell - first_cell[column]
    in_raw = cell if is_sparse else column * STRIDE + code
    is_factor, carried = coded.n_levels[columns] > 2, -np.sign(code)
    return HistogramLayout(n_bins, is_factor, first_cell, in_raw, carried, np.zeros_like(columns))


def _dense_codes(
    coded: Coded, columns: np.ndarray, layout: HistogramLayout
) -> tuple[np.ndarray, np.ndarray, Rare]:
    """The codes as words, row by row, for histograms; and column by column, for partitions."""
    codes = coded.codes if len(columns) == coded.codes.shape[1] else coded.codes[:, columns]
    (n, p), missing = codes.shape, layout.n_bins.astype(np.uint8)
    by_row = aligned_zeros(n, -(-p // WIDTH) * WIDTH, dtype=np.uint8)
    by_column = np.empty((p, n), np.uint8)
    for rows in row_blocks(n, _ROWS_PER_TRANSPOSE):
        block = np.minimum(codes[rows], missing) if coded.has_missing.any() else codes[rows]
        by_row[rows, :p], by_column[:, rows] = block, block.T
    return by_row.view(np.int64), by_column, _NONE_RARE


def _sparse_codes(coded: Coded, layout: HistogramLayout) -> tuple[np.ndarray, np.ndarray, Rare]:
    """`_dense_codes`, where histograms read each row's rare codes in the place of its words."""
    n, columns = len(coded.codes), coded.varying
    place = np.full(len(coded.usual), -1)
    place[columns] = np.arange(len(columns))
    column = np.repeat(place, np.diff(coded.first_rare))
    entries = np.flatnonzero(column >= 0)
    rows, column = coded.rare_rows[entries], column[entries]
    code = np.minimum(coded.rare_codes[entries], layout.n_bins[column])
    by_column = coded.usual[columns].repeat(n).reshape(-1, n)
    by_column[column, rows] = code
    by_row = sparse.csr_array((layout.first_cell[column] + code, (rows, column)), (n, len(columns)))
    usual = layout.first_cell[:-1] + coded.usual[columns]
    others = np.column_stack([by_row.data, usual[by_row.indices]]).astype(np.uint32)
    rare = Rare(usual, by_row.indptr.astype(np.int64), others)
    return np.empty((0, 0), np.int64), by_column, rare
