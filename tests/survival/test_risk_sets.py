"""The arithmetic of risk sets, against statsmodels and against counting pairs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.hazard_regression import PHReg

from shrinkwood.numerics.censored import concordance, product_limit
from shrinkwood.numerics.risk_sets import RiskSets

RNG, N = np.random.default_rng(0), 120
X, SLOPES = RNG.normal(size=(N, 3)), np.array([0.3, -0.2, 0.1])
TIME, EVENT = RNG.integers(15, size=N).astype(float), RNG.random(N) < 0.6
STRATUM, WEIGHTS = 2 * RNG.integers(3, size=N), RNG.uniform(0.5, 2, N)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_the_likelihood_and_its_derivatives_are_a_peers(ties):
    peer = PHReg(TIME, X, EVENT, strata=STRATUM, ties=ties)
    risks = RiskSets.of(TIME, EVENT, STRATUM).at(X @ SLOPES, efron=ties == "efron")
    assert_allclose(risks.loglik, peer.loglike(SLOPES))
    assert_allclose(risks.score @ X, peer.score(SLOPES))
    assert_allclose(risks.information(X), -peer.hessian(SLOPES))


def test_the_curvature_is_the_diagonal_of_the_information():
    risks = RiskSets.of(TIME, EVENT, STRATUM).at(X @ SLOPES, WEIGHTS)
    assert_allclose(WEIGHTS * risks.curvature, np.diag(risks.information(np.eye(N))), atol=1e-12)


def test_a_weight_of_zero_leaves_the_row_out():
    kept = (TIME < 12) & (X[:, 0] < 1)
    masked = RiskSets.of(TIME, EVENT).at(X @ SLOPES, WEIGHTS * kept)
    alone = RiskSets.of(TIME[kept], EVENT[kept]).at(X[kept] @ SLOPES, WEIGHTS[kept])
    assert_allclose(masked.loglik, alone.loglik)
    assert_allclose(masked.information(X), alone.information(X[kept]))


def test_scores_of_any_size_neither_overflow_nor_vanish():
    sets = RiskSets.of(np.arange(3.0), np.ones(3, bool))
    assert_allclose(sets.at(np.array([9000.0, -9000.0, -9000.0])).loglik, np.log(0.5))


def test_the_concordance_counts_pairs():
    risk = X[:, 0].round(1)
    outlasts = (TIME[:, None] < TIME) | ((TIME[:, None] == TIME) & ~EVENT)
    pairs = outlasts * (STRATUM[:, None] == STRATUM) * np.outer(EVENT * WEIGHTS, WEIGHTS)
    expected = np.average(np.sign(risk[:, None] - risk) + 1, weights=pairs) / 2
    assert_allclose(concordance(TIME, EVENT, risk, WEIGHTS, STRATUM).value, expected)


def test_survival_times_follow_up_is_the_share_left():
    curve, times = product_limit(TIME, EVENT), np.arange(15.0)
    left = (times < TIME[:, None]).mean(axis=0)
    assert_allclose(curve.at(times) * curve.of_censoring().at(times), left, atol=1e-12)


@pytest.mark.parametrize("efron", [True, False])
def test_the_information_does_not_cancel_far_from_the_origin(efron):
    rng = np.random.default_rng(0)
    time, event, stratum = rng.integers(1, 12, 80), rng.random(80) < 0.6, rng.integers(2, size=80)
    columns, weights = rng.normal(size=(80, 3)), rng.uniform(0.5, 2, 80)
    risks = RiskSets.of(time * 1.0, event, stratum).at(columns[:, 0], weights, efron=efron)
    assert_allclose(risks.information(columns + 1e7), risks.information(columns), rtol=1e-6)
