"""A tree cuts the predictors into rectangles; cross-validation says how many are worth keeping."""

import shrinkwood as sw

data = sw.datasets.load("hitters")
small = sw.TreeRegressor("log(Salary) ~ Years + Hits", max_leaves=3, alpha=0).fit(data)
print(small.nodes())
sw.plot.tree(small).savefig("baseball_tree.png")
sw.plot.boundary(small, data).savefig("baseball_regions.png")

pruned = sw.TreeRegressor("log(Salary) ~ Years + Hits", rule="1se").fit(data)
print(pruned.rules())
sw.plot.pruning(pruned, alpha=[3, 15]).savefig("baseball_cost.png")
sw.plot.pruning(pruned).savefig("baseball_pruning.png")
