"""What the summaries of the linear models share."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.errors import listed
from shrinkwood.inference.wald import untested
from shrinkwood.language import _, deferred, localised, number
from shrinkwood.linear.model import Inferential
from shrinkwood.results.summary import Summary

_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
_LEGEND = deferred("Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1")
_HIGH_VIF = 10
_FEW_CLUSTERS = 30


def p_value(p: float) -> str:
    return localised("<2e-16") if p < 2e-16 else number(p, 3)


def wald_p_value(p: float) -> str:
    return p_value(p) or _("none, as too few clusters inform it")


def figure(value: float) -> str:
    return number(value, 4) or _("not defined")


def on_degrees(name: str, value: float, df: float) -> str:
    return _(
        "{name}: {value} on {df} degrees of freedom", name=name, value=figure(value), df=number(df)
    )


def line_of_test(label: str, statistic: float, df: float, p: str) -> str:
    return _(
        "{label}: {statistic} on {df} DF, p-value: {p_value}",
        label=label,
        statistic=figure(statistic),
        df=number(df),
        p_value=p or _("not defined"),
    )


def title(name: str, formula: str | None) -> str:
    return name if formula is None else _("{name}: {value}", name=name, value=formula)


def rows_used(n: float, n_dropped: int) -> str:
    return _(
        "{n} rows used, {n_dropped} dropped for missing values.",
        n=number(n),
        n_dropped=number(n_dropped),
    )


def coefficients(model: Inferential) -> tuple[pd.DataFrame, str]:
    """The table as R prints it, and the legend of its stars."""
    table = model.coef_table()
    letter = "z" if model.estimate_.df is None else "t"
    stars = [next((s for cut, s in _STARS.items() if p < cut), "") for p in table["p_value"]]
    columns = {
        _("Estimate"): [number(value, 4) or _("aliased") for value in table["estimate"]],
        _("Std. Error"): table["std_error"],
        _("{letter} value", letter=letter): table["statistic"].map(lambda value: number(value, 3)),
        f"Pr(>|{letter}|)": table["p_value"].map(p_value),
        "": [star.ljust(3) for star in stars],
    }
    shown = pd.DataFrame(columns, table.index)
    if few := model.estimate_.few_clusters:
        errors, df = few.errors(model._coefficient_contrasts())
        known = table["estimate"].notna().to_numpy()
        heading = _("Test error") if len(model.cluster_columns) > 1 else _("CR2 error")
        shown.insert(3, heading, np.where(known, errors, np.nan))
        shown.insert(4, _("df"), [number(value, 3) for value in np.where(known, df, np.nan)])
    return shown, _(_LEGEND)


def _absorbed(model: Inferential, stats: pd.Series) -> Iterator[str]:
    sizes = np.add.reduceat(model.effects_.information > 0, model.effects_.starts[:-1])
    named = (
        _("{name} ({count} levels)", name=name, count=number(size))
        for name, size in zip(model.absorbed_factors, sizes.tolist(), strict=True)
    )
    yield _("Fixed effects: {names}.", names=", ".join(named))
    if count := stats["n_singletons"]:
        yield _("Singletons dropped, as each is alone in its level: {count}.", count=number(count))
    if count := stats.get("n_all_zero"):
        yield _("Rows dropped, as their level has only zero counts: {count}.", count=number(count))


def _why_robust(model: Any, stats: pd.Series) -> str:
    if model.response_task == "proportion" and "n_trials" not in stats:
        return _("shares with no number of trials")
    is_weighted = model.has_relative_weights if "n_trials" in stats else model.weights is not None
    return _("the weights") if is_weighted else _("overdispersion")


def _clusters(model: Inferential, count: str) -> Iterator[str]:
    columns = model.cluster_columns
    by = _(" by {columns}", columns=_(" and ").join(columns)) if columns else ""
    if len(columns) > 1:
        yield _(
            "Standard errors: clustered{by} ({count} clusters in the fewest).", by=by, count=count
        )
        correction = _(
            "P-values and intervals use the most cautious of these errors and of each way's CR2"
            " error, on its degrees of freedom (df)."
        )
    else:
        yield _("Standard errors: clustered{by} ({count} clusters).", by=by, count=count)
        correction = _(
            "P-values and intervals use the CR2 error, on Bell and McCaffrey's degrees of freedom"
            " (df)."
        )
    if model.corrects_few_clusters:
        yield correction


def rows_and_errors(model: Inferential, stats: pd.Series) -> Iterator[str]:
    yield rows_used(stats["n"], model.n_dropped_)
    if "n_absorbed" in stats:
        yield from _absorbed(model, stats)
    if model.weights is not None:
        weights = model.weights if isinstance(model.weights, str) else _("given")
        yield _("Weights: {weights}.", weights=weights)
    if "n_clusters" in stats:
        yield from _clusters(model, number(stats["n_clusters"]))
    elif model._is_robust():
        because = "" if model.se else _(", because of {reason}", reason=_why_robust(model, stats))
        yield _(
            "Standard errors: robust ({kind}){because}.", kind=model.se_.upper(), because=because
        )
    elif model.se is None:
        yield _("Standard errors: classical.")


def cautions(model: Inferential, stats: pd.Series) -> Iterator[str]:
    aliased = listed(model.aliased_)
    if aliased and "n_absorbed" in stats:
        yield _(
            "Not estimable, as the fixed effects, alone or with other columns, absorb them:"
            " {aliased}.",
            aliased=aliased,
        )
    elif aliased:
        yield _("Not estimable, as other columns determine them: {aliased}.", aliased=aliased)
    factors = model.collinearity()["se_factor"]
    inflated = factors[np.isfinite(factors) & (factors**2 > _HIGH_VIF)]
    if len(inflated):
        yield _(
            "Collinearity widens the intervals of {terms} up to {factor} times. See"
            " collinearity() and condition_indices().",
            terms=listed(inflated.index),
            factor=number(inflated.max(), 2),
        )
    if model.corrects_few_clusters:
        table = model.coef_table()
        if len(alone := untested(table[table["p_value"].isna()])):
            yield _(
                "No p-value or interval for {alone}: one cluster alone carries each, so nothing"
                " shows how it would vary from one cluster to another.",
                alone=listed(alone),
            )
    elif stats.get("n_clusters", np.inf) < _FEW_CLUSTERS:  # fitted before the correction existed
        yield _("With so few clusters, these errors tend to be too small.")
    if stats["df_resid"] <= 0:
        yield _("There are as many coefficients as rows, so the fit is exact by construction.")


def summary_of(
    model: Inferential, name: str, before: Iterable[str], *after: Iterable[str]
) -> Summary:
    """Lines `before` the table of coefficients, and paragraphs `after` it."""
    stats = model.fit_stats()
    opening = "\n".join([*before, *rows_and_errors(model, stats)])
    closing = map("\n".join, [*after, cautions(model, stats)])
    return Summary(title(name, model.formula), [opening, *coefficients(model), *closing])
