"""Clustering on principal components against FactoMineR's HCPC."""

import numpy as np
import pandas as pd

import shrinkwood as sw
from tests.reference.support import data_of, each_case, fitted


@each_case("hcpc")
def test_the_number_of_clusters_and_their_rows(case):
    model, data = fitted(sw.Hierarchical, case), data_of(case)
    scores = pd.DataFrame(fitted(sw.PCA, case).transform(data))

    def inertia(labels):
        return ((scores - scores.groupby(np.array(labels)).transform("mean")) ** 2).to_numpy().sum()

    assert model.n_clusters_ == max(case["labels"]) + 1
    assert (model.predict(data) == model.labels_).all()
    # R's k-means visits the rows in another order, and may stop in a worse local minimum.
    is_same = model.labels_ == case["labels"]
    assert is_same.all() or inertia(model.labels_) < inertia(case["labels"])
