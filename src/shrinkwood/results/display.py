"""A result table on a screen: aligned text for a terminal, HTML for a notebook or a page."""

import re
from collections.abc import Callable, Iterable, Iterator
from html import escape
from itertools import pairwise
from typing import Any

from shrinkwood.results.table import Cell, Indented, ResultTable, cell_text

_INTEGER_PART = re.compile(r"\(?-?\d+(?:\u202f\d{3}|,\d{3}(?=[,.]))*")
_PAGE = """<!DOCTYPE html>
<html><head><meta charset="utf-8"><title>{title}</title><style>
body {{ font-family: Georgia, serif; margin: 2em }}
table {{ border-collapse: collapse; border-top: 2px solid; border-bottom: 2px solid }}
thead {{ border-bottom: 1px solid }}
th, td {{ padding: 0.15em 0.9em; font-weight: normal; text-align: right }}
th[scope=row] {{ text-align: left }}
.marked * {{ font-weight: bold }}
.note {{ font-size: 0.85em; max-width: 50em }}
</style></head><body>
"""


def as_text(table: ResultTable) -> str:
    table = table.laid_out()
    rows, n_names = _without_repeated_names(table), table.n_names
    columns = []
    for j, header in enumerate(table.headers):
        cells = [" " * (j >= n_names) + _indented_text(row[j]) for row in rows]
        pad: Callable[[str, int], str] = str.ljust if j < n_names else str.rjust
        if table.alignment[j] == "c":
            cells, pad = _decimal_aligned([row[j] for row in rows]), _centred
        cells.insert(0, cell_text(header))
        width = max(map(len, cells))
        if table.alignment[j] == "c":
            width = max(width, _title_share(table, j)) + 2
        columns.append([pad(cell, width) for cell in cells])
    head, *lines = map(" ".join, zip(*columns, strict=True))
    if table.marked is not None:
        lines[table.marked] += " <"
    for position in sorted(table.rules, reverse=True):
        lines.insert(position, "-" * len(head))
    titles, start = [" " * len(column[0]) for column in columns[:n_names]], n_names
    for title, span in table.groups:
        width = len(" ".join(column[0] for column in columns[start : start + span]))
        titles.append(cell_text(title).center(width))
        start += span
    return "\n".join([*[" ".join(titles)] * bool(table.groups), head, *lines, *table.notes])


def _indented_text(cell: object) -> str:
    return "  " * isinstance(cell, Indented) + cell_text(cell)


def _centred(text: str, width: int) -> str:
    return f"{text:^{width}}"


def _title_share(table: ResultTable, j: int) -> int:
    """The width that column j owes to the title above it."""
    shares = [-(-len(title) // span) for title, span in table.groups for _j in range(span)]
    return shares[j - table.n_names] if j - table.n_names < len(shares) else 0


def _decimal_aligned(cells: list[Any]) -> list[str]:
    """A column whose figures are padded to one width, with their units one above the other."""
    texts = [cell_text(cell) for cell in cells]
    ends = {
        i: integer_part.end()
        for i, cell in enumerate(cells)
        if isinstance(cell, Cell) and (integer_part := _INTEGER_PART.match(texts[i]))
    }
    before = max(ends.values(), default=0)
    after = max((len(texts[i]) - end for i, end in ends.items()), default=0)
    for i, end in ends.items():
        texts[i] = (" " * (before - end) + texts[i]).ljust(before + after)
    return texts


def html_lines(parts: Iterable[ResultTable], digits: int) -> Iterator[str]:
    """A page of its own."""
    for position, part in enumerate(parts):
        if position == 0:
            yield _PAGE.format(title=escape(", ".join(filter(None, part.full_headers))))
        yield as_html(part, digits)
    yield "\n</body></html>\n"


def as_html(table: ResultTable, digits: int = 4) -> str:
    table = table.laid_out()
    # Notebooks style the class "dataframe".
    lines = ['<div class="scroll" tabindex="0"><table class="dataframe"><thead>']
    styles = [' style="text-align: center"' * (side == "c") for side in table.alignment]
    if table.groups:
        titles = (
            f'<th colspan="{span}"{styles[-1]}>{escape(title)}</th>' for title, span in table.groups
        )
        lines.append(f"<tr>{'<td></td>' * table.n_names}{''.join(titles)}</tr>")
    headers = "".join(
        f'<th scope="col"{style}>{escape(header)}</th>'
        for header, style in zip(table.headers, styles, strict=True)
    )
    lines.append(f"<tr>{headers}</tr></thead><tbody>")
    for position, row in enumerate(_without_repeated_names(table)):
        marked = ' class="marked"' * (position == table.marked)
        rule = ' style="border-top: 1px solid"' * (position in table.rules)
        texts = [_html(cell, digits) for cell in row]
        names = "".join(f'<th scope="row">{text}</th>' for text in texts[: table.n_names])
        cells = "".join(f"<td{styles[j]}>{texts[j]}</td>" for j in range(table.n_names, len(row)))
        lines.append(f"<tr{marked}{rule}>{names}{cells}</tr>")
    lines.append("</tbody></table></div>")
    if table.notes:
        lines.append(f'<p class="note">{escape(" ".join(table.notes))}</p>')
    return "\n".join(lines)


def _html(cell: object, digits: int) -> str:
    if isinstance(cell, Indented):
        return f'<span style="padding-left: 1em">{escape(cell_text(cell))}</span>'
    if isinstance(cell, Cell) and cell.error:
        return f'{escape(cell.value)}<span class="error">± {escape(cell.error)}</span>'
    if isinstance(cell, Cell) and cell.marks:  # which hang, so that figures stay in line
        hanging = '<span style="display: inline-block; width: 0; white-space: nowrap">'
        return f"{escape(cell.value)}{hanging}{cell.marks}</span>"
    return escape(cell_text(cell, digits))


def _without_repeated_names(table: ResultTable) -> list[list[Any]]:
    """The rows, where an outer name, such as a class, is said only above its first term."""
    rows = []
    for above, row in pairwise([(), *table.rows]):
        same = sum(row[:j] == above[:j] for j in range(1, table.n_names))
        rows.append([""] * same + list(row[same:]))
    return rows
