"""The intervals of a chosen subset allow for the search."""

import numpy as np
import pytest

import shrinkwood as sw


@pytest.mark.parametrize("settings", [{"criterion": "aic"}, {"criterion": "cv", "cv": 5}, {}])
def test_intervals_hold_their_level_after_a_search_among_noise(settings):
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        X = rng.normal(size=(560, 20))
        y = X[:, 0] + rng.normal(size=560)
        model = sw.BestSubset(search="forward", n_jobs=1, **settings).fit(X[:60], y[:60])
        covered.append(sw.evaluate(model, X[60:], y[60:], level=0.9)["coverage"].item())
    assert 0.88 < np.mean(covered) < 0.98
