"""Means, ratios and functions of coefficients against marginaleffects, whose derivatives are
finite differences."""

import numpy as np

import shrinkwood as sw
from tests.reference.support import agree, agree_on, data_of, each_case, fitted


def model_of(case):
    settings = case["settings"]
    return fitted(
        sw.GLM if "family" in settings else sw.OLS, case, se=settings.get("se", "classical")
    )


@each_case("contrasts", having="asked")
def test_averages_and_their_differences(case):
    asked = dict(case["asked"])
    table = getattr(model_of(case), f"marginal_{asked.pop('method')}")(data_of(case), **asked)
    is_ratio = asked.get("contrast") == "ratio"
    scale = np.log if is_ratio else np.asarray
    agree(scale(table["estimate"]), case["rows"]["estimate"], 1e-7)
    agree(table["std_error"], case["rows"]["std.error"], 1e-6)
    agree(np.sqrt(np.diag(table.vcov())), case["rows"]["std.error"], 1e-6)
    agree(scale(table["conf_low"]) + scale(table["conf_high"]), 2 * scale(table["estimate"]))
    for expected in case.get("second_less_first", ()):
        gap = table.test("b2 = b1")
        agree([scale(gap["estimate"]), gap["std_error"]], [*expected.values()], 1e-6)


@each_case("contrasts", having="functions")
def test_functions_of_coefficients(case):
    model = model_of(case)
    for text, expected in case["functions"].items():
        agree_on(model.test(text), expected, 1e-6)
