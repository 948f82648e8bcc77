"""k-means from given centres, against scikit-learn's Lloyd iterations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans

import shrinkwood as sw

DATA = sw.datasets.load("prostate")[["lcavol", "lpsa"]]
START = DATA.iloc[[90, 3, 40]].to_numpy()


@pytest.mark.parametrize("counts", [None, np.arange(97) % 3 + 1])
def test_each_iteration_is_lloyds(counts):
    model = sw.KMeans("~ .", init=START, standardize=False).fit(DATA, sample_weight=counts)
    history = model.history_
    assert_allclose(history.loc[0, list(DATA)], START)
    for step in range(1, model.n_iter_ + 1):
        peer = KMeans(3, init=START, n_init=1, max_iter=step, tol=0).fit(DATA, sample_weight=counts)
        assert_allclose(history.loc[step, list(DATA)], peer.cluster_centers_)
        assert_allclose(history.loc[step, "inertia"], peer.inertia_)
    assert_array_equal(model.labels_, peer.labels_)
    assert_array_equal(model.predict(DATA), peer.labels_)
    assert_array_equal(model.sizes_, np.bincount(peer.labels_, counts))
    assert_allclose(model.centers_, peer.cluster_centers_)
    assert_allclose(model.inertia_, peer.inertia_)
    assert model.selection_ is None


def test_centres_are_in_the_columns_units_and_may_be_named():
    model = sw.KMeans("~ .", init=DATA.iloc[[90, 3, 40], ::-1]).fit(DATA)
    scaled = (DATA - DATA.mean()) / DATA.std()
    peer = KMeans(3, init=scaled.iloc[[90, 3, 40]], n_init=1, tol=0).fit(scaled)
    assert_array_equal(model.labels_, peer.labels_)
    assert_allclose(model.history_.loc[0, list(DATA)], START)


def test_the_pairwise_objective_is_twice_the_inertia():
    model = sw.KMeans("~ .", init=START, standardize=False).fit(DATA)
    groups = [rows for _, rows in DATA.groupby(model.labels_)]
    ordered_pairs = sum(2 * pdist(rows, "sqeuclidean").sum() / len(rows) for rows in groups)
    assert_allclose(ordered_pairs, 2 * model.inertia_)


@pytest.mark.parametrize("init", [START, START.tolist(), DATA.iloc[[90, 3, 40]]])
def test_the_history_is_saved(init, tmp_path):
    model = sw.KMeans("~ .", init=init).fit(DATA)
    sw.save(model, tmp_path / "model.swm")
    pd.testing.assert_frame_equal(sw.load(tmp_path / "model.swm").history_, model.history_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"init": [[1, 2, 3]]}, "a number for each"),
        ({"init": "random"}, "a number for each"),
        ({"init": [[1, np.nan]]}, "a number for each"),
        ({"init": START, "n_clusters": 2}, "3 centres"),
        ({"init": [[1, 1], [99, 99]]}, "Cluster 1 ends with no row"),
    ],
)
def test_bad_centres_are_refused(settings, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.KMeans("~ .", **settings).fit(DATA)


def test_the_figure_has_a_panel_per_iteration_on_the_columns_own_axes():
    points = {"x": [1, 2, 4, 5], "y": [1, 1, 3, 4]}
    model = sw.KMeans("~ .", init=[[1, 1], [2, 1]], standardize=False).fit(points)
    first, _, last = sw.plot.steps(model, points).axes
    assert first.collections[0].get_offsets().tolist() == [[1, 1]]
    assert last.collections[0].get_offsets().tolist() == [[1, 1], [2, 1]]
    assert_allclose(last.lines[-1].get_xydata(), [[4.5, 3.5]])
