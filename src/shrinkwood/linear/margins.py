"""Average marginal effects of the table's own columns, with errors by the delta method."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shrinkwood.core import families
from shrinkwood.design.columns import Columns
from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.linear.estimate import Estimate, linear_predictor, mean_slopes
from shrinkwood.linear.rows import Rows, row_weights, totals

_STEP = 1e-5  # near the cube root of the rounding error, the best step for a central difference
_JUMPS = ("<", "<=", ">", ">=", "==", "!=", "C")


def _numbers(design: Design) -> list[str]:
    """The numeric columns in which the prediction is smooth."""
    formula = design.formula
    used = {source for variable in formula.variables() for source in formula.sources_of(variable)}
    nodes = (node for expression in formula.expressions.values() for node in expression.walk())
    jumping = {source for node in nodes if node.operation in _JUMPS for source in node.columns()}
    return [name for name in design.schema.numbers if name in used - jumping]


def _factors(design: Design) -> dict[str, list[str]]:
    variables = design.formula.variables()
    return {name: levels for name, levels in design.schema.levels.items() if name in variables}


def _contrasts(
    block: Sample, spreads: np.ndarray
) -> Iterator[tuple[Columns, Columns, np.ndarray | float]]:
    """For each effect: the rows before and after a change, and the size of the change."""
    design, columns = block.design, block.columns
    numbers = _dense_numbers(columns)
    for name in _numbers(design):
        j = design.schema.numbers.index(name)
        values = numbers[:, j]
        # A step below the value itself keeps log(x) and 1/x defined.
        step = _STEP * np.where(values == 0, spreads[j], np.minimum(np.abs(values), spreads[j]))
        step = np.maximum(step, 4 * np.spacing(np.abs(values)))
        if not design.formula.expressions:
            step = np.maximum(step, _STEP * spreads[j])
        before, after = numbers.copy(order="K"), numbers.copy(order="K")
        before[:, j] -= step
        after[:, j] += step
        change = np.nan_to_num(after[:, j] - before[:, j], nan=np.inf)
        yield replace(columns, numbers=before), replace(columns, numbers=after), change
    for name, levels in _factors(design).items():
        baseline, *others = (
            replace(columns, codes=columns.codes | {name: np.full(block.n, level, np.int32)})
            for level in range(len(levels))
        )
        yield from ((baseline, other, 1.0) for other in others)


def _dense_numbers(columns: Columns) -> np.ndarray:
    numbers = columns.numbers
    return numbers if isinstance(numbers, np.ndarray) else numbers.toarray()


def _moments(block: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Column sums of absolute deviations within the block, and the counts behind them."""
    numbers = np.ma.masked_invalid(_dense_numbers(block.columns))
    return np.abs(numbers - numbers.mean(axis=0)).sum(axis=0).filled(0.0), numbers.count(axis=0)


def _summed_effects(
    estimate: Estimate, spreads: np.ndarray, block: Sample
) -> tuple[np.ndarray, np.ndarray, float]:
    family, weights = estimate.family, row_weights(block)
    weights = np.ones(block.n) if weights is None else weights

    def means(columns: Columns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        z = estimate.basis.of(block.design.matrix(columns, dense=True))
        eta = linear_predictor(family, z, estimate.theta, block.offset)
        return families.mean_of(family, eta).reshape(block.n, -1), z, mean_slopes(family, eta)

    effects, gradients = [], []
    for before, after, change in _contrasts(block, spreads):
        (low, *at_low), (high, *at_high) = means(before), means(after)
        shares = weights / change
        effects.append(shares @ (high - low))
        ends = [
            np.einsum("ij,iok->ojk", z, slopes * shares[:, None, None], optimize=True)
            for z, slopes in (at_low, at_high)
        ]
        gradients.append((ends[1] - ends[0]).reshape(len(ends[0]), -1))
    return np.array(effects), np.array(gradients), weights.sum()


def marginal_effects(estimate: Estimate, rows: Rows) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Names, then effects and their standard errors by name and output."""
    design = rows.head.design
    factors = _factors(design).items()
    names = _numbers(design) + [f"{f}[T.{level}]" for f, levels in factors for level in levels[1:]]
    if not names:
        nothing = np.empty((0, rows.head.n_classes if estimate.family == "multinomial" else 1))
        return names, nothing, nothing
    deviations, counts = totals(rows, _moments)
    spreads = np.where(deviations > 0, deviations / np.maximum(counts, 1), 1.0)
    effects, gradients, weight = totals(rows, _summed_effects, estimate, spreads)
    variances = np.sum(gradients @ estimate.covariance * gradients, axis=-1)
    return names, effects / weight, np.sqrt(np.maximum(variances, 0.0)) / weight
