"""Spellings that fill long columns with distinct cells, read at once rather than cell by cell."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwood.tables.arrow_text import TEXT

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_DAY_AND_TIME = r"^\d\d?[-/.]\d\d?[-/.]\d{4} ([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d)?$"
_SPACE = "[ \xa0\u202f]"
# With one or two decimals, as money has, no such cell could be read in two ways.
_AMOUNTS = {
    ",": rf"(?:0|[1-9]\d{{0,11}}|[1-9]\d{{0,2}}(?:{_SPACE}\d{{3}}){{1,3}})(?:,\d\d?)?",
    ".": r"(?:(?:0|[1-9]\d{0,11})(?:\.\d\d?)?|[1-9]\d{0,2}(?:,\d{3}){1,3}\.\d\d?)",
}
_SIGNS = re.compile(rf"-?([$£€]?)[\d.,]+(?:{_SPACE}[\d,]+)*({_SPACE}?[$€]|)")


def iso_moments(cells: pd.Series, sample: list[str | float]) -> np.ndarray | None:
    if not sample or not all(_ISO_DATE.fullmatch(str(cell)) for cell in sample):
        return None
    try:
        return cells.astype("timestamp[us][pyarrow]").astype("datetime64[us]").to_numpy()
    except ValueError:
        return None


def days_and_times(cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """25/12/2024 14:30 as its day, which many cells share, and a time. Other cells stay whole."""
    texts = pa.table({"cells": cells})[0]
    is_timed = pc.match_substring_regex(texts, _DAY_AND_TIME).fill_null(False)
    halves = pc.split_pattern(pc.if_else(is_timed, texts, pa.scalar(" 0:0", TEXT)), " ")
    clocks = pc.split_pattern(pc.list_element(halves, 1), ":").combine_chunks()
    fields, ends = clocks.flatten().cast(pa.int64()).to_numpy(), clocks.offsets.to_numpy()
    seconds = 3600 * fields[ends[:-1]] + 60 * fields[ends[:-1] + 1]
    seconds += np.where(np.diff(ends) == 3, fields[ends[1:] - 1], 0)
    days = pc.if_else(is_timed, pc.list_element(halves, 0), texts)
    return pd.Series(pd.array(days, dtype="str")), seconds.astype("timedelta64[s]")


def amounts(cells: pd.Series) -> tuple[np.ndarray, list[int]] | None:
    """The values of a column such as 1 250,50 € or $1,250.50, if every cell has the same form.

    With them come the positions of a few cells that show all the marks that the column uses.
    """
    first = int(cells.notna().argmax())
    if (signs := _SIGNS.fullmatch(str(cells.iloc[first]))) is None:
        return None
    before, after = (sign.replace("$", r"\$") for sign in signs.groups())
    texts = pa.table({"cells": cells})[0]
    for mark, amount in _AMOUNTS.items():
        if pc.all(pc.match_substring_regex(texts, f"^-?{before}{amount}{after}$")).as_py():
            shown = [pc.index(pc.match_substring(texts, sign), True).as_py() for sign in ".,"]
            for sign in {*"".join(signs.groups()), *(" \xa0\u202f" if mark == "," else ",")}:
                texts = pc.replace_substring(texts, sign, "")
            values = pc.replace_substring(texts, ",", ".").cast(pa.float64()).to_numpy()
            return values, [first, *(position for position in shown if position >= 0)]
    return None
