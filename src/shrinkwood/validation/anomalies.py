"""Accidents of data entry that mislead a comparison: copied rows and stray values."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_SHARE_OF_COPIES = 0.1
_RANGES_AWAY = 10
_FEWEST_VALUES = 5
_FEWEST_ROWS = 20


class Stray(NamedTuple):
    column: str
    value: float
    n_rows: int


def n_copies(table: pd.DataFrame) -> int:
    """How many rows repeat another, if they are many and chance cannot explain it; else 0."""
    # One column of nearly all distinct values rules copies out, without hashing the others.
    counts = []
    for name in table.columns:
        counts.append(table[name].nunique())
        if counts[-1] > (1 - _SHARE_OF_COPIES) * len(table):
            return 0
    copies = int(table.duplicated().sum())
    distinct = len(table) - copies
    if copies < _SHARE_OF_COPIES * len(table) or distinct < _FEWEST_ROWS:
        return 0
    # Coarse columns repeat by chance. Two that each tell most rows apart do not repeat together.
    return copies if sum(count > distinct / 2 for count in counts) >= 2 else 0


def stray_values(numbers: pd.DataFrame) -> list[Stray]:
    """Each column's extreme value, where it is many ranges away from the values between."""
    found = []
    for name, x in zip(numbers.columns, numbers.to_numpy(float, na_value=np.nan).T, strict=True):
        values = np.unique(x[~np.isnan(x)])
        if len(values) < _FEWEST_VALUES or len(x) < _FEWEST_ROWS:
            continue
        below, above = values[1] - values[0], values[-1] - values[-2]
        if max(below, above) > _RANGES_AWAY * (values[-2] - values[1]):
            value = values[0] if below > above else values[-1]
            found.append(Stray(name, float(value), int((x == value).sum())))
    return found
