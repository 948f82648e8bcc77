"""Interventional Shapley values of boosted trees, against shap on LightGBM's trees of that size."""

from functools import cache, partial

import numpy as np

import shrinkwood as sw
from benchmarks.harness import job, python
from benchmarks.jobs.boosting import _lightgbm, _shrinkwood, _table


@job("shapley", quality="largest gap to the prediction", floor=40, goal=100)
def boosted_trees():
    """200 trees of 31 leaves, 2,000 rows × 30 against 100 of background"""
    X, y = _table(20_000, 30, "squared", 0)
    rows, background = _table(2_000, 30, "squared", 1)[0], X[:100]

    @cache
    def fitted(make):
        return make("squared", 200).fit(X, y)

    def ours():
        return sw.explain(fitted(_shrinkwood), rows, data=background).to_numpy()[:, :-1]

    def theirs():
        import shap

        explainer = shap.TreeExplainer(
            fitted(_lightgbm), background, feature_perturbation="interventional"
        )
        values = explainer.shap_values(rows, check_additivity=False)
        return np.column_stack([np.full(len(rows), explainer.expected_value), values])

    def gap(make, values):
        return float(np.abs(values.sum(axis=1) - fitted(make).predict(rows)).max())

    return {
        "shrinkwood": python(ours, partial(gap, _shrinkwood)),
        "shap": python(theirs, partial(gap, _lightgbm)),
    }
