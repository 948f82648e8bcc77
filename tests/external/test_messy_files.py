"""Messy files, each named for what must become of it."""

import pytest
from pandas.testing import assert_frame_equal

import shrinkwood as sw
from tests.external import SHARED

MESSY = SHARED / "messy"
pytestmark = pytest.mark.skipif(not MESSY.is_dir(), reason=f"{MESSY} is absent")


def test_the_clean_table():
    table = sw.read_table(MESSY / "clean.csv")
    assert list(table) == ["âge", "salaire", "région", "diplômé"]
    assert (len(table), table["salaire"].count(), table["salaire"].sum()) == (8, 7, 19627.25)
    assert table[["région", "diplômé"]].nunique().tolist() == [3, 2]


@pytest.mark.parametrize("path", sorted(MESSY.glob("same-*")), ids=lambda path: path.name)
def test_each_spelling_gives_the_clean_table(path):
    table, clean = sw.read_table(path), sw.read_table(MESSY / "clean.csv")
    assert_frame_equal(table, clean, check_exact=True)
    if "or-refuse" in path.name:
        assert table.attrs["reading"]["notes"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("extra-cell", r"line 6.*extra cell, '7'.*column 5"),
        ("typo-in-number", r"line 3, column 'salaire': '2980.2S' is not a number"),
    ],
)
def test_refusals_give_line_column_and_cause(name, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.read_table(MESSY / f"refuse-{name}.csv")


def test_decimal_commas_in_every_column():
    table = sw.read_table(MESSY / "other-all-decimal-commas.csv")
    assert table.to_dict("list") == {"x": [1.5, 2.5, 3.5], "y": [2.5, 4.75, 7.25]}
