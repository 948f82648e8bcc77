"""Mixed models, against mixedlm-rs, gpboost and lme4. Quality is the deviance at the optimum."""

import numpy as np
import pandas as pd
from scipy.special import expit

import shrinkwood as sw
from benchmarks.harness import generator, job, python, r


def visits(n_rows, n_people):
    """People are seen a different number of times, at irregular dates."""
    rng = generator()
    person, time = np.sort(rng.integers(n_people, size=n_rows)), rng.uniform(0, 5, n_rows)
    x, noise = rng.normal(size=(2, n_rows))
    level, slope = rng.multivariate_normal([0, 0], [[1, 0.1], [0.1, 0.09]], n_people)[person].T
    y = 1 + 0.5 * x + level + (0.3 + slope) * time + noise
    return pd.DataFrame({"person": person, "time": time, "x": x, "y": y})


def ratings(n_rows, n_raters, n_items):
    rng = generator()
    rater, item = rng.integers(n_raters, size=n_rows), rng.integers(n_items, size=n_rows)
    x, z, noise = rng.normal(size=(3, n_rows))
    eta = 0.5 * x - 0.3 * z + rng.normal(size=n_raters)[rater] + rng.normal(0, 0.6, n_items)[item]
    table = {"rater": rater, "item": item, "x": x, "z": z, "y": eta + noise}
    return pd.DataFrame(table).assign(liked=(rng.random(n_rows) < expit(eta)).astype(int))


def runners(formula, data, family="gaussian"):
    model = sw.Mixed(formula, family=family, reml=False)
    call = f"lmer({formula}, data, REML = FALSE)"
    if family == "logit":
        call = f"glmer({formula}, data, binomial)"
    return {
        "shrinkwood": python(lambda: model.fit(data), lambda fit: -2 * fit.fit_stats()["loglik"]),
        "lme4": r("lme4", call, quality="-2 * c(logLik(fit))", data=data),
    }


def gpboost_runner(data, response, likelihood):
    def fit():
        import gpboost

        model = gpboost.GPModel(group_data=data[["rater", "item"]], likelihood=likelihood)
        model.fit(y=data[response], X=data[["x", "z"]].assign(one=1.0))
        return model

    return python(fit, lambda model: 2 * model.get_current_neg_log_likelihood())


@job("mixed-slopes", quality="deviance", floor=1, goal=2)
def slopes():
    """Random intercepts and slopes: 200,000 visits of 30,000 people"""
    data = visits(200_000, 30_000)

    def fit():
        import mixedlm_rs

        model = mixedlm_rs.mixedlm("y ~ time + x", data, groups="person", re_formula="~time")
        return model.fit(reml=False)

    peer = python(fit, lambda result: -2 * result.llf)
    return runners("y ~ time + x + (time | person)", data) | {"mixedlm-rs": peer}


@job("mixed-crossed", quality="deviance", floor=1.5, goal=4)
def crossed():
    """Two crossed factors: 80,000 rows, 3,000 and 1,000 levels"""
    data = ratings(80_000, 3_000, 1_000)
    peer = gpboost_runner(data, "y", "gaussian")
    return runners("y ~ x + z + (1 | rater) + (1 | item)", data) | {"gpboost": peer}


@job("mixed-logit", quality="deviance", floor=2, goal=5)
def crossed_logit():
    """The same, logit: 20,000 rows, 800 and 60 levels"""
    data = ratings(20_000, 800, 60)
    peer = gpboost_runner(data, "liked", "bernoulli_logit")
    return runners("liked ~ x + z + (1 | rater) + (1 | item)", data, "logit") | {"gpboost": peer}
