"""Figures of how predictions move with a variable."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwood.design.frames.table import label
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.interpretation.reasons import table_scale_label
from shrinkwood.language import _
from shrinkwood.plot.canvas import (
    LEGEND_ABOVE,
    curve_panels,
    literal,
    name_bars,
    panel,
    wrapped,
)
from shrinkwood.plot.colours import (
    GREY,
    MARKERS,
    PALE,
    PALETTE,
    colour,
)
from shrinkwood.plot.variables import label_axis, prediction_label

_LEVELS_ACROSS = 8
_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small"}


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
    is_new_figure = ax is None
    if len(tables) == 1 and has_many_levels(tables[0]):
        figure, ax = panel(ax, height=1 + 0.22 * len(tables[0]))
        _draw_levels(ax, tables[0])
        return figure
    if len(tables) != 1 and ax is not None:
        raise ShrinkwoodError("Several tables take several panels. Leave ax out.")
    shares_y = all(table.index.nlevels == 1 for table in tables)
    figure, axes = curve_panels(len(tables), ax, 2.6, sharey=shares_y)
    for table, ax in zip(tables, axes, strict=True):
        if table.index.nlevels == 2:
            _draw_pair(ax, table)
            continue
        _draw_curves(ax, table, table.attrs.get("factors", []))
        spec = ax.get_subplotspec()
        if len(tables) == 1 or (spec and spec.is_first_col()):
            ax.set_ylabel(_predicted_label(table))
        if table.shape[1] > 1 and ax is axes[0]:
            keys = ax.get_legend_handles_labels()
            if is_new_figure:
                figure.legend(
                    *keys, loc="outside upper center", ncols=3 if len(tables) == 1 else 5, **_LEGEND
                )
            else:
                ax.legend(*keys, **_LEGEND)
    return figure


def has_many_levels(table: pd.DataFrame) -> bool:
    """Too many to name along a horizontal axis."""
    return table.index.name in table.attrs.get("factors", []) and len(table) > _LEVELS_ACROSS


def _draw_levels(ax: Axes, table: pd.DataFrame) -> None:
    """A line for each level, the highest first."""
    table = table.sort_values(table.columns[0], ascending=False)
    for k, (title, values) in enumerate(table.items()):
        style: dict[str, Any] = {"color": colour(k), "label": wrapped(title, 25)}
        ax.plot(values, range(len(table)), MARKERS[k % len(MARKERS)], **style)
    name_bars(ax, (literal(label(level), 60) for level in table.index), size="small")
    ax.set_ylabel(wrapped(table.index.name, 34))
    ax.set_xlabel(_predicted_label(table))
    ax.grid(color=PALE)
    if table.shape[1] > 1:
        ax.legend(**LEGEND_ABOVE)


def _predicted_label(table: pd.DataFrame, level: object = None) -> str:
    if "label" in table.attrs:
        return wrapped(table.attrs["label"], 30)
    if "scale" in table.attrs:
        return wrapped(table_scale_label(table), 30)
    response = table.attrs.get("response", "y")
    level = table.attrs.get("positive") if level is None else level
    if level is not None:
        text = _("Probability of {response} = {level}")
        return wrapped(text.format(response=response, level=level), 30)
    if table.shape[1] > 1:
        return _("Probability")
    return prediction_label(response, bool(table.attrs.get("is_effect")))


def _draw_curves(ax: Axes, table: pd.DataFrame, factors: list[str]) -> None:
    """One curve per column; points for a factor, whose levels have no order to join.

    A report's table has the `margins` of a band, and the points that follow `gaps` in the rows.
    """
    name = str(table.index.name)
    is_factor = name in factors or table.index.dtype.kind not in "iufM"
    x = label_axis(ax.xaxis, name, table.index, is_factor)
    margins, gaps = table.attrs.get("margins"), table.attrs.get("gaps", [])
    for k, (title, values) in enumerate(table.items()):
        style: dict[str, Any] = {"color": colour(k), "label": wrapped(title, 25)}
        band = [values + sign * np.array(margins)[:, k] for sign in (-1, 1)] if margins else []
        if is_factor:
            ax.plot(x, values, linestyle="none", marker=MARKERS[k % len(MARKERS)], **style)
            if band:
                ax.vlines(x, band[0], band[1], color=colour(k), alpha=0.4)
            continue
        across, heights, *band = (
            np.insert(np.asarray(part), gaps, np.nan) for part in (x, values, *band)
        )
        line = ("-", "--", ":")[k // len(PALETTE) % 3]
        marker = "o" if len(x) < 8 else "." if gaps else ""
        ax.plot(across, heights, linestyle=line, marker=marker, **style)
        if band:
            ax.fill_between(across, band[0], band[1], color=colour(k), alpha=0.18, linewidth=0)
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
    title = _predicted_label(table, None if "prediction" in table else table.columns[0])
    if first in factors and second not in factors:
        wide, second = wide.T, first
    if second in factors and wide.shape[1] <= 2 * len(PALETTE):
        _draw_curves(ax, wide, factors)
        ax.set_ylabel(title)
        ax.legend(title=literal(second), loc="center left", bbox_to_anchor=(1, 0.5), **_LEGEND)
        return
    x = label_axis(ax.xaxis, str(wide.index.name), wide.index, wide.index.name in factors)
    y = label_axis(ax.yaxis, second, wide.columns, second in factors)
    mesh = ax.pcolormesh(x, y, wide.to_numpy().T, shading="nearest")
    ax.figure.colorbar(mesh, ax=ax, label=title)
