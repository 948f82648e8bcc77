"""Boosting as users meet it."""

import _thread
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import shrinkwood as sw
from shrinkwood.trees.boosting.stopping import held_out_sets


def smooth(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 7))
    signal = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3]
    return X, signal + rng.normal(size=n)


@pytest.mark.parametrize("early_stopping", [True, False])
def test_defaults_learn_from_thirty_rows(early_stopping):
    x = np.arange(30.0)
    model = sw.BoostingRegressor(early_stopping=early_stopping).fit(x[:, None], x)
    assert_allclose(model.predict(x[:, None]), x, atol=1.5)
    classifier = sw.BoostingClassifier(early_stopping=early_stopping).fit(x[:, None], x // 10)
    assert_array_equal(classifier.predict(x[:, None]), x // 10)


@pytest.mark.parametrize("n", [100, 1000, 25_000])
@threadpool_limits.wrap(1, "openmp")  # its threads crawl on a busy machine
def test_defaults_are_as_accurate_as_scikit_learn(n):
    training, new = smooth(n, 0), smooth(3000, 1)
    theirs = HistGradientBoostingRegressor(random_state=0).fit(*training)
    assert sw.BoostingRegressor().fit(*training).score(*new) >= theirs.score(*new)


def test_a_large_offset_in_a_column_or_the_response_costs_no_precision():
    t = 1.7e9 + np.arange(40.0)[:, None]
    late = np.arange(40) >= 20
    assert_array_equal(sw.BoostingClassifier().fit(t, late).predict(t), late)
    model = sw.BoostingRegressor(early_stopping=False)
    for shift, unit in (1.7e9, 1.0), (0.0, 1e-30), (0.0, 1e30):
        predicted = model.fit(t, shift + unit * late).predict(t)
        assert_allclose((predicted - shift) / unit, late, atol=1e-4)


def test_early_stopping_leaves_noise_unlearned():
    rng = np.random.default_rng(0)
    model = sw.BoostingRegressor().fit(rng.normal(size=(500, 10)), rng.normal(size=500))
    assert model.predict(rng.normal(size=(1000, 10))).var() < 0.03
    curve = model.loss_curve_
    assert len(curve) > model.n_trees_
    assert_allclose(curve["held_out"][model.n_trees_], curve["held_out"].min(), rtol=1e-3)


def test_groups_and_repeated_rows_are_held_out_whole():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(100, 4)), columns=list("abcy")).assign(person=range(100))
    visits = people.loc[people.index.repeat(8)]
    leaky = sw.BoostingRegressor("y ~ a + b + c").fit(visits)
    grouped = sw.BoostingRegressor("y ~ .", groups="person").fit(visits)
    counted = sw.BoostingRegressor("y ~ a + b + c").fit(people, sample_weight=np.full(100, 8))
    assert leaky.loss_curve_["held_out"].min() < 0.3
    assert grouped.loss_curve_["held_out"].min() > 0.8 * people["y"].var()
    assert counted.loss_curve_["held_out"].min() > 0.8 * people["y"].var()


def test_a_rare_class_on_a_large_table_is_judged_by_every_fold():
    y = np.arange(50_000) % 1000 == 0
    sample = sw.BoostingClassifier().protocol.read_training(np.zeros((len(y), 1)), y)
    held_out, refits = held_out_sets(sample, 0)
    assert refits
    assert [y[rows].sum() for rows in held_out] == [10] * 5


def test_counts_with_an_offset_recover_their_rates():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.choice(["a", "b"], 4000), "years": rng.uniform(1, 200, 4000)})
    data["claims"] = rng.poisson(np.where(data["g"] == "a", 0.01, 0.5) * data["years"])
    model = sw.BoostingRegressor("claims ~ g + offset(log(years))", loss="poisson").fit(data)
    totals = data.groupby("g").sum()
    new = pd.DataFrame({"g": ["a", "b"], "years": 1000})
    assert_allclose(model.predict(new), 1000 * totals["claims"] / totals["years"], rtol=0.06)


