"""A result table in a document: Markdown or LaTeX, where text never becomes markup.

Each renderer takes the parts of one table in turn, so that a long one need not be held whole.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from shrinkwood.results.table import ResultTable, cell_text

_MARKDOWN = re.compile(r"[\\`*_\[\]|~$#!]")
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # In braces, since after a row's \\ a bracket or a star would be read as its argument.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "∞": r"$\infty$",
        "\u202f": r"\,",
    }
)


def markdown_lines(parts: Iterable[ResultTable], digits: int) -> Iterator[str]:
    notes: Iterable[str] = ()
    for position, part in enumerate(map(ResultTable.laid_out, parts)):
        columns, notes = [], part.notes
        texts = _escaped_columns(part, digits, _markdown, "**{}**")
        for header, cells, side in zip(part.full_headers, texts, part.alignment, strict=True):
            header = _markdown(header)
            width = max(3, *map(len, [header, *cells]))
            rule = "-" * (width - 1) + (":" if side == "r" else "-")
            pad = str.rjust if side == "r" else str.ljust
            columns.append([pad(c, width) for c in ([] if position else [header, rule]) + cells])
        yield from (f"| {' | '.join(row)} |\n" for row in zip(*columns, strict=True))
    yield from (f"\n{_markdown(note)}\n" for note in notes)


def latex_lines(parts: Iterable[ResultTable], digits: int) -> Iterator[str]:
    notes: list[str] = []
    for position, part in enumerate(map(ResultTable.laid_out, parts)):
        if position == 0:
            yield f"\\begin{{tabular}}{{{part.alignment}}}\n\\hline\n"
            if part.groups:
                titles = [_spanning(title, span, "c") for title, span in part.groups]
                yield _latex_row([""] * part.n_names + titles)
            yield _latex_row(map(_latex, part.headers)) + "\\hline\n"
        columns = _escaped_columns(part, digits, _latex, "\\textbf{{{}}}")
        for index, row in enumerate(zip(*columns, strict=True)):
            yield "\\hline\n" * (index in part.rules) + _latex_row(row)
        notes = [_latex_row([_spanning(note, len(columns), "l")]) for note in part.notes]
    yield from ["\\hline\n", *notes, "\\end{tabular}\n"]


def _escaped_columns(
    table: ResultTable, digits: int, escape: Callable[[str], str], bold: str
) -> list[list[str]]:
    columns = [[escape(cell_text(cell, digits)) for cell in column] for column in table.columns]
    if table.marked is not None:
        for column in columns:
            column[table.marked] = column[table.marked] and bold.format(column[table.marked])
    return columns


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.splitlines())).translate(_HTML)


def _latex(text: str) -> str:
    return " ".join(text.splitlines()).translate(_LATEX)


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + " \\\\\n"


def _spanning(text: str, span: int, side: str) -> str:
    return f"\\multicolumn{{{span}}}{{{side}}}{{{_latex(text)}}}"
