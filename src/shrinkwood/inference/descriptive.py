"""The figures of a summary table: each column's distribution, in all rows and in each group.

Every array has the figure of all rows first, and then one for each group.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from shrinkwood.design.frames.table import Factor
from shrinkwood.inference.survey_means import Precision, SurveyRows

_QUARTILES = np.array([0, 0.25, 0.5, 0.75, 1])
_MOST_SKEWNESS = 1.0  # Bulmer's (1979) bound for a highly skewed distribution


@dataclass(frozen=True, eq=False)
class GroupedRows:
    """The rows that a summary table describes.

    Attributes:
        codes: each row's position in `labels`. With no label, there is no group.
        n_compared: how many of the first groups are compared. Rows that lack a group are not.
        weights: positive sampling weights.
        survey: their places in a survey's design, if they come from one.
    """

    codes: np.ndarray
    labels: list[str]
    n_compared: int
    weights: np.ndarray | None = None
    survey: SurveyRows | None = None

    def precision(self, values: np.ndarray | Factor) -> Precision | None:
        """In a survey, that of a mean or of each level's share: (1 + groups, estimates)."""
        if (survey := self.survey) is None:
            return None
        by_group = (
            survey.take(rows).precision_of_shares(values.codes[rows], len(values.levels))
            if isinstance(values, Factor)
            else survey.take(rows).precision_of_mean(values[rows])
            for rows in self.members
        )
        return Precision(*map(np.array, zip(*by_group, strict=True)))

    @cached_property
    def members(self) -> list[slice | np.ndarray]:
        return [slice(None), *(np.flatnonzero(self.codes == k) for k in range(len(self.labels)))]

    @property
    def compared(self) -> slice:
        return slice(1, 1 + self.n_compared)

    def totals(self, codes: np.ndarray, count: int, *, weighted: bool = False) -> np.ndarray:
        """The rows, or their weight, with each of `count` codes: (1 + groups, count)."""
        n_groups, weights = len(self.labels), self.weights if weighted else None
        cells = np.bincount(self.codes * count + codes, weights, max(n_groups, 1) * count)
        by_group = cells.reshape(-1, count)
        return np.vstack([by_group.sum(axis=0), by_group[:n_groups]])


class NumberSummary(NamedTuple):
    """`quartiles` run from the minimum to the maximum: (1 + groups, 5)."""

    n_missing: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    quartiles: np.ndarray
    is_skewed: bool


class LevelSummary(NamedTuple):
    """`counts` of rows, and weighted `shares` of those with a value: (1 + groups, levels)."""

    counts: np.ndarray
    shares: np.ndarray


def summarise_number(values: np.ndarray, rows: GroupedRows) -> NumberSummary:
    figures = [
        _distribution(values[members], None if rows.weights is None else rows.weights[members])
        for members in rows.members
    ]
    n_missing, means, variances, skewness, quartiles = map(np.array, zip(*figures, strict=True))
    is_skewed = abs(skewness[0]) > _MOST_SKEWNESS or np.isinf(quartiles[0]).any()
    return NumberSummary(n_missing, means, variances, quartiles, bool(is_skewed))


def _distribution(
    values: np.ndarray, weights: np.ndarray | None
) -> tuple[int, float, float, float, np.ndarray]:
    """The number missing, mean, variance, skewness and quartiles."""
    if weights is None:
        ordered = np.sort(values)
    else:
        order = np.argsort(values)
        ordered, weights = values[order], weights[order]
    n = int(np.searchsorted(ordered, np.nan))
    if n == 0:
        return len(values), np.nan, np.nan, np.nan, np.full(len(_QUARTILES), np.nan)
    ordered, weights = ordered[:n], None if weights is None else weights[:n]
    with np.errstate(all="ignore"):
        # From the median, so that a constant has no variance at all.
        deviations = ordered - ordered[n // 2]
        shift = np.average(deviations, weights=weights)
        deviations -= shift
        terms, total = deviations * deviations, n if weights is None else weights.sum()
        if weights is not None:
            terms *= weights
        second = terms.sum() / total
        skewness = np.einsum("i,i", terms, deviations) / total / second**1.5
        variance, quartiles = second * n / (n - 1), _quartiles(ordered, weights)
    return len(values) - n, ordered[n // 2] + shift, variance, skewness, quartiles


def _quartiles(ordered: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Hyndman and Fan's (1996) type 7, as in R; with weights their type 2, as in Stata."""
    if weights is None:
        places = _QUARTILES * (len(ordered) - 1)
    else:
        totals = np.cumsum(weights)
        bounds = np.multiply.outer([1 - 1e-12, 1 + 1e-12], _QUARTILES * totals[-1])
        places = np.searchsorted(totals, bounds).clip(max=len(ordered) - 1).mean(axis=0)
    low, high = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    return np.where(low == high, low, low + places % 1 * (high - low))


def summarise_levels(factor: Factor, rows: GroupedRows) -> LevelSummary:
    codes, count = factor.codes + 1, len(factor.levels) + 1
    counts = rows.totals(codes, count)
    totals = (counts if rows.weights is None else rows.totals(codes, count, weighted=True))[:, 1:]
    with np.errstate(invalid="ignore"):
        return LevelSummary(counts[:, 1:], totals / totals.sum(axis=1)[:, None])


def standardised_differences(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The second group less the first, over the root of their mean variance (Austin 2009).

    Groups are on the first axis. Of more than two, the largest gap between any two, in size.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps = [
            (means[b] - means[a]) / np.sqrt((variances[a] + variances[b]) / 2)
            for a, b in combinations(range(len(means)), 2)
        ]
    return np.asarray(gaps[0] if len(gaps) == 1 else np.fmax.reduce(np.abs(gaps)))
