"""Series: their errors, their reference distribution, their lags and the tools around them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, signal, stats

import shrinkwood as sw
from shrinkwood.inference.serial import bartlett_meat, fixed_b
from tests.support import ROOT

SERIES = pd.read_csv(ROOT / "tests/reference/data/series.csv")
PANEL = pd.read_csv(ROOT / "tests/reference/data/panel.csv")


@pytest.mark.parametrize("lags", [4, 19, 49, 99])
def test_critical_values_are_near_those_of_kiefer_and_vogelsang(lags):
    b, (mean, df) = (lags + 1) / 100, fixed_b(100, lags, 1, persistence=0)
    published = 1.96 + 2.9694 * b + 0.416 * b**2 - 0.5324 * b**3
    # Two moments make the tail too heavy where the lags span most of the series.
    assert 0.99 < stats.t.ppf(0.975, df) / np.sqrt(mean) / published < (1.04 if b < 0.5 else 1.3)


@pytest.mark.parametrize("count", [1, 4, 12])
def test_joint_tests_hold_their_level_on_white_noise(count):
    draws = np.random.default_rng(0).normal(size=(3000, 50, count))
    means = draws.mean(axis=1, keepdims=True)
    weights = linalg.toeplitz(np.maximum(1 - np.arange(50) / 11, 0))
    covariances = (draws - means).mT @ weights @ (draws - means) / 50**2
    f = (means @ np.linalg.solve(covariances, means.mT)).ravel() / count
    mean, df = fixed_b(50, 10, count, persistence=0)
    # Two moments err on the side of caution, the more so with many restrictions.
    assert 0.02 < np.mean(stats.f.sf(mean * f, count, df) < 0.05) < 0.06


def test_the_default_has_many_lags_and_says_why(tmp_path):
    model = sw.OLS("y ~ x", time="month").fit(SERIES)
    table, given = (
        model.coef_table(),
        sw.OLS("y ~ x", time="month", lags=11).fit(SERIES).coef_table(),
    )
    assert_allclose(table["std_error"], given["std_error"])
    assert (table["conf_high"] > given["conf_high"]).all()
    assert model.fit_stats()["f_p_value"] == pytest.approx(table.loc["x", "p_value"])
    assert "Newey-West; lags: 11; periods: 60), because of the order in time" in str(
        model.summary()
    )
    sw.save(model, tmp_path / "model.swm")
    assert_allclose(sw.load(tmp_path / "model.swm").coef_table(), table)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%YM%m", None])
@pytest.mark.filterwarnings("ignore:1 of 60 rows get a missing result")
def test_dates_and_codes_order_the_rows_and_give_lags(spelling):
    dates = pd.Series(pd.date_range("2015", periods=60, freq="MS")[SERIES["month"] - 1])
    rows = SERIES.assign(when=dates.dt.strftime(spelling) if spelling else dates)
    model = sw.OLS("diff(y) ~ lag(x)", time="when").fit(rows)
    ordered = SERIES.sort_values("month").assign(dy=lambda t: t.y.diff(), lx=lambda t: t.x.shift())
    by_hand = sw.OLS("dy ~ lx", time="month").fit(ordered)
    assert_allclose(model.coef_table(), by_hand.coef_table())
    assert_allclose(model.predict(rows), by_hand.predict(ordered.sort_index()))


def test_a_dummy_for_one_period_is_not_known_exactly():
    classical, serial = (
        sw.OLS("y ~ I(month == 30)", time="month", se=se)
        .fit(SERIES)
        .coef_table()["std_error"]
        .iloc[1]
        for se in ("classical", None)
    )
    assert serial > 0.9 * classical


def test_a_dask_table_gives_the_errors_of_the_frame():
    dd = pytest.importorskip("dask.dataframe")
    model = sw.OLS("y ~ x", time="month")
    assert_allclose(
        model.fit(dd.from_pandas(SERIES, 3)).coef_table(), model.fit(SERIES).coef_table()
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"se": "hac"}, "needs the rows' order"),
        ({"se": "hac", "time": "year", "cluster": "firm"}, "no cluster"),
        ({"lags": 2}, "only se='hac'"),
        ({"lags": 2, "panel": ("worker", "year")}, "only se='hac'"),
        ({"time": "year"}, "not one series"),
        ({"time": "firm", "panel": ("worker", "year")}, "already names"),
        ({"time": "year", "se": "hac", "lags": 50}, "51 periods"),
        ({"time": "year", "se": "hac", "lags": -1}, "lags"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, cause):
    with pytest.raises(sw.ShrinkwoodError, match=cause):
        sw.OLS("y ~ x", **settings).fit(PANEL)


def test_the_bootstrap_of_a_series_needs_blocks():
    model = sw.OLS("y ~ x", time="month", lags=2)
    with pytest.raises(sw.ShrinkwoodError, match="blocks of time"):
        sw.bootstrap(model, SERIES)
    blocks = SERIES.assign(block=SERIES["month"] // 6)
    assert sw.bootstrap(model, blocks, cluster="block", n_resamples=50).n_clusters == 11


def test_the_classical_table_of_a_series_allows_for_it():
    rows = SERIES[["y", "x"]].assign(
        date=pd.date_range("2015", periods=60, freq="MS")[SERIES["month"] - 1]
    )
    page = sw.report("y ~ .", rows, models=["ols"]).html
    error = sw.OLS("y ~ x", time="date").fit(rows).coef_table().loc["x", "std_error"]
    assert "Newey-West" in page
    assert f">{error:#.3g}<" in page


def test_a_true_null_is_seldom_rejected_on_a_persistent_series():
    random, n = np.random.default_rng(0), 100
    x, y = signal.lfilter([1], [1, -0.7], random.normal(size=(2, 2000, 2 * n)))[..., n:]
    x, y = (values - values.mean(axis=1, keepdims=True) for values in (x, y))
    slopes = np.sum(x * y, axis=1) / np.sum(x * x, axis=1)
    scores = x * (y - slopes[:, None] * x) / np.sum(x * x, axis=1, keepdims=True)
    variances = bartlett_meat(scores.T, 13).diagonal() * n / (n - 2)
    mean, df = fixed_b(n, 13, 1)
    p_values = stats.f.sf(mean * slopes**2 / variances, 1, df)
    model = sw.OLS("y ~ x", time="t").fit({"t": range(n), "x": x[0], "y": y[0]})
    assert model.test("x")["p_value"] == pytest.approx(p_values[0])
    assert 0.04 < np.mean(p_values < 0.05) < 0.1


def test_a_comparison_takes_lags_by_its_time_but_not_on_a_sample():
    assert sw.compare("y ~ lag(y)", SERIES, time="month", models=["ols"]).recommended
    with pytest.raises(sw.ShrinkwoodError, match="whole table"):
        sw.compare(
            "y ~ lag(y)", pd.DataFrame({"t": range(3000), "y": 1.0}), time="t", sample_size=1000
        )
