"""Adjusted means, ratios and tests between rows, against other ways to the same figures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import shrinkwood as sw
from tests.support import ROOT

PANEL = pd.read_csv(ROOT / "tests/reference/data/panel.csv")
PANEL["grade"] = pd.qcut(PANEL["y"], 3, labels=["low", "mid", "high"])
FIRMS = PANEL[
    (PANEL.groupby("firm")["visits"].transform("size") > 2)
    & (PANEL.groupby("firm")["visits"].transform("sum") > 0)
]
FIGURES = ["estimate", "std_error", "conf_low", "conf_high"]
MODELS = {
    "offset": sw.GLM("visits ~ x + kind + offset(log(w))", family="poisson"),
    "ordinal": sw.GLM("grade ~ x + kind", family="ordinal"),
    "multinomial": sw.GLM("grade ~ x + kind", family="multinomial"),
    "absorbed": sw.OLS("y ~ x * kind | firm"),
    "absorbed counts": sw.GLM("visits ~ x + kind | firm", family="poisson"),
    "instruments": sw.OLS("y ~ x + kind | d ~ z1"),
    "additive": sw.GAM("y ~ s(x) + kind"),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=list(MODELS))
def test_means_are_those_of_the_predictions_and_differ_by_the_effects(model):
    means = model.fit(FIRMS).marginal_means(FIRMS, at={"kind": ["a", "b"]})
    predict = model.predict_proba if "class" in means.index.names else model.predict
    expected = [np.mean(predict(FIRMS.assign(kind=kind)), axis=0) for kind in "ab"]
    assert list(means) == FIGURES
    assert_allclose(np.sort(means["estimate"]), np.sort(np.ravel(expected)), 1e-6)
    gap = means.test(f"b{len(means) // 2 + 1} = b1")
    assert_allclose(gap[FIGURES], model.marginal_effects(FIRMS, variables="kind").iloc[0][FIGURES])
    ratio = model.marginal_effects(FIRMS, variables="kind", contrast="ratio").iloc[0]
    logarithm = means.test(f"log(b{len(means) // 2 + 1} / b1)")
    assert_allclose([np.log(ratio["estimate"]), ratio["std_error"]], logarithm[FIGURES[:2]])


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("visits", "poisson")])
def test_means_under_absorbed_effects_are_those_with_dummies(response, family):
    estimator = sw.OLS if family == "gaussian" else lambda *a, **k: sw.GLM(*a, family=family, **k)
    absorbed, dummies = (
        estimator(f"{response} ~ x {firms}", se="classical")
        .fit(FIRMS)
        .marginal_means(FIRMS, at={"x": [0, 1]})
        for firms in ("| firm", "+ C(firm)")
    )
    assert_allclose(absorbed["estimate"], dummies["estimate"], 1e-6)
    # Under a log link, the firms' errors are weighed by their fitted means, and not by those at x.
    assert_allclose(absorbed["std_error"], dummies["std_error"], 1e-6 if response == "y" else 0.02)


def test_a_mean_that_the_data_cannot_tell_is_missing():
    rows = PANEL.assign(twice=2 * PANEL["x"])
    model = sw.OLS("y ~ x + twice").fit(rows)
    assert model.marginal_means(rows, at={"twice": 6})["estimate"].isna().all()
    assert_allclose(
        model.marginal_means(rows, at={"x": 3, "twice": 6}),
        sw.OLS("y ~ x").fit(rows).marginal_means(rows, at={"x": 3}),
    )


def test_ratios_under_a_log_link_are_the_exponentiated_coefficients():
    model = sw.GLM("visits ~ x + kind", family="poisson", cluster="region").fit(PANEL)
    ratios, coefficients = (
        model.marginal_effects(PANEL, contrast="ratio"),
        model.coef_table(exponentiate=True),
    )
    assert_allclose(ratios, coefficients.loc[ratios.index], 1e-7)
    assert "no ratio: 'x'" in repr(ratios)
    for table in (ratios, coefficients):
        result = table.test("kind[T.b] = 1")
        assert_allclose(
            result[[*FIGURES, "p_value"]], ratios.loc["kind[T.b]", [*FIGURES, "p_value"]], 1e-7
        )
        assert_allclose(
            table.test("kind[T.b] / kind[T.c]")["p_value"],
            model.test("kind[T.b] = kind[T.c]")["p_value"],
            1e-7,
        )


def test_equal_slopes_in_all_groups_is_the_test_of_the_interaction():
    model = sw.OLS("y ~ x * kind", se="hc1").fit(PANEL)
    slopes = model.marginal_effects(PANEL, variables="x", by="kind")
    for text in ("a = b = c", "a:x = b:x, b = c", "b1 = b2 = b3"):
        assert_allclose(slopes.test(text), model.test("x:kind"), 1e-6)


def test_a_weak_instruments_exact_test_is_not_lent_to_a_function_of_its_coefficient():
    model = sw.OLS("y ~ x | d ~ I(z3 + z1 / 7)").fit(PANEL)
    with pytest.warns(UserWarning, match="weak"):
        result = model.test("exp(d) = 1")
    assert result["conf_low"] + result["conf_high"] == pytest.approx(2 * result["estimate"])


def test_what_has_no_ratio_or_no_mean_is_refused():
    model = sw.OLS("I(y - 100) ~ x + kind").fit(PANEL)
    with pytest.raises(sw.ShrinkwoodError, match="For a number"):
        model.marginal_effects(PANEL, variables="x", contrast="ratio")
    with pytest.raises(sw.ShrinkwoodError, match="positive means"):
        model.marginal_effects(PANEL, contrast="ratio")
    with pytest.raises(sw.ShrinkwoodError, match="contrast"):
        model.marginal_effects(PANEL, contrast="odds")
    prison = sw.datasets.load("recidivism")
    cox = sw.Cox("Surv(week, arrest) ~ fin").fit(prison)
    with pytest.raises(sw.ShrinkwoodError, match="no mean"):
        cox.marginal_means(prison)
    with pytest.raises(sw.ShrinkwoodError, match="hazard ratios"):
        cox.marginal_effects(prison, contrast="ratio")


def test_a_label_that_is_a_number_is_one_only_between_backticks():
    means = sw.OLS("y ~ x").fit(PANEL).marginal_means(PANEL, at={"x": [-1, 0, 1]})
    assert_allclose(means.test("`1` = `-1`"), means.test("b3 = b1"))
    for number in (-1, 0, 1):
        result = means.test(f"b2 = {number}")
        assert result["estimate"] == pytest.approx(means.loc[0, "estimate"])


@pytest.fixture(scope="module")
def study():
    random = np.random.default_rng(0)
    x, side = random.normal(size=3000), random.choice(["left", "right"], 3000)
    chance = expit(0.8 * x)
    d = random.random(3000) < chance
    rows = pd.DataFrame({"x": x, "side": side, "d": d * 1, "chance": chance})
    rows["y"] = 4 + x + d * (2 + x) + random.normal(size=3000)
    return rows, sw.DML("y ~ x", treatment="d", learner="ols", repeats=1).fit(rows)


@pytest.mark.parametrize("target", ["all", "treated", "overlap"])
def test_the_arms_means_are_those_of_the_targets_rows(study, target):
    rows, model = study
    weights = {"all": None, "treated": rows.d, "overlap": rows.chance * (1 - rows.chance)}[target]
    x = np.average(rows.x, weights=weights)
    means = model.marginal_means(target=target)
    assert (abs(means["estimate"] - [4 + x, 6 + 2 * x]) < 3 * means["std_error"]).all()
    assert_allclose(means.test("b2 - b1")[FIGURES], model.average_effect(target=target))
    ratio = model.average_effect(target=target, contrast="ratio")
    assert_allclose(
        np.log(ratio.drop("std_error")), means.test("log(b2 / b1)")[ratio.index.drop("std_error")]
    )


def test_groups_of_a_treatment_have_means_ratios_and_tests(study):
    rows, model = study
    means = model.marginal_means(rows, by="side")["estimate"]
    ratios = model.average_effect(by="side", data=rows, contrast="ratio")
    assert_allclose(ratios["estimate"], means["1"] / means["0"])
    effects = model.average_effect(by="side", data=rows)
    assert_allclose(
        effects.test("left = right")["statistic"],
        model.effect_differences("side", rows)["statistic"],
    )
    z = np.diff(np.log(ratios["estimate"])) / np.hypot(*ratios["std_error"])
    assert_allclose(ratios.test("left = right")["statistic"], z**2)
    with pytest.raises(sw.ShrinkwoodError, match="DML of arms"):
        sw.DML("y ~ d", treatment="x", learner="ols").fit(rows[:200]).marginal_means()


def test_the_figure_draws_each_curve_along_the_level_with_most_values():
    model = sw.OLS("y ~ x * kind").fit(PANEL)
    means = model.marginal_means(PANEL, at={"kind": ["a", "b"], "x": np.linspace(-1, 1, 9)})
    (ax,) = sw.plot.marginal_means(means).axes
    assert [line.get_label() for line in ax.lines] == ["kind = a", "kind = b"]
    assert_allclose(ax.lines[1].get_ydata(), means.loc["b", "estimate"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "Mean of y")


def test_figures_take_several_columns_as_by():
    rows, by = PANEL.assign(high=PANEL["d"] > 0), ["kind", "high"]
    (legend,) = sw.plot.pairs(rows, ["x", "y"], by=by).legends
    assert (legend.get_title().get_text(), len(legend.texts)) == ("kind / high", 6)
    (ax,) = sw.plot.rows(sw.PCA("~ x + y").fit(rows), rows, by=by).axes
    assert ax.get_legend_handles_labels()[1][0] == "kind / high = a / False"


@pytest.mark.parametrize("family", ["logit", "probit", "poisson"])
def test_an_interval_stops_where_the_mean_must(family):
    prison = sw.datasets.load("recidivism")
    means = (
        sw.GLM("arrest ~ age", family=family)
        .fit(prison)
        .marginal_means(prison, at={"age": [20, 70]})
    )
    assert means["conf_low"].iloc[1] == pytest.approx(0, abs=1e-12)
    assert means.test("b2 - b1")["conf_low"] < 0


def test_means_at_an_absorbed_level_are_refused_as_their_difference_would_have_no_error():
    rows = FIRMS.assign(wave=np.arange(len(FIRMS)) % 3)
    with pytest.raises(sw.ShrinkwoodError, match="at cannot set 'wave'"):
        sw.OLS("y ~ x | wave").fit(rows).marginal_means(rows, at={"wave": [0, 1]})
