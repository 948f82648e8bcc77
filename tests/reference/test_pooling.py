"""Rubin's rules against mice's `pool` and `D1`, on the same filled tables."""

import numpy as np

import shrinkwood as sw
from shrinkwood.imputation.pooled import Pooled
from tests.reference.support import agree_on, data_of, each_case


@each_case("pooling")
def test_pooling_is_that_of_mice(case):
    data = data_of(case)
    data.loc[::3, "skill"] = np.nan
    tables = [data.copy() for _ in range(5)]
    for name, fills in case["fills"].items():
        for table, values in zip(tables, fills, strict=True):
            table.loc[data[name].isna(), name] = values
    family = case["settings"].get("family")
    estimator = {None: sw.OLS, "logit": sw.GLM, "cox": sw.Cox}[family]
    settings = case["settings"] if family == "logit" else {}
    models = [estimator(case["formula"], se="classical", **settings).fit(t) for t in tables]
    pooled = Pooled(models, tables, data)
    rtol = 1e-6 if family == "cox" else 1e-8  # coxph stops at nine digits of its likelihood
    agree_on(pooled.coef_table(0.9), case["coefficients"], rtol)
    agree_on(pooled.missing_information(), case["information"], rtol)
    agree_on(pooled.test("skill", "commute"), case["joint"], rtol)
