"""What `by=` means: a group for each combination of some columns' values that the rows hold.

Groups are in the order of the values. A number with many values is cut at its quartiles, and the
rows that lack a value are a last group. Labels are data, the same in every language, until
`group_in_words` words them.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import Factor, Table, as_factor, label, one_or_several
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, deferred, localised, number, speaking

By: TypeAlias = str | Sequence[str]

_MISSING, _OTHERS = deferred("(missing)"), deferred("(all others)")
_JOINT = " / "
_NUMBER = r"-?\d[\d,.e+-]*"
_RANGE = re.compile(f"({_NUMBER}) to ({_NUMBER})")
_BOUNDS = re.compile(f"[≤>] {_NUMBER}(, ≤ {_NUMBER})?")


def _ranges(lows: list[str], highs: list[str]) -> list[str]:
    """Such as "17 to 20". Four digits may be a year, which takes no separator."""
    lows, highs = (
        [re.sub(r"^(-?\d),(?=\d{3}(?!,))", r"\1", end) for end in ends] for ends in (lows, highs)
    )
    return [a if a == b else f"{a} to {b}" for a, b in zip(lows, highs, strict=True)]


def _bounds(_lows: list[str], highs: list[str]) -> list[str]:
    """Such as "> 28, ≤ 36"."""
    between = [f"> {low}, ≤ {high}" for low, high in pairwise(highs[:-1])]
    return [f"≤ {highs[0]}", *between, f"> {highs[-2]}"]


class Coarsening(NamedTuple):
    """A number with over `most_values` is cut, and `labels` names its quartiles from their ends.
    A factor with over `most_levels` has its rarest ones pooled."""

    most_values: float = inf
    labels: Callable[[list[str], list[str]], list[str]] = _ranges
    digits: int = 4
    most_levels: float = inf


FOR_MARGINS = Coarsening()  # the model gives every row an effect, so no group is too small
FOR_TREATMENTS = Coarsening(4)  # each group needs rows of both arms
FOR_ERRORS = Coarsening(10, _bounds, digits=3, most_levels=20)


@dataclass(frozen=True)
class Groups:
    """Each row's position in `labels`, whose levels are the columns. `keys` has the table's
    values, with their types, in the place of the labels that only spell one."""

    codes: np.ndarray
    labels: pd.MultiIndex
    keys: list[tuple[Any, ...]]

    def index(self) -> pd.Index:
        return self.labels if self.labels.nlevels > 1 else self.labels.get_level_values(0)

    def factor(self) -> Factor:
        return Factor(self.codes, [*map(joined, self.labels)])


def by_columns(by: By | None) -> list[str]:
    if by is None:
        return []
    names = [*map(label, one_or_several(by))]
    if not 0 < len(names) == len(set(names)):
        raise ShrinkwoodError(
            "by takes a column, or a list of different columns, not {by!r:.60}.", by=by
        )
    return names


def joined(labels: Sequence[str]) -> str:
    """One label, or one title, for several columns."""
    return _JOINT.join(labels)


def by_title(by: By) -> str:
    return joined(by_columns(by))


def groups_of(table: Table, by: By, coarsening: Coarsening) -> Groups:
    names = by_columns(by)
    columns = [table.series(name) for name in names]
    factors, codes = [], np.zeros(len(table.frame), np.intp)
    for name, series in zip(names, columns, strict=True):
        kind = table.kind(name)
        is_cut = kind != "factor" and series.nunique() > coarsening.most_values
        values = table.values(name) if is_cut else as_factor(series)
        factors.append(factor := as_groups(values, coarsening, is_date=kind == "date"))
        codes = pd.factorize(codes * len(factor.levels) + factor.codes, sort=True)[0]
    example_rows = np.zeros(codes.max(initial=-1) + 1, np.intp)
    example_rows[codes] = np.arange(len(codes))
    labels = [[factor.levels[code] for code in factor.codes[example_rows]] for factor in factors]
    keys = [
        [
            v if label(v) == text else text
            for v, text in zip(series.iloc[example_rows], texts, strict=True)
        ]
        for series, texts in zip(columns, labels, strict=True)
    ]
    index = pd.MultiIndex.from_arrays(labels, names=names)
    return Groups(codes, index, list(zip(*keys, strict=True)))


def factor_of(table: Table, by: By) -> Factor:
    """For colours: one column's values with its gaps, or the groups of several."""
    if len(names := by_columns(by)) == 1:
        return as_factor(table.series(names[0]))
    return groups_of(table, by, FOR_MARGINS).factor()


def as_groups(values: np.ndarray | Factor, coarsening: Coarsening, is_date: bool = False) -> Factor:
    """The groups of one column. None is empty, and every row has one."""
    if not isinstance(values, Factor):
        is_cut = len(np.unique(values[~np.isnan(values)])) > coarsening.most_values
        values = _quartiles(values, coarsening, is_date) if is_cut else as_factor(values)
    codes, levels = values
    labels = [*levels, _OTHERS, _MISSING]
    codes = np.where(codes < 0, len(labels) - 1, codes.astype(np.intp))
    if len(levels) > coarsening.most_levels:
        counts = np.bincount(codes, minlength=len(labels))[: len(levels)]
        rarest = np.argsort(-counts, kind="stable")[int(coarsening.most_levels) - 1 :]
        codes[np.isin(codes, rarest)] = len(levels)
    codes, present = pd.factorize(codes, sort=True)
    return Factor(codes, [labels[k] for k in present])


def _quartiles(values: np.ndarray, coarsening: Coarsening, is_date: bool) -> Factor:
    present = values[~np.isnan(values)]
    highs = np.quantile(present, [0.25, 0.5, 0.75, 1], method="lower")
    if highs[-2] == highs[-1]:  # a pile at the top, as of a capped score, must not swallow the rest
        highs[-2] = present[present < highs[-1]].max()
    highs = np.unique(highs)
    lows = [present[present > bound].min(initial=highs[-1]) for bound in highs[:-1]]
    ends = [present.min(), *lows, *highs]
    for digits in range(coarsening.digits, 18):  # as many as it takes to tell the quartiles apart
        with speaking("en"):
            shown = [
                label(pd.Timestamp(end, unit="D").round("s")) if is_date else number(end, digits)
                for end in ends
            ]
        if len(set(shown[len(highs) :])) == len(highs):
            break
    codes = np.where(np.isnan(values), -1, np.searchsorted(highs, values))
    return Factor(codes, coarsening.labels(shown[: len(highs)], shown[len(highs) :]))


def group_in_words(name: str) -> str:
    """A group's label, in the current language."""
    if _JOINT in name:
        return joined([*map(group_in_words, name.split(_JOINT))])
    if ends := _RANGE.fullmatch(name):
        return _("{low} to {high}", low=localised(ends[1]), high=localised(ends[2]))
    if _BOUNDS.fullmatch(name):
        return ", ".join(map(localised, name.split(", ")))
    return _(name) if name in (_MISSING, _OTHERS) else name
