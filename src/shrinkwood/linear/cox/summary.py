"""The summary of `Cox`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.language import _, number, percent
from shrinkwood.linear.summaries import (
    cautions,
    coefficients,
    line_of_test,
    rows_and_errors,
    title,
    wald_p_value,
)
from shrinkwood.results.summary import Summary

_EVENTS_PER_COEFFICIENT = 5


def cox_summary(model: Any) -> Summary:
    stats = model.fit_stats()
    blocks: list[Any] = ["\n".join([*_events(model, stats), *rows_and_errors(model, stats)])]
    if model.design_.names:
        headers = {
            "estimate": _("Hazard ratio"),
            "conf_low": percent(0.025, 1),
            "conf_high": percent(0.975, 1),
        }
        ratios = model.coef_table(exponentiate=True)[list(headers)].rename(columns=headers)
        blocks += [*coefficients(model), ratios]
    blocks += ["\n".join(_tests(model, stats)), "\n".join(_cautions(model, stats))]
    return Summary(title(_("Cox regression"), model.formula), blocks)


def _events(model: Any, stats: pd.Series) -> Iterator[str]:
    yield _(
        "Event: {event}, in {n_events} rows; the other {n_censored} are censored. Ties: {ties}.",
        event=model.design_.event_condition,
        n_events=number(stats["n_events"]),
        n_censored=number(stats["n"] - stats["n_events"]),
        ties=model.ties.title(),
    )
    if names := _(" and ").join(model.design_.formula.strata):
        count = len(np.unique(model.baseline_hazard_.strata))
        yield _("Baseline hazards: {count}, by {names}.", count=number(count), names=names)


def _tests(model: Any, stats: pd.Series) -> Iterator[str]:
    yield _(
        "Concordance: {value} (standard error: {error})",
        value=number(stats["concordance"], 3) or _("not defined"),
        error=number(stats["concordance_std_error"], 2) or _("not defined"),
    )
    tests = {_("Likelihood ratio"): ("chi2", "chi2"), _("Wald test"): ("wald_chi2", "wald")}
    tests |= {_("Score (log-rank) test"): ("score_chi2", "score")}
    if model.errors_used != "classical":  # the other two assume independent rows of equal weight
        tests = {_("Wald test (robust)"): ("wald_chi2", "wald")}
    for label, (key, prefix) in tests.items() if stats["df_model"] else ():
        p = wald_p_value(stats[f"{prefix}_p_value"])
        yield line_of_test(label, stats[key], stats["df_model"], p)


def _cautions(model: Any, stats: pd.Series) -> Iterator[str]:
    if model.design_.names:
        yield from cautions(model, stats)
    if model.design_.formula.strata and model.aliased_:
        yield _("A column that is constant within each stratum has no estimate.")
    if stats["n_events"] < _EVENTS_PER_COEFFICIENT * stats["df_model"]:
        yield _(
            "There are fewer than {count} events per coefficient, so the ratios tend to be too far"
            " from 1. Use fewer terms, or Ridge(family='cox').",
            count=_EVENTS_PER_COEFFICIENT,
        )
    if stats["df_model"]:
        yield _("Each ratio is taken to hold at all times: see proportional_hazards(data).")
