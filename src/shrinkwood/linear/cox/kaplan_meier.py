"""Curves by group: Kaplan and Meier's survival, and Aalen and Johansen's incidence."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shrinkwood.design.frames.table import is_dask
from shrinkwood.design.intake import training_sample
from shrinkwood.design.response.censored_times import Survival, picks_values
from shrinkwood.design.roles import Roles
from shrinkwood.design.survey import Survey
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number
from shrinkwood.estimator.competing import with_cause
from shrinkwood.families.cox import entry_of, survival_of
from shrinkwood.linear.cox.curve_groups import curve_groups
from shrinkwood.linear.cox.curves import SurvivalCurves, with_interval
from shrinkwood.linear.cox.survey_curves import SurveyCurves, WeightedCurve
from shrinkwood.numerics.censored import count_at, product_limit


def kaplan_meier(
    formula: str,
    data: Any,
    *,
    cause: str | int | None = None,
    survey: Survey | None = None,
    level: float = 0.95,
    interval: str = "log",
) -> SurvivalCurves:
    """The share still without an event at each time, by group, as R's survfit.

    With competing risks, it is the share that has had each cause. The table also has `summary()`,
    `medians()`, `restricted_mean(horizon)`, `log_rank()`, `survival_at(times)`, `risk_at(times)`
    and `predict_risk(new, times)`, and `plot.survival` draws it.

    Args:
        formula: "Surv(time, event) ~ 1", or with the columns that make the groups on the right.
            With "+ strata(g)", the log-rank test compares groups within each level of g.
            "Surv(start, stop, event)" lets rows enter late. In "Surv(time, cause)", 0 or a label
            marks the censored times, and the other values compete.
        cause: the one to keep. By default all have curves, and tests and predictions are of 1.
        survey: a `Survey`. Curves are then weighted, and errors and tests follow its design.
        interval: the scale of the intervals: "log", "log-log" or "plain".

    >>> import shrinkwood as sw
    >>> curves = sw.kaplan_meier("Surv(week, arrest) ~ fin", sw.datasets.load("recidivism"))
    >>> curves.survival_at(52)["survival"].round(3).tolist()
    [0.694, 0.778]
    >>> curves.log_rank().round(3).to_dict()
    {'chi2': 3.838, 'df': 1.0, 'p_value': 0.05}
    """
    check_number("level", level, 0, 1, strict=True)
    check_choice("interval", interval, ("log", "log-log", "plain"))
    if not isinstance(formula, str) or is_dask(data):
        raise ShrinkwoodError(
            "kaplan_meier takes a formula and then a table in memory, as in"
            " kaplan_meier('Surv(time, event) ~ arm', data)."
        )
    sample = training_sample(formula, data, task="survival", roles=Roles(survey=survey))
    sample = with_cause(sample, cause)
    design, groups, start = sample.design, curve_groups(sample), entry_of(sample)
    design.formula.check_taken_by(
        "kaplan_meier", smooths=False, absorbs=False, takes_instruments=False, takes_strata=True
    )
    causes = []
    if design.statuses and design.statuses.competing and not picks_values(design.formula.response):
        causes = design.statuses.causes if cause is None else design.statuses.events
    if survey is not None and (causes or survival_of(sample).competing is not None):
        raise ShrinkwoodError(
            "A survey's curves cannot have competing risks. Give Surv a true/false event, or use"
            " Cox with cause and survey."
        )
    parts, entries = [], {}
    for key, rows in groups.items():
        response = survival_of(sample).take(rows)
        curves = (
            _incidences(response, causes, level, interval)
            if causes
            else [_survival(response, level, interval)]
        )
        for columns in curves:
            if survey is not None:
                columns |= WeightedCurve(sample, rows).columns(level, interval)
            labels = zip(("group", "stratum"), key, strict=False)
            parts.append({k: np.full(len(columns["time"]), v, object) for k, v in labels} | columns)
        if start is not None:
            entries[key] = np.sort(start[rows][start[rows] > start.min()])
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    table = (SurvivalCurves if survey is None else SurveyCurves).of(columns, design, entries)
    if isinstance(table, SurveyCurves):
        table.keep_sample(sample)
    table.attrs = {
        "formula": formula,
        "time": design.time_name,
        "event": design.event and design.event_condition,
        "level": level,
        "interval": interval,
        "n_dropped": sample.n_dropped,
    }
    return table


def _counts(**counts: np.ndarray) -> dict[str, np.ndarray]:
    return {name: values.astype(np.int64) for name, values in counts.items()}


def _survival(rows: Survival, level: float, interval: str) -> dict[str, np.ndarray]:
    """With Greenwood's errors. Competing events are counted apart, and also as censored."""
    curve = product_limit(rows.y, rows.event, start=rows.start)
    counts = _counts(n_at_risk=curve.at_risk, n_events=curve.events, n_censored=curve.censored)
    if (competing := rows.competing) is not None:
        counts |= _counts(n_competing=count_at(curve, rows.y, competing))
    std_error = curve.survival * np.where(curve.survival > 0, np.sqrt(curve.log_variance()), np.nan)
    estimates = with_interval("survival", curve.survival, std_error, level, interval)
    return {"time": curve.times} | counts | estimates


def _incidences(
    rows: Survival, causes: list[str], level: float, interval: str
) -> Iterator[dict[str, np.ndarray]]:
    curve = product_limit(rows.y, rows.exits, start=rows.start)
    for cause in causes:
        events = count_at(curve, rows.y, rows.with_events([cause]).event)
        risk, variance = curve.incidence(events)
        counts = _counts(
            n_at_risk=curve.at_risk,
            n_events=events,
            n_competing=curve.events - events,
            n_censored=curve.censored,
        )
        when = {"cause": np.full(len(risk), cause, object), "time": curve.times}
        yield when | counts | with_interval("risk", risk, np.sqrt(variance), level, interval)
