"""The scores of a fit on swept columns, with the small-sample factors of fixest's `ssc()`."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from shrinkwood.families.gaussian import Gaussian
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.cr2 import CR2
from shrinkwood.inference.scores import Cells, CovarianceEstimator, Labeller, Scores, coded_ways
from shrinkwood.linear.basis import Basis
from shrinkwood.linear.fit import LinearFit
from shrinkwood.linear.fixed_effects.cluster_shares import ClusterShares, sums_by
from shrinkwood.linear.fixed_effects.within import Within
from shrinkwood.linear.scores import NO_RESIDUAL
from shrinkwood.numerics.products import gram, weighted

# The effects take their part of a leverage of 1, and leave the coordinates at least this.
_LEAST_LEVERAGE = 0.2


class Regressors:
    """Orthonormal `multiples` of the swept columns, and what all regressions on them share.

    `information` is each row's, with its weight and its count; None for 1.
    """

    def __init__(
        self, within: Within, multiples: np.ndarray, information: np.ndarray | None
    ) -> None:
        self.within, self.multiples, self.information = within, multiples, information
        self._ways: dict[Labeller, tuple[list[np.ndarray], list[np.ndarray]]] = {}
        self._shares: dict[tuple[Labeller, int], ClusterShares | None] = {}

    @cached_property
    def coordinates(self) -> np.ndarray:
        """Rank by rows. Without instruments no regression follows, so they replace the columns."""
        within = self.within
        return within.combined(self.multiples, overwrite=within.design.instruments is None)

    def ways(self, labeller: Labeller) -> tuple[list[np.ndarray], list[np.ndarray]]:
        if labeller not in self._ways:
            self._ways[labeller] = coded_ways(self.within.of_kept(labeller(self.within.all_rows)))
        return self._ways[labeller]

    def nested_in(self, codes: np.ndarray) -> list[int]:
        """The absorbed factors whose levels lie within these clusters."""
        factors = self.within.factors
        return [f for f in range(len(factors)) if factors.is_nested(f, codes)] if factors else []

    def shares(self, cells: Cells, way: int) -> ClusterShares | None:
        if (key := (cells.labeller, way)) not in self._shares:
            codes, factors = cells.codes[way], self.within.factors
            self._shares[key] = ClusterShares.of(
                self.coordinates, self.information, codes, factors, self.nested_in(codes)
            )
        return self._shares[key]

    def scores(self, fit: LinearFit, residuals: np.ndarray, dispersion: float) -> "WithinScores":
        """Of a `fit` that has its classical covariance. `residuals` are per unit of weight."""
        within = self.within
        return WithinScores(
            head=within.all_rows,
            n=within.n,
            rank=fit.basis.rank + within.n_absorbed,
            bread=fit.bread,
            classical=fit.covariance,
            regressors=self,
            basis=fit.basis,
            values=weighted(within.prior_weights, residuals),
            dispersion=dispersion,
        )

    def of_residual(
        self, theta: np.ndarray, residual: np.ndarray, basis: Basis | None = None
    ) -> tuple[LinearFit, "WithinScores"]:
        """The classical fit that leaves these multiples of the columns as its `residual`.

        Without a `basis`, its coefficients are those of the coordinates.
        """
        within, rank, identity = self.within, len(theta), np.eye(len(theta))
        basis = basis or Basis(np.arange(rank + 1) > 0, np.zeros(rank), np.eye(rank + 1, rank, -1))
        df = within.n - rank - within.n_absorbed
        variance = float(np.sum((within.qr.upper @ residual) ** 2) / df) if df > 0 else np.nan
        covariance = Covariance(matrix=variance * identity, df=df)
        fit = LinearFit(Gaussian(), basis, theta[:, None], identity, covariance, variance)
        return fit, self.scores(fit, within.combined(residual), variance)

    def regress(self, target: np.ndarray, estimator: CovarianceEstimator) -> LinearFit:
        """Least squares of any multiples of the columns."""
        upper = self.within.qr.upper
        theta = (upper @ target) @ (upper @ self.multiples)
        fit, scores = self.of_residual(theta, target - self.multiples @ theta)
        return replace(fit, covariance=estimator(scores))


@dataclass(eq=False, kw_only=True)
class WithinScores(Scores):
    """One copy of a row has the score `values` times its coordinates, and `values` have the
    variance `dispersion` times that copy's information."""

    regressors: Regressors
    basis: Basis
    values: np.ndarray
    dispersion: float

    @cached_property
    def _totals(self) -> np.ndarray:
        return weighted(self.regressors.within.counts, self.values)

    def meat(self) -> np.ndarray:
        z, squares = self.regressors.coordinates.T, self._totals * self.values
        information = self.regressors.information
        information = np.ones(len(squares)) if information is None else information
        exact = np.flatnonzero(squares <= NO_RESIDUAL * self.dispersion * information)
        exact = exact[information[exact] * np.sum(z[exact] ** 2, axis=1) > _LEAST_LEVERAGE]
        squares[exact] = self.dispersion * information[exact]
        return gram(z, squares)

    def cells(self, labeller: Labeller) -> Cells:
        regressors = self.regressors
        summed = partial(
            sums_by, regressors.coordinates, self._totals, n_jobs=regressors.within.n_jobs
        )
        return Cells(labeller, *regressors.ways(labeller), summed)

    def rank_across(self, cells: Cells) -> int:
        if (factors := self.regressors.within.factors) is None:
            return self.rank
        nested = set().union(*map(self.regressors.nested_in, cells.codes))
        return self.rank - int(sum(factors.sizes[f] - 1 for f in nested))

    def cr2(self, cells: Cells, way: int, sums: np.ndarray, factor: float) -> CR2 | None:
        shares = self.regressors.shares(cells, way)
        return shares and shares.corrected(self._totals, sums, factor)

    def coefficient_contrasts(self) -> np.ndarray:
        return self.basis.to_kept()
