"""The shallow tree whose treated leaves hold the greatest total gain (Athey and Wager 2021).

A greedy tree misses a rule whose first question pays only through its second, so every tree is
tried. Plain arrays only.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from shrinkwood.causal.policy_kernel import value_of_sides

MOST_DEPTH = 3
_MOST_BINS = {1: 4096, 2: 256, 3: 16}  # by depth
_MOST_ORDERINGS = {1: None, 2: 60, 3: 20}
_FEW_LEVELS = 5  # up to which every set of levels is tried
_TIE = 1e-12  # of the total absolute gain


@dataclass(frozen=True)
class Question:
    """Whether a column is at most `threshold`, or among `levels`. `if_missing` answers for NaN."""

    column: int
    if_missing: bool
    threshold: float = np.inf
    margin: float = 0.0  # to the nearest training value
    levels: frozenset[int] | None = None

    def answers(self, features: np.ndarray) -> np.ndarray:
        x = features[:, self.column]
        if_observed = x <= self.threshold if self.levels is None else np.isin(x, list(self.levels))
        return np.where(np.isnan(x), self.if_missing, if_observed)


class RuleNode(NamedTuple):
    question: Question
    yes: "Rule"
    no: "Rule"


Rule = RuleNode | bool


class _Ordering(NamedTuple):
    """A column's rows in ordered bins. Missing values have the first bin, the last, or none."""

    column: int
    codes: np.ndarray
    ranks: np.ndarray | None = None  # of a factor: each level's bin, then that of missing values


def decide(rule: Rule, features: np.ndarray) -> np.ndarray:
    if not isinstance(rule, RuleNode):
        return np.full(len(features), rule)
    yes, no = decide(rule.yes, features), decide(rule.no, features)
    return np.where(rule.question.answers(features), yes, no)


def best_rule(
    features: np.ndarray,
    n_levels: Sequence[int],
    gains: np.ndarray,
    sizes: np.ndarray,
    depth: int,
    least: float,
) -> Rule:
    """`n_levels` is 0 for a column of numbers. Each leaf's `sizes` add up to `least` or more."""
    orderings = [
        ordering
        for j, x in enumerate(features.T)
        for ordering in (
            _of_levels(j, x, n_levels[j], gains, sizes)
            if n_levels[j]
            else _of_numbers(j, x, _MOST_BINS[depth])
        )
        if np.ptp(ordering.codes)
    ]
    if not orderings:
        return bool(gains.sum() > 0)
    orderings = _most_promising(orderings, gains, sizes, _MOST_ORDERINGS[depth])
    search = _Search(features, orderings, gains, sizes, least)
    return search.rule(np.arange(len(gains)), depth)


def _of_numbers(column: int, x: np.ndarray, most: int) -> Iterator[_Ordering]:
    is_missing = np.isnan(x)
    edges = np.unique(x[~is_missing])
    if len(edges) > most:
        shares = np.arange(1, most + 1) / most
        edges = np.unique(np.quantile(x[~is_missing], shares, method="inverted_cdf"))
    codes = np.searchsorted(edges, x)
    yield _Ordering(column, codes)
    if is_missing.any():
        yield _Ordering(column, np.where(is_missing, 0, codes + 1))


def _of_levels(
    column: int, x: np.ndarray, count: int, gains: np.ndarray, sizes: np.ndarray
) -> Iterator[_Ordering]:
    """Every way to part a few levels; many levels are sorted by their mean gain."""
    codes = np.nan_to_num(x, nan=count).astype(np.intp)
    present = np.unique(codes)
    if len(present) <= _FEW_LEVELS:
        sets = (s for k in range(1, len(present)) for s in combinations(present[1:], k))
        level_ranks = [np.isin(np.arange(count + 1), chosen).astype(np.intp) for chosen in sets]
    else:
        means = np.bincount(codes, gains)[present] / np.bincount(codes, sizes)[present]
        bins = np.arange(len(present)) * min(len(present), _MOST_BINS[2]) // len(present)
        level_ranks = [np.zeros(count + 1, np.intp)]
        level_ranks[0][present[np.argsort(means, kind="stable")]] = bins
    for ranks in level_ranks:
        yield _Ordering(column, ranks[codes], ranks=ranks)


