"""Lin and Wei's (1989) score residuals, and each row's share of the information."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.families.cox import rows_of_episodes, sum_episodes
from shrinkwood.inference.cr2 import CR2, high_leverage_clusters, root_of
from shrinkwood.inference.scores import Cells, RowScores
from shrinkwood.linear.cox.solver import PartialLikelihood
from shrinkwood.linear.fit import LinearFit
from shrinkwood.numerics.distances import squared_norms
from shrinkwood.numerics.grouping import group_rows, group_sums
from shrinkwood.numerics.products import gram, root_weighted, weighted
from shrinkwood.numerics.risk_sets import RiskSetSums

# Risk sets mix the rows, so what alone carries an effect has a leverage just below 1.
_NEARLY_FULL = 0.9


def independent_parts(sample: Sample, residuals: np.ndarray) -> np.ndarray:
    """From episodes' residuals per unit of weight, rows or clusters whose `gram` is the meat."""
    scores = weighted(sample.prior_weights, sum_episodes(sample, residuals))
    if sample.cluster is None:
        return root_weighted(sample.counts, scores)
    return group_sums(scores, sample.cluster, weights=sample.counts)


@dataclass(eq=False, kw_only=True)
class CoxScores(RowScores):
    """Each row's share of the information is that of the equivalent Poisson regression."""

    fit: LinearFit
    risks: RiskSetSums
    coordinates: np.ndarray
    efron: bool

    @classmethod
    def of(
        cls,
        fit: LinearFit,
        sample: Sample,
        risks: RiskSetSums,
        coordinates: np.ndarray,
        efron: bool,
    ) -> "CoxScores":
        """From a `fit` that has its classical covariance."""
        return cls(
            head=sample,
            n=sample.n_repeated,
            rank=fit.basis.rank,
            bread=fit.bread,
            classical=fit.covariance,
            robust_kind="hc0",
            fit=fit,
            risks=risks,
            coordinates=coordinates,
            efron=efron,
        )

    @cached_property
    def _residuals(self) -> np.ndarray:
        return self.risks.score_residuals(self.coordinates)

    def by_row(self) -> np.ndarray:
        return weighted(self.head.prior_weights, sum_episodes(self.head, self._residuals))

    def replicate_shifts(self, factors: np.ndarray) -> np.ndarray:
        def refit(weights: np.ndarray) -> np.ndarray:
            rows = self.head.with_roles(weights=weights).take(np.flatnonzero(weights))
            coordinates = self.coordinates[weights[rows_of_episodes(self.head)] != 0]
            return PartialLikelihood(rows, coordinates, self.efron).maximum().theta

        head = self.head
        refits = [refit(weighted(head.roles.weights, by_row[head.rows])) for by_row in factors]
        return np.array(refits) - self.fit.theta[:, 0]

    def _information_roots(self) -> np.ndarray:
        risks = self.risks
        exposed = -self._residuals  # expected events, times the distance from the others at risk
        exposed[risks.sets.event] += risks.schoenfeld(self.coordinates)
        expected = np.maximum(sum_episodes(self.head, risks.expected), 1e-300)
        scales = np.sqrt(weighted(self.head.row_weights, 1 / expected))
        return sum_episodes(self.head, exposed) * scales[:, None]

    def meat(self) -> np.ndarray:
        roots, prior = self._information_roots(), self.head.prior_weights
        alone = squared_norms(roots @ self.fit.bread_root()) > _NEARLY_FULL
        return super().meat() + gram(roots[alone], None if prior is None else prior[alone])

    def cr2(self, cells: Cells, way: int, sums: np.ndarray, factor: float) -> CR2 | None:
        """One constant stands for the baseline hazard, which also uses up some of each cluster."""
        risks, codes, whitener = self.risks, cells.codes[way], self.fit.bread_root()
        expected = sum_episodes(self.head, risks.weights * np.maximum(risks.expected, 0.0))
        roots = np.c_[self._information_roots() @ whitener, np.sqrt(expected / expected.sum())]
        if not (chosen := high_leverage_clusters(np.bincount(codes, squared_norms(roots)))).any():
            return None
        by_row = sum_episodes(self.head, risks.weights * risks.score)
        martingales = np.bincount(codes, by_row) / np.sqrt(expected.sum())
        scores = np.c_[sums @ whitener, martingales]
        members = group_rows(codes)
        shares = [root_of(roots[members[g]]) for g in np.flatnonzero(chosen)]
        for root in shares:
            lengths = np.linalg.norm(root, axis=1, keepdims=True)
            root /= np.where(lengths**2 > _NEARLY_FULL, lengths, 1.0)
        return CR2.of(np.pad(whitener, ((0, 0), (0, 1))), shares, scores[chosen], scores[~chosen])
