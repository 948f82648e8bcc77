"""Whether a cell is a value or a word, by which data is told from the rows around it."""

import re
from itertools import dropwhile

from shrinkwood.tables import text
from shrinkwood.tables.numbers import parse_number
from shrinkwood.tables.read.dates import parse_date

_YEAR = re.compile(r"(18|19|20)\d\d|2100")


def is_value(cell: str | float) -> bool:
    cell = text.tidy(cell) if isinstance(cell, str) else cell
    return parse_number(cell) is not None or parse_date(cell) is not None


def is_period(cell: str | float) -> bool:
    return bool(_YEAR.fullmatch(cell := text.as_text(cell)) or parse_date(cell))


def stands_over_values(word: str, j: int, rows: list[list]) -> bool:
    column = [text.as_text(row[j]) for row in rows if j < len(row)]
    if column.count(word) > 1:
        return False
    rest = [c for c in dropwhile(lambda c: not is_value(c), column) if not text.means_missing(c)]
    return word not in rest and 2 * sum(map(is_value, rest)) > len(rest)
