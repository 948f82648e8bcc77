"""The sandwich covariance of any estimator that sets a sum of scores to zero. Plain arrays only.

Scores have a row per observation and a column per parameter. The bread inverts their derivative;
influence values are scores whose bread is the identity.
"""

from typing import NamedTuple

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.numerics.products import gram, weighted


class Sandwich(NamedTuple):
    """`df` is that of Student's t: rows less the rank, or clusters less one."""

    covariance: np.ndarray
    df: float


def robust_covariance(
    scores: np.ndarray,
    bread: np.ndarray | None = None,
    *,
    counts: np.ndarray | None = None,
    clusters: np.ndarray | None = None,
    rank: int = 1,
) -> Sandwich:
    """HC1 or, given each row's cluster, CR1; for rows that are all at hand.

    Each row stands `counts` times, and has the score of one copy. `rank` counts the coefficients
    that the correction allows for: at 1, it is n / (n - 1) over rows or clusters, as for a mean.
    """
    scores = scores.reshape(len(scores), -1)
    bread = np.eye(scores.shape[1]) if bread is None else bread
    n = float(len(scores) if counts is None else counts.sum())
    if clusters is None:
        return hc1(bread, gram(scores, counts), n, rank)
    sums = sum_by(clusters, weighted(counts, scores))[1]
    return clustered(bread, gram(sums), n, rank, len(sums))


def sandwich(bread: np.ndarray, meat: np.ndarray) -> np.ndarray:
    return bread @ meat @ bread.T


def hc1(bread: np.ndarray, meat: np.ndarray, n: float, rank: int) -> Sandwich:
    """With MacKinnon and White's (1985) allowance for the coefficients estimated."""
    factor = n / (n - rank) if n > rank else np.nan
    return Sandwich(sandwich(bread, meat * factor), n - rank)


def clustered(bread: np.ndarray, meat: np.ndarray, n: float, rank: int, fewest: int) -> Sandwich:
    """Liang and Zeger's (1986). As in fixest, the way with the `fewest` clusters counts."""
    return Sandwich(sandwich(bread, meat * cluster_factor(n, rank, fewest)), fewest - 1.0)


def cluster_factor(n: float, rank: int, n_clusters: int) -> float:
    """Stata's small-sample factor."""
    if n_clusters < 2:
        raise ShrinkwoodError("Clustered errors need two clusters or more, but there is one.")
    return n_clusters / (n_clusters - 1) * (n - 1) / (n - rank) if n > rank else np.nan


def sum_by(labels: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in order, and the sum of the rows of `values` under each."""
    order = np.argsort(labels, kind="stable")
    ordered = labels[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    return ordered[starts], np.add.reduceat(values[order], starts)
