"""Kaplan and Meier's curves of a survey: weighted, with errors and tests that follow its design."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy import sparse

from shrinkwood.design.sample import Sample
from shrinkwood.families.cox import risk_sets_of, survival_of
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.design_based import (
    degrees_of_freedom,
    described,
    design_of,
    replicate_deviations,
    unit_deviations,
)
from shrinkwood.inference.estimates import worded
from shrinkwood.inference.survey_means import SurveyRows
from shrinkwood.inference.wald import wald_test
from shrinkwood.linear.cox.curve_groups import curve_groups
from shrinkwood.linear.cox.curves import SurvivalCurves, with_interval
from shrinkwood.numerics.censored import KaplanMeierCurve, product_limit
from shrinkwood.numerics.products import gram
from shrinkwood.runtime.parallel.threads import row_blocks

_BLOCK_CELLS = 2**18


class WeightedCurve:
    """That of some `members` of a survey's sample."""

    def __init__(self, sample: Sample, members: np.ndarray) -> None:
        self.design, self.rows = design_of(sample), sample.rows[members]
        self.outcomes = survival_of(sample).take(members)
        self.weights = self.design.weights[self.rows]
        self.curve = self._under(self.weights)
        self.event_slots = np.flatnonzero(self.curve.events)

    def _under(self, weights: np.ndarray) -> KaplanMeierCurve:
        outcomes = self.outcomes
        return product_limit(outcomes.y, outcomes.event, weights, outcomes.start)

    def deviations(self, units: np.ndarray) -> Iterator[np.ndarray]:
        """Blocks of a matrix whose `gram` is the covariance of the survival at the events' times.
        Curves that are given the same `units`, which hold theirs, share its rows."""
        if (replicates := self.design.replicates) is None:
            return (unit_deviations(self.design, units, z) for z in self._influence(units))
        refits = [self._under(self.weights * factors[self.rows]) for factors in replicates.factors]
        survival = np.array([refit.survival[self.event_slots] for refit in refits])
        return iter([replicate_deviations(replicates.scales, survival)])

    def _influence(self, units: np.ndarray) -> Iterator[np.ndarray]:
        """Units by times, in blocks of times: -S(t) Σ over s ≤ t of (dᵤ - Yᵤ d/Y) / (Y - d), where
        d is the weight of the events at s and Y that at risk, and dᵤ and Yᵤ are a unit's parts."""
        curve, outcomes, slots = self.curve, self.outcomes, self.event_slots
        times, survival = curve.times[slots], curve.survival[slots]
        hazard, left = curve.events[slots] / curve.at_risk[slots], curve.at_risk - curve.events
        steps = np.divide(1.0, left[slots], np.zeros(len(slots)), where=left[slots] > 0)
        unit = np.searchsorted(units, self.design.units[self.rows])

        def by_unit(weights: np.ndarray, at: np.ndarray) -> sparse.csc_array:
            return sparse.csc_array((weights, (unit, at)), shape=(len(units), len(times) + 1))

        start = np.full(len(unit), -np.inf) if outcomes.start is None else outcomes.start
        entry, end = (np.searchsorted(times, when, "right") for when in (start, outcomes.y))
        arrivals = by_unit(self.weights, entry) - by_unit(self.weights, end)
        events = by_unit(self.weights * outcomes.event, np.maximum(end - 1, 0))
        at_risk = total = np.zeros((len(units), 1))
        for block in row_blocks(len(times), max(1, _BLOCK_CELLS // len(units))):
            at_risk = at_risk[:, -1:] + arrivals[:, block].toarray().cumsum(axis=1)
            residuals = events[:, block].toarray() - at_risk * hazard[block]
            total = total[:, -1:] + np.cumsum(residuals * steps[block], axis=1)
            yield -survival[block] * total

    def columns(self, level: float, interval: str) -> dict[str, np.ndarray]:
        """The survival with its error and bounds, which a curve of a single unit lacks."""
        curve, units = self.curve, SurveyRows(self.design, self.rows).units
        variances = np.concatenate([[0.0], *(np.sum(d**2, axis=0) for d in self.deviations(units))])
        df = degrees_of_freedom(self.design, units)
        errors = np.sqrt(variances[np.cumsum(curve.events > 0)])
        errors[(curve.survival < 1e-12) | (df < 1)] = np.nan
        return with_interval("survival", curve.survival, errors, level, interval, df)

    def area_deviations(self, horizon: float, units: np.ndarray) -> np.ndarray | float:
        """As `deviations`, for the area under the curve up to the horizon."""
        widths = np.diff(np.minimum(np.r_[self.curve.times[self.event_slots], horizon], horizon))
        total: np.ndarray | float = 0.0
        for block in self.deviations(units):
            total, widths = total + block @ widths[: block.shape[1]], widths[block.shape[1] :]
        return total


class SurveyCurves(SurvivalCurves):
    """Its counts are of rows, and all its estimates are weighted."""

    _metadata: ClassVar[list[str]] = [*SurvivalCurves._metadata, "_sample"]
    _sample: Sample

    def keep_sample(self, sample: Sample) -> None:
        """Tests need the rows' units, which the counts do not show."""
        self._sample = sample

    @property
    def _rows(self) -> SurveyRows:
        return SurveyRows(design_of(self._sample), self._sample.rows)

    def _restricted_means(self, horizon: float) -> tuple[np.ndarray, Covariance]:
        curves = [WeightedCurve(self._sample, rows) for rows in curve_groups(self._sample).values()]
        design, units = self._rows.design, self._rows.units
        deviations = np.broadcast_arrays(*(c.area_deviations(horizon, units) for c in curves))
        means = np.array([weighted.curve.restricted_mean(horizon)[0] for weighted in curves])
        return means, described(design, units, gram(np.column_stack(deviations)))

    def _log_rank_test(self) -> tuple[float, int, float]:
        """The score test of Cox's model for the groups, as an F on the design."""
        sample, names = self._sample, list(self["group"].unique())
        indicators = np.zeros((sample.n, len(names)))
        for (name, *_stratum), members in curve_groups(sample).items():
            indicators[members, names.index(name)] = 1.0
        rows, count = self._rows, len(names) - 1
        risks = risk_sets_of(sample).at(np.zeros(sample.n), rows.weights, efron=False)
        scores = rows.weights[:, None] * risks.score_residuals(indicators[:, 1:])
        covariance = described(rows.design, rows.units, gram(rows.deviations(scores)), count - 1)
        chi2, p_value = wald_test(scores.sum(axis=0), covariance.matrix, covariance.df)
        return chi2, count, p_value

    def _about_rows(self) -> list[str]:
        covariance = described(self._rows.design, self._rows.units, np.empty((0, 0)))
        return [covariance.sentence(), *worded(covariance.notes())]
