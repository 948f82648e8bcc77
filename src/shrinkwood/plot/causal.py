"""Figures of treatment effects."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwood.causal.balance import LARGE_DIFFERENCE
from shrinkwood.causal.effect_model import EffectModel
from shrinkwood.causal.policy import Policy
from shrinkwood.design.frames.table import Factor, as_table
from shrinkwood.design.groups import By, by_columns, by_title, factor_of
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, number, percent
from shrinkwood.plot.canvas import (
    LEGEND_ABOVE,
    literal,
    name_bars,
    panel,
    say_first,
    wrapped,
    write_ticks,
)
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import BLUE, GREY, INK, ORANGE, PALE

if TYPE_CHECKING:
    from shrinkwood.causal.forest import CausalForest

_MOST_PREDICTORS = 20


def effects(
    model: "CausalForest", data: Any = None, *, by: By | None = None, ax: Axes | None = None
) -> Figure:
    """A causal forest's effects with their 95% intervals, beside the average effect.

    The rows are those of `data`, or else the training rows, out of bag. They are ordered by effect,
    or by one or more columns `by` of `data`.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> model = sw.CausalForest("arrest ~ age + prio", treatment="fin").fit(data)
    >>> figure = sw.plot.effects(model, data, by="age")
    """
    require_figure(model, "effects", _("a CausalForest"))
    average = model.average_effect(target=model.usable_targets()[0])
    table = model.predict_interval(data)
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
    ax.set_ylabel(literal(model.protocol.effect_name(), 90), wrap=True)
    ax.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def _positions(data: Any, by: By, ax: Axes) -> np.ndarray:
    """A column along the horizontal axis; the rows of a level are spread side by side."""
    if data is None:
        raise ShrinkwoodError(
            "by={by!r} needs the rows: call effects(model, data, by={by!r}).", by=by
        )
    table, names = as_table(data), by_columns(by)
    values = table.values(names[0]) if len(names) == 1 else factor_of(table, by)
    ax.set_xlabel(literal(by_title(by)))
    if not isinstance(values, Factor):
        return values
    ax.set_xticks(range(len(values.levels)), [literal(level, 16) for level in values.levels])
    shifts = np.linspace(-0.35, 0.35, len(values.codes))
    return np.where(values.codes < 0, np.nan, values.codes + shifts)


def _require_effect(model: object, figure: str) -> None:
    if not isinstance(model, EffectModel):
        raise ShrinkwoodError(
            "plot.{figure} needs a DML or a CausalForest, not a {name}.",
            figure=figure,
            name=type(model).__name__,
        )
    model.protocol.check_fitted()


def balance(
    model: EffectModel,
    data: Any = None,
    *,
    target: str | None = None,
    arm: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """The gaps between the arms, before and after weighting. The arguments are `model.balance`'s.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> model = sw.DML("arrest ~ age + prio", treatment="fin", learner="ols").fit(data)
    >>> figure = sw.plot.balance(model)
    """
    _require_effect(model, "balance")
    gaps = model.balance(data, target=target, arm=arm)[["before", "after"]].abs()
    shown = gaps.iloc[np.argsort(-gaps.max(axis=1).to_numpy(), kind="stable")[:_MOST_PREDICTORS]]
    shown = shown.sort_values("before", ascending=False, kind="stable")
    figure, ax = panel(ax, height=1.3 + 0.3 * max(len(shown), 4))
    places, has_arms = np.arange(len(shown)), bool(model.protocol.contrast(arm).labels)
    ax.hlines(places, shown["before"], shown["after"], color=PALE, lw=2, zorder=1)
    ax.plot(shown["before"], places, "o", color=ORANGE, mfc="white", label=_("As observed"))
    after = _("After weighting") if has_arms else _("After adjustment")
    ax.plot(shown["after"], places, "o", color=BLUE, clip_on=False, label=after)
    ax.axvline(LARGE_DIFFERENCE, color=GREY, lw=0.8, ls="--")
    ax.set_xlim(left=0)
    name_bars(ax, map(literal, shown.index))
    ax.set_xlabel(
        _("Gap between the arms, in standard deviations")
        if has_arms
        else _("Absolute correlation with the dose")
    )
    ax.legend(**LEGEND_ABOVE)
    if len(shown) < len(gaps):
        say_first(figure, len(shown), len(gaps))
    return figure


def propensities(model: EffectModel, *, arm: Any = None, ax: Axes | None = None) -> Figure:
    """The chance of treatment: the treated above the axis, and the baseline below.

    Where one side is empty, the other's rows have nobody to be compared with.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> model = sw.DML("arrest ~ age + prio", treatment="fin", learner="ols").fit(data)
    >>> figure = sw.plot.propensities(model)
    """
    _require_effect(model, "propensities")
    contrast = model.protocol.contrast(arm)
    if contrast.labels is None:
        raise ShrinkwoodError("A dose has no chance of treatment. See plot.balance.")
    figure, ax = panel(ax)
    edges, sizes = np.linspace(0, 1, 41), contrast.sampling.counts
    for arm_code, sign, colour in (1, 1, BLUE), (0, -1, ORANGE):
        rows = contrast.compared & (contrast.treatment == arm_code)
        counts = np.histogram(contrast.propensity[rows], edges, weights=sizes[rows])[0]
        name = literal(f"{model.protocol.treatment_name()} = {contrast.labels[arm_code]}")
        ax.bar(edges[:-1], sign * counts, 0.023, align="edge", color=colour, label=name)
    # A logarithmic scale shows the few rows that a thin overlap rests on.
    ax.set_yscale("symlog", linthresh=1, linscale=0.5)
    ax.axhline(0, color=INK, lw=0.7)
    write_ticks(ax.yaxis, lambda count: number(abs(count)))
    write_ticks(ax.xaxis, percent)
    ax.set(xlim=(0, 1), xlabel=_("Chance of treatment, given the controls"))
    ax.set_ylabel(_("Rows"))
    ax.legend(**LEGEND_ABOVE)
    return figure


def gains(policy: Policy, *, ax: Axes | None = None) -> Figure:
    """The held-out gain against the share treated, the most promising rows first.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> model = sw.DML("arrest ~ age + prio", treatment="fin", learner="ols").fit(data)
    >>> figure = sw.plot.gains(model.policy(data, goal="lower"))
    """
    if not isinstance(policy, Policy):
        raise ShrinkwoodError(
            "plot.gains needs what model.policy(data) returns, not a {name}.",
            name=type(policy).__name__,
        )
    curve = policy.curve()
    figure, ax = panel(ax)
    ax.fill_between(
        curve.index, curve["conf_low"], curve["conf_high"], color=BLUE, alpha=0.15, lw=0
    )
    ax.plot(curve["estimate"], color=BLUE, label=_("The most promising first"))
    ax.plot(curve["at_random"], color=GREY, ls="--", label=_("At random"))
    ax.axhline(0, color=INK, lw=0.7)
    write_ticks(ax.xaxis, percent)
    ax.set(xlim=(0, 1), xlabel=_("Share treated"), ylabel=_("Gain per row, net of the cost"))
    ax.legend(**LEGEND_ABOVE)
    return figure


def intervals(table: pd.DataFrame, axis_name: str, *, ax: Axes | None = None) -> Figure:
    """Each row's `estimate`, between its `conf_low` and `conf_high`."""
    figure, ax = panel(ax, height=1 + 0.42 * len(table))
    places = np.arange(len(table))
    ax.hlines(places, table["conf_low"], table["conf_high"], color=BLUE, lw=2)
    ax.plot(table["estimate"], places, "o", color=BLUE)
    ax.axvline(0, color=INK, lw=0.7)
    name_bars(ax, map(wrapped, table.index))
    ax.locator_params(axis="x", nbins=6)
    ax.set_xlabel(wrapped(axis_name, 55))
    return figure
