"""A table's headers and cells as delimited text, in which no cell is a formula."""

import re
from collections.abc import Iterable
from typing import Any

from shrinkwood.results.table import ResultTable, plain_text
from shrinkwood.tables.numbers import parse_number

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠].|[\t\r]", re.DOTALL)
_SIGNS = '"\r\n\t=+@＝＋－＠'
_DASH = re.compile(r"-(?![\d.,]+(?:[eE]-\d+)?\0)")


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts with = + - or @, unless an apostrophe comes first."""
    return f"'{text}" if _FORMULA.match(text) and parse_number(text.strip()) is None else text


def write_csv(parts: Iterable[ResultTable], stream: Any, separator: str, decimal: str) -> None:
    # A spreadsheet that splits at another separator must not find a formula either.
    needs_quotes = re.compile(f'[{re.escape(separator)}"\r\n]|[;,\t]\\s*[=+\\-@]')

    def spelt(value: object) -> str:
        if isinstance(value, float):
            return "" if value != value else repr(float(value)).replace(".", decimal)
        return plain_text(value)

    def cells(values: list) -> list[str]:
        texts = [value if type(value) is str else spelt(value) for value in values]
        # A look at the whole column spares nearly every column the work for each cell.
        whole = "\0".join(["", *texts, ""])
        if not any(sign in whole for sign in _SIGNS + separator) and not _DASH.search(whole):
            return texts
        texts = [_inert(text) for text in texts]
        return ['"' + t.replace('"', '""') + '"' if needs_quotes.search(t) else t for t in texts]

    for position, part in enumerate(map(ResultTable.laid_out, parts)):
        if position == 0:
            stream.write((separator.join(cells(part.full_headers)) + "\n").encode())
        columns = [cells(column) for column in part.columns]
        lines = (separator.join(row) or '""' for row in zip(*columns, strict=True))
        stream.write("\n".join([*lines, ""]).encode())
