"""The one model of a result table, which every output renders."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from shrinkwood.language import _, number


@dataclass(frozen=True)
class Cell:
    """A value and perhaps its standard error, both already worded. `marks` are its stars."""

    value: str
    error: str = ""
    marks: str = ""

    def __str__(self) -> str:
        return self.value + self.marks + (f" ± {self.error}" if self.error else "")


class Indented(str):
    """The name of a row that belongs to the one above, as a level does to its factor."""


@dataclass(frozen=True, eq=False)
class ResultTable:
    """What a table says, apart from any format. Its text is plain: each renderer escapes it.

    Attributes:
        body: the cells under their headers. A cell is a `Cell`, a text, or a raw value, which
            spreadsheets keep whole and other outputs round.
        alignment: "l", "r" or "c" for each column.
        n_names: how many leading columns name the rows.
        groups: titles, each with how many of the other columns it spans. The last may have none.
        marked: the position of a row to stress.
        rules: the positions of rows that have a line above them.
        errors_below: standard errors go in parentheses on a row of their own, and not after a ±.
        booktabs: LaTeX takes its rules from that package.
    """

    body: pd.DataFrame
    alignment: str
    n_names: int = 1
    groups: Sequence[tuple[str, int]] = ()
    notes: Sequence[str] = ()
    marked: int | None = None
    rules: Sequence[int] = ()
    errors_below: bool = False
    booktabs: bool = False

    @classmethod
    def from_rows(
        cls, headers: Sequence[str], rows: Iterable[Sequence[Any]], **layout: Any
    ) -> "ResultTable":
        """Each row is a name, then figures."""
        body = pd.DataFrame(list(rows), columns=list(headers), dtype=object)
        return cls(body, "l".ljust(len(headers), "r"), **layout)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, *, with_index: bool = True) -> "ResultTable":
        headers = [plain_text(name, " ") for name in frame.columns]
        names = [plain_text(name) for name in frame.index.names] if with_index else []
        if with_index:
            frame = frame.set_axis(range(len(headers)), axis=1).reset_index(allow_duplicates=True)
        alignment = "".join("r" if dtype.kind in "iuf" else "l" for dtype in frame.dtypes)
        return cls(frame.set_axis(names + headers, axis=1), alignment, len(names))

    @property
    def headers(self) -> list[str]:
        return list(self.body.columns)

    @property
    def full_headers(self) -> list[str]:
        """Each after the title of its group, for formats that have a single row of headers."""
        titles = [""] * self.n_names + [title for title, span in self.groups for _j in range(span)]
        titles += [""] * (len(self.headers) - len(titles))
        return [" ".join(filter(None, pair)) for pair in zip(titles, self.headers, strict=True)]

    @property
    def columns(self) -> list[list[Any]]:
        """Dates come as text, with a time only in a column that needs one."""
        columns = (column for _name, column in self.body.items())
        return [(c.astype("str") if c.dtype.kind == "M" else c).tolist() for c in columns]

    @property
    def rows(self) -> list[tuple[Any, ...]]:
        return list(zip(*self.columns, strict=True))

    def capped(self, most_rows: int) -> "ResultTable":
        """The first rows, with a note of how many are left out."""
        if len(self.body) <= most_rows:
            return self
        shown = replace(self, body=self.body.iloc[:most_rows])
        return shown.without_rows(len(self.body) - most_rows)

    def without_rows(self, count: int) -> "ResultTable":
        """With a note that so many rows are left out, if any are."""
        note = _("Rows not shown: {count}.", count=number(count))
        return replace(self, notes=[note, *self.notes]) if count else self

    def laid_out(self) -> "ResultTable":
        """The table line by line: errors that go below have become rows."""
        if not self.errors_below:
            return self
        rows: list[list[Any]] = []
        starts = []
        for row in self.rows:
            starts.append(len(rows))
            rows.append([replace(c, error="") if isinstance(c, Cell) else c for c in row])
            errors = [Cell(f"({c.error})") if isinstance(c, Cell) and c.error else "" for c in row]
            rows += [errors] if any(errors) else []
        return replace(
            self,
            body=pd.DataFrame(rows, columns=self.body.columns, dtype=object),
            marked=next((start for i, start in enumerate(starts) if i == self.marked), None),
            rules=[start for i, start in enumerate(starts) if i in self.rules],
            errors_below=False,
        )


def plain_text(value: object, between: str = ", ") -> str:
    """A value that is not a float, as text; empty if it is missing."""
    if isinstance(value, tuple | list):
        return between.join(map(str, value))
    return "" if pd.isna(value) is True else str(value)


def cell_text(value: object, digits: int = 4) -> str:
    """A cell for reading, on one line."""
    text = number(value, digits) if isinstance(value, float) else plain_text(value)
    return " ".join(text.splitlines())
