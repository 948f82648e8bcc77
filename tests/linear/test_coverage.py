"""Seeded simulations: 95% intervals hold the truth about 95% of the time."""

import numpy as np
import pytest
from scipy.special import expit, ndtr

import shrinkwood as sw

REPEATS = 400
NOMINAL = pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / REPEATS))


def coverage(model, simulate, truth):
    rng, hits = np.random.default_rng(0), 0
    for _ in range(REPEATS):
        low, high = model.fit(*simulate(rng)).coef_table().to_numpy()[1, -2:]
        hits += low <= truth <= high
    return hits / REPEATS


def test_classical_intervals_on_few_rows():
    rng, hits = np.random.default_rng(0), np.zeros(2)
    for _ in range(REPEATS):
        X = rng.normal(size=(9, 2))
        y = X.sum(axis=1) + rng.normal(size=9)
        model = sw.OLS().fit(X[1:], y[1:])
        for k, (kind, truth) in enumerate({"prediction": y[0], "confidence": X[0].sum()}.items()):
            bounds = model.predict_interval(X[:1], kind=kind)
            hits[k] += bounds.low[0] <= truth <= bounds.high[0]
    assert list(hits / REPEATS) == [NOMINAL, NOMINAL]


def test_unequal_variances_need_robust_errors():
    def simulate(rng):
        x = rng.normal(size=150)
        return x[:, None], x + x * rng.normal(size=150)

    assert coverage(sw.OLS(se="hc3"), simulate, 1) == NOMINAL
    assert coverage(sw.OLS(), simulate, 1) < 0.85


def test_shared_shocks_need_clustered_errors():
    firm = np.arange(400) // 8

    def simulate(rng):
        x, shock = rng.normal(size=(2, 50))[:, firm]
        return x[:, None], x + shock + rng.normal(size=400)

    assert coverage(sw.OLS(cluster=firm), simulate, 1) == NOMINAL
    assert coverage(sw.OLS(), simulate, 1) < 0.85


@pytest.mark.parametrize("family", ["logit", "probit", "poisson"])
def test_wald_intervals(family):
    def simulate(rng):
        x = rng.normal(size=200)
        if family == "poisson":
            return x[:, None], rng.poisson(np.exp(x / 2))
        return x[:, None], rng.binomial(1, (expit if family == "logit" else ndtr)(x / 2))

    assert coverage(sw.GLM(family=family), simulate, 0.5) == NOMINAL
