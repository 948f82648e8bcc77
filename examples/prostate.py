"""Three ways to simplify a regression: choose terms, shrink them, or do both with the lasso."""

import shrinkwood as sw

data = sw.datasets.load("prostate")
subset = sw.BestSubset("lpsa ~ .").fit(data)
print("Best subset by BIC:", subset.selected_)
sw.plot.subsets(subset).savefig("prostate.png")

# The textbooks minimise RSS + λ · penalty.
ridge = sw.Ridge("lpsa ~ .", lam=range(101), lam_scale="rss").fit(data)
lasso = sw.Lasso("lpsa ~ .", lam=range(101), lam_scale="rss", rule="1se").fit(data)
print(ridge.summary(), lasso.summary(), sep="\n\n")
sw.plot.path(ridge, against="df").savefig("prostate_ridge.png")
sw.plot.path(lasso, against="norm").savefig("prostate_lasso.png")

disc = sw.Ridge("lpsa ~ lcavol + lweight", lam=150, lam_scale="rss").fit(data)
diamond = sw.Lasso("lpsa ~ lcavol + lweight", lam=90, lam_scale="rss").fit(data)
sw.plot.constraint(disc, data).savefig("prostate_disc.png")
sw.plot.constraint(diamond, data).savefig("prostate_diamond.png")

print(sw.compare("lpsa ~ .", data, models=["ols", "subset", "lasso", "ridge"]))
