"""More flexible curves always fit their own rows better, and at some point predict worse."""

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
sw.plot.fit(result.models, data).savefig("wages.png")
sw.plot.comparison(result).savefig("wages_comparison.png")

# In a world where the truth is known, the error splits into bias, variance and noise.
truth = sw.OLS("wage ~ bs(age, df=4)").fit(wages)


def world(n, rng):
    table = pd.DataFrame({"age": rng.uniform(18, 70, n)})
    table["truth"] = truth.predict(table)
    return table.assign(wage=table["truth"] + rng.normal(0, 15, n))


degrees = {degree: sw.OLS(f"wage ~ poly(age, {degree})") for degree in range(1, 9)}
parts = sw.bias_variance(degrees, world, n=60, n_repeats=50)
sw.plot.bias_variance(parts).savefig("wages_bias_variance.png")
