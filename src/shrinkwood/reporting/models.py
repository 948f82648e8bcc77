"""The recommended model explained, and the figures of each model."""

from collections.abc import Iterator
from typing import Any

from shrinkwood import plot
from shrinkwood.estimator.registry import figures_of, model_label
from shrinkwood.evaluation.comparison import Comparison
from shrinkwood.evaluation.evidence import Evidence
from shrinkwood.language import _, deferred, number, quote
from shrinkwood.penalized.wording import notes
from shrinkwood.reporting.classical import term_name
from shrinkwood.reporting.page import Block, Heading, Section, pictured
from shrinkwood.results.table import ResultTable

_MOST_LEAVES_DRAWN = 24
_CAPTIONS = {
    "path": deferred(
        "Each coefficient as the penalty changes. A larger penalty pulls them all to zero."
    ),
    "cv_curve": deferred(
        "The cross-validated loss of each penalty. The lowest point is the one chosen."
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
_OPTIONS = {"path": {"n_labels": 8}}


def recommended_section(result: Comparison) -> Section:
    evidence, name = result.evidence, result.recommended
    title = _("The recommended model")
    if name == "baseline":
        advice = _(
            "The baseline gives every row the same answer: the mean, or the share of each class."
            " The tables and figures below are shown for completeness; their patterns may be"
            " chance."
        )
        return Section("recommended", title, [advice])
    model: Any = evidence.shown(name)
    blocks: list[Block] = [*_importance(evidence, name), *_words(model, name)]
    if curves := evidence.dependence(name):
        caption = _(
            "The average prediction as each leading predictor moves and the others stay as they"
            " are. This describes the model, not the effect of an intervention."
        )
        if len(curves) < (total := len(evidence.sample.design.schema.sources())):
            caption += " " + _(
                "Predictors shown: {shown} of {total}, by importance.",
                shown=len(curves),
                total=number(total),
            )
        blocks += pictured(caption, plot.partial_dependence, curves)
    if model.has_penalty_path:
        blocks += _shrunken_coefficients(model)
    elif name == evidence.plain_name:
        blocks.append(_("Its coefficients are in the classical table, below."))
    return Section("recommended", title, blocks)


def _importance(evidence: Evidence, name: str) -> Iterator[Block]:
    caption = _(
        "What {model} relies on: how much its held-out loss rises when one predictor is shuffled."
        " Correlated predictors stand in for each other, so each can look less important than it"
        " is.",
        model=quote(model_label(name)),
    )
    table = evidence.importance(name)
    if len(table) > 1:
        yield from pictured(caption, plot.importance, table, most=12)


def _words(model: Any, name: str) -> Iterator[Block]:
    if "words" in figures_of(model) and model.design_.vocabularies:
        caption = _("The words that weigh most in {model}.", model=quote(model_label(name)))
        yield from pictured(caption, plot.words, model)


def _shrunken_coefficients(model: Any) -> list[Block]:
    table = model.coef_table()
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
    return [sentence, *notes(model), ResultTable.from_rows(headers, rows).capped(30)]


def figures_section(result: Comparison) -> Section:
    evidence = result.evidence
    blocks: list[Block] = []
    for name in result.models:
        if figures := list(_figures(evidence, name)):
            blocks += [Heading(model_label(name)), *figures]
    if blocks and evidence.shows_first_fold:
        blocks.insert(
            0, _("To save time on this large table, these are the fits of the first fold.")
        )
    return Section("models", _("Each model"), blocks)


def _figures(evidence: Evidence, name: str) -> Iterator[Block]:
    """Those that the model's entry lists, less what the recommended model's section has shown."""
    is_explained = name == evidence.recommended
    # A fold's fit is at hand, so a model without figures is never fitted again.
    for figure in figures_of(evidence.cv_results.fitted[name][0]):
        model: Any = evidence.shown(name)
        if figure == "importance":
            yield from () if is_explained else _importance(evidence, name)
        elif figure == "words":
            yield from () if is_explained else (*notes(model), *_words(model, name))
        elif figure == "tree" and model.n_leaves_ > _MOST_LEAVES_DRAWN:
            count = number(model.n_leaves_)
            yield _("The pruned tree has {count} leaves, too many to draw.", count=count)
        elif figure != "tree" or model.n_leaves_ > 1:
            draw, options = getattr(plot, figure), _OPTIONS.get(figure, {})
            yield from pictured(_(_CAPTIONS[figure]), draw, model, **options)
