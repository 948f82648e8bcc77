"""Cox's regression, against R's survival."""

import numpy as np
import pandas as pd

import shrinkwood as sw
from benchmarks.harness import generator, job, python, r


def lifetimes(n, p):
    """Whole days, so that times are tied; about a third are censored."""
    rng = generator()
    X = rng.normal(size=(n, p))
    failure = rng.exponential(365 * np.exp(X @ np.linspace(-0.3, 0.3, p)))
    end = rng.exponential(730, n)
    data = pd.DataFrame(X).add_prefix("x")
    return data.assign(time=np.ceil(np.minimum(failure, end)), event=(failure <= end) * 1)


def runners(data, formula="Surv(time, event) ~ ."):
    return {
        "shrinkwood": python(
            lambda: sw.Cox(formula).fit(data), lambda model: model.fit_stats()["loglik"]
        ),
        "survival": r("survival", f"coxph({formula}, data)", quality="fit$loglik[2]", data=data),
    }


@job("cox", quality="log-likelihood", floor=8, goal=20)
def tied_times():
    """Cox's regression with Efron's ties and the concordance: 200,000 × 20"""
    return runners(lifetimes(200_000, 20))


@job("cox-small", quality="log-likelihood", floor=1)
def few_rows():
    """Cox's regression: 400 × 7"""
    return runners(lifetimes(400, 7))


@job("cox-start-stop", quality="log-likelihood", floor=5, goal=10)
def late_entry():
    """Cox's regression with late entry, Efron's ties and the concordance: 200,000 × 20"""
    data, rng = lifetimes(200_000, 20), generator(1)
    is_late = rng.random(len(data)) < 0.7
    start = np.floor(data["time"] * rng.random(len(data)) * is_late)
    return runners(data.assign(start=start), "Surv(start, time, event) ~ .")


@job("conditional-logit", quality="log-likelihood", floor=2, goal=10)
def matched_sets():
    """The exact conditional logit: 20,000 sets of 5 rows, 10 columns"""
    rng = generator()
    X, sets = rng.normal(size=(100_000, 10)), np.arange(100_000) // 5
    log_odds = X @ np.linspace(-0.5, 0.5, 10) + rng.normal(-1, 1, 20_000)[sets]
    data = pd.DataFrame(X).add_prefix("x")
    terms = " + ".join(data)
    data = data.assign(case=1 * (rng.logistic(size=len(X)) < log_odds), set=sets)
    fit = f"clogit(case ~ {terms} + strata(set), data)"
    return {
        "shrinkwood": python(
            lambda: sw.GLM(f"case ~ {terms} | set").fit(data),
            lambda model: model.fit_stats()["loglik"],
        ),
        "survival": r("survival", fit, quality="fit$loglik[2]", data=data),
    }
