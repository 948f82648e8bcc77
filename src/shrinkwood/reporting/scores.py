"""The comparison as tables and figures: each model's scores, and its held-out predictions."""

import math

import pandas as pd

from shrinkwood import plot
from shrinkwood.design.groups import By, by_columns, by_title, group_in_words, joined
from shrinkwood.estimator.conformal_mixin import INTERVAL_LEVEL
from shrinkwood.estimator.registry import model_label
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.evaluation.metrics.measures import measure_label
from shrinkwood.language import _, fixed, number, percent, quote
from shrinkwood.reporting import survival_sections as survival
from shrinkwood.reporting.naming import positive_class, titled_column
from shrinkwood.reporting.page import Block, Section, pictured
from shrinkwood.resampling.tuning import INNER_FOLDS
from shrinkwood.results.table import Cell, ResultTable


def _scored(row: pd.Series, key: str, scale: float) -> Cell:
    """A measure with its error. `scale` is a typical value, so that a column's digits line up."""
    value, std_error = row[key], row.get(f"{key}_se", math.nan)
    if math.isnan(value):
        return Cell("")
    if key.endswith(("accuracy", "coverage")):
        return Cell(percent(value, 1), "" if math.isnan(std_error) else percent(std_error, 1))
    scale = 0.5 if key.endswith(("r2", "auc", "log_loss", "concordance")) else abs(scale)
    if not (1e-4 < scale < 1e9 and abs(value) < 1e3 * scale):
        return Cell(number(value), number(std_error, 2))
    decimals = max(0, 2 - math.floor(math.log10(scale)))
    return Cell(fixed(value, decimals), fixed(std_error, decimals))


def score_table(result: Comparison) -> ResultTable:
    table, measures = result.table[result.table["failure"].isna()], result.measures
    keys = [*measures, *(f"train_{key}" for key in measures)]
    headers = [_("Model"), *map(measure_label, measures * 2)]
    groups = [(_("Held-out rows"), len(measures)), (_("Training rows"), len(measures))]
    meanings = {
        "rmse": _(
            "RMSE and MAE are the root mean squared and mean absolute errors, in the units of the"
            " response; R² is the share of its variance explained."
        ),
        "deviance": _("Deviance is the Poisson loss, which suits counts."),
        "log_loss": _(
            "Log loss punishes confident mistakes. AUC is the chance of ranking a row of a class"
            " above a row of another. Accuracy is that of answering with the likeliest class,"
            " whatever the threshold."
        ),
    }
    notes = [meanings[key] for key in measures if key in meanings]
    if "brier" in measures:
        notes.append(survival.about_measures(result.state))
    if "coverage" in table:
        keys += ["coverage", "width"]
        headers += [_("Coverage"), _("Width")]
        groups.append((_("{level} intervals", level=percent(INTERVAL_LEVEL)), 2))
        notes.append(_("Coverage is the share of held-out rows inside their prediction interval."))
    scales = {key: table[key.removeprefix("train_")].median() for key in keys}
    rows = [
        [model_label(name), *(_scored(row, key, scales[key]) for key in keys)]
        for name, row in table.iterrows()
    ]
    if result.state.cv_results.scorer.overlap:
        notes.append(_("± is one standard error, which allows for the overlap of training sets."))
    else:
        notes.append(_("± is one standard error."))
    marked = table.index.get_loc(result.recommended)
    return ResultTable.from_rows(headers, rows, groups=groups, notes=notes, marked=marked)


def failures(result: Comparison) -> list[str]:
    """A finding tells of the models that were skipped."""
    candidates = result.state.cv_results.candidates
    return [
        _("{model} could not be fitted: {reason}", model=model_label(name), reason=reason)
        for name, reason in result.table["failure"].dropna().items()
        if not candidates[name].is_skipped
    ]


