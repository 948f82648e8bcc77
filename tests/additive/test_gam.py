import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import shrinkwood as sw
from shrinkwood.additive import products, terms


def table(n, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.random((n, 3)), columns=["curve", "line", "nothing"])
    data["truth"] = np.sin(6 * data["curve"]) + 2 * data["line"] - 1
    return data.assign(y=data["truth"] + noise * rng.normal(size=n))


def error(model, data):
    return np.sqrt(np.mean((model.predict(data) - data["truth"]) ** 2))


def with_factors(n, sizes, seed=0):
    rng, data = np.random.default_rng(seed + 100), table(n, seed)
    for name, size in sizes.items():
        codes, effects = rng.integers(size, size=n), 0.4 * rng.normal(size=size)
        data[name] = codes.astype(str)
        data[["y", "truth"]] += effects[codes, None]
    return data


FORMULA = "y ~ curve + line + nothing"


@pytest.mark.parametrize("formula", [FORMULA, "y ~ s(curve) + s(line) + s(nothing)"])
def test_each_term_gets_the_freedom_that_it_needs(formula):
    fits = [sw.GAM(formula).fit(table(800, seed)) for seed in range(15)]
    edf = np.median([fit.terms_["edf"].iloc[:3] for fit in fits], axis=0)
    assert 5 < edf[0] < 10 and 0.95 < edf[1] < 1.3 and edf[2] < 0.4


def test_with_a_marked_term_the_others_are_as_in_least_squares():
    data = table(60).assign(g=list("abc") * 20, flat=np.tile([0.0, 1.0], 30))
    data["y"] += 100 * data["flat"]
    model = sw.GAM("y ~ s(flat) + nothing + curve + g").fit(data)
    plain = sw.OLS("y ~ flat + nothing + curve + g").fit(data)
    np.testing.assert_allclose(model.predict(data), plain.predict(data), atol=1e-3)
    np.testing.assert_allclose(model.terms_["edf"], [1, 1, 1, 2], atol=1e-3)


def test_k_caps_the_freedom():
    model = sw.GAM("y ~ s(curve, k=4)").fit(table(2000, noise=0.01))
    assert 2.9 < model.terms_["edf"].iloc[0] <= 3


@pytest.mark.parametrize("size", [12, 400])
def test_a_balanced_factor_is_shrunk_as_in_the_analysis_of_variance(size):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(size, 1)) + rng.normal(size=(size, 5))
    data = pd.DataFrame({"g": np.repeat(np.arange(size), 5).astype(str), "y": y.ravel()})
    means = y.mean(axis=1)
    kept = 1 - y.var(axis=1, ddof=1).mean() / (5 * means.var(ddof=1))
    model = sw.GAM("y ~ g").fit(data)
    expected = y.mean() + kept * (means - y.mean())
    np.testing.assert_allclose(model.predict(data[::5]), expected, atol=0.03)
    with pytest.warns(sw.NewLevelWarning):
        assert model.predict({"g": ["new"]}) == pytest.approx(y.mean(), abs=1e-6)


def test_a_new_level_gets_zero_and_a_gap_gets_its_own_term():
    data = with_factors(600, {"g": 15})
    data.loc[:99, "g"] = None
    data.loc[:99, "y"] += 5
    model = sw.GAM("y ~ g + curve + g:line", missing="impute").fit(data)
    with pytest.warns(sw.NewLevelWarning):
        new, gap = model.predict({"g": ["new", None], "curve": [0.5] * 2, "line": [0.5] * 2})
    assert abs(new) < 0.5 and abs(gap - 5) < 0.5


@pytest.mark.parametrize("most_in_full", [0, 300])
def test_sweeping_factors_out_gives_the_full_solution(monkeypatch, most_in_full):
    data = with_factors(600, {"a": 70, "b": 65})
    monkeypatch.setattr(products, "_MOST_IN_FULL", most_in_full)
    quick = sw.GAM(f"{FORMULA} + a + b").fit(data)
    monkeypatch.setattr(products, "_LEAST_TO_ABSORB", 1000)
    full = sw.GAM(f"{FORMULA} + a + b").fit(data)
    assert np.std(quick.predict(data) - full.predict(data)) < 0.02


