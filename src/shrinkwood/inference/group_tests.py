"""The tests that a column has one distribution in all the groups of a summary table.

Each gives its p-value, NaN if the rows allow none, and its name.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from shrinkwood.design.frames.table import Factor
from shrinkwood.inference.descriptive import GroupedRows
from shrinkwood.inference.sandwich import sandwich
from shrinkwood.inference.survey_means import as_shares
from shrinkwood.inference.wald import joint_p_value, wald_test
from shrinkwood.language import _

_LEAST_EXPECTED = 5  # Cochran's rule for the chi-squared approximation
_RANDOM_TABLES = 20_000
_NO_VARIANCE = 1e-9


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
    name = _("Wald on ranks") if on_ranks else _("Wald")  # on ranks: Lumley and Scott (2013)
    survey, gaps = rows.survey.take(used), np.diff(np.eye(len(sizes)), axis=0)
    if survey.df < 1:
        return GroupTest(np.nan, name)
    shares = np.zeros((len(x), len(sizes)))
    shares[np.arange(len(x)), groups] = weights / totals[groups]
    covariance = sandwich(gaps, survey.covariance(shares, residuals))
    df = min(survey.df, len(x) - 1) + 1 - len(sizes)
    return GroupTest(wald_test(gaps @ means, covariance, df).p_value, name)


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
    if rows.survey is None:
        squares = np.bincount(cells, (weights / n) ** 2, len(counts))
        covariance = as_shares(np.diag(squares), counts) * len(used) / (len(used) - 1)
        df_design = n - 1
    elif (df_design := min((survey := rows.survey.take(used)).df, n - 1)) < 1:
        return np.nan
    else:
        covariance = survey.covariance_of_shares(cells, len(counts))
    interactions = np.kron(*(linalg.helmert(size) for size in observed.shape))
    scaled = interactions * np.divide(n, counts, np.zeros(len(counts)), where=counts > 0)
    simple = np.linalg.pinv(scaled @ interactions.T / n, hermitian=True)
    design_effects = simple @ sandwich(scaled, covariance)
    if not (total := np.trace(design_effects)) > _NO_VARIANCE:  # the strata fix every cell
        return np.nan
    df = total**2 / np.vdot(design_effects, design_effects.T)
    return float(joint_p_value(chi2 / total * df, df, df * df_design))
