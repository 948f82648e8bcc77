"""Figures of what a model relies on."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.interpretation.reasons import Reasons, table_scale_label
from shrinkwood.language import _, fixed, number
from shrinkwood.plot.canvas import (
    literal,
    name_bars,
    panel,
    rows_shown,
    say_shown,
    wrapped,
)
from shrinkwood.plot.colours import (
    BLUE,
    GREY,
    INK,
    PALE,
    RED,
    SKY,
)

_MOST_DOTS = 1000
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#C9B8C9", RED])


def importance(table: pd.DataFrame, *, most: int = 20, ax: Axes | None = None) -> Figure:
    """The `most` important variables of `sw.importance`, with two standard errors each way.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.importance(sw.importance(sw.OLS("lpsa ~ ."), data))
    """
    if not isinstance(table, pd.DataFrame) or not {"importance", "std_error"} <= set(table):
        raise ShrinkwoodError("plot.importance draws the table of sw.importance(model, data).")
    check_integer("most", most)
    shown = table.nlargest(most, "importance")
    groups = table.attrs.get("groups", {})
    labels = [_group_label(name, groups.get(name, [])) for name in shown.index]
    n_lines = 1 + max((text.count("\n") for text in labels), default=0)
    figure, ax = panel(ax, height=1.1 + (0.1 + 0.17 * n_lines) * max(len(shown), 3))
    half_widths, bars = 2 * shown["std_error"].fillna(0), {"ecolor": INK, "elinewidth": 1}
    ax.barh(
        range(len(shown)), shown["importance"], 0.65, xerr=half_widths, color=SKY, error_kw=bars
    )
    ax.axvline(0, color=GREY, linewidth=0.8)
    name_bars(ax, labels)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color=PALE)
    if len(shown) < (total := table.attrs.get("n_variables", len(table))):
        note = _(
            "Shown: the {shown} most important variables of {total}",
            shown=number(len(shown)),
            total=number(total),
        )
        say_shown(ax, note)
    if table.attrs.get("kind") == "loss":
        ax.set_xlabel(_("Fall in training loss, per tree"))
    elif table.attrs.get("kind") == "splits":
        ax.set_xlabel(_("Splits per tree"))
    elif table.attrs.get("rows") == "given":
        ax.set_xlabel(_("Squared change in the effect when shuffled"))
    else:
        title = _("Rise in loss on unseen rows when shuffled (± 2 standard errors)")
        ax.set_xlabel(title.replace(" (", "\n("))
    return figure


def _group_label(name: str, members: list[str]) -> str:
    """Where a group's own name is long, its first member stands for it."""
    if len(name) <= 32 or name != " + ".join(members):
        return wrapped(name, 32)
    if len(members) == 2:
        return "\n+ ".join(map(wrapped, members))
    return _("{name} + {count} others", name=wrapped(members[0]), count=len(members) - 1)


def explanation(
    table: pd.DataFrame, rows: Any = None, *, row: int = 0, most: int = 10, ax: Axes | None = None
) -> Figure:
    """From the baseline to the prediction of one row of `sw.explain`, a variable at a time.

    `row` is a position in the table. With the `rows` that were explained, labels show their values.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.explanation(sw.explain(sw.OLS("lpsa ~ .").fit(data), data), data, row=5)
    """
    check_integer("most", most)
    reasons = Reasons.of(table, rows).of_row(row)
    shown, others = reasons.leading(most)
    steps = [*shown.iloc[0], *others]
    labels = [_with_value(name, reasons.held) for name in shown] + _others(reasons, shown)
    baseline, prediction = reasons.ends[0]
    ends, places = baseline + np.cumsum(steps), np.arange(1, len(steps) + 1)
    figure, ax = panel(ax, height=1.5 + 0.3 * (len(steps) + 1))
    colours = [RED if step > 0 else BLUE for step in steps]
    ax.barh(places, steps, 0.65, left=ends - steps, color=colours)
    links = np.arange(len(steps) + 1)
    ax.vlines([baseline, *ends], links, links + 1, GREY, linewidth=0.8)
    ax.plot([baseline, prediction], [0, len(steps) + 1], "o", color=INK)
    std_errors = [table.attrs.get("std_error", {}).get(name, 0) for name in shown]
    if any(std_errors):
        count = len(std_errors)
        bars: dict[str, Any] = {"fmt": "none", "ecolor": INK, "elinewidth": 1}
        ax.errorbar(ends[:count], places[:count], xerr=2 * np.array(std_errors), **bars)
        say_shown(ax, _("Sampled values, with two standard errors each way"))
    # The same decimals throughout, so that the reader can add up.
    decimals = max(0, 2 - int(np.floor(np.log10(np.abs(steps).max() or 1))))
    changes = ("+" * bool(round(step, decimals) > 0) + fixed(step, decimals) for step in steps)
    texts = [fixed(baseline, decimals), *changes, fixed(prediction, decimals)]
    tips = [baseline, *np.maximum(ends, ends - steps), prediction]
    for place, (text, tip, std_error) in enumerate(
        zip(texts, tips, [0, *std_errors, 0, 0], strict=False)
    ):
        style: dict[str, Any] = {"textcoords": "offset points", "va": "center", "size": "small"}
        ax.annotate(text, (tip + 2 * std_error, place), (6, 0), **style)
    name_bars(ax, [_("Average prediction"), *labels, _("This row's prediction")])
    low, high = min(baseline, *ends, prediction), max(tips)
    span = high - low or 1.0
    ax.set_xlim(low - 0.06 * span, high + 0.2 * span)
    ax.spines["left"].set_visible(False)
    ax.set_xlabel(literal(table_scale_label(table, reasons.classes[0]), 70))
    return figure


