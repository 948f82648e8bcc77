"""The rows' levels in several factors, and the rows that those levels fit whatever their value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwood.linear.fixed_effects import kernels

UNWEIGHTED = np.empty(0)


@dataclass(frozen=True, eq=False)
class Factors:
    """`codes` is factors by rows. Levels are numbered across them, factor f from `starts[f]`."""

    codes: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, codes: Sequence[np.ndarray], sizes: Sequence[int]) -> "Factors":
        starts = np.cumsum([0, *sizes])
        stacked = np.empty((len(codes), len(codes[0])), np.uint32)
        for shifted, factor_codes, start in zip(stacked, codes, starts.tolist(), strict=False):
            np.add(factor_codes, start, out=shifted, casting="unsafe")
        return cls(stacked, starts)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def n_levels(self) -> int:
        return int(self.starts[-1])

    def span(self, factor: int) -> slice:
        return slice(self.starts[factor], self.starts[factor + 1])

    def take(self, rows: np.ndarray) -> "Factors":
        return Factors(self.codes.take(rows, axis=1), self.starts)

    def sums(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        sums = np.zeros(self.n_levels)
        weights = UNWEIGHTED if weights is None else weights
        kernels.add_by_level(self.codes, values, weights, sums)
        return sums

    def added(self, effects: np.ndarray) -> np.ndarray:
        """Each row's sum of the effects of its levels."""
        return sum(effects.take(codes, axis=0) for codes in self.codes)  # type: ignore[return-value]

    @cached_property
    def rows_by_level(self) -> np.ndarray:
        return self.sums(np.ones(self.codes.shape[1]))

    @cached_property
    def sizes(self) -> np.ndarray:
        """By factor, the levels that have rows."""
        return np.add.reduceat(self.rows_by_level > 0, self.starts[:-1])

    def is_nested(self, factor: int, outer: np.ndarray) -> bool:
        """Whether each of the factor's levels has a single code in `outer`."""
        return kernels.is_nested(self.codes[factor], outer, np.full(self.n_levels, -1))

    def connected_sets(self, first: int, second: int) -> np.ndarray:
        """A label by level, shared by those that rows link through these two factors."""
        roots = np.arange(self.n_levels, dtype=np.uint32)
        kernels.link_levels(self.codes[first], self.codes[second], roots)
        return roots


class Screening(NamedTuple):
    """`kept` lists the rows that inform the slopes; None if all do.

    `singletons` lists the others that were alone in a level, in batches as they were found, each
    with that factor. `all_zero` marks the levels whose effect is infinite.
    """

    kept: np.ndarray | None
    singletons: list[tuple[int, np.ndarray]]
    all_zero: np.ndarray


def screened(factors: Factors, counts: np.ndarray | None, is_zero: np.ndarray | None) -> Screening:
    """Leave out the levels whose rows are all `is_zero`, then singletons until none is left."""
    all_zero, singletons = np.zeros(factors.n_levels, bool), []
    rows_left = factors.rows_by_level
    if is_zero is not None:
        all_zero = (rows_left > 0) & (factors.sums(is_zero.astype(np.float64)) == rows_left)
    if not (all_zero.any() or (rows_left == 1).any()):
        return Screening(None, [], all_zero)

    is_kept = ~all_zero[factors.codes].any(axis=0)
    rows_left = factors.sums(is_kept.astype(np.float64))
    # Where a level has one row left, the sum of its rows' positions is that row's.
    positions = factors.sums(np.arange(len(is_kept), dtype=np.float64) * is_kept)
    singleton_levels = np.flatnonzero(rows_left == 1)
    while len(singleton_levels):
        touched = []
        for factor in range(len(factors)):
            span = factors.span(factor)
            in_factor = singleton_levels[
                (singleton_levels >= span.start) & (singleton_levels < span.stop)
            ]
            rows = positions[in_factor[rows_left[in_factor] == 1]].astype(np.intp)
            rows = rows if counts is None else rows[counts[rows] <= 1]
            if len(rows):
                singletons.append((factor, rows))
                is_kept[rows] = False
                levels = factors.codes[:, rows].ravel()
                np.subtract.at(rows_left, levels, 1.0)
                np.subtract.at(positions, levels, np.tile(rows, len(factors)))
                touched.append(levels)
        singleton_levels = np.unique(np.concatenate(touched)) if touched else singleton_levels[:0]
    kept = np.flatnonzero(is_kept).astype(np.int32)
    if is_zero is not None and singletons and len(kept):
        # A level may owe its only counts to singletons.
        later = screened(
            factors.take(kept), None if counts is None else counts[kept], is_zero[kept]
        )
        singletons += [(factor, kept[rows]) for factor, rows in later.singletons]
        kept, all_zero = kept if later.kept is None else kept[later.kept], all_zero | later.all_zero
    return Screening(kept, singletons, all_zero)
