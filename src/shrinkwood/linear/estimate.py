"""A fitted linear predictor with its covariance, and what each row contributes to it.

Everything is in the coordinates of a `Basis`, where collinearity costs no precision. A
multinomial or ordinal model has one equation per class but the first; the others have one.
Parameters run over equations first, then over coordinates.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from shrinkwood.design.sample import Sample
from shrinkwood.families import Family
from shrinkwood.inference.few_clusters import FewClusters
from shrinkwood.inference.sandwich import sandwich
from shrinkwood.inference.several_ways import SeveralWays
from shrinkwood.inference.wald import (
    DegreesOfFreedom,
    Wald,
    standard_errors,
    wald_test,
)
from shrinkwood.linear.basis import Basis
from shrinkwood.numerics.products import weighted
from shrinkwood.runtime.records import saved

_FULL_LEVERAGE = 1 - 1e-9


@saved("Estimate")
@dataclass(frozen=True)
class Estimate:
    """`theta` has a row per coordinate and a column per equation.

    `bread` inverts the information at a `dispersion` of 1. Tests and intervals use Student's t
    on `df` degrees of freedom, or the normal distribution where that is None, unless
    `few_clusters` corrects them.
    """

    family: Family
    basis: Basis
    theta: np.ndarray
    bread: np.ndarray
    covariance: np.ndarray
    dispersion: float = 1.0
    df: float | None = None
    few_clusters: FewClusters | SeveralWays | None = None

    @property
    def weight_unit(self) -> float:
        """What deviances are divided by: relative weights act as a dispersion of their mean."""
        return 1.0 if self.family.estimates_dispersion else self.dispersion

    @property
    def ties(self) -> np.ndarray | None:
        """Where equations share parameters, `bread` and `covariance` span only these columns."""
        return self.family.ties(*self.theta.shape)

    def n_parameters(self, rank: Any) -> Any:
        """The free coefficients of a fit on the first `rank` coordinates."""
        equations = self.theta.shape[1]
        return rank + equations - 1 if self.family.is_ordered else rank * equations

    def used_rows(self, rank: Any) -> Any:
        """How many rows those coefficients cost. Separate equations each have all the rows."""
        return self.n_parameters(rank) if self.family.is_ordered else rank

    def residual_df(self, n: float, rank: Any) -> Any:
        equations = 1 if self.family.is_ordered else self.theta.shape[1]
        return n * equations - self.n_parameters(rank)

    def bread_root(self) -> np.ndarray:
        """A column per free parameter. Times its transpose, it is `bread`."""
        if (ties := self.ties) is None:
            return np.linalg.cholesky(self.bread)
        return ties @ np.linalg.cholesky(sandwich(np.linalg.pinv(ties), self.bread))

    def coefficients(self) -> np.ndarray:
        """The intercept and each column, by equation; 0 where aliased."""
        return self.basis.to_coefficients() @ self.theta

    def errors(self, contrasts: np.ndarray) -> np.ndarray:
        """The standard error of each row of `contrasts` times the parameters."""
        return standard_errors(contrasts, self.covariance)

    def covariance_of(self, contrasts: np.ndarray) -> np.ndarray:
        """The full covariance of the rows of `contrasts` times the parameters."""
        return sandwich(contrasts, self.covariance)

    def test_covariances(self, contrasts: np.ndarray) -> list[tuple[np.ndarray, Any]]:
        """Those that a joint test rests on, each with its `df`; the largest p-value counts."""
        few = self.few_clusters
        return (
            few.test_covariances(contrasts) if few else [(self.covariance_of(contrasts), self.df)]
        )

    def test_errors(self, contrasts: np.ndarray) -> tuple[np.ndarray, DegreesOfFreedom]:
        """The standard errors that tests and intervals rest on, and their degrees of freedom."""
        few = self.few_clusters
        return few.errors(contrasts) if few else (self.errors(contrasts), self.df)

    def wald(self, smaller: np.ndarray, larger: np.ndarray) -> Wald:
        """Wald's test of what one span of coordinates adds to another that it holds."""
        equations, ties = np.eye(self.theta.shape[1]), self.ties
        spans = [np.kron(span, equations) for span in (smaller, larger)]
        if ties is None:
            root = np.linalg.inv(self.bread_root())
        else:
            root = np.linalg.pinv(self.bread_root())
            spans = [ties @ linalg.orth(ties.T @ span, 1e-9) for span in spans]
        small, large = (np.linalg.qr(root @ span)[0] for span in spans)
        added = np.linalg.svd(large - small @ (small.T @ large), full_matrices=False)[0]
        count = large.shape[1] - small.shape[1]
        contrasts = added[:, :count].T @ root
        return self.joint_test(contrasts, contrasts @ self.theta.ravel())

    def joint_test(self, contrasts: np.ndarray, values: np.ndarray) -> Wald:
        """Wald's test that independent rows of `contrasts`, estimated at `values`, are all 0."""
        test = wald_test(values, self.covariance_of(contrasts), self.df)
        if self.few_clusters is None or np.isnan(test.chi2):
            return test
        f, df = self.few_clusters.joint_test(contrasts, values)
        return Wald(test.chi2, float(special.fdtrc(len(values), df, f)))

    def check(self) -> None:
        square = (self.theta.size, self.theta.size)
        if self.theta.shape[:-1] != (self.basis.rank,) or not (
            self.bread.shape == self.covariance.shape == square
        ):
            raise ValueError("the coefficients do not match their covariance")
        if few := self.few_clusters:
            few.check()


