"""Figures of a decision: its errors at each threshold, in each group, and its calibration."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from shrinkwood.design.groups import By, by_title, group_in_words
from shrinkwood.evaluation.decisions.thresholds import EVERYONE, Costs, chosen_threshold
from shrinkwood.language import _, deferred, number, percent
from shrinkwood.plot.canvas import literal, name_bars, panels, say_shown, write_ticks
from shrinkwood.plot.colours import BLUE, GREY, INK, MARKERS, PALE, PALETTE, colour

if TYPE_CHECKING:
    from shrinkwood.evaluation.compare.comparison import Comparison

RATE_NAMES = {
    "false_positive_rate": deferred("False positive rate"),
    "false_negative_rate": deferred("False negative rate"),
}
_DASHES = ("-", "--", "-.")
_WIDTH = 5.4


def group_name(name: str) -> str:
    return _("Everyone") if name == EVERYONE else group_in_words(name)


def _in_percent(axis: Axis) -> None:
    write_ticks(axis, lambda share: percent(share, int(round(1000 * share) % 10 > 0)))


def _drawn(table: pd.DataFrame) -> list[str]:
    """Everyone, then as many of the largest groups as there are colours."""
    groups = table.drop(EVERYONE)
    return [EVERYONE, *groups.index[groups.index.isin(groups["n"].nlargest(len(PALETTE)).index)]]


def _style(table: pd.DataFrame, name: str, position: int) -> dict[str, Any]:
    text = literal(group_name(name), 26)
    if name == EVERYONE:
        return {"color": INK if len(table) > 1 else BLUE, "lw": 1.8, "label": text}
    style = {"color": colour(position - 1), "lw": 1.3, "ls": _DASHES[position % len(_DASHES)]}
    if table.loc[name, "uncertain"]:
        return style | {"ls": ":", "label": _("{name} (uncertain)", name=text)}
    return style | {"label": text}


def _add_keys(figure: Figure, ax: Axes, table: pd.DataFrame, by: By | None) -> None:
    if by is not None:
        keys = ax.get_legend_handles_labels()
        look: dict[str, Any] = {"ncols": 2, "frameon": False, "fontsize": 9, "title_fontsize": 9}
        figure.legend(*keys, loc="outside lower center", title=literal(by_title(by)), **look)
    if len(table) > len(PALETTE) + 1:
        say_shown(ax, _("The {count} largest groups are drawn.", count=len(PALETTE)))


def thresholds(
    result: "Comparison",
    threshold: float | None = None,
    *,
    costs: Costs | None = None,
    by: By | None = None,
    model: str | None = None,
) -> Figure:
    """Both error rates, and any cost, at each threshold. A line marks the one chosen.

    >>> import shrinkwood as sw
    >>> result = sw.compare("arrest ~ age + prio", sw.datasets.load("recidivism"), models=["logit"])
    >>> figure = sw.plot.thresholds(result, costs=(1, 3), by="race")
    """
    chosen = chosen_threshold(threshold, costs)
    table = result.decision(chosen, by=by, model=model)
    curves, names = result.thresholds(costs=costs, by=by, model=model), _drawn(table)
    shown = {key: _(name) for key, name in RATE_NAMES.items()}
    if costs is not None:
        shown["cost"] = _("Cost per 100")
        curves["cost"] *= 100
    height = 0.7 + 1.75 * len(shown) + 0.12 * len(names)
    figure, axes = panels(len(shown), 1, width=_WIDTH, height=height, sharex=True)
    for ax, (key, title) in zip(axes, shown.items(), strict=True):
        for position, name in enumerate(names):
            ax.plot(curves.loc[name, key], **_style(table, name, position))
        ax.axvline(chosen, color=GREY, lw=1)
        ax.set(ylabel=title, ylim=(0, None))
        if key in RATE_NAMES:
            _in_percent(ax.yaxis)
    flagged = curves.loc[EVERYONE, "flagged"]
    last = np.max(flagged.index[flagged > 0].to_numpy(), initial=chosen)
    axes[-1].set(xlabel=_("Threshold"), xlim=(0, min(1.0, 1.1 * last + 0.01)))
    _in_percent(axes[-1].xaxis)
    _add_keys(figure, axes[0], table, by)
    return figure


def error_rates(
    result: "Comparison",
    by: By,
    threshold: float | None = None,
    *,
    costs: Costs | None = None,
    model: str | None = None,
) -> Figure:
    """Each group's two error rates, with 95% intervals. Small groups are hollow and grey.

    >>> import shrinkwood as sw
    >>> result = sw.compare("arrest ~ age + prio", sw.datasets.load("recidivism"), models=["logit"])
    >>> figure = sw.plot.error_rates(result, "race", 0.3)
    """
    table = result.decision(threshold, costs=costs, by=by, model=model)
    figure, axes = panels(1, 2, width=_WIDTH + 0.6, height=1.2 + 0.32 * len(table), sharey=True)
    for ax, (key, title) in zip(axes, RATE_NAMES.items(), strict=True):
        ax.axvline(table.loc[EVERYONE, key], color=PALE, lw=1.5, zorder=0)
        for position, (_name, row) in enumerate(table.iterrows()):
            hue, face = (GREY, "white") if row["uncertain"] else (BLUE, BLUE)
            ax.plot([row[f"{key}_low"], row[f"{key}_high"]], [position] * 2, color=hue, lw=1.4)
            ax.plot(row[key], position, "o", color=hue, mfc=face, clip_on=False)
        ax.set(xlabel=_(title), xlim=(0, 1), xticks=[0, 0.5, 1])
        _in_percent(ax.xaxis)
        labels = (f"{literal(group_name(k), 26)} ({number(n)})" for k, n in table["n"].items())
        name_bars(ax, labels)
    axes[0].set_title(literal(by_title(by), 26), x=0, ha="right", size="medium")
    return figure


def calibration_by(result: "Comparison", by: By, *, model: str | None = None) -> Figure:
    """Of two classes, observed shares against predicted probabilities in each group of `by`.

    Bars are one standard error each way.

    >>> import shrinkwood as sw
    >>> result = sw.compare("arrest ~ age + prio", sw.datasets.load("recidivism"), models=["logit"])
    >>> figure = sw.plot.calibration_by(result, "race")
    """
    table = result.decision(by=by, model=model)
    by_group = (
        group_bins
        for _name, group_bins in result.calibration(model, by=by).groupby("group", sort=False)
    )
    bins = dict(zip(table.index, [result.calibration(model), *by_group], strict=True))
    names = _drawn(table)
    figure, (ax,) = panels(1, 1, width=4.8, height=4.3 + 0.12 * len(names))
    highest = max(bins[name][["predicted", "observed"]].max(axis=None) for name in names)
    ax.plot(*[[0, min(1.0, 1.15 * highest)]] * 2, color=GREY, lw=0.8)
    for position, name in enumerate(names):
        style = _style(table, name, position)
        x, y, std_error = (bins[name][key] for key in ("predicted", "observed", "std_error"))
        ax.plot(x, y, marker=MARKERS[position % len(MARKERS)], ms=4, **style)
        ax.vlines(x, y - std_error, y + std_error, color=style["color"], lw=0.8, alpha=0.5)
    ax.set(xlabel=_("Predicted probability"), ylabel=_("Observed share"))
    _in_percent(ax.xaxis)
    _in_percent(ax.yaxis)
    _add_keys(figure, ax, table, by)
    return figure
