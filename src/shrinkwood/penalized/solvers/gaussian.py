"""Gaussian fits from moments alone.

With the Gram matrix G = X'WX (p, p) and c = X'Wy (p,) of standardised columns, under weights that
sum to one, they minimise b'Gb/2 − c'b + lam·Σ (l1·|b| + l2·b²/2): by `spectrum` for ridge, and
otherwise by `active_set`.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shrinkwood.numerics.moments import Moments, std_of
from shrinkwood.penalized.solvers.active_set import CholeskyFactors
from shrinkwood.penalized.solvers.path import Path, Penalty, probes, unit_of
from shrinkwood.penalized.solvers.spectrum import Primal

_TOLERANCE = 1e-13


@dataclass(frozen=True)
class GramProblem:
    """A gaussian training set that is known by its moments."""

    moments: Moments
    intercept: bool = True
    _spectra: dict[Penalty, Primal] = field(default_factory=dict, init=False)
    curvature = 1.0
    is_approximate = False

    @property
    def n(self) -> float:
        return self.moments.n

    @cached_property
    def std(self) -> np.ndarray:
        variance = self.moments.cross.diagonal() / self.moments.weight
        return std_of(variance, self.moments.mean)[:-1]

    @cached_property
    def centre(self) -> np.ndarray:
        """Where the columns and the response are measured from."""
        return self.moments.mean * self.intercept

    @cached_property
    def products(self) -> np.ndarray:
        """Mean products of the standardised columns and the response."""
        mean, cross = self.moments.mean, self.moments.cross / self.moments.weight
        if not self.intercept:
            cross += np.outer(mean, mean)
        unit = np.concatenate([unit_of(self.std), [1.0]])
        cross /= unit
        cross /= unit[:, None]
        return cross

    @property
    def means(self) -> np.ndarray:
        return self.centre[:-1]

    def gram(self, columns: np.ndarray) -> np.ndarray:
        return self.products[np.ix_(columns, columns)]

    def signatures(self) -> np.ndarray:
        return self.products[:-1, :-1] @ probes(len(self.std))

    def curvatures(self, path: Path) -> np.ndarray:
        return np.ones(len(path))

    def spectrum(self, penalty: Penalty) -> Primal:
        if penalty not in self._spectra:
            parts = self.products, self.centre, self.std, penalty, self.intercept
            self._spectra[penalty] = Primal(*parts)
        return self._spectra[penalty]

    def solve(
        self, penalty: Penalty, lams: np.ndarray, start: Path | None, *, exact: bool = False
    ) -> Path:
        if penalty.is_ridge:
            return self.spectrum(penalty).path(lams)
        unit = unit_of(self.std)
        l1, l2 = penalty.weights(self.std, unit)
        coef = np.zeros(len(unit))
        if start is not None:
            coef[start.columns] = start.slopes[-1, 0] * unit[start.columns]
        gram, target = np.ascontiguousarray(self.products[:-1, :-1]), self.products[-1, :-1]
        tolerance = _TOLERANCE * np.sqrt(abs(self.products[-1, -1]))
        slopes = gram_path(gram, target, coef, l1, l2, lams, tolerance) / unit
        return Path.through(self.centre, slopes)

    def refit(self, columns: np.ndarray, start: Path | None = None) -> Path:
        l1 = np.full(len(self.std), np.inf)
        l1[columns] = 0
        fit = self.solve(Penalty(l1, np.zeros_like(l1)), np.zeros(1), start)
        return fit if np.count_nonzero(self.std[columns]) + self.intercept <= self.n else fit[:0]

    def abs_gradient_at(self, solution: Path) -> np.ndarray:
        unit = unit_of(self.std)
        coef = solution.slopes[-1, 0] * unit[solution.columns]
        return np.abs(coef @ self.products[solution.columns, :-1] - self.products[-1, :-1]) * unit


def gram_path(
    gram: np.ndarray,
    target: np.ndarray,
    start: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    lams: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Minimise b'·gram·b/2 − target'·b + lam·penalty: a row for each of `lams` that converges."""
    coef, factors = np.where(l1 < np.inf, start, 0.0), CholeskyFactors.empty(1, len(start))
    factors.renew(0, gram, coef, lams[0] * l2)
    return factors.follow(gram, target, coef, l1, l2, lams, tolerance)
