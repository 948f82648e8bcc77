"""A table in pieces, on Dask or in memory, and the passes that visit them.

Every pass reads a Dask table again from its source, so memory stays flat and the work of a lost
worker is simply redone.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeVar

from shrinkwood.language import deferred
from shrinkwood.runtime.parallel.threads import on_worker, row_blocks, thread_count, thread_map
from shrinkwood.runtime.progress import progress

T = TypeVar("T")

_FAN_IN = 4
_PIECE_CELLS = 1_500_000
_READING = deferred("Reading all the rows")


@dataclass(frozen=True)
class Pieces:
    """`sources` are Dask's delayed partitions, or with `is_local` slices of a pandas table.

    Each goes through the `steps` before a task sees it: a function, and its cell for each piece.
    """

    sources: list[Any]
    is_local: bool = False
    n_jobs: int | None = -1
    steps: tuple[tuple[Callable[[Any, Any], Any], list[Any]], ...] = ()

    @classmethod
    def of_frame(cls, frame: Any, n_jobs: int | None) -> "Pieces":
        slices = row_blocks(len(frame), max(4096, _PIECE_CELLS // max(1, frame.shape[1])))
        return cls([frame.iloc[rows] for rows in slices], True, n_jobs)

    def __len__(self) -> int:
        return len(self.sources)

    def take(self, places: Sequence[int]) -> "Pieces":
        steps = tuple((step, [cells[k] for k in places]) for step, cells in self.steps)
        return replace(self, sources=[self.sources[k] for k in places], steps=steps)

    def through(self, step: Callable[[Any, Any], Any], cells: list[Any]) -> "Pieces":
        """The pieces as `step(piece, cell)` changes them. Nothing is read yet."""
        return replace(self, steps=(*self.steps, (step, cells)))

    def map(self, task: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
        """`task(piece, *cells)`, with one cell of each column per piece. Tasks are pure."""
        return self.reduce(joined, partial(alone, task), *columns)

    def reduce(
        self, merge: Callable[[list[T]], T], task: Callable[..., T], *columns: Sequence[Any]
    ) -> T:
        """The results of `map`, merged a few neighbours at a time, where they lie.

        The tree depends on the number of pieces alone, so every run gives the same bits.
        """
        reduction = _Reduction([step for step, _ in self.steps], task, merge)
        by_piece = zip(self.sources, *(cells for _, cells in self.steps), *columns, strict=True)
        leaves = [(source, _Arguments(cells)) for source, *cells in by_piece]
        if not self.is_local:
            with progress(_READING):
                return _on_dask(reduction, leaves, thread_count(self.n_jobs))
        with progress(_READING, len(leaves)) as advance:

            def branch(neighbours: list[tuple[Any, _Arguments]]) -> T:
                merged = merge([reduction.visit(*leaf) for leaf in neighbours])
                advance(len(neighbours))
                return merged

            return _tree_reduce(merge, thread_map(branch, _neighbours(leaves), n_jobs=self.n_jobs))


class _Arguments:
    """Keeps Dask from taking a task's arguments apart in search of other tasks."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values


class _Reduction:
    def __init__(self, steps: list[Any], task: Callable[..., Any], merge: Any) -> None:
        self.steps, self.task, self.merge = steps, task, merge

    def visit(self, piece: Any, cells: _Arguments) -> Any:
        for step, cell in zip(self.steps, cells.values, strict=False):
            piece = step(piece, cell)
        return self.task(piece, *cells.values[len(self.steps) :])


def _on_dask(reduction: _Reduction, leaves: list[tuple[Any, _Arguments]], threads: int) -> Any:
    import dask

    from shrinkwood.runtime.parallel.cluster import computed

    shared = dask.delayed(reduction, traverse=False)
    visits = [dask.delayed(_summarise)(shared, *leaf) for leaf in leaves]
    root = _tree_reduce(lambda parts: dask.delayed(_merge)(shared, *parts), visits)
    return computed(root, threads=threads)[0]


def _summarise(reduction: _Reduction, piece: Any, cells: _Arguments) -> Any:
    with on_worker():
        return reduction.visit(piece, cells)


def _merge(reduction: _Reduction, *parts: Any) -> Any:
    with on_worker():
        return reduction.merge(list(parts))


def _tree_reduce(merge: Callable[[list[T]], T], parts: list[T]) -> T:
    while len(parts) > 1:
        parts = [merge(neighbours) for neighbours in _neighbours(parts)]
    return parts[0]


def _neighbours(items: list[T]) -> list[list[T]]:
    return [items[part] for part in row_blocks(len(items), _FAN_IN)]


def running(merge: Callable[[list[T]], T], parts: Iterable[T]) -> T:
    """Merge results as they are made, so that only two exist at a time."""
    return reduce(lambda total, part: merge([total, part]), parts)


def alone(task: Callable[..., T], *arguments: Any) -> list[T]:
    """With `joined` to merge, a reduction that lists its results."""
    return [task(*arguments)]


def joined(parts: list[list[T]]) -> list[T]:
    return [item for part in parts for item in part]
