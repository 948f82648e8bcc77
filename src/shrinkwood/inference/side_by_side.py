"""The regression table of a paper: several models side by side."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pandas as pd

from shrinkwood.design.frames.table import one_or_several
from shrinkwood.design.wording import Part, Wording, chosen, with_labels
from shrinkwood.errors import (
    ShrinkwoodError,
    check_choice,
    check_integer,
    check_number,
    suggestion,
)
from shrinkwood.inference.table_column import Figures, TableColumn, TableRow, named_models
from shrinkwood.inference.table_footer import about_models, baseline_notes, cautions
from shrinkwood.language import _, deferred, fixed, localised, number, speaking
from shrinkwood.results.language_setting import chosen_language
from shrinkwood.results.p_values import p_value_text
from shrinkwood.results.summary import PaperTable
from shrinkwood.results.table import Cell, Indented

_STARS = (0.1, 0.05, 0.01)
_DECIMALS, _RATIO_DECIMALS, _MOST_DECIMALS = 3, 2, 8
_LARGEST_RATIO = 1e6
_ABBREVIATIONS = {
    "Odds ratio": deferred("OR"),
    "Hazard ratio": deferred("HR"),
    "Rate ratio": deferred("IRR"),
    "Risk ratio": deferred("RR"),
}


def regression_table(
    models: Any,
    *,
    keep: str | Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    statistic: str = "se",
    exponentiate: bool | Sequence[bool] = False,
    p_values: bool | None = None,
    stars: bool | Sequence[float] = False,
    rows: Mapping[str, Sequence[Any] | None] | None = None,
    level: float | None = None,
    digits: int | None = None,
    lang: str | None = None,
) -> PaperTable:
    """Fitted models or tables of estimates, side by side.

    The result prints, shows in a notebook, and goes to `write_table`.

    Args:
        models: a list, or a dict whose keys head the columns. Each is a model, a bootstrap, or a
            table with a column `estimate`, such as `marginal_effects`. `DML` and `CausalForest`
            give their average effect, on the row of the treatment.
        keep: the columns, terms or coefficients to show, in this order.
        labels: the words for columns, terms, coefficients, or levels as in "sex[F]".
        statistic: "se" puts standard errors under the estimates. "ci" gives intervals and
            p-values, and a row to each factor's reference level, as medical journals do.
        exponentiate: show odds, rate or hazard ratios; or a list that says so for each model.
        p_values: give them a column. By default, they have one beside intervals.
        stars: True marks p-values below 0.1, 0.05 and 0.01; a list gives other thresholds.
        rows: rows of your own, as in `{"Controls": ["No", "Yes"]}`. `{"AIC": None}` drops one.
        level: that of the intervals. By default 0.95, or what a table of estimates has.
        digits: decimals. By default 3, or 2 for a ratio with its interval, and more where the
            uncertainty would not show.
        lang: "en" or "fr"; by default, that of `set_language`.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("wage")
    >>> models = [sw.OLS(f).fit(data) for f in ("wage ~ age", "wage ~ age + I(age^2) | jobclass")]
    >>> sw.regression_table(models, keep="age")
                                       wage
                                (1)          (2)
    --------------------------------------------------
    age                        0.707        5.079
                              (0.065)      (0.309)
    --------------------------------------------------
    Fixed effects: jobclass     No           Yes
    N                          3,000        3,000
    Mean of the response     111.704       111.704
    R²                         0.038        0.115
    Within R²                               0.076
    Standard errors          Classical   Robust (HC1)
    Standard errors in parentheses.
    """
    lang = chosen_language(lang)
    check_choice("statistic", statistic, ("se", "ci"))
    check_choice("p_values", p_values, (None, False, True))
    check_integer("digits", digits, 0, optional=True)
    has_intervals = statistic == "ci"
    if level is not None:
        check_number("level", level, 0, 1, strict=True)
        if not has_intervals:
            raise ShrinkwoodError("level is that of the intervals, so it needs statistic='ci'.")
    has_p_values = has_intervals if p_values is None else p_values
    wording, named = with_labels(labels), named_models(models)
    layout = _RegressionLayout(wording, has_intervals, has_p_values, _thresholds(stars), digits)
    with speaking(lang):
        columns = [
            TableColumn(name, model, as_ratios, level)
            for (name, model), as_ratios in zip(
                named.items(), _for_each_model(exponentiate, len(named)), strict=True
            )
        ]
        coefficients = {k: v for c in reversed(columns) for k, v in c.coefficients().items()}
        for column in columns:
            column.name_rows(coefficients, wording)
        about = about_models(columns, wording, digits, rows)
        shown = _kept(_merged(columns), keep, wording)
        return layout.table(columns, shown, about, is_named=isinstance(models, Mapping))


def _for_each_model(exponentiate: Any, count: int) -> list[bool]:
    flags = (
        list(exponentiate) if pd.api.types.is_list_like(exponentiate) else [exponentiate] * count
    )
    if len(flags) != count or any(flag not in (False, True) for flag in flags):
        raise ShrinkwoodError(
            "exponentiate takes True or False, or a list with one for each model."
        )
    return flags


def _thresholds(stars: Any) -> list[float]:
    if isinstance(stars, bool):
        return list(_STARS) if stars else []
    thresholds = one_or_several(stars)
    for threshold in thresholds:
        check_number("stars", threshold, 0, 1, strict=True)
    return sorted(set(thresholds), reverse=True)


def _merged(columns: list[TableColumn]) -> list[TableRow]:
    """Each row once, as it first appears.

    An equation's rows stay together, its constants last,
    and so do a factor's levels."""
    rows: dict[object, TableRow] = {}
    for column in columns:
        for row in column.rows:
            rows.setdefault(row.key, row)
    equations = list(dict.fromkeys(row.equation for row in rows.values()))
    places: dict[object, int] = {}

    def place(row: TableRow) -> tuple[int, bool, int]:
        group = _factor_of(row) if _factor_of(row)[1] else row.key
        first = places.setdefault(group, len(places))
        return equations.index(row.equation), not row.coefficient.parts, first

    return sorted(rows.values(), key=place)


