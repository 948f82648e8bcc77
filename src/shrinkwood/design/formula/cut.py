"""`cut`: numbers to the intervals that hold them, under R's labels."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.formula.expressions import Expression
from shrinkwood.design.formula.settings import as_tuple
from shrinkwood.design.frames.table import label
from shrinkwood.errors import ShrinkwoodError


def lacks_breaks(node: Expression) -> bool:
    """Whether this is a `cut` that only gives its number of intervals."""
    return node.operation == "cut" and len(as_tuple(dict(node.settings)["breaks"])) == 1


def with_breaks(node: Expression, x: np.ndarray) -> Expression:
    """With intervals of equal width over `x`; as in R, the ends move out by a thousandth."""
    settings = dict(node.settings)
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    if not low < high:
        raise ShrinkwoodError("{name} needs a column that varies.", name=node.name)
    breaks = np.linspace(low, high, as_tuple(settings["breaks"])[0] + 1)
    breaks[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    return node._replace(settings=tuple((settings | {"breaks": tuple(breaks.tolist())}).items()))


def cut(node: Expression, x: np.ndarray) -> pd.Series:
    """A value beyond the breaks is missing."""
    if lacks_breaks(node):
        raise ShrinkwoodError(
            "Here, {name} needs its breaks: cut(x, c(0, 18, 65, Inf)).", name=node.name
        )
    settings = dict(node.settings)
    breaks, is_right = np.sort(settings["breaks"]), settings.get("right", True)
    codes = np.searchsorted(breaks, x, "left" if is_right else "right") - 1
    codes[codes == len(breaks) - 1] = -1
    if settings.get("include.lowest"):
        codes[x == breaks[0 if is_right else -1]] = 0 if is_right else len(breaks) - 2
    labels = [*map(label, as_tuple(settings.get("labels", ())))] or _labels(breaks, settings)
    return pd.Series(pd.Categorical.from_codes(codes, labels, ordered=True))


def period_labels(period: Expression) -> list[str]:
    """Of the spans of follow-up between the cuts of a `tt`."""
    return [f"({a},{b}]" for a, b in pairwise(["0", *map(label, period.value), "Inf"])]


def _labels(breaks: np.ndarray, settings: dict[str, Any]) -> list[str]:
    for digits in range(3, 18):
        ends = [f"{end + 0.0:.{digits}g}".replace("inf", "Inf") for end in breaks]
        if len(set(ends)) == len(ends):
            break
    is_right = settings.get("right", True)
    labels = [f"({a},{b}]" if is_right else f"[{a},{b})" for a, b in pairwise(ends)]
    if settings.get("include.lowest"):
        closed = 0 if is_right else -1
        labels[closed] = f"[{labels[closed][1:-1]}]"
    return labels
