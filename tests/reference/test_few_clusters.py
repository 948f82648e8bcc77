"""CR2 tests and intervals, with their degrees of freedom, against clubSandwich."""

import shrinkwood as sw
from tests.reference.support import agree, agree_on, each_case, fitted


@each_case("few_clusters")
def test_corrected_tests_are_club_sandwichs(case):
    model = fitted(sw.GLM if "family" in case["settings"] else sw.OLS, case)
    terms = case["each"]["index"]
    agree_on(model.coef_table().loc[terms], case["each"])
    agree(model.test(terms)["p_value"], case["joint"], 1e-6)
