"""Numbers such as -9, 99 or -200 that stand for "unknown" in many rows of a column."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.audit.inputs import Analysis, Finding
from shrinkwood.language import _, in_a_list, localised, number, quote, quote_all

# What surveys and instruments write: 9, 99, 998, 777, 99.9, 999.99, -1, -8, -99, -100, -200.
_USUAL = re.compile(r"-?(9+[6-9]?|8{2,}|7{2,}|6{3,}|9+\.9+)|[78]|-[1-8]|-(1|2)0{2,}")
_FEWEST_ROWS = 20
_FEWEST_SHARING = 3
_MOST_CODES = 5
# A column with fewer values is a scale or a small count, whose every value is a heap.
_MANY_VALUES = 12
_NEIGHBOURS = 10
_CHANCE = 1e-3
_CODES_LISTED = 6


class MissingCode(NamedTuple):
    column: str
    values: list[float]
    n_rows: int


def suspect_codes(analysis: Analysis) -> Iterator[Finding]:
    if codes := codes_in(analysis):
        cases = [
            _(
                "{values} in {column} ({count} rows)",
                values=" / ".join(localised(_as_typed(value)) for value in code.values),
                column=quote(code.column),
                count=number(code.n_rows),
            )
            for code in codes[:_CODES_LISTED]
        ]
        if others := [code.column for code in codes[_CODES_LISTED:]]:
            cases.append(_("others in {names}", names=quote_all(others)))
        message = _(
            "Some numbers stand apart from all others and look like codes for a missing value:"
            " {cases}. They were taken as true values, which can distort every result. If they mean"
            " “unknown”, make those cells empty.",
            cases=in_a_list(cases),
        )
        yield Finding([code.column for code in codes], message + how_to_declare(analysis, codes))


def how_to_declare(analysis: Analysis, codes: list[MissingCode]) -> str:
    """A sentence to append. It is empty if the option would erase true values of other columns."""
    values = list(dict.fromkeys(value for code in codes for value in code.values))
    n_cells = analysis.numbers(analysis.used.columns).isin(values).to_numpy().sum()
    if n_cells > sum(code.n_rows for code in codes):
        return ""
    typed = [*map(_as_typed, values)]
    return " " + _(
        "The option {option} does that (in Python, {argument} in read_table).",
        option=" ".join(f"--missing-value={value}" for value in typed),
        argument=f"missing_values=[{', '.join(typed)}]",
    )


def codes_in(analysis: Analysis) -> list[MissingCode]:
    """A code in a factor is a level of its own, and misleads no model."""
    sample = analysis.sample
    numbers = [*analysis.response_columns, *sample.design.schema.numbers]
    return sample.cached("missing codes", lambda: find_codes(analysis.numbers(numbers)))


def find_codes(numbers: pd.DataFrame) -> list[MissingCode]:
    """By column, the shared values that stand apart at either end; the most rows first."""
    codes, matrix = [], numbers.to_numpy(float, na_value=np.nan)
    ends = (end.reduce(matrix, initial=np.nan).tolist() for end in (np.fmin, np.fmax))
    for name, x, low, high in zip(numbers.columns, matrix.T, *ends, strict=True):
        if not (_may_be_code(low) or _may_be_code(high)):
            continue
        values, counts = np.unique(x[np.isfinite(x)], return_counts=True)
        if counts.sum() < _FEWEST_ROWS:
            continue
        is_code = np.zeros(len(values), bool)
        # A code at one end widens the range by which the other is judged, so the first is redone.
        for direction in (1, -1, 1):
            rest = np.flatnonzero(~is_code)[::direction]
            is_code[rest[: _leading_codes(values[rest], counts[rest])]] = True
        if is_code.any():
            codes.append(MissingCode(name, values[is_code].tolist(), int(counts[is_code].sum())))
    return sorted(codes, key=lambda code: -code.n_rows)


def _is_round(value: float) -> bool:
    return value == float(f"{value:.3g}")


def _may_be_code(value: float) -> bool:
    return _is_round(value) or bool(_USUAL.fullmatch(_as_typed(value)))


def _leading_codes(values: np.ndarray, counts: np.ndarray) -> int:
    """How many of these distinct values, sorted from one end inwards, are codes."""
    if values[0] in (7, 8):  # codes beside a 9, but alone they are cylinders or siblings
        return 0
    n_codes = 0
    for size in range(1, min(_MOST_CODES, len(values) - 2) + 1):
        is_usual = bool(_USUAL.fullmatch(_as_typed(values[size - 1])))
        if not is_usual:
            return n_codes or int(size == 1 and _is_remote_heap(values, counts))
        is_last_negative = n_codes > 0 and values[size - 1] < 0 <= values[size]
        if is_last_negative or _stand_apart(values[n_codes:], counts[n_codes:], size - n_codes):
            n_codes = size
    return n_codes


def _stand_apart(values: np.ndarray, counts: np.ndarray, size: int) -> bool:
    """Whether the first `size` values, which look like codes, are cut off from the rest."""
    code, rest, n_rows = values[size - 1], values[size:], counts[:size].sum()
    gap, extent = abs(code - rest[0]), abs(rest[-1] - rest[0])
    if n_rows < _FEWEST_SHARING or (code > 0) != (code > rest[0]):
        return False
    if abs(code) < 9 and values[0] == -rest[-1]:  # a scale from -2 to 2 without a middle
        return False
    near = rest[: _NEIGHBOURS + 1]
    steps = gap / (abs(near[-1] - near[0]) / (len(near) - 1))
    # Rows that fell by chance into the gap would spread over it, not all land on its far side.
    is_heap = steps > size and n_rows * np.log(size / steps) < np.log(_CHANCE)
    if len(rest) < _MANY_VALUES:
        is_scale = extent <= len(rest) and not (rest % 1).any()
        return bool(is_heap and (is_scale or gap > extent or code < 0 <= rest[0]))
    if code < 0 <= rest[0]:
        # Small negative codes touch the zero of an amount. A true tail would thin out towards them.
        is_many = n_rows >= max(5, 0.005 * counts.sum())
        return bool(
            is_heap or (is_many and size == 1 and code == -1 and _is_amount(values, counts))
        )
    # A top-coded column also ends in a heap, but its values run up to it.
    # Only the 99 of ages or scores lies as close as a tenth of their range.
    return bool(is_heap and steps > 8 and gap > (0.1 if abs(code) < 100 else 0.3) * extent)


def _is_amount(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a column that starts at -1 cannot be a difference that merely crosses zero."""
    is_fractional = (values % 1).any()
    return bool(is_fractional or values[-1] > 200 or counts[0] > 2 * counts[1:4].mean())


def _is_remote_heap(values: np.ndarray, counts: np.ndarray) -> bool:
    """Any other number must be round, unusually common and far away. Zero is a true value."""
    code, rest = values[0], values[1:]
    if code == 0 or len(rest) < _MANY_VALUES or not _is_round(code):
        return False
    is_common = counts[0] >= max(_FEWEST_SHARING, 3 * np.median(counts[1 : _NEIGHBOURS + 1]))
    ranges = 1 if code < 0 <= rest[0] else 3
    return bool(is_common and abs(code - rest[0]) > ranges * abs(rest[-1] - rest[0]))


def _as_typed(value: float) -> str:
    """Seven digits undo the rounding of a decimal that was stored in single precision."""
    return f"{value:.7g}" if value % 1 else f"{value:.0f}"
