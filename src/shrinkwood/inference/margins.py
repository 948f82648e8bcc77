"""Average marginal effects: move one column of the table, and run the whole design again.

Standard errors come from the delta method.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from shrinkwood.design.blocks import Blocks, RowBlocks, totals
from shrinkwood.design.columns import Columns
from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import Table
from shrinkwood.design.groups import FOR_MARGINS, By, by_columns, groups_of
from shrinkwood.design.intake import as_table
from shrinkwood.design.new_levels import user_level
from shrinkwood.design.raw_rows import RawRows
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.families import Family
from shrinkwood.inference.contrasts import (
    ColumnChange,
    changes_of,
    finite_difference,
    steps_in,
    with_level,
)
from shrinkwood.inference.counterfactuals import grid_at
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.estimates import Estimates
from shrinkwood.language import _, deferred
from shrinkwood.numerics.distances import as_dense

_MOST_GROUPS = 500


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearPredictor:
    """What margins need of a fit whose mean is `family.mean` of its columns times coefficients.

    Attributes:
        coefficients: the intercept and each column, by equation.
        centre, whitener: `(1, columns - centre) @ whitener` multiplies the parameters of
            `covariance`, which run over equations first. None stands for the identity.
        classes: of a family with a mean for each, in the order of the equations; else None.
    """

    design: Design
    family: Family
    coefficients: np.ndarray
    centre: np.ndarray
    whitener: np.ndarray | None = None
    covariance: Covariance
    classes: np.ndarray | None = None
    n_jobs: int | None = 1

    def matrix(self, columns: Columns) -> Any:
        """The columns that the coefficients multiply, dense or sparse."""
        return self.design.matrix(columns)

    def counted(self, rows: Sample) -> Sample:
        """Without the rows that the fit set aside."""
        return rows

    def absorbed(self, rows: Sample) -> tuple[np.ndarray | float, np.ndarray | None]:
        """What effects that are not parameters add to each row, and the part of each column that
        they take back as its coefficient moves."""
        return 0.0, None

    def relative_error(self, group: Sample | None) -> float:
        """What the errors of those effects add to an average's, as a share of it."""
        return 0.0

    def unidentified(self, shifts: np.ndarray) -> np.ndarray:
        """Which rows of `shifts`, each a change in all the columns, have no estimable effect."""
        return np.zeros(len(shifts), bool)


