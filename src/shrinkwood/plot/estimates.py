"""Figures of estimates with their uncertainty: intervals, and bootstrap distributions."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator

from shrinkwood.design.design import Design
from shrinkwood.design.wording import Wording, with_labels
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.inference.table_column import check_ratios, named_models, reported_fit
from shrinkwood.interpretation.bootstrap.intervals import Bootstrap
from shrinkwood.language import _, localised, number, percent
from shrinkwood.plot.canvas import (
    WIDTH,
    legend_below,
    literal,
    panel,
    panel_grid,
    say_first,
    write_ticks,
)
from shrinkwood.plot.chosen_terms import BOUNDS, chosen_rows, coefficients_in, terms_of_each
from shrinkwood.plot.colours import (
    BLUE,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    PALE,
    colour,
)

_MOST_COEFFICIENTS = 50
_MOST_HISTOGRAMS = 12


def _label(key: Any, words: Mapping[str, str] | None = None) -> str:
    *outer, term = map(str, key if isinstance(key, tuple) else [key])
    return literal(": ".join([*outer, (words or {}).get(term, term)]))


def narrowest_terms(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most `most` rows, in order. The widest terms give way, whatever their estimates."""
    terms = pd.Series(
        [re.sub(r"\[.*?\]", "", str(key)) for key in table.index.get_level_values(-1)]
    )
    widths = terms.map(terms.value_counts()).to_numpy()
    return table.iloc[np.sort(np.argsort(widths, kind="stable")[:most])]


def _subject(table: pd.DataFrame, wording: Wording) -> str:
    """The class that a table's estimates speak of, if any."""
    response = table.attrs.get("response", "")
    response = literal(wording.label(response) or response)
    if "positive_class" in table.attrs:
        return f"{response} = {literal(table.attrs['positive_class'])}"
    if "baseline_class" in table.attrs and table.index.names[-1] == "term":
        level = literal(table.attrs["baseline_class"])
        return _("Against {response} = {level}", response=response, level=level)
    return ""


class _Drawn(NamedTuple):
    """One model's rows, on the log scale if they are ratios. `timeline` names their periods."""

    table: pd.DataFrame
    timeline: str | None
    subject: str
    as_ratios: bool


