"""How often a survey's 95% intervals hold the population's value.

`python -m benchmarks.survey_coverage [DRAWS]`. From each of 15 strata of 10 villages, three are
drawn, and then people, with a chance that depends on the response.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import shrinkwood as sw

STRATA, VILLAGES, DRAWN, PEOPLE = 15, 10, 3, 60
DESIGN = {"weights": "weight", "strata": "stratum", "psu": "village"}


def population(rng: np.random.Generator) -> pd.DataFrame:
    village = np.repeat(np.arange(STRATA * VILLAGES), PEOPLE)
    shared_x, shared_y = rng.normal(size=(2, STRATA * VILLAGES))[:, village]
    x = shared_x + rng.normal(size=len(village))
    y = 0.5 * x + 0.5 * shared_y + rng.normal(size=len(village))
    time = rng.exponential(np.exp(-y / 2))
    columns = {"x": x, "y": y, "yes": y > 0, "time": np.minimum(time, 2), "event": time < 2}
    return pd.DataFrame(columns | {"village": village, "stratum": village // VILLAGES})


def drawn(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    is_drawn = rng.random((STRATA, VILLAGES)).argsort(axis=1).ravel() < DRAWN
    chance = np.where(people["y"] > 0, 0.4, 0.2)
    kept = is_drawn[people["village"]] & (rng.random(len(people)) < chance)
    return people.assign(weight=VILLAGES / DRAWN / chance)[kept]


def _slope(model: Any, formula: str, data: pd.DataFrame, **design: Any) -> pd.Series:
    return model(formula, survey=sw.Survey(**design)).fit(data).coef_table().loc["x"]


def _curve(data: pd.DataFrame, **design: Any) -> pd.Series:
    curves = sw.kaplan_meier("Surv(time, event) ~ 1", data, survey=sw.Survey(**design))
    return curves.survival_at(1).iloc[0].rename({"survival": "estimate"})


CASES: dict[str, Callable[..., pd.Series]] = {
    "linear": partial(_slope, sw.OLS, "y ~ x"),
    "domain": partial(_slope, sw.OLS, "y ~ x", domain="x > 0"),
    "logit": partial(_slope, sw.GLM, "yes ~ x"),
    "cox": partial(_slope, sw.Cox, "Surv(time, event) ~ x"),
    "curve": _curve,
}


def coverage(draws: int, names: Sequence[str] = tuple(CASES)) -> pd.Series:
    rng = np.random.default_rng(0)
    people = population(rng)
    truths = {name: CASES[name](people)["estimate"] for name in names}
    hits = dict.fromkeys(names, 0)
    for _ in range(draws):
        sample = drawn(people, rng)
        for name in names:
            row = CASES[name](sample, **DESIGN)
            hits[name] += row["conf_low"] < truths[name] < row["conf_high"]
    return pd.Series(hits) / draws


if __name__ == "__main__":
    print(coverage(int(sys.argv[1]) if sys.argv[1:] else 1000).to_string())
