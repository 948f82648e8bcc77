"""Balance and sensitivity, against their definitions and DoubleML's stored answers."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri
from sklearn.linear_model import LinearRegression, LogisticRegression

import shrinkwood as sw


def confounded(n=1000):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(n, 3)), columns=["a", "b", "u"])
    data["g"] = random.choice(list("pqr"), n)
    index = 0.6 * data["a"] + 0.2 * data["b"] + 0.4 * data["u"]
    data["d"] = (random.random(n) < expit(index)).astype(int)
    data["dose"] = index + random.normal(size=n)
    rest = data["a"] + 0.3 * data["b"] + 0.7 * data["u"] + random.normal(size=n)
    return data.assign(y=data["d"] + rest, y_dose=data["dose"] + rest)


def linear(formula, treatment, data, **settings):
    rows = np.arange(len(data))
    folds = [(rows[rows % 4 != k], rows[rows % 4 == k]) for k in range(4)]
    chance = LogisticRegression(C=1e9, tol=1e-12) if treatment == "d" else LinearRegression()
    learner = {"outcome": LinearRegression(), "treatment": chance}
    return sw.DML(formula, treatment=treatment, learner=learner, cv=folds, **settings).fit(data)


# DoubleML 0.11.4's sensitivity_analysis(cf_y=0.04, cf_d=0.03) on the same folds and learners:
# its bounds, their one-sided 95% limits, then rv.
DOUBLE_ML = {
    ("d", "all"): [1.290087, 1.467879, 1.159512, 1.598087, 0.416703],
    ("d", "treated"): [1.244085, 1.42513, 1.109758, 1.55901, 0.401256],
    ("dose", "overlap"): [1.245171, 1.323701, 1.191249, 1.377544, 0.66547],
}


@pytest.mark.parametrize(("treatment", "target"), DOUBLE_ML)
def test_the_bounds_are_those_of_double_ml(treatment, target):
    outcome = "y" if treatment == "d" else "y_dose"
    model = linear(f"{outcome} ~ a + b", treatment, confounded())
    table = model.sensitivity(target=target, level=0.9, strength=(0.04, 0.03))
    low, high, conf_low, conf_high, robustness = DOUBLE_ML[treatment, target]
    ours = table.loc["given"]
    assert [ours["low"], ours["high"]] == pytest.approx([low, high], abs=1e-6)
    assert table["outcome_share"].iloc[0] == pytest.approx(robustness, abs=1e-5)
    # Its influence function has the opposite sign to the estimate's, which swaps the two errors.
    effect = model.average_effect(0.9, target=target)
    critical = (effect["conf_high"] - effect["estimate"]) / effect["std_error"]
    margins = np.array([ours["low"] - ours["conf_low"], ours["conf_high"] - ours["high"]])
    theirs = np.array([conf_high - high, low - conf_low]) / ndtri(0.95)
    assert margins / critical == pytest.approx(theirs, abs=2e-6)
    share = table.loc["erases significance", "outcome_share"]
    at_limit = model.sensitivity(target=target, level=0.9, strength=(share, share))
    assert at_limit.loc["given", "conf_low"] == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(("outcome", "treatment"), [("y", "d"), ("y_dose", "dose")])
def test_a_benchmark_bounds_the_bias_of_leaving_that_predictor_out(outcome, treatment):
    data = confounded(20_000)
    long, short = (linear(f"{outcome} ~ {x}", treatment, data) for x in ("a + b + u", "a + b"))
    table = long.sensitivity()
    assert list(table.index[2:]) == ["like a", "like u", "like b"]
    assert table.loc["like u", "outcome_share"] == pytest.approx(
        short.protocol.contrast().errors.var() / long.protocol.contrast().errors.var() - 1, rel=0.03
    )
    contrasts = [model.protocol.contrast() for model in (long, short)]
    precisions = [
        np.mean(1 / (c.propensity * (1 - c.propensity)))
        if c.labels
        else 1 / c.treatment_residuals.var()
        for c in contrasts
    ]
    refitted = precisions[0] / precisions[1] - 1
    assert table.loc["like u", "treatment_share"] == pytest.approx(refitted, rel=0.05)
    gains = table.loc["like u", ["outcome_share", "treatment_share"]]
    bound = short.sensitivity(strength=tuple(gains / (1 + gains))).loc["given", "bias"]
    bias = short.average_effect()["estimate"] - long.average_effect()["estimate"]
    assert bound > 0.97 * bias
    if treatment == "dose":  # all is linear, so the bound is reached
        assert bound == pytest.approx(bias, rel=0.03)


@pytest.mark.parametrize("target", ["all", "treated", "overlap"])
def test_balance_follows_its_definition(target):
    data = confounded().assign(w=np.arange(1000) % 3 + 1.0)
    model = sw.DML("y ~ a + b + g", treatment="d", learner="ols", weights="w").fit(data)
    table, e, d = model.balance(target=target), model.propensity_, data["d"] == 1
    assert list(table.index) == ["a", "b", "g = p", "g = q", "g = r"]
    tilt = {"all": 1, "treated": e, "overlap": e * (1 - e)}[target] / np.where(d, e, 1 - e)
    for name, x in {"a": data["a"], "g = q": 1.0 * (data["g"] == "q")}.items():
        variances = [np.cov(x[arm], aweights=data["w"][arm], ddof=0) for arm in (d, ~d)]
        for column, w in {"before": data["w"], "after": data["w"] * tilt}.items():
            gap = np.average(x[d], weights=w[d]) - np.average(x[~d], weights=w[~d])
            assert table.loc[name, column] == pytest.approx(gap / np.sqrt(np.mean(variances)))
    assert table.loc["a", "before"] > 0.4 > 0.1 > abs(table.loc["a", "after"])


def test_a_dose_has_correlations_and_an_instrument_no_bounds():
    data = confounded()
    table = linear("y_dose ~ a + b", "dose", data).balance()
    assert table.loc["a", "before"] == pytest.approx(data["a"].corr(data["dose"]))
    assert abs(table.loc["a", "after"]) < 0.02
    model = sw.DML("y_dose ~ a", treatment="dose", instrument="b", learner="ols").fit(data)
    with pytest.raises(sw.ShrinkwoodError, match="instrument"):
        model.sensitivity()


def test_a_forest_with_missing_values_keeps_its_checks_in_its_file(tmp_path):
    data = confounded().assign(b=lambda rows: rows["b"].where(rows["u"] < 1))
    model = sw.CausalForest("y ~ a + b + g", treatment="d", n_trees=100).fit(data)
    assert np.isfinite(model.balance()).all(axis=None)
    sw.save(model, tmp_path / "model.swm")
    loaded = sw.load(tmp_path / "model.swm")
    pd.testing.assert_frame_equal(loaded.balance(), model.balance(data))
    pd.testing.assert_frame_equal(loaded.sensitivity(), model.sensitivity(data))
    assert np.isfinite(loaded.sensitivity()).all(axis=None)
