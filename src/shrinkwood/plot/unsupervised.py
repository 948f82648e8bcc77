"""Figures of clusters, principal components and words."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.language import _, number, percent
from shrinkwood.plot.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    PALETTE,
    RED,
    colour,
    literal,
    panel,
    panels,
    rows_shown,
    say_shown,
)

_MOST_POINTS = 5000
_MARKERS = "o^sDv"
_ABOVE: dict[str, Any] = {
    "frameon": False,
    "ncols": 2,
    "loc": "lower right",
    "bbox_to_anchor": (1, 1),
    "borderaxespad": 0,
}


def _require(model: Any, method: str, figure: str, kind: str) -> None:
    if not hasattr(type(model), method):
        raise ShrinkwoodError(f"plot.{figure} needs a fitted {kind}, not {type(model).__name__}.")
    model.check_fitted()


def _thinned(table: pd.DataFrame) -> pd.DataFrame:
    return table if len(table) <= _MOST_POINTS else table.sample(_MOST_POINTS, random_state=0)


def _point_size(n: int) -> float:
    return float(np.clip(4000 / n, 4, 22))


def _name_components(ax: Axes, positions: tuple[int, int], shares: Any) -> None:
    for axis, position, share in zip((ax.xaxis, ax.yaxis), positions, shares, strict=True):
        axis.set_label_text(
            _("Component {n} ({share} of the variance)", n=position, share=percent(share))
        )


def clusters(model: Any, data: Any, *, ax: Axes | None = None) -> Figure:
    """The rows of `data` on their first two principal components, by cluster.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.clusters(sw.KMeans("~ .", n_clusters=3).fit(data), data)
    """
    _require(model, "map", "clusters", "KMeans or Hierarchical")
    plane = model.map(data)
    figure, ax = panel(ax, height=4.6)
    shown = _thinned(plane.points)
    for cluster, centre in plane.centers.iterrows():
        own = shown[shown["cluster"] == cluster]
        marker = _MARKERS[cluster // len(PALETTE) % len(_MARKERS)]
        style: dict[str, Any] = {"color": colour(cluster), "marker": marker, "alpha": 0.7, "lw": 0}
        ax.scatter(own["PC1"], own["PC2"], _point_size(len(shown)), **style)
        ring = {"boxstyle": "circle,pad=0.3", "fc": "white", "ec": colour(cluster), "lw": 2}
        x, y = centre
        ax.text(x, y, str(cluster), ha="center", va="center", weight="bold", bbox=ring)
    say_shown(ax, rows_shown(len(shown), len(plane.points)))
    _name_components(ax, (1, 2), plane.shares)
    return figure


def elbow(model: Any) -> Figure:
    """The within-cluster sum of squares and the mean silhouette against the number of clusters.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.elbow(sw.KMeans("~ .").fit(sw.datasets.load("prostate")))
    """
    _require(model, "map", "elbow", "KMeans or Hierarchical")
    table = model.selection_
    if table is None:
        raise ShrinkwoodError(
            "This model was given its number of clusters. Fit it with n_clusters=None to compare."
        )
    figure, axes = panels(1, 2, width=7.2, height=3.2, sharex=True)
    titles = {"inertia": _("Within-cluster sum of squares"), "silhouette": _("Mean silhouette")}
    for ax, (column, title) in zip(axes, titles.items(), strict=True):
        ax.plot(table.index, table[column], "o-", color=BLUE, markersize=4)
        chosen = model.n_clusters_, table.loc[model.n_clusters_, column]
        ax.plot(*chosen, "o", markersize=11, mfc="none", mec=RED, mew=1.8, label=_("Chosen"))
        ax.set(xlabel=_("Number of clusters"), ylabel=title)
        ax.set_ylim(min(0, 1.1 * table[column].min()), 1.1 * max(table[column].max(), 0.01))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes[0].legend(frameon=False)
    return figure


def dendrogram(model: Any, *, max_leaves: int = 50, ax: Axes | None = None) -> Figure:
    """The tree of a `Hierarchical`, coloured by cluster; past `max_leaves`, its top only.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.dendrogram(sw.Hierarchical("~ .").fit(sw.datasets.load("prostate")))
    """
    _require(model, "cut", "dendrogram", "Hierarchical")
    check_integer("max_leaves", max_leaves, 2)
    tree, n = model.linkage_matrix_, len(model.labels_)
    children = tree[:, :2].astype(int).tolist()
    first_drawn = 2 * n - min(n, max(max_leaves, model.n_clusters_))
    first_cut = 2 * n - model.n_clusters_
    cluster = model.labels_.tolist()
    for left, _right in children:
        cluster.append(cluster[left])
    leaves, waiting = [], [2 * n - 2]
    while waiting:
        node = waiting.pop()
        if node < first_drawn:
            leaves.append(node)
        else:
            waiting += sorted(children[node - n], key=cluster.__getitem__, reverse=True)
    places = {leaf: (float(x), 0.0) for x, leaf in enumerate(leaves)}
    links, colours = [], []
    for node in range(first_drawn, 2 * n - 1):
        (x0, y0), (x1, y1) = (places[child] for child in children[node - n])
        height = tree[node - n, 2]
        places[node] = (x0 + x1) / 2, height
        links.append([(x0, y0), (x0, height), (x1, height), (x1, y1)])
        colours.append(GREY if node >= first_cut else colour(cluster[node]))
    figure, ax = panel(ax, width=7.2)
    ax.add_collection(LineCollection(links, colors=colours, linewidths=1.3))
    if n < first_cut < 2 * n - 1:
        cut = tree[first_cut - n - 1 : first_cut - n + 1, 2].mean()
        label = _("Cut into {k} clusters", k=model.n_clusters_)
        ax.axhline(cut, color=INK, linestyle="--", linewidth=0.8, label=label)
        ax.legend(**_ABOVE)
    names = [
        literal(model.row_names_.iloc[leaf], 20) if leaf < n else f"({tree[leaf - n, 3]:.0f})"
        for leaf in leaves
    ]
    ax.set_xticks(range(len(leaves)), names, rotation=90, fontsize=8 if len(leaves) < 35 else 7)
    ax.tick_params(axis="x", length=0)
    ax.spines["bottom"].set_visible(False)
    ax.set(xlim=(-1, len(leaves)), ylim=(0, 1.03 * tree[:, 2].max() or 1))
    ax.set_ylabel(_("Distance at which groups merge"))
    if len(leaves) < n:
        ax.set_xlabel(_("Rows; in brackets, the size of a group"))
    return figure


def scree(model: Any, *, max_components: int = 20, ax: Axes | None = None) -> Figure:
    """Each principal component's share of the variance, and the running total.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.scree(sw.PCA("~ .").fit(sw.datasets.load("prostate")))
    """
    _require(model, "loadings_", "scree", "PCA")
    check_integer("max_components", max_components)
    table = model.variance_.head(max_components)
    figure, ax = panel(ax, height=3.4)
    positions = np.arange(1, len(table) + 1)
    ax.bar(positions, table["share"], color=BLUE, label=_("This component"))
    ax.plot(positions, table["cumulative"], "o-", color=ORANGE, markersize=4, label=_("Cumulative"))
    ax.set(xlabel=_("Component"), ylabel=_("Share of the variance"), xticks=positions)
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    decimals = int(table["cumulative"].iloc[-1] < 0.06)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda share, tick: percent(share, decimals)))
    ax.grid(axis="y", color=PALE)
    ax.legend(**_ABOVE)
    total = max(model.n_components_, min(model.n_rows_ - 1, len(model.design_.names)))
    if len(table) < total:
        say_shown(
            ax, _("Shown: the first {shown} of {total}", shown=len(table), total=number(total))
        )
    return figure


def biplot(
    model: Any,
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
    _require(model, "loadings_", "biplot", "PCA")
    check_integer("max_arrows", max_arrows)
    names = [f"PC{position}" for position in components]
    if len(names) != 2 or not set(names) <= set(model.variance_.index):
        raise ShrinkwoodError(
            f"components={components!r} must be two numbers from 1 to {model.n_components_}."
        )
    complete = model.scores(data)[names].dropna()
    scores = _thinned(complete).to_numpy()
    if not len(scores):
        raise ShrinkwoodError("A biplot needs at least one complete row.")
    loadings = model.loadings_[names]
    lengths = np.hypot(*loadings.to_numpy().T)
    loadings = loadings.iloc[np.argsort(-lengths, kind="stable")[:max_arrows]]
    reach = np.abs(scores).max() or 1.0
    tips = loadings.to_numpy() * 0.8 * reach / lengths.max()
    figure, ax = panel(ax, height=4.8)
    ax.scatter(scores[:, 0], scores[:, 1], _point_size(len(scores)), color=GREY, alpha=0.4, lw=0)
    for line in (ax.axhline, ax.axvline):
        line(0, color=PALE, linewidth=0.8, zorder=0)
    edges = np.vstack([scores, tips, [[0, 0]]])
    span = np.ptp(edges, axis=0)
    words = _words_by_column(model)
    arrow = {"arrowstyle": "-|>", "color": BLUE, "lw": 1.1, "shrinkA": 0, "shrinkB": 0}
    leader = {"arrowstyle": "-", "color": GREY, "lw": 0.5, "shrinkA": 0, "shrinkB": 1}
    for side, align in ((1, "left"), (-1, "right")):
        own = np.flatnonzero((tips[:, 0] >= 0) == (side > 0))
        for index, y in zip(own, _spaced(tips[own, 1], 0.05 * span[1]), strict=True):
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
    _name_components(ax, components, model.variance_.loc[names, "share"])
    return figure


def _spaced(heights: np.ndarray, gap: float) -> np.ndarray:
    """The nearest heights for labels that keep their order and stay `gap` apart."""
    from scipy.optimize import isotonic_regression

    steps, spaced = gap * np.arange(len(heights)), heights.copy()
    if len(heights):
        order = np.argsort(heights)
        spaced[order] = isotonic_regression(heights[order] - steps).x + steps
    return spaced


def _words_by_column(model: Any) -> dict[str, str]:
    """The word of each text column; with several texts, the column's whole name."""
    vocabularies = model.design_.vocabularies
    return {
        f"{term}[{word}]": word if len(vocabularies) == 1 else f"{term}[{word}]"
        for term, vocabulary in vocabularies.items()
        for word in vocabulary.words
    }


