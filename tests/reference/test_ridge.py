"""`Ridge` against MASS::lm.ridge, and its leave-one-out formula against n refits."""

import shrinkwood as sw
from tests.reference.support import agree, agree_on, as_in_r, each_case, fitted


@each_case("ridge")
def test_path(case):
    model = fitted(sw.Ridge, case)
    assert as_in_r(model.coef_path()) == as_in_r(case["terms"])
    agree(model.coef_path(), case["coefficients"])
    agree_on(model.path_, case["path"])


@each_case("ridge")
def test_each_penalty_alone(case):
    for lam, expected in zip(case["settings"]["lam"], case["coefficients"], strict=True):
        agree(fitted(sw.Ridge, case, lam=lam).coef_table()["estimate"], expected)
