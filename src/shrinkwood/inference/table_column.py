"""A column of a paper's table: from a model, a bootstrap or any table of estimates."""

import re
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.formula.expressions import column, without_factor
from shrinkwood.design.frames.table import label
from shrinkwood.design.groups import group_in_words
from shrinkwood.design.wording import Coefficient, Part, Wording, coefficients_of
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.base import Model
from shrinkwood.estimator.narrowing import has_coefficients, has_penalty_path
from shrinkwood.inference.estimates import EstimatesTable, Provenance, Subject
from shrinkwood.inference.reported import Reportable, ReportedFit, Tabulated
from shrinkwood.inference.wald import as_ratios
from shrinkwood.language import _, deferred, percent

_TERM_INDEXES = (None, "term", "variable")
_LEVEL_OF_FACTOR = re.compile(r"([^\[\]]+)\[T\.([^\]]*)\]")
_RATIO, _RISK_RATIO = deferred("Ratio"), deferred("Risk ratio")


class Figures(NamedTuple):
    """The columns of a table of estimates that a paper shows; NaN where it has none."""

    estimate: float
    std_error: float = np.nan
    p_value: float = np.nan
    conf_low: float = np.nan
    conf_high: float = np.nan


class TableRow(NamedTuple):
    """A coefficient in one equation: a multinomial model's class, or a group of rows."""

    equation: str
    coefficient: Coefficient

    @property
    def key(self) -> object:
        return self.equation, self.coefficient.meaning


class TableColumn:
    """What a table shows of one source of estimates. `fit` is None if that is itself a table.

    `level` is that of its intervals, if it is known. `ratio_name` is None unless it shows ratios.
    Its rows are a formula's terms if it `has_terms`, and else the values of a column.
    """

    def __init__(self, name: str, source: object, exponentiate: bool, level: float | None) -> None:
        self.name, self.fit = name, reported_fit(source)
        fit = self.fit
        table = _table_of(source) if fit is None else fit.estimates.table(level or 0.95)
        self.level: float | None = table.attrs.get("level")
        if level is not None and self.level not in (None, level):
            raise ShrinkwoodError(
                "This table of estimates has {given} intervals. Compute it with level={level}.",
                given=percent(table.attrs["level"]),
                level=level,
            )
        self.level = self.level or level
        estimates = table.estimates if isinstance(table, EstimatesTable) else None
        self.covariance = estimates and estimates.covariance
        self.subject = Subject(*map(table.attrs.get, Subject._fields))
        self.notes = list(table.attrs.get("notes", ()))
        origin = fit or (estimates and estimates.provenance) or _provenance_of(source)
        self.design = origin.design if origin else None
        self.statistics = dict(origin.statistics) if origin else {}
        self.ratio_name, self.is_coefficients = None, table.index.names[-1] == "term"
        if table.attrs.get("are_ratios") or exponentiate:
            of_risks = origin and not self.is_coefficients and "positive_class" in table.attrs
            self.ratio_name = (origin and origin.ratio_name) or (
                _RISK_RATIO if of_risks else _RATIO
            )
        table = table.reindex(columns=list(Figures._fields))
        if exponentiate and not table.attrs.get("are_ratios"):
            if origin:
                check_ratios(origin.ratio_name)
            table = as_ratios(table)
        if self.ratio_name:
            table["std_error"] *= table["estimate"]
        self._table, self.has_terms = table, bool(fit) or table.index.names[-1] in _TERM_INDEXES

    def coefficients(self) -> Mapping[str, Coefficient]:
        """By name, what each estimate multiplies, as far as its source tells."""
        if self.fit and self.fit.coefficients:
            return self.fit.coefficients
        return coefficients_of(self.design) if self.design and self.has_terms else {}

    def name_rows(self, of_others: Mapping[str, Coefficient], wording: Wording) -> None:
        """Set `rows` and their `figures`. A bare table takes its terms' meaning from the others."""
        coefficients, table = {**of_others, **self.coefficients()}, self._table
        *outer, inner = table.index.names
        self.rows: list[TableRow] = []
        for key in table.index:
            *groups, term = map(label, key if isinstance(key, tuple) else [key])
            equation = ", ".join(_group(*pair, wording) for pair in zip(outer, groups, strict=True))
            if self.has_terms:
                coefficient = coefficients.get(term) or _guessed(term)
            else:
                coefficient = _of_level(str(inner), term, of_others)
            self.rows.append(TableRow(equation, coefficient))
        figures = [Figures(*row) for row in table.to_numpy(float).tolist()]
        if self.fit and self.fit.cutpoints is not None:
            cuts = self.fit.cutpoints.table(self.level or 0.95).assign(p_value=np.nan)
            for between, row in cuts[list(Figures._fields)].iterrows():
                name = _("Cutpoint {between}", between=between)
                self.rows.append(TableRow("", Coefficient(name, "Intercept")))
                figures.append(Figures(*row))
        # Of a column written twice, as g and C(g), the first has the estimate.
        self.figures = dict(reversed([*zip((row.key for row in self.rows), figures, strict=True)]))

    def names_shown(self, rows: list[TableRow], wording: Wording) -> dict[Hashable, str]:
        """For each of its estimates that is among `rows`, the reader's name."""
        shown, names = {row.key for row in rows}, dict[Hashable, str]()
        for key, row in zip(self._table.index, self.rows, strict=False):
            if row.key in shown:
                names[key] = names[row.coefficient.name] = wording.of_coefficient(row.coefficient)
        return names

    def response(self, wording: Wording) -> str:
        """With its positive class. It is empty for a table that does not say."""
        name = self.subject.response or ""
        name = wording.label(name) or name
        if self.design:
            response = self.design.formula.response
            name = wording.of_expression(without_factor(response)) if response else "y"
        positive = self.subject.positive_class
        return f"{name} = {positive}" if name and positive is not None else name

    def event(self, wording: Wording) -> str:
        name, sign, value = (self.subject.event or "").partition(" = ")
        return (wording.label(name) or name) + sign + value

    def absorbed(self, wording: Wording) -> list[str]:
        return [
            wording.label(factor.name) or " × ".join(map(wording.of_expression, factor.parts))
            for factor in (self.design.absorbed if self.design else ())
        ]


