"""Leave out the rows under the header that are not data: blanks, totals and footnotes."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.tables import text
from shrinkwood.tables.numbers import parse_number
from shrinkwood.tables.read.grid import CellGrid, with_later_header
from shrinkwood.tables.read.layout import Header, is_blank
from shrinkwood.tables.read.reading import Reading
from shrinkwood.tables.read.values import is_value

_TOTAL = re.compile(
    r"((grand|sub|sous)[- ]?)?(total|totals|totaux)\b.{0,40}"
    r"|(sum|somme|ensemble|moyenne|mean|average) ?:?",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"\s*(sub|sous)", re.IGNORECASE)
_FOOTNOTE = re.compile(
    r"(sources?|notes?|champ|lecture|n\.?b\.?|l[ée]gende?|last updated?) ?:|\*|# |```|©|\(\w\) "
    r"|data (extracted|from) |données extraites ",
    re.IGNORECASE,
)
_LEGEND = re.compile(
    r"(?:^|[;,:.] )(\W{1,3}|[a-zA-Z]|[a-z]\.?[a-z]\.?(?= ?[:=]))(?: ?[:=] ?| )(?:\w+ ){0,3}?"
    r"(?i:secret|confiden|suppress|missing|manquant|not a[vp]|non (?:disp|signif|diffus))"
)
_KEY = re.compile(r"(\W{1,3}|[a-z.]{1,4}|\(\w+\)) ?[:=] \w|\d\. [A-ZÉ]\w* \w+ ")
_MOST_NOTES = 60
_LAST_ROWS = 12
_MOST_TOTALS = 200
# Nobody adds a row of sums, with no label, to a longer table.
_MOST_TYPED_ROWS = 100_000


def trim(grid: CellGrid, header: Header, reading: Reading, *, last: bool = True) -> int:
    """Drop what is not data, and return the number of blank rows. Only `last` rows end a table."""
    blank = _blank_rows(grid.cells)
    if grid.has_gap is not None:
        blank &= ~grid.has_gap
    if grid.cells.shape[1] == 1:
        # In a single column, an empty line between values is a missing value.
        blank = np.logical_and.accumulate(blank[::-1])[::-1] & last
        grid.short = {}
    after_blank = grid.cells.index[1:][blank[:-1]]
    if blank.any():
        grid.cells = grid.cells[~blank]
    if last:
        notes = _footnotes(grid, after_blank)
        grid.missing_marks = {mark for note in notes.values() for mark in _LEGEND.findall(note)}
        _drop(grid, sorted(notes), "footnote", reading)
        _drop(grid, _totals(grid.cells), "total_row", reading)
    for label, count in grid.short.items():
        if label in grid.cells.index:
            absent = next(name for name in header.names[count:] if name)
            error = ShrinkwoodError(
                "line {line} has {count} of {width} cells and ends before column {absent!r}."
                " Add a separator for each empty cell, so that none is misplaced.",
                line=label,
                count=count,
                width=len(header.names),
                absent=absent,
            )
            raise with_later_header(error, label, header.later)
    return int(blank.sum())


def _drop(grid: CellGrid, positions: list[int], kind: str, reading: Reading) -> None:
    for position in positions:
        reading.note(kind, row=grid.line(position))
    if positions:
        grid.cells = grid.cells.drop(index=grid.cells.index[positions])


def _blank_rows(cells: pd.DataFrame) -> np.ndarray:
    blank = np.ones(len(cells), dtype=bool)
    for j in np.argsort([dtype.kind == "O" for dtype in cells.dtypes], kind="stable"):
        column = cells.iloc[:, j]
        if column.dtype.kind != "O":
            blank &= column.isna().to_numpy()
        elif column.dtype == object:
            values = column.to_numpy()[blank].tolist()
            blank[blank] = [isinstance(cell, str) and not text.tidy(cell) for cell in values]
        else:
            values = column[blank]
            blank[blank] = (values.isna() | values.str.isspace()).to_numpy()
        if not blank.any():
            break
    return blank


def _row(cells: pd.DataFrame, position: int) -> list[str | float]:
    values = cells.iloc[position].tolist()
    return [text.tidy(v) if isinstance(v, str) else "" if v != v else float(v) for v in values]


def _footnotes(grid: CellGrid, after_blank: pd.Index) -> dict[int, str]:
    """The text of the last rows that hold no data, from the first that opens a note.

    A row opens one by its wording, or by being set apart with a sentence or a legend to follow.
    """
    cells, lines = grid.cells, {}
    start, has_prose = len(cells), False
    top = [_row(cells, i) for i in range(min(len(cells), 3))]
    has_values = any(is_value(cell) for row in top for cell in row)
    for position in range(len(cells) - 1, max(len(cells) - _MOST_NOTES, 0), -1):
        row = _row(cells, position)
        first, *others = [text.as_text(cell) for cell in row if cell != ""] or [""]
        # In a table of words alone, only a row of one cell differs from data.
        if not first or len(others) > 2 * has_values:
            break
        lines[position] = line = " ".join([first, *others])
        is_heading = len(first) > 1 and first.endswith(":")
        if any(map(is_value, [first, *others])) and not (is_heading and len(others) < 2):
            if len(others) == 1 and len(first) < 3 and len(others[0].split()) > 2:
                continue  # a numbered note, or else data, since it opens nothing
            break
        has_prose |= is_heading or (len(first) < 3 if others else len(line.split()) > 2)
        label = cells.index[position]
        set_apart = label in after_blank or grid.short.get(label) == 1
        set_apart &= not others or is_heading or bool(_LEGEND.match(line))
        is_among_values = row[0] == line and len(line.split()) > 4 and is_value(top[0][0])
        is_key = has_values and not others and _KEY.match(line)
        if _FOOTNOTE.match(line) or is_key or is_among_values or (set_apart and has_prose):
            start = position
    return {position: line for position, line in lines.items() if position >= start}


def _totals(cells: pd.DataFrame) -> list[int]:
    """Rows that sum up others. The word is not enough: Total is also the name of a company."""
    if len(cells) < 3:
        return []
    labelled = _labelled_totals(cells)
    is_data = np.ones(len(cells), dtype=bool)
    is_data[list(labelled)] = False
    totals, start = [], 0
    for position, j in sorted(labelled.items()):
        since_previous = is_data & (np.arange(len(cells)) >= start)
        since_previous[position:] = False
        ends_table = not is_data[position:].any()
        if (
            any(_sums_up(cells, position, since_previous))
            or (since_previous.sum() == 1 and _SUBTOTAL.match(cells.iat[position, j]))
            or ((ends_table or position == 0) and any(_sums_up(cells, position, is_data, True)))
            or (ends_table and _is_out_of_place(cells, position, j, is_data))
        ):
            totals.append(position)
        start = position + 1
    if not labelled and 4 < len(cells) < _MOST_TYPED_ROWS:
        is_data[-1] = False
        row, above = _row(cells, -1), _row(cells, -2)
        # One sum can be a coincidence, so it needs company or the lack of its row's label.
        lacks_label = any(
            a != "" and not _numbers(a) for cell, a in zip(row, above, strict=True) if cell == ""
        )
        n_filled = len(row) - row.count("")
        if n_filled >= (1 if lacks_label else 2) and all(_sums_up(cells, len(cells) - 1, is_data)):
            totals.append(len(cells) - 1)
    return totals


def _labelled_totals(cells: pd.DataFrame) -> dict[int, int]:
    """Row and column of each cell such as "Total" in the first columns."""
    column_of_row: dict[int, int] = {}
    for j in range(min(cells.shape[1], 4)):
        column = cells.iloc[:, j]
        if column.dtype.kind != "O":
            continue
        # Of a file too large for a spreadsheet user to have added subtotals, only the end.
        start = 0 if column.dtype == object else max(len(column) - _LAST_ROWS, 0)
        values = column.iloc[start:].tolist()
        texts = set(filter(str.__instancecheck__, values))
        words = {word for word in texts if _TOTAL.fullmatch(word.strip())}
        counts = Counter(value for value in values if value in words) if words else {}
        # A label on many rows is a level of a factor, as in Men, Women, Total.
        most = max(2, min(100, len(column) // 4))
        words = {word for word, count in counts.items() if count <= most or _SUBTOTAL.match(word)}
        rows = [start + i for i, value in enumerate(values) if value in words] if words else []
        if len(rows) <= _MOST_TOTALS:
            column_of_row = dict.fromkeys(rows, j) | column_of_row
    return column_of_row


def _numbers(cell: str | float) -> dict[str, float]:
    number = parse_number(text.tidy(cell) if isinstance(cell, str) else float(cell))
    return {} if number is None else number.values


def _sums_up(
    cells: pd.DataFrame, position: int, rows: np.ndarray, or_mean: bool = False
) -> Iterator[bool]:
    """For each filled cell of a row, whether it is the sum of `rows` in its column."""
    for j, cell in enumerate(_row(cells, position)):
        if cell != "":
            yield any(
                _is_sum(stated, cells.iloc[:, j].to_numpy()[rows], mark, or_mean)
                for mark, stated in _numbers(cell).items()
            )


def _is_sum(stated: float, values: np.ndarray, mark: str, or_mean: bool) -> bool:
    if values.dtype.kind == "O":
        cells = values.tolist()
        values = np.array([c if type(c) is float else _numbers(c).get(mark, np.nan) for c in cells])
    values = values[np.isfinite(values)]
    if stated == 0 or np.count_nonzero(values) < 2:
        return False
    # Totals are computed before the cells are rounded for display.
    return bool(
        np.isclose(stated, values.sum(), rtol=1e-4, atol=0)
        or (or_mean and np.isclose(stated, values.mean(), rtol=1e-3, atol=0))
    )


def _is_out_of_place(cells: pd.DataFrame, position: int, j: int, is_data: np.ndarray) -> bool:
    """Whether the word stands among numbers, or its row lacks every label that the others have."""
    above = [_row(cells, i) for i in np.flatnonzero(is_data)[-5:]]
    if above and all(_numbers(row[j]) for row in above):
        return True
    labels = [
        cell
        for k, cell in enumerate(_row(cells, position))
        if k != j and all(row[k] != "" and not _numbers(row[k]) for row in above)
    ]
    return bool(labels) and is_blank(labels)
