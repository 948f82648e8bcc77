"""The bands of a report's curves, and the stretches that have no rows."""

import numpy as np
import pandas as pd

import shrinkwood as sw
from shrinkwood.reporting.analysis.curves import empty_stretches, fold_margins
from shrinkwood.reporting.analysis.leading_predictors import leading_predictors


def curve_of(seed, gap=0.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2, 120) + gap * (rng.random(120) < 0.5)
    data = pd.DataFrame({"x": x, "y": 2 * x + rng.normal(size=120)})
    state = sw.compare("y ~ x", data, models=["baseline", "ols"]).state
    return state, leading_predictors(state, "ols")[0]


def test_bands_hold_the_true_curve():
    covered = []
    for seed in range(25):
        state, summary = curve_of(seed)
        means = summary.curve.means
        misses = np.abs(means.to_numpy()[:, 0] - 2 * means.index.to_numpy())
        covered.append(np.mean(misses <= fold_margins(state, summary)[:, 0]))
    assert np.mean(covered) >= 0.9


def test_a_curve_is_broken_where_there_are_no_rows():
    assert empty_stretches(*curve_of(0)) == []
    state, summary = curve_of(0, gap=5)
    (after,) = empty_stretches(state, summary)
    grid = summary.curve.means.index
    assert grid[after - 1] < 2 < 5 < grid[after]
    table = summary.curve.table()
    table.attrs["gaps"] = [after]
    assert np.isnan(sw.plot.partial_dependence(table).axes[0].lines[0].get_ydata()[after])
