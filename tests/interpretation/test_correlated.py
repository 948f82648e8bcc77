"""Importance, with correlated predictors shuffled together."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import shrinkwood as sw


def table():
    rng = np.random.default_rng(0)
    a, noise, c, d = rng.normal(size=(4, 4000))
    data = pd.DataFrame({"a": a, "b": -a + 0.3 * noise, "c": c, "d": 0.5 * c + d})
    return data.assign(y=data.a - data.b + c, g=rng.choice(["u", "v"], 4000))


def test_a_group_scores_twice_the_variance_of_its_joint_term():
    data = table()
    ranking = sw.importance(sw.OLS("y ~ ."), data, together=True)
    assert ranking.attrs["groups"] == {"a + b": ["a", "b"]}
    assert ranking.attrs["n_variables"] == len(ranking) == 4
    assert ranking.importance["a + b"] == pytest.approx(2 * (data.a - data.b).var(), rel=0.06)
    assert ranking.importance["c"] == pytest.approx(2, rel=0.06)
    X = data[["a", "b", "c", "d"]]
    looser = sw.importance(LinearRegression(), X, data.y, together=0.3)
    assert list(looser.index) == ["a + b", "c + d"]


def test_groups_can_be_named_and_must_be_sound():
    data, model = table()[:200], sw.OLS("y ~ .")
    ranking = sw.importance(model, data, together={"size": ["a", "g"]})
    assert set(ranking.index) == {"size", "b", "c", "d"}
    for together, message in [
        (["a", "b"], "lists of columns"),
        ([["a", "z"]], "no column 'z'"),
        ([["a", "b"], ["b", "c"]], "twice"),
        ({"c": ["a", "b"]}, "name of another"),
        (2, "together"),
    ]:
        with pytest.raises(sw.ShrinkwoodError, match=message):
            sw.importance(model, data, together=together)
