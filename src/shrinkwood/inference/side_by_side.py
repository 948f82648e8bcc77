"""The regression table of a paper: several models side by side."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.formula.expressions import without_factor
from shrinkwood.design.wording import Coefficient, Wording, chosen, coefficients_of
from shrinkwood.errors import (
    ShrinkwoodError,
    check_choice,
    check_integer,
    check_number,
    suggestion,
)
from shrinkwood.estimator.base import Model
from shrinkwood.inference.estimates import worded
from shrinkwood.inference.reported import Reportable, ReportedFit
from shrinkwood.language import LANGUAGES, _, current, deferred, localised, number, speaking
from shrinkwood.results.summary import PaperTable
from shrinkwood.results.table import Cell

_STARS = (0.1, 0.05, 0.01)
_DECIMALS, _MOST_DECIMALS = 3, 8
# Each entry of `fit_stats` that is shown, with its decimals; None follows `digits`.
_STATISTICS = {
    "n": (deferred("N"), 0),
    "n_events": (deferred("Events"), 0),
    "r2": (deferred("R²"), None),
    "r2_within": (deferred("Within R²"), None),
    "first_stage_f": (deferred("First-stage F"), 1),
    "concordance": (deferred("Concordance"), None),
    "aic": (deferred("AIC"), 1),
}


class _Row(NamedTuple):
    """A coefficient in one equation; only a multinomial model has several equations."""

    equation: str
    coefficient: Coefficient

    @property
    def key(self) -> object:
        return self.equation, self.coefficient.meaning


class _ModelColumn:
    """What the table shows of one fit."""

    def __init__(self, name: str, fit: ReportedFit, exponentiate: bool) -> None:
        self.name, self.fit, self.design, self.stats = name, fit, fit.design, fit.statistics
        table: pd.DataFrame = fit.estimates.table()
        if exponentiate:
            check_ratios(fit)
            ratios = np.exp(table["estimate"])
            table = table.assign(estimate=ratios, std_error=ratios * table["std_error"])
        coefficients = fit.coefficients or coefficients_of(self.design)
        self.rows: list[_Row] = []
        for key in table.index:
            equation, term = key if isinstance(key, tuple) else ("", key)
            self.rows.append(_Row(str(equation), coefficients.get(term) or Coefficient(term, term)))
        if fit.cutpoints is not None:
            cuts = fit.cutpoints.table().assign(p_value=np.nan)
            names = (_("Cutpoint {between}", between=between) for between in cuts.index)
            self.rows += [_Row("", Coefficient(name, "Intercept")) for name in names]
            table = pd.concat([table, cuts])
        figures = table[["estimate", "std_error", "p_value"]].to_numpy().tolist()
        # Of a column written twice, as g and C(g), the first has the estimate.
        self.figures = dict(reversed([*zip((row.key for row in self.rows), figures, strict=True)]))

    def names_shown(self, rows: list[_Row], wording: Wording) -> dict[Hashable, str]:
        """For each of its estimates that is among `rows`, the reader's name."""
        shown, names = {row.key for row in rows}, dict[Hashable, str]()
        for key, row in zip(self.fit.estimates.index, self.rows, strict=False):
            if row.key in shown:
                names[key] = names[row.coefficient.name] = wording.of_coefficient(row.coefficient)
        return names

    def response(self, wording: Wording) -> str:
        response = self.design.formula.response
        name = wording.of_expression(without_factor(response)) if response else "y"
        positive = self.fit.estimates.subject.positive_class
        return name if positive is None else f"{name} = {positive}"

    def absorbed(self, wording: Wording) -> list[str]:
        return [
            wording.label(factor.name) or " × ".join(map(wording.of_expression, factor.parts))
            for factor in self.design.absorbed
        ]


def _reported(model: object) -> ReportedFit:
    if not (isinstance(model, Model) and isinstance(protocol := model.protocol, Reportable)):
        raise ShrinkwoodError(
            "regression_table takes fitted models with standard errors, such as OLS, GLM or"
            " Cox, and not a {name}.",
            name=type(model).__name__,
        )
    return protocol.reported()


def check_ratios(fit: ReportedFit) -> None:
    if fit.ratio_name is None:
        raise ShrinkwoodError(
            "This model's coefficients are not the logs of ratios. Leave exponentiate out."
        )


