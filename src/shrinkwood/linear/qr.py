"""The passes over the rows that give their QR factor."""

from collections.abc import Callable
from operator import attrgetter
from typing import TypeAlias

import numpy as np

from shrinkwood.design.blocks import RowBlocks, totals
from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.linear.rows import dense
from shrinkwood.numerics.qr import (
    DOUBLE_ROUNDING,
    QRFactor,
    rounding_of,
    safe_cholesky,
    stacked,
    upper_of,
)

Weigh: TypeAlias = Callable[[Sample], np.ndarray | None]

_FEW_ROWS = 500
_LARGEST = 1e140


def factorise(rows: RowBlocks, weigh: Weigh | None = None) -> QRFactor:
    """Under the rows' own weights, unless `weigh` gives others."""
    is_plain, weigh = weigh is None, weigh or attrgetter("row_weights")
    first = np.column_stack([dense(rows.head), _response(rows.head)])
    centre, upper = np.append(0.0, _mean(first, weigh(rows.head))), None
    if rows.n > max(_FEW_ROWS, len(centre)):
        upper = safe_cholesky(*totals(rows, _cross_products, weigh, centre))
    if upper is None:
        upper = rows.reduce(stacked, _block_upper, weigh, centre)
    if is_plain:
        refuse_extremes(upper, rows.head.design)
    rounding = rounding_of(first[:_FEW_ROWS])
    rounding[:-1] = column_rounding(rows.head, rounding[:-1])
    return QRFactor(centre, upper, np.append(0.0, rounding))


def column_rounding(block: Sample, seen: np.ndarray) -> np.ndarray:
    """That `seen` in each column, up to the worst among those that it is computed from: an exact
    power that happens to fill the bits of a single was not rounded."""
    design = block.design
    if not (design.formula.expressions and len(seen)):
        return seen
    rounding = rounding_of(np.asarray(block.columns.numbers[:_FEW_ROWS]))
    by_name = dict(zip(design.schema.numbers, rounding, strict=True))
    by_term = [
        max(by_name.get(name, DOUBLE_ROUNDING) for name in names) for names in design.term_sources()
    ]
    return np.minimum(seen, np.array(by_term)[design.term_of])


def refuse_extremes(upper: np.ndarray, design: Design) -> None:
    sizes = np.abs(upper[:, 1:]).max(axis=0)
    for column in np.flatnonzero((sizes > _LARGEST) | ((sizes > 0) & (sizes < 1 / _LARGEST))):
        instruments = design.instruments.names if design.instruments else []
        name = [*design.names, *instruments, design.response_name][column]
        raise ShrinkwoodError(
            "{name!r} is of the order of {size:.0e}, where its square cannot be computed."
            " Rescale it.",
            name=name,
            size=sizes[column],
        )


def _response(block: Sample) -> np.ndarray:
    return block.y if block.offset is None else block.y - block.offset


def _mean(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if weights is None or not weights.any():
        weights = np.ones(len(values))
    return weights / weights.sum() @ values


def _shifted(weigh: Weigh, centre: np.ndarray, block: Sample) -> np.ndarray:
    matrix = dense(block)
    by_column = matrix.strides[0] <= matrix.strides[1]
    shifted = np.empty((block.n, len(centre)), order="F" if by_column else "C")
    shifted[:, 0] = 1.0
    np.subtract(matrix, centre[1:-1], out=shifted[:, 1:-1])
    np.subtract(_response(block), centre[-1], out=shifted[:, -1])
    if (weights := weigh(block)) is not None:
        shifted *= np.sqrt(weights)[:, None]
    return shifted


def _cross_products(weigh: Weigh, centre: np.ndarray, block: Sample) -> tuple[np.ndarray]:
    shifted = _shifted(weigh, centre, block)
    with np.errstate(all="ignore"):  # QR takes over from an overflow
        return (shifted.T @ shifted,)


def _block_upper(weigh: Weigh, centre: np.ndarray, block: Sample) -> np.ndarray:
    return upper_of(_shifted(weigh, centre, block))
