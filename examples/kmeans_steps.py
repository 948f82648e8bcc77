"""k-means from a poor start: rows join the nearest centre, and centres move to their rows' mean."""

import numpy as np
import pandas as pd

import shrinkwood as sw

means = np.repeat([[0, 0], [5, 1], [2, 5]], 25, axis=0)
data = pd.DataFrame(np.random.default_rng(0).normal(means, 0.9), columns=["x", "y"])

model = sw.KMeans("~ x + y", init=[[-1, -1], [1, -1], [-1, 1]], standardize=False).fit(data)
print(model.history_.round(2))
sw.plot.steps(model, data).savefig("kmeans_steps.png")
