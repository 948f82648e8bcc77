"""What censored times say without a model: curves of survival and of risk, and the concordance."""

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

    def incidence(self, of_cause: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Aalen and Johansen's risk of a cause that has these of the `events`, and its variance.

        That is the delta method's, which is Greenwood's if there is no other cause.
        """
        n, before = np.maximum(self.at_risk, 1e-300), np.r_[1.0, self.survival[:-1]]
        rises, left = before * of_cause / n, self.at_risk - self.events
        risk = np.cumsum(rises)
        greenwood = np.divide(self.events / n, left, out=np.zeros(len(n)), where=left > 1e-12 * n)
        # The sum over earlier times j of (risk - riskⱼ)² gⱼ - 2 (risk - riskⱼ) risesⱼ / nⱼ + vⱼ.
        variance = (
            risk**2 * np.cumsum(greenwood)
            - 2 * risk * np.cumsum(risk * greenwood + rises / n)
            + np.cumsum(risk**2 * greenwood + rises * (2 * risk + before - rises) / n)
        )
        return risk, np.where(risk < 1 - 1e-12, np.maximum(variance, 0.0), 0.0)

    def restricted_mean(self, horizon: float) -> tuple[float, float]:
        """The area under the curve up to the horizon, and its variance."""
        areas = (
            np.diff(np.minimum(np.r_[0.0, self.times, horizon], horizon))
            * np.r_[1.0, self.survival]
        )
        later = np.cumsum(areas[::-1])[::-1][1:]
        with np.errstate(all="ignore"):
            terms = later**2 * self.events / (self.at_risk * (self.at_risk - self.events))
        return float(areas.sum()), float(terms[later > 0].sum())

    def of_censoring(self) -> "KaplanMeierCurve":
        """The chance of being still followed. At a tie, events come before censoring."""
        left = self.at_risk - self.events
        return curve_of_counts(self.times, left, self.censored, self.events)


def product_limit(
    time: np.ndarray,
    event: np.ndarray,
    weights: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> KaplanMeierCurve:
    times, rank = time_ranks(time)
    weights = np.ones(len(time)) if weights is None else weights
    events, censored = (np.bincount(rank, weights * indicator) for indicator in (event, ~event))
    leaving = events + censored
    if start is not None:  # seen from the end, a row leaves again at its start
        entering = np.bincount(np.searchsorted(times, start, side="right"), weights, len(times) + 1)
        leaving -= entering[1:]
    return curve_of_counts(times, np.cumsum(leaving[::-1])[::-1], events, censored)


def count_at(curve: KaplanMeierCurve, time: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight of the rows that end at each time of a curve of theirs."""
    return np.bincount(np.searchsorted(curve.times, time), weights, len(curve.times))


def curve_of_counts(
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
    start: np.ndarray | None = None,
) -> Concordance:
    """Of the pairs of one stratum whose order is known, the share where the riskier fails first.

    Tied risks count for a half. It takes n log n steps.
    """
    rows, signs = np.arange(len(time)), np.ones(len(time))
    if start is not None:
        # A copy of negative weight, censored at the start, cancels the pairs before it.
        late = np.flatnonzero(start >= time.min())
        rows, signs = np.r_[rows, late], np.r_[signs, -signs[late]]
        time, event = np.r_[time, start[late]], np.r_[event, np.zeros(len(late), bool)]
    n = len(time)
    stratum = np.zeros(n, np.int64) if stratum is None else stratum[rows].astype(np.int64)
    key = 2 * (stratum * n + time_ranks(time)[1]) + ~event  # censoring outlasts a tied event
    order = np.argsort(key)
    # A matrix product may round the scores of identical rows differently.
    levels, rank = np.unique(risk.round(10), return_inverse=True)
    key, stratum, event, rows = key[order], stratum[order], event[order], rows[order]
    rank, sorted_weights = rank[rows], signs[order] * (1.0 if weights is None else weights[rows])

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
    value = float(sorted_weights @ concordant / total)
    influence = np.bincount(rows, sorted_weights * (concordant - value * pairs) / (total / 2))
    return Concordance(value, influence)
