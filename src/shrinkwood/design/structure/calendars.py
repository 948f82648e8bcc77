"""How many periods lie between two times: codes such as 201912, and dates on a loose grid."""

import re
from datetime import date

import numpy as np

from shrinkwood.errors import ShrinkwoodError

PER_YEAR = {"year": 1, "half": 2, "quarter": 4, "month": 12, "week": 53}
OFF_SCHEDULE = 0.25  # of a period: closing days move, and months differ in length

_CODE = re.compile(r"((?:1[89]|2[01])\d\d)(?:[ _/:-]?([qtmshw]?)(\d\d?))?", re.IGNORECASE)
_LETTERS = {"q": "quarter", "t": "quarter", "m": "month", "h": "half", "w": "week"}
_MONTH = 365.25 / 12
_LONGEST_HOLIDAY = 6  # working days


def calendar_of(labels: list[str], name: str) -> str | None:
    """The key of `PER_YEAR` if these are years, each with its period: 201912, 20194 or 2019-T4."""
    matches = [match for label in labels if (match := _CODE.fullmatch(label))]
    if not labels or len(matches) < len(labels):
        return None
    if not all(match[3] for match in matches):
        return None if any(match[3] for match in matches) else "year"
    years, periods = (np.array([int(match[k]) for match in matches]) for k in (1, 3))
    letter, last = matches[0][2].lower(), periods.max()
    is_school_year = (periods == (years + 1) % 100).all() and len(labels) > 1
    if not periods.min() or last > PER_YEAR["week"] or is_school_year:
        return None
    if letter:  # S is for "semestre" and for "semaine"
        return _LETTERS.get(letter, "half" if last <= 2 else "week")
    crosses_years = np.ptp(years) > 0 and np.ptp(periods) > 0
    if all(len(match[3]) == 1 for match in matches):
        if last > 4:  # Stata's days look like this
            return None
        calendar, is_clear = "half" if last == 2 and crosses_years else "quarter", last != 3
    else:
        calendar, is_clear = "month" if last <= 12 else "week", 4 < last <= 12 or last >= 52
    if crosses_years and not is_clear:
        raise unclear_periods(name, labels[-1])
    return calendar


def unclear_periods(name: str, example: str) -> ShrinkwoodError:
    return ShrinkwoodError(
        "The time {name!r} holds codes such as {example}, which do not say how many periods make a"
        " year. Write them as 2019Q4, 2019M12 or 2019W52, or number the periods 1, 2, 3...",
        name=name,
        example=example,
    )


def period_number(label: str, calendar: str, name: str) -> int:
    """Successive periods have successive numbers, from one year to the next too."""
    match = _CODE.fullmatch(label)
    if match and bool(match[3]) != (calendar == "year"):
        year, period = int(match[1]), int(match[3] or 1)
        if 1 <= period <= PER_YEAR[calendar]:
            if calendar != "week":
                return year * PER_YEAR[calendar] + period
            return date.fromisocalendar(year, 1, 1).toordinal() // 7 + period
    raise ShrinkwoodError(
        "The time {name!r} holds {label!r}, which is not written like its other periods. Write"
        " them all one way, as they were for the fit.",
        name=name,
        label=label,
    )


def usual_step(gaps: np.ndarray) -> float:
    """The shortest common interval between a unit's dates, in days, from all those intervals."""
    if not len(gaps):
        return 1.0
    short = np.quantile(gaps, 0.1, method="lower")
    step = float(gaps[(gaps >= short / 1.5) & (gaps < short * 1.5)].mean())
    # An exact length keeps long gaps on the grid.
    for unit in (_MONTH, 7.0, 1.0):
        if abs((exact := unit * round(step / unit)) - step) < 0.035 * step:
            return exact
    return step


def is_on_schedule(periods: np.ndarray) -> bool:
    return bool((np.abs(periods - periods.round()) <= OFF_SCHEDULE).all())


def working_days(days: np.ndarray) -> tuple[str, list[str]] | None:
    """If some weekdays never occur: NumPy's week mask, and the holidays, which no unit has."""
    dates = np.unique(np.floor(days)).astype(np.int64).astype("datetime64[D]")
    is_open = np.bincount((dates.astype(np.int64) + 3) % 7, minlength=7) > 0
    # A weekend is closed if the dates skip one; another day must be missing twice.
    needed = 1 + is_open.sum() if is_open[:5].all() else max(2, 2 * is_open.sum())
    if is_open.all() or len(dates) < needed:
        return None
    mask = "".join(map(str, is_open.astype(int)))
    closed = np.busday_count(dates[:-1], dates[1:], mask) - 1
    holidays = [
        str(np.busday_offset(dates[k], offset + 1, weekmask=mask))
        for k in np.flatnonzero((closed > 0) & (closed <= _LONGEST_HOLIDAY))
        for offset in range(closed[k])
    ]
    return mask, holidays
