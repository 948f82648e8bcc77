"""A polynomial through ten points has no training error, and the worst on five other points."""

import numpy as np
import pandas as pd

import shrinkwood as sw

rng = np.random.default_rng(0)
x = np.append(np.arange(1.0, 11), [0.6, 2.5, 5.5, 7.5, 9.6])
data = pd.DataFrame({"x": x, "y": 2 + 0.8 * x + rng.normal(0, 1.2, 15)})
train, test = data[:10], data[10:]

models = {
    "line": sw.OLS("y ~ x").fit(train),
    "degree 9": sw.OLS("y ~ poly(x, 9)").fit(train),
    "3 neighbours": sw.KNNRegressor("y ~ x", k=3).fit(train),
}
errors = {"training": sw.evaluate(models, train)["mse"], "test": sw.evaluate(models, test)["mse"]}
print(pd.DataFrame(errors).round(2))
sw.plot.fit(models, train, held_out=test).savefig("overfitting.png")
