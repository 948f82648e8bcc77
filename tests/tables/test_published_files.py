"""Small invented tables in the layouts of statistics offices and survey tools, with no option."""

import io
import zipfile
from datetime import datetime

import pytest
import xlsxwriter

import shrinkwood as sw
from shrinkwood.tables import describe_notes


def plain(table):
    return table.astype(object).where(table.notna(), None).to_dict("list")


def notes(table):
    return " ".join(describe_notes(table.attrs["reading"]))


def read_book(**sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return sw.read_table(io.BytesIO(stream.getvalue()))


def test_insee_series(read_text):
    table = read_text(
        '"Libellé";"Indice des prix";"Codes"\n"idBank";"010500001";""\n'
        '"Dernière mise à jour";"28/08/2025 08:45";""\n"Période";"";""\n'
        '"2025-T3";"";"O"\n"2025-T2";"135.2";"P"\n"2025-T1";"135.6";"A"\n"2024-T4";"133.4";"A"\n'
    )
    assert list(table) == ["Période", "Indice des prix", "Codes"]
    assert plain(table)["Indice des prix"] == [None, 135.2, 135.6, 133.4]
    assert table["Période"][3] == datetime(2024, 10, 1)
    assert "Row 2 describes the columns and was left out: 'idBank'" in notes(table)


def test_insee_communes():
    table = read_book(
        COM=[
            ["Chiffres détaillés - Revenus"],
            ["France - Communes"],
            ["Mise en ligne le 27/06/2024", None, "Géographie au 01/01/2024"],
            ["©Insee       Source : recensement"],
            ["Code géographique", "Libellé géographique", "Population", "Revenu médian (€)"],
            ["CODGEO", "LIBGEO", "P21_POP", "MED21"],
            ["01001", "Abbé", 832, 25820],
            ["01002", "Varey", 26, "s"],
            ["2A004", "Ajac", 73822, "nd"],
            ["75056", "Ville", 2133111, 29730],
        ],
        Documentation=[["Variable", "Sens"], ["MED21", "Médiane"]],
    )
    assert plain(table) == {
        "Code géographique": ["01001", "01002", "2A004", "75056"],
        "Libellé géographique": ["Abbé", "Varey", "Ajac", "Ville"],
        "Population": [832, 26, 73822, 2133111],
        "Revenu médian (€)": [25820, None, None, 29730],
    }


def test_insee_figure():
    table = read_book(
        Figure=[
            ["Taux de chômage selon le sexe"],
            [None, None, "en %"],
            ["Année", "Femmes", "Hommes"],
            ["2023 (p)", 7.2, "7,4 (p)"],
            ["2022 (r)", 7.1, "///"],
            [2021, 7.8, 8],
            ["p : données provisoires ; r : données révisées."],
            ["/// : absence de résultat due à la nature des choses."],
            ["Lecture : en 2021, 8 % des hommes actifs sont au chômage."],
            ["Source : Insee, enquête Emploi."],
        ]
    )
    assert plain(table) == {
        "Année": [2023, 2022, 2021],
        "Femmes": [7.2, 7.1, 7.8],
        "Hommes": [7.4, None, 8],
    }


def test_eurostat_tsv(read_text):
    table = read_text(
        "freq,unit,geo\\TIME_PERIOD\t2021 \t2022 \nA,PC,AT\t6.2 b\t4.8 \n"
        "A,PC,BE\t: \t5.6 ep\nA,PC,CH\t: c\t4.1 s\nA,PC,DE\t3.7 \t: @C\n"
    )
    assert plain(table.iloc[:, 1:]) == {
        "2021": [6.2, None, None, 3.7],
        "2022": [4.8, 5.6, 4.1, None],
    }
    assert "In '2022', the flags 'ep' were left out." in notes(table)


@pytest.mark.parametrize("years", [2, 6])
def test_eurostat_workbook(years):
    later = [str(2021 + k) for k in range(years - 2)]
    table = read_book(
        Summary=[["Unemployment"], ["Contents", "Unit"], ["Sheet1", "Percentage"]],
        Structure=[["Dimension", "Position", "Label"], ["Time", 1, "2019"]],
        Sheet1=[
            ["Data extracted on 03/04/2025 10:00:00 from [ESTAT]"],
            ["Dataset: ", "Unemployment [une_rt_a]"],
            ["Last updated: ", "13/03/2025 23:00"],
            [],
            ["Time frequency", None, "Annual"],
            ["Unit of measure", None, "Percentage"],
            [],
            ["TIME", "2019", None, "2020", None, *later],
            ["GEO (Labels)"],
            ["Belgium", 5.5, None, 5.8, "b", *[1] * len(later)],
            ["Czechia", ":", None, 2.6, None, *[2] * len(later)],
            ["Denmark", 5, "bd", 5.6, "d", *[3] * len(later)],
            [],
            ["Special value"],
            [":", "not available"],
            ["Observation flags:"],
            ["bd", "break in time series, definition differs"],
            ["b", "break in time series"],
        ],
    )
    assert list(table) == ["GEO (Labels)", "2019", "2020", *later]
    assert plain(table)["2019"] == [5.5, None, 5]


def test_world_bank_archive():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("Metadata_Country_API_GDP.csv", "a,b\n1,2\n")
        archive.writestr(
            "API_GDP.csv",
            '\ufeff"Data Source","World Development Indicators",\n\n'
            '"Last Updated Date","2024-06-28",'
            '\n\n"Country Name","Country Code","Indicator Name","1960","1961",\n'
            '"Aruba","ABW","GDP","","",\n"Korea, Rep.","KOR","GDP","","6.9",\n'
            '"Chad","TCD","GDP","1.25","1.4",\n',
        )
    table = sw.read_table(io.BytesIO(stream.getvalue()))
    assert table["Country Name"].tolist() == ["Aruba", "Korea, Rep.", "Chad"]
    assert plain(table.iloc[:, 3:]) == {"1960": [None, None, 1.25], "1961": [None, 6.9, 1.4]}
    assert "Metadata_Country" in notes(table)


def test_world_bank_databank(read_text):
    table = read_text(
        "Country Name,Country Code,2020 [YR2020],2021 [YR2021]\nAruba,ABW,..,..\n"
        "Chad,TCD,-1.6,..\nPeru,PER,-10.9,13.4\n,,,\n,,,\n,,,\n"
        "Data from database: World Development Indicators,,,\nLast Updated: 06/28/2024,,,\n"
    )
    assert plain(table)["2020 [YR2020]"] == [None, -1.6, -10.9]


def test_oecd_workbook():
    table = read_book(
        Table=[
            ["Dataset: Average wages"],
            ["Unit", None, "US dollars"],
            ["Time", None, "2020", "2021", "2022"],
            ["Country", None],
            ["Austria", None, 53.1, 54.2, ".."],
            ["Chile", None, "x", 26.7, 27.1],
            ["Korea", None, 41.9, 42.7, 43],
            ["Data extracted on 04 Feb 2024 11:20 UTC (GMT) from OECD.Stat"],
            ["Legend:"],
            ["x:", "Confidential"],
        ]
    )
    assert plain(table) == {
        "Country": ["Austria", "Chile", "Korea"],
        "2020": [53.1, None, 41.9],
        "2021": [54.2, 26.7, 42.7],
        "2022": [None, 27.1, 43],
    }


def test_oecd_csv(read_text):
    table = read_text(
        "STRUCTURE,REF_AREA,Reference area,TIME_PERIOD,Time period,OBS_VALUE,OBS_STATUS\n"
        "DATAFLOW,AUT,Austria,2023-Q4,,5.1,A\nDATAFLOW,CHL,Chile,2024-Q1,,8.7,E\n"
    )
    assert table["OBS_VALUE"].tolist() == [5.1, 8.7]
    assert table["TIME_PERIOD"].tolist() == [datetime(2023, 10, 1), datetime(2024, 1, 1)]


@pytest.mark.parametrize("n", [1, 40])
@pytest.mark.parametrize("ids", ['"{""ImportId"":""QID1""}",' * 3 + '"{""ImportId"":""a""}"\n', ""])
def test_qualtrics(read_text, n, ids):
    rows = "".join(f'2024-03-04 10:00:{k:02},{20 + k},"1,3",2.5\n' for k in range(n))
    table = read_text(
        f'StartDate,Q1,Q2,Q3\nStart Date,"Your age,\nin years?",Media,Mark\n{ids}{rows}'
    )
    assert table["Q1"].tolist() == list(range(20, 20 + n))
    assert set(table["Q2"]) == {"1,3"}
    assert table.attrs["reading"]["decimal"] == "."


def test_limesurvey(read_text):
    table = read_text(
        '"id","submitdate","lastpage","age","media[SQ001]","job"\n'
        '"1","","","","N/A",""\n"2","1980-01-01 00:00:00","2","25.0000000000","Oui","1"\n'
        '"3","1980-01-01 00:00:00","2","31.0000000000","Non","-oth-"\n'
        '"4","1980-01-01 00:00:00","2","40.0000000000","Non","2"\n',
        "utf-8-sig",
    )
    assert plain(table.iloc[:, 3:]) == {
        "age": [None, 25, 31, 40],
        "media[SQ001]": [None, "Oui", "Non", "Non"],
        "job": [None, "1", "-oth-", "2"],
    }


def test_redcap(read_text):
    table = read_text(
        "Record ID,Repeat Instrument,Survey Timestamp,Race (choice=A),Complete?,Dose,Complete?\n"
        "1,,[not completed],Checked,Incomplete,,\n1,Visit,,,,2.5,Complete\n"
        "2,,2024-03-04 10:15:00,Unchecked,Complete,,\n"
    )
    assert plain(table)["Survey Timestamp"] == [None, None, datetime(2024, 3, 4, 10, 15)]
    assert plain(table)["Complete?_2"] == [None, "Complete", None]


@pytest.mark.parametrize(("zone", "hour"), [("GMT+1", 13), ("UTC−5", 19), ("EST", 14)])
def test_google_forms(read_text, zone, hour):
    table = read_text(
        '"Timestamp","Which days?","Which floors?","Total score"\n'
        f'"2024/03/04 2:05:33 PM {zone}","Mon;Tue","1;3","4"\n'
        f'"2024/03/05 9:00:00 AM {zone}","Mon;Fri","2","5"\n'
        f'"2024/03/05 9:10:00 AM {zone}","Tue;Fri","1","5"\n'
    )
    assert table.iloc[0].tolist() == [datetime(2024, 3, 4, hour, 5, 33), "Mon;Tue", "1;3", 4]


@pytest.mark.parametrize(
    "text",
    [
        '"y" "x" "car"\n"1" 1.5 2 "ford t"\n"2" 2.5 NA "the \\"bug\\""\n',
        '"y" "x" "car"\n"1" 1,5 2 "ford t"\n"2" 2,5 NA "the \\"bug\\""\n',
        'y x car\n 1.5   2\t"ford t" \n 2.5   NA\t"the ""bug"""\n',
    ],
    ids=["write.table", "decimal commas", "aligned"],
)
def test_columns_parted_by_spaces(read_text, text):
    assert plain(read_text(text)) == {
        "y": [1.5, 2.5],
        "x": [2, None],
        "car": ["ford t", 'the "bug"'],
    }


def test_uci_data_has_no_header(read_text):
    text = '18.0   8   307.0\t"chevy malibu"\n15.0   8   350.0\t"buick 320"\n'
    with pytest.raises(sw.ShrinkwoodError, match="--header-row 0"):
        read_text(text)
    assert read_text(text, header_row=0).shape == (2, 4)
    with pytest.raises(sw.ShrinkwoodError, match="--header-row 0"):
        read_text("young,left,a\nold,right,b\nyoung,right,c\nold,left,d\n")


@pytest.mark.parametrize(
    "cells",
    [["Jean Roy", "Ann Lee"], ["Yes, often", "No, never", "Maybe"], ["12 rue Haute", "3 av. Foch"]],
)
def test_one_column_of_words_is_not_split(read_text, cells):
    assert read_text("\n".join(["answer", *cells]))["answer"].tolist() == cells


def test_spaces_that_may_group_thousands_are_refused(read_text):
    with pytest.raises(sw.ShrinkwoodError, match="--separator"):
        read_text("prix total\n1 250\n2 300\n")


@pytest.mark.parametrize("first", ["Lyon,abc,1", "Lyon,abc,", "Lyon,refus,refus", "Lyon,1O,2S"])
def test_a_typo_in_the_first_row_is_not_taken_for_wording(read_text, first):
    with pytest.raises(sw.ShrinkwoodError, match="line 2"):
        read_text(f"v,x,y\n{first}\nNice,1,2\nMetz,3,4\nPau,5,7\n")


def test_rows_without_values_stay_at_both_ends(read_text):
    table = read_text(
        "pays,2019,2020\nAlbanie,,\nFrance,1.5,2\nItalie,3,4\n\nMalte,,\nPays Bas,,\n"
    )
    assert len(table) == 5


@pytest.mark.parametrize(
    "words", ["Québec Nîmes Besançon élevé", "Hélène", "Irène Loïc", "Noël", "µg", "Málaga León"]
)
def test_a_few_western_words_are_read_right_and_shown(read_text, words):
    table = read_text("v;n\n" + "".join(f"{word};1\n" for word in words.split()), "cp1252")
    assert table["v"].tolist() == words.split()
    assert f"read as 'cp1252', which gives '{words.split()[0]}'" in notes(table)


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("a,b\n\nx,y\nz,w\nu,v\n", (3, 2)),
        ("a,b\n\nBob,1990\nAnn,1985\n", (2, 2)),
        ("a,b,c\nyear,,\nday,1,2\nmonth,3,4\n", (3, 3)),
        ("a,b\nA1,1\nB1,2\nC1,\n" + "4,5\n" * 2, (5, 2)),
        ("a,2020\nFR,1.5\nDE,2.5\n", (2, 2)),
        ("a,b\nYour name?,How old are you?\nBob,30\nAnn,40\n", (2, 2)),
        ("a,b\nA,1\nB,2\nC,3\n\nFootnotes:\n1,Rounded to the unit\n2,Without the north\n", (3, 2)),
        ("a,b\n2019,1\n2020,2\n\nFlags\np,provisional\ne,estimated\n", (2, 2)),
        ("a,b\n1,all went well\n\n2,it was too long\nSource: our survey\n", (2, 2)),
        ("My title\na b c d\n1 2 7 1\n2 3 8 1\n3 5 1 1\n", (3, 4)),
    ],
)
def test_only_what_is_not_data_is_left_out(read_text, text, shape):
    table = read_text(text, types={"a": "text"})
    assert table.shape == shape


@pytest.mark.parametrize("first", ["Ann,m,unknown,refused", "Ann,f,thirty,lots"])
def test_a_first_respondent_who_answers_in_words_is_not_taken_for_wording(tmp_path, first):
    rows = "Bob,m,31,2000\nCy,m,45,3100\nDi,f,28,1800\nEd,m,52,2500\nFay,f,33,2100\n"
    (tmp_path / "a.csv").write_text(f"name,sex,age,income\n{first}\n{rows}")
    with pytest.raises(sw.ShrinkwoodError, match=r"line 2.*is not a number"):
        sw.read_table(tmp_path / "a.csv")
