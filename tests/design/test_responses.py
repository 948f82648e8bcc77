"""A new kind of response is one class; roles have one merge rule."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shrinkwood as sw
from shrinkwood.design.formula.expressions import RESPONSE_FUNCTIONS
from shrinkwood.design.frames.vectors import as_floats
from shrinkwood.design.intake import training_sample
from shrinkwood.design.response.kinds import KINDS, Response, response_kind
from shrinkwood.design.roles import Roles
from shrinkwood.design.training_rows.fingerprint import fingerprint

FORMULA = "censored(days / 7, died) ~ ."
TABLE = pd.DataFrame(
    {
        "days": [7, 14, 21, 28, 35],
        "died": [1, 0, np.nan, 1, 0],
        "age": [50, 60, 70, 80, 90],
        "ward": list("aabbc"),
    }
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Censored(Response):
    event: np.ndarray

    task, function, n_operands, per_row = "survival", "censored", 2, ("y", "event")

    @classmethod
    def read(cls, reading, *operands):
        time, event = (as_floats(values, reading.name) for values in operands)
        return cls(time, event=event.astype(int))

    @property
    def stratify_by(self):
        return self.event


@pytest.fixture(autouse=True)
def _registered():
    response_kind(Censored)
    yield
    del KINDS["censored"], RESPONSE_FUNCTIONS["censored"]


def test_a_new_kind_is_read_taken_and_recognised():
    sample = training_sample(FORMULA, TABLE, task=None, roles=Roles(groups="ward"))
    assert (sample.task, sample.design.names, sample.dropped) == ("survival", ["age"], {"died": 1})
    part = sample.take(np.array([2, 1]))
    assert_array_equal(part.y, [4, 2])
    assert_array_equal(part.stratify_by, [1, 0])
    assert_array_equal(part.groups, [1, 0])
    flipped = TABLE.assign(died=1 - TABLE["died"])
    other = training_sample(FORMULA, flipped, task=None, roles=Roles(groups="ward"))
    assert fingerprint(other) != fingerprint(sample)


def test_a_new_kind_is_constant_only_if_all_its_parts_are():
    training_sample(FORMULA, TABLE.assign(days=7), task=None).check_response_varies()
    with pytest.raises(sw.ShrinkwoodError, match="constant"):
        training_sample(FORMULA, TABLE.assign(days=7, died=1), task=None).check_response_varies()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (FORMULA, "cannot take a response such as censored"),
        ("age ~ censored(days, died)", "goes on the left"),
        ("censored(days) ~ age", "must be written censored"),
    ],
)
def test_a_new_kind_is_refused_where_it_does_not_belong(formula, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.OLS(formula).fit(TABLE)


def test_roles_merge_unless_they_disagree():
    merged = Roles(weights="w").merged(Roles(groups="g"), Roles(weights="w"))
    assert merged.given() == {"weights": "w", "groups": "g"}
    assert merged.within({"g": [1]}).given() == {"groups": "g"}
    with pytest.raises(sw.ShrinkwoodError, match="different weights: 'w' and 'v'"):
        merged.merged(Roles(weights="v"))


def test_after_a_fit_on_a_matrix_with_words_any_rows_are_predicted():
    rows = [[x, code] for x in (0.0, 1.0, 2.0) for code in ("01", "02", "other")]
    y = [2 * x + {"01": 0, "02": 5, "other": 9}[code] for x, code in rows]
    model = sw.OLS().fit(np.array(rows, object), y)
    assert model.predict(rows) == pytest.approx(y)
    for container in (list, np.array, lambda cells: np.array(cells, object)):
        assert model.predict(container([[3.0, "02"]])) == pytest.approx([11])
    with pytest.raises(sw.ShrinkwoodError, match="'x1' has missing values"):
        model.predict(np.array([[3.0, np.nan]]))
    with pytest.raises(sw.ShrinkwoodError, match="X has 3 features"):
        model.predict([[3.0, "02", 1]])
