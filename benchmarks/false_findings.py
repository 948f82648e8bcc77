"""How often `selection_tests` errs: `python -m benchmarks.false_findings [DRAWS]`."""

import argparse

import numpy as np
import pandas as pd

import shrinkwood as sw

TRUE = {"x0", "x3"}


def simulated(random, correlation, has_classes):
    """120 columns in blocks of three; the first of the first two blocks matter."""
    n = 300 if has_classes else 100
    shared = random.normal(size=(n, 40)).repeat(3, axis=1)
    X = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * random.normal(size=(n, 120))
    y = X[:, 0] - X[:, 3] + random.normal(size=n)
    return pd.DataFrame(X).add_prefix("x").assign(y=y > 0 if has_classes else y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("draws", type=int, nargs="?", default=100)
    parser.add_argument("--classes", action="store_true", help="a response of two classes")
    parser.add_argument("--splits", type=int, default=20)
    options = parser.parse_args()
    for correlation in (0.6, 0.9, 0.99):
        random, n_false, n_true = np.random.default_rng(0), 0, 0
        for _ in range(options.draws):
            data = simulated(random, correlation, options.classes)
            found = sw.selection_tests("y ~ .", data, n_splits=options.splits)["terms"]
            n_false += any(TRUE.isdisjoint(terms) for terms in found)
            n_true += sum(not TRUE.isdisjoint(terms) for terms in found)
        false, power = n_false / options.draws, n_true / len(TRUE) / options.draws
        print(
            f"correlation {correlation}: any false {false:.1%}, true sets {power:.1%}", flush=True
        )


if __name__ == "__main__":
    main()
