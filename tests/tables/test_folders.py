"""A folder is the table that its files would make end to end."""

import gzip
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from shrinkwood.design.partitioned.folders import opened
from shrinkwood.tables import describe_notes
from shrinkwood.tables.read import files as read

ROWS = pd.DataFrame({"x": [1.0, 2, 4], "y": [2.5, 3, 9]})


def fill(folder, *names, rows=ROWS):
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        rows.to_parquet(path) if "parquet" in name.lower() else rows.to_csv(path, index=False)


def notes(table):
    return describe_notes(table._meta.attrs["reading"])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_copies_are_passed_over_and_capitals_are_read(tmp_path, kind):
    folder = tmp_path / ".cache" / "sales"
    kept = [f"FEB.{kind.upper()}", f"more/jan.{kind}"]
    hidden = [f".ipynb_checkpoints/a.{kind}", f"_temporary/0/a.{kind}", f"~$a.{kind}"]
    fill(folder, *kept, *hidden, f"more/jan.{kind}.bak")
    (folder / f"more/jan.{kind}.gz").write_bytes(gzip.compress((folder / kept[1]).read_bytes()))
    with pytest.warns(UserWarning, match=r"\.bak"):
        table = opened(folder)
    assert len(table) == 6
    assert notes(table)[0] == f"Files read, 2 in all: '{kept[0]}', '{kept[1]}'."
    assert all(name in notes(table)[1] for name in hidden)
    assert len(opened(folder / "**" / f"*.{kind}")) == 6


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_brackets_belong_to_the_name(tmp_path, kind):
    fill(tmp_path, f"q[1]/a[b].{kind}")
    fill(tmp_path, f"q1/ab.{kind}", rows=-ROWS)
    for data in (tmp_path / "q[1]", tmp_path / "q[1]" / f"*.{kind}"):
        assert opened(data).compute()["y"].tolist() == ROWS["y"].tolist()


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_without_rows_is_an_empty_piece(tmp_path, kind):
    fill(tmp_path, f"1.{kind}", f"3.{kind}", rows=pd.DataFrame(columns=["x", "y"]))
    with pytest.raises(sw.ShrinkwoodError, match="none of these files has a row"):
        opened(tmp_path)
    fill(tmp_path, f"2.{kind}")
    assert sw.OLS("y ~ x").fit(tmp_path).coef_ == pytest.approx(np.polyfit(*ROWS.T.values, 1)[0])
    assert f"Files without rows: '1.{kind}', '3.{kind}'." in notes(opened(tmp_path))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "files",
    [
        [["75", "13"], ["01", "02"]],
        [["75", "13", "2A"], ["01", "02"]],
        [["Lyon", "NA", "Lyon"], ["LYON", "Nice"]],
        [["1,250", "2,500"], ["1,5", "2"]],
        [["01/02/2024"], ["25/12/2024"]],
        [["", ""], ["yes", "no"]],
    ],
)
def test_files_are_typed_as_one(tmp_path, files, order):
    lines = ["".join(f"{cell};1\n" for cell in cells) for cells in files[::order]]
    (tmp_path / "parts").mkdir()
    for number, text in enumerate(lines):
        (tmp_path / "parts" / f"{number}.csv").write_text(f"v;n\n{text}")
    (tmp_path / "all.csv").write_text("v;n\n" + "".join(lines))
    table = opened(tmp_path / "parts").compute().reset_index(drop=True)
    assert_frame_equal(table, sw.read_table(tmp_path / "all.csv"), check_dtype=False)


def test_columns_are_matched_in_any_order_and_letter_case(tmp_path):
    fill(tmp_path, "a.csv")
    fill(tmp_path, "b.csv", rows=ROWS[["y", "x"]].rename(columns=str.upper))
    assert opened(tmp_path).compute()["y"].tolist() == 2 * ROWS["y"].tolist()


def test_a_fault_is_told_with_its_file_and_line(tmp_path):
    fill(tmp_path, "a.csv")
    (tmp_path / "b.csv").write_text("Title\n\nx,y\n1,2\n3,4\n5,6o\n")
    with pytest.raises(sw.ShrinkwoodError, match=r"b\.csv: line 6, column 'y'"):
        opened(tmp_path)


@pytest.mark.parametrize("codes", [["01", "75"], ["13", "75"], ["01", "2A"]])
@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_codes_in_the_names_of_folders_keep_their_rows(tmp_path, codes, dtype):
    rows = pd.DataFrame({"dep": pd.array(codes, dtype), "year": [2020, 2021], "y": [1.0, 2.0]})
    rows["size"] = pd.Categorical(["small", "large"], ["small", "large"])
    rows.to_parquet(tmp_path, partition_cols=["dep", "year"])
    table = opened(tmp_path).compute()
    assert table["dep"].astype("str").tolist() == codes
    assert table["size"].cat.categories.tolist() == ["small", "large"]
    assert table["year"].cat.categories.tolist() == table["year"].tolist() == [2020, 2021]


def test_parquet_codes_after_numbers_are_refused(tmp_path):
    fill(tmp_path, "a.parquet")
    fill(tmp_path, "b.parquet", rows=ROWS.assign(x="01"))
    with pytest.raises(sw.ShrinkwoodError, match=r"b\.parquet has text in 'x'"):
        opened(tmp_path)


def test_long_identifiers_with_a_gap_stay_distinct(tmp_path):
    ids = [2**60, 2**60 + 1, 2**60 + 2, None]
    for name in "ab":
        pq.write_table(pa.table({"id": ids, "y": [1.0, 2, 4, 8]}), tmp_path / f"{name}.parquet")
    assert opened(tmp_path).compute()["id"].nunique() == 3
    assert sw.OLS("y ~ C(id)").fit(tmp_path).coef_ == pytest.approx([1, 3])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_an_infinity_is_told_with_its_row_and_file(tmp_path, kind):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)), columns=["x", "y"])
    fill(tmp_path, f"a.{kind}", rows=rows)
    fill(tmp_path, f"b.{kind}", rows=rows.assign(x=rows["x"].mask(rows.index == 6, np.inf)))
    message = rf"row 97\. That is data row 7 of 'b\.{kind}'"
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.OLS("y ~ x").fit(tmp_path)
    for size in (100, 170):
        with pytest.raises(sw.ShrinkwoodError, match=message):
            sw.compare("y ~ x", tmp_path, models=["ols"], sample_size=size, independent=True)


def test_predict_counts_rows_across_its_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "read_chunks", partial(read.read_chunks, cells=400))
    sw.save(sw.OLS("y ~ x").fit(ROWS), tmp_path / "m.swm")
    (tmp_path / "new.csv").write_text("x,y\n" + "1,2\n" * 700 + "inf,2\n")
    done = CliRunner().invoke(app, ["predict", str(tmp_path / "m.swm"), str(tmp_path / "new.csv")])
    assert "first in row 701" in str(done.exception) + done.output