def comparison_section(result: Comparison) -> Section:
    method = _(
        "Every model is scored on the same rows. All that it learns, tuning included, is learned"
        " again without those rows."
    )
    forest = result.state.cv_results.fitted.get("forest")
    if forest and (trees := forest[0].get_params().get("n_trees")):
        method = _(
            "Every model is scored on the same rows. All that it learns, tuning included ({inner}"
            " inner folds; forests have {trees} trees), is learned again without those rows.",
            inner=INNER_FOLDS,
            trees=trees,
        )
    if result.state.cv_results.blends:
        method += " " + _(
            "The ensemble is a weighted mean of other models, whose shares are never learned from"
            " the rows that score it."
        )
    if any(candidate.is_transformed for candidate in result.state.cv_results.candidates.values()):
        method += " " + _(
            "Models of a transformed response are scored on their mean for {response} itself.",
            response=quote(result.state.sample.design.response_name),
        )
    caption = _(
        "Each model's error on held-out and on training rows. Only the held-out error tells how"
        " it will do on new rows. The recommended model is highlighted."
    )
    blocks: list[Block] = [
        f"{result.plan.describe()} {method}",
        score_table(result),
        *failures(result),
        *filter(None, [result.state.about_groups()]),
    ]
    blocks += pictured(caption, plot.comparison, result)
    return Section("comparison", _("The comparison"), blocks)


def held_out_section(result: Comparison, by: By | None) -> Section:
    model = quote(model_label(result.recommended))
    blocks: list[Block] = []
    if result.state.sample.task == "survival":
        blocks += survival.held_out_blocks(result)
    elif result.state.sample.classes is None:
        caption = _(
            "Observed values against the held-out predictions of {model}. A perfect model would"
            " put every row on the line.",
            model=model,
        )
        blocks += pictured(caption, plot.predicted_against_observed, result)
    else:
        caption = _(
            "ROC curves on held-out rows. The nearer the top left corner, the better; the diagonal"
            " is chance."
        )
        blocks += pictured(caption, plot.roc, result)
    if result.state.sample.n_classes > 2:  # that of two classes goes with the decisions
        caption = _(
            "Calibration of {model}. On the diagonal, a predicted probability comes true as often"
            " as it says.",
            model=model,
        )
        blocks += pictured(caption, plot.calibration, result)
    if by is not None:
        blocks += [
            _("Held-out errors of {model} by {column}:", model=model, column=quote(by_title(by))),
            _subgroup_table(result, by),
        ]
    return Section("held-out", _("Predictions on held-out rows"), blocks)


def _subgroup_table(result: Comparison, by: By) -> ResultTable:
    table, measures = result.by(by), [key for key in result.measures if key != "r2"]
    means = {"observed": _("Observed mean"), "predicted": _("Predicted mean")}
    if result.state.sample.n_classes == 2:
        name = positive_class(result)
        means = {
            "observed": _("Observed share of {name}", name=name),
            "predicted": _("Predicted share of {name}", name=name),
        }
    if result.state.sample.task == "survival":
        horizon = survival.horizon(result.state)
        means = {
            "observed": _("Observed risk by {horizon}", horizon=horizon),
            "predicted": _("Predicted risk by {horizon}", horizon=horizon),
        }
    means = {key: title for key, title in means.items() if key in table}
    rows = [
        [
            group_in_words(name),
            number(row["n"]),
            *(_scored(row, key, table[key].median()) for key in [*measures, *means]),
        ]
        for name, row in table.iterrows()
    ]
    note = _("± is one standard error, taken over the subgroup's rows.")
    if result.state.sample.groups is not None:
        note = _("± is one standard error, taken over the groups that the subgroup holds.")
    gap = _("A gap between the observed and predicted means shows a bias in that subgroup.")
    headers = [
        joined([titled_column(result.state.table, name) for name in by_columns(by)]),
        _("Rows"),
        *map(measure_label, measures),
        *means.values(),
    ]
    return ResultTable.from_rows(headers, rows, notes=[note, gap] if means else [note])
