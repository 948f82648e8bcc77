"""Conformal intervals and the original scale, on tables whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

import shrinkwood as sw
from shrinkwood.linear.baseline import Baseline
from shrinkwood.resampling.folds import make_folds

MODELS = [
    sw.Ridge(),
    sw.Lasso(),
    sw.ElasticNet(),
    sw.TreeRegressor(cv=5),
    sw.KNNRegressor(cv=5),
    sw.SVMRegressor(kernel="linear", cv=3),
    sw.MLPRegressor(hidden=2, penalty=[1, 10], max_iter=20, cv=3),
]


def name_of(model):
    return type(model).__name__


def fitted(model, formula, data, **settings):
    return clone(model).set_params(formula=formula, **settings).fit(data)


def table(n, seed):
    """The mean follows x; the noise follows z and g, which the mean ignores."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(-1, 1, n)})
    data["g"] = rng.choice(["calm", "wild"], n)
    data["sd"] = (0.2 + 0.5 * data["z"] ** 2) * np.where(data["g"] == "wild", 2, 1)
    data["y"] = data["x"] + data["sd"] * rng.normal(size=n)
    return data.assign(price=np.exp(data["y"]))


def covered(model, new, y="y", level=0.9, **options):
    bounds = model.predict_interval(new, level=level, **options)
    return new[y].between(bounds["low"], bounds["high"])


@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_intervals_cover_the_quiet_rows_and_the_noisy_ones(model, tmp_path):
    model, new = fitted(model, "y ~ x + z + g", table(2000, 0)), table(8000, 1)
    hits = covered(model, new)
    assert 0.88 < hits.mean() < 0.93
    assert hits.groupby(pd.qcut(new["sd"], 4), observed=True).mean().between(0.85, 0.95).all()
    sw.save(model, tmp_path / "model.sw")
    again = sw.load(tmp_path / "model.sw").predict_interval(new)
    pd.testing.assert_frame_equal(again, model.predict_interval(new))


@pytest.mark.parametrize("model", [Baseline(), sw.Ridge(), sw.Lasso(cv=5)], ids=name_of)
@pytest.mark.parametrize("n", [12, 150])
def test_small_tables_of_pure_noise_keep_the_level(model, n):
    rng = np.random.default_rng(2)
    draws = [pd.DataFrame(rng.normal(size=(n + 200, 3)), columns=list("xzy")) for _ in range(60)]
    hits = [covered(fitted(model, "y ~ x + z", data[:n]), data[n:]).mean() for data in draws]
    assert 0.87 < np.mean(hits) < 0.95


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (sw.Lasso(), "y ~ x + z + g"),
        (sw.Lasso(), "y ~ bs(x, df=4) + offset(z)"),
        (sw.Lasso(family="poisson"), "price ~ x + offset(z)"),
        (sw.Ridge(cv=10), "y ~ x + z + g"),
    ],
)
def test_held_out_predictions_are_those_of_refits(model, formula):
    data = table(200, 3)
    model = fitted(model, formula, data)
    folds = make_folds(10, model.protocol.read_training(data), 0)
    expected = [
        fitted(model, formula, data.iloc[train], lam=model.lam_).predict(data.iloc[test])
        for train, test in folds
    ]
    assert_allclose(model._held_out_.fit, np.concatenate(expected), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("n", "p"), [(4000, 3), (30, 50)])
def test_ridge_keeps_its_leave_one_out_errors(n, p):
    rng = np.random.default_rng(4)
    X, y, weights = rng.normal(size=(n, p)), rng.normal(size=n), rng.uniform(0.5, 2, n)
    held = sw.Ridge(lam=7, lam_scale="rss", standardize=False).fit(X, y, weights)._held_out_
    columns = np.column_stack([np.ones(n), X])
    gram = columns.T * weights @ columns + np.diag([0] + [7] * p)
    solved = np.linalg.solve(gram, columns.T * weights)
    errors = (y - columns @ (solved @ y)) / (1 - np.einsum("ij,ji->i", columns, solved))
    assert_allclose(held.y - held.fit, errors[np.isin(y, held.y)], atol=1e-9)


def test_a_tree_keeps_the_errors_that_pruned_it():
    tree = sw.TreeRegressor("y ~ x + z + g").fit(table(300, 5))
    held = tree._held_out_
    assert_allclose(np.mean((held.y - held.fit) ** 2), tree.pruning_path_["cv_mean"].min())


