"""Dates and times as people write them, in English and in French."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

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
_TIME = rf"(?:(?:t|,? | à | at |:){_CLOCK} ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?"
_SPELLINGS = [
    re.compile(pattern + _TIME)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)([-/])(?P<next>\d\d?)\2{_YEAR}",
        # No country puts the month first with points; 1.2.10 is a version, not a date.
        rf"(?=\d\d\.\d\d\.|.*\d{{4}})(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
        rf"{_WEEKDAY}{_DAY}[-/ ]?{_NAME}[-/, ]*{_YEAR}",
        rf"{_WEEKDAY}{_NAME} {_DAY},? (?P<year>\d{{4}})",
        rf"{_NAME}(?:-| (?=\d{{4}})){_YEAR}",
        r"(?P<year>(?:19|20)\d\d)[- ]?[qt](?P<quarter>[1-4])",
        r"[qt](?P<quarter>[1-4])[- ](?P<year>(?:19|20)\d\d)",
        r"(?P<month>\d\d)/(?P<year>(?:19|20)\d\d)",
        r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    )
]
_CLOCK_ALONE = re.compile(_CLOCK)
_SEASON = re.compile(r"(\d{4})-(\d\d)")


class Date(NamedTuple):
    """A cell's value under each order, "dmy" and "mdy", that can explain it.

    `remark` is the kind of note that reading it calls for.
    """

    values: dict[str, datetime]
    remark: str = ""

    @property
    def ambiguous(self) -> bool:
        return len(set(self.values.values())) == 2


def parse_date(cell: str | float) -> Date | None:
    if not isinstance(cell, str) or len(cell) > 60:
        return None
    if len(cell) == 10 and cell[4] == cell[7] == "-":
        with suppress(ValueError):
            return Date(dict.fromkeys(("dmy", "mdy"), datetime.fromisoformat(cell)))
    text = cell.lower()
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if match is None:
        return None
    parts = match.groupdict()
    year = int(parts["year"])
    remark = "utc" if parts["zone"] else ""
    if len(parts["year"]) == 2:
        year, remark = year + (2000 if year < 30 else 1900), "short_years"
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["next"])
        orders = {"dmy": (second, first), "mdy": (first, second)}
    elif "quarter" in parts:
        orders = dict.fromkeys(("dmy", "mdy"), (3 * int(parts["quarter"]) - 2, 1))
    else:
        month = _MONTHS.get(parts["name"], 0) if "name" in parts else int(parts["month"])
        orders = dict.fromkeys(("dmy", "mdy"), (month, int(parts.get("day", 1))))
    values = {}
    for order, (month, day) in orders.items():
        with suppress(ValueError, OverflowError):
            values[order] = _at_time(datetime(year, month, day), parts)
    return Date(values, remark) if values else None


def parse_hours(cell: str | float) -> float | None:
    """A time of day or a duration, such as 14:30, in hours."""
    match = _CLOCK_ALONE.fullmatch(cell.lower()) if isinstance(cell, str) else None
    return None if match is None else _clock(match.groupdict()) / timedelta(hours=1)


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
    moment = day + _clock(parts)
    if parts["zone"] and parts["zone"][0] in "+-":
        zoned = datetime.fromisoformat(moment.isoformat() + parts["zone"])
        return zoned.astimezone(UTC).replace(tzinfo=None)
    return moment
