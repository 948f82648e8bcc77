"""The ensemble of a comparison, its verdict, and models on different scales."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkwood as sw
from shrinkwood.reporting.verdict import verdict


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.uniform(-2, 2, (3, n))
    data = pd.DataFrame({"x": x, "z": z, "day": np.arange(n), "person": np.arange(n) // 3})
    y = np.sin(2 * x) + z + noise / 2
    return data.assign(y=y, noise=noise, price=100 * np.exp(z + noise / 2), sign=y > 0)


DATA = table(240)


def test_the_default_line_up_fits_each_member_once_a_fold(monkeypatch):
    fits, fit = [], sw.GAM._fit
    monkeypatch.setattr(sw.GAM, "_fit", lambda *given: fits.append(fit(*given)))
    result = sw.compare("y ~ s(x) + z", DATA, cv=3, independent=True)
    assert len(fits) == 3
    assert {"gam", "ensemble"} <= set(result.table.index)
    assert result.most_accurate == result.table["rmse"].idxmin()
    assert result.recommended == "gam"
    assert result.table["coverage"].between(0.9, 1).all()

    ensemble = result.models["ensemble"]
    members = [result.models[name] for name in ("ridge", "gam", "forest", "boosting")]
    assert len(fits) == 4
    assert_allclose(ensemble.predict(DATA), ensemble.shares_ @ [m.predict(DATA) for m in members])
    for model in (ensemble, *members):
        assert model.predict_interval(DATA).notna().all(axis=None)


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 2, "repeats": 2},
        {"cv": 3, "time": "day"},
        {"test_size": 0.4, "groups": "person"},
        {"test_size": 0.4, "time": "day"},
    ],
)
def test_no_row_teaches_the_shares_that_predict_it(options):
    result = sw.compare("y ~ x + z", DATA, models=["ensemble"], **options)
    assert list(result.table.index) == ["ensemble"]
    blend = result.state.cv_results.blends["ensemble"]
    sample, row = blend.ensemble.sample, blend.pooled.rows[-1]
    # Its own group, and with a time every row as late, may be anything.
    is_barred = np.arange(sample.n) == row
    if "groups" in options:
        is_barred = sample.groups == sample.groups[row]
    elif "time" in options:
        row = blend.pooled.rows[10]
        is_barred = sample.time >= sample.time[row]
    altered = sample.with_response(replace(sample.response, y=sample.y + 50 * is_barred))
    other = replace(blend, pooled=replace(blend.pooled, sample=altered))
    before, after = (np.concatenate([f.held_out for f in b.fold_results()]) for b in (blend, other))
    assert_array_equal(before[blend.pooled.rows == row], after[blend.pooled.rows == row])
    assert not np.allclose(before, after)


@pytest.mark.parametrize("seed", range(3))
def test_on_noise_the_ensemble_does_not_beat_the_baseline(seed):
    data = table(150, seed)
    result = sw.compare("noise ~ x + z", data, models=["baseline", "ensemble"], cv=5)
    assert result.recommended == "baseline"


def test_the_verdict_gives_the_cost_of_the_simpler_model():
    done = sw.report("y ~ x + z", DATA, models=["ols", "gam"], cv=3)
    rmse = done.comparison.table["rmse"]
    assert done.result["most_accurate"] == "gam"
    assert f"(RMSE) from {rmse['gam']:.3f} to {rmse['ols']:.3f}" in done.page.verdict[1]
    result = sw.compare("sign ~ x + z", DATA, models=["logit", "gam"], cv=3)
    accuracy = result.table["accuracy"]
    assert (
        f"{accuracy['logit']:.1%} of the time instead of {accuracy['gam']:.1%}"
        in verdict(result, None)[1]
    )


@pytest.mark.parametrize("formula", ["price ~ z", "log(price) ~ z"])
def test_a_model_of_logs_is_scored_in_prices(formula):
    models = {"level": sw.OLS("price ~ z"), "log": sw.OLS("log(price) ~ z")}
    train, test = np.arange(160), np.arange(160, 240)
    result = sw.compare(formula, DATA, models=models, cv=[(train, test)])
    price = DATA["price"][test]
    for name, model in models.items():
        fit = model.fit(DATA.iloc[train]).predict(DATA.iloc[test], scale="original")
        assert_allclose(result.table.loc[name, "rmse"], np.sqrt(np.mean((price - fit) ** 2)))
        assert result.table.loc[name, "coverage"] > 0.9
        assert 2 < result.table.loc[name, "width"] / result.table.loc[name, "rmse"] < 8
    assert result.recommended == "log"
