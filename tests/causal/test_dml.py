"""Double machine learning, against DoubleML's stored answers and against known effects."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, ShuffleSplit

import shrinkwood as sw
from benchmarks import coverage
from tests.causal.make_doubleml_answers import ANSWERS, folds, logit, table

DATA, FORMULA = table(), "y ~ a + b + c"
DOUBLEML = json.loads(ANSWERS.read_text())


def fit(data=DATA, formula=FORMULA, **settings):
    return sw.DML(formula, **{"treatment": "arm", "learner": "ols"} | settings).fit(data)


def near(effect, truth):
    return np.all(np.abs(effect["estimate"] - truth) < 3.5 * effect["std_error"])


@pytest.mark.parametrize("ours", [True, False])
@pytest.mark.parametrize("case", ["all", "treated", "overlap", "dose", "instrument"])
def test_the_same_folds_and_linear_learners_give_doubleml(case, ours):
    settings = {
        "dose": {"treatment": "dose"},
        "instrument": {"treatment": "dose", "instrument": "z"},
    }.get(case, {})
    theirs = {"outcome": LinearRegression(), "treatment": logit()}
    learner = "ols" if ours else LinearRegression() if settings else theirs
    effect = fit(cv=folds(), learner=learner, **settings).average_effect(
        target="all" if settings else case
    )
    assert_allclose(effect[["estimate", "std_error"]], DOUBLEML[case], rtol=1e-7)


def test_the_projection_is_doubleml_s():
    found = fit(cv=folds()).linear_projection(["a", "b"], DATA)
    assert_allclose(found[["estimate", "std_error"]], DOUBLEML["projection"], rtol=1e-7)


@pytest.mark.parametrize("name", ["linear", "curved", "product", "clustered", "panel"])
def test_default_intervals_cover(name):
    results = coverage.simulate(getattr(coverage, name), 4, repeats=1)
    assert coverage.coverage(results) >= 3 / 4  # fewer has a chance of 1.4% at the right level
    assert abs(results["estimate"].mean() - coverage.EFFECT) < 1.5 * results["std_error"].mean()
    if name in ("curved", "product"):
        assert results["ols"].mean() - coverage.EFFECT > 2 * results["std_error"].mean()


def test_the_default_mix_removes_curved_confounding_and_shows_its_learners():
    data, _ = coverage.curved(np.random.default_rng(0))
    model = sw.DML("y ~ .", treatment="d", repeats=1).fit(data)
    assert near(model.average_effect(), coverage.EFFECT)
    assert (model.learners_["r2"] > [0.4, 0.4, 0.05]).all()
    assert "gam" in str(model.summary())


def test_the_disagreement_of_repeats_adds_to_the_variance_of_a_dose():
    splits = [list(KFold(3, shuffle=True, random_state=seed).split(DATA)) for seed in range(3)]
    by_split = pd.DataFrame([fit(treatment="dose", cv=folds).average_effect() for folds in splits])
    effect = fit(treatment="dose", cv=[fold for folds in splits for fold in folds]).average_effect()
    variances = by_split["std_error"] ** 2 + (by_split["estimate"] - effect["estimate"]) ** 2
    assert_allclose(effect["std_error"] ** 2, variances.mean())


def test_repeats_steady_the_estimate():
    def spread(**settings):
        effects = pd.DataFrame(fit(random_state=s, **settings).average_effect() for s in range(8))
        return effects["estimate"].std() / effects["std_error"].mean()

    assert spread() < min(0.1, spread(repeats=1))


def test_copies_in_one_cluster_add_no_information():
    copies = DATA.loc[DATA.index.repeat(4)].rename_axis("unit").reset_index()
    effect = fit(copies, cluster="unit").average_effect()
    assert effect["std_error"] == pytest.approx(fit().average_effect()["std_error"], rel=0.03)
    with pytest.raises(sw.ShrinkwoodError, match="splits a cluster"):
        fit(copies, cluster="unit", cv=KFold(3, shuffle=True, random_state=0))


def test_weights_choose_the_population():
    effect = fit(DATA.assign(w=np.where(DATA["b"] > 0, 20, 1)), "y ~ a + b + c + dose", weights="w")
    assert near(effect.average_effect(), 1 + 0.8 * 19 / 21)


def test_several_arms_are_each_compared_with_the_baseline():
    random = np.random.default_rng(1)
    x = random.normal(size=3000)
    arm = (random.random((3000, 1)) > softmax(np.outer(x, [0, 0.7, -0.7]), 1).cumsum(1)).sum(1)
    y = 2 * x + (arm == 1) * (1 + 2 * x) + 3 * (arm == 2) + random.normal(size=3000)
    data = pd.DataFrame({"x": x, "y": y, "k": arm, "arm": np.array(["none", "b", "a"])[arm]})
    model = fit(data, "y ~ x", treatment="C(arm, ref='none')", repeats=1)
    assert list(model.average_effect().index) == ["a", "b"]
    assert near(model.average_effect(), [3, 1])
    assert near(model.average_effect(target="treated"), [3, 1 + 2 * x[arm == 1].mean()])
    assert model.average_effect(by="x", data=data).attrs["p_value"]["b"] < 1e-6
    assert "b: average effect" in str(model.summary())
    assert near(fit(data, "y ~ x", treatment="C(k)", repeats=1).average_effect(), [1, 3])
    with pytest.raises(sw.ShrinkwoodError, match="use DML"):
        sw.CausalForest("y ~ x", treatment="arm").fit(data)


def test_classes_give_a_change_in_probability():
    data = DATA.assign(y=np.where(DATA["y"] > 0, "oui", "non"))
    named, coded = fit(data).average_effect(), fit(DATA.eval("y = 1 * (y > 0)")).average_effect()
    assert_allclose(named, coded)
    assert "P(y = oui)" in named.name


def test_a_weak_instrument_is_called_so():
    data = DATA.assign(z=np.random.default_rng(0).normal(size=len(DATA)))
    assert "weak" in str(fit(data, treatment="dose", instrument="z").summary())
    assert "weak" not in str(fit(treatment="dose", instrument="z").summary())


@pytest.mark.parametrize("learner", ["ols", {"outcome": sw.Ridge(), "treatment": "logit"}])
def test_a_saved_model_keeps_its_results(learner, tmp_path):
    model = fit(learner=learner, repeats=1)
    sw.save(model, tmp_path / "model.swm")
    loaded = sw.load(tmp_path / "model.swm")
    assert str(loaded.summary()) == str(model.summary())
    assert loaded.average_effect(by="b", data=DATA).equals(model.average_effect(by="b", data=DATA))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"treatment": None}, "needs a treatment"),
        ({"formula": "y ~ 1"}, "needs controls"),
        ({"learner": "laso"}, "lasso"),
        ({"learner": "pca"}, "does not predict"),
        ({"learner": logit()}, "predicts classes"),
        ({"learner": sw.OLS("y ~ a")}, "no formula"),
        ({"learner": {"instrument": "ols"}}, "Its keys are"),
        ({"cv": folds(), "repeats": 2}, "drawn again"),
        ({"cv": ShuffleSplit(2, random_state=0)}, "every row"),
        ({"repeats": 0}, "repeats"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        fit(**settings)


def both(data):
    forest = sw.CausalForest("y ~ x + z", treatment="arm", n_trees=100).fit(data)
    return forest, fit(data, "y ~ x + z", learner="boosting", repeats=1)


@pytest.mark.parametrize(("forced", "usable"), [(0, ["treated", "overlap"]), (1, ["overlap"])])
def test_the_target_decides_what_overlap_is_needed(forced, usable, tmp_path):
    random = np.random.default_rng(2)
    x, z = random.normal(size=(2, 2000))
    arm = np.where(x > 0.5, forced, random.random(2000) < expit(z / 2))
    y = x + z + arm * np.where(x > 0.5, 5, 2) + random.normal(size=2000)
    data = pd.DataFrame({"x": x, "z": z, "arm": arm, "y": y})
    forest, dml = both(data)
    for model in (forest, dml):
        assert model.usable_targets() == usable
        assert all(near(model.average_effect(target=target), 2) for target in usable)
        with pytest.raises(sw.ShrinkwoodError, match=rf'x > 0\.\d+, none.*target="{usable[0]}"'):
            model.average_effect()
        assert "do not overlap" in str(model.summary())
    sw.save(forest, tmp_path / "forest.swm")
    flags = sw.load(tmp_path / "forest.swm").outside_domain(pd.DataFrame({"x": [0, 1], "z": 0}))
    assert flags.tolist() == [False, True]


def test_groups_add_up_to_the_whole_and_follow_the_effect():
    data = DATA.assign(a=DATA["a"].mask(DATA.index < 20), g=np.where(DATA["c"] > 0, "up", None))
    model = fit(data, "y ~ a + b + c + dose")
    groups = model.average_effect(by="b", data=data)
    assert groups["n"].tolist() == [120] * 4
    assert groups["estimate"].mean() == pytest.approx(model.average_effect()["estimate"])
    assert near(
        groups,
        1 + data["b"][20:].groupby(pd.qcut(data["b"][20:], 4), observed=True).mean().to_numpy(),
    )
    assert groups.attrs["p_value"] == model.effect_differences("b", data)["p_value"] < 1e-4
    assert list(model.average_effect(by="g", data=data).index) == ["up", "(missing)"]
    assert model.average_effect(by="arm", data=data)["estimate"].isna().all()
    assert "The effect differs by b" in str(model.summary())
    with pytest.raises(sw.ShrinkwoodError, match="another order"):
        model.average_effect(by="b", data=data[::-1])
    with pytest.raises(sw.ShrinkwoodError, match="combination"):
        model.linear_projection("b + I(2 * b)", data)


@pytest.mark.parametrize("cluster", [None, "school"])
def test_the_test_of_groups_holds_its_level(cluster):
    random = np.random.default_rng(3)
    school = np.repeat(np.arange(100), 4)
    x, latent = random.normal(size=(2, 400))
    shock = random.normal(size=100)[school] * bool(cluster)
    y = x + (latent > 0) * (1 + shock) + random.normal(size=400)
    data = pd.DataFrame({"x": x, "arm": latent > 0, "school": school, "y": y})
    model = fit(data, "y ~ x", cluster=cluster, repeats=1)
    p_values = [
        model.effect_differences("g", data.assign(g=random.random(100)[school]))["p_value"]
        for _ in range(200)
    ]
    assert 0.01 <= np.mean(np.less(p_values, 0.05)) <= 0.1
