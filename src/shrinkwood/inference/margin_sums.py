"""What a block of rows adds to a margin and to its gradient in the coefficients."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from shrinkwood.design.columns import Columns
from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import Table
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families import Family
from shrinkwood.inference.contrasts import ColumnChange, finite_difference, with_level
from shrinkwood.inference.linear_predictor import LinearPredictor
from shrinkwood.numerics.distances import as_dense

AtLevel: TypeAlias = tuple[ColumnChange, str]


def spread_sums(block: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By column: the sum of absolute deviations within the block, the count behind it, and that of
    the values other than 0 and 1."""
    numbers = np.ma.masked_invalid(as_dense(block.columns.numbers))
    others = ((numbers != 0) & (numbers != 1)).filled(False).sum(axis=0)
    numbers = numbers - numbers.min(axis=0)  # so that a constant has no deviation, even by rounding
    deviations = np.abs(numbers - numbers.mean(axis=0)).sum(axis=0).filled(0.0)
    return deviations, numbers.count(axis=0), others


class _DesignRows(NamedTuple):
    """A block's design matrix, dense or sparse, and its offset."""

    matrix: Any
    offset: np.ndarray | float


def _design_rows(predictor: LinearPredictor, design: Design, columns: Columns) -> _DesignRows:
    offset = design.offset(columns)
    return _DesignRows(predictor.matrix(columns), 0.0 if offset is None else offset)


def _weights(block: Sample) -> np.ndarray:
    """As given, so that those of different blocks add up."""
    return np.ones(block.n) if block.row_weights is None else block.row_weights


def _dense_columns(block: Sample) -> Columns:
    return replace(block.columns, numbers=as_dense(block.columns.numbers))


def _at_level(
    predictor: LinearPredictor, block: Sample, table: Table | None, level: AtLevel | None
) -> _DesignRows:
    """With a column at one level throughout, or as the rows are."""
    columns = _dense_columns(block)
    if level is not None:
        rows = None if table is None else Table(table.frame.iloc[block.rows])
        columns = with_level(block.design, columns, rows, *level)
    return _design_rows(predictor, block.design, columns)


def _changes(
    predictor: LinearPredictor,
    block: Sample,
    table: Table | None,
    change: ColumnChange,
    scales: np.ndarray,
) -> Iterator[tuple[_DesignRows, _DesignRows, np.ndarray | float] | None]:
    """For each effect: the rows before and after, and the size of the step; None if it has none."""
    design = block.design
    if change.levels is not None:
        by_level = (_at_level(predictor, block, table, (change, level)) for level in change.levels)
        baseline = next(by_level)
        yield from ((baseline, other, 1.0) for other in by_level)
    elif change.column in design.schema.numbers:
        try:
            *ends, step = finite_difference(design, _dense_columns(block), change.column, scales)
            before, after = (_design_rows(predictor, design, end) for end in ends)
            yield before, after, step
        except ShrinkwoodError:  # such as sqrt(x) at 0
            yield None
    else:
        yield None


def effect_sums(
    predictor: LinearPredictor,
    table: Table | None,
    changes: Sequence[ColumnChange],
    scales: np.ndarray,
    block: Sample,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """By name: the effects, their gradients in the centred columns, and those columns' shifts."""
    family, weights = predictor.family, _weights(block)
    count, outputs = sum(len(change.names) for change in changes), predictor.intercept.size
    effects, shifts = np.full((count, outputs), np.nan), np.zeros((count, len(predictor.centre)))
    gradients = np.zeros((count, outputs, *predictor.coefficients.shape))
    absorbed_eta, explained = (0.0, None) if family.is_least_squares else predictor.absorbed(block)
    all_ends = (
        ends for change in changes for ends in _changes(predictor, block, table, change, scales)
    )
    for k, ends in enumerate(all_ends):
        if ends is None:
            continue
        before, after, step = ends
        # Columns that did not move cancel exactly, whatever their size.
        moved, shares = after.matrix - before.matrix, weights / step
        low = predictor.eta(before.matrix, before.offset + absorbed_eta) + predictor.intercept
        difference = predictor.eta(moved, after.offset - before.offset)
        high = low + difference
        if not family.is_least_squares:
            difference = family.mean(high) - family.mean(low)
        effects[k] = shares @ difference
        at_low, at_high = (_mean_slopes(family, eta, shares) for eta in (low, high))
        direct = moved.T @ at_high
        gradients[k] = _gradient(predictor, before.matrix, explained, at_high - at_low, direct)
        shifts[k] = direct[:, -1]
    return effects, gradients, shifts, weights.sum()


def mean_sums(
    predictor: LinearPredictor, table: Table | None, levels: Sequence[AtLevel | None], block: Sample
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """By level: the means, their gradients in the centred columns, and the columns."""
    family, weights = predictor.family, _weights(block)
    absorbed_eta, explained = predictor.absorbed(block)
    means, gradients, columns = [], [], []
    for level in levels:
        matrix, offset = _at_level(predictor, block, table, level)
        eta = predictor.eta(matrix, offset + absorbed_eta) + predictor.intercept
        means.append(np.atleast_1d(weights @ family.mean(eta)))
        slopes = _mean_slopes(family, eta, weights)
        gradients.append(_gradient(predictor, matrix, explained, slopes))
        columns.append(matrix.T @ weights)
    return np.array(means), np.array(gradients), np.array(columns), weights.sum()


def column_sums(predictor: LinearPredictor, block: Sample) -> tuple[np.ndarray]:
    return (_at_level(predictor, block, None, None).matrix.T @ _weights(block),)


def _mean_slopes(family: Family, eta: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted derivatives of each row's means: a column for each output and equation."""
    return family.mean_jacobian(eta).reshape(len(eta), -1) * weights[:, None]


def _gradient(
    predictor: LinearPredictor,
    matrix: Any,
    explained: np.ndarray | None,
    slopes: np.ndarray,
    direct: np.ndarray | float = 0.0,
) -> np.ndarray:
    """The chain rule from `_mean_slopes`: by output, centred column and equation."""
    constant = slopes.sum(axis=0)
    by_column = direct + matrix.T @ slopes - np.outer(predictor.centre, constant)
    if explained is not None:
        by_column -= explained.T @ slopes
    n_columns, n_equations = predictor.coefficients.shape
    return np.vstack([constant, by_column]).reshape(n_columns, -1, n_equations).swapaxes(0, 1)
