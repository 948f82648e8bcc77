"""`PCA` against prcomp."""

import shrinkwood as sw
from tests.reference.support import agree, data_of, each_case, fitted


@each_case("pca")
def test_components(case):
    model = fitted(sw.PCA, case)
    assert (model.n_rows_, list(model.loadings_.index)) == (case["n"], case["terms"])
    agree(model.sdev_, case["sdev"])
    agree(model.loadings_, case["loadings"])
    agree(model.scores(data_of(case).loc[case["rows"]]), case["scores"])
