import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats
from sklearn.linear_model import LinearRegression

import shrinkwood as sw
from shrinkwood.interpretation.bootstrap import least_squares
from shrinkwood.numerics.seeds import child_seeds
from shrinkwood.resampling.draws import Resamples

BOUNDS = ["conf_low", "conf_high"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    n = 90
    x, z, firm = rng.normal(size=n), rng.exponential(size=n), rng.integers(15, size=n)
    y = x + rng.normal(size=15)[firm] + rng.normal(size=n)
    g = np.resize(list("abc"), n)
    return pd.DataFrame({"x": x, "z": z, "g": g, "firm": firm, "y": y, "w": 1 + z})


def naive_counts(seed, n):
    draws, state = [], int(seed)
    while len(draws) < n:
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        word = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
        draws += [half * n >> 32 for half in divmod(word ^ word >> 31, 2**32)]
    return np.bincount(draws[:n], minlength=n)


@pytest.mark.parametrize("n", [2, 7, 100])
def test_draws_are_multinomial(n):
    seeds = child_seeds(0, 20_000)
    counts = Resamples(seeds, n).counts(slice(None))
    assert_array_equal(counts[:5], [naive_counts(seed, n) for seed in seeds[:5]])
    assert_allclose(np.cov(counts.T), np.eye(n) - 1 / n, atol=0.06)
    assert stats.chisquare(counts.sum(axis=0)).pvalue > 1e-3


@pytest.mark.parametrize("cluster", [None, "firm"])
@pytest.mark.parametrize("name", ["mean", "median", "std", "var", "correlation"])
def test_named_statistics_equal_their_plain_functions(data, name, cluster):
    table = data[["x", "z", "y"] + ["firm"] * bool(cluster)]

    def plain(rows):
        rows = rows[["x", "z", "y"]]
        return rows.corr().values[np.triu_indices(3, 1)] if name[0] == "c" else rows.agg(name)

    settings = {"n_resamples": 60, "method": "bca", "cluster": cluster}
    fast, slow = (sw.bootstrap(statistic, table, **settings) for statistic in (name, plain))
    assert_allclose(fast.replicates, slow.replicates, rtol=1e-9)
    assert_allclose(fast.table.iloc[:, :5], slow.table.iloc[:, :5], rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("function", [np.mean, np.median, np.std, np.var])
def test_numpys_functions_keep_their_meaning(data, function):
    for values in (1.7e9 + data.z.to_numpy()[1:], data[["x", "z"]].to_numpy()):
        fast, slow = (
            sw.bootstrap(f, values, n_resamples=30) for f in (function, lambda v: function(v))
        )
        assert_allclose(fast.replicates, slow.replicates, rtol=1e-9)


@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_intervals_agree_with_scipy(data, method):
    ours = sw.bootstrap(np.mean, data.z**2, n_resamples=40_000, method=method, level=0.9).table
    options = {"n_resamples": 40_000, "method": method, "confidence_level": 0.9, "rng": 0}
    theirs = stats.bootstrap([data.z**2], np.mean, **options)
    assert_allclose(
        ours[BOUNDS].iloc[0], theirs.confidence_interval, atol=0.06 * theirs.standard_error
    )


@pytest.mark.parametrize("statistic", [np.mean, "mean", lambda values: values.sum() / 10])
def test_a_constant_has_an_interval_of_one_point(statistic):
    assert sw.bootstrap(statistic, [5.0] * 10, method="bca").table[BOUNDS].values.tolist() == [
        [5, 5]
    ]


def test_a_flat_jackknife_falls_back_and_says_so():
    values = [1, 2, 2, 3, 3, 3, 3, 4, 5, 9]
    result = sw.bootstrap(np.median, values, method="bca")
    assert result.method == result.table["method"].item() == "percentile"
    assert_array_equal(result.table[BOUNDS], sw.bootstrap(np.median, values).table[BOUNDS])
    assert "BCa is not defined" in str(result)


@pytest.mark.parametrize("products", [2**23, 0])
@pytest.mark.parametrize("cluster", [None, "firm"])
@pytest.mark.parametrize("formula", ["y ~ x * g + offset(z)", "y ~ 0 + x + I(2 * x) + z"])
def test_batched_least_squares_equals_refitting(data, formula, cluster, products, monkeypatch):
    monkeypatch.setattr(least_squares, "_MOST_PRODUCTS", products)
    model, settings = sw.OLS(formula, weights="w"), {"n_resamples": 12, "cluster": cluster}
    plain = sw.bootstrap(lambda rows: model.fit(rows).coef_table().estimate, data, **settings)
    assert_allclose(sw.bootstrap(model, data, **settings).replicates, plain.replicates, rtol=1e-8)
    new = data.iloc[:3]
    plain = sw.bootstrap(lambda rows: model.fit(rows).predict(new), data, **settings)
    assert_allclose(sw.bootstrap(model, data, new=new, **settings).replicates, plain.replicates)


@pytest.mark.parametrize(
    "model",
    [
        sw.GLM("I(y > 0) ~ scale(x) + z"),
        sw.OLS("y ~ poly(x, 2)"),
        sw.BestSubset("y ~ x + z + w:x"),
        sw.Ridge("y ~ x + z", lam=0.1),
    ],
)
def test_every_learned_step_is_repeated(data, model):
    def refit(rows):
        return np.append(model.fit(rows).intercept_, model.coef_)

    ours, plain = (sw.bootstrap(subject, data, n_resamples=10) for subject in (model, refit))
    assert_allclose(ours.replicates, plain.replicates, rtol=1e-6, atol=1e-9)


def test_other_estimators_and_classes(data):
    X, y = data[["x", "z"]].to_numpy(), data.y
    ours, theirs = (sw.bootstrap(m, X, y, n_resamples=10) for m in (sw.OLS(), LinearRegression()))
    pd.testing.assert_frame_equal(theirs.table, ours.table)
    model = sw.GLM("g ~ x", family="multinomial")
    result = sw.bootstrap(model, data, new=data.iloc[:2], n_resamples=10)
    assert_allclose(result.replicates.T.groupby(level="row").sum(), 1)
    assert sw.bootstrap(model, data, n_resamples=10).table.index[0] == ("b", "Intercept")


@pytest.mark.parametrize(
    ("level", "lost"), [("z", ["g[T.z]"]), ("A", ["Intercept", "g[T.a]", "g[T.b]", "g[T.c]"])]
)
def test_a_rare_level_fails_only_the_coefficients_that_need_it(data, level, lost):
    rare = data.assign(g=data.g.mask(data.index == 0, level))
    with pytest.warns(UserWarning, match="of 200 resamples failed"):
        result = sw.bootstrap(sw.OLS("y ~ x + g"), rare, n_resamples=200, method="bca")
    assert list(result.table.index[result.table["n_failed"] > 0]) == lost
    assert result.n_failed / 200 == approx(np.exp(-1), abs=0.1)
    assert np.isfinite(result.table[BOUNDS]).all(axis=None)


def test_failures_are_counted_and_explained():
    def fussy(values):
        if values.max() < 19:
            raise KeyError("no 19")
        return values.mean()

    with pytest.warns(UserWarning, match="KeyError: 'no 19'"):
        result = sw.bootstrap(fussy, np.arange(20), n_resamples=300)
    assert result.n_failed == result.replicates.isna().sum().item() > 70
    with pytest.raises(sw.ShrinkwoodError, match="too many"):
        sw.bootstrap(lambda values: 1 / (len(set(values)) // 20), np.arange(20))


def test_results_are_matched_by_label(data):
    result = sw.bootstrap(
        lambda rows: rows.g.value_counts(),
        data.iloc[:40].assign(g=["a"] * 21 + ["b"] * 19),
        n_resamples=200,
    )
    assert result.replicates["a"].min() < 19


def test_the_seed_alone_decides(data):
    model, before = sw.OLS("y ~ x + z"), np.random.get_state()[1].copy()  # noqa: NPY002
    one, two = (sw.bootstrap(model, data, n_jobs=n_jobs).replicates for n_jobs in (1, 2))
    assert_array_equal(one, two)
    assert not one.equals(sw.bootstrap(model, data, random_state=1).replicates)
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    assert not hasattr(model, "coef_")


def test_a_models_own_clusters_are_resampled(data):
    by_model_cluster = sw.bootstrap(sw.OLS("y ~ 1", cluster="firm"), data)
    assert by_model_cluster.n_clusters == data.firm.nunique()
    of_mean = sw.bootstrap("mean", data.y, cluster=data.firm).table
    assert_allclose(by_model_cluster.table, of_mean.drop(columns=["normal_low", "normal_high"]))


@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_intervals_cover(method):
    rng, hits = np.random.default_rng(0), []
    for seed in range(400):
        x = rng.normal(size=(300, 1))
        y = x[:, 0] + (1 + np.abs(x[:, 0])) * rng.uniform(-1, 1, 300)
        result = sw.bootstrap(sw.OLS(), x, y, n_resamples=500, method=method, random_state=seed)
        low, high = result.table[BOUNDS].to_numpy()[1]
        hits.append(low <= 1 <= high)
    assert np.mean(hits) == approx(0.95, abs=0.035)


def test_bad_requests_are_refused(data):
    for arguments, settings, message in [
        (("mode", data.x), {}, "statistic='mode'"),
        ((data.x, np.mean), {}, "and then the data"),
        (("mean", [1, np.nan]), {}, "missing"),
        ((np.mean, np.array([1, np.nan])), {}, "not a finite number"),
        (("mean", data), {}, "'g' must hold numbers"),
        (("correlation", data.x), {}, "more columns"),
        ((np.mean, []), {}, "has rows"),
        ((np.mean, [1.0]), {}, "more than one row"),
        ((lambda rows: "a", data), {}, "must return numbers"),
        ((np.mean, data.x), {"method": "basic"}, "method='basic'"),
        ((np.mean, data.x), {"level": 95}, "level=95"),
        ((np.mean, data.x), {"n_resamples": 10**9}, "limit"),
        ((np.mean, data.x), {"cluster": "firm"}, "not a column"),
        ((np.mean, data.x), {"new": data}, "needs a model"),
        ((sw.KNNRegressor("y ~ x", k=3), data), {}, "new="),
        ((sw.PCA("~ x + z"), data), {}, "Pass a function"),
    ]:
        with pytest.raises(sw.ShrinkwoodError, match=message):
            sw.bootstrap(*arguments, **settings)


@pytest.mark.parametrize("kind", [sw.OLS, sw.Ridge])
def test_filled_gaps_give_intervals_of_predictions_but_not_of_coefficients(data, kind):
    gappy, model = (
        data.assign(z=data["z"].mask(data.index < 20)),
        kind("y ~ x + z", missing="impute"),
    )
    with pytest.raises(sw.ShrinkwoodError, match=r"Gaps in 'z'.*missing='drop'"):
        sw.bootstrap(model, gappy, n_resamples=5)
    for table, new in ((gappy, gappy[:3]), (data, None)):
        assert sw.bootstrap(model, table, new=new, n_resamples=5).table.notna().all(axis=None)
    if kind is sw.Ridge:
        with pytest.raises(sw.ShrinkwoodError, match="Gaps in 'z'"):
            model.fit(gappy).posterior()


def test_the_notes_are_worded_when_they_are_shown(data):
    with sw.set_language("fr"):
        result = sw.bootstrap(sw.GLM("I(y > 0) ~ x"), data, n_resamples=5)
    assert "The positive class is" in str(result)


@pytest.mark.parametrize("method", ["percentile", "bca"])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_p_value_is_where_the_interval_reaches_zero(method, sign):
    values = sign * (np.random.default_rng(0).exponential(size=60) - 0.9)
    p_value = sw.bootstrap("mean", values, method=method).table["p_value"].item()
    assert 0.01 < p_value < 0.9
    for level, excludes in [(1 - p_value - 1e-6, True), (1 - p_value + 0.01, False)]:
        row = sw.bootstrap("mean", values, method=method, level=level).table.iloc[0]
        assert (row["conf_low"] * row["conf_high"] > 0) == excludes


def test_the_covariance_is_that_of_the_replicates():
    result = sw.bootstrap(sw.OLS("lpsa ~ lcavol + svi"), sw.datasets.load("prostate"))
    np.testing.assert_allclose(result.table.estimates.vcov(), result.replicates.cov())
