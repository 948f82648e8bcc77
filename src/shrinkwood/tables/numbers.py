"""Numbers as people write them: 1 250,50 €, $1,250.50, (12), 15 %, 70 kg."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

CURRENCY = r"(?:[A-Z]{1,2} ?)?\$(?: ?(?:CAD?|USD?))?|[€£¥₹]|EUR|USD|CAD|CHF|GBP|F?CFA|euros?"
UNIT = (
    rf"%|{CURRENCY}|[kmµμ]?g|[kcm]?m[²³23]?|[mcd]?[lL]|ms|(?<= )s|min|h|°[CF]?|ha|kWh?|km/h|lbs?"
    r"|kcal|mmHg|mg/d?[lL]|mmol/[lL]|ans?|mois|jours?|years?|months?|days?"
    r"|(?:[kKM]|Mds?) ?[€$]"
)
# The letters that statistics offices put after a value: break, estimated, provisional, revised...
FLAGS = r"[bcdefnprsuz]{1,4}"
_ASCII = str.maketrans("−–‑\xa0\u202f\u2009’０１２３４５６７８９．，％－", "---   '0123456789.,%-")
_CELL = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{CURRENCY}|%)? ?(?P<inner>[-(])?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"(?P<shut>\))? ?(?P<after>{UNIT})?(?P<end>[-)])?"
    rf"(?P<flag>(?<= )(?:{FLAGS}|[EPR])| ?[(\[](?i:{FLAGS})[)\]]| ?\*{{1,3}})?"
)
_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE)


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([ '{thousands}])\d{{3}}(?:\1\d{{3}})*"
    return re.compile(rf"(?:\d*|{grouped})(?:[{decimal}]\d*)?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_DIGITS = {".": str.maketrans("", "", " ',"), ",": str.maketrans(",", ".", " '.")}


class Number(NamedTuple):
    """A cell's value under each decimal mark that can explain it, and the marks that it shows."""

    values: dict[str, float]
    marks: str = ""
    unit: str = ""
    flag: str = ""

    @property
    def ambiguous(self) -> bool:
        return bool(self.marks) and len(self.values) == 2


def parse_number(cell: str | float) -> Number | None:
    if not isinstance(cell, str) or _INFINITY.fullmatch(cell):
        return Number(dict.fromkeys(".,", float(cell)))
    match = _CELL.fullmatch(cell if cell.isascii() else cell.translate(_ASCII))
    if match is None or (match["before"] and match["after"]):
        return None
    signs = "".join(filter(None, match.group("open", "sign", "inner", "shut", "end")))
    if signs not in ("", "+", "-", "()"):
        return None
    digits, unit = match["digits"], match["before"] or match["after"] or ""
    sign = "" if signs in ("", "+") else "-"
    # Shifting the exponent gives the float nearest to 0.073, which 7.3 / 100 does not.
    exponent = int((match["exponent"] or "e0")[1:20]) - 2 * (unit == "%")
    values = {
        mark: float(f"{sign}{digits.translate(_DIGITS[mark])}e{exponent}")
        for mark, grammar in _GRAMMARS.items()
        if grammar.fullmatch(digits)
    }
    marks = "".join(mark for mark in ".," if mark in digits)
    if match["exponent"] and len(values) == 2 and marks:
        values = {marks: values[marks]}
    if match["before"] in ("$", "£") and len(values) == 2 and marks:
        values = {".": values["."]}  # only English puts these signs first
    return Number(values, marks, unit, (match["flag"] or "").strip()) if values else None


def has_long_integers(values: Any) -> bool:
    """Whether floats would merge some of these values, such as identifiers of 64 bits."""
    return values.dtype.kind in "iu" and bool(((values > 2**53) | (values < -(2**53))).any())


# Spellings of a missing value that programs write, and that can be matched without tidying.
PLAIN_MISSING = ("", "NA")


def _plain(mark: str) -> re.Pattern[str]:
    cell = rf"(?:-?(?:[1-9][0-9]{{0,14}}|0|(?=\.))(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?|NA|)"
    return re.compile(rf"(?:{cell}\0)*+")


_PLAIN = {mark: _plain(mark) for mark in ".,"}
_PROOF = {
    mark: re.compile(rf"[{mark}](?:(?![0-9]{{3}}\0)|(?<=[0-9]{{4}}.)|(?<=(?<![0-9])0.))")
    for mark in ".,"
}


class PlainNumbers(NamedTuple):
    """A column of bare numbers. `mark` is empty for integers; `proven` excludes 1,250."""

    text: str
    mark: str
    proven: bool

    def values(self) -> np.ndarray:
        cells = self.text.replace(",", ".").replace("NA", "").split("\0")[:-1]
        return np.array([float(cell or "nan") for cell in cells])


def plain_numbers(cells: Sequence[object]) -> PlainNumbers | None:
    """Recognise a whole column of bare numbers with one match, as most columns are."""
    try:
        text = "\0".join(cells) + "\0"  # type: ignore[arg-type]
    except TypeError:
        return None
    mark = "," if "," in text else "."
    if not _PLAIN[mark].fullmatch(text) or text.count("\0") != len(cells):
        return None
    if mark not in text:
        return PlainNumbers(text, "", True)
    return PlainNumbers(text, mark, _PROOF[mark].search(text) is not None)
