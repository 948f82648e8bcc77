"""A comparison of seven models against the same nested comparison written with scikit-learn."""

import numpy as np
import pandas as pd

import shrinkwood as sw
from benchmarks.harness import generator, job, python

MODELS = ["baseline", "ols", "lasso", "ridge", "tree", "forest", "boosting"]


def _with_scikit_learn(X, y, n_folds):
    """The same line-up, plan and sizes, on every core. Gives the best held-out RMSE."""
    from sklearn import dummy, ensemble, linear_model, model_selection, tree
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    # Its pruning path has an entry per leaf; six values are the fewest that a user would try.
    alphas = {"ccp_alpha": np.var(y) * np.logspace(-4.5, -1.5, 6)}
    models = [
        dummy.DummyRegressor(),
        linear_model.LinearRegression(),
        make_pipeline(StandardScaler(), linear_model.LassoCV(cv=5, max_iter=5000)),
        make_pipeline(StandardScaler(), linear_model.RidgeCV(np.logspace(-2, 5, 100))),
        model_selection.GridSearchCV(tree.DecisionTreeRegressor(min_samples_leaf=5), alphas, cv=5),
        ensemble.RandomForestRegressor(200, max_features=1 / 3, min_samples_leaf=5),
        ensemble.HistGradientBoostingRegressor(max_iter=1000, early_stopping=True),
    ]
    folds = model_selection.KFold(n_folds, shuffle=True, random_state=0)
    options = {"scoring": "neg_mean_squared_error", "return_train_score": True, "n_jobs": -1}
    scores = [model_selection.cross_validate(m, X, y, cv=folds, **options) for m in models]
    return min(np.sqrt(-score["test_score"].mean()) for score in scores)


def _runners(data, n_folds):
    X = pd.get_dummies(data.drop(columns="y"), drop_first=True, dtype=float).to_numpy()
    return {
        "shrinkwood": python(
            lambda: sw.compare("y ~ .", data, models=MODELS).table["rmse"].min(), float
        ),
        "scikit-learn": python(lambda: _with_scikit_learn(X, data["y"].to_numpy(), n_folds), float),
    }


@job("compare-hitters", quality="best RMSE", floor=3)
def hitters():
    """Seven models, 10 nested folds, 263 × 19."""
    data = sw.datasets.load("hitters").dropna()
    return _runners(data.assign(y=np.log(data.pop("Salary"))), 10)


@job("compare-large", quality="best RMSE", floor=3)
def large():
    """Seven models, 5 nested folds, 50,000 × 30."""
    rng = generator()
    X = rng.normal(size=(50_000, 30))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3:8].sum(axis=1) / 2
    return _runners(pd.DataFrame(X).add_prefix("x").assign(y=y + rng.normal(size=len(y))), 5)
