"""A causal forest finds who gains from a treatment, even when the treated are unusual."""

import numpy as np
import pandas as pd

import shrinkwood as sw

rng = np.random.default_rng(0)
age, schooling = rng.uniform(20, 60, 3000), rng.normal(12, 3, 3000)
trained = rng.random(3000) < 1 / (1 + np.exp((12 - schooling) / 4))  # the educated enrol more
effect = np.where(age < 35, 4.0, 0.0)  # only the young gain
income = 10 + schooling + effect * trained + rng.normal(0, 2, 3000)
data = pd.DataFrame({"age": age, "schooling": schooling, "trained": trained, "income": income})

forest = sw.CausalForest("income ~ age + schooling", treatment="trained", n_trees=1000).fit(data)
naive = income[trained].mean() - income[~trained].mean()
print(f"True average effect {effect.mean():.2f}; difference in means {naive:.2f}")
print(forest.average_effect().round(2))
print(forest.heterogeneity_test())

figure = sw.plot.fit(forest, data, "age", truth=lambda rows: 4.0 * (rows["age"] < 35))
figure.savefig("who_benefits.png")
