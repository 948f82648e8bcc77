"""Every route to the principal components against one plain SVD."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import shrinkwood as sw
from shrinkwood.numerics.qr import stacked
from shrinkwood.unsupervised import components


def plain_pca(X, count):
    Z = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    _, values, axes = np.linalg.svd(Z, full_matrices=False)
    axes = axes[:count].T
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
    return values[:count] / np.sqrt(len(X) - 1), axes, Z @ axes


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("n", "p", "count"),
    [(60, 5, None), (20, 70, None), (560, 510, 4), (510, 560, 4), (40_000, 8, 3)],
)
def test_components_are_those_of_the_svd(form, n, p, count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4)) @ rng.normal(size=(4, p)) + rng.normal(size=(n, p))
    X = np.maximum(X, np.median(X, axis=0)) - np.median(X, axis=0)
    model = sw.PCA(n_components=count).fit(form(X))
    sdev, loadings, scores = plain_pca(X, count or min(n - 1, p))
    assert_allclose(model.sdev_, sdev, rtol=1e-9)
    assert_allclose(model.loadings_, loadings, atol=1e-8)
    assert_allclose(model.transform(form(X)), scores, atol=1e-7)
    assert_allclose(model.variance_["share"], sdev**2 / p)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_large_offset_changes_nothing(form):
    X = np.column_stack([np.arange(40.0), np.arange(40) % 5])
    model = sw.PCA(standardize=False).fit(form(X + 1.7e9))
    assert_allclose(model.sdev_**2, [136.697917, 2.020032], atol=1e-6)
    assert_allclose(
        model.transform(form(X + 1.7e9)), sw.PCA(standardize=False).fit_transform(X), atol=1e-9
    )


@pytest.mark.parametrize(("n", "p"), [(5000, 6), (6, 50)])
def test_tiny_components_keep_their_digits(n, p):
    rng = np.random.default_rng(0)
    left = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, 4))]))[0][:, 1:]
    values = np.array([1, 1e-2, 1e-5, 1e-8])
    X = left * values @ np.linalg.qr(rng.normal(size=(p, 4)))[0].T
    model = sw.PCA(n_components=4, standardize=False).fit(X)
    assert_allclose(model.sdev_ * np.sqrt(n - 1), values, rtol=1e-6)


def test_sums_and_factors_of_separate_rows_merge():
    rng = np.random.default_rng(0)
    X, weights = rng.integers(100, size=(90, 3)) + 0.0, rng.uniform(1, 2, 90)
    parts = [(X[rows] + 1.7e9, weights[rows]) for rows in (slice(25), slice(25, None))]
    merged = components.moments_of(*parts[0]) + components.moments_of(*parts[1])
    factor = stacked([components.triangular_factor(*part, merged) for part in parts])
    expected = np.cov(X.T, aweights=weights, ddof=0) * weights.sum()
    assert_allclose(merged.cross, expected, rtol=1e-12)
    assert_allclose(factor.T @ factor, expected, rtol=1e-12)


def test_factors_weigh_the_same_whatever_their_spelling_and_the_row_order():
    data = pd.DataFrame({"x": np.sin(np.arange(30)), "g": list("aab") * 10, "flat": 14.62})
    model = sw.PCA("~ .").fit(data)
    assert list(model.loadings_.index) == ["x", "g[a]", "g[b]", "flat"]
    assert_allclose([model.total_variance_, model.n_components_], 2)
    unscaled = sw.PCA("~ .", standardize=False).fit(data)
    assert_allclose(unscaled.total_variance_, data["x"].var() + 2 * (data["g"] == "a").var())
    other = data.replace({"g": {"a": "z"}})
    respelt = sw.PCA("~ .").fit(other[::-1])
    assert_allclose(respelt.transform(other), model.transform(data), atol=1e-10)


def test_a_share_of_the_variance_sets_the_count_and_all_components_restore_the_rows():
    data = sw.datasets.load("prostate")[["lcavol", "lweight", "age", "lcp", "lpsa"]]
    whole = sw.PCA().fit(data)
    assert_allclose(whole.inverse_transform(whole.transform(data)), data, atol=1e-10)
    needed = 1 + (whole.variance_["cumulative"] < 0.8).sum()
    assert sw.PCA(n_components=0.8).fit(data).loadings_.shape == (5, needed)
    assert whole.scores(data[5:9]).index.tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"n_components": 4}, np.eye(5)[:, :3], "at most 3 components"),
        ({"n_components": 1.5}, np.eye(3), "n_components=1.5"),
        ({"n_components": 0}, np.eye(3), "n_components=0"),
        ({}, np.full((9, 2), 14.62), "Every column is constant"),
        ({}, np.ones((1, 3)), "at least two rows"),
    ],
)
def test_impossible_requests_are_named(settings, X, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.PCA(**settings).fit(X)


def test_the_summary_heads_its_loadings_in_french():
    with sw.set_language("fr"):
        text = repr(sw.PCA("~ lcavol + lpsa").fit(sw.datasets.load("prostate")).summary())
    assert "Coefficients des composantes" in text
