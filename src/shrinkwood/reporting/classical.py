"""The table that a journal expects: the plain linear model's coefficients."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkwood import plot
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.registry import model_label
from shrinkwood.evaluation.compare.state import ComparisonState
from shrinkwood.inference.estimates import Estimates, worded
from shrinkwood.language import _, number, percent, quote, quote_all
from shrinkwood.plot.estimates import narrowest_terms
from shrinkwood.reporting import survival_sections as survival
from shrinkwood.reporting.common import call
from shrinkwood.reporting.naming import term_namer, titled_column
from shrinkwood.reporting.page import MOST_ROWS, Block, Heading, Section, pictured
from shrinkwood.results.p_values import p_value_text
from shrinkwood.results.table import ResultTable

if TYPE_CHECKING:
    from shrinkwood.imputation.pooled import Pooled
    from shrinkwood.linear.regression import Regression


def classical_section(state: ComparisonState) -> Section:
    model, sample, failure, *_rest = state.classical
    title = _("The classical table")
    if model is None or model.separated_:
        if model is not None:
            failure = _(
                "In the {count} complete rows, the outcome is separated by {names}.",
                count=number(sample.n),
                names=quote_all(model.separated_),
            )
        return Section("classical", title, [_("There is no classical table. {why}", why=failure)])

    estimates, complete = model.protocol.reported().estimates, None
    blocks: list[Block] = []
    about_fit = " ".join(_about_fit(state, model, sample))
    if plan := state.classical.imputation:
        try:
            pooled = plan.fit(model, state.table, state.n_jobs)
            estimates, complete = pooled.reported().estimates, estimates.table()
        except ShrinkwoodError as error:
            blocks.append(_("The gaps could not be imputed. {why}", why=error))
    design = model.design_ if complete is None else pooled.models[0].design_
    term_name = term_namer(state.table, design)
    names = {key: term_name(key) for key in [*estimates.index, *design.names]}
    reason = None
    if model.se is not None and state.se is None:
        reason = "unequal_variances" if model.weights is None else "weights"
        reason = "time" if model.se == "hac" else reason
    about_errors = " ".join(_about_covariance(estimates, names, reason))
    table = _coefficient_table(model, estimates, complete, term_name)
    if complete is None:
        blocks += [f"{about_fit} {about_errors}", table]
    else:
        blocks += [f"{_about_imputation(state, pooled)} {about_errors}", table]
        caption = _("The columns that have gaps, and the rows in which they go missing together.")
        blocks += pictured(
            caption,
            plot.gaps,
            state.table.frame.iloc[state.sample.rows, [*map(state.table.position, plan.columns)]],
        )
        blocks += [Heading(_("On the complete rows")), about_fit]
    if sample.task == "survival":
        blocks += survival.proportionality_blocks(state, model)
    elif sample.classes is None and not sample.design.absorbed:
        caption = _(
            "Residual diagnostics. Look for a curve or a funnel against the fitted values, for"
            " departures from the normal line, and for rows with both high leverage and a large"
            " residual."
        )
        influence = state.classical.influence().set_axis(state.table.row_numbers(sample.rows))
        blocks += pictured(caption, plot.residuals, influence)
    return Section("classical", title, blocks)


def _about_imputation(state: ComparisonState, pooled: "Pooled") -> str:
    return _(
        "{model}, fitted to {count} rows. Only {complete} are complete, so the gaps in {names} were"
        " filled by multiple imputation. They take up to {share} of the information on a"
        " coefficient.",
        model=model_label(state.plain_name),
        count=number(pooled.fit_stats()["n"]),
        complete=number(state.classical.sample.n),
        names=quote_all(titled_column(state.table, c) for c in state.classical.imputation.columns),
        share=percent(pooled.missing_information()["share"].max()),
    )


def _columns_left_out(state: ComparisonState) -> list[str]:
    kept = state.classical.sample.design.schema.sources()
    return [name for name in state.sample.design.schema.sources() if name not in kept]


def _about_fit(state: ComparisonState, model: "Regression", sample: Sample) -> Iterator[str]:
    stats, name = model.fit_stats(), model_label(state.plain_name)
    n_fitted_exactly = stats.get("n_singletons", 0) + stats.get("n_all_zero", 0)
    count = number(stats["n"] + n_fitted_exactly)
    yield _("{model}, fitted to the {count} complete rows.", model=name, count=count)
    if left_out := _columns_left_out(state):
        yield _(
            "It does without {names}, whose missing values would leave too few rows complete.",
            names=quote_all((titled_column(state.table, column) for column in left_out), most=30),
        )
    if absorbed := [factor.name for factor in sample.design.absorbed]:
        yield _(
            "The levels of {names} are many, so they are absorbed as fixed effects. Their"
            " coefficients and the checks of the residuals are skipped.",
            names=quote_all(absorbed),
        )
    if n_fitted_exactly:
        yield _(
            "Rows that those effects fit exactly, and so do not count: {count}.",
            count=number(n_fitted_exactly),
        )
    if sample.task == "survival":
        yield survival.about_fit(stats, sample)
    elif model.protocol.family_object.is_least_squares:
        yield _(
            "{r2_name} = {r2} (adjusted: {adjusted}); residual standard error {sigma}.",
            r2_name=_("Uncentred R²") if "uncentred" in stats else _("R²"),
            r2=number(stats["r2"]),
            adjusted=number(stats["adj_r2"]),
            sigma=number(stats["sigma"]),
        )
        if not np.isnan(stats["f"]):
            yield _("F = {f}.", f=number(stats["f"]))
    else:
        yield _(
            "Deviance {deviance}, against {null} without predictors; AIC {aic}.",
            deviance=number(stats["deviance"], 4),
            null=number(stats["null_deviance"], 4),
            aic=number(stats["aic"], 4),
        )
    if model.weight_kind_ in ("sampling", "precision") and state.se != "classical":
        yield _("Weights are scaled to a mean of 1.")
    if sample.n_classes == 2:
        yield _(
            "Odds are those of {positive} against {baseline}.",
            positive=quote(model.positive_class_),
            baseline=quote(model.baseline_class_),
        )
    elif sample.classes is not None:
        yield _("Odds are set against the class {name}.", name=quote(model.baseline_class_))


def _about_covariance(
    estimates: Estimates, names: dict[Hashable, str], reason: str | None
) -> Iterator[str]:
    """`reason` is why the page, and not the model or the user, chose the errors."""
    covariance = estimates.covariance
    yield (replace(covariance, reason=reason) if reason else covariance).sentence()
    yield from worded(estimates.notes(), names)


def classical_lines(state: ComparisonState) -> list[str]:
    """The code that gives the table."""
    model = state.classical.model
    if model is None or model.separated_:
        return []
    names = ("family", "weights", "se", "cluster", "time", "survey")
    settings = {key: model.get_params().get(key) for key in names}
    formula = "result.formula" if model.formula == state.formula else repr(model.formula)
    estimator = call(f"sw.{type(model).__name__}", formula, **settings)
    if plan := state.classical.imputation:
        return [
            f"imputed = {call('sw.impute', 'data', **plan.settings)}",
            f"classical = imputed.fit({estimator}).coef_table()",
            f"complete_rows = {estimator}.fit(data).coef_table()",
        ]
    return [f"classical = {estimator}.fit(data).coef_table()"]


def _coefficient_table(
    model: "Regression",
    estimates: Estimates,
    complete: pd.DataFrame | None,
    term_name: Callable[[object], str],
) -> ResultTable:
    """The interval follows the figure that it bounds: the ratio, where there is one.

    Beside pooled `estimates` go those of the `complete` rows.
    """
    table = estimates.table()
    headers = [_("Term"), _("Estimate"), _("Standard error"), _("p-value")]
    shown = narrowest_terms(table, MOST_ROWS)
    notes = [
        _("Each estimate holds the other terms fixed, and describes an association, not a cause.")
    ]
    columns = [
        [term_name(key) for key in shown.index],
        [number(value) or _("not estimable") for value in shown["estimate"]],
        [*map(number, shown["std_error"])],
        [*map(p_value_text, shown["p_value"])],
    ]
    if ratio_name := model.protocol.family_object.ratio_name:
        ratios = estimates.table(exponentiate=True).loc[shown.index]
        ratios[shown.index.get_level_values(-1) == "Intercept"] = np.nan  # it is no ratio
        headers += [_(ratio_name), _("Its 95% interval")]
        columns += [[*map(number, ratios["estimate"])], _intervals(ratios)]
        notes.append(_("The ratio is the exponential of the estimate: 1 means no association."))
    else:
        headers.append(_("95% interval"))
        columns.append(_intervals(shown))
    if complete is not None:
        beside = complete.reindex(shown.index)
        headers += [_("Estimate, complete rows"), _("Its standard error")]
        columns += [[*map(number, beside[name])] for name in ("estimate", "std_error")]
    if left_out := len(table) - len(shown):
        note = _("{count} coefficients are not shown: the last ones of the widest terms.")
        notes.append(note.format(count=number(left_out)))
    return ResultTable.from_rows(headers, zip(*columns, strict=True), notes=notes)


def _intervals(table: pd.DataFrame) -> list[str]:
    return [
        "" if np.isnan(low) else _("{low} to {high}", low=number(low), high=number(high))
        for low, high in zip(table["conf_low"], table["conf_high"], strict=True)
    ]
