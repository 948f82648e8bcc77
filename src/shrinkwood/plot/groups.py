"""The groups' effects in a mixed model."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from shrinkwood.language import _, number, percent
from shrinkwood.plot.canvas import WIDTH, literal, name_bars, panel_grid, say_shown
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import BLUE, GREY, INK

if TYPE_CHECKING:
    from shrinkwood.mixed.model import Mixed

_MOST_NAMED, _MOST_DRAWN = 40, 100


def random_effects(model: "Mixed", *, level: float = 0.95) -> Figure:
    """Each group's effect with its interval, in a panel for each random effect.

    Groups are ranked by their first effect, and in blue where the interval leaves out zero. Of many
    groups, evenly spaced ranks are drawn.

    >>> import shrinkwood as sw
    >>> model = sw.Mixed("wage ~ age + (1 | education)").fit(sw.datasets.load("wage"))
    >>> figure = sw.plot.random_effects(model)
    """
    require_figure(model, "random_effects", _("a mixed model"))
    effects = model.random_effects(level).groupby(["group", "term"], sort=False)
    sizes = effects.size()
    height = 0.7 + 0.2 * sizes.where(sizes <= _MOST_NAMED, 16).max()
    figure, axes = panel_grid(len(effects), WIDTH, 0.4, max(height, 2.4))
    ranks: dict[str, np.ndarray] = {}
    for ax, ((group, term), table) in zip(axes, effects, strict=True):
        total = len(table)
        drawn = np.linspace(0, total - 1, min(total, _MOST_DRAWN)).round().astype(int)
        table = table.iloc[
            ranks.setdefault(group, np.argsort(-table["estimate"].to_numpy())[drawn])
        ]
        is_clear, places = (table.conf_low > 0) | (table.conf_high < 0), np.arange(len(table))
        colours, is_named = np.where(is_clear, BLUE, GREY).tolist(), total <= _MOST_NAMED
        ax.axvline(0, color=INK, lw=0.8)
        ax.hlines(
            places, table.conf_low, table.conf_high, colors=colours, lw=1.6 if is_named else 0.7
        )
        ax.scatter(table["estimate"], places, 18 if is_named else 4, c=colours, zorder=3)
        if is_named:
            name_bars(ax, map(literal, table.index.get_level_values("level")), size=8.5)
        else:
            ax.set(yticks=[], ylim=(len(table), -1))
        if len(table) < total:
            say_shown(ax, _("{shown} of {total} groups", shown=len(table), total=number(total)))
        ax.set(xlabel=literal(term), ylabel=literal(group))
    caption = _("Departure from the fixed effect, with its {level} interval", level=percent(level))
    figure.supxlabel(caption, size=9, color=INK)
    return figure
