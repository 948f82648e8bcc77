"""Statistics of a table or an array, on batches of resamples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.frames.containers import as_column, plain_series
from shrinkwood.design.frames.table import Table, as_frame, as_matrix, as_numbers, label
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.language import deferred
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.results.notes import Note
from shrinkwood.runtime.parallel.threads import raise_if_stopped

NAMED = ("mean", "median", "std", "var", "correlation")
# On fewer rows a resample is mostly Python, and threads would only wait for each other.
THREADS_FROM_ROWS = 10_000
_NUMPY = {np.mean: "mean", np.median: "median", np.std: "std", np.var: "var"}


class Batched(Protocol):
    def __call__(self, counts: np.ndarray) -> tuple[np.ndarray, str | None]:
        """From row counts to values, a row per resample, and why the first failure failed."""


class Statistic(NamedTuple):
    """`units` gives each row's cluster, if any. A `slow` statistic runs Python per resample.

    Where theory gives them too, `normal` has the standard errors and their degrees of freedom.
    """

    estimate: pd.Series
    evaluate: Batched
    n_rows: int
    units: np.ndarray | None
    slow: bool
    threaded: bool = True
    notes: tuple[Note, ...] = ()
    why_missing: Note = Note(deferred("They gave no finite value."))
    normal: tuple[np.ndarray, int] | None = None


@dataclass(frozen=True)
class OneByOne:
    """Calls `compute` on each resample's counts. An error makes that resample a failure."""

    compute: Callable[[np.ndarray], np.ndarray]
    n_values: int

    def __call__(self, counts: np.ndarray) -> tuple[np.ndarray, str | None]:
        values, reason = np.full((len(counts), self.n_values), np.nan), None
        for row, times in enumerate(counts.astype(np.intp)):
            raise_if_stopped()
            try:
                with np.errstate(all="ignore"):
                    values[row] = np.reshape(self.compute(times), self.n_values)
            except MemoryError:
                raise
            except Exception as error:
                reason = reason or f"{type(error).__name__}: {error}"
        return values, reason


@dataclass(frozen=True)
class _Function:
    function: Callable[..., Any]
    arguments: list[Any]
    labels: pd.Index

    def __call__(self, times: np.ndarray) -> np.ndarray:
        rows = np.repeat(np.arange(len(times)), times)
        result = self.function(*(_take(argument, rows) for argument in self.arguments))
        if not isinstance(result, pd.Series | pd.DataFrame | Mapping):
            return np.asarray(result, np.float64)
        # A resample may lack a group or list the groups in another order.
        values = _labelled(result, "")
        return (values if values.index.equals(self.labels) else values.reindex(self.labels)).values


def _take(data: Any, rows: np.ndarray) -> Any:
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.take(rows).reset_index(drop=True)
    return data[rows]


def _labelled(result: Any, name: str) -> pd.Series:
    try:
        if isinstance(result, pd.DataFrame):
            return result.stack().astype(np.float64)
        if isinstance(result, pd.Series | Mapping):
            return pd.Series(result, dtype=np.float64)
        values = np.asarray(result, np.float64)
    except (TypeError, ValueError) as error:
        raise ShrinkwoodError(
            "The statistic must return numbers, not {result!r:.60}.", result=result
        ) from error
    return pd.Series(values.ravel(), None if values.ndim else [name])


def _as_rows(data: Any) -> Any:
    if sparse.issparse(data):
        return data.tocsr()
    is_cells = isinstance(data, np.ndarray) and data.dtype.names is None
    frame = None if is_cells or isinstance(data, pd.Series) else as_frame(data)
    if frame is not None:
        rows: Any = Table(frame).frame
    elif isinstance(data, pd.Series):
        rows = plain_series(data)
    else:
        rows = as_column(data)
        rows = as_matrix(rows) if np.ma.is_masked(rows) else np.asarray(rows)
    if not rows.ndim or not len(rows):
        raise ShrinkwoodError("bootstrap needs a table or an array that has rows.")
    return rows


def _clusters(cluster: Any, data: Any) -> np.ndarray | None:
    if cluster is None:
        return None
    if isinstance(cluster, str):
        table = Table(data) if isinstance(data, pd.DataFrame) else None
        if table is None or not all(name in table for name in table.sources_of(label(cluster))):
            raise ShrinkwoodError(
                "cluster={cluster!r} is not a column of the data.", cluster=cluster
            )
        cluster = table.series(label(cluster))
    labels = np.asarray(as_column(cluster))
    if labels.shape != data.shape[:1] or pd.isna(labels).any():
        raise ShrinkwoodError(
            "cluster needs a label for each of the {count:,} rows.", count=data.shape[0]
        )
    return pd.factorize(labels)[0]


