"""Finding the table among titles, totals and notes, in small and in long files."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import shrinkwood as sw
from shrinkwood.tables.options import Options
from shrinkwood.tables.read import bulk, files as read
from shrinkwood.tables.read.files import read_chunks

HEADER = "ville,prix,n\n"
ROWS = "Nîmes,1.5,10\nLyon,2.5,20\nNice,4.25,5\nMetz,3,7\n"
CLEAN = {
    "ville": ["Nîmes", "Lyon", "Nice", "Metz"],
    "prix": [1.5, 2.5, 4.25, 3],
    "n": [10, 20, 5, 7],
}
SAME = {
    "title": "Prix, par ville\n\n" + HEADER + ROWS,
    "export details": "Export:,2024-01-05\nAuteur:,INSEE\n\n" + HEADER + ROWS,
    "group names": "Lieu,Mesures,\n" + HEADER + ROWS,
    "units": HEADER + ",(€),-\n" + ROWS,
    "total": HEADER + ROWS + "Total,11.25,42\n",
    "total first": HEADER + "Ensemble,11.25,42\n" + ROWS,
    "unlabelled total": HEADER + ROWS + ",11.25,42\n",
    "subtotals": HEADER + ROWS.replace("Nice", "Sous-total,4,30\nNice") + "Total,11.25,42\n",
    "footnotes": HEADER + ROWS + "\nSource : INSEE\nChamp entier\n",
    "code fence": "```csv\n" + HEADER + ROWS + "```\n",
    "blank rows": HEADER + ",,\n  \n" + ROWS + ",,\n\n",
    "old Mac lines": (HEADER + ROWS).replace("\n", "\r"),
    "Windows lines": (HEADER + ROWS).replace("\n", "\r\n"),
    "bars": (HEADER + ROWS).replace(",", "|"),
    "empty first column": "".join(f",{line}\n" for line in (HEADER + ROWS).splitlines()),
    "trailing separator on data": HEADER + ROWS.replace("\n", ",\n"),
    "row numbers": "," + HEADER + "".join(f"{i},{r}\n" for i, r in enumerate(ROWS.split())),
    "padded quotes": 'ville, "prix", "n"\n' + ROWS.replace(",20", ', "20"'),
    "comments": "# made by, a, program, v2\n" + HEADER + ROWS,
    "R's write.table": (HEADER + "".join(f"{i},{r}\n" for i, r in enumerate(ROWS.split()))).replace(
        ",", "\t"
    ),
    "NUL": HEADER + ROWS.replace("Metz", "Metz\0") + "\n" * 100,
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_table(read_text, name):
    assert_frame_equal(read_text(SAME[name]), pd.DataFrame(CLEAN))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings(read_text, encoding):
    assert_frame_equal(read_text(HEADER + ROWS, encoding), pd.DataFrame(CLEAN))


def test_an_accent_far_down_decides_the_encoding(read_text):
    assert read_text("a,b\n" + f"{'x' * 99},1\n" * 3000 + "é,2\n", "cp1252")["a"].iloc[-1] == "é"


def test_another_code_page_is_an_option(read_text):
    assert read_text("a,b\nŁódź,1\n", "cp1250", encoding="cp1250")["a"].item() == "Łódź"
    with pytest.raises(sw.ShrinkwoodError, match=r"not all in utf-8.*--encoding"):
        read_text("a,b\né,1\n", "cp1252", encoding="utf-8")


@pytest.mark.parametrize("last", ["Total,9,9", "Paris,,", "NA,NA,NA"])
def test_rows_that_only_look_like_totals_or_notes_stay(read_text, last):
    assert len(read_text(HEADER + ROWS + last)) == 5


def test_one_sum_among_numbers_is_a_coincidence(read_text):
    assert len(read_text("a,b\n1,2\n2,3\n3,4\n5,6\n11,\n")) == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n3,4\n\nx,y\n5,6\n7,8\n", "line 5, column 'x'"),
        ("x,y\n1,5,2,5\n2,5,3,5\n", "line 2 has an extra cell"),
        ("id,x\n1,2,5\n2,3,5\n", "line 2 has an extra cell"),
    ],
)
def test_data_is_never_taken_for_a_title_or_for_row_names(read_text, text, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        read_text(text)


def test_total_as_a_level_stays(read_text):
    rows = "".join(f"{year},H,1\n{year},F,2\n{year},Total,3\n" for year in range(2001, 2005))
    assert len(read_text("an,sexe,n\n" + rows)) == 12


@pytest.mark.parametrize("label", ["Sous-total", "Total {}"])
def test_subtotals_of_short_groups_are_left_out(read_text, label):
    rows = "".join(f"a{k},{k}\nb{k},10\n{label.format(k)},{k + 10}\n" for k in (1, 2, 3))
    assert read_text(f"ville,n\n{rows}Ensemble,36\n")["n"].tolist() == [1, 10, 2, 10, 3, 10]


def test_the_subtotal_of_one_row_is_left_out(read_text):
    assert read_text("v,n\na,4\nSubtotal,4\nb,1\nc,2\nSubtotal,3\n")["n"].tolist() == [4, 1, 2]


def test_one_column(read_text):
    np.testing.assert_array_equal(read_text("x\n1,5\n\n2,25\n\n")["x"], [1.5, np.nan, 2.25])


def test_row_names_become_the_index(read_text):
    table = read_text('"",mpg\n"Fiat",32.4\n"Volvo",21.4\n')
    assert table.to_dict() == {"mpg": {"Fiat": 32.4, "Volvo": 21.4}}


def test_headers_of_years_and_no_header(read_text):
    assert list(read_text("pays,2019,2020\nFR,1.5,2\n")) == ["pays", "2019", "2020"]
    with pytest.raises(sw.ShrinkwoodError, match=r"line 1 holds values.*--header-row 0"):
        read_text(ROWS)
    assert read_text(ROWS, header_row=0)["x3"].tolist() == CLEAN["n"]
    assert list(read_text("a,b,c\n" + HEADER + ROWS, header_row=2)) == list(CLEAN)


def long_file(late, usual="Lyon,2.5,20"):
    """`late` is on line 62, past the rows from which the bulk reader guesses."""
    return HEADER + f"{usual}\n" * 60 + f"{late}\n" + f"{usual}\n" * 3


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ("Nice,2,5,20", r"line 62 has an extra cell, '20'"),
        ("Nice,20", r"line 62 has 2 of 3 cells.*'n'"),
        ('"Nice, 06",20', r"line 62 has 2 of 3 cells"),
        ("Nice,2.5,2O", r"line 62, column 'n': '2O'"),
        ('"Nice,2.5,20', r"line 62 opens a quote"),
        ('"Nice,2.5,20\nMetz,1,1\n"Pau,1,1', r"line 62 opens a quote"),
        ('\n"Saint\nDenis",1,1\nNice,x,1', r"line 65, column 'prix'"),
        ("ville,prix,n", r"line 62, column 'prix': 'prix'"),
    ],
)
def test_late_faults_are_refused_with_their_line(read_text, late, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        read_text(long_file(late))


@pytest.mark.parametrize(
    ("usual", "late", "expected"),
    [
        ("a,1,75001", "a,1,01000", "01000"),
        ("a,1,7", "a,1,1 250", 1250),
        ("a,1,7", 'a,1,"1,250.5"', 1250.5),
        ("a,1,7", "a,1,12345678901234567891", "12345678901234567891"),
        ("1,1,a", "1,1, e\u0301 ", "é"),
        ("1,1,a", "1,1,007", "007"),
        ("1,1,oui", "1,1,OUI", "oui"),
        ("1,1,", "1,1,mot", "mot"),
    ],
)
def test_late_cells_are_read_like_early_ones(read_text, usual, late, expected):
    assert read_text(long_file(late, usual))["n"].iloc[60] == expected


def test_a_late_doubt_is_not_settled_silently(read_text):
    with pytest.raises(sw.ShrinkwoodError, match=r"line 62.*may be"):
        read_text(long_file("a,1,1.250", "a,1,7").replace(",", ";"))


@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ","}], ids=["clean", "French"])
def test_a_large_file_is_read_in_bulk_and_comes_back_whole(tmp_path, monkeypatch, dialect):
    rng, n = np.random.default_rng(0), 12_000
    table = pd.DataFrame(
        {
            "id": [f"C{row}" for row in range(n)],
            "name": rng.choice(["Lee, Ann", "Zoé; Roy", 'Le "Grand"'], n),
            "count": rng.integers(-5, 5000, n),
            "flag": rng.random(n) < 0.5,
            "moment": pd.to_datetime(rng.integers(0, 10**9, n), unit="s").as_unit("us"),
            "x": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n).round(6)),
        }
    )
    table.to_csv(tmp_path / "large.csv", index=False, **dialect)
    monkeypatch.delattr(bulk.BulkReader, "_row_by_row")
    monkeypatch.delattr(read, "_batches")
    assert_frame_equal(sw.read_table(tmp_path / "large.csv"), table, check_exact=True)


def test_chunks_keep_the_wanted_types_and_earlier_evidence(tmp_path):
    rows = ["1,5;A1;25/12/2024;1"] * 300 + ["1,250;007;03/04/2024;2"] * 599 + ["2;007;;x"]
    (tmp_path / "new.csv").write_text("\n".join(["x;code;day;other", *rows, "Source : moi"]))
    wanted = {"x": "number", "code": ["007", "A1"], "day": "date"}
    chunks = list(read_chunks(tmp_path / "new.csv", wanted, Options(), cells=1196))
    assert [len(chunk.table) for chunk in chunks] == [300, 300, 300]
    assert chunks[1].table.iloc[0].tolist() == [1.25, "007", pd.Timestamp("2024-04-03"), 2]
    assert chunks[2].cells.iloc[0].tolist() == ["1,250", "007", "03/04/2024", "2"]
    assert chunks[2].table["other"].iloc[-1] == "x"
