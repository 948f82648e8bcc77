"""One small table, saved in the ways that people save tables."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from pandas.testing import assert_frame_equal

import shrinkwood as sw

CLEAN = """\
année,dépense,matière,agréé
2016,1480.75,Géométrie,non
2017,3025.50,Français,oui
2018,,Économie,oui
2019,2260.25,Français,non
2020,940.50,Géométrie,oui
2021,12115.00,Économie,non
2022,1875.25,Français,oui
2023,4302.75,Géométrie,non
2024,2718.50,Économie,oui
"""
FRENCH = CLEAN.replace(",", ";").replace(".", ",")


def with_thousands(separator):
    text = FRENCH
    for whole in (1480, 3025, 2260, 12115, 1875, 4302, 2718):
        text = text.replace(str(whole), f"{whole:,}".replace(",", separator))
    return text


SPELLINGS = {
    "decomposed accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "French Excel": FRENCH.replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": FRENCH.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "missing as a dot": CLEAN.replace(",,", ",.,").encode(),
    "missing as NA": CLEAN.replace(",,", ",NA,").encode(),
    "missing as Excel's error": FRENCH.replace(";;", ";#N/A;").encode(),
    "padded cells": CLEAN.replace(",", "  , ").encode(),
    "separator hint": f"sep=;\n{FRENCH}".encode("cp1252"),
    "thousands by spaces": with_thousands(" ").encode(),
    "thousands by no-break spaces": with_thousands("\xa0").encode("cp1252"),
    "thousands by narrow spaces": with_thousands("\u202f").encode("utf-8-sig"),
    "title and blank rows": f"Dépenses par matière;;;\n;;;\n{FRENCH};;;\n;;;\n".encode("cp1252"),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content)
        return sw.read_table(path)

    return read


@pytest.fixture
def clean(read):
    return read(CLEAN.encode())


def test_the_clean_table(clean):
    assert list(clean) == ["année", "dépense", "matière", "agréé"]
    assert not clean.attrs["reading"]["notes"]
    assert clean["année"].tolist() == list(range(2016, 2025))
    spent = [1480.75, 3025.5, np.nan, 2260.25, 940.5, 12115, 1875.25, 4302.75, 2718.5]
    np.testing.assert_array_equal(clean["dépense"], spent)
    assert set(clean["matière"]) == {"Géométrie", "Français", "Économie"}
    assert clean["agréé"].value_counts().to_dict() == {"oui": 5, "non": 4}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_gives_the_clean_table(read, clean, spelling):
    assert_frame_equal(read(SPELLINGS[spelling]), clean, check_exact=True)


def test_a_workbook_with_a_title_and_a_number_typed_as_text(clean, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "table.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "Dépenses par matière")
        sheet.write_row("A3", list(clean))
        for row, cells in enumerate(clean.itertuples(index=False), start=3):
            sheet.write_row(row, 0, [None if pd.isna(cell) else cell for cell in cells])
        sheet.write_string("B11", "4302.75")
    assert_frame_equal(sw.read_table(tmp_path / "table.xlsx"), clean, check_exact=True)


@pytest.mark.parametrize(
    "text",
    [CLEAN.replace("2022,1875.25,Français", "2022,1875.25,FRANÇAIS"), CLEAN + "Total,28718.50,,\n"],
    ids=["letter case", "total row"],
)
def test_what_is_merged_or_left_out_is_recorded(read, clean, text):
    table = read(text.encode())
    assert_frame_equal(table, clean, check_exact=True)
    assert table.attrs["reading"]["notes"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("940.50,Géométrie,oui", "940.50,Géométrie,oui,3"), r"line 6.*'3'.*column 5"),
        (CLEAN.replace("2260.25", "226O.25"), r"line 5.*'dépense'.*'226O.25' is not a number"),
    ],
    ids=["extra cell", "typo in a number"],
)
def test_refusals_give_line_column_and_cause(read, text, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        read(text.encode())


def test_a_repeated_name_is_numbered_and_recorded(read, clean):
    table = read(CLEAN.replace("agréé", "dépense").encode())
    assert list(table)[:3] == list(clean)[:3]
    assert table.columns[3].startswith("dépense")
    assert table.columns.is_unique
    assert_frame_equal(table.set_axis(clean.columns, axis=1), clean, check_exact=True)
    assert table.attrs["reading"]["notes"]


def test_decimal_commas_in_every_column(read):
    table = read(b"dose;gain\n0,25;7,5\n1,75;6,125\n4,5;9,25\n")
    assert table.to_dict("list") == {"dose": [0.25, 1.75, 4.5], "gain": [7.5, 6.125, 9.25]}
