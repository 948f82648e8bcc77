"""rpart's trees and grf's average effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkwood as sw


def check_tree(case, expected, data):
    args, classes = case["args"], case["args"]["method"] == "class"
    model = (sw.TreeClassifier if classes else sw.TreeRegressor)(
        case["formula"],
        max_depth=args["maxdepth"],
        min_leaf=args["minbucket"],
        min_split=args["minsplit"],
        alpha=0,
    ).fit(data)
    assert (model.n_rows_, model.n_dropped_) == (expected["n"], expected["n_dropped"])
    used = data.dropna(subset=case["formula"].split()[0])
    whole, tree = expected.get("unpruned", expected), model.trees_
    assert model.n_leaves_ == whole["leaves"]
    leaves = tree.leaves(model.protocol.read_new(used).features())[:, 0]
    assert_array_equal(pd.factorize(leaves)[0], whole["leaf"])

    features = model.design_.feature_list()
    splits = sorted(whole["splits"], key=lambda split: split["gain"])
    for ours, theirs in zip(np.argsort(tree.gain), splits, strict=True):
        assert features[tree.column[ours]].name == theirs["variable"]
        assert tree.gain[ours] == pytest.approx(theirs["gain"], rel=1e-8)
        if theirs["threshold"] is not None:
            assert tree.threshold[ours] == pytest.approx(theirs["threshold"], rel=1e-8)

    if classes:
        assert model.classes_.tolist() == expected["classes"]
        assert model.predict(used).tolist() == whole["predictions"]
        first_rows = np.unique(whole["leaf"], return_index=True)[1]
        assert_allclose(model.predict_proba(used)[first_rows], whole["leaf_proba"], atol=1e-8)
    else:
        assert_allclose(model.predict(used), expected["predictions"], rtol=1e-8)
        assert_allclose(model.pruning_path_["alpha"], expected["path"]["alpha"], rtol=1e-8)
        assert_allclose(model.pruning_path_["loss"], expected["path"]["rss"], rtol=1e-8)
        assert_array_equal(model.pruning_path_["n_leaves"], expected["path"]["leaves"])


def check_causal(case, expected, data):
    args = case["args"]
    model = sw.CausalForest(case["formula"], treatment=args["treatment"], n_trees=args["num_trees"])
    # R leaves out the rows that lack a predictor; the forest would route them.
    effect = model.fit(data.dropna(subset=expected["terms"])).average_effect()
    assert model.n_rows_ == expected["n"]
    assert effect["estimate"] == pytest.approx(expected["ate"], abs=expected["tol"]["ate"])
    assert effect["std_error"] == pytest.approx(expected["se"], abs=expected["tol"]["se"])
