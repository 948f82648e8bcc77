"""The summary of `Cox`."""

from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.language import _, number, percent
from shrinkwood.linear.summaries import (
    _LEGEND,
    _cautions,
    _coefficients,
    _errors,
    _figure,
    _p_value,
    title,
)
from shrinkwood.results.summary import Summary

_EVENTS_PER_COEFFICIENT = 5


def _tests(stats: pd.Series, is_robust: bool) -> list[str]:
    tests = {_("Likelihood ratio"): ("chi2", "chi2"), _("Wald test"): ("wald_chi2", "wald")}
    tests |= {_("Score (log-rank) test"): ("score_chi2", "score")}
    if is_robust:  # the other two assume independent rows of equal weight
        tests = {_("Wald test (robust)"): ("wald_chi2", "wald")}
    return [
        _(
            "{label}: {statistic} on {df} DF, p-value: {p_value}",
            label=label,
            statistic=_figure(stats[key]),
            df=number(stats["df_model"]),
            p_value=_p_value(stats[f"{prefix}_p_value"])
            or _("none, as too few clusters inform it"),
        )
        for label, (key, prefix) in tests.items()
    ]


def cox_summary(model: Any) -> Summary:
    stats, design = model.fit_stats(), model.design_
    opening = [
        _(
            "Event: {event}, in {n_events} rows; the other {n_censored} are censored. Ties:"
            " {ties}.",
            event=design.event_condition,
            n_events=number(stats["n_events"]),
            n_censored=number(stats["n"] - stats["n_events"]),
            ties=model.ties.title(),
        )
    ]
    if strata := design.formula.strata:
        count = len(np.unique(model.baseline_hazard_.strata))
        opening.append(
            _(
                "Baseline hazards: {count}, by {names}.",
                count=number(count),
                names=_(" and ").join(strata),
            )
        )
    blocks: list[str | pd.DataFrame] = ["\n".join(opening + _errors(model, stats))]
    lines = [
        _(
            "Concordance: {value} (standard error: {error})",
            value=number(stats["concordance"], 3) or _("not defined"),
            error=number(stats["concordance_std_error"], 2) or _("not defined"),
        )
    ]
    if design.names:
        headers = {
            "estimate": _("Hazard ratio"),
            "conf_low": percent(0.025, 1),
            "conf_high": percent(0.975, 1),
        }
        ratios = model.coef_table(exponentiate=True)[list(headers)].rename(columns=headers)
        blocks += [_coefficients(model), _(_LEGEND), ratios]
    cautions = _cautions(model, stats) if design.names else []
    if strata and model.aliased_:
        cautions.append(_("A column that is constant within each stratum has no estimate."))
    if stats["n_events"] < _EVENTS_PER_COEFFICIENT * stats["df_model"]:
        cautions.append(
            _(
                "There are fewer than {count} events per coefficient, so the"
                " ratios tend to be too far from 1. Use fewer terms, or Ridge(family='cox').",
                count=_EVENTS_PER_COEFFICIENT,
            )
        )
    if stats["df_model"]:
        lines += _tests(stats, model.errors_used != "classical")
        cautions.append(
            _("Each ratio is taken to hold at all times: see proportional_hazards(data).")
        )
    blocks += ["\n".join(lines), "\n".join(cautions)]
    return Summary(title(_("Cox regression"), model.formula), blocks)
