"""Smooths, bars, lags and two-column responses, as a `Sample` holds them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import shrinkwood as sw
from shrinkwood.design.formula.syntax import without_smooths
from shrinkwood.design.intake import training_sample
from shrinkwood.design.new_rows import new_sample
from shrinkwood.design.roles import Roles

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(60, 4)), columns=list("yxdz")).assign(
    unit=np.arange(60) // 6 * 7,
    t=np.arange(60) % 6,
    g=RNG.choice(list("abc"), 60),
    day=pd.date_range("2019-11-01", periods=60, freq="9D"),
)
TYPED = (
    "y ~ ns(x, 3) + cut(z, c(-Inf, 0, 10, Inf)) + year(day) + I(day > '2020-06-01')"
    " + ifelse(g %in% c('a'), d, 0)"
)


def sample_of(formula, table=TABLE, task=None, **roles):
    return training_sample(formula, table, task=task, roles=Roles(**roles))


def test_a_smooth_passes_its_values_through():
    sample = sample_of("y ~ s(x) + s(z / 2, k=5)")
    assert_allclose(sample.matrix(), TABLE[["x", "z"]] * [1, 0.5])
    assert_array_equal(sample.without_smooths().matrix(), sample.matrix())
    assert without_smooths("y ~ s(x) + s(z / 2, k=5) + abs(d)") == "y ~ x + I(z / 2) + abs(d)"


def test_the_parts_after_bars():
    table = TABLE.drop(columns="day").assign(z=TABLE["z"].where(TABLE["unit"] != 7))
    sample = sample_of("y ~ . | unit + g:t | d ~ z", table, cluster=["unit", "g"])
    used, design = table.dropna(), sample.design
    assert (design.names, design.is_instrumented.tolist()) == (["d", "x"], [True, False])
    assert_array_equal(sample.instrument_matrix(), used[["z"]])
    units, cells = (a.index()[c] for a, c in zip(design.absorbed, sample.absorbed, strict=True))
    assert units.tolist() == used["unit"].tolist() and design.absorbed[0].n_levels == 9
    assert cells.tolist() == list(zip(used["g"], used["t"], strict=True))
    assert (sample.clusters.max(axis=0) + 1).tolist() == [9, 3]


@pytest.mark.parametrize(
    "spell", [int, float, lambda u: u * 10**12, lambda u: u + 0.5, "é{}".format]
)
def test_an_unseen_fixed_effect_costs_its_row(spell):
    sample = sample_of("y ~ x | unit", TABLE.assign(unit=TABLE["unit"].map(spell)))
    rows = {"x": [0, 0, 0, 0], "unit": [spell(14), spell(1), None, spell(0)]}
    new = new_sample(sample.design, rows, model_name="")
    assert new.rows.tolist() == [0, 3] and new.new_levels.n_new == 1
    assert_array_equal(new.absorbed[0], sample.absorbed[0][[12, 0]])


def test_lags_come_from_the_whole_table_and_keep_their_period(tmp_path):
    table = TABLE.assign(y=TABLE["y"].where(TABLE["t"] != 2))
    model = sw.OLS("y ~ lag(x, 1)", panel=("unit", "t")).fit(table)
    assert model.n_rows_ == 40
    sw.save(model, tmp_path / "m.swm")
    with pytest.warns(UserWarning, match="missing result"):
        found = sw.load(tmp_path / "m.swm").predict(
            {"unit": [1] * 3, "t": [9, 6, 8], "x": [1, 2, 3]}
        )
    estimate = model.coef_table()["estimate"].to_numpy()
    assert_allclose(found, [estimate @ [1, 3], np.nan, np.nan])
    assert_allclose(model.marginal_effects(table)["estimate"], estimate[1:], rtol=1e-6)
    with pytest.raises(sw.ShrinkwoodError, match="Several rows have unit 0 and t 0"):
        clone(model).fit(pd.concat([TABLE, TABLE[:1]]))


@pytest.mark.parametrize("estimator", [sw.OLS, sw.TreeRegressor])
def test_functions_are_frozen_and_saved(estimator, tmp_path):
    model = estimator(TYPED + " + cut(d, 2)").fit(TABLE)
    sw.save(model, tmp_path / "m.swm")
    assert_allclose(sw.load(tmp_path / "m.swm").predict(TABLE[:2]), model.predict(TABLE)[:2])


def test_dask_agrees_or_refuses():
    parts = pytest.importorskip("dask.dataframe").from_pandas(TABLE, npartitions=3)
    formula = TYPED.replace("ns(x, 3)", "ns(x, knots=0)")
    assert_allclose(sw.OLS(formula).fit(parts).coef_, sw.OLS(formula).fit(TABLE).coef_)
    for right in ["ns(x, 3)", "cut(x, 3)", "lag(x)", "x | unit", "x | d ~ z"]:
        with pytest.raises(sw.ShrinkwoodError, match="Dask table"):
            sw.OLS(f"y ~ {right}").fit(parts)


def test_the_calendar_is_that_of_the_time_zone():
    day = pd.to_datetime(["2021-01-01 00:10", "2020-12-31 23:50"]).tz_localize("Europe/Paris")
    sample = sample_of("y ~ year(day) + weekday(day)", {"y": [1, 2], "day": day})
    assert sample.matrix().tolist() == [[2021, 5], [2020, 4]]


def test_a_setting_takes_any_case():
    model = clone(sw.OLS("y ~ x", se="HC1")).fit(TABLE)
    assert model.get_params()["se"] == "HC1"
    assert model.coef_table().equals(sw.OLS("y ~ x", se="hc1").fit(TABLE).coef_table())


@pytest.mark.parametrize(
    ("event", "values", "condition"),
    [
        ("e", [1, 0, 1], "e = 1"),
        ("e", [2, 1, 2], "e = 2"),
        ("e", [True, False, True], "e = True"),
        ("e", ["décédé", "vivant", "décédé"], "e = décédé"),
        ("e > 1", [2, 1, 3], "e > 1"),
    ],
)
def test_event_codings(event, values, condition):
    table = pd.DataFrame({"t": [3, 4, 5], "e": values, "g": list("aba")})
    sample = sample_of(f"Surv(t, {event}) ~ . + strata(g)", table)
    assert (sample.task, sample.design.event_condition) == ("survival", condition)
    assert sample.response.event.tolist() == [True, False, True]
    assert (sample.cox_strata.tolist(), sample.design.names) == ([0, 1, 0], [])
    alone = new_sample(sample.design, table[1:2], model_name="", task="survival")
    assert alone.response.event.tolist() == [False]


def test_successes_out_of_trials():
    sample = sample_of("cbind(s, n - s) ~ x", {"s": [1, 0, 3], "n": [4, 0, 3], "x": [1, 2, 3]})
    assert (sample.y.tolist(), sample.prior_weights.tolist()) == ([0.25, 1], [4, 3])


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("Surv(x, t > 1) ~ z", "cannot be negative"),
        ("Surv(t, t > 9) ~ z", "no event"),
        ("Surv(t, g) ~ z", "marks a censored time"),
        ("Surv(t, t, x > 0) ~ z", "In row 1, t .* is not after t"),
        ("cbind(t, 2 - t) ~ z", "counts of successes"),
        ("y ~ x + d | d ~ z", "d is instrumented"),
        ("y ~ x | d ~ z | unit", "in that order"),
        ("y ~ lag(x)", "panel="),
        ("y ~ year(t)", "dates are needed"),
        ("y ~ I(x > '2020-01-01')", "only dates"),
        ("y ~ I(g %in% c('a', 'q'))", "no value 'q'"),
    ],
)
def test_bad_formulas_name_the_cause(formula, cause):
    with pytest.raises(sw.ShrinkwoodError, match=cause):
        sample_of(formula)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ s(x)", "smooth term"),
        ("y ~ x | unit", "fixed effects unit"),
        ("y ~ x | d ~ z", "instruments z"),
        ("y ~ x + strata(g)", "strata"),
        ("Surv(t, x > 0) ~ z", "censored times"),
        ("cbind(t, 5 - t) ~ z", "out of trials"),
    ],
)
def test_a_model_refuses_what_it_does_not_declare(formula, cause):
    with pytest.raises(sw.ShrinkwoodError, match=cause):
        sw.TreeRegressor(formula).fit(TABLE)


@pytest.mark.parametrize(
    ("left", "order"),
    [
        ("g", None),
        ("ordered(t)", tuple("012345")),
        ("ordered(g, levels=c('c', 'a', 'b'))", ("c", "a", "b")),
        ("factor(g, levels=c('c', 'a', 'b'), ordered=TRUE)", ("c", "a", "b")),
        ("cut(t, c(-1, 2, 10, 20))", ("(-1,2]", "(2,10]")),
    ],
)
def test_ranked_classes(left, order):
    assert sample_of(f"{left} ~ x").response.order == order


def test_listed_levels_order_a_predictor():
    assert [*sample_of("y ~ C(g, levels=c('c', 'a', 'b'))").design.schema.levels.values()] == [
        ["c", "a", "b"]
    ]
    with pytest.raises(sw.ShrinkwoodError, match="levels lacks 'b'"):
        sample_of("ordered(g, levels=c('c', 'a')) ~ x")
