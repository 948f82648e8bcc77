"""The meat of errors clustered in several ways, as by firm and by year. Plain arrays only."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from shrinkwood.numerics.products import gram

_MANY_CELLS = 50_000


def crossed(ways: Sequence[np.ndarray]) -> np.ndarray:
    """A code from 0 for each combination of labels that occurs."""
    codes = pd.factorize(ways[0])[0]
    for way in ways[1:]:
        way_codes, labels = pd.factorize(way)
        codes *= len(labels)
        codes += way_codes
        del way_codes
        codes = pd.factorize(codes)[0]
    return codes


def multiway_meat(
    ways: Sequence[np.ndarray],
    sums_by_way: Sequence[np.ndarray],
    sums_by: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Cameron, Gelbach and Miller's (2011): that of each way, less what was counted twice.

    `sums_by_way` holds the scores summed by each way, and `sums_by` sums them by other codes.
    """
    meat = sum(map(gram, sums_by_way[1:]), gram(sums_by_way[0]))
    for count in range(2, len(ways) + 1):
        for chosen in combinations(ways, count):
            meat = meat - (-1) ** count * _meat_of_cells(crossed(chosen), sums_by)
    return meat


def _meat_of_cells(cells: np.ndarray, sums_by: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """If nearly each row is a cell, their sums would copy the table, so they go in batches."""
    count, size = int(cells.max()) + 1, max(_MANY_CELLS, -(-len(cells) // 5))
    if count <= size:
        return gram(sums_by(cells))

    def of_batch(first: int) -> np.ndarray:
        lead = min(first, 1)  # the cells before and after this batch make one sum each
        codes = cells - (first - lead)
        return gram(sums_by(codes.clip(0, lead + size, out=codes))[lead : lead + size])

    meats = list(map(of_batch, range(0, count, size)))
    return sum(meats[1:], meats[0])


def make_psd(covariance: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """A covariance with these standard errors, whose correlations are near those of a matrix that
    may have negative eigenvalues. Working on correlations, it depends on no unit."""
    if not np.isfinite(covariance).all():
        return covariance
    scales = np.where(errors > 0, errors, 1.0)
    correlation = covariance / np.outer(scales, scales)
    np.fill_diagonal(correlation, 1.0)
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.maximum(values, 0.0))
    root *= (errors / np.linalg.norm(root, axis=1))[:, None]
    return root @ root.T
