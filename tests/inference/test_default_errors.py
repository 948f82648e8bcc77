"""Under `se=None`, a true null is seldom rejected, and every table says what the summary does."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import shrinkwood as sw
from shrinkwood.language import speaking


def panel(n_units, seed=0, n_periods=12):
    """A placebo law, under errors that follow a random walk within each unit."""
    rng = np.random.default_rng(seed)
    unit, period = np.indices((n_units, n_periods)).reshape(2, -1)
    y = rng.normal(size=(n_units, n_periods)).cumsum(axis=1).ravel()
    law = 1 * ((unit % 2 == 0) & (period >= n_periods // 2))
    columns = {"state": unit, "year": 2000 + period, "slot": period, "law": law, "y": y}
    return pd.DataFrame(columns).assign(x=rng.normal(size=len(y)), n=rng.poisson(np.exp(y / 4)))


@pytest.mark.parametrize("effects", ["state + year", "year + state", "slot + state"])
@pytest.mark.parametrize("model", [sw.OLS("y ~ law"), sw.GLM("n ~ law", family="poisson")], ids=str)
def test_fixed_effects_cluster_on_the_unit_in_either_order(model, effects):
    settings = model.get_params() | {"formula": f"{model.formula} | {effects}"}
    fit, data = type(model)(**settings), panel(12)
    assert fit.fit(data).cluster_columns == ["state"]
    assert "clustered by state (12 clusters), because of the fixed effects" in repr(fit.summary())
    assert_allclose(fit.coef_table(), fit.set_params(cluster="state").fit(data).coef_table())


def test_the_unit_of_a_panel_comes_first_and_time_never():
    data = panel(12).assign(region=lambda d: d.state // 2)
    assert sw.OLS("y ~ law | year").fit(data).errors_used == "hc1"
    for effects in "year", "region + year":
        model = sw.OLS(f"y ~ law | {effects}", panel=("state", "year")).fit(data)
        given = sw.OLS(f"y ~ law | {effects}", cluster="state").fit(data)
        assert_allclose(model.coef_table(), given.coef_table())


def test_a_placebo_law_on_eight_units_is_seldom_significant():
    fits = (sw.OLS("y ~ law | year + state").fit(panel(8, seed)) for seed in range(150))
    assert np.mean([fit.coef_table()["p_value"].item() < 0.05 for fit in fits]) <= 0.08


@pytest.mark.parametrize("effects", ["", "| state"])
def test_the_errors_of_a_poisson_fit_of_amounts_ignore_their_unit(effects):
    model, data = sw.GLM(f"amount ~ x {effects}", family="poisson"), panel(4)
    small, large = (model.fit(data.eval(f"amount = {k} * 2**y")).coef_table() for k in (1e-6, 1e3))
    assert_allclose(small.loc["x"], large.loc["x"], rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_two_way_errors_are_positive_whatever_the_units_and_baselines(seed):
    data, ways = panel(15, seed, 6), ["state", "year"]
    first = sw.OLS("y ~ x + law + C(year)", cluster=ways).fit(data)
    other = sw.OLS("y ~ I(1e6 * x) + law + C(year, ref=2003)", cluster=ways).fit(data)
    tests = ["statistic", "p_value"]
    assert_allclose(first.coef_table()[tests][1:3], other.coef_table()[tests][1:3], rtol=1e-6)
    errors, covariance = first.coef_table()["std_error"], first.vcov()
    assert (errors > 1e-3).all()
    assert_allclose(np.diag(covariance), errors**2)
    assert np.linalg.eigvalsh(covariance).min() > -1e-12
    assert "not positive" in repr(sw.regression_table([first]))


@pytest.mark.parametrize(
    "model",
    [
        sw.OLS("y ~ x + rare", se="hc1"),
        sw.OLS("y ~ x + rare | state", se="hc1"),
        sw.GLM("n ~ x + rare", family="poisson", se="hc1"),
        sw.Cox("Surv(time, event) ~ x + rare", se="hc0"),
    ],
    ids=str,
)
def test_a_level_held_by_one_row_has_about_its_classical_error(model):
    rng = np.random.default_rng(0)
    data = panel(30).assign(y=rng.normal(size=360), n=rng.poisson(5, 360), event=1)
    data = data.assign(time=rng.exponential(size=360), rare=1 * (data.index == 7))
    robust = model.fit(data).coef_table()["std_error"]
    classical = model.set_params(se="classical").fit(data).coef_table()["std_error"]
    assert robust["rare"] == pytest.approx(classical["rare"], rel=0.15)


def test_one_lone_row_leaves_the_other_robust_errors_alone():
    data = panel(30).assign(rare=lambda d: 1 * (d.index == 7))
    peer = smf.ols("y ~ x + rare", data).fit(cov_type="HC1")
    ours = sw.OLS("y ~ x + rare", se="hc1").fit(data).coef_table()["std_error"]
    assert_allclose(ours[:2], peer.bse[:2])


def test_every_table_says_what_one_cluster_carries():
    data = panel(12).assign(law=lambda d: 1 * ((d.state == 0) & (d.slot > 5)))
    model = sw.OLS("y ~ law + x | state + year").fit(data)
    tables = model.coef_table(), model.marginal_effects(data), sw.regression_table([model])
    for table in [model.summary(), *tables]:
        assert "No p-value or interval for 'law'" in repr(table)
    assert "No p-value" not in repr(sw.regression_table([model], keep="x"))
    with speaking("fr"):
        french = model.coef_table()
        assert "Ni p-valeur" in repr(pickle.loads(pickle.dumps(french)))
    assert french.attrs == tables[0].attrs


@pytest.mark.parametrize(
    "model",
    [sw.OLS("y ~ law + x"), sw.GLM("n ~ law + x", family="poisson"), sw.Cox("Surv(slot, e) ~ x")],
    ids=str,
)
def test_filled_gaps_give_no_test(model):
    data = panel(12).assign(e=1, slot=lambda d: d.slot + 1)
    model.set_params(missing="impute")
    assert model.fit(data).coef_table().notna().all(axis=None)
    gappy = data.assign(x=data.x.where(data.index % 3 > 0))
    for table in model.fit(gappy).coef_table(), model.marginal_effects(gappy):
        assert table.drop(columns="estimate").isna().all(axis=None)
    assert model.fit_stats().filter(like="p_value").isna().all()
    for shown in model.summary(), sw.regression_table([model], stars=True):
        assert "Gaps were filled in" in repr(shown)
    for refused in lambda: model.test("x"), lambda: sw.anova(model, data=gappy):
        with pytest.raises(sw.ShrinkwoodError, match="Gaps were filled in"):
            refused()
