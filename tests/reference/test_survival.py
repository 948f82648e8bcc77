"""`Cox` and `kaplan_meier` against R's survival. Newton's method stops at seven digits or so."""

import shrinkwood as sw
from tests.reference.support import agree, agree_on, data_of, each_case, fitted

RTOL = 1e-6


@each_case("survival", having="coefficients")
def test_cox(case):
    model, data = fitted(sw.Cox, case), data_of(case)
    agree_on(model.coef_table(), case["coefficients"], RTOL)
    agree_on(model.fit_stats(), case["stats"], RTOL)
    agree(model.predict_survival(data.loc[case["rows"]], case["times"]), case["survival"], RTOL)
    agree_on(model.influence(data).loc[case["rows"]], case["residuals"], RTOL)


@each_case("survival", having="tests")
def test_proportional_hazards(case):
    model = fitted(sw.Cox, case)
    for transform, expected in case["tests"].items():
        agree_on(model.proportional_hazards(data_of(case), transform=transform), expected, RTOL)


@each_case("survival", having="schoenfeld")
def test_scaled_schoenfeld_residuals(case):
    points = fitted(sw.Cox, case).schoenfeld(data_of(case)).points
    agree((points**2).sum(), case["schoenfeld"], RTOL)


@each_case("survival", having="sequential")
def test_terms_in_sequence(case):
    table = sw.anova(sw.Cox(case["formula"], **case["settings"]), data=data_of(case))
    agree(table["chi2"], case["sequential"], RTOL)


@each_case("survival", having="curves")
def test_kaplan_meier(case):
    curves = sw.kaplan_meier(case["formula"], data_of(case), **case["settings"])
    agree_on(curves, case["curves"])
    agree_on(curves.medians(), case["medians"])
    if "log_rank" in case:
        agree_on(curves.log_rank(), case["log_rank"])
