"""The blocked solver, its gradients and its optimiser, against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from scipy.linalg import block_diag

import shrinkwood as sw
from shrinkwood.mixed.cholesky import RandomMatrix
from shrinkwood.mixed.groupings import read_groupings
from shrinkwood.mixed.laplace import LaplaceLikelihood
from shrinkwood.mixed.likelihood import ProfiledLikelihood
from shrinkwood.runtime.parallel.threads import single_blas

STRUCTURES = [
    "(x + z | a)",
    "(x || a) + (1 | few)",
    "(x | few/a) + (1 | few:a:half)",
    "(x + z | a) + (z | b) + (1 | few)",  # a dense block that goes to LAPACK
]


@pytest.fixture(autouse=True)
def _one_thread():
    with single_blas:
        yield


def table(n=240, seed=0):
    rng = np.random.default_rng(seed)
    a, b, (x, z) = rng.integers(24, size=n), rng.integers(30, size=n), rng.normal(size=(2, n))
    eta = x / 2 + rng.normal(size=24)[a] * (1 + x / 3) + rng.normal(size=30)[b] / 2
    columns = {"a": a, "b": b, "few": a % 5, "half": rng.integers(2, size=n), "x": x, "z": z}
    return pd.DataFrame(columns).assign(
        y=eta + rng.normal(size=n), count=rng.poisson(np.exp(eta)), w=rng.uniform(0.5, 2, n)
    )


def dense_z(groupings, lambdas):
    """ZΛ."""
    return np.hstack(
        [
            np.einsum("nl,an,ab->nlb", np.eye(g.n_levels)[g.codes], g.z, f).reshape(
                len(g.codes), -1
            )
            for g, f in zip(groupings, lambdas, strict=True)
        ]
    )


def gaussian_deviance(zl, x, y, weights, reml):
    v = np.diag(1 / weights) + zl @ zl.T
    information = x.T @ np.linalg.solve(v, x)
    residuals = y - x @ np.linalg.solve(information, x.T @ np.linalg.solve(v, y))
    df = len(y) - reml * x.shape[1]
    squares = residuals @ np.linalg.solve(v, residuals)
    logs = np.linalg.slogdet(v)[1] + reml * np.linalg.slogdet(information)[1]
    return logs + df * (1 + np.log(2 * np.pi * squares / df))


def poisson_deviance(zl, fixed, y):
    """Minus twice Laplace's log-likelihood."""
    u = np.zeros(zl.shape[1])
    for _ in range(25):
        mean = np.exp(fixed + zl @ u)
        hessian = zl.T * mean @ zl + np.eye(len(u))
        step = np.linalg.solve(hessian, zl.T @ (y - mean) - u)
        u += step / max(1, np.abs(zl @ step).max())
    return -2 * stats.poisson.logpmf(y, mean).sum() + u @ u + np.linalg.slogdet(hessian)[1]


def problem(model):
    sample = model.protocol.read_training(table())
    groupings, rng = read_groupings(sample, True), np.random.default_rng(1)
    lambdas, moves = (
        [block_diag(*(rng.normal(0, 0.5, (b.rank,) * 2) for b in g.bases)) for g in groupings]
        for _ in range(2)
    )
    return sample, groupings, np.column_stack([np.ones(sample.n), sample.dense()]), lambdas, moves


def along(lambdas, moves, length):
    return [factor + length * move for factor, move in zip(lambdas, moves, strict=True)]


def slope_of(point, moves):
    return sum(np.vdot(*pair) for pair in zip(point.gradients, moves, strict=True))


@pytest.mark.parametrize(("reml", "is_singular"), [(True, False), (False, False), (True, True)])
@pytest.mark.parametrize("terms", STRUCTURES)
def test_the_gaussian_deviance_and_its_gradient(terms, reml, is_singular):
    sample, groupings, x, lambdas, moves = problem(sw.Mixed(f"y ~ x + {terms}", weights="w"))
    lambdas[0][:, 0] *= not is_singular
    weights, columns = sample.row_weights, np.column_stack([x, sample.y])
    likelihood = ProfiledLikelihood(RandomMatrix(groupings), columns, weights, sample.n, reml)
    point = likelihood.evaluate(lambdas, None, None)
    low, at, high = (
        gaussian_deviance(dense_z(groupings, along(lambdas, moves, h)), x, sample.y, weights, reml)
        for h in (-1e-5, 0, 1e-5)
    )
    assert_allclose(point.deviance - np.log(weights).sum(), at, 1e-11)
    assert_allclose(slope_of(point, moves), (high - low) / 2e-5, 1e-6)


