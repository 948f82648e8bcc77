"""Bagging steadies an unstable learner, such as one nearest neighbour, and does little for OLS."""

import numpy as np
import pandas as pd

import shrinkwood as sw


def draw(n, rng):
    x1, x2 = rng.uniform(-2, 2, (2, n))
    y = x1 + x2 + rng.normal(size=n)
    return pd.DataFrame({"x1": x1, "x2": x2, "y": y, "side": np.where(y > 0, "above", "below")})


rng = np.random.default_rng(0)
train, test = draw(150, rng), draw(5000, rng)

neighbour = sw.KNNClassifier("side ~ x1 + x2", k=1).fit(train)
# A full-size resample holds a given row 63% of the time, so the nearest would still win the vote.
bagged = sw.BaggingClassifier(neighbour, subsample=0.2).fit(train)
print(sw.evaluate({"one neighbour": neighbour, "bagged": bagged}, test)[["mse", "accuracy"]])
sw.plot.boundary(neighbour, train).savefig("bagging_before.png")
sw.plot.boundary(bagged, train).savefig("bagging.png")

line = sw.OLS("y ~ x1 + x2").fit(train)
lines = sw.BaggingRegressor(line).fit(train)
print(sw.evaluate({"OLS": line, "bagged OLS": lines}, test)[["mse", "r2"]])
