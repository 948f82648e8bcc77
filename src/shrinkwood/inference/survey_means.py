"""The standard errors and design effects of a survey's means and shares, as R's svymean."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.design.levels.absorbed import compacted
from shrinkwood.design.survey_design import SurveyDesign
from shrinkwood.inference.design_based import (
    centring_scales,
    degrees_of_freedom,
    replicate_deviations,
    stratum_scales,
    unit_deviations,
)
from shrinkwood.numerics.products import gram


class Precision(NamedTuple):
    """A design effect is the variance over that of a simple random sample of as many rows."""

    errors: np.ndarray
    design_effects: np.ndarray


@dataclass(frozen=True, eq=False)
class SurveyRows:
    """Some `rows` of the design's table, which all have a weight."""

    design: SurveyDesign
    rows: np.ndarray

    def take(self, positions: np.ndarray | slice) -> "SurveyRows":
        return SurveyRows(self.design, self.rows[positions])

    @property
    def weights(self) -> np.ndarray:
        return self.design.weights[self.rows]

    @cached_property
    def _coded_units(self) -> tuple[np.ndarray, np.ndarray]:
        return compacted(self.design.units[self.rows], len(self.design.stratum_of))

    @property
    def units(self) -> np.ndarray:
        return self._coded_units[1]

    def _unit_totals(self, values: np.ndarray) -> np.ndarray:
        """The sums of `values`, rows by columns, in each of `units`."""
        unit = self._coded_units[0]
        return sparse.csr_array((np.ones(len(unit)), (unit, np.arange(len(unit))))) @ values

    @property
    def df(self) -> int:
        return degrees_of_freedom(self.design, self.units)

    def covariance(self, shares: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """That of weighted means, from each row's `shares` (rows, means) of their weight, and its
        distance from its mean."""
        return gram(self.deviations(shares * residuals[:, None], shares))

    def covariance_of_shares(self, codes: np.ndarray, count: int) -> np.ndarray:
        """That of the weighted shares of `count` codes, with no matrix of rows by codes."""
        design, weights = self.design, self.weights / self.weights.sum()

        def totals(groups: np.ndarray, scales: np.ndarray | float) -> sparse.csr_array:
            cells = weights * np.sqrt(scales), (groups, codes)
            return sparse.csr_array(cells, (groups.max() + 1, count))

        if (replicates := design.replicates) is not None:
            sums = replicates.factors.take(self.rows, axis=1) @ totals(np.arange(len(codes)), 1.0)
            with np.errstate(invalid="ignore"):
                return gram(replicate_deviations(replicates.scales, (sums.T / sums.sum(axis=1)).T))
        strata = design.stratum_of[design.units[self.rows]]
        by_unit = totals(self._coded_units[0], stratum_scales(design)[strata])
        by_stratum = totals(strata, centring_scales(design)[strata])
        products = (by_unit.T @ by_unit - by_stratum.T @ by_stratum).toarray()
        return as_shares(products, np.bincount(codes, weights, count))

    def deviations(self, values: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
        """Rows whose `gram` is the variance of the sums of weighted `values`. If these are the
        influence on means, a replicate divides them by its own sum of the `shares`."""
        if (replicates := self.design.replicates) is None:
            return unit_deviations(self.design, self.units, self._unit_totals(values))
        factors = replicates.factors.take(self.rows, axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            sums = factors @ values / (1.0 if shares is None else factors @ shares)
        return replicate_deviations(replicates.scales, sums)

    def precision_of_mean(self, values: np.ndarray) -> Precision:
        """Over the rows that have a value. NaN if the design cannot tell."""
        used, values = self.take(np.isfinite(values)), values[np.isfinite(values), None]
        if len(values) < 2 or used.df < 1:
            return Precision(*np.full((2, 1), np.nan))
        values = values - values[0]  # so that a constant has no variance at all
        shares = used.weights / used.weights.sum()
        residuals = values - shares @ values
        covariance = used.covariance(shares[:, None], residuals[:, 0])
        return used._precision(covariance, shares @ residuals**2)

    def precision_of_shares(self, codes: np.ndarray, count: int) -> Precision:
        """The same for each of `count` codes, where -1 is no value."""
        used, codes = self.take(codes >= 0), codes[codes >= 0]
        if len(codes) < 2 or used.df < 1:
            return Precision(*np.full((2, count), np.nan))
        totals = np.bincount(codes, used.weights, count)
        shares = totals / totals.sum()
        return used._precision(used.covariance_of_shares(codes, count), shares * (1 - shares))

    def _precision(self, covariance: np.ndarray, row_variances: np.ndarray) -> Precision:
        n, weights, variances = len(self.rows), self.weights, covariance.diagonal().clip(0)
        simple = row_variances / (n - 1)
        if weights.min() >= 1 < weights.mean():  # they count people, so the population is known
            simple *= 1 - n / weights.sum()
        with np.errstate(invalid="ignore"):
            return Precision(np.sqrt(variances), variances / simple)


def as_shares(covariance: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """From that of `totals` which add up to 1, the covariance of each over their sum."""
    shares = totals / totals.sum()
    covariance = covariance - np.outer(covariance.sum(axis=1), shares)
    return covariance - np.outer(shares, covariance.sum(axis=0))
