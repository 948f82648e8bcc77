"""The error that bad input raises, and the checks that word it the same way everywhere."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real

from shrinkwood.language import _, deferred


class ShrinkwoodError(ValueError):
    """Bad input or a bad setting. The message names the cause and, where there is one, the remedy.

    >>> import shrinkwood as sw
    >>> try:
    ...     sw.OLS("Salary ~ Hitz").fit(sw.datasets.load("hitters"))
    ... except sw.ShrinkwoodError as error:
    ...     print(error)
    The table has no column 'Hitz'. Did you mean 'Hits'?
    """

    def __init__(self, message: str, /, **values: object) -> None:
        """A literal `message` is translated, and its {fields} are filled with `values`."""
        super().__init__(_(message, **values))


class NoAttributeError(ShrinkwoodError, AttributeError):
    """It says why an object lacks an attribute, which `dir` and `hasattr` pass over."""


def listed(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message."""
    values = list(values)
    shown = ", ".join(repr(str(value)) for value in values[:most])
    more = len(values) - most
    return shown if more <= 0 else _("{shown} and {count:,} more", shown=shown, count=more)


def suggestion(word: str, candidates: Iterable[object]) -> str:
    """A sentence that offers the closest candidate, or else lists them."""
    by_folded = {str(name).casefold(): str(name) for name in candidates}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    if close:
        return _("Did you mean {word!r}?", word=by_folded[close[0]])
    return _("Choose from {values}.", values=listed(by_folded.values(), 12))


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a setting that is not one of `choices`."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        options = ", ".join(map(repr, dict.fromkeys(choices)))  # NumPy's True equals Python's
        raise ShrinkwoodError(
            "{name}={value!r} is not known. Choose from {options}.",
            name=name,
            value=value,
            options=options,
        )


def check_integer(name: str, value: object, low: int = 1, *, optional: bool = False) -> None:
    """Refuse a setting that is not a whole number of at least `low`."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise ShrinkwoodError(
            "{name}={value!r} must be a whole number of at least {low}.",
            name=name,
            value=value,
            low=low,
        )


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
    if math.isinf(high) and strict:
        message = deferred("{name}={value!r} must be a number above {low:g}.")
    elif math.isinf(high):
        message = deferred("{name}={value!r} must be a number of at least {low:g}.")
    elif strict:
        message = deferred(
            "{name}={value!r} must be a number strictly between {low:g} and {high:g}."
        )
    else:
        message = deferred("{name}={value!r} must be a number between {low:g} and {high:g}.")
    raise ShrinkwoodError(message, name=name, value=value, low=low, high=high)
