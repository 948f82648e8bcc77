"""Multiple imputation, against R's mice."""

import numpy as np
import pandas as pd
from scipy.special import expit

import shrinkwood as sw
from benchmarks.harness import generator, job, python, r


def incomplete(n):
    """Five numbers, two factors of two levels and one of four each lack a fifth of their values."""
    rng = generator()
    X = rng.normal(size=(n, 15)) + 0.7 * rng.normal(size=(n, 1))
    data = pd.DataFrame(X).add_prefix("x").assign(y=X @ np.full(15, 0.3) + rng.normal(size=n))
    for name, breaks in {"x5": [0], "x6": [0.5], "x7": [-0.8, 0, 0.8]}.items():
        data[name] = np.array([*"abcd"])[np.searchsorted(breaks, data[name])]
    for name in data.columns[:8]:
        data[name] = data[name].mask(rng.random(n) < expit(0.2 * data["y"] - 1.5))
    return data


@job("impute", quality="standard error of a slope", floor=10, goal=30)
def chained_equations():
    """20 imputations of 10 rounds, and a pooled regression: 5,000 × 16, eight columns with gaps"""
    data = incomplete(5_000)
    formula = "y ~ " + " + ".join(data.columns.drop("y"))
    return {
        "shrinkwood": python(
            lambda: sw.impute(data, 20, 10).fit(sw.OLS(formula)).coef_table(),
            lambda table: table.loc["x0", "std_error"],
        ),
        "mice": r(
            "mice",
            f"pool(with(mice(data, 20, maxit = 10, printFlag = FALSE, seed = 1), lm({formula})))",
            quality="sqrt(fit$pooled$t[2])",
            # A missing label arrives as the code -1.
            setup="data[] <- lapply(data, \\(x) if (is.factor(x)) factor(x, exclude = -1) else x)",
            data=data,
        ),
    }