def words(model: Any, *, max_words: int | None = None, ax: Axes | None = None) -> Figure:
    """The words that a penalised model selected, or those typical of each cluster.

    `max_words` is 25 for a penalised model and 8 per cluster. `ax` is for the former only.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.words(sw.KMeans("~ text(report)").fit(sw.datasets.reports()))
    """
    check_integer("max_words", max_words, optional=True)
    is_clustering = hasattr(type(model), "map")
    _require(model, "words" if is_clustering else "coef_table", "words", "Lasso or KMeans")
    if not model.design_.vocabularies:
        raise ShrinkwoodError("This model has no words: its formula needs a term text(column).")
    if is_clustering:
        table = model.words(max_words or 8).set_index("word")
        bars = [table.loc[table["cluster"] == k, "excess"] for k in range(model.n_clusters_)]
        titles = [
            _("Cluster {k} ({n} rows)", k=k, n=number(size)) for k, size in enumerate(model.sizes_)
        ]
        limit = _("Shown: at most {count} words in each panel, the largest", count=max_words or 8)
        return _word_panels(bars, titles, _("Weight above the mean of all rows"), limit)
    names, estimates = _words_by_column(model), model.coef_table()["estimate"]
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
    if hasattr(model, "classes_") and len(values):
        sides = (model.baseline_class_, ORANGE), (model.positive_class_, BLUE)
        keys = [Patch(color=c, label=_("Points to {label}", label=literal(k))) for k, c in sides]
        ax.legend(handles=keys, **_ABOVE)
    return figure