def check_ratios(ratio_name: str | None) -> None:
    if ratio_name is None:
        raise ShrinkwoodError(
            "This model's coefficients are not the logs of ratios. Leave exponentiate out."
        )


def named_models(models: Any) -> dict[str, Any]:
    """A dict's keys, or else "(1)", "(2)" and so on."""
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        several = models if isinstance(models, list | tuple | Iterator) else [models]
        named = {f"({k})": model for k, model in enumerate(several, 1)}
    if not named:
        raise ShrinkwoodError("Give at least one fitted model.")
    return named


def reported_fit(source: object) -> ReportedFit | None:
    source = source.protocol if isinstance(source, Model) else source
    return source.reported() if isinstance(source, Reportable) else None


def _provenance_of(source: object) -> Provenance | None:
    """Of a model whose coefficients are selected or shrunk, and so are no `Estimates`."""
    if not has_coefficients(source):
        return None
    ratio_name = source.protocol.family_object.ratio_name if has_penalty_path(source) else None
    return Provenance(source.design_, {"n": source.n_rows_}, ratio_name)


def _table_of(source: object) -> pd.DataFrame:
    table = source
    if isinstance(source, pd.Series):
        table = source.to_frame(source.name if isinstance(source.name, str) else _("Estimate")).T
    elif not isinstance(source, pd.DataFrame) and isinstance(source, Tabulated):
        table = source.table
    elif has_coefficients(source):  # selected or shrunk, and so without errors
        table = source.coef_table()
    if not isinstance(table, pd.DataFrame) or "estimate" not in table:
        raise ShrinkwoodError(
            "regression_table takes fitted models with coefficients, such as OLS, GLM or Cox,"
            " or tables with a column 'estimate', and not this {name}.",
            name=type(source).__name__,
        )
    if "term" in table:
        table = table.set_index("term")
    if table.index.has_duplicates:
        raise ShrinkwoodError("Two rows of a table of estimates have one name. Rename one.")
    if len(table) == 1 and isinstance(table.index, pd.RangeIndex):
        table = table.rename(index=lambda _row: _("Estimate"))
    return table


def _group(name: Hashable, value: str, wording: Wording) -> str:
    if name in (None, "class"):
        return value
    value = wording.of_level(str(name), group_in_words(value))
    return f"{wording.label(str(name)) or name} = {value}"


def _of_level(name: str, level: str, of_others: Mapping[str, Coefficient]) -> Coefficient:
    """A level's mean shares the row of its effect, and the baseline's that of the reference."""
    part = Part(column(name), group_in_words(level))
    for parts in (coefficient.parts for coefficient in of_others.values()):
        if len(parts) == 1 and parts[0].source == name and level in parts[0][1:]:
            part = parts[0]._replace(level=level)
    return Coefficient(f"{name}[{level}]", name, (part,))


def _guessed(term: str) -> Coefficient:
    """From its name alone, which does not tell a factor's baseline."""
    if match := _LEVEL_OF_FACTOR.fullmatch(term):
        return Coefficient(term, match[1], (Part(column(match[1]), match[2]),))
    return Coefficient(term, term, () if term == "Intercept" else (Part(column(term)),))
