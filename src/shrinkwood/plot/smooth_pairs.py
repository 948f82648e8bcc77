"""What two terms of an additive model do together, where there are rows to tell."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from shrinkwood.language import _
from shrinkwood.plot.canvas import literal, say_shown
from shrinkwood.plot.colours import GREY, PALETTE, colour
from shrinkwood.plot.variables import label_axis

_MOST_BANDS = 3
_NEARBY = 5  # cells along a number, among which one must hold a row


def is_map(table: pd.DataFrame) -> bool:
    """Unless it is a curve for each of a few values."""
    first, second = (table.index.unique(level) for level in (-2, -1))
    is_few = len(second) <= (len(PALETTE) if _is_factor(second) else 2)
    return _is_factor(first) or not is_few


def _is_factor(values: pd.Index) -> bool:
    return values.dtype.kind not in "fM"


def draw_pair(ax: Axes, table: pd.DataFrame) -> None:
    """`table` is from `GAM.shape`. Of several classes, it draws the one that moves most."""
    if table.index.nlevels == 3:
        squares = (table["effect"] ** 2 * table["share"]).groupby(level=0).sum()
        say_shown(ax, _("For the class {name}", name=literal(squares.idxmax(), 20)))
        table = pd.DataFrame(table.loc[squares.idxmax()])
    first, second = (table.index.unique(level) for level in (0, 1))
    grids = table[["effect", "low", "high", "share"]].to_numpy().T
    effect, low, high, share = grids.reshape(4, len(first), len(second))
    from scipy import ndimage  # slow to import, and most models have no pair

    reach = [
        _NEARBY if len(axis) > _NEARBY and not _is_factor(axis) else 1 for axis in (first, second)
    ]
    hidden = np.where(ndimage.maximum_filter(share, reach) > 0, 0.0, np.nan)
    x = label_axis(ax.xaxis, str(first.name), first, _is_factor(first))
    if is_map(table):
        y = label_axis(ax.yaxis, str(second.name), second, _is_factor(second))
        style = {"shading": "nearest", "cmap": "RdBu_r", "norm": CenteredNorm()}
        ax.figure.colorbar(ax.pcolormesh(x, y, (effect + hidden).T, **style), ax=ax)  # type: ignore[arg-type]
        return
    ax.axhline(0, color=GREY, linewidth=0.6)
    for k, level in enumerate(second):
        ax.plot(x, (effect + hidden)[:, k], color=colour(k), label=literal(level, 18))
        if len(second) <= _MOST_BANDS:
            ax.fill_between(x, (low + hidden)[:, k], high[:, k], color=colour(k), alpha=0.15, lw=0)
    title = literal(second.name, 18)
    ax.legend(title=title, frameon=False, fontsize="x-small", title_fontsize="x-small")
