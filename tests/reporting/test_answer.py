"""The first screen says what the data were made to hold."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

import shrinkwood as sw
from shrinkwood.plot.canvas import wrapped
from shrinkwood.reporting.analysis.examples import examples
from shrinkwood.reporting.analysis.leading_predictors import leading_predictors

pytestmark = pytest.mark.usefixtures("without_figures")

N = 600
rng = np.random.default_rng(1)
X, Z, NOISE, IDLE = rng.normal(size=(4, N))
PLACE = rng.choice(["coast", "hills", "islet"], N, p=[0.5, 0.49, 0.01])
EFFECT = pd.Series(PLACE).map({"coast": 0.3, "hills": 0, "islet": 2})
DATA = pd.DataFrame({"x": X, "z": Z, "idle": IDLE, "place": PLACE})
DATA["price"] = np.exp(10 + 0.5 * X - 0.3 * Z + EFFECT + 0.1 * NOISE)


def reported(formula, data=DATA, models=("ols",), cv=3, **options):
    return sw.report(formula, data, models=list(models), cv=cv, **options)


def test_a_logarithm_is_told_in_percent_and_in_the_response_itself():
    folds = list(KFold(3).split(DATA))
    done = reported("log(price) ~ x + z", cv=folds)
    fit = cross_val_predict(LinearRegression(), DATA[["x", "z"]], np.log(DATA.price), cv=folds)
    miss = np.abs(np.exp(fit) - DATA.price)
    half_are_within = np.sort(miss / DATA.price)[N // 2 - 1]
    assert f"“price” miss by less than {half_are_within:.0%}" in done.page.headline
    said = re.search(r"median miss is ([\d,]+)", done.page.verdict[0])[1]
    assert float(said.replace(",", "")) == pytest.approx(np.median(miss), rel=0.01)


def test_predictors_come_in_order_with_their_direction_and_size():
    done = reported("log(price) ~ .")
    assert done.page.leading == ["x", "z", "place"]
    up, down, place = done.page.predictors
    assert "rises" in up
    assert "falls" in down
    low, high = leading_predictors(done.comparison.state, "ols")[0].points
    np.testing.assert_allclose([low.value, high.value], [-1.28, 1.28], atol=0.3)
    slope = np.log(high.prediction / low.prediction) / (high.value - low.value)
    assert slope == pytest.approx(0.5, abs=0.02)
    # The islet's few rows do not speak for the factor.
    assert re.search(r"is “coast”.* for “hills” \(\+3\d%\)", place)
    assert repr(done).splitlines()[:5] == done.page.lead


def test_a_peak_is_not_told_as_a_slope():
    (sentence,) = reported("y ~ x + I(x^2)", DATA.assign(y=NOISE - 3 * X**2)).page.predictors
    assert re.search(r"to -?0\.\d+, the prediction rises .* then falls", sentence)


@pytest.mark.parametrize("sign", [1, -1])
def test_correlated_predictors_move_together(sign):
    twin = sign * (X + 0.2 * IDLE)
    done = reported("y ~ x + twin", DATA.assign(twin=twin, y=2 * X + sign * twin + 0.1 * NOISE))
    (summary,) = leading_predictors(done.comparison.state, "ols")
    assert (summary.variable, summary.companions) == ("x", ["twin"])
    low, high = summary.points
    assert (high.prediction - low.prediction) / (high.value - low.value) == pytest.approx(3, 0.05)


@pytest.mark.parametrize(("positive", "verb"), [("ill", "rises"), ("well", "falls")])
def test_classes_are_told_against_the_majority_and_for_the_positive_one(positive, verb):
    data = DATA.assign(state=np.where(X + NOISE > 1, "ill", "well"))
    done = reported("state ~ x", data, ["logit"], positive=positive)
    assert f"against {(data.state == 'well').mean():.1%} without" in done.page.headline
    assert f"“state” is “{positive}” {verb}" in done.page.predictors[0]


def test_costs_reach_the_first_screen_the_result_and_the_model():
    data = DATA.assign(ill=X + NOISE > 1)
    done = reported("ill ~ x", data, ["logit"], costs=(1, 3))
    assert done.result["decision"]["threshold"] == 0.25
    assert "A threshold of 25%" in done.page.verdict[1]
    risk = done.model.predict_proba(data)[:, 1]
    np.testing.assert_array_equal(done.model.predict(data), risk >= 0.25)


def test_noise_gets_no_story():
    page = reported("idle ~ x + z").page
    assert page.leading == []
    assert page.predictors == ["No predictor helps these models more than chance would."]


def test_a_small_change_on_a_large_base_keeps_its_digits():
    data = DATA.assign(b=X > 0, y=2000 + 4 * (X > 0) + 0.1 * NOISE)
    (sentence,) = reported("y ~ b", data).page.predictors
    assert sentence == "Where “b” is True, the prediction is 2,004, against 2,000 for False."


def test_variable_labels_stand_for_names():
    data = DATA.copy()
    data.attrs["labels"] = {"price": "Sale price", "x": "Floor area", "z": "Item", "idle": "Item"}
    page = reported("log(price) ~ x + z", data).page
    assert "“Sale price”" in page.headline
    assert page.leading == ["Floor area", "z"]


def test_a_row_s_reasons_are_its_own_terms():
    data = DATA.assign(price=DATA.price.where(DATA.index > 50)).set_axis(DATA.index[::-1])
    state = reported("log(price) ~ x + z + place", data).comparison.state
    explained = examples(state, "ols")
    assert len(explained) == 3
    for example in explained:
        assert example.observed == pytest.approx(data.price.iloc[example.row])
        assert np.log1p(example.reasons["x"]) == pytest.approx(0.5 * X[example.row], abs=0.12)


def test_a_label_wraps_between_words_and_loses_nothing():
    name = "South_and_West_of_Iowa_State_University Anticonstitutionnellement"
    lines = ["South_and_West_of_", "Iowa_State_", "University", "Anticonstitutionnellement"]
    assert wrapped(name, 20).splitlines() == lines
