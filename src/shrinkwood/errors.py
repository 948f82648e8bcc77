"""The error that bad input raises, and the checks that word it the same way everywhere."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real


class ShrinkwoodError(ValueError):
    """Bad input or a bad setting. The message names the cause and, where there is one, the remedy.

    >>> import shrinkwood as sw
    >>> try:
    ...     sw.OLS("Salary ~ Hitz").fit(sw.datasets.load("hitters"))
    ... except sw.ShrinkwoodError as error:
    ...     print(error)
    The table has no column 'Hitz'. Did you mean 'Hits'?
    """


def listed(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message."""
    values = list(values)
    shown = ", ".join(repr(str(value)) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def suggestion(word: str, known: Iterable[object]) -> str:
    """A sentence that offers the closest known word, or else lists them."""
    by_folded = {str(name).casefold(): str(name) for name in known}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from {listed(by_folded.values(), 12)}."


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a setting that is not one of `choices`."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        options = ", ".join(map(repr, choices))
        raise ShrinkwoodError(f"{name}={value!r} is not known. Choose from {options}.")


def check_integer(name: str, value: object, low: int = 1, *, optional: bool = False) -> None:
    """Refuse a setting that is not a whole number of at least `low`."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise ShrinkwoodError(f"{name}={value!r} must be a whole number of at least {low}.")


def check_number(
    name: str,
    value: object,
    low: float = 0.0,
    high: float = math.inf,
    *,
    strict: bool = False,
    optional: bool = False,
) -> None:
    """Refuse a setting that is not a finite number in [low, high], or in (low, high) if strict."""
    if value is None and optional:
        return
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        number = float(value)
        if low < number < high or (not strict and number in (low, high)):
            return
    if math.isinf(high):
        bounds = f"above {low:g}" if strict else f"of at least {low:g}"
    else:
        bounds = f"{'strictly ' * strict}between {low:g} and {high:g}"
    raise ShrinkwoodError(f"{name}={value!r} must be a number {bounds}.")
