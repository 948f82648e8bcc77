"""Three ways to simplify a regression: choose terms, shrink them, or do both with the lasso."""

import matplotlib.pyplot as plt

import shrinkwood as sw

data = sw.datasets.load("prostate")
subset = sw.BestSubset("lpsa ~ .").fit(data)
ridge = sw.Ridge("lpsa ~ .").fit(data)
lasso = sw.Lasso("lpsa ~ .", rule="1se").fit(data)
print("Best subset by BIC:", subset.selected_)
print("Lasso:", lasso.selected_)
print(sw.compare("lpsa ~ .", data, models=["ols", "subset", "lasso", "ridge"]))

figure, axes = plt.subplots(1, 3, figsize=(15, 4.5), layout="constrained")
sw.plot.subsets(subset, ax=axes[0])
sw.plot.path(ridge, against="df", ax=axes[1])
sw.plot.path(lasso, against="norm", ax=axes[2])
figure.savefig("prostate.png")
