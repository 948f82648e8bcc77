"""Figures of a decision: its errors at each threshold, in each group, and its calibration."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from shrinkwood.design.frames.table import as_table
from shrinkwood.design.groups import By, by_title, group_in_words
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.evaluation.decisions.subgroups import subgroups
from shrinkwood.evaluation.decisions.thresholds import (
    EVERYONE,
    Costs,
    HeldOutProbabilities,
    chosen_threshold,
    decision_table,
    threshold_table,
)
from shrinkwood.evaluation.validation.evaluate import threshold_of
from shrinkwood.language import _, deferred, number, percent
from shrinkwood.plot.canvas import literal, name_bars, panel, panels, say_shown, write_ticks
from shrinkwood.plot.colours import BLUE, GREY, INK, MARKERS, PALE, PALETTE, colour
from shrinkwood.plot.sources import drawn_predictions, subject_note

RATE_NAMES = {
    "false_positive_rate": deferred("False positive rate\n(1 − specificity)"),
    "false_negative_rate": deferred("False negative rate\n(1 − sensitivity)"),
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
    result: Any,
    data: Any = None,
    y: Any = None,
    *,
    threshold: float | None = None,
    costs: Costs | None = None,
    by: By | None = None,
    model: str | None = None,
    time: float | None = None,
) -> Figure:
    """Both error rates, and any cost, at each threshold. A line marks the one chosen.

    It draws a comparison's held-out rows, or a model or its predictions on a table. Of a
    comparison, the second argument may be the threshold.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> result = sw.compare("arrest ~ age + prio", data, models=["logit"])
    >>> figure = sw.plot.thresholds(result, costs=(1, 3), by="race")
    >>> model = sw.GLM("arrest ~ age + prio").fit(data[::2])
    >>> figure = sw.plot.thresholds(model, data[1::2], threshold=0.3)
    """
    if isinstance(data, Real) and threshold is None:
        data, threshold = None, float(data)
    if threshold is None and costs is None:
        threshold = threshold_of(result)
    chosen = chosen_threshold(threshold, costs)
    predictions, *others = drawn_predictions("thresholds", result, data, y, model, time).values()
    if others:
        raise ShrinkwoodError("plot.thresholds draws one model. For several, use decision_curve.")
    groups = None
    if by is not None:
        is_held_out = isinstance(result, Comparison) and (data is None or isinstance(data, str))
        groups = subgroups(result.state.table if is_held_out else as_table(data), by)
    risks = HeldOutProbabilities.of(predictions.as_classes())
    table = decision_table(risks, chosen, None, groups, 0.95)
    curves, names = threshold_table(risks, costs, groups), _drawn(table)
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
    say_shown(axes[0], subject_note(predictions))
    _add_keys(figure, axes[0], table, by)
    return figure


def decision_curve(
    result: Any,
    data: Any = None,
    y: Any = None,
    *,
    model: str | None = None,
    time: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The net benefit of acting on a model at each threshold, beside acting on all and on none.

    It draws a comparison's held-out rows, or what `evaluate` takes, on a table. A model is of use
    at the thresholds where its curve is above both others (Vickers and Elkin 2006).

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> model = sw.GLM("arrest ~ age + prio").fit(data[::2])
    >>> figure = sw.plot.decision_curve(model, data[1::2])
    """
    by_model = drawn_predictions("decision_curve", result, data, y, model, time, every_model=True)
    curves = {
        name: threshold_table(HeldOutProbabilities.of(p.as_classes()), None, None).loc[EVERYONE]
        for name, p in by_model.items()
    }
    figure, ax = panel(ax, width=_WIDTH)
    for index, (name, curve) in enumerate(curves.items()):
        style: dict[str, Any] = {"color": colour(index), "ls": _DASHES[index % len(_DASHES)]}
        ax.plot(curve["net_benefit"], label=literal(name, 24), zorder=3, **style)
    treat_all = next(iter(curves.values()))["net_benefit_flag_all"]
    ax.plot(treat_all, color=GREY, lw=1.2, label=_("Treat all"))
    ax.axhline(0, color=INK, lw=1, label=_("Treat none"))
    prevalence = max(treat_all.iloc[0], 0.01)
    last = max(curve.index[curve["flagged"] > 0.01].max() for curve in curves.values())
    ax.set(xlabel=_("Threshold"), xlim=(0, min(1.0, 1.1 * max(last, prevalence))))
    ax.set(ylabel=_("Net benefit"), ylim=(-0.15 * prevalence, 1.1 * prevalence))
    _in_percent(ax.xaxis)
    ax.legend(loc="upper right", frameon=False, fontsize=9)
    say_shown(ax, subject_note(next(iter(by_model.values()))))
    return figure


def _check_comparison(result: object, figure: str) -> None:
    if not isinstance(result, Comparison):
        raise ShrinkwoodError(
            "plot.{figure} needs what compare returns. For a model and a table, use"
            " plot.thresholds(model, table, by=...) or plot.calibration(model, table).",
            figure=figure,
        )


def error_rates(
    result: Comparison,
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
    _check_comparison(result, "error_rates")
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


def calibration_by(result: Comparison, by: By, *, model: str | None = None) -> Figure:
    """Of two classes, observed shares against predicted probabilities in each group of `by`.

    Bars are one standard error each way.

    >>> import shrinkwood as sw
    >>> result = sw.compare("arrest ~ age + prio", sw.datasets.load("recidivism"), models=["logit"])
    >>> figure = sw.plot.calibration_by(result, "race")
    """
    _check_comparison(result, "calibration_by")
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