def regression_table(
    models: Any,
    *,
    keep: str | Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    stars: bool | Sequence[float] = False,
    digits: int | None = None,
    exponentiate: bool = False,
    lang: str | None = None,
) -> PaperTable:
    """Fitted models side by side, with standard errors in parentheses.

    The result prints, shows in a notebook, and goes to `write_table`.

    Args:
        models: a list, or a dict whose keys head the columns. `DML` and `CausalForest` give
            their average effect, on the row of the treatment.
        keep: the columns, terms or coefficients to show, in this order.
        labels: the words for columns, terms or coefficients.
        stars: True marks p-values below 0.1, 0.05 and 0.01; a list gives other thresholds.
        digits: decimals. By default 3, and more where a standard error would show as zero.
        exponentiate: show odds, rate or hazard ratios, with errors by the delta method.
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
    R²                         0.038        0.115
    Within R²                               0.076
    Standard errors          Classical   Robust (HC1)
    Standard errors in parentheses.
    """
    lang = current() if lang is None else lang
    check_choice("lang", lang, LANGUAGES)
    check_integer("digits", digits, 0, optional=True)
    if labels is not None and not isinstance(labels, Mapping):
        raise ShrinkwoodError("labels must be a dict, such as {'educ': 'Years of schooling'}.")
    thresholds, wording = _thresholds(stars), Wording(labels)
    with speaking(lang):
        columns = [
            _ModelColumn(name, _reported(model), exponentiate)
            for name, model in _named(models).items()
        ]
        rows = _kept(_merged(columns), keep, wording)
        body: list[list[Any]] = [
            [name, *(_cell(c.figures.get(row.key), digits, thresholds) for c in columns)]
            for name, row in zip(_row_names(rows, wording), rows, strict=True)
        ]
        body += _about_models(columns, wording, digits)
        responses = groupby(column.response(wording) for column in columns)
        notes = _notes(columns, rows, wording, thresholds, exponentiate)
        return PaperTable(
            pd.DataFrame(body, columns=["", *(c.name for c in columns)], dtype=object),
            "l" + "c" * len(columns),
            groups=[(name, len(list(run))) for name, run in responses],
            notes=list(dict.fromkeys(notes)),
            rules=[0, len(rows)],
            errors_below=True,
            booktabs=True,
        )


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        several = models if isinstance(models, list | tuple | Iterator) else [models]
        named = {f"({k})": model for k, model in enumerate(several, 1)}
    if not named:
        raise ShrinkwoodError("regression_table needs at least one fitted model.")
    return named


def _thresholds(stars: Any) -> list[float]:
    if isinstance(stars, bool):
        return list(_STARS) if stars else []
    thresholds = list(stars) if isinstance(stars, list | tuple) else [stars]
    for threshold in thresholds:
        check_number("stars", threshold, 0, 1, strict=True)
    return sorted(set(thresholds), reverse=True)


def _merged(columns: list[_ModelColumn]) -> list[_Row]:
    """Each row once, as it first appears. An equation's rows stay together, its constants last."""
    rows: dict[object, _Row] = {}
    for column in columns:
        for row in column.rows:
            rows.setdefault(row.key, row)
    equations = list(dict.fromkeys(row.equation for row in rows.values()))
    return sorted(
        rows.values(), key=lambda r: (equations.index(r.equation), not r.coefficient.parts)
    )


def _kept(rows: list[_Row], keep: str | Sequence[str] | None, wording: Wording) -> list[_Row]:
    if keep is None:
        return rows
    coefficients, places = [row.coefficient for row in rows], dict[object, int]()
    for wanted in [keep] if isinstance(keep, str) else keep:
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


def _row_names(rows: list[_Row], wording: Wording) -> Iterator[str]:
    """Rows that would read alike also give their baselines, or else the formula's own words."""
    names = [(row.equation, wording.of_coefficient(row.coefficient)) for row in rows]
    counts = Counter(names)
    for (equation, name), (_equation, coefficient) in zip(names, rows, strict=True):
        if counts[equation, name] > 1:
            baselines = ", ".join(p.baseline for p in coefficient.parts if p.baseline is not None)
            detail = _("against {level}", level=baselines) if baselines else coefficient.name
            name = f"{name} ({detail})"
        yield f"{equation} · {name}" if equation else name


def _fixed(value: float, decimals: int) -> str:
    return localised(f"{value:z,.{decimals}f}") if math.isfinite(value) else number(value)


