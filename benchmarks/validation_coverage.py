"""How often the measures of `evaluate` lie within 1.96 standard errors of their truth.

Run `python -m benchmarks.validation_coverage [DRAWS]`. The truth is that of a very large table.
"""

import sys

import numpy as np
import pandas as pd

import shrinkwood as sw

ROWS, LARGE = 500, 200_000
DESIGNS = {"two classes": (0.0, 0.0), "censored": (0.7, 0.0), "competing": (0.7, 0.8)}
MEASURES = [
    "calibration_slope",
    "calibration_intercept",
    "auc",
    "mse",
    "sensitivity",
    "net_benefit",
]


def scores(rng: np.random.Generator, n: int, censoring: float, competing: float) -> pd.Series:
    """Of risks by time 1 that are too extreme."""
    x = rng.normal(size=n)
    rates = np.c_[np.full(n, censoring), 0.5 * np.exp(x), np.full(n, competing)]
    times = rng.exponential(1 / (rates + 1e-12))
    risk = -np.expm1(-0.3 * np.exp(1.2 * x))
    if not censoring:
        return sw.evaluate(risk, times[:, 1] <= 1, threshold=0.3).iloc[0]
    rows = {"t": times.min(axis=1), "cause": times.argmin(axis=1)}
    return sw.evaluate(risk, rows, "Surv(t, cause)", time=1, threshold=0.3).iloc[0]


def main(draws: int = 1000) -> None:
    rng, coverage = np.random.default_rng(0), {}
    for name, rates in DESIGNS.items():
        truth = scores(rng, LARGE, *rates)
        table = pd.DataFrame([scores(rng, ROWS, *rates) for _ in range(draws)])
        coverage[name] = {
            key: np.mean(np.abs(table[key] - truth[key]) < 1.96 * table[f"{key}_se"])
            for key in MEASURES
        }
    print(pd.DataFrame(coverage).round(3))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
