"""Single values and rows that weigh too much."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.audit.inputs import Finding, Results
from shrinkwood.audit.missing_codes import MissingCode, codes_in, how_to_declare
from shrinkwood.language import _, number, percent, quote, quote_all

_RANGES_AWAY = 10
_FEWEST_VALUES = 5
_FEWEST_ROWS = 20
_NEARLY_EXACT = 0.99
_TAIL_ROWS = 10
# A Pareto tail takes a step this much longer than its last ten once in a thousand columns.
_TAIL_STEPS = 10


class Outlier(NamedTuple):
    column: str
    value: float
    n_rows: int


def influential_rows(results: Results) -> Iterator[Finding]:
    """In the classical table, a Cook's distance is above 40/n, kept between 0.2 and 1."""
    model, sample, *_rest = results.classical
    if model is None or model.separated_ or sample.n_classes > 2 or sample.task == "survival":
        return
    if sample.design.absorbed:  # leverages would take the dummies
        return
    distance = np.nan_to_num(results.classical.influence()["cooks_distance"].to_numpy())
    if sample.task == "count":  # overdispersion would make every large count look influential
        distance = distance / np.fmax(model.fit_stats()["dispersion"], 1)
    # In a clean table the largest distance falls about as 1/n.
    flagged = np.flatnonzero(distance > np.clip(40 / sample.n, 0.2, 1))
    if len(flagged):
        flagged = flagged[np.argsort(-distance[flagged])]
        message = _(
            "The classical table leans heavily on a few rows (Cook's distance up to {distance})."
            " Check them for typing errors, and see whether its conclusions hold without them."
            " Counting data rows from 1: {rows}.",
            distance=number(distance.max(), 2),
            rows=", ".join(map(str, results.table.row_numbers(sample.rows[flagged[:10]]))),
        )
        yield Finding([], message)


def far_values(results: Results) -> Iterator[Finding]:
    """Cook's distance misses an outlier that two rows share, or that one row fits.

    A column's extreme value must be over ten times the range of the others away from them, and
    beyond what its tail suggests. Failing that, one row makes over half of the held-out loss.
    """
    design = results.sample.design
    plain = {design.response_name, *design.formula.variables()} - {
        code.column for code in codes_in(results)
    }
    if outliers := find_outliers(results.numbers(plain)):
        name, value, count = outliers[0]
        message = _(
            "Some values of {names} lie very far from all others, such as {value} in {first} (rows"
            " with it: {count}). Correct any typing error. If it is a code for a missing value,"
            " make those cells empty.",
            names=quote_all(outlier.column for outlier in outliers),
            value=number(value, 6),
            first=quote(name),
            count=number(count),
        )
        message += how_to_declare(results, [MissingCode(name, [value], count)])
        yield Finding([outlier.column for outlier in outliers], message)
    else:
        yield from _dominant_row(results)


def _dominant_row(results: Results) -> Iterator[Finding]:
    """One held-out row that makes most of the loss. It needs no classical table to be seen."""
    sample, losses = results.sample, results.losses.groupby(level=0).sum()
    if "r2" not in results.scores or len(losses) < _FEWEST_ROWS:
        return
    is_exact = results.scores.loc[results.featured[0], "r2"] > _NEARLY_EXACT
    if not is_exact and losses.max() > losses.sum() / 2:
        message = _(
            "Row {row}, where {response} is {value}, alone makes {share} of the held-out loss, so"
            " the scores say little of the other rows. Check it, and compare again without it.",
            row=results.table.row_numbers(sample.rows[losses.idxmax()]),
            response=quote(sample.design.response_name),
            value=number(sample.y[losses.idxmax()], 4),
            share=percent(losses.max() / losses.sum()),
        )
        yield Finding(results.response_columns, message)


def find_outliers(numbers: pd.DataFrame) -> list[Outlier]:
    """Each column's extreme value, where it is far from all others even for a skewed column."""
    outliers, matrix = [], numbers.to_numpy(float, na_value=np.nan)
    for j in np.flatnonzero(~_fills_its_range(matrix)):
        name, x = numbers.columns[j], matrix[:, j]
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
            outliers.append(Outlier(name, float(value), n_rows))
    return outliers


def _fills_its_range(matrix: np.ndarray) -> np.ndarray:
    """For each column, whether its inner values spread too widely for an end to be far off."""
    low, high = (end.reduce(matrix, initial=np.nan) for end in (np.fmin, np.fmax))
    inner = (matrix > low) & (matrix < high)
    spread = matrix.max(0, initial=-np.inf, where=inner) - matrix.min(
        0, initial=np.inf, where=inner
    )
    return np.asarray(_RANGES_AWAY * spread >= high - low)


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
