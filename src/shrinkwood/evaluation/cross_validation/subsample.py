"""A seeded sample of a table that is too large to compare models on, or to hold in memory.

A row is drawn by its rank in a shuffle of the usable rows. So neither their order nor the way
in which they are cut into files favours any.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.columns import Schema, infer_schema
from shrinkwood.design.design import Design
from shrinkwood.design.formula.algebra import read_formula
from shrinkwood.design.formula.cut import lacks_breaks
from shrinkwood.design.formula.expressions import LAGS, Expression, column, without_factor
from shrinkwood.design.formula.terms import Formula
from shrinkwood.design.formula.transforms import evaluate, learns
from shrinkwood.design.frames.infinity import first_infinity
from shrinkwood.design.frames.table import (
    Origin,
    Table,
    as_factor,
    as_table,
    is_dask,
    label,
    refuse_dask,
)
from shrinkwood.design.lags import refuse_lags
from shrinkwood.design.left_side import LeftSide
from shrinkwood.design.partitioned.folders import opened
from shrinkwood.design.partitioned.partition_schema import in_declared_order
from shrinkwood.design.response.kinds import Task
from shrinkwood.design.roles import Roles, coded_weights, columns_named
from shrinkwood.errors import ShrinkwoodError, check_integer, listed
from shrinkwood.evaluation.cross_validation.related_rows import screen_related_rows
from shrinkwood.evaluation.cross_validation.sizes import SIZES
from shrinkwood.language import _
from shrinkwood.numerics.seeds import child_seeds, shuffled_positions
from shrinkwood.runtime.parallel.pieces import Pieces


class Subsample(Table):
    """Some rows of the table in `pieces`, which have these `lengths`.

    Those that are `is_added` were not drawn, but sought for a rare class or level.
    """

    origin: Origin

    def __init__(self, rows: "_Rows", size: int, source: Any, pieces: Pieces, lengths: list[int]):
        super().__init__(rows.frame)
        self.is_added = rows.ranks >= size
        self._source, self._pieces, self._lengths = source, pieces, lengths

    def all_rows(self, columns: Collection[str]) -> tuple[Pieces, list[int]]:
        """Pieces that have at least these columns, and their lengths."""
        if self._pieces.is_local or 2 * len(columns) > len(self.names):
            return self._pieces, self._lengths
        # Dask may join files of which it reads less, so they are counted again.
        kept = [name for name in self._source.columns if label(name) in columns]
        pieces = replace(self._pieces, sources=self._source[kept].to_delayed())
        return pieces, pieces.map(len)


class _Rows(NamedTuple):
    """With their `positions` in the table, and their `ranks` in the shuffle."""

    frame: pd.DataFrame
    positions: np.ndarray
    ranks: np.ndarray

    def take(self, rows: np.ndarray) -> "_Rows":
        return _Rows(self.frame.iloc[rows], self.positions[rows], self.ranks[rows])


def table_to_analyse(
    formula: str,
    data: Any,
    roles: Roles,
    size: int | None,
    seed: int,
    n_jobs: int | None,
    *,
    task: Task | None = None,
    is_comparison: bool = True,
    cv: Any = None,
    independent: bool = False,
) -> Table:
    """All of `data` if it is small enough, and otherwise a `Subsample` of `size` rows.

    Only a comparison samples a table in memory unasked, and only it seeks rare values.
    """
    check_integer("sample_size", size, 100, optional=True)
    if isinstance(data, Table):
        return data
    data = opened(data)
    if roles.survey is not None:
        if size or is_dask(data):
            raise ShrinkwoodError(
                "A survey's design needs all its rows in memory. Pass one table, and leave"
                " sample_size out."
            )
        return as_table(data)
    by_position = [role for role, value in roles.given().items() if not columns_named(value)]
    by_position += ["cv"] * (cv is not None and not np.isscalar(cv))
    if is_dask(data):
        if not isinstance(getattr(data, "_meta", None), pd.DataFrame):
            refuse_dask(data)
        table, pieces = Table(data._meta), Pieces(data.to_delayed(), n_jobs=n_jobs)
    else:
        table = as_table(data)
        is_sampled = size or (is_comparison and not by_position)
        if not is_sampled or len(table.frame) <= (size or SIZES.unsampled_up_to):
            return table
        pieces = Pieces.of_frame(table.frame, n_jobs)
    size = size or int(
        np.clip(SIZES.sample_cells // max(1, len(table.names)), *SIZES.sample_between)
    )
    sampler = _Sampler(formula, roles, task, independent, size, seed)
    return sampler.draw(data, table, pieces, by_position, seeks_rare=is_comparison)


@dataclass(frozen=True)
class _Sampler:
    """Draws `size` of the rows that `formula` can use."""

    formula: str
    roles: Roles
    task: Task | None
    independent: bool
    size: int
    seed: int

    def draw(
        self, data: Any, head: Table, pieces: Pieces, by_position: list[str], *, seeks_rare: bool
    ) -> Table:
        """`head` has the columns of `data`. `by_position` names the options that list its rows."""
        roles, size = self.roles, self.size
        terms = read_formula(self.formula, head.names, roles.columns())
        screen = partial(_screen_piece, terms, Roles() if by_position else roles)
        lengths, complete, usable, gaps = zip(*pieces.map(partial(_counted, screen)), strict=True)
        if sum(lengths) <= size:
            frame = _joined(pieces.map(pd.DataFrame), np.arange(sum(lengths)))
            frame.attrs = head.frame.attrs
            return Table(frame)
        dropped = sum(gaps, Counter[str]())
        self._check_drawable(terms, sum(usable), dropped, by_position)
        ranked_rows = partial(
            _usable_rows, screen, sum(usable), int(child_seeds(self.seed, 1, 1)[0])
        )
        starts = [(np.cumsum(counts) - counts).tolist() for counts in (lengths, usable)]

        def collect(choose: Any, merge: Any) -> _Rows:
            return pieces.reduce(merge, partial(_chosen, ranked_rows, choose), *starts)

        rows = collect(partial(_lowest_ranks, size), _concatenated)
        origin = Origin(rows.positions, sum(lengths), sum(complete), sum(usable), dict(dropped))
        draws_every_row = origin.n_rows <= size
        if seeks_rare and not draws_every_row and (quotas := self._quotas(rows, origin)):
            choose = partial(_rows_for_quotas, quotas, size)
            rows = _concatenated([rows, collect(choose, partial(_best_of, choose))])
        rows = rows.take(np.argsort(rows.positions))
        rows = rows._replace(frame=_joined([rows.frame], rows.positions))
        rows.frame.attrs = head.frame.attrs
        drawn = (
            Table(rows.frame)
            if draws_every_row
            else Subsample(rows, size, data, pieces, [*lengths])
        )
        drawn.origin = origin._replace(positions=rows.positions)
        self._refuse_infinities(drawn, pieces)
        return drawn

    def _check_drawable(
        self, terms: Formula, n_usable: int, dropped: Counter[str], by_position: list[str]
    ) -> None:
        refuse_lags(terms, _("a sample of the rows"))
        if not n_usable:
            lacking = listed(dropped or self.roles.only("weights").columns())
            raise ShrinkwoodError(
                "No row is complete: each lacks one of {dropped}.", dropped=lacking
            )
        for name in by_position:
            raise ShrinkwoodError(
                "This table is compared on a sample, so {name} cannot go by the position of its"
                " rows. Name a column for weights, groups or time, and give cv a number of folds.",
                name=name,
            )

    def _screened_formula(self, drawn: Table) -> str:
        screened = screen_related_rows(
            self.formula, drawn, self.roles, independent=self.independent
        )
        return screened.formula

    def _quotas(self, rows: _Rows, origin: Origin) -> list["_Quota"]:
        drawn = Table(rows.frame)
        drawn.origin = origin
        terms = read_formula(self._screened_formula(drawn), drawn.names)
        return [
            _Quota.of(key, drawn, self.size) for key in _categorical_keys(terms, drawn, self.task)
        ]

    def _refuse_infinities(self, drawn: Table, pieces: Pieces) -> None:
        """Here, since a model that reads the sample would name a row of the sample."""
        floats = drawn.frame.select_dtypes("floating").items()
        if infinite := {label(name) for name, values in floats if np.isinf(values).any()}:
            terms = read_formula(self._screened_formula(drawn), drawn.names, self.roles.columns())
            for name in filter(infinite.__contains__, infer_schema(terms, drawn).numbers):
                raise first_infinity(name, pieces, drawn.frame.attrs)


def _screen_piece(
    terms: Formula, roles: Roles, piece: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray, Counter[str]]:
    """Which rows are complete in what is never filled in, which are usable, and the gaps."""
    table, gaps = Table(piece), {}
    if terms.response and len(piece):
        gaps = LeftSide(Design(terms, Schema([])), table, None, len(piece), None).gaps()
    needed = [name for offset in terms.offsets for name in offset.columns()]
    for name in [*roles.columns(table), *needed, *terms.strata]:
        gaps[name] = table.series(name).isna().to_numpy()
    is_complete = ~np.any([np.zeros(len(piece), bool), *gaps.values()], axis=0)
    is_usable = is_complete.copy()
    for name in roles.only("weights").columns(table):
        is_usable[is_complete] = coded_weights(table.series(name)[is_complete], name) > 0
    return is_complete, is_usable, Counter({name: int(gap.sum()) for name, gap in gaps.items()})


def _counted(screen_piece: Any, piece: pd.DataFrame) -> tuple[int, int, int, Counter[str]]:
    is_complete, is_usable, gaps = screen_piece(piece)
    return len(piece), int(is_complete.sum()), int(is_usable.sum()), gaps


def _usable_rows(
    screen_piece: Any, n_usable: int, seed: int, piece: pd.DataFrame, start: int, first: int
) -> _Rows:
    rows = np.flatnonzero(screen_piece(piece)[1])
    ranks = shuffled_positions(first + np.arange(len(rows)), n_usable, seed)
    return _Rows(piece if len(rows) == len(piece) else piece.iloc[rows], start + rows, ranks)


def _chosen(rows_of: Any, choose: Any, piece: pd.DataFrame, start: int, first: int) -> _Rows:
    rows = rows_of(piece, start, first)
    return rows.take(choose(rows))


def _lowest_ranks(size: int, rows: _Rows) -> np.ndarray:
    return np.flatnonzero(rows.ranks < size)


def _concatenated(parts: list[_Rows]) -> _Rows:
    frames, positions, ranks = zip(*parts, strict=True)
    return _Rows(_joined(frames), np.concatenate(positions), np.concatenate(ranks))


def _best_of(choose: Any, parts: list[_Rows]) -> _Rows:
    rows = _concatenated(parts)
    return rows.take(choose(rows))


def _joined(frames: Any, positions: np.ndarray | None = None) -> pd.DataFrame:
    """Categoricals keep the order that each declares. `positions` replace an index that repeats."""
    # An empty piece may not know its types.
    frames, types = [frame for frame in frames if len(frame)] or frames[:1], {}
    for name, dtype in frames[0].dtypes.items():
        kinds = [frame[name].dtype for frame in frames]
        if all(isinstance(kind, pd.CategoricalDtype) for kind in kinds):
            orders = {tuple(kind.categories) for kind in kinds}
            if len(orders) > 1:
                levels = in_declared_order(sorted({*chain(*orders)}), orders)
                types[name] = pd.CategoricalDtype(levels, dtype.ordered)
    frame = pd.concat([frame.astype(types) if types else frame for frame in frames])
    return frame if positions is None or frame.index.is_unique else frame.set_axis(positions)


def _categorical_keys(terms: Formula, table: Table, task: Task | None) -> list[Expression]:
    """The factors, and the response or its event if that may be classes."""
    read = dict.fromkeys(
        c for v in [*terms.variables(), *terms.strata] for c in terms.sources_of(v)
    )
    keys = [column(name) for name in read if table.kind(name) == "factor"]
    keys += [
        without_factor(expression)
        for expression in terms.expressions.values()
        if expression.operation == "C"
    ]
    if response := terms.response:
        key = response.arguments[-1] if response.operation in ("C", "Surv") else response
        has_classes = task == "classification" or response.operation == "C"
        if _is_row_wise(key) and response.operation != "cbind":
            is_text = key.operation == "column" and table.kind(key.value) == "factor"
            keys += [key] * (has_classes or is_text or len(pd.unique(_values(key, table))) <= 3)
    return list({key.name: key for key in keys if _is_row_wise(key)}.values())


def _is_row_wise(key: Expression) -> bool:
    """Whether a row's value does not depend on the other rows."""
    return not any(learns(n) or lacks_breaks(n) or n.operation in LAGS for n in key.walk())


