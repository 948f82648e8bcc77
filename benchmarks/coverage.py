"""How often DML's 95% intervals hold the true effect: `python -m benchmarks.coverage [DRAWS]`."""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import shrinkwood as sw

EFFECT = 1.0
BOUNDS = 0.92, 0.98


def _table(X, **columns):
    return pd.concat([pd.DataFrame(X).add_prefix("x"), pd.DataFrame(columns)], axis=1)


def sparse(random):
    """A dose, 150 rows and 180 columns, of which three confound"""
    X = random.normal(size=(150, 180))
    d = X[:, :3] @ [1, 0.5, 0.5] + random.normal(size=150)
    y = EFFECT * d + X[:, :3] @ [0.5, 1, 0.5] + random.normal(size=150)
    return _table(X, d=d, y=y), {"learner": "lasso"}


def nonlinear(random):
    """Two arms, 600 rows, confounded by a square and a wave"""
    X = random.uniform(-2, 2, size=(600, 3))
    curve = X[:, 0] ** 2 - 4 / 3 + np.sin(2 * X[:, 1])
    d = random.random(600) < expit(0.6 * curve)
    y = (EFFECT + X[:, 2] / 2) * d + curve + random.normal(size=600)
    return _table(X, d=d, y=y), {"learner": "gam"}


def clustered(random):
    """Two arms given to 80 clusters of 10 rows, which share a shock"""
    school = np.repeat(np.arange(80), 10)
    shared = random.normal(size=(80, 2))
    X = np.column_stack([shared[school, 0], random.normal(size=(800, 4))])
    d = (random.random(80) < expit(0.5 * shared[:, 0]))[school]
    y = EFFECT * d + X[:, 0] + X[:, 1] + shared[school, 1] + random.normal(size=800)
    return _table(X, d=d, y=y, school=school), {"learner": "lasso", "cluster": "school"}


DESIGNS = sparse, nonlinear, clustered


def simulate(design, draws, **settings):
    """A row per draw: DML's `average_effect()`, and the estimate of OLS where it has one."""
    rows = []
    for seed in range(draws):
        data, own = design(np.random.default_rng(seed))
        model = sw.DML("y ~ .", treatment="d", random_state=seed, **own | settings).fit(data)
        X = data.filter(regex="^[dx]").assign(one=1).astype(float)
        slopes = np.linalg.lstsq(X, data["y"])[0] if len(X) > X.shape[1] else [np.nan] * 2
        rows.append({**model.average_effect(), "ols": slopes[-2]})
    return pd.DataFrame(rows)


def coverage(results):
    return ((results["conf_low"] <= EFFECT) & (results["conf_high"] >= EFFECT)).mean()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("draws", nargs="?", type=int, default=400)
    parser.add_argument("--repeats", type=int, help="by default, DML's own")
    parser.add_argument("--design", choices=[design.__name__ for design in DESIGNS])
    arguments, held = parser.parse_args(), []
    draws = arguments.draws
    for design in (own for own in DESIGNS if arguments.design in (None, own.__name__)):
        results = simulate(design, draws, repeats=arguments.repeats)
        held.append(BOUNDS[0] <= coverage(results) <= BOUNDS[1])
        print(
            f"{design.__name__}: {design.__doc__}\n  coverage {coverage(results):.1%},"
            f" bias {results['estimate'].mean() - EFFECT:.3f},"
            f" spread {results['estimate'].std():.3f},"
            f" standard error {results['std_error'].mean():.3f},"
            f" bias of OLS {results['ols'].mean() - EFFECT:.3f}",
            flush=True,
        )
    raise SystemExit(not all(held))


if __name__ == "__main__":
    main()
