"""A fitted linear predictor with its covariance, and what each row contributes to it.

Everything is in the coordinates of a `Basis`, where collinearity costs no precision. A
multinomial model has one equation per class after the first; the others have one. Parameters run
over equations first, then over coordinates.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from shrinkwood.core import families
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.linear.basis import Basis
from shrinkwood.linear.rows import Rows, sum_by, totals, weighted

ERRORS = ("classical", "hc1", "hc3")
_FULL_LEVERAGE = 1 - 1e-9


@dataclass(frozen=True)
class Estimate:
    """`theta` has a row per coordinate and a column per equation.

    `bread` inverts the information at a `dispersion` of 1. Tests and intervals use Student's t
    on `df` degrees of freedom, or the normal law where that is None.
    """

    family: str
    basis: Basis
    theta: np.ndarray
    bread: np.ndarray
    covariance: np.ndarray
    dispersion: float = 1.0
    df: float | None = None

    def coefficients(self) -> np.ndarray:
        """The intercept and each column, by equation; 0 where aliased."""
        return self.basis.to_coefficients() @ self.theta

    def variances(self, coordinates: np.ndarray) -> np.ndarray:
        """The variance of `coordinates @ theta`."""
        equations = self.theta.shape[1]
        blocks = (self.covariance[k::equations, k::equations] for k in range(equations))
        variances = [np.einsum("ij,ij->i", coordinates @ block, coordinates) for block in blocks]
        return np.maximum(np.column_stack(variances), 0.0)

    def quantile(self, level: float) -> float:
        """How many standard errors an interval reaches on each side."""
        tail = (1 + level) / 2
        return float(special.ndtri(tail) if self.df is None else special.stdtrit(self.df, tail))

    def p_values(self, statistics: np.ndarray) -> np.ndarray:
        below = -np.abs(statistics)
        return 2 * (special.ndtr(below) if self.df is None else special.stdtr(self.df, below))

    def wald(self, smaller: np.ndarray, larger: np.ndarray) -> float:
        """Wald's chi-squared for what one span of coordinates adds to another that it holds.

        NaN where the covariance cannot tell, as with fewer clusters than constraints.
        """
        root = np.linalg.inv(np.linalg.cholesky(self.bread))
        equations = np.eye(self.theta.shape[1])
        small, large = (np.linalg.qr(root @ np.kron(s, equations))[0] for s in (smaller, larger))
        added = np.linalg.svd(large - small @ (small.T @ large), full_matrices=False)[0]
        contrasts = root.T @ added[:, : large.shape[1] - small.shape[1]]
        variance = contrasts.T @ self.covariance @ contrasts
        if not variance.size or not np.isfinite(variance).all():
            return np.nan
        variances, axes = np.linalg.eigh(variance)
        if variances[0] <= 1e-12 * variances[-1]:
            return np.nan
        return float(np.sum((self.theta.ravel() @ contrasts @ axes) ** 2 / variances))

    def check(self) -> None:
        square = (self.theta.size, self.theta.size)
        if self.theta.shape[:-1] != (self.basis.rank,) or not (
            self.bread.shape == self.covariance.shape == square
        ):
            raise ValueError("the coefficients do not match their covariance")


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


def _meat(estimate: Estimate, leave_out: bool, block: Sample) -> tuple[np.ndarray]:
    terms = row_terms(estimate, block)
    score = terms.score
    if leave_out:
        score = deletion(estimate, block, terms).score
        if (alone := np.isnan(score[:, 0])).any():
            # A row that is fitted whatever its value shows no variance: it gets the model's.
            score[alone, 0] = np.sqrt(estimate.dispersion * terms.information[alone])
    copies = None if block.counts is None else np.sqrt(block.counts)
    scores = by_parameter(terms.coordinates, weighted(copies, score))
    return (scores.T @ scores,)


def _cluster_scores(estimate: Estimate, block: Sample) -> tuple[np.ndarray, np.ndarray]:
    terms = row_terms(estimate, block)
    scores = by_parameter(terms.coordinates, weighted(block.counts, terms.score))
    return sum_by(np.asarray(block.cluster), scores)


def with_errors(estimate: Estimate, rows: Rows, se: str) -> tuple[Estimate, int]:
    """The estimate with sandwich errors if `se` or clusters ask, and the number of clusters.

    MacKinnon and White (1985); Liang and Zeger (1986) with the small-sample factor of Stata.
    """
    n, n_clusters, df = rows.n, 0, estimate.df
    df_resid = n - estimate.basis.rank
    if (se == "classical" and rows.head.cluster is None) or df_resid <= 0:
        return estimate, 0
    if rows.head.cluster is None:
        (meat,) = totals(rows, _meat, estimate, se == "hc3")
        meat = meat if se == "hc3" else meat * (n / df_resid)
    else:
        labels, scores = zip(*rows.map(_cluster_scores, estimate), strict=True)
        sums = sum_by(np.concatenate(labels), np.concatenate(scores))[1]
        n_clusters = len(sums)
        if n_clusters < 2:
            raise ShrinkwoodError("Clustered errors need two clusters or more, but there is one.")
        meat = sums.T @ sums * (n_clusters / (n_clusters - 1) * (n - 1) / df_resid)
        df = n_clusters - 1.0
    return replace(estimate, covariance=estimate.bread @ meat @ estimate.bread, df=df), n_clusters
