"""The rows, columns and notes of a summary table, in words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import Factor
from shrinkwood.design.groups import (
    Coarsening,
    as_groups,
    group_in_words,
)
from shrinkwood.inference.descriptive import (
    GroupedRows,
    standardised_differences,
    summarise_levels,
    summarise_number,
)
from shrinkwood.inference.design_based import described as design_covariance
from shrinkwood.inference.estimates import worded
from shrinkwood.inference.group_tests import GroupTest, levels_test, number_test
from shrinkwood.language import _, fixed, number, percent, quote
from shrinkwood.results.p_values import p_value_text
from shrinkwood.results.summary import PaperTable
from shrinkwood.results.table import Cell, Indented
from shrinkwood.runtime.parallel.threads import thread_map

MOST_LEVELS = 20
_MOST_DECIMALS = 8
_NO_VALUE = "–"


class Characteristic(NamedTuple):
    """A column to describe. `as_median` is None to let its skewness decide.

    `differences` are those of a number or a 0/1 column, if they are computed elsewhere.
    """

    title: str
    values: np.ndarray | Factor
    is_date: bool = False
    as_median: bool | None = None
    most_levels: int = MOST_LEVELS
    differences: Sequence[float] = ()


class _Line(NamedTuple):
    """A row of the table: `cells` are for all rows and then for each group."""

    name: str
    cells: Sequence[str] = ()
    extremes: str = ""
    differences: Sequence[float] = ()
    test: GroupTest = GroupTest()
    design_effect: float = np.nan


@dataclass(frozen=True)
class SummaryLayout:
    """Words the figures of `rows`, in the current language.

    Attributes:
        title: what heads the groups.
        difference_titles: they head the `differences` that the characteristics bring.
    """

    rows: GroupedRows
    title: str = ""
    tests: bool = False
    ranges: bool = False
    digits: int | None = None
    difference_titles: Sequence[str] = ()

    def table(self, described: Sequence[Characteristic]) -> PaperTable:
        rows = self.rows
        sizes = list(self._sizes())
        lines = [
            *sizes,
            *(line for run in thread_map(self._lines, described, n_jobs=-1) for line in run),
        ]
        headers = ["", _("Overall"), *rows.labels]
        body = [[line.name, *map(Cell, line.cells or [""] * len(rows.members))] for line in lines]
        for header, texts in self._further_columns(lines):
            headers.append(header)
            body = [[*row, Cell(text)] for row, text in zip(body, texts, strict=True)]
        return PaperTable(
            pd.DataFrame(
                [[cell if str(cell) else "" for cell in row] for row in body], None, headers, object
            ),
            "l".ljust(len(headers), "c"),
            groups=[("", 1), (self.title, len(rows.labels))] if rows.labels else [],
            notes=list(self._notes(lines)),
            rules=[0, len(sizes)],
            booktabs=True,
        )

    def _sizes(self) -> Iterator[_Line]:
        rows, everyone = self.rows, np.zeros_like(self.rows.codes)
        yield _Line(_("N"), [*map(number, rows.totals(everyone, 1)[:, 0])])
        if rows.weights is not None:
            totals = rows.totals(everyone, 1, weighted=True)[:, 0]
            yield _Line(_("Sum of weights"), [*map(number, totals)])

    def _further_columns(self, lines: list[_Line]) -> Iterator[tuple[str, list[str]]]:
        if self.rows.survey is not None:
            yield _("Design effect"), [fixed(line.design_effect, 2) for line in lines]
        if self.ranges and any(line.extremes for line in lines):
            yield _("Range"), [line.extremes for line in lines]
        titles = self.difference_titles or [_("Std. diff.")] * (self.rows.n_compared > 1)
        for k, title in enumerate(titles):
            yield (
                title,
                [fixed(line.differences[k], 2) if line.differences else "" for line in lines],
            )
        if self.tests:
            yield _("p-value"), [p_value_text(line.test.p_value) for line in lines]

    def _notes(self, lines: list[_Line]) -> Iterator[str]:
        rows = self.rows
        if any(line.name == _("Missing") for line in lines):
            yield _("Figures are of the rows that have a value.")
        if rows.weights is not None:
            yield _("Counts are of rows. All other figures are weighted.")
        if rows.survey is not None:
            covariance = design_covariance(rows.survey.design, rows.survey.units, np.empty((0, 0)))
            yield from [covariance.sentence(), *worded(covariance.notes())]
            yield _("Design effect: the overall variance, over that of a simple random sample.")
        if rows.n_compared == 2:
            yield _(
                "Std. diff.: {second} less {first}, in standard deviations.",
                first=quote(rows.labels[0]),
                second=quote(rows.labels[1]),
            )
        elif rows.n_compared > 2:
            yield _("Std. diff.: the largest gap between two groups, in standard deviations.")
        if names := [line.test.name for line in lines if not math.isnan(line.test.p_value)]:
            yield _("Tests: {names}.", names=", ".join(dict.fromkeys(names)))

    def _lines(self, column: Characteristic) -> list[_Line]:
        values = column.values
        if isinstance(values, Factor):
            return list(self._of_levels(column, values))
        # The first rows settle it for most columns.
        if _is_binary(values[:100]) and _is_binary(values) and not np.isnan(values).all():
            factor = Factor(np.nan_to_num(values, nan=-1).astype(np.intp), ["0", "1"])
            return list(self._of_levels(column, factor, only_last=True))
        return list(self._of_number(column, values))

    def _of_number(self, column: Characteristic, values: np.ndarray) -> Iterator[_Line]:
        summary = summarise_number(values, self.rows)
        as_median = summary.is_skewed if column.as_median is None else column.as_median
        as_median, quartiles = as_median or column.is_date, summary.quartiles
        deviations = np.sqrt(summary.variances)
        precision = None if as_median else self.rows.precision(values)
        if as_median:
            name, figures = _("{name}, median [Q1, Q3]", name=column.title), quartiles[:, [2, 1, 3]]
            spread = quartiles[0, 3] - quartiles[0, 1]
        elif precision is not None:
            name, spread = _("{name}, mean (SE)", name=column.title), precision.errors[0, 0]
            figures = np.column_stack([summary.means, precision.errors])
        else:
            name, spread = _("{name}, mean (SD)", name=column.title), deviations[0]
            figures = np.column_stack([summary.means, deviations])
        is_integer = as_median and (figures == figures.round())[~np.isnan(figures)].all()
        texts = self._texts(figures, spread, is_integer, column.is_date)
        cells = [
            _("{median} [{low}, {high}]", median=row[0], low=row[1], high=row[2])
            if as_median
            else f"{row[0]} ({row[1]})"
            for row in texts
        ]
        cells = np.where(np.isnan(quartiles[:, 0]), _NO_VALUE, cells).tolist()
        ends = quartiles[:1, [0, -1]]
        ((low, high),) = self._texts(ends, spread, (ends == ends.round()).all(), column.is_date)
        yield _Line(
            name,
            cells,
            "" if np.isnan(ends).any() else _("{low} to {high}", low=low, high=high),
            column.differences or self._differences(summary.means, summary.variances),
            number_test(values, self.rows, on_ranks=as_median) if self.tests else GroupTest(),
            np.nan if precision is None else precision.design_effects[0, 0],
        )
        yield from _missing(summary.n_missing)

    def _texts(
        self, figures: np.ndarray, spread: float, is_integer: bool, is_date: bool
    ) -> list[list[str]]:
        """The figures of one row, all with the same decimals."""
        size = np.abs(figures[np.isfinite(figures)]).max(initial=0)
        spread = spread if 0 < spread < np.inf else size or 1
        decimals = 0 if is_integer or spread >= 100 else max(1, 1 - math.floor(math.log10(spread)))

        def text(value: float) -> str:
            if math.isnan(value):
                return _NO_VALUE
            if is_date:
                return str(np.datetime64(math.floor(value), "D"))
            if self.digits is None and (decimals > _MOST_DECIMALS or size >= 1e15):
                return number(value)
            # Four digits may be a year, which takes no separator.
            return fixed(value, decimals if self.digits is None else self.digits, size >= 10_000)

        return [[*map(text, row)] for row in figures.tolist()]

    def _of_levels(
        self, column: Characteristic, factor: Factor, *, only_last: bool = False
    ) -> Iterator[_Line]:
        n_missing = self.rows.totals(factor.codes < 0, 2)[:, 1]
        if len(factor.levels) > max(column.most_levels, (len(factor.codes) - n_missing[0]) / 2):
            name = _("{name}, distinct values", name=column.title)
            distinct = (np.setdiff1d(factor.codes[rows], [-1]) for rows in self.rows.members)
            yield from [_Line(name, [number(len(d)) for d in distinct]), *_missing(n_missing)]
            return
        if len(factor.levels) > column.most_levels:
            codes, names = as_groups(factor, Coarsening(most_levels=column.most_levels))
            names = [*map(group_in_words, names[: len(names) - bool(n_missing[0])])]
            factor = Factor(np.where(factor.codes < 0, -1, codes), names)
        summary = summarise_levels(factor, self.rows)
        gaps = self._differences(summary.shares, summary.shares * (1 - summary.shares))
        decimals = 1 if self.digits is None else self.digits
        name = _("{name}, n (%)", name=column.title)
        if (precision := self.rows.precision(factor)) is not None:
            name = _("{name}, % (SE)", name=column.title)

        def cell(group: int, k: int) -> str:
            if np.isnan(share := summary.shares[group, k]):
                return _NO_VALUE
            if precision is None:
                return f"{number(summary.counts[group, k])} ({percent(share, decimals)})"
            error = fixed(100 * precision.errors[group, k], decimals) or _NO_VALUE
            return f"{fixed(100 * share, decimals)} ({error})"

        levels = [
            _Line(
                Indented(level),
                [cell(group, k) for group in range(len(summary.shares))],
                differences=column.differences or [gap[k] for gap in gaps],
                design_effect=np.nan if precision is None else precision.design_effects[0, k],
            )
            for k, level in enumerate(factor.levels)
        ]
        test = levels_test(factor, self.rows) if self.tests else GroupTest()
        if only_last:
            yield levels[-1]._replace(name=name, test=test)
        else:
            yield from [_Line(name, test=test), *levels]
        yield from _missing(n_missing)

    def _differences(self, means: np.ndarray, variances: np.ndarray) -> list[Any]:
        if self.rows.n_compared < 2:
            return []
        return [standardised_differences(means[self.rows.compared], variances[self.rows.compared])]


def _is_binary(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _missing(counts: np.ndarray) -> Iterator[_Line]:
    if counts[0]:
        yield _Line(Indented(_("Missing")), [*map(number, counts)])
