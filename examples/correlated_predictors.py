"""Correlated predictors: unstable signs, a wrong nested choice, and intervals that fail.

The truth is y = 2 (x1 + x2 + x3), but x2 is nearly 3 x1, and x3 nearly x1 - x2.
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import shrinkwood as sw

tables = [sw.datasets.collinear(random_state=seed) for seed in range(200)]
slopes = np.array([sw.OLS("y ~ x1 + x2 + x3").fit(table).coef_ for table in tables])
print(f"The slope of x1 is 2, yet it is negative in {np.mean(slopes[:, 0] < 0):.0%} of samples.")

tests = [sw.anova("y ~ x1", "y ~ x1 + x2 + x3", data=table)["p_value"].iloc[1] for table in tables]
print(f"The F test keeps the wrong model y ~ x1 in {np.mean(np.array(tests) > 0.05):.0%} of them.")

axes = [np.linspace(-edge, edge, 11) for edge in (2, 6, 4)]
grid = pd.DataFrame(product(*axes), columns=["x1", "x2", "x3"])
grid["y"] = 2 * grid.sum(axis=1) + np.random.default_rng(0).normal(0, 0.5, len(grid))
small, full = (sw.OLS(formula).fit(tables[0]) for formula in ("y ~ x1", "y ~ x1 + x2 + x3"))
for name, rows in {
    "fresh rows": sw.datasets.collinear(1000, random_state=999),
    "the grid": grid,
}.items():
    interval = small.predict_interval(rows)
    covered = rows["y"].between(interval["low"], interval["high"]).mean()
    outside = full.outside_domain(rows).mean()
    print(
        f"On {name}, its 95% interval covers {covered:.0%}; {outside:.0%} are outside the domain."
    )

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(slopes[:, 0], slopes[:, 1], ".", alpha=0.5, label="One sample of 30 rows")
left.plot(2, 2, "k*", markersize=12, label="Truth")
left.axvline(0, color="grey")
left.set(xlabel="Slope of x1", ylabel="Slope of x2", title="The signs are unstable")
right.plot(grid["x1"], grid["x2"], ".", color="lightgrey", label="Grid")
right.plot(tables[0]["x1"], tables[0]["x2"], "o", label="Training rows")
right.set(xlabel="x1", ylabel="x2", title="The data covers a thin cloud")
for ax in (left, right):
    ax.legend()
figure.savefig("correlated_predictors.png")
