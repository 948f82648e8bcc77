"""Boosting under monotone constraints."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

import shrinkwood as sw

GRADES = ["poor", "fair", "good", "best"]


def rows(n=1200, seed=0):
    rng = np.random.default_rng(seed)
    x, z, w = rng.uniform(-2, 2, (3, n))
    grade = rng.integers(4, size=n)
    truth = np.tanh(2 * x) * (1.2 + np.sin(w)) - 0.2 * z + 0.05 * grade
    y = truth + rng.normal(size=n)
    data = pd.DataFrame({"x": np.where(rng.random(n) < 0.05, np.nan, x), "z": z, "w": w})
    data["grade"] = pd.Categorical.from_codes(grade, GRADES, ordered=True)
    times = {"t": rng.exponential(np.exp(-truth)), "event": True}
    return data.assign(y=y, truth=truth, count=rng.poisson(np.exp(truth)), **times)


DATA, TERMS = rows(), " ~ x + z + w + grade"
MONOTONE = {"x": 1, "z": -1, "grade": 1}


def steps(predict, name):
    values = GRADES if name == "grade" else np.linspace(-2.5, 2.5, 41)
    return np.diff([predict(DATA.head(60).assign(**{name: value})) for value in values], axis=0)


@pytest.mark.parametrize(
    ("kind", "response", "settings"),
    [
        (sw.BoostingRegressor, "y", {}),
        (sw.BoostingRegressor, "y", {"early_stopping": False, "max_leaves": 40}),
        (sw.BoostingRegressor, "count", {"loss": "poisson"}),
        (sw.BoostingClassifier, "I(y > 0)", {}),
        (sw.BoostingSurvival, "Surv(t, event)", {}),
    ],
)
def test_no_row_moves_the_wrong_way(kind, response, settings):
    model = kind(response + TERMS, monotone=MONOTONE, **settings).fit(DATA)
    is_class = kind is sw.BoostingClassifier
    predict = (lambda new: model.predict_proba(new)[:, 1]) if is_class else model.predict
    for name, direction in MONOTONE.items():
        assert (direction * steps(predict, name)).min() >= -1e-12
    assert steps(predict, "x").max() > 0
    assert steps(predict, "w").min() < 0 < steps(predict, "w").max()


def test_the_direction_is_that_of_the_positive_class():
    data = DATA.assign(state=np.where(DATA.y > 0, "dead", "survived"))
    model = sw.BoostingClassifier("C(state, ref='survived') ~ x + w", monotone={"x": 1}).fit(data)
    column = list(model.classes_).index("dead")
    moves = steps(lambda new: model.predict_proba(new)[:, column], "x")
    assert moves.min() >= -1e-12 < moves.max() - 0.01


def test_a_true_constraint_costs_no_more_than_in_scikit_learn():
    names, new = ["x", "z", "w"], rows(seed=1).dropna()
    ours = sw.BoostingRegressor("y ~ x + z + w", monotone={"x": 1, "z": -1}).fit(DATA)
    peer = HistGradientBoostingRegressor(monotonic_cst=[1, -1, 0], max_leaf_nodes=6, random_state=0)
    theirs = peer.fit(DATA[names], DATA.y).predict(new[names])
    assert np.mean((ours.predict(new) - new.truth) ** 2) <= np.mean((theirs - new.truth) ** 2)


@pytest.mark.parametrize(
    ("formula", "monotone", "message"),
    [
        ("y ~ x + grade", {"grade": 1}, "levels have no order"),
        ("y ~ x", {"xx": 1}, "Did you mean 'x'"),
        ("y ~ x + I(x^2)", {"x": 1}, "move together"),
        ("y ~ x", {"x": 2}, "Choose from 1, -1, 0"),
        ("y ~ x", [1], "is a dictionary"),
        ("grade ~ x", {"x": 1}, "two classes"),
    ],
)
def test_refusals(formula, monotone, message):
    kind = sw.BoostingClassifier if formula.startswith("grade") else sw.BoostingRegressor
    with pytest.raises(sw.ShrinkwoodError, match=message):
        kind(formula, monotone=monotone).fit(DATA.astype({"grade": str}))
