"""Cells that are not typed yet, with the means to say where each one is in its file."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from shrinkwood.errors import ShrinkwoodError

# A row's number in its file and its cells. A workbook's numbers are floats; all else is text.
Row = tuple[int, list]


@dataclass
class Grid:
    """`cells` holds text, or whole columns of numbers where the reader could vouch for them.

    `line_of` turns a label of its index into the number that an editor shows, and `unit` is what
    that number counts. `short` gives, by label, the number of cells of each incomplete line.
    """

    cells: pd.DataFrame
    unit: str = "row"
    line_of: Callable[[int], int] = int
    short: dict[int, int] = field(default_factory=dict)
    decimal: str = ""

    def line(self, position: int) -> int:
        return self.line_of(self.cells.index[position])

    def refusal(self, position: int, column: object, cause: str) -> ShrinkwoodError:
        return ShrinkwoodError(f"{self.unit} {self.line(position)}, column {column!r}: {cause}")
