"""The bootstrap finds, with no formula, the interval that Student's t gives for a normal mean."""

import numpy as np

import shrinkwood as sw

heights = np.random.default_rng(1).normal(170, 8, size=60)

exact = sw.OLS("height ~ 1").fit({"height": heights}).coef_table().loc["Intercept"]
resampled = sw.bootstrap(np.mean, heights, n_resamples=10_000)
print(f"Exact interval: {exact['conf_low']:.2f} to {exact['conf_high']:.2f}")
print(resampled.table.round(2))

figure = sw.plot.bootstrap(resampled)
bounds = exact[["conf_low", "conf_high"]]
figure.axes[0].plot(bounds, [0, 0], "k^", markersize=10, clip_on=False, label="Exact bounds")
figure.axes[0].legend(frameon=False)
figure.savefig("bootstrap_mean.png")
