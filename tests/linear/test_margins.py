"""A marginal effect is what `predict` shows when the table's own column is moved."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw

rng = np.random.default_rng(0)
N = 200
DATA = pd.DataFrame(
    {
        "x": rng.uniform(1, 4, N),
        "age": rng.integers(0, 7, N),
        "t": rng.integers(0, 3, N),
        "g": rng.choice(list("abc"), N),
        "flag": rng.random(N) < 0.5,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 3, N), "D"),
        "person": np.arange(N) // 10,
        "count": rng.poisson(3, N),
    }
).assign(school=lambda d: d.person % 7, sex=lambda d: np.where(d.person % 2, "f", "m"))


def fitted(right):
    return sw.GLM(f"count ~ {right}", family="poisson").fit(DATA)


@pytest.mark.parametrize(
    ("right", "name", "column", "ends"),
    [
        ("C(t) + x + x:t", "C(t)[T.2]", "t", (0, 2)),
        ("C(g, ref='b') + x:g", "C(g, ref='b')[T.c]", "g", ("b", "c")),
        ("x + I(x * (g == 'b'))", "g[T.b]", "g", ("a", "b")),
        ("g + x:C(g == 'c')", "g[T.c]", "g", ("a", "c")),
        ("C(t) + x:C(t > age) + offset(t / 3)", "C(t)[T.1]", "t", (0, 1)),
        ("C(flag) + x:flag", "C(flag)[T.True]", "flag", (False, True)),
        ("C(day) + x:scale(day)", "C(day)[T.2020-01-03]", "day", ("2020-01-01", "2020-01-03")),
    ],
)
def test_a_level_is_set_wherever_its_column_enters(right, name, column, ends):
    model = fitted(right)
    ends = pd.to_datetime(ends) if column == "day" else ends
    before, after = (model.predict(DATA.assign(**{column: end})).mean() for end in ends)
    effects = model.marginal_effects(DATA, variables=column)
    assert_allclose(effects.loc[name, "estimate"], after - before, rtol=1e-9)


@pytest.mark.parametrize("right", ["bs(x, df=4):g", "x + offset(log(x))", "g + offset(log(x))"])
def test_a_slope_follows_its_column_into_splines_and_offsets(right):
    model = fitted(right)
    before, after = (model.predict(DATA.assign(x=DATA.x + h)).mean() for h in (-1e-6, 1e-6))
    slope = model.marginal_effects(DATA).loc["x", "estimate"]
    assert_allclose(slope, (after - before) / 2e-6, rtol=1e-5)


@pytest.mark.parametrize("step", ["I(age > 3)", "I(age == 3)", "C(age >= 3)"])
def test_rows_on_a_threshold_do_not_turn_a_step_into_a_slope(step):
    model = sw.OLS(f"count ~ age + {step}").fit(DATA)
    with pytest.warns(UserWarning, match="leaves out any step"):
        assert_allclose(model.marginal_effects(DATA)["estimate"], model.coef_[:1], rtol=1e-6)


@pytest.mark.parametrize("term", ["sqrt(age)", "I(age > 3)", "C(age > 3)"])
def test_a_column_without_a_slope_is_listed_and_explained(term):
    model = sw.OLS(f"count ~ x + {term}").fit(DATA)
    with pytest.warns(UserWarning, match="'age'"):
        effects = model.marginal_effects(DATA)
    assert effects.loc["age"].isna().all()
    assert_allclose(effects.loc["x"], model.coef_table().loc["x"], rtol=1e-6)


def test_an_unknown_variable_is_refused():
    with pytest.raises(sw.ShrinkwoodError, match="no column 'xx'"):
        fitted("x").marginal_effects(DATA, variables=["xx"])


@pytest.mark.parametrize("model", [sw.OLS(), sw.GLM(family="poisson")])
@pytest.mark.parametrize(
    ("right", "absorbed"),
    [
        ("school + x + C(person)", ["school"]),
        ("sex + x + C(person)", ["sex[T.m]"]),
        ("sex * C(age) + x + C(person)", ["sex[T.m]"]),
        ("C(person) + x + school + sex", ["school", "sex[T.m]"]),
    ],
)
def test_what_a_finer_factor_absorbs_is_not_estimable(model, right, absorbed):
    model.set_params(formula=f"count ~ {right}").fit(DATA)
    assert model.aliased_ == absorbed
    assert model.coef_table().loc[absorbed].isna().all(axis=None)
    effects = model.marginal_effects(DATA)
    assert effects.loc[absorbed].isna().all(axis=None)
    assert effects.loc["x"].notna().all()


def test_other_ties_are_settled_as_in_r():
    nested = sw.OLS("count ~ sex + sex:C(person)").fit(DATA)
    assert all(":" in name for name in nested.aliased_)
    doubled = sw.OLS("count ~ x + I(2 * x) + g").fit(DATA)
    assert doubled.aliased_ == ["I(2 * x)"]
    assert_allclose(doubled.marginal_effects(DATA).loc["x", "estimate"], doubled.coef_[0])
    twice, once = (fitted(f).marginal_effects(DATA) for f in ("x + I(2 * x) + age", "x + age"))
    assert_allclose(twice, once, rtol=1e-6)


@pytest.mark.parametrize("right", ["flag * x", "I(1 * flag) + x", "zero_one + C(zero_one > 0):x"])
def test_a_column_of_zeros_and_ones_goes_from_one_to_the_other(right):
    data = DATA.assign(zero_one=1 * DATA.flag)
    column = "zero_one" if "zero_one" in right else "flag"
    model = sw.GLM(f"count ~ {right}", family="poisson").fit(data)
    before, after = (model.predict(data.assign(**{column: end})).mean() for end in (0, 1))
    effect = model.marginal_effects(data, variables=column)["estimate"].item()
    assert_allclose(effect, after - before, rtol=1e-9)


def test_a_count_keeps_its_slope_on_rows_that_hold_only_zeros_and_ones():
    model, rows = fitted("age"), DATA[DATA.age <= 1]
    slope = model.coef_[0] * model.predict(rows).mean()
    assert_allclose(model.marginal_effects(rows)["estimate"], slope, rtol=1e-6)


def test_the_average_is_over_the_rows_that_the_fit_could_use():
    data = DATA.assign(count=DATA["count"].where(DATA.x > 2), person=DATA.person.where(DATA.t > 0))
    model, used = sw.OLS("count ~ x + I(x^2)", cluster="person").fit(data), data.dropna()
    for table, rows in (data, used), (DATA[["x"]], DATA), (DATA.assign(count=np.nan), DATA):
        slope = model.coef_[0] + 2 * model.coef_[1] * rows.x.mean()
        assert_allclose(model.marginal_effects(table)["estimate"], slope, rtol=1e-6)
