"""Units, series and time columns are told by names and by structure; plain factors are not."""

import numpy as np
import pandas as pd
import pytest

from shrinkwood.design.frames.table import Table
from shrinkwood.design.structure.time_columns import calendar_days, is_time
from shrinkwood.design.structure.units import Structure

UNIT = np.repeat(np.arange(30), 8)
TURN = np.tile(np.arange(8), 30)
WORDS = np.array([a + b for a in "abcdef" for b in "uvwxy"])


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def structure(columns, formula="y ~ .", *, shuffled=True):
    table = pd.DataFrame(columns)
    table = table.assign(x=noise(len(table), 8), y=table.get("y", noise(len(table), 9)))
    return Structure([formula], Table(table.sample(frac=1, random_state=0) if shuffled else table))


@pytest.mark.parametrize(
    "name", ["id", "PatientID", "Subject", "n° sujet", "élève", "id_ménage", "idcode", "École"]
)
def test_the_name_of_an_identifier_is_enough(name):
    assert structure({name: 7 * UNIT}).unit().column == name


@pytest.mark.parametrize(
    ("columns", "shuffled"),
    [
        ({"k": WORDS[UNIT], "année": 2000 + TURN}, True),
        ({"k": 3 * UNIT, "a": noise(30)[UNIT], "b": noise(30, 1)[UNIT] > 0}, True),
        ({"k": WORDS[UNIT], "a": noise(30)[UNIT]}, False),
        ({"k": 300 + 3 * UNIT, "j": TURN}, False),
        ({"k": 1 + UNIT}, False),
    ],
    ids=["grid", "traits", "runs and a trait", "runs and a grid", "numbered runs"],
)
def test_structure_tells_a_unit_whose_name_says_nothing(columns, shuffled):
    assert structure(columns, shuffled=shuffled).unit().column == "k"


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    "columns",
    [
        {"region": WORDS[UNIT]},
        {"job": WORDS[UNIT], "sector": WORDS[UNIT // 5]},
        {"k": 20 + UNIT, "square": (UNIT - 9) ** 2, "log": np.log1p(UNIT), "band": UNIT // 7},
        {"age": UNIT, "year": 2000 + TURN},
        {"variety": WORDS[UNIT], "year": 2000 + TURN},
        {"school": np.where(TURN < 4, 12, UNIT % 17)},
        {"year": 1980 + UNIT, "inflation": noise(30)[UNIT], "growth": noise(30, 1)[UNIT]},
        {"hospital": [f"H{k}" for k in TURN % 6]},
        {"id": np.arange(240)},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_an_ordinary_factor_or_a_measurement_is_no_unit(columns, shuffled):
    assert structure(columns, shuffled=shuffled).unit() is None


def test_a_unit_that_the_formula_names_as_a_factor_is_none_under_any_of_its_columns():
    columns = {"firm_id": UNIT, "firm": WORDS[UNIT], "sector": WORDS[UNIT // 10]}
    for formula in ["y ~ firm", "y ~ x + C(firm_id)", "y ~ x | firm_id", "y ~ . + x:firm"]:
        assert structure(columns, formula).unit() is None
    assert structure(columns, "y ~ x + sector").unit() is not None


def test_pupils_are_held_out_with_their_school():
    pupil = np.arange(480) // 3
    unit = structure({"pupil_id": pupil, "school": pupil // 8, "wave": np.arange(480) % 3}).unit()
    assert unit == ("school", ["pupil_id"])


def test_a_long_table_shows_its_pairs_of_rows_in_a_sample():
    unit = np.arange(200_000) % 100_000
    columns = {"k": unit, "a": noise(100_000)[unit], "b": noise(100_000, 1)[unit]}
    assert structure(columns, shuffled=False).unit().column == "k"
    minutes = pd.date_range("2020", periods=200_000, freq="min")
    assert structure({"when": minutes}, shuffled=False).series() == "when"


MONTHS = pd.period_range("2001-01", periods=48, freq="M")
DAYS = pd.bdate_range("2001", "2005")
SCATTERED = pd.Timestamp(2000, 1, 1) + pd.to_timedelta(np.arange(48) ** 2, "D")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"k": MONTHS.to_timestamp()}, "k"),
        ({"k": MONTHS.strftime("%d/%m/%Y")}, "k"),
        ({"période": MONTHS.strftime("%Y%m").astype(int)}, "période"),
        ({"mois": MONTHS.month, "année": MONTHS.year}, "année"),
        ({"jour": DAYS.day, "mois": DAYS.month, "an": DAYS.year}, "an"),
        ({"t": np.arange(48)}, "t"),
        ({"date": MONTHS.repeat(3), "shop": np.tile(WORDS[:3], 48)}, "date"),
        ({"date": SCATTERED, "y": np.arange(48.0)}, "date"),
        ({"date": SCATTERED}, None),
        ({"date_naissance": SCATTERED, "y": np.arange(48.0)}, None),
        ({"time": np.exp(noise(48))}, None),
        ({"year": 2000 + UNIT % 7}, None),
    ],
)
def test_a_series_has_one_row_a_period(columns, expected):
    assert structure(columns).series() == expected


def test_time_is_told_by_its_name_or_its_values():
    times = {"Année": "ab", "wave_id": [1, 2], "k": ["1990", "1995"], "p": [201912, 202001]}
    assert all(is_time(name, levels) for name, levels in times.items())
    others = {"firm": [2001, 2002], "firm_year": "ab", "part_time": [0, 1], "p": [201912, 201913]}
    assert not any(is_time(name, levels) for name, levels in others.items())


@pytest.mark.parametrize(
    "label", ["2019-10-01", "01/10/2019", "201910", "2019M10", "2019-T4", "Q4 2019", "oct. 2019"]
)
def test_periods_are_read_as_their_first_day(label):
    assert calendar_days([label]) == np.datetime64("2019-10-01").astype(int)


def test_a_measurement_that_is_mostly_zero_is_no_unit_whatever_its_name():
    area = np.where(np.arange(600) % 25, 0, 100 + np.arange(600) // 2)
    assert structure({"X3Ssn.Porch": area}).unit() is None
