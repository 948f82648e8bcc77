"""Average marginal effects: move one column of the table, and run the whole design again.

Standard errors come from the delta method.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from shrinkwood.design.blocks import RowBlocks, totals
from shrinkwood.design.columns import Columns
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import Table
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _
from shrinkwood.linear.basis import null_relations
from shrinkwood.linear.estimate import Estimate
from shrinkwood.linear.fixed_effects.effects import FixedEffects
from shrinkwood.linear.moves import Move, dense_numbers, nudged, steps_in, with_level
from shrinkwood.linear.rows import row_weights
from shrinkwood.numerics.products import weighted
from shrinkwood.numerics.qr import QRFactor

_TIE_HOLDS_WITHIN = 1e-5


class Margins(NamedTuple):
    """`effects` are by output and name; `contrasts` add an axis for the parameters."""

    names: list[str]
    effects: np.ndarray
    contrasts: np.ndarray
    cautions: list[str]


def scales_of(rows: RowBlocks) -> np.ndarray:
    """The spread of each number, which sets the step of its slope."""
    deviations, counts = totals(rows, _moments)
    return np.where(deviations > 0, deviations / np.maximum(counts, 1), 1.0)


def marginal_effects(
    estimate: Estimate,
    absorbed: FixedEffects | None,
    qr: QRFactor,
    rows: RowBlocks,
    table: Table | None,
    moves: Sequence[Move],
    scales: np.ndarray,
) -> Margins:
    """`table` holds the rows as the user gave them, if the design has factors."""
    basis, (rank, equations) = estimate.basis, estimate.theta.shape
    outputs = equations + 1 if estimate.family.per_class else 1
    names = [name for move in moves for name in move.names]
    if not names:
        return Margins([], np.empty((outputs, 0)), np.empty((outputs, 0, rank * equations)), [])
    effects, gradients, shifts, weight = totals(
        rows, _sums, estimate, absorbed, table, moves, scales
    )
    effects /= weight

    cautions = []
    starts = np.cumsum([0, *(len(move.names) for move in moves)])
    for move, first in zip(moves, starts, strict=False):
        if move.levels is not None:
            continue
        has_steps = bool(steps_in(rows.head.design, move.column))
        if has_steps and not gradients[first].any():
            effects[first] = np.nan
            cautions.append(
                _(
                    "{column!r} only acts through steps, so it has no slope. For their effect,"
                    " make the comparison a column of the table.",
                    column=move.column,
                )
            )
        elif np.isnan(effects[first]).any():
            cautions.append(
                _(
                    "{column!r} has no marginal effect: {reason}.",
                    column=move.column,
                    reason=_why_none(rows, move),
                )
            )
        elif has_steps:
            cautions.append(
                _(
                    "The slope of {column!r} leaves out any step where a comparison changes.",
                    column=move.column,
                )
            )
    effects[_unidentified(qr, estimate, shifts)] = np.nan
    contrasts = np.einsum("noje,jr->onre", gradients / weight, basis.whitener, optimize=True)
    return Margins(names, effects.T, contrasts.reshape(outputs, len(names), -1), cautions)


def variance_of_level(absorbed: FixedEffects, group: Sample, means: np.ndarray) -> float:
    """That of a group's mean fixed effect at a dispersion of 1, for the noisiest factor."""
    variances = []
    for start, codes in zip(absorbed.starts, group.absorbed, strict=False):
        sums = np.bincount(codes, weighted(row_weights(group), means))
        information = absorbed.information[start : start + len(sums)]
        held = (sums > 0) & (information > 0)
        variances.append(np.sum((sums[held] / sums[held].sum()) ** 2 / information[held]))
    return float(max(variances))


def _why_none(rows: RowBlocks, move: Move) -> str:
    if move.column in rows.head.design.schema.numbers:
        return _("in some rows, a function of it has no finite slope")
    return _("it is text, or enters only through a comparison inside C()")


def _unidentified(qr: QRFactor, estimate: Estimate, shifts: np.ndarray) -> np.ndarray:
    """Which moves shift an aliased column away from the tie that it had in the training rows."""
    aliased = ~estimate.basis.kept[1:]
    relations = null_relations(qr, estimate.basis)[1:]
    broken = np.abs(shifts @ relations) > _TIE_HOLDS_WITHIN * (np.abs(shifts) @ np.abs(relations))
    return np.any(broken & (shifts[:, aliased] != 0), axis=1)


