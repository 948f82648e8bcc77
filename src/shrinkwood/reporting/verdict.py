"""The comparison in words and as a table: which model to use, and how good it is."""

import math

import numpy as np
import pandas as pd

from shrinkwood import plot
from shrinkwood.design.table import label
from shrinkwood.estimator.registry import MODELS, model_label
from shrinkwood.evaluation.comparison import Comparison
from shrinkwood.evaluation.fold_results import INTERVAL_LEVEL
from shrinkwood.evaluation.measures import measure_label
from shrinkwood.language import _, localised, number, percent, quote
from shrinkwood.reporting.page import Block, Section, pictured
from shrinkwood.resampling.tuning import INNER_FOLDS
from shrinkwood.results.table import Cell, ResultTable


def headline(result: Comparison) -> str:
    if not result.evidence.beats_baseline:
        return _("No model beats the baseline")
    return _("Recommended model: {model}", model=model_label(result.recommended))


def verdict(result: Comparison) -> list[str]:
    evidence = result.evidence
    sample, name = evidence.sample, result.recommended
    own, baseline = result.table.loc[name], evidence.cv_results.table.loc["baseline"]
    response = quote(sample.design.response_name)
    if not evidence.beats_baseline:
        opening = _(
            "On rows that they have not seen, the models predict {response} no better than a rule"
            " that ignores every predictor.",
            response=response,
        )
    elif sample.classes is None:
        opening = _(
            "On rows that it has not seen, it typically misses {response} by {error} (RMSE),"
            " against"
            " {baseline} for the baseline, which ignores the predictors. Its held-out R² is {r2}.",
            response=response,
            error=number(own["rmse"]),
            baseline=number(baseline["rmse"]),
            r2=localised(f"{own['r2']:.2f}"),
        )
    else:
        opening = _(
            "On rows that it has not seen, it predicts {response} with an AUC of {auc} (0.5 is"
            " chance, 1 is perfect). It is right {accuracy} of the time, against {majority} for"
            " always answering with the commonest class.",
            response=response,
            auc=localised(f"{own['auc']:.3f}"),
            accuracy=percent(own["accuracy"], 1),
            majority=percent(baseline["accuracy"], 1),
        )
    if sample.n_classes == 2:
        opening += " " + _("The positive class is {name}.", name=_positive_class(result))
    return [opening, *_trade_offs(result)]


def _trade_offs(result: Comparison) -> list[str]:
    """What a simpler model costs, in figures: readers know better than we do what is large."""
    name, best, names = result.recommended, result.most_accurate, list(result.models)
    if best != name:
        reason = _(
            "The lowest held-out loss is that of {best}, but its lead is within one standard error,"
            " so the simpler model is preferred.",
            best=quote(model_label(best)),
        )
        return [f"{reason} {_cost(result, name, best)}"]
    simpler = [own for own in names[: names.index(name)] if own != "baseline"]
    if not (simpler and result.evidence.beats_baseline):
        return []
    readable = [own for own in simpler if own in MODELS and not MODELS[own].interpolates]
    rivals = (min(group, key=result.table["gap"].get) for group in (simpler, readable) if group)
    costs = (_cost(result, rival, name) for rival in dict.fromkeys(rivals))
    return [" ".join([_("It has the lowest held-out loss."), *costs])]


def _cost(result: Comparison, simpler: str, best: str) -> str:
    sample, own, other = result.evidence.sample, *(result.table.loc[n] for n in (simpler, best))
    names = {"simpler": quote(model_label(simpler)), "best": quote(model_label(best))}
    if sample.classes is not None:
        return _(
            "Choosing {simpler} over {best} means being right {own} of the time instead of {other},"
            " with a log loss of {own_loss} instead of {other_loss}.",
            own=percent(own["accuracy"], 1),
            other=percent(other["accuracy"], 1),
            own_loss=number(own["log_loss"]),
            other_loss=number(other["log_loss"]),
            **names,
        )
    names["response"] = quote(sample.design.response_name)
    if own["rmse"] <= other["rmse"]:  # counts are ranked by their deviance
        return _("Choosing {simpler} over {best} adds nothing to the typical miss.", **names)
    return _(
        "Choosing {simpler} over {best} adds {cost} to the typical miss of {response}, or {share}"
        " (an RMSE of {own} instead of {other}).",
        cost=number(own["rmse"] - other["rmse"], 2),
        share=percent(own["rmse"] / other["rmse"] - 1, 1) if other["rmse"] else "∞",
        own=number(own["rmse"]),
        other=number(other["rmse"]),
        **names,
    )


