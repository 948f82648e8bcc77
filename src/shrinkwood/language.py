"""The language of everything that users read: messages and number formats."""

import locale
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import resources
from numbers import Real
from string import Formatter

LANGUAGES = ("en", "fr")
_in_block: ContextVar[str | None] = ContextVar("language", default=None)


def of_locale() -> str:
    """The user's language, from the variables that gettext reads, or else from Windows."""
    named = (os.environ.get(name) for name in ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"))
    name = next(filter(None, named), None) or locale.setlocale(locale.LC_CTYPE)
    return "fr" if re.match(r"(?i)fr(ench)?(?![a-z])", name) else "en"


_chosen = of_locale()


def choose(language: str) -> str:
    """Set the language of the whole process, and give the one that it replaces."""
    global _chosen
    previous, _chosen = _chosen, language
    return previous


@contextmanager
def speaking(language: str) -> Iterator[None]:
    """Word messages and numbers in `language` inside the block, for this thread alone."""
    token = _in_block.set(language)
    try:
        yield
    finally:
        _in_block.reset(token)


def current() -> str:
    return _in_block.get() or _chosen


@cache
def _catalogue(language: str) -> dict[str, str]:
    from babel.messages.pofile import read_po

    messages: dict[str, str] = {}
    for part in resources.files(__package__).joinpath(f"locale/{language}").iterdir():
        with part.open("rb") as file:
            entries = read_po(file, charset="utf-8")
        messages |= {str(entry.id): str(entry.string) for entry in entries if entry.id}
    return messages


class _LocalFormatter(Formatter):
    def format_field(self, value: object, format_spec: str) -> str:
        text = format(value, format_spec)
        if not format_spec or not isinstance(value, Real):
            return text
        if text.endswith("%"):
            return _("{number}%", number=localised(text[:-1]))
        return localised(text)


def _(message: str, /, **values: object) -> str:
    """Translate a literal `message`, then fill its {fields}. Values are never translated.

    A number with a format, as in {count:,}, gets the language's separators.
    """
    if current() == "en":
        return message.format(**values) if values else message
    message = _catalogue(current()).get(message) or message
    return _LocalFormatter().format(message, **values) if values else message


def deferred(message: str) -> str:
    """Mark a module-level message for the catalogue; `_` translates it where it is shown."""
    return message


@cache
def _symbols(language: str) -> dict[int, str]:
    if language == "en":
        return {}
    from babel.numbers import get_decimal_symbol, get_group_symbol

    return {ord("."): get_decimal_symbol(language), ord(","): get_group_symbol(language)}


def localised(digits: str) -> str:
    """Respell a number that Python formatted, such as "1,250.5"."""
    return digits.translate(_symbols(current()))


def number(value: float, digits: int = 3) -> str:
    """`value` to `digits` significant digits, with every digit before the point; NaN is empty."""
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value != 0 and not 1e-4 <= abs(value) < 1e12:
        return localised(f"{value:.{digits - 1}e}")
    if value == int(value):
        return localised(f"{int(value):,}")
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    return localised(f"{value:,.{decimals}f}")


def fixed(value: float, decimals: int, thousands: bool = True) -> str:
    """`value` to so many decimals, with or without a separator of `thousands`.

    NaN is empty, and what rounds to zero has no sign.
    """
    if not math.isfinite(value):
        return number(value)
    return localised(f"{value:z{',' if thousands else ''}.{decimals}f}")


def percent(share: float, decimals: int = 0) -> str:
    return _("{number}%", number=localised(f"{100 * share:z,.{decimals}f}"))


def quote(name: object) -> str:
    return _("“{name}”", name=name)


def quote_all(names: Iterable[object], most: int = 8) -> str:
    """A list of names inside a sentence."""
    quoted = [quote(name) for name in names]
    if len(quoted) > most + 1:
        quoted[most:] = [_("{count} others", count=number(len(quoted) - most))]
    return in_a_list(quoted)


def in_a_list(words: Iterable[str]) -> str:
    from babel.lists import format_list

    return format_list(list(words), locale=current())
