"""Bounds on the bias from an omitted confounder.

After Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022). An effect is a weighted mean of
outcomes, whose weights are its Riesz representer. A confounder that explains a share y of the
outcome's residual variance, and a share d of the true weights' variance, biases it by at most
sqrt(y d / (1 - d)) times the root of (residual variance * mean squared weight).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

from shrinkwood.causal.averages import TARGETS, terms
from shrinkwood.causal.balance import Predictors, away_from_zero, balancing_weights
from shrinkwood.causal.contrast import Contrast
from shrinkwood.causal.scores import ratio_and_error
from shrinkwood.numerics.platt import platt_scaling

ERASES_ESTIMATE, ERASES_SIGNIFICANCE = "erases the estimate", "erases significance"
_N_BENCHMARKS = 5
_MOST_ROWS = 20_000
_MOST_TERMS = 120
_ROWS_PER_TERM = 10
_TINY = 1e-4
_ALMOST_ALL = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class BiasBounds:
    """`effect` is what `average_effect` gave for this `target`."""

    contrast: Contrast
    target: str
    effect: pd.Series

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.contrast.sampling.weights))

    def _error(self, influence: np.ndarray) -> float:
        return ratio_and_error(influence, self.contrast.sampling)[1]

    @cached_property
    def _squares(self) -> tuple[np.ndarray, np.ndarray]:
        """Scores whose means are the residual variance and the mean squared weight."""
        contrast = self.contrast
        d, e, w = contrast.treatment, contrast.propensity, contrast.treatment_residuals
        if self.target == "overlap":
            variance = self._mean(w * w)
            residuals = contrast.outcome_residuals - self.effect["estimate"] * w
            return residuals**2, (2 - w * w / variance) / variance
        share = self._mean(d) if self.target == "treated" else 1.0
        squared = (balancing_weights(d, e, self.target) / share) ** 2
        expected = d / (1 - e) / share**2 if self.target == "treated" else _precision(e)
        # The debiased form forgives small errors in the propensity, but a wild weight can sink it.
        debiased = 2 * expected - squared
        return contrast.errors**2, debiased if self._mean(debiased) > 0 else squared

    @cached_property
    def _scale(self) -> tuple[float, np.ndarray]:
        """The bias per unit of strength, and each row's influence on it."""
        squared_residuals, weights = self._squares
        variance, spread = self._mean(squared_residuals), self._mean(weights)
        scale = float(np.sqrt(variance * spread))
        return scale, (variance * weights + spread * squared_residuals) / (2 * scale)

    @cached_property
    def _influence(self) -> np.ndarray:
        numerator, denominator = terms(self.contrast, self.target)
        influence = numerator - self.effect["estimate"] * denominator
        return influence * self.effect["std_error"] / self._error(influence)

    def under(self, outcome_share: float, treatment_share: float) -> dict[str, float]:
        """The worst that a confounder of this strength can do, either way."""
        strength = np.sqrt(outcome_share * treatment_share / (1 - treatment_share))
        (scale, influence), estimate = self._scale, self.effect["estimate"]
        critical = (self.effect["conf_high"] - estimate) / self.effect["std_error"]
        below, above = (self._error(self._influence + s * strength * influence) for s in (-1, 1))
        bias = strength * scale
        return {
            "outcome_share": outcome_share,
            "treatment_share": treatment_share,
            "bias": bias,
            "low": estimate - bias,
            "high": estimate + bias,
            "conf_low": estimate - bias - critical * below,
            "conf_high": estimate + bias + critical * above,
        }

    def robustness_value(self, low: str, high: str) -> float:
        """The equal shares at which these two bounds first take in zero."""
        side, sign = (low, 1) if self.effect["estimate"] > 0 else (high, -1)

        def margin(share: float) -> float:
            return sign * self.under(share, share)[side]

        return 0.0 if margin(0) <= 0 else float(brentq(margin, 0, _ALMOST_ALL, xtol=1e-10))

    def table(self, observed: pd.DataFrame, given: tuple[float, float] | None) -> pd.DataFrame:
        """The two robustness values, any `given` strength, then the `observed`, strongest first."""
        to_zero = self.robustness_value("low", "high")
        to_insignificance = self.robustness_value("conf_low", "conf_high")
        rows = {
            ERASES_ESTIMATE: self.under(to_zero, to_zero),
            ERASES_SIGNIFICANCE: self.under(to_insignificance, to_insignificance),
        }
        side = "low" if self.effect["estimate"] > 0 else "high"
        rows[ERASES_ESTIMATE][side] = 0.0  # without the root's rounding error
        if to_insignificance:
            rows[ERASES_SIGNIFICANCE][f"conf_{side}"] = 0.0
        if given is not None:
            rows["given"] = self.under(*given)
        alike = {
            f"like {name}": self.under(row["outcome"], row[self.target])
            for name, row in observed.iterrows()
        }
        rows |= dict(sorted(alike.items(), key=lambda item: -item[1]["bias"]))
        return pd.DataFrame(rows).T.rename_axis("confounder")


