"""Predictions against what was observed."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.evaluation.validation.evaluate import scored_rows
from shrinkwood.language import _, number, percent
from shrinkwood.plot.canvas import legend_below, literal, panel, rows_shown, say_shown
from shrinkwood.plot.colours import BLUE, GREY, RED
from shrinkwood.plot.points import thinned

_MOST_POINTS = 1500
_TOOL = "plot.predicted_against_observed"


def predicted_against_observed(
    result: Any,
    data: Any = None,
    y: Any = None,
    *,
    model: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Figure:
    """Each row's response against its prediction.

    Given a fitted model and new rows, it adds their prediction intervals at `level` and marks the
    rows outside the training domain. Given a comparison, it draws the held-out rows of the
    recommended model, or of the one named.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.predicted_against_observed(sw.OLS("lpsa ~ .").fit(data[::2]), data[1::2])
    >>> result = sw.compare("lpsa ~ .", data, models=["baseline", "ols"])
    >>> figure = sw.plot.predicted_against_observed(result, "ols")
    """
    if isinstance(result, Comparison) and isinstance(data, str):
        data, model = None, data
    if isinstance(result, Comparison) and data is None:
        table, design = result.held_out(model), result.state.sample.design
        if "predicted" not in table or result.state.sample.classes is not None:
            raise ShrinkwoodError(
                "{tool} needs predicted numbers. Use plot.calibration.", tool=_TOOL
            )
    else:
        if isinstance(result, Comparison):
            check_choice("model", model or result.recommended, list(result.models))
            result = result.models[model or result.recommended]
        elif data is None or model is not None:
            raise ShrinkwoodError(
                "Call {tool}(model, new_rows), or give it a comparison.", tool=_TOOL
            )
        table, design = scored_rows(result, data, y, level, _TOOL), result.design_

    figure, ax = panel(ax, width=4.8, height=4.3 if data is None else 4.9)
    shown, notes = thinned(table, _MOST_POINTS), [rows_shown(_MOST_POINTS, len(table))]
    values = shown[["observed", "predicted"]]
    ends = [values.min(axis=None), values.max(axis=None)]
    ax.plot(ends, ends, color=GREY, linewidth=0.8)
    style: dict[str, Any] = {"ms": 3.5 if len(shown) > 50 else 5, "alpha": 0.6, "mew": 0}
    outside = np.zeros(len(shown), bool) if data is None else shown["outside_domain"].to_numpy()
    ax.plot(shown["predicted"][~outside], shown["observed"][~outside], "o", color=BLUE, **style)
    if outside.any():
        key = _("Outside the training domain: {count}", count=number(table["outside_domain"].sum()))
        far = shown[outside]
        ax.plot(far["predicted"], far["observed"], "^", color=RED, label=key, zorder=1.9, **style)
    if data is not None and table["low"].notna().any():
        notes.append(_draw_intervals(ax, table, shown, level))
    say_shown(ax, *notes)
    response = literal(design.response_name, 28)
    ax.set_xlabel(_("Prediction of {name}", name=response))
    ax.set_ylabel(_("Observed value of {name}", name=response))
    legend_below(ax)
    return figure


def _draw_intervals(ax: Axes, table: pd.DataFrame, shown: pd.DataFrame, level: float) -> str:
    """A bar per row; an endless one runs to the frame. Gives the note on how many they hold."""
    finite = shown[["observed", "predicted", "low", "high"]].replace([-np.inf, np.inf], np.nan)
    low, high = (shown[end].clip(finite.min().min(), finite.max().max()) for end in ("low", "high"))
    key = _("{level} prediction", level=percent(level))
    ax.vlines(shown["predicted"], low, high, color="#9CC3DD", lw=1.4, zorder=1, label=key)
    n_covered = table["observed"].between(table["low"], table["high"]).sum()
    return _(
        "Rows within their interval: {count} of {total}",
        count=number(n_covered),
        total=number(len(table)),
    )
