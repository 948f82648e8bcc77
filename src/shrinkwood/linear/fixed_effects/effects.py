"""What a model keeps of its fixed effects, to predict with them and to list them."""

from collections.abc import Sequence
from itertools import combinations
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.families import Family
from shrinkwood.linear.fixed_effects.factors import Factors
from shrinkwood.linear.fixed_effects.within import Within, factors_of
from shrinkwood.linear.rows import dense
from shrinkwood.runtime.records import saved

_ZERO_MEAN = 1e-16


@saved("FixedEffects")
class FixedEffects(NamedTuple):
    """Arrays run over the levels of all the factors, of which f starts at `starts[f]`.

    `information` is 0 for a level whose rows were all set aside. `slopes` has a row per column of
    the design, with that column's effects. `sets` has a row per pair of factors, with the
    label of each level's connected set, or -1 where the level goes with any other.
    """

    starts: np.ndarray
    values: Annotated[np.ndarray, "levels"]
    information: Annotated[np.ndarray, "levels"]
    slopes: Annotated[np.ndarray, "columns, levels"]
    sets: Annotated[np.ndarray, "pairs, levels"]

    @classmethod
    def of(
        cls,
        within: Within,
        family: Family,
        coefficients: np.ndarray,
        values: np.ndarray,
        information: np.ndarray | None,
    ) -> "FixedEffects":
        """The levels set aside get what their dummies would: an exact fit, or a mean of zero."""
        assert within.factors is not None
        factors, all_rows, screening = (
            factors_of(within.all_rows),
            within.all_rows,
            within.screening,
        )
        used = within.factors
        totals = used.rows_by_level if information is None else used.sums(information)
        effects = np.vstack([within.slopes, values]) * (totals > 0)
        is_free = screening.all_zero | (factors.rows_by_level == 0)
        for f in range(len(factors)):  # a level that a fold lacks is an average one
            of_factor, weights = effects[:, factors.span(f)], totals[factors.span(f)]
            of_factor[:, is_free[factors.span(f)]] = (of_factor @ weights / weights.sum())[:, None]
        if screening.singletons:
            rows = np.concatenate([rows for _, rows in screening.singletons])
            targets = _exact_fits(all_rows.take(rows), family, coefficients)
            stop = len(rows)
            for f, batch in reversed(screening.singletons):
                alone, fitted = factors.take(batch), targets[stop - len(batch) : stop]
                effects[:, alone.codes[f]] += (fitted - sum(effects[:, c].T for c in alone.codes)).T
                stop -= len(batch)
        if screening.all_zero.any():
            effects[-1, screening.all_zero] += family.link.function(np.array(_ZERO_MEAN))
            factors = factors.take(np.flatnonzero(~screening.all_zero[factors.codes].any(axis=0)))
        sets = np.empty((len(_pairs(factors)), factors.n_levels), np.int32)
        for labels, pair in zip(sets, _pairs(factors), strict=True):
            labels[:] = factors.connected_sets(*pair)
        sets[:, is_free] = -1
        return cls(factors.starts, effects[-1].copy(), totals, effects[:-1].copy(), sets)

    def unlinked(self, sample: Sample) -> np.ndarray:
        """The rows whose levels no chain of training rows joins, so that their sum is arbitrary."""
        factors, is_unlinked = factors_of(sample), np.zeros(sample.n, bool)
        for labels, pair in zip(self.sets, _pairs(factors), strict=True):
            first, second = labels[factors.codes[list(pair)]]
            is_unlinked |= (first != second) & (first >= 0) & (second >= 0)
        return is_unlinked

    def set_aside(self, sample: Sample) -> np.ndarray:
        """The rows with a level that informed nothing, or with levels that are not linked."""
        is_idle = (self.information == 0)[factors_of(sample).codes].any(axis=0)
        return is_idle | self.unlinked(sample)

    def added(self, sample: Sample) -> np.ndarray:
        """Each row's sum of effects."""
        return factors_of(sample).added(self.values)

    def explained(self, sample: Sample) -> np.ndarray:
        """The part of the design matrix that the effects account for."""
        return sum(self.slopes[:, codes].T for codes in factors_of(sample).codes)  # type: ignore[return-value]

    @property
    def total_information(self) -> float:
        return float(self.information[: self.starts[1]].sum())

    def variance(self, sample: Sample) -> np.ndarray:
        """That of `added` at a dispersion of 1: exact for one factor, or for a balanced panel."""
        least = self.information[self.information > 0].min()
        summed = factors_of(sample).added(1 / np.maximum(self.information, least))
        return summed - (len(self.starts) - 2) / self.total_information

    def listed(self, design: Design) -> dict[str, pd.Series]:
        """In each connected set, the first level of every factor but the first is 0."""
        by_factor = []
        for f, factor in enumerate(design.absorbed):
            levels = np.arange(self.starts[f], self.starts[f + 1])
            by_factor.append(
                pd.Series(levels, factor.index())[self.information[levels] > 0].sort_index()
            )
        values, first = self.values.copy(), by_factor[0].to_numpy()
        for labels, positions in zip(self.sets, by_factor[1:], strict=False):
            factor_levels, shift = positions.to_numpy(), np.zeros(len(values))
            present, earliest = np.unique(labels[factor_levels], return_index=True)
            shift[present] = values[factor_levels[earliest]]
            values[factor_levels] -= shift[labels[factor_levels]]
            values[first] += shift[labels[first]]
        return {
            factor.name: pd.Series(values[positions], positions.index, name="effect")
            for factor, positions in zip(design.absorbed, by_factor, strict=True)
        }

    def check(self) -> None:
        n_factors = len(self.starts) - 1
        if self.sets.shape != (n_factors * (n_factors - 1) // 2, self.starts[-1]):
            raise ValueError("the fixed effects do not match their levels")


def _pairs(factors: Factors) -> Sequence[tuple[int, int]]:
    return list(combinations(range(len(factors)), 2))


def _exact_fits(rows: Sample, family: Family, coefficients: np.ndarray) -> np.ndarray:
    """By row: its columns, then the sum of effects that gives its response."""
    matrix = dense(rows)
    eta = family.link.function(np.maximum(rows.y, _ZERO_MEAN) if rows.task == "count" else rows.y)
    eta = eta if rows.offset is None else eta - rows.offset
    return np.column_stack([matrix, eta - matrix @ coefficients])
