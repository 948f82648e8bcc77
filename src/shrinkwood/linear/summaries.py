"""The summaries of `OLS` and `GLM`."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.errors import listed
from shrinkwood.inference.anderson_rubin import AndersonRubin
from shrinkwood.inference.wald import untested
from shrinkwood.language import _, deferred, localised, number
from shrinkwood.linear.instruments import WEAK_BELOW, weak_terms
from shrinkwood.linear.model import Inferential
from shrinkwood.results.summary import Summary

_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
_LEGEND = deferred("Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1")
_HIGH_VIF = 10
_FEW_CLUSTERS = 30
_CLEARLY_BELOW = 0.001
_POISSON_FROM = 1e4


def _p_value(p: float) -> str:
    return localised("<2e-16") if p < 2e-16 else number(p, 3)


def _figure(value: float) -> str:
    return number(value, 4) or _("not defined")


def _on_degrees(name: str, value: float, df: float) -> str:
    return _(
        "{name}: {value} on {df} degrees of freedom", name=name, value=_figure(value), df=number(df)
    )


def title(name: str, formula: str | None) -> str:
    return name if formula is None else _("{name}: {value}", name=name, value=formula)


def rows_used(n: float, n_dropped: int) -> str:
    return _(
        "{n} rows used, {n_dropped} dropped for missing values.",
        n=number(n),
        n_dropped=number(n_dropped),
    )


def _coefficients(model: Inferential) -> pd.DataFrame:
    table = model.coef_table()
    letter = "z" if model.estimate_.df is None else "t"
    stars = [next((s for cut, s in _STARS.items() if p < cut), "") for p in table["p_value"]]
    columns = {
        _("Estimate"): [number(value, 4) or _("aliased") for value in table["estimate"]],
        _("Std. Error"): table["std_error"],
        _("{letter} value", letter=letter): table["statistic"].map(lambda value: number(value, 3)),
        f"Pr(>|{letter}|)": table["p_value"].map(_p_value),
        "": [star.ljust(3) for star in stars],
    }
    shown = pd.DataFrame(columns, table.index)
    if few := model.estimate_.few_clusters:
        errors, df = few.errors(model._coefficient_contrasts())
        known = table["estimate"].notna().to_numpy()
        heading = _("Test error") if len(model.cluster_columns) > 1 else _("CR2 error")
        shown.insert(3, heading, np.where(known, errors, np.nan))
        shown.insert(4, _("df"), [number(value, 3) for value in np.where(known, df, np.nan)])
    return shown


def _absorbed(model: Inferential, stats: pd.Series) -> list[str]:
    if "n_absorbed" not in stats:
        return []
    sizes = np.add.reduceat(model.effects_.information > 0, model.effects_.starts[:-1])
    named = (
        _("{name} ({count} levels)", name=name, count=number(size))
        for name, size in zip(model.absorbed_factors, sizes.tolist(), strict=True)
    )
    lines = [_("Fixed effects: {names}.", names=", ".join(named))]
    if count := stats["n_singletons"]:
        lines.append(
            _("Singletons dropped, as each is alone in its level: {count}.", count=number(count))
        )
    if count := stats.get("n_all_zero"):
        lines.append(
            _("Rows dropped, as their level has only zero counts: {count}.", count=number(count))
        )
    return lines


def _why_robust(model: Any, stats: pd.Series) -> str:
    if model.response_task == "proportion" and "n_trials" not in stats:
        return _("shares with no number of trials")
    is_weighted = model.has_relative_weights if "n_trials" in stats else model.weights is not None
    return _("the weights") if is_weighted else _("overdispersion")


def _errors(model: Inferential, stats: pd.Series) -> list[str]:
    lines = [rows_used(stats["n"], model.n_dropped_), *_absorbed(model, stats)]
    if model.weights is not None:
        lines.append(
            _(
                "Weights: {weights}.",
                weights=model.weights if isinstance(model.weights, str) else _("given"),
            )
        )
    if "n_clusters" in stats:
        columns, count = model.cluster_columns, number(stats["n_clusters"])
        by = _(" by {columns}", columns=_(" and ").join(columns)) if columns else ""
        if len(columns) > 1:
            lines.append(
                _(
                    "Standard errors: clustered{by} ({count} clusters in the fewest).",
                    by=by,
                    count=count,
                )
            )
        else:
            lines.append(
                _("Standard errors: clustered{by} ({count} clusters).", by=by, count=count)
            )
        if model.corrects_few_clusters and len(columns) > 1:
            lines.append(
                _(
                    "P-values and intervals use the most cautious of these errors and of each"
                    " way's CR2 error, on its degrees of freedom (df)."
                )
            )
        elif model.corrects_few_clusters:
            lines.append(
                _(
                    "P-values and intervals use the CR2 error, on Bell and McCaffrey's degrees of"
                    " freedom (df)."
                )
            )
    elif model._is_robust():
        because = (
            _(", because of {reason}", reason=_why_robust(model, stats)) if model.se is None else ""
        )
        lines.append(
            _(
                "Standard errors: robust ({kind}){because}.",
                kind=model.errors_used.upper(),
                because=because,
            )
        )
    elif model.se is None:
        lines.append(_("Standard errors: classical."))
    return lines


def _cautions(model: Inferential, stats: pd.Series) -> list[str]:
    lines = []
    if model.aliased_ and "n_absorbed" in stats:
        lines.append(
            _(
                "Not estimable, as the fixed effects, alone or with other columns, absorb them:"
                " {aliased}.",
                aliased=listed(model.aliased_),
            )
        )
    elif model.aliased_:
        lines.append(
            _(
                "Not estimable, as other columns determine them: {aliased}.",
                aliased=listed(model.aliased_),
            )
        )
    factors = model.collinearity()["se_factor"]
    inflated = factors[np.isfinite(factors) & (factors**2 > _HIGH_VIF)]
    if len(inflated):
        lines.append(
            _(
                "Collinearity widens the intervals of {terms} up to {factor} times. See"
                " collinearity() and condition_indices().",
                terms=listed(inflated.index),
                factor=number(inflated.max(), 2),
            )
        )
    if model.corrects_few_clusters:
        table = model.coef_table()
        if len(alone := untested(table[table["p_value"].isna()])):
            lines.append(
                _(
                    "No p-value or interval for {alone}: one cluster alone carries each, so"
                    " nothing shows how it would vary from one cluster to another.",
                    alone=listed(alone),
                )
            )
    elif stats.get("n_clusters", np.inf) < _FEW_CLUSTERS:  # fitted before the correction existed
        lines.append(_("With so few clusters, these errors tend to be too small."))
    if stats["df_resid"] <= 0:
        lines.append(
            _("There are as many coefficients as rows, so the fit is exact by construction.")
        )
    return lines


def _summary(
    model: Inferential, before: list[str], after: list[str], instruments: list[str] | None = None
) -> Summary:
    stats, cautions = model.fit_stats(), _cautions(model, model.fit_stats())
    paragraphs = [before + _errors(model, stats), [_(_LEGEND)], after, instruments or [], cautions]
    opening, *closing = ("\n".join(lines) for lines in paragraphs)
    name = _("Two-stage least squares") if instruments else model.family_object.title
    return Summary(title(name, model.formula), [opening, _coefficients(model), *closing])


def _instruments(model: Inferential, first_stage: pd.DataFrame, stats: pd.Series) -> list[str]:
    lines = []
    for term, row in first_stage.iterrows():
        line = _(
            "First-stage F for {term}: {f} on {df} DF, p-value: {p_value}",
            term=term,
            f=_figure(row["f"]),
            df=number(row["df"]),
            p_value=_p_value(row["p_value"]) or _("not defined"),
        )
        if "conditional_f" in row:
            line += _("; conditional on the other terms: {f}", f=_figure(row["conditional_f"]))
        lines.append(line)
    tests = {
        _(
            "Overidentification ({test})", test="Hansen" if model._is_robust() else "Sargan"
        ): "overid_chi2",
        _("Endogeneity (Wu-Hausman)"): "endogeneity_f",
    }
    for label, key in tests.items():
        if key in stats:
            name = key.partition("_")[0]
            lines.append(
                _(
                    "{label}: {statistic} on {df} DF, p-value: {p_value}",
                    label=label,
                    statistic=_figure(stats[key]),
                    df=number(stats[f"{name}_df"]),
                    p_value=_p_value(stats[f"{name}_p_value"]) or _("not defined"),
                )
            )
    if "overid_chi2" not in stats:
        lines.append(_("With no instrument to spare, overidentification cannot be tested."))
    if len(first_stage) > 1 and (weak := weak_terms(first_stage)):
        lines.append(
            _(
                "The instruments are weak for {weak} (F below {weak_below}). With several"
                " instrumented terms, the intervals and p-values then do not hold.",
                weak=listed(weak),
                weak_below=WEAK_BELOW,
            )
        )
    return lines


def _weak_instruments(term: str, test: AndersonRubin) -> list[str]:
    pieces = test.confidence_set(0.95)
    lines = [
        _(
            "The instruments are weak (F below {weak_below}), so the p-value and interval of"
            " {term} are Anderson and Rubin's. Its standard error, and the other tests, may"
            " mislead.",
            weak_below=WEAK_BELOW,
            term=term,
        )
    ]
    if not pieces:
        lines.append(
            _(
                "The 95% confidence set is empty: every value is rejected, which suggests that an"
                " instrument is not valid."
            )
        )
    elif len(pieces) > 1:
        lines.append(
            _(
                "The 95% confidence set is split: {pieces}. coef_table() gives its outer bounds.",
                pieces=_(", or ").join(map(_in_words, pieces)),
            )
        )
    elif np.isinf(pieces[0]).any():
        lines.append(
            _("The 95% confidence set is unbounded: {values}.", values=_in_words(pieces[0]))
        )
    else:
        lines.append(_("The 95% confidence interval is {values}.", values=_in_words(pieces[0])))
    return lines


def _in_words(piece: tuple[float, float]) -> str:
    low, high = piece
    if np.isinf(low):
        return _("any value") if np.isinf(high) else _("below {high}", high=_figure(high))
    if np.isinf(high):
        return _("above {low}", low=_figure(low))
    return _("from {low} to {high}", low=_figure(low), high=_figure(high))


def ols_summary(
    model: Inferential, first_stage: pd.DataFrame | None, weak: AndersonRubin | None
) -> Summary:
    stats = model.fit_stats()
    label = _(" (uncentred)") if "uncentred" in stats else ""
    lines = [
        _on_degrees(_("Residual standard error"), stats["sigma"], stats["df_resid"]),
        _(
            "R²{label}: {r2}, adjusted R²{label}: {adjusted}",
            label=label,
            r2=_figure(stats["r2"]),
            adjusted=_figure(stats["adj_r2"]),
        ),
    ]
    if "r2_within" in stats:
        lines[-1] += _(", within R²: {r2}", r2=_figure(stats["r2_within"]))
    if model.corrects_few_clusters and not np.isnan(stats["f"]):
        p_value = _p_value(stats["f_p_value"]) or _("none, as too few clusters inform it")
        lines.append(
            _(
                "F-statistic (robust Wald): {f} on {df} DF, p-value (CR2): {p_value}",
                f=_figure(stats["f"]),
                df=number(stats["df_model"]),
                p_value=p_value,
            )
        )
    elif not np.isnan(stats["f"]):
        robust = _(" (robust Wald)") * model._is_robust()
        lines.append(
            _(
                "F-statistic{robust}: {f} on {df} and {df_resid} DF, p-value: {p_value}",
                robust=robust,
                f=_figure(stats["f"]),
                df=number(stats["df_model"]),
                df_resid=number(model.estimate_.df or 0),
                p_value=_p_value(stats["f_p_value"]),
            )
        )
    if label:
        lines.append(_("With no constant, R² and F compare the fit with zero, not with the mean."))
    if stats["df_resid"] > 0 and stats["r2"] > 1 - 1e-14:
        lines.append(_("The fit is essentially perfect, so its errors and tests reflect rounding."))
    if first_stage is None:
        return _summary(model, [], lines)
    instruments = _instruments(model, first_stage, stats)
    if weak:
        instruments += _weak_instruments(first_stage.index[0], weak)
    return _summary(model, [], lines, instruments)


def _cutpoints(model: Any, stats: pd.Series) -> list[str]:
    lines = [_("Cutpoints, with their standard errors:")]
    for name, row in model.cutpoint_table().iterrows():
        value = f"{_figure(row['estimate'])} ({_figure(row['std_error'])})"
        lines.append("  " + _("{name}: {value}", name=name, value=value))
    if stats.get("brant_p_value", 1) < _CLEARLY_BELOW:
        lines.append(
            _(
                "The proportional odds assumption fails: the slopes differ from one cutpoint to"
                " another (Brant's test: {chi2} on {df} DF, p-value: {p_value}). Each"
                " estimate averages unequal effects: compare with family='multinomial'.",
                chi2=_figure(stats["brant_chi2"]),
                df=number(stats["brant_df"]),
                p_value=_p_value(stats["brant_p_value"]),
            )
        )
    return lines


def glm_summary(model: Any) -> Summary:
    stats, response, family = model.fit_stats(), model.design_.response_name, model.estimate_.family
    before = []
    if family.is_ordered:
        ranked = " < ".join(map(str, model.classes_[model.class_order_]))
        before = [
            _(
                "Classes of {response}: {ranked}. A positive estimate favours the higher ones.",
                response=response,
                ranked=ranked,
            )
        ]
    elif "n_trials" in stats:
        before = [
            _(
                "Each row is a share of successes, in {count} trials.",
                count=number(stats["n_trials"]),
            )
        ]
    elif family.per_class:
        before = [
            _(
                "Each class of {response} is set against {baseline_class!r}.",
                response=response,
                baseline_class=str(model.baseline_class_),
            )
        ]
    elif family.two_classes:
        before = [
            _(
                "Positive class: {response} = {positive_class!r}.",
                response=response,
                positive_class=str(model.positive_class_),
            )
        ]
    label = _(" (uncentred)") if "uncentred" in stats else ""
    lines = [
        _on_degrees(_("Null deviance") + label, stats["null_deviance"], stats["df_null"]),
        _on_degrees(_("Residual deviance"), stats["deviance"], stats["df_resid"]),
    ]
    robust = model._is_robust()
    if stats["df_model"] and not robust:
        lines.append(
            _(
                "Likelihood ratio: {chi2} on {df} DF, p-value: {p_value}",
                chi2=_figure(stats["chi2"]),
                df=number(stats["df_model"]),
                p_value=_p_value(stats["chi2_p_value"]),
            )
        )
    if "wald_chi2" in stats:
        p_value = _p_value(stats["wald_p_value"]) or _("none, as too few clusters inform it")
        lines.append(
            _(
                "Wald test of all slopes (robust): {chi2} on {df} DF, p-value: {p_value}",
                chi2=_figure(stats["wald_chi2"]),
                df=number(stats["wald_df"]),
                p_value=p_value,
            )
        )
    if not np.isnan(stats["aic"]):
        lines.append(_("AIC: {aic}", aic=_figure(stats["aic"])))
    lines += [
        _("{name}: {value}", name=name.capitalize(), value=_figure(value))
        for name, value in asdict(family).items()
    ]
    if stats.get("theta", 0) > _POISSON_FROM:
        lines.append(_("So large a theta means little or no overdispersion: see family='poisson'."))
    if model.has_relative_weights:
        lines.append(_("These figures take the weights as relative, with a mean of 1."))
    dispersion, nominal = stats["dispersion"], family.nominal_rows and _(family.nominal_rows)
    if model.response_task == "proportion" and "n_trials" not in stats:
        return _summary(model, before, lines)  # no variance is expected of such shares
    if family.is_ordered:
        lines = [*_cutpoints(model, stats), "", *lines]
    if nominal or family.estimates_dispersion:
        where = _(", where {nominal} give 1", nominal=nominal) if nominal else ""
        lines.append(_("Dispersion (Pearson): {value}", value=_figure(dispersion)) + where)
    if family.is_overdispersed(dispersion, stats["df_resid"]):
        remedy = (
            _("The robust errors allow for it.")
            if robust
            else _("These errors assume that there is none: use se='hc1'.")
        )
        lines.append(
            _(
                "There is overdispersion: the counts spread {factor} times wider than {nominal}."
                " {remedy}",
                factor=number(np.sqrt(dispersion), 2),
                nominal=nominal,
                remedy=remedy,
            )
        )
    return _summary(model, before, lines)
