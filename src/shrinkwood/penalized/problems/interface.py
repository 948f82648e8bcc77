"""What the search for a penalty asks of training rows and of held-out ones."""

from typing import Protocol

import numpy as np

from shrinkwood.penalized.solvers.path import Path, Penalty
from shrinkwood.penalized.solvers.spectrum import Spectrum


class TrainingSet(Protocol):
    """A training set as the solvers see it: a summary of its rows, or the rows themselves."""

    @property
    def is_approximate(self) -> bool:
        """Whether `exact` makes a difference to `solve`."""

    @property
    def n(self) -> float:
        """The number of rows, copies included."""

    @property
    def std(self) -> np.ndarray:
        """Each column's 1/n standard deviation, exactly 0 where it is constant."""

    @property
    def means(self) -> np.ndarray:
        """Each column's mean, or 0 in a model without an intercept."""

    def gram(self, columns: np.ndarray) -> np.ndarray:
        """Mean products of `columns`, less their `means` and over their `std`."""

    def signatures(self) -> np.ndarray:
        """Two random projections of each standardised column, equal only for equal columns."""

    @property
    def curvature(self) -> float:
        """The loss's curvature in the intercept, before any column enters."""

    def curvatures(self, path: Path) -> np.ndarray:
        """The same at each solution."""

    def solve(
        self, penalty: Penalty, lams: np.ndarray, start: Path | None, *, exact: bool = False
    ) -> Path:
        """Solutions at decreasing `lams`, up to the first that does not converge."""

    def refit(self, columns: np.ndarray, start: Path | None = None) -> Path:
        """The unpenalised fit on `columns`; an empty path where there is none."""

    def spectrum(self, penalty: Penalty) -> Spectrum | None:
        """The decomposition behind a ridge `penalty`, unless it is too large."""

    def gradient_at(self, solution: Path) -> np.ndarray:
        """The loss's gradient in the original coefficients: predictors × columns."""


class ValidationSet(Protocol):
    """The rows on which a fold's fits are scored."""

    @property
    def weight(self) -> float: ...

    def loss(self, path: Path) -> np.ndarray:
        """The mean loss of each solution."""
