"""The folds that `make_folds` would give, for a table in partitions. A pass serves them all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.fills import Fills, Tally, tally
from shrinkwood.design.partitioned.partition_schema import AllRowsError
from shrinkwood.design.partitioned.partitions import Partitions, bounded_blocks, learned
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.language import _
from shrinkwood.numerics.seeds import fold_numbers, shuffled_positions
from shrinkwood.resampling.folds import stratified_permutation
from shrinkwood.runtime.parallel.pieces import alone, joined, running
from shrinkwood.runtime.parallel.threads import row_blocks

T = TypeVar("T")
Merge = Callable[[list[T]], T]
_ROWS_AT_ONCE = 2**19


class Sides(NamedTuple, Generic[T]):
    """Summaries of a fold's training and held-out rows, under the training rows' design."""

    design: Design
    train: T
    test: T


@dataclass(frozen=True)
class PartitionFolds:
    """`assignments` has, for each partition, the folds of its rows or of its groups.

    It is None where a row's fold follows from its position alone. A `count` of 1 is no folds.
    """

    parts: Partitions
    count: int
    seed: int
    assignments: list[np.ndarray] | None = None

    @staticmethod
    def of(parts: Partitions, cv: object, seed: int) -> "PartitionFolds":
        if not isinstance(cv, Integral):
            raise AllRowsError(_("With a Dask table, cv must be a number of folds."))
        check_integer("cv", cv, 2)
        if (key := ("folds", int(cv), seed)) not in parts.shared:
            parts.shared[key] = PartitionFolds(parts, *_assign_folds(parts, int(cv), seed))
        return parts.shared[key]

    def reduce(self, merge: Merge[T], task: Callable[[Sample, np.ndarray], T]) -> T:
        """One pass of `task(block, fold)`, where `fold` has each row's."""
        visit = partial(_with_folds, merge, task, self.parts.n_rows, self.count, self.seed)
        cells: list[Any] = [None] * len(self.parts.pieces)
        return self.parts.visit(merge, visit, self.assignments or cells)

    def held_out(self, merge: Merge[T], task: Callable[[Sample], T]) -> list[T]:
        """The summary of each fold's held-out rows, under the whole table's design."""
        summaries = self.reduce(partial(_merge_by_key, merge), partial(_by_fold, task))
        return [summaries[k] for k in range(self.count)]

    @cached_property
    def designs(self) -> list[Design]:
        """The design learned from each fold's training rows."""
        designs = [self.parts.design] * self.count
        if self.parts.design.indicators:
            parts = self.held_out(Tally.merged, _tally)
            designs = [
                replace(design, fills=Fills.of(parts[:k] + parts[k + 1 :]))
                for k, design in enumerate(designs)
            ]
        return learned(designs, lambda merge, task: self.reduce(merge, partial(_of_others, task)))

    def relearned(self, merge: Merge[T], task: Callable[[Sample], T]) -> tuple[T, list[Sides[T]]]:
        """The summary of the whole table, and those of each fold under its own design."""
        summaries = self.reduce(
            partial(_merge_by_key, merge), partial(_by_side, task, self.designs)
        )
        sides = [
            Sides(design, summaries[k, False], summaries[k, True])
            for k, design in enumerate(self.designs)
        ]
        return summaries[None], sides


def _assign_folds(
    parts: Partitions, count: int, seed: int
) -> tuple[int, int, list[np.ndarray] | None]:
    """Classes and groups take a pass, which brings back a byte a row or a number a group."""
    if parts.head.stratify_by is None and parts.head.groups is None:
        return min(count, parts.n_rows), seed, None
    labels, codes = zip(*parts.visit(joined, partial(alone, _units)), strict=True)
    strata = None if codes[0] is None else np.concatenate(codes)
    if labels[0] is None:
        count = min(count, parts.n_rows)
        folds = _stratified_folds(np.asarray(strata), count, seed)
        return count, seed, np.split(folds, parts.starts[1:])
    groups = np.concatenate(labels)
    rank = stratified_permutation(len(groups), seed, strata, groups)
    if (count := min(count, int(rank.max()) + 1)) < 2:
        raise ShrinkwoodError("Cross-validation needs more than one group.")
    folds = (rank % count).astype(np.min_scalar_type(count))
    return (
        count,
        seed,
        np.split(folds, np.cumsum([len(partition_labels) for partition_labels in labels])[:-1]),
    )


def _units(rows: Sample) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The groups in order of appearance, and the stratum of each, or else of each row."""
    strata = rows.stratify_by
    strata = None if strata is None else strata.astype(np.min_scalar_type(strata.max()))
    if rows.groups is None:
        return None, strata
    first = np.sort(np.unique(rows.groups, return_index=True)[1])
    return rows.groups[first], None if strata is None else strata[first]


def _stratified_folds(strata: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`stratified_permutation(...) % count`, in three bytes a row where that takes fifty."""
    n, blocks = len(strata), row_blocks(len(strata), _ROWS_AT_ONCE)

    def places(block: slice) -> np.ndarray:
        return shuffled_positions(np.arange(block.start, block.stop), n, seed)

    shuffled, by_place = np.empty_like(strata), np.empty(n, np.min_scalar_type(count))
    for block in blocks:
        shuffled[places(block)] = strata[block]
    rank = 0
    for stratum in pd.unique(np.concatenate([pd.unique(strata[block]) for block in blocks])):
        for block in blocks:
            in_stratum = block.start + np.flatnonzero(shuffled[block] == stratum)
            by_place[in_stratum] = (rank + np.arange(len(in_stratum))) % count
            rank += len(in_stratum)
    return np.concatenate([by_place[places(block)] for block in blocks])


def _with_folds(
    merge: Merge[T],
    task: Callable[[Sample, np.ndarray], T],
    n_rows: int,
    count: int,
    seed: int,
    rows: Sample,
    assignments: np.ndarray | None,
) -> T:
    if count == 1:
        fold = np.zeros(rows.n, np.uint8)
    elif assignments is None:
        fold = fold_numbers(rows.positions, n_rows, count, seed)
    else:
        fold = assignments if rows.groups is None else assignments[pd.factorize(rows.groups)[0]]
    return running(merge, (task(rows.take(part), fold[part]) for part in bounded_blocks(rows)))


def _by_fold(task: Callable[[Sample], T], block: Sample, fold: np.ndarray) -> dict[Any, T]:
    return {int(k): task(block.take(np.flatnonzero(fold == k))) for k in np.unique(fold)}


def _by_side(
    task: Callable[[Sample], T], designs: list[Design], block: Sample, fold: np.ndarray
) -> dict[Any, T]:
    summaries: dict[Any, T] = {None: task(block)}
    for k, design in enumerate(designs):
        for is_held_out in (False, True):
            if len(rows := np.flatnonzero((fold == k) == is_held_out)):
                summaries[k, is_held_out] = task(block.take(rows).with_design(design))
    return summaries


def _merge_by_key(merge: Merge[T], parts: list[dict[Any, T]]) -> dict[Any, T]:
    keys = dict.fromkeys(key for part in parts for key in part)
    return {key: merge([part[key] for part in parts if key in part]) for key in keys}


def _of_others(task: Callable[[Callable[[int], Sample]], T], block: Sample, fold: np.ndarray) -> T:
    return task(lambda k: block.take(np.flatnonzero(fold != k)))


def _tally(block: Sample) -> Tally:
    return tally(block.design.schema, block.columns, None)
