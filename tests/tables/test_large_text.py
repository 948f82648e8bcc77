"""Blocks against the row-by-row reader, and Arrow's CSV against Python's."""

import csv
import random

import numpy as np
import pandas as pd
import pytest

import shrinkwood as sw
from shrinkwood.tables.options import Options
from shrinkwood.tables.read import bulk, files as read

ODD_CELLS = [
    *[
        "",
        "NA",
        ".",
        "#N/A",
        "nan",
        "inf",
        "007",
        "+3",
        "1.",
        ".5",
        "1e5",
        "0x10",
        "1,250",
        "1.250",
    ],
    *[" 4", '"4"', ' "4"', '"a\nb"', '5" x', '"x"y', '"', "é", "12345678901234567", "1-2", "1 250"],
]
DIALECTS = [(",", ".", "utf-8", "\n"), (";", ",", "cp1252", "\r\n"), ("\t", ".", "utf-8-sig", "\n")]


@pytest.fixture(params=["by Arrow", "by kernels"])
def by_both_readers(request, monkeypatch):
    monkeypatch.setattr(bulk, "SMALLEST_SCANNED", 0 if request.param == "by kernels" else 1e9)
    monkeypatch.setattr(read, "HEAD_ROWS", 10)
    monkeypatch.setattr(bulk, "BLOCK_BYTES", 150)
    monkeypatch.setattr(bulk, "_BYTES_PER_COLUMN", 0)

    def outcome(smallest, call):
        monkeypatch.setattr(bulk, "SMALLEST_FILE", smallest)
        try:
            return call()
        except sw.ShrinkwoodError as error:
            return str(error)

    return lambda call: (outcome(0, call), outcome(1 << 30, call))


@pytest.mark.parametrize("odd", ODD_CELLS)
def test_one_odd_cell_has_the_same_effect_in_any_block(tmp_path, by_both_readers, odd):
    draw, path = random.Random(odd), tmp_path / "t.csv"

    def whole():
        table = sw.read_table(path)
        return table.to_csv(), list(table.dtypes), table.attrs["reading"]["notes"]

    def in_chunks():
        chunks = list(read.read_chunks(path, {"x": "number"}, Options(), cells=15))
        written = pd.concat(chunk.cells for chunk in chunks).fillna("").map(str.strip)
        numbers = pd.concat(chunk.table["x"] for chunk in chunks).astype(float)
        return written.to_numpy().tolist(), numbers.to_csv(index=False)

    for column, (separator, mark, encoding, end) in enumerate(draw.sample(DIALECTS, 3)):
        rows = [
            [f"{draw.gauss(0, 9):.4f}".replace(".", mark), str(draw.randrange(99)), "Zoé"]
            for _ in range(40)
        ]
        rows[draw.randrange(12, 40)][column] = odd
        rows.insert(draw.randrange(12, 40), draw.choice([[], ["NA", "NA", ""]]))
        lines = map(separator.join, [["x", "n", "name"], *rows])
        path.write_bytes(end.join(lines).encode(encoding))
        for call in (whole, in_chunks):
            in_bulk, row_by_row = by_both_readers(call)
            assert in_bulk == row_by_row


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1\u202f250,50 €", "-3,1 €", "", "12 000 €"], [1250.5, -3.1, np.nan, 12000]),
        (["$1,250.50", "-$3", "$0.25"], [1250.5, -3, 0.25]),
        (["7", "1 250", "1 000 000"], [7, 1250, 1e6]),
        (["1,5 €", "2,25 €", "3"], [1.5, 2.25, 3]),
        (
            ["25/12/2024 14:30", "", "1/2/2024 9:05:07", "03/04/2024", "03/04/2024 2:00 pm"],
            pd.to_datetime(
                ["2024-12-25 14:30", "", "2024-02-01 09:05:07", "2024-04-03", "2024-04-03 14:00"],
                format="ISO8601",
            ),
        ),
    ],
)
def test_long_columns_of_amounts_and_moments(tmp_path, by_both_readers, cells, expected):
    rows = (f"{row};{cell}" for row, cell in enumerate(cells * 20))
    (tmp_path / "t.csv").write_text("\n".join(["row;value", *rows]), "utf-8")
    in_bulk, row_by_row = by_both_readers(lambda: sw.read_table(tmp_path / "t.csv"))
    np.testing.assert_array_equal(in_bulk["value"], np.tile(expected, 20))
    assert in_bulk.attrs == row_by_row.attrs


@pytest.mark.parametrize("code", ["01", '"01"', " 01"])
def test_a_code_is_seen_wherever_it_falls_in_a_block(tmp_path, by_both_readers, code):
    for row in range(20, 45):
        cells = ["75"] * row + [code] + ["13"] * 20
        (tmp_path / "t.csv").write_text("zip,x\n" + "".join(f"{cell},1.5\n" for cell in cells))
        in_bulk, _ = by_both_readers(lambda: sw.read_table(tmp_path / "t.csv"))
        assert in_bulk["zip"][row] == "01"


def test_an_unused_column_is_not_typed_but_still_settles_the_order_of_days(tmp_path, monkeypatch):
    monkeypatch.setattr(bulk, "SMALLEST_FILE", 0)
    (tmp_path / "t.csv").write_text("start;end;weight\n" + "03/04/2024;25/12/2024;1 250\n" * 9)
    (chunk,) = read.read_chunks(tmp_path / "t.csv", {"start": "date"}, Options(), also=["weight"])
    assert chunk.table.iloc[0].to_dict() == {"start": pd.Timestamp("2024-04-03"), "weight": 1250}
    assert chunk.cells.iloc[0].tolist() == ["03/04/2024", "25/12/2024", "1 250"]


def test_rows_much_shorter_than_the_first_all_find_room(tmp_path, by_both_readers):
    rows = [f"{row}.5,{row},{'long' * 50 * (row < 10)}" for row in range(500)]
    (tmp_path / "t.csv").write_text("\n".join(["x,n,text", *rows]))
    table, _ = by_both_readers(lambda: sw.read_table(tmp_path / "t.csv"))
    assert table["x"].tolist() == [row + 0.5 for row in range(500)]
    assert table["n"].tolist() == list(range(500))


def test_numbers_are_written_as_python_spells_them(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-20, 22, 3000)
    values = np.concatenate([values, values.round(), [0.0, -0.0, np.inf, 1e-4, 1e10, 5e-324]])
    sw.write_table(pd.DataFrame({"x": values}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split()[1:] == list(map(repr, values.tolist()))


@pytest.mark.parametrize("cell", ["=1+1", "-1+1", "-1/2", "\xa0@a", "＝1", "--1"])
def test_one_formula_among_many_numbers_is_disarmed(tmp_path, cell):
    cells = ["-1.5"] * 99 + [cell, None, "-2", 'a "b", c']
    sw.write_table(pd.DataFrame({"text": cells, "n": 1}), tmp_path / "t.csv")
    with open(tmp_path / "t.csv", encoding="utf-8", newline="") as stream:
        written = [row[0] for row in csv.reader(stream)]
    assert written[-5:] == ["-1.5", f"'{cell}", "", "-2", 'a "b", c']
