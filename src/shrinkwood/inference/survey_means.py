"""The standard errors and design effects of a survey's means and shares, as R's svymean."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.design.levels.absorbed import compacted
from shrinkwood.design.survey_design import SurveyDesign
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.design_based import (
    degrees_of_freedom,
    described,
    replicate_deviations,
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

    def covariance(self, shares: np.ndarray, residuals: np.ndarray) -> Covariance:
        """That of weighted means, as in `GroupedRows.covariance`."""
        is_used = np.flatnonzero(shares.any(axis=1))
        used, shares, residuals = self.take(is_used), shares[is_used], residuals[is_used]
        count = max(shares.shape[1], residuals.shape[1])
        if degrees_of_freedom(self.design, used.units) < 1:
            return Covariance(matrix=np.full((count, count), np.nan))
        return described(self.design, used.units, gram(used.deviations(shares * residuals, shares)))

    def deviations(self, values: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
        """Rows whose `gram` is the variance of the sums of weighted `values`. If these are the
        influence on means, a replicate divides them by its own sum of the `shares`."""
        if (replicates := self.design.replicates) is None:
            return unit_deviations(self.design, self.units, self._unit_totals(values))
        factors = replicates.factors.take(self.rows, axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            sums = factors @ values / (1.0 if shares is None else factors @ shares)
        return replicate_deviations(replicates.scales, sums)

    def precision_of_means(self, values: np.ndarray) -> Precision:
        """Of each column, over the rows that are complete. NaN if the design cannot tell."""
        is_complete = np.isfinite(values).all(axis=1)
        used, values = self.take(is_complete), values[is_complete]
        n, weights = len(values), used.weights
        if n < 2 or degrees_of_freedom(self.design, used.units) < 1:
            return Precision(*np.full((2, values.shape[1]), np.nan))
        values = values - values[0]  # so that a constant has no variance at all
        shares = weights / weights.sum()
        residuals = values - shares @ values
        deviations = used.deviations(shares[:, None] * residuals, shares[:, None])
        variances, simple = np.sum(deviations**2, axis=0), shares @ residuals**2 / (n - 1)
        if weights.min() >= 1 < weights.mean():  # they count people, so the population is known
            simple *= 1 - n / weights.sum()
        with np.errstate(invalid="ignore"):
            return Precision(np.sqrt(variances), variances / simple)