def linear_predictor(
    family: Family, coordinates: np.ndarray, theta: np.ndarray, offset: np.ndarray | None
) -> np.ndarray:
    """`eta` as the families take it: a vector, or a column per class of which the first is 0."""
    if family.per_class:
        eta = coordinates @ np.column_stack([np.zeros(len(theta)), theta])
        return eta if offset is None else eta + offset[:, None]
    eta = coordinates @ theta[:, 0]
    return eta if offset is None else eta + offset


class RowTerms(NamedTuple):
    """One copy of each row under a fit. `score` has a column per equation."""

    coordinates: np.ndarray
    eta: np.ndarray
    score: np.ndarray
    information: np.ndarray


def row_terms(estimate: Estimate, block: Sample) -> RowTerms:
    family, coordinates = estimate.family, estimate.basis.coordinates(block)
    eta = linear_predictor(family, coordinates, estimate.theta, block.offset)
    score, information = family.score_and_information(block.y, eta)
    score = score[:, 1:] if family.per_class else score[:, None]
    prior = block.prior_weights
    return RowTerms(coordinates, eta, weighted(prior, score), weighted(prior, information))


class Deletion(NamedTuple):
    """The one-step effect of leaving each row out (Pregibon 1981); NaN at a leverage of 1."""

    leverage: np.ndarray
    score: np.ndarray
    distance: np.ndarray


def leverage_of(estimate: Estimate, block: Sample, terms: RowTerms) -> np.ndarray:
    z = terms.coordinates
    if estimate.family.per_class:
        return deletion(estimate, block, terms).leverage
    # The coordinates of least squares are orthonormal, so its bread is the identity.
    reached = z if estimate.family.is_least_squares else (estimate.bread @ z.T).T
    return np.einsum("ij,ij->i", reached, z) * terms.information


def deletion(estimate: Estimate, block: Sample, terms: RowTerms) -> Deletion:
    z, (rank, equations) = terms.coordinates, estimate.theta.shape
    bread = estimate.bread.reshape(rank, equations, rank, equations)
    variance = np.empty((len(z), equations, equations))
    for j, k in np.ndindex(equations, equations):
        variance[:, j, k] = np.einsum("ij,ij->i", (bread[:, j, :, k] @ z.T).T, z)
    if equations == 1:
        leverage = variance[:, 0, 0] * terms.information.reshape(len(z), -1)[:, -1]
        score = terms.score / np.where(leverage < _FULL_LEVERAGE, 1 - leverage, np.nan)[:, None]
    else:
        information = estimate.family.equation_information(block.y, terms.eta)
        hat = weighted(block.prior_weights, information) @ variance
        leverage = np.einsum("ijj->i", hat)
        score = np.linalg.solve(np.eye(equations) - hat, terms.score[:, :, None])[:, :, 0]
    moved = np.einsum("ij,ijk,ik->i", score, variance, score)
    with np.errstate(all="ignore"):
        return Deletion(
            leverage, score, moved / (estimate.n_parameters(rank) * estimate.dispersion)
        )


def influence(estimate: Estimate, block: Sample) -> dict[str, np.ndarray]:
    """Per-row diagnostics, as R's hatvalues, cooks.distance, residuals and rstandard."""
    family, terms = estimate.family, row_terms(estimate, block)
    left_out = deletion(estimate, block, terms)
    found = {"leverage": left_out.leverage, "cooks_distance": left_out.distance}
    if family.per_class:
        return found
    fitted = family.mean(terms.eta)
    deviance = weighted(block.prior_weights, family.deviance(block.y, terms.eta))
    with np.errstate(all="ignore"):
        share = np.where(left_out.leverage < _FULL_LEVERAGE, 1 - left_out.leverage, np.nan)
        standardised = np.sqrt(np.maximum(deviance, 0) / (estimate.dispersion * share))
    residual = block.y - fitted
    return found | {
        "fitted": fitted,
        "residual": residual,
        "std_residual": np.copysign(standardised, residual),
    }