def explanations(
    table: pd.DataFrame, rows: Any = None, *, most: int = 12, ax: Axes | None = None
) -> Figure:
    """A dot for each row of `sw.explain`, on the `most` variables that move predictions most.

    With the `rows` that were explained, a number's dots go from blue where it is low to red.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.explanations(sw.explain(sw.OLS("lpsa ~ .").fit(data), data), data)
    """
    check_integer("most", most)
    reasons = Reasons.of(table, rows).complete()
    shown, others = reasons.leading(most)
    random = np.random.default_rng(0)
    drawn, ranks = random.permutation(len(shown))[:_MOST_DOTS], reasons.ranks(shown.columns)
    lines = [(shown[name].to_numpy(), ranks[name].to_numpy()) for name in shown]
    lines += [(others, np.full(len(shown), np.nan))] if len(others) else []
    figure, ax = panel(ax, height=1.3 + 0.36 * max(len(lines), 4))
    style: dict[str, Any] = {"s": 9, "linewidths": 0, "alpha": 0.8, "rasterized": True}
    colours = _LOW_TO_HIGH.with_extremes(bad=GREY)
    style |= {"cmap": colours, "vmin": 0, "vmax": 1, "plotnonfinite": True}
    for place, (values, rank) in enumerate(lines):
        counts, edges = np.histogram(values[drawn], 40)
        crowding = np.sqrt(counts / counts.max())[np.digitize(values[drawn], edges[1:-1])]
        heights = place + crowding * random.uniform(-0.36, 0.36, len(drawn))
        dots = ax.scatter(values[drawn], heights, c=rank[drawn], **style)
    if ranks.notna().any(axis=None):
        bar = figure.colorbar(
            dots, ax=ax, aspect=40, label=_("Value (grey: a category or missing)")
        )
        bar.set_ticks([0, 1], labels=[_("lowest"), _("highest")])
        bar.outline.set_visible(False)
    ax.axvline(0, color=GREY, linewidth=0.8)
    name_bars(ax, [*map(literal, shown), *_others(reasons, shown)])
    ax.spines["left"].set_visible(False)
    say_shown(ax, rows_shown(len(drawn), len(shown)))
    explained = {*reasons.classes}
    name = explained.pop() if len(explained) == 1 else _("the predicted class")
    scale = literal(table_scale_label(table, name), 70)
    ax.set_xlabel(_("Contribution to the prediction") + "\n" + scale)
    return figure


def _with_value(name: str, row_values: pd.DataFrame) -> str:
    if name not in row_values:
        return literal(name)
    value = row_values[name].iloc[0]
    if pd.isna(value):
        value = _("missing")
    elif pd.api.types.is_float(value):
        value = int(value) if value.is_integer() and abs(value) < 1e12 else number(value, 4)
    return f"{literal(name, 28)} = {literal(value, 22)}"


def _others(reasons: Reasons, shown: pd.DataFrame) -> list[str]:
    count = reasons.values.shape[1] - shown.shape[1]
    return [_("{count} other variables", count=number(count))] if count else []
