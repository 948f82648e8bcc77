"""Pruned trees, forests and causal forests."""

import numpy as np
import pandas as pd
from scipy import sparse

import shrinkwood as sw
from benchmarks.harness import generator, job, python, r

HELD_OUT = 20_000


def friedman(n, p, seed=0, noise=1.0):
    """Friedman's smooth signal in five of p uniform columns."""
    rng = generator(seed)
    X = rng.uniform(size=(n, p))
    signal = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2
    return X, signal + 10 * X[:, 3] + 5 * X[:, 4] + noise * rng.normal(size=n)


def classes(n, p, n_classes, seed=0):
    X, y = friedman(n, p, seed, noise=2.0)
    edges = np.quantile(friedman(10_000, 5, 9, 2.0)[1], np.arange(1, n_classes) / n_classes)
    return X, np.searchsorted(edges, y)


def survey(n, seed=0):
    """Whole numbers and factors, as in a questionnaire."""
    rng = generator(seed)
    table = pd.DataFrame({f"q{j}": rng.integers(1, 8, n) for j in range(6)})
    table["age"], table["income"] = rng.integers(18, 80, n), rng.lognormal(size=n)
    y = np.sin(table["age"] / 10) + np.log(table["income"]) * (table["q0"] > 3) + rng.normal(size=n)
    for size in (2, 3, 5, 12):
        codes = rng.integers(size, size=n)
        table[f"f{size}"] = pd.Categorical.from_codes(codes, [f"level{k:02}" for k in range(size)])
        y += np.cos(3.0 * codes) / 2
    return table.assign(y=y)


def squared_error(X, y):
    return lambda model: np.mean((model.predict(X) - y) ** 2)


def brier(X, y):
    return lambda model: np.sum((model.predict_proba(X) - np.eye(y.max() + 1)[y]) ** 2) / len(y)


def forest_makers(kind, n_trees, max_features, min_leaf):
    """For each package, a function that makes the same unfitted forest."""

    def peer(package):
        module = __import__(f"{package}.ensemble", fromlist=["ensemble"])
        settings = {"max_features": max_features, "min_samples_leaf": min_leaf, "random_state": 0}
        return getattr(module, f"RandomForest{kind}")(n_trees, n_jobs=-1, **settings)

    return {
        "shrinkwood": lambda: getattr(sw, f"Forest{kind}")(
            n_trees=n_trees, max_features=max_features, min_leaf=min_leaf
        ),
        "oneDAL": lambda: peer("sklearnex"),
        "scikit-learn": lambda: peer("sklearn"),
    }


def fitting(makers, X, y, quality):
    return {name: python(lambda m=make: m().fit(X, y), quality) for name, make in makers.items()}


def predicting(makers, X, y, new):
    def runner(make):
        fitted = []

        def predict():
            if not fitted:  # in the first run, which never counts
                fitted.append(make().fit(X, y))
            return fitted[0].predict(new)

        return python(predict)

    return {name: runner(make) for name, make in makers.items()}


def rpart(train, test):
    return r(
        "rpart",
        "{ tree <- rpart(y ~ ., train, cp = 0, minbucket = 7, minsplit = 20, xval = 10,"
        " maxsurrogate = 0, maxcompete = 0);"
        " prune(tree, tree$cptable[which.min(tree$cptable[, 'xerror']), 'CP']) }",
        quality="mean((predict(fit, test) - test$y)^2)",
        train=train,
        test=test,
    )


def pruned_tree(train, test):
    model = sw.TreeRegressor("y ~ .", min_leaf=7, min_split=20)
    ours = python(lambda: model.fit(train), squared_error(test, test["y"]))
    return {"shrinkwood": ours, "rpart": rpart(train, test)}


@job("tree", quality="held-out MSE", floor=10, goal=20)
def tree():
    """Tree pruned by 10 folds, 40,000 × 20."""
    samples = friedman(40_000, 20), friedman(HELD_OUT, 20, 1)
    return pruned_tree(*(pd.DataFrame(X).add_prefix("x").assign(y=y) for X, y in samples))


@job("tree-survey", quality="held-out MSE", floor=5)
def tree_survey():
    """Tree pruned by 10 folds, 40,000 rows of factors and whole numbers."""
    return pruned_tree(survey(40_000), survey(HELD_OUT, 1))


@job("tree-small")
def tree_small():
    """Unpruned tree, 100 × 10."""
    from sklearn.tree import DecisionTreeRegressor

    makers = {
        "shrinkwood": lambda: sw.TreeRegressor(alpha=0, min_leaf=1),
        "scikit-learn": DecisionTreeRegressor,
    }
    return fitting(makers, *friedman(100, 10), None)


@job("forest-regression", quality="held-out MSE", floor=5, goal=8)
def forest_regression():
    """Regression forest, 100 trees, 40,000 × 21."""
    quality = squared_error(*friedman(HELD_OUT, 21, 1))
    return fitting(forest_makers("Regressor", 100, 7, 5), *friedman(40_000, 21), quality)


@job("forest-classification", quality="Brier", floor=4.5, goal=8)
def forest_classification():
    """Classification forest, 100 trees, 40,000 × 25."""
    quality = brier(*classes(HELD_OUT, 25, 2, 1))
    return fitting(forest_makers("Classifier", 100, 5, 1), *classes(40_000, 25, 2), quality)