class Margins:
    """Averages over the rows of `data` that `read` keeps.

    `may_be_binary` marks the numeric columns that the training rows do not show to go beyond 0
    and 1.
    """

    def __init__(
        self,
        predictor: LinearPredictor,
        read: Callable[[Any], Sample],
        data: Any,
        may_be_binary: np.ndarray,
    ) -> None:
        self.predictor, self.read, self.data = predictor, read, data
        self.rows = predictor.counted(read(data))
        if not self.rows.n:
            raise ShrinkwoodError("Marginal effects need at least one complete row.")
        deviations, counts, others = totals(Blocks(self.rows, predictor.n_jobs), _moments)
        # These set the steps of finite differences.
        self.scales = np.where(deviations > 0, deviations / np.maximum(counts, 1), 1.0)
        numbers = np.array(predictor.design.schema.numbers, object)
        self.binary = set(numbers[may_be_binary & (others == 0)])

    def effects(
        self, variables: str | Sequence[str] | None, by: By | None, at: Mapping[str, Any] | None
    ) -> Estimates:
        changes, cautions = changes_of(self.predictor.design, variables, self.binary), list[str]()
        effects = self.by_scenario(by, at, partial(self._effects_on, changes, cautions))
        for caution in dict.fromkeys(cautions):
            warnings.warn(caution, stacklevel=user_level())
        return effects

    def by_scenario(
        self,
        by: By | None,
        at: Mapping[str, Any] | None,
        average: Callable[[Sample, Table | None], Estimates],
    ) -> Estimates:
        """An `average` over each group at each point of `at`, which lead the index.

        It gets the coded rows and, if the design has factors, the table that they came from.
        """
        design, columns = self.predictor.design, by_columns(by)
        names, scenarios = columns, iter([(tuple[Any, ...](), self.data)])
        if at:
            grid = grid_at(at, design)
            if both := [name for name in columns if name in grid.axes]:
                raise ShrinkwoodError(
                    "{both} cannot be in both by and at. Keep one.", both=listed(both)
                )
            given = RawRows.of(as_table(self.data).frame)
            scenarios = ((point, rows.data) for point, rows in grid.scenarios(given))
            names = [*grid.axes, *columns]
        parts = {}
        for point, data in scenarios:
            rows = self._same_rows(data) if at else self.rows
            table = as_table(data) if design.schema.factors else None
            for key, group in self._groups(columns, rows) if columns else [((), rows)]:
                part = average(group, table)
                if share := self.predictor.relative_error(group if columns else None):
                    part = replace(part, further_errors=share * part.values[:, None])
                parts[*point, *key] = part
        return _stacked(parts, names) if names else parts[()]

    def _groups(self, by: list[str], rows: Sample) -> Iterator[tuple[tuple[Any, ...], Sample]]:
        groups = groups_of(Table(as_table(self.data).frame.iloc[rows.rows]), by, FOR_MARGINS)
        if not 0 < len(groups.keys) <= _MOST_GROUPS:
            raise ShrinkwoodError(
                "by gives {count:,} groups; it takes 1 to {most_groups}. For a number, cut it into"
                " classes or use at=.",
                count=len(groups.keys),
                most_groups=_MOST_GROUPS,
            )
        for code, key in enumerate(groups.keys):
            yield key, rows.take(np.flatnonzero(groups.codes == code))

    def _same_rows(self, data: Any) -> Sample:
        """A value that is given to every row must not bring back those that lacked one."""
        rows = self.read(data)
        return rows.take(np.flatnonzero(np.isin(rows.rows, self.rows.rows)))

    def _effects_on(
        self, changes: list[ColumnChange], cautions: list[str], rows: Sample, table: Table | None
    ) -> Estimates:
        predictor, blocks = self.predictor, Blocks(rows, self.predictor.n_jobs)
        effects, gradients, shifts, weight = totals(
            blocks, _sums, predictor, table, changes, self.scales
        )
        effects /= weight
        starts = np.cumsum([0, *(len(change.names) for change in changes)])
        for change, first in zip(changes, starts, strict=False):
            if change.levels is not None:
                continue
            has_steps, caution = bool(steps_in(predictor.design, change.column)), None
            if has_steps and not gradients[first].any():
                effects[first] = np.nan
                caution = deferred(
                    "{column!r} only acts through steps, so it has no slope. For their effect,"
                    " make the comparison a column of the table."
                )
            elif np.isnan(effects[first]).any():
                caution = deferred("{column!r} has no marginal effect: {reason}.")
            elif has_steps:
                caution = deferred(
                    "The slope of {column!r} leaves out any step where a comparison changes."
                )
            if caution:
                cautions.append(_(caution, column=change.column, reason=_why_none(blocks, change)))
        effects[predictor.unidentified(shifts)] = np.nan
        jacobian = gradients.swapaxes(0, 1) / weight
        if predictor.whitener is not None:
            jacobian = np.einsum("onje,jr->onre", jacobian, predictor.whitener, optimize=True)

        index = pd.Index([name for change in changes for name in change.names], name="variable")
        outputs = np.zeros(1, int)
        if (classes := predictor.classes) is not None:
            outputs = np.argsort(classes)
            index = pd.MultiIndex.from_product(
                [classes[outputs], index], names=["class", index.name]
            )
        jacobian = jacobian[outputs].reshape(len(index), prod(jacobian.shape[2:]))
        return Estimates(index, effects.T[outputs].ravel(), jacobian, predictor.covariance)


def _stacked(parts: dict[tuple, Estimates], names: list[str]) -> Estimates:
    """One under the other, with their keys leading the index."""
    values = {key: pd.Series(part.values, part.index) for key, part in parts.items()}
    stacked, estimates = pd.concat(values, names=names), list(parts.values())
    further = [part.further_errors for part in estimates if part.further_errors is not None]
    return replace(
        estimates[0],
        index=stacked.index,
        values=stacked.to_numpy(),
        jacobian=np.vstack([part.jacobian for part in estimates]),
        further_errors=block_diag(*further) if further else None,
    )


