"""Curves small enough to work out by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw

DATA = pd.DataFrame(
    {"t": [1, 2, 4, 6, 3, 5], "dead": [1, 1, 1, 1, 1, 0], "arm": [*"aaaa", "$b$", "$b$"]}
)
CURVES = sw.kaplan_meier("Surv(t, dead) ~ arm", DATA)


def test_a_step_at_one_half_has_its_middle_as_median():
    assert CURVES.medians()["median"]["arm=a"] == 3


def test_survival_is_unknown_after_the_last_censored_row():
    survival = CURVES.survival_at([0, 4, 9])["survival"]
    assert_allclose(survival["arm=a"], [1, 0.25, 0])
    assert_allclose(survival["arm=$b$"], [1, 0.5, np.nan])


def test_a_group_never_at_risk_costs_no_degree_of_freedom():
    more = pd.concat([DATA, pd.DataFrame({"t": [0], "dead": 0, "arm": "c"})])
    assert_allclose(sw.kaplan_meier("Surv(t, dead) ~ arm", more).log_rank(), CURVES.log_rank())


def test_the_figure_counts_those_at_risk():
    texts = [text.get_text() for text in sw.plot.survival(CURVES).axes[0].texts]
    assert texts == ["At risk", r"arm=\$b\$", *"2222110", "arm=a", *"4432211"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("t ~ arm", "Surv"),
        ("Surv(t, dead) ~ 1", "compares groups"),
        ("Surv(t, 0 * dead) ~ 1", "no event"),
    ],
)
def test_a_mistake_gets_a_remedy(formula, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.kaplan_meier(formula, DATA).log_rank()
