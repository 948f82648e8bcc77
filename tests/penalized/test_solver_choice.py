"""Each line of the table that chooses a solver, on both sides of its limits."""

import numpy as np
import pytest

from shrinkwood.families import FAMILIES
from shrinkwood.penalized.solvers.choice import Shape, choose_solver
from shrinkwood.penalized.solvers.path import Penalty


@pytest.mark.parametrize(
    ("problem", "n", "p", "facts", "expected"),
    [
        ("gaussian ridge", 100, 99, {"n_grams": 1}, "GRAM"),
        ("gaussian ridge", 100, 100, {"n_grams": 1}, "SPECTRUM"),
        ("gaussian lasso", 10, 150, {"n_grams": 20}, "GRAM"),
        ("gaussian lasso", 10, 151, {"n_grams": 20}, "SCREENED"),
        ("gaussian lasso", 2000, 1000, {"n_grams": 1}, "GRAM"),
        ("gaussian lasso", 2000, 1000, {"n_grams": 20}, "SCREENED"),
        ("gaussian lasso", 100, 5, {}, "SCREENED"),
        ("sparse gaussian ridge", 5000, 600, {}, "SPECTRUM"),
        ("sparse gaussian ridge", 5000, 601, {"n_grams": 1}, "SCREENED"),
        ("sparse gaussian ridge", 5000, 601, {"is_decomposed": True}, "SPECTRUM"),
        ("sparse poisson lasso", 5000, 149, {"n_grams": 1}, "NEWTON"),
        ("sparse poisson lasso", 5000, 150, {}, "SCREENED"),
        ("poisson lasso", 2250, 1499, {}, "NEWTON"),
        ("poisson lasso", 2249, 1499, {}, "SCREENED"),
        ("poisson lasso", 9000, 1500, {}, "SCREENED"),
        ("poisson ridge", 200, 301, {}, "ROTATED"),
        ("poisson ridge", 200, 300, {}, "SCREENED"),
        ("poisson ridge", 200, 301, {"is_lopsided": True}, "SCREENED"),
    ],
)
def test_the_solver_is_that_of_the_table(problem, n, p, facts, expected):
    *sparse, family, kind = problem.split()
    penalty = Penalty(np.full(p, 1.0 * (kind == "lasso")), np.full(p, 1.0 * (kind == "ridge")))
    shape = Shape(n, p, 3 * n if sparse else n * p, bool(sparse))
    assert choose_solver(FAMILIES[family], penalty, shape, **facts).name == expected