def _positive_class(result: Comparison) -> str:
    sample = result.evidence.sample
    return quote(label(np.asarray(sample.classes)[sample.positive]))


def _scored(row: pd.Series, key: str, scale: float) -> Cell:
    """A measure with its error. `scale` is a typical value, so that a column's digits line up."""
    value, error = row[key], row.get(f"{key}_se", math.nan)
    if math.isnan(value):
        return Cell("")
    if key.endswith(("accuracy", "coverage")):
        return Cell(percent(value, 1), "" if math.isnan(error) else percent(error, 1))
    scale = 0.5 if key.endswith(("r2", "auc", "log_loss")) else abs(scale)
    if not (1e-4 < scale < 1e9 and abs(value) < 1e3 * scale):
        return Cell(number(value), number(error, 2))
    decimals = max(0, 2 - math.floor(math.log10(scale)))
    shown = ("" if math.isnan(x) else localised(f"{x:z,.{decimals}f}") for x in (value, error))
    return Cell(*shown)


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
            " above a row of another. The baseline's accuracy is the majority rate."
        ),
    }
    notes = [meanings[key] for key in measures if key in meanings]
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
    if result.evidence.cv_results.scorer.overlap:
        notes.append(_("± is one standard error, which allows for the overlap of training sets."))
    else:
        notes.append(_("± is one standard error."))
    marked = table.index.get_loc(result.recommended)
    return ResultTable.from_rows(headers, rows, groups=groups, notes=notes, marked=marked)


def failures(result: Comparison) -> list[str]:
    return [
        _("{model} could not be fitted: {reason}", model=model_label(name), reason=reason)
        for name, reason in result.table["failure"].dropna().items()
    ]


def comparison_section(result: Comparison) -> Section:
    method = _(
        "Every model is scored on the same rows. All that it learns, tuning included ({inner} inner"
        " folds; forests have {trees} trees), is learned again without those rows.",
        inner=INNER_FOLDS,
        trees=MODELS["forest"].comparing["n_trees"],
    )
    if result.evidence.cv_results.blends:
        method += " " + _(
            "The ensemble is a weighted mean of other models, whose shares are never learned from"
            " the rows that score it."
        )
    if any(own.is_transformed for own in result.evidence.cv_results.candidates.values()):
        method += " " + _(
            "Models of a transformed response are scored on their mean for {response} itself.",
            response=quote(result.evidence.sample.design.response_name),
        )
    caption = _(
        "Each model's error on held-out and on training rows. Only the held-out error tells how"
        " it will do on new rows. The recommended model is highlighted."
    )
    blocks: list[Block] = [
        f"{result.plan.describe()} {method}",
        score_table(result),
        *failures(result),
    ]
    blocks += pictured(caption, plot.comparison, result)
    return Section("comparison", _("The comparison"), blocks)


def held_out_section(result: Comparison, by: str | None) -> Section:
    model = quote(model_label(result.recommended))
    blocks: list[Block] = []
    if result.evidence.sample.classes is None:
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
        caption = _(
            "Calibration of {model}. On the diagonal, a predicted probability comes true as often"
            " as it says.",
            model=model,
        )
        blocks += pictured(caption, plot.calibration, result)
    if by is not None:
        blocks += [
            _("Held-out errors of {model} by {column}:", model=model, column=quote(by)),
            _subgroup_table(result, by),
        ]
    return Section("held-out", _("Predictions on held-out rows"), blocks)


def _subgroup_table(result: Comparison, by: str) -> ResultTable:
    table, measures = result.by(by), [key for key in result.measures if key != "r2"]
    means = {"observed": _("Observed mean"), "predicted": _("Predicted mean")}
    if result.evidence.sample.n_classes == 2:
        name = _positive_class(result)
        means = {
            "observed": _("Observed share of {name}", name=name),
            "predicted": _("Predicted share of {name}", name=name),
        }
    means = {key: title for key, title in means.items() if key in table}
    rows = [
        [
            name,
            number(row["n"]),
            *(_scored(row, key, table[key].median()) for key in [*measures, *means]),
        ]
        for name, row in table.iterrows()
    ]
    note = _("± is one standard error, taken over the subgroup's rows.")
    if result.evidence.sample.groups is not None:
        note = _("± is one standard error, taken over the groups that the subgroup holds.")
    gap = _("A gap between the observed and predicted means shows a bias in that subgroup.")
    headers = [by, _("Rows"), *map(measure_label, measures), *means.values()]
    return ResultTable.from_rows(headers, rows, notes=[note, gap] if means else [note])
