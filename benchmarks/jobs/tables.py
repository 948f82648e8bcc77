"""The summary table of a paper, beside pandas' description of the same groups."""

import numpy as np
import pandas as pd

import shrinkwood as sw
from benchmarks.harness import generator, job, python


@job("summary-table", goal=2)
def summary_table():
    """A million rows and 50 numbers, a fifth skewed and a fifth with gaps, in two groups."""
    rng, n = generator(), 1_000_000
    values = rng.normal(size=(50, n))
    values[:10] = np.exp(values[:10])
    values[10:20, ::13] = np.nan
    data = pd.DataFrame(values.T, copy=False).add_prefix("x").assign(arm=rng.integers(2, size=n))
    return {
        "shrinkwood": python(lambda: sw.summary_table(data, by="arm")),
        "pandas": python(lambda: data.groupby("arm").describe()),
    }
