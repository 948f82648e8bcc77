"""A share of held-out rows, with Wilson's interval."""

from typing import NamedTuple

import numpy as np

from shrinkwood.evaluation.metrics.scorer import RowScorer, Scorer
from shrinkwood.inference.wald import critical_value


class Rate(NamedTuple):
    """`n` is the number of independent, equal rows that would be as precise."""

    value: float
    n: float

    def bounds(self, level: float) -> tuple[float, float]:
        if not self.n:
            return np.nan, np.nan
        pull = critical_value(level) ** 2 / self.n
        margin = np.sqrt(pull * self.value * (1 - self.value) + pull**2 / 4)
        low, high = (self.value + pull / 2 + np.array([-margin, margin])) / (1 + pull)
        return float(np.clip(low, 0, self.value)), float(np.clip(high, self.value, 1))


def rows_of(scorer: Scorer, among: np.ndarray) -> RowScorer:
    return RowScorer(scorer.sample, scorer.rows[among], scorer.fold[among])


def rate_of(scorer: Scorer, hits: np.ndarray, among: np.ndarray) -> Rate:
    """Repeats count once, uneven weights count for less, and so do rows that go together."""
    if not scorer.weights[among].sum():
        return Rate(np.nan, 0.0)
    own = rows_of(scorer, among)
    value, n = float(np.average(hits[among], weights=own.weights)), own.effective_rows()
    if len(own.units) > 1:
        error = own.mean(hits[among]).error
        n_units = min(unit.max() + 1 for unit in own.units)
        n = min(n, value * (1 - value) / error**2 if 0 < value < 1 and error > 0 else n_units)
    return Rate(value, n)
