"""How often `selection_tests` errs: `python -m benchmarks.false_findings [DRAWS]`."""

import argparse

import numpy as np
import pandas as pd

import shrinkwood as sw

TRUE = {"x0", "x3"}


def simulated(random, correlation, has_classes, n=None, *, has_unequal_noise=False):
    """120 columns in blocks of three; the first of the first two blocks matter."""
    n = n or (300 if has_classes else 100)
    shared = random.normal(size=(n, 40)).repeat(3, axis=1)
    X = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * random.normal(size=(n, 120))
    noise = random.normal(size=n) * (np.abs(X[:, 6]) if has_unequal_noise else 1)
    y = X[:, 0] - X[:, 3] + noise
    return pd.DataFrame(X).add_prefix("x").assign(y=y > 0 if has_classes else y)


def predicts_noise(seed, has_classes):
    data = pd.DataFrame(np.random.default_rng(seed).normal(size=(100, 5)), columns=list("abcdy"))
    result = sw.compare("y ~ .", data.assign(y=data["y"] > 0) if has_classes else data)
    return "no_better_than_baseline" not in result.findings["kind"].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("draws", type=int, nargs="?", default=100)
    parser.add_argument("--classes", action="store_true", help="a response of two classes")
    parser.add_argument("--splits", type=int)
    parser.add_argument("--rows", type=int, help="from 1,000, they are not split")
    parser.add_argument("--unequal", action="store_true", help="noise that grows with a column")
    parser.add_argument("--noise", action="store_true", help="ask `compare` to predict pure noise")
    options = parser.parse_args()
    if options.noise:
        share = np.mean([predicts_noise(seed, options.classes) for seed in range(options.draws)])
        return print(f"a model is said to beat the baseline in {share:.1%} of the tables")
    for correlation in (0.6, 0.9, 0.99):
        random, n_false, n_true = np.random.default_rng(0), 0, 0
        for _ in range(options.draws):
            data = simulated(
                random,
                correlation,
                options.classes,
                options.rows,
                has_unequal_noise=options.unequal,
            )
            found = sw.selection_tests("y ~ .", data, n_splits=options.splits)["terms"]
            n_false += any(TRUE.isdisjoint(terms) for terms in found)
            n_true += sum(not TRUE.isdisjoint(terms) for terms in found)
        false, power = n_false / options.draws, n_true / len(TRUE) / options.draws
        print(
            f"correlation {correlation}: any false {false:.1%}, true sets {power:.1%}", flush=True
        )


if __name__ == "__main__":
    main()
