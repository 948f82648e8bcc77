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
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.sandwich import sandwich
from shrinkwood.inference.wald import Wald
from shrinkwood.linear.basis import Basis
from shrinkwood.numerics.products import weighted
from shrinkwood.runtime.records import saved

_FULL_LEVERAGE = 1 - 1e-9


@saved("Estimate")
@dataclass(frozen=True)
class LinearFit:
    """`theta` has a row per coordinate and a column per equation.

    `bread` inverts the information at a `dispersion` of 1.
    """

    family: Family
    basis: Basis
    theta: np.ndarray
    bread: np.ndarray
    covariance: Covariance
    dispersion: float = 1.0

    @property
    def weight_unit(self) -> float:
        """What deviances are divided by: relative weights act as a dispersion of their mean."""
        return 1.0 if self.family.estimates_dispersion else self.dispersion

    @property
    def ties(self) -> np.ndarray | None:
        """Where equations share parameters, `bread` and `covariance` span only these columns."""
        return self.family.constraint_matrix(*self.theta.shape)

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
        return self.covariance.joint_test(contrasts, contrasts @ self.theta.ravel())

    def check(self) -> None:
        square = (self.theta.size, self.theta.size)
        if self.theta.shape[:-1] != (self.basis.rank,) or not (
            self.bread.shape == self.covariance.matrix.shape == square
        ):
            raise ValueError("the coefficients do not match their covariance")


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


def row_terms(fit: LinearFit, block: Sample) -> RowTerms:
    family, coordinates = fit.family, fit.basis.coordinates(block)
    eta = linear_predictor(family, coordinates, fit.theta, block.offset)
    score, information = family.score_and_information(block.y, eta)
    score = score[:, 1:] if family.per_class else score[:, None]
    prior = block.prior_weights
    return RowTerms(coordinates, eta, weighted(prior, score), weighted(prior, information))


class Deletion(NamedTuple):
    """The one-step effect of leaving each row out (Pregibon 1981); NaN at a leverage of 1."""

    leverage: np.ndarray
    score: np.ndarray
    distance: np.ndarray


def leverage_of(fit: LinearFit, block: Sample, terms: RowTerms) -> np.ndarray:
    z = terms.coordinates
    if fit.family.per_class:
        return deletion(fit, block, terms).leverage
    # The coordinates of least squares are orthonormal, so its bread is the identity.
    z_bread = z if fit.family.is_least_squares else (fit.bread @ z.T).T
    return np.einsum("ij,ij->i", z_bread, z) * terms.information


def deletion(fit: LinearFit, block: Sample, terms: RowTerms) -> Deletion:
    z, (rank, equations) = terms.coordinates, fit.theta.shape
    bread = fit.bread.reshape(rank, equations, rank, equations)
    variance = np.empty((len(z), equations, equations))
    for j, k in np.ndindex(equations, equations):
        variance[:, j, k] = np.einsum("ij,ij->i", (bread[:, j, :, k] @ z.T).T, z)
    if equations == 1:
        leverage = variance[:, 0, 0] * terms.information.reshape(len(z), -1)[:, -1]
        score = terms.score / np.where(leverage < _FULL_LEVERAGE, 1 - leverage, np.nan)[:, None]
    else:
        information = fit.family.equation_information(block.y, terms.eta)
        hat = weighted(block.prior_weights, information) @ variance
        leverage = np.einsum("ijj->i", hat)
        score = np.linalg.solve(np.eye(equations) - hat, terms.score[:, :, None])[:, :, 0]
    displacement = np.einsum("ij,ijk,ik->i", score, variance, score)
    with np.errstate(all="ignore"):
        return Deletion(leverage, score, displacement / (fit.n_parameters(rank) * fit.dispersion))


def influence(fit: LinearFit, block: Sample) -> dict[str, np.ndarray]:
    """Per-row diagnostics, as R's hatvalues, cooks.distance, residuals and rstandard."""
    family, terms = fit.family, row_terms(fit, block)
    left_out = deletion(fit, block, terms)
    columns = {"leverage": left_out.leverage, "cooks_distance": left_out.distance}
    if family.per_class:
        return columns
    fitted = family.mean(terms.eta)
    deviance = weighted(block.prior_weights, family.deviance(block.y, terms.eta))
    with np.errstate(all="ignore"):
        share = np.where(left_out.leverage < _FULL_LEVERAGE, 1 - left_out.leverage, np.nan)
        standardised = np.sqrt(np.maximum(deviance, 0) / (fit.dispersion * share))
    residual = block.y - fitted
    return columns | {
        "fitted": fitted,
        "residual": residual,
        "std_residual": np.copysign(standardised, residual),
    }


def unequal_variances(fit: LinearFit, sample: Sample) -> float:
    """The p-value of Koenker's (1981) test that the residuals have the variance assumed.

    Squared residuals are set against all columns, and against the fit and the leverage alone,
    which keeps power among many columns and sees a variance that grows in both directions.
    """
    terms = row_terms(fit, sample)
    squares = terms.score[:, 0] ** 2 / terms.information
    squares -= squares.mean()
    if not squares.any():
        return 1.0
    leverage = leverage_of(fit, sample, terms)
    p_values = []
    for columns in (terms.coordinates, np.column_stack([terms.eta, leverage])):
        centred = columns - columns.mean(axis=0)
        lengths = np.linalg.norm(centred, axis=0)
        varies = lengths > 1e-10 * np.linalg.norm(columns, axis=0)
        centred = centred[:, varies] / lengths[varies]
        moments = squares @ centred
        slopes, _, rank, _ = np.linalg.lstsq(centred.T @ centred, moments, rcond=1e-10)
        explained = max(slopes @ moments, 0.0) / (squares @ squares)
        p_values.append(special.chdtrc(rank, sample.n * explained) if rank else 1.0)
    return float(min(1.0, 2 * min(p_values)))
