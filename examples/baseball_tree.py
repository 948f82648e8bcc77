"""A tree cuts the predictors into rectangles; cross-validation says how many are worth keeping."""

import matplotlib.pyplot as plt

import shrinkwood as sw

data = sw.datasets.load("hitters")
tree = sw.TreeRegressor("log(Salary) ~ Years + Hits", rule="1se").fit(data)
print(tree.rules())

figure, axes = plt.subplots(1, 3, figsize=(17, 4.8), layout="constrained")
sw.plot.tree(tree, ax=axes[0])
sw.plot.boundary(tree, data, ax=axes[1])
sw.plot.pruning(tree, ax=axes[2])
figure.savefig("baseball_tree.png")
