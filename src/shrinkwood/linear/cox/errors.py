"""Lin and Wei's (1989) robust errors, and the correction of their tests for few clusters."""

from dataclasses import replace

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.inference.few_clusters import FewClusters, root_of, singled_out
from shrinkwood.inference.sandwich import cluster_factor, hc1, sandwich, sum_by
from shrinkwood.linear.estimate import Estimate
from shrinkwood.numerics.products import gram, root_weighted, weighted
from shrinkwood.numerics.risk_sets import Risks

ERRORS = ("classical", "hc0", "hc1")
# Risk sets mix the rows, so a cluster that alone carries an effect has a leverage just below 1.
_NEARLY_FULL = 0.9


def independent_parts(sample: Sample, residuals: np.ndarray) -> np.ndarray:
    """From residuals per unit of weight, a row per row or cluster, whose `gram` is the meat."""
    scores = weighted(sample.prior_weights, residuals)
    if sample.cluster is None:
        return root_weighted(sample.counts, scores)
    return sum_by(sample.cluster, weighted(sample.counts, scores))[1]


def with_errors(
    estimate: Estimate, sample: Sample, risks: Risks, columns: np.ndarray, se: str, n: float
) -> tuple[Estimate, int]:
    """The estimate with sandwich errors if `se` or clusters ask, and the number of clusters."""
    bread, rank = estimate.bread, estimate.basis.rank
    if not rank or (se == "classical" and sample.cluster is None):
        return estimate, 0
    residuals = risks.score_residuals(columns)
    parts = independent_parts(sample, residuals)
    covariance = sandwich(bread, gram(parts))
    if sample.cluster is None:
        covariance = hc1(bread, gram(parts), n, rank).covariance if se == "hc1" else covariance
        return replace(estimate, covariance=covariance), 0
    factor = cluster_factor(n, rank, len(parts))
    few = _few_clusters(estimate, sample.cluster, risks, columns, residuals)
    covariance = covariance * factor if se == "hc1" else covariance
    return replace(estimate, covariance=covariance, few_clusters=few), len(parts)


def _few_clusters(
    estimate: Estimate,
    cluster: np.ndarray,
    risks: Risks,
    columns: np.ndarray,
    residuals: np.ndarray,
) -> FewClusters | None:
    """Each row's share of the information is that of the equivalent Poisson regression.

    One constant stands for the baseline hazard, which also uses up some of each cluster.
    """
    exposed = -residuals  # expected events, times the distance from the others at risk
    exposed[risks.sets.event] += risks.schoenfeld(columns)
    whitener, expected = estimate.bread_root(), np.maximum(risks.expected, 1e-300)
    total = np.sqrt(risks.weights @ expected)
    roots = np.c_[exposed @ whitener, expected / total] * np.sqrt(risks.weights / expected)[:, None]
    scores = weighted(risks.weights, np.c_[residuals @ whitener, risks.score / total])
    labels, sums = sum_by(cluster, np.c_[scores, np.sum(roots**2, axis=1)])
    if not (chosen := singled_out(sums[:, -1])).any():
        return None
    order = np.argsort(cluster, kind="stable")
    starts = np.r_[np.searchsorted(cluster[order], labels), len(order)]
    own = [root_of(roots[order[starts[g] : starts[g + 1]]]) for g in np.flatnonzero(chosen)]
    for root in own:
        lengths = np.linalg.norm(root, axis=1, keepdims=True)
        root /= np.where(lengths**2 > _NEARLY_FULL, lengths, 1.0)
    padded = np.pad(whitener, ((0, 0), (0, 1)))
    return FewClusters.of(padded, own, sums[chosen, :-1], sums[~chosen, :-1])
