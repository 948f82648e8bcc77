"""More flexible curves always fit their own rows better, and at some point predict worse."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import shrinkwood as sw

wages = sw.datasets.load("wage")
data = wages.sample(400, random_state=0)
models = {
    "line": sw.OLS("wage ~ age"),
    "quadratic": sw.OLS("wage ~ age + I(age^2)"),
    "a dummy per age": sw.OLS("wage ~ C(age)"),
    "unpruned tree": sw.TreeRegressor("wage ~ age", alpha=0, min_leaf=3),
}
result = sw.compare("wage ~ age", data, models=models)
print(result)

figure, axes = plt.subplots(1, 3, figsize=(16, 4.5), layout="constrained")
ages = pd.DataFrame({"age": np.unique(data["age"])})
axes[0].plot(data["age"], data["wage"], ".", color="lightgrey")
for name, model in result.models.items():
    axes[0].plot(ages["age"], model.predict(ages), label=name)
axes[0].set(xlabel="age", ylabel="wage")
axes[0].legend()
sw.plot.comparison(result, ax=axes[1])

# In a world where the truth is known, the error splits into bias, variance and noise.
truth = sw.OLS("wage ~ bs(age, df=4)").fit(wages)


def world(n, rng):
    table = pd.DataFrame({"age": rng.uniform(18, 70, n)})
    table["truth"] = truth.predict(table)
    return table.assign(wage=table["truth"] + rng.normal(0, 15, n))


degrees = {degree: sw.OLS(f"wage ~ poly(age, {degree})") for degree in range(1, 9)}
sw.plot.bias_variance(sw.bias_variance(degrees, world, n=60, n_repeats=50), ax=axes[2])
axes[2].set_xlabel("Degree of the polynomial")
figure.savefig("wages.png")
