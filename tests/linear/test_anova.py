import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx

import shrinkwood as sw
from tests.support import small_table

T = small_table()
PRISON = sw.datasets.load("recidivism")


@pytest.mark.parametrize("order", [1, -1])
def test_models_are_fitted_on_the_rows_that_they_share(order):
    table = sw.anova(*["y ~ x", "y ~ x + z"][::order], data=T.assign(z=T.z.mask(T.x == 3)))
    last = table.loc["y ~ x + z", ["f", "p_value", "n", "n_dropped"]]
    assert last.tolist() == approx([11.318957, 0.028190, 7, 1], abs=1e-6)
    assert table["df_resid"].tolist() == [5, 4]


def test_nesting_is_judged_on_the_columns_and_not_on_their_names():
    plain = sw.anova("y ~ x", "y ~ x + I(x^2)", data=T)
    assert_allclose(sw.anova("y ~ x", "y ~ poly(x, 2)", data=T), plain)
    assert sw.anova("y ~ x", "y ~ C(x > 4) * x", data=T)["df"].iloc[1] == 2
    slope = sw.OLS("y ~ x").fit(T).coef_table().loc["x"]
    is_one = sw.anova("y ~ offset(x)", "y ~ x", data=T)["f"].iloc[1]
    assert is_one == approx(((slope.estimate - 1) / slope.std_error) ** 2)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (["y ~ z", "y ~ x + g"], "not nested"),
        (["y ~ z", "y ~ x"], "not nested"),
        (["y ~ offset(z)", "y ~ x"], "not nested"),
        (["y ~ x", "log(y) ~ x + z"], "different responses"),
        ([sw.OLS("y ~ x"), sw.OLS("y ~ x + g", weights="z")], "different weights"),
        ([sw.OLS("y ~ x"), sw.GLM("y ~ x + g", family="poisson")], "different families"),
        (["y ~ g", "y ~ 0 + g"], "same model"),
        ([sw.BestSubset("y ~ x")], "not a BestSubset"),
        ([], "needs a model"),
    ],
)
def test_models_that_cannot_be_compared_are_refused(models, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.anova(*models, data=T)


def test_the_sequential_table_agrees_with_statsmodels():
    data, formula = sw.datasets.load("wage"), "wage ~ education + jobclass + age + age:jobclass"
    ours, theirs = sw.anova(formula, data=data), sm.stats.anova_lm(smf.ols(formula, data).fit())
    assert list(ours.index) == list(theirs.index[:-1])
    expected = theirs[["df", "sum_sq", "F", "PR(>F)"]][:-1]
    assert_allclose(ours[["df", "ss", "f", "p_value"]], expected, rtol=1e-7)


def test_an_aliased_term_has_nothing_to_test():
    table = sw.anova("y ~ x + I(2 * x) + z", data=T)
    assert table["df"].tolist() == [1, 0, 1]
    assert table["p_value"].isna().tolist() == [False, True, False]


def test_likelihood_ratios():
    formulas = ["arrest ~ 1", "arrest ~ age", "arrest ~ age + prio"]
    logliks = [smf.logit(formula, PRISON).fit(disp=False).llf for formula in formulas]
    nested = sw.anova(sw.GLM(formulas[0]), *formulas[1:], data=PRISON)
    assert_allclose(nested["chi2"][1:], 2 * np.diff(logliks))
    assert_allclose(sw.anova(sw.GLM(formulas[2]), data=PRISON), nested[1:])


@pytest.mark.parametrize("kind", [sw.OLS, sw.GLM])
@pytest.mark.parametrize("errors", [{"se": "hc3"}, {"cluster": "age"}])
def test_robust_errors_give_wald_tests(kind, errors):
    large = kind("arrest ~ age + fin + prio", **errors)
    expected = large.fit(PRISON).coef_table()["p_value"]
    assert sw.anova("arrest ~ fin + prio", large, data=PRISON).p_value.iloc[1] == approx(
        expected.age
    )
    assert sw.anova(large, data=PRISON).p_value.iloc[-1] == approx(expected.prio)
