"""Recognising a column that tells time, by its name or its values, in English or French."""

import re
from collections.abc import Iterable
from datetime import date
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.structure.column_names import mentions_time, names_time, unit_kind

_MONTHS = (
    "jan", "f[eé][bv]", "mar", "a[pv]r", "ma[yi]", "jun|juin",
    "jul|juil", "aug|ao[uû]", "sep", "oct", "nov", "d[eé]c",
)  # fmt: skip
_MONTH_NAME = rf"(?P<name>(?:{'|'.join(_MONTHS)})[a-zéû]{{0,6}})\.?"
_YEAR = r"(?P<year>(?:1[5-9]|2[01])\d\d)"
_CLOCK = r"(?:[ t](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?[ z\d:+utc-]*)?"
_CALENDARS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}(?:[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?){_CLOCK})?)?",
        rf"{_YEAR}[ _-]?m?(?P<month>\d\d?)",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"(?:(?P<day>\d\d?)[-/.])?(?P<month>\d\d?)[-/.]{_YEAR}{_CLOCK}",
        rf"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.]{_YEAR}{_CLOCK}",
        rf"{_YEAR}[ :_-]?[qt](?P<quarter>[1-4])",
        rf"[qt](?P<quarter>[1-4])[ _-]?{_YEAR}",
        rf"{_YEAR}[ _-]?[ws](?P<week>\d\d?)",
        rf"{_YEAR}[ _-]{_MONTH_NAME}",
        rf"(?:(?P<day>\d\d?)[ -]?)?{_MONTH_NAME}[ _-]?{_YEAR}",
        rf"{_YEAR}[-/](?:\d\d)?\d\d",  # a school year, or a season
    )
]
_LEVELS_READ = 500
_YEARS = (1500, 2100)
_LONGEST_STEP = 10  # years, as between censuses


def is_time(name: str, levels: Iterable[Any]) -> bool:
    """Whether a column with this name and these distinct values, or their labels, tells time."""
    return names_time(name) or is_calendar(name, levels)


def is_calendar(name: str, levels: Iterable[Any]) -> bool:
    """Whether these distinct values are dates, years, or periods such as 201912 and 2019-T4."""
    values = [value for value in islice(levels, _LEVELS_READ) if not pd.isna(value)]
    if not values or isinstance(values[0], date | np.datetime64 | pd.Period):
        return bool(values)
    try:
        numbers = np.unique(np.array(values, np.float64))
    except (TypeError, ValueError):
        return calendar_days(values) is not None
    is_named_so = mentions_time(name)
    if not is_named_so and (unit_kind(name) or len(numbers) < 2):
        return False
    if _YEARS[0] <= numbers[0] and numbers[-1] <= _YEARS[1]:
        is_recent = numbers[0] >= 1900 and numbers[-1] <= 2050
        return is_named_so or bool(is_recent and np.median(np.diff(numbers)) <= _LONGEST_STEP)
    is_packed = numbers[0] >= 100 * _YEARS[0] and not (numbers % 1).any()
    return is_packed and calendar_days([f"{number:.0f}" for number in numbers]) is not None


def calendar_days(labels: Iterable[Any]) -> np.ndarray | None:
    """Days since 1970, if all these labels are dates or periods that are written one way."""
    texts = [str(label).strip().lower() for label in labels]
    for pattern in _CALENDARS:
        days = []
        for text in texts:
            if not (match := pattern.fullmatch(text)) or (day := _day(match.groupdict())) is None:
                break
            days.append(day)
        else:
            return np.array(days)
    return None


def _day(parts: dict[str, str | None]) -> float | None:
    name = parts.pop("name", None)
    fields = {key: float(text) for key, text in parts.items() if text}
    month = fields.get("month", 3 * fields.get("quarter", 1) - 2)
    if name:
        month = next(k for k, start in enumerate(_MONTHS, 1) if re.match(start, name))
    try:
        start = date(int(fields["year"]), int(month), int(fields.get("day", 1)))
    except ValueError:
        return None
    seconds = 3600 * fields.get("hour", 0) + 60 * fields.get("minute", 0) + fields.get("second", 0)
    return (start - date(1970, 1, 1)).days + 7 * (fields.get("week", 1) - 1) + seconds / 86_400
