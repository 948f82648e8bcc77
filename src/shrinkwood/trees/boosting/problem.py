"""A sample as the boosting kernel reads it, laid out once for every run on those rows."""

from typing import NamedTuple

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.threads import row_blocks
from shrinkwood.trees.base import target_of
from shrinkwood.trees.boosting.state import LOGISTIC, N_CODES, POISSON, WIDTH, Rare
from shrinkwood.trees.coding import Coded

_PENALTY_ROWS = 4  # each leaf's Hessian gains that of so many average rows, except in least squares
_CACHE_LINE = 64
_ROWS_PER_TRANSPOSE = 2048
_MOST_REPEATS = 2**31
_MOST_RARE_SHARE = 0.2  # of the codes; past it, reading them all is quicker


class Problem(NamedTuple):
    coded: Coded
    columns: np.ndarray  # those that are searched
    words: np.ndarray  # their codes, as `Work` holds them
    by_column: np.ndarray
    rare: Rare
    loss: int
    y: np.ndarray  # float64
    weight: np.ndarray | None  # of one repeat
    repeats: np.ndarray | None  # whole numbers, which size limits count
    start: np.ndarray  # outputs by rows, or by 1: the fit before any tree, as `Rows.fit` holds it
    penalty: float

    @property
    def size(self) -> int:
        return len(self.y) if self.repeats is None else int(self.repeats.sum())


def problem_of(sample: Sample, coded: Coded, loss: int) -> tuple[np.ndarray, Problem]:
    """The best constant score of each output, and the problem that starts from it."""
    target = target_of(sample)
    y, weights, offset = target.y, target.weights, sample.offset
    if loss == LOGISTIC:
        shares = np.bincount(sample.y, weights) / weights.sum()
        odds = shares[1:] / shares[0] if len(shares) == 2 else shares
        baseline, start, hessian = np.log(odds), odds[:, None], np.mean(shares * (1 - shares))
    elif loss == POISSON:
        top = 0.0 if offset is None else offset.max()
        if offset is not None and top - offset.min() > 100:
            raise ShrinkwoodError(
                f"The offset spans {top - offset.min():,.0f}, but for counts it is on the log"
                " scale. Write offset(log(exposure))."
            )
        exposure = np.ones(sample.n) if offset is None else np.exp(offset - top)
        rate = max(np.sum(weights * y) / np.sum(weights * exposure), 1e-50)
        baseline, start = np.log([rate]) - top, rate * exposure[None]
        hessian = min(np.average(y, weights=weights), 0.25)
    else:
        y = y if offset is None else y - offset
        baseline = np.array([np.average(y, weights=weights)])
        y, start, hessian = y - baseline, np.zeros((1, 1)), 0.0

    repeats = weight = None
    if sample.counts is not None and (sample.counts >= 1.5).any():
        repeats = np.clip(np.rint(sample.counts), 1, _MOST_REPEATS)
    if sample.weights is not None:
        weight = weights if repeats is None else weights / repeats
        hessian *= np.average(weight, weights=repeats)
    columns = coded.varying if len(coded.varying) else np.zeros(1, np.int64)
    is_sparse = 0 < len(coded.rare_rows) < _MOST_RARE_SHARE * sample.n * len(coded.varying)
    layouts = _sparse_layouts(coded) if is_sparse else _layouts(coded.codes, columns)
    penalty = _PENALTY_ROWS * hessian
    return baseline, Problem(coded, columns, *layouts, loss, y, weight, repeats, start, penalty)


def _layouts(codes: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, Rare]:
    """The codes as words, row by row, for histograms; and column by column, for partitions."""
    codes = codes if len(columns) == codes.shape[1] else codes[:, columns]
    n, p = codes.shape
    by_row, by_column = aligned((n, -(-p // WIDTH) * WIDTH), np.uint8), np.empty((p, n), np.uint8)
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


def aligned(shape: tuple[int, int], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    room = np.zeros(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)