def _moments(block: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Column sums of absolute deviations within the block, and the counts behind them."""
    numbers = np.ma.masked_invalid(dense_numbers(block.columns))
    numbers = numbers - numbers.min(axis=0)  # so that a constant has no deviation, even by rounding
    return np.abs(numbers - numbers.mean(axis=0)).sum(axis=0).filled(0.0), numbers.count(axis=0)


class _Predictors(NamedTuple):
    """A block's design matrix, dense or sparse, and its offset."""

    matrix: Any
    offset: np.ndarray | float


def _changes(
    block: Sample, table: Table | None, move: Move, scales: np.ndarray
) -> Iterator[tuple[_Predictors, _Predictors, np.ndarray | float] | None]:
    """For each effect: the rows before and after, and the size of the move; None if it has none."""
    design = block.design

    def run(columns: Columns) -> _Predictors:
        offset = design.offset(columns)
        return _Predictors(design.matrix(columns), 0.0 if offset is None else offset)

    if move.levels is not None:
        assert table is not None
        own = Table(table.frame.iloc[block.rows])
        each = (run(with_level(design, block.columns, own, move, level)) for level in move.levels)
        baseline = next(each)
        yield from ((baseline, other, 1.0) for other in each)
    elif move.column in design.schema.numbers:
        columns = replace(block.columns, numbers=dense_numbers(block.columns))
        try:
            before, after, change = nudged(design, columns, move.column, scales)
            yield run(before), run(after), change
        except ShrinkwoodError:  # such as sqrt(x) at 0
            yield None
    else:
        yield None


def _sums(
    estimate: Estimate,
    absorbed: FixedEffects | None,
    table: Table | None,
    moves: Sequence[Move],
    scales: np.ndarray,
    block: Sample,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """By name: the effects, their gradients in the centred columns, and those columns' shifts."""
    family, centre, weights = estimate.family, estimate.basis.centre, row_weights(block)
    weights = np.ones(block.n) if weights is None else weights
    coefficients, equations = estimate.coefficients(), estimate.theta.shape[1]
    if family.per_class:
        coefficients = np.column_stack([np.zeros(len(coefficients)), coefficients])
    else:
        coefficients = coefficients[:, 0]
    outputs = coefficients[0].size
    count = sum(len(move.names) for move in moves)
    effects, shifts = np.full((count, outputs), np.nan), np.zeros((count, len(centre)))
    gradients = np.zeros((count, outputs, len(centre) + 1, equations))
    # As a coefficient moves, the fixed effects take back their part of its column.
    level: np.ndarray | float = 0.0
    taken_back = None
    if absorbed is not None and not family.is_least_squares:
        level, taken_back = absorbed.added(block), absorbed.explained(block)
    changes = (change for move in moves for change in _changes(block, table, move, scales))
    for k, found in enumerate(changes):
        if found is None:
            continue
        before, after, change = found
        # Columns that did not move cancel exactly, whatever their size.
        moved, shares = after.matrix - before.matrix, weights / change
        low = ((before.matrix @ coefficients[1:] + coefficients[0]).T + before.offset + level).T
        rise = ((moved @ coefficients[1:]).T + (after.offset - before.offset)).T
        high = low + rise
        if not family.is_least_squares:
            rise = family.mean(high) - family.mean(low)
        effects[k] = shares @ rise
        at_low, at_high = (
            family.mean_slopes(eta).reshape(block.n, -1) * shares[:, None] for eta in (low, high)
        )
        bent, direct = at_high - at_low, moved.T @ at_high
        constant = bent.sum(axis=0)
        by_column = direct + before.matrix.T @ bent - np.outer(centre, constant)
        if taken_back is not None:
            by_column -= taken_back.T @ bent
        gradients[k] = (
            np.vstack([constant, by_column]).reshape(-1, outputs, equations).swapaxes(0, 1)
        )
        shifts[k] = direct[:, -1]
    return effects, gradients, shifts, weights.sum()