@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_tables_of_counts_give_the_fit_of_the_matrix(monkeypatch, family):
    data = with_factors(3000, {"a": 5, "b": 70}).assign(flag=np.arange(3000) % 2)
    data["y"] = data["y"] > 0
    data["y"] = data["y"].astype(float)
    model = sw.GAM(f"{FORMULA} + a + b + flag", family=family)
    sample = model.protocol.read_training(data)
    exact = model.protocol.fit_sample(sample).protocol.predict_sample(sample)
    monkeypatch.setattr(terms, "TALL", 0)
    np.testing.assert_allclose(
        model.protocol.fit_sample(sample).protocol.predict_sample(sample), exact, atol=0.02
    )


def test_thousands_of_levels_are_shrunk():
    data = with_factors(12_000, {"a": 3000, "b": 2000})
    model = sw.GAM(f"{FORMULA} + a + b").fit(data)
    assert error(model, data) < 0.3 and model.dispersion_ == pytest.approx(0.25, rel=0.1)


def test_it_is_tame_far_from_the_training_range():
    data = table(500)
    model = sw.GAM(FORMULA).fit(data)
    far = pd.DataFrame({"curve": [-1e9, 1e9], "line": [-1e9, 1e9], "nothing": [1e9, -1e9]})
    edge = model.predict(far.clip(0, 1))
    np.testing.assert_allclose(model.predict(far), edge, atol=0.3)


@pytest.mark.parametrize("absurd", [[30.0], [-999.0, 1e6, 1e12]])
def test_absurd_measurements_leave_the_other_rows_alone(absurd):
    data, new = table(1500), table(2000, 1)
    clean = error(sw.GAM(FORMULA).fit(data), new)
    for k, name in enumerate(["curve", "line"]):
        data.loc[10 * k + np.arange(len(absurd)), name] = absurd
    assert error(sw.GAM(FORMULA).fit(data), new) < 1.1 * clean


def test_a_long_tail_keeps_its_slope():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=1000)
    model = sw.GAM().fit(x[:, None], x + rng.normal(size=1000))
    assert model.predict([[1.15 * x.max()]]) == pytest.approx(1.15 * x.max(), rel=0.05)


def test_units_and_repeated_rows_change_nothing():
    data = table(300)
    counts = np.random.default_rng(0).integers(0, 4, 300)
    weighted = sw.GAM(FORMULA).fit(data, sample_weight=counts).predict(data)
    scaled = data.assign(y=1e8 * data["y"] + 1e10, curve=1e-9 * data["curve"] + 1e-6)
    repeated = sw.GAM(FORMULA).fit(scaled.loc[scaled.index.repeat(counts)]).predict(scaled)
    np.testing.assert_allclose((repeated - 1e10) / 1e8, weighted, atol=1e-6)


def test_weights_are_precisions():
    data = table(1000, noise=0.2)
    is_noisy = np.arange(1000) % 2 == 0
    data["y"] += 5 * is_noisy * np.random.default_rng(1).normal(size=1000)
    data["w"] = np.where(is_noisy, 1 / 25, 25)
    assert error(sw.GAM(FORMULA, weights="w").fit(data), data) < 0.05


def test_counts_follow_their_exposure_and_overdispersion_is_not_taken_for_bends():
    rng, data = np.random.default_rng(0), table(2000)
    data["years"] = rng.uniform(1, 50, 2000)
    data["y"] = rng.poisson(data["years"] * np.exp(data["truth"]) * rng.gamma(5, 0.2, 2000))
    model = sw.GAM(f"{FORMULA} + offset(log(years))", family="poisson").fit(data)
    assert np.std(np.log(model.predict(data) / data["years"]) - data["truth"]) < 0.08
    assert model.dispersion_ > 5 and model.terms_.loc["nothing", "edf"] < 8


