import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import shrinkwood as sw
from shrinkwood.interpretation.importance import permutation_importance
from shrinkwood.plot.canvas import detached


def binary_and_noise(n=500, seed=0):
    rng = np.random.default_rng(seed)
    b = rng.integers(2, size=n)
    return pd.DataFrame({"b": b, "u": rng.normal(size=n), "y": b + rng.normal(size=n)})


def linear(n, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n)})
    data["g"] = rng.choice(list("abcd"), n)
    return data.assign(y=2 * data["x"] + 3 * (data["g"] == "b") + rng.normal(size=n))


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (sw.ForestRegressor("y ~ .", n_trees=100), "out of bag"),
        (sw.BaggingRegressor("y ~ .", n_estimators=30), "out of bag"),
        (sw.BoostingRegressor("y ~ ."), "cross-validation"),
        (sw.TreeRegressor("y ~ .", alpha=0), "cross-validation"),
    ],
)
def test_a_noise_column_with_many_values_is_not_rewarded(model, rows):
    data = binary_and_noise()
    table = sw.importance(model.fit(data), data)
    assert table.attrs["rows"] == rows
    assert table.index.tolist() == ["b", "u"]
    assert abs(table["importance"]["u"]) < min(3 * table["std_error"]["u"], 0.2)


def test_a_scikit_learn_forest_is_not_judged_on_its_training_rows():
    data = binary_and_noise()
    X, y = data[["b", "u"]], data["y"]
    forest = RandomForestRegressor(10, random_state=0).fit(X, y)
    honest = sw.importance(forest, X, y, cv=5)
    assert abs(honest["importance"]["u"]) < 3 * honest["std_error"]["u"]
    assert sw.importance(forest, X, y, held_out=True)["importance"]["u"] > 0.5


def test_a_linear_term_scores_twice_its_variance():
    model = sw.OLS("y ~ x + I(x^2) + z + g").fit(linear(5000, 0))
    table = sw.importance(model, linear(5000, 1))
    expected = pd.Series({"x": 2 * 4, "g": 2 * 9 * 3 / 16, "z": 0})
    assert table.attrs["rows"] == "held out"
    assert table.index.tolist() == ["x", "g", "z"]
    assert_allclose(table["importance"], expected, rtol=0.08, atol=0.01)


def test_the_standard_error_is_the_spread_over_new_tables():
    model = sw.OLS("y ~ x").fit(linear(500, 0))
    tables = pd.concat(sw.importance(model, linear(400, s), random_state=s) for s in range(1, 80))
    assert 0.75 < tables["std_error"].mean() / tables["importance"].std() < 1.3


def test_groups_widen_the_standard_error():
    people = linear(100, 1).assign(person=range(100))
    visits = people.loc[people.index.repeat(16)]
    alone, grouped = (
        sw.importance(sw.TreeRegressor("y ~ x", groups=groups).fit(people.iloc[:80]), visits)
        for groups in (None, "person")
    )
    assert grouped["std_error"]["x"] > 2 * alone["std_error"]["x"]


def test_training_rows_in_another_order_are_not_taken_for_new_ones():
    data = binary_and_noise(100)
    model = sw.ForestRegressor("y ~ .", n_trees=10).fit(data)
    assert sw.importance(model, data[::-1], cv=3).attrs["rows"] == "cross-validation"
    with pytest.raises(sw.ShrinkwoodError, match="fitted on"):
        sw.importance(model, data, held_out=True)


def test_folds_of_one_row_borrow_values_from_the_others():
    data = linear(30, 0)
    assert sw.importance(sw.OLS("y ~ x"), data, cv=30)["importance"]["x"] > 3


@pytest.mark.parametrize("as_input", [np.asarray, sparse.csr_array])
def test_wide_tables_list_the_variables_that_matter(as_input):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1500)) * (rng.uniform(size=(400, 1500)) < 0.5)
    y = 3 * X[:, 7] + 2 * X[:, 800] + X[:, 1499]
    model = sw.Lasso(lam=0.1).fit(as_input(X[:200]), y[:200])
    table = sw.importance(model, as_input(X[200:]), y[200:], max_variables=5)
    assert (len(table), table.attrs["n_variables"]) == (5, 1500)
    assert table.index[:3].tolist() == ["x7", "x800", "x1499"]


