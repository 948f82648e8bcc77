"""Kaplan and Meier's curves of a survey: weighted, with errors and tests that follow its design."""

from typing import ClassVar

import numpy as np
import pandas as pd

from shrinkwood.design.replicate_weights import Replicates
from shrinkwood.design.sample import Sample
from shrinkwood.families.cox import risk_sets_of, survival_of
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.design_based import (
    centring_scales,
    degrees_of_freedom,
    described,
    design_of,
    replicate_deviations,
    stratum_scales,
    unit_deviations,
)
from shrinkwood.inference.estimates import worded
from shrinkwood.inference.survey_means import SurveyRows
from shrinkwood.inference.wald import wald_test
from shrinkwood.linear.cox.curve_groups import curve_groups
from shrinkwood.linear.cox.curves import SurvivalCurves, with_interval
from shrinkwood.numerics.censored import curve_of_counts, product_limit
from shrinkwood.numerics.products import gram


class WeightedCurve:
    """That of some `members` of a survey's sample.

    A row's influence on it at t is -S(t) z, with z = w Σ over s ≤ t of (dᵢ - Yᵢ d/Y) / (Y - d).
    Here d is the weight of the events at s and Y that at risk, and dᵢ and Yᵢ are the row's 0 or 1.
    """

    def __init__(self, sample: Sample, members: np.ndarray) -> None:
        self.design, self.rows = design_of(sample), sample.rows[members]
        outcomes = self.outcomes = survival_of(sample).take(members)
        self.weights = self.design.weights[self.rows]
        curve = self.curve = product_limit(outcomes.y, outcomes.event, self.weights, outcomes.start)
        start = np.full(len(members), -np.inf) if outcomes.start is None else outcomes.start
        # A row is at risk at the times `entry:end`.
        self._entry, self._end = (curve.times.searchsorted(t, "right") for t in (start, outcomes.y))
        left = curve.at_risk - curve.events
        self._steps = np.divide(1.0, left, np.zeros(len(left)), where=left > 0)

    def _replicate_deviations(self, replicates: Replicates) -> np.ndarray:
        """Replicates by times."""
        size, survival = len(self.curve.times) + 1, []
        for factors in replicates.factors:
            weights = self.weights * factors[self.rows]
            leaving, entering = (np.bincount(at, weights, size) for at in (self._end, self._entry))
            at_risk = np.cumsum((leaving - entering)[:0:-1])[::-1]
            events = np.bincount(self._end, weights * self.outcomes.event, size)[1:]
            survival.append(curve_of_counts(self.curve.times, at_risk, events, events).survival)
        return replicate_deviations(replicates.scales, np.array(survival))

    def _terms(self, by_time: np.ndarray | float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With each time's term of z multiplied `by_time`: G, the running sum of the terms in Yᵢ,
        and what each row adds to A at its entry and at its end, so that z = A - w Yᵢ G."""
        curve, steps = self.curve, self._steps * by_time
        expected = np.append(0.0, np.cumsum(steps * curve.events / curve.at_risk))
        at_end = self.outcomes.event * steps[self._end - 1] - expected[self._end]
        return expected[1:], self.weights * expected[self._entry], self.weights * at_end

    def _summed_squares(self, groups: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """At each time, Σ scale (Σ z)² over groups of rows; both arguments have an entry per row.

        A group's sums A and Y change only when a row enters or ends, and so do the totals of A², AY
        and Y². The last two end at 0, and are summed from there, since G is largest at the end.
        """
        expected, *added = self._terms(1.0)
        # From its last time on, a row's terms are all in A.
        when = np.r_[self._entry, self._end - 1]
        groups, scales = np.tile(groups, 2), np.tile(scales, 2)
        order = np.argsort(groups * (len(expected) + 1) + when)
        changes = np.c_[np.concatenate(added), np.r_[self.weights, -self.weights]][order]
        after = pd.DataFrame(changes).groupby(groups[order], sort=False).cumsum().to_numpy()
        before, when, scales = after - changes, when[order], scales[order]

        def rises(a: int, b: int) -> np.ndarray:
            rise = after[:, a] * after[:, b] - before[:, a] * before[:, b]
            return np.bincount(when, scales * rise, len(expected) + 1)

        mixed, at_risk = (-np.cumsum(rises(a, 1)[:0:-1])[::-1] for a in (0, 1))
        return np.cumsum(rises(0, 0))[:-1] - 2 * expected * mixed + expected**2 * at_risk

    def _variances(self) -> np.ndarray:
        """Those of `unit_deviations`, with no matrix of units by times. All the z add up to 0."""
        design = self.design
        if design.replicates is not None:
            return np.sum(self._replicate_deviations(design.replicates) ** 2, axis=0)
        strata = design.stratum_of[units := design.units[self.rows]]
        squares = self._summed_squares(units, stratum_scales(design)[strata])
        squares -= self._summed_squares(strata, centring_scales(design)[strata])
        squares = np.append(0.0, squares[self.curve.events > 0])[np.cumsum(self.curve.events > 0)]
        return self.curve.survival**2 * np.maximum(squares, 0.0)

    def columns(self, level: float, interval: str) -> dict[str, np.ndarray]:
        """The survival with its error and bounds, which a curve of a single unit lacks."""
        curve, errors = self.curve, np.sqrt(self._variances())
        df = degrees_of_freedom(self.design, SurveyRows(self.design, self.rows).units)
        errors[(curve.survival < 1e-12) | (df < 1)] = np.nan
        return with_interval("survival", curve.survival, errors, level, interval, df)

    def area_deviations(self, horizon: float, units: np.ndarray) -> np.ndarray:
        """A vector whose square is the variance of the area under the curve up to the horizon.
        Curves that are given the same `units`, which hold theirs, share its entries."""
        widths = np.diff(np.minimum(np.r_[self.curve.times, horizon], horizon))
        if (replicates := self.design.replicates) is not None:
            return self._replicate_deviations(replicates) @ widths
        later_areas = np.cumsum((widths * self.curve.survival)[::-1])[::-1]
        _expected, at_entry, at_end = self._terms(later_areas)
        unit = np.searchsorted(units, self.design.units[self.rows])
        totals = np.bincount(unit, -(at_entry + at_end), len(units))
        return unit_deviations(self.design, units, totals[:, None])[:, 0]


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
        deviations = [weighted.area_deviations(horizon, units) for weighted in curves]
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
