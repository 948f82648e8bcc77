"""The parts of `summary()` that all models with standard errors share."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from shrinkwood.inference.estimates import Estimates, worded
from shrinkwood.inference.reported import ReportedFit
from shrinkwood.language import _, deferred, localised, number
from shrinkwood.results.p_values import p_value_text
from shrinkwood.results.summary import Summary

_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
_LEGEND = deferred("Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1")


def p_value(p: float) -> str:
    return p_value_text(p, exact=True)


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


def rows_used(n: float, n_dropped: float) -> str:
    return _(
        "{n} rows used, {n_dropped} dropped for missing values.",
        n=number(n),
        n_dropped=number(n_dropped),
    )


def positive_class_sentence(response: str, positive_class: object) -> str:
    return _(
        "Positive class: {response} = {positive_class!r}.",
        response=response,
        positive_class=str(positive_class),
    )


def bound_headers(level: float = 0.95) -> dict[str, str]:
    """Those of an interval's two columns, such as 2.5% and 97.5%."""
    tails = {"conf_low": 50 * (1 - level), "conf_high": 50 * (1 + level)}
    return {name: _("{number}%", number=localised(f"{tail:g}")) for name, tail in tails.items()}


def ratio_table(ratios: pd.DataFrame, name: str) -> pd.DataFrame:
    headers = {"estimate": name} | bound_headers()
    return ratios[list(headers)].rename(columns=headers)


def coefficient_blocks(estimates: Estimates) -> list[pd.DataFrame | str]:
    """The table as R prints it, and the legend of its stars."""
    table, covariance = estimates.table(), estimates.covariance
    values = [number(value, 4) or _("aliased") for value in table["estimate"]]
    if covariance.rests_on_fills:
        return [pd.DataFrame({_("Estimate"): values}, table.index)]
    errors, df = estimates.test_errors
    letter = "z" if df is None else "t"
    columns = {
        _("Estimate"): values,
        _("Std. Error"): table["std_error"],
        _("{letter} value", letter=letter): table["statistic"].map(lambda value: number(value, 3)),
    }
    if covariance.corrects_tests:
        columns[_("Test error")] = errors
    if covariance.corrects_tests or isinstance(df, np.ndarray):
        df_by_term = np.where(np.isnan(errors), np.nan, np.inf if df is None else df)
        columns[_("df")] = [number(value, 3) for value in df_by_term]
    stars = [next((s for cut, s in _STARS.items() if p < cut), "") for p in table["p_value"]]
    columns[f"Pr(>|{letter}|)"] = table["p_value"].map(p_value)
    columns[""] = [star.ljust(3) for star in stars]
    return [pd.DataFrame(columns, table.index), _(_LEGEND)]


def rows_and_errors(fit: ReportedFit, about_rows: Iterable[str] = ()) -> Iterator[str]:
    yield rows_used(fit.statistics["n"], fit.statistics["n_dropped"])
    yield from about_rows
    if fit.weights is not None:
        weights = fit.weights if isinstance(fit.weights, str) else _("given")
        yield _("Weights: {weights}.", weights=weights)
    yield fit.estimates.covariance.sentence()


def summary_of(
    fit: ReportedFit,
    heading: str,
    opening: Iterable[str],
    blocks: Iterable[str | pd.DataFrame],
    advice: Iterable[str] = (),
) -> Summary:
    """The `opening` lines, the coefficients, further `blocks`, and then the notes and `advice`."""
    estimates = fit.estimates
    table = coefficient_blocks(estimates) if len(estimates.index) else []
    closing = "\n".join([*worded(estimates.notes()), *advice])
    return Summary(heading, ["\n".join(opening), *table, *blocks, closing])