def _kept(
    rows: list[TableRow], keep: str | Sequence[str] | None, wording: Wording
) -> list[TableRow]:
    if keep is None:
        return rows
    coefficients, places = [row.coefficient for row in rows], dict[object, int]()
    for wanted in one_or_several(keep):
        matches = chosen(coefficients, wanted) or [
            c for c in coefficients if wording.of_coefficient(c) == wanted
        ]
        if not matches:
            terms = suggestion(str(wanted), (coefficient.term for coefficient in coefficients))
            raise ShrinkwoodError(
                "keep names {wanted!r}, which no model has. {hint}", wanted=wanted, hint=terms
            )
        for coefficient in matches:
            places.setdefault(coefficient.meaning, len(places))
    equations = list(dict.fromkeys(row.equation for row in rows))
    return sorted(
        (row for row in rows if row.coefficient.meaning in places),
        key=lambda row: (equations.index(row.equation), places[row.coefficient.meaning]),
    )


def _row_names(rows: list[TableRow], wording: Wording) -> Iterator[str]:
    """Rows that would read alike also give their baselines, or else the formula's own words."""
    names = [(row.equation, wording.of_coefficient(row.coefficient)) for row in rows]
    counts = Counter(names)
    for (equation, name), (_equation, coefficient) in zip(names, rows, strict=True):
        if counts[equation, name] > 1:
            baselines = ", ".join(p.baseline for p in coefficient.parts if p.baseline is not None)
            detail = _("against {level}", level=baselines) if baselines else coefficient.name
            name = f"{name} ({detail})"
        yield f"{equation} · {name}" if equation else name


def _factor_of(row: TableRow) -> tuple[str, Part | None]:
    """Its equation and, if it is a level set against a reference, the factor without the level."""
    parts = row.coefficient.parts
    is_level = len(parts) == 1 and parts[0].baseline is not None and not parts[0].is_yes
    return row.equation, parts[0]._replace(level=None) if is_level else None


