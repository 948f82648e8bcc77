import numpy as np
import pandas as pd
import pytest

import shrinkwood as sw


@pytest.fixture
def rows():
    rng, n = np.random.default_rng(0), 600
    x, z, g = rng.uniform(0, 3, n), rng.normal(size=n), rng.choice(list("abc"), n)
    eta = np.sin(2 * x) + z * (g == "b") + (g == "c")
    noisy = eta + rng.logistic(size=n)
    frame = {"x": x, "z": z, "g": g, "firm": [f"f{k}" for k in rng.integers(70, size=n)]}
    classes = np.array(["mid", "low", "top"])[np.digitize(noisy, [0, 1.5])]
    return pd.DataFrame(frame | {"y": noisy, "yes": noisy > 0, "kind": classes})


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ s(x) + z * g + firm", "gaussian"),
        ("yes ~ x + z + g", "logit"),
        ("kind ~ s(x) + z + g", "multinomial"),
    ],
)
def test_effects_are_the_mean_changes_of_the_predictions(rows, formula, family):
    model = sw.GAM(formula, family=family).fit(rows)
    predict = model.predict if family == "gaussian" else model.predict_proba

    def mean(**columns):
        means = np.atleast_1d(np.mean(predict(rows.assign(**columns)), axis=0))
        return means[-1:] if family == "logit" else means

    effects = model.marginal_effects(rows, variables=["x", "g"])["estimate"].to_numpy()
    slope = (mean(x=rows["x"] + 1e-5) - mean(x=rows["x"] - 1e-5)) / 2e-5
    changes = [mean(g=level) - mean(g="a") for level in "bc"]
    np.testing.assert_allclose(effects, np.column_stack([slope, *changes]).ravel(), atol=1e-4)


def test_with_nothing_to_bend_the_errors_are_those_of_least_squares(rows):
    rows["two"] = np.where(rows["x"] > 1, 3.0, 5.0)
    additive = sw.GAM("y ~ s(two) + z + g").fit(rows).marginal_effects(rows, variables=["z", "g"])
    linear = sw.OLS("y ~ two + z + g").fit(rows).marginal_effects(rows, variables=["z", "g"])
    np.testing.assert_allclose(additive["std_error"], linear["std_error"], rtol=0.01)


def test_absorbing_a_large_factor_changes_no_error(rows, monkeypatch):
    rows["y"] += rows["firm"].str[1:].astype(int) % 5
    absorbed = sw.GAM("y ~ s(x) + firm").fit(rows).marginal_effects(rows)
    monkeypatch.setattr("shrinkwood.additive.products._LEAST_TO_ABSORB", 100)
    in_full = sw.GAM("y ~ s(x) + firm").fit(rows).marginal_effects(rows)
    np.testing.assert_allclose(absorbed["std_error"], in_full["std_error"], rtol=0.02)


def test_a_file_keeps_them_and_one_without_the_covariance_says_so(rows, tmp_path):
    model = sw.GAM("y ~ s(x) + g").fit(rows)
    sw.save(model, tmp_path / "gam.swm")
    loaded = sw.load(tmp_path / "gam.swm")
    pd.testing.assert_frame_equal(loaded.marginal_effects(rows), model.marginal_effects(rows))
    del loaded._basis_
    with pytest.raises(sw.ShrinkwoodError, match="Fit it again"):
        loaded.marginal_effects(rows)


def test_filled_gaps_leave_estimates_without_errors(rows):
    rows.loc[:40, "x"] = np.nan
    table = sw.GAM("y ~ s(x) + g", missing="impute").fit(rows).marginal_effects(rows)
    assert table["estimate"].notna().all()
    assert table[["std_error", "p_value", "conf_low"]].isna().all(axis=None)


def test_two_large_factors_have_no_joint_covariance(rows, monkeypatch):
    monkeypatch.setattr("shrinkwood.additive.products._MOST_IN_FULL", 50)
    rows["town"] = rows["firm"].to_numpy()[::-1]
    with pytest.raises(sw.ShrinkwoodError, match="too many levels"):
        sw.GAM("y ~ x + firm + town").fit(rows).marginal_effects(rows)
