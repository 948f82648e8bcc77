"""Sums over risk sets that rows enter late, in which nothing cancels.

A row is at risk over a span of sets. Cut the sets into blocks of 2, 4, 8... : the span crosses the
middle of exactly one block that holds it, whose size is its level. It is then the end of that
block's first half and the start of its second, and both are running sums (a disjoint sparse table).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shrinkwood.numerics import risk_kernels as kernels


@dataclass(frozen=True, eq=False)
class Spans:
    """Each row is in the sets from `first` to `last`, of which there are `n_sets`.

    `order` lists the rows that are in any set, by level; those of a level begin at `starts[level]`.
    """

    first: np.ndarray
    last: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    n_sets: int

    @classmethod
    def of(cls, first: np.ndarray, last: np.ndarray, n_sets: int) -> Self:
        """A row that is in no set has a `last` of `n_sets`."""
        rows = np.flatnonzero(last < n_sets)
        levels = np.frexp(first[rows] ^ last[rows])[1].astype(np.uint8)
        starts = np.r_[0, np.bincount(levels).cumsum()]
        return cls(first, last, rows[np.argsort(levels, kind="stable")], starts, n_sets)

    def by_set(self, risk: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The sum of `risk` times `columns` over each set, and then a spare row of zeros."""
        work, out = np.zeros((2, self.n_sets + 1, columns.shape[1]))
        kernels.add_over_spans(*self._arrays, risk, columns, np.zeros(len(out), bool), work, out)
        return out

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum over its sets of `values`, which have a row per set."""
        columns = np.ascontiguousarray(values).reshape(len(values), -1)
        out = np.zeros((len(self.first), columns.shape[1]))
        kernels.sum_over_spans(*self._arrays, columns, np.empty_like(columns), out)
        return out.reshape(-1, *values.shape[1:])

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.first, self.last, self.order, self.starts

    def components(self) -> np.ndarray:
        """A code for each row, which it shares with those that a chain of sets links it to."""
        entering, leaving = (
            np.bincount(ends[self.order], minlength=self.n_sets) for ends in (self.first, self.last)
        )
        return np.r_[0, np.cumsum(np.cumsum(entering - leaving) == 0)][self.last]
