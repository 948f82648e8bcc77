"""Figures of clusters."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.language import _
from shrinkwood.plot.canvas import (
    LEGEND_ABOVE,
    literal,
    panel,
    panels,
    rows_shown,
    say_shown,
)
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import (
    BLUE,
    GREY,
    INK,
    MARKERS,
    PALETTE,
    RED,
    colour,
)
from shrinkwood.plot.components import name_components, scatter_piles
from shrinkwood.plot.points import point_size, thinned

if TYPE_CHECKING:
    from shrinkwood.unsupervised.clusterer import Clusterer
    from shrinkwood.unsupervised.hierarchical import Hierarchical

_FADED = "#B0B0B0"


def clusters(
    model: "Clusterer", data: Any, *, unstable: Collection[int] = (), ax: Axes | None = None
) -> Figure:
    """The rows of `data` by cluster: on two numbers, or on their first two principal components.

    The clusters listed as `unstable` are grey.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.clusters(sw.KMeans("~ .", n_clusters=3).fit(data), data)
    """
    require_figure(model, "clusters", _("a KMeans or a Hierarchical"))
    plane = model.map(data)
    figure, ax = panel(ax, height=4.6)
    shown = thinned(plane.points)
    for cluster, centre in plane.centers.iterrows():
        members = shown[shown.iloc[:, 2] == cluster].to_numpy()
        ink = _FADED if cluster in unstable else colour(cluster)
        marker = MARKERS[cluster // len(PALETTE) % len(MARKERS)]
        style: dict[str, Any] = {"color": ink, "marker": marker, "alpha": 0.7, "lw": 0}
        scatter_piles(ax, members[:, :2], point_size(len(shown)), **style)
        ring = {"boxstyle": "circle,pad=0.3", "fc": "white", "ec": ink, "lw": 2}
        x, y = centre
        ax.text(x, y, str(cluster), ha="center", va="center", weight="bold", bbox=ring)
    say_shown(ax, rows_shown(len(shown), len(plane.points)))
    if plane.shares is None:
        ax.set(xlabel=literal(plane.points.columns[0]), ylabel=literal(plane.points.columns[1]))
    else:
        name_components(ax, (1, 2), plane.shares)
    return figure


def elbow(model: "Clusterer") -> Figure:
    """The within-cluster sum of squares and the mean silhouette against the number of clusters.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.elbow(sw.KMeans("~ .").fit(sw.datasets.load("prostate")))
    """
    require_figure(model, "elbow", _("a KMeans or a Hierarchical"))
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


def dendrogram(model: "Hierarchical", *, max_leaves: int = 50, ax: Axes | None = None) -> Figure:
    """The tree of a `Hierarchical`, coloured by cluster; past `max_leaves`, its top only.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.dendrogram(sw.Hierarchical("~ .").fit(sw.datasets.load("prostate")))
    """
    require_figure(model, "dendrogram", _("a Hierarchical"))
    check_integer("max_leaves", max_leaves, 2)
    tree, n = model.linkage_matrix_, len(model.labels_)
    children = tree[:, :2].astype(int).tolist()
    first_drawn = 2 * n - min(n, max(max_leaves, model.n_clusters_))
    first_cut = 2 * n - model.n_clusters_
    # Consolidation may have moved some rows, so a branch has the colour of most of its own.
    by_branch = pd.Series(model.labels_).groupby(model.cut(model.n_clusters_))
    cluster = by_branch.transform(lambda labels: labels.mode()[0]).tolist()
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
        ax.legend(**LEGEND_ABOVE)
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
