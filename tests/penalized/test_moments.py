"""A gaussian fit needs nothing but summaries of blocks of rows."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from shrinkwood.numerics.moments import complements, joint_moments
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


def test_a_complement_keeps_its_digits_beside_an_outlier_or_a_heavy_part():
    X, y = simulate("gaussian", 100, 3)
    X[3, 0], X[:, 1], X[:, 2] = 1e12, np.arange(100) == 30, X[:, 2] + 1e5
    blocks = np.split(np.arange(100), 5)
    for heavy in (1, 1e12):
        weights = np.linspace(0.5, 3, 100) * np.repeat([1, 1, 1, 1, heavy], 20)
        parts = [joint_moments(X, y, weights, rows=rows) for rows in blocks]
        for rest, rows in zip(complements(parts), blocks, strict=True):
            both, kept = np.delete(np.c_[X, y], rows, axis=0), np.delete(weights, rows)
            assert (rest.n, rest.weight) == pytest.approx((80, kept.sum()))
            covariance = np.cov(both.T, aweights=kept, ddof=0)
            assert_allclose(rest.cross / rest.weight, covariance, rtol=1e-6)
            errors = rest.mean - np.average(both, axis=0, weights=kept)
            assert (np.abs(errors) <= 1e-9 * np.sqrt(covariance.diagonal())).all()
