"""Forests: out-of-bag results, defaults, binning and intervals."""

import _thread
import threading
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier

import shrinkwood as sw
from shrinkwood.resampling.draws import Bags
from shrinkwood.trees.forest import bagged


def test_out_of_bag_results_use_the_trees_that_left_a_row_out():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    y = X[:, 0] + rng.normal(size=200)
    forest = sw.ForestRegressor(n_trees=70).fit(X, y)
    bags = Bags(0, 70, 200)
    drawn, values = bags.counts(bags.seeds()).T, forest.trees_.total(X, cycle=70)[:, :, 0]
    assert_allclose(np.sum(drawn * values, axis=0), y @ drawn)  # leaves are means of these draws
    expected = np.mean(values, axis=1, where=drawn == 0)
    assert_allclose(forest.oob_prediction_, expected)
    assert forest.oob_loss_ == pytest.approx(np.mean((y - expected) ** 2))
    first = np.mean((y - values[:, 0])[drawn[:, 0] == 0] ** 2)
    assert forest.loss_curve_["out_of_bag"][[1, 70]].tolist() == pytest.approx(
        [first, forest.oob_loss_]
    )
    rows = np.array([7, 3, 7])
    assert_allclose(
        forest.protocol.out_of_bag_predictor(rows)(forest.protocol.read_new(X[rows])),
        expected[rows],
    )


def test_groups_are_left_out_whole():
    rng = np.random.default_rng(0)
    person = np.arange(600) // 6
    data = pd.DataFrame(
        {"x": rng.normal(size=100)[person], "y": rng.normal(size=100)[person], "id": person}
    )
    assert sw.ForestRegressor("y ~ x", n_trees=50).fit(data).oob_loss_ < 0.5 * data["y"].var()
    assert (
        sw.ForestRegressor("y ~ x", n_trees=50, groups="id").fit(data).oob_loss_ > data["y"].var()
    )


def test_class_probabilities_are_as_good_as_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 9))
    y = np.argmax(2 * X[:, :5] + rng.gumbel(size=(5000, 5)), axis=1)
    ours = sw.ForestClassifier(n_trees=100, max_features=3).fit(X[:1000], y[:1000])
    theirs = RandomForestClassifier(random_state=0).fit(X[:1000], y[:1000])
    brier = [
        np.sum((m.predict_proba(X[1000:]) - np.eye(5)[y[1000:]]) ** 2) / 4000
        for m in (ours, theirs)
    ]
    assert brier[0] < 1.02 * brier[1]
    assert_allclose(ours.predict_proba(X).sum(axis=1), 1)
    assert ours.oob_loss_ == pytest.approx(brier[0], rel=0.1)
    assert ours.oob_error_ == pytest.approx(1 - ours.score(X[1000:], y[1000:]), abs=0.04)


def test_each_split_draws_columns_afresh():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    y = 10 * X[:, 0] + rng.normal(size=200)
    for max_features, share in [(1, 1 / 6), ("third", 2 / 6), (0.5, 3 / 6), ("all", 1)]:
        trees = sw.ForestRegressor(max_features=max_features).fit(X, y).trees_
        assert np.mean(trees.column[trees.root] == 0) == pytest.approx(share, abs=0.06)
        assert (trees.importance("splits") > 0).sum(axis=1).mean() > 1.5


def test_the_default_suits_one_strong_predictor_or_many_weak_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6))
    y = 5 * np.sign(X[:, 0]) + 0.3 * rng.normal(size=600)
    new = rng.normal(size=(20_000, 6))
    new_y = 5 * np.sign(new[:, 0]) + 0.3 * rng.normal(size=20_000)
    default, *given = (
        np.mean((sw.ForestRegressor(max_features=m).fit(X, y).predict(new) - new_y) ** 2)
        for m in (None, "sqrt", "all")
    )
    assert default < 1.05 * min(given) < 0.6 * max(given)
    cause = rng.normal(size=(1500, 1))
    X, y = cause + rng.normal(size=(1500, 30)), cause[:, 0] + rng.normal(size=1500)
    assert sw.ForestRegressor(n_trees=20).fit(X, y).max_features_ < 30


