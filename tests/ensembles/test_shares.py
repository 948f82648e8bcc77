"""An ensemble learns its shares, and its intervals, from rows that its members did not see."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import shrinkwood as sw
from shrinkwood.design.intake import training_sample
from shrinkwood.ensembles.shares import learn_shares


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.uniform(-2, 2, n), rng.normal(size=n), rng.choice(list("abc"), n)
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": np.sin(2 * x) + z + rng.normal(size=n) / 2})


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_the_shares_of_two_members_are_those_of_least_squares(unit):
    rng = np.random.default_rng(0)
    y, weights = rng.normal(size=5000), rng.uniform(0.5, 2, 5000)
    errors = rng.normal(size=(2, 5000)) * [[1], [2]]
    sample = training_sample(None, y[:, None], unit * y, task="regression", sample_weight=weights)
    gap = errors[1] - errors[0]
    first = (weights * gap) @ errors[1] / ((weights * gap) @ gap)
    wild = 1e9 * errors[0] ** 2
    shares = learn_shares(unit * (y + np.vstack([errors, wild])), sample, np.arange(5000))
    assert_allclose(shares, [first, 1 - first, 0], atol=2e-3)


def test_the_shares_of_classifiers_minimise_the_log_loss():
    rng = np.random.default_rng(0)
    guesses = rng.uniform(0.02, 0.98, (2, 8000))
    y = rng.random(8000) < [0.7, 0.3] @ guesses
    observed = np.where(y, guesses, 1 - guesses)
    best = minimize_scalar(lambda w: -np.log([w, 1 - w] @ observed).sum(), bounds=(0, 1)).x
    sample = training_sample(None, guesses.T, y, task="classification")
    shares = learn_shares(np.stack([1 - guesses, guesses], axis=2), sample, np.arange(8000))
    assert_allclose(shares, [best, 1 - best], atol=3e-3)


def test_the_shares_of_counts_minimise_the_deviance_though_a_member_predicts_zeros():
    rng = np.random.default_rng(0)
    means = rng.gamma(2, size=(2, 8000))
    means[0] = np.floor(means[0])
    y = rng.poisson([0.9, 0.1] @ means)

    def deviance(share):
        mean = [share, 1 - share] @ means
        return np.sum(mean - y * np.log(mean))

    best = minimize_scalar(deviance, bounds=(0, 1)).x
    sample = training_sample(None, means.T, y, task="count")
    assert_allclose(learn_shares(means, sample, np.arange(8000)), [best, 1 - best], atol=3e-3)


def test_a_member_that_memorises_its_rows_gets_little():
    members = [sw.KNNRegressor("y ~ g + z", k=1), sw.OLS("y ~ bs(x, df=6) + z")]
    assert sw.Ensemble(members).fit(table(300)).shares_[0] < 0.1


@pytest.mark.parametrize("role", ["groups", "cluster"])
def test_nor_does_one_that_memorises_its_groups(role):
    data = table(60).rename_axis("person").reset_index().loc[np.arange(300) % 60]
    members = [sw.KNNRegressor("y ~ z", k=1), sw.OLS("y ~ bs(x, df=6) + z")]
    assert sw.Ensemble(members).fit(data).shares_[0] > 0.8
    if role == "cluster":
        members[1].set_params(cluster="person")
    groups = "person" if role == "groups" else None
    assert sw.Ensemble(members, groups=groups).fit(data).shares_[0] < 0.25


def test_the_default_answers_every_row_with_an_interval_that_holds(tmp_path):
    train, new = table(600), table(2000, 1)
    train.loc[::9, "x"] = new.loc[::9, "x"] = np.nan
    new.loc[0, "g"] = "never seen"
    model = sw.Ensemble("y ~ s(x) + z + g").fit(train)
    assert (model.n_rows_, len(model.shares_)) == (600, 5)
    sw.save(model, tmp_path / "model.swm")
    with pytest.warns(UserWarning, match="never seen"):
        bounds, again = (
            version.predict_interval(new, level=0.9)
            for version in (model, sw.load(tmp_path / "model.swm"))
        )
    assert bounds.notna().all(axis=None)
    assert bounds.equals(again)
    assert 0.87 < new["y"].between(bounds["low"], bounds["high"]).mean() < 0.93


def test_leading_boosting_divides_its_share_among_three_seeds(tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 6))
    y = (X > 0).sum(axis=1) + 3.0 * (X[:, :3] > 0).all(axis=1)
    model = sw.Ensemble().fit(X, y)
    kinds = [type(member) for member in model.estimators_[3:]]
    assert kinds == [sw.BoostingRegressor] * 3 + [sw.KernelRidge]
    assert_allclose(model.shares_[3:6], (1 - model.shares_[[0, 1, 2, 6]].sum()) / 3)
    by_member = np.array([member.predict(X) for member in model.estimators_])
    assert len(np.unique(by_member, axis=0)) == 7
    sw.save(model, tmp_path / "model.swm")
    assert_allclose(sw.load(tmp_path / "model.swm").predict(X), model.shares_ @ by_member)


def test_default_members_that_cannot_fit_are_left_out():
    model = sw.Ensemble("y ~ x + offset(z)").fit(table(100))
    assert [type(member) for member in model.estimators_] == [
        sw.Ridge,
        sw.GAM,
        sw.BoostingRegressor,
    ]


def test_given_shares_hold_nothing_out_and_say_so():
    model = sw.Ensemble("y ~ x", estimators=["ols"], shares="equal").fit(table(30))
    with pytest.raises(sw.ShrinkwoodError, match="shares=None"):
        model.predict_interval(table(3))


@pytest.mark.parametrize(
    "model",
    [
        sw.BoostingRegressor("y ~ x + offset(z)"),
        sw.BoostingRegressor("I(exp(y)) ~ x + offset(z)", loss="poisson"),
        sw.BaggingRegressor("y ~ x + z", n_estimators=20),
    ],
)
def test_the_intervals_of_boosting_and_bagging_hold(model):
    new = table(4000, 1)
    bounds = model.fit(table(1500)).predict_interval(new, level=0.9)
    y = np.exp(new["y"]) if "exp" in model.formula else new["y"]
    assert 0.87 < y.between(bounds["low"], bounds["high"]).mean() < 0.93
