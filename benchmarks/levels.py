"""How often tests at 5% reject a true null: `python -m benchmarks.levels [DRAWS]`."""

import argparse

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import shrinkwood as sw

CORRELATION = 0.7


def _persistent(random, n_series, n_periods):
    """Stationary, with a variance of 1."""
    shocks = random.normal(size=(n_series, n_periods))
    shocks[:, 1:] *= np.sqrt(1 - CORRELATION**2)
    return lfilter([1], [1, -CORRELATION], shocks)


def _series(random, n=100):
    x, z, v, y = _persistent(random, 4, n)
    return pd.DataFrame({"t": np.arange(n), "x": x, "z": z, "v": v, "y": y})


def _p_values(formula, rows, restriction, usual, ours, model=sw.OLS):
    return [model(formula, **s).fit(rows).test(restriction)["p_value"] for s in (usual, ours)]


def slope(random):
    """A slope; 100 periods"""
    return _p_values("y ~ x", _series(random), "x", {}, {"time": "t"})


def mean(random):
    """A mean; 100 periods"""
    return _p_values("y ~ 1", _series(random), "Intercept", {}, {"time": "t"})


def trend(random):
    """A linear trend; 100 periods"""
    return _p_values("y ~ t", _series(random), "t", {}, {"time": "t"})


def joint(random):
    """Three slopes together; 100 periods"""
    return _p_values("y ~ x + z + v", _series(random), "x = z = v = 0", {}, {"time": "t"})


def counts(random):
    """A Poisson slope; 100 periods"""
    rows = _series(random)
    rows["y"] = random.poisson(np.exp(1 + rows["y"] / 2))
    usual = {"family": "poisson"}
    return _p_values("y ~ x", rows, "x", usual, usual | {"time": "t"}, sw.GLM)


def panel(random):
    """20 units over 40 periods, which share shocks"""
    x, y = (_persistent(random, 20, 40) + _persistent(random, 1, 40) for _column in "xy")
    unit, t = np.indices(x.shape).reshape(2, -1)
    rows = pd.DataFrame({"unit": unit, "t": t, "x": x.ravel(), "y": y.ravel()})
    return _p_values("y ~ x | unit", rows, "x", {}, {"panel": ("unit", "t"), "se": "hac"})


def wild(random):
    """The wild bootstrap; 8 clusters of 5 to 40 rows"""
    state = np.repeat(np.arange(8), np.arange(5, 45, 5))
    x, y = random.normal(size=(2, len(state))) + random.normal(size=(2, 8))[:, state]
    rows = pd.DataFrame({"state": state, "x": x, "y": y})
    model = sw.OLS("y ~ x", cluster="state").fit(rows)
    bootstrap = model.test("x", wild=rows, n_resamples=399, random_state=random)
    return [sw.OLS("y ~ x").fit(rows).test("x")["p_value"], bootstrap["p_value"]]


DESIGNS = (slope, mean, trend, joint, counts, panel, wild)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("draws", nargs="?", type=int, default=2000)
    draws = parser.parse_args().draws
    print("| Design | Without the setting | With it |\n|---|--:|--:|")
    for design in DESIGNS:
        p_values = np.array([design(np.random.default_rng(seed)) for seed in range(draws)])
        usual, ours = np.mean(p_values <= 0.05, axis=0)
        print(f"| {design.__doc__} | {usual:.1%} | {ours:.1%} |", flush=True)


if __name__ == "__main__":
    main()
