"""What Stata, SPSS and SAS say of a column: its values' labels, and its dates' format."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.tables import text
from shrinkwood.tables.options import Options, Wanted, missing_option, type_option
from shrinkwood.tables.read.reading import Reading

_STATA_TIME = re.compile(r"%-?(?:t([cCdwmqhs])|d)(.*)")
_SPSS_DATE = re.compile(r"([AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS)[\d.]*")
_DURATION = re.compile(r"[DM]?TIME[\d.]*|%-?t[cC](HH|Hh|hH|hh|MM|mm|SS|ss|[ap]m|[AP]M|[:._s!])+")
# SAS counts days or seconds from Stata's origin. Each kind of format, spelt as those above are:
_SAS_FORMATS = {
    "%ts": r"DATE(TIME|AMPM)|MDYAMPM|DT[A-Z]+|NLDATM[A-Z]*|([BE]|IS)8601(D[NTXZ]|LX)",
    "%td": r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|JULIAN|YEAR"
    r"|(WEEK|WORD)DAT[EX]|NLDATE[A-Z]*|(EUR|FRA)DF(D[DE]|MY|WDX|WKX)|([BE]|IS)8601DA",
    "TIME": r"TIME(AMPM)?|TOD|HHMM|HOUR|MMSS|([BE]|IS)8601TM",
}
_DAY = 86_400
_MONTHS = {"m": 1, "q": 3, "h": 6}
# Stata's %tC counts the leap second that came before each of these months.
_LEAPS = np.array(
    [f"{year}-01" for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)]
    + [f"{year}-07" for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)],
    "datetime64[s]",
)


def sas_format(shown_as: str) -> str:
    name = shown_as.upper().rstrip("0123456789.")
    return next((kind for kind, names in _SAS_FORMATS.items() if re.fullmatch(names, name)), "")


def declared_column(
    stored: pd.Series,
    labels: dict,
    shown_as: str,
    wanted: Wanted,
    options: Options,
    reading: Reading,
) -> Any:
    is_duration = _DURATION.fullmatch(shown_as)
    if not (is_duration or _STATA_TIME.fullmatch(shown_as) or _SPSS_DATE.fullmatch(shown_as)):
        return _with_labels(stored, labels, wanted, options, reading) if labels else stored
    numbers = _with_labels(stored, labels, "number", options, reading).astype(np.float64)
    # Stata may show only the time of a moment that has a date.
    if is_duration and not (shown_as[0] == "%" and numbers.abs().max() > 1000 * _DAY * 366):
        reading.note("hours", column=stored.name)
        return numbers / (3_600_000 if shown_as[0] == "%" else 3600)
    return numbers if wanted == "number" else _dates(numbers, shown_as)


def _dates(numbers: pd.Series, shown_as: str) -> pd.Series:
    stata = _STATA_TIME.fullmatch(shown_as)
    unit = (stata[1] or "d") if stata else "s"
    origin = np.datetime64("1960-01-01" if stata else "1582-10-14", "s")
    values = numbers.fillna(0).to_numpy().clip(-1e15, 1e15)
    if unit in "wmqh":
        # Stata's year has 52 weeks, of which the last is longer.
        periods = np.floor(values.clip(-1e7, 1e7)).astype(np.int64)
        months = periods // 52 * 12 if unit == "w" else periods * _MONTHS[unit]
        seconds = (origin.astype("datetime64[M]") + months - origin).astype(np.float64)
        seconds += periods % 52 * 7 * _DAY if unit == "w" else 0
    else:
        seconds = values * _DAY if unit == "d" else values / (1 if unit == "s" else 1000)
    if unit == "C":
        leaps = np.sort(_LEAPS - origin).astype(np.float64) + np.arange(len(_LEAPS))
        seconds -= np.searchsorted(leaps, seconds, "right")
    first, last = (np.array(["0001", "10000"], "datetime64[s]") - origin).astype(np.float64)
    if (outside := (seconds < first) | (seconds >= last)).any():
        value, name = text.as_text(float(numbers[outside].iloc[0])), str(numbers.name)
        raise ShrinkwoodError(
            "column {name!r}: {value} is not a date of the years 1 to 9999. Declare it missing"
            " with {missing_option}, or keep the stored numbers with {type_option}.",
            name=name,
            value=value,
            missing_option=missing_option(value),
            type_option=type_option(name, "number"),
        )
    moments = origin + np.rint(seconds * 1000).astype("timedelta64[ms]")
    return pd.Series(moments.astype("datetime64[us]"), numbers.index).mask(numbers.isna())


def _name_categories(labels: dict, answers: list) -> bool:
    """Unlike labels that mark the ends of a scale, or restate its numbers as in "2 children"."""
    rests = {
        code: re.sub(r"\W|s$", "", label.removeprefix(text.as_text(code)))
        for code, label in labels.items()
        if re.match(rf"{re.escape(text.as_text(code))}\b", label)
    }
    uses = Counter(rests.values())
    restated = {code for code, rest in rests.items() if not rest or uses[rest] > 1}
    named = [code for code in answers if code in labels and code not in restated]
    has_gaps = bool(named) and sum(named[0] <= code <= named[-1] for code in answers) > len(named)
    return 3 * len(named) > 2 * len(answers) or (2 * len(named) > len(answers) and not has_gaps)


def _with_labels(
    codes: pd.Series, given: dict, wanted: Wanted, options: Options, reading: Reading
) -> Any:
    """A factor where labels name categories. An age whose 99 is "Refused" stays a number."""
    column = str(codes.name)
    # Stata's .a to .z have labels too, but their cells are already missing.
    is_text = pd.api.types.infer_dtype(codes) == "string"
    labels = {c: text.tidy(v) for c, v in given.items() if is_text or not isinstance(c, str)}
    declared = {text.as_text(value) for value in options.missing_values} | {""}
    seen = sorted(codes.dropna().unique().tolist())
    dropped = {c for c in seen if {text.as_text(c), labels.get(c) or None} & declared}
    codes, seen = codes.mask(codes.isin(dropped)), [code for code in seen if code not in dropped]
    unanswered = [code for code in seen if code in labels and text.is_no_answer(labels[code])]
    answers = [code for code in seen if code not in unanswered]
    if wanted == "number" or (
        wanted is None and not (is_text or _name_categories(labels, answers))
    ):
        if unanswered:
            reading.note("missing", column=column, values=[labels[code] for code in unanswered])
        if others := [f"{text.as_text(c)} = {labels[c]}" for c in answers if c in labels]:
            reading.note("partly_labelled", column=column, values=others)
        return codes.mask(codes.isin(unanswered))
    uses = Counter(labels.values())
    names = {code: labels.get(code) or text.as_text(code) for code in seen}
    names = {c: f"{n} ({text.as_text(c)})" if uses[n] > 1 else n for c, n in names.items()}
    reading.note("value_labels", column=column)
    return pd.Categorical(codes.map(names), categories=list(dict.fromkeys(names.values())))