def test_an_offset_is_added_under_squared_loss():
    X, y = smooth(200, 0)
    data = pd.DataFrame({"x": X[:, 3], "known": 100 * X[:, 4], "rest": y})
    data["y"] = data["rest"] + data["known"]
    settings = {"early_stopping": False, "n_trees": 10}
    with_offset = sw.BoostingRegressor("y ~ x + offset(known)", **settings).fit(data)
    rest = sw.BoostingRegressor("rest ~ x", **settings).fit(data)
    assert_allclose(with_offset.predict(data), rest.predict(data) + data["known"], atol=1e-5)


def test_being_missing_can_be_the_signal():
    x = np.where(np.arange(200) % 4 == 0, np.nan, np.arange(200.0))[:, None]
    model = sw.BoostingClassifier().fit(x, np.isnan(x[:, 0]))
    assert model.predict([[np.nan], [-1e9], [1e9]]).tolist() == [True, False, False]


def test_a_factor_of_noise_with_5000_levels_does_little_harm():
    X, y = smooth(20_000, 0)
    data = pd.DataFrame(X).assign(id=pd.Categorical(np.arange(20_000) % 5000))
    model, plain = (sw.BoostingRegressor(n_trees=100) for _ in range(2))
    score = model.fit(data[:15_000], y[:15_000]).score(data[15_000:], y[15_000:])
    assert score > plain.fit(X[:15_000], y[:15_000]).score(X[15_000:], y[15_000:]) - 0.005


def test_a_very_deep_tree_fits_every_row():
    x = np.arange(250.0)[:, None]
    y = np.arange(250) % 2
    settings = {"learning_rate": 1, "max_leaves": 250, "min_leaf": 1, "early_stopping": False}
    assert_allclose(sw.BoostingRegressor(n_trees=1, **settings).fit(x, y).predict(x), y, atol=1e-5)


def test_sparse_and_dense_input_give_the_same_fit():
    X, y = smooth(300, 0)
    X[X < 0.6] = 0
    thin = sparse.csr_array(X)
    expected = sw.BoostingRegressor(n_trees=20).fit(X, y).predict(X)
    assert_array_equal(sw.BoostingRegressor(n_trees=20).fit(thin, y).predict(thin), expected)


def test_constant_columns_give_the_mean():
    y = np.arange(50.0)
    assert_allclose(sw.BoostingRegressor().fit(np.ones((50, 2)), y).predict([[1, 2]]), 24.5)


@pytest.mark.parametrize("level", ["only", None])
def test_a_factor_with_one_level_or_none_changes_nothing(level):
    X, y = smooth(100, 0)
    data = pd.DataFrame({"g": pd.Categorical([level] * 100), "x": X[:, 3], "y": y})
    alone, beside = (sw.BoostingRegressor(f, n_trees=5).fit(data) for f in ("y ~ x", "y ~ g + x"))
    assert_array_equal(beside.predict(data), alone.predict(data))


