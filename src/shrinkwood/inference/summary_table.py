"""The first table of a paper: who was studied, in all and by group."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import Factor, Table, as_factor, label
from shrinkwood.design.groups import (
    By,
    Coarsening,
    as_groups,
    by_columns,
    group_in_words,
    groups_of,
    joined,
)
from shrinkwood.design.intake import as_table
from shrinkwood.design.roles import coded_weights, is_same_role, role_vector
from shrinkwood.design.survey import Survey, columns_set_aside
from shrinkwood.design.survey_design import SurveyDesign
from shrinkwood.design.wording import Wording, with_labels
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.inference.descriptive import (
    GroupedRows,
    standardised_differences,
    summarise_levels,
    summarise_number,
)
from shrinkwood.inference.design_based import described as design_covariance
from shrinkwood.inference.estimates import worded
from shrinkwood.inference.group_tests import GroupTest, levels_test, number_test
from shrinkwood.inference.survey_means import SurveyRows
from shrinkwood.language import LANGUAGES, _, current, fixed, number, percent, quote, speaking
from shrinkwood.results.p_values import p_value_text
from shrinkwood.results.summary import PaperTable
from shrinkwood.results.table import Cell, Indented
from shrinkwood.runtime.parallel.threads import thread_map

_GROUPS = Coarsening(10)
_MOST_GROUPS = 60
_MOST_LEVELS, _MOST_LEVELS_IF_NAMED = 20, 200
_MOST_DECIMALS = 8
_AS_FACTOR = re.compile(r"(?:C|factor)\(`?(.+?)`?\)")
_NO_VALUE = "–"


class Characteristic(NamedTuple):
    """A column to describe. `as_median` is None to let its skewness decide.

    `differences` are those of a number or a 0/1 column, if they are computed elsewhere.
    """

    title: str
    values: np.ndarray | Factor
    is_date: bool = False
    as_median: bool | None = None
    most_levels: int = _MOST_LEVELS
    differences: Sequence[float] = ()


class _Line(NamedTuple):
    """A row of the table: `cells` are for all rows and then for each group."""

    name: str
    cells: Sequence[str] = ()
    extremes: str = ""
    differences: Sequence[float] = ()
    test: GroupTest = GroupTest()
    design_effect: float = np.nan


def summary_table(
    data: Any,
    columns: str | Sequence[str] | None = None,
    by: By | None = None,
    *,
    weights: Any = None,
    survey: Survey | None = None,
    labels: Mapping[str, str] | None = None,
    median: bool | str | Sequence[str] | None = None,
    tests: bool = False,
    ranges: bool = False,
    digits: int | None = None,
    lang: str | None = None,
) -> PaperTable:
    """Who was studied: each number, each level and what is missing, in all and by group.

    The result prints, shows in a notebook, and goes to `write_table`. Groups are compared by
    standardised differences.

    Args:
        columns: by default, all. "C(stage)" counts the values of a number as levels.
        by: one or more columns. A number with over ten values is cut at its quartiles.
        weights: sampling weights. They weigh every figure but the counts, which are of rows.
        survey: a `Survey`. Means and shares then come with their standard errors and design
            effects, and tests follow the design.
        labels: the words for columns, or for levels as in "sex[F]". Those of a Stata or SPSS file
            are the default.
        median: the numbers that get a median and quartiles in place of a mean and standard
            deviation; True for all, False for none. By default, those with a skewness beyond 1.
        tests: add the p-value of the test that the groups do not differ.
        ranges: add each number's minimum and maximum.
        digits: decimals. By default, enough for two digits of the spread.
        lang: "en" or "fr"; by default, that of `set_language`.

    >>> import shrinkwood as sw
    >>> sw.summary_table(sw.datasets.load("prostate"), ["age", "pgg45"], by="svi")
                                               svi
                        Overall          0             1        Std. diff.
    -----------------------------------------------------------------------
    N                 97            76            21
    -----------------------------------------------------------------------
    age, mean (SD)    63.9 (7.4)    63.4 (7.3)    65.5 (7.9)       0.28
    pgg45, mean (SD)  24.4 (28.2)   17.6 (25.1)   48.8 (25.7)      1.23
    Std. diff.: “1” less “0”, in standard deviations.
    """
    lang = current() if lang is None else lang
    check_choice("lang", lang, LANGUAGES)
    check_integer("digits", digits, 0, optional=True)
    check_choice("tests", tests, (False, True))
    check_choice("ranges", ranges, (False, True))
    table = as_table(data)
    wording = with_labels(labels, table.frame.attrs.get("labels"))
    aside = [*by_columns(by), *([label(weights)] if isinstance(weights, str) else [])]
    aside += columns_set_aside(survey, table.names)
    surveyed = None
    if survey is not None:
        if weights is not None and not is_same_role(weights, survey.weights):
            raise ShrinkwoodError("A survey has its weights. Write Survey(weights=...) alone.")
        design = SurveyDesign.of(survey, table)
        surveyed, weights = SurveyRows(design, np.flatnonzero(design.weights)), design.weights
        median = median or False  # only a mean has a standard error
    if weights is not None:
        weights = coded_weights(role_vector("weights", weights, table, len(table.frame)), "weights")
        if not weights.all():
            table, weights = Table(table.frame[weights > 0]), weights[weights > 0]
    if table.frame.empty:
        raise ShrinkwoodError("The table has no row to describe.")
    with speaking(lang):
        rows = replace(grouped_rows(table, by, weights, wording), survey=surveyed)
        if tests and rows.n_compared < 2:
            raise ShrinkwoodError("Tests compare groups. Give by, a column with several values.")
        described = characteristics(table, columns, wording, median, aside)
        title = joined([wording.label(name) or name for name in by_columns(by)])
        return SummaryLayout(rows, title, tests, ranges, digits).table(described)


def grouped_rows(
    table: Table, by: By | None, weights: np.ndarray | None, wording: Wording
) -> GroupedRows:
    if by is None:
        return GroupedRows(np.zeros(len(table.frame), np.intp), [], 0, weights)
    groups, names = groups_of(table, by, _GROUPS), by_columns(by)
    if len(groups.labels) > _MOST_GROUPS:
        raise ShrinkwoodError(
            "by={by!r} makes {count:,} groups, and a table has room for {most}.",
            by=by,
            count=len(groups.labels),
            most=_MOST_GROUPS,
        )
    lacks_value = np.zeros(len(groups.labels), bool)
    for name in names:
        lacks_value[groups.codes[table.series(name).isna().to_numpy()]] = True
    order = np.argsort(lacks_value, kind="stable")
    labels = [
        joined([*map(wording.of_level, names, map(group_in_words, groups.labels[k]))])
        for k in order
    ]
    return GroupedRows(np.argsort(order)[groups.codes], labels, int((~lacks_value).sum()), weights)


def characteristics(
    table: Table,
    columns: str | Sequence[str] | None,
    wording: Wording,
    median: bool | str | Sequence[str] | None = None,
    aside: Sequence[str] = (),
) -> list[Characteristic]:
    """`aside` are left out of the default `columns`."""
    names = [n for n in table.names if n not in aside] if columns is None else _names(columns)
    if not names:
        raise ShrinkwoodError("There is no column to describe.")
    most_levels = _MOST_LEVELS if columns is None else _MOST_LEVELS_IF_NAMED
    medians = [] if median is None or isinstance(median, bool) else _names(median)
    described = []
    for name in names:
        as_levels = None if name in table else _AS_FACTOR.fullmatch(name)
        source = as_levels[1] if as_levels else name
        values = as_factor(table.series(source)) if as_levels else table.values(source)
        if isinstance(values, Factor):
            values = Factor(values.codes, [wording.of_level(source, v) for v in values.levels])
        title = wording.label(name) or wording.label(source) or source
        as_median = median if median is None or isinstance(median, bool) else name in medians
        is_date = table.kind(source) == "date"
        described.append(Characteristic(title, values, is_date, as_median, most_levels))
    for name in medians:
        if table.kind(name) == "factor" or name not in names:
            raise ShrinkwoodError("median names {name!r}, not a number of this table.", name=name)
    return described


def _names(columns: Any) -> list[str]:
    several = columns if pd.api.types.is_list_like(columns) else [columns]
    return [*dict.fromkeys(map(label, several))]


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
        is_one, is_missing = values == 1, np.isnan(values)
        if ((values == 0) | is_one | is_missing).all() and not is_missing.all():
            factor = Factor(is_one.astype(np.intp) - is_missing, ["0", "1"])
            return list(self._of_levels(column, factor, only_last=True))
        return list(self._of_number(column, values))

    def _of_number(self, column: Characteristic, values: np.ndarray) -> Iterator[_Line]:
        summary = summarise_number(values, self.rows)
        as_median = summary.is_skewed if column.as_median is None else column.as_median
        as_median, quartiles = as_median or column.is_date, summary.quartiles
        deviations = np.sqrt(summary.variances)
        precision = None if as_median else self.rows.precision(values[:, None])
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
        precision, name = None, _("{name}, n (%)", name=column.title)
        if self.rows.survey is not None:
            count = len(factor.levels)
            indicators = np.vstack([np.eye(count), np.full(count, np.nan)])[factor.codes]
            precision = self.rows.precision(indicators)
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


def _missing(counts: np.ndarray) -> Iterator[_Line]:
    if counts[0]:
        yield _Line(Indented(_("Missing")), [*map(number, counts)])
