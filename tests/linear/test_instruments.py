"""Two-stage least squares: its tests against their definitions, and weak instruments."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.anderson_rubin import critical_f
from tests.reference.support import data_of


@pytest.fixture(scope="module")
def data():
    return data_of({"data": "panel"})


def simulated(seed, strength, n=120, direct=0.0):
    """The true coefficient of d is 1. `direct` lets z2 reach y by another way."""
    z1, z2, shock, noise = np.random.default_rng(seed).normal(size=(4, n))
    d = strength * z1 + shock
    y = d + direct * z2 + 0.9 * shock + 0.4 * noise
    return pd.DataFrame({"y": y, "d": d, "z1": z1, "z2": z2, "g": np.arange(n) % 12})


def reduced_form_p_value(table, value, instruments, effects="", **settings):
    model = sw.OLS(f"gap ~ {instruments}{effects}", **settings)
    return model.fit(table.assign(gap=table["y"] - value * table["d"])).fit_stats()["f_p_value"]


@pytest.mark.parametrize("settings", [{}, {"se": "hc1"}, {"cluster": "g"}])
@pytest.mark.parametrize("instruments", ["z1", "z1 + z2"])
@pytest.mark.parametrize("effects", ["", " | g"])
def test_anderson_and_rubin_invert_the_reduced_form(settings, instruments, effects):
    table, n_ends = simulated(3, 0.1), 0
    model = sw.OLS(f"y ~ 1{effects} | d ~ {instruments}", **settings).fit(table)
    assert model.weakly_instrumented == ["d"]
    expected = reduced_form_p_value(table, 0.0, instruments, effects, **settings)
    assert model.coef_table().loc["d", "p_value"] == pytest.approx(expected)
    for level in (0.5, 0.8, 0.95):
        ends = np.ravel(model.anderson_rubin_.confidence_set(level))
        for end in ends[np.isfinite(ends)]:
            found = reduced_form_p_value(table, end, instruments, effects, **settings)
            assert found == pytest.approx(1 - level)
            n_ends += 1
    assert n_ends
    assert_allclose(model.marginal_effects(table).loc["d"], model.coef_table().loc["d"], 1e-6)


def test_weak_sets_cover_and_every_shape_is_stated():
    shapes, covered = set(), []
    for seed in range(200):
        model = sw.OLS("y ~ 1 | d ~ z1").fit(simulated(seed, 0.1))
        row = model.coef_table().loc["d"]
        covered.append(row["conf_low"] <= 1 <= row["conf_high"])
        if seed < 40 and model.weakly_instrumented:
            pieces = model.anderson_rubin_.confidence_set(0.95)
            is_bounded = np.isfinite(row[["conf_low", "conf_high"]]).all()
            shape = "interval is from" if is_bounded else "split" if pieces[1:] else "any value"
            assert shape in repr(model.summary())
            shapes.add(shape)
    assert len(shapes) == 3
    assert np.mean(covered) >= 0.92


def test_an_empty_set_is_stated():
    model = sw.OLS("y ~ 1 | d ~ z1 + z2").fit(simulated(1, 0.3, direct=3.0))
    assert "set is empty" in repr(model.summary())
    assert model.coef_table().loc["d", ["conf_low", "conf_high"]].isna().all()


def test_terms_that_share_one_strong_instrument_are_weak(data):
    table = data.assign(twin=data["z1"] + np.random.default_rng(0).normal(size=len(data)))
    model = sw.OLS("y ~ x + z2 | d + twin ~ z1 + z3").fit(table)
    assert model.fit_stats()["first_stage_f"] > 10
    assert model.weakly_instrumented == ["d", "twin"]
    assert model.coef_table().loc[["d", "twin"], ["p_value", "conf_low"]].isna().all(axis=None)
    for shown in model.summary(), model.coef_table(), sw.regression_table([model]):
        assert "weak for 'd', 'twin'" in repr(shown)


@pytest.mark.parametrize(("count", "critical"), [(1, 16.38), (2, 19.93), (10, 38.54), (30, 86.17)])
def test_the_switch_is_at_stock_and_yogos_critical_value(count, critical):
    assert critical_f(count) == pytest.approx(critical, rel=0.01)


def test_many_middling_instruments_get_anderson_and_rubins_set():
    rng = np.random.default_rng(1)
    Z, (v, e) = rng.normal(size=(500, 20)), rng.normal(size=(2, 500))
    d = Z.sum(axis=1) * np.sqrt(20 / 500) + v
    table = pd.DataFrame(Z).add_prefix("z").assign(d=d, y=d + 0.9 * v + 0.4 * e)
    model = sw.OLS("y ~ 1 | d ~ " + " + ".join(table.columns[:20])).fit(table)
    assert 16.4 < model.fit_stats()["first_stage_f"] < 60
    bounds = model.coef_table().loc["d", ["conf_low", "conf_high"]]
    assert_allclose(bounds, model.anderson_rubin_.confidence_set(0.95)[0])


def test_robust_tests_follow_their_definitions(data):
    model = sw.OLS("y ~ x | d ~ z1 + z2", se="hc1").fit(data)
    stats, y = model.fit_stats(), data["y"].to_numpy()
    X, Z = (data[names].assign(one=1).to_numpy() for names in (["x", "d"], ["x", "z1", "z2"]))
    scores = Z * (y - model.predict(data))[:, None]
    weight = np.linalg.inv(scores.T @ scores)
    two_step = np.linalg.solve(X.T @ Z @ weight @ Z.T @ X, X.T @ Z @ weight @ Z.T @ y)
    moments = Z.T @ (y - X @ two_step)
    assert stats["overid_chi2"] == pytest.approx(moments @ weight @ moments)

    left = data["d"] - sw.OLS("d ~ x + z1 + z2").fit(data).predict(data)
    control = sw.OLS("y ~ x + d + left", se="hc1").fit(data.assign(left=left)).coef_table()
    assert stats["endogeneity_p_value"] == pytest.approx(control.loc["left", "p_value"])


def test_sargan_holds_its_level_in_a_panel_of_two_periods():
    model = sw.OLS("y ~ 1 | unit | d ~ z1 + z2", se="classical")
    tables = (simulated(seed, 2.0).assign(unit=np.arange(120) // 2) for seed in range(200))
    assert np.mean([model.fit(t).fit_stats()["overid_p_value"] < 0.05 for t in tables]) <= 0.08


def test_no_intercept_and_a_spare_instrument(data):
    model = sw.OLS("y ~ 0 + x | d ~ z1 + I(2 * z1) + z2").fit(data)
    X, Z = data[["d", "x"]].to_numpy(), data[["x", "z1", "z2"]].to_numpy()
    fitted = Z @ np.linalg.lstsq(Z, X)[0]
    assert_allclose(model.coef_table()["estimate"], np.linalg.lstsq(fitted, data["y"])[0])
    assert model.fit_stats()["overid_df"] == 1
    assert_allclose(model.predict(data[["d", "x"]]), X @ model.coef_)


def test_anova_and_the_bootstrap_use_both_stages(data):
    model = sw.OLS("y ~ x + e | d ~ z1 + z2", se="hc1")
    table = model.fit(data).coef_table()
    found = sw.anova("y ~ x | d ~ z1 + z2", model, data=data)["p_value"].iloc[-1]
    assert found == pytest.approx(table.loc["e", "p_value"])
    resampled = sw.bootstrap(model, data, n_resamples=200).table
    assert_allclose(resampled["std_error"], table["std_error"], rtol=0.2)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | d + e ~ z1", "needs an instrument"),
        ("y ~ x | worker | d ~ born", "0 usable instruments"),
        ("y ~ x | worker | born ~ z1", "nothing is left to instrument"),
    ],
)
def test_too_few_instruments_are_refused(data, formula, message):
    with pytest.raises(ShrinkwoodError, match=message):
        sw.OLS(formula).fit(data)
