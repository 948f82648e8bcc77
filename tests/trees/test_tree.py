"""Single trees: pruning, rules, and the faults that other packages have."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

import shrinkwood as sw
from shrinkwood.runtime.records import check_record
from tests.support import small_table


def noisy(n=300, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"x": rng.normal(size=n), "z": rng.normal(size=n), "g": rng.choice(list("abcd"), n)}
    )
    y = 2 * (table["x"] > 0) + table["z"] + table["g"].isin(["a", "c"]) + rng.normal(size=n)
    labels = {"two": np.where(y > 1.5, "yes", "no"), "three": np.digitize(y, [1, 2.5])}
    return table.assign(y=y, w=rng.uniform(0.2, 2, n), **labels)


def test_pruning_path_is_that_of_scikit_learn():
    data = noisy(500)
    X = data[["x", "z"]].to_numpy(np.float32)
    path = sw.TreeRegressor(min_leaf=2, alpha=0).fit(X, data["y"]).pruning_path_
    theirs = DecisionTreeRegressor(min_samples_leaf=2).cost_complexity_pruning_path(X, data["y"])
    assert_allclose(path["alpha"], 500 * theirs.ccp_alphas, atol=1e-9)
    assert_allclose(path["loss"], 500 * theirs.impurities)
    assert path["cv_mean"].isna().all()


def mean_loss(model, data, response):
    if response == "y":
        return np.average((model.predict(data) - data["y"]) ** 2, weights=data["w"])
    errors = model.predict_proba(data) - (data[[response]].to_numpy() == model.classes_)
    return np.average(np.sum(errors**2, axis=1), weights=data["w"])


@pytest.mark.parametrize("response", ["y", "two", "three"])
@pytest.mark.parametrize("terms", ["x + z + g", "x + I(scale(z)^2) + g"])
def test_cross_validation_equals_a_loop(response, terms):
    data, kind = noisy(), sw.TreeRegressor if response == "y" else sw.TreeClassifier

    def fit(rows, **settings):
        return kind(f"{response} ~ {terms}", min_leaf=20, weights="w", **settings).fit(rows)

    folds = list(KFold(3).split(data))
    path = fit(data, cv=folds).pruning_path_
    middles = [*np.sqrt(path["alpha"] * path["alpha"].shift(-1))[:-1], 1e9]
    for entry, middle in zip(path.itertuples(), middles, strict=True):
        subtree = fit(data, alpha=entry.alpha)
        assert subtree.n_leaves_ == entry.n_leaves
        assert 300 * mean_loss(subtree, data, response) == pytest.approx(entry.loss)
        pairs = [(data.iloc[train], data.iloc[test]) for train, test in folds]
        losses = [mean_loss(fit(a, alpha=middle * 2 / 3), b, response) for a, b in pairs]
        mean = np.average(losses, weights=[b["w"].sum() for _, b in pairs])
        # Gini's sum counts both of two classes, and the Brier score only one.
        assert entry.cv_mean == pytest.approx(mean / 2 if response == "two" else mean)


def test_the_rules_choose_from_the_curve():
    data = noisy()
    best, simple = (sw.TreeRegressor("y ~ x + z + g", rule=r).fit(data) for r in ("min", "1se"))
    path = best.pruning_path_
    lowest = path.loc[path["cv_mean"].idxmin()]
    assert (best.alpha_, best.n_leaves_) == (lowest["alpha"], lowest["n_leaves"])
    near = path[path["cv_mean"] <= lowest["cv_mean"] + lowest["cv_se"]]
    assert simple.n_leaves_ == near["n_leaves"].min()


def test_noise_is_pruned_to_the_root():
    data = noisy()
    tree = sw.TreeRegressor("w ~ x + z + g", rule="1se").fit(data)
    assert tree.rules().to_dict("list") == {
        "rule": ["all rows"],
        "prediction": [pytest.approx(data["w"].mean())],
        "n": [300],
    }


def test_an_interaction_with_no_main_effect_is_found():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 20)
    tree = sw.TreeClassifier().fit(X, X[:, 0] ^ X[:, 1])
    assert tree.score(X, X[:, 0] ^ X[:, 1]) == 1
    assert tree.pruning_path_["n_leaves"].tolist() == [4, 1]


def test_each_rule_selects_its_rows():
    data = noisy(400).assign(x=lambda d: 1.7e9 + 1e3 * d["x"])
    tree = sw.TreeRegressor("y ~ x + z", alpha=0).fit(data)
    for leaf in tree.rules().itertuples():
        rows = data.query(leaf.rule.replace("≤", "<="))
        assert (len(rows), rows["y"].mean()) == (leaf.n, pytest.approx(leaf.prediction))


@pytest.mark.parametrize(
    ("values", "rules"),
    [
        ([1, 2, 3, 4], ["x ≤ 2.5", "x > 2.5"]),
        ([1, np.nan, 3, 4], ["(x ≤ 2 or missing)", "x > 2"]),
        ([1, 2, np.nan, np.nan], ["x is not missing", "x is missing"]),
        (list("adbc"), ["x in {a, d}", "x in {b, c}"]),
        (["a", "a", None, "b"], ["x = a", "(x = b or missing)"]),
        (["a", "c", None, "b"], ["x in {a, c}", "(x = b or missing)"]),
        (pd.date_range("2020-03-01", periods=4), ["x ≤ 2020-03-02", "x > 2020-03-02"]),
    ],
)
def test_rules_read_well(values, rules):
    tree = sw.TreeRegressor("y ~ x", alpha=0).fit(pd.DataFrame({"x": values, "y": [0, 0, 1, 1]}))
    assert tree.rules()["rule"].tolist() == rules


def test_a_level_that_a_node_never_saw_follows_the_larger_child():
    data = pd.DataFrame(
        {"x": [0] * 6 + [1] * 3, "g": list("aabbbbcab"), "y": [0, 0, 1, 1, 1, 1, 9, 9, 9]}
    )
    for kept in (data, data.assign(g=data["g"].replace({"a": "b", "b": "a"}))):
        tree = sw.TreeRegressor("y ~ x + g", alpha=0).fit(kept)
        assert tree.predict(pd.DataFrame({"x": 0, "g": ["c", None]})).tolist() == [1, 1]


@pytest.mark.parametrize("model", [sw.TreeClassifier(), sw.ForestClassifier(n_trees=50)])
@pytest.mark.parametrize(
    "x", [1.7e9 + np.arange(40), 1e-7 * np.arange(40), 1 + 2.0**-52 * np.arange(40)]
)
def test_no_precision_is_lost(model, x):
    y = np.arange(40) >= 20
    assert model.fit(x[:, None], y).score(x[:, None], y) == 1
    assert getattr(model, "n_leaves_", 2) == 2


def test_a_shifted_response_or_an_outlier_costs_no_digits():
    data = noisy().assign(y=lambda d: np.round(d["y"] * 1024) / 1024)
    plain = sw.TreeRegressor("y ~ x + z + g").fit(data)
    shifted = sw.TreeRegressor("y ~ x + z + g").fit(data.assign(y=data["y"] + 1.7e9))
    assert shifted.rules()["rule"].equals(plain.rules()["rule"])
    y = np.append(np.arange(19) // 5 * 1e-6, 1e12)
    tree = sw.TreeRegressor(alpha=0).fit(np.arange(20)[:, None], y)
    assert tree.predict(np.arange(10)[:, None]).tolist() == y[:10].tolist()


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ g + z"])
def test_counts_equal_repeated_rows(formula):
    data, counts = small_table(), [3, 1, 1, 1, 1, 1, 1, 3]
    model = sw.TreeRegressor(formula, min_leaf=3, alpha=0)
    rules, path = model.fit(data, sample_weight=counts).rules(), model.pruning_path_
    model.fit(data.loc[data.index.repeat(counts)])
    pd.testing.assert_frame_equal(rules, model.rules())
    pd.testing.assert_frame_equal(path, model.pruning_path_)


def test_weights_far_apart_leave_no_child_empty():
    data = noisy()
    counts = 10.0 ** np.random.default_rng(0).uniform(-20, 20, 300)
    for model in (
        sw.TreeRegressor("y ~ x + z + g", alpha=0),
        sw.ForestClassifier("two ~ x + g", n_trees=20),
    ):
        check_record(model.fit(data, sample_weight=counts).trees_)
        assert np.isfinite(model.trees_.value).all()


@pytest.mark.parametrize("model", [sw.TreeRegressor(), sw.ForestRegressor()])
def test_defaults_learn_from_thirty_rows(model):
    x = np.arange(30.0)
    assert model.fit(x[:, None], x).score(x[:, None], x) > 0.95


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_leaf": 5}, "min_leaf=5 allows no split"),
        ({"min_split": 9}, "min_split=9 allows no split"),
        ({"max_depth": 0}, "max_depth=0"),
        ({"alpha": -1}, "alpha=-1"),
        ({"rule": "best"}, "rule='best'"),
        ({"formula": "y ~ 1"}, "needs a predictor"),
        ({"formula": "I(10^(10*y)) ~ x"}, "Rescale it"),
    ],
)
def test_impossible_requests_name_their_cause(settings, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.TreeRegressor(**{"formula": "y ~ x"} | settings).fit(small_table())


def test_one_class_is_refused():
    with pytest.raises(sw.ShrinkwoodError, match="y has a single class"):
        sw.TreeClassifier("y ~ x").fit(small_table().assign(y="a"))


def test_a_very_deep_tree(tmp_path):
    X, y = np.arange(4000.0)[:, None], np.arange(4000) % 2
    tree = sw.TreeClassifier(alpha=0, min_leaf=1).fit(X, y)
    assert tree.nodes()["depth"].max() > 1900
    assert len(tree.rules()) == 4000
    sw.save(tree, tmp_path / "deep.swm")
    assert_array_equal(sw.load(tmp_path / "deep.swm").predict(X), y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_factor_with_5000_levels(n_classes):
    level = np.random.default_rng(0).permutation(np.arange(30_000) % 5000)
    data = pd.DataFrame({"g": [f"g{k}" for k in level], "y": level % n_classes})
    tree = sw.TreeClassifier("y ~ g", cv=3, rule="1se", alpha=1).fit(data)
    assert (tree.score(data), len(tree.rules())) == (1, n_classes)
    assert sw.ForestClassifier("y ~ g", n_trees=20).fit(data).score(data) == 1
