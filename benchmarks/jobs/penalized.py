"""Penalised paths against glmnet and scikit-learn, all at their default accuracy."""

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.model_selection import PredefinedSplit

import shrinkwood as sw
from benchmarks import harness
from benchmarks.harness import job
from shrinkwood.families import family_named

FRESH = 2000  # rows kept aside to judge the chosen fit
R_FAMILIES = {
    "gaussian": '"gaussian"',
    "logit": '"binomial"',
    "probit": 'binomial("probit")',
    "poisson": '"poisson"',
    "multinomial": '"multinomial"',
}
R_DEVIANCES = {
    "gaussian": "(y1 - eta)^2",
    "logit": "-2 * plogis((2 * y1 - 1) * eta, log.p = TRUE)",
    "probit": "-2 * pnorm((2 * y1 - 1) * eta, log.p = TRUE)",
    "poisson": "poisson()$dev.resids(y1, exp(eta), 1)",
    "multinomial": "2 * (log(rowSums(exp(eta))) - eta[cbind(seq_along(y1), y1 + 1)])",
}


def chained_columns(rng, n, p, correlation):
    X = rng.standard_normal((p, n))
    for j in range(1, p):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    return np.ascontiguousarray(X.T)


def response(rng, X, family, n_active):
    def signal():
        slopes = np.zeros(X.shape[1])
        slopes[rng.choice(len(slopes), n_active, replace=False)] = rng.standard_normal(n_active)
        eta = X @ slopes
        return (eta - eta.mean()) / eta.std()

    n = X.shape[0]
    if family == "multinomial":
        return np.argmax([1.5 * signal() + rng.gumbel(size=n) for _ in range(4)], axis=0)
    if family == "poisson":
        return rng.poisson(np.exp(0.5 + 0.6 * signal()))
    if family == "gaussian":
        return 1.5 * signal() + rng.standard_normal(n)
    return (rng.random(n) < special.expit(2 * signal())).astype(int)


