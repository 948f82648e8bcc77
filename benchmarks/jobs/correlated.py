"""The tools for correlated predictors: partial least squares and the group lasso."""

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

import shrinkwood as sw
from benchmarks import harness
from benchmarks.harness import job
from benchmarks.jobs.penalized import problem


@job("pls", quality="least cross-validated MSE", floor=8, goal=20)
def pls():
    """2,000 × 500, up to 30 components, 10 folds"""
    X, y, _, _ = problem(2000, 500)
    fold = np.arange(len(y)) % 10
    model = sw.PLS(n_components=range(1, 31), cv=PredefinedSplit(fold))

    def ikpls():
        from ikpls.fast_cross_validation.numpy import PLS

        def mse(observed, predicted):
            return np.mean((predicted - observed) ** 2, axis=(1, 2))

        by_fold = PLS(algorithm=2).cross_validate(X, y, 30, fold, mse, n_jobs=1, verbose=0)
        return np.mean(list(by_fold.values()), axis=0)

    call = 'plsr(y ~ X, 30, scale = TRUE, validation = "CV", segments = split(seq_along(y), fold))'
    least = "min(fit$validation$PRESS) / length(y)"
    return {
        "shrinkwood": harness.python(lambda: model.fit(X, y), lambda m: m.tuning_["cv_mean"].min()),
        "ikpls": harness.python(ikpls, np.min),
        "pls": harness.r("pls", call, quality=least, X=X, y=y, fold=fold),
    }


@job("group-lasso", quality="least cross-validated MSE", floor=3, goal=8)
def group_lasso():
    """20,000 rows, 100 factors of 5 levels, 100 penalties, 10 folds"""
    rng = harness.generator()
    codes, effects = rng.integers(5, size=(20_000, 100)), 0.3 * rng.normal(size=(10, 5))
    y = effects[np.arange(10), codes[:, :10]].sum(axis=1) + rng.normal(size=len(codes))
    table = pd.DataFrame(codes).add_prefix("f").astype("category").assign(y=y)
    fold = np.arange(len(y)) % 10
    model = sw.Lasso("y ~ .", grouped=True, cv=PredefinedSplit(fold))
    # The peers are given columns that are orthonormal already, for the same objective.
    dummies = (codes.T[:, :, None] == np.arange(1, 5)) * 1.0
    blocks = np.linalg.qr(dummies - dummies.mean(axis=1, keepdims=True))[0] * np.sqrt(len(y))
    X = np.asfortranarray(np.hstack(blocks))

    def adelie():
        import adelie

        settings = {"groups": np.arange(0, 400, 4), "n_threads": 2, "progress_bar": False}
        settings["min_ratio"] = 1e-2  # its default path ends before the best penalty
        return adelie.cv_grpnet(X, adelie.glm.gaussian(y), n_folds=10, seed=0, **settings)

    call = 'cv.gglasso(X, y, rep(1:100, each = 4), pred.loss = "L2", foldid = fold + 1)'
    return {
        "shrinkwood": harness.python(lambda: model.fit(table), lambda m: m.path_["cv_mean"].min()),
        "adelie": harness.python(adelie, lambda fit: 2 * fit.avg_losses.min() + np.mean(y**2)),
        "gglasso": harness.r("gglasso", call, quality="min(fit$cvm)", X=X, y=y, fold=fold),
    }
