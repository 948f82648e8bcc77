"""Simplicity wins a tie, but not at any price."""

import numpy as np
import pandas as pd

import shrinkwood as sw


def test_a_costly_gap_is_no_tie_even_within_its_error():
    n_costly = 0
    models = {"short": sw.OLS("y ~ a"), "long": sw.OLS("y ~ a + b")}
    for seed in range(8):
        a, b, noise = np.random.default_rng(seed).normal(size=(3, 60))
        data = pd.DataFrame({"a": a, "b": b, "y": 2 * a + 0.3 * b + noise})
        result = sw.compare("y ~ a + b", data, models=models, cv=5, n_jobs=1)
        gap, error = result.table.loc["short", ["gap", "gap_se"]]
        is_costly = gap > 0.02 * result.table["rmse"].min() ** 2
        assert result.recommended == ("long" if is_costly or gap > error else "short")
        n_costly += is_costly and gap < error
    assert n_costly
