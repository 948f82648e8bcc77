"""The figure of adjusted means."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwood.design.frames.table import label
from shrinkwood.design.groups import group_in_words, joined
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.inference.estimates import EstimatesTable
from shrinkwood.language import _
from shrinkwood.plot.canvas import LEGEND_ABOVE, literal, panel
from shrinkwood.plot.chosen_terms import BOUNDS
from shrinkwood.plot.colours import INK, PALETTE, colour
from shrinkwood.plot.variables import label_axis

_LEAST_FOR_A_BAND = 8
_DODGE = 0.4  # the width over which the curves' bars spread, as a share of the narrowest gap


def marginal_means(table: pd.DataFrame, x: str | None = None, *, ax: Axes | None = None) -> Figure:
    """The table of a model's `marginal_means`, along `x`, with a colour for its other labels.

    `x` is by default the level of the index that has the most values. A table of
    `marginal_effects` with `at` or `by` is drawn in the same way.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> model = sw.GLM("arrest ~ fin + age + prio", family="logit").fit(data)
    >>> means = model.marginal_means(data, at={"age": range(18, 45, 2), "fin": [0, 1]})
    >>> figure = sw.plot.marginal_means(means)
    """
    if not isinstance(table, pd.DataFrame) or not set(BOUNDS) <= set(table):
        raise ShrinkwoodError(
            "plot.marginal_means draws the table of model.marginal_means(data, at=...)."
        )
    keys = table.index.to_frame(index=False)
    x = keys.nunique().idxmax() if x is None else x
    check_choice("x", x, list(keys))
    others = [name for name in keys if name != x and keys[name].nunique() > 1]
    curves = [*keys.groupby(others, sort=False, observed=True)] if others else [((), keys)]
    if len(curves) > len(PALETTE):
        raise ShrinkwoodError(
            "This table has {count} curves, and colours can tell {most} apart. Ask for fewer.",
            count=len(curves),
            most=len(PALETTE),
        )
    figure, ax = panel(ax)
    codes, values = pd.factorize(keys[x])
    is_factor = values.dtype.kind not in "iufM"
    shown = pd.Index([group_in_words(label(value)) for value in values]) if is_factor else values
    places = label_axis(ax.xaxis, x, shown, is_factor)
    gap = np.diff(np.sort(places)).min() if len(places) > 1 else 1.0
    for k, (key, rows) in enumerate(curves):
        order = rows.index[np.argsort(places[codes[rows.index]])]
        along, (estimate, low, high) = places[codes[order]], table[BOUNDS].to_numpy()[order].T
        style: dict[str, Any] = {"color": colour(k), "label": _curve_name(others, key)}
        if not is_factor and len(places) >= _LEAST_FOR_A_BAND:
            ax.fill_between(along, low, high, color=colour(k), alpha=0.2, lw=0)
            ax.plot(along, estimate, lw=1.8, **style)
        else:
            along = along + _DODGE * gap * ((k + 0.5) / len(curves) - 0.5)
            ax.vlines(along, low, high, color=colour(k), lw=2)
            ax.plot(along, estimate, "o" if is_factor else "o-", lw=1, **style)
    if is_factor:
        ax.set_xlim(-0.5, len(places) - 0.5)
    if "p_value" in table:  # effects, and not means
        are_ratios = isinstance(table, EstimatesTable) and table.estimates.are_log_ratios
        ax.axhline(int(are_ratios), color=INK, lw=0.8)
        ax.set_ylabel(_("Ratio and its interval") if are_ratios else _("Estimate and its interval"))
    else:
        ax.set_ylabel(_quantity(table))
    if others:
        ax.legend(**LEGEND_ABOVE)
    return figure


def _curve_name(names: list[str], key: tuple[Any, ...]) -> str:
    parts = zip(names, key, strict=True)
    return literal(joined([f"{name} = {group_in_words(label(v))}" for name, v in parts]), 60)


def _quantity(table: pd.DataFrame) -> str:
    response = literal(table.attrs.get("response", ""))
    if response and "positive_class" in table.attrs:
        return f"P({response} = {literal(table.attrs['positive_class'])})"
    if "class" in table.index.names or "positive_class" in table.attrs:
        return _("Probability")
    return _("Mean of {response}", response=response) if response else _("Mean")