def function_statistic(function: Any, data: Any, y: Any, cluster: Any) -> Statistic:
    """A function of the resampled `data` (and `y`), or the name of a common statistic."""
    arguments = [_as_rows(part) for part in ([data] if y is None else [data, y])]
    data, n = arguments[0], arguments[0].shape[0]
    if arguments[-1].shape[0] != n:
        raise ShrinkwoodError(
            "y has {count:,} rows, but the data have {n:,}.", count=arguments[-1].shape[0], n=n
        )
    units = _clusters(cluster, data)
    if isinstance(function, str):
        check_choice("statistic", function, NAMED)
        table = pd.DataFrame(data)
        if isinstance(cluster, str):
            sources = Table(table).sources_of(label(cluster))
            table = table.loc[:, [label(name) not in sources for name in table.columns]]
        if y is not None:
            table = pd.concat([table, pd.DataFrame(np.asarray(arguments[1]), table.index)], axis=1)
        return _common(function, table, 1, units)
    name = next(
        (name for numpy_function, name in _NUMPY.items() if function is numpy_function), None
    )
    is_vector = y is None and data.ndim == 1 and data.dtype.kind in "biuf"
    if name and is_vector and not pd.isna(data).any():
        return _common(name, pd.DataFrame(np.asarray(data)), 0, units)
    # The function gets copies, so that it cannot change the rows that resamples are drawn from.
    result = function(*(_take(argument, np.arange(n)) for argument in arguments))
    name = getattr(function, "__name__", "")
    estimate = _labelled(result, name if name.isidentifier() else "statistic")
    evaluate = OneByOne(_Function(function, arguments, estimate.index), len(estimate))
    return Statistic(estimate, evaluate, n, units, slow=True, threaded=n >= THREADS_FROM_ROWS)


def _common(name: str, table: pd.DataFrame, ddof: int, units: np.ndarray | None) -> Statistic:
    columns = np.array([as_numbers(values, str(key)) for key, values in table.items()])
    for key in table.columns[~np.isfinite(columns).all(axis=-1)]:
        raise ShrinkwoodError(
            "Column {key!r} has missing or infinite values. Leave those rows out first.", key=key
        )
    labels = list(table.columns)
    if name == "correlation":
        labels = [f"{first}, {second}" for first, second in combinations(labels, 2)]
    if not labels:
        raise ShrinkwoodError(
            "The {name} needs more columns than the {count} given.", name=name, count=len(columns)
        )
    evaluate = _Medians(columns) if name == "median" else _Moments(name, columns, ddof)
    estimate = evaluate(np.ones((1, len(table))))[0][0]
    series = pd.Series(estimate, labels if len(labels) > 1 else [name])
    statistic = Statistic(series, evaluate, len(table), units, slow=False)
    if name != "mean":
        return statistic
    totals = (columns - estimate[:, None]).T / len(table)
    if units is not None:
        totals = group_sums(totals, units)
    df = len(totals) - 1
    return statistic._replace(normal=(np.sqrt((totals**2).sum(axis=0) * (1 + 1 / max(df, 1))), df))


class _Moments:
    """Means, standard deviations and correlations, from the counts times centred powers."""

    def __init__(self, name: str, columns: np.ndarray, ddof: int) -> None:
        self.name, self.ddof = name, ddof
        self.centre = np.median(columns, axis=1)  # unlike the mean, exact for a constant
        self.deviations = columns - self.centre[:, None]

    def __call__(self, counts: np.ndarray) -> tuple[np.ndarray, str | None]:
        n, deviations = counts.sum(axis=1, keepdims=True), self.deviations
        means = counts @ deviations.T / n
        if self.name == "mean":
            return self.centre + means, None
        squares = counts @ (deviations**2).T / n
        variances = squares - means**2
        variances[variances <= 1e-14 * squares] = 0.0
        with np.errstate(all="ignore"):
            if self.name != "correlation":
                variances *= n / (n - self.ddof)
                return variances if self.name == "var" else np.sqrt(variances), None
            stds = np.sqrt(np.where(variances > 0, variances, np.nan))
            blocks = [
                (
                    counts @ (deviations[j + 1 :] * deviations[j]).T / n
                    - means[:, [j]] * means[:, j + 1 :]
                )
                / (stds[:, [j]] * stds[:, j + 1 :])
                for j in range(len(deviations) - 1)
            ]
        return np.clip(np.hstack(blocks), -1, 1), None


class _Medians:
    """Each column is sorted once; a resample's median is where its counts reach half."""

    def __init__(self, columns: np.ndarray) -> None:
        self.orders = np.argsort(columns, axis=1)
        self.ordered = np.take_along_axis(columns, self.orders, axis=1)

    def __call__(self, counts: np.ndarray) -> tuple[np.ndarray, str | None]:
        n, medians = counts.sum(axis=1), []
        before = np.cumsum(n) - n
        for order, ordered in zip(self.orders, self.ordered, strict=True):
            reached = np.cumsum(counts.take(order, axis=1))
            middles = np.searchsorted(reached, before + np.stack([(n + 1) // 2, n // 2 + 1]))
            medians.append(ordered[middles % len(order)].mean(axis=0))
        return np.column_stack(medians), None
