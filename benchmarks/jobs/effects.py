"""Double machine learning with boosting, against DoubleML with LightGBM."""

import numpy as np
from scipy.special import expit

import shrinkwood as sw
from benchmarks.harness import generator, job, python


@job("dml", quality="distance to the true effect", floor=2.5, goal=5)
def boosting():
    """Two arms, 5 folds, each side's default boosting, 50,000 × 30"""
    random = generator()
    X = random.normal(size=(50_000, 30))
    curve = np.sin(2 * X[:, 0]) + np.abs(X[:, 1]) - 0.8 + X[:, 2] * X[:, 3] / 2
    d = (random.random(len(X)) < expit(0.7 * curve)).astype(int)
    y = d + curve + X[:, 4] + random.normal(size=len(X))

    def ours():
        return sw.DML(learner="boosting").fit(X, y, treatment=d).average_effect()["estimate"]

    def theirs():
        from doubleml import DoubleMLData, DoubleMLIRM
        from lightgbm import LGBMClassifier, LGBMRegressor

        learners = LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1)
        return DoubleMLIRM(DoubleMLData.from_arrays(X, y, d), *learners).fit().coef[0]

    def distance(estimate):
        return abs(float(estimate) - 1)

    return {"shrinkwood": python(ours, distance), "DoubleML": python(theirs, distance)}
