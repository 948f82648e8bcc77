"""CR2 against its definition, with a row and a column for every observation, and its level."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import block_diag

import shrinkwood as sw
from shrinkwood.inference import cr2


def panel(sizes, seed=0):
    rng = np.random.default_rng(seed)
    firm = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    n = len(firm)
    x, shock = rng.normal(size=n), rng.normal(size=len(sizes))[firm]
    y = x / 2 + shock / 2 + rng.normal(size=n)
    columns = {"firm": firm, "x": x, "z": rng.normal(size=n), "treated": 1 * (firm % 3 == 0)}
    return pd.DataFrame(
        columns
        | {"y": y, "yes": 1 * (y > 0), "kind": np.digitize(y, [-0.5, 0.5])}
        | {"count": rng.poisson(np.exp(y / 2)), "w": rng.uniform(0.3, 3, n)}
    )


DATA = panel([3, 8, 30, 12, 20, 45, 16, 25, 2])


def by_definition(X, residuals, firm, contrasts):
    """Pustejovsky and Tipton's (2018) covariance and degrees of freedom, for whitened rows."""
    bread = np.linalg.inv(X.T @ X)
    leftover, p = np.eye(len(X)) - X @ bread @ X.T, []
    for in_cluster in (firm == g for g in np.unique(firm)):
        values, vectors = np.linalg.eigh(leftover[in_cluster][:, in_cluster])
        stretch = (vectors * np.where(values > 1e-9, np.abs(values), np.inf) ** -0.5) @ vectors.T
        p.append(leftover[:, in_cluster] @ stretch @ X[in_cluster] @ bread @ contrasts.T)
    scores = np.array([residuals @ part for part in p])
    scale = np.linalg.inv(np.linalg.cholesky(sum(part.T @ part for part in p))).T
    blocks = [scale.T @ a.T @ b @ scale for a in p for b in p]
    q = len(contrasts)
    return scores.T @ scores, q * (q + 1) / sum(np.trace(b @ b) + np.trace(b) ** 2 for b in blocks)


def assert_rows_follow_definition(table, X, residuals, firm, contrasts):
    for row, contrast in zip(table.itertuples(), contrasts, strict=True):
        variance, df = by_definition(X, residuals, firm, contrast[None])
        law = stats.t(df, scale=np.sqrt(variance.item()))
        expected = [2 * law.sf(abs(row.estimate)), row.estimate + law.ppf(0.975)]
        assert_allclose([row.p_value, row.conf_high], expected, rtol=1e-6)


def matrix(data, *names):
    return np.column_stack([np.ones(len(data)), data[list(names)]])


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("family", ["gaussian", "logit", "probit", "poisson"])
def test_tests_and_intervals_follow_the_definition(family, weights):
    response = {"gaussian": "y", "poisson": "count"}.get(family, "yes")
    model = sw.OLS() if family == "gaussian" else sw.GLM(family=family)
    model.set_params(formula=f"{response} ~ x + treated", weights=weights, cluster="firm")
    table, X = model.fit(DATA).coef_table(), matrix(DATA, "x", "treated")
    eta = X @ table["estimate"].to_numpy()
    link = {"logit": stats.logistic, "probit": stats.norm}.get(family)
    mean, slope, variance = (eta, 1, 1) if family == "gaussian" else [np.exp(eta)] * 3
    if link:
        mean, slope, variance = link.cdf(eta), link.pdf(eta), link.cdf(eta) * link.sf(eta)
    root = np.sqrt((DATA.w.to_numpy() if weights else np.ones(len(X))) / variance)
    residuals = root * (DATA[response].to_numpy() - mean)
    X = X * (root * slope)[:, None]
    assert_rows_follow_definition(table, X, residuals, DATA.firm, np.eye(3))


def test_multinomial_tests_follow_the_definition():
    model = sw.GLM("kind ~ x", family="multinomial", cluster="firm").fit(DATA)
    shares = model.predict_proba(DATA)[:, 1:]
    root = block_diag(*(np.linalg.cholesky(np.diag(p) - np.outer(p, p)) for p in shares))
    X = np.vstack([np.kron(np.eye(2), row) for row in matrix(DATA, "x")])
    residuals = np.linalg.solve(root, (np.eye(3)[DATA.kind][:, 1:] - shares).ravel())
    firm = np.repeat(DATA.firm.to_numpy(), 2)
    assert_rows_follow_definition(model.coef_table(), root.T @ X, residuals, firm, np.eye(4))


