"""Treatment rules: the search against a naive twin, and the honesty of the held-out value."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import shrinkwood as sw
from shrinkwood.causal.policy_search import best_rule, decide


def naive_worth(features, n_levels, gains, depth, least):
    best = max(gains.sum(), 0)
    for x, count in zip(features.T, n_levels, strict=True) if depth else ():
        values = np.unique(x[~np.isnan(x)])
        sets = [s for k in range(count + 1) for s in combinations(values, k)]
        for known in [np.isin(x, s) for s in sets] if count else [x <= v for v in values]:
            for yes in {a.tobytes(): a for a in (known, known | np.isnan(x))}.values():
                if min(yes.sum(), (~yes).sum()) >= least:
                    parts = [(features[side], n_levels, gains[side]) for side in (yes, ~yes)]
                    best = max(best, sum(naive_worth(*part, depth - 1, least) for part in parts))
    return best


@pytest.mark.parametrize(("depth", "least"), [(1, 1), (2, 1), (2, 7), (3, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_best_of_all_trees(depth, least, seed):
    random = np.random.default_rng(seed)
    features = random.integers(0, [4 if depth == 3 else 25, 3, 3], (50, 3)).astype(float)
    features[:, 1:][random.random((50, 2)) < 0.15] = np.nan
    gains, n_levels = random.normal(size=50), [0, 0, 3]
    rule = best_rule(features, n_levels, gains, np.ones(50), depth, least)
    expected = naive_worth(features, n_levels, gains, depth, least)
    assert gains @ decide(rule, features) == pytest.approx(expected)


def trial(n, seed, effect):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"a": random.integers(0, 10, n), "g": random.choice(list("uvw"), n)}
        | {"z": random.normal(size=n), "d": random.integers(0, 2, n)}
    )
    return data.assign(y=data["z"] + effect(data) * data["d"] + random.normal(size=n))


def crossed(data):
    """No single question helps."""
    return np.where((data["a"] < 5) == (data["g"] == "v"), 3.0, -1.0)


@pytest.fixture(scope="module")
def fitted():
    data = trial(3000, 0, crossed)
    return sw.CausalForest("y ~ a + g + z", treatment="d", n_trees=200).fit(data), data


def test_the_rule_is_the_true_one_and_so_is_its_value(fitted):
    model, data = fitted
    policy, new = model.policy(data, cost=1), trial(500, 1, crossed)
    assert policy.predict(new).dtype == bool
    assert (policy.predict(new) == (crossed(new) > 1)).all()
    rules = policy.rules()
    chosen = {frozenset(rule.split(" and ")) for rule in rules["rule"][rules["treat"]]}
    assert chosen == {frozenset({"a ≤ 4.5", "g = v"}), frozenset({"a > 4.5", "g in {u, w}"})}
    assert rules["n"].sum() == len(data)
    for _name, gain in policy.comparison.iterrows():  # half the rows gain 2, and half lose 2
        assert abs(gain["estimate"] - 1) < 3 * gain["std_error"]
    curve = policy.curve()
    assert curve.loc[0.0, "estimate"] == 0
    assert curve.loc[0.5, "conf_low"] > 0.5
    everybody = policy.value["estimate"] - policy.comparison.loc["everybody", "estimate"]
    assert curve.loc[1.0, "estimate"] == pytest.approx(everybody)


def test_cost_goal_and_columns_shape_the_rule(fitted):
    model, data = fitted
    assert model.policy(data, cost=50).rules()[["rule", "treat"]].to_numpy().tolist() == [
        ["all rows", False]
    ]
    assert (model.policy(data, goal="lower", cost=-1).predict(data) == (crossed(data) < 1)).all()
    assert not model.policy(data, columns=["a", "z"]).rules()["rule"].str.contains("g").any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"depth": 4}, "at most"), ({"cost": np.nan}, "one number"), ({"columns": ["y"]}, "only")],
)
def test_bad_settings_are_refused(fitted, settings, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        fitted[0].policy(fitted[1], **settings)


def test_a_dose_and_other_rows_are_refused(fitted):
    model, data = fitted
    with pytest.raises(sw.ShrinkwoodError, match="another order"):
        model.policy(data[::-1])
    with pytest.raises(sw.ShrinkwoodError, match="two arms"):
        sw.DML("y ~ a", treatment="z", learner="ols").fit(data).policy(data)


def test_a_rule_of_pure_noise_is_worth_nothing_on_held_out_rows():
    statistics = []
    for seed in range(80):
        data = trial(300, seed, lambda rows: 0)
        model = sw.DML("y ~ a + z", treatment="d", learner="ols", cv=3, repeats=1).fit(data)
        value = model.policy(data).value
        statistics.append(value["estimate"] / value["std_error"])
    assert abs(np.mean(statistics)) < 3 / np.sqrt(80)
    assert np.mean(np.abs(statistics) < 1.96) >= 0.89


def test_a_fit_to_arrays_takes_its_predictors_again():
    data = trial(600, 0, lambda rows: np.where(rows["a"] < 5, 4, -4))
    X = data[["a", "z"]].to_numpy()
    model = sw.DML(learner="ols", repeats=1).fit(X, data["y"], treatment=data["d"])
    policy = model.policy(X, depth=1)
    assert (policy.predict(X) == (data["a"] < 5)).all()
    assert policy.curve().loc[0.5, "conf_low"] > 1
    with pytest.raises(sw.ShrinkwoodError, match="predictors of that fit"):
        model.policy(X[:100])
