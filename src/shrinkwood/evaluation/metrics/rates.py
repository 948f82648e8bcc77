"""A share of held-out rows, with Wilson's interval, and the bins in which shares are taken."""

from typing import NamedTuple

import numpy as np

from shrinkwood.evaluation.metrics.scorer import RowScorer, Scorer
from shrinkwood.inference.wald import critical_value


class Rate(NamedTuple):
    """`n` is the number of independent, equal rows that would be as precise."""

    value: float
    n: float

    @property
    def std_error(self) -> float:
        """For under five rows on either side, Agresti and Coull's (1998), which is never 0."""
        value, n = self
        if n * min(value, 1 - value) < 5:
            value, n = (n * value + 2) / (n + 4), n + 4
        return float(np.sqrt(value * (1 - value) / n)) if self.n else np.nan

    def bounds(self, level: float) -> tuple[float, float]:
        if not self.n:
            return np.nan, np.nan
        z2_over_n = critical_value(level) ** 2 / self.n
        margin = np.sqrt(z2_over_n * self.value * (1 - self.value) + z2_over_n**2 / 4)
        low, high = (self.value + z2_over_n / 2 + np.array([-margin, margin])) / (1 + z2_over_n)
        return float(np.clip(low, 0, self.value)), float(np.clip(high, self.value, 1))


def equal_bins(probability: np.ndarray, count: int) -> np.ndarray:
    """Bins of nearly equal size, numbered from the lowest probability. Ties share a bin."""
    edges = np.quantile(probability, np.arange(1, count) / count)
    return np.unique(np.searchsorted(edges, probability), return_inverse=True)[1]


def rows_of(scorer: Scorer, among: np.ndarray) -> RowScorer:
    return RowScorer(scorer.sample, scorer.rows[among], scorer.fold[among])


def rate_of(scorer: Scorer, hits: np.ndarray, among: np.ndarray) -> Rate:
    """Repeats count once, uneven weights count for less, and so do rows that go together."""
    if not scorer.weights[among].sum():
        return Rate(np.nan, 0.0)
    subset = rows_of(scorer, among)
    value, n = float(np.average(hits[among], weights=subset.weights)), subset.effective_rows()
    if len(subset.units) > 1:
        std_error = subset.mean(hits[among]).std_error
        n_units = min(unit.max() + 1 for unit in subset.units)
        # Solve p(1 − p)/n = std_error² for n. Where p is 0 or 1, each unit counts as one row.
        varies = 0 < value < 1 and std_error > 0
        n = min(n, value * (1 - value) / std_error**2 if varies else n_units)
    return Rate(value, n)
