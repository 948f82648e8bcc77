"""Principal components sum up sixteen measures of baseball players in a few axes."""

import shrinkwood as sw

data = sw.datasets.load("hitters")
pca = sw.PCA("~ . - Salary - League - Division - NewLeague").fit(data)
print(pca.summary())
sw.plot.scree(pca).savefig("components_scree.png")
sw.plot.circle(pca).savefig("components.png")