@pytest.mark.parametrize("model", [sw.TreeRegressor(cv=5), sw.KNNRegressor(cv=5)], ids=name_of)
def test_with_groups_the_interval_is_for_a_new_group(model):
    def firms(count, seed):
        rng = np.random.default_rng(seed)
        firm = np.arange(count).repeat(10)
        x, effect = rng.normal(size=(2, count))[:, firm]
        return pd.DataFrame({"firm": firm, "x": x, "y": effect + rng.normal(0, 0.1, len(firm))})

    models = [fitted(model, "y ~ x", firms(80, seed), groups="firm") for seed in range(6)]
    assert 0.87 < np.mean([covered(each, firms(500, 9)).mean() for each in models]) < 0.95


def test_with_time_the_errors_are_those_of_forecasts():
    rng = np.random.default_rng(6)
    data = pd.DataFrame({"t": np.arange(400.0)})
    data = data.assign(x=data["t"], y=data["t"] / 40 + rng.normal(0, 0.1, 400))
    model = sw.TreeRegressor("y ~ x")
    assert covered(model.fit(data[:320]), data[320:]).mean() < 0.2
    model.protocol.fit_final(model.protocol.read_training(data[:320], time="t"))
    assert covered(model, data[320:]).mean() > 0.85


def test_coverage_follows_the_weights():
    rng = np.random.default_rng(7)
    weight = rng.choice([1.0, 9.0], 6000)
    data = pd.DataFrame({"x": rng.normal(size=6000), "w": weight, "y": rng.normal(0, weight)})
    hits = covered(sw.Lasso("y ~ x", weights="w").fit(data[:2000]), data[2000:])
    assert 0.87 < np.average(hits, weights=weight[2000:]) < 0.93


@pytest.mark.parametrize("model", [sw.Lasso(family="poisson"), Baseline(task="count")], ids=name_of)
def test_counts_get_whole_bounds_that_allow_for_exposure_and_overdispersion(model):
    rng = np.random.default_rng(8)
    data = pd.DataFrame({"x": rng.normal(size=6000), "days": rng.uniform(1, 30, 6000)})
    data["y"] = rng.poisson(data["days"] * np.exp(data["x"] / 3) * rng.gamma(4, 1 / 4, 6000))
    model, new = fitted(model, "y ~ x + offset(log(days))", data[:2000]), data[2000:]
    bounds, hits = model.predict_interval(new)[["low", "high"]], covered(model, new)
    assert ((bounds % 1 == 0) & (bounds >= 0)).all(axis=None)
    assert hits.groupby(pd.qcut(new["days"], 4), observed=True).mean().between(0.86, 0.97).all()


def test_an_unknown_level_widens_a_tree_s_interval_and_a_gap_costs_its_row():
    data = table(600, 9).assign(y=lambda d: d["y"] + 10 * (d["g"] == "wild"))
    new = pd.DataFrame({"x": [0, 0, np.nan], "g": ["wild", "other", "calm"]})
    with pytest.warns(UserWarning, match="other"):
        tree = sw.TreeRegressor("y ~ x + g").fit(data).predict_interval(new)
    assert tree["low"][1] < 0 < 10 < tree["high"][1]
    with pytest.warns(UserWarning, match="missing result"):
        lasso = sw.Lasso("y ~ x").fit(data).predict_interval(new)
    assert lasso["low"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (sw.Lasso(lam=0.1), "give lam a grid"),
        (sw.TreeRegressor(alpha=1), "alpha=None"),
        (sw.KNNRegressor(k=5), "k=None"),
    ],
)
def test_a_fit_that_held_nothing_out_says_what_to_do(model, remedy):
    data = table(100, 10)
    model = fitted(model, "log(price) ~ x", data)
    assert not model.protocol.interval_kinds
    with pytest.raises(sw.ShrinkwoodError, match=remedy):
        model.predict_interval(data)
    if not model.protocol.capabilities.has_coefficients:
        with pytest.raises(sw.ShrinkwoodError, match=remedy):
            model.predict(data, scale="original")


