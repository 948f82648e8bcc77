"""k-means: its kernels against naive twins, and its results against their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score, silhouette_score

import shrinkwood as sw
from shrinkwood.unsupervised import lloyd
from shrinkwood.unsupervised.kmeans_search import WeightedPoints, coreset, descend, nearest_centres


def blobs(n, p, k, spread, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(k, size=n)
    return spread * rng.normal(size=(k, p))[truth] + rng.normal(size=(n, p)), truth


def means(X, weights, labels):
    return np.array(
        [np.average(X[labels == c], 0, weights[labels == c]) for c in np.unique(labels)]
    )


def within(X, weights, labels):
    return weights @ ((X - means(X, weights, labels)[labels]) ** 2).sum(axis=1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "p", "k"), [(1, 1, 2), (121, 3, 7), (500, 20, 33)])
def test_nearest_centres_match_all_distances(form, n, p, k):
    rng = np.random.default_rng(0)
    X, centres = rng.normal(size=(n, p)), rng.normal(size=(k, p))
    squares = cdist(X, centres, "sqeuclidean")
    labels, nearest, second = nearest_centres(form(X), centres)
    assert_array_equal(labels, squares.argmin(axis=1))
    assert_allclose([nearest, second], np.sort(squares)[:, :2].T, atol=1e-11)


@pytest.mark.parametrize("iterations", [1, 4, 200])
def test_bounds_change_nothing_in_lloyds_iterations(iterations):
    X, _ = blobs(900, 3, 5, 1.5)
    weights = np.random.default_rng(1).uniform(0.5, 3, 900)
    expected = X[:8].copy()
    for _ in range(iterations):
        expected = means(X, weights, cdist(X, expected).argmin(axis=1))
    centres, labels = X[:8].copy(), np.empty(900, np.intp)
    lloyd.lloyd(X, weights, centres, labels, iterations, 0.0)
    assert_allclose(centres, expected, atol=1e-10)
    assert_array_equal(labels, cdist(X, expected).argmin(axis=1))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_no_single_move_improves_on_hartigans(form):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(40, 9)) * (rng.random((40, 9)) < 0.5), rng.uniform(1, 3, 40)
    found = descend(WeightedPoints(form(X), weights), X[:4], 100, 0.0)
    assert_allclose(found.inertia, within(X, weights, found.labels))
    for row in np.flatnonzero(np.bincount(found.labels)[found.labels] > 1):
        for other in range(4):
            moved = np.where(np.arange(40) == row, other, found.labels)
            assert within(X, weights, moved) >= found.inertia - 1e-9


def test_an_empty_cluster_is_refilled():
    X, _ = blobs(1000, 2, 2, 3)
    found = descend(WeightedPoints(X, np.ones(1000)), np.array([X[0], X[1], [1e3, 1e3]]), 100, 0.0)
    assert np.bincount(found.labels, minlength=3).all()


def test_a_coreset_has_the_sum_of_squares_of_its_table():
    X, _ = blobs(30_000, 4, 6, 3)
    small = coreset(WeightedPoints(X, np.ones(len(X))), 6, 2000, np.random.default_rng(0))
    assert small.n <= 2001
    for centres in (X[:6], X[6:9]):
        estimate = nearest_centres(small.points, centres)[1] @ small.weights
        assert_allclose(estimate, nearest_centres(X, centres)[1].sum(), rtol=0.06)


def test_a_large_table_keeps_its_tiny_far_group():
    X, truth = blobs(40_000, 3, 4, 30)
    X[:5], truth[:5] = X[:5] * 0.01 + 400, 4
    model = sw.KMeans(n_clusters=5, standardize=False).fit(X)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert model.sizes_[0] == 5


@pytest.mark.parametrize(("n", "p", "k", "spread"), [(8000, 6, 12, 1), (4000, 2, 30, 20)])
def test_the_result_is_a_fixed_point_as_good_as_scikit_learns(n, p, k, spread):
    X, _ = blobs(n, p, k, spread)
    model = sw.KMeans(n_clusters=k, standardize=False).fit(X)
    assert_allclose(model.centers_, means(X, np.ones(n), model.labels_), atol=1e-9)
    assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(model.inertia_, within(X, np.ones(n), model.labels_))
    assert model.inertia_ < 1.01 * cluster.KMeans(k, n_init=10, random_state=0).fit(X).inertia_
    assert_array_equal(
        model.set_params(n_jobs=1).fit(X).labels_, model.set_params(n_jobs=2).fit_predict(X)
    )


def test_labels_follow_the_centres_when_iterations_run_out():
    X, _ = blobs(5000, 4, 1, 0)
    model = sw.KMeans(n_clusters=6, max_iter=2).fit(X)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("method", [sw.KMeans, sw.Hierarchical])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_more_clusters_than_points_is_refused(method, form):
    X = form(np.array([[0.0], [0], [1], [1], [5], [5]]))
    with pytest.raises(sw.ShrinkwoodError, match="3 distinct points, 4 clusters requested"):
        method(n_clusters=4).fit(X)
    model = method(n_clusters=3).fit(X)
    assert_allclose(model.centers_["x0"], [0, 1, 5], atol=1e-12)
    assert model.inertia_ == pytest.approx(0, abs=1e-12)
    assert method().fit(X).n_clusters_ == 3
    with pytest.raises(sw.ShrinkwoodError, match="1 distinct point"):
        method().fit(form(np.full((5, 2), 14.62)))


def test_points_that_differ_by_round_off_are_one_point():
    X = np.array([[0.1 + 0.2], [0.3], [5.0], [5.0], [1e3]])
    assert sw.KMeans().fit(X).n_clusters_ == 3
    with pytest.raises(sw.ShrinkwoodError, match=r"3 distinct points|round-off"):
        sw.KMeans(n_clusters=4, standardize=False).fit(np.where(X > 0.3, X + 1e-12, X))


def test_rare_distinct_points_of_a_large_table_each_get_a_cluster():
    X = np.zeros((9000, 1))
    X[[10, 5000, 8999], 0] = 1, 2, 3
    assert sw.KMeans(n_clusters=4).fit(X).sizes_.tolist() == [8997, 1, 1, 1]


@pytest.mark.parametrize("method", [sw.KMeans, sw.Hierarchical])
def test_the_silhouette_chooses_k(method):
    X, truth = blobs(200, 5, 4, 6)
    model = method(standardize=False).fit(X)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert model.selection_.index.tolist() == list(range(1, 11))
    assert_allclose(model.selection_.loc[1, "inertia"], 200 * X.var(axis=0).sum())
    for k in (2, 4, 9):
        fixed = method(n_clusters=k, standardize=False).fit(X)
        assert_allclose(
            model.selection_.loc[k], [fixed.inertia_, silhouette_score(X, fixed.labels_)]
        )


def test_k_is_chosen_on_a_sample_of_a_large_table():
    assert sw.KMeans(max_clusters=5).fit(blobs(20_000, 5, 3, 8)[0]).n_clusters_ == 3


def test_the_profile_is_in_the_original_units():
    data = sw.datasets.load("hitters")
    model = sw.KMeans("~ Salary + Hits + League", n_clusters=3)
    groups = data.groupby(model.fit_predict(data))
    profile = model.profile()
    assert model.n_dropped_ == 59
    assert_array_equal(profile["size"], groups.size())
    assert_allclose(profile[["Salary", "Hits"]], groups[["Salary", "Hits"]].mean())
    assert_allclose(profile["League[N]"], groups["League"].agg(lambda g: (g == "N").mean()))
    league = data.dropna()["League"].value_counts(normalize=True)
    assert_allclose(model.total_ss_, 2 * 262 + 263 * (1 - league @ league))


def test_weights_are_repeated_rows():
    X, _ = blobs(60, 3, 3, 4)
    counts = 1 + np.arange(60) % 3
    weighted, repeated = (
        sw.KMeans().fit(X, sample_weight=counts),
        sw.KMeans().fit(X.repeat(counts, 0)),
    )
    assert_allclose(weighted.profile(), repeated.profile())
    assert_allclose(weighted.selection_.loc[3], repeated.selection_.loc[3])


def test_sparse_rows_with_a_large_offset_cluster_like_dense_ones():
    X, _ = blobs(150, 6, 3, 5)
    X = np.column_stack([np.maximum(X, 0), 1.7e9 + np.arange(150) % 7])
    dense, thin = (sw.KMeans(n_clusters=3).fit(form) for form in (X, sparse.csr_array(X)))
    assert_array_equal(thin.labels_, dense.labels_)
    assert_allclose(thin.inertia_, dense.inertia_)
    assert_array_equal(thin.predict(X), dense.predict(sparse.csr_array(X)))


@pytest.mark.parametrize("method", [sw.KMeans, sw.Hierarchical])
def test_reports_fall_into_their_kinds_with_telling_words(method):
    data = sw.datasets.reports()
    model = method("~ text(report)", n_clusters=2).fit(data)
    kinds = pd.crosstab(model.labels_, data["label"])
    assert kinds.max(axis=1).sum() >= 80
    words = model.words().groupby("cluster")["word"].agg(set)
    assert "vol" in words[kinds["vol"].idxmax()]
    assert "véhicule" in words[kinds["accident"].idxmax()]
    assert "véhicule" in str(model.summary())
    assert_array_equal(model.predict(data), model.labels_)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_clusters": 0},
        {"n_clusters": 2.5},
        {"n_init": 0},
        {"max_clusters": 1},
        {"standardize": 2},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(sw.ShrinkwoodError, match=next(iter(settings))):
        sw.KMeans(**settings).fit(np.eye(5))


def test_each_kernel_compiles_once():
    X, _ = blobs(80, 3, 2, 3)
    frozen = X.copy()
    frozen.flags.writeable = False
    for form in (X, np.asfortranarray(X), X[:, :1], frozen, X.astype("f4"), sparse.csr_array(X)):
        sw.KMeans(n_clusters=2).fit(form, sample_weight=frozen[:, 0] ** 2).predict(form)
    for kernel in (lloyd.assign, lloyd.lloyd, lloyd.hartigan, lloyd.two_least):
        assert len(kernel.signatures) == 1
