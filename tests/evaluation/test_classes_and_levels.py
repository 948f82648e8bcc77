"""Wrappers and tools follow the response's task and positive class, and the rule for new levels."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression

import shrinkwood as sw


def make_table(n=150):
    random = np.random.default_rng(1)
    x, g = random.normal(size=n), random.choice(list("abc"), n)
    y = 2 * x + 3 * (g == "b") + random.normal(size=n)
    state = pd.Categorical(np.where(y + random.normal(size=n) > 1, "ill", "well"), ["well", "ill"])
    return pd.DataFrame({"x": x, "g": g, "y": y, "state": state, "count": random.poisson(2, n)})


DATA = make_table()
TEXT = DATA.astype({"state": str})
ILL = DATA.assign(state=(DATA["state"] == "ill").astype(int))
ORDERS = [("state ~ x", DATA), ("C(state, ref='well') ~ x", TEXT)]


@pytest.mark.parametrize("response", ["state", "y", "count"])
def test_an_ensemble_of_names_takes_the_task_of_a_comparison(response):
    members, formula = ["ridge", "baseline"], f"{response} ~ x"
    task = "count" if response == "count" else None
    models = {"listed": sw.Ensemble(members), "nested": sw.Ensemble([sw.Ensemble(members)])}
    result = sw.compare(formula, DATA, models=models, task=task, cv=2)
    assert result.table["failure"].isna().all()
    assert result.models["listed"].score(DATA) == pytest.approx(
        sw.Ensemble(formula, estimators=members, task=task).fit(DATA).score(DATA)
    )


def test_an_ensemble_of_names_takes_the_task_of_a_bagging_or_of_words_in_y():
    ensemble = sw.Ensemble(["baseline"])
    bagged = sw.BaggingClassifier("state ~ x", estimator=ensemble, n_estimators=2).fit(DATA)
    assert bagged.predict_proba(DATA).shape == (150, 2)
    bagged = sw.BaggingRegressor("state ~ x", estimator=ensemble, n_estimators=2).fit(ILL)
    assert 0.2 < bagged.predict(ILL)[0] < 0.8
    assert list(ensemble.fit(DATA[["x"]], TEXT["state"]).classes_) == ["ill", "well"]


@pytest.mark.parametrize("wrap", [lambda m: sw.Ensemble([m]), sw.BaggingRegressor])
def test_a_member_keeps_its_formula_inside_compare(wrap):
    model = wrap(sw.OLS("y ~ g"))
    refitted = sw.compare("y ~ x + g", DATA, models=[model], cv=2).models[type(model).__name__]
    assert_allclose(refitted.predict(DATA), model.fit(DATA).predict(DATA))


@pytest.mark.parametrize(("formula", "data"), ORDERS)
def test_members_inherit_the_positive_class(formula, data):
    for wrapper in (
        sw.Ensemble(formula, estimators=[sw.GLM(), "logit"]),
        sw.Ensemble([sw.GLM(formula), sw.GLM(formula + " + g")]),
        sw.BaggingClassifier(formula, estimator=sw.GLM(), n_estimators=3),
    ):
        wrapper.fit(data)
        assert "positive class is 'ill'" in str(wrapper.summary())
        for member in wrapper.estimators_:
            assert member.positive_class_ == "ill"
            assert member.coef_[0] > 0


@pytest.mark.parametrize(("formula", "data"), ORDERS)
def test_tools_speak_of_the_positive_class_and_name_it(formula, data):
    model, coded = sw.GLM(formula).fit(data), sw.GLM("state ~ x").fit(ILL)
    curve = sw.partial_dependence(model, data, "x")
    assert curve.attrs["positive"] == "ill"
    assert_allclose(curve, sw.partial_dependence(coded, ILL, "x"), 1e-6)
    assert_allclose(sw.importance(model, data), sw.importance(coded, ILL), 1e-6)
    for new in (None, data.head(3)):
        result = sw.bootstrap(model, data, new=new, n_resamples=5)
        assert "positive class is 'ill'" in str(result)
        assert_allclose(result.table, sw.bootstrap(coded, ILL, new=new, n_resamples=5).table, 1e-5)
    table = sw.stability(sw.Lasso(formula, family="logit", lam=0.02), data, n_resamples=4)
    assert (table.attrs["positive_class"], table.loc["x", "positive"]) == ("ill", 1)
    result = sw.compare(formula, data, models={"m": sw.GLM()}, cv=2)
    assert "Positive class: ill" in str(result)
    assert result.models["m"].coef_[0] > 0
    assert list(result.roc()) == ["ill", "threshold"]


def test_the_coefficients_of_scikit_learn_are_turned_to_the_positive_class():
    tables = [
        sw.bootstrap(LogisticRegression(), rows[["x"]], rows["state"], n_resamples=4).table
        for rows in (DATA, ILL)
    ]
    assert_allclose(*tables, 1e-3, 1e-4)


def test_stability_signs_a_multinomial_against_its_baseline():
    data = DATA.assign(band=pd.cut(DATA["y"], 3, labels=list("abc")))
    lasso = sw.Lasso("C(band, ref='c') ~ x", family="multinomial", lam=0.01)
    table = sw.stability(lasso, data, n_resamples=4)
    assert (table.attrs["positive_class"], table.attrs["baseline_class"]) == ("b", "c")
    assert table.loc["x", "negative"] == 1


def test_stability_sees_a_factor_that_best_subset_selects():
    table = sw.stability(sw.BestSubset("y ~ x + g"), DATA, n_resamples=6)
    assert list(table.loc["g[T.b]"]) == [1, 1, 0, True]


def test_compare_refuses_a_model_with_another_baseline():
    with pytest.raises(sw.ShrinkwoodError, match="different baseline"):
        sw.compare("state ~ x", TEXT, models=[sw.GLM("C(state, ref='well') ~ x")])


NEW = DATA.assign(y=DATA["y"] + 1, g=["new", *DATA["g"][1:]])
TREE = sw.TreeRegressor(max_depth=3, alpha=0)


@pytest.mark.parametrize(
    ("model", "answers"),
    [
        (sw.BaggingRegressor("y ~ x + g", n_estimators=3), True),
        (sw.Ensemble("y ~ x + g", estimators=[TREE, "baseline"]), True),
        (sw.BaggingRegressor("y ~ x + g", estimator=sw.Ensemble([TREE]), n_estimators=2), True),
        (sw.Ensemble("y ~ x + g", estimators=[TREE, "ols"]), False),
        (sw.BaggingRegressor("y ~ x + g", estimator=sw.OLS(), n_estimators=3), False),
        (sw.BaggingRegressor("y ~ x + g", estimator=LinearRegression(), n_estimators=3), False),
    ],
)
def test_a_new_level_costs_its_own_row_and_one_warning(model, answers):
    model.fit(DATA)
    shares = DATA["g"].value_counts(normalize=True)
    average = sum(p * model.predict(DATA.head(1).assign(g=g))[0] for g, p in shares.items())
    results = []
    for call in (
        lambda: model.predict(NEW),
        lambda: sw.importance(model, NEW),
        lambda: sw.partial_dependence(model, NEW, "x", grid=3),
        lambda: sw.partial_dependence(model, DATA, "g", grid=["a", "new"]),
    ):
        with pytest.warns(UserWarning, match="'g' has 'new'") as caught:
            results.append(np.asarray(call()))
        assert len(caught) == 1
    predicted, importance, curve, by_level = results
    assert_allclose(predicted, [average if answers else np.nan, *model.predict(DATA)[1:]])
    assert np.isfinite(importance).all() and np.isfinite(curve).all()
    assert list(np.isfinite(by_level[:, 0])) == [True, answers]
    assert model.outside_domain(NEW)[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_level_that_a_fold_lacks_is_not_taken_for_the_baseline():
    results = []
    for ref in "ab":
        formula = f"y ~ x + C(g, ref='{ref}')"
        table = sw.compare(formula, NEW, models=["ols"], cv=3).table
        results.append([*table["rmse"], *sw.importance(sw.OLS(formula), NEW, cv=3)["importance"]])
    assert_allclose(*results)


def test_a_resample_that_lacks_a_level_gives_no_prediction_for_it():
    with pytest.warns(UserWarning, match="lack its level"):
        result = sw.bootstrap(sw.OLS("y ~ g"), NEW, new=NEW.head(2), n_resamples=40)
    assert_allclose(result.replicates[0].dropna(), NEW["y"][0])
    assert list(result.table["n_failed"] > 0) == [True, False]


def test_a_cluster_bootstrap_names_the_dummies_that_it_cannot_estimate():
    data = DATA.assign(firm=np.arange(150) // 10)
    with pytest.warns(UserWarning, match=r"C\(firm\).*clusters drawn lack its level"):
        result = sw.bootstrap(sw.OLS("y ~ x + C(firm)", cluster="firm"), data, n_resamples=20)
    assert result.table.loc["x", "n_failed"] == 0


def test_bias_variance_leaves_out_the_levels_that_a_small_table_lacks():
    def generate(n, random):
        g = random.choice(list("abc"), n, p=[0.48, 0.48, 0.04])
        truth = 10.0 * (g == "c")
        return {"g": g, "truth": truth, "y": truth}

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = sw.bias_variance({1: sw.OLS("I(y + (g == 'b')) ~ g")}, generate, n=20, n_repeats=8)
    assert ["predictions are missing" in str(w.message) for w in caught].count(True) == 1
    assert table["variance"].iloc[0] == pytest.approx(0, abs=1e-20)
