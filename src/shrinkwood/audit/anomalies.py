"""Accidents of data entry that mislead a comparison: copied rows and stray values."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_SHARE_OF_COPIES = 0.1
_RANGES_AWAY = 10
_FEWEST_VALUES = 5
_FEWEST_ROWS = 20
_TAIL_ROWS = 10
# A Pareto tail takes a step this much longer than its last ten once in a thousand columns.
_TAIL_STEPS = 10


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
    """Each column's extreme value, where it is far from all others even for a skewed column."""
    found = []
    for name, x in zip(numbers.columns, numbers.to_numpy(float, na_value=np.nan).T, strict=True):
        x = np.sort(x[np.isfinite(x)])
        if len(x) < _FEWEST_ROWS or np.count_nonzero(np.diff(x)) + 1 < _FEWEST_VALUES:
            continue
        between = x[(x > x[0]) & (x < x[-1])]
        value, inwards = max(
            [(x[0], between), (x[-1], between[::-1])], key=lambda end: abs(end[0] - end[1][0])
        )
        n_rows = int((x == value).sum())
        is_far = abs(value - inwards[0]) > _RANGES_AWAY * np.ptp(between)
        is_true_zero = value == 0 and n_rows > max(2, 0.01 * len(x))
        if is_far and not is_true_zero and not _continues_tail(value, inwards):
            found.append(Stray(name, float(value), n_rows))
    return found


def _continues_tail(value: float, inwards: np.ndarray) -> bool:
    """Whether a tail as heavy as that of the next rows (Hill 1975) could reach `value`."""
    if value * inwards[0] <= 0:
        return False
    middle = np.median(inwards)
    tail = np.abs(inwards[: min(_TAIL_ROWS + 1, len(inwards) // 2)] - middle)
    logs = np.log(tail[tail > 0])
    if len(logs) < 2:
        return False
    return bool(np.log(abs(value - middle)) - logs[0] < _TAIL_STEPS * (logs[:-1] - logs[-1]).mean())
