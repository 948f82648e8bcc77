"""Reading R's stored answers, and comparing with them."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw

FOLDER = Path(__file__).parent


def each_case(topic, having=None):
    """Run a test on each `case` of answers/<topic>.json, or on those `having` that answer."""
    stored = json.loads((FOLDER / "answers" / f"{topic}.json").read_text(encoding="utf-8"))
    cases = {
        name: case | {"settings": dict(case["settings"])}  # R writes an empty list as [].
        for name, case in stored["cases"].items()
        if having is None or case.get(having)
    }
    assert cases
    return pytest.mark.parametrize("case", cases.values(), ids=list(cases))


def data_of(case):
    if case["data"] in sw.datasets.NAMES:
        return sw.datasets.load(case["data"])
    return pd.read_csv(FOLDER / "data" / f"{case['data']}.csv")


def fitted(estimator, case, **settings):
    """The estimator, fitted with the case's formula, data and settings, then these."""
    return estimator(case["formula"], **case["settings"] | settings).fit(data_of(case))


def as_in_r(names):
    """Terms as R spells them, less the spaces: `sex[T.m]` is `sexm`."""
    spelled = (re.sub(r"\[(?:T\.)?(.*?)\]", r"\1", str(name)) for name in names)
    return [name.replace("(Intercept)", "Intercept").replace(" ", "") for name in spelled]


def agree(actual, expected, rtol=1e-8, atol=0.0, name=""):
    """A null of R's matches NaN, and nothing else."""
    actual, expected = np.asarray(actual, float), np.array(expected, float)
    assert_allclose(actual, expected, rtol=rtol, atol=atol, err_msg=name)


def agree_on(table, expected, rtol=1e-8):
    """Each column that R gave, and the rows' names if it gave an `index`."""
    for name, values in expected.items():
        if name == "index":
            assert as_in_r(table.index) == as_in_r(values)
        else:
            # Far in a tail, a p-value magnifies the last digits of its statistic.
            agree(table[name], values, 100 * rtol if "p_value" in name else rtol, name=name)


def agree_on_sandwich_errors(estimator, case, rtol=1e-8):
    """Errors only: with clusters, our p-values take a correction that sandwich lacks."""
    for kind, errors in case["errors"].items():
        settings = {} if kind == "cluster" else {"se": kind, "cluster": None}
        agree(
            fitted(estimator, case, **settings).coef_table()["std_error"], errors, rtol, name=kind
        )


def agree_on_path(found, expected, spread):
    """Rows of an intercept and slopes: the same zeros, and four digits of the largest effect."""
    found, expected = np.asarray(found), np.asarray(expected)
    effects = expected[..., 1:] * spread
    tolerance = 1e-4 * np.abs(effects).max()
    agree(found[..., 1:] * spread, effects, rtol=0, atol=tolerance, name="slopes")
    agree(found[..., 0], expected[..., 0], rtol=1e-4, atol=tolerance, name="intercepts")
    assert ((found[..., 1:] == 0) == (effects == 0)).all()


def splits_of(fold):
    """The (train, test) positions that each row's fold gives."""
    fold = np.asarray(fold)
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def relative_error(found, truth):
    """The largest; absolute where the truth is 0."""
    truth = np.asarray(truth, float)
    return np.max(np.abs(np.asarray(found) - truth) / np.where(truth == 0, 1, np.abs(truth)))
