"""`test`, `vcov`, type II tables and grouped effects, against other ways to the same figures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from tests.support import ROOT

PANEL = pd.read_csv(ROOT / "tests/reference/data/panel.csv")
PANEL["grade"] = pd.qcut(PANEL["y"], 3, labels=["low", "mid", "high"])
MODELS = {
    "few clusters": sw.OLS("y ~ d + x", cluster="region"),
    "two ways": sw.OLS("y ~ d + x | worker", cluster=["worker", "year"]),
    "absorbed counts": sw.GLM("visits ~ d + x | worker", family="poisson"),
    "instruments": sw.OLS("y ~ x | d ~ z1"),
    "ordinal": sw.GLM("grade ~ d + x", family="ordinal", se="hc1"),
    "gamma": sw.GLM("w ~ d + x", family="gamma"),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=list(MODELS))
def test_one_coefficient_is_tested_as_in_its_table(model):
    table, result = model.fit(PANEL).coef_table(), model.test("x")
    assert_allclose(np.sqrt(np.diag(model.vcov())), table["std_error"])
    assert_allclose(result["statistic"], table.loc["x", "statistic"] ** 2)
    shared = ["p_value", "estimate", "std_error", "conf_low", "conf_high"]
    assert_allclose(result[shared], table.loc["x", shared], 1e-6)


@pytest.mark.parametrize("model", MODELS.values(), ids=list(MODELS))
def test_type_two_tests_a_term_as_if_it_came_last(model):
    sequence = sw.anova(model, data=PANEL)
    last = sw.anova(model, data=PANEL, type=2).loc[sequence.index[-1]]
    assert_allclose(last, sequence.iloc[-1][last.index], 1e-6)


def test_type_two_with_absorbed_and_aliased_terms_is_that_of_dummies():
    absorbed = sw.OLS("y ~ born + x * kind + I(2 * d) + d | worker", se="classical")
    table = sw.anova(absorbed, data=PANEL, type=2)
    dummies = sw.anova("y ~ born + x * kind + I(2 * d) + d + C(worker)", data=PANEL, type=2)
    assert table.loc[["born", "d"], "df"].tolist() == [0, 0]
    assert_allclose(table["p_value"], dummies.loc[table.index, "p_value"], 1e-6)


def test_a_weakly_instrumented_term_is_rejected_just_beyond_its_set():
    model = sw.OLS("y ~ x | d ~ I(z3 + z1 / 7)").fit(PANEL)
    assert model.weakly_instrumented == ["d"]
    ends = [e for piece in model.anderson_rubin_.confidence_set(0.5) for e in piece]
    end = next(filter(np.isfinite, ends))
    assert model.test(f"2 * d = {2 * end}")["p_value"] == pytest.approx(0.5)
    with pytest.warns(UserWarning, match="weak"):
        model.test("d = x")


def test_classes_are_named_before_their_terms():
    model = sw.GLM("kind ~ x + d", family="multinomial").fit(PANEL)
    assert_allclose(model.test("c:x")["p_value"], model.coef_table().loc[("c", "x"), "p_value"])
    assert_allclose(model.test("x"), model.test("b:x = 0", "c:x = 0"))


def test_units_and_implied_restrictions_change_nothing():
    expected = sw.OLS("y ~ x + d").fit(PANEL).fit_stats()["f"]
    model = sw.OLS("y ~ `x (€)` + d").fit(PANEL.assign(**{"x (€)": PANEL["x"] * 1e9}))
    result = model.test(["`x (€)` = d = 0", "x (€) + 2d = 0"])
    assert_allclose(result[["statistic", "df"]], [expected, 2])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("xx = 0", "no term 'xx'"),
        ("log(-x^2) = 0", "not defined at the estimates"),
        ("x / (d - d) = 1", "not defined at the estimates"),
        ("abs(x) = 1", "The functions are"),
        ("x // d = 1", "write an equation"),
        ("(x = 1) * d", "write an equation"),
        ("x > 0", "only equalities"),
        ("x = 0, x = 1", "contradict"),
        ("x - x = 1", "restricts no coefficient"),
        ("x / 0 = 1", "not defined"),
        ("kind = 1", "several coefficients"),
        ("I(2*x) = 0", "no estimate"),
        ("x = ", "write an equation"),
        ("", "write an equation"),
        ("print(1)", "no term"),
        (3, "as text"),
    ],
)
def test_a_bad_restriction_is_explained(text, cause):
    with pytest.raises(sw.ShrinkwoodError, match=cause):
        sw.OLS("y ~ x + d + kind + I(2*x)").fit(PANEL).test(text)


def test_the_global_test_leaves_out_a_constant_made_of_dummies():
    formulas = ("visits ~ x + kind", "visits ~ 0 + x + kind")
    fits = [sw.GLM(f, family="poisson", se="hc1").fit(PANEL).fit_stats() for f in formulas]
    assert_allclose(*(stats[["wald_chi2", "wald_df"]] for stats in fits))


def test_a_groups_effect_under_absorbed_counts_is_as_uncertain_as_with_dummies():
    rows = PANEL[PANEL.groupby("firm")["visits"].transform("size") > 2]
    absorbed, dummies = (
        sw.GLM(formula, family="poisson", se="classical")
        .fit(rows)
        .marginal_effects(rows, variables="x", by="kind")
        for formula in ("visits ~ x | firm", "visits ~ x + C(firm)")
    )
    assert_allclose(absorbed["estimate"], dummies["estimate"], 1e-6)
    assert_allclose(absorbed["std_error"], dummies["std_error"], 0.03)


def test_the_classes_of_cut_have_their_coefficients_as_effects():
    model = sw.OLS("y ~ cut(x, c(-9, 0, 1, 9)) + d").fit(PANEL)
    effects = model.marginal_effects(PANEL, variables="x")
    assert len(effects) == 2
    assert_allclose(effects, model.coef_table().loc[effects.index])


@pytest.mark.parametrize(
    "asked", [{"at": {"e": 1}}, {"at": {"x": []}}, {"at": ["x"]}, {"by": "x", "at": {"x": 1}}]
)
def test_values_that_would_be_ignored_are_refused(asked):
    with pytest.raises(sw.ShrinkwoodError, match="at"):
        sw.OLS("y ~ x").fit(PANEL).marginal_effects(PANEL, **asked)
