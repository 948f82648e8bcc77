"""`OLS` against lm, car and sandwich."""

import shrinkwood as sw
from tests.reference.support import (
    agree_on,
    agree_on_sandwich_errors,
    as_in_r,
    data_of,
    each_case,
    fitted,
)


def classical(case):
    return fitted(sw.OLS, case, se="classical", cluster=None)


@each_case("lm")
def test_coefficients_and_fit(case):
    model, expected = classical(case), case["coefficients"]
    agree_on(model.coef_table(level=0.9), expected)
    agree_on(model.fit_stats(), case["stats"])
    estimates = zip(expected["index"], expected["estimate"], strict=True)
    assert as_in_r(model.aliased_) == as_in_r(term for term, value in estimates if value is None)


@each_case("lm")
def test_robust_and_clustered_errors(case):
    agree_on_sandwich_errors(sw.OLS, case)


@each_case("lm")
def test_intervals_and_influence(case):
    model, data, rows = classical(case), data_of(case), case["influence"]["index"]
    for kind, expected in case["intervals"].items():
        agree_on(model.predict_interval(data.loc[rows], kind=kind, level=0.8), expected)
    agree_on(model.influence(data).loc[rows], case["influence"])


@each_case("lm", having="inflation")
def test_variance_inflation(case):
    agree_on(classical(case).collinearity(), case["inflation"])
