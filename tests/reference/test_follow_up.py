"""Competing risks, start-stop times, `tt` and matched sets against R's survival."""

import shrinkwood as sw
from tests.reference.support import agree, agree_on, data_of, each_case, fitted

RTOL = 1e-6  # where Newton's method stops


@each_case("follow_up", having="survival")
def test_cox(case):
    model, data = fitted(sw.Cox, case), data_of(case)
    new = data.loc[case["rows"]]
    agree_on(model.coef_table(), case["coefficients"], RTOL)
    agree_on(model.fit_stats(), case.get("stats", {}), RTOL)
    agree(model.predict_survival(new, case["times"]), case["survival"], RTOL)
    if "risk" in case:
        agree(model.predict_risk(new, case["times"]), case["risk"], RTOL)
    if "residuals" in case:
        agree(model.influence(data).loc[case["rows"], "residual"], case["residuals"], RTOL)


@each_case("follow_up", having="tests")
def test_proportional_hazards(case):
    agree_on(fitted(sw.Cox, case).proportional_hazards(data_of(case)), case["tests"], RTOL)


@each_case("follow_up", having="curves")
def test_curves(case):
    curves = sw.kaplan_meier(case["formula"], data_of(case), **case["settings"])
    agree_on(curves, case["curves"])
    if "means" in case:
        agree_on(curves.restricted_mean(15)[: curves["group"].nunique()], case["means"])


@each_case("follow_up", having="is_matched")
def test_conditional_logit(case):
    model = fitted(sw.GLM, case)
    agree_on(model.coef_table(), case["coefficients"], RTOL)
    agree_on(model.fit_stats(), case["stats"], RTOL)
