import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict

import shrinkwood as sw
from shrinkwood.design.intake import training_sample
from shrinkwood.resampling.cross_fit import cross_fit, cross_fit_each, fit_fold, in_row_order
from shrinkwood.resampling.folds import make_folds


@pytest.fixture(scope="module")
def table():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["y", "a", "b"])


def test_held_out_predictions_are_those_of_scikit_learn(table):
    sample = training_sample("y ~ a + b", table, task="regression")
    folds = make_folds(4, sample, 0)
    fits = cross_fit(partial(fit_fold, sw.OLS()), sample, folds, 2)
    ours = in_row_order([fit.predict(fit.test) for fit in fits], folds, sample.n)
    theirs = cross_val_predict(LinearRegression(), table[["a", "b"]], table["y"], cv=folds)
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("n_folds", [1, 3])
def test_results_come_by_task_then_by_fold(table, n_folds):
    samples = [training_sample(f"y ~ {x}", table, task="regression") for x in "ab"]
    tasks = [(lambda split: (*split.test.design.names, split.number), s) for s in samples]
    results = cross_fit_each(tasks, make_folds(3, samples[0], 0)[:n_folds], 2)
    assert results == [[(x, k) for k in range(n_folds)] for x in "ab"]


def test_a_row_gets_the_mean_of_its_answers_or_none():
    folds = [(None, np.array([2, 0])), (None, np.array([2]))]
    answers = [np.array([[1.0, 2], [3, 4]]), np.array([[5.0, 6]])]
    assert_allclose(in_row_order(answers, folds, 3), [[3, 4], [np.nan, np.nan], [3, 4]])


def test_tasks_in_turn_share_a_thread_and_keep_their_places():
    sample = training_sample(None, np.eye(12), np.arange(12.0), task="regression")
    tasks = [
        (lambda split, k=k: (k, split.number, threading.get_ident()), sample) for k in range(3)
    ]
    results = np.array(cross_fit_each(tasks, make_folds(4, sample, 0), 2, in_turn=[0, 2]))
    assert results[..., :2].tolist() == [[[k, fold] for fold in range(4)] for k in range(3)]
    assert len(np.unique(results[[0, 2], :, 2])) == 1