@dataclass(frozen=True)
class _RegressionLayout:
    """Each model has a cell for its estimate and, if `has_p_values`, another for its p-value."""

    wording: Wording
    has_intervals: bool
    has_p_values: bool
    thresholds: list[float]
    digits: int | None

    def table(
        self,
        columns: list[TableColumn],
        rows: list[TableRow],
        about: dict[str, list[Any]],
        is_named: bool,
    ) -> PaperTable:
        lines = [*self._estimates(columns, rows), *self._variances(columns)]
        n_estimates, responses = len(lines), [c.response(self.wording) for c in columns]
        widths = [1 + (self.has_p_values and _has_p_values(column)) for column in columns]
        if self.has_intervals or self.has_p_values:
            titles = [c.name for c in columns] if is_named or len(columns) > 1 else responses
            groups = list(zip(titles, widths, strict=True))
            headers = [[self._header(column), _("p-value")] for column in columns]
            if titles != responses and any(responses):
                about = {_("Response"): responses} | about
        else:
            groups = [(name, len(list(run))) for name, run in groupby(responses)]
            headers = [[column.name] for column in columns]
        lines += [(title, [[cell, ""] for cell in cells]) for title, cells in about.items()]
        header, *body = (
            [name, *(cell for pair, n in zip(pairs, widths, strict=True) for cell in pair[:n])]
            for name, pairs in [("", headers), *lines]
        )
        return PaperTable(
            pd.DataFrame(body, columns=header, dtype=object),
            "l".ljust(len(header), "c"),
            groups=groups if any(title for title, _span in groups) else [],
            notes=list(dict.fromkeys(self._notes(columns, rows))),
            rules=[0, n_estimates] if about else [0],
            errors_below=True,
            booktabs=True,
        )

    def _header(self, column: TableColumn) -> str:
        name = column.ratio_name
        name = _(_ABBREVIATIONS.get(name, name)) if name else _("Estimate")
        if not self.has_intervals:
            return name
        if column.level is None:
            return _("{estimate} (CI)", estimate=name)
        return _("{estimate} ({level:g}% CI)", estimate=name, level=100 * column.level)

    def _estimates(
        self, columns: list[TableColumn], rows: list[TableRow]
    ) -> Iterator[tuple[str, list[list[Any]]]]:
        names = dict(zip((row.key for row in rows), _row_names(rows, self.wording), strict=True))
        for (equation, factor), group in groupby(rows, _factor_of):
            run, is_nested = list(group), self.has_intervals and factor is not None
            if factor is not None and is_nested:
                name = self.wording.of_expression(factor.variable)
                yield " · ".join(filter(None, [equation, name])), [["", ""]] * len(columns)
                reference = [
                    row for row in run if row.coefficient.parts[0].level == factor.baseline
                ]
                run = [row for row in run if row not in reference]
                yield (
                    Indented(self.wording.of_level(factor.source, str(factor.baseline))),
                    [self._reference_cells(reference, run, column) for column in columns],
                )
            for row in run:
                name = names[row.key]
                if is_nested:
                    (part,) = row.coefficient.parts
                    level = self.wording.of_level(part.source, str(part.level))
                    name = Indented(self.wording.label(row.coefficient.name) or level)
                yield name, [self._cells(c.figures.get(row.key), c) for c in columns]

    def _reference_cells(
        self, reference: list[TableRow], others: list[TableRow], column: TableColumn
    ) -> list[Any]:
        """A table of means has a figure for the reference level too."""
        if column.has_terms and any(row.key in column.figures for row in others):
            return [_("Reference"), ""]
        return self._cells(column.figures.get(reference[0].key) if reference else None, column)

    def _variances(self, columns: list[TableColumn]) -> Iterator[tuple[str, list[list[Any]]]]:
        variances = [column.fit.variances if column.fit else {} for column in columns]
        for name in dict.fromkeys(name for of_model in variances for name in of_model):
            values = (Figures(v[name]) if name in v else None for v in variances)
            yield name, [self._cells(*pair) for pair in zip(values, columns, strict=True)]

    def _cells(self, figures: Figures | None, column: TableColumn) -> list[Any]:
        if figures is None:
            return ["", ""]
        if math.isnan(figures.estimate):
            return [_("not estimable"), ""]
        marks = "*" * sum(figures.p_value < threshold for threshold in self.thresholds)
        p_value = p_value_text(figures.p_value)
        decimals = self._decimals(figures, bool(column.ratio_name))
        estimate, error, _p, low, high = (
            number(value)
            if decimals is None or (column.ratio_name and value >= _LARGEST_RATIO)
            else fixed(value, decimals)
            for value in figures
        )
        if not self.has_intervals:
            return [Cell(estimate, error, marks), p_value and Cell(p_value)]
        if low and high:
            estimate += f" ({_('{low} to {high}', low=low, high=high)})"
        return [Cell(estimate, marks=marks), p_value and Cell(p_value)]

    def _decimals(self, figures: Figures, is_ratio: bool) -> int | None:
        """Enough to show the uncertainty; None if it takes an exponent."""
        if self.digits is not None:
            return self.digits
        least, sizes = _DECIMALS, [figures.std_error]
        if self.has_intervals:
            sizes = [(figures.conf_high - figures.conf_low) / 4]
            if is_ratio and not math.isnan(sizes[0]):
                least, sizes = _RATIO_DECIMALS, [*sizes, figures.estimate]
        size = min((size for size in sizes if size > 0), default=1.0)
        return next((d for d in range(least, _MOST_DECIMALS + 1) if round(size, d)), None)

    def _notes(self, columns: list[TableColumn], rows: list[TableRow]) -> Iterator[str]:
        if self.has_intervals:
            ratios = dict.fromkeys(c.ratio_name for c in columns)
            legend = [
                _("{name}: {value}", name=_(short), value=_(name).lower())
                for name, short in _ABBREVIATIONS.items()
                if name in ratios
            ]
            yield ". ".join([*legend, _("CI: confidence interval.")])
        else:
            yield _("Standard errors in parentheses.")
        if self.thresholds:
            stars = enumerate(self.thresholds, 1)
            yield ", ".join(f"{'*' * k} p < {localised(f'{p:g}')}" for k, p in stars) + "."
        # A factor that has a row for its reference level needs no note.
        nested = {_factor_of(row)[1] for row in rows} if self.has_intervals else set()
        parts = (part for row in rows for part in row.coefficient.parts)
        yield from baseline_notes(
            [part for part in parts if part._replace(level=None) not in nested], self.wording
        )
        yield from cautions(columns, rows, self.wording, not self.has_intervals)


def _has_p_values(column: TableColumn) -> bool:
    return not all(math.isnan(figures.p_value) for figures in column.figures.values())
