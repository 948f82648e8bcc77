"""The positive class, and levels that the fit never saw."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from tests.penalized.problems import simulate

ESTIMATORS = [sw.Lasso, sw.ElasticNet, sw.Ridge]


def patients():
    X, y = simulate("logit", 150, 3)
    data = pd.DataFrame(X, columns=list("abc")).assign(y=y, g=list("uuuvvw") * 25)
    return data.assign(state=pd.Categorical.from_codes(y, ["well", "ill"]))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("family", ["logit", "probit"])
def test_everything_points_to_the_positive_class(estimator, family):
    data = patients()
    coded, named, turned = (
        estimator(f"{y} ~ a + b + offset(c)", family=family, lam=[0.1, 0.01], cv=folds).fit(data)
        for folds in [[(np.arange(100), np.arange(100, 150)), (np.arange(50, 150), np.arange(50))]]
        for y in ("y", "state", "C(1 - y, ref=1)")
    )
    assert list(named.classes_) == ["ill", "well"]
    for model in (named, turned):
        assert_allclose(model.coef_path(), coded.coef_path())
        assert_allclose(model.path_, coded.path_)
        assert_allclose(model.predict_proba(data), coded.predict_proba(data)[:, ::-1])
    assert "positive class is ill" in str(named.summary())


def test_the_path_names_the_class_and_what_it_omits():
    model = sw.Lasso("state ~ a + b + c", family="logit", lam=[0.2, 0.1], penalty_factor={"c": 99})
    ax = sw.plot.path(model.fit(patients())).axes[0]
    assert "point to ill" in ax.get_ylabel()
    assert "stay at 0 are not drawn" in ax.get_xlabel()
    wide = sw.Ridge(lam=[1, 0.1]).fit(*simulate("gaussian", 20, 520))
    assert "500 largest of 520" in sw.plot.path(wide).axes[0].get_xlabel()


def test_the_stability_figure_says_what_it_omits():
    table = sw.stability(sw.Lasso("y ~ a + b + c", lam=0.01), patients(), n_resamples=4)
    assert "2 most often selected of 3" in sw.plot.stability(table, n_terms=2).axes[0].get_xlabel()
    assert "Only" not in sw.plot.stability(table).axes[0].get_xlabel()


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_new_level_is_not_taken_for_the_baseline(estimator):
    model = estimator("b ~ a * g", lam=0.01).fit(patients())
    with pytest.warns(UserWarning, match="new"):
        found = model.predict(pd.DataFrame({"a": 1.0, "g": ["u", "v", "w", "new"]}))
    counts = patients()["g"].value_counts()[["u", "v", "w"]]
    assert found[3] == pytest.approx(np.average(found[:3], weights=counts))
