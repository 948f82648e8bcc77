"""`marginal_effects` against marginaleffects, which takes finite differences twice over."""

import shrinkwood as sw
from tests.reference.support import agree_on, as_in_r, data_of, each_case, fitted


@each_case("marginal_effects")
def test_average_effects(case):
    settings, expected = case["settings"], case["effects"]
    estimator = sw.GLM if "family" in settings else sw.OLS
    model = fitted(estimator, case, se=settings.get("se", "classical"))
    table = model.marginal_effects(data_of(case))
    table.index = as_in_r(table.index)
    assert sorted(table.index) == sorted(expected["index"])
    agree_on(table.loc[expected["index"]], expected, 1e-5)
