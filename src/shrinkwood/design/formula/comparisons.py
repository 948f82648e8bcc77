"""What a formula's comparisons and calendar functions ask of the table's columns."""

from collections.abc import Iterable

import pandas as pd

from shrinkwood.design.formula.expressions import CALENDAR, LAGS, Expression
from shrinkwood.design.formula.transforms import compared_values
from shrinkwood.design.frames.table import Table, as_factor, label
from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.language import _


def check_compared(nodes: Iterable[Expression], table: Table) -> None:
    """At fit time, a level that no row has is a typo, and a date goes only with dates."""
    for node in nodes:
        if not (dated := _read_as_date(node)) or not all(name in table for name in dated.inputs()):
            continue
        kinds = {table.kind(name) for name in dated.inputs()}
        _operand, values = compared_values(node) or (None, ())
        is_column = dated.operation in ("column", *LAGS)
        if values and is_column and kinds == {"factor"} and node.operation in ("==", "!=", "%in%"):
            levels = as_factor(table.series(dated.name)).levels
            for value in values:
                if label(value) not in levels:
                    hint = suggestion(label(value), levels)
                    raise ShrinkwoodError(
                        "Column {name!r} has no value {value!r}. {hint}",
                        name=dated.name,
                        value=value,
                        hint=hint,
                    )
        elif "date" not in kinds:
            rule = (
                _(
                    "only a column of text can be compared with text, by == or !=, and only dates"
                    " with a date"
                )
                if values
                else _("dates are needed")
            )
            raise ShrinkwoodError(
                "In {name}, {rule}. If {column} holds dates, read the file with read_table or"
                " convert them with pandas.to_datetime.",
                name=node.name,
                rule=rule,
                column=dated.name,
            )


def _read_as_date(node: Expression) -> Expression | None:
    """The operand whose year is taken, or which is set against a date or a text."""
    if node.operation in CALENDAR:
        return node.arguments[0]
    if compared := compared_values(node):
        return compared[0] if any(isinstance(value, str) for value in compared[1]) else None
    if len(node.arguments) == 2 and any(part.operation == "date" for part in node.arguments):
        return min(node.arguments, key=lambda part: part.operation == "date")
    return None


def on_local_clock(nodes: Iterable[Expression], table: Table) -> Table:
    """Dates count from midnight in London, but a calendar's day is that of the column's zone."""
    names = {name for node in nodes if (dated := _read_as_date(node)) for name in dated.columns()}
    return table.with_columns(
        {
            name: table.series(name).dt.tz_localize(None)
            for name in names
            if name in table and isinstance(table.series(name).dtype, pd.DatetimeTZDtype)
        }
    )
