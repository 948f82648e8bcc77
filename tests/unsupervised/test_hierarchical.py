"""Hierarchical clustering against SciPy, and its freedom from the order of rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy

import shrinkwood as sw
from shrinkwood.unsupervised.hierarchical import LINKAGES

every_linkage = pytest.mark.parametrize("linkage", LINKAGES)


@every_linkage
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_tree_is_scipys(linkage, form):
    X = np.random.default_rng(0).normal(size=(150, 4)) * [1, 10, 100, 0.1]
    model = sw.Hierarchical(linkage=linkage, n_clusters=5).fit(form(X))
    expected = hierarchy.linkage(X / X.std(axis=0, ddof=1), linkage)
    assert_allclose(model.heights_, expected[:, 2], rtol=1e-9)
    assert_allclose(hierarchy.cophenet(model.linkage_matrix_), hierarchy.cophenet(expected))
    groups = {i: [i] for i in range(150)}
    for node, (left, right) in enumerate(expected[:145, :2].astype(int), 150):
        groups[node] = groups.pop(left) + groups.pop(right)
    assert sorted(map(sorted, groups.values())) == [
        np.flatnonzero(model.labels_ == c).tolist() for c in range(5)
    ]
    assert_array_equal(model.predict(form(X)), model.labels_)
    assert_array_equal(model.cut(5), model.labels_)


@every_linkage
def test_ties_owe_nothing_to_row_order_or_spelling(linkage):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.integers(4, size=(90, 2)), columns=["a", "b"])
    data["g"] = rng.choice(["u", "v", "w"], 90)
    order = rng.permutation(90)
    other = data.iloc[order].replace({"g": {"u": "z", "w": "a"}})
    first, second = (sw.Hierarchical("~ .", linkage=linkage).fit(t) for t in (data, other))
    assert_allclose(second.heights_, first.heights_, atol=1e-9)
    assert_array_equal(second.labels_, pd.factorize(first.labels_[order])[0])


def test_a_new_row_joins_its_nearest_neighbour():
    model = sw.Hierarchical("~ x", n_clusters=2, linkage="single").fit({"x": [*range(21), 25]})
    assert model.predict({"x": [21, 24]}).tolist() == [0, 1]


def test_too_many_rows_are_refused_at_once():
    with pytest.raises(sw.ShrinkwoodError, match=r"200,000 rows would take 320 GB.*KMeans"):
        sw.Hierarchical().fit(np.arange(200_000.0)[:, None])


def test_bad_requests_are_named():
    with pytest.raises(sw.ShrinkwoodError, match="linkage='median'"):
        sw.Hierarchical(linkage="median").fit(np.eye(4))
    with pytest.raises(sw.ShrinkwoodError, match="2 distinct points, 3 clusters"):
        sw.Hierarchical().fit([[0], [0], [1], [1]]).cut(3)
