"""A Dask table as estimators see it: partitions that each send a small summary.

Every pass reads the partitions again from their source, so memory stays flat and the work of a
lost worker is simply redone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

import dask
import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.domain import Domain, learn_domain, sampled_rows
from shrinkwood.design.expressions import Expression
from shrinkwood.design.fills import Fills, Tally, tally
from shrinkwood.design.fingerprint import fingerprint
from shrinkwood.design.response import Task
from shrinkwood.design.roles import Roles
from shrinkwood.design.sample import Sample
from shrinkwood.design.survey import Reader
from shrinkwood.design.table import label, refuse_dask
from shrinkwood.design.transforms import State, Values, learn_state
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.numerics.seeds import fold_numbers
from shrinkwood.runtime.cluster import computed
from shrinkwood.runtime.threads import on_worker

T = TypeVar("T")
_HEAD_ROWS = 256


def _each(task: Callable[..., T], partitions: list[Any], *columns: list[Any]) -> list[T]:
    """`task(partition, *cells)` on the workers, with one cell of each column per partition."""
    shared = dask.delayed(_Sealed(task), traverse=False)
    calls = [dask.delayed(_run)(shared, *row) for row in zip(partitions, *columns, strict=True)]
    return computed(*calls)


class _Sealed:
    """Keeps Dask from taking a task's arguments apart in search of other tasks."""

    def __init__(self, task: Callable[..., Any]) -> None:
        self.task = task


def _run(sealed: _Sealed, *arguments: Any) -> Any:
    with on_worker():
        return sealed.task(*arguments)


@dataclass(frozen=True)
class _Folds:
    n_rows: int
    count: int
    seed: int

    def of(self, block: Sample) -> np.ndarray:
        return fold_numbers(block.positions, self.n_rows, self.count, self.seed)


@dataclass(frozen=True)
class Partitions:
    """The partitions that have rows, with the position in the whole table where each starts.

    `head` holds a few rows, for their design. With `side`, only one fold's held-out rows (True) or
    training rows (False) are seen.
    """

    reader: Reader
    partitions: list[Any]
    starts: list[int]
    n_rows: int
    n_dropped: int
    head: Sample
    side: tuple[_Folds, int, bool] | None = None
    _samplings: list[Any] = field(default_factory=list)

    @classmethod
    def survey(
        cls, formula: str, frame: Any, task: Task, missing: str, roles: Roles
    ) -> "Partitions":
        if not hasattr(frame, "columns"):
            refuse_dask(frame)
        example = frame._meta
        # Only values tell dates and decimals from text.
        if any(map(pd.api.types.is_object_dtype, example.dtypes)):
            (example,) = _each(partial(pd.DataFrame.head, n=_HEAD_ROWS), frame.to_delayed()[:1])
        reader = Reader.plan(formula, example, task, missing, roles)
        sources = reader.sources()
        partitions = frame[[name for name in frame.columns if label(name) in sources]].to_delayed()
        accounts = _each(reader.account, partitions)
        reader = reader.settled(accounts, example)
        sizes = np.array([account.n_rows for account in accounts])
        filled = np.flatnonzero(sizes)
        partitions = [partitions[k] for k in filled]
        (head,) = _each(partial(_head, reader), partitions[:1])
        n_dropped = sum(account.n_table - account.n_complete for account in accounts)
        starts = (np.cumsum(sizes) - sizes)[filled].tolist()
        return cls(reader, partitions, starts, int(sizes.sum()), n_dropped, head)._learned()

    @property
    def n(self) -> float:
        return float(self.n_rows)

    @property
    def design(self) -> Design:
        return self.reader.design

    def map(self, task: Callable[..., T], *shared: Any) -> list[T]:
        """`task(*shared, block)` for each partition, as a `Sample`. Tasks are pure."""
        # The first pass also brings back the rows of the training domain, which spares one.
        sampled = None
        if self.side is None and not self._samplings:
            sampled = sampled_rows(self.n_rows, len(self.design.schema.numbers))
        visit = partial(_visit, self.reader, self.side, sampled, partial(task, *shared))
        visits = [found for found in _each(visit, self.partitions, self.starts) if found]
        if sampled is not None:
            self._samplings.extend(sampling for _, sampling in visits)
        return [summary for summary, _ in visits]

    def by_cluster(self, labels: np.ndarray) -> "Partitions":
        """As they are: moving rows between workers would cost more than it saves."""
        return self

    def domain_and_fingerprint(self) -> tuple[Domain, tuple[int, int, int]]:
        """The training domain and the fingerprint, once a pass has been made."""
        numbers, digests = zip(*self._samplings, strict=True)
        return learn_domain(np.concatenate(numbers)), (self.n_rows, sum(digests) % 2**64, 0)

    def _folds(self, cv: object, seed: int) -> _Folds:
        if not isinstance(cv, Integral):
            raise ShrinkwoodError("With a Dask table, cv must be a number of folds.")
        check_integer("cv", cv, 2)
        return _Folds(self.n_rows, min(int(cv), self.n_rows), seed)

    def by_fold(self, task: Callable[[Sample], T], cv: object, seed: int) -> list[list[T]]:
        """For each fold, `task` on its held-out rows in each partition: one pass in all."""
        folds = self._folds(cv, seed)
        found = self.map(_by_fold, task, folds)
        return [[part[k] for part in found if k in part] for k in range(folds.count)]

    def splits(self, cv: object, seed: int) -> Iterator[tuple["Partitions", "Partitions"]]:
        """Each fold's training and held-out rows, under what the training rows alone teach."""
        folds = self._folds(cv, seed)
        for k in range(folds.count):
            held = len(range(k, self.n_rows, folds.count))
            train = replace(self, side=(folds, k, False), n_rows=self.n_rows - held)._learned()
            yield train, replace(train, side=(folds, k, True), n_rows=held)

    def _under(self, design: Design) -> "Partitions":
        return replace(
            self, reader=replace(self.reader, design=design), head=self.head.with_design(design)
        )

    def _learned(self) -> "Partitions":
        filled = self
        if self.design.missing == "impute":
            filled = self._under(replace(self.design, fills=Fills.of(self.map(_tally))))
        state = learn_state(self.design.expressions(), partial(_Distribution, filled))
        return filled._under(replace(filled.design, state=state))


