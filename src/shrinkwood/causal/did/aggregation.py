"""The effects by cohort and period (Callaway and Sant'Anna 2021), and their averages.

A cell c is a cohort in a period, with an effect a and a treated weight m. Every result is a mean
θ = Σ m a / Σ m over some cells. Deleting a cluster takes u from its numerator and v from its
denominator, and so changes θ by (u − θ v) / (Σ m − v). Both add up over cells, and come from the
sums of each cell's arms, so the jackknife needs no refit. It is exact without covariates; with
them, their fits move by one Newton step.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shrinkwood.causal.did.adoption import AdoptionSample
from shrinkwood.causal.did.two_by_two import Arm, TwoByTwo, difference_of_means, doubly_robust
from shrinkwood.inference.jackknife import TwoArmCovariance
from shrinkwood.numerics.products import gram

_ALL_OF_IT = 1 - 1e-12


class GroupTimeEffect(NamedTuple):
    """`start` and `period` are positions in the timeline; the counts are of units."""

    start: int
    period: int
    since: int
    estimate: float
    std_error: float
    n_treated: int
    n_controls: int
    is_separated: bool


class _ByCluster(NamedTuple):
    """A cell's terms. The treated's are for the clusters `treated`, the others for `controls`.

    Attributes:
        weights, terms: the treated's v and u.
        influence, deletion: the controls' u, to first order and in full.
        placebos: for every cluster, if a single one is treated; NaN where it is no control.
        only_control: the cluster whose deletion would leave none, if any.
    """

    treated: slice
    controls: slice
    weights: np.ndarray
    terms: np.ndarray
    influence: np.ndarray
    deletion: np.ndarray
    n_controls: int
    placebos: np.ndarray | None
    only_control: int | None


@dataclass
class _Mean:
    """The running sums of one θ. The arrays have an entry per cluster, and are a `row` of those
    that all means share."""

    row: int
    weights: np.ndarray
    influence: np.ndarray
    deletion: np.ndarray
    numerator: float = 0.0
    denominator: float = 0.0
    over_controls: float = 0.0
    placebos: np.ndarray | float = 0.0
    lost_weights: dict[int, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, estimate: float, cell: _ByCluster) -> None:
        weight = cell.weights.sum()
        self.numerator += weight * estimate
        self.denominator += weight
        self.over_controls += weight / cell.n_controls
        self.weights[cell.treated] += cell.weights
        self.influence[cell.treated] += cell.terms
        self.deletion[cell.treated] += cell.terms
        self.influence[cell.controls] += cell.influence
        self.deletion[cell.controls] += cell.deletion
        self.placebos = self.placebos + (
            np.nan if cell.placebos is None else weight * cell.placebos
        )
        if (cluster := cell.only_control) is not None:  # the whole cell goes with it
            is_treated = cell.treated.start <= cluster < cell.treated.stop
            at = cluster - cell.treated.start
            self.lost_weights[cluster] += weight - (cell.weights[at] if is_treated else 0)
            self.deletion[cluster] += weight * estimate - (cell.terms[at] if is_treated else 0)

    def finish(self) -> tuple[float, float, np.ndarray]:
        """θ, its degrees of freedom and its placebos.

        `influence` and `deletion` become each cluster's loading on the error of θ.
        """
        estimate, n_treated = self.numerator / self.denominator, int(np.count_nonzero(self.weights))
        placebos = np.broadcast_to(self.placebos, self.weights.shape)
        if n_treated == 1 and (n_placebos := int(np.isfinite(placebos).sum())) > 1:
            loadings = np.nan_to_num(placebos) / (self.denominator * np.sqrt(n_placebos))
            self.influence[:] = self.deletion[:] = loadings
            return estimate, n_placebos - 1, placebos[~np.isnan(placebos)] / self.denominator
        self.influence -= estimate * self.weights
        self.influence /= self.denominator
        for cluster, weight in self.lost_weights.items():
            self.weights[cluster] += weight
        if self.weights.max() > _ALL_OF_IT * self.denominator:
            self.deletion[:] = 0
            return estimate, 0, np.empty(0)
        self.deletion -= estimate * self.weights
        self.deletion /= self.denominator - self.weights
        # Cells differ in their controls, and the variance follows the harmonic mean of the counts.
        n_controls = round(self.denominator / self.over_controls)
        return estimate, min(n_treated, n_controls) - 1, np.empty(0)


class Aggregation:
    """All the comparisons of a panel.

    Attributes:
        cells: those that have an estimate.
        unmatched: the (start, period) of those whose controls do not span their covariates.
        is_used: by period and unit, the rows that a comparison reads.
    """

    def __init__(self, sample: AdoptionSample) -> None:
        self._adoption = sample.adoption
        self.is_seen = sample.by_period(True, False)
        self.outcomes = sample.by_period(sample.y)
        self.weights = None if sample.weights is None else sample.by_period(sample.weights)
        self._covariates = sample.by_period(sample.dense()) if sample.design.names else None
        self._clusters = sample.unit_clusters()
        n_units = len(self._adoption.units)
        self._size = n_units if self._clusters is None else int(self._clusters.max()) + 1
        self.cells: list[GroupTimeEffect] = []
        self.unmatched: list[tuple[int, int]] = []
        self.is_used = np.zeros_like(self.is_seen)
        self.is_compared = np.zeros(n_units, bool)
        """The units whose effect is estimated."""
        starts, ticks = np.unique(self._adoption.starts), self._adoption.timeline.ticks
        n_since = len(np.unique(ticks[:, None] - ticks[starts[starts < len(ticks)]]))
        self._loadings = np.zeros((3, 1 + n_since + len(starts), self._size))
        self._n_means = 0
        self._average = self._new_mean()
        self._by_since: dict[int, _Mean] = defaultdict(self._new_mean)
        self._by_start: dict[int, _Mean] = defaultdict(self._new_mean)
        periods = np.flatnonzero(self.is_seen.any(axis=1))
        for start in starts.tolist():
            if len(before := periods[periods < start]):
                self._add_cohort(start, before[-1], periods[periods >= start])
                if start in self._by_start:
                    self._add_cohort(start, before[-1], before[:-1])

    def _new_mean(self) -> _Mean:
        self._n_means += 1
        return _Mean(self._n_means - 1, *self._loadings[:, self._n_means - 1])

    def _add_cohort(self, start: int, base: int, periods: np.ndarray) -> None:
        ticks, cohort = self._adoption.timeline.ticks, self._adoption.cohort(start)
        for period in periods.tolist():
            not_yet = slice(self._adoption.cohort(max(period, start)).stop, len(self.is_compared))
            is_in = self.is_seen[period] & self.is_seen[base]
            counts = int(np.count_nonzero(is_in[cohort])), int(np.count_nonzero(is_in[not_yet]))
            if not all(counts):
                continue
            earlier = min(period, base)
            treated, controls = (
                Arm(
                    self.outcomes[period, units] - self.outcomes[base, units],
                    is_in[units] * (1.0 if self.weights is None else self.weights[earlier, units]),
                )
                for units in (cohort, not_yet)
            )
            if self._covariates is None:
                fit: TwoByTwo | None = difference_of_means(treated, controls)
            else:
                X = self._covariates[earlier]
                fit = doubly_robust(treated, controls, np.concatenate([X[cohort], X[not_yet]]))
            if fit is None:
                self.unmatched.append((start, period))
                continue
            for units in (cohort, not_yet):
                self.is_used[period, units] |= is_in[units]
                self.is_used[base, units] |= is_in[units]
            cell, error = self._by_cluster(fit, cohort, not_yet, treated.weights, controls.weights)
            since = int(ticks[period] - ticks[start])
            self.cells.append(
                GroupTimeEffect(
                    start, period, since, fit.estimate, error, *counts, fit.is_separated
                )
            )
            self._by_since[since].add(fit.estimate, cell)
            if since >= 0:
                self.is_compared[cohort] |= is_in[cohort]
                self._by_start[start].add(fit.estimate, cell)
                self._average.add(fit.estimate, cell)

    def _sums(self, units: slice, values: np.ndarray) -> np.ndarray:
        if self._clusters is None:
            return values
        return np.bincount(self._clusters[units], values, self._size)

    def n_clusters(self, is_counted: np.ndarray) -> int:
        """Those that hold any of these units."""
        return int(np.count_nonzero(self._sums(slice(None), is_counted)))

    def _by_cluster(
        self, fit: TwoByTwo, cohort: slice, not_yet: slice, w1: np.ndarray, w0: np.ndarray
    ) -> tuple[_ByCluster, float]:
        """Given the weights of each arm's units. The cell's own standard error comes second."""
        weight, control_weight = w1.sum(), w0.sum()
        weights, of_treated = self._sums(cohort, w1), self._sums(cohort, fit.treated)
        control_weights, of_controls = self._sums(not_yet, w0), self._sums(not_yet, fit.controls)
        variance = of_treated @ of_treated + of_controls @ of_controls
        treated, controls, remaining = cohort, not_yet, weight
        if self._clusters is not None:  # a cluster may have units in both arms
            variance += 2 * of_treated @ of_controls
            treated = controls = slice(0, self._size)
            remaining = weight - weights
        n_controls = int(np.count_nonzero(control_weights))
        placebos = only_control = None
        if n_controls == 1:
            only_control = controls.start + int(control_weights.argmax())
            deletion = np.zeros(len(control_weights))
        else:
            others = control_weight - control_weights
            inflated = of_controls
            if fit.inflation is not None:
                inflated = self._sums(not_yet, fit.controls * fit.inflation)
            deletion = inflated / others
            deletion *= remaining * control_weight
        if (is_single := np.count_nonzero(weights) == 1) and n_controls > 1:
            residuals = fit.residuals if fit.inflation is None else fit.residuals * fit.inflation
            placebos = np.full(self._size, np.nan)
            with np.errstate(invalid="ignore"):
                means = self._sums(not_yet, w0 * residuals) / control_weights
            placebos[controls] = means * control_weight / others
            placebos[treated.start + weights.argmax()] = np.nan
        terms = weight * of_treated + fit.estimate * weights
        influence = weight * of_controls
        cell = _ByCluster(
            treated,
            controls,
            weights,
            terms,
            influence,
            deletion,
            n_controls,
            placebos,
            only_control,
        )
        return cell, np.nan if is_single or n_controls == 1 else float(np.sqrt(max(variance, 0)))

    def _means(self) -> Iterator[_Mean]:
        yield self._average
        for means in (self._by_since, self._by_start):
            yield from (means[key] for key in sorted(means))

    def finish(self, columns: list[str]) -> tuple[np.ndarray, TwoArmCovariance]:
        """The average, then the means by time since the start, then by start, each in order."""
        means = list(self._means())
        estimates, df, placebos = zip(*(mean.finish() for mean in means), strict=True)
        n_clusters = self.n_clusters(self.is_used.max(axis=0))
        rows = [mean.row for mean in means]
        influence, deletion = (
            gram(loadings.T)[np.ix_(rows, rows)] for loadings in self._loadings[1:, : len(means)]
        )
        covariance = TwoArmCovariance(
            matrix=influence,
            jackknife=(1 - 1 / n_clusters) * deletion,
            arm_df=np.array(df, float),
            placebos=list(placebos),
            columns=columns,
            n_clusters=n_clusters,
        )
        return np.array(estimates), covariance
