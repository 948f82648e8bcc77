"""`evaluate` against arithmetic and scikit-learn's metrics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import shrinkwood as sw

DATA = sw.datasets.load("prostate")
TRAIN, TEST = DATA[::2], DATA[1::2]


@pytest.mark.parametrize("n", [1, 2, 5, 48])
def test_numbers_on_any_count_of_rows(n):
    model, rows = sw.OLS("log(age) ~ lcavol + lpsa").fit(TRAIN), TEST[:n]
    errors = np.log(rows["age"]) - model.predict(rows)
    scores = sw.evaluate(model, rows).loc["OLS"]
    mse = np.mean(errors**2)
    assert_allclose(scores[["n", "mse", "rmse", "mae"]], [n, mse, mse**0.5, errors.abs().mean()])
    assert np.isnan(scores["r2"]) == (rows["age"].nunique() == 1)


def test_classes_even_where_the_rows_hold_only_one():
    model = sw.GLM("svi ~ lcavol").fit(TRAIN)
    y, chance = TEST["svi"], model.predict_proba(TEST)[:, 1]
    expected = [
        f(y, chance) for f in (metrics.brier_score_loss, metrics.log_loss, metrics.roc_auc_score)
    ]
    assert_allclose(sw.evaluate(model, TEST).iloc[0][["mse", "log_loss", "auc"]], expected)
    few = sw.evaluate(model, TEST[:3]).iloc[0]
    assert_allclose(few["mse"], np.mean(chance[:3] ** 2))
    assert np.isnan(few["auc"])


def test_weights_arrays_and_names():
    weighted = sw.OLS("lpsa ~ lcavol", weights="age").fit(TRAIN)
    squares = (TEST["lpsa"] - weighted.predict(TEST)) ** 2
    assert_allclose(sw.evaluate(weighted, TEST)["mse"], np.average(squares, weights=TEST["age"]))
    X, y = DATA[["lcavol"]].to_numpy(), DATA["lpsa"].to_numpy()
    models = [sw.Ridge(lam=lam).fit(X, y) for lam in (1, 2)]
    table = sw.evaluate(models, X, y)
    assert list(table.index) == ["Ridge(lam=1)", "Ridge(lam=2)"]
    assert_allclose(table["r2"], [metrics.r2_score(y, model.predict(X)) for model in models])


def test_coverage_is_that_of_the_models_intervals():
    model = sw.OLS("lpsa ~ lcavol").fit(TRAIN[:20])
    bounds = model.predict_interval(TEST, level=0.6)
    expected = TEST["lpsa"].between(bounds.low, bounds.high).mean(), bounds.outside_domain.mean()
    assert_allclose(sw.evaluate(model, TEST, level=0.6).iloc[0, -2:], expected)


def test_scores_that_cannot_be_compared_say_so():
    line, other = (sw.OLS(formula).fit(TRAIN) for formula in ("lpsa ~ age", "lpsa ~ lcp"))
    with pytest.warns(UserWarning, match="different rows"):
        table = sw.evaluate([line, other], TEST.assign(lcp=TEST["lcp"][3:]))
    assert table["n"].tolist() == [48, 45]
    with pytest.warns(UserWarning, match="cannot be compared"):
        sw.evaluate([line, sw.OLS("lcp ~ age").fit(TRAIN)], TEST)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sw.OLS("lpsa ~ age"), "not fitted"),
        (sw.PCA("~ ."), "predicts a response"),
        ([], "no model"),
    ],
)
def test_what_cannot_be_scored_is_refused(model, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.evaluate(model, TEST)