def test_a_constant_column_changes_nothing():
    X = np.random.default_rng(0).normal(size=(100, 3))
    wider, forest = np.insert(X, 1, 14.62, axis=1), sw.ForestRegressor(n_trees=20)
    assert_array_equal(forest.fit(X, X[:, 0]).predict(X), forest.fit(wider, X[:, 0]).predict(wider))


@pytest.mark.parametrize("max_bins", ["auto", 256, None])
def test_sparse_input_gives_the_dense_fit(max_bins):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 8)) * (rng.uniform(size=(700, 8)) < np.linspace(0.05, 0.9, 8))
    y, forest = X[:, 7] + X[:, 2], sw.ForestRegressor(n_trees=10, max_bins=max_bins)
    thin = sparse.csr_array(X)
    assert_array_equal(forest.fit(thin, y).predict(thin), forest.fit(X, y).predict(X))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kind", [sw.ForestClassifier, sw.TreeClassifier])
def test_sparse_input_gives_the_dense_fit_with_classes_and_weights(kind, n_classes):
    rng = np.random.default_rng(0)
    X = rng.integers(-1, 3, (400, 30)) * (rng.uniform(size=(400, 30)) < 0.08)
    y, weights = (X[:, :6].sum(axis=1) + (rng.uniform(size=400) < 0.1)) % n_classes, rng.random(400)
    model = kind(weights=weights + 0.5)
    thin = model.fit(sparse.csr_array(X), y).predict_proba(X)
    assert_allclose(thin, model.fit(X, y).predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("shape", ["heavy tails", "rare threshold"])
def test_default_bins_cost_no_accuracy(shape):
    rng = np.random.default_rng(1)
    X = rng.lognormal(sigma=1.5, size=(110_000, 2))
    signal = X[:, 0]
    if shape == "rare threshold":
        X = np.log(X) / 1.5
        signal = 50 * (X[:, 0] > 3.09)
    y, losses = signal + rng.normal(size=len(X)), []
    for max_bins in ("auto", None):
        forest = sw.ForestRegressor(n_trees=30, max_features="all", max_bins=max_bins)
        forest.fit(X[:10_000], y[:10_000])
        losses.append(np.mean((forest.predict(X[10_000:]) - y[10_000:]) ** 2))
    assert losses[0] < 1.01 * losses[1]


def test_an_identifier_does_not_swamp_the_signal():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.normal(size=2000), "id": rng.integers(700, size=2000).astype(str)}
    )
    data["y"] = np.sin(2 * data["x"]) + rng.normal(size=2000)
    without, beside = (
        sw.ForestRegressor(f, n_trees=100).fit(data) for f in ("y ~ x", "y ~ x + id")
    )
    assert beside.oob_loss_ < 1.03 * without.oob_loss_


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_intervals_cover_where_noise_is_small_and_where_it_is_large(level):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(13_000, 4))
    y = 3 * X[:, 0] + (0.3 + 3 * X[:, 1]) * (rng.exponential(size=len(X)) - 1)
    forest = sw.ForestRegressor().fit(X[:3000], y[:3000])
    table, third = forest.predict_interval(X[3000:], level), (3 * X[3000:, 1]).astype(int)
    covered = pd.Series(y[3000:]).between(table["low"], table["high"])
    assert covered.mean() == pytest.approx(level, abs=0.02)
    assert_allclose(covered.groupby(third).mean(), level, atol=0.05)
    widths = (table["high"] - table["low"]).groupby(third).mean()
    assert widths[2] > 2 * widths[0]


def test_intervals_cover_on_small_tables():
    covered = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(215, 2))
        y = X[:, 0] + rng.normal(size=215)
        table = sw.ForestRegressor(n_trees=50).fit(X[:15], y[:15]).predict_interval(X[15:], 0.9)
        covered.append(pd.Series(y[15:]).between(table["low"], table["high"]).mean())
    assert np.mean(covered) == pytest.approx(15 / 16, abs=0.03)  # the largest of 15 errors


