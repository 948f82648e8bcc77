"""Figures of trees, forests and causal forests."""

import re
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from shrinkwood.design.intake import as_table
from shrinkwood.design.table import Factor
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.language import _, deferred, number, percent
from shrinkwood.plot.canvas import BLUE, GREY, INK, ORANGE, PALE, colour, literal, log_x_axis, panel
from shrinkwood.trees.tree import probability_heading

_LINE_WIDTH = 22  # characters of a condition
_INCHES_PER_CHARACTER = 0.066
_LOSSES = {
    "training": deferred("Training rows"),
    "held_out": deferred("Held-out rows"),
    "out_of_bag": deferred("Out of bag"),
}


def tree(model: Any, *, max_leaves: int = 24, ax: Axes | None = None) -> Figure:
    """A tree from left to right: a condition on each branch, then a prediction and its rows.

    A tree with more than `max_leaves` leaves is drawn with its smallest branches folded.

    >>> import shrinkwood as sw
    >>> model = sw.TreeRegressor("log(Salary) ~ Years + Hits").fit(sw.datasets.load("hitters"))
    >>> figure = sw.plot.tree(model)
    """
    check_integer("max_leaves", max_leaves, 2)
    nodes = _result(model, "nodes", "a TreeRegressor or a TreeClassifier")()
    nodes = _laid_out(_folded(nodes, max_leaves))
    ends = nodes[nodes["end"]]
    labels = [_leaf_label(model, node) for _index, node in ends.iterrows()]
    right = nodes["x"].max() + _INCHES_PER_CHARACTER * (max(map(len, labels)) + 4)
    figure, ax = panel(ax, width=max(right + 0.3, 3), height=0.44 * len(ends) + 0.7)
    for node in nodes[1:].itertuples():
        x, y = nodes.loc[node.parent, ["x", "y"]]
        thickness = 0.7 + 3 * node.n / nodes["n"].iloc[0]
        ax.plot([x, x, node.x], [y, node.y, node.y], color="#B0B0B0", lw=thickness, zorder=1)
        ax.annotate(node.text, (x, node.y), (4, 3), textcoords="offset points", size=8, color=INK)
    for node, label, fill in zip(ends.itertuples(), labels, _fills(model, ends), strict=True):
        box = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": GREY, "linewidth": 0.5}
        ax.text(node.x, node.y, label, size=8, va="center", color=INK, bbox=box)
    ax.set(xlim=(-0.1, right), ylim=(len(ends) - 0.5, -0.9))
    ax.set_title(literal(model.design_.response_name), loc="left")
    ax.set_axis_off()
    return figure


def _result(model: Any, name: str, wanted: str) -> Any:
    if hasattr(model, "check_fitted"):
        model.check_fitted()
    if not hasattr(model, name):
        raise ShrinkwoodError(f"This figure needs {wanted}, not a {type(model).__name__}.")
    return getattr(model, name)


def _folded(nodes: pd.DataFrame, max_leaves: int) -> pd.DataFrame:
    """The nodes under the splits with the most rows, each with its `parent`; `end` marks tips."""
    ancestors: list[int] = []
    parents = []
    for position, depth in enumerate(nodes["depth"]):
        parents.append(ancestors[depth - 1] if depth else -1)
        ancestors[depth:] = [position]
    opened = nodes[~nodes["leaf"]].nlargest(max_leaves - 1, "n").index
    nodes = nodes.assign(parent=parents, end=~nodes.index.isin(opened))
    return nodes[nodes["parent"].isin([-1, *opened])]


def _laid_out(nodes: pd.DataFrame) -> pd.DataFrame:
    """Each branch is as long as its `text`, in inches; a split lies between its children."""
    nodes = nodes.assign(
        text=nodes["condition"].map(_wrapped), x=0.0, y=nodes["end"].cumsum() - 1.0
    )
    widths = nodes["text"].map(lambda text: max(map(len, text.split("\n"))))
    families = list(nodes[1:].groupby("parent").groups.items())
    for parent, children in families:
        length = _INCHES_PER_CHARACTER * widths[children].max() + 0.2
        nodes.loc[children, "x"] = nodes.loc[parent, "x"] + length
    for parent, children in reversed(families):
        nodes.loc[parent, "y"] = nodes.loc[children, "y"].mean()
    return nodes


