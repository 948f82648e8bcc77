"""The columns that take part in an imputation, and their coding as predictors."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple, cast

import numpy as np

from shrinkwood.audit.screening import screen
from shrinkwood.design.formula.algebra import read_formula
from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.formula.terms import Formula
from shrinkwood.design.frames.infinity import infinity_error
from shrinkwood.design.frames.table import Table, as_factor, as_numbers
from shrinkwood.design.intake import training_sample
from shrinkwood.design.response.censored_times import Survival
from shrinkwood.design.structure.units import Structure
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.numerics.censored import product_limit

_MOST_DUMMIES = 50
_FEW_VALUES = 10
_ROWS_PER_DUMMY = 30
_FEW_CLUSTERS = 30
_MOST_GUESSES = 4
_DURATION = re.compile(r"(?i)time|temps|dur[aé]|follow|suivi|surv|d[eé]lai|days|jours|^t$")
_EVENT = re.compile(r"(?i)event|[eé]v[eéè]nement|statu[st]|dea[dt]|died|d[eé]c[eè]s|fail|^d$")


@dataclass(frozen=True, eq=False)
class Variable:
    """A column, as positions among its distinct values. A fill is one of those values.

    Attributes:
        codes: (rows,), with -1 for a gap.
        values: (distinct,), standardised and increasing; for classes, from their positions.
        encoding: (predictors, distinct): what each value is to the other columns' equations.
    """

    name: str
    kind: Literal["number", "ordered classes", "classes"]
    codes: np.ndarray
    values: np.ndarray
    encoding: np.ndarray

    @cached_property
    def gaps(self) -> np.ndarray:
        return np.flatnonzero(self.codes < 0)

    @cached_property
    def observed(self) -> np.ndarray:
        return np.flatnonzero(self.codes >= 0)

    def rows_holding(self, codes: np.ndarray) -> np.ndarray:
        """For each of these codes, a row that has it."""
        rows = np.empty(len(self.values), np.intp)
        rows[self.codes[self.observed]] = self.observed
        return np.asarray(rows[codes])


class Hazard(NamedTuple):
    """A survival `response`, its `columns`, and as `predictors` (2, rows) its event and Nelson and
    Aalen's cumulative hazard (White and Royston 2009)."""

    response: str
    columns: list[str]
    predictors: np.ndarray


@dataclass(frozen=True, eq=False)
class ImputationModel:
    """What the equations are made of. `clusters` codes the rows if they get random intercepts;
    with few clusters, the column `cluster` is a factor among the `variables` instead.

    `considered` also has the columns that were found to be empty, or to identify the clusters.
    """

    variables: list[Variable]
    hazards: list[Hazard]
    cluster: str | None
    clusters: np.ndarray | None
    considered: set[str]

    @classmethod
    def of(cls, table: Table, formulas: Sequence[str], cluster: str | None) -> "ImputationModel":
        """With no formula, every column takes part but identifiers and text."""
        texts = formulas or ["~ ."]
        written = [_as_written(text, table) for text in texts]
        named = {name for terms in written for name in _columns_read(terms)}
        absorbed = [name for terms in written for name in _absorbed(terms)]
        factors = {*absorbed, *(name for terms in written for name in _factors(terms))}
        considered = dict.fromkeys(name for text in texts for name in columns_needed(text, table))
        unit = Structure(texts, table).unit()

        def n_levels(name: str) -> int:
            return int(table.series(name).nunique())

        identifiers = {unit.column, *unit.identifiers} - named if unit else set()
        names = [
            c
            for c in considered
            if n_levels(c) >= 1 and not (c in identifiers and n_levels(c) >= _FEW_CLUSTERS)
        ]
        too_wide = [
            name
            for name in names
            if (name in factors or table.kind(name) == "factor")
            and n_levels(name) > _MOST_DUMMIES + 1
            and table.series(name).notna().all()
        ]
        if cluster is None:
            units = [unit.column] if unit and unit.column in identifiers else []
            cluster = max(absorbed or units or too_wide, key=n_levels, default=None)
        clusters = None
        if cluster is not None:
            codes, names = (
                as_factor(table.series(cluster)).codes,
                [c for c in names if c != cluster],
            )
            if 0 < n_levels(cluster) < _FEW_CLUSTERS:
                names, factors = [*names, cluster], {*factors, cluster}
            else:  # a row without a cluster is one by itself
                alone = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
                clusters = np.unique(alone, return_inverse=True)[1]
        variables = [_variable(table, name, name in factors) for name in names]
        responses = {r: None for terms in written if (r := _survival_response(terms))}
        hazards = [_hazard(table, r) for r in responses] or [*_likely_hazards(table, variables)]
        return cls(variables, hazards, cluster, clusters, {*considered})

    @property
    def incomplete(self) -> list[Variable]:
        return [variable for variable in self.variables if len(variable.gaps)]

    @cached_property
    def columns(self) -> set[str]:
        """Those that take part."""
        return {*filter(None, [self.cluster]), *(variable.name for variable in self.variables)}

    def method(self, variable: Variable) -> str:
        """Only matching has random intercepts, so under them it serves all that has an order."""
        if variable.kind == "classes":
            return "classes"
        if variable.kind == "number" or self.clusters is not None:
            return "matching"
        return "ordered classes" if len(variable.values) > 2 else "two classes"

    def has_levels_of(self, column: str) -> bool:
        """Whether each of its levels has an effect of its own in the equations."""
        coded = (v.name for v in self.variables if len(v.encoding) == len(v.values) - 1)
        return column in (self.cluster, *coded)

    def suits(self, formulas: Sequence[str], table: Table) -> bool:
        """Whether the equations hold all that a model of these formulas relates. What they leave
        out would be unrelated to the filled values, and its coefficient drawn towards 0."""
        needed = [name for formula in formulas for name in columns_needed(formula, table)]
        return not any(table.series(name).hasnans for name in needed) or all(
            self.columns.issuperset(_columns_read(terms))
            and self.considered.union(self.columns).issuperset(needed)
            and all(map(self.has_levels_of, _absorbed(terms)))
            and _survival_response(terms) in (None, *(hazard.response for hazard in self.hazards))
            for terms in (_as_written(formula, table) for formula in formulas)
        )


