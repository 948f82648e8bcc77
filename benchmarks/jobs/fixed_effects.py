"""Workers, firms and years as absorbed effects, against fixest."""

import numpy as np
import pandas as pd

import shrinkwood as sw
from benchmarks.harness import generator, job, python, r

YEARS = 10


def careers(n_workers, n_firms, share_moving, reach=None):
    """Each year some workers change firm: to any, or to one within `reach` on a line."""
    rng = generator()
    firms = np.empty((n_workers, YEARS), np.int64)
    firms[:, 0] = rng.integers(n_firms, size=n_workers)
    for year in range(1, YEARS):
        last, offer = firms[:, year - 1], rng.integers(n_firms, size=n_workers)
        if reach:
            offer = np.clip(last + rng.integers(-reach, reach + 1, n_workers), 0, n_firms - 1)
        firms[:, year] = np.where(rng.random(n_workers) < share_moving, offer, last)
    worker, firm = np.repeat(np.arange(n_workers), YEARS), firms.ravel()
    year = np.tile(np.arange(YEARS), n_workers)
    level = rng.normal(size=n_workers)[worker] + rng.normal(size=n_firms)[firm] + year / YEARS
    x1, x2, noise = rng.normal(size=(3, len(worker)))
    x1 += level / 2
    table = {"worker": worker, "firm": firm, "year": year, "x1": x1, "x2": x2}
    return pd.DataFrame(table).assign(y=x1 - x2 / 2 + level + noise)


def runners(data, estimator=sw.OLS, peer="feols", **settings):
    formula = "y ~ x1 + x2 | worker + firm + year"
    model = estimator(formula, cluster="firm", **settings)
    return {
        "shrinkwood": python(
            lambda: model.fit(data).coef_table(), lambda table: table["std_error"].sum()
        ),
        "fixest": r(
            "fixest",
            f"coeftable({peer}({formula}, data, cluster = ~firm, notes = FALSE))",
            quality="sum(fit[, 2])",
            setup="setFixest_nthreads(0); data[1:3] <- lapply(data[1:3], as.integer)",
            data=data,
        ),
    }


@job("fixed-effects", quality="sum of errors", floor=2.4, goal=4)
def random_moves():
    """Three fixed effects, clustered: 2,000,000 rows, 200,000 workers who change firm at random"""
    return runners(careers(200_000, 10_000, 1.0))


@job("fixed-effects-local", quality="sum of errors", floor=16, goal=40)
def local_moves():
    """The same on 1,000,000 rows, where a tenth move each year, to nearby firms among 8,000"""
    return runners(careers(100_000, 8_000, 0.1, reach=20))


@job("fixed-effects-poisson", quality="sum of errors", floor=1)
def counts():
    """Poisson regression with three fixed effects, clustered: 1,000,000 rows"""
    data = careers(100_000, 5_000, 1.0)
    data["y"] = generator(1).poisson(np.exp(data["y"] / 3))
    return runners(data, sw.GLM, "fepois", family="poisson")
