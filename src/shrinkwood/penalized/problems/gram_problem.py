"""Gaussian training sets that are known by their moments alone."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shrinkwood.numerics.moments import Moments, std_of
from shrinkwood.penalized.grouped.penalty import GroupPenalty
from shrinkwood.penalized.grouped.quadratic import GroupedQuadratic
from shrinkwood.penalized.solvers.gaussian import gram_path
from shrinkwood.penalized.solvers.path import Path, Penalty, probes, unit_of
from shrinkwood.penalized.solvers.spectrum import Primal

_TOLERANCE = 1e-13
_SWEEPS_SLACK = 1e3  # they pay for each digit, which an active set does not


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
        if isinstance(penalty, GroupPenalty):
            quadratic = GroupedQuadratic(gram, penalty.blocks.on_scaled(unit))
            slopes = quadratic.follow(coef, gram @ coef - target, lams, _SWEEPS_SLACK * tolerance)
        else:
            slopes = gram_path(gram, target, coef, l1, l2, lams, tolerance)
        return Path.through(self.centre, slopes / unit)

    def refit(self, columns: np.ndarray, start: Path | None = None) -> Path:
        l1 = np.full(len(self.std), np.inf)
        l1[columns] = 0
        fit = self.solve(Penalty(l1, np.zeros_like(l1)), np.zeros(1), start)
        return fit if np.count_nonzero(self.std[columns]) + self.intercept <= self.n else fit[:0]

    def gradient_at(self, solution: Path) -> np.ndarray:
        unit = unit_of(self.std)
        coef = solution.slopes[-1, 0] * unit[solution.columns]
        return (coef @ self.products[solution.columns, :-1] - self.products[-1:, :-1]) * unit
