"""Laplace's approximation to the likelihood of logit and Poisson models, with its gradient."""

from functools import cache, partial

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.families import Family
from shrinkwood.mixed.cholesky import (
    Factorisation,
    RandomMatrix,
    Vectors,
    each_times,
    inner_products,
)
from shrinkwood.mixed.likelihood import Evaluation, GivenVariances
from shrinkwood.numerics.products import gram, weighted

_MOST_STEPS = 200
_CONVERGED, _SAFE_STEP = 1e-9, 0.5  # in η
_NOISE = 1e-11


class LaplaceLikelihood:
    """The deviance Σ wᵢ d(yᵢ, ηᵢ) + |u|² + log |H|, at the u that minimises its first two terms.

    The link is canonical. W holds each row's information and r its score, both times its weight.
    Penalised iteratively reweighted least squares finds u, by u ← u + H⁻¹(Λ'Z'r - u).
    """

    residual_df = np.inf

    def __init__(
        self, z: RandomMatrix, x: np.ndarray, rows: Sample, family: Family, start: np.ndarray
    ) -> None:
        self.z, self._x, self._family, self._start = z, x, family, start
        self._y, self._weights = rows.y.astype(np.float64), rows.row_weights
        self._offset = 0.0 if rows.offset is None else rows.offset

    def _penalised(self, eta: np.ndarray, modes: Vectors) -> float:
        deviance = weighted(self._weights, self._family.deviance(self._y, eta)).sum()
        return float(deviance + sum(np.vdot(u, u) for u in modes))

    def _score_and_information(self, eta: np.ndarray) -> list[np.ndarray]:
        unweighted = self._family.score_and_information(self._y, eta)
        return [weighted(self._weights, values) for values in unweighted]

    def _find_modes(
        self, lambdas: list[np.ndarray], fixed: np.ndarray, modes: Vectors
    ) -> tuple[Vectors, np.ndarray, Factorisation]:
        z, transposes = self.z, [factor.T for factor in lambdas]
        eta = fixed + z.times(each_times(lambdas, modes))
        for _ in range(_MOST_STEPS):
            score, information = self._score_and_information(eta)
            factorisation = Factorisation(z, z.cross_products(information), lambdas)
            sums = each_times(transposes, z.sums(None, score[:, None]))
            step = factorisation.solve([s - u for s, u in zip(sums, modes, strict=True)])
            change, length = z.times(each_times(lambdas, step)), 1.0
            if not np.isfinite(size := np.abs(change).max()):
                break
            before = self._penalised(eta, modes) if size > _SAFE_STEP else np.inf
            while True:
                moved = [u + length * du for u, du in zip(modes, step, strict=True)]
                shifted = eta + length * change
                if length * size <= _SAFE_STEP or self._penalised(shifted, moved) < before:
                    break
                length /= 2
            modes, eta = moved, shifted
            if size < _CONVERGED:
                return modes, eta, factorisation
        raise np.linalg.LinAlgError

    def evaluate(
        self, lambdas: list[np.ndarray], beta_step: np.ndarray | None, near: Evaluation | None
    ) -> Evaluation:
        z, beta = self.z, self._start if near is None else near.beta
        beta = beta if beta_step is None else beta + beta_step
        start = near.modes if near else [np.zeros((1, len(g.z), g.n_levels)) for g in z.groupings]
        modes, eta, factorisation = self._find_modes(lambdas, self._x @ beta + self._offset, start)

        # log |H| also moves with η through W, and η with u: `adjoint` carries the latter.
        (score, information), mean = self._score_and_information(eta), self._family.mean(eta)
        # ∂W/∂η = W·V'(μ). A central difference gives V' exactly, since V is at most quadratic.
        dv_dmu = self._family.variance(mean + 0.5) - self._family.variance(mean - 0.5)
        leverages = information * z.quadratic_forms(factorisation.inverse, lambdas)
        through_weights = leverages * dv_dmu
        sums = z.sums(None, through_weights[:, None])
        adjoint = factorisation.solve(each_times([factor.T for factor in lambdas], sums))
        through_modes = information * z.times(each_times(lambdas, adjoint))
        eta_gradient = through_weights - 2 * score - through_modes
        gradients = factorisation.gradient()
        for grouping, gradient, u, s in zip(z.groupings, gradients, modes, adjoint, strict=True):
            gradient += grouping.sums(None, eta_gradient[:, None])[0] @ u[0].T
            gradient += grouping.sums(None, score[:, None])[0] @ s[0].T
        return Evaluation(
            factorisation=factorisation,
            beta=beta,
            sigma2=1.0,
            deviance=self._penalised(eta, modes) + factorisation.log_determinant,
            gradients=gradients,
            beta_gradient=eta_gradient @ self._x,
            modes=modes,
            given_variances=cache(partial(self._given_variances, factorisation, information)),
            noise=_NOISE,
        )

    def _given_variances(
        self, factorisation: Factorisation, information: np.ndarray
    ) -> GivenVariances:
        sums = self.z.sums(information, self._x)
        right = each_times([factor.T for factor in factorisation.lambdas], sums)
        loadings = factorisation.solve(right) if self._x.size else right
        precision = gram(self._x, information) - inner_products(right, loadings)
        return GivenVariances(np.linalg.inv(precision), loadings)
