"""The R of a QR decomposition: all that least squares needs to know of the rows.

Blocks are factored alone and then together (Demmel, Grigori, Hoemmen and Langou 2012). Where the
columns are well conditioned, the Cholesky factor of the summed cross-products is the same
R at a fraction of the cost.
"""

from typing import Annotated, NamedTuple

import numpy as np
from scipy.linalg import lapack

from shrinkwood.runtime.records import saved

# Cross-products lose as many digits as the largest variance inflation has.
_MOST_INFLATION = 1e4
_SMALL_CELLS = 8000
SINGLE_ROUNDING, DOUBLE_ROUNDING = 6e-8, 4e-15  # a spreadsheet keeps 15 digits


@saved("QRFactor")
class QRFactor(NamedTuple):
    """R such that R'R = A'WA, where A has the columns (1, X, y - offset) minus `centre`.

    `centre` is 0 for the constant and near the mean of the others. Row 0 of `upper` holds what
    is left of the means, so the other rows factor the exactly centred columns. With fewer rows
    than columns, `upper` is a trapezoid. `rounding` is the relative error of each column's values.
    """

    centre: Annotated[np.ndarray, "columns"]
    upper: Annotated[np.ndarray, "rows, columns"]
    rounding: Annotated[np.ndarray, "columns"]

    @property
    def total_weight(self) -> float:
        return float(self.upper[0, 0] ** 2)

    def centred_lengths(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->j", self.upper[1:], self.upper[1:]))

    def about(self, centre: np.ndarray | float) -> np.ndarray:
        """`upper` for the same rows and another centre."""
        upper = self.upper.copy()
        upper[0] += upper[0, 0] * (self.centre - centre)
        return upper

    def of_columns(self, columns: np.ndarray) -> "QRFactor":
        """The factor of these columns of X, in this order."""
        chosen = np.r_[0, columns + 1, -1]
        return QRFactor(self.centre[chosen], upper_of(self.upper[:, chosen]), self.rounding[chosen])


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


def merge(parts: list[QRFactor]) -> QRFactor:
    """The factor of the rows of all `parts`."""
    upper = stacked([part.about(parts[0].centre) for part in parts])
    return QRFactor(parts[0].centre, upper, np.max([part.rounding for part in parts], axis=0))


def stacked(uppers: list[np.ndarray]) -> np.ndarray:
    """R of all the rows, from that of each block."""
    return uppers[0] if len(uppers) == 1 else upper_of(np.concatenate(uppers))


def rounding_of(values: np.ndarray) -> np.ndarray:
    """The relative error of each column's values.

    Stata and many sensors store single precision, where a total is not quite a sum. Such a
    column has fractions, and fills the bits of a single and no more.
    """
    bits = np.bitwise_or.reduce(values.view(np.uint64), axis=0)
    is_single = (bits % 2**29 == 0) & (bits % 2**32 != 0)
    if is_single.any():
        is_single &= (values % 0.125 != 0).any(axis=0)
    return np.where(is_single, SINGLE_ROUNDING, DOUBLE_ROUNDING)


def safe_cholesky(products: np.ndarray) -> np.ndarray | None:
    """R from cross-products; None where they have lost too many digits."""
    upper, failed = lapack.dpotrf(products)
    if failed or not np.isfinite(upper).all():
        return None
    inverse = lapack.dtrtri(upper)[0]
    inflation = np.einsum("ij,ij->i", inverse, inverse) * products.diagonal()
    return upper if inflation.max() < _MOST_INFLATION else None
