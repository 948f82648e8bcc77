import numpy as np
import pytest

import shrinkwood as sw


def test_the_published_sizes():
    rows = sw.datasets.catalogue()["rows"]
    assert rows[["hitters", "prostate", "recidivism", "wage"]].tolist() == [322, 97, 432, 3000]
    assert sw.datasets.load("hitters")["Salary"].isna().sum() == 59
    assert sw.datasets.load("recidivism")["arrest"].sum() == 114


def test_the_prostate_typo_is_corrected():
    assert sw.datasets.load("prostate")["lweight"].iloc[31] == 3.804438


def test_an_unknown_name_lists_the_others():
    with pytest.raises(sw.ShrinkwoodError, match=r"'iris'.*hitters, prostate"):
        sw.datasets.load("iris")


def test_collinear_follows_its_law():
    x1, x2, x3, y = sw.datasets.collinear(20_000).to_numpy().T
    spreads = np.std([x1, x2 - 3 * x1, x3 - x1 + x2, y - 2 * (x1 + x2 + x3)], axis=1)
    assert spreads == pytest.approx([1, 0.1, 0.1, 0.5], rel=0.03)
    assert sw.datasets.collinear().equals(sw.datasets.collinear(30, random_state=0))
    assert not sw.datasets.collinear().equals(sw.datasets.collinear(random_state=1))
