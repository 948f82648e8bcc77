"""Figures of treatment effects."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwood.design.intake import as_table
from shrinkwood.design.table import Factor
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _
from shrinkwood.plot.canvas import (
    literal,
    panel,
)
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import (
    BLUE,
    INK,
    ORANGE,
    PALE,
)


def effects(
    model: Any, data: Any = None, *, by: str | None = None, ax: Axes | None = None
) -> Figure:
    """A causal forest's effects with their 95% intervals, beside the average effect.

    The rows are those of `data`, or else the training rows, out of bag. They are ordered by effect,
    or by the column `by` of `data`.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> model = sw.CausalForest("arrest ~ age + prio", treatment="fin").fit(data)
    >>> figure = sw.plot.effects(model, data, by="age")
    """
    require_figure(model, "effects", "a CausalForest")
    average, table = model.average_effect(), model.predict_interval(data)
    figure, ax = panel(ax)
    if by is None:
        table = table.sort_values("fit")
        position = np.linspace(0, 100, len(table))
        ax.set_xlabel(_("Rows, from the lowest effect to the highest (%)"))
    else:
        position = _positions(data, by, ax)
    shown = np.unique(np.linspace(0, len(table) - 1, 400).round().astype(int))
    table, position = table.iloc[shown], position[shown]
    ax.vlines(position, table["low"], table["high"], color=PALE, lw=1, label=_("95% interval"))
    ax.plot(position, table["fit"], "o", color=BLUE, ms=2.5, label=_("Effect on a row"))
    ax.axhspan(average["conf_low"], average["conf_high"], color=ORANGE, alpha=0.2, lw=0, zorder=2)
    ax.axhline(average["estimate"], color=ORANGE, label=_("Average effect"))
    ax.axhline(0, color=INK, lw=0.7)
    ax.set_ylabel(literal(model.effect_name(), 90), wrap=True)
    ax.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def _positions(data: Any, by: str, ax: Axes) -> np.ndarray:
    """A column along the horizontal axis; the rows of a level are spread side by side."""
    if data is None:
        raise ShrinkwoodError(f"by={by!r} needs the rows: call effects(model, data, by={by!r}).")
    values = as_table(data).values(by)
    ax.set_xlabel(literal(by))
    if not isinstance(values, Factor):
        return values
    ax.set_xticks(range(len(values.levels)), [literal(level, 16) for level in values.levels])
    shifts = np.linspace(-0.35, 0.35, len(values.codes))
    return np.where(values.codes < 0, np.nan, values.codes + shifts)
