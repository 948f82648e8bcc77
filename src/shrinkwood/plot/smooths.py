"""The figure of an additive model: each term's shape, with its band."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwood.design.frames.table import one_or_several
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.language import _, number
from shrinkwood.plot.canvas import (
    curve_panels,
    literal,
    say_first,
    say_shown,
)
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import GREY, INK, colour
from shrinkwood.plot.smooth_pairs import draw_pair, is_map
from shrinkwood.plot.variables import label_axis

if TYPE_CHECKING:
    from shrinkwood.additive.gam import GAM

_MOST_NAMED = 12
_TICKS = 41


def shapes(
    model: "GAM",
    terms: str | Sequence[str] | None = None,
    *,
    level: float = 0.95,
    most: int = 9,
    ax: Axes | None = None,
) -> Figure:
    """The effect of each term of a `GAM` with its pointwise band, all on one vertical scale.

    By default, the `most` curves and factors that matter most, then half as many pairs; name
    another interaction to see its slopes. The ticks under a curve are quantiles of the rows. A pair
    shows what it adds to its two terms, and is left blank where there are no rows.

    >>> import shrinkwood as sw
    >>> model = sw.GAM("wage ~ age + year + education").fit(sw.datasets.load("wage"))
    >>> figure = sw.plot.shapes(model)
    """
    require_figure(model, "shapes", _("a GAM"))
    check_integer("most", most)
    table = model.terms_
    table = table[table["kind"] != "constant"].sort_values("spread", ascending=False)
    is_pair = table["kind"] == "pair"
    is_slopes = table["kind"] == "columns"  # they are not on the scale of the effects
    ranked = table.index if is_slopes.all() else table.index[~(is_slopes | is_pair)]
    usual = [*ranked[:most], *table.index[is_pair][: (most + 1) // 2]]
    names = usual if terms is None else one_or_several(terms)
    tables = [model.shape(name, level=level) for name in names]
    if not tables:
        raise ShrinkwoodError("There is no shape to draw. Name a term that varies.")
    if len(tables) > 1 and ax is not None:
        raise ShrinkwoodError("Several terms take several panels. Name one, or leave ax out.")
    figure, axes = curve_panels(len(tables), ax, 2.5, sharey=False)
    per_class, scaled, keyed = model.protocol.family_object.per_class, [], []
    for term_ax, shape in zip(axes, tables, strict=True):
        is_single = shape.index.nlevels == 1 + per_class
        (_draw_term if is_single else draw_pair)(term_ax, shape)
        keyed += [term_ax] * (is_single and per_class)
        scaled += [term_ax] * (is_single or not is_map(shape))
    _share_scale(scaled)
    if len(tables) > 1:
        figure.supylabel(_effect_label(model), size="medium")
    elif scaled:
        axes[0].set_ylabel(_effect_label(model))
    else:
        axes[0].set_title(_effect_label(model), size="medium")
    if keyed:
        keys = keyed[0].get_legend_handles_labels()
        if ax is None:
            figure.legend(*keys, loc="outside upper center", ncols=4, frameon=False)
        else:
            ax.legend(*keys, frameon=False)
    if terms is None and len(table) > len(tables):
        say_first(figure, len(tables), len(table))
    return figure


def _share_scale(axes: list[Axes]) -> None:
    for ax in axes[1:]:
        ax.sharey(axes[0])
        spec = ax.get_subplotspec()
        ax.tick_params(labelleft=spec is None or spec.is_first_col())
        ax.autoscale(axis="y")


def _effect_label(model: "GAM") -> str:
    family, response = model.protocol.family_object, literal(model.design_.response_name, 25)
    if family.per_class:
        text = _("Effect on the log odds against {level}")
        return text.format(level=literal(model.baseline_class_, 20))
    if family.two_classes:
        response += f" = {literal(model.positive_class_, 20)}"
    if family.link.is_positive:
        return _("Effect on {response}, on the scale of the link").format(response=response)
    return _("Effect on {response}").format(response=response)


def _draw_term(ax: Axes, table: pd.DataFrame) -> None:
    classes = table.index.unique(0) if table.index.nlevels == 2 else []
    by_class = {name: table.loc[name] for name in classes} or {"": table}
    first = next(iter(by_class.values()))
    is_named = first.index.dtype.kind not in "fM"
    rows = _named_rows(ax, list(by_class.values())) if is_named else np.arange(len(first))
    x = label_axis(ax.xaxis, str(first.index.name), first.index[rows], is_named)
    ax.axhline(0, color=GREY, linewidth=0.6)
    for k, (name, shape) in enumerate(by_class.items()):
        effect, low, high = shape[["effect", "low", "high"]].to_numpy()[rows].T
        style: dict[str, Any] = {"color": colour(k), "label": literal(name, 25)}
        if is_named or len(x) == 2:
            shift = 0.5 * (x[-1] - x[0]) / len(x) * ((k + 0.5) / len(by_class) - 0.5)
            ax.errorbar(x + shift, effect, [effect - low, high - effect], fmt="o", ms=4, **style)
            ax.margins(x=0.5 / len(x))
        else:
            ax.fill_between(x, low, high, color=colour(k), alpha=0.2, linewidth=0)
            ax.plot(x, effect, **style)
    if not is_named and len(x) > 2:
        below = first["share"].cumsum().to_numpy()
        ticks = x[np.searchsorted(below, np.linspace(0, below[-1], _TICKS))]
        ax.vlines(ticks, 0, 0.03, color=INK, linewidth=0.6, transform=ax.get_xaxis_transform())


def _named_rows(ax: Axes, tables: list[pd.DataFrame]) -> np.ndarray:
    """All the levels or columns, or of many, the lowest and the highest."""
    count = len(tables[0])
    notes = [] if "share" in tables[0] else [_("The slope of each column")]
    rows = np.arange(count)
    if count > _MOST_NAMED:
        order = np.argsort(np.mean([table["effect"] for table in tables], axis=0))
        rows = np.concatenate([order[: _MOST_NAMED // 2], order[-_MOST_NAMED // 2 :]])
        notes.append(_("The lowest and highest of {count}", count=number(count)))
    say_shown(ax, *notes)
    return rows
