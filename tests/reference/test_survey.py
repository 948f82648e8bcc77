"""Surveys against R's survey package."""

import re

import numpy as np
import pandas as pd

import shrinkwood as sw
from shrinkwood.results.p_values import p_value_text
from tests.reference.support import agree, agree_on, data_of, each_case

SCALES = {"JK1": "jackknife", "JKn": "jackknife", "BRR": "brr", "Fay": "fay"}


def design_of(case, **changes):
    """The table, with any replicate weights, and its survey."""
    data = data_of(case)
    settings = {k: v for k, v in case["settings"].items() if k not in ("family", "type")}
    if "factors" in case:
        villages = data.groupby(["region", "village"], sort=False).ngroup()
        replicates = np.array(case["factors"])[villages] * data[["weight"]].to_numpy()
        data = data.join(pd.DataFrame(replicates).add_prefix("weight"))
        kind = case["settings"]["type"]
        settings |= {"weights": "weight", "replicates": "weight*", "scale": SCALES.get(kind, kind)}
    return data, sw.Survey(**settings | changes)


def fit_of(case, **changes):
    (data, survey), family = design_of(case, **changes), case["settings"]["family"]
    if estimator := {"gaussian": sw.OLS, "cox": sw.Cox}.get(family):
        return estimator(case["formula"], survey=survey).fit(data)
    return sw.GLM(case["formula"], family=family, survey=survey).fit(data)


@each_case("survey", having="table")
def test_coefficients_and_tests(case):
    # R's errors use the working weights of the last step but one.
    model = fit_of(case)
    agree_on(model.coef_table(), case["table"], 1e-6)
    agree_on(model.test("work"), case.get("test", {}), 1e-6)


@each_case("survey", having="table")
def test_replicates_that_were_not_adjusted_show_their_scale(case):
    scale = 1 / 19 if case["settings"].get("type") == "bootstrap" else None
    agree(fit_of(case, scale=scale).coef_table()["std_error"], case["table"]["std_error"], 1e-6)


@each_case("survey", having="income")
def test_the_summary_table(case):
    data, survey = design_of(case)
    table = sw.summary_table(data, ["income", "work"], "sex", survey=survey, tests=True, digits=7)
    lines = [line for line in repr(table).splitlines() if re.search(r"\d \(\d", line)]
    figures = np.array([re.findall(r"\d+\.\d+", line)[:7] for line in lines], float)
    for name, rows, unit in [("income", figures[:1], 1), ("work", figures[1:], 100)]:
        for group, expected in enumerate(case[name]):
            agree(rows[:, 2 * group] / unit, expected["mean"], 1e-6)
            agree(rows[:, 2 * group + 1] / unit, expected["error"], 1e-6)
        agree(rows[:, 6], case[name][0]["effect"], atol=0.005)
    for name, p_value in zip(["income", "work"], case["p_values"], strict=True):
        (line,) = (line for line in repr(table).splitlines() if line.startswith(name))
        assert line.endswith(p_value_text(p_value))


@each_case("survey", having="curves")
def test_curves(case):
    data, survey = design_of(case)
    curves = sw.kaplan_meier(case["formula"], data, survey=survey)
    points, areas = curves.survival_at([3, 8, 14]), curves.restricted_mean(12)
    for column, of_area, name in [
        ("survival", "estimate", "curves"),
        ("std_error", "std_error", "errors"),
    ]:
        by_group = np.column_stack([points[column].to_numpy().reshape(2, 3), areas[of_area][:2]])
        agree(by_group.ravel(), case[name], name=name)
    agree(areas["std_error"].iloc[2], case["gap_error"])
    agree(curves.log_rank()["chi2"], case["chi2"])
    assert "survey's design" in str(curves.summary())
