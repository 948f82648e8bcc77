"""The columns that a formula uses, coded once: numbers in one block, factors as level codes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.formula.expressions import LAGS, Expression, column, without_factor
from shrinkwood.design.formula.terms import Formula
from shrinkwood.design.formula.transforms import evaluate
from shrinkwood.design.frames.infinity import infinity_error
from shrinkwood.design.frames.table import (
    Factor,
    Table,
    as_factor,
    recoded,
    refuse_numbers_as_text,
)
from shrinkwood.design.lags import Panel, with_lags
from shrinkwood.design.levels.absorbed import Absorbed
from shrinkwood.design.limits import MAX_PREDICTOR_SIZE, check_size
from shrinkwood.design.response.kinds import as_listed, find_level
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _
from shrinkwood.runtime.records import saved

if TYPE_CHECKING:
    from shrinkwood.design.text.vocabulary import Documents, Vocabulary

_ROWS_PER_GROUP = 32


@saved("Schema")
@dataclass(frozen=True)
class Schema:
    """How each column is read. Factors and texts are keyed by variable: "g", "C(year)".

    Each of the `lags` is added to the table as a column, and then read like any other.
    """

    numbers: list[str]
    dates: list[str] = field(default_factory=list)
    factors: dict[str, Expression] = field(default_factory=dict)
    levels: dict[str, list[str]] = field(default_factory=dict)
    texts: dict[str, Expression] = field(default_factory=dict)
    absorbed: list[Absorbed] = field(default_factory=list)
    lags: dict[str, Expression] = field(default_factory=dict)
    panel: Panel | None = None
    ordered: list[str] = field(default_factory=list)
    """The factors whose levels were declared to be in order."""

    def predictors(self) -> list[str]:
        """The columns and lags that are coded, absorbed factors apart."""
        coded = [*self.factors.values(), *self.texts.values()]
        return list(dict.fromkeys([*self.numbers, *(c for e in coded for c in e.inputs())]))

    def sources_of(self, name: str) -> list[str]:
        return self.lags[name].columns() if name in self.lags else [name]

    def sources(self) -> list[str]:
        """The table's columns that are read."""
        names = self.predictors()
        if self.lags and self.panel:
            names = [c for name in names for c in self.sources_of(name)]
            names += self.panel.columns()
        return list(dict.fromkeys([*names, *(c for a in self.absorbed for c in a.columns())]))


@dataclass(frozen=True)
class Columns:
    """Missing is NaN in `numbers` (dense or CSR, in the schema's order) and -1 in `codes`.

    `unknown` marks, among a factor's missing codes, those of a level that the fit never saw.
    `absorbed` holds the codes of each fixed effect, or of each factor of the random terms.
    `follow_up` is the time at which each row is read, for `tt`; by default, its start.
    """

    numbers: Any
    codes: dict[str, np.ndarray] = field(default_factory=dict)
    documents: dict[str, "Documents"] = field(default_factory=dict)
    unknown: dict[str, np.ndarray] = field(default_factory=dict)
    absorbed: tuple[np.ndarray, ...] = ()
    instruments: "Columns | None" = None
    follow_up: np.ndarray | None = None

    @property
    def n(self) -> int:
        return int(self.numbers.shape[0])

    def take(self, rows: np.ndarray | slice) -> "Columns":
        return Columns(
            take_rows(self.numbers, rows),
            {name: codes[rows] for name, codes in self.codes.items()},
            {name: documents.take(rows) for name, documents in self.documents.items()},
            {name: mask[rows] for name, mask in self.unknown.items()},
            tuple(codes[rows] for codes in self.absorbed),
            self.instruments and self.instruments.take(rows),
            None if self.follow_up is None else self.follow_up[rows],
        )


def take_rows(matrix: Any, rows: np.ndarray | slice) -> Any:
    """Rows of a dense or sparse matrix, gathered along its own memory order."""
    if isinstance(rows, slice) or sparse.issparse(matrix):
        return matrix[rows]
    if matrix.strides[0] < matrix.strides[1]:
        return matrix.T.take(rows, axis=1).T
    return matrix.take(rows, axis=0)