def _head(reader: Reader, partition: pd.DataFrame) -> Sample:
    block = reader.read(partition)
    return block.take(np.arange(0, block.n, 1 + block.n // _HEAD_ROWS))


def _visit(
    reader: Reader,
    side: tuple[_Folds, int, bool] | None,
    sampled: np.ndarray | None,
    task: Callable[[Sample], Any],
    partition: pd.DataFrame,
    start: int,
) -> tuple[Any, ...]:
    block = reader.read(partition)
    block = replace(block, positions=start + np.arange(block.n))
    sampling = None
    if sampled is not None:
        own = sampled[(sampled >= start) & (sampled < start + block.n)] - start
        sampling = block.columns.numbers[own], fingerprint(block)[1]
    if side is not None:
        folds, k, is_held_out = side
        block = block.take(np.flatnonzero((folds.of(block) == k) == is_held_out))
    return (task(block), sampling) if block.n else ()


def _by_fold(task: Callable[[Sample], T], folds: _Folds, block: Sample) -> dict[int, T]:
    fold = folds.of(block)
    return {int(k): task(block.take(np.flatnonzero(fold == k))) for k in np.unique(fold)}


def _tally(block: Sample) -> Tally:
    return tally(block.design.schema, block.columns, None)


class _Distribution:
    """The distribution of an expression over all partitions; each question is a pass."""

    def __init__(self, parts: Partitions, expression: Expression, state: State) -> None:
        self._map = partial(parts.map, _on_values, expression, state)
        self.n = parts.n

    def average(self, function: Callable[[np.ndarray], np.ndarray]) -> float:
        return sum(self._map(lambda values: values.average(function) * values.n)) / self.n

    def quantiles(self, shares: np.ndarray, low: float, high: float) -> np.ndarray:
        """Only the ends, which are all that splines with given knots ask for."""
        ends = np.array(self._map(lambda values: values.quantiles(shares, low, high)))
        return np.array([np.fmin.reduce(ends, None), np.fmax.reduce(ends, None)])


def _on_values(
    expression: Expression, state: State, question: Callable[[Values], T], block: Sample
) -> T:
    return question(Values(block.design.evaluated(expression, state, block.columns), None))
