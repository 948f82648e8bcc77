"""Figures of a treatment that units start at different dates."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shrinkwood.design.frames.table import label
from shrinkwood.design.roles import columns_named
from shrinkwood.language import _, number, percent
from shrinkwood.plot.canvas import legend_below, literal, name_bars, panel, say_shown, wrapped
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import BLUE, GREY, INK, ORANGE, PALE, PALETTE

if TYPE_CHECKING:
    from shrinkwood.causal.did.model import DiD

_MOST_BARS = 40


def event_study(model: "DiD", *, level: float = 0.95, ax: Axes | None = None) -> Figure:
    """A `DiD`'s effects by periods since the start, with intervals and a simultaneous band.

    An interval far wider than the others runs off the figure.

    >>> import shrinkwood as sw
    >>> rows = {"town": [*"aaabbbccc"], "year": [1, 2, 3] * 3, "law": [0, 1, 1, 0, 0, 1, 0, 0, 0]}
    >>> rows["sales"] = [5, 7, 9, 3, 4, 6, 1, 2, 4]
    >>> model = sw.DiD("sales ~ 1", treatment="law", panel=("town", "year")).fit(rows)
    >>> figure = sw.plot.event_study(model)
    """
    require_figure(model, "event_study", _("a DiD"))
    table = model.event_study(level).drop(index=-1)
    figure, ax = panel(ax)
    bounds = table.filter(regex="estimate|_low|_high").to_numpy()
    bounds = np.append(bounds[np.isfinite(bounds)], 0)
    widths = table["conf_high"] - table["conf_low"]
    reach = 2 * np.median(finite) if len(finite := widths[np.isfinite(widths)]) else np.inf
    low = max(bounds.min(), min(table["estimate"].min(), 0) - reach)
    high = min(bounds.max(), max(table["estimate"].max(), 0) + reach)
    margin = 0.05 * (high - low) or 1
    ends = table.clip(low - 2 * margin, high + 2 * margin)
    band = _("{level} band, for all at once", level=percent(level))
    heights = ends["band_high"] - ends["band_low"]
    ax.bar(table.index, heights, 0.5, bottom=ends["band_low"], color=PALE, label=band)
    sides = (table.index < 0, ORANGE, _("Before")), (table.index >= 0, BLUE, _("After"))
    for is_side, colour, name in sides:
        if len(side := ends[is_side]):
            ax.vlines(side.index, side["conf_low"], side["conf_high"], color=colour, lw=2)
            ax.plot(side.index, side["estimate"], "o", color=colour, ms=5, label=name)
    ax.plot(-1, 0, "o", mfc="white", mec=INK, ms=5, zorder=3, label=_("Baseline"))
    ax.axhline(0, color=INK, lw=0.8)
    ax.axvline(-0.5, color=GREY, lw=0.8, ls="--")
    ax.set_ylim(low - margin, high + margin)
    ax.xaxis.set_major_locator(MaxNLocator(16, integer=True, steps=[1, 2, 5, 10]))
    effect = _("Effect on {outcome}", outcome=model.protocol.outcome_name())
    ax.set(xlabel=_("Periods since the start"), ylabel=wrapped(effect, 45))
    legend_below(ax)
    return figure


def cohort_paths(model: "DiD", *, ax: Axes | None = None) -> Figure:
    """The mean outcome of a `DiD`'s largest cohorts, with filled dots once they are treated.

    >>> import shrinkwood as sw
    >>> rows = {"town": [*"aaabbbccc"], "year": [1, 2, 3] * 3, "law": [0, 1, 1, 0, 0, 1, 0, 0, 0]}
    >>> rows["sales"] = [5, 7, 9, 3, 4, 6, 1, 2, 4]
    >>> model = sw.DiD("sales ~ 1", treatment="law", panel=("town", "year")).fit(rows)
    >>> figure = sw.plot.cohort_paths(model)
    """
    require_figure(model, "cohort_paths", _("a DiD"))
    figure, ax = panel(ax, height=4.4)
    paths, never = _by_start(model), len(model.periods_)
    treated = [start for start in _largest_first(paths) if 0 < start < never]
    colours = dict(zip(sorted(treated[: len(PALETTE)]), PALETTE, strict=False)) | {never: INK}
    for start, path in paths.items():
        if colour := colours.get(start):
            name = _with_count(model, start, path)
            ax.plot(path.index, path["mean"], "o-", color=colour, mfc="white", ms=4, label=name)
            after = path[path.index >= start]
            ax.plot(after.index, after["mean"], "o", color=colour, ms=5)
    if len(treated) > len(PALETTE):
        words = {"count": len(PALETTE), "total": number(len(treated))}
        say_shown(ax, _("The {count} largest cohorts of {total}", **words))
    _name_periods(ax, model)
    ax.set_ylabel(wrapped(model.protocol.outcome_name(), 45))
    legend_below(ax)
    return figure


def adoption(model: "DiD", *, ax: Axes | None = None) -> Figure:
    """A bar for each cohort, over the periods in which it is seen, coloured once it is treated."""
    paths = _by_start(model)
    starts = sorted(_largest_first(paths)[:_MOST_BARS])
    figure, ax = panel(ax, height=1.3 + 0.27 * len(starts))
    for place, start in enumerate(starts):
        periods = paths[start].index.to_numpy()
        colours = np.where(periods >= start, BLUE, PALE).tolist()
        ax.barh(place, 0.92, 0.7, left=periods - 0.46, color=colours)
    if len(paths) > len(starts):
        words = {"count": len(starts), "total": number(len(paths))}
        say_shown(ax, _("The {count} largest cohorts of {total}", **words))
    name_bars(ax, (_with_count(model, start, paths[start]) for start in starts))
    _name_periods(ax, model)
    return figure


def cohort_name(periods: np.ndarray, start: int) -> str:
    if start == len(periods):
        return _("Never treated")
    return label(periods[start]) if start else _("Always treated")


def _with_count(model: "DiD", start: int, path: pd.DataFrame) -> str:
    return f"{literal(cohort_name(model.periods_, start))} (n = {number(path['n'].max())})"


def _by_start(model: "DiD") -> dict[Any, pd.DataFrame]:
    """Each cohort's path. Starts and periods are positions in `periods_`, or just past its end."""
    periods, paths = pd.Index(model.periods_), model.paths_
    starts = periods.get_indexer(paths["cohort"]) % (len(periods) + 1)
    return dict(iter(paths.set_axis(periods.get_indexer(paths["period"])).groupby(starts)))


def _largest_first(paths: dict[int, pd.DataFrame]) -> list[int]:
    return sorted(paths, key=lambda start: -paths[start]["n"].max())


def _name_periods(ax: Axes, model: "DiD") -> None:
    names = [literal(label(period), 20) for period in model.periods_]
    step = 1 + len(names) * (2 + max(map(len, names))) // 56
    ax.set_xticks(range(0, len(names), step), names[::step])
    ax.set_xlabel(literal(columns_named(model.panel)[1]))