@pytest.mark.parametrize("family", ["logit", "probit"])
def test_shapes_speak_of_the_positive_class(family):
    data = table(1500)
    is_high = np.random.default_rng(1).random(1500) < expit(2 * data["truth"])
    data["y"] = np.where(is_high, "a", "b")
    model = sw.GAM('C(y, ref="b") ~ curve + line', family=family).fit(data)
    assert model.shape("line")["effect"].is_monotonic_increasing
    assert np.abs(model.predict_proba(data)[:, 0] - expit(2 * data["truth"])).mean() < 0.04


def classes(n, seed):
    data = table(n, seed)
    eta = np.column_stack([np.zeros(n), data["truth"], 2 - 4 * data["line"]])
    drawn = (eta + np.random.default_rng(seed + 50).gumbel(size=eta.shape)).argmax(axis=1)
    return data.assign(y=np.array(list("abc"))[drawn]), softmax(eta, axis=1)


def test_no_class_is_favoured():
    data, truth = classes(3000, 0)
    fits = [
        sw.GAM(f'C(y, ref="{ref}") ~ curve + line + nothing', family="multinomial").fit(data)
        for ref in "ac"
    ]
    np.testing.assert_allclose(fits[0].predict_proba(data), fits[1].predict_proba(data), atol=1e-9)
    assert np.abs(fits[0].predict_proba(data) - truth).mean() < 0.025


def covered(shape, truth):
    centred = truth - shape["share"] @ truth
    return shape["share"] @ ((shape["low"] <= centred) & (centred <= shape["high"]))


@pytest.mark.parametrize("family", ["gaussian", "logit", "poisson"])
def test_bands_hold_their_level_even_for_a_faint_curve(family):
    truths = {
        "curve": lambda x: np.sin(6 * x),
        "line": lambda x: 2 * x,
        "nothing": lambda x: (0.06 if family == "gaussian" else 0.15) * np.cos(6 * x),
    }
    shares = []
    for seed in range(40):
        rng, data = np.random.default_rng(seed + 50), table(400, seed)
        faint = truths["nothing"](data["nothing"])
        eta = data["truth"] + faint
        data["y"] = {
            "gaussian": data["y"] + faint,
            "logit": rng.random(400) < expit(eta),
            "poisson": rng.poisson(np.exp(eta)),
        }[family]
        model = sw.GAM(FORMULA, family=family).fit(data)
        shapes = {name: model.shape(name) for name in truths}
        shares.append([covered(s, truths[name](s.index.to_numpy())) for name, s in shapes.items()])
    assert (np.mean(shares, axis=0) > 0.93).all() and np.mean(shares) < 0.995


def test_bands_of_classes_and_levels_hold_their_level():
    shares = []
    for seed in range(20):
        model = sw.GAM(FORMULA, family="multinomial").fit(classes(600, seed)[0])
        curve, line = model.shape("curve").loc["b"], model.shape("line").loc["c"]
        found = [covered(curve, np.sin(6 * curve.index.to_numpy()))]
        found.append(covered(line, -4 * line.index.to_numpy()))
        for size in (8, 80):
            data = with_factors(400, {"g": size}, seed)
            truth = (data["truth"] - table(400, seed)["truth"]).groupby(data["g"]).mean()
            shape = sw.GAM(f"{FORMULA} + g").fit(data).shape("g")
            found.append(covered(shape, truth[shape.index]))
        shares.append(found)
    assert (np.mean(shares, axis=0) > 0.92).all()


