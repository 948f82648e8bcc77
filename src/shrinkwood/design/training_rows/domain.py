"""The training domain: the cloud on which a model has seen data."""

from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from shrinkwood.design.columns import take_rows
from shrinkwood.numerics.distances import as_dense, squared_norms
from shrinkwood.runtime.records import saved

_RIDGE = 1e-4
_RANGE_MARGIN = 0.25
_MOST_DIRECTIONS = 64
_SAMPLED_CELLS = 250_000


@saved("Domain")
@dataclass(frozen=True)
class Domain:
    """A row is outside beyond `low` or `high`, or where its ridge leverage passes `limit`.

    Columns are centred and multiplied by `scale`; past 64 of them, they are then added into 64
    with fixed random signs (a count sketch), which bounds the cost on wide tables.
    """

    low: Annotated[np.ndarray, "columns"]
    high: Annotated[np.ndarray, "columns"]
    centre: Annotated[np.ndarray, "columns"]
    scale: Annotated[np.ndarray, "columns"]
    whitener: np.ndarray
    limit: float

    def leverage(self, numbers: Any) -> np.ndarray:
        return squared_norms(_project(numbers - self.centre, self.scale) @ self.whitener)

    def outside(self, numbers: Any) -> np.ndarray:
        """A row with missing values is judged on the ranges of the others."""
        flags = np.empty(numbers.shape[0], bool)
        step = max(1, _SAMPLED_CELLS // max(1, numbers.shape[1]))
        for start in range(0, len(flags), step):
            block = as_dense(numbers[start : start + step])
            beyond = ((block < self.low) | (block > self.high)).any(axis=1)
            flags[start : start + step] = beyond | (self.leverage(block) > self.limit)
        return flags

    def may_be_binary(self) -> np.ndarray:
        """For each column, whether its range, as far as it is known, is that of 0 and 1."""
        with np.errstate(invalid="ignore"):  # the margins are equal, and may be infinite
            return (self.low == self.high) | ~(np.abs(self.low + self.high - 1) > 1e-9)


class PendingDomain:
    """A small table's domain, learned on first use: it would be a quarter of the fit's time."""

    def __init__(self, numbers: np.ndarray) -> None:
        self._numbers = numbers.copy(order="K")

    @cached_property
    def learned(self) -> Domain:
        return learn_domain(self._numbers)

    def outside(self, numbers: Any) -> np.ndarray:
        return self.learned.outside(numbers)

    def may_be_binary(self) -> np.ndarray:
        return self.learned.may_be_binary()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy holds no training row."""
        return Domain, astuple(self.learned)


def sampled_rows(n: int, n_columns: int) -> np.ndarray:
    """The rows that the domain is learned from: all of a small table."""
    size = min(max(_SAMPLED_CELLS // max(1, n_columns), 200), 10_000)
    return np.arange(n) if n <= size else np.sort(np.random.default_rng(0).choice(n, size, False))


def _project(centred: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Overwrites `centred`."""
    scaled = np.multiply(centred, scale, out=centred)
    n, p = scaled.shape
    if p <= _MOST_DIRECTIONS:
        return scaled
    n_grouped = p - p % _MOST_DIRECTIONS
    sketch = scaled[:, :n_grouped].reshape(n, -1, _MOST_DIRECTIONS).sum(axis=1)
    sketch[:, : p - n_grouped] += scaled[:, n_grouped:]
    return sketch


def learn_domain(numbers: Any) -> Domain:
    rows = sampled_rows(*numbers.shape)
    if len(rows) < numbers.shape[0]:
        numbers = take_rows(numbers, rows)
    is_sparse = sparse.issparse(numbers)
    if is_sparse:
        numbers = numbers[: max(30, 8 * _SAMPLED_CELLS // numbers.shape[1])].toarray()
    n, p = numbers.shape
    has_gaps = bool(np.isnan(numbers).any())
    low, high = _ranges(numbers, has_gaps) if p < n else (np.full(p, -np.inf), np.full(p, np.inf))
    complete = numbers[~np.isnan(numbers).any(axis=1)] if has_gaps else numbers
    n = len(complete)
    if n < 3 or p == 0:
        whitener = np.zeros((min(p, _MOST_DIRECTIONS), 0))
        return Domain(low, high, np.zeros(p), np.zeros(p), whitener, 1.0)

    # With few rows per column, the rows that set the scales sit closer to the centre than fresh
    # ones ever will. A third of the rows then shape the cloud, and the others set the limit.
    is_wide = p > _MOST_DIRECTIONS or (3 * p > n >= 9)
    shaping = slice(None, None, 3 if is_wide else 1)
    count = len(complete[shaping])
    centre = complete[shaping].sum(axis=0) / count
    centred = complete - centre
    std = np.sqrt(np.einsum("ij,ij->j", centred[shaping], centred[shaping]) / count)
    if is_sparse and std.any():  # a column with one small entry must not set the limit
        std = np.maximum(std, np.median(std[std > 0]))
    scale = 1 / np.where(std > 1e-13 * np.abs(centre), std, np.inf)
    if p > _MOST_DIRECTIONS:
        scale *= np.random.default_rng(0).choice([-1.0, 1.0], p)
    projected = _project(centred, scale)
    gram = projected[shaping].T @ projected[shaping]
    gram.flat[:: len(gram) + 1] += _RIDGE * count * max(1, p // _MOST_DIRECTIONS)
    whitener = np.linalg.inv(np.linalg.cholesky(gram)).T
    largest = float(squared_norms(projected @ whitener).max())
    if not is_wide:  # the leverage that this row would have had as a new one
        with_mean = min(largest + 1 / n, 1 - 1e-12)
        largest = with_mean / (1 - with_mean) - 1 / n
    return Domain(low, high, centre, scale, whitener, largest * (1 + 1e-9))


def _ranges(numbers: np.ndarray, has_gaps: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each column's range, widened by a quarter, or by more where the training rows call for it.

    Many or heavy-tailed columns often set records. The margin is then the one that all but 1% of
    the training rows would have respected, had each been new.
    """
    ordered, n = numbers.T.copy(), len(numbers)
    ordered.sort()
    if not has_gaps and n > 1:
        ends, inner = ordered[:, [0, -1]], ordered[:, [1, -2]]
    else:
        last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)[:, None]
        ends = np.take_along_axis(ordered, last * [0, 1], 1)
        inner = np.take_along_axis(ordered, np.clip(last * [0, 1] + [1, -1], 0, last), 1)
    with np.errstate(all="ignore"):
        records = (inner - ends) / (ends[:, ::-1] - inner)
    records = np.sort(records[np.isfinite(records)])[::-1]
    low, high = ends.T
    margin = records[n // 100 :].max(initial=_RANGE_MARGIN) * (high - low)
    return low - margin, high + margin
