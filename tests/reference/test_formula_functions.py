"""The functions of formulas against R's `lm`, and lags against fixest."""

import pandas as pd

import shrinkwood as sw
from tests.reference.support import agree, data_of, each_case


def dated(case):
    return data_of(case).assign(day=lambda table: pd.to_datetime(table["day"]))


@each_case("formula_functions", having="estimate")
def test_functions(case):
    data = dated(case)
    model = sw.OLS(case["formula"]).fit(data)
    agree(model.coef_table()["estimate"], case["estimate"])
    assert model.n_rows_ == case["n"]
    if "cut(" in case["formula"]:
        for ours, theirs in zip(model.design_.names, case["terms"][1:], strict=True):
            assert theirs.replace(" ", "").endswith(ours.partition("[T.")[2][:-1])
    if case["beyond"]:
        agree(model.predict(data.head(4).assign(x=[-5, -0.5, 0.5, 6])), case["beyond"])


@each_case("formula_functions", having="lag_estimate")
def test_lags(case):
    model = sw.OLS(case["formula"], **case["settings"]).fit(dated(case))
    agree(model.coef_table()["estimate"], case["lag_estimate"])
    assert model.n_rows_ == case["n"]
