import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeRegressor

import shrinkwood as sw
from shrinkwood.numerics.seeds import stream
from shrinkwood.resampling.draws import bootstrap_counts


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=150), "g": rng.choice(["a", "b", "c"], 150)})
    return table.assign(y=2 * table["x"] + (table["g"] == "b") + rng.normal(size=150))


def resamples(model):
    seeds = model._seeds_.tolist()
    return np.array([bootstrap_counts(stream(seed), model.n_rows_, None) for seed in seeds])


def test_equals_a_loop_over_its_resamples(data):
    model = sw.BaggingRegressor(sw.OLS("y ~ x"), n_estimators=30).fit(data)
    times = resamples(model)
    assert (times.sum(axis=1) == len(data)).all()
    lines = [np.polyfit(data["x"].repeat(t), data["y"].repeat(t), 1) for t in times]
    each = np.array([np.polyval(line, data["x"]) for line in lines])
    unseen = np.average(each, 0, times == 0)
    assert_allclose(model.predict(data), each.mean(axis=0))
    assert_allclose(model.oob_prediction_, unseen)
    assert_allclose(model.oob_loss_, np.mean((data["y"] - unseen) ** 2))


@pytest.mark.parametrize("rare", ["A first", "z last"])
def test_a_level_that_a_resample_lacks_gets_the_mean_over_its_levels(data, rare, tmp_path):
    rows = data.assign(g=data["g"].mask(data.index == 0, rare))
    model = sw.BaggingRegressor(sw.OLS("y ~ g"), n_estimators=12).fit(rows)
    times = resamples(model)
    lacks = times[:, 0] == 0
    # The mean of the levels' means, by their frequency, is the resample's mean.
    each = np.where(lacks, times @ rows["y"] / len(rows), rows["y"][0])
    assert 0 < lacks.sum() < len(lacks)
    assert_allclose(model.predict(rows[:1]), each.mean())
    assert_allclose(model.oob_prediction_[0], each[lacks].mean())
    sw.save(model, tmp_path / "model.swm")
    assert_array_equal(sw.load(tmp_path / "model.swm").predict(rows), model.predict(rows))


def test_a_wrapper_can_do_what_its_members_can():
    poisson, logit = sw.GLM(family="poisson"), sw.GLM(family="logit")
    assert sw.BaggingRegressor(poisson).protocol.capabilities.takes_offset
    assert not sw.Ensemble([poisson, sw.TreeRegressor()]).protocol.capabilities.takes_offset
    assert sw.BaggingRegressor().protocol.capabilities.has_split_importance
    assert not sw.BaggingRegressor(poisson).protocol.capabilities.has_split_importance
    assert sw.Ensemble([sw.TreeClassifier(), logit]).protocol.capabilities.two_classes_only


def test_the_splits_of_members_with_their_own_words_add_up(data):
    words = np.array([f"w{k}x" for k in range(60)])
    rows = data.assign(note=[" ".join(words[[k % 60, k % 7]]) for k in range(150)])
    model = sw.BaggingRegressor("y ~ x + text(note)", n_estimators=4).fit(rows)
    each = [sw.importance(member, kind="splits")["importance"] for member in model.estimators_]
    found = sw.importance(model, kind="splits")["importance"]
    assert_allclose(found, (sum(each) / 4)[found.index])


def test_our_estimators_and_scikit_learns_see_the_same_rows(data):
    coded = make_column_transformer((OneHotEncoder(drop="first"), ["g"]), remainder="passthrough")
    first, *others = (
        sw.BaggingRegressor("y ~ .", estimator=estimator, n_estimators=8).fit(data).predict(data)
        for estimator in (sw.OLS(), LinearRegression(), make_pipeline(coded, LinearRegression()))
    )
    assert_allclose(others, [first, first])


def test_out_of_bag_loss_is_honest_for_a_model_that_memorises(data):
    model = sw.BaggingRegressor("y ~ x", estimator=KNeighborsRegressor(1), n_estimators=40)
    assert model.fit(data).oob_loss_ > 1
    copies = data.assign(person=range(len(data))).loc[data.index.repeat(5)]
    assert model.fit(copies).oob_loss_ < 0.1
    assert model.set_params(groups="person").fit(copies).oob_loss_ > 1
    assert model.set_params(groups=None).fit(data, sample_weight=np.full(150, 5)).oob_loss_ > 1


def test_a_class_with_one_row_keeps_its_column():
    X, y = np.arange(21.0)[:, None], np.array(["b"] + ["a"] * 10 + ["c"] * 10)
    model = sw.BaggingClassifier(n_estimators=20).fit(X, y)
    assert any(len(member.classes_) == 2 for member in model.estimators_)
    assert_allclose(model.predict_proba([[20.0]]), [[0, 0, 1]])
    assert sw.BaggingClassifier(n_estimators=20).fit(X, y == "b").predict_proba(X).shape == (21, 2)


def test_members_without_probabilities_vote(data):
    model = sw.BaggingClassifier(estimator=LinearSVC(), n_estimators=10)
    votes = 10 * model.fit(data[["x"]], data["y"] > 0).predict_proba(data[["x"]])
    assert_allclose(votes, votes.round())
    assert model.oob_loss_ < 0.4


def test_random_members_are_seeded(data):
    first, second = (
        sw.BaggingRegressor("y ~ .", estimator=ExtraTreeRegressor(), n_estimators=6, n_jobs=jobs)
        for jobs in (1, 2)
    )
    assert_array_equal(first.fit(data).predict(data), second.fit(data).predict(data))


def test_counts_keep_their_offset(data):
    counts = data.assign(n=np.arange(150) % 7, years=np.arange(150) % 7 + 0.5)
    model = sw.BaggingRegressor(
        sw.GLM("n ~ x + offset(log(years))", family="poisson"), n_estimators=5
    )
    model.fit(counts)
    assert_allclose(
        model.predict(counts.assign(years=2 * counts["years"])), 2 * model.predict(counts)
    )


def test_missing_values_follow_the_estimator(data):
    gappy = data.assign(x=data["x"].mask(data.index < 15))
    assert sw.BaggingRegressor("y ~ .", n_estimators=3).fit(gappy).n_dropped_ == 0
    model = sw.BaggingRegressor("y ~ .", estimator=sw.OLS(), n_estimators=3)
    assert model.fit(gappy).n_dropped_ == 15
    assert np.isfinite(model.set_params(missing="impute").fit(gappy).predict(gappy)).all()


def test_the_estimators_settings_can_be_searched(data):
    model = sw.BaggingRegressor("y ~ x", estimator=KNeighborsRegressor(), n_estimators=5)
    search = GridSearchCV(model, {"estimator__n_neighbors": [10, 70]}, cv=2).fit(data)
    assert search.best_params_ == {"estimator__n_neighbors": 10}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": sw.TreeClassifier()}, "needs a regressor"),
        ({"estimator": sw.PCA()}, "not a regressor or a classifier"),
        ({"estimator": sw.OLS("y ~ g")}, "Give only one"),
        ({"n_estimators": 0}, "n_estimators=0"),
    ],
)
def test_a_bad_setting_is_named(data, settings, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.BaggingRegressor("y ~ x", **settings).fit(data)


def test_a_smaller_resample_leaves_out_more_rows():
    X = np.arange(400.0)[:, None]
    model = sw.BaggingRegressor(sw.OLS(), n_estimators=1, subsample=0.25).fit(X, X[:, 0])
    assert np.isfinite(model.oob_prediction_).mean() == pytest.approx(np.exp(-0.25), abs=0.03)
