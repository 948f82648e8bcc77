"""Ill-conditioned polynomials against exact arithmetic: `OLS` loses at most two digits on lm."""

import re
from fractions import Fraction

import numpy as np

import shrinkwood as sw
from tests.reference.support import data_of, each_case, relative_error


def inverse(matrix):
    """Gauss and Jordan's elimination; a positive definite matrix needs no pivoting."""
    size = len(matrix)
    rows = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    for k in range(size):
        rows[k] /= rows[k, k]
        others = np.arange(size) != k
        rows[others] -= np.outer(rows[others, k], rows[k])
    return rows[:, size:]


def exact_fit(x, y, degree):
    powers = np.array([[Fraction(value) ** k for k in range(degree + 1)] for value in x])
    y = np.array([Fraction(value) for value in y])
    unscaled = inverse(powers.T @ powers)
    estimate = unscaled @ (powers.T @ y)
    rss = sum((y - powers @ estimate) ** 2)
    variance = rss / (len(y) - degree - 1)
    return {
        "estimate": estimate,
        "std_error": np.sqrt((variance * unscaled.diagonal()).astype(float)),
        "sigma": float(variance) ** 0.5,
        "r2": 1 - rss / sum((y - sum(y) / len(y)) ** 2),
    }


@each_case("polynomials")
def test_correct_digits(case):
    data = data_of(case)
    y, x = re.match(r"(\w+) ~ poly\((\w+),", case["formula"]).groups()
    model = sw.OLS(case["formula"], se="classical").fit(data)
    found = {**model.coef_table(), **model.fit_stats()}
    for name, truth in exact_fit(data[x], data[y], case["settings"]["degree"]).items():
        allowed = 100 * max(relative_error(case[name], truth), 1e-12)
        assert relative_error(found[name], truth) <= allowed, name


def test_exact_powers_of_eighths_are_not_aliased():
    x = 3 + np.arange(41) / 8
    assert sw.OLS("y ~ poly(x, 9, raw=TRUE)").fit({"x": x, "y": np.sin(x)}).aliased_ == []
