"""The triangular factor of the rows: all that least squares needs to know of them.

Blocks are factored alone and then together (Demmel, Grigori, Hoemmen and Langou 2012). Where the
columns are well conditioned, the Cholesky factor of the summed cross-products is the same
triangle at a fraction of the cost.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import lapack

from shrinkwood.design.sample import Sample
from shrinkwood.linear.rows import Rows, dense, row_weights

Weigh: TypeAlias = Callable[[Sample], np.ndarray | None]

# Cross-products lose as many digits as the largest variance inflation has.
_MOST_INFLATION = 1e4
_FEW_ROWS = 500


class Triangle(NamedTuple):
    """R such that R'R = A'WA, where A has the columns (1, X, y - offset) minus `centre`.

    `centre` is 0 for the constant and near the mean of the others. Row 0 of `upper` holds what
    is left of the means, so the other rows factor the exactly centred columns. With fewer rows
    than columns, `upper` is a trapezoid.
    """

    centre: np.ndarray
    upper: np.ndarray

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
        if self.upper.ndim != 2 or self.upper.shape[1:] != self.centre.shape:
            raise ValueError("the triangular factor does not match its columns")


def upper_of(matrix: np.ndarray) -> np.ndarray:
    """R of the QR decomposition."""
    size = min(matrix.shape)
    if not size:
        return matrix[:0]
    # The recursive routine runs on matrix products even where there are few columns.
    return np.triu(lapack.dgeqrt(min(size, 16 if size < 256 else 64), matrix)[0][:size])


def factorise(rows: Rows, weigh: Weigh = row_weights) -> Triangle:
    centre = _centre(rows.head, weigh(rows.head))
    if rows.n > max(_FEW_ROWS, len(centre)):
        upper = _safe_cholesky(sum(rows.map(_cross_products, weigh, centre)))
        if upper is not None:
            return Triangle(centre, upper)
    return merge(rows.map(_block_triangle, weigh, centre))


def merge(parts: list[Triangle]) -> Triangle:
    """The triangle of the rows of all `parts`."""
    if len(parts) == 1:
        return parts[0]
    centre = parts[0].centre
    return Triangle(centre, upper_of(np.concatenate([part.about(centre) for part in parts])))


def _response(block: Sample) -> np.ndarray:
    return block.y if block.offset is None else block.y - block.offset


def _centre(block: Sample, weights: np.ndarray | None) -> np.ndarray:
    if weights is None or not weights.any():
        weights = np.ones(block.n)
    shares = weights / weights.sum()
    return np.concatenate([[0.0], shares @ dense(block), [shares @ _response(block)]])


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


def _cross_products(weigh: Weigh, centre: np.ndarray, block: Sample) -> np.ndarray:
    shifted = _shifted(weigh, centre, block)
    return shifted.T @ shifted


def _block_triangle(weigh: Weigh, centre: np.ndarray, block: Sample) -> Triangle:
    return Triangle(centre, upper_of(_shifted(weigh, centre, block)))


def _safe_cholesky(products: np.ndarray) -> np.ndarray | None:
    upper, failed = lapack.dpotrf(products)
    if failed:
        return None
    inverse = lapack.dtrtri(upper)[0]
    inflation = np.einsum("ij,ij->i", inverse, inverse) * products.diagonal()
    return upper if inflation.max() < _MOST_INFLATION else None