def _cell(figures: list[float] | None, digits: int | None, thresholds: list[float]) -> Cell | str:
    if figures is None:
        return ""
    estimate, error, p_value = figures
    if math.isnan(estimate):
        return _("not estimable")
    marks = "*" * sum(p_value < threshold for threshold in thresholds)
    if digits is None:
        digits = _DECIMALS
        while error > 0 and round(error, digits) == 0 and digits <= _MOST_DECIMALS:
            digits += 1
        if digits > _MOST_DECIMALS:
            return Cell(number(estimate), number(error), marks)
    return Cell(_fixed(estimate, digits), _fixed(error, digits), marks)


def _about_models(
    columns: list[_ModelColumn], wording: Wording, digits: int | None
) -> Iterator[list[Any]]:
    methods = [column.fit.method for column in columns]
    if set(methods) != {_("OLS")}:
        yield [_("Model"), *methods]
    absorbed = [column.absorbed(wording) for column in columns]
    for factor in dict.fromkeys(name for of_model in absorbed for name in of_model):
        answers = (_("Yes") if factor in of_model else _("No") for of_model in absorbed)
        yield [_("Fixed effects: {name}", name=factor), *answers]
    strata = [
        ", ".join(wording.of_expression(formula.expressions[name]) for name in formula.strata)
        for formula in (column.design.formula for column in columns)
    ]
    if any(strata):
        yield [_("Strata"), *strata]
    weights = [column.fit.weights for column in columns]
    if any(setting is not None for setting in weights):
        named = (
            (wording.label(setting) or setting)
            if isinstance(setting, str)
            else ""
            if setting is None
            else _("Yes")
            for setting in weights
        )
        yield [_("Weights"), *named]
    for key, (title, decimals) in _STATISTICS.items():
        places = next(d for d in (decimals, digits, _DECIMALS) if d is not None)
        values = [np.nan if key == "aic" and "r2" in c.stats else c.stats.get(key) for c in columns]
        if pd.notna(values).any():
            yield [_(title), *("" if pd.isna(v) else Cell(_fixed(v, places)) for v in values)]
    covariances = [column.fit.estimates.covariance for column in columns]
    kinds = (c.label(lambda name: wording.label(name) or name) for c in covariances)
    yield [_("Standard errors"), *kinds]
    counts = [number(column.stats.get("n_clusters", np.nan)) for column in columns]
    if any(counts):
        yield [_("No. of clusters"), *(count and Cell(count) for count in counts)]


def _notes(
    columns: list[_ModelColumn],
    rows: list[_Row],
    wording: Wording,
    thresholds: list[float],
    exponentiate: bool,
) -> Iterator[str]:
    yield _("Standard errors in parentheses.")
    if thresholds:
        legend = (f"{'*' * k} p < {localised(f'{p:g}')}" for k, p in enumerate(thresholds, 1))
        yield ", ".join(legend) + "."
    for row in rows:
        for part in row.coefficient.parts:
            if part.baseline is not None and not part.is_yes:
                name = wording.of_expression(part.variable)
                yield _("Baseline of {name}: {level}.", name=name, level=part.baseline)
    cautions: dict[str, list[str]] = {}
    for column in columns:
        for caution in _cautions(column, rows, wording, exponentiate):
            cautions.setdefault(caution, []).append(column.name)
    for caution, names in cautions.items():
        is_general = len(names) == len(columns)
        yield caution if is_general else f"{', '.join(names)} — {caution}"


def _cautions(
    column: _ModelColumn, rows: list[_Row], wording: Wording, exponentiate: bool
) -> Iterator[str]:
    if exponentiate:
        yield _("{ratio}, with errors by the delta method.", ratio=_(str(column.fit.ratio_name)))
    if any(row.equation for row in column.rows):
        yield _(
            "Each class is set against {level}.", level=column.fit.estimates.subject.baseline_class
        )
    if instruments := column.design.instruments:
        shown = [*map(wording.of_coefficient, coefficients_of(instruments).values())]
        yield _("Instruments: {names}.", names=", ".join(shown[:5] + ["…"] * (len(shown) > 5)))
    yield from worded(column.fit.estimates.notes(), column.names_shown(rows, wording))
    if "uncentred" in column.stats and "r2" in column.stats:
        yield _("With no constant, R² is uncentred.")
