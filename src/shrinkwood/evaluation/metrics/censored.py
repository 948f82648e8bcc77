"""Censored times in a comparison: the concordance, and the risk of the event by the horizon.

Held-out predictions are those of `FollowUp.forecast`: a risk score, then one minus the risk at
each time.
"""

from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.sample import Sample
from shrinkwood.estimator.conformal import effective_rows
from shrinkwood.estimator.follow_up import FollowUp
from shrinkwood.estimator.supervised import Regressor, Supervised
from shrinkwood.evaluation.metrics.rates import equal_bins
from shrinkwood.evaluation.metrics.scorer import Estimate, RowScorer, Scorer
from shrinkwood.families.cox import competing_of, events_of, exits_of
from shrinkwood.linear.baseline import Baseline
from shrinkwood.linear.cox.kaplan_meier import kaplan_meier
from shrinkwood.numerics.censored import Concordance, concordance, count_at, product_limit


def _concordance(scorer: Scorer, forecast: np.ndarray, members: Any = slice(None)) -> Concordance:
    """Rows are paired within a fold, since each fold's risk scores have their own origin.

    A row with a competing event never has the event, and so outlasts all (Wolbers and others 2009).
    """
    sample, stratum = scorer.sample, scorer.fold
    if (cox_stratum := sample.cox_strata) is not None:
        stratum = stratum * (cox_stratum.max() + 1) + cox_stratum[scorer.rows]
    competing = competing_of(sample)
    time = scorer.y if competing is None else np.where(competing[scorer.rows], np.inf, scorer.y)
    columns = time, events_of(sample)[scorer.rows], forecast[:, 0], scorer.weights, stratum
    return concordance(*(column[members] for column in columns))


def _relative_hazards(scorer: Scorer, forecast: np.ndarray) -> np.ndarray:
    """Each row's cumulative hazard at the horizon over that of its fit's training rows: a column of
    risk scores that have one origin in all folds."""
    sample, typical = scorer.sample, np.empty(len(forecast))
    for members, training in zip(scorer.members, scorer.outside_each_fold(), strict=True):
        baseline = Baseline(task="survival").protocol.fit_sample(training)
        held_out, horizon = sample.take(scorer.rows[members]), FollowUp.of(sample).horizon
        typical[members] = 1 - baseline.protocol.risk_sample(held_out, np.array([horizon]))[:, 0]
    row, overall = np.log(np.clip([forecast[:, -1], typical], 1e-300, 1 - 1e-12))
    return (row / overall).round(12)[:, None]  # so that the baseline ties


def concordance_over_folds(scorer: Scorer, forecast: np.ndarray) -> Estimate:
    if scorer.has_tiny_folds:
        return concordance_over_rows(scorer.pooled(), _relative_hazards(scorer, forecast))
    by_fold = np.array([_concordance(scorer, forecast, rows).value for rows in scorer.members])
    sizes = np.bincount(scorer.fold, scorer.weights)
    return Estimate(_concordance(scorer, forecast).value, scorer.std_error_by_fold(by_fold, sizes))


def concordance_over_rows(scorer: RowScorer, forecast: np.ndarray) -> Estimate:
    value, influence = _concordance(scorer, forecast)
    std_errors = [float(np.linalg.norm(np.bincount(unit, influence))) for unit in scorer.units]
    return Estimate(value, scorer.largest_std_error(std_errors))


def observed_risk(sample: Sample, rows: np.ndarray) -> Estimate:
    """The share of these rows with the event by the horizon: Aalen and Johansen's, which is Kaplan
    and Meier's if no other event competes.

    It is missing if the last of them was censored before then.
    """
    rows, horizon = np.flatnonzero(np.bincount(rows)), FollowUp.of(sample).horizon
    time, weights = sample.y[rows], sample.weights_or_ones[rows]
    weights = weights * (effective_rows(weights) / weights.sum())
    curve = product_limit(time, exits_of(sample)[rows], weights)
    if not (passed := np.count_nonzero(curve.times <= horizon)):
        return Estimate(0.0, 0.0)
    if curve.times[-1] < horizon and curve.survival[-1] > 0:
        return Estimate(np.nan, np.nan)
    risk, variance = curve.incidence(count_at(curve, time, weights * events_of(sample)[rows]))
    return Estimate(float(risk[passed - 1]), float(np.sqrt(variance[passed - 1])))


def predicted_risk(forecast: np.ndarray) -> np.ndarray:
    """Each row's probability of the event by the horizon."""
    return 1 - forecast[:, -1]


def held_out_columns(scorer: Scorer, forecast: np.ndarray) -> dict[str, np.ndarray]:
    horizon = FollowUp.of(scorer.sample).horizon
    columns = {
        "observed": scorer.y,
        "event": events_of(scorer.sample)[scorer.rows],
        "predicted": forecast[:, 0],
    }
    if (competing := competing_of(scorer.sample)) is None:
        return columns | {f"survival_{horizon:g}": forecast[:, -1]}
    risk = predicted_risk(forecast)
    return columns | {"competing": competing[scorer.rows], f"risk_{horizon:g}": risk}


class _EventBy(Regressor):
    """Predicts another model's probability of the event by a `horizon`."""

    model: Any = None
    horizon: float = 0.0

    def _predict_sample(self, sample: Sample) -> np.ndarray:
        return self.model.protocol.risk_sample(sample, np.array([self.horizon]))[:, 0]


def as_event_probability(model: Supervised, sample: Sample) -> Supervised:
    """The model whose predictions a report words: for censored times, probabilities."""
    if sample.task != "survival":
        return model
    event_model = _EventBy(model=model, horizon=FollowUp.of(sample).horizon)
    event_model.design_ = model.design_
    return event_model


def curves_by_risk(scorer: Scorer, forecast: np.ndarray, names: list[str]) -> pd.DataFrame:
    """The curves of the held-out rows, in as many groups of predicted risk as `names`."""
    first = np.unique(scorer.rows, return_index=True)[1]
    status = 2 * exits_of(scorer.sample) - events_of(scorer.sample)
    columns = {
        "time": scorer.y[first],
        "event": status[scorer.rows[first]],
        "group": pd.Categorical(
            np.take(names, equal_bins(predicted_risk(forecast[first]), len(names))), names[::-1]
        ),
    }
    return kaplan_meier("Surv(time, event, censored=0) ~ group", pd.DataFrame(columns), cause=1)