def infer_schema(formula: Formula, table: Table, panel: Panel | None = None) -> Schema:
    """Which columns are numbers, factors and texts. Levels are left for `read_columns`."""
    nodes = (node for e in [*formula.expressions.values(), *formula.offsets] for node in e.walk())
    schema = Schema([], lags={n.name: n for n in nodes if n.operation in LAGS}, panel=panel)
    for term in [*formula.absorbed, *formula.groupings]:
        parts = [formula.expressions.get(name) or column(name) for name in term]
        schema.absorbed.append(Absorbed(":".join(term), parts, []))
    seen = set()
    variables = [*formula.variables(), *formula.strata]
    expressions = [formula.expressions.get(name) or name for name in variables]
    for variable in [*expressions, *formula.offsets]:
        if isinstance(variable, Expression) and variable.operation in ("C", "text"):
            if variable.operation == "text" and variable.arguments[0].operation != "column":
                raise ShrinkwoodError(
                    "In {name}, text() takes the name of a column.", name=variable.name
                )
            (schema.factors if variable.operation == "C" else schema.texts)[variable.name] = (
                variable
            )
            continue
        for name in variable.inputs() if isinstance(variable, Expression) else [variable]:
            if name in seen:
                continue
            seen.add(name)
            kind = table.kind(name)
            if kind == "factor":
                schema.factors[name] = column(name)
            else:
                schema.numbers.append(name)
            if kind == "date":
                schema.dates.append(name)
    schema.ordered.extend(name for name, e in schema.factors.items() if _is_ordered(e, table))
    return schema


def _is_ordered(factor: Expression, table: Table) -> bool:
    source, settings = without_factor(factor), dict(factor.settings)
    dtype = table.series(source.value).dtype if source.operation == "column" else None
    return "ref" not in settings and bool(settings.get("ordered", getattr(dtype, "ordered", False)))


def _read_factor(expression: Expression, table: Table) -> Factor:
    source = expression.arguments[0] if expression.operation == "C" else expression
    if source.operation == "column":
        table.kind(source.value)
        return as_factor(table.series(source.value))
    return as_factor(evaluate(source, table.values, {}))


def read_columns(schema: Schema, table: Table) -> tuple[Schema, Columns]:
    """Code training rows; the schema comes back with the levels found."""
    factors = {name: _read_factor(expression, table) for name, expression in schema.factors.items()}
    for name, factor in factors.items():
        if name in table and not isinstance(table.series(name).dtype, pd.CategoricalDtype):
            refuse_numbers_as_text(name, factor)
    absorbed = [factor.read(table) for factor in schema.absorbed]
    columns = Columns(
        table.numbers(schema.numbers),
        {name: factor.codes for name, factor in factors.items()},
        _read_documents(schema, table, {}),
        absorbed=tuple(codes for _, codes in absorbed),
    )
    levels = {name: factor.levels for name, factor in factors.items()}
    return replace(schema, levels=levels, absorbed=[factor for factor, _ in absorbed]), columns


def settle_levels(schema: Schema, columns: Columns) -> tuple[Schema, Columns]:
    """Forget the levels that no row has, and put each `ref` first."""
    levels, codes = {}, {}
    for name, counts in count_levels(schema, columns).items():
        all_levels = schema.levels[name]
        levels[name] = with_reference(
            schema.factors[name], [all_levels[i] for i in counts.nonzero()[0]]
        )
        codes[name] = columns.codes[name]
        if levels[name] != all_levels:
            codes[name] = recoded(Factor(codes[name], all_levels), levels[name]).codes
    return replace(schema, levels=levels), replace(columns, codes=codes)


def settle_absorbed(schema: Schema, columns: Columns) -> tuple[Schema, Columns]:
    """Forget the fixed effects that no row has."""
    settled = list(map(Absorbed.settled, schema.absorbed, columns.absorbed))
    return (
        replace(schema, absorbed=[factor for factor, _ in settled]),
        replace(columns, absorbed=tuple(codes for _, codes in settled)),
    )


def with_reference(factor: Expression, levels: list[str]) -> list[str]:
    levels = as_listed(levels, factor)
    if "ref" not in dict(factor.settings):
        return levels
    reference = find_level(dict(factor.settings)["ref"], levels, factor.name)
    return [reference, *(level for level in levels if level != reference)]


