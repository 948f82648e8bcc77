"""Workbooks, Parquet, Stata, SPSS, compression and files that are not tables."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from datetime import datetime, time

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlwt
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import shrinkwood as sw
from shrinkwood.tables import describe_notes
from shrinkwood.tables.options import Options
from shrinkwood.tables.read.files import read_chunks

TABLE = pd.DataFrame(
    {
        "n": [1, 2, 3],
        "prix": [1.125, np.nan, 2.375],
        "ville": ["Nîmes", "Lyon", None],
        "code": ["01", "02", "75"],
        "jour": pd.to_datetime(["2024-03-04", None, "2024-05-06"]).as_unit("us"),
    }
)


def write_xls(path):
    book = xlwt.Workbook()
    sheet, day = book.add_sheet("a"), xlwt.easyxf(num_format_str="dd/mm/yyyy")
    for i, row in enumerate([list(TABLE), *TABLE.to_numpy().tolist()]):
        for j, cell in enumerate(row):
            if not pd.isna(cell):
                sheet.write(i, j, cell, *[day] * isinstance(cell, datetime))
    book.save(path)


WRITERS = {
    "csv": lambda path: TABLE.to_csv(path, index=False),
    "xlsx": lambda path: TABLE.to_excel(path, index=False, startrow=2, startcol=1),
    "ods": lambda path: TABLE.to_excel(path, index=False),
    "xls": write_xls,
    "parquet": TABLE.to_parquet,
    "dta": lambda path: TABLE.to_stata(path, write_index=False, version=118),
    "sav": lambda path: pyreadstat.write_sav(TABLE, path),
}


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    path = tmp_path / f"table.{request.param}"
    WRITERS[request.param](path)
    return path


def test_every_format_gives_the_same_table(path, monkeypatch):
    assert_frame_equal(sw.read_table(path), TABLE)
    packed = io.BytesIO(gzip.compress(path.read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(packed))
    assert_frame_equal(sw.read_table("-"), TABLE)


def test_every_format_in_chunks(path):
    chunks = read_chunks(path, {"prix": "number", "code": ["01", "02", "75"]}, Options(), cells=5)
    table = pd.concat([chunk.table for chunk in chunks], ignore_index=True)
    assert_frame_equal(table[["prix", "code"]], TABLE[["prix", "code"]])


@pytest.mark.parametrize("path", [kind for kind in WRITERS if kind != "csv"], indirect=True)
def test_half_a_file_is_refused(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(sw.ShrinkwoodError, match=r"table\.\w+: the file is damaged"):
        sw.read_table(path)


@pytest.mark.parametrize("path", ["dta"], indirect=True)
def test_a_missing_extra_names_its_command(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(sw.ShrinkwoodError, match=r'pip install "shrinkwood\[stata\]"'):
        sw.read_table(path)


def zipped(content, names=("t.csv",)):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name in names:
            archive.writestr(name, content)
    return stream.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_compression(pack):
    packed = pack("é;b\n1,5;2\n".encode("cp1252"))
    assert sw.read_table(io.BytesIO(packed)).to_dict("list") == {"é": [1.5], "b": [2]}
    with pytest.raises(sw.ShrinkwoodError, match="damaged"):
        sw.read_table(io.BytesIO(packed[:-12]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"\n \n", "the table is empty"),
        (b"a,b\n", "no rows"),
        (bytes(range(256)), "not a table in a known format"),
        (b"<html><table></table>", "web page"),
        (zipped(b"a\n1", ["a.csv", "b.csv"]), "one table.*'a.csv', 'b.csv'"),
    ],
    ids=["nothing", "blank", "header", "binary", "html", "two tables"],
)
def test_what_is_not_a_table(content, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.read_table(io.BytesIO(content))


def test_paths_and_settings_that_are_wrong(tmp_path):
    with pytest.raises(sw.ShrinkwoodError, match=r"absent\.csv: there is no such file"):
        sw.read_table(tmp_path / "absent.csv")
    with pytest.raises(sw.ShrinkwoodError, match=r"directory|denied"):
        sw.read_table(tmp_path)
    for setting in ("encoding", "separator", "decimal", "date_order", "header_row", "sheet"):
        with pytest.raises(sw.ShrinkwoodError, match=f"{setting}='nonsense'"):
            sw.read_table(io.StringIO("a,b\n1,2"), **{setting: "nonsense"})
    with pytest.raises(sw.ShrinkwoodError, match=r"no column 'prixx'\. Did you mean 'prix'"):
        sw.read_table(io.StringIO("prix,b\n1,2"), types={"prixx": "text"})


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


def test_choice_of_sheet(tmp_path):
    first, second = [["a", "b"], [1, 2]], [["a", "b"], [3, 4]]
    path = workbook(tmp_path, Notes=[["Lisez-moi"], ["Merci"]], Été=first, Hiver=second)
    assert sw.read_table(path).attrs["reading"]["sheet"] == "Été"
    assert [sw.read_table(path, sheet=s)["a"].item() for s in ("hiver", 2, "3")] == [3, 1, 3]
    with pytest.raises(sw.ShrinkwoodError, match="Did you mean 'Hiver'"):
        sw.read_table(path, sheet="Hivers")


def test_a_sheet_that_mixes_values_and_text(tmp_path):
    rows = [
        ["x", "day", "at", "ok", 2024],
        [1.125, datetime(2024, 3, 4), time(8, 30), True, "a"],
        ["2,5", "25/12/2024", time(9), "FAUX", "b"],
        ["#N/A", None, None, True, 3],
    ]
    table = sw.read_table(workbook(tmp_path, a=rows), header_row=1)
    assert table.iloc[0].tolist() == [1.125, datetime(2024, 3, 4), 8.5, True, "a"]
    assert table.iloc[1].tolist() == [2.5, datetime(2024, 12, 25), 9, False, "b"]
    assert table["2024"].tolist() == ["a", "b", "3"]


def test_a_sheet_is_refused_with_the_row_that_it_shows(tmp_path):
    rows = [[], [], [None, "a", "b"], [None, 1, 2], [None, 3, 4], [None, "5x", 6]]
    with pytest.raises(sw.ShrinkwoodError, match="row 6, column 'a': '5x'"):
        sw.read_table(workbook(tmp_path, a=rows))


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels(tmp_path, write):
    codes = pd.DataFrame({"sexe": [2, 1, 2, 1], "age": [30, 99, 41, 52], "note": [1, 2, 4, 5]})
    labels = {
        "sexe": {1: "Homme", 2: "Femme"},
        "age": {99: "Refus"},
        "note": {1: "Pas du tout", 5: "Tout à fait"},
    }
    write(codes, tmp_path / "survey", variable_value_labels=labels, column_labels={"age": "Âge"})
    table = sw.read_table(tmp_path / "survey")
    assert table["sexe"].tolist() == ["Femme", "Homme", "Femme", "Homme"]
    assert table["sexe"].cat.categories.tolist() == ["Homme", "Femme"]
    assert_array_equal(table["age"], [30, np.nan, 41, 52])
    assert table["note"].tolist() == [1, 2, 4, 5]
    assert table.attrs["reading"]["variable_labels"] == {"age": "Âge"}
    assert "In 'age', read as missing: 'Refus'." in describe_notes(table.attrs["reading"])
    assert sw.read_table(tmp_path / "survey", types={"sexe": "number"})["sexe"].sum() == 6


def test_spss_declared_missing_values(tmp_path):
    codes = pd.DataFrame({"x": [1.5, -9, 2]})
    pyreadstat.write_sav(codes, tmp_path / "a.sav", missing_ranges={"x": [-9]})
    assert_array_equal(sw.read_table(tmp_path / "a.sav")["x"], [1.5, np.nan, 2])


def test_a_stray_cell_far_away_is_refused_before_memory_is_taken(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(sw.ShrinkwoodError, match="stray cells"):
        sw.read_table(tmp_path / "book.xlsx")


def test_a_label_merged_down_belongs_to_each_row(tmp_path):
    book = openpyxl.Workbook()
    for row in [[None, "Titre"], [], [None, "ville", "n"], [None, "Lyon", 1], [None, None, 2]]:
        book.active.append(row)
    book.active.merge_cells("B1:C2")
    book.active.merge_cells("B4:B5")
    book.save(tmp_path / "book.xlsx")
    table = sw.read_table(tmp_path / "book.xlsx")
    assert table.to_dict("list") == {"ville": ["Lyon", "Lyon"], "n": [1, 2]}


def test_sas_transport_files_with_their_dates_and_labels(tmp_path):
    stored = pd.DataFrame({"day": [366, np.nan], "at": [86_430.0, 0], "clock": [5400.0, 0]})
    formats = {"day": "MMDDYY10.", "at": "DATETIME20.", "clock": "TIME8."}
    pyreadstat.write_xport(
        stored.assign(code=["01", "02"]),
        tmp_path / "t",
        variable_format=formats,
        column_labels={"day": "Visit"},
    )
    table = sw.read_table(tmp_path / "t")
    assert table.iloc[0].tolist() == [
        datetime(1961, 1, 1),
        datetime(1960, 1, 2, 0, 0, 30),
        1.5,
        "01",
    ]
    assert table.attrs["labels"] == {"day": "Visit"}
    chunks = read_chunks(tmp_path / "t", {}, Options(), cells=1)
    assert sum(len(chunk.table) for chunk in chunks) == 2


def test_spss_portable_files(tmp_path):
    table = pd.DataFrame({"N": [1, 2], "X": [1.5, np.nan], "CODE": ["01", "02"]})
    pyreadstat.write_por(table, tmp_path / "t")
    assert_frame_equal(sw.read_table(tmp_path / "t"), table)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda path: path.write_bytes(gzip.compress(b"X\n\0\0\0\3\0\4\4\1")), r"R \(\.rds"),
        (lambda path: path.write_bytes(lzma.compress(b"RDX3\nX\n\0\0\0\3")), r"R \(\.rds"),
        (TABLE.to_feather, "Arrow"),
        (TABLE.to_pickle, "pickle"),
        (lambda path: TABLE[["n"]].to_json(path, orient="records", indent=2), "JSON"),
    ],
)
def test_other_formats_are_refused_as_what_they_are(tmp_path, write, name):
    write(tmp_path / "t")
    with pytest.raises(sw.ShrinkwoodError, match=f"in the {name}.* format"):
        sw.read_table(tmp_path / "t")


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64(), pa.decimal128(20)])
@pytest.mark.parametrize("gap", [None, 9])
def test_long_identifiers_stay_distinct_beside_a_gap(tmp_path, kind, gap):
    ids = pa.array([2**60, 2**60 + 1, gap]).cast(kind)
    pq.write_table(pa.table({"id": ids, "n": [1, None, 3]}), tmp_path / "t.parquet")
    table = sw.read_table(tmp_path / "t.parquet", missing_values=[9])
    assert table["id"].dropna().tolist() == [str(2**60), str(2**60 + 1)]
    assert table["n"].dtype == np.float64
