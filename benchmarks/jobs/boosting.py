"""Boosting against LightGBM, XGBoost and scikit-learn, with the same trees asked of each."""

from functools import cache, partial

import numpy as np
import pandas as pd

import shrinkwood as sw
from benchmarks.harness import generator, job, python
from shrinkwood.families.losses import log_loss, poisson_deviance, squared_error


def _table(n, p, loss, seed):
    """Friedman's smooth signal in five of the columns, seen through the noise of a loss."""
    rng = generator(seed)
    X = rng.uniform(size=(n, p))
    x = X.T
    signal = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    if loss == "poisson":
        return X, rng.poisson(np.exp(signal / 8 - 1))
    y = signal + rng.normal(size=n)
    if loss == "squared":
        return X, y
    return X, np.digitize(y, [14.5] if loss == "logistic" else [10, 13, 16, 19])


def _shrinkwood(loss, n_trees, **options):
    settings = {"learning_rate": 0.1, "max_leaves": 31, "min_leaf": 20, "early_stopping": False}
    if loss in ("squared", "poisson"):
        return sw.BoostingRegressor(loss=loss, n_trees=n_trees, **settings, **options)
    return sw.BoostingClassifier(n_trees=n_trees, **settings, **options)


def _lightgbm(loss, n_trees):
    import lightgbm

    if loss in ("squared", "poisson"):
        objective = "l2" if loss == "squared" else loss
        return lightgbm.LGBMRegressor(n_estimators=n_trees, objective=objective, verbose=-1)
    return lightgbm.LGBMClassifier(n_estimators=n_trees, verbose=-1)


