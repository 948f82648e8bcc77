"""However its periods are written, a panel has the lags of the periods numbered 0, 1, 2..."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw

N = 70
MONTHS = pd.period_range("2019-07", periods=N, freq="M")
QUARTERS = pd.period_range("2019Q3", periods=N, freq="Q")
WEEKS = pd.date_range("2020-09-07", periods=N, freq="7D")
TIMES = {
    "yyyymm": MONTHS.year * 100 + MONTHS.month,
    "yyyyq": QUARTERS.year * 10 + QUARTERS.quarter,
    "quarter ends": QUARTERS.year * 100 + 3.0 * QUARTERS.quarter,
    "yyyymmdd": MONTHS.strftime("%Y%m%d").astype(int),
    "yyyyww": WEEKS.strftime("%G%V").astype(int),
    "2019-T3": QUARTERS.strftime("%Y-T%q"),
    "2019S1": [f"{1990 + k // 2}S{k % 2 + 1}" for k in range(N)],
    "2019m7": [f"{month.year}m{month.month}" for month in MONTHS],
    "Jul 2019": MONTHS.strftime("%b %Y"),
    "school years": [f"{1960 + k}-{(61 + k) % 100:02}" for k in range(N)],
    "periods": MONTHS,
    "month ends": pd.date_range("2019-01-01", periods=N, freq="BME"),
    "weeks": WEEKS,
    "days": pd.date_range("2020-03-01", periods=N, tz="Europe/London"),
    "working days": pd.bdate_range("2020-03-02", periods=N + 1).delete(9),
    "hours": pd.date_range("2020-03-28", periods=N, freq="h", tz="Europe/Paris"),
    "Stata's days": 20190 + np.arange(N),
}
PANEL = pd.DataFrame({"unit": np.repeat(range(4), N), "k": np.tile(range(N), 4)})
PANEL[["x", "y"]] = np.random.default_rng(0).normal(size=(4 * N, 2))


def fit(data, time):
    return sw.OLS("y ~ lag(x) + diff(x, 2)", panel=("unit", time)).fit(data)


@pytest.mark.filterwarnings("ignore:.*missing result")
@pytest.mark.parametrize("kind", TIMES)
def test_lags_follow_the_calendar_in_old_and_new_rows(kind, tmp_path):
    data = PANEL.assign(t=pd.Index(TIMES[kind])[PANEL.k]).sample(frac=0.9, random_state=0)
    old, new = data[data.k < 50], data[(data.k >= 48) & ~data.k.isin([50, 51, 60])]
    sw.save(fit(old, "t"), tmp_path / "m.swm")
    model, numbered = sw.load(tmp_path / "m.swm"), fit(old, "k")
    assert_allclose(model.coef_, numbered.coef_)
    assert_allclose(model.predict(new), numbered.predict(new))


def test_each_firm_may_close_its_year_on_its_own_day():
    days = PANEL.k * 365.25 + PANEL.unit * 91 + np.random.default_rng(1).integers(-9, 9, 4 * N)
    data = PANEL.assign(t=pd.to_datetime(days.round(), unit="D"))[PANEL.k != 20]
    assert_allclose(fit(data, "t").coef_, fit(data, "k").coef_)


def test_uneven_dates_are_periods_only_if_the_units_share_them():
    days = np.random.default_rng(1).integers(30, 900, N).cumsum()[PANEL.k]
    data = PANEL.assign(t=pd.to_datetime(days, unit="D"))
    assert_allclose(fit(data, "t").coef_, fit(data, "k").coef_)
    with pytest.raises(sw.ShrinkwoodError, match="dates in 't' are not a whole number"):
        fit(data.assign(t=pd.to_datetime(days + (data.index == 5), unit="D")), "t")


@pytest.mark.parametrize(
    ("per_year", "scale"), [(4, 100), (13, 100), (3, 10), (4, 0.1), (12, 0.01)]
)
def test_codes_of_an_unknown_calendar_are_refused(per_year, scale):
    year, period = 1990 + PANEL.k // per_year, PANEL.k % per_year + 1
    codes = year * scale + period if scale > 1 else year + period * scale
    with pytest.raises(sw.ShrinkwoodError, match="'t' holds codes"):
        fit(PANEL.assign(t=codes), "t")
