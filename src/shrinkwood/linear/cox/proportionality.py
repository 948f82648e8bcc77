"""Whether hazard ratios stay the same over time (Grambsch and Therneau 1994)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families.cox import entry_of, episodes_of, events_of
from shrinkwood.inference.wald import chi_squared, critical_value
from shrinkwood.linear.cox.scores import independent_parts
from shrinkwood.linear.cox.solver import PartialLikelihood
from shrinkwood.linear.fit import LinearFit
from shrinkwood.numerics.censored import product_limit
from shrinkwood.numerics.products import gram, weighted

TRANSFORMS = ("km", "rank", "identity", "log")
_GRID, _KNOTS = 60, 4


class SchoenfeldResiduals(NamedTuple):
    """Scaled Schoenfeld residuals, and their trend: estimates of each coefficient over time.

    `position` is time on the scale of the test. `points` has it and `time` as its index, with a
    row per event and a column per coefficient. `curves` has `estimate`, `conf_low` and
    `conf_high`, by `term` and `position`.
    """

    points: pd.DataFrame
    curves: pd.DataFrame


class Proportionality:
    """A fit, with its training rows and a scale of time."""

    def __init__(self, likelihood: PartialLikelihood, estimate: LinearFit, transform: str) -> None:
        self.sample, self.estimate = likelihood.sample, estimate
        self.columns = likelihood.coordinates
        self.risks = likelihood.risks(likelihood.eta(estimate.theta[:, 0]))
        self.by_set = self._positions(transform)
        self.slots = self.risks.sets.slot[self.risks.sets.event]

    def _positions(self, transform: str) -> np.ndarray:
        sets, counts = self.risks.sets, self.sample.counts
        if not np.ptp(sets.times):
            raise ShrinkwoodError("All events share one time, so no change over time can show.")
        curve = product_limit(self.sample.y, events_of(self.sample), counts, entry_of(self.sample))
        if transform == "km":
            return 1 - curve.at(sets.times, before=True)
        if transform == "rank":
            sizes = curve.events + curve.censored
            return (np.cumsum(sizes) - (sizes - 1) / 2)[np.searchsorted(curve.times, sets.times)]
        if transform == "log" and not sets.times.min():
            raise ShrinkwoodError("An event at time 0 has no logarithm. Use transform='km'.")
        return np.log(sets.times) if transform == "log" else sets.times

    def tests(self, is_robust: bool) -> pd.DataFrame:
        """Score tests of adding each term times the scale of time, and then all of them."""
        risks, columns, design = self.risks, self.columns, self.sample.design
        time = (self.by_set - self.by_set[self.slots].mean()) / self.by_set.std()
        crossed = risks.information(columns, time)
        explained = self.estimate.bread @ crossed
        score = (risks.weights[risks.sets.event] * time[self.slots]) @ risks.schoenfeld(columns)
        if is_robust:
            efficient_scores = (
                risks.score_residuals(columns, time) - risks.score_residuals(columns) @ explained
            )
            variance = gram(independent_parts(self.sample, efficient_scores))
        else:
            variance = risks.information(columns, time**2) - crossed @ explained
        basis = self.estimate.basis
        of_columns, term_of = (
            np.linalg.inv(basis.whitener[basis.kept]),
            design.term_of[basis.kept[1:]],
        )
        spans = {design.term_names[t]: of_columns[:, term_of == t] for t in np.unique(term_of)}
        rows = []
        for span in (*spans.values(), of_columns):
            axes = np.linalg.qr(span)[0]
            rows.append((chi_squared(score @ axes, axes.T @ variance @ axes), axes.shape[1]))
        chi2, df = map(np.array, zip(*rows, strict=True))
        table = {"chi2": chi2, "df": df, "p_value": special.chdtrc(df, chi2)}
        return pd.DataFrame(table, pd.Index([*spans, "GLOBAL"], name="term"))

    def residuals(self) -> SchoenfeldResiduals:
        from scipy.interpolate import CubicSpline

        risks, estimate, kept = self.risks, self.estimate, self.estimate.basis.kept
        weights, position = risks.weights[risks.sets.event], self.by_set[self.slots]
        scaled = weights.sum() * risks.schoenfeld(self.columns) @ estimate.bread
        values = (estimate.theta[:, 0] + scaled) @ estimate.basis.whitener[kept].T
        names = np.array(self.sample.design.names)[kept[1:]]
        when = [risks.sets.times[self.slots], position]
        points = pd.DataFrame(
            values, pd.MultiIndex.from_arrays(when, names=["time", "position"]), names
        )

        knots = np.unique(np.quantile(position, np.linspace(0, 1, _KNOTS), method="nearest"))
        spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        grid, design = np.linspace(knots[0], knots[-1], _GRID), spline(position)
        projection = np.linalg.pinv(gram(design, weights)) @ weighted(weights, design).T
        counts = episodes_of(self.sample).counts
        products = gram(projection.T, None if counts is None else 1 / counts[risks.sets.event])
        spread = np.sqrt(np.einsum("ij,jk,ik->i", spline(grid), products, spline(grid)))
        to_columns = estimate.basis.whitener[kept]
        deviations = np.sqrt(weights.sum()) * estimate.covariance.errors(to_columns)
        fit = (spline(grid) @ projection @ values).T.ravel()
        half_width = critical_value(0.95) * np.outer(deviations, spread).ravel()
        index = pd.MultiIndex.from_product([names, grid], names=["term", "position"])
        bounds = {"estimate": fit, "conf_low": fit - half_width, "conf_high": fit + half_width}
        return SchoenfeldResiduals(points.sort_index(), pd.DataFrame(bounds, index))
