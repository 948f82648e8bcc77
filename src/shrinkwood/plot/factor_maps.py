"""Numbers, levels and rows on the plane of two principal components."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from shrinkwood.design.frames.table import Table, as_table
from shrinkwood.design.groups import By, by_title, factor_of
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.language import _, number
from shrinkwood.plot.canvas import legend_below, literal, panel, rows_shown, say_shown
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import BLUE, GREY, INK, MARKERS, PALE, PALETTE, RED, colour
from shrinkwood.plot.components import component_names, name_components, scatter_piles
from shrinkwood.plot.labels import name_points
from shrinkwood.plot.points import point_size, rows_to_draw
from shrinkwood.plot.variables import words_by_column

if TYPE_CHECKING:
    from shrinkwood.unsupervised.pca import PCA

_MOST_COLOURS = 12


def circle(
    model: "PCA",
    *,
    components: tuple[int, int] = (1, 2),
    max_arrows: int = 25,
    ax: Axes | None = None,
) -> Figure:
    """The correlation circle: each number's correlations with two components, as an arrow.

    The plane shows a number well if its arrow nears the circle. Supplementary ones are dashed.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.circle(sw.PCA(supplementary="lpsa").fit(sw.datasets.load("prostate")))
    """
    require_figure(model, "circle", _("a PCA"))
    check_integer("max_arrows", max_arrows)
    names, about = component_names(model, components), model.variables_
    table = model.correlations()[names].assign(is_extra=about["supplementary"].to_numpy())
    table = table[about["share"].isna().to_numpy()].dropna()
    if table.empty:
        raise ShrinkwoodError("This PCA has no number to draw. For its factors, use plot.levels.")
    shown = _largest(table, np.hypot(*table[names].to_numpy().T), max_arrows)
    figure, ax = _plane(model, components, ax)
    ax.add_patch(Circle((0, 0), 1, fill=False, color=GREY, lw=0.8))
    colours = [RED if is_supplementary else BLUE for is_supplementary in shown["is_extra"]]
    for tip, arrow_colour in zip(shown[names].to_numpy(), colours, strict=True):
        line = {"color": arrow_colour, "lw": 1.1, "linestyle": "--" if arrow_colour == RED else "-"}
        arrow = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 0} | line
        ax.annotate("", tuple(tip), (0, 0), arrowprops=arrow)
    if RED in colours:
        ax.plot([], [], "--", color=RED, label=_("Supplementary"))
    ax.update_datalim([(-1.3, -1.05), (1.3, 1.05)])
    words = words_by_column(model)
    labels = [literal(words.get(name, name), 24) for name in shown.index]
    note = _("Shown: the {shown} longest arrows of {total}", **_counts(shown, table))
    inks = [RED if arrow_colour == RED else INK for arrow_colour in colours]
    _finish(
        ax, shown[names].to_numpy(), labels, inks, note * (len(shown) < len(table)), arrows=True
    )
    return figure


def levels(
    model: "PCA",
    *,
    components: tuple[int, int] = (1, 2),
    max_levels: int = 40,
    ax: Axes | None = None,
) -> Figure:
    """The levels of the factors on two components. Levels that lie close go with like rows.

    >>> import shrinkwood as sw
    >>> pca = sw.PCA("~ League + Division + NewLeague").fit(sw.datasets.load("hitters"))
    >>> figure = sw.plot.levels(pca)
    """
    require_figure(model, "levels", _("a PCA"))
    check_integer("max_levels", max_levels)
    names, about = component_names(model, components), model.variables_.dropna(subset="share")
    table = model.level_scores()[names]
    table = table.assign(term=about["term"].to_numpy(), is_extra=about["supplementary"].to_numpy())
    table = table.assign(share=about["share"].to_numpy()).dropna()
    if table.empty:
        raise ShrinkwoodError("This PCA has no factor to draw. For its numbers, use plot.circle.")
    shown = _largest(table, table["share"] * (table[names] ** 2).sum(axis=1), max_levels)
    figure, ax = _plane(model, components, ax)
    level_names = [
        name.removeprefix(f"{term}[").removesuffix("]") for name, term in shown["term"].items()
    ]
    terms = [term for term in table["term"].unique() if term in shown["term"].to_numpy()]
    # A key can name a few factors. Levels such as "yes" or "2" still need their own factor's name.
    has_key = len(terms) <= len(PALETTE)
    for index, term in enumerate(terms):
        term_levels = shown[shown["term"] == term]
        is_supplementary = term_levels["is_extra"].iloc[0]
        key = (
            _("{name} (supplementary)", name=literal(term, 24))
            if is_supplementary
            else literal(term, 24)
        )
        ax.scatter(
            term_levels[names[0]],
            term_levels[names[1]],
            30,
            marker=MARKERS[index % len(MARKERS)],
            facecolors="white" if is_supplementary else colour(index),
            edgecolors=colour(index),
            label=key if has_key else None,
        )
    pairs = list(zip(shown["term"], level_names, strict=True))
    unclear = {
        term
        for term, level in pairs
        if not has_key or level_names.count(level) > 1 or len(level) < 4 or not level[0].isalpha()
    }
    labels = [
        f"{literal(term, 18)} = {literal(level, 18)}"
        if term in unclear and ":" not in term
        else literal(level, 24)
        for term, level in pairs
    ]
    if not has_key and shown["is_extra"].any():
        ax.scatter([], [], 30, facecolors="white", edgecolors=GREY, label=_("Supplementary"))
    note = _("Shown: the {shown} levels of {total} that weigh most here", **_counts(shown, table))
    points = shown[names].to_numpy()
    _finish(ax, points, labels, [INK] * len(labels), note * (len(shown) < len(table)))
    return figure


def rows(
    model: "PCA",
    data: Any,
    *,
    by: By | None = None,
    supplementary: Any = None,
    components: tuple[int, int] = (1, 2),
    max_names: int = 60,
    ax: Axes | None = None,
) -> Figure:
    """The rows of `data` on two components, named by its index if there are at most `max_names`.

    `by` names one or more columns that colour them. `supplementary` is a table of other rows.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.rows(sw.PCA("~ .").fit(data), data, by="svi")
    """
    require_figure(model, "rows", _("a PCA"))
    check_integer("max_names", max_names, 0)
    names = component_names(model, components)
    scores = model.scores(data)[names]
    complete = np.flatnonzero(scores[names[0]].notna())
    if not len(complete):
        raise ShrinkwoodError("A map of the rows needs at least one complete row.")
    drawn = complete[rows_to_draw(len(complete))]
    shown, size = scores.iloc[drawn], point_size(len(drawn))
    groups = None if by is None else factor_of(Table(as_table(data).frame.iloc[drawn]), by)
    if groups is not None and len(groups.levels) > _MOST_COLOURS:
        raise ShrinkwoodError(
            "by={by!r} has {count:,} values, and colours can tell {most_colours} apart. Merge its"
            " levels, or cut it into classes.",
            by=by,
            count=len(groups.levels),
            most_colours=_MOST_COLOURS,
        )
    extra = shown[:0] if supplementary is None else model.scores(supplementary)[names].dropna()
    figure, ax = _plane(model, components, ax)
    style: dict[str, Any] = {"alpha": 0.8 if len(drawn) < 500 else 0.45, "lw": 0}
    codes = np.full(len(shown), -1) if groups is None else groups.codes
    plain = shown[codes < 0]
    scatter_piles(ax, plain.to_numpy(), size, color=BLUE if groups is None else GREY, **style)
    for code, level in enumerate(groups.levels if groups else ()):
        style |= {"color": colour(code), "marker": MARKERS[code // len(PALETTE)]}
        key = f"{literal(by_title(by or ''), 18)} = {literal(level, 18)}"
        scatter_piles(ax, shown[codes == code].to_numpy(), size, **style)
        ax.scatter([], [], 28, label=key, **style)
    if len(extra):
        ring: dict[str, Any] = {"marker": "D", "facecolors": "none", "edgecolors": RED}
        ax.scatter(extra[names[0]], extra[names[1]], 28, label=_("Supplementary"), **ring)
    named = [part if len(part) <= max_names else part[:0] for part in (extra, shown)]
    inks = [RED] * len(named[0]) + [INK] * len(named[1])
    labels = [literal(name, 20) for part in named for name in part.index]
    _finish(ax, np.vstack(named), labels, inks, rows_shown(len(drawn), len(complete)))
    return figure


def _largest(table: pd.DataFrame, sizes: Any, count: int) -> pd.DataFrame:
    """The largest entries. Supplementary ones come first, but leave half the room to the others."""
    ranked = table.iloc[np.argsort(-np.asarray(sizes), kind="stable")]
    extra, active = ranked[ranked["is_extra"]], ranked[~ranked["is_extra"]]
    extra = extra[: max(count // 2, count - len(active))]
    return pd.concat([extra, active[: count - len(extra)]])


def _counts(shown: pd.DataFrame, table: pd.DataFrame) -> dict[str, str]:
    return {"shown": number(len(shown)), "total": number(len(table))}


def _plane(model: "PCA", components: tuple[int, int], ax: Axes | None) -> tuple[Figure, Axes]:
    """Axes on one scale, so that angles and distances can be read."""
    figure, ax = panel(ax, width=7.0, height=5.6)
    for line in (ax.axhline, ax.axvline):
        line(0, color=PALE, linewidth=0.8, zorder=0)
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.1)
    name_components(ax, components, model.variance_["share"].iloc[[k - 1 for k in components]])
    return figure, ax


def _finish(
    ax: Axes,
    points: np.ndarray,
    labels: list[str],
    inks: list[str],
    note: str,
    *,
    arrows: bool = False,
) -> None:
    legend_below(ax)
    ax.autoscale_view()
    say_shown(ax, note)
    if labels and (count := len(labels) - name_points(ax, points, labels, inks, arrows)):
        # Inside the axes: a new line above them would move the points under their names.
        text = _("Names left out for lack of room: {count}", count=count)
        ax.text(1, 0, text, size=8, color=GREY, ha="right", va="bottom", transform=ax.transAxes)
