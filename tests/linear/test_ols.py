import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx

import shrinkwood as sw
from tests.support import small_table

T = small_table()
SLOPE = 1.654762


def estimates(formula, data, **settings):
    return sw.OLS(formula, **settings).fit(data).coef_table()["estimate"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    n = 300
    x, z, firm = rng.normal(size=n), rng.normal(size=n), rng.integers(25, size=n)
    y = 1 + x + rng.normal(size=25)[firm] + rng.normal(size=n) * (1 + np.abs(z))
    columns = {"g": rng.choice(list("abc"), n), "w": rng.uniform(0.5, 3, n), "firm": firm}
    return pd.DataFrame({"x": x, "z": z, "y": y, **columns})


def test_a_redundant_column_is_named_and_gets_no_estimate():
    model = sw.OLS("y ~ x + x2").fit(T.assign(x2=2 * T.x))
    assert model.aliased_ == ["x2"]
    assert model.coef_table().loc["x2"].isna().all()
    assert model.coef_table().loc["x", "estimate"] == approx(SLOPE, abs=1e-6)
    assert model.fit_stats()["df_resid"] == 6
    assert "'x2'" in str(model.summary())


@pytest.mark.parametrize("n", [8, 1000, 70_000])
@pytest.mark.parametrize("value", [14.62, 0.0, 1.7e9 + 0.1])
def test_a_constant_column_is_aliased(n, value):
    rng = np.random.default_rng(n)
    data = pd.DataFrame({"flat": value, "x": rng.normal(size=n), "y": rng.normal(size=n)})
    model = sw.OLS("y ~ flat + x").fit(data)
    assert model.aliased_ == ["flat"]
    assert model.coef_[1] == approx(np.polyfit(data.x, data.y, 1)[0], rel=1e-10)


def test_the_later_of_tied_columns_is_aliased_wherever_it_stands():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 9)) * 10.0 ** rng.integers(-6, 6, 9)
    X[:, 2], X[:, 5], X[:, 6] = X[:, 0] / 3, 7 + X[:, 3] / X[:, 3].std(), X[:, 4] * np.pi
    y = rng.normal(size=2000)
    model = sw.OLS().fit(X, y)
    assert model.aliased_ == ["x2", "x5", "x6"]
    rest = np.delete(X, [2, 5, 6], axis=1)
    expected = np.linalg.lstsq((rest - rest.mean(0)) / rest.std(0), y)[0] / rest.std(0)
    assert_allclose(np.delete(model.coef_, [2, 5, 6]), expected, rtol=1e-9)


def test_a_large_offset_or_unit_changes_nothing():
    moved = sw.OLS("y ~ t").fit(T.assign(t=1.7e9 + T.x))
    plain = sw.OLS("y ~ x").fit(T)
    assert_allclose(moved.coef_table().iloc[1], plain.coef_table().iloc[1], rtol=1e-10)
    assert plain.coef_table().loc["x", "std_error"] == approx(0.187602, abs=1e-6)
    assert estimates("y ~ x + z", T.assign(x=T.x * 1e7))["z"] == approx(0.288416, abs=1e-6)
    assert estimates("y ~ x", T.assign(y=T.y + 1.7e9))["x"] == approx(plain.coef_[0], rel=1e-12)
    grouped = estimates("y ~ 0 + g + t", T.assign(t=1.7e9 + T.x))["t"]
    assert grouped == approx(estimates("y ~ g + x", T)["x"], rel=1e-6)


def test_rounding_far_from_the_origin_does_not_pass_for_information(data):
    times = data.assign(seconds=1.7e9 + data.x, minutes=(1.7e9 + data.x) / 60)
    assert sw.OLS("y ~ seconds + minutes + x + z").fit(times).aliased_ == ["minutes", "x"]


def test_r2_is_labelled_without_a_constant_and_centred_with_one():
    assert sw.OLS("y ~ x").fit(T).fit_stats()["r2"] == approx(0.928403, abs=1e-6)
    through_zero = sw.OLS("y ~ x - 1").fit(T)
    assert through_zero.fit_stats()[["r2", "uncentred"]].tolist() == approx([0.984979, 1], abs=1e-6)
    assert "R² (uncentred): 0.985" in str(through_zero.summary())
    for formula in ("y ~ g", "y ~ g - 1"):
        stats = sw.OLS(formula).fit(T).fit_stats()
        assert stats["r2"] == approx(0.183317, abs=1e-6)
        assert "uncentred" not in stats


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + z - 1"])
def test_inflation_is_centred(formula):
    assert_allclose(sw.OLS(formula).fit(T).collinearity()["vif"], 1.057447, atol=1e-6)


