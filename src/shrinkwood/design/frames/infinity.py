"""The refusal of an infinity, which names the row of the user's table, and of its file."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkwood.design.frames.table import Table, as_numbers
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _

if TYPE_CHECKING:
    from shrinkwood.runtime.parallel.pieces import Pieces


class InfinityError(ShrinkwoodError):
    """Whoever passed only a part of the table raises it again, with the row of the whole."""

    column: str
    row: int


def infinity_error(name: str, row: int, where: str = "") -> InfinityError:
    error = InfinityError(
        _(
            "Column {name!r} holds an infinity, first in row {row}.{where} Correct it or make it"
            " missing.",
            name=name,
            row=row,
            where=where and " " + where,
        )
    )
    error.column, error.row = name, row
    return error


def first_infinity(name: str, pieces: "Pieces", attrs: Mapping[Any, Any]) -> InfinityError:
    """Search the whole table, which has these `attrs`: a piece does not know where it starts."""
    row = 1
    for n_finite, n_rows in pieces.map(partial(_rows_before_infinity, name)):
        row += n_finite
        if n_finite < n_rows:
            break
    place = row
    for file, n_rows in attrs.get("reading", {}).get("files", {}).items():
        if place <= n_rows:
            where = _("That is data row {place} of {file!r}.", place=place, file=file)
            return infinity_error(name, row, where)
        place -= n_rows
    return infinity_error(name, row)


def _rows_before_infinity(name: str, piece: Any) -> tuple[int, int]:
    is_infinite = np.isinf(as_numbers(Table(piece).series(name), name))
    return int(np.append(is_infinite, True).argmax()), len(piece)
