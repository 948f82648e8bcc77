"""An ensemble is the mean of its members, each as if fitted alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import shrinkwood as sw


@pytest.fixture(scope="module")
def data():
    return sw.datasets.load("hitters").dropna()


def test_members_keep_their_own_formulas(data, tmp_path):
    members = [
        sw.OLS("log(Salary) ~ poly(Years, 2) + League * Hits"),
        sw.KNNRegressor("log(Salary) ~ . - Errors", k=5),
        sw.TreeRegressor("log(Salary) ~ CHits + Division", alpha=1),
    ]
    model = sw.Ensemble(members, shares=[2, 1, 1]).fit(data[:200])
    alone = [clone(member).fit(data[:200]).predict(data) for member in members]
    assert_allclose(model.predict(data), np.average(alone, 0, [2, 1, 1]))
    assert not hasattr(members[0], "design_")
    sw.save(model, tmp_path / "model.swm")
    assert_array_equal(sw.load(tmp_path / "model.swm").predict(data), model.predict(data))


def test_classifiers_average_their_probabilities(data):
    formula = "League ~ Hits + NewLeague"
    model = sw.Ensemble(formula, estimators=["lda", "naive-bayes"], shares="equal").fit(data)
    alone = [kind(formula).fit(data).predict_proba(data) for kind in (sw.LDA, sw.NaiveBayes)]
    assert_allclose(model.predict_proba(data), np.mean(alone, axis=0))
    assert "The positive class is 'N'" in str(model.summary())


def test_a_member_reads_only_its_own_text():
    data = sw.datasets.reports(60).assign(x=np.arange(60) % 7)
    members = [sw.NaiveBayes("label ~ text(report)"), sw.TreeClassifier("label ~ x", alpha=0)]
    alone = [clone(member).fit(data).predict_proba(data) for member in members]
    assert_allclose(
        sw.Ensemble(members, shares="equal").fit(data).predict_proba(data), np.mean(alone, axis=0)
    )


def test_arrays_and_a_members_weights_work(data):
    X, y = data[["Hits", "Years"]].to_numpy(), data["League"].to_numpy()
    model = sw.Ensemble(estimators=[sw.LDA(penalty=0)]).fit(X, y)
    assert_array_equal(model.predict(X), sw.LDA(penalty=0).fit(X, y).predict(X))
    member = sw.OLS("Salary ~ Hits", weights="Years")
    assert_allclose(sw.Ensemble([member]).fit(data).predict(data), member.fit(data).predict(data))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimators": []}, "list of estimators"),
        ({"estimators": ["kmeans"]}, "'kmeans' is not known"),
        ({"estimators": [sw.PCA()]}, "not a regressor or a classifier"),
        ({"estimators": [sw.KNNRegressor(k=3), sw.LDA()]}, "LDA does not do regression"),
        ({"estimators": [sw.KNNRegressor("Hits ~ Years")]}, "different responses"),
        ({"estimators": ["knn"], "shares": [1, 2]}, "one weight for each"),
        ({"estimators": ["knn"], "shares": [-1]}, "shares="),
        ({"estimators": ["knn"], "shares": "same"}, "equal"),
    ],
)
def test_bad_members_are_named(settings, message, data):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.Ensemble("Salary ~ Hits", **settings).fit(data)
