"""The data before any model: each column against each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from shrinkwood.design.frames.table import as_table
from shrinkwood.design.groups import By, by_columns, by_title, factor_of
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.plot.canvas import (
    literal,
    panels,
    say_first,
)
from shrinkwood.plot.colours import (
    BLUE,
    GREY,
    colour,
)
from shrinkwood.plot.points import dots, rows_to_draw

_MOST_PAIRED = 10


def pairs(data: Any, columns: Sequence[str] | None = None, *, by: By | None = None) -> Figure:
    """Each numeric column against each other, with histograms; `by` colours the rows by group.

    Without `columns`, the first ten numeric ones are drawn.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.pairs(sw.datasets.collinear())
    """
    table = as_table(data)
    numeric: Sequence[str] = ()
    if columns is None:
        numeric = [
            name
            for name in table.names
            if name not in by_columns(by) and table.kind(name) == "number"
        ]
        columns = numeric[:_MOST_PAIRED]
    if not 2 <= len(columns) <= _MOST_PAIRED:
        raise ShrinkwoodError(
            "A pair plot takes from 2 to {most_paired} numeric columns.", most_paired=_MOST_PAIRED
        )
    values = table.numbers(list(columns))
    rows, count = rows_to_draw(len(values)), len(columns)
    side = max(4.5, 1.35 * count)
    figure, axes = panels(count, count, width=side, height=side, sharex="col")
    colours: Any = BLUE
    if by is not None:
        codes, levels = factor_of(table, by)
        if len(levels) > 6:
            raise ShrinkwoodError(
                "{by!r} has {count:,} levels; colours can show six.", by=by, count=len(levels)
            )
        colours = [GREY if code < 0 else colour(code) for code in codes[rows]]
        keys = [axes[0].scatter([], [], color=colour(k)) for k in range(len(levels))]
        names = map(literal, levels)
        figure.legend(keys, names, title=literal(by_title(by)), loc="upper right", frameon=False)
    for (i, j), ax in zip(np.ndindex(count, count), axes, strict=True):
        ax.set_visible(j <= i)
        ax.tick_params(labelsize=8, labelleft=j == 0)
        ax.locator_params(nbins=3)
        if i == j:
            ax.hist(values[np.isfinite(values[:, i]), i], 15, color=GREY, alpha=0.6)
            ax.set_yticks([])
            ax.spines["left"].set_visible(False)
        elif j < i:
            dots(ax, values[rows, j], values[rows, i], colours, 10)
        ax.set_xlabel(literal(columns[j], 16) if i == count - 1 else "")
        ax.set_ylabel(literal(columns[i], 16) if j == 0 else "")
    figure.align_labels()
    if len(numeric) > count:
        say_first(figure, count, len(numeric))
    return figure
