"""The summaries of the linear models."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkwood.errors import listed
from shrinkwood.language import localised, number
from shrinkwood.linear.likelihood import is_overdispersed
from shrinkwood.results.summary import Summary

if TYPE_CHECKING:
    from shrinkwood.linear.glm import GLM
    from shrinkwood.linear.model import Inferential
    from shrinkwood.linear.subsets.best import BestSubset

_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
_LEGEND = "Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
_HIGH_VIF = 10
_FEW_CLUSTERS = 30


def flags(constant: bool, n_clusters: int) -> dict[str, float]:
    """The entries of `fit_stats` that only some fits have."""
    found = {"uncentred": float(not constant), "n_clusters": float(n_clusters)}
    return {name: value for name, value in found.items() if value}


def _p_value(p: float) -> str:
    return localised("<2e-16") if p < 2e-16 else number(p, 3)


def _figure(value: float) -> str:
    return number(value, 4) or "not defined"


def title(name: str, formula: str | None) -> str:
    return name if formula is None else f"{name}: {formula}"


def rows_used(n: float, n_dropped: int) -> str:
    return f"{number(n)} rows used, {number(n_dropped)} dropped for missing values."


def _coefficients(model: "Inferential") -> pd.DataFrame:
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


def carried(table: pd.DataFrame) -> pd.Index:
    """The rows of a clustered coefficient table that rest on one cluster, and so have no test."""
    return table.index[table["estimate"].notna() & table["conf_low"].isna()]


def _errors(model: "Inferential", stats: pd.Series) -> list[str]:
    lines = [rows_used(stats["n"], model.n_dropped_)]
    if model.weights is not None:
        lines.append(f"Weights: {model.weights if isinstance(model.weights, str) else 'given'}.")
    if "n_clusters" in stats:
        by = f" by {model.cluster}" if isinstance(model.cluster, str) else ""
        lines.append(f"Standard errors: clustered{by} ({number(stats['n_clusters'])} clusters).")
        if model.estimate_.clusters:
            lines.append(
                "P-values and intervals use the CR2 error, on Bell and McCaffrey's degrees of"
                " freedom (df)."
            )
    elif model._is_robust():
        why = "the weights" if model.weights is not None else "overdispersion"
        because = f", because of {why}" * (model.se is None)
        lines.append(f"Standard errors: robust ({model._errors_used().upper()}){because}.")
    elif model.se is None:
        lines.append("Standard errors: classical.")
    return lines


def _cautions(model: "Inferential", stats: pd.Series) -> list[str]:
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
    if model.estimate_.clusters:
        if len(alone := carried(model.coef_table())):
            lines.append(
                f"No p-value or interval for {listed(alone)}: one cluster alone carries each, so"
                " nothing shows how it would vary from one cluster to another."
            )
    elif stats.get("n_clusters", np.inf) < _FEW_CLUSTERS:  # fitted before the correction existed
        lines.append("With so few clusters, these errors tend to be too small.")
    if stats["df_resid"] <= 0:
        lines.append("There are as many coefficients as rows, so the fit is exact by construction.")
    return lines


def _summary(name: str, model: "Inferential", before: list[str], after: list[str]) -> Summary:
    stats = model.fit_stats()
    paragraphs = [before + _errors(model, stats), [_LEGEND], after, _cautions(model, stats)]
    opening, *closing = ("\n".join(lines) for lines in paragraphs)
    return Summary(title(name, model.formula), [opening, _coefficients(model), *closing])


def ols_summary(model: "Inferential") -> Summary:
    stats = model.fit_stats()
    label = " (uncentred)" if "uncentred" in stats else ""
    lines = [
        f"Residual standard error: {_figure(stats['sigma'])} on {number(stats['df_resid'])} degrees"
        " of freedom",
        f"R²{label}: {_figure(stats['r2'])}, adjusted R²{label}: {_figure(stats['adj_r2'])}",
    ]
    if model.estimate_.clusters and not np.isnan(stats["f"]):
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
    return _summary("Least squares", model, [], lines)


def glm_summary(model: "GLM") -> Summary:
    stats, response = model.fit_stats(), model.design_.response_name
    before = []
    if model.family == "multinomial":
        before = [f"Each class of {response} is set against {str(model.baseline_class_)!r}."]
    elif model.family != "poisson":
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
    lines.append(f"AIC: {_figure(stats['aic'])}")
    if model.se is None and model.weights is not None:
        lines.append("These figures take the weights as relative, with a mean of 1.")
    if model.family == "poisson":
        dispersion, df = stats["dispersion"], stats["df_resid"]
        lines.append(f"Dispersion (Pearson): {_figure(dispersion)}, where Poisson counts give 1")
        if is_overdispersed(dispersion, df):
            remedy = (
                "The robust errors allow for it."
                if robust
                else "These errors assume that there is none: use se='hc1'."
            )
            lines.append(
                f"There is overdispersion: the counts spread {number(np.sqrt(dispersion), 2)} times"
                f" wider than Poisson counts. {remedy}"
            )
    return _summary(f"{model.family.capitalize()} regression", model, before, lines)


def subset_summary(model: "BestSubset") -> Summary:
    table = model.subsets_
    chosen = table["terms"].map(tuple(model.selected_).__eq__).to_numpy()
    scores = ["cv_mean", "cv_se"] if model.criterion == "cv" else [model.criterion]
    shown = table[list(dict.fromkeys(["rss", "adj_r2", *scores]))]
    if "r2_uncentred" in table:
        shown = shown.rename(columns={"adj_r2": "adj_r2 (uncentred)"})
    previous: tuple[str, ...] = ()
    changes = []
    for terms in table["terms"]:
        added = [f"+{term}" for term in terms if term not in previous]
        changes.append(" ".join(added + [f"-{term}" for term in previous if term not in terms]))
        previous = terms
    width = max(map(len, changes))
    shown.insert(0, "", np.where(chosen, "*", ""))
    shown["change from the row above".ljust(width)] = [
        text.ljust(max(width, 25)) for text in changes
    ]
    name = "cross-validation" if model.criterion == "cv" else model.criterion
    opening = (
        f"{rows_used(model._n_, model.n_dropped_)}\n{model.search.capitalize()} search; {name}"
        f" chooses {len(model.selected_)} of {len(model.design_.term_names)} terms (*)."
    )
    closing = (
        "No standard errors or p-values are given: these rows chose the terms, so the usual ones"
        " would overstate the evidence. For honest tests, fit OLS to these terms on other rows."
    )
    blocks = [opening, shown, model.coef_table(), closing]
    return Summary(title("Best subset", model.formula), blocks)
