"""Columns on a common scale, for the methods that measure distances between rows.

Numbers are centred and scaled. Words are left as they are, and so are indicators, unless
`with_levels_weighed` follows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.numerics.distances import as_dense
from shrinkwood.numerics.moments import ColumnMoments, column_moments, degrees_of_freedom, std_of
from shrinkwood.runtime.records import saved

NUMBER, LEVEL, FLAG, WORD = range(4)
"""Kinds of column: a FLAG marks the missing values of another."""


@saved("Scaling")
@dataclass(frozen=True, eq=False)
class Scaling:
    """A scaled value is (value - centre) / unit. A constant column has unit 0, and scales to 0."""

    centre: Annotated[np.ndarray, "columns"]
    unit: Annotated[np.ndarray, "columns"]
    is_sparse: bool

    @cached_property
    def multiplier(self) -> np.ndarray:
        return np.divide(1, self.unit, out=np.zeros(len(self.unit)), where=self.unit > 0)

    def apply(self, matrix: Any, *, overwrite: bool = False) -> Any:
        """CSR if the training matrix was sparse. Else dense: a C-order copy, unless `overwrite`."""
        if not self.is_sparse:
            dense = as_dense(matrix)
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


def scaling_from(
    moments: ColumnMoments, design: Design, *, standardize: bool, ddof: int, is_sparse: bool = False
) -> Scaling:
    """Variances divide by the total weight less `ddof`."""
    if not design.names:
        raise ShrinkwoodError("The formula has no predictor. Name at least one column after ~.")
    check_squares(moments.squares, design)
    std = std_of(moments.squares / degrees_of_freedom(moments.weight, ddof), moments.mean)
    varies = std > 0
    is_number = column_kinds(design) == NUMBER
    unit = np.where(is_number & standardize, std, 1.0) * varies
    # A column whose mean exceeds its standard deviation is mostly nonzero: centring fills little.
    is_centred = is_number & (np.abs(moments.mean) > std) if is_sparse else is_number
    return Scaling(np.where(is_centred | ~varies, moments.mean, 0.0), unit, is_sparse)


def with_levels_weighed(scaling: Scaling, moments: ColumnMoments, design: Design) -> Scaling:
    """Each indicator over the root of its level's share, as in the factor analysis of mixed data.

    No factor can then give an axis more variance than a standardised number does. Factors alone
    are also averaged, which makes it multiple correspondence analysis.
    """
    if not design.schema.levels:
        return scaling
    is_level = (column_kinds(design) == LEVEL) & (scaling.unit > 0)
    squared = moments.mean[is_level] * moments.weight / degrees_of_freedom(moments.weight, 1)
    unit = scaling.unit.copy()
    unit[is_level] = np.sqrt(squared * max(count_lone_factors(design, unit), 1))
    return replace(scaling, unit=unit)


def count_lone_factors(design: Design, unit: np.ndarray) -> int:
    """How many factors vary, if nothing else does; otherwise 0."""
    varies = unit > 0
    if (column_kinds(design)[varies] != LEVEL).any():
        return 0
    return len(np.unique(design.term_of[varies]))


def check_squares(sizes: np.ndarray, design: Design) -> None:
    """Name the first column whose sum of squares, or a size made from it, has overflowed."""
    if not np.isfinite(sizes).all():
        name = design.names[np.isfinite(sizes).argmin()]
        raise ShrinkwoodError(
            "The values of {name!r} are too large to square. Rescale them.", name=name
        )


def sample_moments(sample: Sample) -> ColumnMoments:
    return sample.cached("column moments", lambda: column_moments(sample.matrix(), sample.weights))


def learn_scaling(sample: Sample, *, standardize: bool = True, ddof: int = 0) -> Scaling:
    moments, is_sparse = sample_moments(sample), sparse.issparse(sample.matrix())
    return scaling_from(
        moments, sample.design, standardize=standardize, ddof=ddof, is_sparse=is_sparse
    )
