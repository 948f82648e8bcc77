"""The sandwich, Wald's test and the coefficient table, with no model around them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from shrinkwood.inference.sandwich import robust_covariance
from shrinkwood.inference.wald import coefficient_table, wald_test


@pytest.mark.parametrize("clustered", [False, True])
def test_counted_rows_have_the_inference_of_repeated_ones(clustered):
    rng = np.random.default_rng(0)
    X = sm.add_constant(rng.normal(size=(80, 2)))
    y = X[:, 1] * (0.3 + rng.normal(size=80))
    counts, firms = rng.integers(1, 4, 80), rng.integers(12, size=80)
    rows = np.repeat(np.arange(80), counts)
    kind = {"cov_type": "cluster", "cov_kwds": {"groups": firms[rows]}}
    peer = sm.OLS(y[rows], X[rows]).fit(use_t=True, **(kind if clustered else {"cov_type": "HC1"}))

    scores, bread = X * (y - X @ peer.params)[:, None], np.linalg.inv(X[rows].T @ X[rows])
    clusters = firms if clustered else None
    covariance, df = robust_covariance(scores, bread, counts=counts, clusters=clusters, rank=3)
    table = coefficient_table(peer.params, np.sqrt(np.diag(covariance)), pd.RangeIndex(3), df=df)
    expected = [peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()]
    assert_allclose(table, np.column_stack(expected))
    test = wald_test(peer.params[1:], covariance[1:, 1:], df)
    assert_allclose(test, [2 * peer.fvalue, peer.f_pvalue])


def test_influence_values_give_the_standard_error_of_a_mean():
    y = np.random.default_rng(0).normal(size=30)
    covariance, df = robust_covariance((y - y.mean()) / 30)
    assert (covariance.item(), df) == pytest.approx((y.var(ddof=1) / 30, 29))
