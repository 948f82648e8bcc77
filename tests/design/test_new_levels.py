"""A level that the fit never saw costs its own row, never the batch."""

import warnings
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkwood as sw
from shrinkwood.design.new_levels import NewLevelWarning

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "g": np.repeat(["a", "b", "c"], [100, 60, 40]),
        "h": rng.choice(["u", "v"], 200),
        "x": rng.normal(size=200),
    }
)
DATA["y"] = DATA.g.map({"a": 0, "b": 4, "c": 10}) + (DATA.h == "u") + DATA.x + rng.normal(size=200)
DATA["label"] = np.where(DATA.y > 3, "high", "low")
NEW = DATA[::8].assign(g=["zz", "yy", *DATA.g[16::8]])
TREES = [
    sw.TreeRegressor("y ~ g + h + x"),
    sw.ForestRegressor("y ~ g + h + x", n_trees=30),
    sw.BoostingRegressor("y ~ g + h + x", n_trees=30),
    sw.ForestClassifier("label ~ g + h + x", n_trees=30),
]
OTHERS = [
    sw.OLS("y ~ g * x"),
    sw.OLS("y ~ g + x", missing="impute"),
    sw.GLM("label ~ C(g) + h"),
    sw.KNNRegressor("y ~ g + x", k=3),
    sw.KMeans("~ g + x", n_clusters=2),
]


