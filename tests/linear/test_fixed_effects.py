"""Absorbed effects against the same fits with dummies, and the solver against plain algebra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.linear.fixed_effects import cluster_shares, counts, demeaning
from shrinkwood.linear.fixed_effects.factors import Factors
from tests.reference.support import data_of


@pytest.fixture(scope="module")
def data():
    return data_of({"data": "panel"})


def poisson(formula, **settings):
    return sw.GLM(formula, family="poisson", **settings)


def with_counts(data):
    return data[data.groupby("worker")["visits"].transform("max") > 0]


def chain(n_firms=150, per_firm=4):
    """Workers who move only to the next firm: the worst case for an iterative method."""
    worker = np.repeat(np.arange(n_firms * per_firm), 3)
    firm = worker // per_firm + np.tile([0, 0, 1], n_firms * per_firm) * (worker % per_firm == 0)
    return [worker, firm, np.random.default_rng(0).integers(5, size=len(worker))]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("third", ["few levels", "many levels"])
def test_poorly_connected_factors_are_factorised_and_give_exact_residuals(weighted, third):
    codes, rng = chain(), np.random.default_rng(1)
    if third == "many levels":
        codes[2] = codes[1] // 4 * 2 + codes[2] % 2
    columns = rng.normal(size=(5, len(codes[0]))) + codes[1] / 10
    weights = rng.uniform(0.1, 5, len(codes[0])) if weighted else None
    roots = np.sqrt(weights) if weighted else np.ones(len(codes[0]))
    dummies = np.hstack([np.eye(levels.max() + 1)[levels] for levels in codes])
    effects = np.linalg.lstsq(dummies * roots[:, None], (columns * roots).T, rcond=1e-10)[0]

    solver = demeaning.Demeaner(Factors.of(codes, [levels.max() + 1 for levels in codes]))
    left = columns.copy()
    found = solver.demean(left, weights).effects
    assert_allclose(left, columns - (dummies @ effects).T, atol=1e-7)
    assert_allclose(left + found @ dummies.T, columns, atol=1e-9)
    assert solver._system._factorisation is not None


def test_threads_change_no_bit():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120_000, 2)), columns=["y", "x"])
    table = table.assign(a=rng.integers(9000, size=len(table)), b=rng.integers(90, size=len(table)))
    one, two = (sw.OLS("y ~ x | a + b", n_jobs=k).fit(table).coef_table() for k in (1, 2))
    assert one.equals(two)


def test_non_convergence_is_an_error(data, monkeypatch):
    monkeypatch.setattr(counts, "MOST_STEPS", 2)
    with pytest.raises(ShrinkwoodError, match="did not converge"):
        poisson("visits ~ x | worker").fit(data)
    monkeypatch.setattr(demeaning, "MOST_STEPS", 2)
    with pytest.raises(ShrinkwoodError, match="fixed effects did not converge"):
        sw.OLS("y ~ x | worker + firm").fit(data)


def test_dropped_rows_are_counted_and_predicted_as_by_dummies(data):
    model = sw.OLS("y ~ x + offset(d) | worker + firm", weights="w").fit(data)
    dummies = sw.OLS("y ~ x + offset(d) + C(worker) + C(firm)", weights="w").fit(data)
    assert_allclose(model.predict(data), dummies.predict(data), atol=1e-7)
    stats = model.fit_stats()
    assert stats["n_singletons"] >= 5
    assert stats["n"] + stats["n_singletons"] == len(data)
    assert "Singletons dropped" in repr(model.summary())

    model, kept = poisson("visits ~ x | worker + year").fit(data), with_counts(data)
    assert model.fit_stats()["n_all_zero"] == len(data) - len(kept) > 0
    assert model.predict(data.drop(kept.index)).max() < 1e-12
    kept = kept[kept.groupby("worker")["x"].transform("size") > 1]
    dummies = poisson("visits ~ x + C(worker) + C(year)").fit(kept)
    assert_allclose(model.predict(kept), dummies.predict(kept), rtol=1e-7)
    for name in ("aic", "null_deviance", "dispersion", "chi2"):
        assert model.fit_stats()[name] == pytest.approx(dummies.fit_stats()[name])


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_absorbed_columns_get_no_estimate(data, kind):
    table = data.assign(age=(data["year"] * 1.1 + data["born"] + 40).astype(kind))
    table = table.assign(twin=data["x"] + data["born"], far=data["d"] + 1e8)
    model = sw.OLS("y ~ born + age + x + twin + far | worker + year").fit(table)
    assert model.aliased_ == ["born", "age", "twin"]
    assert "absorb them: 'born', 'age'" in repr(model.summary())
    expected = sw.OLS("y ~ x + d | worker + year").fit(data).coef_table()
    assert_allclose(model.coef_table().dropna().iloc[:, :2], expected.iloc[:, :2], rtol=1e-6)
    assert model.marginal_effects(table).loc[["born", "age"]].isna().all(axis=None)


def test_levels_that_no_rows_link_get_no_prediction():
    table = pd.DataFrame({"a": np.repeat(range(4), 4), "b": [0, 1] * 4 + [2, 3] * 4})
    table["x"], table["y"] = np.random.default_rng(0).normal(size=(2, 16))
    model, new = sw.OLS("y ~ x | a + b").fit(table), pd.DataFrame({"a": 0, "b": [1, 2], "x": 0.0})
    with pytest.warns(UserWarning, match="no training rows link"):
        predicted = model.predict(new)
    effects = model.fixed_effects()
    assert_allclose(predicted, [effects["a"].iloc[0] + effects["b"].iloc[1], np.nan])
    assert effects["b"].iloc[[0, 2]].tolist() == [0, 0]
    assert model.outside_domain(new).tolist() == [False, True]


@pytest.mark.parametrize("settings", [{"se": "classical"}, {"se": "hc1"}, {"cluster": "region"}])
@pytest.mark.parametrize(
    ("estimator", "formula"),
    [(sw.OLS, "y ~ x | worker + year | d ~ z1 + z2"), (poisson, "visits ~ x | worker + year")],
)
def test_sample_weight_repeats_rows(data, estimator, formula, settings):
    times = np.random.default_rng(0).integers(0, 3, len(data))
    counted = estimator(formula, **settings).fit(data, sample_weight=times)
    repeated = estimator(formula, **settings).fit(data.loc[data.index.repeat(times)])
    assert_allclose(counted.coef_table(), repeated.coef_table(), rtol=1e-6)
    assert_allclose(counted.fit_stats(), repeated.fit_stats(), rtol=1e-6)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", [("worker", "year"), ("year", "firm"), ("region",)])
@pytest.mark.parametrize(("estimator", "response"), [(sw.OLS, "y"), (poisson, "visits")])
def test_few_clusters_are_corrected_as_with_dummies(data, estimator, response, effects, weights):
    table = with_counts(data).query("firm < 13")
    table = table[table.groupby("worker")["x"].transform("size") > 1]
    settings, start = {"cluster": "region", "weights": weights}, f"{response} ~ x + d"
    absorbed = estimator(f"{start} | {' + '.join(effects)}", **settings).fit(table)
    dummies = estimator(start + "".join(f" + C({name})" for name in effects), **settings).fit(table)
    tests = ["p_value", "conf_low", "conf_high"]
    assert_allclose(absorbed.coef_table()[tests], dummies.coef_table().loc[["x", "d"], tests], 1e-6)


@pytest.mark.parametrize(
    ("n_states", "n_treated", "cluster", "most_flops"),
    [
        (6, 3, "state", 3e8),
        (20, 3, "state", 3e8),
        (6, 3, "state", 0),
        (8, 2, ["state", "year"], 3e8),
    ],
)
def test_a_placebo_law_is_rarely_significant(n_states, n_treated, cluster, most_flops, monkeypatch):
    monkeypatch.setattr(cluster_shares, "_MOST_FLOPS", most_flops)
    rng = np.random.default_rng(0)
    state = np.repeat(range(n_states), 6 * rng.geometric(0.25, n_states))
    table = pd.DataFrame({"state": state, "year": np.arange(len(state)) % 6})
    model, p_values = sw.OLS("y ~ law | state + year", cluster=cluster), []
    for _ in range(250):
        table["law"] = 1.0 * (rng.permutation(n_states) < n_treated)[state] * (table["year"] > 2)
        drift = rng.normal(size=(n_states, 6)).cumsum(axis=1)[state, table["year"]]
        table["y"] = drift / 3 + rng.normal(size=len(state))
        p_values.append(model.fit(table).coef_table().loc["law", "p_value"])
    assert not np.isnan(p_values).any()
    assert np.mean(np.less(p_values, 0.05)) <= 0.08


def test_one_treated_cluster_gets_no_p_value(data):
    table = data.assign(law=1.0 * (data["region"] == 0) * (data["year"] > 3))
    found = sw.OLS("y ~ law | region", cluster="region").fit(table).coef_table()
    assert np.isnan(found.loc["law", "p_value"])


def test_marginal_effects_and_intervals_are_those_of_dummies(data):
    absorbed, dummies = (
        sw.OLS(f"y ~ x * kind {part}", se="classical", weights="w").fit(data)
        for part in ("| firm", "+ C(firm)")
    )
    expected = dummies.marginal_effects(data, variables=["x", "kind"])
    assert_allclose(absorbed.marginal_effects(data), expected, rtol=1e-6)
    bounds = [m.predict_interval(data)[["fit", "low", "high"]] for m in (absorbed, dummies)]
    assert_allclose(*bounds)

    table = data.assign(x=data["x"] + 50).query("firm < 13")
    absorbed, dummies = (
        poisson(f"visits ~ x * d {part}", se="classical").fit(table).marginal_effects(table)
        for part in ("| firm", "+ C(firm)")
    )
    assert_allclose(absorbed["estimate"], dummies["estimate"][:2], rtol=1e-6)
    # Only the noise of the effects' mean counts, and fixest's factor is put in.
    assert_allclose(absorbed["std_error"], dummies["std_error"][:2], rtol=0.05)


@pytest.mark.parametrize(("estimator", "response"), [(sw.OLS, "y"), (poisson, "visits")])
def test_anova_is_that_of_dummies(data, estimator, response):
    table = data.query("firm < 13")

    def tests(*parts):
        models = (estimator(f"{response} ~ {part}", se="classical") for part in parts)
        return sw.anova(*models, data=table).to_numpy()

    absorbed = tests("x", "x | firm", "x + kind | firm", "x + kind + d | firm + year")
    dummies = ["x + C(firm)", "x + kind + C(firm)", "x + kind + d + C(firm) + C(year)"]
    assert_allclose(absorbed, tests("x", *dummies), rtol=1e-6)
    assert_allclose(tests("C(kind) + x | firm"), tests("C(firm) + C(kind) + x")[1:], rtol=1e-6)
    with pytest.raises(ShrinkwoodError, match="not nested"):
        tests("x | year", "x + d | firm")


def test_anova_uses_clustered_errors(data):
    model = sw.OLS("y ~ x + d | worker").fit(data)
    found = sw.anova("y ~ x | worker", model, data=data).iloc[-1]
    assert found["p_value"] == pytest.approx(model.coef_table().loc["d", "p_value"])
    assert found["n"] == model.fit_stats()["n"]
    with pytest.raises(ShrinkwoodError, match="different fixed effects"):
        sw.anova("y ~ x", model, data=data)


def test_the_bootstrap_draws_the_default_clusters(data):
    model = sw.OLS("y ~ x + d | worker + year")
    default, named = (
        sw.bootstrap(model, data, n_resamples=150, cluster=c) for c in (None, "worker")
    )
    assert_allclose(default.table["std_error"], named.table["std_error"])
    expected = model.fit(data).coef_table()["std_error"]
    assert_allclose(default.table["std_error"], expected, rtol=0.2)


def test_a_column_that_predicts_only_zeros_is_separation(data):
    table = data.assign(closed=1.0 * (data["visits"] == 0) * (data["year"] == 3))
    model = poisson("visits ~ x + closed | worker + firm").fit(table)
    assert model.separated_ == ["closed"]
    with pytest.raises(ShrinkwoodError, match="separation"):
        model.coef_table()


@pytest.mark.parametrize(
    "model",
    [
        sw.OLS("log(w) ~ x | worker + region:year", cluster=["worker", "year"]),
        sw.OLS("y ~ x | worker | d ~ faint", cluster="region"),
        poisson("visits ~ x | worker + firm"),
    ],
)
def test_a_saved_model_is_whole(model, data, tmp_path):
    sw.save(model.fit(data), tmp_path / "model.sw")
    again = sw.load(tmp_path / "model.sw")
    assert repr(again.summary()) == repr(model.summary())
    assert_allclose(again.predict(data), model.predict(data))
    for name, effects in model.fixed_effects().items():
        assert again.fixed_effects()[name].equals(effects)


def test_the_command_takes_a_panel_and_two_clusters(data, tmp_path):
    data.to_csv(tmp_path / "panel.csv", index=False)
    formula, pair = "y ~ lag(x, 1) | worker + year", ["worker", "year"]
    options = ["--panel", "worker,year", "--cluster", "worker,year"]
    result = CliRunner().invoke(app, ["fit", str(tmp_path / "panel.csv"), formula, *options])
    assert repr(sw.OLS(formula, panel=pair, cluster=pair).fit(data).summary()) in result.output


def test_what_cannot_work_is_refused_by_name(data):
    model = sw.OLS("y ~ x | worker").fit(data)
    refusals = {
        "influence": lambda: model.influence(data),
        "confidence interval": lambda: model.predict_interval(data, kind="confidence"),
        "hc3": lambda: sw.OLS("y ~ x | worker", se="hc3").fit(data),
        "'probit' cannot absorb": lambda: sw.GLM("I(y > 0) ~ x | worker", family="probit").fit(
            data
        ),
        "instruments": lambda: poisson("visits ~ x | d ~ z1").fit(data),
        "fit every row exactly": lambda: sw.OLS("y ~ x | worker:year").fit(data),
        "absorbs no fixed effects": lambda: sw.OLS("y ~ x").fit(data).fixed_effects(),
    }
    for message, call in refusals.items():
        with pytest.raises(ShrinkwoodError, match=message):
            call()


def test_too_many_dummies_point_to_the_bar():
    table = pd.DataFrame({"unit": np.repeat(range(10_001), 2), "x": np.arange(20_002.0)})
    with pytest.raises(ShrinkwoodError, match=r"y ~ x \| unit"):
        sw.OLS("y ~ x + C(unit)").fit(table.assign(y=table["x"] % 7))
