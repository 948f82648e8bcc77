"""A table in pieces as estimators see it: blocks of coded rows that each send a small summary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.formula.expressions import Expression
from shrinkwood.design.formula.transforms import learn_state
from shrinkwood.design.frames.infinity import InfinityError, first_infinity
from shrinkwood.design.frames.table import label, refuse_dask
from shrinkwood.design.partitioned.digests import (
    Digest,
    digest_sizes,
    rounds_of_learning,
)
from shrinkwood.design.partitioned.partition_schema import Reader
from shrinkwood.design.response.kinds import Task
from shrinkwood.design.roles import Roles
from shrinkwood.design.sample import Sample
from shrinkwood.design.training_rows.domain import Domain, learn_domain, sampled_rows
from shrinkwood.design.training_rows.fingerprint import fingerprint
from shrinkwood.design.training_rows.row_hashes import rows_digest
from shrinkwood.runtime.parallel.pieces import Pieces, alone, joined, running
from shrinkwood.runtime.parallel.threads import row_blocks

T = TypeVar("T")
_HEAD_ROWS = 256
_MOST_DENSE_CELLS = 4_000_000


@dataclass(frozen=True)
class Partitions:
    """The pieces that have rows, with the position among the usable rows where each starts.

    `head` holds a few rows, for their design. `shared` keeps what several models can use.
    """

    reader: Reader
    pieces: Pieces
    starts: list[int]
    n_rows: int
    n_dropped: int
    head: Sample
    shared: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of_dask(
        cls, formula: str, frame: Any, task: Task, missing: str, roles: Roles
    ) -> "Partitions":
        """Of a Dask table."""
        if not isinstance(getattr(frame, "_meta", None), pd.DataFrame):
            refuse_dask(frame)
        example = frame._meta
        # Only values tell dates and decimals from text.
        if any(map(pd.api.types.is_object_dtype, example.dtypes)):
            first = Pieces(frame.to_delayed()[:1])
            (example,) = first.map(partial(pd.DataFrame.head, n=_HEAD_ROWS))
            example.attrs = frame._meta.attrs
        reader = Reader.plan(formula, example, task, missing, roles)
        sources = reader.sources()
        used = frame[[name for name in frame.columns if label(name) in sources]]
        return cls.of(reader, Pieces(used.to_delayed()), example)

    @classmethod
    def of(cls, reader: Reader, pieces: Pieces, example: pd.DataFrame) -> "Partitions":
        try:
            summaries = pieces.map(reader.summarise)
        except InfinityError as error:
            unfiltered = replace(pieces, steps=())
            raise first_infinity(error.column, unfiltered, example.attrs) from None
        reader = reader.settled(summaries, example)
        sizes = np.array([summary.n_rows for summary in summaries])
        filled = np.flatnonzero(sizes)
        pieces = pieces.take(filled.tolist())
        (head,) = pieces.take([0]).map(partial(_head, reader))
        n_dropped = sum(summary.n_table - summary.n_complete for summary in summaries)
        starts = (np.cumsum(sizes) - sizes)[filled].tolist()
        parts = cls(reader, pieces, starts, int(sizes.sum()), n_dropped, head)
        (design,) = learned([parts.design], lambda merge, task: parts.reduce(merge, _of_all, task))
        reader, head = replace(reader, design=design), head.with_design(design)
        return replace(parts, reader=reader, head=head)

    @property
    def n(self) -> float:
        return float(self.n_rows)

    @property
    def design(self) -> Design:
        return self.reader.design

    def map(self, task: Callable[..., T], *shared: Any) -> list[T]:
        """`task(*shared, block)` for each block of rows, as a `Sample`. Tasks are pure."""
        return self.reduce(joined, alone, partial(task, *shared))

    def reduce(self, merge: Callable[[list[T]], T], task: Callable[..., T], *shared: Any) -> T:
        """`merge(self.map(...))`, as a tree, so that only the last result comes back."""
        return self.visit(merge, partial(_in_blocks, merge, partial(task, *shared)))

    def visit(
        self, merge: Callable[[list[T]], T], task: Callable[..., T], *columns: Sequence[Any]
    ) -> T:
        """One pass of `task(rows, *cells)`, given all the rows of a piece at once."""
        # The first pass also brings back the rows of the training domain, which spares one.
        sampled = None
        if "domain" not in self.shared:
            sampled = sampled_rows(self.n_rows, len(self.design.schema.numbers))
        visit = partial(_visit, self.reader, sampled, task)
        summary, samplings = self.pieces.reduce(
            partial(_merge_visits, merge), visit, self.starts, *columns
        )
        if sampled is not None:
            self.shared["domain"] = samplings
        return summary

    def by_cluster(self, labels: np.ndarray) -> "Partitions":
        """As they are: moving rows between workers would cost more than it saves."""
        return self

    def domain_and_fingerprint(self) -> tuple[Domain, tuple[int, int, int]]:
        """The training domain and the fingerprint, once a pass has been made."""
        numbers, digests, _rows = zip(*self.shared["domain"], strict=True)
        return learn_domain(np.concatenate(numbers)), (self.n_rows, sum(digests) % 2**64, 0)

    def rows_digest(self) -> int:
        """That of all the rows, once a pass has been made."""
        return sum(digest for *_others, digest in self.shared["domain"]) % 2**64


def bounded_blocks(rows: Sample) -> list[slice]:
    """However long a partition is and however many levels it has, a block's matrix is small."""
    width = len(rows.design.names) + 2
    return row_blocks(rows.n, max(_MOST_DENSE_CELLS // width, 8 * width))


def learned(designs: list[Design], reduce: Callable[[Any, Any], Any]) -> list[Design]:
    """The designs, each with the transforms that its own rows teach, in one pass for all.

    `reduce(merge, task)` runs `task(rows_of)` on each block, where `rows_of(k)` are those of its
    rows that teach design k. A transform of another's result takes one more pass.
    """
    digests: list[dict[str, Digest]] = [{} for _ in designs]
    learned_nodes: list[Expression] = []
    for nodes in rounds_of_learning(designs[0].expressions()):
        of_round = reduce(_merge_digests, partial(_digests, designs, digest_sizes(nodes)))
        learned_nodes += nodes
        digests = [
            earlier | of_design for earlier, of_design in zip(digests, of_round, strict=True)
        ]
        designs = [
            replace(design, state=learn_state(learned_nodes, partial(_digest_of, of_design)))
            for design, of_design in zip(designs, digests, strict=True)
        ]
    return designs


def _digest_of(digests: dict[str, Digest], argument: Expression, _state: object) -> Digest:
    return digests[argument.name]


def _digests(
    designs: list[Design],
    wanted: dict[str, tuple[Expression, int]],
    rows_of: Callable[[int], Sample],
) -> list[dict[str, Digest]]:
    def of(design: Design, rows: Sample) -> dict[str, Digest]:
        return {
            name: Digest.of(np.ravel(design.evaluated(argument, design.state, rows.columns)), size)
            for name, (argument, size) in wanted.items()
        }

    return [of(design, rows_of(k)) for k, design in enumerate(designs)]


def _merge_digests(parts: list[list[dict[str, Digest]]]) -> list[dict[str, Digest]]:
    return [
        {name: Digest.merged([part[name] for part in of_design]) for name in of_design[0]}
        for of_design in zip(*parts, strict=True)
    ]


def _of_all(task: Callable[[Callable[[int], Sample]], T], block: Sample) -> T:
    return task(lambda _k: block)


def _head(reader: Reader, piece: pd.DataFrame) -> Sample:
    block = reader.read(piece)
    return block.take(np.arange(0, block.n, 1 + block.n // _HEAD_ROWS))


def _visit(
    reader: Reader,
    sampled: np.ndarray | None,
    task: Callable[..., T],
    piece: pd.DataFrame,
    start: int,
    *cells: Any,
) -> tuple[T, list[Any]]:
    rows = reader.read(piece)
    rows = replace(rows, positions=start + np.arange(rows.n))
    samplings = []
    if sampled is not None:
        in_piece = sampled[(sampled >= start) & (sampled < start + rows.n)] - start
        samplings.append((rows.columns.numbers[in_piece], fingerprint(rows)[1], rows_digest(rows)))
    return task(rows, *cells), samplings


def _merge_visits(
    merge: Callable[[list[T]], T], visits: list[tuple[T, list[Any]]]
) -> tuple[T, list[Any]]:
    return merge([summary for summary, _ in visits]), joined([samplings for _, samplings in visits])


def _in_blocks(merge: Callable[[list[T]], T], task: Callable[[Sample], T], rows: Sample) -> T:
    return running(merge, (task(rows.take(part)) for part in bounded_blocks(rows)))
