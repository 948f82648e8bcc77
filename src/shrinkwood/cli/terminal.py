"""Writing to the terminal, where a user's text must stay text."""

import re
import sys
from typing import TYPE_CHECKING, Any

import typer

from shrinkwood.runtime.progress import progress_hidden

if TYPE_CHECKING:
    from rich.console import Console

    from shrinkwood.results.table import ResultTable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Control characters spelt out, so that a cell cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def is_terminal() -> bool:
    """Of standard output, which Rich wraps while it shows progress."""
    return getattr(sys.stdout, "rich_proxied_file", sys.stdout).isatty()


def echo(content: str | bytes, end_line: bool = True) -> None:
    """Write to standard output, clear of the line of progress: a pipe too may end on its screen."""
    with progress_hidden():
        typer.echo(content, nl=end_line)


def console() -> "Console":
    from rich.console import Console

    class ClearOfProgress(Console):
        def print(self, *objects: Any, **options: Any) -> None:
            with progress_hidden():
                super().print(*objects, **options)

    width = None if is_terminal() else 100
    return ClearOfProgress(markup=False, emoji=False, highlight=False, width=width)


def print_table(table: "ResultTable") -> None:
    """The headers and rows, fitted to the terminal's width, with the marked row in bold."""
    from rich import box
    from rich.table import Table

    from shrinkwood.results.table import cell_text

    drawn = Table(box=box.SIMPLE_HEAD)
    for header, side in zip(table.full_headers, table.alignment, strict=True):
        drawn.add_column(printable(header), justify="right" if side == "r" else "left")
    for position, row in enumerate(table.rows):
        cells = (printable(cell_text(cell)) for cell in row)
        drawn.add_row(*cells, style="bold" if position == table.marked else None)
    console().print(drawn)


def tell(message: str) -> None:
    """A line on standard error, which leaves standard output to results."""
    print(printable(message), file=sys.stderr)
