"""Least squares, generalised linear models, best subsets and the bootstrap."""

import numpy as np
import pandas as pd

import shrinkwood as sw
from benchmarks.harness import generator, job, python, r


def correlated(n, p, rho=0.6, n_active=6):
    """Gaussian columns whose neighbours correlate at `rho`; a few of them matter."""
    rng = generator()
    X = rng.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    signal = 0.5 * X[:, rng.choice(p, n_active, replace=False)].sum(axis=1)
    return pd.DataFrame(X).add_prefix("x").assign(y=signal + rng.normal(size=n))


def survey(n):
    """Factors and a skewed number beside the Gaussian columns."""
    rng = generator(1)
    labels = np.array([f"level{k:02}" for k in range(12)])
    return correlated(n, 6).assign(
        age=rng.uniform(18, 80, n), region=rng.choice(labels, n), sex=rng.choice(["f", "m"], n)
    )


def spelt_out(data):
    return "y ~ " + " + ".join(data.columns.drop("y"))


def statsmodels_formula():
    import statsmodels.formula.api

    return statsmodels.formula.api


def ols_runners(formula, data, with_r=True):
    runners = {
        "shrinkwood": python(
            lambda: sw.OLS(formula).fit(data).coef_table(), lambda table: table.std_error.sum()
        ),
        "statsmodels": python(
            lambda: statsmodels_formula().ols(formula.replace("^", "**"), data).fit().bse, np.sum
        ),
    }
    lm = r("stats", f"summary(lm({formula}, d))", quality="sum(coef(fit)[, 2])", d=data)
    return runners | ({"lm": lm} if with_r else {})


@job("ols", quality="sum of errors", floor=4.5, goal=10)
def ols():
    """OLS from a formula with its table, 500,000 × 30"""
    data = correlated(500_000, 30)
    return ols_runners(spelt_out(data), data)


@job("ols-factors", quality="sum of errors", floor=2)
def ols_factors():
    """OLS with factors, a cubic and an interaction, 300,000 × 33"""
    formula = "y ~ x0 + x1 + x2 + x3 + x4 + x5 + age + I(age^2) + I(age^3) + region * sex"
    return ols_runners(formula, survey(300_000))


@job("ols-wide", quality="sum of errors", floor=2)
def ols_wide():
    """OLS from a formula with its table, 10,000 × 400"""
    data = correlated(10_000, 400)
    return ols_runners(spelt_out(data), data)


@job("ols-small", quality="sum of errors")
def ols_small():
    """OLS from a formula with its table, 100 × 6"""
    data = correlated(100, 6)
    return ols_runners(spelt_out(data), data, with_r=False)


def array_runners(n_fitted, n_predicted=0):
    from sklearn.linear_model import LinearRegression

    data = correlated(max(n_fitted, n_predicted), 10)
    X, y = np.ascontiguousarray(data.drop(columns="y")), data["y"].to_numpy()

    def runner(model):
        model.fit(X[:n_fitted], y[:n_fitted])
        if n_predicted:
            return python(lambda: model.predict(X[:n_predicted]))
        return python(lambda: model.fit(X, y))

    return {"shrinkwood": runner(sw.OLS()), "scikit-learn": runner(LinearRegression())}


@job("ols-small-arrays")
def ols_small_arrays():
    """OLS on arrays, 100 × 10"""
    return array_runners(100)


@job("ols-predict-one")
def ols_predict_one():
    """Predict one row of 10 columns"""
    return array_runners(1000, 1)


@job("ols-predict-million")
def ols_predict_million():
    """Predict 1,000,000 rows of 10 columns"""
    return array_runners(1000, 1_000_000)


def logit_runners(n, p):
    data = correlated(n, p)
    data["y"] = (data["y"] > 0).astype(int)
    formula = spelt_out(data)
    runners = {
        "shrinkwood": python(
            lambda: sw.GLM(formula).fit(data).coef_table(), lambda table: table.std_error.sum()
        ),
        "statsmodels": python(
            lambda: statsmodels_formula().logit(formula, data).fit(disp=False).bse, np.sum
        ),
    }
    glm = r("stats", "summary(glm(y ~ ., binomial, d))", quality="sum(coef(fit)[, 2])", d=data)
    return runners | ({"glm": glm} if n > 1000 else {})


@job("glm", quality="sum of errors", floor=2)
def glm():
    """Logit from a formula with its table, 200,000 × 30"""
    return logit_runners(200_000, 30)


@job("glm-small", quality="sum of errors")
def glm_small():
    """Logit from a formula with its table, 100 × 6"""
    return logit_runners(100, 6)


def subset_runners(data):
    call = "summary(regsubsets(y ~ ., d, nvmax = ncol(d) - 1, really.big = TRUE))"
    return {
        "shrinkwood": python(
            lambda: sw.BestSubset("y ~ .").fit(data), lambda model: model.subsets_.rss.sum()
        ),
        "leaps": r("leaps", call, quality="sum(fit$rss)", d=data),
    }


@job("subsets", quality="sum of RSS", floor=1000, goal=2000)
def subsets():
    """Best subset of every size, 1,000 × 42"""
    return subset_runners(correlated(1000, 42))


@job("subsets-noise", quality="sum of RSS")
def subsets_noise():
    """Best subset of every size, 300 × 36, no column mattering"""
    return subset_runners(correlated(300, 36, rho=0.9, n_active=0))


def bootstrap_runners(n, p, n_resamples):
    data = correlated(n, p)
    X, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    statistic = "function(d, i) .lm.fit(d[i, -1], d[i, 1])$coefficients"
    return {
        "shrinkwood": python(
            lambda: sw.bootstrap(sw.OLS("y ~ ."), data, n_resamples=n_resamples),
            lambda result: result.table.std_error.sum(),
        ),
        "boot": r(
            "boot",
            f"boot(cbind(y, 1, X), {statistic}, R = {n_resamples})",
            quality="sum(apply(fit$t, 2, sd))",
            X=X,
            y=y,
        ),
    }


@job("bootstrap", quality="sum of errors", floor=18, goal=40)
def bootstrap():
    """Bootstrap of OLS, 5,000 resamples, 2,000 × 10"""
    return bootstrap_runners(2000, 10, 5000)


@job("bootstrap-large", quality="sum of errors", floor=8)
def bootstrap_large():
    """Bootstrap of OLS, 300 resamples, 20,000 × 30"""
    return bootstrap_runners(20_000, 30, 300)
