"""What the linear solvers read from a block of rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from shrinkwood.design.blocks import RowBlocks
from shrinkwood.design.design import Design
from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.response.kinds import class_order
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _

T = TypeVar("T")

MAX_COEFFICIENTS = 10_000


def dense(block: Sample) -> np.ndarray:
    """The block's design matrix, not cached, so that the whole matrix never exists."""
    return block.design.matrix(block.columns, dense=True)


def baseline_first(sample: Sample, baseline: int) -> Sample:
    """The rows with their classes numbered as the equations are: the baseline is 0."""
    if not baseline:
        return sample
    order = class_order(sample.n_classes, baseline)
    return sample.with_classes(np.asarray(sample.classes)[order], np.argsort(order)[sample.y])


class MappedBlocks:
    """`RowBlocks`, perhaps held elsewhere, each of which passes through `alter` before its task."""

    def __init__(self, rows: RowBlocks, alter: Callable[[Sample], Sample]) -> None:
        self._rows, self._alter, self.n, self.head = rows, alter, rows.n, alter(rows.head)

    def map(self, task: Callable[..., T], *shared: Any) -> list[T]:
        return self._rows.map(_on_mapped, partial(task, *shared), self._alter)

    def reduce(self, merge: Callable[[list[T]], T], task: Callable[..., T], *shared: Any) -> T:
        return self._rows.reduce(merge, _on_mapped, partial(task, *shared), self._alter)

    def by_cluster(self, labels: np.ndarray) -> "MappedBlocks":
        """They stay as they are: `alter` may change their clusters."""
        return self


def _on_mapped(task: Callable[[Sample], T], alter: Callable[[Sample], Sample], block: Sample) -> T:
    return task(alter(block))


def refuse_wide(
    design: Design, n: float, remedy: str, equations: int = 1, *, absorbs: bool = False
) -> None:
    """Refuse more columns than rows, or than can be solved for, before any matrix is built."""
    columns = len(design.names) + design.intercept
    if columns == 0:
        raise ShrinkwoodError("The formula has no term and no intercept: there is nothing to fit.")
    if columns <= n and columns * equations <= MAX_COEFFICIENTS:
        return
    problem = _(
        "The model has more columns ({columns:,}) than rows (n_samples = {n:,.0f}).",
        columns=columns,
        n=n,
    )
    if columns <= n:
        problem = _(
            "The model has {columns:,} coefficients; the limit is {max_coefficients:,}.",
            columns=columns * equations,
            max_coefficients=MAX_COEFFICIENTS,
        )
    for name, levels in design.schema.levels.items():
        if len(levels) > max(n / 2, 10):
            problem += _(
                " {name!r} has {count:,} levels: if it is an identifier, leave it out with"
                " '... - {term}'.",
                name=name,
                count=len(levels),
                term=quoted(name),
            )
    sizes = {name: len(levels) for name, levels in design.schema.levels.items()}
    if absorbs and sizes and sizes[finest := max(sizes, key=sizes.__getitem__)] > columns / 2:
        source = quoted(design.formula.sources_of(finest)[0])
        remedy = _(
            "For an effect by level, absorb it after a bar: 'y ~ x | {source}'.", source=source
        )
    raise ShrinkwoodError(f"{problem} {remedy}")
