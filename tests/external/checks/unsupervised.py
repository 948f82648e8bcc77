"""prcomp, hclust and kmeans."""

from numpy.testing import assert_allclose, assert_array_equal

import shrinkwood as sw


def check_pca(case, expected, data):
    model = sw.PCA(case["formula"]).fit(data)
    assert (model.n_rows_, model.n_dropped_) == (expected["n"], expected["n_dropped"])
    assert list(model.loadings_.index) == expected["terms"]
    assert_allclose(model.sdev_, expected["sdev"], rtol=1e-8)
    assert_allclose(model.loadings_, expected["loadings"], rtol=1e-8)


def check_hclust(case, expected, data):
    linkage = case["args"]["method"].removesuffix(".D2")
    model = sw.Hierarchical(case["formula"], linkage=linkage, n_clusters=case["args"]["k"])
    model.fit(data)
    assert_allclose(model.heights_, expected["heights"], rtol=1e-8)
    assert_array_equal(model.labels_, expected["labels"])


def check_kmeans(case, expected, data):
    for seed in range(10):
        model = sw.KMeans(case["formula"], n_clusters=case["args"]["k"], random_state=seed)
        model.fit(data)
        assert_allclose(model.inertia_, expected["within_ss"], rtol=1e-8)
        assert_allclose(model.total_ss_, expected["total_ss"], rtol=1e-8)
        assert_array_equal(model.labels_, expected["labels"])
        assert_array_equal(model.sizes_, expected["sizes"])
