"""Effects have the tables, the covariances and the notes of every other estimate."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinkwood as sw

COLUMNS = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=480), rng.integers(3, size=480)
    table = pd.DataFrame({"x": x, "arm": np.array(["a", "b", "c"])[arm], "d": 1 * (arm > 0)})
    table["y"] = x + 0.3 * arm + rng.normal(size=480)
    table["firm"] = np.arange(480) // 20
    table["size"] = np.where(table["firm"] < 8, "small", "large")
    table["dose"] = x + rng.normal(size=480)
    return table.assign(flag=arm > 0, word=np.where(arm > 0, "yes", "no"), wave=1 + (arm > 0))


def dml(data, treatment="d", formula="y ~ x", **settings):
    return sw.DML(formula, treatment=treatment, learner="ols", repeats=1, **settings).fit(data)


def test_a_group_has_the_test_of_its_clusters_alone(data):
    model = dml(data, cluster="firm")
    table = model.average_effect(by="size", data=data)
    assert list(table) == [*COLUMNS, "n"]
    scores = pd.Series(model.protocol.contrast().scores)
    for size, rows in data.groupby("size"):
        test = stats.ttest_1samp(scores[rows.index].groupby(rows["firm"]).mean(), 0)
        expected = [test.statistic, test.pvalue, *test.confidence_interval()]
        assert_allclose(table.loc[size, COLUMNS[2:]], expected)


def test_arms_are_correlated_through_their_baseline(data):
    model = dml(data, "arm")
    scores = [contrast.scores for contrast in model.protocol.contrasts()]
    assert_allclose(model.average_effect().estimates.vcov(), np.cov(scores, ddof=0) / len(data))


@pytest.mark.parametrize("treatment", ["d", "flag", "word", "wave", "arm", "dose", "C(d)"])
def test_an_effect_is_on_the_row_of_its_treatment(data, treatment):
    ols, model = sw.OLS(f"y ~ {treatment} + x").fit(data), dml(data, treatment)
    lines = str(sw.regression_table([ols, model], digits=6)).splitlines()
    coefficients = ols.coef_table()["estimate"].drop(["Intercept", "x"])
    effects = np.atleast_1d(model.average_effect()["estimate"])
    for coefficient, effect in zip(coefficients, effects, strict=True):
        assert any(line.split()[-2:] == [f"{coefficient:.6f}", f"{effect:.6f}"] for line in lines)


def test_a_table_names_the_methods_their_errors_and_their_caveats(data):
    forest = sw.CausalForest("y ~ x", treatment="d", cluster="firm", n_trees=50).fit(data)
    within = dml(data, formula="y ~ x | firm")
    text = " ".join(str(sw.regression_table([within, forest], keep="d")).split())
    assert "Model DML Causal forest Fixed effects: firm Yes No N 480 480" in text
    assert "Clustered: firm Clustered: firm No. of clusters 24 24" in text
    assert "(1) — The effect is estimated within units" in text
    assert "(2) — With so few clusters" in text
    assert "by firm (24 clusters), because of the fixed effects." in str(within.summary())
