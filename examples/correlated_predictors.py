"""Correlated predictors: unstable signs, a wrong nested choice, and intervals that fail.

The truth is y = 2 (x1 + x2 + x3), but x2 is nearly 3 x1, and x3 nearly x1 - x2.
"""

import numpy as np
import pandas as pd

import shrinkwood as sw

tables = [sw.datasets.collinear(random_state=seed) for seed in range(200)]
fits = [sw.OLS("y ~ x1 + x2 + x3").fit(table) for table in tables]
slopes = pd.DataFrame([fit.coef_ for fit in fits], columns=["slope 1", "slope 2", "slope 3"])
print(
    f"The first slope is 2, yet it is negative in {(slopes['slope 1'] < 0).mean():.0%} of samples."
)
sw.plot.pairs(slopes).savefig("correlated_slopes.png")

tests = [sw.anova("y ~ x1", "y ~ x1 + x2 + x3", data=table)["p_value"].iloc[1] for table in tables]
print(f"The F test keeps the wrong model y ~ x1 in {(pd.Series(tests) > 0.05).mean():.0%} of them.")

rng = np.random.default_rng(0)
box = pd.DataFrame(rng.uniform(-1, 1, (100, 3)) * [2, 6, 4], columns=["x1", "x2", "x3"])
box["y"] = 2 * box.sum(axis=1) + rng.normal(0, 0.5, len(box))
fresh = sw.datasets.collinear(1000, random_state=999)
models = {"x1 alone": sw.OLS("y ~ x1").fit(tables[0]), "all three": fits[0]}
for name, rows in {
    "On fresh rows:": fresh,
    "On rows that fill the box around the thin cloud:": box,
}.items():
    print(name)
    print(sw.evaluate(models, rows, level=0.95)[["mse", "coverage", "outside_domain"]].round(2))
sw.plot.predicted_against_observed(models["x1 alone"], box).savefig("correlated_predictors.png")
sw.plot.predicted_against_observed(models["all three"], box).savefig("correlated_full.png")

print("What can be concluded? In each of these sets, at least one predictor matters:")
print(sw.selection_tests("y ~ x1 + x2 + x3", tables[0]))
