"""Figures of the words that matter in a text column."""

from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.estimator.narrowing import finds_clusters, has_coefficients
from shrinkwood.language import _, number
from shrinkwood.plot.canvas import (
    LEGEND_ABOVE,
    literal,
    name_bars,
    panel,
    panel_grid,
)
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import (
    BLUE,
    GREY,
    ORANGE,
    PALE,
    colour,
)
from shrinkwood.plot.variables import words_by_column

if TYPE_CHECKING:
    from shrinkwood.penalized.base import Penalized
    from shrinkwood.unsupervised.clusterer import Clusterer


def words(
    model: "Penalized | Clusterer", *, max_words: int | None = None, ax: Axes | None = None
) -> Figure:
    """The words that a penalised model selected, or those typical of each cluster.

    `max_words` is 25 for a penalised model and 8 per cluster. `ax` is for the former only.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.words(sw.KMeans("~ text(report)").fit(sw.datasets.reports()))
    """
    check_integer("max_words", max_words, optional=True)
    require_figure(model, "words", _("a Lasso or a KMeans"))
    if not model.design_.vocabularies:
        raise ShrinkwoodError("This model has no words: its formula needs a term text(column).")
    if finds_clusters(model):
        table = model.words(max_words or 8).set_index("word")
        bars = [table.loc[table["cluster"] == k, "excess"] for k in range(model.n_clusters_)]
        titles = [
            _("Cluster {k} ({n} rows)", k=k, n=number(size)) for k, size in enumerate(model.sizes_)
        ]
        limit = _("Shown: at most {count} words in each panel, the largest", count=max_words or 8)
        return _word_panels(bars, titles, _("Weight above the mean of all rows"), limit)
    assert has_coefficients(model)
    names, estimates = words_by_column(model), model.coef_table()["estimate"]
    all_terms = estimates.index
    estimates = estimates[estimates.index.get_level_values(-1).isin(names) & (estimates != 0)]

    def largest(values: pd.Series) -> pd.Series:
        values = values.rename(names)
        kept = values.abs().nlargest(max_words or 25).index
        return values[kept].sort_values(ascending=False)

    def note(shown: int) -> str:
        text = _(
            "Shown: the {shown} largest of {total} coefficients of words",
            shown=number(shown),
            total=number(len(estimates)),
        )
        return text if shown < len(estimates) else ""

    if estimates.index.nlevels > 1:
        of_class = estimates.index.get_level_values("class")
        bars = [
            largest(estimates[of_class == k].droplevel("class")) for k in all_terms.unique("class")
        ]
        titles = [literal(label) for label in all_terms.unique("class")]
        return _word_panels(bars, titles, _("Coefficient"), note(sum(map(len, bars))))
    values = largest(estimates)
    figure, ax = panel(ax, height=1.3 + 0.21 * max(4, len(values)))
    _word_bars(ax, values, [BLUE if value > 0 else ORANGE for value in values])
    ax.set_xlabel("\n".join(filter(None, [_("Coefficient"), note(len(values))])))
    if model.protocol.is_classifier() and len(values):
        sides = (model.baseline_class_, ORANGE), (model.positive_class_, BLUE)
        keys = [Patch(color=c, label=_("Points to {label}", label=literal(k))) for k, c in sides]
        ax.legend(handles=keys, **LEGEND_ABOVE)
    return figure


def _word_panels(bars: list[pd.Series], titles: list[str], label: str, note: str) -> Figure:
    longest = max(4, *map(len, bars))
    figure, axes = panel_grid(len(bars), 7.2, 0.4, 0.7 + 0.21 * longest, sharex=True)
    for index, (ax, values, title) in enumerate(zip(axes, bars, titles, strict=True)):
        _word_bars(ax, values, colour(index))
        ax.set_ylim(longest - 0.4, -0.6)
        ax.tick_params(labelbottom=True)
        ax.set_title(title, fontsize=10, loc="left")
    figure.supxlabel(label, fontsize=10)
    if note:
        figure.suptitle(note, x=0.01, ha="left", size="small", color=GREY)
    return figure


def _word_bars(ax: Axes, values: pd.Series, colours: Any) -> None:
    ax.barh(range(len(values)), values, color=colours)
    name_bars(ax, (literal(word, 28) for word in values.index), fontsize=9)
    ax.spines["left"].set_visible(False)
    if len(values):
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.grid(axis="x", color=PALE)
    else:
        ax.text(0.5, 0.5, _("No word stands out"), ha="center", transform=ax.transAxes)
