"""The settings that say how to read a file where the file itself cannot."""

import codecs
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.runtime.shell import shell_word

CLOCKS = ("hours", "minutes")
TYPES = ("number", "text", "date", "boolean", *CLOCKS)
DATE_ORDERS = ("dmy", "mdy", "ymd")
# Arrow holds a cell in a fraction of the memory that Python takes, so its chunks are larger.
ARROW_FACTOR = 4
# A name from TYPES, the labels that a fitted model knows, or None to let the cells decide.
Wanted = str | Collection[str] | None


@dataclass(frozen=True)
class Options:
    """See `read_table` for the meaning of each."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    header_row: int | Sequence[int] | None = None
    types: Mapping[str, str] = field(default_factory=dict)
    missing_values: Sequence[str | float] = ()

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (None, ".", ","))
        check_choice("date_order", self.date_order, (None, *DATE_ORDERS))
        for number in self.header_rows:
            check_integer("header_row", number, int(len(self.header_rows) > 1))
        if self.header_rows != sorted({*self.header_rows}):
            raise ShrinkwoodError("header_row must list rows from top to bottom, as in [1, 2].")
        if not isinstance(self.sheet, str):
            check_integer("sheet", self.sheet, optional=True)
        if not isinstance(self.types, Mapping):
            raise ShrinkwoodError('types must give a type by column, such as {"zip": "text"}.')
        for name, kind in self.types.items():
            check_choice(f"types[{name!r}]", kind, TYPES)
        if self.separator is not None and (
            not isinstance(self.separator, str)
            or len(self.separator) != 1
            or self.separator in '"\r\n'
        ):
            raise ShrinkwoodError(
                "separator={separator!r} must be one character, like ';'.", separator=self.separator
            )
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError):
                raise ShrinkwoodError(
                    "encoding={encoding!r} is not known. Try 'utf-8' or 'cp1252'.",
                    encoding=self.encoding,
                ) from None

    @property
    def header_rows(self) -> list[Any]:
        if isinstance(self.header_row, list | tuple | range):
            return list(self.header_row)
        return [] if self.header_row is None else [self.header_row]

    def refuse(self, what: str, *names: str) -> None:
        """Refuse the settings in `names` that were given, since `what` has no use for them."""
        for name in names:
            if (value := getattr(self, name)) is not None:
                raise ShrinkwoodError(
                    "{option} does not apply to {what}. Remove it.",
                    option=option(name, value),
                    what=what,
                )


class Request(NamedTuple):
    """What a caller asks of a reader.

    Rows come about `cells` cells at a time, or all at once for None. `keeps_text` asks for numbers
    as written too, and `advance` counts the shares of the file that have been read.
    """

    wanted: Mapping[str, Wanted]
    cells: int | None
    keeps_text: bool
    advance: Callable[[float], None]


def option(name: str, value: object) -> str:
    """Spell a setting for Python and for the command line, as messages do."""
    word = {"\t": "tab", " ": "space"}.get(str(value), str(value))
    return f"{name}={value!r} (--{name.replace('_', '-')} {shell_word(word)})"


def type_option(column: str, kind: str) -> str:
    return f"types={ ({column: kind})!r} (--type {shell_word(f'{column}={kind}')})"


def missing_option(value: str) -> str:
    return f"missing_values={[value]!r} (--missing-value {shell_word(value)})"
