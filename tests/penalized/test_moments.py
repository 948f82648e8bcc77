"""A gaussian fit needs nothing but summaries of blocks of rows."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from shrinkwood.numerics.moments import joint_moments
from tests.penalized.problems import simulate


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_merged_moments_are_those_of_all_the_rows(form):
    X, y = simulate("gaussian", 90, 4, density=0.5)
    X[:, 1] += 1e6
    weights = np.linspace(0.5, 3, 90)
    blocks = np.split(np.arange(90), [0, 1, 40])
    total = reduce(add, (joint_moments(form(X), y, weights, rows=rows) for rows in blocks))
    both = np.column_stack([X, y])
    assert (total.n, total.weight) == pytest.approx((90, weights.sum()))
    assert_allclose(total.mean, np.average(both, axis=0, weights=weights))
    covariance = np.cov(both.T, aweights=weights, ddof=0)
    assert_allclose(total.cross / total.weight, covariance, atol=1e-9)
