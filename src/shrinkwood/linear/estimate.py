"""A fitted linear predictor with its covariance, and what each row contributes to it.

Everything is in the coordinates of a `Basis`, where collinearity costs no precision. A
multinomial model has one equation per class but the baseline; the others have one. Parameters run
over equations first, then over coordinates.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from shrinkwood.design.sample import Sample
from shrinkwood.families import by_name as families
from shrinkwood.inference.few_clusters import FewClusters
from shrinkwood.inference.sandwich import chi_squared
from shrinkwood.linear.basis import Basis
from shrinkwood.linear.rows import weighted
from shrinkwood.runtime.records import saved

_FULL_LEVERAGE = 1 - 1e-9


class Spread(NamedTuple):
    """The errors that tests and intervals rest on, and their degrees of freedom (None: normal)."""

    errors: np.ndarray
    df: np.ndarray | float | None

    def reach(self, level: float) -> np.ndarray:
        """How far an interval goes on each side."""
        return quantile(level, self.df) * self.errors

    def p_values(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            below = -np.abs(values / self.errors)
        return 2 * (special.ndtr(below) if self.df is None else special.stdtr(self.df, below))


def quantile(level: float, df: np.ndarray | float | None) -> Any:
    tail = (1 + level) / 2
    return special.ndtri(tail) if df is None else special.stdtrit(df, tail)


class Wald(NamedTuple):
    """`chi2` is on the estimate's covariance; `p_value` allows for few clusters."""

    chi2: float
    p_value: float


@saved
@dataclass(frozen=True)
class Estimate:
    """`theta` has a row per coordinate and a column per equation.

    `bread` inverts the information at a `dispersion` of 1. Tests and intervals use Student's t
    on `df` degrees of freedom, or the normal law where that is None. `clusters` holds the
    fields of a `FewClusters`, where that corrects them.
    """

    family: str
    basis: Basis
    theta: np.ndarray
    bread: np.ndarray
    covariance: np.ndarray
    dispersion: float = 1.0
    df: float | None = None
    clusters: tuple[Any, ...] = ()

    @property
    def few_clusters(self) -> FewClusters | None:
        return FewClusters(*self.clusters) if self.clusters else None

    def coefficients(self) -> np.ndarray:
        """The intercept and each column, by equation; 0 where aliased."""
        return self.basis.to_coefficients() @ self.theta

    def errors(self, contrasts: np.ndarray) -> np.ndarray:
        """The standard error of each row of `contrasts` times the parameters."""
        variances = np.einsum("ij,ij->i", contrasts @ self.covariance, contrasts)
        return np.sqrt(np.maximum(variances, 0.0))

    def spread(self, contrasts: np.ndarray) -> Spread:
        few = self.few_clusters
        return Spread(*few.errors(contrasts)) if few else Spread(self.errors(contrasts), self.df)

    def wald(self, smaller: np.ndarray, larger: np.ndarray) -> Wald:
        """Wald's test of what one span of coordinates adds to another that it holds."""
        root = np.linalg.inv(np.linalg.cholesky(self.bread))
        equations = np.eye(self.theta.shape[1])
        small, large = (np.linalg.qr(root @ np.kron(s, equations))[0] for s in (smaller, larger))
        added = np.linalg.svd(large - small @ (small.T @ large), full_matrices=False)[0]
        count = large.shape[1] - small.shape[1]
        contrasts = added[:, :count].T @ root
        values = contrasts @ self.theta.ravel()
        chi2 = chi_squared(values, contrasts @ self.covariance @ contrasts.T)
        if np.isnan(chi2) or self.df is None:
            return Wald(chi2, float(special.chdtrc(count, chi2)))
        few = self.few_clusters
        f, df = few.joint_test(contrasts, values) if few else (chi2 / count, self.df)
        return Wald(chi2, float(special.fdtrc(count, df, f)))

    def check(self) -> None:
        square = (self.theta.size, self.theta.size)
        if self.theta.shape[:-1] != (self.basis.rank,) or not (
            self.bread.shape == self.covariance.shape == square
        ):
            raise ValueError("the coefficients do not match their covariance")
        if few := self.few_clusters:
            few.check()


