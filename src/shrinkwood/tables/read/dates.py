"""Dates and times as people write them, in English and in French."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from shrinkwood.tables.options import DATE_ORDERS

_MONTH_NAMES = (
    "january janvier",
    "february février fevrier",
    "march mars",
    "april avril",
    "may mai",
    "june juin",
    "july juillet",
    "august août aout",
    "september septembre",
    "october octobre",
    "november novembre",
    "december décembre decembre",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"
}
_WEEKDAY = r"(?:(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|[a-z]{3,6}di|dimanche)[.,]? )?"
_NAME = r"(?P<name>[a-zéû]{3,9})\.?"
_DAY = r"(?P<day>\d\d?)(?:er|st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?P<hour>\d\d?)(?::| ?h ?)(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
)
_ZONE = (
    r"(?P<zone>z|utc|gmt)?(?:(?P<sign>[-+−])(?P<ahead>\d\d?)(?::?(?P<more>\d\d))?)?"
    r"|(?P<local>[a-z]{2,3}t)"
)
_TIME = rf"(?:(?:t|,? | à | at |:){_CLOCK} ?(?:{_ZONE}))?"
_SPELLINGS = [
    re.compile(pattern + _TIME)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)([-/])(?P<next>\d\d?)\2{_YEAR}",
        # No country puts the month first with points; 1.2.10 is a version, not a date.
        rf"(?=\d\d\.\d\d\.|.*\d{{4}})(?P<first>\d\d?)(?P<point>\.)(?P<next>\d\d?)\.{_YEAR}",
        rf"{_WEEKDAY}{_DAY}[-/ ]?{_NAME}[-/, ]*{_YEAR}",
        rf"{_WEEKDAY}{_NAME} {_DAY},? (?P<year>\d{{4}})",
        rf"{_NAME}(?:-| (?=\d{{4}})){_YEAR}",
        r"(?P<year>(?:19|20)\d\d)[- ]?[qt](?P<quarter>[1-4])",
        r"[qt](?P<quarter>[1-4])[- ](?P<year>(?:19|20)\d\d)",
        r"(?P<month>\d\d)/(?P<year>(?:19|20)\d\d)",
        r"(?P<year>(?:19|20)\d\d)(?:-|-?m)(?P<month>\d\d)",
    )
]
_CLOCK_ALONE = re.compile(_CLOCK)
_SEASON = re.compile(r"(\d{4})-(\d\d)")


class Date(NamedTuple):
    """A cell's value under each of DATE_ORDERS that can explain it.

    `remark` is the kind of note that reading it calls for.
    """

    values: dict[str, datetime]
    remark: str = ""


@lru_cache(maxsize=20_000)  # the same days come back in each chunk of a file
def parse_date(cell: str | float) -> Date | None:
    if not isinstance(cell, str) or len(cell) > 60:
        return None
    if len(cell) == 10 and cell[4] == cell[7] == "-":
        with suppress(ValueError):
            return Date(dict.fromkeys(DATE_ORDERS, datetime.fromisoformat(cell)))
    text = cell.lower()
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if match is None:
        return None
    parts = match.groupdict()
    year = parts["year"]
    if "first" in parts:
        first, second = parts["first"], parts["next"]
        orders = {"dmy": (year, second, first)}
        if "point" not in parts:
            orders["mdy"] = (year, first, second)
        if len(first) == len(second) == len(year):
            orders["ymd"] = (first, second, year)
    elif "quarter" in parts:
        orders = dict.fromkeys(DATE_ORDERS, (year, 3 * int(parts["quarter"]) - 2, 1))
    else:
        month = _MONTHS.get(parts["name"], 0) if "name" in parts else parts["month"]
        orders = dict.fromkeys(DATE_ORDERS, (year, month, parts.get("day", 1)))
    moments = {}
    for fields in set(orders.values()):
        number, month, day = map(int, fields)
        century = 0 if len(year) == 4 else 2000 if number < 30 else 1900
        with suppress(ValueError, OverflowError):
            moments[fields] = _at_time(datetime(century + number, month, day), parts)
    values = {order: moments[fields] for order, fields in orders.items() if fields in moments}
    remark = "utc" if parts["zone"] or parts["sign"] else "local_time" if parts["local"] else ""
    return Date(values, "short_years" if len(year) == 2 else remark) if values else None


class Clock(NamedTuple):
    """`is_bare` marks 48:10, which may as well count minutes and seconds."""

    hours: float
    is_bare: bool


def parse_hours(cell: str | float) -> Clock | None:
    """A time of day or a duration, such as 14:30, in hours."""
    match = _CLOCK_ALONE.fullmatch(cell.lower()) if isinstance(cell, str) else None
    if match is None:
        return None
    is_bare = ":" in match[0] and not (match["second"] or match["half"])
    return Clock(_clock(match.groupdict()) / timedelta(hours=1), is_bare)


def bare_clock_unit(clocks: list[Clock]) -> str | None:
    """What the 48 of 48:10 counts, "hours" or "minutes", if its column can tell."""
    bare = max((clock.hours for clock in clocks if clock.is_bare), default=0)
    full = [clock.hours for clock in clocks if not clock.is_bare]
    # Runners who take over an hour get a third field, and no day has an hour 48.
    if 24 < bare < 60 and full and 1 <= min(full) <= max(full) < 24:
        return "minutes"
    shows_seconds = any(round(hours * 3600) % 60 for hours in full)
    return "hours" if not bare or (bare <= 24 and not shows_seconds) else None


def is_season(cell: str | float) -> bool:
    """2010-11 may be a month, but it is a season where every cell spans two years."""
    match = _SEASON.fullmatch(str(cell))
    return match is not None and (int(match[1]) + 1) % 100 == int(match[2])


def _clock(parts: dict[str, str]) -> timedelta:
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    seconds = float((parts["second"] or "0").replace(",", "."))
    return timedelta(hours=hour, minutes=int(parts["minute"]), seconds=seconds)


def _at_time(day: datetime, parts: dict[str, str]) -> datetime:
    if parts["hour"] is None:
        return day
    if int(parts["hour"]) > 24:
        raise ValueError(parts["hour"])
    offset = timedelta(hours=int(parts["ahead"] or 0), minutes=int(parts["more"] or 0))
    return day + _clock(parts) + (-offset if parts["sign"] == "+" else offset)
