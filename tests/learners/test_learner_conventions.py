"""What all the learners promise: honest tuning, and no part for row order or spelling."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold

import shrinkwood as sw

MODELS = {
    "knn": sw.KNNClassifier(k=[2, 6]),
    "knn-regression": sw.KNNRegressor(k=[2, 6]),
    "pnn": sw.PNN(bandwidth=[0.3, 1]),
    "lda": sw.LDA(penalty=[0.1, 0.8]),
    "naive-bayes": sw.NaiveBayes(smoothing=[0.5, 5]),
    "svm": sw.SVMClassifier(cost=[0.5, 4]),
    "svm-linear": sw.SVMClassifier(kernel="linear", cost=[0.1, 1]),
    "svr": sw.SVMRegressor(cost=[0.5, 4]),
    "kernel-ridge": sw.KernelRidge(penalty=[0.03, 1]),
    "mlp": sw.MLPClassifier(penalty=[0.3, 3], max_iter=25),
    "mlp-regression": sw.MLPRegressor(penalty=[0.3, 3], max_iter=25, hidden=(4, 3)),
}
every_model = pytest.mark.parametrize("name", MODELS)


def make(name, predictors="x + z + g", **settings):
    response = "label" if is_classifier(MODELS[name]) else "y"
    return clone(MODELS[name]).set_params(
        formula=f"{response} ~ {predictors}", **{"cv": 3} | settings
    )


def output(model, data):
    return model.predict_proba(data) if is_classifier(model) else model.predict(data)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, g = rng.integers(5, size=90), rng.integers(4, size=90), rng.choice(list("abc"), 90)
    y = x - z + 2 * (g == "b") + rng.normal(size=90)
    label = np.array(["low", "mid", "top"])[np.argsort(np.argsort(y)) // 30]
    text = sw.datasets.reports(90)["report"]
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": y, "label": label, "report": text})


@every_model
@pytest.mark.parametrize("predictors", ["x + z + g", "g + C(x)"])
def test_row_order_and_spelling_change_nothing(name, predictors, data):
    names = {"label": {"low": "z", "mid": "a", "top": "m"}, "g": {"a": "q", "c": "A"}}
    other = data.replace(names)
    first = make(name, predictors).fit(data)
    second = make(name, predictors).fit(other.sample(frac=1, random_state=0))
    assert_allclose(second.tuning_, first.tuning_, atol=1e-6)
    if is_classifier(first):
        assert_allclose(output(second, other)[:, [2, 0, 1]], output(first, data), atol=1e-6)
        assert_array_equal(
            second.predict(other), pd.Series(first.predict(data)).map(names["label"])
        )
    else:
        assert_allclose(output(second, other), output(first, data), atol=1e-6)


@pytest.mark.parametrize(
    "name", ["knn", "knn-regression", "pnn", "lda", "naive-bayes", "svr", "kernel-ridge"]
)
def test_tuning_equals_a_loop_that_refits_everything(name, data):
    data = data.assign(x=data["x"].mask(data.index == 4, 50).mask(data.index % 9 == 0))
    folds = list(KFold(3, shuffle=True, random_state=0).split(data))
    model = make(name, "x + g + text(report)", cv=folds, missing="impute").fit(data)
    for value, reported in model.tuning_["cv_mean"].items():
        losses = []
        for train, test in folds:
            fit = clone(model).set_params(**{model.tuning_.index.name: value}).fit(data.iloc[train])
            held = data.iloc[test]
            truth = pd.get_dummies(held["label"]) if is_classifier(fit) else held["y"]
            losses.append(np.sum((output(fit, held) - truth.to_numpy()) ** 2) / len(test))
        assert_allclose(reported, np.mean(losses), rtol=2e-3 if name == "svr" else 1e-8)


@every_model
def test_a_class_or_level_of_one_row_survives_the_folds(name, data):
    rare = data.assign(g=data["g"].mask(data.index == 1, "rare"))
    rare.loc[2, "label"] = "once"
    model = make(name).fit(rare)
    assert np.isfinite(model.tuning_).all(axis=None)
    assert np.isfinite(output(model, rare)).all()
    assert model.tuning_.index.name in str(model.summary())


@pytest.mark.parametrize("name", [name for name in MODELS if is_classifier(MODELS[name])])
def test_a_fold_with_one_class_does_not_stop_the_fit(name):
    data = {"x": np.arange(12), "label": ["a"] * 11 + ["b"]}
    assert_allclose(make(name, "x").fit(data).predict_proba(data).sum(axis=1), 1)


@pytest.mark.parametrize("model", [sw.KNNClassifier, sw.PNN, sw.SVMClassifier, sw.MLPClassifier])
def test_defaults_learn_a_curved_boundary(model):
    X = np.random.default_rng(0).normal(size=(700, 2)) * [1e-3, 1e4]
    y = X[:, 0] * X[:, 1] > 0
    assert model(cv=3).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.88


@pytest.mark.parametrize("order", "CF")
def test_tuning_leaves_the_callers_matrix_alone(order):
    X = np.random.default_rng(0).normal(5, 2, size=(40, 3)).copy(order)
    before = X.copy()
    sw.LDA().fit(X, X[:, 0] > 5).predict(X)
    assert_array_equal(X, before)


def test_groups_keep_twins_from_flattering_one_neighbour():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=80), "y": rng.normal(size=80), "id": range(80)})
    twins = pd.concat([data] * 3)
    assert sw.KNNRegressor("y ~ x").fit(twins).k_ == 1
    assert sw.KNNRegressor("y ~ x", groups="id").fit(twins).k_ > 9


def test_a_large_table_is_tuned_on_some_of_its_folds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 2))
    model = sw.KNNRegressor(k=[1, 25]).fit(X, X[:, 0] + rng.normal(size=60_000))
    assert_allclose(model.tuning_["cv_mean"], [1 + 1 / 25, 2], rtol=0.06)


def test_hours_of_work_are_refused_before_they_start():
    X = np.random.default_rng(0).normal(size=(400_000, 4))
    with pytest.raises(sw.ShrinkwoodError, match=r"about [\d.]+ hours to fit 400,000 rows"):
        sw.SVMClassifier().fit(X, X[:, 0] > 0)
    with pytest.raises(sw.ShrinkwoodError, match="hours to fit"):
        sw.MLPRegressor(hidden=(500, 500)).fit(X, X[:, 0])
    with pytest.raises(sw.ShrinkwoodError, match="hours to predict 400,000 rows"):
        sw.PNN(bandwidth=1, max_hours=0.1).fit(X, X[:, 0] > 0).predict(X)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("knn", {"k": 0}),
        ("knn", {"k": 2.5}),
        ("knn", {"k": 91}),
        ("knn", {"k": []}),
        ("knn", {"rule": "best"}),
        ("pnn", {"bandwidth": 0}),
        ("kernel-ridge", {"penalty": 0}),
        ("lda", {"penalty": 2}),
        ("naive-bayes", {"smoothing": "much"}),
        ("svm", {"kernel": "poly"}),
        ("svm", {"gamma": -1}),
        ("svm", {"max_hours": 0}),
        ("mlp", {"hidden": (4, 0)}),
        ("mlp", {"hidden": (10_000, 10_000)}),
    ],
)
def test_bad_settings_are_named(name, settings, data):
    with pytest.raises(sw.ShrinkwoodError, match=next(iter(settings))):
        make(name, **settings).fit(data)
