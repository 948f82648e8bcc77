"""Levels that a fit never saw: each costs its own row, unless a whole column was recoded."""

import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np
from scipy.special import bdtrc

from shrinkwood.design.columns import Columns
from shrinkwood.design.design import Design
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.language import _

_LEAST_BATCH = 20
_RECODING_ALPHA = 1e-3
_is_part: ContextVar[bool] = ContextVar("is_part", default=False)


class MissingResultWarning(UserWarning):
    """Some new rows cannot be predicted, and get a missing result."""


class NewLevelWarning(UserWarning):
    """Some rows have a level that the fit never saw. `levels` lists the values by column.

    >>> import warnings, shrinkwood as sw
    >>> model = sw.OLS("y ~ g").fit({"g": list("aabb"), "y": [1, 2, 3, 4]})
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     predicted = model.predict({"g": ["b", "c"]})
    >>> predicted.round(1).tolist(), caught[0].message.levels
    ([3.5, nan], {'g': ['c']})
    """

    levels: dict[str, list[str]]


@contextmanager
def part_of_a_batch() -> Iterator[None]:
    """Models leave the warning and the verdict to a caller who will see all the parts."""
    token = _is_part.set(True)
    try:
        yield
    finally:
        _is_part.reset(token)


@dataclass(frozen=True)
class NewLevels:
    """Of `n_rows`, `n_new` have a new level; `counts` gives the rows of each, by variable."""

    n_rows: int = 0
    n_new: int = 0
    counts: dict[str, Counter[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, design: Design, new: dict[str, list[str]], columns: Columns) -> "NewLevels":
        """From codes that run past the known levels, into the `new` ones."""
        masks, counts = new_level_masks(design, new, columns), {}
        coded, n_fitted = _coded(design, columns), _n_levels(design)
        for name, is_new in masks.items():
            codes, sizes = np.unique(coded[name][is_new], return_counts=True)
            values = [new[name][code - n_fitted[name]] for code in codes]
            counts[name] = Counter(dict(zip(values, sizes.tolist(), strict=True)))
        return cls(columns.n, int(np.any([*masks.values()], axis=0).sum()), counts)

    @classmethod
    def total(cls, parts: Iterable["NewLevels"]) -> "NewLevels":
        n_rows = n_new = 0
        counts: dict[str, Counter[str]] = {}
        for part in parts:
            n_rows, n_new = n_rows + part.n_rows, n_new + part.n_new
            for name, values in part.counts.items():
                counts.setdefault(name, Counter()).update(values)
        return cls(n_rows, n_new, counts)

    def by_column(self, design: Design) -> dict[str, list[str]]:
        return {_column(design, name): sorted(values) for name, values in self.counts.items()}

    def recoded(self, design: Design, n_trained: int) -> dict[str, str]:
        """The variables that are new too often for chance, each with its error's message."""
        messages = {}
        for name, values in self.counts.items():
            count, expected = values.total(), _chance_of_new(design, name, n_trained)
            far_beyond = max(0.5, min(2 * expected, (1 + expected) / 2))
            if (
                self.n_rows >= _LEAST_BATCH
                and count > far_beyond * self.n_rows
                and bdtrc(count - 1, self.n_rows, expected) < _RECODING_ALPHA
            ):
                messages[name] = _(
                    "Column {column!r} seems to have been recoded: {count:,} of {n_rows:,}"
                    " rows have {unseen}, which the model never saw. It knows {known_levels}."
                    " Restore those labels, or fit the model again.",
                    column=_column(design, name),
                    count=count,
                    n_rows=self.n_rows,
                    unseen=listed(sorted(values)),
                    known_levels=listed(_fitted_levels(design, name)),
                )
        return messages

    def describe(self, design: Design, is_answered: bool) -> str:
        where = _("; ").join(
            _("column {name!r} has {values}", name=name, values=listed(values))
            for name, values in self.by_column(design).items()
        )
        outcome = _("the average answer over the known levels") if is_answered else _("no result")
        return _(
            "In {rows}, a level is one that the model never saw: {where}. Such"
            " a row gets {outcome}, and is outside_domain.",
            rows=_("{count:,} rows", count=self.n_new) if self.n_new > 1 else _("1 row"),
            where=where,
            outcome=outcome,
        )

    def warn(self, design: Design, is_answered: bool) -> None:
        if self.n_new:
            warning = NewLevelWarning(self.describe(design, is_answered))
            warning.levels = self.by_column(design)
            warnings.warn(warning, stacklevel=user_level())

    def announce(self, design: Design, n_trained: int, is_answered: bool) -> None:
        """An error if a column was recoded, or else one warning."""
        if self.n_new and not _is_part.get():
            for message in self.recoded(design, n_trained).values():
                raise ShrinkwoodError(message)
            self.warn(design, is_answered)


def new_level_masks(
    design: Design, new: dict[str, list[str]], columns: Columns
) -> dict[str, np.ndarray]:
    """For each factor that has new levels, the rows that hold one."""
    n_fitted = _n_levels(design)
    return {
        name: is_new
        for name, codes in _coded(design, columns).items()
        if new[name] and (is_new := codes >= n_fitted[name]).any()
    }


def _coded(design: Design, columns: Columns) -> dict[str, np.ndarray]:
    """Without the groups of random terms, of which a new one is no surprise."""
    return columns.codes | {
        fixed.name: columns.absorbed[k] for k, fixed in enumerate(design.absorbed)
    }


def _n_levels(design: Design) -> dict[str, int]:
    factors = {name: len(levels) for name, levels in design.schema.levels.items()}
    return factors | {fixed.name: fixed.n_levels for fixed in design.absorbed}


def _fitted_levels(design: Design, variable: str) -> list[str]:
    for fixed in design.absorbed:
        if fixed.name == variable:
            return [*map(fixed.label_of, range(fixed.n_levels))]
    return design.schema.levels[variable]


def user_level() -> int:
    """The `stacklevel` at which a warning points to the first line outside this package."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1))
    )
    return 1 + len(list(takewhile(lambda name: name.startswith("shrinkwood."), modules)))


def _column(design: Design, variable: str) -> str:
    factor = design.schema.factors.get(variable)
    return factor.columns()[0] if factor else variable


def _chance_of_new(design: Design, variable: str, n_trained: int) -> float:
    """Good and Turing's estimate: the share of training rows that are alone in their level."""
    counts = design.level_counts.get(variable)
    if counts is None:  # at most one row of each level
        return min(1.0, (_n_levels(design)[variable] + 1) / (n_trained + 1))
    return float((counts[counts < 1.5].sum() + 1) / (counts.sum() + 1))