@pytest.mark.parametrize(
    ("left", "undo"),
    [
        ("log(price)", np.exp),
        ("log1p(price)", np.expm1),
        ("log10(price)", lambda z: 10**z),
        ("log2(price / 3)", lambda z: 3 * 2**z),
        ("log(price + 2, base=5)", lambda z: 5**z - 2),
        ("sqrt(price)", np.square),
        ("I(price ** 0.25)", lambda z: z**4),
        ("I(5 - log(price))", lambda z: np.exp(5 - z)),
        ("I(price / 1000)", lambda z: 1000 * z),
        ("log(share / (1 - share))", lambda z: 1 / (1 + np.exp(-z))),
        ("price", lambda z: z),
    ],
)
def test_under_even_noise_the_original_mean_is_duan_s_smearing(left, undo):
    data = table(500, 11).assign(price=lambda d: np.exp(3 + d["x"] / 30 + (d["y"] - d["x"]) / 3))
    data["share"] = data["price"] / (50 + data["price"])
    model = sw.OLS(f"{left} ~ x").fit(data)
    fit = model.predict(data)
    residuals = model.protocol.read_training(data).y - fit
    expected = undo(fit[:, None] + residuals).mean(axis=1)
    assert_allclose(model.predict(data, scale="original"), expected, rtol=1e-4)


@pytest.mark.parametrize("left", ["I(1 / price)", "scale(price)", "I(-price ** -0.5)", "exp(y)"])
def test_undoing_gives_the_column_back(left):
    data = table(300, 12)
    model = sw.Ridge(f"{left} ~ x").fit(data)
    y = model.protocol.read_training(data).y
    for undone in model.protocol.original_bounds(y, y):
        assert_allclose(undone, data[model.protocol.original_name])
    assert np.isfinite(model.predict(data, scale="original")).all()
    inside = covered(model, data, model.protocol.original_name, scale="original")
    assert 0.85 < inside.mean() < 0.95


@pytest.mark.parametrize(
    "model",
    [sw.OLS(), sw.Lasso(), sw.Lasso(lam=0.001), sw.ForestRegressor(n_trees=60, min_leaf=25)],
    ids=repr,
)
def test_the_original_mean_follows_the_noise(model, tmp_path):
    sw.save(fitted(model, "log(price) ~ x + z + g", table(3000, 13)), tmp_path / "model.swm")
    model, new = sw.load(tmp_path / "model.swm"), table(4000, 14)
    ratios = model.predict(new, scale="original") / np.exp(new["x"] + new["sd"] ** 2 / 2)
    by_noise = ratios.groupby(pd.qcut(new["sd"], 4), observed=True).mean()
    assert_allclose(by_noise, 1, atol=0.08)
    if model.protocol.interval_kinds:
        assert 0.88 < covered(model, new, "price", scale="original").mean() < 0.93


def test_a_confidence_interval_on_the_original_scale_covers_the_mean():
    rng, new, hits = np.random.default_rng(15), pd.DataFrame({"x": [0.0]}), []
    for _ in range(300):
        x = rng.normal(size=200)
        model = sw.OLS("log(y) ~ x").fit({"x": x, "y": np.exp(x + rng.normal(size=200))})
        bounds = model.predict_interval(new, 0.9, kind="confidence", scale="original").iloc[0]
        hits.append(bounds["low"] < np.exp(0.5) < bounds["high"])
    assert 0.86 < np.mean(hits) < 0.94


@pytest.mark.parametrize(
    ("model", "left", "message"),
    [
        (sw.OLS(), "abs(y)", "cannot be undone"),
        (sw.OLS(), "I(y ** 2)", "cannot be undone"),
        (sw.OLS(), "I(1 / y)", "cannot be undone"),
        (sw.OLS(), "I(y > 0)", "cannot be undone"),
        (sw.Lasso(), "log(price / sd)", "cannot be undone"),
        (sw.TreeClassifier(), "g", "does not predict one"),
    ],
)
def test_the_original_scale_is_refused_where_it_has_no_meaning(model, left, message):
    data = table(100, 16)
    model = fitted(model, f"{left} ~ x", data)
    assert model.protocol.original_name is None
    with pytest.raises(sw.ShrinkwoodError, match=message):
        model.predict(data, scale="original")
    with pytest.raises(sw.ShrinkwoodError, match="scale"):
        model.predict(data, scale="euros")


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_the_default_kind_follows_the_family_and_is_named(family):
    data = table(400, 17).assign(y=lambda d: np.ceil(d["price"]))
    for model in (sw.GLM("y ~ x", family=family), sw.Lasso("y ~ x", family=family)):
        bounds = model.fit(data).predict_interval(data, 0.9)
        assert bounds.attrs["kind"] == bounds.columns.name == "prediction"
        assert data["y"].between(bounds["low"], bounds["high"]).mean() > 0.85
        with pytest.raises(sw.ShrinkwoodError, match="kind='confidence'"):
            model.predict_interval(data, "confidence")
    with pytest.raises(sw.ShrinkwoodError, match="Ask for kind='prediction'"):
        model.predict_interval(data, kind="confidence")
    assert sw.GLM("g ~ x").fit(data).predict_interval(data).attrs["kind"] == "confidence"


