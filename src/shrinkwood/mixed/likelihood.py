"""What the optimiser asks of a likelihood, and the gaussian one, profiled on cross-products."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from shrinkwood.mixed.cholesky import (
    Factorisation,
    RandomMatrix,
    Vectors,
    each_times,
    inner_products,
    summed_outer,
)
from shrinkwood.numerics.products import gram

_WELL_CONDITIONED = 0.01


class GivenVariances(NamedTuple):
    """Were Λ known: the `covariance` of β over σ², and how far u falls as each entry of β rises."""

    covariance: np.ndarray
    loadings: Vectors


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """A deviance at some Λ and β.

    Attributes:
        gradients: in each factor's Λ.
        beta_gradient: empty where β is profiled out.
        modes: the most likely u, as one vector.
        noise: the relative rounding error of the deviance's terms.
    """

    factorisation: Factorisation
    beta: np.ndarray
    sigma2: float
    deviance: float
    gradients: list[np.ndarray]
    beta_gradient: np.ndarray
    modes: Vectors
    given_variances: Callable[[], GivenVariances]
    noise: float

    @property
    def lambdas(self) -> list[np.ndarray]:
        return self.factorisation.lambdas


class MixedLikelihood(Protocol):
    """σ² is estimated on `residual_df` degrees of freedom, which are infinite if it is 1."""

    z: RandomMatrix
    residual_df: float

    def evaluate(
        self, lambdas: list[np.ndarray], beta_step: np.ndarray | None, near: Evaluation | None
    ) -> Evaluation:
        """With β a step away from that of `near`. Raises `LinAlgError` where it cannot tell."""


class ProfiledLikelihood:
    """The deviance at the best β and σ² for each Λ, from cross-products alone.

    With H = Λ'Z'WZΛ + I and V = W⁻¹ + ZΛΛ'Z', let RR' = (X, y)'V⁻¹(X, y), for a lower triangular R
    whose last entry is r. The deviance is log |H| + ν (1 + log(2π r² / ν)), with ν = n. REML adds
    log |X'V⁻¹X|, and has ν = n - p. Constants in the weights and in the unit of X are left out.
    """

    def __init__(
        self, z: RandomMatrix, columns: np.ndarray, weights: np.ndarray | None, n: float, reml: bool
    ) -> None:
        """`columns` (n, p + 1) holds X and then y."""
        rank = columns.shape[1] - 1
        self.z, self.residual_df = z, n - rank * reml
        self._products, self._sums = z.cross_products(weights), z.sums(weights, columns)
        self._gram = gram(columns, weights)
        self._powers = np.append(np.full(rank, float(reml)), self.residual_df)  # of each Rᵢᵢ²

    def evaluate(
        self, lambdas: list[np.ndarray], beta_step: np.ndarray | None, near: Evaluation | None
    ) -> Evaluation:
        factorisation, df = Factorisation(self.z, self._products, lambdas), self.residual_df
        right = each_times([factor.T for factor in lambdas], self._sums)
        solved = factorisation.solve(right)
        root = np.linalg.cholesky(self._gram - inner_products(right, solved))
        inverse = lapack.dtrtri(root, lower=True)[0]
        to_residual = inverse[-1] * root[-1, -1]  # (-β, 1)
        logs = 2 * self._powers @ np.log(root.diagonal())

        precision = (inverse.T * self._powers) @ inverse  # the derivative of `logs` in RR'
        gradients = factorisation.gradient()
        for gradient, outer in zip(gradients, self._outer_sums(lambdas, solved), strict=True):
            gradient -= 2 * np.einsum("cd,cadb->ab", precision, outer)
        given = GivenVariances(gram(inverse[:-1, :-1]), [s[:-1] for s in solved])
        return Evaluation(
            factorisation=factorisation,
            beta=-to_residual[:-1],
            sigma2=root[-1, -1] ** 2 / df,
            deviance=factorisation.log_determinant + logs + df * (1 + np.log(2 * np.pi / df)),
            gradients=gradients,
            beta_gradient=np.empty(0),
            modes=[np.tensordot(to_residual, s, 1)[None] for s in solved],
            given_variances=lambda: given,
            noise=np.finfo(float).eps * np.max(self._gram.diagonal() / root.diagonal() ** 2),
        )

    def _outer_sums(self, lambdas: list[np.ndarray], solved: Vectors) -> list[np.ndarray]:
        """For each factor, Σ as' over its levels, as (c, q, c, q): the gradient of RR' is made of
        them. Here s is `solved`, and a = Z'V⁻¹(X, y), which is Λ⁻ᵀs unless Λ is singular."""
        spectra = [np.linalg.svd(factor, compute_uv=False) for factor in lambdas]
        if all(values[-1] > _WELL_CONDITIONED * values[0] for values in spectra):
            return [
                np.einsum("ea,cedb->cadb", np.linalg.inv(factor), summed_outer(s, s))
                for factor, s in zip(lambdas, solved, strict=True)
            ]
        fitted = self.z.symmetric_times(self._products, each_times(lambdas, solved))
        parts = zip(self._sums, fitted, solved, strict=True)
        return [summed_outer(sums - part, s) for sums, part, s in parts]
