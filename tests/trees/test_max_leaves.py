"""Trees with a limit on their leaves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import shrinkwood as sw

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3)).astype(np.float32)
Y = X[:, 0] * X[:, 1] + X[:, 2] + RNG.normal(size=400)


@pytest.mark.parametrize("leaves", [2, 3, 7, 12])
def test_growth_is_best_first_as_in_scikit_learn(leaves):
    ours, theirs = {"max_leaves": leaves, "alpha": 0}, {"max_leaf_nodes": leaves}
    tree = sw.TreeRegressor(**ours).fit(X, Y)
    peer = DecisionTreeRegressor(min_samples_leaf=5, **theirs).fit(X, Y)
    assert tree.n_leaves_ == len(tree.rules()) == leaves
    assert_allclose(tree.predict(X), peer.predict(X))
    classes = np.digitize(Y, [-1, 1])
    peer = DecisionTreeClassifier(min_samples_leaf=5, **theirs).fit(X, classes)
    assert_allclose(
        sw.TreeClassifier(**ours).fit(X, classes).predict_proba(X), peer.predict_proba(X)
    )


def test_pruning_follows_the_limit():
    tree = sw.TreeRegressor(max_leaves=6).fit(X, Y)
    assert tree.pruning_path_["n_leaves"].max() == 6
    assert sw.TreeRegressor(max_leaves=6, rule="1se").fit(X, Y[::-1]).n_leaves_ == 1
    with pytest.raises(sw.ShrinkwoodError, match="max_leaves"):
        sw.TreeRegressor(max_leaves=1).fit(X, Y)