def _values(key: Expression, table: Table) -> Any:
    return table.series(key.value) if key.operation == "column" else evaluate(key, table.values, {})


class _Quota(NamedTuple):
    """Each value of `key` should have `least` rows, of which the sample has those `present`."""

    key: Expression
    least: int
    present: dict[str, int]

    @classmethod
    def of(cls, key: Expression, table: Table, size: int) -> "_Quota":
        codes, levels = as_factor(_values(key, table))
        present = np.bincount(codes + 1, minlength=len(levels) + 1)[1:].tolist()
        least = int(np.clip(size // (20 * max(1, len(levels))), 1, SIZES.sought_per_rare_level))
        return cls(key, least, dict(zip(levels, present, strict=True)))


def _rows_for_quotas(quotas: list[_Quota], size: int, rows: _Rows) -> np.ndarray:
    """Of the rows that were not drawn, the first in the shuffle that fill each quota."""
    table, chosen = Table(rows.frame), np.zeros(len(rows.ranks), bool)
    for key, least, present in quotas if len(chosen) else []:
        codes, levels = as_factor(_values(key, table))
        wanted = np.array([*(least - present.get(level, 0) for level in levels), 0])[codes]
        rare = np.flatnonzero((wanted > 0) & (rows.ranks >= size))
        rare = rare[np.argsort(rows.ranks[rare])]
        earlier = pd.Series(codes[rare]).groupby(codes[rare]).cumcount().to_numpy()
        # A column with as many values as rows must not bring the whole table in.
        chosen[rare[earlier < wanted[rare]][: size // 4]] = True
    return np.flatnonzero(chosen)