def warned_once(method, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = method(*arguments)
    assert [w.category for w in caught] == [NewLevelWarning]
    assert "'g' has 'yy', 'zz'" in str(caught[0].message)
    assert caught[0].filename == __file__ or method.__name__ == "compute"
    return result


def quietly(method, *arguments):
    with warnings.catch_warnings(action="ignore"):
        return method(*arguments)


@pytest.mark.parametrize("model", OTHERS, ids=repr)
def test_other_models_give_that_row_a_missing_value(model):
    predicted = warned_once(quietly(model.fit, DATA).predict, NEW)
    assert pd.isna(predicted[:2]).all()
    assert_array_equal(predicted[2:], model.predict(NEW[2:]))
    assert_array_equal(model.outside_domain(NEW), [True, True, *model.outside_domain(NEW[2:])])


@pytest.mark.parametrize("model", TREES, ids=repr)
def test_trees_average_over_the_known_levels_by_their_frequency(model):
    predict = getattr(model.fit(DATA), "predict_proba", model.predict)
    known = np.array([predict(NEW[:2].assign(g=level)) for level in "abc"])
    predicted = warned_once(predict, NEW)
    assert_allclose(predicted[:2], np.average(known, 0, [100, 60, 40]))
    assert_array_equal(predicted[2:], predict(NEW[2:]))
    assert model.outside_domain(NEW)[:2].all()
    both = [predict(NEW[:1].assign(g=g, h=h))[0] for g in "abc" for h in "uv"]
    shares = np.outer([100, 60, 40], DATA.h.value_counts().sort_index()).ravel()
    assert_allclose(quietly(predict, NEW[:1].assign(h="w"))[0], np.average(both, 0, shares))


@pytest.mark.parametrize(
    "model",
    [
        sw.Ridge("y ~ g * poly(x, 2) + g:h", lam=0.1),
        sw.Lasso("y ~ 0 + g + h + x", lam=0.01, missing="impute"),
        sw.ElasticNet("label ~ g * h + x", family="logit", lam=0.01),
        sw.Lasso("cut(y, c(-Inf, 2, 7, Inf)) ~ g + h + x", family="multinomial", lam=0.05),
        sw.Ridge("Surv(exp(y / 4), x < 1) ~ g + h", family="cox", lam=0.1),
    ],
    ids=repr,
)
def test_a_penalty_gives_a_new_level_the_mean_effect(model):
    def link(rows):
        if not model.protocol.is_classifier():
            return quietly(model.predict, rows)
        logs = np.log(quietly(model.predict_proba, rows))
        return logs - logs[:, :1]

    warned_once(model.fit(DATA).predict, NEW)
    known = [link(NEW[:2].assign(g=level)) for level in "abc"]
    assert_allclose(link(NEW), [*np.average(known, 0, [100, 60, 40]), *link(NEW[2:])])
    both = [link(NEW[:1].assign(g=g, h=h))[0] for g in "abc" for h in "uv"]
    shares = np.outer([100, 60, 40], DATA.h.value_counts().sort_index()).ravel()
    assert_allclose(link(NEW[:1].assign(h="w"))[0], np.average(both, 0, shares))
    assert model.outside_domain(NEW)[:2].all()


def test_the_mean_effect_is_exact_among_many_levels_and_explains_nothing():
    data = DATA.assign(g=rng.integers(70, size=200).astype(str))
    model = sw.Ridge("y ~ g + x", lam=0.1).fit(data)
    mean = model.predict(data.assign(x=0)).mean()
    assert_allclose(quietly(model.predict, {"g": ["new"], "x": [0]}), mean)
    shares = quietly(lambda: sw.explain(model, NEW[:1], data))
    assert shares["g"].item() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("make", [partial(sw.Ridge, family="cox", lam=0.1), sw.BoostingSurvival])
def test_a_new_stratum_gets_the_mean_survival(make):
    model = make("Surv(exp(y / 4), h == 'u') ~ x + strata(g)").fit(DATA)
    known = [model.predict_survival(NEW[:1].assign(g=level), 1.5) for level in "abc"]
    new = quietly(model.predict_survival, NEW[:1], 1.5)
    assert_allclose(new, np.average(known, 0, [100, 60, 40]))


def test_among_many_levels_a_row_gets_the_same_answer_alone():
    data = pd.DataFrame({"g": np.repeat(np.arange(100), 5), "y": np.repeat(np.arange(100.0), 5)})
    model = sw.TreeRegressor("y ~ C(g)", alpha=0).fit(data)
    batch = quietly(model.predict, {"g": [3, 500, 7, 600]})
    assert batch[1] == batch[3] == quietly(model.predict, {"g": [500]})[0]
    assert batch[1] == pytest.approx(49.5, abs=0.5)


def test_scores_and_intervals_follow_the_rule():
    ols, forest = sw.OLS("y ~ g + x").fit(DATA), TREES[1].fit(DATA)
    assert warned_once(ols.score, NEW) == ols.score(NEW[2:])
    assert warned_once(forest.score, NEW) != forest.score(NEW[2:])
    plain = sw.LDA().fit(DATA[["g", "x"]], DATA.label)
    assert warned_once(plain.score, NEW, NEW.label) == plain.score(NEW[2:], NEW.label[2:])
    with pytest.raises(sw.ShrinkwoodError, match=r"No row can be scored.*'zz'"):
        quietly(ols.score, NEW[:2])
    table = warned_once(ols.predict_interval, NEW)
    assert table.outside_domain[:2].all()
    assert table.low.isna().tolist() == [True] * 2 + [False] * 23

    unknown = quietly(
        lambda: pd.concat([forest.predict_interval(DATA[k::20].assign(g="z")) for k in range(20)])
    )
    assert unknown.outside_domain.all()
    assert DATA.y[unknown.index].between(unknown.low, unknown.high).mean() > 0.9


@pytest.mark.parametrize("model", [sw.OLS("y ~ g"), sw.TreeRegressor("y ~ g")], ids=repr)
def test_a_recoded_column_is_an_error(model):
    upper = DATA.assign(g=DATA.g.str.upper())
    for method in (model.fit(DATA).predict, model.score):
        with pytest.raises(sw.ShrinkwoodError, match=r"'g' seems to have been recoded.*'A'"):
            method(upper[:20])
    assert len(quietly(model.predict, upper[:19])) == 19
    assert len(quietly(model.predict, pd.concat([upper[:10], DATA[:10]]))) == 20


def test_a_column_of_rare_levels_is_expected_to_bring_new_ones():
    names = DATA.assign(g=[f"name {k}" for k in rng.integers(400, size=200)])
    model = sw.TreeRegressor("y ~ g + x", alpha=1).fit(names[:100])
    assert (~names.g[100:].isin(names.g[:100])).mean() > 0.7
    assert np.isfinite(quietly(model.predict, names[100:])).all()


def test_the_levels_of_incomplete_rows_are_not_taken_for_a_recoding():
    data = DATA.assign(x=DATA.x.where(DATA.g == "c"), g=DATA.g.where(DATA.g != "c", DATA.h))
    model = sw.OLS("y ~ g + x").fit(data)
    with pytest.warns(UserWarning, match="160 of 200 rows get a missing result"):
        expected = model.predict(data)
    assert_allclose(quietly(model.predict(dd.from_pandas(data, npartitions=2)).compute), expected)


@pytest.mark.parametrize("model", [sw.OLS("y ~ g + x"), sw.TreeRegressor("y ~ g + x")], ids=repr)
def test_on_dask_the_batch_is_the_whole_table(model):
    new = DATA.assign(g=[*["zz"] * 40, *DATA.g[40:-1], "yy"])
    lazy = model.fit(DATA).predict(dd.from_pandas(new, npartitions=5))
    assert_allclose(warned_once(lazy.compute), quietly(model.predict, new))
    with pytest.raises(sw.ShrinkwoodError, match="recoded: 200 of 200"):
        model.predict(dd.from_pandas(DATA.assign(g="A"), npartitions=20)).compute()


@pytest.mark.parametrize(
    "model",
    [sw.TreeRegressor("y ~ x + c"), sw.BoostingRegressor("y ~ x + c", n_trees=5)]
    + [make("y ~ x + c", missing="impute") for make in (sw.OLS, sw.Ridge, sw.KNNRegressor)],
    ids=repr,
)
def test_a_categorical_without_any_value_can_be_predicted(model):
    data = DATA.assign(c=pd.Categorical([None] * 200, categories=["p", "q"]))
    assert np.isfinite(quietly(model.fit, data).predict(data)).all()
    assert len(quietly(model.predict, data.assign(c="p"))) == 200
