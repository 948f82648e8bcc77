"""The summary of `OLS`, with or without instruments."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shrinkwood.errors import listed
from shrinkwood.inference.anderson_rubin import AndersonRubin
from shrinkwood.language import _, number
from shrinkwood.linear.instruments import WEAK_BELOW, weak_terms
from shrinkwood.linear.model import Inferential
from shrinkwood.linear.summaries import (
    figure,
    line_of_test,
    on_degrees,
    p_value,
    summary_of,
    wald_p_value,
)
from shrinkwood.results.summary import Summary


def ols_summary(
    model: Inferential, first_stage: pd.DataFrame | None, weak: AndersonRubin | None
) -> Summary:
    stats = model.fit_stats()
    if first_stage is None:
        return summary_of(model, model.family_object.title, [], _fit(model, stats))
    instruments = [*_instruments(model, first_stage, stats)]
    if weak:
        instruments += _weak_instruments(first_stage.index[0], weak)
    return summary_of(model, _("Two-stage least squares"), [], _fit(model, stats), instruments)


def _fit(model: Inferential, stats: pd.Series) -> Iterator[str]:
    label = _(" (uncentred)") if "uncentred" in stats else ""
    yield on_degrees(_("Residual standard error"), stats["sigma"], stats["df_resid"])
    r2, adjusted = figure(stats["r2"]), figure(stats["adj_r2"])
    line = _(
        "R²{label}: {r2}, adjusted R²{label}: {adjusted}", label=label, r2=r2, adjusted=adjusted
    )
    if "r2_within" in stats:
        line += _(", within R²: {r2}", r2=figure(stats["r2_within"]))
    yield line
    test = {"f": figure(stats["f"]), "df": number(stats["df_model"])}
    if model.corrects_few_clusters and not np.isnan(stats["f"]):
        yield _(
            "F-statistic (robust Wald): {f} on {df} DF, p-value (CR2): {p_value}",
            **test,
            p_value=wald_p_value(stats["f_p_value"]),
        )
    elif not np.isnan(stats["f"]):
        yield _(
            "F-statistic{robust}: {f} on {df} and {df_resid} DF, p-value: {p_value}",
            **test,
            robust=_(" (robust Wald)") * model._is_robust(),
            df_resid=number(model.estimate_.df or 0),
            p_value=p_value(stats["f_p_value"]),
        )
    if label:
        yield _("With no constant, R² and F compare the fit with zero, not with the mean.")
    if stats["df_resid"] > 0 and stats["r2"] > 1 - 1e-14:
        yield _("The fit is essentially perfect, so its errors and tests reflect rounding.")


def _instruments(model: Inferential, first_stage: pd.DataFrame, stats: pd.Series) -> Iterator[str]:
    for term, row in first_stage.iterrows():
        label = _("First-stage F for {term}", term=term)
        line = line_of_test(label, row["f"], row["df"], p_value(row["p_value"]))
        if "conditional_f" in row:
            line += _("; conditional on the other terms: {f}", f=figure(row["conditional_f"]))
        yield line
    test = "Hansen" if model._is_robust() else "Sargan"
    for label, name, statistic in (
        (_("Overidentification ({test})", test=test), "overid", "overid_chi2"),
        (_("Endogeneity (Wu-Hausman)"), "endogeneity", "endogeneity_f"),
    ):
        if statistic in stats:
            p = p_value(stats[f"{name}_p_value"])
            yield line_of_test(label, stats[statistic], stats[f"{name}_df"], p)
    if "overid_chi2" not in stats:
        yield _("With no instrument to spare, overidentification cannot be tested.")
    if len(first_stage) > 1 and (weak := weak_terms(first_stage)):
        yield _(
            "The instruments are weak for {weak} (F below {weak_below}). With several"
            " instrumented terms, the intervals and p-values then do not hold.",
            weak=listed(weak),
            weak_below=WEAK_BELOW,
        )


def _weak_instruments(term: str, test: AndersonRubin) -> Iterator[str]:
    yield _(
        "The instruments are weak (F below {weak_below}), so the p-value and interval of {term} are"
        " Anderson and Rubin's. Its standard error, and the other tests, may mislead.",
        weak_below=WEAK_BELOW,
        term=term,
    )
    pieces = test.confidence_set(0.95)
    values = _(", or ").join(_in_words(*piece) for piece in pieces)
    if not pieces:
        yield _(
            "The 95% confidence set is empty: every value is rejected, which suggests that an"
            " instrument is not valid."
        )
    elif len(pieces) > 1:
        yield _(
            "The 95% confidence set is split: {pieces}. coef_table() gives its outer bounds.",
            pieces=values,
        )
    elif np.isinf(pieces[0]).any():
        yield _("The 95% confidence set is unbounded: {values}.", values=values)
    else:
        yield _("The 95% confidence interval is {values}.", values=values)


def _in_words(low: float, high: float) -> str:
    if np.isinf(low):
        return _("any value") if np.isinf(high) else _("below {high}", high=figure(high))
    if np.isinf(high):
        return _("above {low}", low=figure(low))
    return _("from {low} to {high}", low=figure(low), high=figure(high))