@pytest.mark.parametrize("model", [*MODELS[:4], sw.ForestRegressor(n_trees=40)], ids=name_of)
def test_a_level_beyond_the_held_out_rows_is_refused(model):
    data = table(60, 18)
    model = fitted(model, "y ~ x", data)
    assert np.isfinite(model.predict_interval(data, 60 / 61)["high"]).all()
    with pytest.raises(sw.ShrinkwoodError, match=r"it takes 99\. Ask for level=0\.983 "):
        model.predict_interval(data, 0.99)
    with pytest.raises(sw.ShrinkwoodError, match="it takes 99"):
        sw.evaluate(model, data, level=0.99)


@pytest.mark.parametrize("model", [sw.Lasso(cv=4), sw.ForestRegressor(n_trees=40)], ids=name_of)
def test_the_rows_of_a_few_groups_support_no_high_level(model):
    data = table(8, 19).assign(firm=range(8)).loc[np.arange(8).repeat(30)]
    with pytest.raises(sw.ShrinkwoodError, match="independent rows"):
        fitted(model, "y ~ z", data, groups="firm").predict_interval(data)


def compared(formula, data, **roles):
    names = ["baseline", "ols", "lasso", "ridge", "gam", "tree", "boosting", "ensemble"]
    others = {"forest": sw.ForestRegressor(n_trees=40), "fixed": sw.Lasso(lam=0.01)}
    models = dict(zip(names, names, strict=True)) | others | {"theirs": LinearRegression()}
    return sw.compare(formula, data, models=models, cv=3, **roles).models


def coverage_by_model(models, new):
    return pd.Series({name: covered(model, new).mean() for name, model in models.items()})


def test_every_compared_model_covers_the_noisy_rows():
    data = table(10_000, 20).assign(y=lambda d: d["y"] - 0.8 * d["x"])
    models = compared("y ~ x + z + g", data[:1500])
    coverage = coverage_by_model(models, data[1500:].query("sd > 0.8"))
    assert coverage.between(0.84, 0.95).all(), coverage


def test_every_compared_model_covers_new_groups():
    def firms(count, size, seed):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(count, 4)), columns=list("xzuy"))
        data = data.assign(firm=data.index).loc[data.index.repeat(size)]
        return data.assign(y=data["x"] + data["y"] + rng.normal(0, 0.1, len(data)))

    models = compared("y ~ x + z + u", firms(90, 6, 22), groups="firm")
    coverage = coverage_by_model(models, firms(2000, 1, 23))
    assert (coverage > 0.86).all(), coverage
    assert coverage.median() < 0.96


def test_every_compared_model_covers_later_rows():
    data = table(2000, 24).assign(t=np.arange(2000))
    data = data.assign(u=data["t"] / 100, y=data["y"] + np.sqrt(data["t"]) / 5)
    coverage = coverage_by_model(compared("y ~ x + u", data[:1600], time="t"), data[1600:])
    assert (coverage > 0.85).all(), coverage


def test_a_compared_linear_model_keeps_its_confidence_interval(tmp_path):
    data = table(300, 25)
    sw.save(sw.compare("y ~ x + z", data, models=["ols"]).models["ols"], tmp_path / "model.swm")
    ours, alone = sw.load(tmp_path / "model.swm"), sw.OLS("y ~ x + z").fit(data)
    means = [model.predict_interval(data, kind="confidence")["high"] for model in (ours, alone)]
    assert_allclose(*means)
    assert ours.protocol.has_held_out_errors
    assert not alone.protocol.has_held_out_errors
