"""From cells to numbers, dates and labels."""

import io
import json
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from babel.dates import format_date
from babel.numbers import format_currency, format_decimal
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal

import shrinkwood as sw
from shrinkwood.tables import describe_notes, describe_reading


def as_file(cells, separator=";"):
    rows = (f'{row}{separator}"{cell}"\n' for row, cell in enumerate(cells, 1))
    return f"id{separator}v\n" + "".join(rows)


def column(cells, **options):
    return sw.read_table(io.StringIO(as_file(cells)), **options)["v"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "-2,25", "3"], [1.5, -2.25, 3]),
        (["1 250,5", "2\xa0000", "1\u202f000\u202f000"], [1250.5, 2000, 1e6]),
        (["1,250.5", "2,000"], [1250.5, 2000]),
        (["1.250,5", "2.000"], [1250.5, 2000]),
        (["1,250,000", "2,000"], [1_250_000, 2000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1'250.5", "1’000"], [1250.5, 1000]),
        (["1,5", "2.5", ".5"], [1.5, 2.5, 0.5]),
        (["7,3 %", "100%", "0"], [0.073, 1, 0]),
        (["$1,250.50", "-$3", "$-4", "($5.00)", "6"], [1250.5, -3, -4, -5, 6]),
        (["1 250,50 €", "(3,00) €"], [1250.5, -3]),
        (["12,5 k€", "9 k€"], [12.5, 9]),
        (["−1,5", "2,5-", "+3", "１２"], [-1.5, -2.5, 3, 12]),
        (["1,5E+03", "2e-2", "1,250e1"], [1500, 0.02, 12.5]),
        (["$1,250", "$2,500"], [1250, 2500]),
        (["70 kg", "81,5kg"], [70, 81.5]),
        (["1 an", "2 ans", "30 ans"], [1, 2, 30]),
        (["08:30", "14h15", "1:00 PM"], [8.5, 14.25, 13]),
        (["1", "2", "03", "14", "150"], [1, 2, 3, 14, 150]),
        (["1", "n.d.", "#DIV/0!", "-", "None", ".", "NaN", "2"], [1, *[np.nan] * 6, 2]),
    ],
)
def test_numbers(read_text, cells, values):
    assert_array_equal(read_text(as_file(cells))["v"], values)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-24",
        "2024/3/24",
        "24/03/2024",
        "3/24/2024",
        "24.03.2024",
        "24-03-24",
        "24 Mar 2024",
        "24mar2024",
        "24-mars-24",
        "dimanche 24 mars 2024",
        "March 24th, 2024",
        "2024-03-24T02:00:00+02:00",
        "3/24/2024 12:00 AM",
    ],
)
def test_dates(read_text, cell):
    dates = read_text(as_file([cell, "", cell]))["v"]
    assert dates.dtype == "datetime64[us]"
    assert dates.tolist() == [datetime(2024, 3, 24), pd.NaT, datetime(2024, 3, 24)]


