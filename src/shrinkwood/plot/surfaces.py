"""A model's predictions over a plane of two variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgb
from matplotlib.figure import Figure
from scipy import ndimage
from sklearn.base import BaseEstimator

from shrinkwood.design.frames.table import label
from shrinkwood.estimator.registry import figures_of
from shrinkwood.interpretation.surface import Surface, surface
from shrinkwood.language import _, number
from shrinkwood.plot.canvas import (
    literal,
    localise_ticks,
    panel,
    rows_shown,
    say_shown,
)
from shrinkwood.plot.colours import (
    GREY,
    INK,
    MARKERS,
    PALETTE,
    colour,
)
from shrinkwood.plot.variables import coordinates, label_axis, prediction_label

_MOST_POINTS = 2_000
_MOST_OUTLINED = 60  # distinct predictions; a model with more is not a partition
_MOST_LABELLED = 20
# Viridis, mixed with white so that the points stand out from it.
_VIVID = colormaps["viridis"]
_PALE = ListedColormap(0.55 + 0.45 * _VIVID(np.linspace(0, 1, 256))[:, :3])


def boundary(
    model: BaseEstimator,
    data: Any,
    y: Any = None,
    *,
    variables: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """What any fitted model predicts over two of its variables, under the rows of `data`.

    A classifier shows its decision boundary, and a tree its regions, labelled where they fit. If
    the model has more predictors, name two `variables`; the others are held at their median or
    commonest value.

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
        centres = label_axis(axis, name, values, is_factor)
        half = 0.5 if is_factor else (centres[1] - centres[0]) / 2
        edges.append(np.append(centres - half, centres[-1] + half))
        if is_factor:
            level = pd.Index(values.tolist()).get_indexer(plane.points[name])
            jitter = np.random.default_rng(seed).uniform(-0.3, 0.3, len(level))
            spots.append(np.where(level < 0, np.nan, level + jitter))
        else:
            spots.append(coordinates(plane.points[name]))

    shown = np.random.default_rng(0).permutation(len(spots[0]))[:_MOST_POINTS]
    points = np.array(spots)[:, shown]
    response = None if plane.response is None else plane.response[shown]
    draw = _draw_numbers if plane.classes is None else _draw_classes
    draw(ax, plane, edges, points, response)
    by_cell = plane.predicted.reshape(*plane.predicted.shape[:2], -1)
    if len(np.unique(by_cell[:, :, -1])) <= _MOST_OUTLINED:
        _outline(ax, edges, by_cell, color=INK if plane.classes is None else GREY, linewidth=0.8)
    if "tree" in figures_of(model):
        _label_regions(ax, plane, edges, by_cell)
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
    mesh = ax.pcolormesh(*edges, plane.predicted.T, norm=scale, cmap=_PALE, rasterized=True)
    title = prediction_label(plane.response_name, plane.is_effect)
    localise_ticks(ax.figure.colorbar(mesh, ax=ax, label=title).ax)
    fill: dict[str, Any] = {"c": response, "norm": scale, "cmap": _VIVID, "edgecolors": INK}
    if response is None:
        fill = {"color": "white", "edgecolors": INK}
    ax.scatter(points[0], points[1], **fill, **_dots(points.shape[1]))


def _draw_classes(
    ax: Axes, plane: Surface, edges: list[np.ndarray], points: np.ndarray, response: Any
) -> None:
    """Each cell takes the colour of its likeliest class, paler where the model is less sure."""
    n_classes, likeliest = plane.predicted.shape[2], plane.predicted.argmax(axis=2)
    confidence = (plane.predicted.max(axis=2) - 1 / n_classes) / (1 - 1 / n_classes)
    inks = np.array([to_rgb(colour(k)) for k in range(n_classes)])[likeliest]
    tints = 1 - (1 - inks) * (0.06 + 0.3 * confidence[:, :, None])
    ax.pcolormesh(*edges, tints.transpose(1, 0, 2), rasterized=True)
    _outline(ax, edges, likeliest[:, :, None], color=INK, linewidth=1.1, zorder=2.5)
    style: dict[str, Any] = _dots(points.shape[1]) | {"edgecolors": INK}
    if response is None:
        ax.scatter(points[0], points[1], color=GREY, **style)
    for k, name in enumerate(np.asarray(plane.classes)):
        class_points = points[:, :0] if response is None else points[:, response == k]
        marker = MARKERS[(k + k // len(PALETTE)) % len(MARKERS)]
        ax.scatter(
            class_points[0],
            class_points[1],
            color=colour(k),
            marker=marker,
            label=literal(label(name), 25),
            **style,
        )
    title = literal(plane.response_name, 25)
    ax.legend(
        title=title, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), markerscale=1.5
    )


def _label_regions(ax: Axes, plane: Surface, edges: list[np.ndarray], by_cell: np.ndarray) -> None:
    """Write each region's prediction at its middle; if all have room, number them from the left."""
    values, codes = np.unique(by_cell.reshape(-1, by_cell.shape[2]), axis=0, return_inverse=True)
    if len(values) > _MOST_LABELLED:
        return
    codes, boxes = codes.reshape(by_cell.shape[:2]), []
    for code, value in enumerate(values):
        parts, count = ndimage.label(codes == code)
        for part in range(1, count + 1):
            cells = np.argwhere(parts == part)
            # Two leaves of one value may touch, and the middle of their union lie outside it.
            middle = cells[((cells - cells.mean(axis=0)) ** 2).sum(axis=1).argmin()]
            room = (np.ptp(cells, axis=0) + 1) / codes.shape
            boxes.append((tuple(cells[0]), middle, value, room.min() >= 0.08))
    is_numbered = all(has_room for *_rest, has_room in boxes)
    plate = {"boxstyle": "round,pad=0.25", "fc": "white", "ec": GREY, "lw": 0.5, "alpha": 0.9}
    for rank, (_corner, middle, value, has_room) in enumerate(sorted(boxes, key=lambda b: b[0]), 1):
        if has_room:
            x, y = (edge[at : at + 2].mean() for edge, at in zip(edges, middle, strict=True))
            text = number(value[0])
            if plane.classes is not None:
                text = literal(label(plane.classes[value.argmax()]), 14)
            text = f"R{rank}\n{text}" if is_numbered else text
            ax.text(x, y, text, ha="center", va="center", size=9, color=INK, bbox=plate, zorder=4)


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
