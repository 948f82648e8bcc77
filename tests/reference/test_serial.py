"""Errors under serial correlation against sandwich."""

import shrinkwood as sw
from tests.reference.support import agree_on, each_case, fitted


@each_case("serial")
def test_errors(case):
    table = fitted(sw.GLM if "family" in case["settings"] else sw.OLS, case).coef_table()
    agree_on(table.loc[["x", "d"]] if "panel" in case["settings"] else table, case["table"], 1e-7)
