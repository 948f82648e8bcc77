"""What the data cannot tell apart gets no estimate, and zeros that effects separate are dropped."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw

LEADS = " + ".join(f"at{k + 5}" for k in range(-5, 6) if k != -1)


def staggered(starts):
    """Effects of 1, 2, 3... from the start, with no noise to speak of."""
    unit, year = np.indices((10 * len(starts), 8)).reshape(2, -1)
    since = np.nan_to_num(year + 1 - np.repeat(starts, 10)[unit], nan=-1).astype(int)
    y = np.maximum(since + 1, 0) + 1e-3 * np.random.default_rng(0).normal(size=len(unit))
    dummies = {f"at{k + 5}": 1 * (since == k) for k in range(-5, 6)}
    return pd.DataFrame({"unit": unit, "year": year, "since": since, "y": y} | dummies)


@pytest.mark.parametrize(
    "right",
    [
        "C(since, ref=-1) | unit + year",
        "C(since, ref=-1) + C(year) | unit",
        "C(since, ref=-1) + C(unit) + C(year)",
        f"{LEADS} | unit + year",
    ],
)
def test_leads_and_lags_need_units_that_are_never_treated(right):
    model = sw.OLS(f"y ~ {right}")
    of_event = "since|^at"
    data = staggered([3, 4, 6])
    for table in model.fit(data).coef_table(), model.marginal_effects(data):
        assert table.filter(regex=of_event, axis=0).isna().all(axis=None)
    assert "never treated" in repr(sw.regression_table([model]))
    estimates = model.fit(staggered([3, 4, 6, np.nan])).coef_table().filter(regex=of_event, axis=0)
    assert_allclose(estimates["estimate"], [0, 0, 0, 0, 1, 2, 3, 4, 5, 6], atol=0.01)


def test_a_full_set_of_dummies_just_gives_up_its_last():
    model = sw.OLS(f"y ~ {LEADS} + at4 | unit + year").fit(staggered([3, 4, 6, np.nan]))
    assert model.aliased_ == ["at4"]
    assert_allclose(model.coef_table().loc["at6", "estimate"], 2, atol=0.01)


def test_zeros_that_two_factors_separate_are_dropped():
    """Only zeros link the first two origins and markets with the others."""
    rng = np.random.default_rng(0)
    origin, market, _ = np.indices((4, 4, 3)).reshape(3, -1)
    data = pd.DataFrame({"origin": origin, "market": market, "x": rng.normal(size=48)})
    is_inside, is_link = (origin < 2) == (market < 2), (origin == 0) & (market == 3)
    data = data.assign(n=(1 + rng.poisson(3, 48)) * is_inside)
    model = sw.GLM("n ~ x | origin + market", family="poisson")
    expected = model.fit(data[is_inside]).coef_table()
    assert_allclose(model.fit(data[is_inside | is_link]).coef_table(), expected, rtol=1e-6)
    assert model.fit_stats()[["n", "n_separated"]].tolist() == [24, 3]
    with pytest.warns(UserWarning, match="no training rows link"):
        assert np.isnan(model.predict(data[is_link])).all()
