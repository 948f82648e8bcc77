"""The triangular factor of the rows: all that least squares needs to know of them.

Blocks are factored alone and then together (Demmel, Grigori, Hoemmen and Langou 2012). Where the
columns are well conditioned, the Cholesky factor of the summed cross-products is the same
triangle at a fraction of the cost.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import lapack

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.linear.rows import Rows, dense, row_weights, totals
from shrinkwood.runtime.records import saved

Weigh: TypeAlias = Callable[[Sample], np.ndarray | None]

# Cross-products lose as many digits as the largest variance inflation has.
_MOST_INFLATION = 1e4
_FEW_ROWS = 500
_SMALL_CELLS = 8000
_SINGLE_ROUNDING, _DOUBLE_ROUNDING = 6e-8, 4e-15  # a spreadsheet keeps 15 digits
_LARGEST = 1e140


@saved
class QRFactor(NamedTuple):
    """R such that R'R = A'WA, where A has the columns (1, X, y - offset) minus `centre`.

    `centre` is 0 for the constant and near the mean of the others. Row 0 of `upper` holds what
    is left of the means, so the other rows factor the exactly centred columns. With fewer rows
    than columns, `upper` is a trapezoid. `rounding` is the relative error of each column's values.
    """

    centre: np.ndarray
    upper: np.ndarray
    rounding: np.ndarray

    @property
    def total_weight(self) -> float:
        return float(self.upper[0, 0] ** 2)

    def spreads(self) -> np.ndarray:
        """The length of each centred column."""
        return np.sqrt(np.einsum("ij,ij->j", self.upper[1:], self.upper[1:]))

    def about(self, centre: np.ndarray | float) -> np.ndarray:
        """`upper` for the same rows and another centre."""
        upper = self.upper.copy()
        upper[0] += upper[0, 0] * (self.centre - centre)
        return upper

    def check(self) -> None:
        if (
            self.upper.ndim != 2
            or not self.upper.shape[1:] == self.centre.shape == self.rounding.shape
        ):
            raise ValueError("the triangular factor does not match its columns")


def upper_of(matrix: np.ndarray) -> np.ndarray:
    """R of the QR decomposition."""
    size = min(matrix.shape)
    if not size:
        return matrix[:0]
    if matrix.size < _SMALL_CELLS:
        packed = lapack.dgeqrf(matrix)[0]
    else:  # the recursive routine runs on matrix products even where there are few columns
        packed = lapack.dgeqrt(min(size, 16 if size < 256 else 64), matrix)[0]
    return np.triu(packed[:size])


def factorise(rows: Rows, weigh: Weigh = row_weights) -> QRFactor:
    first = np.column_stack([dense(rows.head), _response(rows.head)])
    centre, upper = np.append(0.0, _mean(first, weigh(rows.head))), None
    if rows.n > max(_FEW_ROWS, len(centre)):
        upper = _safe_cholesky(*totals(rows, _cross_products, weigh, centre))
    if upper is None:
        upper = _stacked(rows.map(_block_upper, weigh, centre))
    if weigh is row_weights:
        _refuse_extremes(upper, rows.head.design)
    rounding = _rounding(first[:_FEW_ROWS])
    if rows.head.design.formula.expressions:
        rounding[:-1] = np.minimum(rounding[:-1], _source_rounding(rows.head))
    return QRFactor(centre, upper, np.append(0.0, rounding))


def merge(parts: list[QRFactor]) -> QRFactor:
    """The triangle of the rows of all `parts`."""
    upper = _stacked([part.about(parts[0].centre) for part in parts])
    return QRFactor(parts[0].centre, upper, np.max([part.rounding for part in parts], axis=0))


def _stacked(uppers: list[np.ndarray]) -> np.ndarray:
    return uppers[0] if len(uppers) == 1 else upper_of(np.concatenate(uppers))


def _rounding(values: np.ndarray) -> np.ndarray:
    """Stata and many sensors store single precision, where a total is not quite a sum.

    Such a column has fractions, and fills the bits of a single and no more.
    """
    bits = np.bitwise_or.reduce(values.view(np.uint64), axis=0)
    is_single = (bits % 2**29 == 0) & (bits % 2**32 != 0)
    if is_single.any():
        is_single &= (values % 0.125 != 0).any(axis=0)
    return np.where(is_single, _SINGLE_ROUNDING, _DOUBLE_ROUNDING)


def _source_rounding(block: Sample) -> np.ndarray:
    """By column, the worst among those that it is computed from: an exact power that happens to
    fill the bits of a single was not rounded."""
    design = block.design
    rounding = _rounding(np.asarray(block.columns.numbers[:_FEW_ROWS]))
    by_name = dict(zip(design.schema.numbers, rounding, strict=True))
    by_term = [
        max(by_name.get(name, _DOUBLE_ROUNDING) for name in names)
        for names in design.term_sources()
    ]
    return np.array(by_term)[design.term_of]


def _refuse_extremes(upper: np.ndarray, design: Design) -> None:
    sizes = np.abs(upper[:, 1:]).max(axis=0)
    for column in np.flatnonzero((sizes > _LARGEST) | ((sizes > 0) & (sizes < 1 / _LARGEST))):
        name = [*design.names, design.response_name][column]
        raise ShrinkwoodError(
            f"{name!r} is of the order of {sizes[column]:.0e}, where its square cannot be"
            " computed. Rescale it."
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


def _safe_cholesky(products: np.ndarray) -> np.ndarray | None:
    upper, failed = lapack.dpotrf(products)
    if failed or not np.isfinite(upper).all():
        return None
    inverse = lapack.dtrtri(upper)[0]
    inflation = np.einsum("ij,ij->i", inverse, inverse) * products.diagonal()
    return upper if inflation.max() < _MOST_INFLATION else None