def _word_panels(bars: list[pd.Series], titles: list[str], label: str, note: str) -> Figure:
    columns = 2 if len(bars) == 4 else min(3, len(bars))
    rows, longest = -(-len(bars) // columns), max(4, *map(len, bars))
    figure, axes = panels(
        rows, columns, width=7.2, height=0.4 + rows * (0.7 + 0.21 * longest), sharex=True
    )
    for index, (ax, values, title) in enumerate(zip(axes, bars, titles, strict=False)):
        _word_bars(ax, values, colour(index))
        ax.set_ylim(longest - 0.4, -0.6)
        ax.tick_params(labelbottom=True)
        ax.set_title(title, fontsize=10, loc="left")
    for ax in axes[len(bars) :]:
        ax.remove()
    figure.supxlabel(label, fontsize=10)
    if note:
        figure.suptitle(note, x=0.01, ha="left", size="small", color=GREY)
    return figure


def _word_bars(ax: Axes, values: pd.Series, colours: Any) -> None:
    ax.barh(range(len(values)), values, color=colours)
    ax.set_yticks(range(len(values)), [literal(word, 28) for word in values.index], fontsize=9)
    ax.set_ylim(max(1, len(values)) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    if len(values):
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.grid(axis="x", color=PALE)
    else:
        ax.text(0.5, 0.5, _("No word stands out"), ha="center", transform=ax.transAxes)
