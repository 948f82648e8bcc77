"""The multinomial `GLM` against nnet, whose optimiser stops at about five digits."""

import shrinkwood as sw
from tests.reference.support import agree, agree_on, data_of, each_case, fitted


@each_case("multinomial")
def test_coefficients_fit_and_probabilities(case):
    model = fitted(sw.GLM, case, family="multinomial", se="classical")
    table = model.coef_table()
    assert model.classes_.tolist() == case["classes"]
    agree_on(table.set_axis(table.index.map(":".join)), case["coefficients"], 1e-5)
    agree_on(model.fit_stats(), case["stats"])
    agree(model.predict_proba(data_of(case).loc[case["rows"]]), case["probabilities"], 1e-5)
