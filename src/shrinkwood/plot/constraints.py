"""The geometry of a penalty: the disc and the diamond."""

from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwood.interpretation.constraint import constraint_of
from shrinkwood.language import _, number
from shrinkwood.plot.canvas import legend_below, literal, panel, say_shown
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import BLUE, GREY, INK, RED

if TYPE_CHECKING:
    from shrinkwood.penalized.base import Penalized


def constraint(model: "Penalized", data: Any, y: Any = None, *, ax: Axes | None = None) -> Figure:
    """Ridge's disc or the lasso's diamond over the contours of RSS, for a fit of two columns.

    The region holds the coefficients whose penalty is at most the solution's. The solution is where
    a contour first touches it, and at a corner one coefficient is exactly 0.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.constraint(sw.Lasso("lpsa ~ lcavol + lweight", lam=0.4).fit(data), data)
    """
    require_figure(model, "path", _("a Lasso, an ElasticNet or a Ridge"), "constraint")
    plane = constraint_of(model, data, y)
    figure, ax = panel(ax, width=5.2, height=5.2)
    ax.axhline(0, color=GREY, lw=0.7)
    ax.axvline(0, color=GREY, lw=0.7)
    ax.fill(*plane.border.T, fc=(BLUE, 0.25), ec=BLUE, label=_("Penalty within the budget"))
    ax.plot(*plane.contour(1).T, color=RED, lw=1.6, label=_("Contours of RSS"))
    for reach in (1 / 3, 2 / 3, 4 / 3):
        ax.plot(*plane.contour(reach).T, color=RED, lw=0.8, alpha=0.5)
    ax.plot(*plane.least_squares, "+", color=INK, ms=9, mew=1.5, label=_("Least squares"))
    ax.plot(
        *plane.solution, "o", color=INK, label=_("Solution: lam = {lam}", lam=number(model.lam_))
    )
    ax.set_aspect("equal", adjustable="datalim")
    for axis, name in zip((ax.xaxis, ax.yaxis), model.design_.names, strict=True):
        axis.set_label_text(_("Coefficient of {name}", name=literal(name)))
    say_shown(ax, _("Coefficient per standard deviation") if plane.is_standardized else "")
    legend_below(ax)
    return figure
