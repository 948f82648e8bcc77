"""How often DML's 95% intervals hold the true effect: `python -m benchmarks.coverage [DRAWS]`."""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import shrinkwood as sw

EFFECT = 1.0
LEAST_COVERAGE = 0.9


def _table(X, **columns):
    return pd.concat([pd.DataFrame(X).add_prefix("x"), pd.DataFrame(columns)], axis=1)


def _arms(random, X, log_odds, outcome):
    d = random.random(len(X)) < expit(log_odds)
    return _table(X, d=d, y=EFFECT * d + outcome + random.normal(size=len(X))), {}


def linear(random):
    """Two arms; 200 rows and 5 columns, of which three confound in a straight line"""
    X = random.normal(size=(200, 5))
    return _arms(random, X, X[:, :3] @ [0.7, 0.5, -0.3], X[:, :3] @ [2, 1, -1])


def curved(random):
    """Two arms; 200 rows, confounded by a square and a wave"""
    X = random.uniform(-2, 2, size=(200, 3))
    curve = X[:, 0] ** 2 - 4 / 3 + np.sin(2 * X[:, 1])
    d = random.random(200) < expit(0.6 * curve)
    y = (EFFECT + X[:, 2] / 2) * d + curve + random.normal(size=200)
    return _table(X, d=d, y=y), {}


def product(random):
    """Two arms; 200 rows, confounded by one product among 5 columns"""
    X = random.normal(size=(200, 5))
    return _arms(random, X, (X[:, 0] * X[:, 1]).clip(-2, 2), X[:, 0] * X[:, 1] + X[:, 2])


def clustered(random):
    """Two arms given to 40 clusters of 5 rows, which share a shock"""
    school = np.repeat(np.arange(40), 5)
    shared = random.normal(size=(40, 2))
    X = np.column_stack([shared[school, 0], random.normal(size=(200, 4))])
    d = (random.random(40) < expit(0.5 * shared[:, 0]))[school]
    y = EFFECT * d + X[:, 0] + X[:, 1] + shared[school, 1] + random.normal(size=200)
    return _table(X, d=d, y=y, school=school), {"cluster": "school"}


def panel(random):
    """A dose; 40 firms over 5 years, confounded by the firm and by a square"""
    firm, level = np.repeat(np.arange(40), 5), np.repeat(random.normal(size=40), 5)
    X = random.normal(size=(200, 3)) + level[:, None] / 2
    shocks = random.normal(size=(2, 40, 5)).cumsum(axis=2).reshape(2, 200) / 2
    d = level + X[:, 0] ** 2 / 2 + shocks[0]
    y = EFFECT * d + 2 * level + X[:, 0] ** 2 + X[:, 1] + shocks[1]
    return _table(X, d=d, y=y, firm=firm), {"formula": "y ~ . | firm"}


def sparse(random):
    """Two arms; 500 rows and 300 columns, of which three confound"""
    X = random.normal(size=(500, 300))
    return _arms(random, X, X[:, :3] @ [0.7, 0.5, 0.5], X[:, :3] @ [1, 1, 1])


def sparse_dose(random):
    """A dose; 150 rows and 180 columns, of which three confound"""
    X = random.normal(size=(150, 180))
    d = X[:, :3] @ [1, 0.5, 0.5] + random.normal(size=150)
    y = EFFECT * d + X[:, :3] @ [0.5, 1, 0.5] + random.normal(size=150)
    return _table(X, d=d, y=y), {}


def crowded(random):
    """Two arms; 200 rows and 100 columns, of which ten confound"""
    X = random.normal(size=(200, 100))
    return _arms(random, X, 0.4 * X[:, :10].sum(axis=1), 0.5 * X[:, :10].sum(axis=1))


DESIGNS = linear, curved, product, clustered, panel, sparse, sparse_dose, crowded


def simulate(design, draws, **settings):
    """A row per draw: DML's `average_effect()`, whether it was widened, and the estimate of OLS.

    A draw whose arms seem not to overlap everywhere gives the effect that it allows.
    """
    rows = []
    for seed in range(draws):
        data, roles = design(np.random.default_rng(seed))
        model = sw.DML(**{"formula": "y ~ ."} | roles | settings, treatment="d", random_state=seed)
        effect = model.fit(data).average_effect(target=model.usable_targets()[0])
        X = data.filter(regex="^[dx]").assign(one=1).astype(float)
        slopes = np.linalg.lstsq(X, data["y"])[0] if len(X) > X.shape[1] else [np.nan] * 2
        rows.append({**effect, "is_widened": hasattr(model, "learner_bias_"), "ols": slopes[-2]})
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
    for design in (
        candidate for candidate in DESIGNS if arguments.design in (None, candidate.__name__)
    ):
        results = simulate(design, draws, repeats=arguments.repeats, n_jobs=1)
        held.append(coverage(results) >= LEAST_COVERAGE)
        print(
            f"{design.__name__}: {design.__doc__}\n  coverage {coverage(results):.1%},"
            f" bias {results['estimate'].mean() - EFFECT:.3f},"
            f" spread {results['estimate'].std():.3f},"
            f" standard error {results['std_error'].mean():.3f},"
            f" widened {results['is_widened'].mean():.0%},"
            f" bias of OLS {results['ols'].mean() - EFFECT:.3f}",
            flush=True,
        )
    raise SystemExit(not all(held))


if __name__ == "__main__":
    main()