def _why_none(rows: RowBlocks, change: ColumnChange) -> str:
    if change.column in rows.head.design.schema.numbers:
        return _("in some rows, a function of it has no finite slope")
    return _("it is text, or enters only through a comparison inside C()")


def _moments(block: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By column: the sum of absolute deviations within the block, the count behind it, and that of
    the values other than 0 and 1."""
    numbers = np.ma.masked_invalid(as_dense(block.columns.numbers))
    others = ((numbers != 0) & (numbers != 1)).filled(False).sum(axis=0)
    numbers = numbers - numbers.min(axis=0)  # so that a constant has no deviation, even by rounding
    deviations = np.abs(numbers - numbers.mean(axis=0)).sum(axis=0).filled(0.0)
    return deviations, numbers.count(axis=0), others


class _Predictors(NamedTuple):
    """A block's design matrix, dense or sparse, and its offset."""

    matrix: Any
    offset: np.ndarray | float


def _changes(
    predictor: LinearPredictor,
    block: Sample,
    table: Table | None,
    change: ColumnChange,
    scales: np.ndarray,
) -> Iterator[tuple[_Predictors, _Predictors, np.ndarray | float] | None]:
    """For each effect: the rows before and after, and the size of the step; None if it has none."""
    design = block.design

    def run(columns: Columns) -> _Predictors:
        offset = design.offset(columns)
        return _Predictors(predictor.matrix(columns), 0.0 if offset is None else offset)

    columns = replace(block.columns, numbers=as_dense(block.columns.numbers))
    if change.levels is not None:
        rows = None if table is None else Table(table.frame.iloc[block.rows])
        by_level = (
            run(with_level(design, columns, rows, change, level)) for level in change.levels
        )
        baseline = next(by_level)
        yield from ((baseline, other, 1.0) for other in by_level)
    elif change.column in design.schema.numbers:
        try:
            before, after, step = finite_difference(design, columns, change.column, scales)
            yield run(before), run(after), step
        except ShrinkwoodError:  # such as sqrt(x) at 0
            yield None
    else:
        yield None


def _sums(
    predictor: LinearPredictor,
    table: Table | None,
    changes: Sequence[ColumnChange],
    scales: np.ndarray,
    block: Sample,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """By name: the effects, their gradients in the centred columns, and those columns' shifts."""
    family, centre, weights = predictor.family, predictor.centre, block.row_weights
    weights = np.ones(block.n) if weights is None else weights
    coefficients, equations = predictor.coefficients, predictor.coefficients.shape[1]
    if family.per_class:
        coefficients = np.column_stack([np.zeros(len(coefficients)), coefficients])
    else:
        coefficients = coefficients[:, 0]
    outputs = coefficients[0].size
    count = sum(len(change.names) for change in changes)
    effects, shifts = np.full((count, outputs), np.nan), np.zeros((count, len(centre)))
    gradients = np.zeros((count, outputs, len(centre) + 1, equations))
    absorbed_eta, explained = predictor.absorbed(block)
    all_ends = (
        ends for change in changes for ends in _changes(predictor, block, table, change, scales)
    )
    for k, ends in enumerate(all_ends):
        if ends is None:
            continue
        before, after, step = ends
        # Columns that did not move cancel exactly, whatever their size.
        moved, shares = after.matrix - before.matrix, weights / step
        low = (
            (before.matrix @ coefficients[1:] + coefficients[0]).T + before.offset + absorbed_eta
        ).T
        difference = ((moved @ coefficients[1:]).T + (after.offset - before.offset)).T
        high = low + difference
        if not family.is_least_squares:
            difference = family.mean(high) - family.mean(low)
        effects[k] = shares @ difference
        at_low, at_high = (
            family.mean_jacobian(eta).reshape(block.n, -1) * shares[:, None] for eta in (low, high)
        )
        slope_change, direct = at_high - at_low, moved.T @ at_high
        constant = slope_change.sum(axis=0)
        by_column = direct + before.matrix.T @ slope_change - np.outer(centre, constant)
        if explained is not None:
            by_column -= explained.T @ slope_change
        gradients[k] = (
            np.vstack([constant, by_column]).reshape(-1, outputs, equations).swapaxes(0, 1)
        )
        shifts[k] = direct[:, -1]
    return effects, gradients, shifts, weights.sum()
