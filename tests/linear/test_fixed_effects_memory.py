"""Absorbing fixed effects takes at most three times the table, whatever the errors."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from shrinkwood.inference import multiway

TERMS = " + ".join(f"x{j}" for j in range(8)) + " | worker + firm + year"


def panel(n):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(8, n)).T).add_prefix("x")
    for name, count in {"worker": n // 10, "firm": n // 200, "year": 20}.items():
        table[name] = rng.integers(count, size=n)
    return table.assign(y=rng.poisson(np.exp(0.3 * table["x0"] + 0.5)))


@pytest.mark.parametrize(
    "model",
    [
        sw.OLS(f"y ~ {TERMS}", cluster=["worker", "firm"], n_jobs=1),
        sw.OLS(f"y ~ {TERMS}", cluster="year", n_jobs=1),
        sw.GLM(f"y ~ {TERMS}", family="poisson", n_jobs=1),
    ],
    ids=["two ways", "few clusters", "poisson"],
)
def test_the_peak_is_within_three_times_the_table(model):
    model.fit(panel(4000))
    table = panel(250_000)
    tracemalloc.start()
    model.fit(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 8 * table.size


def test_cells_summed_in_turns_give_the_same_errors(monkeypatch):
    table = panel(4000)
    models = [sw.OLS(f"y ~ {terms}", cluster=["worker", "firm"]) for terms in (TERMS, "x0 + x1")]
    expected = [model.fit(table).coef_table() for model in models]
    monkeypatch.setattr(multiway, "_MANY_CELLS", 10)
    for model, coefficients in zip(models, expected, strict=True):
        assert_allclose(model.fit(table).coef_table(), coefficients, rtol=1e-9)
