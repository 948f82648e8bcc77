"""The normal interval of a mean, the sizes of selections, and the elastic net's two penalties."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinkwood as sw

DATA = sw.datasets.load("prostate")


def test_a_mean_has_students_interval_beside_the_bootstraps():
    result = sw.bootstrap("mean", DATA.lpsa, level=0.9)
    expected = stats.ttest_1samp(DATA.lpsa, 0).confidence_interval(0.9)
    assert_allclose(result.table.loc["mean", ["normal_low", "normal_high"]], expected)
    assert any(
        "Normal theory" in text.get_text() for text in sw.plot.bootstrap(result).axes[0].texts
    )
    assert "normal_low" not in sw.bootstrap("median", DATA.lpsa).table


def test_copies_of_a_row_in_one_cluster_leave_that_interval_as_it_is():
    copied = DATA.loc[DATA.index.repeat(3), ["lpsa"]].reset_index(names="man")
    table = sw.bootstrap("mean", copied, cluster="man").table
    expected = stats.ttest_1samp(DATA.lpsa, 0).confidence_interval()
    assert_allclose(table.loc["mean", ["normal_low", "normal_high"]], expected)


def test_the_histogram_of_sizes_has_the_mean_of_the_frequencies():
    table = sw.stability(sw.Lasso("lpsa ~ .", lam=0.1), DATA, n_resamples=20)
    bars = sw.plot.selected_sizes(table).axes[0].patches
    mean = sum(bar.get_center()[0] * bar.get_height() for bar in bars)
    assert mean == pytest.approx(table["frequency"].sum())


def test_separate_penalties_minimise_the_textbooks_objective():
    X, y = DATA.drop(columns="lpsa").to_numpy(), DATA.lpsa.to_numpy()
    model = sw.ElasticNet(lam1=30, lam2=12, lam_scale="rss", standardize=False).fit(X, y)
    pull, used = 2 * X.T @ (y - model.predict(X)) - 2 * 12 * model.coef_, model.coef_ != 0
    assert_allclose(pull[used], 30 * np.sign(model.coef_[used]), 1e-6)
    assert 0 < np.abs(pull[~used]).max() <= 30


@pytest.mark.parametrize("settings", [{}, {"lam2": 1, "l1_ratio": 0.2}, {"lam2": 1, "lam": 1}])
def test_separate_penalties_go_with_no_other(settings):
    with pytest.raises(sw.ShrinkwoodError, match="lam1"):
        sw.ElasticNet("lpsa ~ .", lam1=1, **settings).fit(DATA)
