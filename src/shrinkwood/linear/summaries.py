"""The summaries of `OLS` and `GLM`."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.errors import listed
from shrinkwood.inference.anderson_rubin import AndersonRubin
from shrinkwood.inference.wald import untested
from shrinkwood.language import localised, number
from shrinkwood.linear.instruments import WEAK_BELOW, weak_terms
from shrinkwood.linear.model import Inferential
from shrinkwood.results.summary import Summary

_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
_LEGEND = "Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
_HIGH_VIF = 10
_FEW_CLUSTERS = 30
_CLEARLY_BELOW = 0.001
_POISSON_FROM = 1e4


def _p_value(p: float) -> str:
    return localised("<2e-16") if p < 2e-16 else number(p, 3)


def _figure(value: float) -> str:
    return number(value, 4) or "not defined"


def title(name: str, formula: str | None) -> str:
    return name if formula is None else f"{name}: {formula}"


def rows_used(n: float, n_dropped: int) -> str:
    return f"{number(n)} rows used, {number(n_dropped)} dropped for missing values."


def _coefficients(model: Inferential) -> pd.DataFrame:
    table = model.coef_table()
    letter = "z" if model.estimate_.df is None else "t"
    stars = [next((s for cut, s in _STARS.items() if p < cut), "") for p in table["p_value"]]
    columns = {
        "Estimate": [number(value, 4) or "aliased" for value in table["estimate"]],
        "Std. Error": table["std_error"],
        f"{letter} value": table["statistic"].map(lambda value: number(value, 3)),
        f"Pr(>|{letter}|)": table["p_value"].map(_p_value),
        "": [star.ljust(3) for star in stars],
    }
    shown = pd.DataFrame(columns, table.index)
    if few := model.estimate_.few_clusters:
        errors, df = few.errors(model._coefficient_contrasts())
        known = table["estimate"].notna().to_numpy()
        heading = "Test error" if len(model.cluster_columns) > 1 else "CR2 error"
        shown.insert(3, heading, np.where(known, errors, np.nan))
        shown.insert(4, "df", [number(value, 3) for value in np.where(known, df, np.nan)])
    return shown


def _absorbed(model: Inferential, stats: pd.Series) -> list[str]:
    if "n_absorbed" not in stats:
        return []
    sizes = np.add.reduceat(model.effects_.information > 0, model.effects_.starts[:-1])
    named = (
        f"{name} ({number(size)} levels)"
        for name, size in zip(model.absorbed_factors, sizes.tolist(), strict=True)
    )
    lines = [f"Fixed effects: {', '.join(named)}."]
    if count := stats["n_singletons"]:
        lines.append(f"Singletons dropped, as each is alone in its level: {number(count)}.")
    if count := stats.get("n_all_zero"):
        lines.append(f"Rows dropped, as their level has only zero counts: {number(count)}.")
    return lines


def _why_robust(model: Any, stats: pd.Series) -> str:
    if model.response_task == "proportion" and "n_trials" not in stats:
        return "shares with no number of trials"
    is_weighted = model.has_relative_weights if "n_trials" in stats else model.weights is not None
    return "the weights" if is_weighted else "overdispersion"


def _errors(model: Inferential, stats: pd.Series) -> list[str]:
    lines = [rows_used(stats["n"], model.n_dropped_), *_absorbed(model, stats)]
    if model.weights is not None:
        lines.append(f"Weights: {model.weights if isinstance(model.weights, str) else 'given'}.")
    if "n_clusters" in stats:
        columns, count = model.cluster_columns, number(stats["n_clusters"])
        by = f" by {' and '.join(columns)}" if columns else ""
        if len(columns) > 1:
            lines.append(f"Standard errors: clustered{by} ({count} clusters in the fewest).")
        else:
            lines.append(f"Standard errors: clustered{by} ({count} clusters).")
        if model.corrects_few_clusters and len(columns) > 1:
            lines.append(
                "P-values and intervals use the most cautious of these errors and of each way's"
                " CR2 error, on its degrees of freedom (df)."
            )
        elif model.corrects_few_clusters:
            lines.append(
                "P-values and intervals use the CR2 error, on Bell and McCaffrey's degrees of"
                " freedom (df)."
            )
    elif model._is_robust():
        because = f", because of {_why_robust(model, stats)}" if model.se is None else ""
        lines.append(f"Standard errors: robust ({model.errors_used.upper()}){because}.")
    elif model.se is None:
        lines.append("Standard errors: classical.")
    return lines


def _cautions(model: Inferential, stats: pd.Series) -> list[str]:
    lines = []
    if model.aliased_ and "n_absorbed" in stats:
        lines.append(
            "Not estimable, as the fixed effects, alone or with other columns, absorb them:"
            f" {listed(model.aliased_)}."
        )
    elif model.aliased_:
        lines.append(f"Not estimable, as other columns determine them: {listed(model.aliased_)}.")
    factors = model.collinearity()["se_factor"]
    inflated = factors[np.isfinite(factors) & (factors**2 > _HIGH_VIF)]
    if len(inflated):
        lines.append(
            f"Collinearity widens the intervals of {listed(inflated.index)} up to"
            f" {number(inflated.max(), 2)} times. See collinearity() and condition_indices()."
        )
    if model.corrects_few_clusters:
        table = model.coef_table()
        if len(alone := untested(table[table["p_value"].isna()])):
            lines.append(
                f"No p-value or interval for {listed(alone)}: one cluster alone carries each, so"
                " nothing shows how it would vary from one cluster to another."
            )
    elif stats.get("n_clusters", np.inf) < _FEW_CLUSTERS:  # fitted before the correction existed
        lines.append("With so few clusters, these errors tend to be too small.")
    if stats["df_resid"] <= 0:
        lines.append("There are as many coefficients as rows, so the fit is exact by construction.")
    return lines


def _summary(
    model: Inferential, before: list[str], after: list[str], instruments: list[str] | None = None
) -> Summary:
    stats, cautions = model.fit_stats(), _cautions(model, model.fit_stats())
    paragraphs = [before + _errors(model, stats), [_LEGEND], after, instruments or [], cautions]
    opening, *closing = ("\n".join(lines) for lines in paragraphs)
    name = "Two-stage least squares" if instruments else model.family_object.title
    return Summary(title(name, model.formula), [opening, _coefficients(model), *closing])


def _instruments(model: Inferential, first_stage: pd.DataFrame, stats: pd.Series) -> list[str]:
    lines = []
    for term, row in first_stage.iterrows():
        line = (
            f"First-stage F for {term}: {_figure(row['f'])} on {number(row['df'])} DF, p-value:"
            f" {_p_value(row['p_value']) or 'not defined'}"
        )
        if "conditional_f" in row:
            line += f"; conditional on the other terms: {_figure(row['conditional_f'])}"
        lines.append(line)
    tests = {
        f"Overidentification ({'Hansen' if model._is_robust() else 'Sargan'})": "overid_chi2",
        "Endogeneity (Wu-Hausman)": "endogeneity_f",
    }
    for label, key in tests.items():
        if key in stats:
            name = key.partition("_")[0]
            lines.append(
                f"{label}: {_figure(stats[key])} on {number(stats[f'{name}_df'])} DF, p-value:"
                f" {_p_value(stats[f'{name}_p_value']) or 'not defined'}"
            )
    if "overid_chi2" not in stats:
        lines.append("With no instrument to spare, overidentification cannot be tested.")
    if len(first_stage) > 1 and (weak := weak_terms(first_stage)):
        lines.append(
            f"The instruments are weak for {listed(weak)} (F below {WEAK_BELOW}). With several"
            " instrumented terms, the intervals and p-values then do not hold."
        )
    return lines


def _weak_instruments(term: str, test: AndersonRubin) -> list[str]:
    pieces = test.confidence_set(0.95)
    lines = [
        f"The instruments are weak (F below {WEAK_BELOW}), so the p-value and interval of {term}"
        " are Anderson and Rubin's. Its standard error, and the other tests, may mislead."
    ]
    if not pieces:
        lines.append(
            "The 95% confidence set is empty: every value is rejected, which suggests that an"
            " instrument is not valid."
        )
    elif len(pieces) > 1:
        lines.append(
            f"The 95% confidence set is split: {', or '.join(map(_in_words, pieces))}."
            " coef_table() gives its outer bounds."
        )
    elif np.isinf(pieces[0]).any():
        lines.append(f"The 95% confidence set is unbounded: {_in_words(pieces[0])}.")
    else:
        lines.append(f"The 95% confidence interval is {_in_words(pieces[0])}.")
    return lines


def _in_words(piece: tuple[float, float]) -> str:
    low, high = piece
    if np.isinf(low):
        return "any value" if np.isinf(high) else f"below {_figure(high)}"
    return f"above {_figure(low)}" if np.isinf(high) else f"from {_figure(low)} to {_figure(high)}"


def ols_summary(
    model: Inferential, first_stage: pd.DataFrame | None, weak: AndersonRubin | None
) -> Summary:
    stats = model.fit_stats()
    label = " (uncentred)" if "uncentred" in stats else ""
    lines = [
        f"Residual standard error: {_figure(stats['sigma'])} on {number(stats['df_resid'])} degrees"
        " of freedom",
        f"R²{label}: {_figure(stats['r2'])}, adjusted R²{label}: {_figure(stats['adj_r2'])}",
    ]
    if "r2_within" in stats:
        lines[-1] += f", within R²: {_figure(stats['r2_within'])}"
    if model.corrects_few_clusters and not np.isnan(stats["f"]):
        p_value = _p_value(stats["f_p_value"]) or "none, as too few clusters inform it"
        lines.append(
            f"F-statistic (robust Wald): {_figure(stats['f'])} on {number(stats['df_model'])} DF,"
            f" p-value (CR2): {p_value}"
        )
    elif not np.isnan(stats["f"]):
        robust = " (robust Wald)" * model._is_robust()
        lines.append(
            f"F-statistic{robust}: {_figure(stats['f'])} on {number(stats['df_model'])} and"
            f" {number(model.estimate_.df or 0)} DF, p-value: {_p_value(stats['f_p_value'])}"
        )
    if label:
        lines.append("With no constant, R² and F compare the fit with zero, not with the mean.")
    if stats["df_resid"] > 0 and stats["r2"] > 1 - 1e-14:
        lines.append("The fit is essentially perfect, so its errors and tests reflect rounding.")
    if first_stage is None:
        return _summary(model, [], lines)
    instruments = _instruments(model, first_stage, stats)
    if weak:
        instruments += _weak_instruments(first_stage.index[0], weak)
    return _summary(model, [], lines, instruments)


def _cutpoints(model: Any, stats: pd.Series) -> list[str]:
    lines = ["Cutpoints, with their standard errors:"]
    for name, row in model.cutpoint_table().iterrows():
        lines.append(f"  {name}: {_figure(row['estimate'])} ({_figure(row['std_error'])})")
    if stats.get("brant_p_value", 1) < _CLEARLY_BELOW:
        lines.append(
            "The proportional odds assumption fails: the slopes differ from one cutpoint to"
            f" another (Brant's test: {_figure(stats['brant_chi2'])} on {number(stats['brant_df'])}"
            f" DF, p-value: {_p_value(stats['brant_p_value'])}). Each estimate averages unequal"
            " effects: compare with family='multinomial'."
        )
    return lines


def glm_summary(model: Any) -> Summary:
    stats, response, family = model.fit_stats(), model.design_.response_name, model.estimate_.family
    before = []
    if family.is_ordered:
        ranked = " < ".join(map(str, model.classes_[model.class_order_]))
        before = [f"Classes of {response}: {ranked}. A positive estimate favours the higher ones."]
    elif "n_trials" in stats:
        before = [f"Each row is a share of successes, in {number(stats['n_trials'])} trials."]
    elif family.per_class:
        before = [f"Each class of {response} is set against {str(model.baseline_class_)!r}."]
    elif family.two_classes:
        before = [f"Positive class: {response} = {str(model.positive_class_)!r}."]
    label = " (uncentred)" if "uncentred" in stats else ""
    lines = [
        f"{name}: {_figure(stats[deviance])} on {number(stats[df])} degrees of freedom"
        for name, deviance, df in (
            (f"Null deviance{label}", "null_deviance", "df_null"),
            ("Residual deviance", "deviance", "df_resid"),
        )
    ]
    robust = model._is_robust()
    if stats["df_model"] and not robust:
        lines.append(
            f"Likelihood ratio: {_figure(stats['chi2'])} on {number(stats['df_model'])} DF,"
            f" p-value: {_p_value(stats['chi2_p_value'])}"
        )
    if "wald_chi2" in stats:
        p_value = _p_value(stats["wald_p_value"]) or "none, as too few clusters inform it"
        lines.append(
            f"Wald test of all slopes (robust): {_figure(stats['wald_chi2'])} on"
            f" {number(stats['wald_df'])} DF, p-value: {p_value}"
        )
    if not np.isnan(stats["aic"]):
        lines.append(f"AIC: {_figure(stats['aic'])}")
    lines += [f"{name.capitalize()}: {_figure(value)}" for name, value in asdict(family).items()]
    if stats.get("theta", 0) > _POISSON_FROM:
        lines.append("So large a theta means little or no overdispersion: see family='poisson'.")
    if model.has_relative_weights:
        lines.append("These figures take the weights as relative, with a mean of 1.")
    dispersion, nominal = stats["dispersion"], family.nominal_rows
    if model.response_task == "proportion" and "n_trials" not in stats:
        return _summary(model, before, lines)  # no variance is expected of such shares
    if family.is_ordered:
        lines = [*_cutpoints(model, stats), "", *lines]
    if nominal or family.estimates_dispersion:
        where = f", where {nominal} give 1" if nominal else ""
        lines.append(f"Dispersion (Pearson): {_figure(dispersion)}{where}")
    if family.is_overdispersed(dispersion, stats["df_resid"]):
        remedy = (
            "The robust errors allow for it."
            if robust
            else "These errors assume that there is none: use se='hc1'."
        )
        lines.append(
            f"There is overdispersion: the counts spread {number(np.sqrt(dispersion), 2)} times"
            f" wider than {nominal}. {remedy}"
        )
    return _summary(model, before, lines)
