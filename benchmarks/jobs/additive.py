"""Additive models, with their smoothness chosen, against mgcv's fastest fit."""

import numpy as np
import pandas as pd
from scipy.special import expit

import shrinkwood as sw
from benchmarks.harness import generator, job, python, r


def curves(n, seed, is_binary):
    """Six curves, two lines and four columns of noise; uniform, Gaussian and skewed."""
    rng = generator(seed)
    X = np.hstack([rng.random((n, 4)), rng.normal(size=(n, 4)), rng.lognormal(0, 0.7, (n, 4))])
    signal = np.sin(6 * X[:, 0]) + np.exp(-40 * (X[:, 1] - 0.4) ** 2) + X[:, 2] - 2
    signal += np.tanh(2 * X[:, 4]) + X[:, 5] ** 2 / 4 + X[:, 6] / 2
    signal += np.log(X[:, 8]) + np.minimum(X[:, 9], 2) / 2
    y = rng.random(n) < expit(signal) if is_binary else signal + rng.normal(size=n)
    return pd.DataFrame(X).add_prefix("x").assign(y=y.astype(float))


def _runners(n, is_binary):
    data, new = curves(n, 0, is_binary), curves(20_000, 1, is_binary)
    formula = "y ~ " + " + ".join(f"s({name})" for name in data.columns.drop("y"))
    model = sw.GAM(formula, family="logit" if is_binary else "gaussian")

    def squared_error(fit):
        predicted = fit.predict_proba(new)[:, 1] if is_binary else fit.predict(new)
        return np.mean((new["y"] - predicted) ** 2)

    family = "binomial" if is_binary else "gaussian"
    return {
        "shrinkwood": python(lambda: model.fit(data), squared_error),
        "bam": r(
            "mgcv",
            f"bam({formula}, {family}, d, discrete = TRUE)",
            quality='mean((new$y - predict(fit, new, type = "response", discrete = FALSE))^2)',
            d=data,
            new=new,
        ),
    }


@job("gam", quality="held-out MSE", floor=3, goal=12)
def tall():
    """Twelve smooths, 100,000 rows."""
    return _runners(100_000, is_binary=False)


@job("gam-logit", quality="held-out Brier score", floor=2, goal=5)
def logit():
    """Twelve smooths, 100,000 rows, two classes."""
    return _runners(100_000, is_binary=True)


@job("gam-small", quality="held-out MSE")
def small():
    """Twelve smooths, 500 rows."""
    return _runners(500, is_binary=False)
