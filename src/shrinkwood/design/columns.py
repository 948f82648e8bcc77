"""The columns that a formula uses, coded once: numbers in one block, factors as level codes."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.expressions import Expression, column
from shrinkwood.design.formula import Formula
from shrinkwood.design.table import (
    Factor,
    Table,
    as_factor,
    label,
    recoded,
    refuse_numbers_as_text,
)
from shrinkwood.design.transforms import evaluate
from shrinkwood.errors import ShrinkwoodError, listed, suggestion

if TYPE_CHECKING:
    from shrinkwood.design.text import Documents, Vocabulary


@dataclass(frozen=True)
class Schema:
    """How each column is read. Factors and texts are keyed by variable: "g", "C(year)"."""

    numbers: list[str]
    dates: list[str] = field(default_factory=list)
    factors: dict[str, Expression] = field(default_factory=dict)
    levels: dict[str, list[str]] = field(default_factory=dict)
    texts: dict[str, Expression] = field(default_factory=dict)

    def sources(self) -> list[str]:
        """The table's columns that are read."""
        coded = [*self.factors.values(), *self.texts.values()]
        return list(dict.fromkeys([*self.numbers, *(c for e in coded for c in e.columns())]))


@dataclass(frozen=True)
class Columns:
    """Missing is NaN in `numbers` (dense or CSR, in the schema's order) and -1 in `codes`."""

    numbers: Any
    codes: dict[str, np.ndarray] = field(default_factory=dict)
    documents: dict[str, "Documents"] = field(default_factory=dict)

    @property
    def n(self) -> int:
        return int(self.numbers.shape[0])

    def take(self, rows: np.ndarray | slice) -> "Columns":
        return Columns(
            take_rows(self.numbers, rows),
            {name: codes[rows] for name, codes in self.codes.items()},
            {name: documents.take(rows) for name, documents in self.documents.items()},
        )


def take_rows(matrix: Any, rows: np.ndarray | slice) -> Any:
    """Rows of a dense or sparse matrix, gathered along its own memory order."""
    if isinstance(rows, slice) or sparse.issparse(matrix):
        return matrix[rows]
    if matrix.strides[0] < matrix.strides[1]:
        return matrix.T.take(rows, axis=1).T
    return matrix.take(rows, axis=0)


def infer_schema(formula: Formula, table: Table) -> Schema:
    """Which columns are numbers, factors and texts. Levels are left for `read_columns`."""
    schema = Schema([])
    seen = set()
    expressions = [formula.expressions.get(name) or name for name in formula.variables()]
    for variable in [*expressions, *formula.offsets]:
        if isinstance(variable, Expression) and variable.operation in ("C", "text"):
            if variable.operation == "text" and variable.arguments[0].operation != "column":
                raise ShrinkwoodError(f"In {variable.name}, text() takes the name of a column.")
            (schema.factors if variable.operation == "C" else schema.texts)[variable.name] = (
                variable
            )
            continue
        for name in variable.columns() if isinstance(variable, Expression) else [variable]:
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
    return schema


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
    columns = Columns(
        table.numbers(schema.numbers),
        {name: factor.codes for name, factor in factors.items()},
        _read_documents(schema, table, {}),
    )
    return replace(schema, levels={name: f.levels for name, f in factors.items()}), columns


def settle_levels(schema: Schema, columns: Columns) -> tuple[Schema, Columns]:
    """Forget the levels that no row has, and put each `ref` first."""
    levels, codes = {}, {}
    for name, known in schema.levels.items():
        counts = np.bincount(columns.codes[name] + 1, minlength=len(known) + 1)[1:]
        levels[name] = with_reference(schema.factors[name], [known[i] for i in counts.nonzero()[0]])
        codes[name] = columns.codes[name]
        if levels[name] != known:
            codes[name] = recoded(Factor(codes[name], known), levels[name]).codes
    return replace(schema, levels=levels), replace(columns, codes=codes)


def with_reference(factor: Expression, levels: list[str]) -> list[str]:
    if "ref" not in dict(factor.settings):
        return levels
    reference = label(dict(factor.settings)["ref"])
    if reference not in levels:
        raise ShrinkwoodError(
            f"In {factor.name}, no row has {reference!r}. {suggestion(reference, levels)}"
        )
    return [reference, *(level for level in levels if level != reference)]


def replay_columns(
    schema: Schema, table: Table, vocabularies: dict[str, "Vocabulary"]
) -> tuple[dict[str, list[str]], Columns]:
    """Code new rows as the training rows were. The levels come back with any new ones last."""
    for name in schema.numbers:
        kind = table.kind(name)
        if (kind == "date") != (name in schema.dates) and table.series(name).notna().any():
            was = "dates" if name in schema.dates else "numbers"
            raise ShrinkwoodError(
                f"Column {name!r} held {was} when the model was fitted, but now holds"
                f" {table.series(name).dropna().iloc[0]!r}."
            )
    codes, levels = {}, {}
    for name, expression in schema.factors.items():
        factor = _read_factor(expression, table)
        levels[name] = list(dict.fromkeys([*schema.levels[name], *factor.levels]))
        codes[name] = recoded(factor, levels[name]).codes
    documents = _read_documents(schema, table, vocabularies)
    return levels, Columns(table.numbers(schema.numbers), codes, documents)


def refuse_new_levels(schema: Schema, levels: dict[str, list[str]], columns: Columns) -> None:
    for name, codes in columns.codes.items():
        known = schema.levels[name]
        if len(levels[name]) > len(known) and codes.max(initial=0) >= len(known):
            values = listed(levels[name][code] for code in np.unique(codes[codes >= len(known)]))
            raise ShrinkwoodError(
                f"Column {schema.factors[name].columns()[0]!r} has {values}, which the model never"
                f" saw. It knows {listed(known)}. Recode those rows or leave them out."
            )


def _read_documents(
    schema: Schema, table: Table, vocabularies: dict[str, "Vocabulary"]
) -> dict[str, "Documents"]:
    if not schema.texts:
        return {}
    from shrinkwood.design.text import read_documents

    return {
        name: read_documents(
            table.series(text.columns()[0]), dict(text.settings), vocabularies.get(name)
        )
        for name, text in schema.texts.items()
    }


def find_gaps(schema: Schema, columns: Columns) -> dict[str, np.ndarray]:
    """Where each column with missing values has them. An infinite value is refused."""
    gaps = {}
    numbers = columns.numbers
    values = numbers.data if sparse.issparse(numbers) else numbers
    with np.errstate(all="ignore"):
        all_finite = np.isfinite(values.sum())
    if not all_finite and sparse.issparse(numbers):
        for index in numbers.indices[~np.isfinite(values)][:1]:
            raise ShrinkwoodError(
                f"Column {schema.numbers[index]!r} of the sparse matrix holds NaN or infinity."
            )
    elif not all_finite:
        for index in np.flatnonzero(~np.isfinite(values).all(axis=0)):
            if np.isinf(values[:, index]).any():
                raise ShrinkwoodError(
                    f"Column {schema.numbers[index]!r} holds an infinity, first in row"
                    f" {np.isinf(values[:, index]).argmax() + 1}. Correct it or make it missing."
                )
            gaps[schema.numbers[index]] = np.isnan(values[:, index])
    return gaps | {name: codes < 0 for name, codes in columns.codes.items() if (codes < 0).any()}