def test_separated_classes_stay_finite():
    x = np.arange(60.0)[:, None]
    model = sw.BoostingClassifier(n_trees=2000, learning_rate=1, early_stopping=False)
    assert_allclose(
        model.fit(x, x[:, 0] // 20).predict_proba(x), np.eye(3).repeat(20, 0), atol=1e-3
    )


def test_a_leaf_size_that_allows_only_one_split_survives_early_stopping():
    x = np.arange(40.0)
    predicted = sw.BoostingRegressor(min_leaf=20).fit(x[:, None], x).predict(x[:, None])
    assert_allclose(predicted, np.repeat([9.5, 29.5], 20), atol=2.5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_leaf": 20}, "min_leaf=20 allows no split"),
        ({"min_leaf": 10, "subsample": 0.1}, "subsample=0.1"),
        ({"n_trees": 0}, "n_trees=0"),
        ({"learning_rate": 0}, "learning_rate=0"),
        ({"learning_rate": 1.5}, "learning_rate=1.5"),
        ({"max_leaves": 1}, "max_leaves=1"),
        ({"max_leaves": 10**6}, "max_leaves=1000000"),
        ({"max_bins": 1000}, "max_bins=1000"),
        ({"subsample": "half"}, "subsample='half'"),
        ({"early_stopping": "auto"}, "early_stopping='auto'"),
        ({"loss": "huber"}, "loss='huber'"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    x = np.arange(30.0)
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.BoostingRegressor(**settings).fit(x[:, None], x)


def test_a_leaf_size_that_no_column_can_meet_is_named():
    rare = (np.arange(100) < 3)[:, None]
    with pytest.raises(sw.ShrinkwoodError, match="min_leaf=10"):
        sw.BoostingRegressor(min_leaf=10).fit(rare, np.arange(100.0))


def test_ctrl_c_ends_a_fit_that_would_take_hours():
    X, y = smooth(30_000, 0)
    sw.BoostingRegressor(n_trees=1).fit(X, y)
    model = sw.BoostingRegressor(n_trees=10**7, early_stopping=False)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert not hasattr(model, "trees_")


def test_summary_names_the_positive_class():
    model = sw.BoostingClassifier("arrest ~ age + prio").fit(sw.datasets.load("recidivism"))
    assert f"The positive class is '{model.classes_[1]}'" in repr(model.summary())


def test_very_sparse_input_gives_the_bits_of_the_dense_fit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 40)) * (rng.uniform(size=(900, 40)) < 0.05)
    X[:, 3] = 0
    y, model = X[:, :8].sum(axis=1) + rng.normal(size=900) / 4, sw.BoostingRegressor(n_trees=30)
    assert np.array_equal(model.fit(sparse.csr_array(X), y).predict(X), model.fit(X, y).predict(X))


def test_sparse_input_with_negative_values_gives_the_bits_of_the_dense_fit():
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, (600, 20)) * (rng.uniform(size=(600, 20)) < 0.1) * 1.0
    y = X[:, :5].sum(axis=1) + rng.normal(size=600) / 4
    model = sw.BoostingRegressor(n_trees=30)
    assert_array_equal(model.fit(sparse.csr_array(X), y).predict(X), model.fit(X, y).predict(X))


@pytest.mark.parametrize("alone", ["no", "yes", None])
def test_a_factor_of_two_levels_can_set_either_or_its_gaps_apart(alone):
    answers = ["no", "yes", None] * 20
    data = pd.DataFrame({"g": answers, "y": [float(answer == alone) for answer in answers]})
    settings = {"n_trees": 1, "learning_rate": 1, "max_leaves": 2, "early_stopping": False}
    model = sw.BoostingRegressor("y ~ g", **settings).fit(data)
    assert_allclose(model.predict(data), data["y"], atol=1e-6)


def test_a_randomised_tree_splits_even_if_the_only_useful_column_is_not_drawn():
    x = np.arange(100.0)[:, None]
    model = sw.BoostingRegressor(n_trees=40).fit(x, x[:, 0])
    assert np.diff(model.trees_.first_split).tolist() == [2] * 40


def test_trials_with_long_steps_choose_as_well_as_those_with_short_ones():
    new, results = smooth(2000, 99), []
    for seed in range(12):
        X, y = smooth(300, seed)
        y = y + 4 * np.random.default_rng([1, seed]).normal(size=len(y))
        models = [sw.BoostingRegressor(learning_rate=rate).fit(X, y) for rate in (None, 0.05)]
        results.append([(m.score(*new), m.loss_curve_["held_out"].min()) for m in models])
    hurried, patient = np.mean(results, axis=0)
    assert hurried[0] > patient[0] - 0.01
    assert hurried[1] == pytest.approx(patient[1], rel=0.03)
