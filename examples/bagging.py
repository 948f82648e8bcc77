"""Bagging steadies an unstable learner, such as one nearest neighbour, and does little for OLS."""

import matplotlib.pyplot as plt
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
figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
for ax, name, model in zip(axes, ["One neighbour", "Bagged"], [neighbour, bagged], strict=True):
    brier = np.mean((model.predict_proba(test)[:, 1] - (test["side"] == "below")) ** 2)
    sw.plot.boundary(model, train, ax=ax)
    ax.set_title(f"{name}: Brier score {brier:.3f} on new rows")
figure.savefig("bagging.png")

line = sw.OLS("y ~ x1 + x2").fit(train)
lines = sw.BaggingRegressor("y ~ x1 + x2", estimator=sw.OLS()).fit(train)
print(f"R² on new rows: OLS {line.score(test):.3f}, bagged OLS {lines.score(test):.3f}")
