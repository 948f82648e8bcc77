"""The figure of a search among subsets of terms."""

from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shrinkwood.errors import check_choice
from shrinkwood.language import _
from shrinkwood.plot.canvas import (
    panel,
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
    otherwise those in `subsets_`.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.subsets(sw.BestSubset("lpsa ~ .").fit(sw.datasets.load("prostate")))
    """
    require_figure(model, "subsets", "a BestSubset")
    table = model.subsets_
    check_choice("criterion", criterion, [name for name in table if name not in ("terms", "df")])
    cloud = model.submodels() if model.can_list_submodels() and "cv" not in criterion else table
    best = table[~table.index.duplicated()]
    chosen = table[table["terms"].map(tuple(model.selected_).__eq__).to_numpy()]

    figure, ax = panel(ax)
    if len(cloud) > len(best):
        dots(ax, cloud.index, cloud[criterion], GREY)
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
    ax.legend(frameon=False)
    return figure
