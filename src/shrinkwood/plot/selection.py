"""The figure of a search among subsets of terms."""

from decimal import Decimal
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shrinkwood.errors import check_choice
from shrinkwood.language import _, localised, number
from shrinkwood.plot.canvas import (
    legend_below,
    panel,
    say_shown,
)
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import (
    BLUE,
    GREY,
    RED,
)
from shrinkwood.plot.points import dots

if TYPE_CHECKING:
    from shrinkwood.linear.subsets.best import BestSubset


def subsets(model: "BestSubset", criterion: str = "rss", *, ax: Axes | None = None) -> Figure:
    """The models by size, the best of each joined and the chosen one marked.

    `criterion` is a column of `subsets_`. Every submodel is drawn where there are few enough, and
    otherwise those in `subsets_`; the top counts the possible models, by size where that fits.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.subsets(sw.BestSubset("lpsa ~ .").fit(sw.datasets.load("prostate")))
    """
    require_figure(model, "subsets", _("a BestSubset"))
    table = model.subsets_
    check_choice("criterion", criterion, [name for name in table if name not in ("terms", "df")])
    lists_all = model.protocol.can_list_submodels() and "cv" not in criterion
    submodels = model.submodels(empty=True) if lists_all else table
    best = table[~table.index.duplicated()]
    if 0 in submodels.index and 0 not in best.index:
        best = pd.concat([submodels.loc[[0]], best])
    chosen = table[table["terms"].map(tuple(model.selected_).__eq__).to_numpy()]

    figure, ax = panel(ax, height=4.5)
    if len(submodels) > len(best):
        others = submodels[submodels.index > 0]
        dots(ax, others.index, others[criterion], GREY)
    if criterion == "cv_mean":
        ends = (best.cv_mean - best.cv_se, best.cv_mean + best.cv_se)
        ax.fill_between(best.index, *ends, color=BLUE, alpha=0.15, lw=0)
    label = _("best of each size") if model.search == "exact" else _("stepwise path")
    ax.plot(best.index, best[criterion], "o-", color=BLUE, ms=4, label=label)
    ring: dict[str, Any] = {"ms": 12, "mfc": "none", "mec": RED, "mew": 2, "label": _("chosen")}
    ax.plot(chosen.index, chosen[criterion], "o", **ring)
    names = {
        "rss": _("Residual sum of squares"),
        "r2": "R²",
        "r2_uncentred": _("Uncentred R²"),
        "adj_r2": _("Adjusted R²") if "r2" in table else _("Adjusted uncentred R²"),
        "cp": _("Mallows's Cp"),
        "cv_mean": _("Cross-validated squared error"),
    }
    ax.set(xlabel=_("Number of terms"), ylabel=names.get(criterion, criterion.upper()))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _count_models(ax, model.count_submodels(), len(submodels), best.index.max())
    legend_below(ax)
    return figure


def _count_models(ax: Axes, counts: dict[int, int], n_drawn: int, largest: int) -> None:
    """Above the axes, how many models each size has, if the numbers fit, and how many in all."""
    texts = {size: _count(count) for size, count in counts.items() if size <= largest}
    if len(texts) * (1 + max(map(len, texts.values()))) <= 85:
        top = ax.secondary_xaxis("top")
        top.set_xticks(list(texts), list(texts.values()), fontsize="small", color=GREY)
        top.tick_params(length=0)
        top.spines["top"].set_visible(False)
    total = _count(sum(counts.values()))
    say_shown(ax, _("Possible models: {total}; drawn: {count}", total=total, count=number(n_drawn)))


def _count(models: int) -> str:
    """A forward search among thousands of terms has more than a float can hold."""
    return number(models) if models < 10**12 else localised(f"{Decimal(models):.1e}")
