"""Equations and tables of points, read as a reader of the paper would: from their text alone."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinkwood as sw


def patients(n, seed, spread=1.0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "age": 60 + 10 * spread * rng.normal(size=n),
            "nodes": rng.poisson(0.8, n) * rng.integers(1, 5, n),
            "size": rng.choice(["small", "medium", 'a "big" one'], n),
            "grade": rng.integers(1, 4, n),
            "year": rng.uniform(1990, 2000, n),
        }
    )
    lp = (data["age"] - 60) ** 2 / 300 + 0.2 * data["nodes"] + (data["size"] == "small")
    data["y"] = lp + rng.normal(size=n)
    data["dead"] = np.where(data["y"] > 1, "yes", "no")
    data["visits"] = rng.poisson(np.exp(np.minimum(lp, 3)))
    data["days"] = rng.exponential(np.exp(-lp - 0.5 * (data["year"] - 1995)))
    return data.assign(event=rng.random(n) < 0.7)


TRAIN, NEW = patients(400, 0), patients(60, 1, spread=2.0)  # some lie beyond the knots
FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "log1p", "sqrt")},
    "log": lambda x, base=np.e: np.log(x) / np.log(base),
    "pmax": np.maximum,
    "pmin": np.minimum,
    "ifelse": np.where,
    "pnorm": stats.norm.cdf,
    "isna": pd.isna,
}


def worked_out(equation, rows):
    """The text, run as Python on the bare columns."""
    code = re.sub(r"([+-])\n", r"\1", equation.text).replace("^", "**").replace("is.na", "isna")
    names = {name: values.to_numpy() for name, values in rows.items()}
    exec(code, FUNCTIONS | {"__builtins__": {}}, names)
    return names


@pytest.mark.parametrize(
    "terms",
    [
        "age * size + C(grade, ref=2) + log(nodes + 1, base=2)",
        "ns(age, 4) + bs(year, df=5) + poly(nodes, 3)",
        "ns(age, 3) * size + poly(year, 2):bs(nodes, degree=1, knots=c(2))",
        "ns(nodes, 4) + bs(age, knots=c(55, 55, 70), degree=2)",
        "scale(age) + I((year - mean(year))^2 / sd(year)) + poly(nodes, 2, raw=TRUE) - 1",
        "cut(age, c(-Inf, 50.1, 65, Inf)) + cut(nodes, c(0, 1, 99), include.lowest=TRUE)",
        "I(age > 65 & size != 'small') + I(grade %in% c(1, 3)) + pmin(nodes, 4) + offset(-age / 9)",
        "size:C(grade) + ifelse(nodes > 0, sqrt(age), -1) - 1",
        "1",
    ],
)
def test_the_equation_gives_the_predictions(terms):
    model = sw.OLS(f"y ~ {terms}").fit(TRAIN)
    for digits, tolerance in [(None, 1e-5), (14, 1e-8)]:
        by_hand = worked_out(sw.equation(model, digits=digits), NEW)["prediction"]
        assert_allclose(by_hand + np.zeros(len(NEW)), model.predict(NEW), tolerance, tolerance)


@pytest.mark.parametrize(
    "model",
    [
        sw.GLM("dead ~ ns(age, 3) + size"),
        sw.GLM("C(dead, ref='yes') ~ age + I(2 * age) + nodes", family="probit"),
        sw.GLM("visits ~ age + offset(log(grade))", family="poisson"),
        sw.Lasso("C(dead, ref='yes') ~ ns(age, 3) + size + year", family="logit", lam=0.02),
        sw.Ridge("y ~ age * size", lam=0.1),
    ],
)
def test_links_and_penalties(model):
    model.fit(TRAIN)
    expected = model.predict(NEW)
    if hasattr(model, "classes_"):
        expected = model.predict_proba(NEW)[:, list(model.classes_).index(model.positive_class_)]
    assert_allclose(worked_out(sw.equation(model), NEW)["prediction"], expected, 1e-4, 1e-5)


@pytest.mark.parametrize(
    "model",
    [
        sw.Cox("Surv(days, event) ~ ns(age, 3) + size"),
        sw.Cox("Surv(days, event) ~ year + nodes + strata(size) + strata(grade)"),
        sw.Lasso("Surv(days, event) ~ age + nodes + size", family="cox", lam=0.01),
    ],
)
def test_the_baseline_risk_is_in_the_equation(model):
    by_hand = worked_out(sw.equation(model.fit(TRAIN), [0.001, 0.5], digits=11), NEW)
    expected = 1 - model.predict_survival(NEW, [0.001, 0.5])
    assert_allclose(np.c_[by_hand["risk_0_001"], by_hand["risk_0_5"]], expected, atol=1e-6)
    assert sw.equation(model).text.count("risk_") >= 3


def test_filled_gaps_are_in_the_equation():
    def with_gaps(data):
        gaps = {name: data[name].mask(data.index % k == 0) for k, name in enumerate(data, 5)}
        return data.assign(**{name: gaps[name] for name in ("age", "size", "grade", "nodes")})

    formula = "y ~ ns(age, 2) + size + C(grade) + cut(nodes, c(0, 2, 99))"
    model, new = sw.Ridge(formula, missing="impute", lam=0.1).fit(with_gaps(TRAIN)), with_gaps(NEW)
    text = sw.equation(model)
    assert_allclose(worked_out(text, new)["prediction"], model.predict(new), atol=1e-4)


def holds(value, label):
    if ends := re.fullmatch(r"\[(.+), (.+)\)", label):
        return float(ends[1]) <= value < float(ends[2])
    if label[0] in "<≥":
        return (value < float(label[2:])) == (label[0] == "<")
    return str(value) == label


@pytest.mark.parametrize(
    ("model", "time"),
    [
        (sw.GLM("dead ~ ns(age, 3) + nodes + size + C(grade)"), None),
        (sw.Cox("Surv(days, event) ~ age + log1p(nodes) + year + strata(size)"), 0.5),
    ],
)
def test_points_added_by_hand_stray_as_far_as_is_said(model, time):
    score = sw.points_table(model.fit(TRAIN), TRAIN, time=time)
    lines, by_hand = score.table["points"].items, []
    for row in TRAIN.to_dict("records"):
        earned = [(name, points) for (name, label), points in lines() if holds(row[name], label)]
        assert [name for name, _ in earned] == list(score.table.index.unique("predictor"))
        total = sum(points for _, points in earned)
        by_hand.append(score.totals.at[total, row["size"] if time else "prediction"])
    exact = (
        1 - model.predict_survival(TRAIN, time)[time] if time else model.predict_proba(TRAIN)[:, 1]
    )
    errors = np.abs(by_hand - exact)
    assert_allclose(score.errors, [errors.mean(), np.quantile(errors, 0.95), errors.max()])
    assert errors.mean() < np.abs(exact - exact.mean()).mean() / 4
    finer = sw.points_table(model, TRAIN, time=time, max_points=100, n_bands=30)
    assert finer.errors["mean"] < 0.6 * errors.mean()
    assert "percentage points" in repr(score)


def test_points_of_factors_and_tests_are_their_coefficients_rounded():
    model = sw.OLS("y ~ I(age > 65) + size").fit(TRAIN)
    by_size = np.r_[0, model.coef_[1:]]
    effects = np.r_[0, model.coef_[0], by_size - by_size.min()]
    points = sw.points_table(model, TRAIN, max_points=1000).table["points"]
    assert points.tolist() == np.rint(1000 * effects / effects.max()).tolist()
    assert points.index[1] == ("age > 65", "1")


def test_a_column_that_the_lasso_drops_has_no_points():
    model = sw.Lasso("y ~ nodes + year", lam=0.2).fit(TRAIN)
    assert "year" not in sw.equation(model).text + repr(sw.points_table(model, TRAIN))


@pytest.mark.parametrize(
    ("model", "time", "message"),
    [
        (sw.TreeRegressor("y ~ age"), None, "model with coefficients"),
        (sw.GLM("size ~ age", family="multinomial"), None, "one linear predictor"),
        (sw.OLS("y ~ age | grade"), None, "fixed effects"),
        (sw.Cox("Surv(days, I(grade - 1)) ~ age"), 1, "competing events"),
        (sw.Cox("Surv(days, event) ~ tt(age, cuts=0.5)"), 1, "change with time"),
        (sw.OLS("y ~ age"), 1, "Leave it out"),
        (sw.Cox("Surv(days, event) ~ age"), 1e6, "No training row was followed"),
    ],
)
def test_what_has_no_equation_is_refused(model, time, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.equation(model.fit(TRAIN), time)
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.points_table(model, TRAIN, time=time)
