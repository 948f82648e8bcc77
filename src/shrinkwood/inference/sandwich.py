"""The arithmetic that the covariances share. Plain arrays only."""

import numpy as np

from shrinkwood.errors import ShrinkwoodError


def sandwich(bread: np.ndarray, meat: np.ndarray) -> np.ndarray:
    return bread @ meat @ bread.T


def cluster_factor(n: float, rank: int, n_clusters: int) -> float:
    """Stata's small-sample factor."""
    if n_clusters < 2:
        raise ShrinkwoodError("Clustered errors need two clusters or more, but there is one.")
    return n_clusters / (n_clusters - 1) * (n - 1) / (n - rank) if n > rank else np.nan