def test_joint_tests_margins_and_bands_follow_the_definition():
    model = sw.OLS("y ~ x + z + treated", cluster="firm").fit(DATA)
    X, residuals = matrix(DATA, "x", "z", "treated"), DATA.y.to_numpy() - model.predict(DATA)

    def p_value(slopes):
        q, values = len(slopes), model.coef_[slopes]
        covariance, eta = by_definition(X, residuals, DATA.firm, np.eye(4)[1:][slopes])
        f = values @ np.linalg.solve(covariance, values) * (eta - q + 1) / (eta * q)
        return stats.f.sf(f, q, eta - q + 1)

    assert_allclose(model.fit_stats()["f_p_value"], p_value([0, 1, 2]), rtol=1e-7)
    assert_allclose(sw.anova("y ~ x", model, data=DATA)["p_value"].iloc[1], p_value([1, 2]), 1e-7)
    assert_allclose(model.marginal_effects(DATA), model.coef_table().iloc[1:], rtol=1e-6)
    band = model.predict_interval(DATA.head(1), kind="confidence").iloc[0]
    variance, df = by_definition(X, residuals, DATA.firm, X[:1])
    assert_allclose(band.high - band.fit, stats.t.ppf(0.975, df) * np.sqrt(variance.item()))


def test_the_clusters_dummies_leave_slopes_testable():
    model = sw.OLS("y ~ x + C(firm)", cluster="firm").fit(DATA)
    X = np.column_stack([DATA.x, pd.get_dummies(DATA.firm, dtype=float)])
    table, residuals = model.coef_table(), DATA.y.to_numpy() - model.predict(DATA)
    assert_rows_follow_definition(table.loc[["x"]], X, residuals, DATA.firm, np.eye(10)[:1])
    assert table["p_value"].dropna().index.tolist() == ["x"]


@pytest.mark.parametrize("formula", ["y ~ x + law", "y ~ x + I(law * (z > 0)) + C(firm)"])
def test_a_coefficient_that_one_cluster_carries_has_no_test(formula):
    model = sw.OLS(formula, cluster="firm").fit(DATA.assign(law=1 * (DATA.firm == 4)))
    table = model.coef_table()
    assert table.iloc[2].isna().tolist() == [False] * 3 + [True] * 3
    assert table.loc["x"].notna().all()
    assert "one cluster alone" in str(model.summary())
    assert "Bell and McCaffrey" in str(model.summary())


def test_the_correction_survives_a_file(tmp_path):
    model = sw.OLS("y ~ x + treated", cluster="firm").fit(DATA)
    sw.save(model, tmp_path / "model.swm")
    assert_allclose(sw.load(tmp_path / "model.swm").coef_table(), model.coef_table(), rtol=1e-12)


def test_many_even_clusters_need_no_correction_unless_few_are_treated(monkeypatch):
    data = panel([4] * 1500)
    table = (model := sw.OLS("y ~ x", cluster="firm").fit(data)).coef_table()
    assert "CR2" not in str(model.summary())
    assert_allclose(table["p_value"], 2 * stats.t.sf(table["statistic"].abs(), 1499))

    rare = sw.OLS("y ~ x + I(firm < 3)", cluster="firm")
    pooled = rare.fit(data).coef_table()
    monkeypatch.setattr(cr2, "_MOST_CORRECTED", 1500)
    assert_allclose(pooled["conf_high"], rare.fit(data).coef_table()["conf_high"], rtol=0.01)


@pytest.mark.parametrize(("n_clusters", "n_treated"), [(8, 4), (30, 3)])
def test_a_true_null_is_rarely_rejected(n_clusters, n_treated):
    rng = np.random.default_rng(1)
    firm = np.repeat(np.arange(n_clusters), np.geomspace(4, 60, n_clusters).astype(int))
    model, rejected = sw.OLS(cluster=firm), []
    for _ in range(300):
        treated = (rng.permutation(n_clusters) < n_treated)[firm]
        y = 0.3 * rng.normal(size=n_clusters)[firm] + rng.normal(size=len(firm))
        rejected.append(model.fit(treated[:, None] * 1.0, y).coef_table()["p_value"].iloc[1] < 0.05)
    assert np.mean(rejected) <= 0.08
