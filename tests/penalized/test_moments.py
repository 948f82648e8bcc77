"""A gaussian fit needs nothing but summaries of blocks of rows."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import shrinkwood as sw
from shrinkwood.core.folds import fold_numbers
from shrinkwood.penalized.moments import summarise
from shrinkwood.penalized.sources import moments_by_fold
from shrinkwood.penalized.table import Table
from tests.penalized.problems import simulate


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_merged_moments_are_those_of_all_the_rows(form):
    X, y = simulate("gaussian", 90, 4, density=0.5)
    X[:, 1] += 1e6
    weights = np.linspace(0.5, 3, 90)
    blocks = np.split(np.arange(90), [0, 1, 40])
    total = reduce(add, (summarise(form(X), y, weights, rows=rows) for rows in blocks))
    both = np.column_stack([X, y])
    assert (total.n, total.weight) == pytest.approx((90, weights.sum()))
    assert_allclose(total.mean, np.average(both, axis=0, weights=weights))
    covariance = np.cov(both.T, aweights=weights, ddof=0)
    assert_allclose(total.cross / total.weight, covariance, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        sw.Lasso(),
        sw.ElasticNet(rule="1se", keep=[4]),
        sw.Lasso(relax=True, adaptive=True),
        sw.Lasso(radius=1),
        sw.Ridge(),
        sw.Ridge(cv=10),
        sw.Ridge(df=3),
    ],
    ids=repr,
)
def test_partitions_give_the_fit_of_the_whole_table(model):
    X, y = simulate("gaussian", 500, 12)
    whole = clone(model).fit(X, y)
    n_folds = whole._folds_wanted(whole._training_sample(X, y)) or 1
    positions = np.split(np.arange(500), [0, 130, 133])
    tables = [Table("gaussian", X[rows], y[rows]) for rows in positions]
    sent = []
    for table, rows in zip(tables, positions, strict=True):
        fold = fold_numbers(rows, 500, n_folds, 0)
        sent.append(moments_by_fold(table, [np.flatnonzero(fold == k) for k in range(n_folds)], 1))

    spread_out = clone(model)
    spread_out.design_ = whole.design_
    parts = [reduce(add, fold) for fold in zip(*sent, strict=True)]
    spread_out._fit_moments(parts, lambda function: sum(map(function, tables)))
    assert spread_out.lam_ == pytest.approx(whole.lam_, rel=1e-10)
    assert_allclose(spread_out.path_, whole.path_, rtol=1e-10)
    assert_allclose(spread_out.coef_path(), whole.coef_path(), rtol=1e-9, atol=1e-12)
