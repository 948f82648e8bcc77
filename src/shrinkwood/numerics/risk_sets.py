"""Who is still at risk at each event, and the sums of Cox's partial likelihood over them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any, Self

import numpy as np

from shrinkwood.numerics import risk_kernels as kernels
from shrinkwood.numerics.risk_spans import Spans
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map
from shrinkwood.runtime.records import saved

_MOST_CANCELLED, _LEAST_LEFT, _NO_RISK = 1e-4, 1e-6, 1e-200
_WIDEST = 300.0  # how far from one common scale a log hazard may lie
THREADS_FROM = 20_000  # rows


def time_ranks(time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times, and each row's among them. `Surv` has tied those that nearly agree."""
    return np.unique(time, return_inverse=True)


@dataclass(frozen=True, eq=False)
class RiskSets:
    """One set for each time of an event in each stratum. The rows keep their order.

    Attributes:
        times, strata: of each set, sorted by stratum and then by time.
        slot: for each row, the last set that holds it; `len(times)` if none does.
        joined: whether the next set is of the same stratum, with a last entry for that spare slot.
        spans: where rows enter late, the sets of each.
    """

    times: np.ndarray
    strata: np.ndarray
    joined: np.ndarray
    slot: np.ndarray
    event: np.ndarray
    seen_strata: np.ndarray
    last_time: float
    spans: Spans | None = None

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray, stratum: np.ndarray | None = None) -> Self:
        """The only step that sorts: keep the result for every `eta` and every weighting."""
        distinct, rank = time_ranks(time)
        cells, event = np.arange(len(distinct)), np.array(event, bool)
        if stratum is not None:
            cells, rank = np.unique(stratum * len(distinct) + rank, return_inverse=True)
        cell_strata, cell_times = np.divmod(cells, len(distinct))
        has_event = np.bincount(rank[event], minlength=len(cells)) > 0
        strata, last = cell_strata[has_event], np.cumsum(has_event) - 1
        last[np.r_[strata, -1][last] != cell_strata] = len(strata)
        joined = np.diff(np.r_[strata, -1, -2]) == 0
        times, seen = distinct[cell_times[has_event]], np.flatnonzero(np.bincount(cell_strata))
        return cls(times, strata, joined, last[rank], event, seen, float(time.max()))

    def entered_after(self, start: np.ndarray, stratum: np.ndarray | None) -> Self:
        """With each row only in the sets that come after its `start`."""
        distinct, rank = time_ranks(self.times)
        first, size = np.searchsorted(distinct, start, side="right"), len(distinct) + 1
        if stratum is not None:
            first = np.searchsorted(self.strata * size + rank, stratum * size + first)
        slot = np.where(first <= self.slot, self.slot, len(self.times))
        return replace(self, slot=slot, spans=Spans.of(first, slot, len(self.times)))

    def _shifts(self, eta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What each set measures risks against, so that nothing overflows or vanishes.

        That is its largest `eta`, unless rows enter late: all the sets then share one scale.
        """
        if self.spans is not None:
            return np.full(len(self.joined), np.median(eta[self.event]))
        shift = np.full(len(self.joined), -np.inf)
        kernels.largest_at_risk(self.slot, eta, weights, self.joined, shift)
        return np.maximum(shift, eta.min())

    def at(
        self,
        eta: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        efron: bool = True,
        counts: np.ndarray | None = None,
    ) -> "RiskSetSums":
        """The sums at these log hazards, with Efron's rule for ties or else Breslow's.

        A row of weight 0 is left out. `counts`, already part of `weights`, says how many tied
        events a repeated row stands for.
        """
        weights = np.ones(len(eta)) if weights is None else np.array(weights, float)
        eta, size = np.array(eta, float), len(self.joined)
        shift = self._shifts(eta, weights)
        decay = np.exp(np.minimum(np.diff(shift, append=0.0), 0.0)) * self.joined
        relative = eta - shift[self.slot]
        if self.spans is None:
            relative = np.minimum(relative, 100.0)  # only a row left out is above 0
        else:
            relative = np.clip(relative, -_WIDEST, _WIDEST)
        risk = np.exp(relative)

        slots, dying = self.slot[self.event], weights[self.event]
        deaths = np.bincount(slots, dying, size).astype(float)
        steps = (deaths > 0).astype(np.int64)
        if efron:
            tied = dying > 0 if counts is None else (dying > 0) * np.ceil(counts[self.event])
            steps = np.bincount(slots, tied, size).astype(np.int64)
        at_risk, failing = _set_sums(self, decay, weights * risk, np.ones((len(eta), 1)))
        sums = np.zeros((6, size))
        kernels.tied_sums(at_risk[:, 0], failing[:, 0], deaths, steps, sums)
        loglik = float(dying @ relative[self.event] - sums[0].sum())
        return RiskSetSums(self, weights, risk, shift, decay, at_risk[:, 0], deaths, sums, loglik)


def _products(weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """X'WX for weights of either sign, by blocks that stay in the cache."""
    total = np.zeros((columns.shape[1],) * 2)
    for block in row_blocks(len(columns), 2048):
        total += columns[block].T @ (columns[block] * weights[block, None])
    return total


def _set_sums(
    sets: RiskSets,
    decay: np.ndarray,
    risk: np.ndarray,
    columns: np.ndarray,
    can_subtract: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of `risk` times `columns` over each set, and over the rows that fail in it.

    They run back in time. Taking rows away again at a late entry is three times as fast as `Spans`.
    """
    sums = np.zeros((2, len(decay), columns.shape[1]))
    columns = np.require(columns, float, ["C", "W"])
    kernels.add_by_slot(sets.slot, sets.event, risk, columns, sums)
    if (spans := sets.spans) is not None:
        if not can_subtract:
            return spans.by_set(risk, columns), sums[1]
        is_late = sets.joined[spans.first - 1] & (sets.slot < spans.n_sets)
        before = np.where(is_late, spans.first - 1, spans.n_sets)
        kernels.add_by_slot(before, np.zeros_like(sets.event), -risk, columns, sums)
    sums[0] += sums[1]
    kernels.add_later(sums[0], decay)
    return sums[0], sums[1]


@dataclass(frozen=True, eq=False)
class RiskSetSums:
    """The partial likelihood at one `eta`. Values by row are per unit of the row's weight.

    `risk` is exp(eta - shift) in the row's slot, and `decay` converts from one set's `shift` to
    that of the set before it. `at_risk` is each set's total, and `sums` are those
    of `risk_kernels.tied_sums`.
    """

    sets: RiskSets
    weights: np.ndarray
    risk: np.ndarray
    shift: np.ndarray
    decay: np.ndarray
    at_risk: np.ndarray
    deaths: np.ndarray
    sums: np.ndarray
    loglik: float

    def _cumulative(self, steps: np.ndarray, decay: np.ndarray) -> np.ndarray:
        totals = np.array(steps, order="C")
        kernels.add_earlier(totals.reshape(len(totals), -1), decay)
        return totals

    def _exposure(
        self, increments: np.ndarray, tie_correction: np.ndarray, decay: np.ndarray
    ) -> np.ndarray:
        """By row, the sum of `increments` over its sets, less the `tie_correction` of an event."""
        if (spans := self.sets.spans) is not None:
            totals, event = spans.by_row(increments), self.sets.event
            totals[event] -= tie_correction[self.sets.slot[event]]
            return totals
        totals = self._cumulative(increments, decay)
        return np.concatenate([totals, totals - tie_correction])[self._place]

    @cached_property
    def _place(self) -> np.ndarray:
        return self.sets.slot + self.sets.event * len(self.decay)

    @cached_property
    def expected(self) -> np.ndarray:
        """Each row's expected number of events, which also bounds its `curvature`."""
        return self.risk * self._exposure(self.sums[1], self.sums[2], self.decay)

    @property
    def score(self) -> np.ndarray:
        """The gradient of `loglik` in each row's `eta`: its martingale residual."""
        return self.sets.event - self.expected

    @property
    def curvature(self) -> np.ndarray:
        """The diagonal of the information in `eta`."""
        squares = self._exposure(self.sums[3], 2 * self.sums[4] - self.sums[5], self.decay**2)
        return np.maximum(self.expected - self.weights * self.risk**2 * squares, 0.0)

    def _column_sums(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        backwards = self.at_risk[-2::-1]
        keeps_digits = self.sets.spans is None or bool(
            np.all(_LEAST_LEFT * np.maximum.accumulate(backwards) <= backwards)
        )
        return _set_sums(self.sets, self.decay, self.weights * self.risk, columns, keeps_digits)

    def information(
        self, columns: np.ndarray, by_set: np.ndarray | None = None, n_jobs: int | None = 1
    ) -> np.ndarray:
        """Exact, for the coefficients of dense `columns`, best centred and in C order.

        `by_set` multiplies the share of each set.
        """
        sums, expected = self.sums, self.expected
        if by_set is not None:
            sums = sums * np.r_[by_set, 0.0]
            expected = self.risk * self._exposure(sums[1], sums[2], self.decay)
        tasks = [partial(_products, self.weights * expected), self._column_sums]
        n_jobs = n_jobs if len(columns) > THREADS_FROM else 1
        total, (at_risk, failing) = thread_map(lambda task: task(columns), tasks, n_jobs=n_jobs)
        squares = total.diagonal().copy()
        total -= _products(sums[3], at_risk)
        tied = np.flatnonzero(sums[5])
        half = at_risk[tied] * sums[4, tied, None] - failing[tied] * sums[5, tied, None] / 2
        crossed = failing[tied].T @ half
        total = (total + total.T) / 2 + crossed + crossed.T
        has_cancelled = (np.abs(total.diagonal()) < _MOST_CANCELLED * np.abs(squares)).any()
        if has_cancelled and self.sets.spans is None:
            return self._information_by_deviations(columns, sums, expected)
        return total

    def _information_by_deviations(
        self, columns: np.ndarray, sums: np.ndarray, expected: np.ndarray
    ) -> np.ndarray:
        """Slower, but nothing cancels where an outlier makes up a whole risk set.

        A set's scatter is that within each slot's censored and failing rows, plus one term for each
        such group as it joins those that outlast it (Chan, Golub and LeVeque 1979).
        """
        slot, event, decay = self.sets.slot, self.sets.event, self.decay
        groups = np.zeros((2, len(decay), columns.shape[1] + 1))  # the last column is the risk
        with_ones = np.ascontiguousarray(np.c_[columns, np.ones(len(columns))])
        kernels.add_by_slot(slot, event, self.weights * self.risk, with_ones, groups)
        (censored, failing), at_risk = groups, groups.sum(axis=0)
        kernels.add_later(at_risk, decay)
        later = decay[:, None] * np.roll(at_risk, -1, axis=0)
        hazard = self._cumulative(sums[1], decay)

        def means(totals: np.ndarray) -> np.ndarray:
            return totals[..., :-1] / np.maximum(totals[..., -1:], _NO_RISK)

        def joining(group: np.ndarray, rest: np.ndarray, hazard: np.ndarray, tied: Any) -> Any:
            shares = hazard / np.maximum(group[:, -1] + rest[:, -1], _NO_RISK) + tied
            return _products(group[:, -1] * rest[:, -1] * shares, means(group) - means(rest))

        total = _products(self.weights * expected, columns - means(groups)[event * 1, slot])
        total += joining(censored, later, hazard, 0.0)
        total += joining(failing, censored + later, np.roll(decay * hazard, 1), sums[3] - sums[4])
        return (total + total.T) / 2

    def _means(self, at_risk: np.ndarray, failing: np.ndarray) -> np.ndarray:
        totals = at_risk * self.sums[1, :, None] - failing * self.sums[2, :, None]
        return totals / np.where(self.deaths > 0, self.deaths, 1.0)[:, None]

    def schoenfeld(self, columns: np.ndarray) -> np.ndarray:
        """For each row with an event, its columns less their mean among those at risk."""
        event = self.sets.event
        return columns[event] - self._means(*self._column_sums(columns))[self.sets.slot[event]]

    def score_residuals(self, columns: np.ndarray, by_set: np.ndarray | None = None) -> np.ndarray:
        """Each row's influence on the gradient, from which robust covariances are made."""
        factor = np.ones(len(self.decay)) if by_set is None else np.r_[by_set, 0.0]
        (at_risk, failing), event = self._column_sums(columns), self.sets.event
        sums, slots = (self.sums * factor)[:, :, None], self.sets.slot[event]
        increments, tie_correction = (at_risk * sums[k] - failing * sums[k + 1] for k in (3, 4))
        residuals = self._exposure(increments, tie_correction, self.decay)
        residuals -= columns * self._exposure(sums[1], sums[2], self.decay)
        residuals *= self.risk[:, None]
        means = self._means(at_risk, failing)
        residuals[event] += (columns[event] - means[slots]) * factor[slots, None]
        return residuals

    def baseline(self) -> "BaselineHazard":
        """Breslow's estimate, with Efron's correction under his rule for ties, as in R."""
        seen, sets = np.flatnonzero(self.deaths), self.sets
        logs = np.log(self._cumulative(self.sums[1], self.decay)[seen]) - self.shift[seen]
        return BaselineHazard(
            sets.times[seen], sets.strata[seen], logs, sets.seen_strata, sets.last_time
        )


@saved("BaselineHazard")
@dataclass(frozen=True)
class BaselineHazard:
    """The log of the cumulative hazard at an `eta` of 0, at each stratum's times of events."""

    times: Annotated[np.ndarray, "steps"]
    strata: Annotated[np.ndarray, "steps"]
    log_cumulative: Annotated[np.ndarray, "steps"]
    seen_strata: np.ndarray
    last_time: float

    def steps_of(self, stratum: int) -> slice:
        return slice(*np.searchsorted(self.strata, [stratum, stratum + 1]))

    def log_at(self, times: np.ndarray, stratum: int) -> np.ndarray:
        steps = self.steps_of(stratum)
        passed = np.searchsorted(self.times[steps], times, side="right")
        return np.append(-np.inf, self.log_cumulative[steps])[passed]

    def cumulative(
        self, eta: np.ndarray, times: np.ndarray, stratum: np.ndarray | None = None
    ) -> np.ndarray:
        """The hazard up to and at each time: rows by times."""
        codes, stratum_index = np.unique(0 if stratum is None else stratum, return_inverse=True)
        logs = np.array([self.log_at(times, code) for code in codes])
        return np.exp(np.minimum(eta[:, None] + logs[stratum_index.ravel()], 2 * _WIDEST))