@pytest.mark.parametrize(
    "cells",
    [
        ["01", "02", "75", "2A"],
        ["01000", "75001"],
        ["12345678901234567890", "12345678901234567891"],
        ["None", "Mild", "-", "Na"],
        ["NA", "FR", "DE"],
        ["AA", "Aa", "aa"],
        ["0", "1", "3+", "0", "1", "3+"],
        ["6 months", "2 years"] * 2,
        ["2009-10", "2010-11"],
        ["1.2.10", "1.3.11"],
        ["T", "F"],
        ["1980s", "1990s"],
    ],
)
def test_labels_stay_as_written(read_text, cells):
    assert read_text(as_file(cells))["v"].tolist() == cells


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,250", "2,500"], r"line 2, column 'v': '1,250' may be 1.25 or 1250.*decimal=','"),
        (["7", "1.250"], r"line 3, column 'v': '1.250' may be 1250 or 1.25.*decimal='\.'"),
        (["03/04/2024", "05/06/2024"], r"line 2, column 'v'.*date_order='dmy'.*--date-order mdy"),
        (["13/04/2024", "04/13/2024"], r"line 3.*another order of day and month"),
        (["12,5", "1,250.5"], r"line 3.*another decimal mark"),
        (["2024-01-05", "2024-02-30", "2024-03-01"], r"line 3.*'2024-02-30' is not a date"),
        (["1", "2", "l3"], r"line 4, column 'v': 'l3' is not a number.*--type v=text"),
        (["1", "2", "1", "2", "1", "2", "x"], r"line 8.*'x' is not a number"),
        (["12%", "0.5", "7%"], r"line 3.*not in the unit of '12%'"),
        (["5 €", "5 $"] * 2, r"line 3.*not in the unit"),
        (["5 k€", "7 M€", "8 k€"], r"line 3.*not in the unit"),
        (["2 kg", "500 g", "3 kg"], r"line 3.*not in the unit"),
        ([*["refus"] * 20, *map(str, range(15))], r"'refus'.*--missing-value refus"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(read_text, cells, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        read_text(as_file(cells))


def test_options_settle_what_the_file_cannot(read_text):
    assert read_text(as_file(["1,250"]), decimal=",")["v"].item() == 1.25
    assert read_text(as_file(["1,250"]), decimal=".")["v"].item() == 1250
    assert read_text(as_file(["03/04/2024"]), date_order="dmy")["v"].item().month == 4
    assert read_text(as_file(["03/04/2024"]), date_order="mdy")["v"].item().month == 3
    assert read_text(as_file(["1", "x"]), types={"v": "text"})["v"].tolist() == ["1", "x"]
    assert read_text(as_file(["01", "02"]), types={"v": "number"})["v"].tolist() == [1, 2]
    declared = read_text(as_file(["1,5", "-99", "refus"]), missing_values=[-99, "refus"])
    assert_array_equal(declared["v"], [1.5, np.nan, np.nan])


def test_other_columns_settle_a_doubt(read_text):
    assert read_text("a;b\n1,250;2,5\n")["a"].item() == 1.25
    assert read_text('a,b\n"1,250",2.5\n')["a"].item() == 1250
    assert read_text("a,b\n1.250,2\n")["a"].item() == 1.25
    assert read_text("a,b\n03/04/2024,25/12/2024\n")["a"].item().month == 4
    with pytest.raises(sw.ShrinkwoodError, match="'latitude'"):
        read_text("latitude;b\n45.123;2,5\n")


def test_labels_typed_two_ways_are_merged_and_reported(read_text):
    table = read_text(as_file(["l'été", "L’ÉTÉ", " l'e\u0301te\u0301", "N/A", "hiver"]))
    assert table["v"].fillna("").tolist() == ["l'été"] * 3 + ["", "hiver"]
    assert "In 'v', 'L’ÉTÉ' was merged into \"l'été\"." in describe_notes(table.attrs["reading"])
    assert read_text(as_file(["M", "F", "m", "M"]))["v"].tolist() == ["M", "F", "M", "M"]


@pytest.mark.parametrize(
    "cell", ["2024-04", "04/2024", "avr.-24", "April 2024", "2024Q2", "T2 2024"]
)
def test_a_month_or_a_quarter_is_its_first_day(cell):
    assert column([cell]).item() == datetime(2024, 4, 1)


def test_truth_values(read_text):
    assert read_text(as_file(["VRAI", "false"]))["v"].tolist() == [True, False]
    assert read_text(as_file(["TRUE", "", "FALSE"]))["v"].tolist() == [True, pd.NA, False]


def test_a_date_is_one_predictor(read_text):
    days = pd.date_range("2024-01-01", periods=40)
    rows = "".join(f"{day:%d/%m/%Y};{2 * i + i % 2}\n" for i, day in enumerate(days))
    table = read_text("jour;y\n" + rows)
    slope = np.polyfit(np.arange(40), table["y"], 1)[0]
    assert sw.OLS("y ~ jour").fit(table).coef_ == pytest.approx([slope])


def test_the_reading_is_plain_data(read_text):
    table = read_text("Titre\n\nprix;taux\n1 €;5 %\n2,5 €;6 %\n", "cp1252")
    assert describe_reading(json.loads(json.dumps(table.attrs["reading"]))) == [
        "Encoding: cp1252.",
        "Separator: ';'.",
        "Decimal mark: ','.",
        "Numbers: 'prix', 'taux'.",
        "The text was read as 'cp1252', which gives '1 €', '5 €'.",
        "Rows left out above the header: 1.",
        "In 'prix', the unit '€' was removed.",
        "In 'taux', percentages were divided by 100.",
    ]


def test_a_file_without_accents_is_not_said_to_be_in_a_windows_code_page(read_text):
    for text in ("a,b\n1,x\n2,y\n", "name,age\nAnne,31\nMark,45\n"):
        assert read_text(text).attrs["reading"]["encoding"] == "utf-8"


LOCALES = st.sampled_from(["en_US", "fr_FR", "fr_CA", "de_DE", "de_CH"])


def read_or_asked(cells, option):
    try:
        return column(cells).tolist()
    except sw.ShrinkwoodError as error:
        assert option in str(error)
        return None


@given(st.lists(st.decimals(-(10**7), 10**7, places=3), min_size=1, max_size=6), LOCALES)
def test_a_number_is_read_right_or_asked_about(values, locale):
    cells = [format_decimal(value, locale=locale) for value in values]
    expected = [float(value) for value in values]
    assert read_or_asked(cells, "--decimal") in (expected, None)
    assert column(cells, decimal=format_decimal(0.5, locale=locale)[1]).tolist() == expected


@given(st.lists(st.decimals(-(10**7), 10**7, places=2), min_size=1, max_size=6), LOCALES)
def test_money(values, locale):
    cells = [format_currency(value, "EUR", locale=locale) for value in values]
    assert column(cells).tolist() == [float(value) for value in values]


@given(
    st.lists(st.dates(date(1931, 1, 1), date(2029, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["en_US", "en_GB", "fr_FR", "fr_CA"]),
    st.sampled_from(["short", "medium", "long", "full"]),
)
def test_a_date_is_read_right_or_asked_about(days, locale, length):
    cells = [format_date(day, length, locale) for day in days]
    expected = [pd.Timestamp(day) for day in days]
    assert read_or_asked(cells, "--date-order") in (expected, None)
    assert column(cells, date_order="mdy" if locale == "en_US" else "dmy").tolist() == expected


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=8))
def test_floats_keep_every_bit(values):
    assert column(map(repr, values), decimal=".").tolist() == values


@given(st.text('ab1205 ,;.-/:%€e"\n\t', max_size=60))
def test_any_text_is_read_or_refused(text):
    try:
        table = sw.read_table(io.StringIO(text))
    except sw.ShrinkwoodError as error:
        assert "\n" not in str(error)
    else:
        assert table.columns.is_unique and len(table) == table.attrs["reading"]["rows"] > 0


def test_minutes_or_hours():
    assert column(["48:00", "1:15:00"]).tolist() == [0.8, 1.25]
    for cells in (["48:00", "55:00"], ["12:30", "1:02:05"]):
        with pytest.raises(sw.ShrinkwoodError, match="--type v=minutes"):
            column(cells)
    assert column(["48:00"], types={"v": "minutes"}).item() == 0.8
    assert column(["48:00"], types={"v": "hours"}).item() == 48


def test_a_short_year_at_either_end():
    with pytest.raises(sw.ShrinkwoodError, match=r"--date-order dmy.*--date-order ymd"):
        column(["24/03/15", "23/12/25"])
    assert column(["24/03/15"], date_order="ymd").item() == datetime(2024, 3, 15)
    assert column(["24/03/15", "99/12/25"])[0] == datetime(2024, 3, 15)
    assert column(["24/03/15", "25/12/99"])[0] == datetime(2015, 3, 24)


def test_a_comma_where_the_decimal_mark_is_the_point(read_text):
    assert read_text('v,x\n1,2.5\n"1,3",3.5\n')["v"].tolist() == ["1", "1,3"]
    with pytest.raises(sw.ShrinkwoodError, match=r"'3,1' may be a list.*--type v=number"):
        read_text('v,x\n1,2.5\n"3,1",3.5\n')
    assert read_text('v,x\n1,2\n"1,3",3\n')["v"].tolist() == [1, 1.3]


def test_a_trailing_minus_on_the_lowest_value_may_mean_or_less(read_text):
    text = as_file(["41 250", "2 500-", "38 900"])
    with pytest.raises(sw.ShrinkwoodError, match=r"line 3.*or less.*--type v=number"):
        read_text(text)
    assert read_text(text, types={"v": "number"})["v"][1] == -2500
    assert read_text(text, missing_values=["2 500-"])["v"].isna().sum() == 1
    assert read_text(as_file(["40", "12-", "300-"]))["v"].tolist() == [40, -12, -300]


def test_heights_are_not_ticked_boxes(read_text):
    assert read_text('v,x\n"1,72",2.5\n"1,8",3.5\n2,1\n')["v"].tolist() == [1.72, 1.8, 2]
    with pytest.raises(sw.ShrinkwoodError, match="may be a list"):
        read_text('v,x\n"1,7",2.5\n"1,8",3.5\n"1,6",1\n')
