"""Figures that explain any model: importance, partial dependence and decision boundaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgb
from matplotlib.dates import ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from shrinkwood.design.table import label
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.interpretation.surface import Surface, surface
from shrinkwood.language import _, number
from shrinkwood.plot.canvas import (
    GREY,
    INK,
    PALE,
    PALETTE,
    SKY,
    WIDTH,
    colour,
    literal,
    panel,
    panels,
    rows_shown,
    say_shown,
)

_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small"}
_MARKERS = "o^sDvP"
_MOST_POINTS = 2_000
_MOST_OUTLINED = 60  # distinct predictions; a model with more is not a partition


def importance(table: pd.DataFrame, *, most: int = 20, ax: Axes | None = None) -> Figure:
    """The `most` important variables of `sw.importance`, with two standard errors each way.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.importance(sw.importance(sw.OLS("lpsa ~ ."), data))
    """
    if not isinstance(table, pd.DataFrame) or not {"importance", "std_error"} <= set(table):
        raise ShrinkwoodError("plot.importance draws the table of sw.importance(model, data).")
    check_integer("most", most)
    shown = table.nlargest(most, "importance")
    figure, ax = panel(ax, height=1.1 + 0.27 * max(len(shown), 3))
    position = np.arange(len(shown))
    bars = {"ecolor": INK, "elinewidth": 1}
    ax.barh(
        position,
        shown["importance"],
        0.65,
        xerr=2 * shown["std_error"].fillna(0),
        color=SKY,
        error_kw=bars,
    )
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(position, [literal(name) for name in shown.index])
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color=PALE)
    if len(shown) < (total := table.attrs.get("n_variables", len(table))):
        note = _(
            "Shown: the {shown} most important variables of {total}",
            shown=number(len(shown)),
            total=number(total),
        )
        say_shown(ax, note)
    if table.attrs.get("kind") == "loss":
        ax.set_xlabel(_("Fall in training loss, per tree"))
    elif table.attrs.get("kind") == "splits":
        ax.set_xlabel(_("Splits per tree"))
    elif table.attrs.get("rows") == "given":
        ax.set_xlabel(_("Squared change in the effect when shuffled"))
    else:
        ax.set_xlabel(_("Rise in loss on unseen rows when shuffled (± 2 standard errors)"))
    return figure


def partial_dependence(
    tables: pd.DataFrame | Sequence[pd.DataFrame], *, ax: Axes | None = None
) -> Figure:
    """A table of `sw.partial_dependence`, or several on one vertical scale.

    The ticks along a numeric axis are the grid: by default, quantiles of the rows.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("wage")
    >>> model = sw.BoostingRegressor("wage ~ age + education").fit(data)
    >>> tables = [sw.partial_dependence(model, data, name) for name in ("age", "education")]
    >>> figure = sw.plot.partial_dependence(tables)
    """
    tables = list(tables) if isinstance(tables, list | tuple) else [tables]
    if not tables or not all(isinstance(t, pd.DataFrame) and t.index.names[0] for t in tables):
        raise ShrinkwoodError(
            "plot.partial_dependence draws tables of sw.partial_dependence(model, data, variable)."
        )
    is_own = ax is None
    if len(tables) == 1:
        figure, ax = panel(ax)
        axes = [ax]
    elif ax is not None:
        raise ShrinkwoodError("Several tables take several panels. Leave ax out.")
    else:
        columns = 2 if len(tables) in (2, 4) else 3
        rows, shares = -(-len(tables) // columns), all(t.index.nlevels == 1 for t in tables)
        width = WIDTH if columns == 2 else 1.3 * WIDTH
        figure, axes = panels(rows, columns, width=width, height=0.4 + 2.6 * rows, sharey=shares)
        for spare in axes[len(tables) :]:
            spare.remove()
    for table, ax in zip(tables, axes, strict=False):
        if table.index.nlevels == 2:
            _draw_pair(ax, table)
            continue
        _draw_curves(ax, table, table.attrs.get("factors", []))
        spec = ax.get_subplotspec()
        if len(tables) == 1 or (spec and spec.is_first_col()):
            ax.set_ylabel(_predicted_label(table))
        if table.shape[1] > 1 and ax is axes[0]:
            keys = ax.get_legend_handles_labels()
            if is_own:
                figure.legend(
                    *keys, loc="outside upper center", ncols=3 if len(tables) == 1 else 5, **_LEGEND
                )
            else:
                ax.legend(*keys, **_LEGEND)
    return figure


def _predicted_label(table: pd.DataFrame) -> str:
    response, positive = literal(table.attrs.get("response", "y"), 25), table.attrs.get("positive")
    if positive is not None:
        return _(
            "Probability of {response} = {level}", response=response, level=literal(positive, 20)
        )
    if table.shape[1] > 1:
        return _("Probability")
    if table.attrs.get("is_effect"):
        return _("Effect on {response}", response=response)
    return _("Predicted {response}", response=response)


def _positions(axis: Any, name: str, values: Any, is_factor: bool) -> np.ndarray:
    """Label a Matplotlib axis, and say where `values` lie along it."""
    axis.set_label_text(literal(name))
    if is_factor:
        labels = [literal(label(value), 18) for value in values]
        axis.set_ticks(range(len(values)), labels)
        if axis.axis_name == "x" and len(labels) * max(map(len, labels)) > 24:
            axis.set_ticklabels(
                labels, rotation=35, ha="right", rotation_mode="anchor", size="small"
            )
        return np.arange(len(values), dtype=float)
    if values.dtype.kind == "M":
        axis.axis_date()
        axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
    elif len(values) == 2:
        axis.set_ticks(_as_coordinates(values))
    return _as_coordinates(values)


def _as_coordinates(values: Any) -> np.ndarray:
    if values.dtype.kind == "M":
        return np.asarray(date2num(values))
    return np.asarray(values.to_numpy(float, na_value=np.nan))


def _draw_curves(ax: Axes, table: pd.DataFrame, factors: list[str]) -> None:
    """One curve per column; points for a factor, whose levels have no order to join."""
    name = str(table.index.name)
    is_factor = name in factors or table.index.dtype.kind not in "iufM"
    x = _positions(ax.xaxis, name, table.index, is_factor)
    for k, (title, values) in enumerate(table.items()):
        style: dict[str, Any] = {"color": colour(k), "label": literal(title, 25)}
        if is_factor:
            ax.plot(x, values, linestyle="none", marker=_MARKERS[k % len(_MARKERS)], **style)
        else:
            line = ("-", "--", ":")[k // len(PALETTE) % 3]
            ax.plot(x, values, linestyle=line, marker="o" if len(x) < 8 else "", **style)
    if is_factor:
        ax.set_xlim(-0.5, len(x) - 0.5)
    else:
        ax.vlines(x, 0, 0.025, color=GREY, linewidth=0.7, transform=ax.get_xaxis_transform())
    ax.grid(axis="y", color=PALE)


def _draw_pair(ax: Axes, table: pd.DataFrame) -> None:
    """A curve per level where a variable is a factor, or else a map."""
    if table.shape[1] > 1:
        raise ShrinkwoodError("For two variables, draw one class at a time: table[['class']].")
    factors, (first, second) = table.attrs.get("factors", []), map(str, table.index.names)
    across, down = (table.index.unique(level) for level in (0, 1))
    wide = pd.DataFrame(table.to_numpy().reshape(len(across), len(down)), across, down)
    title = _predicted_label(table)
    if table.columns[0] != "prediction":
        title = _(
            "Probability of {response} = {level}",
            response=literal(table.attrs.get("response", "y"), 25),
            level=literal(table.columns[0], 20),
        )
    if first in factors and second not in factors:
        wide, second = wide.T, first
    if second in factors and wide.shape[1] <= 2 * len(PALETTE):
        _draw_curves(ax, wide, factors)
        ax.set_ylabel(title)
        ax.legend(
            title=literal(second),
            frameon=False,
            fontsize="small",
            loc="center left",
            bbox_to_anchor=(1, 0.5),
        )
        return
    x = _positions(ax.xaxis, str(wide.index.name), wide.index, wide.index.name in factors)
    y = _positions(ax.yaxis, second, wide.columns, second in factors)
    mesh = ax.pcolormesh(x, y, wide.to_numpy().T, shading="nearest")
    ax.figure.colorbar(mesh, ax=ax, label=title)


def boundary(
    model: Any,
    data: Any,
    y: Any = None,
    *,
    variables: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """What any fitted model predicts over two of its variables, under the rows of `data`.

    A classifier shows its decision boundary, and a tree its partition. If the model has more
    predictors, name two `variables`; the others are held at their median or commonest value.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("hitters")
    >>> tree = sw.TreeRegressor("log(Salary) ~ Years + Hits", max_depth=2).fit(data)
    >>> figure = sw.plot.boundary(tree, data)
    """
    plane = surface(model, data, y, variables)
    figure, ax = panel(ax, height=4.6)
    edges, spots = [], []
    for seed, (axis, (name, values)) in enumerate(
        zip((ax.xaxis, ax.yaxis), plane.axes.items(), strict=True)
    ):
        is_factor = isinstance(values.dtype, pd.CategoricalDtype)
        centres = _positions(axis, name, values, is_factor)
        half = 0.5 if is_factor else (centres[1] - centres[0]) / 2
        edges.append(np.append(centres - half, centres[-1] + half))
        if is_factor:
            level = pd.Index(values.tolist()).get_indexer(plane.points[name])
            jitter = np.random.default_rng(seed).uniform(-0.3, 0.3, len(level))
            spots.append(np.where(level < 0, np.nan, level + jitter))
        else:
            spots.append(_as_coordinates(plane.points[name]))

    shown = np.random.default_rng(0).permutation(len(spots[0]))[:_MOST_POINTS]
    points = np.array(spots)[:, shown]
    response = None if plane.response is None else plane.response[shown]
    draw = _draw_numbers if plane.classes is None else _draw_classes
    draw(ax, plane, edges, points, response)
    by_cell = plane.predicted.reshape(*plane.predicted.shape[:2], -1)
    if len(np.unique(by_cell[:, :, -1])) <= _MOST_OUTLINED:
        _outline(
            ax, edges, by_cell, color="white" if plane.classes is None else GREY, linewidth=0.8
        )
    ax.set(xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
    say_shown(
        ax,
        _("Other predictors at their typical values") if plane.holds_others else "",
        rows_shown(len(shown), len(spots[0])),
    )
    return figure


def _dots(count: int) -> dict[str, Any]:
    return {"s": 22 if count < 500 else 9, "linewidths": 0.4, "clip_on": False, "zorder": 3}


def _draw_numbers(
    ax: Axes, plane: Surface, edges: list[np.ndarray], points: np.ndarray, response: Any
) -> None:
    scale = Normalize(np.nanmin(plane.predicted), np.nanmax(plane.predicted))
    mesh = ax.pcolormesh(*edges, plane.predicted.T, norm=scale, rasterized=True)
    name = literal(plane.response_name, 25)
    title = (
        _("Effect on {response}", response=name)
        if plane.is_effect
        else _("Predicted {response}", response=name)
    )
    ax.figure.colorbar(mesh, ax=ax, label=title)
    fill: dict[str, Any] = {"c": response, "norm": scale, "edgecolors": "white"}
    if response is None:
        fill = {"color": "white", "edgecolors": INK}
    ax.scatter(points[0], points[1], **fill, **_dots(points.shape[1]))


def _draw_classes(
    ax: Axes, plane: Surface, edges: list[np.ndarray], points: np.ndarray, response: Any
) -> None:
    """Each cell takes the colour of its likeliest class, paler where the model is less sure."""
    n_classes, likeliest = plane.predicted.shape[2], plane.predicted.argmax(axis=2)
    sureness = (plane.predicted.max(axis=2) - 1 / n_classes) / (1 - 1 / n_classes)
    inks = np.array([to_rgb(colour(k)) for k in range(n_classes)])[likeliest]
    tints = 1 - (1 - inks) * (0.06 + 0.3 * sureness[:, :, None])
    ax.pcolormesh(*edges, tints.transpose(1, 0, 2), rasterized=True)
    _outline(ax, edges, likeliest[:, :, None], color=INK, linewidth=1.1, zorder=2.5)
    dots: dict[str, Any] = _dots(points.shape[1]) | {"edgecolors": "white"}
    if response is None:
        ax.scatter(points[0], points[1], color=GREY, **dots)
    for k, name in enumerate(np.asarray(plane.classes)):
        own = points[:, :0] if response is None else points[:, response == k]
        marker = _MARKERS[(k + k // len(PALETTE)) % len(_MARKERS)]
        ax.scatter(
            own[0], own[1], color=colour(k), marker=marker, label=literal(label(name), 25), **dots
        )
    title = literal(plane.response_name, 25)
    ax.legend(
        title=title, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), markerscale=1.5
    )


def _outline(ax: Axes, edges: list[np.ndarray], by_cell: np.ndarray, **style: Any) -> None:
    """Draw the sides between neighbouring cells that differ."""
    (x, y), sides = edges, []
    i, j = np.nonzero(np.diff(by_cell, axis=0).any(axis=2))
    sides.append(np.array([[x[i + 1], y[j]], [x[i + 1], y[j + 1]]]))
    i, j = np.nonzero(np.diff(by_cell, axis=1).any(axis=2))
    sides.append(np.array([[x[i], y[j + 1]], [x[i + 1], y[j + 1]]]))
    segments = np.concatenate(sides, axis=2).transpose(2, 0, 1)
    ax.add_collection(
        LineCollection(list(segments), capstyle="projecting", rasterized=True, **style)
    )
