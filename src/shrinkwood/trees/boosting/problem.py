"""A sample as the boosting kernel reads it, laid out once for every run on those rows."""

from typing import NamedTuple

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.families.boosting import BoostingLoss, Start
from shrinkwood.runtime.simd import aligned_zeros
from shrinkwood.runtime.threads import row_blocks
from shrinkwood.trees.base import target_of
from shrinkwood.trees.boosting.state import N_CODES, WIDTH, Rare
from shrinkwood.trees.coding import Coded

_PENALTY_ROWS = 4  # each leaf's Hessian gains that of so many average rows
_ROWS_PER_TRANSPOSE = 2048
_MOST_REPEATS = 2**31
_MOST_RARE_SHARE = 0.2  # of the codes; past it, reading them all is quicker


class Problem(NamedTuple):
    coded: Coded
    columns: np.ndarray  # those that are searched
    words: np.ndarray  # their codes, as `Work` holds them
    by_column: np.ndarray
    rare: Rare
    loss: BoostingLoss
    start: Start
    weight: np.ndarray | None  # of one repeat
    repeats: np.ndarray | None  # whole numbers, which size limits count
    mean_weight: float  # of one repeat

    def penalty(self, has_small_leaves: bool) -> float:
        """Least squares needs none, unless its leaves may hold very few rows."""
        return _PENALTY_ROWS * (self.start.hessian or has_small_leaves) * self.mean_weight

    @property
    def size(self) -> int:
        return len(self.start.y) if self.repeats is None else int(self.repeats.sum())


def problem_of(sample: Sample, coded: Coded, loss: BoostingLoss) -> Problem:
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
    layouts = _sparse_layouts(coded) if is_sparse else _layouts(coded.codes, columns)
    return Problem(coded, columns, *layouts, loss, start, weight, repeats, mean_weight)


def _layouts(codes: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, Rare]:
    """The codes as words, row by row, for histograms; and column by column, for partitions."""
    codes = codes if len(columns) == codes.shape[1] else codes[:, columns]
    n, p = codes.shape
    by_row = aligned_zeros(n, -(-p // WIDTH) * WIDTH, dtype=np.uint8)
    by_column = np.empty((p, n), np.uint8)
    for rows in row_blocks(n, _ROWS_PER_TRANSPOSE):
        by_row[rows, :p], by_column[:, rows] = codes[rows], codes[rows].T
    return by_row.view(np.int64), by_column, Rare(*np.empty((3, 0), np.int64))


def _sparse_layouts(coded: Coded) -> tuple[np.ndarray, np.ndarray, Rare]:
    """`_layouts`, where histograms read each row's rare codes in the place of its words."""
    n, columns = len(coded.codes), coded.varying
    column = np.repeat(np.arange(len(coded.usual)), np.diff(coded.first_rare))
    searched = np.isin(column, columns)
    rows, position = coded.rare_rows[searched], np.searchsorted(columns, column[searched])
    others = position * N_CODES + coded.rare_codes[searched]
    by_column = coded.usual[columns].repeat(n).reshape(-1, n)
    by_column[position, rows] = coded.rare_codes[searched]
    rare = Rare(
        usual=np.arange(len(columns)) * N_CODES + coded.usual[columns],
        first=np.append(0, np.cumsum(np.bincount(rows, minlength=n))),
        others=others[np.argsort(rows, kind="stable")],
    )
    return np.empty((0, 0), np.int64), by_column, rare