def test_importance_does_not_reward_many_values():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"b": rng.integers(2, size=500), "u": rng.normal(size=500)})
    data["y"] = data["b"] + rng.normal(size=500)
    table = sw.importance(sw.ForestRegressor("y ~ b + u").fit(data), data)["importance"]
    assert table["b"] > 0.3
    assert abs(table["u"]) < 0.1


def test_threads_and_further_trees_leave_a_tree_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 5))
    y = X[:, 0] + rng.normal(size=5000)
    one, two, more = (
        sw.ForestRegressor(n_trees=n, n_jobs=jobs).fit(X, y)
        for n, jobs in [(60, 1), (60, 2), (70, 2)]
    )
    pd.testing.assert_frame_equal(
        one.predict_interval(X), two.predict_interval(X), check_exact=True
    )
    assert one.oob_loss_ == two.oob_loss_
    assert_array_equal(one.trees_.total(X), more.trees_.part(0, 60).total(X))


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("kind", [sw.TreeClassifier, sw.ForestClassifier])
def test_ctrl_c_ends_a_fit_that_would_take_minutes(kind, n_jobs):
    X, y = np.arange(400_000.0)[:, None], np.arange(400_000) % 2
    settings = {} if kind is sw.TreeClassifier else {"max_bins": None, "n_trees": 2000}
    model = kind(min_leaf=1, n_jobs=n_jobs, **settings).fit(X[:20], y[:20])
    threading.Timer(0.4, _thread.interrupt_main).start()
    started = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert time.process_time() - started < 10
    assert not hasattr(model, "trees_")


@pytest.mark.parametrize(
    "settings",
    [
        {"max_features": 4},
        {"max_features": 1.5},
        {"max_features": "log"},
        {"n_trees": 0},
        {"max_bins": 1},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(sw.ShrinkwoodError, match=next(iter(settings))):
        sw.ForestRegressor(**settings).fit(np.eye(3), [1, 2, 3])


def test_noisy_classes_get_larger_leaves_unless_told_otherwise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    chance = 1 / (1 + np.exp(-X[:, 0]))
    y = rng.uniform(size=4000) < chance
    errors = [
        np.mean((forest.fit(X[:1000], y[:1000]).predict_proba(X)[1000:, 1] - chance[1000:]) ** 2)
        for forest in (sw.ForestClassifier(n_trees=100), sw.ForestClassifier(min_leaf=1))
    ]
    assert errors[0] < errors[1] / 2
    assert sw.ForestClassifier(n_trees=5, max_features=2).fit(X, y).min_leaf_ == 1


@pytest.mark.parametrize("n_trees", [1, 37])
def test_waves_change_nothing_and_the_curve_is_that_of_the_first_trees(n_trees, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y, settings = X[:, 0] + rng.normal(size=2000), {"n_trees": n_trees, "max_features": 1}
    forest = sw.ForestRegressor(**settings).fit(X, y)
    monkeypatch.setattr(bagged, "_ROWS_PER_WAVE", 1)
    in_waves = sw.ForestRegressor(**settings, n_jobs=1).fit(X, y)
    for ours, theirs in zip(forest.trees_, in_waves.trees_, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    in_bag = bagged.in_bag_bits(Bags(forest._seed_, n_trees, 2000), np.arange(2000))
    assert forest.loss_curve_.index[-1] == n_trees
    for size, loss in in_waves.loss_curve_["out_of_bag"].items():
        predicted = bagged.out_of_bag(forest.trees_.part(0, size), X, in_bag[:size], 1)[:, 0]
        assert loss == pytest.approx(np.nanmean((predicted - y) ** 2))
    np.testing.assert_array_equal(predicted, forest.oob_prediction_)


def test_a_pilot_s_trees_begin_the_forest_that_its_settings_would_give():
    X = np.random.default_rng(0).normal(size=(400, 6))
    tuned = sw.ForestRegressor(n_trees=60).fit(X, y := X[:, 0] * X[:, 1])
    given = sw.ForestRegressor(n_trees=60, max_features=tuned.max_features_)
    given.set_params(min_leaf=int(tuned.min_leaf_)).fit(X, y)
    assert_array_equal(tuned.predict(X), given.predict(X))
    assert_array_equal(tuned.loss_curve_, given.loss_curve_)