def test_a_factor_has_the_same_inflation_under_any_coding(data):
    tables = [sw.OLS(f).fit(data).collinearity() for f in ("y ~ g + x", "y ~ 0 + g + x")]
    assert_allclose(*tables)
    assert tables[0]["df"].tolist() == [2, 1]


def test_condition_indices_name_the_tied_columns(data):
    near = data.assign(v=data.x + data.z + 0.01 * np.sin(data.index), twice=2 * data.w)
    model = sw.OLS("y ~ x + z + v + w + g + twice").fit(near)
    table = model.condition_indices()
    assert table["terms"].tolist()[:3] == [("w", "twice"), ("x", "z", "v"), ()]
    correlation = pd.get_dummies(near[["x", "z", "v", "w", "g"]], drop_first=True).corr()
    roots = np.sqrt(np.linalg.eigvalsh(correlation))
    assert_allclose(table["condition_index"], [np.inf, *(roots[-1] / roots)], rtol=1e-8)
    assert np.isinf(model.collinearity()["vif"]).tolist() == [0, 0, 0, 1, 0, 1]
    assert "Collinearity" in str(model.summary())


@pytest.mark.parametrize("errors", [{}, {"se": "hc1"}, {"se": "hc3"}, {"cluster": "firm"}])
def test_counts_equal_repeated_rows(data, errors):
    counts = np.random.default_rng(1).integers(4, size=len(data))
    model = sw.OLS("y ~ x + g", weights="w", **errors)
    repeated = model.fit(data.loc[data.index.repeat(counts)])
    table, stats = repeated.coef_table(), repeated.fit_stats()
    model.fit(data, sample_weight=counts)
    assert_allclose(model.coef_table(), table, rtol=1e-9)
    assert_allclose(model.fit_stats(), stats, rtol=1e-9)


def test_precision_weights_have_no_unit_and_zero_leaves_a_row_out(data):
    model = sw.OLS("y ~ x", weights="w")
    table = model.fit(data.iloc[10:]).coef_table()
    rescaled = data.assign(w=np.where(data.index < 10, 0, 1e6 * data.w))
    assert_allclose(model.fit(rescaled).coef_table(), table, rtol=1e-9)


@pytest.mark.parametrize("formula", ["y ~ x + z + g", "y ~ 0 + g + x + z"])
@pytest.mark.parametrize("kind", ["HC1", "HC3", "cluster"])
def test_robust_tests_agree_with_statsmodels(data, formula, kind):
    clustered = kind == "cluster"
    peer = smf.ols("y ~ x + z + g", data).fit(
        cov_type=kind, use_t=True, cov_kwds={"groups": data.firm} if clustered else None
    )
    errors = {"cluster": "firm"} if clustered else {"se": kind.lower()}
    model = sw.OLS(formula, **errors).fit(data)
    table, stats = model.coef_table().loc[["x", "z"]], model.fit_stats()
    assert_allclose(table["statistic"], peer.tvalues[table.index], 1e-7)
    assert_allclose(stats["f"], peer.fvalue, 1e-7)
    if not clustered:  # whose p-values are checked in test_few_clusters.py
        assert_allclose(table["p_value"], peer.pvalues[table.index], 1e-7)
        assert_allclose(stats["f_p_value"], peer.f_pvalue, 1e-7)


def test_a_row_that_is_alone_in_its_level_leaves_other_errors_intact(data):
    lonely = data.assign(g=data.g.mask(data.index == 0, "z"))
    model = sw.OLS("y ~ x + g", se="hc3").fit(lonely)
    without = sw.OLS("y ~ x + g", se="hc3").fit(data.iloc[1:]).coef_table()
    assert_allclose(model.coef_table()["std_error"].iloc[:-1], without["std_error"], rtol=1e-8)
    assert model.coef_table()["std_error"].iloc[-1] > model.fit_stats()["sigma"]
    assert model.influence(lonely)["leverage"].iloc[0] == approx(1)


def test_an_offset_is_a_known_part_of_the_response(data):
    model, twin = (sw.OLS(f).fit(data) for f in ("y ~ x + offset(z)", "I(y - z) ~ x"))
    assert_allclose(model.coef_table(), twin.coef_table())
    assert_allclose(*(fit.fit_stats().drop("response_mean") for fit in (model, twin)))
    assert model.fit_stats()["response_mean"] == approx(data.y.mean())
    assert_allclose(model.predict_interval(data).low, twin.predict_interval(data).low + data.z)


def test_influence_agrees_with_statsmodels(data):
    ours = sw.OLS("y ~ x + g").fit(data).influence(data)
    peer = smf.ols("y ~ x + g", data).fit().get_influence()
    assert_allclose(ours["std_residual"], peer.resid_studentized_internal)
    assert_allclose(ours["residual"], peer.resid)


