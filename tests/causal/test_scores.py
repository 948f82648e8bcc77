"""The sandwich, Wald's test and the coefficient table, with no model around them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from shrinkwood.causal.scores import RowSampling, as_estimates, average_score, project


@pytest.mark.parametrize("clustered", [False, True])
def test_counted_rows_have_the_inference_of_repeated_ones(clustered):
    rng = np.random.default_rng(0)
    X = sm.add_constant(rng.normal(size=(80, 2)))
    y = X[:, 1] * (0.3 + rng.normal(size=80))
    counts, firms = rng.integers(1, 4, 80), rng.integers(12, size=80)
    rows = np.repeat(np.arange(80), counts)
    kind = {"cov_type": "cluster", "cov_kwds": {"groups": firms[rows]}}
    peer = sm.OLS(y[rows], X[rows]).fit(use_t=True, **(kind if clustered else {"cov_type": "HC1"}))

    sampling = RowSampling(1.0 * counts, counts, firms if clustered else None)
    slopes = as_estimates(*project(X, y, sampling), sampling, rank=3)
    expected = [peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()]
    assert_allclose(slopes.table(), np.column_stack(expected))
    test = slopes.transformed(slopes.values[1:], np.eye(3)[1:], pd.RangeIndex(2)).joint_test()
    assert_allclose(test, [peer.fvalue, 2, peer.f_pvalue])


def test_influence_values_give_the_standard_error_of_a_mean():
    y = np.random.default_rng(0).normal(size=30)
    covariance = average_score(y, RowSampling(np.ones(30), np.ones(30), None)).covariance
    assert (covariance.matrix.item(), covariance.df) == pytest.approx((y.var(ddof=1) / 30, 29))
