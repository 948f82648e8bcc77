"""The refusal of an infinity, which names the row of the user's table, and of its file."""

from collections.abc import Mapping
from typing import Any

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, deferred


class InfinityError(ShrinkwoodError):
    """Whoever passed only a part of the table raises it again, with the row of the whole."""

    column: str
    row: int


def infinity_error(name: str, row: int, attrs: Mapping[Any, Any] | None = None) -> InfinityError:
    """`row` counts from 1. `attrs` are given for a table of which only a part was searched."""
    message = deferred(
        "Column {name!r} holds an infinity, first in row {row}. Correct it or make it missing."
    )
    if attrs is not None:
        message = deferred(
            "Column {name!r} holds an infinity in row {row}.{where} Correct it or make it missing."
        )
    where, place = "", row
    for file, count in (attrs or {}).get("reading", {}).get("files", {}).items():
        if 0 < place <= count:
            where = " " + _("That is data row {place} of {file!r}.", place=place, file=file)
        place -= count
    error = InfinityError(message, name=name, row=row, where=where)
    error.column, error.row = name, row
    return error
