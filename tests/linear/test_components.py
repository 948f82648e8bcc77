"""`PCR` and `PLS` where R's answers do not reach."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shrinkwood as sw

DATA = sw.datasets.load("prostate")
KINDS = pytest.mark.parametrize("kind", [sw.PCR, sw.PLS])


@KINDS
def test_more_columns_than_rows(kind):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 90)) * rng.uniform(1, 9, 90), rng.normal(size=40)
    peer = make_pipeline(StandardScaler(), PCA(4, svd_solver="full"), LinearRegression())
    peer = peer if kind is sw.PCR else PLSRegression(4)
    expected = peer.fit(X[:30], y[:30]).predict(X[30:]).ravel()
    assert_allclose(kind(n_components=4).fit(X[:30], y[:30]).predict(X[30:]), expected)


@KINDS
def test_all_the_components_are_least_squares(kind):
    data = DATA.assign(w=1 + DATA.index % 3)
    expected = sw.OLS("lpsa ~ .", weights="w").fit(data).coef_
    assert_allclose(kind("lpsa ~ .", n_components=8, weights="w").fit(data).coef_, expected)


@KINDS
def test_more_components_than_the_rank(kind):
    with pytest.raises(sw.ShrinkwoodError, match="rank of the centred columns, which is at most 2"):
        kind("lpsa ~ age + lcp + I(age + lcp)", n_components=3).fit(DATA)


@pytest.mark.parametrize("model", [sw.PLS(n_components=1), sw.Lasso(lam=0.1)])
def test_a_model_without_errors_is_a_column_of_a_table(model):
    model.set_params(formula="lpsa ~ lcavol + age").fit(DATA)
    text = str(sw.regression_table([sw.OLS("lpsa ~ lcavol").fit(DATA), model]))
    (line,) = (line for line in text.splitlines() if line.startswith("lcavol"))
    assert line.split()[-1] == f"{model.coef_[0]:.3f}"
    assert ["N", "97", "97"] in [line.split() for line in text.splitlines()]
