"""A formula is fitted as its author means it, or refused with the spelling to use."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw

rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.normal(size=(120, 5)), columns=list("yxdzw")).assign(
    unit=np.arange(120) // 6,
    t=np.arange(120) % 6,
    g=rng.integers(2, size=120),
    start=rng.uniform(size=120),
    time=rng.exponential(size=120),
    dead=rng.integers(2, size=120),
)
DATA = DATA.assign(treated=(DATA.unit < 8) * 1, post=(DATA.t > 2) * 1, end=DATA.start + DATA.time)
DATA["arm"] = np.where(DATA.treated, "yes", "no")


def ols(formula):
    return sw.OLS(formula, panel=("unit", "t")).fit(DATA)


@pytest.mark.parametrize(
    "right",
    [
        "g + d:g | d ~ z",
        "I(d^2) | d ~ z",
        "d | exp(d) ~ z",
        "diff(d) | d ~ z",
        "x | d ~ z + z:d",
        "x | C(d > 0) | d ~ z",
        "d + g | d:g ~ z:g",
    ],
)
def test_a_term_built_from_an_instrumented_column_is_refused(right):
    with pytest.raises(sw.ShrinkwoodError, match="would count as exogenous"):
        ols(f"y ~ {right}")


@pytest.mark.parametrize(
    "right",
    ["g | d + d:g ~ z + z:g", "w | I(d / w) ~ z", "x | d ~ lag(d)", "x | diff(d) ~ lag(diff(d))"],
)
def test_exogenous_columns_and_other_periods_may_be_shared(right):
    assert np.isfinite(ols(f"y ~ {right}").coef_).all()


@pytest.mark.parametrize(
    ("right", "advice"),
    [
        ("d + g | post + g", "g | d ~ post"),
        ("d + poly(x, 2) + C(g) | z + w + C(g) + poly(x, 2)", "poly(x, 2) + C(g) | d ~ z + w"),
        ("d * g | z * g", "g | d + d:g ~ z + z:g"),
    ],
)
def test_the_formula_of_ivreg_is_refused_with_ours(right, advice):
    with pytest.raises(sw.ShrinkwoodError) as refusal:
        ols(f"y ~ {right}")
    assert f"write y ~ {advice}." in str(refusal.value)
    assert ols(f"y ~ {advice}").design_.is_instrumented.any()


def test_a_product_may_repeat_a_fixed_effect():
    short, long = ols("y ~ treated:post | unit + post"), ols("y ~ treated * post | unit + post")
    assert_allclose(long.coef_[-1], short.coef_[0])


@pytest.mark.parametrize("fit", [lambda f, data: sw.Cox(f).fit(data), sw.kaplan_meier, sw.compare])
@pytest.mark.parametrize(
    "formula",
    [
        "Surv(time, dead) ~ g + g:log(time)",
        "Surv(time, dead == 1) ~ g + dead",
        "Surv(time / 12, dead) ~ g + strata(time > 1)",
        "Surv(time, dead) ~ g + offset(time)",
        "Surv(end - start, dead) ~ end",
        "Surv(end - start, dead) ~ time",
    ],
)
def test_the_follow_up_is_no_predictor(fit, formula):
    with pytest.raises(sw.ShrinkwoodError, match="known only at the end"):
        fit(formula, DATA)


def test_the_start_is_a_predictor_but_not_a_time_left_in_x():
    computed = sw.Cox("Surv(end - start, dead) ~ start").fit(DATA)
    assert_allclose(computed.coef_, sw.Cox("Surv(time, dead) ~ start").fit(DATA).coef_)
    with pytest.raises(sw.ShrinkwoodError, match="time holds the follow-up"):
        sw.Cox().fit(DATA[["x", "time"]], DATA[["time", "dead"]])


@pytest.mark.parametrize(
    "right",
    [
        "C(t, ref=2):treated | unit + t",
        "treated:relevel(factor(t), ref=2) | t + unit",
        "C(t, ref=2):arm | unit + t",
        "C(t, levels=c(2, 0, 1, 3, 4, 5)):C(treated) | unit + t",
        "C(unit) + C(t, ref=2) + C(t, ref=2):treated",
        "C(t) + C(t, ref=2):treated | unit",
    ],
)
def test_an_event_study_is_measured_against_its_ref(right, tmp_path):
    means = DATA.groupby(["t", "treated"]).y.mean().unstack()
    gaps = means[1] - means[0]
    sw.save(sw.OLS(f"y ~ {right}").fit(DATA), tmp_path / "m.swm")
    table = sw.load(tmp_path / "m.swm").coef_table()
    assert_allclose(table["estimate"].filter(like=":"), (gaps - gaps[2]).drop(2))


def test_on_dask_an_event_study_needs_its_margin():
    parts = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=2)
    formula = "y ~ C(unit) + C(t, ref=2) + C(t, ref=2):treated"
    with pytest.raises(sw.ShrinkwoodError, match="add the term treated"):
        sw.OLS(formula).fit(parts)
    advised = sw.OLS(f"{formula} + treated").fit(parts)
    assert_allclose(advised.coef_[-5:], sw.OLS(formula).fit(DATA).coef_[-5:])


def test_a_ref_without_effect_is_refused_and_nested_slopes_stay():
    with pytest.raises(sw.ShrinkwoodError, match="add the term x"):
        sw.OLS("y ~ C(t, ref=2):x").fit(DATA)
    nested, crossed = (sw.OLS(f"y ~ C(t, ref=2) {sign} x").fit(DATA) for sign in "/*")
    assert_allclose(nested.predict(DATA), crossed.predict(DATA))


@pytest.mark.parametrize("name", ["Intercept", "arm[T.yes]"])
@pytest.mark.parametrize("make", [sw.OLS, sw.Lasso])
def test_two_coefficients_cannot_share_a_name(make, name):
    with pytest.raises(sw.ShrinkwoodError, match="Two coefficients"):
        make("y ~ .").fit(DATA[["y", "arm", "x"]].rename(columns={"x": name}))


@pytest.mark.parametrize("left", ["I(arm == 'yes')", "I('no' != arm)", "I(2 * (arm == 'yes') / 2)"])
def test_a_comparison_is_a_linear_probability(left):
    assert_allclose(sw.OLS(f"{left} ~ x").fit(DATA).coef_, np.polyfit(DATA.x, DATA.treated, 1)[0])


def test_a_term_answers_to_its_column_however_it_is_quoted():
    data = DATA.rename(columns={"x": "net income"})
    model = sw.GAM("y ~ s(`net income`, k=5) + z").fit(data)
    for name in "net income", "`net income`", "s(`net income`)":
        assert model.shape(name).equals(model.shape("s(`net income`, k=5)"))
    subsets = sw.BestSubset("y ~ `net income` + z + w", keep="`net income`").fit(data)
    assert "net income" in subsets.selected_


def test_a_vocabulary_stays_out_of_the_names():
    data = {"y": [1, 2, 4, 3], "note": ["cat dog", "dog", "bird", "cat bird"]}
    first, second = "text(note, vocabulary=['cat'])", "text(note, vocabulary=['dog', 'bird'])"
    model = sw.Ridge(f"y ~ {first} + {second}", lam=1).fit(data)
    assert model.design_.names[0] == "text(note)[cat]"
    assert {*model.design_.names[1:]} == {"text(note)#2[dog]", "text(note)#2[bird]"}
    members = [sw.Ridge(f"y ~ {text}", lam=1) for text in (first, second)]
    alone = [member.fit(data).predict(data) for member in members]
    assert_allclose(sw.Ensemble(members, shares="equal").fit(data).predict(data), np.mean(alone, 0))
