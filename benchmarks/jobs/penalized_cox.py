"""The Cox lasso against glmnet, on the same folds and under the same rule for ties."""

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

import shrinkwood as sw
from benchmarks import harness
from benchmarks.harness import job
from benchmarks.jobs.penalized import FRESH, chained_columns

_R_DEVIANCE = (
    'eta <- drop(predict(fit, X1, s = "lambda.min")); rows <- order(-t1); '
    "-2 * mean(e1[rows] * (eta[rows] - log(cumsum(exp(eta[rows])))))"
)


@job("lasso-cox", quality="held-out deviance", floor=3, goal=8)
def lasso_cox():
    """5,000 × 200, 100 penalties by 10 folds, a third censored"""
    n, random = 5000, harness.generator()
    X = chained_columns(random, n + FRESH, 200, 0.6)
    eta = X[:, random.choice(200, 15, replace=False)] @ random.standard_normal(15)
    time, leaves = random.exponential(np.exp(-eta / eta.std())), random.exponential(2, len(X))
    t, e, fold = np.minimum(time, leaves), 1.0 * (time <= leaves), np.arange(n) % 10
    data = pd.DataFrame(X[:n]).add_prefix("x").assign(t=t[:n], e=e[:n])
    model = sw.Lasso("Surv(t, e) ~ .", family="cox", cv=PredefinedSplit(fold))

    def deviance(fitted):
        rows = n + np.argsort(-t[n:])
        eta = X[rows] @ fitted.coef_
        return -2 * np.mean(e[rows] * (eta - np.log(np.cumsum(np.exp(eta)))))

    call = 'cv.glmnet(X, survival::Surv(t, e), family = "cox", cox.ties = "efron", foldid = fold)'
    inputs = {"X": X[:n], "t": t[:n], "e": e[:n], "X1": X[n:], "t1": t[n:], "e1": e[n:]}
    return {
        "shrinkwood": harness.python(lambda: model.fit(data), deviance),
        "glmnet": harness.r("glmnet", call, quality=_R_DEVIANCE, fold=fold + 1, **inputs),
    }
