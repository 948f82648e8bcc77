"""The tests that a column has one distribution in all the groups of a summary table.

Each gives its p-value, NaN if the rows allow none, and its name.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from shrinkwood.design.frames.table import Factor
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.descriptive import GroupedRows
from shrinkwood.inference.wald import joint_p_value, wald_test
from shrinkwood.language import _

_LEAST_EXPECTED = 5  # Cochran's rule for the chi-squared approximation
_RANDOM_TABLES = 20_000


class GroupTest(NamedTuple):
    p_value: float = np.nan
    name: str = ""


def number_test(values: np.ndarray, rows: GroupedRows, *, on_ranks: bool) -> GroupTest:
    used = ~np.isnan(values) & (rows.codes < rows.n_compared)
    x, groups = values[used], np.unique(rows.codes[used], return_inverse=True)[1]
    sizes = np.bincount(groups)
    if len(sizes) < 2 or x.min() == x.max():
        return GroupTest()
    weights = np.ones(len(x)) if rows.weights is None else rows.weights[used]
    if on_ranks:
        ties = np.unique(x, return_inverse=True)[1]
        tied = np.bincount(ties, weights)
        x = (np.cumsum(tied) - tied / 2)[ties]
    x = x - np.average(x, weights=weights)
    totals = np.bincount(groups, weights)
    means = np.bincount(groups, weights * x) / totals
    if on_ranks and rows.weights is None:
        p_value = joint_p_value((len(x) - 1) * (sizes @ means**2) / (x @ x), len(sizes) - 1)
        return GroupTest(p_value, _("Wilcoxon") if len(sizes) == 2 else _("Kruskal–Wallis"))
    if sizes.min() < 2:
        return GroupTest()
    residuals = x - means[groups]
    if rows.survey is None:
        name = _("Welch on ranks") if on_ranks else _("Welch")
        variances, df_by_group = _variances_of_means(residuals, weights / totals[groups], groups)
        return GroupTest(_welch(means, variances, df_by_group), name)
    shares, distances = np.zeros((len(values), len(sizes))), np.zeros((len(values), 1))
    shares[used, groups], distances[used, 0] = weights / totals[groups], residuals
    covariance, gaps = rows.covariance(shares, distances), np.diff(np.eye(len(sizes)), axis=0)
    df = _degrees(covariance, len(x)) + 1 - len(sizes)
    name = _("Wald on ranks") if on_ranks else _("Wald")  # on ranks: Lumley and Scott (2013)
    return GroupTest(wald_test(gaps @ means, covariance.of(gaps), df).p_value, name)


def _degrees(covariance: Covariance, n_used: int) -> float:
    """The design's degrees of freedom, to which the rows that lack a value add none."""
    return min(covariance.df or np.inf, n_used - 1)


def _variances_of_means(
    residuals: np.ndarray, shares: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By group, with Satterthwaite's degrees of freedom. For equal `shares`, s²/n and n - 1.

    Each squared residual is scaled to be unbiased, or tests on small groups would reject too often.
    """
    squares = np.bincount(groups, shares**2)
    variances = np.bincount(groups, (shares * residuals) ** 2 / (1 - 2 * shares + squares[groups]))
    return variances, np.maximum(squares**2 / np.bincount(groups, shares**4) - 1, 1)


def _welch(means: np.ndarray, variances: np.ndarray, df: np.ndarray) -> float:
    """Welch's (1951) analysis of variance, which for two groups is his t test.

    `variances` are those of the means.
    """
    if not variances.any():
        return np.nan
    # A constant group is the limit of a very precise one.
    k, precisions = len(means), 1 / np.maximum(variances, 1e-14 * variances.max())
    shares = precisions / precisions.sum()
    correction = np.sum((1 - shares) ** 2 / df) / (k**2 - 1)
    chi2 = precisions @ (means - shares @ means) ** 2 / (1 + 2 * (k - 2) * correction)
    return float(joint_p_value(chi2, k - 1, 1 / (3 * correction)))


def levels_test(factor: Factor, rows: GroupedRows) -> GroupTest:
    used = (factor.codes >= 0) & (rows.codes < rows.n_compared)
    (groups, group_codes), (levels, level_codes) = (
        np.unique(codes[used], return_inverse=True) for codes in (rows.codes, factor.codes)
    )
    shape = len(groups), len(levels)
    if min(shape) < 2:
        return GroupTest()
    cells = np.ravel_multi_index((group_codes, level_codes), shape)
    weights = None if rows.weights is None else rows.weights[used] / rows.weights[used].mean()
    observed = np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / len(cells)
    chi2 = np.sum((observed - expected) ** 2 / expected)
    if weights is not None:
        return GroupTest(_rao_scott(chi2, observed, cells, weights, used, rows), _("Rao–Scott"))
    if expected.min() < _LEAST_EXPECTED:
        return GroupTest(_fisher(observed), _("Fisher"))
    return GroupTest(joint_p_value(chi2, (shape[0] - 1) * (shape[1] - 1)), _("chi-squared"))


def _fisher(observed: np.ndarray) -> float:
    """Beyond two by two, from random tables with these margins, always the same ones."""
    from scipy import stats

    if observed.shape == (2, 2):
        return float(stats.fisher_exact(observed).pvalue)
    tables = stats.random_table(observed.sum(axis=1), observed.sum(axis=0), seed=0)
    # Given its margins, a table's probability falls as the product of its cells' factorials grows.
    bound, batch = special.gammaln(observed + 1).sum() * (1 - 1e-12), 1000
    as_extreme = sum(
        np.count_nonzero(special.gammaln(tables.rvs(batch) + 1).sum(axis=(1, 2)) >= bound)
        for _batch in range(_RANDOM_TABLES // batch)
    )
    return float((1 + as_extreme) / (1 + _RANDOM_TABLES))


def _rao_scott(
    chi2: float,
    observed: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    used: np.ndarray,
    rows: GroupedRows,
) -> float:
    """Pearson's statistic with Rao and Scott's (1984) second-order correction, as an F."""
    n, counts = len(cells), observed.ravel()
    interactions = np.kron(*(linalg.helmert(size) for size in observed.shape)).T
    scaled = interactions * np.divide(n, counts, np.zeros(len(counts)), where=counts > 0)[:, None]
    shares, distances = np.zeros((len(used), 1)), np.zeros((len(used), interactions.shape[1]))
    shares[used, 0], distances[used] = weights / n, scaled[cells] - counts @ scaled / n
    covariance = rows.covariance(shares, distances)
    design_effects = np.linalg.pinv(interactions.T @ scaled / n) @ covariance.matrix
    total = np.trace(design_effects)
    df = total**2 / np.trace(design_effects @ design_effects)
    return float(joint_p_value(chi2 / total * df, df, df * _degrees(covariance, n)))
