"""A forest averages deep trees, and more never hurt; boosting adds small ones, and must stop."""

import shrinkwood as sw

data = sw.datasets.load("hitters").dropna()
train, test = data[::2], data[1::2]
models = {
    "tree": sw.TreeRegressor("log(Salary) ~ .").fit(train),
    "forest": sw.ForestRegressor("log(Salary) ~ .").fit(train),
    "boosting": sw.BoostingRegressor("log(Salary) ~ .").fit(train),
}
print(sw.evaluate(models, test)[["n", "mse", "mse_se", "r2"]].round(3))
sw.plot.tree_count(models["forest"]).savefig("forest_trees.png")
sw.plot.tree_count(models["boosting"]).savefig("forest_and_boosting.png")
