"""The learners at fixed settings, against the scikit-learn pipeline that does the same work."""

import warnings

import numpy as np
from sklearn import discriminant_analysis, naive_bayes, neighbors, neural_network, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shrinkwood as sw
from benchmarks.harness import generator, job, python


def calibrated(model):
    return CalibratedClassifierCV(model, ensemble=False)


def network(kind):
    return kind(
        hidden_layer_sizes=(16,), activation="tanh", solver="lbfgs", alpha=1.0, random_state=0
    )


# Name: rows, columns, then ours and theirs.
PAIRS = {
    "knn": (100_000, 6, lambda: (sw.KNNClassifier(k=15), neighbors.KNeighborsClassifier(15))),
    "knn-wide": (30_000, 40, lambda: (sw.KNNRegressor(k=15), neighbors.KNeighborsRegressor(15))),
    "svm": (6_000, 20, lambda: (sw.SVMClassifier(cost=1), calibrated(svm.SVC()))),
    "svr": (6_000, 20, lambda: (sw.SVMRegressor(cost=1), svm.SVR())),
    "svm-linear": (
        100_000,
        20,
        lambda: (sw.SVMClassifier(kernel="linear", cost=1), calibrated(svm.LinearSVC())),
    ),
    "mlp": (20_000, 20, lambda: (sw.MLPRegressor(penalty=1), network(neural_network.MLPRegressor))),
    "lda": (
        200_000,
        30,
        lambda: (sw.LDA(penalty=0), discriminant_analysis.LinearDiscriminantAnalysis("lsqr")),
    ),
    "naive-bayes": (200_000, 30, lambda: (sw.NaiveBayes(), naive_bayes.GaussianNB())),
}


def table(n, p, classes, seed):
    rng = generator(seed)
    X = rng.normal(size=(n, p))
    y = (X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + rng.normal(size=n)) / 1.87
    return X, (y > 0).astype(int) if classes else y


def race(make, n, p, n_new, *, timed_fit):
    warnings.simplefilter("ignore")
    ours, theirs = make()
    if type(ours) not in (sw.LDA, sw.NaiveBayes):
        theirs = make_pipeline(StandardScaler(), theirs)
    classes = hasattr(ours, "predict_proba")
    (X, y), (new, truth) = table(n, p, classes, 0), table(n_new, p, classes, 1)

    def runner(model):
        if not timed_fit:
            model.fit(X, y)

        def run():
            fit = model.fit(X, y) if timed_fit else model
            return fit.predict_proba(new)[:, 1] if classes else fit.predict(new)

        return python(run, lambda predicted: np.mean((predicted - truth) ** 2))

    return {"shrinkwood": runner(ours), "scikit-learn": runner(theirs)}


def register(name, n, p, make):
    def add(title, description, floor, *shape, timed_fit):
        def runners():
            return race(make, *shape, timed_fit=timed_fit)

        runners.__doc__ = description
        job(title, quality="squared error", floor=floor)(runners)

    add(name, f"Fit {n:,} × {p}, predict a tenth as many", 0.9, n, p, n // 10, timed_fit=True)
    add(f"{name}-small", "Fit 100 × 5, predict 100", 1, 100, 5, 100, timed_fit=True)
    add(f"{name}-predict-one", f"One row, from 2,000 × {p}", 1, 2000, p, 1, timed_fit=False)
    add(f"{name}-predict-many", f"{n:,} rows, from 2,000 × {p}", 1, 2000, p, n, timed_fit=False)


for name, (n, p, make) in PAIRS.items():
    register(name, n, p, make)
