"""The default estimate of an effect, on data that used to mislead it. Each truth is simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import shrinkwood as sw
from benchmarks import coverage
from shrinkwood.language import speaking

QUICK = {"learner": "ols", "repeats": 1}


def holds(effect, truth):
    """A 99.9% interval, so that one draw is a fair test."""
    return abs(effect["estimate"] - truth) < 3.3 * effect["std_error"]


def confounded(n=400, seed=0):
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, n))
    d = 1 * (random.random(n) < expit(x))
    return pd.DataFrame({"x": x, "z": z, "d": d, "y": d + 2 * x + noise})


def panel(n_firms=60, n_years=8):
    """No effect of the dose or of the law, though both go with the firm and the year."""
    random = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(n_firms * n_years), n_years)
    level, (x, shock, noise) = random.normal(size=n_firms)[firm], random.normal(size=(3, len(firm)))
    columns = {"firm": firm, "year": 2000 + year, "state": firm // 3, "x": x}
    law = 1 * (level + shock + year / 4 > 1)
    y = 2 * level + x + year / 4 + noise
    return pd.DataFrame(columns | {"dose": level + shock + year / 4, "law": law, "y": y})


@pytest.mark.parametrize("width", [4, 40])
def test_a_product_of_two_controls_is_controlled_for(width):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, width))
    dose = X[:, 1] * X[:, 3] + random.normal(size=300)
    y = dose + 2 * X[:, 1] * X[:, 3] + random.normal(size=300)
    effect = sw.DML(repeats=1).fit(X, y, treatment=dose).average_effect()
    assert holds(effect, 1)
    assert effect["std_error"] == pytest.approx(300**-0.5, rel=0.25)


@pytest.mark.parametrize("cells", [[9999], [-9999, 999], [999] * 12])
@pytest.mark.parametrize(
    "model", [sw.DML(repeats=1), sw.DML(learner="lasso", repeats=1), sw.CausalForest(n_trees=100)]
)
def test_stray_values_of_a_control_barely_move_the_estimate(model, cells):
    data, model = confounded(), model.set_params(formula="y ~ x + z", treatment="d")
    clean = model.fit(data).average_effect()
    data.loc[: len(cells) - 1, "x"] = cells
    effect = model.fit(data).average_effect()
    assert holds(effect, 1)
    assert effect["std_error"] < 2 * clean["std_error"]


def test_a_far_value_that_the_outcome_follows_is_kept():
    random = np.random.default_rng(0)
    x = np.append(80, random.normal(size=299))
    dose = x / 10 + random.normal(size=300)
    y = dose + x + random.normal(size=300)
    effect = sw.DML(**QUICK).fit(x[:, None], y, treatment=dose).average_effect()
    assert holds(effect, 1)
    assert effect["std_error"] < 0.2


def test_a_learner_cannot_predict_far_beyond_the_outcome():
    data = confounded()
    data.loc[0, "x"] = 9999
    model = sw.DML("y ~ pmax(x, -9)", treatment="z", **QUICK).fit(data)
    assert np.abs(model.protocol.contrast().outcome_residuals).max() <= 1.5 * np.ptp(data["y"])


@pytest.mark.parametrize("treatment", ["dose", "law"])
@pytest.mark.parametrize(
    ("formula", "cluster"),
    [
        ("y ~ x | firm + year", None),
        ("y ~ x | year + firm", None),
        ("y ~ x + C(firm) + C(year)", None),
        ("y ~ x + C(firm) + C(year)", "firm"),
        ("y ~ x + C(firm) + year", "state"),
    ],
)
def test_units_are_controlled_for_as_in_least_squares(formula, cluster, treatment):
    data = panel()
    model = sw.DML(formula, treatment=treatment, cluster=cluster, learner="lasso", repeats=1)
    effect = model.fit(data).average_effect()
    plain = sw.OLS(f"y ~ {treatment} + x | firm + year", cluster=cluster or "firm").fit(data)
    expected = plain.coef_table().loc[treatment]
    assert abs(effect["estimate"] - expected["estimate"]) < 0.5 * expected["std_error"]
    assert effect["std_error"] == pytest.approx(expected["std_error"], rel=0.15)
    assert f"{20 if cluster == 'state' else 60} clusters" in str(model.summary())
    assert "within units" in effect.name


def test_fixed_effects_leave_the_learners_a_curve_and_are_saved(tmp_path):
    data, settings = coverage.panel(np.random.default_rng(0))
    model = sw.DML(treatment="d", repeats=1, **settings).fit(data)
    assert holds(model.average_effect(), coverage.EFFECT)
    assert not holds(sw.OLS("y ~ . | firm").fit(data).coef_table().loc["d"], coverage.EFFECT)
    sw.save(model, tmp_path / "model.swm")
    loaded = sw.load(tmp_path / "model.swm")
    assert str(loaded.summary()) == str(model.summary())
    pd.testing.assert_frame_equal(loaded.sensitivity(), model.sensitivity(data))
    with pytest.raises(sw.ShrinkwoodError, match="each group's rows"):
        model.average_effect(by="x0", data=data)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sw.CausalForest("y ~ x | firm", treatment="dose"), "units of firm. DML can"),
        (sw.CausalForest("y ~ x + C(firm)", treatment="dose"), "DML can"),
        (sw.CausalForest("y ~ x + C(firm)", treatment="law", cluster="state"), "DML can"),
        (sw.DML("y ~ x | firm", treatment="state"), "'state' does not vary within"),
        (sw.DML("y ~ x * C(firm)", treatment="dose", cluster="firm"), "interaction"),
    ],
)
def test_units_that_cannot_be_controlled_for_are_refused(model, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        model.fit(panel())


def test_many_columns_do_not_make_the_arms_seem_apart():
    for seed in range(3):
        data, _ = coverage.sparse(np.random.default_rng(seed))
        model = sw.DML("y ~ .", treatment="d", learner="ridge", repeats=1, cv=2).fit(data)
        assert "all" in model.usable_targets()


def test_learners_that_lack_rows_widen_the_interval():
    fits = []
    for design in coverage.crowded, coverage.linear:
        data, _ = design(np.random.default_rng(1))
        fits.append(sw.DML("y ~ .", treatment="d", repeats=2).fit(data))
    crowded, plain = fits
    assert crowded.average_effect(target="overlap")["std_error"] == pytest.approx(
        crowded.learner_bias_
    )
    assert "too few rows" in str(crowded.summary())
    assert "too few rows" not in str(plain.summary())


def instrumented(strength):
    x, z, shock, noise = np.random.default_rng(3).normal(size=(4, 300))
    dose = strength * z + x + shock
    data = pd.DataFrame({"x": x, "z": z, "dose": dose, "y": dose + x + shock + noise / 3})
    return data, sw.DML("y ~ x", treatment="dose", instrument="z", **QUICK).fit(data)


def test_a_weak_instrument_gives_the_bounds_at_which_its_test_just_rejects():
    data, model = instrumented(0.2)
    effect, pieces = model.average_effect(0.9), model.protocol.contrast()
    assert 4 < model.first_stage_f_ < 16
    z = pieces.instrument_residuals
    for bound in effect[["conf_low", "conf_high"]]:
        errors = pieces.outcome_residuals - bound * pieces.treatment_residuals
        slope = z @ errors / (z @ z)
        statistic = abs(z @ errors) / np.linalg.norm(z * (errors - slope * z))
        assert statistic == pytest.approx(stats.t.ppf(0.95, len(data)))
    assert "Anderson and Rubin" in str(model.summary())
    assert "whose dose is moved by z" in effect.name


def test_every_table_allows_for_a_weak_instrument():
    data, model = instrumented(0)
    groups = model.average_effect(by="x", data=data)
    assert np.isinf(model.average_effect()[["conf_low", "conf_high"]]).all()
    assert np.isinf(groups["conf_high"]).any()
    assert np.isnan(groups.attrs["p_value"])
    assert any("Anderson" in note for note in groups.attrs["notes"])
    assert model.linear_projection("x", data)[["p_value", "conf_low"]].isna().all(axis=None)
    data, strong = instrumented(2)
    assert np.isfinite(strong.linear_projection("x", data)).all(axis=None)


@pytest.mark.parametrize("treatment", ["d", "z"])
def test_filled_gaps_give_no_interval(treatment):
    data, model = confounded(), sw.DML("y ~ x", treatment=treatment, missing="impute", **QUICK)
    assert np.isfinite(model.fit(data).average_effect()).all()
    data.loc[::3, "x"] = np.nan
    groups = model.fit(data).average_effect(by="x", data=data)
    assert model.average_effect().isna().tolist() == [False, True, True, True]
    assert groups["conf_low"].isna().all()
    assert np.isnan(groups.attrs["p_value"])
    assert model.linear_projection("y", data)["p_value"].isna().all()
    assert "filled in" in str(model.summary())
    with pytest.raises(sw.ShrinkwoodError, match="leave missing='impute' out"):
        model.sensitivity()


def test_a_forest_averages_over_the_rows_whose_confounders_are_known():
    data = confounded(2000)
    data.loc[::2, "x"] = np.nan
    model = sw.CausalForest("y ~ x + z", treatment="d", n_trees=100).fit(data)
    assert holds(model.average_effect(), 1)
    assert model.average_effect(by="z", data=data)["n"].sum() == 1000
    assert "1,000 rows with gaps" in str(model.summary())
    assert model.policy(data).rules()["n"].sum() == 2000


@pytest.mark.parametrize("formula", ["y ~ d + x + z", "y ~ d * x + z", "y ~ C(d) + x + z"])
@pytest.mark.parametrize("model", [sw.DML(**QUICK), sw.CausalForest(n_trees=50)])
def test_the_treatment_is_no_control(model, formula):
    data, model = confounded(), model.set_params(treatment="d")
    expected = model.set_params(formula="y ~ x + z").fit(data).average_effect()
    assert_allclose(model.set_params(formula=formula).fit(data).average_effect(), expected)
    assert list(model.feature_names_in_) == ["x", "z"]
    with pytest.raises(sw.ShrinkwoodError, match="computed from 'd'"):
        model.set_params(formula="y ~ x + I(d * z)").fit(data)


def test_results_and_files_are_the_same_in_every_language(tmp_path):
    data = confounded(1000).assign(year=lambda d: (2000 + d.index % 12).where(d.index >= 40))
    partial, results = data.assign(d=data["d"] * (data["z"] < 0.5)), []
    for language in "fr", "en":
        with speaking(language):
            model = sw.DML("y ~ x + z", treatment="d", **QUICK).fit(data)
            groups = [list(model.average_effect(by=by, data=data).index) for by in ("year", "x")]
            rules = model.policy(data, cost=1).rules()["rule"].tolist()
            results.append([*groups, model.average_effect().name, rules])
            sw.save(model.fit(partial), tmp_path / f"{language}.swm")
    assert results[0] == results[1]
    assert results[0][0][0] == "2000 to 2002"
    french, english = (sw.load(tmp_path / f"{language}.swm") for language in ("fr", "en"))
    assert "do not overlap" in str(french.summary()) == str(english.summary())
