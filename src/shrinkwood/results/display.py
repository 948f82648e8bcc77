"""A result table on a screen: aligned text for a terminal, HTML for a notebook or a page."""

from html import escape
from itertools import pairwise
from typing import Any

from shrinkwood.results.table import Cell, ResultTable, cell_text


def as_text(table: ResultTable) -> str:
    table = table.laid_out()
    rows, n_names = _without_repeated_names(table), table.n_names
    columns = []
    for j, header in enumerate(table.headers):
        cells = [" " * (j >= n_names) + cell_text(row[j]) for row in rows]
        cells.insert(0, cell_text(header))
        width = max(map(len, cells))
        columns.append([c.ljust(width) if j < n_names else c.rjust(width) for c in cells])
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


def as_html(table: ResultTable) -> str:
    table = table.laid_out()
    # Notebooks style the class "dataframe".
    lines = ['<div class="scroll" tabindex="0"><table class="dataframe"><thead>']
    if table.groups:
        titles = (f'<th colspan="{span}">{escape(title)}</th>' for title, span in table.groups)
        lines.append(f"<tr>{'<td></td>' * table.n_names}{''.join(titles)}</tr>")
    headers = "".join(f'<th scope="col">{escape(header)}</th>' for header in table.headers)
    lines.append(f"<tr>{headers}</tr></thead><tbody>")
    for position, row in enumerate(_without_repeated_names(table)):
        marked = ' class="marked"' * (position == table.marked)
        rule = ' style="border-top: 1px solid"' * (position in table.rules)
        names = "".join(f'<th scope="row">{_html(name)}</th>' for name in row[: table.n_names])
        cells = "".join(f"<td>{_html(cell)}</td>" for cell in row[table.n_names :])
        lines.append(f"<tr{marked}{rule}>{names}{cells}</tr>")
    lines.append("</tbody></table></div>")
    if table.notes:
        lines.append(f'<p class="note">{escape(" ".join(table.notes))}</p>')
    return "\n".join(lines)


def _html(cell: object) -> str:
    if isinstance(cell, Cell) and cell.error:
        return f'{escape(cell.value)}<span class="error">± {escape(cell.error)}</span>'
    return escape(cell_text(cell))


def _without_repeated_names(table: ResultTable) -> list[list[Any]]:
    """The rows, where an outer name, such as a class, is said only above its first term."""
    rows = []
    for above, row in pairwise([(), *table.rows]):
        same = sum(row[:j] == above[:j] for j in range(1, table.n_names))
        rows.append([""] * same + list(row[same:]))
    return rows
