"""Sandwich covariances from scores, a row per observation or per cluster. Plain arrays only."""

import numpy as np


def sum_by(labels: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in order, and the sum of the rows of `values` under each."""
    order = np.argsort(labels, kind="stable")
    ordered = labels[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    return ordered[starts], np.add.reduceat(values[order], starts)


def hc1_factor(n: float, rank: int) -> float:
    """MacKinnon and White's (1985) allowance for the coefficients estimated."""
    return n / (n - rank)


def cluster_factor(n: float, rank: int, n_clusters: int) -> float:
    """Stata's small-sample factor for Liang and Zeger's (1986) covariance."""
    return n_clusters / (n_clusters - 1) * (n - 1) / (n - rank)


def sandwich(bread: np.ndarray, meat: np.ndarray) -> np.ndarray:
    return bread @ meat @ bread


def chi_squared(values: np.ndarray, covariance: np.ndarray) -> float:
    """Wald's statistic; NaN where the covariance cannot tell, as with too few clusters."""
    if not covariance.size or not np.isfinite(covariance).all():
        return np.nan
    variances, axes = np.linalg.eigh(covariance)
    if variances[0] <= 1e-12 * variances[-1]:
        return np.nan
    return float(np.sum((values @ axes) ** 2 / variances))
