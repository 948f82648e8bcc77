"""Average marginal effects: move one column of the table, and run the whole design again.

Standard errors come from the delta method.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.blocks import Blocks, RowBlocks, totals
from shrinkwood.design.columns import Columns
from shrinkwood.design.intake import as_table
from shrinkwood.design.new_levels import user_level
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import Table
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.language import _, deferred
from shrinkwood.linear.basis import null_relations
from shrinkwood.linear.estimate import Estimate
from shrinkwood.linear.fixed_effects.effects import FixedEffects
from shrinkwood.linear.intervals import row_dispersion
from shrinkwood.linear.moves import Move, moves_of, nudged, steps_in, with_level
from shrinkwood.linear.rows import row_weights
from shrinkwood.linear.scenarios import groups_of, held_at
from shrinkwood.numerics.distances import as_dense
from shrinkwood.numerics.products import weighted
from shrinkwood.numerics.qr import QRFactor

if TYPE_CHECKING:
    from shrinkwood.linear.model import Inferential

_TIE_HOLDS_WITHIN = 1e-5


class Margins(NamedTuple):
    """`effects` are by output and name; `contrasts` add an axis for the parameters."""

    names: list[str]
    effects: np.ndarray
    contrasts: np.ndarray
    cautions: list[str]


def margins_table(
    model: "Inferential",
    data: Any,
    level: float,
    variables: str | Sequence[str] | None,
    by: str | Sequence[str] | None,
    at: Mapping[str, Any] | None,
) -> pd.DataFrame:
    """What `marginal_effects` returns."""
    model._estimate()
    design, moves = model.design_, moves_of(model.design_, variables)
    by = [] if by is None else [by] if isinstance(by, str) else list(by)
    if at and (both := [name for name in by if name in at]):
        raise ShrinkwoodError("{both} cannot be in both by and at. Keep one.", both=listed(both))
    whole = _rows_to_average(model, data)
    deviations, counts = totals(Blocks(whole, model.n_jobs), _moments)
    scales = np.where(deviations > 0, deviations / np.maximum(counts, 1), 1.0)  # they set the steps
    tables, cautions = {}, []
    for values, rows in held_at(data, at, design) if at else [((), data)]:
        sample = _rows_to_average(model, rows) if at else whole
        table = as_table(rows) if design.schema.factors else None
        for group, part in groups_of(data, by, sample) if by else [((), sample)]:
            found = _margins(model, Blocks(part, model.n_jobs), table, moves, scales)
            noise = _noise_of_effects(model, part if by else None)
            tables[*values, *group] = _tested(model, found, level, noise)
            cautions += found.cautions
    for caution in dict.fromkeys(cautions):
        warnings.warn(caution, stacklevel=user_level())
    return pd.concat(tables, names=[*(at or ()), *by]) if at or by else tables[()]


def _rows_to_average(model: "Inferential", data: Any) -> Sample:
    sample = model.read_new(data, weights=model._weights_in(data))
    if not sample.n:
        raise ShrinkwoodError("Marginal effects need at least one complete row.")
    return sample


def _tested(model: "Inferential", found: Margins, level: float, noise: float) -> pd.DataFrame:
    index, outputs = pd.Index(found.names, name="variable"), np.zeros(1, int)
    if model.estimate_.family.per_class:
        index = pd.MultiIndex.from_product([model.classes_, index], names=["class", "variable"])
        outputs = np.argsort(model._class_order())
    contrasts = found.contrasts[outputs].reshape(len(index), model.estimate_.theta.size)
    return model._inference_table(found.effects[outputs].ravel(), contrasts, index, level, noise)


def _margins(
    model: "Inferential",
    rows: RowBlocks,
    table: Table | None,
    moves: list[Move],
    scales: np.ndarray,
) -> Margins:
    """`table` holds the rows as the user gave them, if the design has factors."""
    estimate, absorbed = model.estimate_, model._effects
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
        has_steps, caution = bool(steps_in(model.design_, move.column)), None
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
            cautions.append(_(caution, column=move.column, reason=_why_none(rows, move)))
    effects[_unidentified(model.qr_, estimate, shifts)] = np.nan
    contrasts = np.einsum("noje,jr->onre", gradients / weight, basis.whitener, optimize=True)
    return Margins(names, effects.T, contrasts.reshape(outputs, len(names), -1), cautions)


def _noise_of_effects(model: "Inferential", group: Sample | None) -> float:
    """Under a log link, an error in the fixed effects' mean level multiplies each result.

    In a group, it is that of the noisiest factor.
    """
    absorbed, family = model._effects, model.estimate_.family
    if absorbed is None or family.is_least_squares:
        return 0.0
    variances = [1 / absorbed.total_information]
    if group is not None:
        means = weighted(row_weights(group), family.mean(model._linear_predictor(group)))
        for start, codes in zip(absorbed.starts, group.absorbed, strict=False):
            sums = np.bincount(codes, means)
            information = absorbed.information[start : start + len(sums)]
            held = (sums > 0) & (information > 0)
            variances.append(np.sum((sums[held] / sums[held].sum()) ** 2 / information[held]))
    return float(np.sqrt(row_dispersion(model) * max(variances)))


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
    numbers = np.ma.masked_invalid(as_dense(block.columns.numbers))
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
        columns = replace(block.columns, numbers=as_dense(block.columns.numbers))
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
