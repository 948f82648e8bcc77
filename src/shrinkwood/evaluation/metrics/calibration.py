"""Whether predictions can be taken at face value: in bins, and as a slope and an intercept."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.evaluation.metrics.censored import observed_risk, predicted_risk
from shrinkwood.evaluation.metrics.predictions import Predictions
from shrinkwood.evaluation.metrics.rates import equal_bins, rows_of
from shrinkwood.evaluation.metrics.scorer import FEW_ROWS, Estimate, Scorer
from shrinkwood.families.cox import competing_of, events_of, exits_of
from shrinkwood.linear.cox.model import Cox
from shrinkwood.linear.glm import GLM
from shrinkwood.linear.ols import OLS
from shrinkwood.linear.regression import Regression
from shrinkwood.numerics.newton import newton_iterates
from shrinkwood.numerics.products import gram

_EVENTS_PER_BIN = 20
_MOST_STEPS = 100
_UNDEFINED = Estimate(np.nan, np.nan)


def calibration_table(predictions: Predictions, members: np.ndarray | None = None) -> pd.DataFrame:
    """By class and bin of equal size: the mean `predicted` probability and the share `observed`."""
    scorer, sample = predictions.scorer, predictions.scorer.sample
    members = np.ones(len(scorer.rows), bool) if members is None else members
    rows, weights = scorer.rows[members], scorer.weights[members]
    distinct = np.flatnonzero(np.bincount(rows))

    def binned(
        probability: np.ndarray, n_bins: int, observe: Callable[[np.ndarray], Estimate]
    ) -> dict[str, np.ndarray]:
        bins = equal_bins(probability, int(np.clip(n_bins, 3, 10)))
        observed, std_errors = np.transpose([observe(bins == k) for k in np.unique(bins)])
        return {
            "predicted": np.bincount(bins, weights * probability) / np.bincount(bins, weights),
            "observed": observed,
            "std_error": std_errors,
            "n": np.bincount(bins) * len(distinct) / len(bins),
        }

    def share(is_class: np.ndarray, in_bin: np.ndarray) -> Estimate:
        value = float(np.average(is_class[in_bin], weights=weights[in_bin]))
        n = rows_of(scorer, np.flatnonzero(members)[in_bin]).effective_rows()
        return Estimate(value, np.sqrt(value * (1 - value) / n))

    if predictions.is_censored:
        horizon, risk = predictions.horizon, predicted_risk(predictions.values[members])
        n_events = int(np.sum(events_of(sample)[distinct] & (sample.y[distinct] <= horizon)))
        bins = binned(risk, n_events // _EVENTS_PER_BIN, lambda m: observed_risk(sample, rows[m]))
        return pd.DataFrame({"class": sample.design.event_condition, "time": horizon} | bins)
    tables = [
        {"class": name}
        | binned(probability[members], len(distinct) // FEW_ROWS, partial(share, is_class[members]))
        for name, (is_class, probability) in predictions.against_rest().items()
    ]
    return pd.concat(map(pd.DataFrame, tables), ignore_index=True)


def calibration_measures(predictions: Predictions) -> dict[str, Estimate]:
    """Of one fit's rows: the means `observed` and `predicted`, and the regression of the response
    on the predictions, on the scale of the link. The intercept is that at a slope of 1.

    Of more than two classes, there are none.
    """
    scorer, sample = predictions.scorer, predictions.scorer.sample
    observed, predicted = scorer.y, predictions.values
    if sample.n_classes > 2:
        return {}
    if predictions.is_censored:
        observed, predicted = pseudo_values(sample, predictions.horizon), predicted_risk(predicted)
        slope, intercept = _of_risks(scorer, observed, predicted)
    else:
        lp = predicted
        estimator: Callable[..., Regression] = OLS
        if sample.n_classes == 2:
            observed, predicted = 1.0 * (observed == sample.positive), predicted[:, sample.positive]
        if sample.task in ("classification", "proportion"):
            lp, estimator = special.logit(_off_bounds(predicted)), partial(GLM, family="logit")
        elif sample.task == "count":
            lp, estimator = np.log(_off_zero(predicted)), partial(GLM, family="poisson")
        fit = partial(_coefficient, estimator, sample, y=observed, lp=lp)
        slope, intercept = fit("y ~ lp"), fit("y ~ offset(lp)")
    return {
        "observed": scorer.mean(observed),
        "predicted": scorer.mean(predicted),
        "calibration_slope": slope,
        "calibration_intercept": intercept,
    }


def _off_zero(values: np.ndarray) -> np.ndarray:
    """A forest may predict 0, which no link takes. It counts as half a case in all the rows."""
    return np.where(values > 0, values, values[values > 0].min(initial=0.5 / len(values)))


def _off_bounds(probability: np.ndarray) -> np.ndarray:
    return np.where(probability < 1, _off_zero(probability), 1 - _off_zero(1 - probability))


def _coefficient(
    estimator: Callable[..., Regression], sample: Sample, formula: str, **columns: np.ndarray
) -> Estimate:
    """The last coefficient of a regression on these rows, with their weights and their groups."""
    settings: dict[str, Any] = {}
    if sample.weights is not None:
        columns["weights"], settings = sample.weights, {"weights": "weights", "se": "hc1"}
    if sample.groups is not None and np.ptp(sample.groups):
        columns["cluster"], settings["cluster"] = sample.groups, "cluster"
    try:
        row = estimator(formula, **settings).fit(pd.DataFrame(columns)).coef_table().iloc[-1]
    except ShrinkwoodError:  # too few rows, one class, or a perfect ranking
        return _UNDEFINED
    return Estimate(float(row["estimate"]), float(row["std_error"]))


def _of_risks(scorer: Scorer, pseudo: np.ndarray, risk: np.ndarray) -> tuple[Estimate, Estimate]:
    """The slope and the intercept on the scale log(-log(1 - risk)): that of a Cox model's lp.

    The slope is Cox's, except with competing events, where a hazard does not settle the risk.
    """
    sample, lp = scorer.sample, np.log(-np.log1p(-_off_bounds(risk)))
    ones = np.ones((len(lp), 1))
    if competing_of(sample) is None:
        columns = {"time": sample.y, "event": events_of(sample), "lp": lp}
        slope = _coefficient(Cox, sample, "Surv(time, event) ~ lp", **columns)
    else:
        change = _cloglog_regression(scorer, pseudo, np.c_[ones, lp - lp.mean()], lp)
        slope = change._replace(value=1 + change.value)
    return slope, _cloglog_regression(scorer, pseudo, ones, lp)


def _cloglog_regression(
    scorer: Scorer, y: np.ndarray, columns: np.ndarray, offset: np.ndarray
) -> Estimate:
    """The last of the θ (p,) that minimise Σ w (y - μ)², where μ = 1 - exp(-exp(Xθ + offset)).

    X is `columns` (n, p). With J = ∂μ/∂θ, Gauss and Newton's update is θ ← θ + (J'WJ)⁻¹J'W(y - μ).
    The standard error is the sandwich's, as pseudo-values need (Klein and Andersen 2005). Its bread
    is the full Hessian, since the residuals of miscalibrated risks do not average out.
    """
    weights = scorer.weights / scorer.weights.sum()

    def at(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The residuals, and the first and second derivatives of μ in its linear predictor."""
        hazard = np.exp(np.minimum(columns @ theta + offset, 50))
        first = hazard * np.exp(-hazard)
        return y + np.expm1(-hazard), first, first * (1 - hazard)

    def objective(theta: np.ndarray) -> tuple[float, Callable[[], tuple[np.ndarray, np.ndarray]]]:
        residuals, first, _second = at(theta)
        return weights @ residuals**2, lambda: (
            (weights * residuals * first) @ columns,
            gram(columns, weights * first**2),
        )

    start = np.zeros(columns.shape[1])
    for last in islice(newton_iterates(objective, start, rounding=0.0), _MOST_STEPS):
        if np.abs(last.step).max() < 1e-9 and np.linalg.cond(last.information) < 1e12:
            residuals, first, second = at(last.theta)
            hessian = last.information - (columns.T * (weights * residuals * second)) @ columns
            influence = residuals * first * (columns @ np.linalg.inv(hessian)[-1])
            return Estimate(float(last.theta[-1]), scorer.mean(influence).std_error)
    return _UNDEFINED


def pseudo_values(sample: Sample, horizon: float) -> np.ndarray:
    """For each row, what stands for "had the event by the horizon" though it may be censored.

    It is Aalen and Johansen's risk plus the row's influence on it, as in R's survival::pseudo.
    """
    weights, has_left = sample.weights_or_ones, exits_of(sample) & (sample.y <= horizon)
    has_event = has_left & events_of(sample)
    rank = np.unique(sample.y, return_inverse=True)[1]
    at_risk = np.cumsum(np.bincount(rank, weights)[::-1])[::-1]
    hazard, any_hazard = (np.bincount(rank, weights * e) / at_risk for e in (has_event, has_left))
    survival_before = np.r_[1.0, np.cumprod(1 - any_hazard)[:-1]]
    incidence = np.cumsum(survival_before * hazard)
    # The risk's derivatives in each time's hazard of the event, and in that of any event.
    direct = survival_before / at_risk
    indirect = (incidence - incidence[-1]) / np.maximum(1 - any_hazard, 1e-300) / at_risk
    expected = np.cumsum(direct * hazard + indirect * any_hazard)
    influence = direct[rank] * has_event + indirect[rank] * has_left - expected[rank]
    return incidence[-1] + weights.sum() * influence
