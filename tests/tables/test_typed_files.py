"""What Stata, SPSS and Parquet declare is the truth, and options apply to them or are refused."""

from datetime import datetime, time

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

import shrinkwood as sw
from shrinkwood.tables.options import Options
from shrinkwood.tables.read.files import with_options


@pytest.fixture
def stored(tmp_path):
    def stored(values, kind="dta", shown_as=None, labels=None, **options):
        getattr(pyreadstat, f"write_{kind}")(
            pd.DataFrame({"v": values}),
            tmp_path / f"t.{kind}",
            variable_format=shown_as and {"v": shown_as},
            variable_value_labels=labels and {"v": labels},
            column_labels={"v": "Âge"},
        )
        return sw.read_table(tmp_path / f"t.{kind}", **options)["v"]

    return stored


@pytest.mark.parametrize("kind", ["dta", "sav"])
@pytest.mark.parametrize("cells", [["007", "12"], ["1", "2", "A-7"], ["NA", "oui", "OUI"]])
def test_text_stays_text(stored, kind, cells):
    column = stored(cells, kind)
    assert column.tolist() == cells
    assert column.attrs["labels"] == {"v": "Âge"}


@pytest.mark.parametrize("unit", ["tc", "td", "tw", "tm", "tq", "th"])
def test_stata_dates_agree_with_pandas(stored, tmp_path, unit):
    column = stored([-53.0, 0, 51, 241, np.nan], shown_as=f"%{unit}")
    assert column.tolist() == pd.read_stata(tmp_path / "t.dta")["v"].tolist()


SPSS_2020 = (datetime(2020, 1, 1) - datetime(1582, 10, 14)).total_seconds()


@pytest.mark.parametrize(
    ("kind", "shown_as", "value", "expected"),
    [
        ("dta", "%tdDD/NN/CCYY", 21915, datetime(2020, 1, 1)),
        ("dta", "%d", 21915, datetime(2020, 1, 1)),
        ("dta", "%tC", 21915 * 86_400_000 + 27_000, datetime(2020, 1, 1)),
        ("dta", "%tcHH:MM:SS", 30 * 3_600_000, 30),
        ("dta", "%ty", 2020, 2020),
        *(
            ("sav", name, SPSS_2020, datetime(2020, 1, 1))
            for name in ("DATE11", "EDATE10", "QYR8", "MOYR8", "WKYR10", "DATETIME20")
        ),
        ("sav", "TIME8", 180_000, 50),
        ("sav", "DTIME11", 180_000, 50),
    ],
)
def test_dates_and_durations(stored, kind, shown_as, value, expected):
    assert stored([float(value)], kind, shown_as).item() == expected


def test_a_date_out_of_range_is_refused_with_its_remedies(stored):
    with pytest.raises(sw.ShrinkwoodError, match=r"column 'v'.*--missing-value 5000000000000"):
        stored([SPSS_2020, 5e12], "sav", "DATE11")
    assert stored([SPSS_2020, 5e12], "sav", "DATE11", missing_values=[5e12]).count() == 1
    assert stored([5e12], "sav", "DATE11", types={"v": "number"}).item() == 5e12


NO_ANSWERS = [
    *("Don´t know", "N.I.U.", "NIU (not in universe)", "-9. Refused", "DK/NA", "N/A", "Not asked"),
    *("Ne sait pas / Refus", "Non renseigné", "Non-réponse", "Ne se prononce pas", "Refusé"),
]
ANSWERS = ["Never refused", "No missing teeth", "Père inconnu", "None"]


@pytest.mark.parametrize("label", NO_ANSWERS + ANSWERS)
def test_only_a_whole_label_is_a_non_answer(stored, label):
    assert stored([9.0, 20, 30], labels={9: label}).count() == 2 + (label in ANSWERS)


@pytest.mark.parametrize(
    ("labels", "is_factor"),
    [
        ({1: "Never", 3: "Sometimes", 5: "Always"}, False),
        ({1: "Not at all", 2: "2", 3: "3", 4: "4", 5: "Fully"}, False),
        ({1: "1 room", 2: "2 rooms", 3: "3 rooms", 4: "4 rooms", 5: "5 or more"}, False),
        ({1: "1. North", 2: "2. South", 3: "3. East", 4: "4. West"}, True),
    ],
)
def test_a_factor_needs_names_of_categories(stored, labels, is_factor):
    assert (stored([1.0, 2, 3, 4, 5], labels=labels).dtype == "category") == is_factor


def test_parquet(tmp_path):
    columns = {
        "id": ["007", "12"],
        "end": [datetime(9999, 12, 31)] * 2,
        "at": [time(8, 30), None],
        "x": np.array([0.5, 99.9], "f4"),
        "job": pyarrow.array(["cook", "refused"]).dictionary_encode(),
    }
    path = tmp_path / "t.parquet"
    pyarrow.parquet.write_table(pyarrow.table(columns), path, use_deprecated_int96_timestamps=True)
    table = sw.read_table(path, missing_values=[99.9, "refused"])
    assert table.iloc[0].tolist() == ["007", datetime(9999, 12, 31), 8.5, 0.5, "cook"]
    assert table.count().tolist() == [2, 2, 1, 1, 1]
    assert sw.read_table(path, missing_values=["9999-12-31"])["end"].count() == 0


@pytest.mark.parametrize(
    "setting",
    [{"sheet": 1}, {"separator": ";"}, {"header_row": 0}, {"decimal": ","}, {"date_order": "dmy"}],
)
def test_a_setting_without_use_is_refused(stored, setting):
    with pytest.raises(sw.ShrinkwoodError, match=f"{next(iter(setting))}=.*does not apply"):
        stored([1.0], **setting)


def test_options_give_each_part_of_a_frame_the_same_types():
    frame = pd.DataFrame({"n": [1, -99], "zip": [75, 13], "x": ["1,250", "2"]}, index=[7, 3])
    options = Options(decimal=",", types={"zip": "text", "x": "number"}, missing_values=[-99])
    table = with_options(frame, options)
    assert_array_equal(table[["n", "x"]], [[1, 1.25], [np.nan, 2]])
    assert table["zip"].to_dict() == {7: "75", 3: "13"}
    for part in (frame[:0], frame[:1], frame[1:]):
        assert with_options(part, options).dtypes.equals(table.dtypes)
    with pytest.raises(sw.ShrinkwoodError, match="no column 'zap'"):
        with_options(frame, Options(types={"zap": "text"}))