def observed_strengths(predictors: Predictors, y: np.ndarray, contrast: Contrast) -> pd.DataFrame:
    """What the strongest variables add to the others: for the `outcome`, and for each target.

    Refitting the learners without each would multiply the cost of a fit. Here a variable's part is
    what it alone adds to an additive summary of the outcome, and of the propensity's logit.
    """
    rows = np.flatnonzero(contrast.compared)
    if len(rows) > _MOST_ROWS:
        rows = np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)
    y, d, e = y[rows], contrast.treatment[rows], contrast.propensity[rows]
    weights = contrast.sampling.weights[rows] / contrast.sampling.weights[rows].mean()
    basis, variable_of = _additive_basis(predictors, rows, y, d)
    outcome = _Projection(np.vstack([basis, d]), y, weights)
    is_dose = contrast.labels is None
    index = d if is_dose else logit(e.clip(_TINY, 1 - _TINY))
    treatment = _Projection(basis, index, weights if is_dose else weights * e * (1 - e))
    parts = {
        name: np.flatnonzero(variable_of == name) for name in dict.fromkeys(variable_of.tolist())
    }
    rss = weights @ contrast.errors[rows] ** 2
    shares = {name: outcome.loss_without(columns) / rss for name, columns in parts.items()}
    ranked = sorted(parts, key=lambda name: -shares[name] * treatment.loss_without(parts[name]))
    full_weights = None if is_dose else _mean_squared_weights(index, d, weights)
    strengths = {}
    for name in ranked[:_N_BENCHMARKS]:
        if full_weights is None:
            treatment_rss = weights @ contrast.treatment_residuals[rows] ** 2
            gains = np.full(len(TARGETS), treatment.loss_without(parts[name]) / treatment_rss)
        else:
            short = (index - treatment.part_of(parts[name])).clip(index.min(), index.max())
            gains = full_weights / _mean_squared_weights(short, d, weights) - 1
        strengths[name] = np.clip([shares[name], *gains], 0, 0.99)
    return pd.DataFrame.from_dict(strengths, "index", np.float64, ["outcome", *TARGETS])


def _additive_basis(
    predictors: Predictors, rows: np.ndarray, y: np.ndarray, d: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Standardised columns, hinged at their terciles if there is room, and each one's variable."""
    x = predictors.values[:, rows]
    x = np.nan_to_num(x - np.nanmean(predictors.values, axis=1, keepdims=True))
    x /= np.where(np.ptp(x, axis=1) > 0, x.std(axis=1), np.inf)[:, None]
    most = int(np.clip(len(rows) // _ROWS_PER_TERM, 1, _MOST_TERMS))
    associations = np.hypot(*(x @ (v - v.mean()) / (v.std() or 1) for v in (y, d)))
    kept = np.argsort(-associations, kind="stable")[:most]
    columns, variable_of = list(x[kept]), [predictors.variables[j] for j in kept]
    for j in kept[: min(2 * _N_BENCHMARKS, (most - len(kept)) // 2)]:
        knots = np.unique(np.quantile(x[j], [1 / 3, 2 / 3], method="lower"))
        for knot in knots[(knots > x[j].min()) & (knots < x[j].max())]:
            columns.append(np.maximum(x[j] - knot, 0))
            variable_of.append(predictors.variables[j])
    return np.reshape(columns, (len(columns), len(rows))), np.array(variable_of, object)


class _Projection:
    """Weighted least squares, and what would be lost without some of its terms."""

    def __init__(self, basis: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        self.basis = basis - (basis @ weights / weights.sum())[:, None]
        rooted = self.basis * np.sqrt(weights)
        gram = rooted @ rooted.T
        # A factor's levels add up to a constant; a trace of ridge settles their slopes.
        self.inverse = np.linalg.inv(gram + np.diag(1e-8 * np.diag(gram) + 1e-12))
        self.slopes = self.inverse @ (self.basis @ (weights * y))

    def _multipliers(self, columns: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.inverse[np.ix_(columns, columns)], self.slopes[columns])

    def loss_without(self, columns: np.ndarray) -> float:
        return float(self.slopes[columns] @ self._multipliers(columns))

    def part_of(self, columns: np.ndarray) -> np.ndarray:
        """The fitted values, less those of the fit without these terms."""
        return self.inverse[:, columns] @ self._multipliers(columns) @ self.basis


def _mean_squared_weights(index: np.ndarray, d: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Up to a constant, for each target, if the propensity followed this index."""
    bounds = index.min() - 1, index.max() + 1
    slope, intercept = platt_scaling(index, d, weights, bounds)
    e = expit((slope * index + intercept).clip(*bounds))
    overlap = weights @ (e * (1 - e))
    return np.array([weights @ _precision(e), weights @ (e / (1 - e)), 1 / overlap])


def _precision(propensity: np.ndarray) -> np.ndarray:
    bounded = away_from_zero(propensity)
    return 1 / (bounded * (1 - bounded))
