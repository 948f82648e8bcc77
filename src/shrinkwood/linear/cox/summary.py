"""The summary of `Cox`."""

from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.language import number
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
_RATIOS = {"estimate": "Hazard ratio", "conf_low": "2.5%", "conf_high": "97.5%"}


def _tests(stats: pd.Series, is_robust: bool) -> list[str]:
    tests = {"Likelihood ratio": ("chi2", "chi2"), "Wald test": ("wald_chi2", "wald")}
    tests |= {"Score (log-rank) test": ("score_chi2", "score")}
    if is_robust:  # the other two assume independent rows of equal weight
        tests = {"Wald test (robust)": tests["Wald test"]}
    return [
        f"{label}: {_figure(stats[key])} on {number(stats['df_model'])} DF, p-value:"
        f" {_p_value(stats[f'{prefix}_p_value']) or 'none, as too few clusters inform it'}"
        for label, (key, prefix) in tests.items()
    ]


def cox_summary(model: Any) -> Summary:
    stats, design = model.fit_stats(), model.design_
    opening = [
        f"Event: {design.event_condition}, in {number(stats['n_events'])} rows; the other"
        f" {number(stats['n'] - stats['n_events'])} are censored. Ties: {model.ties.title()}."
    ]
    if strata := design.formula.strata:
        count = len(np.unique(model.baseline_hazard_.strata))
        opening.append(f"Baseline hazards: {number(count)}, by {' and '.join(strata)}.")
    blocks: list[str | pd.DataFrame] = ["\n".join(opening + _errors(model, stats))]
    lines = [
        f"Concordance: {number(stats['concordance'], 3) or 'not defined'} (standard error:"
        f" {number(stats['concordance_std_error'], 2) or 'not defined'})"
    ]
    if design.names:
        ratios = model.coef_table(exponentiate=True)[list(_RATIOS)].rename(columns=_RATIOS)
        blocks += [_coefficients(model), _LEGEND, ratios]
    cautions = _cautions(model, stats) if design.names else []
    if strata and model.aliased_:
        cautions.append("A column that is constant within each stratum has no estimate.")
    if stats["n_events"] < _EVENTS_PER_COEFFICIENT * stats["df_model"]:
        cautions.append(
            f"There are fewer than {_EVENTS_PER_COEFFICIENT} events per coefficient, so the ratios"
            " tend to be too far from 1. Use fewer terms, or Ridge(family='cox')."
        )
    if stats["df_model"]:
        lines += _tests(stats, model.errors_used != "classical")
        cautions.append("Each ratio is taken to hold at all times: see proportional_hazards(data).")
    blocks += ["\n".join(lines), "\n".join(cautions)]
    return Summary(title("Cox regression", model.formula), blocks)
