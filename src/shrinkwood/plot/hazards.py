"""Survival curves, and the check of proportional hazards."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, number
from shrinkwood.linear.cox.curves import SurvivalCurves
from shrinkwood.plot.canvas import (
    literal,
    panel,
    panel_grid,
    say_first,
    say_shown,
)
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import BLUE, GREY, INK, PALETTE, colour
from shrinkwood.results.p_values import p_value_text

if TYPE_CHECKING:
    from shrinkwood.linear.cox.model import Cox

_MOST_CURVES, _MOST_BANDS, _MOST_MARKS = 12, 4, 300
_MOST_PANELS, _MOST_POINTS = 12, 1000
_LINE = 13  # points between the rows of the numbers at risk


def _style(k: int) -> dict[str, Any]:
    return {"color": colour(k), "linestyle": "-" if k < len(PALETTE) else "--"}


def survival(curves: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """The curves of `kaplan_meier` with the numbers at risk, or the rows of `predict_survival`
    or of `predict_risk`.

    Ticks mark censoring. Up to four curves come with their intervals, and up to twelve are drawn.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> figure = sw.plot.survival(sw.kaplan_meier("Surv(week, arrest) ~ fin", data))
    """
    if isinstance(curves, SurvivalCurves):
        total = len(curves.medians())
        figure, ax = panel(ax, height=4.2 + 0.18 * min(total, _MOST_CURVES))
        _draw_kaplan_meier(ax, curves)
    elif isinstance(curves, pd.DataFrame) and curves.columns.name == "time":
        total, (figure, ax) = len(curves), panel(ax)
        ordered = curves.sort_index(axis=1).head(_MOST_CURVES)
        for k, (name, row) in enumerate(ordered.iterrows()):
            ax.step(row.index, row, where="post", label=literal(name), **_style(k))
        ax.set_xlabel(_("Time"))
    else:
        raise ShrinkwoodError(
            "plot.survival draws the whole table of kaplan_meier(formula, data), or that of"
            " model.predict_survival(new, times)."
        )
    if total > 1:
        ax.legend(frameon=False, fontsize=9, ncols=1 + (total > 6))
    if total > _MOST_CURVES:
        say_first(figure, _MOST_CURVES, total)
    if "risk" in curves or curves.attrs.get("kind") == "risk":
        ax.set(ylim=(0, min(1.02, 1.05 * ax.get_ylim()[1])), ylabel=_("Cumulative incidence"))
    elif "n_competing" in curves:
        ax.set(ylim=(0, 1.02), ylabel=_("Survival with competing events censored"))
    else:
        ax.set(ylim=(0, 1.02), ylabel=_("Probability of no event so far"))
    return figure


def _draw_kaplan_meier(ax: Axes, curves: SurvivalCurves) -> None:
    drawn = dict([*curves.each_curve()][:_MOST_CURVES])
    shown, first = ("risk", 0.0) if "risk" in curves else ("survival", 1.0)
    for k, (name, rows) in enumerate(drawn.items()):
        times, values = np.r_[0.0, rows["time"]], np.r_[first, rows[shown]]
        ax.step(times, values, where="post", label=literal(name), **_style(k))
        if len(drawn) <= _MOST_BANDS:
            low, high = (np.r_[first, rows[side].ffill()] for side in ("conf_low", "conf_high"))
            ax.fill_between(times, low, high, step="post", color=colour(k), alpha=0.15, lw=0)
        if len(marks := rows[rows["n_censored"] > 0]) <= _MOST_MARKS:
            ax.plot(marks["time"], marks[shown], "|", color=colour(k), markersize=6)
    last = curves["time"].max() or 1.0
    ticks = np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(0, last))
    ticks = ticks[(ticks >= 0) & (ticks <= last)]
    ax.set(xticks=ticks, xlim=(0, 1.02 * last), xlabel=literal(curves.attrs["time"]))
    at_ticks = curves.risk_at(ticks) if "risk" in curves else curves.survival_at(ticks)
    _numbers_at_risk(ax, list(drawn), at_ticks["n_at_risk"])
    notes, event = [], curves.attrs["event"]
    if "cause" not in curves or curves["cause"].nunique() == 1:
        notes.append(_("Event: {event}", event=literal(event)))
        if curves["group"].nunique() > 1 and shown == "survival":  # it compares hazards, not risks
            notes.append(
                _("Log-rank test: {p}", p=p_value_text(curves.log_rank()["p_value"], named=True))
            )
    say_shown(ax, "   ·   ".join(notes))


def _numbers_at_risk(ax: Axes, names: list[str], counts: pd.Series) -> None:
    def write(text: str, time: float, line: int, shift: float = 0, **style: Any) -> None:
        style |= {"xycoords": ax.get_xaxis_transform(), "textcoords": "offset points"}
        ax.annotate(text, (time, 0), (shift, -44 - _LINE * line), size=9, **style)

    margin = -8 - 3 * len(number(counts.max()))
    write(_("At risk"), 0, 0, margin, ha="right", color=INK, weight="bold")
    for k, name in enumerate(names):
        line = k + (len(names) > 1)
        if line:
            write(literal(name, 28), 0, line, margin, ha="right", color=colour(k))
        for time, count in counts[name].items():
            write(number(count), time, line, ha="center", color=INK)


def proportional_hazards(
    model: "Cox", data: Any, y: Any = None, *, transform: str = "km"
) -> Figure:
    """Each coefficient of a `Cox` model over time, with its 95% band: it should be flat.

    Points are scaled Schoenfeld residuals, and the dashed line is the model's estimate. The terms
    that depart most from it come first, with the p-values of `model.proportional_hazards`.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> model = sw.Cox("Surv(week, arrest) ~ fin + age").fit(data)
    >>> figure = sw.plot.proportional_hazards(model, data)
    """
    require_figure(model, "proportional_hazards", _("a Cox model"))
    p_values = model.proportional_hazards(data, y, transform=transform)["p_value"]
    points, curves = model.schoenfeld(data, y, transform=transform)
    design, estimates = model.design_, model.coef_table()["estimate"]
    terms = {
        name: design.term_names[t] for name, t in zip(design.names, design.term_of, strict=True)
    }
    names = sorted(points, key=lambda name: p_values[terms[name]])[:_MOST_PANELS]
    figure, axes = panel_grid(len(names), 4.0 + 1.8 * min(len(names), 3), 0.5, 2.4)
    times, positions = (points.index.get_level_values(level) for level in ("time", "position"))
    marks = np.interp(np.linspace(positions[0], positions[-1], 6)[:-1], positions, times)
    marks = np.unique([max(float(f"{time:.2g}"), times[0]) for time in marks])
    step = -(-len(points) // _MOST_POINTS)
    for ax, name in zip(axes, names, strict=True):
        curve = curves.loc[name]
        ax.plot(positions[::step], points[name].iloc[::step], ".", color=GREY, alpha=0.4, ms=3)
        ax.fill_between(curve.index, curve["conf_low"], curve["conf_high"], alpha=0.2, lw=0)
        ax.plot(curve.index, curve["estimate"], color=BLUE)
        ax.axhline(estimates[name], color=INK, linestyle="--", linewidth=1)
        test = p_value_text(p_values[terms[name]], named=True)
        ax.set_title(f"{literal(name, 26)} ({test})", size=10)
        ax.set_xticks(np.interp(marks, times, positions), [number(time, 2) for time in marks])
        ax.set_xlabel(literal(design.time_name))
    figure.supylabel(_("Log of the hazard ratio"), size=10)
    if points.shape[1] > _MOST_PANELS:
        say_first(figure, _MOST_PANELS, points.shape[1])
    return figure
