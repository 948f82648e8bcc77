"""What a fit tells of itself so that its predictions can be averaged, with their errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwood.design.columns import Columns
from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.families import Family
from shrinkwood.inference.covariance import Covariance


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearPredictor:
    """What margins need of a fit whose mean is `family.mean` of its columns times coefficients.

    Attributes:
        coefficients: the intercept and each column, by equation.
        centre, whitener: `(1, columns - centre) @ whitener` multiplies the parameters of
            `covariance`, which run over equations first. None stands for the identity.
        classes: of a family with a mean for each, in the order of the equations; else None.
    """

    design: Design
    family: Family
    coefficients: np.ndarray
    centre: np.ndarray
    whitener: np.ndarray | None = None
    covariance: Covariance
    classes: np.ndarray | None = None
    n_jobs: int | None = 1

    def matrix(self, columns: Columns) -> Any:
        """The columns that the coefficients multiply, dense or sparse."""
        return self.design.matrix(columns)

    def eta(self, matrix: Any, offset: np.ndarray | float) -> np.ndarray:
        """Without the intercept: by row, and by class if each has a mean."""
        return ((matrix @ self._by_output[1:]).T + offset).T

    @property
    def intercept(self) -> np.ndarray:
        return self._by_output[0]

    @property
    def _by_output(self) -> np.ndarray:
        if not self.family.per_class:
            return self.coefficients[:, 0]
        return np.column_stack([np.zeros(len(self.coefficients)), self.coefficients])

    def counted(self, rows: Sample) -> Sample:
        """Without the rows that the fit set aside."""
        return rows

    def absorbed(self, rows: Sample) -> tuple[np.ndarray | float, np.ndarray | None]:
        """What effects that are not parameters add to each row, and the part of each column that
        they take back as its coefficient moves."""
        return 0.0, None

    def level_error(self, group: Sample | None) -> float:
        """The standard error of the mean of those effects, in a group or over all rows."""
        return 0.0

    def unidentified(self, shifts: np.ndarray) -> np.ndarray:
        """Which rows of `shifts`, each a change in all the columns, have no estimable effect."""
        return np.zeros(len(shifts), bool)
