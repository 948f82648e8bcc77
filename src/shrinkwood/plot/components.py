"""Figures of principal components."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.language import _, number, percent
from shrinkwood.plot.canvas import (
    legend_below,
    literal,
    panel,
    rows_shown,
    say_shown,
    spaced,
    write_ticks,
)
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
)
from shrinkwood.plot.points import point_size, thinned
from shrinkwood.plot.variables import words_by_column

if TYPE_CHECKING:
    from shrinkwood.unsupervised.pca import PCA


def name_components(ax: Axes, positions: tuple[int, int], shares: Any) -> None:
    for axis, position, share in zip((ax.xaxis, ax.yaxis), positions, shares, strict=True):
        axis.set_label_text(
            _("Component {n} ({share} of the variance)", n=position, share=percent(share))
        )


def scatter_piles(ax: Axes, points: np.ndarray, size: float, **style: Any) -> None:
    """Rows that coincide, as answers to a survey do, make one dot that grows with their number."""
    _distinct, first, counts = np.unique(
        points.round(9), axis=0, return_index=True, return_counts=True
    )
    order = np.argsort(first)
    x, y = points[first[order]].T
    ax.scatter(x, y, np.minimum(size * counts[order] ** 0.75, 400), **style)


def component_names(model: "PCA", components: tuple[int, int]) -> list[str]:
    names = [f"PC{position}" for position in components]
    if len(set(names)) != 2 or len(names) != 2 or not set(names) <= set(model.variance_.index):
        raise ShrinkwoodError(
            "components={components!r} must be two numbers from 1 to {n_components}.",
            components=components,
            n_components=model.n_components_,
        )
    return names


def scree(
    model: "PCA",
    parallel: pd.DataFrame | None = None,
    *,
    max_components: int = 20,
    ax: Axes | None = None,
) -> Figure:
    """Each principal component's share of the variance, and the running total.

    `parallel`, the table of `parallel_analysis`, puts in its place the shares that chance gives.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.scree(sw.PCA("~ .").fit(sw.datasets.load("prostate")))
    """
    require_figure(model, "scree", _("a PCA"))
    check_integer("max_components", max_components)
    if not (parallel is None or (isinstance(parallel, pd.DataFrame) and "chance" in parallel)):
        raise ShrinkwoodError("parallel must be the table of model.parallel_analysis(data).")
    table = model.variance_.head(max_components)
    figure, ax = panel(ax, height=3.4)
    positions = np.arange(1, len(table) + 1)
    ax.bar(positions, table["share"], color=BLUE, label=_("This component"))
    if parallel is None:
        total_line: dict[str, Any] = {"color": ORANGE, "markersize": 4, "label": _("Cumulative")}
        ax.plot(positions, table["cumulative"], "o-", **total_line)
    else:
        chance = parallel["chance"].head(len(table))
        ax.plot(positions[: len(chance)], chance, "_--", color=INK, label=_("Shuffled variables"))
    ax.set(xlabel=_("Component"), ylabel=_("Share of the variance"), xticks=positions)
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    decimals = int(ax.get_ylim()[1] < 0.06)
    write_ticks(ax.yaxis, lambda share: percent(share, decimals))
    ax.grid(axis="y", color=PALE)
    legend_below(ax)
    total = model.n_components_
    if model.variance_["cumulative"].iloc[-1] < 1 - 1e-9:
        total = max(total, min(model.n_rows_ - 1, len(model.design_.names)))
    if len(table) < total:
        say_shown(
            ax, _("Shown: the first {shown} of {total}", shown=len(table), total=number(total))
        )
    return figure


def biplot(
    model: "PCA",
    data: Any,
    *,
    components: tuple[int, int] = (1, 2),
    max_arrows: int = 12,
    ax: Axes | None = None,
) -> Figure:
    """The rows of `data` on two principal components, with the largest loadings as arrows.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.biplot(sw.PCA("~ .").fit(data), data)
    """
    require_figure(model, "biplot", _("a PCA"))
    check_integer("max_arrows", max_arrows)
    names = component_names(model, components)
    complete = model.scores(data)[names].dropna()
    scores = thinned(complete).to_numpy()
    if not len(scores):
        raise ShrinkwoodError("A biplot needs at least one complete row.")
    loadings = model.loadings_[names]
    lengths = np.hypot(*loadings.to_numpy().T)
    loadings = loadings.iloc[np.argsort(-lengths, kind="stable")[:max_arrows]]
    reach = np.abs(scores).max() or 1.0
    tips = loadings.to_numpy() * 0.8 * reach / lengths.max()
    figure, ax = panel(ax, height=4.8)
    ax.scatter(scores[:, 0], scores[:, 1], point_size(len(scores)), color=GREY, alpha=0.4, lw=0)
    for line in (ax.axhline, ax.axvline):
        line(0, color=PALE, linewidth=0.8, zorder=0)
    edges = np.vstack([scores, tips, [[0, 0]]])
    span = np.ptp(edges, axis=0)
    words = words_by_column(model)
    arrow = {"arrowstyle": "-|>", "color": BLUE, "lw": 1.1, "shrinkA": 0, "shrinkB": 0}
    leader = {"arrowstyle": "-", "color": GREY, "lw": 0.5, "shrinkA": 0, "shrinkB": 1}
    for side, align in ((1, "left"), (-1, "right")):
        on_side = np.flatnonzero((tips[:, 0] >= 0) == (side > 0))
        for index, y in zip(on_side, spaced(tips[on_side, 1], 0.05 * span[1]), strict=True):
            name, tip = loadings.index[index], tuple(tips[index])
            place = tip[0] + side * 0.03 * span[0], y
            ax.annotate("", tip, (0, 0), arrowprops=arrow)
            ax.annotate(
                literal(words.get(name, name), 24),
                tip,
                place,
                ha=align,
                va="center",
                fontsize=9,
                arrowprops=leader | {"relpos": (side < 0, 0.5)},
                bbox={"fc": "white", "ec": "none", "alpha": 0.7, "pad": 0.5},
            )
            ax.update_datalim([(place[0] + side * 0.15 * span[0], y)])
    ax.autoscale_view()
    arrows = _(
        "Shown: the {shown} columns of {total} with the largest loadings",
        shown=number(len(loadings)),
        total=number(len(lengths)),
    )
    say_shown(ax, arrows * (len(loadings) < len(lengths)), rows_shown(len(scores), len(complete)))
    name_components(ax, components, model.variance_.loc[names, "share"])
    return figure
