"""Errors of a subgroup's scores come from its rows, or its groups, and hold their level."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import shrinkwood as sw
from shrinkwood.design.intake import training_sample
from shrinkwood.design.roles import Roles
from shrinkwood.evaluation.metrics.measures import measure_all
from shrinkwood.evaluation.metrics.scorer import Scorer


def world(task, n, group_size=1):
    """A sample, and the true model's predictions."""
    rng, group = np.random.default_rng(0), np.arange(n) // group_size
    x = rng.normal(size=n)
    if task == "classification":
        chance = special.expit(1.5 * x)
        y, predicted = rng.random(n) < chance, np.column_stack([1 - chance, chance])
    elif task == "count":
        y, predicted = rng.poisson(np.exp(x / 4)), np.exp(x / 4)
    else:
        y, predicted = x + rng.normal(size=n)[group] + rng.normal(size=n) / 2, x
    roles = Roles(groups="group" if group_size > 1 else None)
    table = pd.DataFrame({"x": x, "y": y, "group": group})
    return training_sample("y ~ x", table, task=task, roles=roles), predicted


def measures(sample, predicted, rows):
    return measure_all(Scorer.of(sample, [rows], None), predicted[rows])


@pytest.mark.parametrize(
    ("task", "size", "group_size"),
    [
        ("classification", 11, 1),
        ("classification", 60, 1),
        ("regression", 11, 1),
        ("count", 60, 1),
        ("regression", 100, 5),
    ],
)
def test_two_errors_cover_the_truth(task, size, group_size):
    sample, predicted = world(task, 400 * size, group_size)
    everyone = np.arange(sample.n)
    subgroups = [measures(sample, predicted, rows) for rows in everyone.reshape(-1, size)]
    for key, truth in measures(sample, predicted, everyone).items():
        value, error = np.array([subgroup[key] for subgroup in subgroups]).T
        assert np.mean(np.abs(value - truth.value) <= 2 * error) >= 0.9, key
        assert np.nanmedian(error) < 1.4 * np.nanstd(value), key


def test_errors_are_the_textbooks_and_a_repeated_row_counts_once():
    sample, predicted = world("classification", 200)
    y, score = sample.y == 1, predicted[:, 1]
    wins = score[y][:, None] > score[~y]
    delong = np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
    once = measures(sample, predicted, np.arange(200))
    assert once["auc"] == pytest.approx((wins.mean(), delong))
    assert once["accuracy"].std_error == pytest.approx(stats.sem((score > 0.5) == y))
    thrice = measures(sample, predicted, np.tile(np.arange(200), 3))
    for key, estimate in once.items():
        assert thrice[key] == pytest.approx(estimate, rel=0.01)


def test_a_few_rows_that_are_all_right_still_have_an_error():
    sample, _predicted = world("classification", 11)
    perfect = measures(sample, 0.1 + 0.8 * np.eye(2)[sample.y], np.arange(11))
    assert min(estimate.std_error for estimate in perfect.values()) > 0.05


def test_scores_and_findings_ignore_the_unit_of_the_weights():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=150), "g": rng.choice(["a", "b"], 150)})
    table["y"], weights = rng.random(150) < special.expit(table["x"]), rng.lognormal(size=150)
    small, large = (
        sw.compare("y ~ x", table.assign(w=unit * weights), weights="w", models=["logit"])
        for unit in (1e-3, 1e5)
    )
    pd.testing.assert_frame_equal(small.table, large.table)
    pd.testing.assert_frame_equal(small.by("g"), large.by("g"))
    pd.testing.assert_frame_equal(small.findings, large.findings)
