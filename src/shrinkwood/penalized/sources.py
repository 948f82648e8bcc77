"""Where a fit gets its training sets: rows in memory, or summaries of rows that live elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.penalized.moments import Moments, complements, merged, summarise
from shrinkwood.penalized.problem import HeldOut, Penalty, Training
from shrinkwood.penalized.rows import Rows
from shrinkwood.penalized.solvers.gaussian import GramProblem
from shrinkwood.penalized.solvers.spectrum import MOST_DECOMPOSED, OverRows, can_decompose
from shrinkwood.penalized.table import HeldOutRows, Table
from shrinkwood.resampling.folds import CV, Fold, as_partition
from shrinkwood.runtime.threads import row_blocks, thread_map

if TYPE_CHECKING:
    from shrinkwood.design.partitions import Partitions

_MOST_TOGETHER = 32  # folds
_SMALL = 200_000  # cells, below which threads cost more than they save


class Split(NamedTuple):
    """One fold, with the penalty over its own columns."""

    training: Training
    held_out: HeldOut
    penalty: Penalty


@dataclass
class CVProblem:
    """All the rows, and their folds: `ready` ones share work, `deferred` ones are built in turn.

    `over_rows` makes a second pass, which only ridge's leave-one-out error needs.
    """

    whole: Training
    weight: float
    penalty: Penalty
    over_rows: OverRows
    ready: list[Split] = field(default_factory=list)
    deferred: list[Callable[[], Split]] = field(default_factory=list)
    n_jobs: int | None = 1


def study_of_moments(
    parts: list[Moments],
    penalty: Penalty,
    intercept: bool,
    over_rows: OverRows,
    n_jobs: int | None = 1,
) -> CVProblem:
    """From the moments of each fold's held-out rows; a single part means no folds."""
    parts = [part for part in parts if part.weight]
    total = merged(parts)
    others = complements(parts) if len(parts) > 1 else []
    ready = [
        Split(GramProblem(rest, intercept), part, penalty)
        for rest, part in zip(others, parts, strict=False)
    ]
    return CVProblem(
        GramProblem(total, intercept), total.weight, penalty, over_rows, ready, [], n_jobs
    )


def moments_by_fold(table: Table, folds: list[np.ndarray], n_jobs: int | None) -> list[Moments]:
    task = partial(summarise, table.X, table.target, table.weights, table.counts)
    return thread_map(task, folds, n_jobs=n_jobs)


def study_of_partitions(
    parts: "Partitions",
    penalty_of: Callable[[Design], Penalty],
    cv: CV | None,
    seed: int,
    n_jobs: int | None,
) -> CVProblem:
    """From the moments that each partition sends, by fold."""
    design, penalty = parts.design, penalty_of(parts.design)
    if len(design.names) > MOST_DECOMPOSED:
        raise ShrinkwoodError(
            f"The model has {len(design.names):,} columns; with a Dask table the limit is"
            f" {MOST_DECOMPOSED:,}, since each partition sends all their cross-products."
        )

    def over_rows(function: Callable[[Table], np.ndarray]) -> np.ndarray:
        return np.sum(parts.map(_on_table, function), axis=0)

    def moments(rows: "Partitions") -> Moments:
        return merged(rows.map(_moments))

    if cv is not None and not design.learns:
        by_fold = list(map(merged, parts.by_fold(_moments, cv, seed)))
        return study_of_moments(by_fold, penalty, design.intercept, over_rows, n_jobs)
    study = study_of_moments([moments(parts)], penalty, design.intercept, over_rows, n_jobs)
    study.ready = [
        Split(
            GramProblem(moments(train), design.intercept), moments(test), penalty_of(train.design)
        )
        for train, test in ([] if cv is None else parts.splits(cv, seed))
    ]
    return study


def _on_table(function: Callable[[Table], np.ndarray], block: Sample) -> np.ndarray:
    return _over_rows(Table.of(block, "gaussian"), 1, function)