def replay_columns(
    schema: Schema, table: Table, vocabularies: dict[str, "Vocabulary"]
) -> tuple[dict[str, list[str]], Columns]:
    """Code new rows as the training rows were. The levels that are new come back, by variable.

    Their codes follow those of the known levels.
    """
    table = with_lags(table, schema.lags.values(), schema.panel)
    for name in schema.numbers:
        kind = table.kind(name)
        if (kind == "date") != (name in schema.dates) and table.series(name).notna().any():
            was = _("dates") if name in schema.dates else _("numbers")
            raise ShrinkwoodError(
                "Column {name!r} held {was} when the model was fitted, but now holds {value!r}.",
                name=name,
                was=was,
                value=table.series(name).dropna().iloc[0],
            )
    codes, new = {}, {}
    for name, expression in schema.factors.items():
        factor = _read_factor(expression, table)
        levels = list(dict.fromkeys([*schema.levels[name], *factor.levels]))
        codes[name], new[name] = recoded(factor, levels).codes, levels[len(schema.levels[name]) :]
    absorbed = [fixed.replay(table) for fixed in schema.absorbed]
    new |= {
        fixed.name: labels for fixed, (_, labels) in zip(schema.absorbed, absorbed, strict=True)
    }
    documents, fixed_codes = _read_documents(schema, table, vocabularies), (c for c, _ in absorbed)
    return new, Columns(table.numbers(schema.numbers), codes, documents, {}, tuple(fixed_codes))


def _read_documents(
    schema: Schema, table: Table, vocabularies: dict[str, "Vocabulary"]
) -> dict[str, "Documents"]:
    if not schema.texts:
        return {}
    from shrinkwood.design.text.vocabulary import read_documents

    return {
        name: read_documents(
            table.series(text.columns()[0]), dict(text.settings), vocabularies.get(name)
        )
        for name, text in schema.texts.items()
    }


def find_gaps(
    schema: Schema, columns: Columns, bounded: Callable[[str], bool]
) -> dict[str, np.ndarray]:
    """Where each column with missing values has them.

    An infinite value is refused, and so is an extreme scale in a column that is `bounded`.
    """
    gaps, numbers = {}, columns.numbers
    with np.errstate(all="ignore"):  # one pass clears nearly every column
        squares = _sums_of_squares(numbers)
    suspects = np.flatnonzero(
        ~(squares < MAX_PREDICTOR_SIZE**2) | (squares < columns.n / MAX_PREDICTOR_SIZE**2)
    )
    if sparse.issparse(numbers):
        by_column = numbers[:, suspects].tocsc()
        suspected = [
            (suspects[k], by_column.data[by_column.indptr[k] : by_column.indptr[k + 1]])
            for k in np.flatnonzero(np.diff(by_column.indptr))
        ]
    else:
        suspected = [(index, numbers[:, index]) for index in suspects]
    for index, values in suspected:
        name, size = schema.numbers[index], np.fmax.reduce(np.abs(values), initial=0.0)
        if sparse.issparse(numbers) and not np.isfinite(values).all():
            raise ShrinkwoodError(
                "Column {name!r} of the sparse matrix holds NaN or infinity.", name=name
            )
        if np.isinf(size):
            raise infinity_error(name, int(np.isinf(values).argmax()) + 1)
        if bounded(name):
            check_size(name, size, MAX_PREDICTOR_SIZE)
        if np.isnan(squares[index]):
            gaps[name] = np.isnan(values)
    return gaps | {name: codes < 0 for name, codes in columns.codes.items() if (codes < 0).any()}


def _sums_of_squares(numbers: Any) -> np.ndarray:
    n, p = numbers.shape
    if sparse.issparse(numbers):
        return np.bincount(numbers.indices, numbers.data**2, p)
    if n < _ROWS_PER_GROUP**2 or not (0 < p < _ROWS_PER_GROUP and numbers.flags.c_contiguous):
        return np.asarray(np.einsum("ij,ij->j", numbers, numbers))
    # Short rows make a slow inner loop, so several are laid end to end.
    n_grouped = n - n % _ROWS_PER_GROUP
    grouped = _sums_of_squares(numbers[:n_grouped].reshape(-1, _ROWS_PER_GROUP * p))
    return np.asarray(grouped.reshape(-1, p).sum(axis=0) + _sums_of_squares(numbers[n_grouped:]))


def count_levels(
    schema: Schema, columns: Columns, counts: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The rows of each level of each factor, repeats included."""
    return {
        name: np.bincount(columns.codes[name] + 1, counts, len(levels) + 1)[1:].astype(np.float64)
        for name, levels in schema.levels.items()
    }
