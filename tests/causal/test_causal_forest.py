"""The causal forest, on simulations whose effects are known."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

import shrinkwood as sw
from shrinkwood.causal import honest
from shrinkwood.resampling.draws import Bags
from shrinkwood.trees.cart.growing import Growth, Target
from shrinkwood.trees.coding import code_columns


def confounded(seed, n=800, slope=0.0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    data["w"] = (rng.uniform(size=n) < expit(data["a"])).astype(int)
    data["effect"] = 1 + slope * data["b"]
    return data.assign(
        y=2 * data["a"] + data["c"] ** 2 + data["effect"] * data["w"] + rng.normal(size=n)
    )


def fit(data, **settings):
    return sw.CausalForest("y ~ a + b + c", **{"treatment": "w", "n_trees": 100} | settings).fit(
        data
    )


def test_the_average_effect_covers_the_truth_despite_confounding():
    results = []
    for seed in range(80):
        data = confounded(seed)
        model = fit(data, n_trees=60)
        naive = data.groupby("w")["y"].mean().diff()[1]
        results.append(
            {**model.average_effect(), **model.heterogeneity_test()[["p_value"]], "naive": naive}
        )
    table = pd.DataFrame(results)
    assert table["naive"].min() > 2
    assert ((table["conf_low"] < 1) & (table["conf_high"] > 1)).mean() >= 0.89
    assert table["std_error"].mean() == pytest.approx(table["estimate"].std(), rel=0.25)
    assert (table["p_value"] < 0.05).mean() <= 0.11


def test_effects_that_vary_are_found_and_covered():
    data, new = confounded(0, 3000, 0.7), confounded(1, 1000, 0.7)
    model = fit(data, n_trees=400)
    assert np.corrcoef(model.effects_, data["effect"])[0, 1] > 0.9
    table = model.predict_interval(new)
    assert 0.85 < new["effect"].between(table["low"], table["high"]).mean() < 0.995
    assert model.heterogeneity_test()["p_value"] < 1e-6
    assert model.heterogeneity_test()["estimate"] == pytest.approx(1, abs=0.25)
    assert model.average_effect().equals(model.average_effect())


def test_leaves_are_honest_and_effects_solve_the_weighted_regression():
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(300, 2)), rng.normal(size=300), rng.normal(size=300)
    coded, bags = code_columns(X, [0, 0]), Bags(0, 2, 300)

    def grown(y):
        return honest.grow_honest_forest(coded, Target.of(y, treatment=w), Growth(2, 2.0), bags, 1)

    # Raising one outcome shows whether that row chose a tree's splits or filled one of its leaves.
    trees, in_bag = grown(y)
    bag = np.flatnonzero(np.unpackbits(in_bag[0], count=300, bitorder="little"))
    assert len(bag) == 150
    leaves, fills = trees.leaves(X), np.zeros((300, 2), bool)
    for row in bag:
        other = grown(y + 1e-9 * (np.arange(300) == row))[0]
        fills[row] = other.value[leaves[row], 1] != trees.value[leaves[row], 1]
        moved = [
            not np.array_equal(t.importance("loss")[k], trees.importance("loss")[k])
            for t in [other]
            for k in (0, 1)
        ]
        assert (fills[row] != moved).all()
    assert fills.sum(axis=0).tolist() == [75, 75]

    effects = honest.effects(trees, X, None, 1)[0]
    for row in range(20):
        neighbours = (leaves == leaves[row]) & fills
        weights = np.sum(neighbours / neighbours.sum(axis=0), axis=1)
        if np.count_nonzero(weights) > 2:
            assert effects[row] == pytest.approx(np.polyfit(w, y, 1, w=np.sqrt(weights))[0])


def test_clusters_widen_the_error_as_in_a_regression():
    rng = np.random.default_rng(0)
    data = confounded(0, 1500).assign(village=np.arange(1500) // 25)
    data["w"] = rng.integers(2, size=60)[data["village"]]
    data["y"] = data["w"] + rng.normal(size=60)[data["village"]] + rng.normal(size=1500)
    ols = sm.OLS(data["y"], sm.add_constant(data["w"])).fit(
        cov_type="cluster", cov_kwds={"groups": data["village"]}
    )
    effect = fit(data, cluster="village").average_effect()
    assert effect["std_error"] == pytest.approx(ols.bse["w"], rel=0.1)
    assert effect["std_error"] > 3 * fit(data).average_effect()["std_error"]


def test_the_scale_of_weights_and_the_spelling_of_arms_change_nothing():
    data = confounded(0).assign(u=lambda d: np.where(d["b"] > 0, 3.0, 1.0))
    other = data.assign(u=data["u"] * 64, w=data["w"].map({0: "control", 1: "treated"}))
    assert_allclose(
        fit(data, weights="u").average_effect(), fit(other, weights="u").average_effect()
    )
    assert "w = treated against control" in str(fit(other).summary())


def test_a_dose_has_an_effect_per_unit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    dose = X[:, 0] + rng.normal(size=2000)
    y = 0.5 * dose + 2 * X[:, 0] + rng.normal(size=2000)
    effect = sw.CausalForest(n_trees=100).fit(X, y, treatment=dose).average_effect()
    assert effect["estimate"] == pytest.approx(0.5, abs=3 * effect["std_error"])
    assert effect["std_error"] == pytest.approx(1 / np.sqrt(2000), rel=0.2)


@pytest.mark.parametrize(
    ("treatment", "message"),
    [
        (lambda d: d["b"] > 0.5, r"do not overlap.* where b ≤ 0\.\d+, none has w = True"),
        (lambda d: d["w"] * (d["c"] < 1.3), r"do not overlap.* c > 1\.\d+, none has w = 1"),
        (lambda d: d["a"] + d["b"] + d["c"] > 0, "do not overlap"),
        (lambda d: d["a"] + 0.01 * d["w"], "do not overlap: the predictors explain"),
        (lambda d: 1, "do not overlap: 'w' is 1 in every row"),
        (lambda d: d.index < 3, r"too few rows \(3\)"),
    ],
)
def test_no_overlap_is_refused_by_name(treatment, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        fit(confounded(0).assign(w=treatment)).average_effect()


def test_a_rare_but_random_treatment_is_accepted():
    data = confounded(0, 3000).assign(w=lambda d: (d.index % 50 == 0) * 1)
    effect = fit(data.assign(y=data["c"] + data["w"] + data["y"].to_numpy()[::-1])).average_effect()
    assert effect["conf_low"] < 1 < effect["conf_high"]


def test_a_treatment_is_required():
    with pytest.raises(sw.ShrinkwoodError, match="needs a treatment"):
        fit(confounded(0), treatment=None)


def villages(seed, n=2000, n_villages=250, share=0.5):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    data = data.assign(k=rng.integers(n_villages, size=n), w=1 * (rng.random(n) < share))
    return data.assign(c="v" + data["k"].astype(str), y=data["a"] + data["w"] + rng.normal(size=n))


@pytest.mark.parametrize("shape", [(2000, 250, 0.5), (1000, 100, 0.1), (400, 200, 0.5)])
def test_a_randomised_trial_is_accepted_whatever_its_factors(shape):
    for seed in range(3):
        effect = fit(villages(seed, *shape), n_trees=50).average_effect()
        assert effect["estimate"] == pytest.approx(1, abs=3.5 * effect["std_error"])


@pytest.mark.parametrize(
    ("eligible", "message"),
    [(lambda d: d["k"] >= 25, "c is one of"), (lambda d: d["a"] < 1.6, r"a > 1\.\d+, none has")],
)
def test_a_real_void_among_many_levels_is_still_refused(eligible, message):
    with pytest.raises(sw.ShrinkwoodError, match=f"do not overlap.*{message}"):
        fit(villages(0).assign(w=lambda d: d["w"] * eligible(d))).average_effect()


def test_levels_whose_rates_merely_differ_are_accepted():
    data, rng = villages(0), np.random.default_rng(1)
    treated = rng.random(2000) < rng.uniform(0.15, 0.85, 250)[data["k"]]
    effect = fit(data.assign(w=treated, y=data["y"] - data["w"] + treated)).average_effect()
    assert effect["estimate"] == pytest.approx(1, abs=3 * effect["std_error"])


def test_arms_and_classes_follow_their_baselines_and_are_named():
    data = confounded(0, 400).assign(y=lambda d: 1 * (d["y"] > 1))
    plain = fit(data).average_effect()
    arm = pd.Categorical.from_codes(data["w"], ["placebo", "drug"])
    named = data.assign(w=arm, y=pd.Categorical.from_codes(data["y"], ["well", "ill"]))
    model = fit(named)
    assert_allclose(model.average_effect(), plain)
    assert model.positive_class_ == "ill"
    assert model.average_effect().name == "Effect on P(y = ill) of w = drug against placebo"
    assert "P(y = ill) of w = drug against placebo" in str(model.summary())

    text = named.astype({"w": str, "y": str})
    model = sw.CausalForest("C(y, ref='well') ~ . - effect", treatment="C(w, ref='placebo')")
    assert_allclose(model.set_params(n_trees=100).fit(text).average_effect(), plain)
    assert_allclose(fit(data.assign(y=8 * data["y"])).average_effect(), 8 * plain)


@pytest.mark.parametrize(
    ("column", "values", "treatment"),
    [("w", list("ABC"), "w"), ("w", [1, 2, 3], "C(w, ref=1)"), ("y", list("ABC"), "w")],
)
def test_three_arms_or_classes_are_refused_as_such(column, values, treatment):
    with pytest.raises(sw.ShrinkwoodError, match=r"two (arms|classes), but .* has 3"):
        fit(confounded(0, 300).assign(**{column: values * 100}), treatment=treatment)


def test_a_new_level_gets_the_mean_effect_of_the_known_ones():
    data = villages(0, 600, 2).assign(y=lambda d: d["y"] + 3 * d["w"] * d["k"])
    model, new = fit(data), pd.DataFrame({"a": 0.0, "b": 0.0, "c": ["v0", "v1", "v9"]})
    with pytest.warns(UserWarning, match="v9"):
        table, effects = model.predict_interval(new), model.predict(new)
    share = data["k"].mean()
    assert effects[2] == pytest.approx(effects[:2] @ [1 - share, share])
    assert_allclose(table["fit"], effects)
    assert table["outside_domain"].tolist() == [False, False, True]
