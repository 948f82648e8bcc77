"""The order of labels that state amounts, such as "1,000 - 1,999" and "2 months", or a code."""

import math
import re
from itertools import pairwise
from typing import NamedTuple

from shrinkwood.design.structure.column_names import words_of

_MULTIPLES = {
    1e3: "k thousand mille",
    1e6: "m mn million",
    1e9: "b bn md mrd billion milliard",
}
_UNITS = {
    "days": {
        1 / 86_400: "s sec second seconde",
        1 / 1440: "min minute",
        1 / 24: "h hr hour heure",
        1: "d j day jour",
        7: "w wk week sem semaine",
        365 / 12: "mo month mois",
        365 / 4: "quarter trimestre",
        365: "y yr year an annee",
    },
    "grams": {1e-3: "mg", 1: "g", 1e3: "kg", 1e6: "tonne"},
    "metres": {1e-3: "mm", 1e-2: "cm", 1: "metre meter", 1e3: "km"},
}
_SIZES = {
    spelling: (dimension, size)
    for dimension, sizes in (_UNITS | {"": _MULTIPLES}).items()
    for size, words in sizes.items()
    for word in words.split()
    for spelling in ([word, f"{word}s"] if len(word) > 1 else [word])
}
_BELOW = {"less", "under", "below", "fewer", "up", "moins", "inferieur", "jusqu", "jusqua"}
_ABOVE = {"more", "over", "above", "greater", "older", "plus", "superieur", "dela", "least"}
_LINKS = {"to", "a", "and", "et", "or", "ou", "than", "de", "d", "from", "between", "entre", "at"}
_LINKS |= {"au", "of", "eur", "euro", "euros", "usd", "dollars"}
_LINKS |= {"st", "nd", "rd", "th", "er", "re", "ere", "e", "eme", "nde"}
_NOTHING = {"none", "never", "aucun", "aucune", "jamais", "zero"}

_NUMBER = re.compile(r"(\d{1,3}(?:[\s'’]\d{3})+(?!\d)|\d+)((?:[.,]\d+)*)")
_INTERVAL = re.compile(r"[\[(\]]\s*(-?inf|[-+.\de]+)\s*[,;]\s*(\+?inf|[-+.\de]+)\s*[\])\[]")
_CODE = re.compile(
    r"""\s* [(\[]? (-?\d+) \+?
    (?: \s*$ | \s+(?=[^\W\d]) | (\s* [-–.):=_\]] \s* (?=[^\W\d]) | [.):]\s) )""",
    re.VERBOSE,
)


class _Band(NamedTuple):
    """`dimension` is that of its `units`, if any; `words` are those that were not understood."""

    low: float
    high: float
    dimension: str = ""
    words: frozenset[str] = frozenset()
    units: frozenset[float] = frozenset()


def order_by_amount(labels: list[str]) -> list[str] | None:
    """From lowest to highest; None unless the labels leave no doubt."""
    # "1,000" is a thousand unless commas mark decimals elsewhere, but "1.000" may be either.
    marks = [m for m in ".," if any(re.search(_decimal(m), label) for label in labels)]
    readings = [_ranked_bands(labels, mark) for mark in marks[:1] or [".", ""]]
    orders = {tuple(order) for order in readings if order}
    return [*orders.pop()] if len(orders) == 1 else None if orders else _ranked_codes(labels)


def _decimal(mark: str) -> str:
    return rf"\d[{mark}](?!\d{{3}}(?!\d))\d|(?<!\d)0[{mark}]\d"


def _ranked_bands(labels: list[str], decimal_mark: str) -> list[str] | None:
    try:
        bands = {label: _band(label, decimal_mark) for label in labels}
    except ValueError:
        return None
    if len(units := {(band.dimension, band.units) for band in bands.values() if band.units}) == 1:
        ((dimension, (size, *others)),) = units
        for label, band in bands.items():
            if dimension and not (others or band.units):  # only "65 ans et plus" names the unit
                bands[label] = _Band(band.low * size, band.high * size, dimension, band.words)
    amounts = [band for band in bands.values() if band.low or band.high]
    words = {band.words for band in amounts} - {frozenset()}
    has_several_units = len(units) > 1
    if (
        len({band.dimension for band in amounts}) > 1
        or len(words) > 1
        or (words and has_several_units and amounts[0].dimension)  # "1 day a week" is no duration
    ):
        return None
    order = sorted(labels, key=lambda label: bands[label][:2])
    for lower, upper in pairwise(bands[label] for label in order):
        overlaps = lower.high > upper.low and not math.isclose(lower.high, upper.low)
        if overlaps or lower[:2] == upper[:2]:
            return None
    return order


def _band(label: str, decimal_mark: str) -> _Band:
    """Raises ValueError unless the label gives one amount, or two that rise."""
    text = label.casefold().replace("−", "-").strip()
    if interval := _INTERVAL.fullmatch(text):
        return _Band(float(interval[1]), float(interval[2]))
    if " ".join(words_of(text)) in _NOTHING and not _NUMBER.search(text):
        return _Band(0, 0)
    opening, *pieces = _NUMBER.split(text)
    words, before = set(words_of(opening)), opening
    numbers, scales, dimensions = list[float](), list[float | None](), set[str]()
    for digits, rest, after in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        plain = re.sub(rf"[^\d{decimal_mark}]", "", digits + rest).replace(",", ".")
        # Between two numbers, the first dash only joins them.
        is_negative = re.search(r"(-|to|à).*-$" if numbers else r"(?<![^\W\d])-\W?$", before)
        numbers.append(-float(plain) if is_negative else float(plain))
        following, scale = words_of(after), None
        while following and following[0] in _SIZES and "/" not in after:
            dimension, size = _SIZES[following.pop(0)]
            scale = (scale or 1) * size
            dimensions.add(dimension)
        scales.append(scale)
        words.update(following)
        before = after
    if len(numbers) not in (1, 2) or len(dimensions - {""}) > 1:
        raise ValueError(label)
    high = numbers[-1] * (scales[-1] or 1)
    # The 10 of "10-49k" counts thousands too, but not the 500 of "500-1k".
    low = numbers[0] * (scales[0] or (scales[-1] if numbers[0] <= numbers[-1] else 1) or 1)
    if low > high:
        raise ValueError(label)
    if len(numbers) == 1:
        is_at_least = "au moins" in text
        if is_at_least or words & _ABOVE or re.search("[+>≥]", text):
            high = math.inf
        elif words & _BELOW or re.search("[<≤]", text):
            # A lone 0 or "none" stands below "less than 5".
            low = math.ulp(0) if high > 0 else -math.inf
    unread = frozenset(word.removesuffix("s") for word in words - _BELOW - _ABOVE - _LINKS)
    return _Band(low, high, max(dimensions, default=""), unread, frozenset(filter(None, scales)))


def _ranked_codes(labels: list[str]) -> list[str] | None:
    """Labels such as "1. Poor" and "2. Fair". Without a sign after them, at most one is skipped."""
    matches = [match for label in labels if (match := _CODE.match(label))]
    codes = [int(match[1]) for match in matches]
    if len(set(codes)) < len(labels):
        return None
    if not all(match[2] for match in matches):
        words = {word for label in labels for word in words_of(label) if len(word) > 1}
        if max(codes) - min(codes) > len(codes) or not words.isdisjoint(_SIZES):
            return None
    return [label for _code, label in sorted(zip(codes, labels, strict=True))]