def absorbed_columns(formula: str, table: Table) -> list[str]:
    return _absorbed(_as_written(formula, table))


def _as_written(formula: str, table: Table) -> Formula:
    """With nothing in the place of a dot."""
    return read_formula(formula, table.names, table.names)


def columns_needed(formula: str, table: Table) -> list[str]:
    """Those that it names, and those of its dot that are neither identifiers nor text."""
    return _columns_read(read_formula(screen(formula, table, ())[0], table.names))


def _columns_read(terms: Formula) -> list[str]:
    """Less those that are only read as text."""
    texts = {name for name, e in terms.expressions.items() if e.operation == "text"}
    apart = [*terms.instruments, *(slope for term in terms.random for slope in term.slopes)]
    variables = [*terms.variables(), *terms.strata, *(v for term in apart for v in term)]
    names = [name for v in variables if v not in texts for name in terms.sources_of(v)]
    others = [*filter(None, [terms.response]), *terms.offsets]
    return [*(name for other in others for name in other.columns()), *names, *_absorbed(terms)]


def _absorbed(terms: Formula) -> list[str]:
    """The columns whose levels have fixed or random effects."""
    factors = [*terms.absorbed, *terms.groupings]
    return [name for term in factors for v in term for name in terms.sources_of(v)]


def _factors(terms: Formula) -> list[str]:
    """The columns that `C` reads as they stand."""
    sources = (node.arguments[0] for node in terms.nodes() if node.operation == "C")
    return [source.value for source in sources if source.operation == "column"]


def _variable(table: Table, name: str, is_factor: bool) -> Variable:
    series = table.series(name)
    is_factor = table.kind(name) == "factor" or is_factor
    if is_factor:
        positions = as_factor(series).codes
        numbers = np.where(positions < 0, np.nan, positions)
    elif np.isinf(numbers := as_numbers(series, name)).any():
        raise infinity_error(name, int(np.isinf(numbers).argmax()) + 1)
    is_observed, codes = ~np.isnan(numbers), np.full(len(numbers), -1)
    values, codes[is_observed], counts = np.unique(
        numbers[is_observed], return_inverse=True, return_counts=True
    )
    shares = counts / counts.sum()
    values = np.arange(len(values)) if is_factor else values / (np.abs(values).max() or 1)
    values = values - shares @ values
    values /= np.sqrt(shares @ values**2) or 1

    def dummies(levels: np.ndarray) -> np.ndarray:
        return np.asarray((levels[:, None] == np.arange(len(values))) - shares[levels, None])

    if is_factor or len(values) <= 2:
        encoding = dummies(np.argsort(-counts, kind="stable")[1 : 1 + _MOST_DUMMIES])
        is_ordered = len(values) <= 2 or getattr(series.dtype, "ordered", False)
        return Variable(
            name, "ordered classes" if is_ordered else "classes", codes, values, encoding
        )
    encoding = values[None]
    if len(values) <= min(_FEW_VALUES, counts.sum() / _ROWS_PER_DUMMY):  # they may code classes
        encoding = np.vstack([encoding, dummies(np.arange(1, len(values) - 1))])
    return Variable(name, "number", codes, values, encoding)


def _survival_response(terms: Formula) -> str | None:
    response = terms.response
    return response.name if response and response.operation == Survival.function else None


def _hazard(table: Table, response: str) -> Hazard:
    sample = training_sample(f"{response} ~ 1", table.frame, task=Survival.task)
    event = cast(Survival, sample.response).event
    curve = product_limit(sample.y, event)
    cumulative = np.cumsum(curve.events / curve.at_risk)[np.searchsorted(curve.times, sample.y)]
    predictors = np.zeros((2, sample.n_table))
    predictors[:, sample.rows] = [
        event - event.mean(),
        (cumulative - cumulative.mean()) / (cumulative.std() or 1),
    ]
    return Hazard(response, _columns_read(sample.design.formula), predictors)


def _likely_hazards(table: Table, variables: list[Variable]) -> Iterator[Hazard]:
    """Those that the columns' names suggest. A wrong guess only adds an idle predictor."""
    times = [v.name for v in variables if v.kind == "number" and _DURATION.search(v.name)]
    events = [v.name for v in variables if len(v.values) == 2 and _EVENT.search(v.name)]
    for time, event in [*product(times, events)][:_MOST_GUESSES]:
        with suppress(ShrinkwoodError):
            yield _hazard(table, f"Surv({quoted(time)}, {quoted(event)})")
