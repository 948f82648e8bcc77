import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from shrinkwood.learners.machines import fit_sigmoids
from shrinkwood.numerics.platt import platt_scaling

rng = np.random.default_rng(0)
SCORES, WEIGHTS = rng.normal(size=300), rng.uniform(0.5, 2, 300)
TARGETS = (rng.random(300) < expit(3 * SCORES - 1)).astype(float)


def test_it_is_a_weighted_logistic_regression():
    peer = LogisticRegression(C=1e12, tol=1e-12).fit(SCORES[:, None], TARGETS, WEIGHTS)
    expected = [peer.coef_[0, 0], peer.intercept_[0]]
    assert_allclose(platt_scaling(SCORES, TARGETS, WEIGHTS), expected, rtol=1e-6)


def test_bounded_probabilities_solve_the_score_equations():
    slope, intercept = platt_scaling(SCORES, TARGETS, WEIGHTS, (-4, 4))
    residuals = WEIGHTS * (TARGETS - expit((slope * SCORES + intercept).clip(-4, 4)))
    assert_allclose([residuals.sum(), residuals @ SCORES], 0, atol=1e-6)


def test_a_constant_score_gives_the_overall_share():
    slope, intercept = platt_scaling(np.full(300, 2.0), TARGETS, WEIGHTS)
    assert expit(2 * slope + intercept) == pytest.approx(np.average(TARGETS, weights=WEIGHTS))


def test_a_pair_of_classes_with_no_held_out_row_gets_even_odds():
    sigmoids = fit_sigmoids(np.tile(SCORES, (6, 1)), TARGETS.astype(int), WEIGHTS, 4)
    assert sigmoids[-1].tolist() == [0, 0]
