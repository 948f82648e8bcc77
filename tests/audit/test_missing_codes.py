"""Codes for missing values are found, and honest columns of awkward shapes are left alone."""

import numpy as np
import pandas as pd
import pytest

import shrinkwood as sw
from shrinkwood.audit.missing_codes import find_codes
from shrinkwood.audit.outliers import find_outliers

N = 300
CLEAN = {
    "normal": lambda rng: rng.normal(size=N),
    "age": lambda rng: rng.integers(18, 86, N),
    "likert": lambda rng: rng.integers(1, 6, N),
    "binary": lambda rng: rng.integers(2, size=N),
    "nine points": lambda rng: rng.integers(1, 10, N),
    "no middle": lambda rng: rng.choice([-2, -1, 1, 2], N),
    "signs": lambda rng: rng.choice([-1, 0, 1], N),
    "counts": lambda rng: rng.negative_binomial(1, 0.4, N),
    "differences": lambda rng: np.maximum(rng.poisson(9, N) - 5, -1),
    "income": lambda rng: rng.lognormal(10, 1, N).round(),
    "very skewed": lambda rng: rng.lognormal(0, 3, N),
    "pareto": lambda rng: rng.pareto(0.8, N),
    "zero-inflated": lambda rng: rng.normal(1000, 5, N) * (rng.random(N) < 0.6),
    "top-coded": lambda rng: np.minimum(rng.lognormal(3.5, 0.8, N).round(), 99),
    "top-coded amounts": lambda rng: np.minimum(rng.lognormal(5, 1.2, N), 999),
}


@pytest.mark.parametrize("shape", CLEAN)
def test_clean_columns_are_left_alone(shape):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"x{k}": CLEAN[shape](rng) for k in range(200)})
    assert len(find_codes(table)) + len(find_outliers(table)) <= 2


@pytest.mark.parametrize(
    ("shape", "codes"),
    [
        ("normal", [-9]),
        ("normal", [-999, 999]),
        ("normal", [99.9]),
        ("normal", [500]),
        ("age", [99]),
        ("age", [-1]),
        ("age", [-200]),
        ("age", [997, 998, 999]),
        ("likert", [9]),
        ("likert", [8, 9]),
        ("likert", [-9, -8, -1]),
        ("likert", [77, 88, 99]),
        ("binary", [9]),
        ("counts", [-99]),
        ("income", [-1]),
        ("income", [-9]),
        ("income", [9999999]),
    ],
)
def test_codes_are_found(shape, codes):
    x = CLEAN[shape](np.random.default_rng(0)).astype(float)
    x[:18] = np.resize(codes, 18)
    assert find_codes(pd.DataFrame({"x": x})) == [("x", codes, 18)]


def test_both_reports_name_the_code_in_predictors_and_response():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0, 45, (200, 3)).round(1), columns=list("xyz"))
    table.loc[:9, ["x", "y"]] = -200
    table["answer"] = rng.choice([1, 2, 9], 200)
    compared = sw.compare("y ~ x + z + C(answer)", table, models=["ols"]).findings.iloc[0]
    explored = sw.report("~ x + y + z", table).result["findings"][0]
    for finding in (compared, explored):
        assert (finding["kind"], sorted(finding["terms"])) == ("missing_code", ["x", "y"])
        assert "200 in “x” (10 rows)" in finding["message"]