def _moments(block: Sample) -> Moments:
    table = Table.of(block, "gaussian")
    return summarise(table.X, table.target, table.weights, table.counts)


def study_of_sample(
    sample: Sample,
    family: str,
    penalty_of: Callable[[Design], Penalty],
    folds: list[Fold],
    scoring: str,
    n_jobs: int | None,
) -> CVProblem:
    table, penalty = Table.of(sample, family), penalty_of(sample.design)
    n_jobs = n_jobs if table.X.size > _SMALL // max(1, 10 * len(folds)) else 1
    within = n_jobs if table.X.size > _SMALL else 1
    over_rows = partial(_over_rows, table, within)
    tests = [test for _, test in folds]
    shared = (
        1 < len(folds) <= _MOST_TOGETHER
        and not sample.design.learns
        and as_partition(folds, sample.n) is not None
    )
    if shared and _suits_moments(table, penalty, 2 * len(folds)):
        parts = moments_by_fold(table, tests, within)
        return study_of_moments(parts, penalty, table.intercept, over_rows, within)

    weight = sample.total_weight()
    if shared and not (family == "gaussian" and penalty.is_ridge):
        whole = Rows.of(table, np.concatenate(tests), n_jobs)
        ends = np.cumsum([len(test) for test in tests])
        spans = [slice(end - len(test), end) for end, test in zip(ends, tests, strict=True)]
        if trainings := whole.without(spans, [table.count(test) for test in tests]):
            ready = [
                Split(training, HeldOutRows(table, test, scoring), penalty)
                for training, test in zip(trainings, tests, strict=True)
            ]
            return CVProblem(whole, weight, penalty, over_rows, ready, [], n_jobs)

    def build(train: np.ndarray, test: np.ndarray) -> Split:
        if not sample.design.learns:
            return Split(
                training_set(table, penalty, train), HeldOutRows(table, test, scoring), penalty
            )
        training, held_out = sample.split(train, test)
        # Relative weights are rescaled in each part, so the fold keeps those of the whole.
        judge = replace(Table.of(held_out, family), weights=table.weights_of(test))
        own = penalty_of(training.design)
        return Split(
            training_set(Table.of(training, family), own, np.arange(len(train))),
            HeldOutRows(judge, np.arange(len(test)), scoring),
            own,
        )

    everything = training_set(table, penalty, np.arange(sample.n), within, is_fold=False)
    deferred: list[Callable[[], Split]] = [partial(build, *fold) for fold in folds]
    return CVProblem(everything, weight, penalty, over_rows, [], deferred, n_jobs)


def training_set(
    table: Table, penalty: Penalty, rows: np.ndarray, n_jobs: int | None = 1, is_fold: bool = True
) -> Training:
    if not _suits_moments(table, penalty, 1):
        return Rows.of(table, rows, n_jobs, is_fold)
    count = min(8, len(rows) // (2000 + 8 * table.X.shape[1]))
    parts = moments_by_fold(table, np.array_split(rows, count) if count else [rows], n_jobs)
    return GramProblem(merged(parts), table.intercept)


def _suits_moments(table: Table, penalty: Penalty, copies: int) -> bool:
    """Whether that many matrices of cross-products are small, or no larger than the table."""
    n, p = table.X.shape
    if table.family != "gaussian":
        return False
    if penalty.is_ridge and copies == 1:
        return p < n and can_decompose(table.X)
    return p <= 150 or (p < n and copies * p * p <= max(table.X.size, 8e6))


def _over_rows(
    table: Table, n_jobs: int | None, function: Callable[[Table], np.ndarray]
) -> np.ndarray:
    blocks = row_blocks(len(table.y), max(1024, -(-len(table.y) // 16)))
    if len(blocks) == 1:
        return function(table)
    return np.sum(thread_map(lambda rows: function(table[rows]), blocks, n_jobs=n_jobs), axis=0)
