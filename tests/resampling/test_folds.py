import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

import shrinkwood as sw
from shrinkwood.design.intake import training_sample
from shrinkwood.design.roles import Roles
from shrinkwood.families.losses import auc
from shrinkwood.numerics.seeds import fold_numbers, shuffled_positions
from shrinkwood.resampling.folds import as_partition, make_folds


def sample_of(y, task, **options):
    return training_sample(None, np.zeros((len(y), 1)), y, task=task, **options)


@given(st.integers(1, 3000), st.integers(0, 99))
def test_a_shuffle_is_a_permutation_that_any_part_can_compute(n, seed):
    whole = shuffled_positions(np.arange(n), n, seed)
    assert_array_equal(np.sort(whole), np.arange(n))
    part = np.arange(n // 3, n // 2)
    assert_array_equal(shuffled_positions(part, n, seed), whole[part])


def test_neighbouring_rows_share_a_fold_as_often_as_chance():
    folds = np.array([fold_numbers(np.arange(100), 100, 10, seed) for seed in range(300)])
    for lag in (1, 10, 16):
        assert np.mean(folds[:, lag:] == folds[:, :-lag]) == pytest.approx(9 / 99, abs=0.006)


def test_classes_are_spread_evenly_however_they_are_spelt():
    y = np.random.default_rng(0).choice(3, 200, p=[0.7, 0.25, 0.05])
    fold = as_partition(make_folds(5, sample_of(y, "classification"), 0), 200)
    counts = np.array([np.bincount(y[fold == k]) for k in range(5)])
    assert np.ptp(counts, axis=0).max() <= 1
    respelt = sample_of(np.array(["z", "a", "m"])[y], "classification")
    assert_array_equal(as_partition(make_folds(5, respelt, 0), 200), fold)


def test_a_group_stays_in_one_fold():
    groups = np.random.default_rng(0).integers(23, size=200)
    sample = sample_of(np.arange(200) % 2, "classification", roles=Roles(groups=groups))
    for train, test in make_folds(5, sample, 0):
        assert not set(groups[train]) & set(groups[test])


def test_listed_folds_follow_rows_into_a_resample():
    sample = sample_of(np.arange(6.0), "regression", sample_weight=[1, 0, 2, 1, 0, 3])
    ((train, test),) = make_folds([([0, 1, 2], [3, 4, 5])], sample, 0)
    assert (sample.y[train].tolist(), sample.y[test].tolist()) == ([0, 2], [3, 5])


@pytest.mark.parametrize("cv", [1, "five", 2.5, [([0, 1], [1, 2])], [([0], [9])], []])
def test_bad_folds_are_refused(cv):
    with pytest.raises(sw.ShrinkwoodError, match="cv"):
        make_folds(cv, sample_of(np.arange(6.0), "regression"), 0)


def test_auc_agrees_with_scikit_learn_under_ties_and_weights():
    rng = np.random.default_rng(0)
    y, score, weights = rng.integers(2, size=99), rng.integers(9, size=99), rng.random(99)
    assert auc(y, score, weights) == pytest.approx(roc_auc_score(y, score, sample_weight=weights))
