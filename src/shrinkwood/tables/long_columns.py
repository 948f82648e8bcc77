"""Spellings that fill long columns with distinct cells, read at once rather than cell by cell."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwood.tables.arrow_text import TEXT

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_DAY_AND_TIME = (
    r"^(?P<day>\d\d?[-/.]\d\d?[-/.]\d{4})"
    r" (?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?P<second>:[0-5]\d|)$"
)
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
    whole = pa.table({"cells": cells})[0]
    parts = pc.extract_regex(whole, _DAY_AND_TIME)
    seconds = np.zeros(len(cells), np.int64)
    for name in ("hour", "minute", "second"):
        digits = pc.ascii_lpad(pc.ascii_ltrim(pc.struct_field(parts, name), ":"), 1, "0")
        seconds = 60 * seconds + digits.cast(pa.int64()).fill_null(0).to_numpy()
    days = pc.coalesce(pc.struct_field(parts, "day").cast(TEXT), whole.cast(TEXT))
    return pd.Series(pd.array(days, dtype="str")), seconds.astype("timedelta64[s]")


def amounts(cells: pd.Series) -> tuple[np.ndarray, list[int]] | None:
    """The values of a column such as 1 250,50 € or $1,250.50, if every cell has the same form.

    With them come the positions of a few cells that show all the marks that the column uses.
    """
    first = int(cells.notna().argmax())
    if (signs := _SIGNS.fullmatch(str(cells.iloc[first]))) is None:
        return None
    before, after = map(re.escape, signs.groups())
    for mark, amount in _AMOUNTS.items():
        if (cells.str.fullmatch(f"-?{before}{amount}{after}") | cells.isna()).all():
            shown = [int(cells.str.contains(sign, regex=False).argmax()) for sign in ".,"]
            for sign in {*"".join(signs.groups()), *(" \xa0\u202f" if mark == "," else ",")}:
                cells = cells.str.replace(sign, "")
            bare = cells.str.replace(",", ".").astype("float64[pyarrow]")
            return bare.to_numpy(np.float64, na_value=np.nan), [first, *shown]
    return None