def _most_promising(
    orderings: list[_Ordering], gains: np.ndarray, sizes: np.ndarray, most: int | None
) -> list[_Ordering]:
    """Of too many, those along which the centred gains' running sum ranges widest."""
    if most is None or len(orderings) <= most:
        return orderings
    centred = gains - sizes * gains.sum() / sizes.sum()
    cusum_ranges = np.array([np.ptp(np.bincount(o.codes, centred).cumsum()) for o in orderings])
    return [orderings[j] for j in np.sort(np.argsort(-cusum_ranges, kind="stable")[:most])]


class _Search:
    def __init__(
        self,
        features: np.ndarray,
        orderings: list[_Ordering],
        gains: np.ndarray,
        sizes: np.ndarray,
        least: float,
    ) -> None:
        self.features, self.orderings, self.least = features, orderings, float(least)
        self.gains, self.sizes = gains.astype(np.float64), sizes.astype(np.float64)
        self.codes = np.array([ordering.codes for ordering in orderings], np.uint16)
        self.n_bins = self.codes.max(axis=1).astype(np.intp) + 1
        self.tie = _TIE * np.abs(gains).sum()

    def rule(self, rows: np.ndarray, depth: int) -> Rule:
        """Of rules that are worth as much, the shallowest."""
        value, chosen = max(self.gains[rows].sum(), 0.0), None
        for tried in range(1, depth + 1):
            best, j, cut = self._best_root(rows, tried)
            if best > value + self.tie:
                value, chosen = best, (tried, j, cut)
        if chosen is None:
            return bool(value > 0)
        depth, j, cut = chosen
        is_low = self.codes[j, rows] <= cut
        sides = self.rule(rows[is_low], depth - 1), self.rule(rows[~is_low], depth - 1)
        return RuleNode(self._question(self.orderings[j], cut, rows, is_low), *sides)

    def _best_root(self, rows: np.ndarray, depth: int) -> tuple[float, int, int]:
        """The value of the best tree over these rows, and its first ordering and cut."""
        codes, gains, sizes = self.codes.take(rows, axis=1), self.gains[rows], self.sizes[rows]
        best = (max(gains.sum(), 0.0), 0, 0)
        for j, first in enumerate(codes):
            n_cuts = int(self.n_bins[j]) - 1
            bin_sizes = np.bincount(first, sizes, n_cuts + 1)[:-1]
            below = bin_sizes.cumsum()
            cuts = np.flatnonzero(
                (bin_sizes > 0) & (np.minimum(below, sizes.sum() - below) >= self.least)
            )
            if not len(cuts):
                continue
            if depth == 1:
                low = np.bincount(first, gains, n_cuts + 1).cumsum()[cuts]
                value = np.maximum(low, 0) + np.maximum(gains.sum() - low, 0)
            elif depth == 2:
                sides = value_of_sides(first, n_cuts, codes, self.n_bins, gains, sizes, self.least)
                value = sides.sum(axis=0)[cuts]
            else:
                parts = [(rows[first <= cut], rows[first > cut]) for cut in cuts]
                value = np.array([sum(self._best_root(s, depth - 1)[0] for s in p) for p in parts])
            if value.max() > best[0] + self.tie:
                best = (float(value.max()), j, int(cuts[value.argmax()]))
        return best

    def _question(
        self, ordering: _Ordering, cut: int, rows: np.ndarray, is_low: np.ndarray
    ) -> Question:
        """Values that these rows lack follow the majority."""
        x, usual = self.features[rows, ordering.column], bool(is_low.mean() >= 0.5)
        is_missing = np.isnan(x)
        if_missing = bool(is_low[is_missing][0]) if is_missing.any() else usual
        if ordering.ranks is not None:
            levels = np.arange(len(ordering.ranks) - 1)
            is_chosen = np.where(np.isin(levels, x), ordering.ranks[:-1] <= cut, usual)
            return Question(
                ordering.column, if_missing, levels=frozenset(levels[is_chosen].tolist())
            )
        low, high = x[is_low & ~is_missing], x[~is_low & ~is_missing]
        if not (len(low) and len(high)):
            return Question(ordering.column, if_missing, np.inf if len(low) else -np.inf)
        margin = float(high.min() - low.max()) / 2
        return Question(ordering.column, if_missing, float(low.max()) + margin, margin)
