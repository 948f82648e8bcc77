"""Fitted curves over the data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwood.design.frames.table import label
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.interpretation.curves import PredictionGrid, prediction_grid
from shrinkwood.language import _, percent
from shrinkwood.plot.canvas import legend_below, literal, panel, rows_shown, say_shown
from shrinkwood.plot.colours import BLUE, GREY, INK, PALETTE, colour
from shrinkwood.plot.points import dots, rows_to_draw
from shrinkwood.plot.variables import coordinates, label_axis, prediction_label

_OVERSHOOT = 0.5  # how far beyond the data, in their range, a curve may stretch the axis


def fit(
    model: Any,
    data: Any,
    x: str | None = None,
    *,
    y: Any = None,
    held_out: Any = None,
    truth: Callable[[Any], Any] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Figure:
    """Any fitted model, or a list or a dict of them, along the numeric column `x`, over the data.

    Other columns are held at their mean or commonest level. A curve is dotted where such rows are
    outside the training domain, and leaves the frame rather than flatten the data. A model drawn
    alone has its bands at `level`; a classifier shows probabilities, a causal forest its effect.

    Args:
        y: the response, for models fitted without a formula.
        held_out: other rows, to mark apart; without a formula, a pair `(X, y)`.
        truth: in a simulation, the function of a table that the models try to find.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> models = [sw.OLS("lpsa ~ lcavol"), sw.TreeRegressor("lpsa ~ lcavol")]
    >>> figure = sw.plot.fit([m.fit(data[::2]) for m in models], data[::2], held_out=data[1::2])
    """
    if truth is not None and not callable(truth):
        raise ShrinkwoodError("truth must be a function of a table, as in lambda rows: 2 * rows.x.")
    new, new_y = held_out if isinstance(held_out, tuple) else (held_out, None)
    grid_curves = prediction_grid(model, data, x, new)
    curves, bands = grid_curves.curves(), grid_curves.bands(level)
    outside = np.broadcast_to(grid_curves.outside(), curves.shape)
    row_sets = [
        grid_curves.points(data, y),
        *([] if new is None else [grid_curves.points(new, new_y)]),
    ]

    figure, ax = panel(ax, height=4.4)
    steps = label_axis(ax.xaxis, grid_curves.x, grid_curves.grid.column(grid_curves.x), False)
    looks = {
        "prediction": (_("{level} prediction", level=percent(level)), 0.12),
        "confidence": (_("{level} confidence", level=percent(level)), 0.3),
    }
    for kind, band in bands.items():
        key, alpha = looks[kind]
        ax.fill_between(steps, band["low"], band["high"], color=BLUE, alpha=alpha, lw=0, label=key)
    notes = _draw_rows(ax, row_sets)
    for k, (name, values) in enumerate(curves.items()):
        key = literal(name, 44) if curves.shape[1] > 1 else ""
        style: dict[str, Any] = {"color": colour(k), "lw": 1.8}
        dashes = "-" if k < len(PALETTE) else "-."
        ax.plot(steps, values.mask(outside[:, k]), dashes, label=key, **style)
        if outside[:, k].any():
            ax.plot(steps, values, ":", **style)
    if outside.any():
        ax.plot([], [], ":", color=GREY, lw=1.8, label=_("outside the training domain"))
    if truth is not None:
        true_values = np.broadcast_to(truth(grid_curves.grid.data), steps.shape)
        ax.plot(steps, true_values, "--", color=INK, lw=1.2, label=_("Truth"))

    observed = [response for _along, response in row_sets if response is not None]
    if observed and grid_curves.first.classes is None:
        low, high = _frame(ax, np.concatenate(observed))
        if ((curves < low) | (curves > high)).any(axis=None):
            notes.append(_("A curve leaves the frame"))
    if grid_curves.holds_others:
        notes.insert(0, _("Other columns at their mean or commonest level"))
    say_shown(ax, *notes)
    ax.set_ylabel(_response_label(grid_curves))
    legend_below(ax)
    return figure


def _draw_rows(ax: Axes, row_sets: list[tuple[Any, np.ndarray | None]]) -> list[str]:
    """The training rows, then any held-out ones; without a response, as a rug. Gives the notes."""
    shown = total = 0
    for is_held_out, (along, response) in enumerate(row_sets):
        rows = rows_to_draw(len(along))
        shown, total, x = shown + len(rows), total + len(along), coordinates(along)[rows]
        key = (_("Held-out rows") if is_held_out else _("Training rows")) * (len(row_sets) > 1)
        if response is None:
            rug: dict[str, Any] = {"marker": "|", "lw": 0.6, "transform": ax.get_xaxis_transform()}
            height, hue = np.full(len(x), 0.015 + 0.03 * is_held_out), INK if is_held_out else GREY
            ax.scatter(x, height, color=hue, alpha=0.4, label=key, **rug)
        elif is_held_out:
            size, alpha = (30, 1) if len(x) < 100 else (9, 0.5)
            ax.scatter(x, response[rows], size, INK, marker="x", lw=1, alpha=alpha, label=key)
        else:
            dots(ax, x, response[rows], GREY, 16 if len(x) > 50 else 32, key)
    return [rows_shown(shown, total)]


def _frame(ax: Axes, observed: np.ndarray) -> tuple[float, float]:
    """Keep the vertical axis near the data, and give its ends."""
    (low, high), span = ax.get_ylim(), np.ptp(observed)
    if span and low < observed.min() - _OVERSHOOT * span:
        low = max(ax.dataLim.y0 - 0.05 * span, observed.min() - _OVERSHOOT / 2 * span)
    if span and high > observed.max() + _OVERSHOOT * span:
        high = min(ax.dataLim.y1 + 0.05 * span, observed.max() + _OVERSHOOT / 2 * span)
    return ax.set_ylim(low, high)


def _response_label(grid_curves: PredictionGrid) -> str:
    name, classes = grid_curves.first.response_name, grid_curves.first.classes
    if grid_curves.first.predicts_effects:
        return prediction_label(name, is_effect=True)
    if classes is None:
        return literal(name)
    level = f" = {literal(label(classes[grid_curves.positive]))}" if len(classes) == 2 else ""
    return f"P({literal(name)}{level})"