def _xgboost(loss, n_trees):
    import xgboost

    settings = {"learning_rate": 0.1, "max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
    if loss in ("squared", "poisson"):
        objective = "reg:squarederror" if loss == "squared" else "count:poisson"
        return xgboost.XGBRegressor(n_estimators=n_trees, objective=objective, **settings)
    return xgboost.XGBClassifier(n_estimators=n_trees, **settings)


def _scikit_learn(loss, n_trees):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    settings = {"max_iter": n_trees, "early_stopping": False}
    if loss in ("squared", "poisson"):
        name = "squared_error" if loss == "squared" else loss
        return HistGradientBoostingRegressor(loss=name, **settings)
    return HistGradientBoostingClassifier(**settings)


_MAKERS = {
    "shrinkwood": _shrinkwood,
    "LightGBM": _lightgbm,
    "XGBoost": _xgboost,
    "scikit-learn": _scikit_learn,
}


def _fit(make, loss, n_trees, X, y):
    return make(loss, n_trees).fit(X, y)


def _held_out_loss(loss, X, y, model):
    if loss in ("logistic", "multiclass"):
        return log_loss(y, model.predict_proba(X)).mean()
    return (squared_error if loss == "squared" else poisson_deviance)(y, model.predict(X)).mean()


def _fit_race(n, p, loss, n_trees):
    training, quality = (
        _table(n, p, loss, 0),
        partial(_held_out_loss, loss, *_table(50_000, p, loss, 1)),
    )
    return {
        name: python(partial(_fit, make, loss, n_trees, *training), quality)
        for name, make in _MAKERS.items()
    }


@job("boosting", quality="held-out squared error", floor=3.7, goal=5)
def squared():
    """200 trees of 31 leaves, 200,000 × 30"""
    return _fit_race(200_000, 30, "squared", 200)


@job("boosting-logistic", quality="held-out log loss", floor=2.2, goal=5)
def logistic():
    """Two classes, 200 trees of 31 leaves, 200,000 × 30"""
    return _fit_race(200_000, 30, "logistic", 200)


@job("boosting-multiclass", quality="held-out log loss")
def multiclass():
    """Five classes, 100 rounds, 50,000 × 12"""
    return _fit_race(50_000, 12, "multiclass", 100)


@job("boosting-poisson", quality="held-out deviance")
def poisson():
    """Counts, 100 trees, 500,000 × 10"""
    return _fit_race(500_000, 10, "poisson", 100)


@job("boosting-wide", quality="held-out squared error")
def wide():
    """100 trees, 5,000 × 300"""
    return _fit_race(5_000, 300, "squared", 100)


@job("boosting-small", quality="held-out squared error")
def small():
    """Each package's defaults, 100 × 10"""
    race = _fit_race(100, 10, "squared", 100)
    X, y = _table(100, 10, "squared", 0)
    quality = partial(_held_out_loss, "squared", *_table(50_000, 10, "squared", 1))
    return race | {"shrinkwood": python(lambda: sw.BoostingRegressor().fit(X, y), quality)}


@job("boosting-small-tuned", quality="held-out squared error")
def small_tuned():
    """Our defaults, against LightGBM at settings that reach their loss, 100 × 10"""
    X, y = _table(100, 10, "squared", 0)
    quality = partial(_held_out_loss, "squared", *_table(50_000, 10, "squared", 1))

    def theirs():
        settings = {"num_leaves": 3, "min_child_samples": 3, "extra_trees": True}
        return _lightgbm("squared", 200).set_params(**settings).fit(X, y)

    return {
        "shrinkwood": python(lambda: sw.BoostingRegressor().fit(X, y), quality),
        "LightGBM": python(theirs, quality),
    }


@job("boosting-formula", quality="held-out squared error")
def formula():
    """100 trees on a table with gaps and factors of 5, 30 and 200 levels, 100,000 × 13"""
    X, y = _table(150_000, 10, "squared", 0)
    rng = generator(1)
    table = pd.DataFrame(np.where(rng.uniform(size=X.shape) < 0.05, np.nan, X)).add_prefix("x")
    for n_levels in (5, 30, 200):
        level = rng.integers(n_levels, size=len(y))
        table[f"g{n_levels}"], y = pd.Categorical(level), y + rng.normal(size=n_levels)[level]
    X, data = table[:100_000], table.assign(y=y)[:100_000]
    quality = partial(_held_out_loss, "squared", table[100_000:], y[100_000:])
    ours = _shrinkwood("squared", 100, formula="y ~ .")
    return {"shrinkwood": python(lambda: ours.fit(data), quality)} | {
        name: python(partial(_fit, _MAKERS[name], "squared", 100, X, data["y"]), quality)
        for name in ("LightGBM", "scikit-learn")
    }


def _prediction_race(n):
    training, (X, y) = _table(50_000, 30, "squared", 0), _table(n, 30, "squared", 1)
    fitted = cache(lambda make: _fit(make, "squared", 200, *training))

    def error(predicted):
        return squared_error(y, predicted).mean()

    return {
        name: python(lambda make=make: fitted(make).predict(X), error if n > 1 else None)
        for name, make in _MAKERS.items()
    }


@job("bagging", quality="held-out squared error")
def bagging():
    """50 unpruned trees with leaves of 5 rows, 5,000 × 10"""
    from sklearn.ensemble import BaggingRegressor
    from sklearn.tree import DecisionTreeRegressor

    training, new = _table(5_000, 10, "squared", 0), _table(5_000, 10, "squared", 1)
    tree = DecisionTreeRegressor(min_samples_leaf=5)
    models = {
        "shrinkwood": sw.BaggingRegressor(n_estimators=50),
        "scikit-learn": BaggingRegressor(tree, 50, oob_score=True, n_jobs=-1, random_state=0),
    }
    quality = partial(_held_out_loss, "squared", *new)
    return {name: python(partial(model.fit, *training), quality) for name, model in models.items()}


@job("boosting-predict-one")
def predict_one():
    """One row through 200 trees of 31 leaves"""
    return _prediction_race(1)


@job("boosting-predict-million", quality="held-out squared error")
def predict_million():
    """1,000,000 rows through 200 trees of 31 leaves"""
    return _prediction_race(1_000_000)


def _postcodes(n, seed):
    """Ten numbers, four small factors and one of 2,800 levels, of which some are common."""
    X, y = _table(n, 10, "squared", seed)
    table, rng, effects = pd.DataFrame(X).add_prefix("x"), generator(seed + 2), generator(4)
    for n_levels in (2, 4, 7, 12, 2_800):
        frequency = 1 / np.sqrt(np.arange(1, n_levels + 1))
        level = rng.choice(n_levels, n, p=frequency / frequency.sum())
        if seed == 0:
            level[:n_levels] = np.arange(n_levels)
        table[f"g{n_levels}"] = np.char.add("level", level.astype(str))
        y = y + effects.normal(size=n_levels)[level]
    return table.assign(y=y)


@job("ensemble-levels", quality="held-out squared error")
def ensemble_levels():
    """Each package's defaults, 10,000 × 15 with a factor of 2,800 levels"""
    train, test = _postcodes(10_000, 0), _postcodes(10_000, 1)
    X, new = train.drop(columns="y"), test.drop(columns="y")

    def theirs():
        from catboost import CatBoostRegressor

        factors = list(X.select_dtypes(exclude="number"))
        peer = CatBoostRegressor(cat_features=factors, verbose=0, allow_writing_files=False)
        return peer.fit(X, train["y"])

    quality = partial(_held_out_loss, "squared", new, test["y"])
    return {
        "shrinkwood": python(lambda: sw.Ensemble("y ~ .").fit(train), quality),
        "CatBoost": python(theirs, quality),
    }
