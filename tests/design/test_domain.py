"""The training domain catches rows off the cloud and seldom flags fresh ones."""

from copy import deepcopy
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import shrinkwood as sw
from shrinkwood.design.training_rows.domain import learn_domain


def test_nearly_all_of_a_grid_around_a_thin_cloud_is_outside():
    axes = [np.linspace(-edge, edge, 11) for edge in (2, 6, 4)]
    grid = pd.DataFrame(product(*axes), columns=["x1", "x2", "x3"])
    fresh = sw.datasets.collinear(n=2000, random_state=999)
    models = [sw.OLS("y ~ .").fit(sw.datasets.collinear(random_state=seed)) for seed in range(60)]
    assert min(model.outside_domain(grid).mean() for model in models) > 0.98
    assert np.mean([model.outside_domain(fresh).mean() for model in models]) < 0.05


@pytest.mark.parametrize("law", ["standard_normal", "lognormal"])
@pytest.mark.parametrize(("n", "p"), [(40, 8), (50, 40), (50, 400), (300, 200), (2000, 30)])
def test_fresh_rows_are_seldom_flagged(law, n, p):
    draw = getattr(np.random.default_rng(0), law)
    rates = [learn_domain(draw(size=(n, p))).outside(draw(size=(100, p))).mean() for _ in range(40)]
    assert np.mean(rates) <= 0.055


def test_a_wide_table_still_has_a_cloud():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 3)) @ rng.normal(size=(3, 500)) + 0.05 * rng.normal(size=(90, 500))
    assert learn_domain(X).outside(rng.permuted(X, axis=0)).all()
    assert not learn_domain(X).outside(X).any()


def test_a_small_table_keeps_its_domain_when_the_rows_change_and_a_copy_holds_none():
    X = np.random.default_rng(0).normal(size=(60, 3))
    expected, new = learn_domain(X), 2 * X
    model = sw.PCA().fit(X)
    X += 100
    assert (model.outside_domain(new) == expected.outside(new)).all()
    assert vars(deepcopy(model).domain_).keys() == vars(expected).keys()


def test_sparse_and_incomplete_rows():
    X = sparse.random_array((400, 900), density=0.02, format="csr", rng=0)
    assert learn_domain(X[:200]).outside(X[200:]).mean() < 0.05
    assert learn_domain(X).outside(100 * X).mean() > 0.95
    cloud = np.random.default_rng(0).normal(size=(200, 2))
    assert learn_domain(cloud).outside(np.array([[np.nan, 0], [np.nan, 50]])).tolist() == [0, 1]
