"""What a paper's table says under its estimates: the rows about each model, and the notes."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import one_or_several
from shrinkwood.design.wording import Part, Wording, coefficients_of
from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.inference.estimates import LOG_SCALE, worded
from shrinkwood.inference.table_column import TableColumn, TableRow
from shrinkwood.language import _, deferred, fixed, number
from shrinkwood.results.table import Cell

_DECIMALS = 3
# Each entry of `fit_stats` that is shown, with its decimals; None follows `digits`.
_STATISTICS = {
    "n": (deferred("N"), 0),
    "n_events": (deferred("Events"), 0),
    "response_mean": (deferred("Mean of the response"), None),
    "r2": (deferred("R²"), None),
    "r2_within": (deferred("Within R²"), None),
    "pseudo_r2": (deferred("Pseudo-R² (McFadden)"), None),
    "r2_marginal": (deferred("Marginal R²"), None),
    "r2_conditional": (deferred("Conditional R²"), None),
    "icc": (deferred("ICC"), None),
    "first_stage_f": (deferred("First-stage F"), 1),
    "concordance": (deferred("Concordance"), None),
    "aic": (deferred("AIC"), 1),
}


def about_models(
    columns: list[TableColumn], wording: Wording, digits: int | None, rows: object
) -> dict[str, list[Any]]:
    """By title, a cell for each column. The user's `rows` come after the specification."""
    specification, added = dict(_specification(columns, wording)), _user_rows(rows, len(columns))
    statistics = dict(_statistics(columns, wording, digits))
    standard = specification | statistics
    for title, cells in added.items():
        if cells is None and title not in standard:
            raise ShrinkwoodError(
                "rows drops {title!r}, which the table does not have. {hint}",
                title=title,
                hint=suggestion(title, (name for name in standard if any(standard[name]))),
            )
    titles = [*specification, *(title for title in added if title not in standard), *statistics]
    about = {title: added.get(title, standard.get(title)) for title in titles}
    return {
        title: cells for title, cells in about.items() if cells and (any(cells) or title in added)
    }


def _user_rows(rows: object, count: int) -> dict[str, list[Any] | None]:
    if not isinstance(rows, Mapping | None):
        raise ShrinkwoodError("rows must be a dict, such as {'Controls': ['No', 'Yes']}.")
    added: dict[str, list[Any] | None] = {}
    for title, values in (rows or {}).items():
        given = one_or_several(values)
        if values is not None and len(given) != count:
            raise ShrinkwoodError(
                "rows[{title!r}] needs one entry for each model: {count}, and not {given}.",
                title=title,
                count=count,
                given=len(given),
            )
        added[str(title)] = None if values is None else [*map(_user_cell, given)]
    return added


def _user_cell(value: Any) -> Cell | str:
    if isinstance(value, bool | np.bool_):
        return _("Yes") if value else _("No")
    if pd.isna(value) is True:
        return ""
    return Cell(number(float(value), 4)) if isinstance(value, Real) else str(value)


def _specification(columns: list[TableColumn], wording: Wording) -> Iterator[tuple[str, list[Any]]]:
    methods = [column.fit.method if column.fit else "" for column in columns]
    if set(methods) != {_("OLS")}:
        yield _("Model"), methods
    yield _("Event"), [column.event(wording) for column in columns]
    absorbed = [column.absorbed(wording) for column in columns]
    for factor in dict.fromkeys(name for of_model in absorbed for name in of_model):
        answers = [
            (_("Yes") if factor in of_model else _("No")) if column.design else ""
            for column, of_model in zip(columns, absorbed, strict=True)
        ]
        yield _("Fixed effects: {name}", name=factor), answers
    yield _("Strata"), [_strata(column, wording) for column in columns]
    yield _("Weights"), [_weights(column, wording) for column in columns]


def _strata(column: TableColumn, wording: Wording) -> str:
    if column.design is None:
        return ""
    formula = column.design.formula
    return ", ".join(wording.of_expression(formula.expressions[name]) for name in formula.strata)


def _weights(column: TableColumn, wording: Wording) -> str:
    setting = column.fit and column.fit.weights
    if isinstance(setting, str):
        return wording.label(setting) or setting
    return "" if setting is None else _("Yes")


def _statistics(
    columns: list[TableColumn], wording: Wording, digits: int | None
) -> Iterator[tuple[str, list[Any]]]:
    for key, (title, decimals) in _STATISTICS.items():
        places = next(d for d in (decimals, digits, _DECIMALS) if d is not None)
        values = (
            np.nan if key == "aic" and "r2" in c.statistics else c.statistics.get(key, np.nan)
            for c in columns
        )
        yield _(title), ["" if np.isnan(v) else Cell(fixed(v, places)) for v in values]
        if key == "n":
            details = [column.fit.details if column.fit else {} for column in columns]
            for name in dict.fromkeys(name for of_model in details for name in of_model):
                yield name, [_user_cell(of_model.get(name)) for of_model in details]
    kinds = [
        column.covariance.label(lambda name: wording.label(name) or name)
        if column.covariance
        else ""
        for column in columns
    ]
    yield _("Standard errors"), kinds
    counts = (c.covariance and c.covariance.statistics().get("n_clusters") for c in columns)
    yield _("No. of clusters"), [*map(_user_cell, counts)]


def baseline_notes(parts: Sequence[Part], wording: Wording) -> Iterator[str]:
    for part in parts:
        if part.baseline is not None and not part.is_yes:
            name = wording.of_expression(part.variable)
            level = wording.of_level(part.source, part.baseline)
            yield _("Baseline of {name}: {level}.", name=name, level=level)


def cautions(
    columns: list[TableColumn], rows: list[TableRow], wording: Wording, shows_errors: bool
) -> Iterator[str]:
    """Each once, after the names of the columns that it is about, unless it is about all."""
    names_by_caution: dict[str, list[str]] = {}
    for column in columns:
        for caution in _cautions(column, rows, wording, shows_errors):
            names_by_caution.setdefault(caution, []).append(column.name)
    for caution, names in names_by_caution.items():
        yield caution if len(names) == len(columns) else f"{', '.join(names)} — {caution}"


def _cautions(
    column: TableColumn, rows: list[TableRow], wording: Wording, shows_errors: bool
) -> Iterator[str]:
    if column.ratio_name and shows_errors:
        yield _("{ratio}, with errors by the delta method.", ratio=_(column.ratio_name))
    baseline = column.subject.baseline_class
    if column.is_coefficients and baseline is not None and any(r.equation for r in column.rows):
        yield _("Each class is set against {level}.", level=baseline)
    if column.design and (instruments := column.design.instruments):
        shown = [*map(wording.of_coefficient, coefficients_of(instruments).values())]
        yield _("Instruments: {names}.", names=", ".join(shown[:5] + ["…"] * (len(shown) > 5)))
    notes = (note for note in column.notes if note != LOG_SCALE)  # no error is shown on that scale
    yield from worded(notes, column.names_shown(rows, wording))
    if "uncentred" in column.statistics and "r2" in column.statistics:
        yield _("With no constant, R² is uncentred.")
