"""Each compiled loop against a plain version of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import shrinkwood as sw
from shrinkwood.families import compiled, family_named
from shrinkwood.penalized.solvers import active_set, descent, newton, sweeps
from shrinkwood.penalized.solvers.gaussian import gram_path
from shrinkwood.penalized.solvers.loss import Loss
from tests.penalized.problems import FAMILIES, simulate


def plain_descent(gram, target, l1, l2):
    coef = np.zeros(len(target))
    for _ in range(1500):
        for j in range(len(coef)):
            pull = target[j] - gram[j] @ coef + gram[j, j] * coef[j]
            coef[j] = np.sign(pull) * max(abs(pull) - l1[j], 0) / (gram[j, j] + l2[j])
    return coef


@pytest.mark.parametrize("seed", range(6))
def test_the_quadratic_solvers_match_plain_coordinate_descent(seed):
    rng = np.random.default_rng(seed)
    X, y = simulate("gaussian", 30, 11, seed, density=0.6)
    values = np.vstack([np.ones(30), X.T])
    l1, l2 = rng.random((2, 12)) * (np.arange(12) > 0) * [[1], [seed % 2]]
    weights = rng.dirichlet(np.full(30, 5))
    gram, target = values * weights @ values.T, values @ (weights * y)
    lams = np.array([0.5, 0.1, 0.02])
    path = gram_path(gram, target, rng.standard_normal(12), l1, l2, lams, 1e-13)
    for lam, found in zip(lams, path, strict=True):
        expected = plain_descent(gram, target, lam * l1, lam * l2)
        assert_allclose(found, expected, atol=1e-9)
        for form in (np.ascontiguousarray, sparse.csr_array):
            loss = Loss(family_named("gaussian"), form(values), y[None], weights[None], None)
            solvers = [descent.NaiveDescent(loss, l1[None], l2[None])]
            if form is sparse.csr_array:
                products = descent.sparse_products(loss.values, weights)
                solvers.append(descent.CovarianceDescent(loss, products, l1[None], l2[None]))
            for solver in solvers:
                coef = np.zeros((1, 12))
                assert solver.solve(coef, 0.0, lam, 1e-12, np.inf)
                assert_allclose(coef[0], expected, atol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("form", [np.ascontiguousarray, sparse.csr_array])
def test_descent_meets_the_optimality_conditions_from_any_start(family, form):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, y = simulate(family, 40, 59, seed, density=0.4)
        values = np.vstack([np.ones(40), X.T])
        targets = 1.0 * (y == np.arange(3)[:, None]) if family == "multinomial" else 1.0 * y[None]
        weights = np.append(np.zeros(8), rng.dirichlet(np.full(32, 5)))
        loss = Loss(family_named(family), form(values), targets, weights[None], None)
        l1 = np.tile(1.0 * (np.arange(60) > 0), (len(targets), 1))
        l2, coef = l1 * (seed % 2), 0.1 * rng.standard_normal(l1.shape)
        assert descent.NaiveDescent(loss, l1, l2).solve(coef, 0.0, 0.02, 1e-11, np.inf)
        pull = loss.derivatives(coef @ values)[0] @ values.T + 0.02 * l2 * coef
        breach = np.where(coef == 0, abs(pull) - 0.02 * l1, abs(pull + 0.02 * l1 * np.sign(coef)))
        assert breach.max() < 1e-9


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("n", "p", "fits"), [(7, 3, 1), (128, 4, 3), (301, 9, 7)])
def test_gradients_and_hessians(family, n, p, fits):
    rng = np.random.default_rng(n)
    X, y = simulate(family, n, p)
    values = np.vstack([np.ones(n), X.T])
    is_multinomial = family == "multinomial"
    targets = 1.0 * (y == np.arange(3)[:, None]) if is_multinomial else 1.0 * y[None]
    weights, offset = rng.dirichlet(np.ones(n), fits), rng.standard_normal(n)
    loss = Loss(family_named(family), values, targets, weights, offset)
    coefs = rng.standard_normal((fits, len(targets) * (p + 1)))

    def gradient(coef, fit):
        eta = (coef.reshape(len(targets), -1) @ values + offset).T
        score = family_named(family).score_and_information(y, eta if is_multinomial else eta[:, 0])[
            0
        ]
        return -(score.T * weights[fit] @ values.T).ravel()

    order = np.arange(fits)[::-1].copy()
    expected = [gradient(coefs[i], fit) for i, fit in enumerate(order)]
    assert_allclose(loss.gradients(coefs, order), expected, rtol=1e-10, atol=1e-12)
    single = 1e-5 * np.abs(expected).max()
    assert_allclose(loss.gradients(coefs, order, rough=True), expected, atol=single)
    steps = 1e-5 * np.eye(coefs.shape[1])
    change = [(gradient(coefs[0] + s, 0) - gradient(coefs[0] - s, 0)) / 2e-5 for s in steps]
    assert_allclose(loss.hessian(coefs[0], 0), change, rtol=1e-6, atol=1e-8)
    assert_allclose(loss.rounded.hessian(coefs[0], 0), change, atol=1e-5 * np.abs(change).max())


def test_every_input_form_shares_one_compilation():
    for family in ("gaussian", "logit", "multinomial"):
        for shape in ((30, 3), (20, 160)):
            X, y = simulate(family, *shape)
            frozen = X.copy()
            frozen.flags.writeable = False
            forms = [frozen, X.astype("f4"), np.asfortranarray(X), X[:, :1], sparse.csc_matrix(X)]
            for form in forms:
                sw.ElasticNet(family=family, lam=[1, 0.1], cv=2).fit(form, y)
    kernels = [active_set.minimise, newton._accept_or_shorten, sweeps.sweep_until]
    for kernel in [*kernels, compiled.differentiate, compiled.add_gradients]:
        assert len(kernel.signatures) == 1
