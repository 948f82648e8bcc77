"""Cells that are not typed yet, with the means to say where each one is in its file."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, deferred

# A row's number in its file and its cells. A workbook's numbers are floats; all else is text.
Row = tuple[int, list]


def stretches(cells: pd.Series, size: int) -> list:
    """About `size` cells from the start, middle and end. Slices spare a long column a copy."""
    if len(cells) <= size:
        return cells.tolist()
    values, third = cells.array, size // 3
    starts = (0, len(values) // 2, len(values) - third)
    return [cell for start in starts for cell in values[start : start + third].tolist()]


def in_arrow(cells: pd.Series) -> bool:
    """Whether pandas keeps this text in Arrow, which works on it faster than Python can see it."""
    return getattr(cells.dtype, "storage", None) == "pyarrow"


def distinct_texts(cells: pd.Series) -> list[str]:
    values = cells.unique().tolist() if in_arrow(cells) else set(np.asarray(cells.array).tolist())
    return [value for value in values if type(value) is str]


@dataclass
class Grid:
    """`cells` holds text, or whole columns of numbers where the reader could vouch for them.

    `line_of` turns a label of its index into the number that an editor shows, and `unit` is what
    that number counts. `short` gives, by label, the number of cells of each incomplete line.
    `missing_marks` are those that a legend explains, and `is_typed` says that text is only text.
    """

    cells: pd.DataFrame
    unit: str = deferred("row")
    line_of: Callable[[int], int] = int
    short: dict[int, int] = field(default_factory=dict)
    decimal: str = ""
    missing_marks: set[str] = field(default_factory=set)
    is_typed: bool = False

    def line(self, position: int) -> int:
        return self.line_of(self.cells.index[position])

    def refusal(self, position: int, column: object, cause: str) -> ShrinkwoodError:
        return ShrinkwoodError(
            "{unit} {line}, column {column!r}: {cause}",
            unit=_(self.unit),
            line=self.line(position),
            column=column,
            cause=cause,
        )
