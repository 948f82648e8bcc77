"""The wild cluster bootstrap, against a twin that refits every resample."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from shrinkwood.inference.wild import wild_weights

RESAMPLES = 199


def panel(n_states):
    random = np.random.default_rng(n_states)
    state = np.repeat(np.arange(n_states), random.integers(6, 20, n_states))
    x, z, noise = random.normal(size=(3, len(state))) + random.normal(size=(3, n_states))[:, state]
    year, w = random.integers(0, 4, len(state)), random.uniform(0.5, 3, len(state))
    y = 0.3 * x + 0.1 * z + year + noise
    return pd.DataFrame({"state": state, "year": year, "x": x, "z": z, "w": w, "y": y})


def refitted_p_value(rows, factors, roots, nulls):
    """That of the first coefficients, those of x and then z, being `nulls`."""
    dummies = [pd.get_dummies(rows[name]) for name in factors]
    X = np.column_stack([rows.x, rows.z, np.ones(len(rows)), *dummies]) * roots[:, None]
    q, y, state = len(nulls), rows.y.to_numpy() * roots, rows.state.to_numpy()
    solver, members = np.linalg.pinv(X), state == np.unique(state)[:, None]

    def wald(y):
        gaps, sums = solver[:q] @ y - nulls, members @ (solver[:q] * (y - X @ (solver @ y))).T
        return gaps @ np.linalg.solve(sums.T @ sums, gaps)

    rest = y - X[:, :q] @ nulls
    residuals = rest - X[:, q:] @ np.linalg.lstsq(X[:, q:], rest)[0]
    draws = wild_weights(len(members), RESAMPLES, 0)
    statistics = np.array([wald(y - residuals + v[state] * residuals) for v in draws])
    return (1 + np.sum(statistics >= wald(y) * (1 - 1e-9))) / (1 + RESAMPLES)


@pytest.mark.parametrize("n_states", [7, 15])
@pytest.mark.parametrize(
    ("factors", "settings"),
    [
        ([], {"cluster": "state"}),
        ([], {"cluster": "state", "weights": "w"}),
        (["state", "year"], {}),
        (["year"], {"cluster": "state", "weights": "w"}),
    ],
)
def test_p_values_and_bounds_are_those_of_refits(n_states, factors, settings):
    rows = panel(n_states)
    formula = "y ~ x + z" + (" | " + " + ".join(factors) if factors else "")
    model = sw.OLS(formula, **settings).fit(rows)
    roots = np.sqrt(rows.w.to_numpy()) if "weights" in settings else np.ones(len(rows))
    one, both = (
        model.test(text, wild=rows, n_resamples=RESAMPLES)
        for text in ("2 * x = 0.4", "x = 0.2, z = 0")
    )
    assert_allclose(one["p_value"], refitted_p_value(rows, factors, roots, [0.2]))
    assert_allclose(both["p_value"], refitted_p_value(rows, factors, roots, [0.2, 0]))
    for bound, outward in ((one["conf_low"], -1e-5), (one["conf_high"], 1e-5)):
        inside, outside = (
            refitted_p_value(rows, factors, roots, [bound / 2 + step])
            for step in (-outward, outward)
        )
        assert outside <= 0.05 < inside


@pytest.mark.parametrize(("n_clusters", "n_values"), [(12, 6), (13, 2)])
def test_weights_have_mean_zero_and_variance_one(n_clusters, n_values):
    values = np.unique(wild_weights(n_clusters, 100, 0))
    assert len(values) == n_values
    assert_allclose([values.mean(), values.var()], [0, 1], atol=1e-12)


def test_what_one_cluster_carries_still_has_no_p_value():
    rows = panel(7).assign(law=lambda rows: (rows.state == 0) & (rows.year > 1))
    assert np.isnan(sw.OLS("y ~ law | state").fit(rows).test("law", wild=rows)["p_value"])


def test_what_it_does_not_serve_is_refused():
    rows = panel(7)
    for model in (
        sw.OLS("y ~ x"),
        sw.OLS("y ~ x", cluster=["state", "year"]),
        sw.GLM("w ~ x", family="gamma", cluster="state"),
    ):
        with pytest.raises(sw.ShrinkwoodError, match="serves OLS"):
            model.fit(rows).test("x", wild=rows)
    model = sw.OLS("y ~ x + z", cluster="state").fit(rows)
    for text, options, cause in [
        ("x / z = 1", {"wild": rows}, "linear restrictions"),
        ("x", {"wild": rows[1:]}, "fitted on"),
        ("x", {"wild": True}, "fitted on"),
        ("x", {"n_resamples": 99}, "wild=data"),
    ]:
        with pytest.raises(sw.ShrinkwoodError, match=cause):
            model.test(text, **options)
