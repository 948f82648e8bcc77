"""The summary of `GLM`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.language import _, number
from shrinkwood.linear.summaries import (
    figure,
    line_of_test,
    on_degrees,
    p_value,
    summary_of,
    title,
    wald_p_value,
)
from shrinkwood.results.summary import Summary

_CLEARLY_BELOW = 0.001
_POISSON_FROM = 1e4


def glm_summary(model: Any) -> Summary:
    stats, family = model.fit_stats(), model.estimate_.family
    lines = [*_fit(model, stats)]
    if model.response_task != "proportion" or "n_trials" in stats:  # else no variance is expected
        lines += _dispersion(model, stats)
    cutpoints = _cutpoints(model, stats) if family.is_ordered else []
    return summary_of(model, model.family_object.title, _response(model, stats), cutpoints, lines)


def _response(model: Any, stats: pd.Series) -> Iterator[str]:
    response, family = model.design_.response_name, model.estimate_.family
    if family.is_ordered:
        yield _(
            "Classes of {response}: {ranked}. A positive estimate favours the higher ones.",
            response=response,
            ranked=" < ".join(map(str, model.classes_[model.class_order_])),
        )
    elif "n_trials" in stats:
        yield _(
            "Each row is a share of successes, in {count} trials.", count=number(stats["n_trials"])
        )
    elif family.per_class:
        yield _(
            "Each class of {response} is set against {baseline_class!r}.",
            response=response,
            baseline_class=str(model.baseline_class_),
        )
    elif family.two_classes:
        yield _(
            "Positive class: {response} = {positive_class!r}.",
            response=response,
            positive_class=str(model.positive_class_),
        )


def _cutpoints(model: Any, stats: pd.Series) -> Iterator[str]:
    yield _("Cutpoints, with their standard errors:")
    for name, row in model.cutpoint_table().iterrows():
        value = f"{figure(row['estimate'])} ({figure(row['std_error'])})"
        yield "  " + title(name, value)
    if stats.get("brant_p_value", 1) < _CLEARLY_BELOW:
        yield _(
            "The proportional odds assumption fails: the slopes differ from one cutpoint to"
            " another (Brant's test: {chi2} on {df} DF, p-value: {p_value}). Each"
            " estimate averages unequal effects: compare with family='multinomial'.",
            chi2=figure(stats["brant_chi2"]),
            df=number(stats["brant_df"]),
            p_value=p_value(stats["brant_p_value"]),
        )


def _fit(model: Any, stats: pd.Series) -> Iterator[str]:
    label = _(" (uncentred)") if "uncentred" in stats else ""
    yield on_degrees(_("Null deviance") + label, stats["null_deviance"], stats["df_null"])
    yield on_degrees(_("Residual deviance"), stats["deviance"], stats["df_resid"])
    if stats["df_model"] and not model._is_robust():
        p = p_value(stats["chi2_p_value"])
        yield line_of_test(_("Likelihood ratio"), stats["chi2"], stats["df_model"], p)
    if "wald_chi2" in stats:
        label, p = _("Wald test of all slopes (robust)"), wald_p_value(stats["wald_p_value"])
        yield line_of_test(label, stats["wald_chi2"], stats["wald_df"], p)
    if not np.isnan(stats["aic"]):
        yield _("AIC: {aic}", aic=figure(stats["aic"]))
    for name, value in asdict(model.estimate_.family).items():
        yield title(name.capitalize(), figure(value))
    if stats.get("theta", 0) > _POISSON_FROM:
        yield _("So large a theta means little or no overdispersion: see family='poisson'.")
    if model.has_relative_weights:
        yield _("These figures take the weights as relative, with a mean of 1.")


def _dispersion(model: Any, stats: pd.Series) -> Iterator[str]:
    family = model.estimate_.family
    dispersion, nominal = stats["dispersion"], family.nominal_rows and _(family.nominal_rows)
    if nominal or family.estimates_dispersion:
        where = _(", where {nominal} give 1", nominal=nominal) if nominal else ""
        yield _("Dispersion (Pearson): {value}", value=figure(dispersion)) + where
    if family.is_overdispersed(dispersion, stats["df_resid"]):
        remedy = _("These errors assume that there is none: use se='hc1'.")
        yield _(
            "There is overdispersion: the counts spread {factor} times wider than {nominal}."
            " {remedy}",
            factor=number(np.sqrt(dispersion), 2),
            nominal=nominal,
            remedy=_("The robust errors allow for it.") if model._is_robust() else remedy,
        )
