"""The kernel ridge against scikit-learn's, with scales from finite differences."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

import shrinkwood as sw


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 5)), columns=list("abcde"))
    return data.assign(y=np.sin(data["a"] + data["b"]) + 0.1 * rng.normal(size=n))


def naive_fit(X, y, weights, scales, penalty):
    mean_distance = np.average(cdist(X * scales, X * scales), weights=np.outer(weights, weights))

    def kernel(rows):
        return np.exp(-cdist(rows * scales, X * scales) / (3 * mean_distance))

    mean = np.average(y, weights=weights)
    peer = KernelRidge(alpha=penalty, kernel="precomputed").fit(kernel(X), y - mean, weights)
    return lambda rows: peer.predict(kernel(rows)) + mean


def test_it_equals_a_naive_twin():
    data, weights = table(80), np.random.default_rng(1).integers(1, 4, 60)
    X, y = data[list("abcde")].to_numpy(), data["y"].to_numpy()[:60]
    model = sw.KernelRidge(penalty=0.2).fit(X[:60] * 100 + 1e4, y, sample_weight=weights)
    standardised, scales = X / X[:60].repeat(weights, axis=0).std(axis=0), np.ones(5)
    train = standardised[:60]
    for _ in range(2):
        f = naive_fit(train, y, weights, scales, 0.05)
        gradients = np.array([f(train + step) - f(train - step) for step in 1e-5 * np.eye(5)])
        scales = (gradients**2 @ weights) ** 0.25
    expected = naive_fit(train, y, weights, scales, 0.2)(standardised)
    assert_allclose(model.predict(X * 100 + 1e4), expected, atol=1e-7)


def test_counts_are_repeated_rows():
    data, counts = table(50), np.arange(50) % 3
    model = sw.KernelRidge("y ~ .", penalty=0.01)
    repeated = model.fit(data.loc[data.index.repeat(counts)]).predict(data)
    assert_allclose(model.fit(data, sample_weight=counts).predict(data), repeated, atol=1e-9)


def test_a_new_level_gets_the_mean_of_the_known_ones():
    data = table(60).assign(g=list("ppq") * 20)
    model = sw.KernelRidge("y ~ a + g", penalty=0.1).fit(data)
    with pytest.warns(UserWarning, match="new"):
        p, q, new = model.predict({"a": [0.5] * 3, "g": ["p", "q", "new"]})
    assert_allclose(new, (2 * p + q) / 3)


def test_with_nothing_to_learn_it_predicts_the_mean():
    data = table(30).assign(a=14.62)
    assert_allclose(sw.KernelRidge("y ~ a").fit(data).predict(data), data["y"].mean())


def test_a_long_table_is_refused():
    with pytest.raises(sw.ShrinkwoodError, match="5,001 rows of 5 columns are too many"):
        sw.KernelRidge("y ~ .").fit(table(5001))


def test_it_joins_the_default_ensemble_on_a_small_table_and_lowers_its_loss():
    train, new = table(200), table(1000, 1)
    model = sw.Ensemble("y ~ .").fit(train)
    others = sw.Ensemble("y ~ .", estimators=model.estimators_[:-1]).fit(train)
    assert isinstance(model.estimators_[-1], sw.KernelRidge)
    assert model.score(new) > others.score(new)
    assert len(sw.Ensemble("y ~ .", shares=[1, 1, 1, 1]).fit(train).estimators_) == 4