@pytest.mark.parametrize("groups", [None, "g"])
def test_intervals_hold_for_new_rows_and_new_groups(groups):
    data = with_factors(6000, {"g": 1200})
    is_new = data["g"].astype(int) % 3 == 0 if groups else data.index % 3 == 0
    model = sw.GAM(f"{FORMULA} + g")
    model.protocol.fit_final(model.protocol.read_training(data[~is_new], groups=groups))
    with warnings.catch_warnings(action="ignore", category=sw.NewLevelWarning):
        parts = np.array_split(data.index[is_new], 1 + is_new.sum() // 19 if groups else 1)
        bounds = pd.concat([model.predict_interval(data.loc[p], level=0.9) for p in parts[:40]])
    share = data["y"][bounds.index].between(bounds["low"], bounds["high"]).mean()
    assert 0.87 < share < 0.93


def test_interactions_and_words_are_kept():
    rng, data = np.random.default_rng(0), table(1000)
    data["g"], is_good = rng.choice(["a", "b"], 1000), rng.random(1000) < 0.5
    data["note"] = np.where(is_good, "great meal", "poor meal")
    more = 3 * data["nothing"] * (data["g"] == "b") + is_good
    data[["y", "truth"]] = data[["y", "truth"]].add(more, axis=0)
    model = sw.GAM("y ~ s(curve) + line + nothing * g + text(note)").fit(data)
    assert error(model, data) < 0.1


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d[:2],
        lambda d: d[:5],
        lambda d: d.assign(line=d["curve"], nothing=1 - d["curve"]),
        lambda d: d.assign(curve=1.0, line="same", nothing=0),
        lambda d: d.assign(line=d.index.astype(str) + "id"),
        lambda d: d.assign(line=d["y"]),
        lambda d: d.assign(line=np.exp(60 * d["line"]), nothing=d.index == 3),
        lambda d: d.assign(line=1 + 1e-15 * d.index, nothing=1e9 + 1e-6 * d.index),
    ],
)
@pytest.mark.parametrize("family", ["gaussian", "logit", "poisson", "multinomial"])
@pytest.mark.parametrize("formula", [FORMULA, "y ~ s(curve) + line + nothing"])
def test_awkward_tables_give_finite_answers(change, family, formula):
    data = change(table(400).assign(y=np.arange(400) % (2 if family == "logit" else 3)))
    model = sw.GAM(formula, family=family).fit(data)
    assert np.isfinite(model.protocol.predict_sample(model.protocol.read_new(data))).all()
    assert np.isfinite(model.terms_["edf"]).all() and "Additive" in repr(model.summary())


def test_more_columns_than_rows_still_predict():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 150))
    y = X[:, :3].sum(axis=1) + rng.normal(size=1100)
    score = sw.GAM().fit(X[:100], y[:100]).score(X[100:], y[100:])
    assert score > sw.Ridge().fit(X[:100], y[:100]).score(X[100:], y[100:]) - 0.05


def test_what_it_cannot_do_is_refused():
    with pytest.raises(sw.ShrinkwoodError, match="the limit is 1,200"):
        sw.GAM().fit(np.eye(20, 5000), np.arange(20.0))
    with pytest.raises(sw.ShrinkwoodError, match="needs an intercept"):
        sw.GAM("y ~ curve - 1").fit(table(50))
    with pytest.raises(sw.ShrinkwoodError, match="no term 'curv'"):
        sw.GAM(FORMULA).fit(table(50)).shape("curv")


def test_the_figure_draws_the_shapes_of_a_saved_model(tmp_path):
    data = with_factors(400, {"g": 30})
    model = sw.GAM(f"{FORMULA} + g").fit(data)
    sw.save(model, tmp_path / "gam.sw")
    figure = sw.plot.shapes(sw.load(tmp_path / "gam.sw"))
    assert [ax.get_xlabel() for ax in figure.axes][::3] == ["curve", "nothing"]
    drawn = figure.axes[0].lines[-1].get_ydata()
    np.testing.assert_array_equal(drawn, model.shape("curve")["effect"])


def test_the_shape_of_a_date_runs_over_dates():
    data = table(100).assign(day=pd.date_range("2020-01-01", periods=100))
    model = sw.GAM("y ~ s(day)").fit(data)
    assert list(model.shape("day").index) == list(data["day"])
    assert sw.plot.shapes(model).axes[0].get_xlabel() == "day"