@job("forest-ten-classes", quality="Brier")
def forest_ten_classes():
    """Forest for ten classes, 100 trees, 40,000 × 25."""
    quality = brier(*classes(HELD_OUT, 25, 10, 1))
    return fitting(forest_makers("Classifier", 100, 5, 1), *classes(40_000, 25, 10), quality)


@job("forest-wide", quality="held-out MSE")
def forest_wide():
    """Regression forest, 100 trees, 1,000 × 900."""
    quality = squared_error(*friedman(2_000, 900, 1))
    return fitting(forest_makers("Regressor", 100, 300, 5), *friedman(1_000, 900), quality)


@job("forest-small", quality="held-out MSE")
def forest_small():
    """Regression forest, 100 trees, 100 × 10."""
    quality = squared_error(*friedman(HELD_OUT, 10, 1))
    return fitting(forest_makers("Regressor", 100, 3, 5), *friedman(100, 10), quality)


@job("forest-survey", quality="held-out MSE")
def forest_survey():
    """Regression forest from a formula, 100 trees, 40,000 rows of factors and whole numbers."""
    train, test = survey(40_000), survey(HELD_OUT, 1)
    model = sw.ForestRegressor("y ~ .", n_trees=100, max_features=4)
    ranger = r(
        "ranger",
        "ranger(y ~ ., train, num.trees = 100, mtry = 4, min.bucket = 5,"
        " respect.unordered.factors = 'order', num.threads = parallel::detectCores())",
        quality="mean((predict(fit, test)$predictions - test$y)^2)",
        train=train,
        test=test,
    )
    ours = python(lambda: model.fit(train), squared_error(test, test["y"]))
    return {"shrinkwood": ours, "ranger": ranger}


def documents(n, seed=0):
    """Counts of 60 words among 10,000, whose frequencies follow Zipf's law."""
    rng, frequency = generator(seed), 1 / np.arange(10, 10_010)
    words = rng.choice(10_000, 60 * n, p=frequency / frequency.sum()).astype(np.int32)
    rows = np.arange(n, dtype=np.int32).repeat(60)
    X = sparse.csr_matrix((np.ones(60 * n), (rows, words)), (n, 10_000))
    return X, X @ (np.arange(10_000) % 10 == 0) + rng.normal(size=n)


@job("forest-sparse", quality="held-out MSE")
def forest_sparse():
    """Regression forest, 100 trees, 5,000 documents × 10,000 words."""
    makers = forest_makers("Regressor", 100, 500, 5)
    del makers["oneDAL"]  # it hands sparse input to scikit-learn
    return fitting(makers, *documents(5_000), squared_error(*documents(2_000, 1)))


@job("forest-predict-sparse")
def forest_predict_sparse():
    """5,000 documents × 10,000 words through 100 trees."""
    makers = forest_makers("Regressor", 100, 500, 5)
    del makers["oneDAL"]
    return predicting(makers, *documents(5_000), documents(5_000, 1)[0])


@job("boosting-sparse", quality="held-out MSE")
def boosting_sparse():
    """100 trees of 31 leaves, 5,000 documents × 10,000 words."""
    makers = {
        "shrinkwood": lambda: sw.BoostingRegressor(
            max_leaves=31, min_leaf=20, early_stopping=False
        ),
        "LightGBM": lambda: __import__("lightgbm").LGBMRegressor(verbose=-1),
    }
    return fitting(makers, *documents(5_000), squared_error(*documents(2_000, 1)))


@job("forest-predict-row")
def forest_predict_row():
    """One row through 100 trees grown on 40,000 × 21."""
    makers = forest_makers("Regressor", 100, 7, 5)
    return predicting(makers, *friedman(40_000, 21), friedman(1, 21, 1)[0])


@job("forest-predict-million")
def forest_predict_million():
    """A million rows through 100 trees grown on 40,000 × 21."""
    makers = forest_makers("Regressor", 100, 7, 5)
    return predicting(makers, *friedman(40_000, 21), friedman(1_000_000, 21, 1)[0])


def confounded(n, seed=0):
    """Predictors, outcome, treatment and each row's true effect."""
    rng = generator(seed)
    X = rng.normal(size=(n, 10))
    w = (rng.uniform(size=n) < 1 / (1 + np.exp(-0.8 * X[:, 1]))).astype(float)
    effect = np.maximum(X[:, 0], 0) + 0.5 * np.tanh(X[:, 3])
    return X, effect * w + X[:, 1] + np.minimum(X[:, 2], 0) + rng.normal(size=n), w, effect


@job("causal-forest", quality="MSE of effects", floor=10, goal=20)
def causal_forest():
    """Causal forest, 500 trees, 8,000 × 10."""
    (X, y, w, _), (new, _, _, effect) = confounded(8_000), confounded(5_000, 1)
    model = sw.CausalForest(n_trees=500)
    grf = r(
        "grf",
        "causal_forest(X, y, w, num.trees = 500, seed = 1)",
        quality="mean((predict(fit, new)$predictions - effect)^2)",
        X=X,
        y=y,
        w=w,
        new=new,
        effect=effect,
    )
    ours = python(lambda: model.fit(X, y, treatment=w), squared_error(new, effect))
    return {"shrinkwood": ours, "grf": grf}
