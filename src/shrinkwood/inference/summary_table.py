"""The first table of a paper: who was studied, in all and by group."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkwood.design.frames.table import Factor, Table, as_factor, as_table, label, one_or_several
from shrinkwood.design.groups import (
    By,
    Coarsening,
    by_columns,
    group_in_words,
    groups_of,
    joined,
)
from shrinkwood.design.roles import coded_weights, is_same_role, role_vector
from shrinkwood.design.survey import Survey, columns_set_aside
from shrinkwood.design.survey_design import SurveyDesign
from shrinkwood.design.wording import Wording, with_labels
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.inference.descriptive import (
    GroupedRows,
)
from shrinkwood.inference.summary_layout import MOST_LEVELS, Characteristic, SummaryLayout
from shrinkwood.inference.survey_means import SurveyRows
from shrinkwood.language import speaking
from shrinkwood.results.language_setting import chosen_language
from shrinkwood.results.summary import PaperTable

_GROUPS = Coarsening(10)
_MOST_GROUPS = 60
_MOST_LEVELS_IF_NAMED = 200
_AS_FACTOR = re.compile(r"(?:C|factor)\(`?(.+?)`?\)")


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
    lang = chosen_language(lang)
    check_integer("digits", digits, 0, optional=True)
    check_choice("tests", tests, (False, True))
    check_choice("ranges", ranges, (False, True))
    table = as_table(data)
    wording = with_labels(labels, table.variable_labels)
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
        rows = replace(_grouped_rows(table, by, weights, wording), survey=surveyed)
        if tests and rows.n_compared < 2:
            raise ShrinkwoodError("Tests compare groups. Give by, a column with several values.")
        described = _characteristics(table, columns, wording, median, aside)
        title = joined([wording.label(name) or name for name in by_columns(by)])
        return SummaryLayout(rows, title, tests, ranges, digits).table(described)


def _grouped_rows(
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


def _characteristics(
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
    most_levels = MOST_LEVELS if columns is None else _MOST_LEVELS_IF_NAMED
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
    return [*dict.fromkeys(map(label, one_or_several(columns)))]
