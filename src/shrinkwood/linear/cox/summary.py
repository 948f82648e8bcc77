"""The lines of the summary of `Cox`. Plain values in."""

from collections.abc import Iterator

import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.errors import listed
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.summary import line_of_test, wald_p_value
from shrinkwood.language import _, number


def event_lines(design: Design, stats: pd.Series, ties: str, n_strata: int) -> Iterator[str]:
    yield _(
        "Event: {event}, in {n_events} rows; the other {n_censored} are censored. Ties: {ties}.",
        event=design.event_condition,
        n_events=number(stats["n_events"]),
        n_censored=number(stats["n"] - stats["n_events"]),
        ties=ties.title(),
    )
    if design.statuses and design.statuses.competing:
        yield _(
            "Of those, {count} had a competing event ({causes}), so the ratios are cause-specific.",
            count=number(stats["n_competing"]),
            causes=listed(design.statuses.competing),
        )
    if names := _(" and ").join(design.formula.strata):
        yield _("Baseline hazards: {count}, by {names}.", count=number(n_strata), names=names)


def advice_lines(design: Design, stats: pd.Series) -> Iterator[str]:
    response = design.formula.response
    if response and len(response.arguments) > 2 and "n_clusters" not in stats:
        yield _("If one person can have several events, give cluster= the column that names them.")
    if "n_competing" in stats:
        yield _("A risk depends on the hazards of all the causes: see predict_risk(new, times).")
    if stats["df_model"] and not design.formula.periods:
        yield _(
            "Each ratio is taken to hold at all times: see proportional_hazards(data). If one does"
            " not, tt(x, cuts=) gives a ratio for each period."
        )


def fit_lines(stats: pd.Series, covariance: Covariance) -> Iterator[str]:
    yield _(
        "Concordance: {value} (standard error: {error})",
        value=number(stats["concordance"], 3) or _("not defined"),
        error=number(stats["concordance_std_error"], 2) or _("not defined"),
    )
    yield from test_lines(stats, covariance, _("Score (log-rank) test"))


def test_lines(stats: pd.Series, covariance: Covariance, score_test: str) -> Iterator[str]:
    tests = {_("Likelihood ratio"): ("chi2", "chi2"), _("Wald test"): ("wald_chi2", "wald")}
    tests |= {score_test: ("score_chi2", "score")}
    if not covariance.is_classical:  # the other two assume independent rows of equal weight
        tests = {_("Wald test (robust)"): ("wald_chi2", "wald")}
    if stats["df_model"] and not covariance.rests_on_fills:
        for label, (key, prefix) in tests.items():
            p = wald_p_value(stats[f"{prefix}_p_value"])
            yield line_of_test(label, stats[key], stats["df_model"], p)
