"""A tree in words: the condition on each branch, and their conjunction at each leaf."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.language import _, current, localised
from shrinkwood.trees.packed import Trees


@dataclass(frozen=True)
class Condition:
    """What a path says of one column: a number in (low, high], or a set of levels."""

    name: str
    all_levels: list[str] | None
    is_date: bool
    missing: bool  # whether training had missing values, and they come this way
    low: float = -math.inf
    high: float = math.inf
    levels: frozenset[int] = frozenset()

    def narrowed(self, other: "Condition") -> "Condition":
        return replace(
            self,
            missing=self.missing and other.missing,
            low=max(self.low, other.low),
            high=min(self.high, other.high),
            levels=self.levels & other.levels,
        )

    def __str__(self) -> str:
        if not (self.levels if self.all_levels else self.low < self.high):
            return _("{name} is missing", name=self.name)
        text = self._among(self.all_levels) if self.all_levels else self._between()
        if text is None:
            return _("{name} is not missing", name=self.name)
        return _("({condition} or missing)", condition=text) if self.missing else text

    def _among(self, labels: list[str]) -> str | None:
        others = set(range(len(labels))) - self.levels
        if not others:
            return None
        if len(self.levels) == 1:
            return f"{self.name} = {labels[min(self.levels)]}"
        negated = len(self.levels) > max(4, len(others))
        shown = ", ".join(labels[level] for level in sorted(others if negated else self.levels))
        if negated:
            return _("{name} not in {{{levels}}}", name=self.name, levels=shown)
        return _("{name} in {{{levels}}}", name=self.name, levels=shown)

    def _between(self) -> str | None:
        if math.isinf(self.low):
            return None if math.isinf(self.high) else f"{self.name} ≤ {self._shown(self.high)}"
        if math.isinf(self.high):
            return f"{self.name} > {self._shown(self.low)}"
        return f"{self._shown(self.low)} < {self.name} ≤ {self._shown(self.high)}"

    def _shown(self, bound: float) -> str:
        if self.is_date:
            return str(pd.Timestamp(round(bound * 86_400), unit="s")).removesuffix(" 00:00:00")
        digits = repr(bound).removesuffix(".0")
        return digits if current() == "en" else localised(digits)


class Branch(NamedTuple):
    node: int
    depth: int
    condition: Condition | None  # on the way in from its parent; None at the root
    path: dict[int, Condition]  # all that holds in the node, by column


def short_threshold(threshold: float, margin: float, is_date: bool) -> float:
    """The shortest decimal, of four digits or more, that parts the training rows the same way."""
    if is_date and threshold - math.floor(threshold) <= margin:
        return float(math.floor(threshold))
    for digits in range(4, 17):
        short = float(f"{threshold:.{digits}g}")
        if abs(short - threshold) < margin / 2:
            return short
    return threshold


def branches(
    tree: Trees, design: Design, margins: np.ndarray, has_missing: np.ndarray
) -> Iterator[Branch]:
    """Every node, each before its children, and low values before high ones.

    `has_missing` says which columns had missing values in training.
    """
    features = design.feature_list()
    waiting = [Branch(int(tree.root[0]), 0, None, {})]
    while waiting:
        branch = waiting.pop()
        yield branch
        if branch.node < 0:
            continue
        split, column = branch.node, int(tree.column[branch.node])
        name, _variable, labels = features[column]
        threshold = float(tree.threshold[split])
        unrestricted = Condition(
            name, labels, name in design.schema.dates, bool(has_missing[column])
        )
        if labels is not None:
            every = frozenset(range(len(labels)))
            left = frozenset(level for level in every if level <= threshold)
            left |= frozenset(tree.left_levels(split).tolist())
            sides = replace(unrestricted, levels=left), replace(unrestricted, levels=every - left)
        else:
            if math.isfinite(threshold):
                threshold = short_threshold(threshold, margins[split], unrestricted.is_date)
            sides = replace(unrestricted, high=threshold), replace(unrestricted, low=threshold)
        # The side that holds a factor's first level is shown first.
        swapped = labels is not None and 0 not in sides[0].levels
        for side in (0, 1) if swapped else (1, 0):
            missing = unrestricted.missing and bool(tree.missing_right[split]) == side
            condition = replace(sides[side], missing=missing)
            joint = branch.path[column].narrowed(condition) if column in branch.path else condition
            condition = replace(condition, levels=joint.levels, missing=joint.missing)
            child = int(tree.children[split, side])
            waiting.append(
                Branch(child, branch.depth + 1, condition, branch.path | {column: joint})
            )


def rule(branch: Branch) -> str:
    return f" {_('and')} ".join(map(str, branch.path.values())) or _("all rows")
