"""The recommended model explained, and the figures of each model."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.figure import Figure

from shrinkwood import plot
from shrinkwood.estimator.registry import figures_of, model_label
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.evaluation.compare.state import ComparisonState
from shrinkwood.language import _, deferred, number, quote
from shrinkwood.penalized.wording import notes
from shrinkwood.plot.canvas import panel
from shrinkwood.plot.dependence import has_many_levels
from shrinkwood.reporting import survival_sections as survival
from shrinkwood.reporting.analysis.curves import empty_stretches, fold_margins
from shrinkwood.reporting.analysis.leading_predictors import DependenceSummary
from shrinkwood.reporting.naming import labels_of, term_namer, titled_column
from shrinkwood.reporting.page import Block, Heading, Section, pictured
from shrinkwood.reporting.predictors import short_name, subject
from shrinkwood.results.table import ResultTable

if TYPE_CHECKING:
    from shrinkwood.estimator.supervised import Supervised

_MOST_LEAVES_DRAWN = 24
_SHAPES = 3
_CAPTIONS = {
    "path": deferred(
        "Each coefficient as the penalty changes. A larger penalty pulls them all to zero."
    ),
    "cv_curve": deferred(
        "The cross-validated loss of each penalty. The lowest point is the one chosen."
    ),
    "random_effects": deferred(
        "How far each group lies from what the predictors imply. Small groups are shrunk towards 0."
    ),
    "subsets": deferred("The best model of each size."),
    "shapes": deferred(
        "How the prediction moves with each term while the others stay fixed, with 95% bands."
    ),
    "tree": deferred("The pruned tree. Follow the conditions from the root to reach a prediction."),
    "pruning": deferred(
        "Error against the size of the tree. Training error always falls; cross-validated error"
        " tells where to stop."
    ),
    "tree_count": deferred("Error against the number of trees."),
}
_OPTIONS = {"path": {"n_labels": 8}, "shapes": {"most": 4}}


def recommended_section(result: Comparison, summaries: list[DependenceSummary]) -> Section:
    state, name = result.state, result.recommended
    title = _("What the model learned")
    if name == "baseline":
        advice = _(
            "The baseline gives every row the same answer: the mean, or the share of each class."
            " The tables and figures below are shown for completeness; their patterns may be"
            " chance."
        )
        if state.sample.task == "survival":
            advice = _(
                "The baseline gives every row the same risks. The tables and figures below are"
                " shown for completeness; their patterns may be chance."
            )
        return Section("recommended", title, [advice])
    model: Any = state.shown(name)
    blocks: list[Block] = [*_shapes(state, summaries), *_importance(state, name, summaries)]
    blocks += _words(model, name)
    return Section("recommended", title, blocks)


def _shapes(state: ComparisonState, summaries: list[DependenceSummary]) -> Iterator[Block]:
    """A figure each, so that they stack on a phone. Curves share one vertical scale."""
    curves = [
        (summary, summary.curve) for summary in summaries[:_SHAPES] if summary.curve is not None
    ]
    if not curves:
        return
    yield _(
        "The average prediction as each leading predictor moves and the others stay as they"
        " are. This describes the model, not the effect of an intervention."
    )
    margins = [fold_margins(state, summary) for summary, _curve in curves]
    if margins[0] is not None:
        yield _("Bands are 95% intervals, from how the curve changes between the folds.")
    heights = [
        height
        for (_summary, curve), margin in zip(curves, margins, strict=True)
        for sign in (-1, 1)
        for height in (curve.means.to_numpy() + (0 if margin is None else sign * margin)).flat
    ]
    for (summary, curve), margin in zip(curves, margins, strict=True):
        name = titled_column(state.table, summary.variable)
        shown = curve._replace(
            means=curve.means.rename_axis(name),
            response=titled_column(state.table, curve.response),
            factors=[name] * summary.is_factor,
        )
        if state.sample.task == "survival":
            shown = shown._replace(label=_("Risk by {horizon}", horizon=survival.horizon(state)))
        caption = _("The prediction as {name} varies.", name=subject(state.table, summary))
        table = shown.table()
        table.attrs["gaps"] = empty_stretches(state, summary)
        table.attrs["margins"] = None if margin is None else margin.tolist()
        yield from pictured(caption, _small_curve, table, min(heights), max(heights))


def _small_curve(curve: pd.DataFrame, low: float, high: float) -> Figure:
    if has_many_levels(curve):
        return plot.partial_dependence(curve)
    figure, ax = panel(None, width=3.3, height=2.9)
    plot.partial_dependence(curve, ax=ax)
    ax.update_datalim([(0, low), (0, high)], updatex=False)
    ax.autoscale_view(scalex=False)
    return figure


def _importance(
    state: ComparisonState, name: str, summaries: list[DependenceSummary]
) -> Iterator[Block]:
    caption = _(
        "What {model} relies on: how much its held-out loss rises when one predictor is shuffled."
        " This is permutation importance. Strongly correlated predictors are shuffled together.",
        model=quote(model_label(name)),
    )
    importances = state.importance(name)
    if len(importances.by_variable) > 1:
        leaders = {summary.variable: short_name(state.table, summary) for summary in summaries}
        groups = importances.groups.items()
        named = {key: leaders[m] for key, members in groups for m in members if m in leaders}
        labelled = importances.table().rename(index=labels_of(state.table) | named)
        yield from pictured(caption, plot.importance, labelled, most=10)


def _words(model: "Supervised", name: str) -> Iterator[Block]:
    if "words" in figures_of(model) and model.design_.vocabularies:
        caption = _("The words that weigh most in {model}.", model=quote(model_label(name)))
        yield from pictured(caption, plot.words, model)


def coefficients_section(result: Comparison) -> Section:
    state, title = result.state, _("The recommended model's coefficients")
    is_penalized = state.cv_results.fitted[result.recommended][
        0
    ].protocol.capabilities.has_penalty_path
    if not is_penalized:
        return Section("coefficients", title, [])
    model: Any = state.shown(result.recommended)
    table, term_name = model.coef_table(), term_namer(state.table, model.design_)
    table = table[table["estimate"] != 0]
    table = table.loc[table["standardized"].abs().sort_values(ascending=False).index]
    rows = [[term_name(key), *map(number, row)] for key, row in table.iterrows()]
    sentence = _(
        "It keeps {kept} of {columns} columns. The coefficients are shrunk towards zero on purpose,"
        " so they have no p-values.",
        kept=number(len(model.selected_)),
        columns=number(len(model.design_.names)),
    )
    headers = [_("Term"), _("Estimate"), _("Per standard deviation")]
    shown = ResultTable.from_rows(headers, rows).capped(30)
    return Section("coefficients", title, [sentence, *notes(model), shown])


def models_by_figure(result: Comparison) -> dict[str, str]:
    """Figures are most of a report's time, so each kind is drawn once: for the recommended model,
    or else for the simplest that has it."""
    drawn_for: dict[str, str] = {}
    for name in (result.recommended, *result.models):
        # A fold's fit is at hand, so a model without figures is never fitted again.
        for figure in figures_of(result.state.cv_results.fitted[name][0]):
            drawn_for.setdefault(figure, name)
    return drawn_for


def figures_section(result: Comparison) -> Section:
    state, drawn_for = result.state, models_by_figure(result)
    blocks: list[Block] = []
    for name in result.models:
        figure_names = [figure for figure, model in drawn_for.items() if model == name]
        if figures := [block for figure in figure_names for block in _figure(state, name, figure)]:
            blocks += [Heading(model_label(name)), *figures]
    if blocks and state.shows_first_fold:
        blocks.insert(
            0, _("To save time on this large table, these are the fits of the first fold.")
        )
    return Section("models", _("The models and their tuning"), blocks, is_folded=True)


def _figure(state: ComparisonState, name: str, figure: str) -> Iterator[Block]:
    """Less what other sections have shown."""
    is_explained = name == state.recommended
    if figure in ("importance", "proportional_hazards") or (figure == "words" and is_explained):
        return
    model: Any = state.shown(name)
    if figure == "words":
        yield from (*notes(model), *_words(model, name))
    elif figure == "tree" and model.n_leaves_ > _MOST_LEAVES_DRAWN:
        count = number(model.n_leaves_)
        yield _("The pruned tree has {count} leaves, too many to draw.", count=count)
    elif figure != "tree" or model.n_leaves_ > 1:
        draw, options = getattr(plot, figure), _OPTIONS.get(figure, {})
        yield from pictured(_(_CAPTIONS[figure]), draw, model, **options)