def coefficients(
    model: Any,
    *,
    terms: str | Sequence[str] | None = None,
    baseline: str | None = None,
    labels: Mapping[str, str] | None = None,
    level: float = 0.95,
    exponentiate: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Estimates with their intervals, without the intercept.

    Takes a model with standard errors, a bootstrap, or any table with `estimate`, `conf_low` and
    `conf_high`, such as `marginal_effects`. A list of them, or a dict whose keys name them, is
    drawn side by side. `exponentiate` shows odds or rate ratios. `labels` are `regression_table`'s.

    `terms` names the columns, terms or coefficients to draw, in order. A factor comes with its
    baseline, at zero; alone and with numbers as levels, it runs from left to right, as an event
    study does. `baseline` names an entry of `terms` that the model left out, to draw at zero.
    Without `terms`, past fifty, the widest terms are cut short, and the figure says so.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.coefficients(sw.OLS("lpsa ~ .").fit(sw.datasets.load("prostate")))
    >>> years = sw.OLS("wage ~ age + C(year, ref=2005)").fit(sw.datasets.load("wage"))
    >>> figure = sw.plot.coefficients(years, terms="year")
    """
    if terms is None and baseline is not None:
        raise ShrinkwoodError("baseline names one of terms, so give terms too.")
    named = named_models(model)
    sources = [_estimates_of(source, level, exponentiate) for source in named.values()]
    wanted = terms_of_each(sources, terms, baseline)
    wording = with_labels(labels)
    for may_be_timeline in (True, False):  # periods run from left to right only if all agree
        drawn = [
            _rows_to_draw(*source, its_terms, baseline, exponentiate, wording, may_be_timeline)
            for source, its_terms in zip(sources, wanted, strict=True)
        ]
        if len(timelines := {part.timeline for part in drawn if len(part.table)}) <= 1:
            break
    if len({part.as_ratios for part in drawn}) > 1:
        raise ShrinkwoodError("Ratios and differences cannot share an axis. Draw them apart.")
    timeline = next(iter(timelines), None)
    notes = [*dict.fromkeys(part.subject for part in drawn)]
    if n_missing := sum(int(part.table["estimate"].isna().sum()) for part in drawn):
        notes.append(_("Not estimable, and not drawn: {count}", count=number(n_missing)))
    tables = [part.table.dropna(subset="estimate") for part in drawn]
    keys = [
        *dict.fromkeys(
            key for table in sorted(tables, key=len, reverse=True) for key in table.index
        )
    ]
    if terms is None:
        keys = [key for key in keys if _term(key) != "Intercept"] or keys
        rows = pd.DataFrame({"key": keys}, [*map(_term, keys)])
        total, keys = len(keys), narrowest_terms(rows, _MOST_COEFFICIENTS)["key"].tolist()
        if total > len(keys):
            notes.append(
                _(
                    "{count} of {total} drawn: the widest terms are cut short",
                    count=len(keys),
                    total=number(total),
                )
            )

    keys, count = sorted(keys) if timeline else keys, len(tables)
    places = dict(zip(keys, keys if timeline else range(len(keys)), strict=True))
    spacing = min(np.diff([*places.values()]), default=1) * min(0.22, 0.7 / count)
    shown = []
    for k, table in enumerate(tables):
        table = table[[key in places for key in table.index]]
        offset = (k - (count - 1) / 2) * spacing
        shown.append(table.assign(row=[places[key] for key in table.index], offset=offset, model=k))
    height = 1.2 + (0.27 if count == 1 else 0.18 + 0.12 * count) * len(keys) + 0.4 * (count > 1)
    figure, ax = panel(ax) if timeline else panel(ax, height=height)
    ax.set_title("\n".join(filter(None, notes)), loc="left", size=10)
    table = pd.concat(shown, ignore_index=True)
    _draw_intervals(ax, table, list(named), drawn[0].as_ratios, is_upright=bool(timeline))
    if timeline:
        ax.set_xlabel(literal(timeline))
        ax.xaxis.set_major_locator(FixedLocator(keys, nbins=14))
        write_ticks(ax.xaxis, lambda value: localised(f"{value:g}"))
    else:
        in_words = (coefficients_in(*source) for source in sources if labels and terms is None)
        words = {c.name: wording.of_coefficient(c) for c in chain(*in_words)}
        ax.set_yticks(range(len(keys)), [_label(key, words) for key in keys])
        ax.set_ylim(len(keys) - 0.4, -0.6)
        ax.grid(axis="y", color=PALE, lw=0.6)
    legend_below(ax)
    return figure


def _term(key: Any) -> Any:
    return key[-1] if isinstance(key, tuple) else key


def _estimates_of(
    model: Any, level: float, exponentiate: bool
) -> tuple[pd.DataFrame, Design | None]:
    if (fit := reported_fit(model)) is not None:
        if exponentiate:
            check_ratios(fit.ratio_name)
        table = fit.estimates.table(level)
        if fit.coefficients:  # an effect goes by the name of a regression's coefficient
            table = table.rename(index={k: c.name for k, c in fit.coefficients.items()})
        return table, fit.design
    table = model.table if isinstance(model, Bootstrap) else model
    if not isinstance(table, pd.DataFrame) or not set(BOUNDS) <= set(table):
        raise ShrinkwoodError(
            "A {name} gives no intervals. Draw those of bootstrap(model, data).",
            name=type(model).__name__,
        )
    return table, None


def _rows_to_draw(
    table: pd.DataFrame,
    design: Design | None,
    terms: list[str] | None,
    baseline: str | None,
    exponentiate: bool,
    wording: Wording,
    may_be_timeline: bool,
) -> _Drawn:
    subject, are_ratios = _subject(table, wording), table.attrs.get("are_ratios", False)
    table, timeline = np.log(table[BOUNDS]) if are_ratios else table[BOUNDS], None
    if terms:
        table, timeline = chosen_rows(table, terms, baseline, design, wording, may_be_timeline)
    else:
        table = (table if terms is None else table.iloc[:0]).assign(is_baseline=False)
    return _Drawn(table, timeline, subject, exponentiate or are_ratios)


def _draw_intervals(
    ax: Axes, table: pd.DataFrame, names: list[str], as_ratios: bool, *, is_upright: bool
) -> None:
    """Estimates go at their `row` plus `offset`. Several models each have a colour and a marker."""
    places, models = (table["row"] + table["offset"]).to_numpy(float), table["model"].to_numpy()
    is_baseline = table["is_baseline"].to_numpy(bool)
    is_clear = ((table.conf_low > 0) | (table.conf_high < 0)).to_numpy()
    colours = [BLUE if excludes_zero else GREY for excludes_zero in is_clear]
    colours = [*map(colour, models)] if len(names) > 1 else colours
    estimates, low, high = (np.exp(table[BOUNDS]) if as_ratios else table[BOUNDS]).to_numpy().T
    points = np.array([places, estimates] if is_upright else [estimates, places])
    (ax.axhline if is_upright else ax.axvline)(int(as_ratios), color=INK, lw=0.8)
    bars = (ax.vlines if is_upright else ax.hlines)(places, low, high, colors=colours, lw=2)
    faces, edges = (
        np.where(is_baseline, baseline_colour, colours) for baseline_colour in ("white", INK)
    )
    for k, name in enumerate(names):
        rows, marker = models == k, MARKERS[k % len(MARKERS)]
        x, y = points[:, rows]
        ax.scatter(x, y, 30, faces[rows], marker=marker, edgecolors=edges[rows], zorder=3)
        if len(names) > 1:
            ax.plot([], [], marker, color=colour(k), label=literal(name))
    for point in points.T[is_baseline & ~table.duplicated(["row", "is_baseline"])]:
        offset, side = ((0, 7), "center") if is_upright else ((7, -3), "left")
        ax.annotate(_("Baseline"), point, offset, textcoords="offset points", ha=side, size=8.5)
    axis = ax.yaxis if is_upright else ax.xaxis
    if as_ratios:
        (ax.set_yscale if is_upright else ax.set_xscale)("log")
    first, last = ax.get_ylim() if is_upright else ax.get_xlim()
    if np.isinf([low, high]).any():  # an unbounded interval runs to the edge
        ends = np.clip([low, high], first, last)
        lines = np.stack([np.broadcast_to(places, ends.shape), ends], axis=-1).swapaxes(0, 1)
        bars.set_segments(list(lines if is_upright else lines[..., ::-1]))
    if as_ratios:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if last < 1000 * first else (1,)))
        if last < 5 * first:
            axis.set_major_locator(MaxNLocator(6))
        write_ticks(axis, lambda value: localised(f"{value:g}"))
        ax.minorticks_off()
    axis.set_label_text(
        _("Ratio and its interval") if as_ratios else _("Estimate and its interval")
    )


def bootstrap(
    result: Bootstrap,
    term: Any = None,
    *,
    beside: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The distribution of the replicates, with the estimate and the interval.

    Draws `term`, or else each of the first twelve values. `beside` names other intervals of one
    value, to draw under its own, as in `{"Known σ": (168.0, 172.1)}`. A mean has that of normal
    theory by default.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.bootstrap(sw.bootstrap("median", sw.datasets.load("prostate")["lpsa"]))
    """
    if not isinstance(result, Bootstrap):
        raise ShrinkwoodError("plot.bootstrap draws the result of sw.bootstrap(model, data).")
    table = result.table
    drawn = table["std_error"].notna().to_numpy()
    if term is not None:
        check_choice("term", term, list(table.index[drawn]))
        drawn = np.array([key == term for key in table.index])
    positions = np.flatnonzero(drawn)[: _MOST_HISTOGRAMS if ax is None else 1]
    if not len(positions):
        raise ShrinkwoodError("No value of this bootstrap has replicates to draw.")
    if beside and (len(positions) > 1 or any(np.shape(ends) != (2,) for ends in beside.values())):
        raise ShrinkwoodError("beside needs a single term, and a pair (low, high) for each name.")
    if beside is None and len(positions) == 1 and "normal_low" in table:
        beside = {_("Normal theory"): table.iloc[positions[0]][["normal_low", "normal_high"]]}
    if len(positions) == 1:
        figure, ax = panel(ax)
        axes = [ax]
    else:
        figure, axes = panel_grid(len(positions), WIDTH + 1, 0.6, 1.9)
    for ax, position in zip(axes, positions, strict=True):
        row = table.iloc[position]
        ax.hist(result.replicates.iloc[:, position].dropna(), 40, color=BLUE, alpha=0.7)
        interval = _("{level} interval", level=percent(result.level))
        ax.axvspan(
            row.conf_low, row.conf_high, color=ORANGE, alpha=0.18, lw=0, zorder=0, label=interval
        )
        ax.axvline(row.estimate, color=INK, label=_("estimate"))
        ax.set(xlabel=_label(table.index[position]), yticks=[])
        ax.spines["left"].set_visible(False)
        ax.locator_params(axis="x", nbins=4)
    if term is None and drawn.sum() > len(positions):
        say_first(figure, len(positions), drawn.sum())
    if beside:
        _stack_intervals(axes[0], [("Bootstrap", (row.conf_low, row.conf_high)), *beside.items()])
        legend_below(axes[0])
    elif len(positions) == 1:
        axes[0].legend(frameon=False)
    else:
        keys = axes[0].get_legend_handles_labels()
        figure.legend(*keys, loc="outside upper center", ncols=2, frameon=False)
    return figure


def _stack_intervals(ax: Axes, intervals: list[tuple[str, Any]]) -> None:
    """Bars under a histogram, each with its name and its ends."""
    top = ax.get_ylim()[1]
    for rank, (name, (low, high)) in enumerate(intervals, 1):
        height = -0.12 * top * rank
        ax.plot([low, high], [height, height], "|-", color=INK if rank > 1 else ORANGE, lw=2, ms=7)
        text = _(
            "{name}: {low} to {high}", name=literal(name), low=number(low, 4), high=number(high, 4)
        )
        place = (low + high) / 2, height
        ax.annotate(text, place, (0, 4), textcoords="offset points", ha="center", size=8.5)
    ax.set_ylim(height - 0.06 * top, top)
    ax.lines[0].set_ydata([1 - top / np.ptp(ax.get_ylim()), 1])  # the estimate stops above them