@pytest.mark.parametrize("kind", ["permutation", "splits"])
def test_the_figure_of_a_shortened_table_says_how_many_variables_it_omits(kind):
    data = linear(100, 0)
    table = sw.importance(sw.ForestRegressor("y ~ .", n_trees=10).fit(data), data, kind=kind)
    with detached():
        figure = sw.plot.importance(table.head(2))
    assert any("2 most important variables of 3" in t.get_text() for t in figure.findobj(Text))


def test_a_pipeline_gets_the_users_own_columns():
    data = linear(300, 0)
    X, y = data[["x", "z", "g"]], np.where(data["y"] > 1, "high", "low")
    coded = make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough")
    pipeline = make_pipeline(coded, LogisticRegression()).fit(X, y)
    for held_out in (None, True):
        table = sw.importance(pipeline, X, y, held_out=held_out, cv=3)
        assert table.index.tolist() == ["x", "g", "z"]


def test_a_text_is_one_variable_and_an_offset_is_none():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"note": rng.choice(["red fox", "blue whale"], 200), "years": 2.0})
    data = data.assign(
        u=rng.normal(size=200), n=rng.poisson(np.where(data["note"] == "red fox", 9, 1))
    )
    model = sw.BoostingRegressor("n ~ text(note) + u + offset(log(years))", loss="poisson").fit(
        data
    )
    for kind in ("permutation", "loss"):
        assert sw.importance(model, data, kind=kind, cv=3).index.tolist() == ["note", "u"]


def test_a_trees_loss_and_splits_add_up():
    data = linear(300, 0)
    tree = sw.TreeRegressor("y ~ .").fit(data)
    fall = np.var(data["y"]) * len(data) - np.sum((data["y"] - tree.predict(data)) ** 2)
    assert_allclose(sw.importance(tree, kind="loss")["importance"].sum(), fall)
    assert sw.importance(tree, kind="splits")["importance"].sum() == tree.n_leaves_ - 1


def test_a_causal_forest_ranks_what_changes_the_effect():
    data = linear(800, 0).assign(treated=np.arange(800) % 2)
    data["y"] += 4 * data["treated"] * (data["z"] > 0)
    forest = sw.CausalForest("y ~ x + z", treatment="treated", n_trees=100).fit(data)
    assert sw.importance(forest, data).index[0] == "z"


def test_threads_change_nothing():
    data = linear(200, 0)
    first, second = (sw.importance(sw.OLS("y ~ ."), data, n_jobs=jobs) for jobs in (1, 2))
    assert_frame_equal(first, second, check_exact=True)


def test_fitted_folds_can_be_reused():
    sample = sw.OLS("y ~ .").protocol.read_training(linear(600, 0))
    halves = np.arange(300), np.arange(300, 600)
    splits = sample.split(*halves), sample.split(*halves[::-1])
    pairs = [(sw.OLS().protocol.fit_sample(training), test) for training, test in splits]
    table = permutation_importance(pairs, sample).by_variable
    assert_allclose(table["importance"], [8, 3.375, 0], rtol=0.2, atol=0.05)


def test_bad_requests_are_named():
    data = linear(50, 0)
    model = sw.OLS("y ~ .").fit(data)
    for arguments, options, message in [
        ((model, data), {"kind": "gain"}, "kind='gain'"),
        ((model, data), {"kind": "loss"}, "tree models"),
        ((model,), {}, "needs rows"),
        ((model, data[:1]), {}, "two complete rows"),
        ((model, data.drop(columns="y")), {}, "'y'"),
        ((sw.PCA("~ x + z").fit(data), data), {}, "predicts a response"),
    ]:
        with pytest.raises(sw.ShrinkwoodError, match=message):
            sw.importance(*arguments, **options)


def test_the_figure_lists_variables_from_the_top_as_plain_text():
    table = pd.DataFrame({"importance": [1.0, 3.0, 2.0], "std_error": np.nan}, ["a", "$b$", "c"])
    with detached():
        (ax,) = sw.plot.importance(table, most=2).axes
    assert [text.get_text() for text in ax.get_yticklabels()] == [r"\$b\$", "c"]
    assert [bar.get_width() for bar in ax.patches] == [3, 2]
