"""Rows as the solvers see them: blocks that can be summarised one at a time, anywhere."""

from collections.abc import Callable
from copy import copy
from typing import Any, Protocol, TypeVar

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map

T = TypeVar("T")

_BLOCK_CELLS = 2**16  # a block and its copy fit in a core's cache
_MOST_KEPT_CELLS = 200_000_000


class RowBlocks(Protocol):
    """A table in blocks that share one design and one list of classes: `Blocks` or `Partitions`.

    `n` counts the rows, each as often as it stands. `head` is any block that has rows: it gives
    the design, and a point near the data to centre on.
    """

    @property
    def n(self) -> float: ...

    @property
    def head(self) -> Sample: ...

    def map(self, task: Callable[..., T], *shared: Any) -> list[T]:
        """`task(*shared, block)` for each block that has rows. Tasks are pure."""

    def reduce(self, merge: Callable[[list[T]], T], task: Callable[..., T], *shared: Any) -> T:
        """`merge(self.map(task, *shared))`, where `merge` may also be given its own results."""

    def by_cluster(self, labels: np.ndarray) -> "RowBlocks":
        """Blocks that hold at least the rows of these clusters, as close together as is cheap."""


class Blocks:
    """A sample in memory. With `reuse`, its blocks keep what tasks cache on them.

    `single_block` makes one block, for a loss that does not sum over rows.
    """

    def __init__(
        self,
        sample: Sample,
        n_jobs: int | None = -1,
        *,
        reuse: bool = False,
        single_block: bool = False,
    ) -> None:
        width = (len(sample.design.names) + 2) * max(1, sample.n_classes - 1)
        # A summary has width² cells, so a block needs several times `width` rows to be worth it.
        size = max(_BLOCK_CELLS // width, 8 * width, 2048)
        slices = [slice(None)] if single_block else row_blocks(sample.n, size)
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

    def reduce(self, merge: Callable[[list[T]], T], task: Callable[..., T], *shared: Any) -> T:
        return merge(self.map(task, *shared))

    def by_cluster(self, labels: np.ndarray) -> "Blocks":
        """The rows of these clusters, in order, so that a cluster spans few blocks."""
        cluster = np.asarray(self._sample.cluster)
        rows = np.flatnonzero(np.isin(cluster, labels))
        return self._with_rows(rows[np.argsort(cluster[rows], kind="stable")])

    def among(self, rows: np.ndarray) -> "Blocks":
        """Those of these rows alone, which are never copied all at once."""
        subset, counts = self._with_rows(rows), self._sample.counts
        subset.n = float(len(rows) if counts is None else counts[rows].sum())
        subset.head = self._sample.take(rows[: self.head.n])
        return subset

    def _with_rows(self, rows: np.ndarray) -> "Blocks":
        regrouped = copy(self)
        regrouped._blocks = [rows[part] for part in row_blocks(len(rows), self.head.n)]
        return regrouped


def totals(rows: RowBlocks, task: Callable[..., tuple[Any, ...]], *shared: Any) -> list[Any]:
    """The sum over blocks of each part of a summary."""
    return list(rows.reduce(added, task, *shared))


def added(summaries: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    return tuple(sum(parts[1:], parts[0]) for parts in zip(*summaries, strict=True))
