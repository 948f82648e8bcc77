"""Figures of a linear model against its data: the residuals."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _
from shrinkwood.plot.canvas import (
    literal,
    panels,
)
from shrinkwood.plot.checks import require_inference
from shrinkwood.plot.colours import (
    GREY,
    INK,
    RED,
)
from shrinkwood.plot.points import dots, rows_to_draw

if TYPE_CHECKING:
    from shrinkwood.linear.regression import Regression


def residuals(model: "Regression | pd.DataFrame", data: Any = None, y: Any = None) -> Figure:
    """R's four diagnostic panels, from a model and its data or from its `influence` table.

    The three rows of largest Cook's distance are labelled.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.residuals(sw.OLS("lpsa ~ lcavol + svi").fit(data), data)
    """
    if isinstance(model, pd.DataFrame):
        table = model
    else:
        require_inference(model, "residuals")
        table = model.influence(data, y)
    if "std_residual" not in table:
        raise ShrinkwoodError("A multinomial model has no single residual per row to draw.")
    if "leverage" not in table:
        raise ShrinkwoodError(
            "These panels do not suit censored times. Use plot.proportional_hazards(model, data)."
        )
    table = table[table["std_residual"].notna()]
    std_residuals = table["std_residual"].to_numpy()
    normal_quantiles = ndtri((std_residuals.argsort().argsort() + 0.5) / max(1, len(table)))
    influential = np.argsort(-table["cooks_distance"].to_numpy())[:3]
    extreme = np.argsort(-np.abs(std_residuals))[:100]
    rows = np.unique(np.concatenate([rows_to_draw(len(table)), influential, extreme]))
    fitted, standardised = _("Fitted value"), _("Standardised residual")
    root = np.sqrt(np.abs(std_residuals))
    views = [
        (_("Is there a pattern left?"), fitted, table.fitted, _("Residual"), table.residual),
        (
            _("Are the errors normal?"),
            _("Normal quantile"),
            normal_quantiles,
            standardised,
            std_residuals,
        ),
        (_("Is the spread constant?"), fitted, table.fitted, f"√|{standardised}|", root),
        (_("Do a few rows decide?"), _("Leverage"), table.leverage, standardised, std_residuals),
    ]
    figure, axes = panels(2, 2, width=7.4, height=6.2)
    for ax, (title, x_label, x, y_label, y) in zip(axes, views, strict=True):
        x, y = np.asarray(x), np.asarray(y)
        dots(ax, x[rows], y[rows])
        ax.scatter(x[influential], y[influential], 18, color=RED)
        for row, rise in zip(influential, (3, -8, 3), strict=False):
            label, place = literal(table.index[row], 16), (x[row], y[row])
            ax.annotate(label, place, (4, rise), textcoords="offset points", size=8, color=INK)
        ax.set_title(title, loc="left", size=10)
        ax.set(xlabel=x_label, ylabel=y_label)
    for ax in (axes[0], axes[3]):
        ax.axhline(0, color=GREY, lw=1, zorder=0)
    axes[1].axline((0, 0), slope=1, color=GREY, lw=1, zorder=0)
    return figure
