"""A rule that changes across the table: a line misses it, a tree finds it, a forest smooths it."""

import numpy as np
import pandas as pd

import shrinkwood as sw

rng = np.random.default_rng(0)
x1, x2 = rng.normal(0, 10, (2, 1000))
y = np.where(x1 > 5, 1.5 * x1 + 1.5 * x1 * x2, 0.5 * x1 + 2 * x2)
data = pd.DataFrame({"x1": x1, "x2": x2, "y": y})

result = sw.compare("y ~ x1 + x2", data, models=["ols", "tree", "forest"], test_size=0.3)
print(result)

sw.plot.predicted_against_observed(result, "ols").savefig("interaction_line.png")
sw.plot.predicted_against_observed(result, "forest").savefig("interaction.png")
