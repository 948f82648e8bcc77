"""Columns that a dot in a formula should not bring in: identifiers, free text, empty ones."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.formula.algebra import read_formula
from shrinkwood.design.formula.syntax import named_columns, quoted, without_columns
from shrinkwood.design.frames.table import Table
from shrinkwood.design.structure.column_names import names_identifier, names_numbering
from shrinkwood.language import _, number, quote

_FEWEST_VALUES = 8
_ROWS_READ = 20_000


class SetAside(NamedTuple):
    """`reason` is "identifier", "repeated identifier", "free text", "empty" or "mostly empty"; or
    what a comparison made of the column: "folded unit", "clustered unit" or "series"."""

    column: str
    reason: str
    n_values: int

    @property
    def is_empty(self) -> bool:
        return self.reason in ("empty", "mostly empty")

    def describe(self) -> str:
        messages = {
            "identifier": _(
                "{column} looks like an identifier ({count} distinct values) and was set aside."
                " To use it all the same, name it in the formula."
            ),
            "repeated identifier": _(
                "{column} looks like an identifier of {count} units with several rows each, and was"
                " set aside. To use it as a factor, add {factor} to the formula."
            ),
            "folded unit": _(
                "{column} identifies {count} units with several rows each. No unit is on both sides"
                " of a split, so the scores are those of new units, and the classical table allows"
                " for it. To make it a predictor instead, add {factor} to the formula; if the rows"
                " are unrelated, use the option independent."
            ),
            "clustered unit": _(
                "{column} identifies {count} units with several rows each, and the classical table"
                " allows for it. The folds are those that you asked for, so the scores may be those"
                " of units already seen. To make it a predictor, add {factor} to the formula."
            ),
            "series": _(
                "The rows form a series in {column}, so each period is predicted from earlier ones"
                " only. Shuffled rows would let a model read the answer off their neighbours. If"
                " the rows are unrelated, use the option independent."
            ),
            "free text": _(
                "{column} holds free text ({count} distinct values) and was set aside. To use its"
                " words, add {term} to the formula."
            ),
            "empty": _("{column} has no value in any row, and was set aside."),
            "mostly empty": _(
                "{column} is empty in most rows (rows with a value: {count}), and was set aside. To"
                " use it and lose the other rows, name it in the formula."
            ),
        }
        return messages[self.reason].format(
            column=quote(self.column),
            count=number(self.n_values),
            term=f"text({quoted(self.column)})",
            factor=f"C({quoted(self.column)})",
        )


def screen(
    formula: str, table: Table, roles: Collection[str], *, needs_complete_rows: bool = False
) -> tuple[str, list[SetAside]]:
    """The formula without the columns set aside or used as `roles`, and what was set aside.

    A column that the formula names is always kept.
    """
    named = named_columns(formula)
    terms = read_formula(formula, table.names)
    dotted = [v for v in terms.variables() if v in table and v not in named]
    candidates = [name for name in dotted if name not in roles]
    doubtful, is_alone = _doubtful(table, candidates), len(candidates) == 1
    aside = [excluded for name in doubtful if (excluded := _inspect(table, name, is_alone))]
    if needs_complete_rows:
        excluded_names = {excluded.column for excluded in aside}
        kept = [name for name in candidates if name not in excluded_names]
        aside += _mostly_empty(table, kept)
    removed = [
        *(name for name in dotted if name in roles),
        *(excluded.column for excluded in aside),
    ]
    # In "y ~ . + C(firm)", the dot must not bring the firm's number in beside its levels.
    factors = [e.arguments[0].name for e in terms.expressions.values() if e.operation == "C"]
    removed += [name for name in dict.fromkeys(factors) if (name,) in terms.terms and name in table]
    return without_columns(formula, removed), aside


def _mostly_empty(table: Table, names: list[str]) -> list[SetAside]:
    """Columns that would cost more than half of the rows that the fullest one has."""
    counts = {name: int(table.series(name).count()) for name in names}
    least = max(counts.values(), default=0) / 2
    return [SetAside(name, "mostly empty", n) for name, n in counts.items() if n < least]


def _doubtful(table: Table, names: list[str]) -> list[str]:
    """Less the numbers that their name and first row clear, as they do most of a wide table."""
    numbers = [
        name
        for name in names
        if table.kind(name) == "number" and not (names_identifier(name) or names_numbering(name))
    ]
    first = table.frame.iloc[:1, [*map(table.position, numbers)]].to_numpy(object).ravel()
    cleared = {
        name for name, x in zip(numbers, first, strict=False) if not (pd.isna(x) or x in (0, 1))
    }
    return [name for name in names if name not in cleared]


def _inspect(table: Table, name: str, is_alone: bool) -> SetAside | None:
    kind = table.kind(name)
    is_named_so = names_identifier(name)
    series = table.series(name)
    if len(series) and pd.isna(series.array[0]) and series.isna().all():
        return SetAside(name, "empty", 0)
    if kind == "date":
        return None
    if kind == "number":
        first = series.iloc[:2].to_numpy(np.float64, na_value=np.nan).tolist()
        counts_rows = first in ([0, 1], [1, 2]) and not is_alone
        if not (is_named_so or counts_rows or names_numbering(name)):
            return None
    values = series.dropna()
    n_values = int(values.nunique())
    if n_values < _FEWEST_VALUES:
        return None
    if kind == "number":
        numbers = values.to_numpy(np.float64)
        if (numbers % 1).any():
            return None
        is_numbering = (np.diff(numbers) == 1).all() or names_numbering(name)
        if n_values == len(values) and (is_named_so or is_numbering):
            return SetAside(name, "identifier", n_values)
    else:
        n_words = values.iloc[:_ROWS_READ].astype(str).str.count(r"\s+").mean() + 1
        if n_words >= 5 and n_values > min(0.2 * len(values), 1000) and n_values >= 20:
            return SetAside(name, "free text", n_values)
        if n_values > (0.5 if len(values) >= 40 else 0.9) * len(values):
            return SetAside(name, "free text" if n_words >= 5 else "identifier", n_values)
    # A few words under "subject" are more likely to be maths and history than people.
    is_repeated = is_named_so and (kind == "number" or n_values >= 20)
    return SetAside(name, "repeated identifier", n_values) if is_repeated else None
