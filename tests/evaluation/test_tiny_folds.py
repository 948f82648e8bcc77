"""Measures of ranking do not rest on the few pairs inside a tiny fold."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import shrinkwood as sw

CASES = [("sick ~ x", "logit", "auc"), ("Surv(time, sick) ~ x", "cox", "concordance")]


def patients(n=26):
    random = np.random.default_rng(1)
    x = random.normal(size=n)
    onset = random.exponential(np.exp(-x))
    return pd.DataFrame({"x": x, "time": np.minimum(onset, 1), "sick": (onset < 1) * 1})


@pytest.mark.parametrize(("formula", "model", "measure"), CASES)
def test_the_draw_of_the_folds_barely_matters_and_the_baseline_is_chance(formula, model, measure):
    table = patients()
    on_training_rows = (
        roc_auc_score(table["sick"], table["x"])
        if measure == "auc"
        else sw.Cox(formula).fit(table).fit_stats()["concordance"]
    )
    for seed in range(4):
        scores = sw.compare(formula, table, models=["baseline", model], random_state=seed).table
        assert on_training_rows - 0.08 < scores.loc[model, measure] < on_training_rows + 0.02
        assert scores.loc["baseline", measure] == pytest.approx(0.5)


def test_folds_of_one_row_have_an_auc_with_an_error():
    scores = sw.compare("sick ~ x", patients(), models=["baseline", "logit"], cv=26).table
    assert scores.loc["baseline", "auc"] == pytest.approx(0.5)
    assert 0.05 < scores.loc["logit", "auc_se"] < 0.2