def test_marginal_effects_follow_every_term_of_a_column(data):
    model = sw.OLS("y ~ x + I(x^2) + log(w) + g").fit(data)
    b, effects = model.coef_table()["estimate"], model.marginal_effects(data)
    assert effects.loc["x", "estimate"] == approx(b["x"] + 2 * b["I(x ** 2)"] * data.x.mean())
    assert effects.loc["w", "estimate"] == approx(b["log(w)"] * (1 / data.w).mean())
    assert_allclose(effects.loc["g[T.c]"], model.coef_table().loc["g[T.c]"])


def test_intervals_flag_rows_off_the_cloud_and_keep_incomplete_ones():
    model = sw.OLS("y ~ x1 + x2 + x3").fit(sw.datasets.collinear())
    new = pd.DataFrame({"x1": [0, 1, np.nan], "x2": [0, -3, 0], "x3": 0}, index=list("abc"))
    with pytest.warns(UserWarning, match="1 of 3"):
        table = model.predict_interval(new)
    assert table["outside_domain"].to_dict() == {"a": False, "b": True, "c": False}
    assert table["low"].isna().tolist() == [False, False, True]
    assert model.predict_interval(new.iloc[:0]).empty


@pytest.mark.filterwarnings("error")
def test_the_smallest_models():
    mean = sw.OLS("y ~ 1").fit(T)
    assert_allclose(mean.coef_table().iloc[0, :2], [T.y.mean(), T.y.sem()])
    assert np.isnan(mean.fit_stats()["f"])
    assert mean.collinearity().empty and mean.condition_indices().empty
    saturated = sw.OLS("y ~ x + z").fit(T.iloc[:3])
    assert_allclose(saturated.predict(T.iloc[:3]), T.y[:3])
    assert saturated.coef_table()["p_value"].isna().all()
    assert "as many coefficients as rows" in str(saturated.summary())
    assert "perfect" in str(sw.OLS("y ~ x").fit(T.assign(y=2 * T.x)).summary())
    assert "Intercept" in str(mean.summary())


def test_summary_reads_like_r():
    text = str(sw.OLS("y ~ x + z").fit(T.assign(z=T.z.mask(T.x == 3))).summary())
    for part in ("7 rows used, 1 dropped", "Pr(>|t|)", "***", "on 4 degrees", "on 2 and 4 DF"):
        assert part in text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sw.OLS().fit(np.eye(3, 5), [1, 2, 4]), "more columns.*Ridge or Lasso"),
        (lambda: sw.OLS("y ~ x", se="hc7").fit(T), "se='hc7'"),
        (lambda: sw.OLS("y ~ x", se="hc3", cluster="g").fit(T), "cannot go with cluster"),
        (lambda: sw.OLS("y ~ x", cluster="g").fit(T.assign(g="a")), "two clusters"),
        (lambda: sw.OLS("y ~ 0").fit(T), "nothing to fit"),
        (lambda: sw.OLS("y ~ x").fit(T).coef_table(95), "level=95"),
        (lambda: sw.OLS("y ~ x").fit(T).predict_interval(T, kind="mean"), "kind='mean'"),
        (lambda: sw.OLS("y ~ x", weights="z").fit(T).predict_interval(T[["x"]]), "column 'z'"),
        (lambda: sw.OLS("y ~ x").summary(), "not fitted"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        call()


def test_an_identifier_is_named_before_its_matrix_is_built():
    n = 40_000
    data = pd.DataFrame(
        {"id": [f"p{k}" for k in range(n)], "x": np.arange(n), "y": np.arange(n) % 7}
    )
    with pytest.raises(sw.ShrinkwoodError, match=r"'id' has 40,000 levels.*- id"):
        sw.OLS("y ~ .").fit(data)


def test_a_total_stored_in_single_precision_is_aliased(data):
    parts = data.assign(x=100 + data.x, total=100 + data.x + data.w)
    single = parts.astype(dict.fromkeys(["x", "w", "total", "z"], np.float32))
    assert sw.OLS("y ~ x + w + total + z").fit(single).aliased_ == ["total"]
    assert sw.OLS("y ~ t").fit(T.assign(t=2.0**23 + T.x % 2)).aliased_ == []


@pytest.mark.parametrize("unit", [1e170, 1e-170])
def test_values_whose_squares_do_not_exist_are_refused(data, unit):
    with pytest.raises(sw.ShrinkwoodError, match=r"'x'.*Rescale"):
        sw.OLS("y ~ z + x").fit(data.assign(x=data.x * unit))
