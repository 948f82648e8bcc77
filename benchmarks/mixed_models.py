"""Two simulations of `Mixed`: `python -m benchmarks.mixed_models awkward|coverage [tables]`.

"awkward" sets its likelihood against lme4's on small, unbalanced, badly scaled or singular tables.
"coverage" counts how often 95% intervals hold with 10 groups.
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import shrinkwood as sw

_RANDOM_TERMS = [
    "(1 | g)",
    "(x | g)",
    "(x || g)",
    "(x + z | g)",
    "(1 | g/h)",
    "(1 | g) + (1 | h)",
    "(x | g) + (1 | h)",
    "(x | g) + (z | h)",
]
_LME4 = """
suppressMessages(library(lme4))
cases <- read.csv("cases.csv")
for (k in seq_len(nrow(cases))) {
  data <- read.csv(paste0(k - 1, ".csv"))
  fit <- try(silent = TRUE, suppressMessages(suppressWarnings(with(cases[k, ],
    if (family == "gaussian") lmer(as.formula(formula), data, REML = reml == "True")
    else glmer(as.formula(formula), data, if (family == "logit") binomial else poisson,
               control = glmerControl(tolPwrss = 1e-11))
  ))))
  cat(if (inherits(fit, "try-error")) "nan" else sprintf("%.9f", logLik(fit)), "")
}
"""


def awkward_table(seed):
    """A table and the settings of its model."""
    rng = np.random.default_rng(seed)
    n_groups = rng.choice([3, 5, 8, 15, 40, 90])
    sizes = 1 + rng.geometric(1 / rng.choice([3, 6]), n_groups) * (rng.random(n_groups) > 0.2)
    sizes[:2] += n_groups + 6
    g = np.repeat(np.arange(n_groups), sizes)
    n, h = len(g), rng.integers(rng.choice([3, 6]), size=len(g))
    x, z = rng.normal(size=(2, n)) + rng.choice([0, 2]) * rng.normal(size=(2, n_groups))[:, g]
    family = rng.choice(["gaussian", "logit", "poisson"], p=[0.8, 0.1, 0.1])
    sd = rng.choice([0, 0.05, 0.3, 1, *[5, 100] * (family == "gaussian")], 3)
    level, slope = rng.normal(size=(2, n_groups))
    slope = level if rng.random() < 0.3 else slope
    eta = sd[0] * level[g] + sd[1] * slope[g] * x / 2 + sd[2] * rng.normal(size=6)[h] + x / 4
    y = eta + rng.standard_t(rng.choice([2, 30]), n)
    if family != "gaussian":
        y = (
            rng.binomial(1, expit(eta))
            if family == "logit"
            else rng.poisson(np.exp(eta.clip(max=6)))
        )
    x = (x + rng.choice([0, 0, 50])) * rng.choice([1, 1, 1e-3, 1e3])
    formula = f"y ~ x + {_RANDOM_TERMS[seed % len(_RANDOM_TERMS)]}"
    settings = {"formula": formula, "family": str(family), "reml": bool(rng.integers(2))}
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "h": h}), settings


def loglik_of(table, settings):
    try:
        return sw.Mixed(**settings).fit(table).fit_stats()["loglik"]
    except sw.ShrinkwoodError as error:
        print(settings, error)
        return np.nan


def lme4_logliks(cases):
    with tempfile.TemporaryDirectory() as folder:
        for k, (table, _) in enumerate(cases):
            table.to_csv(Path(folder, f"{k}.csv"), index=False)
        pd.DataFrame([settings for _, settings in cases]).to_csv(Path(folder, "cases.csv"))
        Path(folder, "fit.R").write_text(_LME4)
        done = subprocess.run(["Rscript", "fit.R"], cwd=folder, capture_output=True, check=True)
    return np.array(done.stdout.split(), float)


def awkward(n_tables=200):
    cases = [awkward_table(seed) for seed in range(n_tables)]
    ours, theirs = np.array([loglik_of(*case) for case in cases]), lme4_logliks(cases)
    gains = ours - theirs
    print(f"No fit: {np.isnan(ours).sum()} here, {np.isnan(theirs).sum()} in lme4.")
    print(f"Worse than lme4 by over 1e-6: {np.flatnonzero(gains < -1e-6).tolist()}.")
    print(f"Better by over 0.01: {np.sum(gains > 0.01)} of {n_tables}.")


def coverage_of(random_term, sd, n_tables):
    """Ten groups of 3 to 14 rows, half of them treated. Slopes vary by half of `sd`, if at all."""
    rng, hits = np.random.default_rng(0), defaultdict(list)
    slope_sd = sd / 2 * ("x" in random_term)
    for _ in range(n_tables):
        g = np.repeat(np.arange(11), rng.integers(4, 16, 11))
        x, noise = rng.normal(size=(2, len(g)))
        level, slope = rng.normal(size=(2, 11))[:, g]
        y = sd * level + slope_sd * slope * x + noise
        table = pd.DataFrame({"y": y, "x": x, "treated": g % 2, "g": g})
        is_last = table["g"].ne(table["g"].shift(-1))
        model = sw.Mixed(f"y ~ x + treated + {random_term}").fit(table[~is_last & (g < 10)])
        for term, row in model.coef_table().iloc[1:].iterrows():
            hits[term].append(row.conf_low <= 0 <= row.conf_high)
        truth = {("g", "Intercept"): sd, ("g", "x"): slope_sd, ("Residual", ""): 1.0}
        for key, row in model.variance_components().iterrows():
            hits[f"sd {key[1] or key[0]}"].append(row.conf_low <= truth[key] <= row.conf_high)
        bounds = model.predict_interval(table[is_last])
        inside = table.loc[is_last, "y"].between(bounds["low"], bounds["high"])
        hits["known group"].append(inside.iloc[:10].mean())
        hits["new group"].append(inside.iloc[10])
    return {name: np.mean(values) for name, values in hits.items()}


def coverage(n_tables=1000):
    designs = [("(1 | g)", 0.3), ("(1 | g)", 1.0), ("(x | g)", 1.0)]
    rates = {f"{term}, sd {sd}": coverage_of(term, sd, n_tables) for term, sd in designs}
    print(pd.DataFrame(rates).round(3))


if __name__ == "__main__":
    {"awkward": awkward, "coverage": coverage}[sys.argv[1]](*map(int, sys.argv[2:]))
