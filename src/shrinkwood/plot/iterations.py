"""k-means, step by step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.language import _, number
from shrinkwood.plot.canvas import literal, panel_grid, rows_shown
from shrinkwood.plot.colours import GREY, INK, MARKERS, PALETTE, colour
from shrinkwood.plot.points import point_size, rows_to_draw
from shrinkwood.unsupervised.kmeans import KMeans

_MOST_STEPS = 9


def steps(model: KMeans, data: Any, *, variables: Sequence[str] | None = None) -> Figure:
    """Each iteration of a `KMeans` that was given `init`: the centres, their moves and their rows.

    The axes are two `variables`, by default the first two. Past nine, the first eight iterations
    and the last are drawn.

    >>> import shrinkwood as sw
    >>> points = {"x": [1, 2, 4, 5], "y": [1, 1, 3, 4]}
    >>> figure = sw.plot.steps(sw.KMeans("~ .", init=[[1, 1], [2, 1]]).fit(points), points)
    """
    if not isinstance(model, KMeans) or model.init is None:
        raise ShrinkwoodError("plot.steps needs a KMeans that was given its first centres as init.")
    sample, names = model.protocol.read_new(data), model.design_.names
    shown_names = names[:2] if variables is None else list(variables)
    if variables is not None and len(shown_names) != 2:
        raise ShrinkwoodError("variables={variables!r} must name two columns.", variables=variables)
    for name in shown_names:
        check_choice("variables", name, names)
    if not sample.n:
        raise ShrinkwoodError("plot.steps needs at least one complete row.")
    columns, history = [names.index(name) for name in shown_names], model.history_
    drawn = sample.take(rows_to_draw(sample.n))
    flat = [(0, 0), (0, 2 - len(columns))]  # one column is drawn along a line
    points = np.pad(drawn.dense()[:, columns], flat)
    last = history.index[-1][0]
    iterations = sorted({*range(min(last, _MOST_STEPS - 1)), last})

    def centres(iteration: int) -> np.ndarray:
        return np.pad(history.loc[iteration].to_numpy()[:, columns], flat)

    count = len(iterations)
    width = 0.8 + 2.6 * (2 if count == 4 else min(count, 3))
    figure, axes = panel_grid(count, max(width, 4.5), 0.7, 2.5, sharex=True, sharey=True)
    for ax, iteration in zip(axes, iterations, strict=True):
        labels = model.protocol.labels_at(iteration, drawn)
        for k, (old, new) in enumerate(
            zip(centres(max(iteration - 1, 0)), centres(iteration), strict=True)
        ):
            marker = MARKERS[k // len(PALETTE) % len(MARKERS)]
            x, y = points[labels == k].T
            ax.scatter(
                x, y, 1.5 * point_size(drawn.n), color=colour(k), marker=marker, lw=0, alpha=0.7
            )
            ax.plot(*zip(old, new, strict=True), color=INK, lw=1, marker=".", ms=4)
            ax.plot(*new, "X", mfc=colour(k), mec=INK, ms=11, zorder=4)
        title = _("Iteration {count}", count=iteration) if iteration else _("Start")
        inertia = _("inertia {value}", value=number(history.loc[iteration].iloc[0, -1]))
        ax.set_title(f"{title} · {inertia}", loc="left", size=10)
        ax.margins(0.1)
        ax.tick_params(labelbottom=True)
    figure.supxlabel(literal(shown_names[0]), size=10)
    if len(columns) == 2:
        figure.supylabel(literal(shown_names[1]), size=10)
    else:
        axes[0].set_yticks([])
    notes = [
        _("A cross is a centre, and a line its last move"),
        _("The other columns also count in the distances") * (len(names) > 2),
        rows_shown(drawn.n, sample.n),
    ]
    figure.suptitle("\n".join(filter(None, notes)), x=0.01, ha="left", size="small", color=GREY)
    return figure
