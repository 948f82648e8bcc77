"""Figures of what a model relies on."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.language import _, number
from shrinkwood.plot.canvas import (
    literal,
    name_bars,
    panel,
    say_shown,
)
from shrinkwood.plot.colours import (
    GREY,
    INK,
    PALE,
    SKY,
)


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
    figure, ax = panel(ax, height=1.1 + 0.27 * max(len(shown), 3))
    reach, bars = 2 * shown["std_error"].fillna(0), {"ecolor": INK, "elinewidth": 1}
    ax.barh(range(len(shown)), shown["importance"], 0.65, xerr=reach, color=SKY, error_kw=bars)
    ax.axvline(0, color=GREY, linewidth=0.8)
    name_bars(ax, map(literal, shown.index))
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
        ax.set_xlabel(_("Rise in loss on unseen rows when shuffled (± 2 standard errors)"))
    return figure
