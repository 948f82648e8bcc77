"""A single tree, drawn."""

import re
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from shrinkwood.errors import check_integer
from shrinkwood.language import _, current, number, percent
from shrinkwood.plot.canvas import (
    literal,
    panel,
)
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import (
    BLUE,
    GREY,
    INK,
    colour,
)
from shrinkwood.trees.tree import probability_heading

if TYPE_CHECKING:
    from shrinkwood.trees.tree import TreeClassifier, TreeRegressor

_LINE_WIDTH = 22  # characters of a condition
_INCHES_PER_CHARACTER = 0.066


def tree(
    model: "TreeRegressor | TreeClassifier", *, max_leaves: int = 24, ax: Axes | None = None
) -> Figure:
    """A tree from left to right: a condition on each branch, and each node's prediction and rows.

    A tree with more than `max_leaves` leaves is drawn with its smallest branches folded.

    >>> import shrinkwood as sw
    >>> model = sw.TreeRegressor("log(Salary) ~ Years + Hits").fit(sw.datasets.load("hitters"))
    >>> figure = sw.plot.tree(model)
    """
    check_integer("max_leaves", max_leaves, 2)
    require_figure(model, "tree", _("a TreeRegressor or a TreeClassifier"))
    nodes = _folded(model.nodes(current()), max_leaves)
    notes = ["" if node["end"] else _inner_label(model, node) for _index, node in nodes.iterrows()]
    nodes = _laid_out(nodes.assign(note=notes))
    ends = nodes[nodes["end"]]
    labels = [_leaf_label(model, node) for _index, node in ends.iterrows()]
    right = nodes["x"].max() + _INCHES_PER_CHARACTER * (max(map(len, labels)) + 4)
    figure, ax = panel(ax, width=max(right + 0.3, 3), height=0.44 * len(ends) + 0.7)
    for node in nodes.itertuples():
        x, y = nodes.loc[node.parent, ["x", "y"]] if node.parent >= 0 else (0, node.y)
        thickness = 0.7 + 3 * node.n / nodes["n"].iloc[0]
        ax.plot([x, x, node.x], [y, node.y, node.y], color="#B0B0B0", lw=thickness, zorder=1)
        beside: dict[str, Any] = {"xy": (x, node.y), "textcoords": "offset points"}
        if node.text:
            ax.annotate(node.text, xytext=(4, 3), size=8, color=INK, **beside)
        if node.note:
            ax.annotate(node.note, xytext=(4, -4), size=7.5, va="top", color=GREY, **beside)
    for node, label, fill in zip(ends.itertuples(), labels, _fills(model, ends), strict=True):
        box = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": GREY, "linewidth": 0.5}
        ax.text(node.x, node.y, label, size=8, va="center", color=INK, bbox=box)
    ax.set(xlim=(-0.1, right), ylim=(len(ends) - 0.5, -0.9))
    ax.set_title(literal(model.design_.response_name), loc="left")
    ax.set_axis_off()
    return figure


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
    """A branch is as long as its `text` and `note`, in inches; a split is between its children."""
    nodes = nodes.assign(
        text=nodes["condition"].map(_wrapped), x=0.0, y=nodes["end"].cumsum() - 1.0
    )
    widths = (nodes["text"] + "\n" + nodes["note"]).map(
        lambda text: max(map(len, text.split("\n")))
    )
    nodes.loc[0, "x"] = _INCHES_PER_CHARACTER * widths[0] + 0.15
    siblings = list(nodes[1:].groupby("parent").groups.items())
    for parent, children in siblings:
        length = _INCHES_PER_CHARACTER * widths[children].max() + 0.2
        nodes.loc[children, "x"] = nodes.loc[parent, "x"] + length
    for parent, children in reversed(siblings):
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


def _inner_label(model: "TreeRegressor | TreeClassifier", node: pd.Series) -> str:
    """The mean, or the commonest class and its share, with the rows."""
    rows, prediction = f"n = {number(node['n'])}", node["prediction"]
    if not model.protocol.is_classifier():
        return f"{number(prediction)} · {rows}"
    heading = probability_heading(prediction)
    share = (
        node[heading] if heading in node else 1 - node[probability_heading(model.positive_class_)]
    )
    return f"{literal(prediction, 18)}\n{percent(share)} · {rows}"


def _leaf_label(model: "TreeRegressor | TreeClassifier", node: pd.Series) -> str:
    if model.protocol.is_classifier():
        shown = model.positive_class_ if len(model.classes_) == 2 else node["prediction"]
        chance = percent(node[probability_heading(shown)])
        prediction = f"{literal(node['prediction'], 24)} · P({literal(shown, 24)}) = {chance}"
    else:
        prediction = number(node["prediction"])
    return f"{prediction} · n = {number(node['n'])}{'' if node['leaf'] else ' …'}"


def _fills(model: "TreeRegressor | TreeClassifier", ends: pd.DataFrame) -> np.ndarray:
    """Darker for a higher prediction, or for a surer class."""
    if model.protocol.is_classifier():
        hues = [colour(k) for k in pd.Index(model.classes_).get_indexer(ends["prediction"])]
        chance, highest = 1 / len(model.classes_), ends.filter(regex="^probability_").max(axis=1)
        if len(model.classes_) == 2:
            highest = np.maximum(highest, 1 - highest)
        strength = (np.asarray(highest) - chance) / (1 - chance)
    else:
        values = ends["prediction"].to_numpy()
        hues, strength = [BLUE] * len(ends), (values - values.min()) / (np.ptp(values) or 1)
    return 1 - (0.08 + 0.45 * strength[:, None]) * (1 - np.array([to_rgb(hue) for hue in hues]))
