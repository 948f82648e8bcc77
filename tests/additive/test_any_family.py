"""Families written here in a few lines: the fit must need nothing but their public members."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, xlogy
from scipy.stats import nbinom

import shrinkwood as sw
from shrinkwood.families import FAMILIES, Family
from shrinkwood.families.links import LOG, LOGIT


class Positive(Family):
    name, task, link = "positive", "regression", LOG
    estimates_dispersion = True

    def variance(self, mean):
        return mean**2

    def unit_deviance(self, y, mean):
        return 2 * (y / mean - 1 - np.log(y / mean))


@dataclass(frozen=True)
class Clumped(Family):
    theta: float = 50.0
    name, task, link = "clumped", "count", LOG

    def variance(self, mean):
        return mean + mean**2 / self.theta

    def unit_deviance(self, y, mean):
        ratio = (y + self.theta) / (mean + self.theta)
        return 2 * (xlogy(y, y / mean) - (y + self.theta) * np.log(ratio))

    def refitted(self, total):
        def loss(theta):
            return -total(lambda y, eta: nbinom.logpmf(y, theta, theta / (theta + np.exp(eta))))

        return Clumped(float(minimize_scalar(loss, bounds=(0.1, 100)).x))


class Shares(Family):
    name, task, link = "shares", "proportion", LOGIT

    def variance(self, mean):
        return mean * (1 - mean)

    def unit_deviance(self, y, mean):
        return 2 * (xlogy(y, y / mean) + xlogy(1 - y, (1 - y) / (1 - mean)))


@pytest.fixture
def data(monkeypatch):
    for family in (Positive, Clumped, Shares):
        monkeypatch.setitem(FAMILIES, family.name, family)
    rng = np.random.default_rng(0)
    x = rng.random(2000)
    eta, trials = 1 + np.sin(6 * x), rng.integers(1, 60, 2000)
    hits = rng.binomial(trials, expit(eta))
    size, count = (
        np.exp(eta) * rng.gamma(4, 0.25, 2000),
        nbinom.rvs(2, 2 / (2 + np.exp(eta)), random_state=rng),
    )
    return pd.DataFrame(
        {"x": x, "eta": eta, "size": size, "count": count, "hits": hits, "misses": trials - hits}
    )


def test_a_dispersion_is_estimated(data):
    model = sw.GAM("size ~ x", family="positive").fit(data)
    assert model.dispersion_ == pytest.approx(0.25, rel=0.1)
    assert np.std(np.log(model.predict(data)) - data["eta"]) < 0.06


def test_a_family_refits_its_own_parameter(data):
    model = sw.GAM("count ~ x", family="clumped").fit(data)
    assert model.family_parameters_["theta"] == pytest.approx(2, rel=0.15)
    assert np.std(np.log(model.predict(data)) - data["eta"]) < 0.1


def test_trials_count_as_rows(data):
    grouped = sw.GAM("cbind(hits, misses) ~ x", family="shares").fit(data)
    rows = pd.concat([data.assign(y=1, n=data["hits"]), data.assign(y=0, n=data["misses"])])
    single = sw.GAM("y ~ x", family="logit").fit(rows, sample_weight=rows["n"].to_numpy())
    np.testing.assert_allclose(grouped.shape("x"), single.shape("x"), atol=0.01)