def problem(n, p, family="gaussian", correlation=0.6, density=None):
    rng = harness.generator()
    if density:
        X = sparse.random_array((n + FRESH, p), density=density, format="csr", rng=rng)
    else:
        X = chained_columns(rng, n + FRESH, p, correlation)
    y = response(rng, X, family, 300 if density else min(15, p // 3))
    return X[:n], y[:n], X[n:], y[n:]


def fresh_deviance(family, X1, y1):
    deviance = family_named(family).deviance
    return lambda model: deviance(y1, X1 @ model.coef_.T + model.intercept_).mean()


def glmnet(family, l1_ratio, folds, X, y, X1, y1):
    inputs, setup = {"y": y, "y1": y1, "fold": folds + 1}, ""
    for name, matrix in {"X": X, "X1": X1}.items():
        if sparse.issparse(matrix):
            cells = matrix.tocoo()
            inputs[name] = np.column_stack([cells.row + 1, cells.col + 1, cells.data])
            triplets = f"{name}[, 1], {name}[, 2], x = {name}[, 3], dims = c{matrix.shape}"
            setup += f"{name} <- Matrix::sparseMatrix({triplets}); "
        else:
            inputs[name] = matrix
    settings = f"family = {R_FAMILIES[family]}, alpha = {l1_ratio}, foldid = fold"
    quality = f'eta <- drop(predict(fit, X1, s = "lambda.min")); mean({R_DEVIANCES[family]})'
    call = f"cv.glmnet(X, y, {settings})"
    return harness.r("glmnet", call, quality=quality, setup=setup, **inputs)


def scaled_lasso_cv(X, y, folds):
    from sklearn.linear_model import LassoCV

    scale = X.std(axis=0)
    model = LassoCV(eps=1e-4, cv=PredefinedSplit(folds), n_jobs=-1).fit(X / scale, y)
    model.coef_ /= scale
    return model


def path_race(n, p, family="gaussian", l1_ratio=1.0, folds=10, **columns):
    X, y, X1, y1 = problem(n, p, family, **columns)
    if family == "gaussian" and l1_ratio < 1:  # glmnet's mix is ours only at unit variance
        y, y1 = y / y.std(), y1 / y.std()
    quality = fresh_deviance(family, X1, y1)
    folds = np.arange(n) % folds  # the same for everyone, since folds move the chosen penalty
    model = sw.ElasticNet(family=family, l1_ratio=l1_ratio, cv=PredefinedSplit(folds))
    runners = {"shrinkwood": harness.python(lambda: model.fit(X, y), quality)}
    if family == "gaussian" and l1_ratio == 1 and n > p:
        runners["scikit-learn"] = harness.python(lambda: scaled_lasso_cv(X, y, folds), quality)
    return runners | {"glmnet": glmnet(family, l1_ratio, folds, X, y, X1, y1)}


def register(name, floor, goal, n, p, **settings):
    def runners():
        return path_race(n, p, **settings)

    details = "".join(f", {key} {value}" for key, value in settings.items())
    runners.__doc__ = f"{n:,} × {p:,}, 100 penalties by cross-validation{details}"
    job(name, quality="held-out deviance", floor=floor, goal=goal)(runners)


register("lasso-tall", 14, 30, 40_000, 250)
register("lasso-wide", 5.5, 10, 400, 8000)
register("lasso-logit", 8, 15, 6000, 200, family="logit")
register("lasso-poisson", 2, None, 6000, 200, family="poisson")
register("lasso-probit", 2, None, 3000, 100, family="probit")
register("lasso-multinomial", 2, None, 3000, 60, family="multinomial")
register("lasso-correlated", 2, None, 5000, 250, correlation=0.95)
register("lasso-correlated-wide", 2, None, 400, 8000, correlation=0.95)
register("lasso-correlated-logit", 2, None, 3000, 100, family="logit", correlation=0.95)
register("lasso-wide-logit", 2, None, 400, 8000, family="logit")
register("lasso-sparse-logit", 2, None, 10_000, 20_000, family="logit", density=0.003)
register("lasso-square", 2, None, 1000, 800)
register("lasso-small", 1, None, 100, 10)
register("lasso-small-logit", 1, None, 100, 10, family="logit")
register("lasso-narrow-logit", 2, None, 100_000, 30, family="logit", folds=5)
register("enet-tall", 2, None, 40_000, 250, l1_ratio=0.5)
register("enet-wide", 2, None, 400, 8000, l1_ratio=0.5)
register("enet-logit", 2, None, 6000, 200, family="logit", l1_ratio=0.5)
register("ridge-logit", 2, None, 6000, 200, family="logit", l1_ratio=0.0)


def ridge_race(n, p):
    X, y, X1, y1 = problem(n, p)
    quality = fresh_deviance("gaussian", X1, y1)

    def peer():
        from sklearn.linear_model import RidgeCV

        return RidgeCV(alphas=n * np.geomspace(1e3, 1e-4, 100)).fit(X, y)

    return {
        "shrinkwood": harness.python(lambda: sw.Ridge().fit(X, y), quality),
        "scikit-learn": harness.python(peer, quality),
    }


@job("ridge", quality="held-out MSE", floor=45, goal=80)
def ridge():
    """20,000 × 300, 100 penalties by leave-one-out"""
    return ridge_race(20_000, 300)


@job("ridge-wide", quality="held-out MSE")
def ridge_wide():
    """400 × 8,000, 100 penalties by leave-one-out"""
    return ridge_race(400, 8000)


@job("ridge-small", quality="held-out MSE")
def ridge_small():
    """100 × 10, 100 penalties by leave-one-out"""
    return ridge_race(100, 10)


@job("lasso-formula", floor=12)
def lasso_formula():
    """40,000 × 250 from a data frame and a formula, 100 penalties, 10 folds"""
    X, y, _, _ = problem(40_000, 250)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    return {
        "shrinkwood": harness.python(lambda: sw.Lasso("y ~ .").fit(table)),
        "scikit-learn": harness.python(lambda: scaled_lasso_cv(X, y, np.arange(len(y)) % 10)),
    }


def scikit_lasso():
    from sklearn.linear_model import Lasso

    return Lasso(alpha=0.05)


@job("lasso-small-given")
def lasso_small_given():
    """100 × 10 at a given penalty"""
    X, y, _, _ = problem(100, 10)
    return {
        "shrinkwood": harness.python(lambda: sw.Lasso(lam=0.05).fit(X, y)),
        "scikit-learn": harness.python(lambda: scikit_lasso().fit(X, y)),
    }


def prediction_race(n):
    X, y, _, _ = problem(1000, 20)
    new = harness.generator(1).standard_normal((n, 20))
    ours, theirs = sw.Lasso(lam=0.05).fit(X, y), scikit_lasso().fit(X, y)
    return {
        "shrinkwood": harness.python(lambda: ours.predict(new)),
        "scikit-learn": harness.python(lambda: theirs.predict(new)),
    }


@job("lasso-predict-one")
def predict_one():
    """One row of 20 columns"""
    return prediction_race(1)


@job("lasso-predict-million")
def predict_million():
    """A million rows of 20 columns"""
    return prediction_race(1_000_000)


def factor_race(n, levels, family="gaussian", l1_ratio=1.0):
    """Our time includes building the design from the table; glmnet is given its matrix."""
    rng = harness.generator()
    numbers = rng.standard_normal((n + FRESH, 5))
    table, eta = pd.DataFrame(numbers).add_prefix("x"), numbers[:, 0] + numbers[:, 1] / 2
    blocks = [sparse.csr_array(numbers)]
    for k, count in enumerate(levels):
        codes = rng.integers(count, size=n)
        codes = np.unique(np.append(codes, rng.choice(codes, FRESH)), return_inverse=True)[1]
        eta = eta + rng.standard_normal(count)[codes] / 2
        table[f"f{k}"] = pd.Categorical(codes)
        blocks.append(sparse.eye_array(codes.max() + 1, format="csr")[codes][:, 1:])
    y = eta + rng.standard_normal(len(eta))
    table["y"] = y = y / y[:n].std() if family == "gaussian" else (y > 0).astype(int)
    X, folds, train = sparse.hstack(blocks, format="csr"), np.arange(n) % 10, table[:n]
    model = sw.ElasticNet("y ~ .", family=family, l1_ratio=l1_ratio, cv=PredefinedSplit(folds))
    quality = fresh_deviance(family, X[n:], y[n:])
    return {
        "shrinkwood": harness.python(lambda: model.fit(train), quality),
        "glmnet": glmnet(family, l1_ratio, folds, X[:n], y[:n], X[n:], y[n:]),
    }


@job("lasso-factors", quality="held-out deviance", floor=5.5, goal=12)
def lasso_factors():
    """30,000 rows from a formula: 5 numbers, and factors of 3,000, 1,000 and 50 levels"""
    return factor_race(30_000, [3000, 1000, 50])


@job("lasso-factors-logit", quality="held-out deviance", floor=2)
def lasso_factors_logit():
    """10,000 rows in two classes: 5 numbers, and factors of 3,000 and 2,500 levels"""
    return factor_race(10_000, [3000, 2500], "logit")


@job("ridge-factors", quality="held-out deviance", floor=2)
def ridge_factors():
    """10,000 rows from a formula: 5 numbers, and factors of 3,000 and 2,500 levels"""
    return factor_race(10_000, [3000, 2500], l1_ratio=0.0)
