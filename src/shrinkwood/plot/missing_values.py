"""Where a table has gaps, and what an imputation put in them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from shrinkwood.design.frames.table import (
    Table,
    as_factor,
    as_numbers,
    as_table,
    label,
    one_or_several,
)
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.imputation.multiple import Imputations
from shrinkwood.language import _, number, percent
from shrinkwood.plot.canvas import (
    WIDTH,
    literal,
    name_bars,
    panel,
    panel_grid,
    say_first,
    say_shown,
    wrapped,
    write_ticks,
)
from shrinkwood.plot.colours import BLUE, PALE, RED

_MOST_PATTERNS = 15
_MOST_COLUMNS = 25
_MOST_PANELS = 9
_MOST_LEVELS = 10
_QUANTILES = np.linspace(0, 1, 101)


def gaps(data: object, *, ax: Axes | None = None) -> Figure:
    """The patterns of missing values: which columns lack one together, and in how many rows.

    `data` is a table, or what `impute` returned.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.gaps(sw.datasets.load("hitters"))
    """
    table = as_table(data.data if isinstance(data, Imputations) else data)
    is_missing = table.frame.isna().to_numpy()
    shares = is_missing.mean(axis=0) if len(is_missing) else np.zeros(0)
    incomplete = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    if not len(incomplete):
        raise ShrinkwoodError("The table has no missing value to draw.")
    columns = incomplete[:_MOST_COLUMNS]
    patterns = pd.DataFrame(is_missing[:, columns]).value_counts()
    shown = patterns.iloc[:_MOST_PATTERNS]
    figure, ax = panel(ax, height=1.5 + 0.25 * len(columns))
    ax.pcolormesh(
        np.arange(len(shown) + 1) - 0.5,
        np.arange(len(columns) + 1) - 0.5,
        shown.index.to_frame().to_numpy(float).T,
        cmap=ListedColormap([PALE, RED]),
        vmin=0,
        vmax=1,
        edgecolors="white",
    )
    name_bars(ax, (f"{literal(table.names[j], 30)} ({percent(shares[j])})" for j in columns))
    ax.set_xticks(
        range(len(shown)), map(number, shown), size="small", rotation=90 * (len(shown) > 9)
    )
    ax.set_xlabel(_("Rows with each pattern; red is missing"))
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.tick_params(length=0)
    rare = number(patterns.iloc[_MOST_PATTERNS:].sum())
    say_shown(ax, _("Rows with rarer patterns: {count}", count=rare) * (len(patterns) > len(shown)))
    if len(incomplete) > len(columns):
        say_first(figure, len(columns), len(incomplete))
    return figure


def imputations(imputed: Imputations, columns: str | Sequence[str] | None = None) -> Figure:
    """Each column's filled values, a line or dot for each table, against its observed ones.

    They may rightly differ, since gaps befall particular rows. Ask whether the difference is
    plausible. By default, the nine columns with most gaps are drawn.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.imputations(sw.impute(sw.datasets.load("hitters"), m=5))
    """
    if not isinstance(imputed, Imputations):
        raise ShrinkwoodError(
            "plot.{figure} needs {kind}, not a {name}.",
            figure="imputations",
            kind=_("what impute returns"),
            name=type(imputed).__name__,
        )
    counts = imputed.gaps().dropna()["n_missing"].sort_values(ascending=False, kind="stable")
    asked = counts.index[:_MOST_PANELS] if columns is None else columns
    names = [*map(label, one_or_several(asked))]
    table, filled = Table(imputed.data), [*map(Table, imputed.tables)]
    for name in names:
        table.position(name)
        if name not in counts.index:
            raise ShrinkwoodError("No value of {name!r} was filled in.", name=name)
    if not names:
        raise ShrinkwoodError("The table has no missing value to draw.")
    figure, axes = panel_grid(len(names), WIDTH * (1.3 if len(names) > 4 else 1), 0.6, 2.3)
    for name, ax in zip(names, axes, strict=True):
        series = table.series(name)
        samples = [series.dropna(), *(t.series(name)[series.isna().array].dropna() for t in filled)]
        is_few = table.kind(name) == "factor" or series.nunique() <= _MOST_LEVELS
        (_draw_shares if is_few else _draw_distributions)(ax, samples)
        ax.set_title(wrapped(name), size="medium")
    keys = [Line2D([], [], color=BLUE, linewidth=3), Line2D([], [], color=RED)]
    figure.legend(
        keys, [_("Observed"), _("Filled in")], loc="outside upper right", ncols=2, frameon=False
    )
    if asked is None and len(counts) > len(names):
        say_first(figure, len(names), len(counts))
    return figure


def _draw_distributions(ax: Axes, samples: list[pd.Series]) -> None:
    observed, *fills = (np.quantile(as_numbers(s, str(s.name)), _QUANTILES) for s in samples)
    ax.plot(np.transpose(fills), _QUANTILES, color=RED, linewidth=0.6, alpha=0.5)
    ax.plot(observed, _QUANTILES, color=BLUE, linewidth=2)
    if samples[0].dtype.kind == "M":
        ax.xaxis_date()
        ax.tick_params(axis="x", rotation=35)
    ax.set_ylabel(_("Cumulative share"))
    write_ticks(ax.yaxis, percent)


def _draw_shares(ax: Axes, samples: list[pd.Series]) -> None:
    codes, levels = as_factor(pd.concat(samples))
    by_sample = np.split(codes, np.cumsum([len(sample) for sample in samples[:-1]]))
    shares = np.array([np.bincount(part, minlength=len(levels)) / len(part) for part in by_sample])
    commonest = np.sort(np.argsort(-shares[0], kind="stable")[:_MOST_LEVELS])
    places = np.arange(len(commonest))
    ax.barh(places, shares[0, commonest], height=0.6, color=BLUE, alpha=0.6)
    ax.plot(shares[1:, commonest].T, places, ".", color=RED, alpha=0.5)
    name_bars(ax, (literal(levels[k], 18) for k in commonest), size="small")
    write_ticks(ax.xaxis, percent)
