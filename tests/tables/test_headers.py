"""Headers of several rows, and what else stands between the top of a file and its data."""

import io
from datetime import date

import pandas as pd
import pytest
import xlsxwriter
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from shrinkwood.tables import describe_notes

BODY = "Ain,1.5,12,3.5,14\nAube,2.5,22,4.5,24\nEure,3.5,32,5.5,34\n"
BY_SEX = ["area", "Men mean", "Men n", "Women mean", "Women n"]
BY_YEAR = ["area", "Jobs 2019", "Jobs 2020", "Firms 2019", "Firms 2020"]


def sheet_of(rows, *merged):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"default_date_format": "yyyy-mm"}) as book:
        sheet = book.add_worksheet()
        for cells in merged:
            sheet.merge_range(cells, "")
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return io.BytesIO(stream.getvalue())


@pytest.mark.parametrize("title", ["", "Table 2,,,,\n", "Table 2\n\n"])
@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("area,Men,,Women,\n,mean,n,mean,n", BY_SEX),
        (",Men,,Women,\narea,mean,n,mean,n", BY_SEX),
        ("area,Men,Men,Women,Women\n,mean,n,mean,n", BY_SEX),
        ("area,Jobs,,Firms,\n,2019,2020,2019,2020", BY_YEAR),
        (",Jobs,,Firms,\narea,2019,2020,2019,2020", BY_YEAR),
        ("area,Jobs,Jobs,Firms,Firms\narea,2019,2020,2019,2020", BY_YEAR),
        ("area,a,b,c,d\n,2019,2020,2019,2021", ["area", "a 2019", "b 2020", "c 2019", "d 2021"]),
        ("area,Jobs,,,\n,2001,2002,2003,2004", ["area", *(f"Jobs 200{k}" for k in "1234")]),
        (
            "area,2019,,2020,\n,Men,Women,Men,Women",
            ["area", "2019 Men", "2019 Women", "2020 Men", "2020 Women"],
        ),
    ],
)
def test_groups_are_joined_to_the_names_under_them(read_text, title, header, names):
    table = read_text(f"{title}{header}\n{BODY}")
    assert list(table) == names
    assert table["area"].tolist() == ["Ain", "Aube", "Eure"]
    assert "join those of rows" in " ".join(describe_notes(table.attrs["reading"]))


def test_three_rows_as_pandas_writes_them():
    columns = pd.MultiIndex.from_product([[2019, 2020], ["Men", "Women"], ["n", "mean"]])
    frame = pd.DataFrame([[i + j / 4 for j in range(8)] for i in range(3)], [*"abc"], columns)
    frame.to_excel(book := io.BytesIO())
    for source in (io.BytesIO(book.getvalue()), io.StringIO(frame.to_csv())):
        table = sw.read_table(source)
        assert list(table) == [" ".join(map(str, name)) for name in columns]
        assert table.to_numpy().tolist() == frame.to_numpy().tolist()


def test_a_merged_group_stops_where_its_cells_do_and_a_title_is_none():
    rows = [["Results"], ["id", "Before", None, None], [None, "low", "high", "age"], [1, 2, 3, 4]]
    merged = "A1:D1", "A2:A3", "B2:C2"
    assert list(sw.read_table(sheet_of(rows, *merged))) == [
        "id",
        "Before low",
        "Before high",
        "age",
    ]
    assert list(sw.read_table(sheet_of(rows, *merged), header_row=3)) == [
        "id",
        "low",
        "high",
        "age",
    ]


@pytest.mark.parametrize("first", [",1999,2001", "Ain,1999,2001"])
def test_a_first_row_of_years_among_years_is_data(read_text, first):
    assert len(read_text(f"who,born,wed\n{first}\nAube,1950,1975\nEure,1961,1990\n")) == 3


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Why?,Modes,,Sex\n,Open-Ended Response,Bus,Car,Response", "Why?|Modes Bus|Modes Car|Sex"),
        ("Why?,Bus?,Car?,Sex\n,Response,Response,Response,Response", "Why?|Bus?|Car?|Sex"),
        ("Why?,Rate,,Sex\n,,1,2,", "Why?|Rate 1|Rate 2|Sex"),
    ],
)
def test_surveymonkey(read_text, header, names):
    table = read_text(f"Respondent ID,{header}\n71,cost,Bus,,F\n72,time,,Car,M\n73,,Bus,,F\n")
    assert list(table) == ["Respondent ID", *names.split("|")]
    assert table["Respondent ID"].tolist() == [71, 72, 73]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("note,tumour\n,Response\nlate,Stable\n,Response\n", ["note", "tumour"]),
        ("id,x,x\n1,1950,2010\n2,35,7\n3,5,7\n", ["id", "x", "x_2"]),
        ("Title,,,May\na,b,c,\n1,2,3,\n4,5,6,\n7,8,8,\n", ["a", "b", "c"]),
        ("Site: Lyon,,2024,\na,b,a,b\n1,2,3,4\n4,5,6,7\n7,8,8,9\n", ["a", "b", "a_2", "b_2"]),
    ],
)
def test_neither_data_nor_titles_are_joined_to_the_names(read_text, text, names):
    table = read_text(text)
    assert (list(table), len(table)) == (names, 3)


def test_the_rows_to_join_can_be_given(tmp_path):
    (path := tmp_path / "t.csv").write_text(f"place,A,,B,\nname,w,x,y,z\n{BODY}")
    assert list(sw.read_table(path, header_row=[1, 2]))[:3] == ["place name", "A w", "A x"]
    done = CliRunner().invoke(app, ["fit", str(path), "`A w` ~ 1", "--header-row", "1,2"])
    assert done.exit_code == 0, done.output
    with pytest.raises(sw.ShrinkwoodError, match="top to bottom"):
        sw.read_table(path, header_row=[2, 1])


def test_details_of_each_series_above_its_dates():
    start = date(2020, 3, 1)
    details = [["Unit", "Number", "Percent"], ["Month", 3, 3], ["Start", start, start]]
    rows = [[None, "Jobs", "Rate"], *details, ["Series ID", "A1X", "A2Y"]]
    table = sw.read_table(sheet_of(rows + [[date(2020 + k, 3, 1), k, k / 2] for k in range(4)]))
    assert table["Rate"].tolist() == [0, 0.5, 1, 1.5]


@pytest.mark.parametrize("separator", ",;\t|")
def test_sentences_do_not_choose_the_separator(read_text, separator):
    rows = ["month,net rate,gross", *(f"{k},{k / 4:7.2f},{-k:7.2f}" for k in range(1, 9))]
    text = "Our own figures\nAll in percent\n\n" + "\n".join(rows).replace(",", separator)
    for header_row in (None, 4):
        assert read_text(text, header_row=header_row)["net rate"].sum() == 9


def test_a_refusal_names_the_row_that_settles_it(read_text):
    text = "Drawn in May, from our files, by us\nIn percent\nx,y,z\n1,2,3\n4,5,6\n"
    with pytest.raises(sw.ShrinkwoodError, match="--header-row 3"):
        read_text(text)
    assert read_text(text, header_row=3)["z"].tolist() == [3, 6]


def test_an_unnamed_column_of_months_is_kept(read_text, tmp_path):
    text = ",gain\n199911,1.5\n199912,2.5\n200001,0.5\n"
    table = read_text(text)
    assert table["gain"].to_dict() == {199911: 1.5, 199912: 2.5, 200001: 0.5}
    sw.write_table(table, tmp_path / "again.csv")
    assert "199912,2.5" in (tmp_path / "again.csv").read_text()
    assert read_text(text, types={"column_1": "number"})["column_1"].iloc[-1] == 200001
