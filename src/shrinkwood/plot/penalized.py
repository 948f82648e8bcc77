"""Figures of penalised fits: coefficient paths, the cross-validation curve, selection rates."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.language import _, localised, number, percent
from shrinkwood.plot.canvas import (
    literal,
    name_bars,
    panel,
    spaced,
    write_ticks,
)
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    colour,
)

if TYPE_CHECKING:
    from shrinkwood.penalized.base import Penalized

_MOST_LINES = 500
_LABEL_GAP = 0.052  # of the axes' height


def _path_table(model: "Penalized", figure: str) -> pd.DataFrame:
    require_figure(model, figure, _("a Lasso, an ElasticNet or a Ridge"))
    if len(model.path_) < 2:
        raise ShrinkwoodError("The model was fitted at one penalty. Use lam=None, or a grid.")
    return model.path_


def _penalty_axis(ax: Axes, values: np.ndarray) -> None:
    """Logarithmic, from the simplest model on the left."""
    if (values > 0).all():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=values[values > 0].min())
    _plain_ticks(ax.xaxis)
    ax.xaxis.minorticks_off()
    ax.xaxis.set_inverted(True)
    ax.set_xlabel(_("Penalty (lam), from strong to weak"))


def _short(value: float) -> str:
    return localised(f"{value:,.6g}")


def _plain_ticks(axis: Any) -> None:
    write_ticks(axis, _short)


def path(
    model: "Penalized",
    against: str = "lam",
    *,
    n_labels: int = 10,
    standardized: bool = True,
    ax: Axes | None = None,
) -> Figure:
    """Each coefficient along the path, against "lam", "df" or "norm", with the choice marked.

    The `n_labels` terms that are largest in the chosen fit are named. Slopes are per standard
    deviation, so that they can be compared, unless `standardized` is false.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.path(sw.Lasso("lpsa ~ .").fit(sw.datasets.load("prostate")), "norm")
    """
    check_choice("against", against, ("lam", "df", "norm"))
    check_integer("n_labels", n_labels, 0)
    table = _path_table(model, "path")
    x = (table.index if against == "lam" else table[against]).to_numpy()
    if np.isnan(x).any():
        raise ShrinkwoodError("This model's df is not known. Plot against 'lam' or 'norm'.")
    coefs = model.coef_path(standardized=standardized)
    coefs = coefs.loc[:, coefs.columns.get_level_values("term") != "Intercept"]
    n_unused, coefs = int((~coefs.any()).sum()), coefs.loc[:, coefs.any()]
    values, chosen = coefs.to_numpy(), table.index.get_loc(model.lam_)
    order = np.lexsort((-np.abs(values).max(axis=0), -np.abs(values[chosen])))
    named, others = order[:n_labels], order[n_labels:_MOST_LINES]

    figure, ax = panel(ax, height=4.4)
    ax.axhline(0, color=GREY, linewidth=0.6)
    faint = [np.column_stack([x, values[:, j]]) for j in others]
    ax.add_collection(LineCollection(faint, colors="#C4C4C4", linewidths=0.7))
    for rank, j in enumerate(named):
        style = "-" if rank < 6 else (0, (4, 1.2))
        ax.plot(x, values[:, j], color=colour(rank), linewidth=1.6, linestyle=style)
    ax.axvline(x[chosen], color=INK, linewidth=0.9, linestyle=":")
    ax.annotate(
        _("chosen: lam = {lam}", lam=number(model.lam_)),
        (x[chosen], 1),
        (0, 3),
        xycoords=ax.get_xaxis_transform(),
        textcoords="offset points",
        ha="center",
        fontsize="small",
    )
    ax.margins(x=0.01)
    if against == "lam":
        _penalty_axis(ax, x)
    else:
        _plain_ticks(ax.xaxis)
        ax.set_xlabel(_("Degrees of freedom") if against == "df" else _("Norm of the coefficients"))
    ax.autoscale_view()
    _plain_ticks(ax.yaxis)
    unit = _("Coefficient per standard deviation") if standardized else _("Coefficient")
    ax.set_ylabel(_towards(unit, coefs))
    label = ax.get_xlabel()
    if len(named) + len(others) < len(order):
        label += "\n" + _(
            "Only the {shown} largest of {count} coefficients are drawn.",
            shown=number(len(named) + len(others)),
            count=number(len(order)),
        )
    if n_unused:
        label += "\n" + _(
            "Coefficients that stay at 0 are not drawn ({count}).", count=number(n_unused)
        )
    ax.set_xlabel(label)
    names = [n if isinstance(n, str) else f"{n[1]} ({n[0]})" for n in coefs.columns[named]]
    _name_line_ends(ax, names, values[-1, named])
    return figure


def _towards(label: str, table: pd.DataFrame) -> str:
    """`label`, with the class that a positive coefficient favours if the table names one."""
    if "positive_class" not in table.attrs:
        return label
    positive = literal(table.attrs["positive_class"], 24)
    return label + "\n" + _("Positive coefficients point to {label}.", label=positive)


def _name_line_ends(ax: Axes, names: list[str], ends: np.ndarray) -> None:
    """Labels in the right margin, pushed apart just enough not to overlap."""
    if not names:
        return
    low, high = ax.get_ylim()
    heights, order = (ends - low) / (high - low), np.argsort(ends)
    gap = min(_LABEL_GAP, 1 / len(names))
    steps = gap * np.arange(len(names))
    places = np.clip(spaced(heights[order], gap) - steps, 0, 1 - steps[-1]) + steps
    for rank, place in zip(order, places, strict=True):
        line = {"arrowstyle": "-", "color": colour(rank), "relpos": (0, 0.5), "shrinkB": 0}
        ax.annotate(
            literal(names[rank], 36),
            (1, heights[rank]),
            (1.05, place),
            xycoords="axes fraction",
            va="center",
            fontsize="small",
            color=INK,
            arrowprops=line,
            annotation_clip=False,
        )


def cv_curve(model: "Penalized", *, ax: Axes | None = None) -> Figure:
    """The cross-validated loss of each penalty with its standard error, and both choices.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.cv_curve(sw.Lasso("lpsa ~ .").fit(sw.datasets.load("prostate")))
    """
    table = _path_table(model, "cv_curve")
    x, mean = table.index.to_numpy(), table["cv_mean"].to_numpy()
    figure, ax = panel(ax)
    ax.errorbar(x, mean, table["cv_se"], fmt="o", ms=2.8, color=BLUE, ecolor="#BCD3E3", lw=1.1)
    _plain_ticks(ax.yaxis)
    ax.set_ylabel(_loss_name(model))
    _penalty_axis(ax, x)
    assert model.lam_min_ is not None and model.lam_1se_ is not None  # the table has a curve
    _mark(ax, model.lam_min_, _("best: lam = {lam}", lam=number(model.lam_min_)), INK, ":")
    within = _("within one standard error: lam = {lam}", lam=number(model.lam_1se_))
    _mark(ax, model.lam_1se_, within, ORANGE, "--")
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.14 * (high - low))  # room for the legend
    ax.legend(loc="upper right", fontsize="small", frameon=False)
    _size_axis(ax, table["df"].dropna())
    return figure


def _mark(ax: Axes, value: float, label: str, color: str, style: str) -> None:
    ax.axvline(value, ymax=0.84, color=color, linestyle=style, linewidth=1.1, label=label)


def _size_axis(ax: Axes, df: pd.Series) -> None:
    if df.empty:
        return
    scale = ax.xaxis.get_transform()
    places = scale.transform(df.index.to_numpy(float))
    # The penalties nearest to evenly spaced places, so that no label crowds the next.
    slots = np.linspace(places.min(), places.max(), 9)
    gaps = np.abs(places[:, None] - slots)
    shown = df.iloc[np.unique(gaps.argmin(axis=0)[gaps.min(axis=0) <= np.ptp(places) / 32])]
    top = ax.twiny()  # a secondary axis would not follow a scale that holds zero
    top.set_xscale("function", functions=(scale.transform, scale.inverted().transform))
    top.set_xticks(shown.index, [_short(round(value, 1)) for value in shown], fontsize="small")
    top.set_xlim(ax.get_xlim())
    top.spines["top"].set_visible(True)
    top.minorticks_off()
    top.set_xlabel(_("Degrees of freedom"), fontsize="small")


def _loss_name(model: "Penalized") -> str:
    names = {"auc": _("Held-out AUC"), "error": _("Held-out error rate")}
    loss = names.get(model.scoring) or _(
        "Held-out {loss}", loss=_(model.protocol.family_object.deviance_name)
    )
    return loss[0].upper() + loss[1:]  # in French, the name comes first


def stability(table: pd.DataFrame, *, n_terms: int = 25, ax: Axes | None = None) -> Figure:
    """The most often selected terms of a `stability` table, by the sign of their coefficient.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.stability(sw.stability(sw.Lasso("lpsa ~ ."), data, n_resamples=10))
    """
    check_integer("n_terms", n_terms)
    if not isinstance(table, pd.DataFrame) or not {"frequency", "positive"} <= set(table):
        raise ShrinkwoodError("plot.stability needs the table that stability(model, data) returns.")
    shown = table.head(n_terms)
    places = np.arange(len(shown))
    figure, ax = panel(ax, height=1.3 + 0.24 * max(len(shown), 4))
    ax.barh(places, shown["frequency"], 0.7, color=GREY)
    ax.barh(places, shown["positive"], 0.7, color=BLUE, label=_("positive"))
    ax.barh(places, shown["negative"], 0.7, shown["positive"], color=ORANGE, label=_("negative"))
    marked = places[shown["selected"].to_numpy()]
    ax.plot(
        np.full(len(marked), 1.03), marked, "o", ms=4, color=INK, label=_("selected on all rows")
    )
    name_bars(ax, map(literal, shown.index))
    ax.set_xlim(0, 1.06)
    write_ticks(ax.xaxis, percent)
    ax.grid(axis="x", color=PALE)
    label = _towards(_("Share of resamples in which the term is selected"), table)
    if len(shown) < len(table):
        label += "\n" + _(
            "Only the {shown} most often selected of {count} terms are drawn.",
            shown=number(len(shown)),
            count=number(len(table)),
        )
    ax.set_xlabel(label)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize="small")
    return figure


def selected_sizes(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """The histogram of how many terms the resamples of a `stability` table selected.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.selected_sizes(sw.stability(sw.Lasso("lpsa ~ ."), data, n_resamples=10))
    """
    if not isinstance(table, pd.DataFrame) or "sizes" not in table.attrs:
        raise ShrinkwoodError(
            "plot.selected_sizes needs the table that stability(model, data) returns."
        )
    sizes, counts = np.unique(table.attrs["sizes"], return_counts=True)
    figure, ax = panel(ax, height=3.2)
    ax.bar(sizes, counts / counts.sum(), 0.85, color=BLUE)
    ax.axvline(table["selected"].sum(), color=INK, label=_("selected on all rows"))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    write_ticks(ax.yaxis, percent)
    ax.set(xlabel=_("Number of terms selected"), ylabel=_("Share of resamples"))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False, fontsize="small")
    return figure
