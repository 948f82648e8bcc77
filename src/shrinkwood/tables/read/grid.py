"""Cells that are not typed yet, with the means to say where each one is in its file."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, deferred
from shrinkwood.tables.options import option

# A row's number in its file and its cells. A workbook's numbers are floats; all else is text.
Row = tuple[int, list]


def stretches(cells: pd.Series, size: int) -> list:
    """About `size` cells from the start, middle and end. Slices spare a long column a copy."""
    if len(cells) <= size:
        return cells.tolist()
    values, third = cells.array, size // 3
    starts = (0, len(values) // 2, len(values) - third)
    return [cell for start in starts for cell in values[start : start + third].tolist()]


def with_later_header(error: ShrinkwoodError, line: int, later: int) -> ShrinkwoodError:
    """A fault at or above a `later` row that looks like names may only be one of layout."""
    advice = deferred("{error} If the names of the columns are further down, give {option}.")
    if line > later:
        return error
    return ShrinkwoodError(advice, error=error, option=option("header_row", later))


@dataclass
class CellGrid:
    """`cells` holds text, or whole columns of numbers where the reader could vouch for them.

    Its index has the numbers that an editor shows, and `unit` is what they count. `short` gives,
    by label, the number of cells of each incomplete line. `missing_marks` are those that a legend
    explains, and `is_typed` says that text is only text.

    Where the reader made numbers, `spellings` has the words for a missing one by column, `has_gap`
    marks the rows that hold such a word, and `written` may keep every cell as text.
    """

    cells: pd.DataFrame
    unit: str = deferred("row")
    short: dict[int, int] = field(default_factory=dict)
    decimal: str = ""
    missing_marks: set[str] = field(default_factory=set)
    is_typed: bool = False
    spellings: dict[Any, set[str]] = field(default_factory=dict)
    has_gap: np.ndarray | None = None
    written: pd.DataFrame | None = None
    later_header: int = 0

    def line(self, position: int) -> int:
        return int(self.cells.index[position])

    def as_written(self) -> pd.DataFrame:
        """The rows and columns that are left in `cells`, as the file spells them."""
        written = self.cells if self.written is None else self.written
        if written.shape != self.cells.shape:
            written = written.loc[self.cells.index, self.cells.columns]
        return written.reset_index(drop=True)

    def refusal(self, position: int, column: object, cause: str) -> ShrinkwoodError:
        error = ShrinkwoodError(
            "{unit} {line}, column {column!r}: {cause}",
            unit=_(self.unit),
            line=self.line(position),
            column=column,
            cause=cause,
        )
        return with_later_header(error, self.line(position), self.later_header)
