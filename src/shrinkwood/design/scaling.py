"""Columns on a common scale, for the methods that measure distances between rows.

Numbers are centred and scaled. Indicators and words are left as they are.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.records import saved
from shrinkwood.runtime.threads import row_blocks

NUMBER, LEVEL, FLAG, WORD = range(4)
"""Kinds of column: a FLAG marks the missing values of another."""

_BLOCK_CELLS = 65_536
_ROUND_OFF = 1e-14


class Spread(NamedTuple):
    """The rows' total weight, and each column's mean and sum of squares about it."""

    total: float
    mean: np.ndarray
    squares: np.ndarray


@saved
@dataclass(frozen=True, eq=False)
class Scaling:
    """A scaled value is (value - centre) / unit. A constant column has unit 0, and scales to 0."""

    centre: np.ndarray
    unit: np.ndarray
    is_sparse: bool

    @cached_property
    def multiplier(self) -> np.ndarray:
        return np.divide(1, self.unit, out=np.zeros(len(self.unit)), where=self.unit > 0)

    def apply(self, matrix: Any, *, overwrite: bool = False) -> Any:
        """CSR if the training matrix was sparse. Else dense: a C-order copy, unless `overwrite`."""
        if not self.is_sparse:
            dense = matrix.toarray() if sparse.issparse(matrix) else matrix
            scaled = dense if overwrite else np.empty(dense.shape)
            np.subtract(dense, self.centre, out=scaled)
            scaled *= self.multiplier
            return scaled
        scaled = sparse.csr_array(matrix)
        if self.centre.any():
            ones = sparse.csr_array(np.ones((scaled.shape[0], 1)))
            scaled = scaled - ones @ sparse.csr_array(self.centre[None])
        values = scaled.data * self.multiplier[scaled.indices]
        index = (part.astype(np.int32) for part in (scaled.indices, scaled.indptr))
        scaled = sparse.csr_array((values, *index), scaled.shape)
        scaled.eliminate_zeros()
        scaled.sort_indices()
        return scaled

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        values = self.centre + scaled * self.unit
        return np.where(np.abs(values) < 1e-14 * np.abs(self.centre), 0.0, values)  # round-off

    def check(self) -> None:
        if self.centre.ndim != 1 or self.centre.shape != self.unit.shape:
            raise ShrinkwoodError("The columns' centres and units do not match.")


def column_kinds(design: Design) -> np.ndarray:
    """NUMBER, LEVEL, FLAG or WORD, for each column of the design matrix."""
    if design.is_plain:
        return np.full(len(design.names), NUMBER)

    def kind(term: tuple[str, ...]) -> int:
        if term[0] in design.vocabularies:
            return WORD
        return LEVEL if all(variable in design.schema.levels for variable in term) else NUMBER

    kinds = [*map(kind, design.formula.terms), *[FLAG] * len(design.indicators)]
    return np.array(kinds, np.intp)[design.term_of]


def with_every_level(sample: Sample) -> Sample:
    """These rows with one indicator per level, so that no level is set apart as a baseline."""
    design = sample.design
    if design.one_hot or not (design.schema.levels or design.schema.texts):
        return sample

    def recoded() -> Sample:
        coded = replace(design, one_hot=True)
        if design.schema.texts:
            coded = coded.learned(sample.columns, sample.counts)
        return sample.with_design(coded.laid_out())

    return sample.cached("every level", recoded)


def cache_blocks(matrix: Any, least: int = 256) -> list[slice]:
    """Blocks of rows that fit in the processor's cache."""
    n, p = matrix.shape
    return row_blocks(n, max(least, _BLOCK_CELLS // max(1, p) if _is_dense(matrix) else 16_384))


def typical_row(matrix: np.ndarray) -> np.ndarray:
    """Values of the table near its means. Sums about them lose nothing to a large offset."""
    some = np.sort(matrix[:: 1 + len(matrix) // 8], axis=0)
    return some[len(some) // 2]


def column_spread(matrix: Any, weights: np.ndarray | None) -> Spread:
    n, p = matrix.shape
    weights = np.ones(n) if weights is None else weights
    total = float(weights.sum())
    if not _is_dense(matrix):
        entry = np.repeat(weights, np.diff(matrix.indptr))
        shift = np.bincount(matrix.indices, entry * matrix.data, p) / total
        deviations = matrix.data - shift[matrix.indices]
        is_full = np.bincount(matrix.indices, minlength=p) == n
        zeros = np.where(is_full, 0, total - np.bincount(matrix.indices, entry, p))
        sums = np.bincount(matrix.indices, entry * deviations, p) - zeros * shift
        squares = np.bincount(matrix.indices, entry * deviations**2, p) + zeros * shift**2
    else:
        shift, sums, squares = typical_row(matrix), np.zeros(p), np.zeros(p)
        for rows in cache_blocks(matrix):
            deviations = matrix[rows] - shift
            sums += weights[rows] @ deviations
            squares += weights[rows] @ np.square(deviations, out=deviations)
    return Spread(total, shift + sums / total, np.maximum(squares - sums**2 / total, 0))


def scaling_from(
    spread: Spread, design: Design, *, standardize: bool, ddof: int, is_sparse: bool = False
) -> Scaling:
    """The scaling of columns with this spread; variances divide by the total weight less `ddof`."""
    if not design.names:
        raise ShrinkwoodError("The formula has no predictor. Name at least one column after ~.")
    if not np.isfinite(spread.squares).all():
        name = design.names[np.isfinite(spread.squares).argmin()]
        raise ShrinkwoodError(f"The values of {name!r} are too large to square. Rescale them.")
    deviation = np.sqrt(spread.squares / degrees_of_freedom(spread.total, ddof))
    varies = deviation > _ROUND_OFF * np.abs(spread.mean)
    is_number = column_kinds(design) == NUMBER
    unit = np.where(is_number & standardize, deviation, 1.0) * varies
    # A column whose mean exceeds its spread is mostly nonzero, so centring it costs no memory.
    is_centred = is_number & (np.abs(spread.mean) > deviation) if is_sparse else is_number
    return Scaling(np.where(is_centred | ~varies, spread.mean, 0.0), unit, is_sparse)


def degrees_of_freedom(total: float, ddof: int) -> float:
    """Weights that add up to less than a few rows are shares, with no freedom to take off."""
    return total - ddof if total >= ddof + 1 else total


def sample_spread(sample: Sample) -> Spread:
    return sample.cached("spread", lambda: column_spread(sample.matrix(), sample.weights))


def learn_scaling(sample: Sample, *, standardize: bool = True, ddof: int = 0) -> Scaling:
    spread, is_sparse = sample_spread(sample), not _is_dense(sample.matrix())
    return scaling_from(
        spread, sample.design, standardize=standardize, ddof=ddof, is_sparse=is_sparse
    )


def _is_dense(matrix: Any) -> bool:
    return isinstance(matrix, np.ndarray)
