"""How often pooled 95% intervals hold the truth, with values missing at random.

    python -m benchmarks.imputation_coverage [REPEATS] [DESIGN ...]

The confounder x lacks about 30% of its values, most of all where the response is high.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import shrinkwood as sw

TRUTH = pd.Series({"d": 0.5, "x": 0.7, "z": -0.3})


def table(design, random, n=400):
    n_clusters = n // 8
    school = np.arange(n) % n_clusters
    shared = (design == "clustered") * random.normal(size=(3, n_clusters))[:, school]
    z = (random.random(n) < 0.4) * 1.0
    x = 0.5 * z + random.normal(size=n) + shared[0]
    d = (random.random(n) < expit(0.8 * x - 0.2 + shared[1])) * 1.0
    data = pd.DataFrame({"d": d, "x": x, "z": z})
    index = data @ TRUTH
    if design == "logit":
        data["y"] = signal = (random.random(n) < expit(index - 0.3)) * 1
    elif design == "cox":
        failure, end = random.exponential(np.exp(-index)), random.exponential(2, n)
        signal = (failure <= end) * 1
        data = data.assign(time=np.minimum(failure, end), event=signal)
    else:
        data["y"] = signal = index + random.normal(size=n) + shared[2]
    signal = (signal - signal.mean()) / signal.std()
    data["x"] = data["x"].mask(random.random(n) < expit(signal + 0.5 * d - 1.3))
    data["z"] = data["z"].mask(random.random(n) < expit(-0.5 * signal - 2))
    return data.assign(school_id=school) if design == "clustered" else data


MODELS = {
    "linear": sw.OLS("y ~ d + x + z"),
    "logit": sw.GLM("y ~ d + x + z", family="logit"),
    "cox": sw.Cox("Surv(time, event) ~ d + x + z"),
    "clustered": sw.OLS("y ~ d + x + z", cluster="school_id"),
    "dml": sw.DML(
        "y ~ x + z", treatment="d", learner={"outcome": "ols", "treatment": "logit"}, repeats=1
    ),
}


def coverage(design, repeats, m=5, iterations=5):
    """By term: the share of intervals that hold the truth, the bias, and the mean standard error
    over the estimates' standard deviation."""
    tables = []
    for seed in range(repeats):
        data = table(design, np.random.default_rng(seed))
        imputations = sw.impute(data, m, iterations, random_state=seed, n_jobs=1)
        estimates = imputations.fit(MODELS[design]).coef_table()
        tables.append(estimates.drop("Intercept", errors="ignore"))
    rows = pd.concat(tables)
    terms = ["d"] * len(rows) if design == "dml" else rows.index
    truth = TRUTH[terms].to_numpy()
    rows = rows.assign(
        covers=(rows["conf_low"] <= truth) & (truth <= rows["conf_high"]),
        error=rows["estimate"] - truth,
    ).groupby(np.array(terms))
    ratio = rows["std_error"].mean() / rows["error"].std()
    return pd.DataFrame(
        {"coverage": rows["covers"].mean(), "bias": rows["error"].mean(), "ratio": ratio}
    )


if __name__ == "__main__":
    repeats, *designs = sys.argv[1:] or ["1000"]
    for name in designs or MODELS:
        print(name, coverage(name, int(repeats)).round(3), sep="\n", flush=True)