def linear_predictor(
    family: str, coordinates: np.ndarray, theta: np.ndarray, offset: np.ndarray | None
) -> np.ndarray:
    """`eta` as the families take it: a vector, or a column per class of which the first is 0."""
    if family == "multinomial":
        return coordinates @ np.column_stack([np.zeros(len(theta)), theta])
    eta = coordinates @ theta[:, 0]
    return eta if offset is None else eta + offset


def mean_slopes(family: str, eta: np.ndarray) -> np.ndarray:
    """The derivative of the means in the equations: rows by outputs by equations."""
    if family == "multinomial":
        shares = families.mean_of(family, eta)
        return shares[:, :, None] * (np.eye(eta.shape[1]) - shares[:, None, :])[:, :, 1:]
    if family == "probit":
        return (np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi))[:, None, None]
    return families.score_and_information(family, eta, eta)[1][:, None, None]


def by_parameter(coordinates: np.ndarray, by_equation: np.ndarray) -> np.ndarray:
    """The row-wise Kronecker product."""
    if by_equation.shape[1] == 1:
        return coordinates * by_equation
    return (coordinates[:, :, None] * by_equation[:, None, :]).reshape(len(coordinates), -1)


class RowTerms(NamedTuple):
    """One copy of each row under a fit. `score` has a column per equation."""

    coordinates: np.ndarray
    eta: np.ndarray
    score: np.ndarray
    information: np.ndarray


def row_terms(estimate: Estimate, block: Sample) -> RowTerms:
    family, coordinates = estimate.family, estimate.basis.coordinates(block)
    eta = linear_predictor(family, coordinates, estimate.theta, block.offset)
    score, information = families.score_and_information(family, block.y, eta)
    score = score[:, 1:] if family == "multinomial" else score[:, None]
    prior = block.prior_weights
    return RowTerms(coordinates, eta, weighted(prior, score), weighted(prior, information))


class Deletion(NamedTuple):
    """The one-step effect of leaving each row out (Pregibon 1981); NaN at a leverage of 1."""

    leverage: np.ndarray
    score: np.ndarray
    distance: np.ndarray


def leverage_of(estimate: Estimate, block: Sample, terms: RowTerms) -> np.ndarray:
    z = terms.coordinates
    if estimate.family == "multinomial":
        return deletion(estimate, block, terms).leverage
    # The coordinates of least squares are orthonormal, so its bread is the identity.
    reached = z if estimate.family == "gaussian" else (estimate.bread @ z.T).T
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
        information = weighted(block.prior_weights, mean_slopes(estimate.family, terms.eta)[:, 1:])
        hat = information @ variance
        leverage = np.einsum("ijj->i", hat)
        score = np.linalg.solve(np.eye(equations) - hat, terms.score[:, :, None])[:, :, 0]
    moved = np.einsum("ij,ijk,ik->i", score, variance, score)
    with np.errstate(all="ignore"):
        return Deletion(leverage, score, moved / (estimate.theta.size * estimate.dispersion))


def influence(estimate: Estimate, block: Sample) -> dict[str, np.ndarray]:
    """Per-row diagnostics, as R's hatvalues, cooks.distance, residuals and rstandard."""
    family, terms = estimate.family, row_terms(estimate, block)
    left_out = deletion(estimate, block, terms)
    found = {"leverage": left_out.leverage, "cooks_distance": left_out.distance}
    if family == "multinomial":
        return found
    fitted = families.mean_of(family, terms.eta)
    deviance = weighted(block.prior_weights, families.deviance(family, block.y, terms.eta))
    with np.errstate(all="ignore"):
        share = np.where(left_out.leverage < _FULL_LEVERAGE, 1 - left_out.leverage, np.nan)
        standardised = np.sqrt(np.maximum(deviance, 0) / (estimate.dispersion * share))
    residual = block.y - fitted
    return found | {
        "fitted": fitted,
        "residual": residual,
        "std_residual": np.copysign(standardised, residual),
    }
