"""`anova` against R's."""

import shrinkwood as sw
from tests.reference.support import agree_on, data_of, each_case


@each_case("anova")
def test_table(case):
    settings, expected = dict(case["settings"]), case["table"]
    formulas = [*settings.pop("smaller", []), case["formula"]]
    estimator = sw.GLM if "family" in settings else sw.OLS
    models = [estimator(formula, se="classical", **settings) for formula in formulas]
    table = sw.anova(*models, data=data_of(case))
    assert (table["n"] == case["n"]).all()
    agree_on(table.loc[expected.get("index", table.index)], expected)
