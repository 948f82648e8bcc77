"""An ensemble's members predict as they would alone, though they share their rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, noise = rng.standard_normal((3, 80))
    note = rng.choice(["cat dog", "bird dog", "fish"], 80)
    return pd.DataFrame({"x": x, "z": z, "note": note, "y": x + z + 3 * (note == "fish") + noise})


def assert_is_mean_of_members(members, data):
    alone = np.mean([member.fit(data).predict(data) for member in members], axis=0)
    assert_allclose(sw.Ensemble(estimators=members, shares="equal").fit(data).predict(data), alone)


@pytest.mark.parametrize("model", [sw.Lasso, sw.TreeRegressor])
def test_folds_do_not_bring_in_the_text_of_another_member(model, data):
    assert_is_mean_of_members([sw.Ridge("y ~ x + text(note)", lam=0.1), model("y ~ z")], data)


def test_members_that_impute_lose_no_row(data):
    members = [sw.OLS(formula, missing="impute") for formula in ("y ~ x", "y ~ x + z")]
    assert_is_mean_of_members(members, data.assign(x=data["x"].mask(data["z"] > 1)))
