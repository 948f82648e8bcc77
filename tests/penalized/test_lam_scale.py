"""The textbooks' RSS + lam · penalty."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw

PROSTATE = sw.datasets.load("prostate")
X = PROSTATE.drop(columns="lpsa").to_numpy(float)
Z, Y = (X - X.mean(axis=0)) / X.std(axis=0), PROSTATE["lpsa"].to_numpy()


@pytest.mark.parametrize(
    ("model", "r"), [(sw.Ridge(), 0), (sw.Lasso(), 1), (sw.ElasticNet(l1_ratio=0.3), 0.3)]
)
def test_the_fit_is_stationary_for_the_textbook_objective(model, r):
    model.set_params(lam=10, lam_scale="rss").fit(Z, Y)
    b, pull = model.coef_, 2 * Z.T @ (Y - model.predict(Z))
    used = b != 0
    assert_allclose(pull[used], 10 * (r * np.sign(b) + 2 * (1 - r) * b)[used], atol=1e-6)
    assert (np.abs(pull[~used]) <= 10 * r).all()
    assert model.lam_ == 10


def test_ridge_has_the_lecture_s_degrees_of_freedom_and_shows_both_scales():
    model = sw.Ridge("lpsa ~ .", lam=10, lam_scale="rss").fit(PROSTATE)
    squares = np.linalg.svd(Z, compute_uv=False) ** 2
    assert_allclose(model.path_.loc[10, "df"], np.sum(squares / (squares + 10)))
    assert round(model.shrinkage()["factor"].sum(), 2) == 6.68
    assert f"{10 / 97:.4g} beside RSS/2n" in str(model.summary())


@pytest.mark.parametrize(("kind", "unit"), [(sw.Ridge, 97), (sw.Lasso, 194)])
def test_a_chosen_penalty_changes_only_its_unit(kind, unit):
    mean, rss = (kind(lam_scale=scale).fit(X, Y) for scale in ("mean", "rss"))
    assert_allclose(rss.coef_, mean.coef_)
    assert_allclose(rss.path_.index, unit * mean.path_.index)
    assert_allclose([rss.lam_, rss.lam_1se_], [unit * mean.lam_, unit * mean.lam_1se_])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [sw.Ridge, sw.Lasso, sw.ElasticNet])
def test_a_textbook_s_grid_on_the_wrong_scale_is_pointed_out(kind):
    with pytest.warns(UserWarning, match="largest useful penalty.*lam_scale='rss'"):
        model = kind(lam=range(101)).fit(X, Y)
    assert "largest useful" in str(model.summary())
    right = kind(lam=range(101), lam_scale="rss").fit(X, Y)
    assert right.path_.index.tolist() == list(range(100, -1, -1))
    kind(lam=np.logspace(-3, 3, 30)).fit(X, Y)
