"""The summaries of `OLS` and `GLM`."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from shrinkwood.errors import listed
from shrinkwood.inference.wald import untested
from shrinkwood.language import localised, number
from shrinkwood.linear.model import Inferential
from shrinkwood.results.summary import Summary

_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
_LEGEND = "Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
_HIGH_VIF = 10
_FEW_CLUSTERS = 30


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
        shown.insert(3, "CR2 error", np.where(known, errors, np.nan))
        shown.insert(4, "df", [number(value, 3) for value in np.where(known, df, np.nan)])
    return shown


def _errors(model: Inferential, stats: pd.Series) -> list[str]:
    lines = [rows_used(stats["n"], model.n_dropped_)]
    if model.weights is not None:
        lines.append(f"Weights: {model.weights if isinstance(model.weights, str) else 'given'}.")
    if "n_clusters" in stats:
        by = f" by {model.cluster}" if isinstance(model.cluster, str) else ""
        lines.append(f"Standard errors: clustered{by} ({number(stats['n_clusters'])} clusters).")
        if model.corrects_few_clusters:
            lines.append(
                "P-values and intervals use the CR2 error, on Bell and McCaffrey's degrees of"
                " freedom (df)."
            )
    elif model._is_robust():
        why = "the weights" if model.weights is not None else "overdispersion"
        because = f", because of {why}" * (model.se is None)
        lines.append(f"Standard errors: robust ({model.errors_used.upper()}){because}.")
    elif model.se is None:
        lines.append("Standard errors: classical.")
    return lines


def _cautions(model: Inferential, stats: pd.Series) -> list[str]:
    lines = []
    if model.aliased_:
        lines.append(f"Not estimable, as other columns determine them: {listed(model.aliased_)}.")
    factors = model.collinearity()["se_factor"]
    inflated = factors[np.isfinite(factors) & (factors**2 > _HIGH_VIF)]
    if len(inflated):
        lines.append(
            f"Collinearity widens the intervals of {listed(inflated.index)} up to"
            f" {number(inflated.max(), 2)} times. See collinearity() and condition_indices()."
        )
    if model.corrects_few_clusters:
        if len(alone := untested(model.coef_table())):
            lines.append(
                f"No p-value or interval for {listed(alone)}: one cluster alone carries each, so"
                " nothing shows how it would vary from one cluster to another."
            )
    elif stats.get("n_clusters", np.inf) < _FEW_CLUSTERS:  # fitted before the correction existed
        lines.append("With so few clusters, these errors tend to be too small.")
    if stats["df_resid"] <= 0:
        lines.append("There are as many coefficients as rows, so the fit is exact by construction.")
    return lines


def _summary(model: Inferential, before: list[str], after: list[str]) -> Summary:
    stats = model.fit_stats()
    paragraphs = [before + _errors(model, stats), [_LEGEND], after, _cautions(model, stats)]
    opening, *closing = ("\n".join(lines) for lines in paragraphs)
    return Summary(
        title(model.family_object.title, model.formula), [opening, _coefficients(model), *closing]
    )


def ols_summary(model: Inferential) -> Summary:
    stats = model.fit_stats()
    label = " (uncentred)" if "uncentred" in stats else ""
    lines = [
        f"Residual standard error: {_figure(stats['sigma'])} on {number(stats['df_resid'])} degrees"
        " of freedom",
        f"R²{label}: {_figure(stats['r2'])}, adjusted R²{label}: {_figure(stats['adj_r2'])}",
    ]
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
    return _summary(model, [], lines)


def glm_summary(model: Inferential) -> Summary:
    stats, response, family = model.fit_stats(), model.design_.response_name, model.estimate_.family
    before = []
    if family.per_class:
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
    if not np.isnan(stats["aic"]):
        lines.append(f"AIC: {_figure(stats['aic'])}")
    lines += [f"{name.capitalize()}: {_figure(value)}" for name, value in asdict(family).items()]
    if model.se is None and model.weights is not None and not family.estimates_dispersion:
        lines.append("These figures take the weights as relative, with a mean of 1.")
    dispersion, nominal = stats["dispersion"], family.nominal_rows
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
