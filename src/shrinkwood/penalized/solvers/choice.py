"""Which solver follows the path of a lasso, an elastic net or a ridge regression in memory."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.families import Family
from shrinkwood.penalized.solvers.path import Penalty
from shrinkwood.penalized.solvers.screening import MOST_FACTORED

_FEW_COEFFICIENTS = 150
_QUICKLY_DECOMPOSED = 600
_SPARE_GRAM_CELLS = 8e6
_SIDE_RATIO = 1.5  # of rows to columns in a long table, and of columns to rows in a wide one


class SolverKind(Enum):
    GRAM = auto()
    NEWTON = auto()
    SPECTRUM = auto()
    ROTATED = auto()
    SCREENED = auto()


class Shape(NamedTuple):
    """Of a training set. A multinomial model has a linear predictor for each class."""

    n_rows: int
    n_columns: int
    n_cells: int
    is_sparse: bool
    n_predictors: int = 1

    @classmethod
    def of(cls, X: Any) -> "Shape":
        return cls(X.shape[0], X.shape[1], X.size, sparse.issparse(X))

    @property
    def is_quickly_decomposed(self) -> bool:
        """Whether a decomposition gives a path of ridge sooner than sweeps do."""
        return not self.is_sparse or min(self.n_rows, self.n_columns) <= _QUICKLY_DECOMPOSED


def choose_solver(
    family: Family,
    penalty: Penalty,
    shape: Shape,
    *,
    n_grams: int = 0,
    is_decomposed: bool = False,
    is_lopsided: bool = False,
) -> SolverKind:
    """The first line that applies, for n rows, p columns and k = predictors × (1 + p) coefficients.

    | Solver   | Loss, penalty    | When                        | Method (module)                  |
    |----------|------------------|-----------------------------|----------------------------------|
    | GRAM     | Gaussian ridge,  | p < n, quickly decomposed   | Eigenvectors of X'X (`spectrum`) |
    |          | one Gram matrix  |                             |                                  |
    | GRAM     | Other Gaussian   | p ≤ 150; or p < n, and the  | Active sets on X'X (`gaussian`); |
    |          |                  | Gram matrices fit in memory | for ridge, as above              |
    | SPECTRUM | Gaussian ridge   | Quickly or already          | Eigenvectors of X'X or XX'       |
    |          |                  | decomposed                  | (`spectrum`)                     |
    | NEWTON   | Not Gaussian     | k ≤ 150; or dense,          | Proximal Newton on all columns   |
    |          |                  | k ≤ 1,500 and 1.5 k ≤ n     | (`newton`)                       |
    | ROTATED  | Ridge            | Dense, not lopsided, over   | The same problem on n principal  |
    |          |                  | 1.5 n penalised columns     | components (`row_problem`)       |
    | SCREENED | Any              | Otherwise                   | Strong rules (`screening`)       |

    A penalty on groups makes the same choice, and takes its methods from the package `grouped`.
    `n_grams` is the number of Gram matrices that the caller would keep in place of the rows, or 0
    if it holds the rows already. A penalty `is_lopsided` if a few columns barely feel it. The
    working sets of a screened path change size along it, and so each is given its method there.
    """
    n, p = shape.n_rows, shape.n_columns
    if family.is_least_squares:
        if penalty.is_ridge and n_grams == 1:
            if p < n and shape.is_quickly_decomposed:
                return SolverKind.GRAM
        elif n_grams:
            room = max(shape.n_cells, _SPARE_GRAM_CELLS * shape.is_quickly_decomposed)
            if p <= _FEW_COEFFICIENTS or (p < n and n_grams * p * p <= room):
                return SolverKind.GRAM
        if penalty.is_ridge and (is_decomposed or shape.is_quickly_decomposed):
            return SolverKind.SPECTRUM
    else:
        most = 0 if shape.is_sparse else min(MOST_FACTORED, n / _SIDE_RATIO)
        if shape.n_predictors * (1 + p) <= max(_FEW_COEFFICIENTS, most):
            return SolverKind.NEWTON
    is_wide = not shape.is_sparse and np.count_nonzero(penalty.l2) > _SIDE_RATIO * n
    return (
        SolverKind.ROTATED
        if penalty.is_ridge and is_wide and not is_lopsided
        else SolverKind.SCREENED
    )
