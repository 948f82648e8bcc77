"""Rows as the solvers see them: blocks that can be summarised one at a time, anywhere."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.design.syntax import quoted
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.threads import row_blocks, thread_map

T = TypeVar("T")

MAX_COEFFICIENTS = 10_000
_BLOCK_CELLS = 2**16  # a block and its copy fit in a core's cache
_MOST_KEPT_CELLS = 200_000_000


class Rows(Protocol):
    """A table in blocks that share one design and one list of classes.

    `n` counts the rows, each as often as it stands. `head` is any block that has rows: it gives
    the design, and a point near the data to centre on.
    """

    @property
    def n(self) -> float: ...

    @property
    def head(self) -> Sample: ...

    def map(self, task: Callable[..., T], *shared: Any) -> list[T]:
        """`task(*shared, block)` for each block that has rows. Tasks are pure."""


class Blocks:
    """The `Rows` of a sample in memory. With `reuse`, blocks keep what tasks cache on them."""

    def __init__(self, sample: Sample, n_jobs: int | None = -1, *, reuse: bool = False) -> None:
        width = (len(sample.design.names) + 2) * max(1, sample.n_classes - 1)
        # A summary has width² cells, so a block needs several times `width` rows to be worth it.
        slices = row_blocks(sample.n, max(_BLOCK_CELLS // width, 8 * width, 2048))
        self.n = float(sample.n if sample.counts is None else sample.counts.sum())
        self.head = sample.take(slices[0])
        self._sample, self._n_jobs = sample, n_jobs
        self._blocks: list[Sample | slice | np.ndarray] = [self.head, *slices[1:]]
        if reuse and sample.n * width <= _MOST_KEPT_CELLS:
            self._blocks[1:] = map(sample.take, slices[1:])

    def map(self, task: Callable[..., T], *shared: Any) -> list[T]:
        def run(block: Sample | slice | np.ndarray) -> T:
            return task(*shared, block if isinstance(block, Sample) else self._sample.take(block))

        return thread_map(run, self._blocks, n_jobs=self._n_jobs)

    def by_cluster(self, labels: np.ndarray) -> "Blocks":
        """The rows of these clusters, in order, so that a cluster spans few blocks."""
        cluster = np.asarray(self._sample.cluster)
        rows = np.flatnonzero(np.isin(cluster, labels))
        ordered = rows[np.argsort(cluster[rows], kind="stable")]
        regrouped = copy(self)
        regrouped._blocks = [ordered[part] for part in row_blocks(len(ordered), self.head.n)]
        return regrouped


def totals(rows: Rows, task: Callable[..., tuple[Any, ...]], *shared: Any) -> list[Any]:
    """The sum over blocks of each part of a summary."""
    return [sum(parts[1:], parts[0]) for parts in zip(*rows.map(task, *shared), strict=True)]


def dense(block: Sample) -> np.ndarray:
    """The block's design matrix, not cached, so that the whole matrix never exists."""
    return block.design.matrix(block.columns, dense=True)


def row_weights(block: Sample) -> np.ndarray | None:
    """Counts times prior weights, as given: rescaling them would change sigma and the deviance."""
    if block.prior_weights is None or block.counts is None:
        return block.counts if block.prior_weights is None else block.prior_weights
    return block.prior_weights * block.counts


def weighted(weights: np.ndarray | None, values: np.ndarray) -> np.ndarray:
    """Each row of `values` times its weight."""
    return values if weights is None else (values.T * weights).T


def baseline_first(sample: Sample, baseline: int) -> Sample:
    """The rows with their classes numbered as the equations are: the baseline is 0."""
    if not baseline:
        return sample
    order = class_order(sample.n_classes, baseline)
    return replace(sample, y=np.argsort(order)[sample.y], classes=np.asarray(sample.classes)[order])


def class_order(n_classes: int, baseline: int) -> np.ndarray:
    return np.r_[baseline, np.delete(np.arange(n_classes), baseline)]


class BaselineFirst:
    """The `Rows` of a table held elsewhere, each block under `baseline_first`."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._baseline = rows, rows.head.baseline
        self.n, self.head = rows.n, baseline_first(rows.head, self._baseline)

    def map(self, task: Callable[..., T], *shared: Any) -> list[T]:
        return self._rows.map(_on_baseline_first, partial(task, *shared), self._baseline)


def _on_baseline_first(task: Callable[[Sample], T], baseline: int, block: Sample) -> T:
    return task(baseline_first(block, baseline))


def refuse_wide(design: Design, n: float, remedy: str, equations: int = 1) -> None:
    """Refuse more columns than rows, or than can be solved for, before any matrix is built."""
    columns = len(design.names) + design.intercept
    if columns == 0:
        raise ShrinkwoodError("The formula has no term and no intercept: there is nothing to fit.")
    if columns <= n and columns * equations <= MAX_COEFFICIENTS:
        return
    problem = f"The model has more columns ({columns:,}) than rows (n_samples = {n:,.0f})."
    if columns <= n:
        problem = (
            f"The model has {columns * equations:,} coefficients; the limit is"
            f" {MAX_COEFFICIENTS:,}."
        )
    for name, levels in design.schema.levels.items():
        if len(levels) > max(n / 2, 10):
            problem += (
                f" {name!r} has {len(levels):,} levels: if it is an identifier, leave it out with"
                f" '... - {quoted(name)}'."
            )
    raise ShrinkwoodError(f"{problem} {remedy}")
