"""Errors clustered in several ways at once, as by firm and by year. Plain arrays only."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.inference.few_clusters import FewClusters
from shrinkwood.inference.sandwich import Sandwich, sandwich
from shrinkwood.inference.wald import chi_squared, critical_value, standard_errors
from shrinkwood.numerics.products import gram
from shrinkwood.runtime.records import saved

_MANY_CELLS = 50_000


def crossed(ways: Sequence[np.ndarray]) -> np.ndarray:
    """A code from 0 for each combination of labels that occurs."""
    codes = pd.factorize(ways[0])[0]
    for way in ways[1:]:
        own, labels = pd.factorize(way)
        codes *= len(labels)
        codes += own
        del own
        codes = pd.factorize(codes)[0]
    return codes


def clustered_meat(
    ways: Sequence[np.ndarray],
    each_sums: Sequence[np.ndarray],
    sums_by: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Cameron, Gelbach and Miller's (2011): that of each way, less what was counted twice.

    `each_sums` holds the scores summed by each way, and `sums_by` sums them by other codes.
    """
    meat = sum(map(gram, each_sums[1:]), gram(each_sums[0]))
    for count in range(2, len(ways) + 1):
        for chosen in combinations(ways, count):
            meat = meat - (-1) ** count * _meat_of_cells(crossed(chosen), sums_by)
    return meat


def _meat_of_cells(cells: np.ndarray, sums_by: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """If nearly each row is a cell, their sums would copy the table, so they go in turns."""
    count, size = int(cells.max()) + 1, max(_MANY_CELLS, -(-len(cells) // 5))
    if count <= size:
        return gram(sums_by(cells))

    def of_turn(first: int) -> np.ndarray:
        lead = min(first, 1)  # the cells before and after this turn make one sum each
        codes = cells - (first - lead)
        return gram(sums_by(codes.clip(0, lead + size, out=codes))[lead : lead + size])

    meats = list(map(of_turn, range(0, count, size)))
    return sum(meats[1:], meats[0])


def without_negative_variances(covariance: np.ndarray, to_coefficients: np.ndarray) -> np.ndarray:
    """A difference of covariances may be none: the coefficients' negative eigenvalues become 0."""
    if not np.isfinite(covariance).all() or np.linalg.eigvalsh(covariance).min(initial=0.0) >= 0:
        return covariance
    values, vectors = np.linalg.eigh(sandwich(to_coefficients, covariance))
    excess = np.linalg.solve(to_coefficients, vectors * np.sqrt(-np.minimum(values, 0.0)))
    return covariance + excess @ excess.T


@saved("SeveralWays")
class SeveralWays(NamedTuple):
    """Tests that claim no more than any one way with few clusters allows on its own.

    Each takes the most cautious of `covariance` on `df` degrees of freedom and of the corrected
    `ways`, much as MacKinnon, Nielsen and Webb (2024) take the largest error.
    """

    covariance: np.ndarray
    df: float
    ways: list[FewClusters]

    def errors(self, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        together = standard_errors(contrasts, self.covariance), np.full(len(contrasts), self.df)
        errors, df = np.stack([together, *(way.errors(contrasts) for way in self.ways)], axis=1)
        widest = (critical_value(0.95, df) * errors).argmax(axis=0), np.arange(len(contrasts))
        return errors[widest], df[widest]  # a NaN counts as the widest

    def joint_test(self, contrasts: np.ndarray, values: np.ndarray) -> tuple[float, float]:
        chi2 = chi_squared(values, sandwich(contrasts, self.covariance))
        tests = [(chi2 / len(values), self.df)]
        tests += [way.joint_test(contrasts, values) for way in self.ways]
        return tests[np.argmax([special.fdtrc(len(values), df, f) for f, df in tests])]

    def test_covariances(self, contrasts: np.ndarray) -> list[tuple[np.ndarray, float]]:
        each = (way.test_covariances(contrasts)[0] for way in self.ways)
        return [(sandwich(contrasts, self.covariance), self.df), *each]

    def check(self) -> None:
        if any(self.covariance.shape != (len(way.whitener),) * 2 for way in self.ways):
            raise ValueError("the clusters do not match their covariance")


def corrections(
    together: Sandwich, ways: Sequence[FewClusters | None]
) -> FewClusters | SeveralWays | None:
    """What tests rest on, given each way's own correction; None where it is negligible."""
    needed = [way for way in ways if way is not None]
    return SeveralWays(*together, needed) if needed and len(ways) > 1 else ways[0]
