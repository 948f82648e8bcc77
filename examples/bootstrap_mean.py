"""The bootstrap finds, with no formula, the intervals that theory gives for a normal mean."""

import numpy as np

import shrinkwood as sw

n, sigma = 60, 8
heights = np.random.default_rng(1).normal(170, sigma, size=n)

resampled = sw.bootstrap("mean", {"height": heights}, n_resamples=10_000)
student = sw.OLS("height ~ 1").fit({"height": heights}).coef_table().loc["Intercept"]
margin = 1.96 * sigma / n**0.5
exact = {
    "Known σ": (heights.mean() - margin, heights.mean() + margin),
    "Student's t": (student["conf_low"], student["conf_high"]),
}
print(resampled.table.round(2))
for name, (low, high) in exact.items():
    print(f"{name}: {low:.2f} to {high:.2f}")

sw.plot.bootstrap(resampled, beside=exact).savefig("bootstrap_mean.png")