@pytest.mark.parametrize("terms", STRUCTURES)
def test_the_laplace_deviance_and_its_gradient(terms):
    model = sw.Mixed(f"count ~ x + {terms}", family="poisson")
    sample, groupings, x, lambdas, moves = problem(model)
    beta, move, family = np.array([0.2, 0.4]), np.array([1, -0.5]), model.protocol.family_object
    point = LaplaceLikelihood(RandomMatrix(groupings), x, sample, family, beta).evaluate(
        lambdas, None, None
    )
    low, at, high = (
        poisson_deviance(
            dense_z(groupings, along(lambdas, moves, h)), x @ (beta + h * move), sample.y
        )
        for h in (-1e-5, 0, 1e-5)
    )
    assert_allclose(point.deviance - 2 * stats.poisson.logpmf(sample.y, sample.y).sum(), at, 1e-9)
    assert_allclose(slope_of(point, moves) + point.beta_gradient @ move, (high - low) / 2e-5, 1e-6)


def test_laplace_errors_invert_the_hessian_in_all_parameters():
    data = table()
    model = sw.Mixed("count ~ x + (1 | a)", family="poisson").fit(data)
    z, x = np.eye(24)[data["a"]], np.column_stack([np.ones(len(data)), data["x"]])
    best = np.r_[model.intercept_, model.coef_, model.variance_components()["sd"]]

    def deviance(step):
        return poisson_deviance(z * (best + step)[2], x @ (best + step)[:2], data["count"])

    steps = 2e-4 * np.eye(3)
    sums = [
        [deviance(a + b) + deviance(-a - b) - deviance(a - b) - deviance(b - a) for a in steps]
        for b in steps
    ]
    assert_allclose(model.vcov(), np.linalg.inv(np.array(sums) / 32e-8)[:2, :2], 2e-5, 1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_no_search_finds_a_better_likelihood_on_a_tiny_table(seed):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(5), [2, 2, 3, 5, 12])
    x, noise = rng.normal(size=len(g)), rng.standard_t(3, len(g))
    y = rng.normal(size=5)[g] * (seed % 3) * (1 + x) / 2 + noise
    model = sw.Mixed("y ~ x + (x | g)").fit({"y": y, "x": x, "g": g})
    columns = np.column_stack([np.ones(len(g)), x])

    def deviance(theta):
        z = columns @ [[theta[0], 0], theta[1:]]
        zl = (np.eye(5)[g][:, :, None] * z[:, None]).reshape(len(g), -1)
        return gaussian_deviance(zl, columns, y, np.ones(len(g)), True)

    searched = min(optimize.minimize(deviance, start).fun for start in rng.normal(size=(4, 3)))
    assert_allclose(-2 * model.fit_stats()["loglik"], searched, 0, 1e-6)


@pytest.mark.parametrize("ratio", [0.6, 30, 1e4])
def test_balanced_groups_give_the_analysis_of_variance(ratio):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(8), 5)
    y = 1e6 + ratio * rng.normal(size=8)[g] + rng.normal(size=40)
    model = sw.Mixed("y ~ (1 | g)").fit({"y": y, "g": g})
    between, within = 5 * y.reshape(8, 5).mean(1).var(ddof=1), y.reshape(8, 5).var(1, ddof=1).mean()
    components, intercept = model.variance_components(), model.coef_table().iloc[0]
    assert_allclose(components["variance"], [(between - within) / 5, within], 1e-5)
    assert_allclose(model.fit_stats()["icc"], (between - within) / (between + 4 * within), 1e-5)
    reach = special.stdtrit(7, 0.975) * np.sqrt(between / 40)
    assert_allclose(intercept["conf_high"] - y.mean(), reach, 1e-3)
    residual = components.loc[("Residual", ""), ["conf_low", "conf_high"]]
    assert_allclose(residual**2, within * 32 / stats.chi2.ppf([0.975, 0.025], 32), 1e-3)


def test_a_known_group_s_interval_is_henderson_s():
    data = table()
    model = sw.Mixed("y ~ x + (1 | a)").fit(data)
    between, within = model.variance_components()["variance"]
    c = np.column_stack([np.ones(len(data)), data["x"], np.eye(24)[data["a"]]])
    inverse = np.linalg.inv(c.T @ c / within + np.diag([0, 0, *[1 / between] * 24]))
    bounds = model.predict_interval(data, kind="confidence")
    assert_allclose(bounds["fit"], c @ inverse @ c.T @ data["y"] / within)
    errors = np.sqrt(np.einsum("ij,jk,ik->i", c, inverse, c))
    assert ((bounds["high"] - bounds["fit"]) / errors).between(1.96, 1.99).all()  # t on over 100 df
