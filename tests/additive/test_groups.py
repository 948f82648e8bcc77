"""An additive model of rows that come in groups, for new groups."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import shrinkwood as sw
from shrinkwood.additive.grouped import Grouping
from shrinkwood.additive.inputs import TermInput
from shrinkwood.additive.terms import terms_of

FORMULA = "y ~ between + nothing + within"


def panel(n_groups, size, seed, family="gaussian"):
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(n_groups), size)
    between, nothing, level = rng.normal(size=(3, n_groups))[:, group]
    within = rng.normal(size=len(group))
    truth = between + np.tanh(2 * within)
    y = {
        "gaussian": truth + level + rng.normal(size=len(group)),
        "logit": rng.random(len(group)) < expit(truth + 2 * level),
        "poisson": rng.poisson(np.exp((truth + level) / 2)),
    }[family]
    columns = {"between": between, "nothing": nothing, "within": within}
    return pd.DataFrame(columns | {"group": group, "truth": truth, "y": y})


def fitted(data, family="gaussian", groups="group"):
    model = sw.GAM(FORMULA, family=family)
    return model.protocol.fit_final(model.protocol.read_training(data, groups=groups))


@pytest.mark.parametrize("family", ["gaussian", "logit", "poisson"])
def test_the_levels_of_groups_are_not_taken_for_bends(family):
    edf = [fitted(panel(40, 25, seed, family), family).terms_["edf"] for seed in range(7)]
    between, nothing, within = np.median([of_fit.iloc[:3] for of_fit in edf], axis=0)
    assert between < 2.5 and nothing < 1.5 and within > 2.5


def test_new_groups_are_predicted_about_as_well_as_by_the_true_model():
    new, ours, oracle = panel(500, 2, 99), [], []
    for data in (panel(40, 25, seed) for seed in range(8)):
        true_form = sw.OLS("y ~ between + step").fit(data.assign(step=np.tanh(2 * data["within"])))
        predicted = true_form.predict(new.assign(step=np.tanh(2 * new["within"])))
        oracle.append(np.mean((predicted - new["y"]) ** 2))
        ours.append(np.mean((fitted(data).predict(new) - new["y"]) ** 2))
    assert np.mean(ours) < 1.1 * np.mean(oracle)


def test_bands_and_intervals_hold_their_level():
    new, bands, intervals = panel(300, 1, 99), [], []
    for seed in range(30):
        model = fitted(panel(40, 10, seed))
        shape, bounds = model.shape("between"), model.predict_interval(new, level=0.9)
        truth = shape.index - shape["share"] @ shape.index
        bands.append(shape["share"] @ ((shape["low"] <= truth) & (truth <= shape["high"])))
        intervals.append(new["y"].between(bounds["low"], bounds["high"]).mean())
    assert np.mean(bands) > 0.93 and 0.88 < np.mean(intervals) < 0.94


def test_design_effects_are_those_of_a_balanced_design():
    group, period = np.divmod(np.arange(16_000), 8)
    rng, weights = np.random.default_rng(0), np.ones(len(group))
    errors = rng.normal(size=2000)[group] + rng.normal(size=len(group))  # correlated by a half
    inputs = [
        TermInput("numbers", group % 2.0),
        TermInput("codes", group % 5, n_levels=5),
        TermInput("codes", period, n_levels=8),
    ]
    effects = Grouping(group, weights, 1.0).design_effects(
        terms_of(inputs, weights, 1), np.zeros(3), errors - errors.mean()
    )
    assert_allclose(effects, [1 + 7 / 2, 1 + 7 / 2, 1], rtol=0.05)


def test_groups_of_one_row_change_nothing():
    data = panel(200, 1, 0)
    assert_allclose(fitted(data).predict(data), fitted(data, groups=None).predict(data))
