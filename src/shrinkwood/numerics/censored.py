"""What censored times say without a model: Kaplan and Meier's curve, and the concordance."""

from typing import NamedTuple

import numpy as np

from shrinkwood.numerics import risk_kernels
from shrinkwood.numerics.risk_sets import THREADS_FROM, time_ranks
from shrinkwood.runtime.parallel.threads import thread_map


class KaplanMeierCurve(NamedTuple):
    """One entry per distinct time, of an event or of censoring."""

    times: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    censored: np.ndarray
    survival: np.ndarray

    def at(self, times: np.ndarray, *, before: bool = False) -> np.ndarray:
        """The survival at these times, or just `before` them."""
        passed = np.searchsorted(self.times, times, side="left" if before else "right")
        return np.r_[1.0, self.survival][passed]

    def log_variance(self) -> np.ndarray:
        """Greenwood's variance of the log of `survival`; infinite once that is 0."""
        with np.errstate(divide="ignore"):
            return np.cumsum(self.events / (self.at_risk * (self.at_risk - self.events)))

    def of_censoring(self) -> "KaplanMeierCurve":
        """The chance of being still followed. At a tie, events come before censoring."""
        left = self.at_risk - self.events
        return _curve(self.times, left, self.censored, self.events)


def product_limit(
    time: np.ndarray, event: np.ndarray, weights: np.ndarray | None = None
) -> KaplanMeierCurve:
    times, rank = time_ranks(time)
    weights = np.ones(len(time)) if weights is None else weights
    events, censored = (np.bincount(rank, weights * indicator) for indicator in (event, ~event))
    return _curve(times, np.cumsum((events + censored)[::-1])[::-1], events, censored)


def _curve(
    times: np.ndarray, at_risk: np.ndarray, events: np.ndarray, others: np.ndarray
) -> KaplanMeierCurve:
    hazard = np.divide(events, at_risk, out=np.zeros(len(times)), where=at_risk > 0)
    return KaplanMeierCurve(times, at_risk, events, others, np.cumprod(np.maximum(1 - hazard, 0.0)))


class Concordance(NamedTuple):
    """Harrell's C, and each row's weighted influence on it. NaN if no pair can be ordered."""

    value: float
    influence: np.ndarray

    @property
    def std_error(self) -> float:
        return float(np.linalg.norm(self.influence))


def concordance(
    time: np.ndarray,
    event: np.ndarray,
    risk: np.ndarray,
    weights: np.ndarray | None = None,
    stratum: np.ndarray | None = None,
    n_jobs: int | None = 1,
) -> Concordance:
    """Of the pairs of one stratum whose order is known, the share where the riskier fails first.

    Tied risks count for a half. It takes n log n steps.
    """
    n = len(time)
    stratum = np.zeros(n, np.int64) if stratum is None else stratum.astype(np.int64)
    key = 2 * (stratum * n + time_ranks(time)[1]) + ~event  # censoring outlasts a tied event
    order = np.argsort(key)
    # A matrix product may round the scores of identical rows differently.
    levels, rank = np.unique(risk[order].round(10), return_inverse=True)
    sorted_weights = np.ones(n) if weights is None else weights[order].astype(float)
    key, stratum, event = key[order], stratum[order], event[order]

    def sweep(step: int) -> np.ndarray:
        pair_weights, counted = (
            np.empty((3, n)),
            sorted_weights * event if step > 0 else sorted_weights,
        )
        arrays = (values[::step].copy() for values in (key, stratum, rank, counted))
        risk_kernels.ranked_before(*arrays, np.zeros((2, len(levels))), pair_weights)
        return pair_weights[:, ::step]

    earlier, later = thread_map(sweep, [1, -1], n_jobs=n_jobs if n > THREADS_FROM else 1)
    later *= event
    pairs = earlier[2] + later[2]
    concordant = earlier[2] - earlier[0] - earlier[1] / 2 + later[0] + later[1] / 2
    if not (total := sorted_weights @ pairs):
        return Concordance(np.nan, np.full(n, np.nan))
    value, influence = float(sorted_weights @ concordant / total), np.empty(n)
    influence[order] = sorted_weights * (concordant - value * pairs) / (total / 2)
    return Concordance(value, influence)
