"""The lines of `summary()` that are particular to linear fits. Plain values in."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shrinkwood.errors import listed
from shrinkwood.families import Family
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.reported import ReportedFit
from shrinkwood.inference.summary import (
    figure,
    line_of_test,
    on_degrees,
    p_value,
    title,
    wald_p_value,
)
from shrinkwood.language import _, deferred, number
from shrinkwood.linear.fixed_effects.effects import FixedEffects

HIGH_VIF = 10
_POISSON_FROM = 1e4
_SET_ASIDE = {
    "n_singletons": deferred("Singletons dropped, as each is alone in its level: {count}."),
    "n_all_zero": deferred("Rows dropped, as their level has only zero counts: {count}."),
    "n_separated": deferred("Zero counts dropped, as the effects together separate them: {count}."),
}


def absorbed_lines(effects: FixedEffects, fit: ReportedFit) -> Iterator[str]:
    sizes = np.add.reduceat(effects.information > 0, effects.starts[:-1])
    named = (
        _("{name} ({count} levels)", name=factor.name, count=number(size))
        for factor, size in zip(fit.design.absorbed, sizes.tolist(), strict=True)
    )
    yield _("Fixed effects: {names}.", names=", ".join(named))
    for key, message in _SET_ASIDE.items():
        if count := fit.statistics.get(key):
            yield _(message, count=number(count))


def collinearity_lines(table: pd.DataFrame) -> Iterator[str]:
    factors = table["se_factor"]
    inflated = factors[np.isfinite(factors) & (factors**2 > HIGH_VIF)]
    if len(inflated):
        yield _(
            "Collinearity widens the intervals of {terms} up to {factor} times. See"
            " collinearity() and condition_indices().",
            terms=listed(inflated.index),
            factor=number(inflated.max(), 2),
        )


def least_squares_lines(stats: pd.Series, covariance: Covariance) -> Iterator[str]:
    label = _(" (uncentred)") if "uncentred" in stats else ""
    yield on_degrees(_("Residual standard error"), stats["sigma"], stats["df_resid"])
    r2, adjusted = figure(stats["r2"]), figure(stats["adj_r2"])
    line = _(
        "R²{label}: {r2}, adjusted R²{label}: {adjusted}", label=label, r2=r2, adjusted=adjusted
    )
    if "r2_within" in stats:
        line += _(", within R²: {r2}", r2=figure(stats["r2_within"]))
    yield line
    if not (np.isnan(stats["f"]) or covariance.rests_on_fills):
        name = _("F-statistic") + _(" (robust Wald)") * (not covariance.is_classical)
        if covariance.corrects_tests:
            yield line_of_test(
                name, stats["f"], stats["df_model"], wald_p_value(stats["f_p_value"])
            )
        else:
            yield _(
                "{name}: {f} on {df} and {df_resid} DF, p-value: {p_value}",
                name=name,
                f=figure(stats["f"]),
                df=number(stats["df_model"]),
                df_resid=number(covariance.df or np.inf),
                p_value=p_value(stats["f_p_value"]),
            )
    if label:
        yield _("With no constant, R² and F compare the fit with zero, not with the mean.")


def instrument_lines(
    first_stage: pd.DataFrame, stats: pd.Series, covariance: Covariance
) -> Iterator[str]:
    for term, row in first_stage.iterrows():
        label = _("First-stage F for {term}", term=term)
        line = line_of_test(label, row["f"], row["df"], p_value(row["p_value"]))
        if "conditional_f" in row:
            line += _("; conditional on the other terms: {f}", f=figure(row["conditional_f"]))
        yield line
    test = "Sargan" if covariance.is_classical else "Hansen"
    for label, name, statistic in (
        (_("Overidentification ({test})", test=test), "overid", "overid_chi2"),
        (_("Endogeneity (Wu-Hausman)"), "endogeneity", "endogeneity_f"),
    ):
        if statistic in stats:
            p = p_value(stats[f"{name}_p_value"])
            yield line_of_test(label, stats[statistic], stats[f"{name}_df"], p)
    if "overid_chi2" not in stats:
        yield _("With no instrument to spare, overidentification cannot be tested.")


def cutpoint_lines(table: pd.DataFrame) -> Iterator[str]:
    yield _("Cutpoints, with their standard errors:")
    for name, row in table.iterrows():
        yield "  " + title(str(name), f"{figure(row['estimate'])} ({figure(row['std_error'])})")


def deviance_lines(stats: pd.Series, family: Family, covariance: Covariance) -> Iterator[str]:
    label = _(" (uncentred)") if "uncentred" in stats else ""
    yield on_degrees(_("Null deviance") + label, stats["null_deviance"], stats["df_null"])
    yield on_degrees(_("Residual deviance"), stats["deviance"], stats["df_resid"])
    if stats["df_model"] and covariance.is_classical and not covariance.rests_on_fills:
        p = p_value(stats["chi2_p_value"])
        yield line_of_test(_("Likelihood ratio"), stats["chi2"], stats["df_model"], p)
    if "wald_chi2" in stats and not covariance.rests_on_fills:
        label, p = _("Wald test of all slopes (robust)"), wald_p_value(stats["wald_p_value"])
        yield line_of_test(label, stats["wald_chi2"], stats["wald_df"], p)
    if not np.isnan(stats["aic"]):
        yield _("AIC: {aic}", aic=figure(stats["aic"]))
    for name, value in family.parameters.items():
        yield title(name.capitalize(), figure(value))
    if stats.get("theta", 0) > _POISSON_FROM:
        yield _("So large a theta means little or no overdispersion: see family='poisson'.")


def dispersion_lines(stats: pd.Series, family: Family, covariance: Covariance) -> Iterator[str]:
    dispersion, nominal = stats["dispersion"], family.nominal_rows and _(family.nominal_rows)
    if nominal or family.estimates_dispersion:
        where = _(", where {nominal} give 1", nominal=nominal) if nominal else ""
        yield _("Dispersion (Pearson): {value}", value=figure(dispersion)) + where
    if family.is_overdispersed(dispersion, stats["df_resid"]) and not covariance.is_classical:
        yield _(
            "There is overdispersion: the counts spread {factor} times wider than {nominal}. The"
            " robust errors allow for it.",
            factor=number(np.sqrt(dispersion), 2),
            nominal=nominal,
        )