def _wrapped(condition: str) -> str:
    """At most two lines; a long name stays whole, and a sign stays with its threshold."""
    condition = re.sub(r"^\((.*)\)$", r"\1", condition)
    condition = re.sub("([≤>]) ", "\\1\N{NO-BREAK SPACE}", condition)
    longest_word = max(map(len, condition.split(" ")))
    width = min(max(_LINE_WIDTH, len(condition) // 2 + 6, longest_word), 2 * _LINE_WIDTH)
    lines = textwrap.wrap(condition, width, max_lines=2, placeholder=" …")
    return "\n".join(literal(line, width) for line in lines)


def _leaf_label(model: Any, node: pd.Series) -> str:
    if hasattr(model, "classes_"):
        shown = getattr(model, "positive_class_", node["prediction"])
        chance = percent(node[probability_heading(shown)])
        prediction = f"{literal(node['prediction'], 24)} · P({literal(shown, 24)}) = {chance}"
    else:
        prediction = number(node["prediction"])
    return f"{prediction} · n = {number(node['n'])}{'' if node['leaf'] else ' …'}"


def _fills(model: Any, ends: pd.DataFrame) -> np.ndarray:
    """Darker for a higher prediction, or for a surer class."""
    if hasattr(model, "classes_"):
        hues = [colour(k) for k in pd.Index(model.classes_).get_indexer(ends["prediction"])]
        chance, highest = 1 / len(model.classes_), ends.filter(regex="^probability_").max(axis=1)
        if len(model.classes_) == 2:
            highest = np.maximum(highest, 1 - highest)
        strength = (np.asarray(highest) - chance) / (1 - chance)
    else:
        values = ends["prediction"].to_numpy()
        hues, strength = [BLUE] * len(ends), (values - values.min()) / (np.ptp(values) or 1)
    return 1 - (0.08 + 0.45 * strength[:, None]) * (1 - np.array([to_rgb(hue) for hue in hues]))


def pruning(model: Any, *, ax: Axes | None = None) -> Figure:
    """Training and cross-validated error against the size of the tree, with the size chosen.

    >>> import shrinkwood as sw
    >>> model = sw.TreeRegressor("log(Salary) ~ .").fit(sw.datasets.load("hitters"))
    >>> figure = sw.plot.pruning(model)
    """
    path = _result(model, "pruning_path_", "a TreeRegressor or a TreeClassifier")
    figure, ax = panel(ax)
    size, marker = path["n_leaves"], "o" if len(path) <= 40 else ""
    training = path["loss"] / model.nodes()["n"].iloc[0]
    ax.plot(size, training, color=GREY, marker=marker, ms=3, label=_("Training rows"))
    if path["cv_mean"].notna().any():
        mean, error = path["cv_mean"], path["cv_se"]
        ax.fill_between(size, mean - error, mean + error, color=BLUE, alpha=0.15, lw=0)
        label = _("Cross-validation, ± 1 standard error")
        ax.plot(size, mean, color=BLUE, marker=marker, ms=3, label=label)
    _mark_choice(ax, model.n_leaves_)
    _finish_curve(ax, _("Leaves"), _quadratic_loss_name(model))
    return figure


def tree_count(model: Any, *, ax: Axes | None = None) -> Figure:
    """The error of a forest or a booster against its number of trees.

    >>> import shrinkwood as sw
    >>> model = sw.ForestRegressor("log(Salary) ~ .").fit(sw.datasets.load("hitters"))
    >>> figure = sw.plot.tree_count(model)
    """
    curve = _result(model, "loss_curve_", "a forest or a booster").dropna(axis=1, how="all")
    curve, is_forest = curve[curve.index > 0], "out_of_bag" in curve
    figure, ax = panel(ax)
    for name, losses in curve.items():
        style: dict[str, Any] = {
            "color": GREY if name == "training" else BLUE,
            "marker": "o" * is_forest,
            "ms": 3,
        }
        ax.plot(curve.index, losses, label=_(_LOSSES[name]), **style)
    if hasattr(model, "n_trees_"):
        _mark_choice(ax, model.n_trees_)
    _finish_curve(ax, _("Trees"), _quadratic_loss_name(model) if is_forest else _("Mean loss"))
    return figure


def _quadratic_loss_name(model: Any) -> str:
    return _("Brier score") if hasattr(model, "classes_") else _("Mean squared error")


def _mark_choice(ax: Axes, count: int) -> None:
    ax.axvline(count, color=ORANGE, ls="--", lw=1.2, label=_("Chosen: {n}", n=number(count)))


def _finish_curve(ax: Axes, count: str, loss: str) -> None:
    log_x_axis(ax)
    ax.set(xlabel=count, ylabel=loss)
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize=9)


def effects(
    model: Any, data: Any = None, *, by: str | None = None, ax: Axes | None = None
) -> Figure:
    """A causal forest's effects with their 95% intervals, beside the average effect.

    The rows are those of `data`, or else the training rows, out of bag. They are ordered by effect,
    or by the column `by` of `data`.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> model = sw.CausalForest("arrest ~ age + prio", treatment="fin").fit(data)
    >>> figure = sw.plot.effects(model, data, by="age")
    """
    average = _result(model, "average_effect", "a CausalForest")()
    table = model.predict_interval(data)
    figure, ax = panel(ax)
    if by is None:
        table = table.sort_values("fit")
        position = np.linspace(0, 100, len(table))
        ax.set_xlabel(_("Rows, from the lowest effect to the highest (%)"))
    else:
        position = _positions(data, by, ax)
    shown = np.unique(np.linspace(0, len(table) - 1, 400).round().astype(int))
    table, position = table.iloc[shown], position[shown]
    ax.vlines(position, table["low"], table["high"], color=PALE, lw=1, label=_("95% interval"))
    ax.plot(position, table["fit"], "o", color=BLUE, ms=2.5, label=_("Effect on a row"))
    ax.axhspan(average["conf_low"], average["conf_high"], color=ORANGE, alpha=0.2, lw=0, zorder=2)
    ax.axhline(average["estimate"], color=ORANGE, label=_("Average effect"))
    ax.axhline(0, color=INK, lw=0.7)
    ax.set_ylabel(literal(model._effect_name(), 90), wrap=True)
    ax.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def _positions(data: Any, by: str, ax: Axes) -> np.ndarray:
    """A column along the horizontal axis; the rows of a level are spread side by side."""
    if data is None:
        raise ShrinkwoodError(f"by={by!r} needs the rows: call effects(model, data, by={by!r}).")
    values = as_table(data).values(by)
    ax.set_xlabel(literal(by))
    if not isinstance(values, Factor):
        return values
    ax.set_xticks(range(len(values.levels)), [literal(level, 16) for level in values.levels])
    spread = np.linspace(-0.35, 0.35, len(values.codes))
    return np.where(values.codes < 0, np.nan, values.codes + spread)
