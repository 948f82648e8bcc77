"""Models side by side: their names, figures and files."""

import runpy
import shutil
import subprocess

import docx
import numpy as np
import openpyxl
import pytest

import shrinkwood as sw
from shrinkwood.design.wording import Wording, coefficients_of
from tests.support import ROOT

WAGE = sw.datasets.load("wage").head(600)
AWKWARD = r"=R&D_1 <b> 5% $x$ \input{a} [é] « α ≥ β »"


def column(table, header):
    return {name: str(cell) for name, cell in zip(table.body[""], table.body[header], strict=True)}


@pytest.mark.parametrize(
    ("script", "header", "published"),
    [
        ("schooling", "OLS", {"Schooling": "0.075 ± 0.003", "N": "3,010", "R²": "0.300"}),
        ("schooling", "First stage", {"Near a college": "0.320 ± 0.088"}),
        ("schooling", "IV", {"Schooling": "0.132 ± 0.055", "Experience²": "-0.0023 ± 0.0003"}),
        ("training_grants", "Within", {"Grant": "-0.252* ± 0.151", "Within R²": "0.201"}),
        ("training_grants", "Within, clustered", {"Standard errors": "Clustered: firm"}),
    ],
)
def test_examples_give_the_published_digits(script, header, published, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = runpy.run_path(str(ROOT / "examples" / f"{script}.py"))["table"]
    assert published.items() <= column(table, header).items()


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("I(age^2)", "Age²"),
        ("I((age - 40)^2 / 100)", "(Age − 40)² / 100"),
        ("log(age)", "log(Age)"),
        ("I(age >= 30)", "Age ≥ 30"),
        ("C(age > 30)", "Age > 30"),
        ("poly(age, 3, raw=TRUE)", "Age³"),
        ("ns(age, df=3)", "Age (spline 3)"),
        ("age * jobclass", "Age × jobclass: 2. Information"),
        ("C(year, ref=2009)", "year: 2008"),
    ],
)
def test_readable_names(term, words):
    *_, last = coefficients_of(sw.OLS(f"wage ~ {term}").fit(WAGE).design_).values()
    assert Wording({"age": "Age"}).of_coefficient(last) == words


def test_rows_are_shared_only_by_coefficients_that_mean_the_same():
    formulas = ["wage ~ age * jobclass + C(year)", "wage ~ jobclass * age + C(year, ref=2004)"]
    names = list(column(sw.regression_table([sw.OLS(f).fit(WAGE) for f in formulas]), "(1)"))
    assert sum("×" in name for name in names) == 1
    assert {"year: 2005 (against 2003)", "year: 2005 (against 2004)"} <= set(names)


def test_ratios_in_french():
    model = sw.GLM("health_ins ~ age + year").fit(WAGE)
    table = sw.regression_table(model, keep="age", exponentiate=True, digits=4, lang="fr")
    ratio, error = np.exp(model.coef_[0]), model.coef_table().loc["age", "std_error"]
    cells = column(table, "(1)")
    assert cells["age"] == f"{ratio:.4f} ± {ratio * error:.4f}".replace(".", ",")
    assert (cells["Erreurs types"], "year" in cells) == ("Classiques", False)


def test_classes_and_cutpoints_get_rows():
    data = WAGE.astype({"education": "category"})
    data["education"] = data["education"].cat.as_ordered()
    models = [sw.GLM("education ~ age", family=f).fit(data) for f in ("ordinal", "multinomial")]
    names = list(column(sw.regression_table(models), "(1)"))
    assert sum(name.startswith("Cutpoint") for name in names) == 4
    assert {"age", "2. HS Grad · age"} <= set(names)


def test_a_survival_model_gives_its_events_and_strata():
    prison = sw.datasets.load("recidivism")
    model = sw.Cox("Surv(week, arrest) ~ age + strata(fin)").fit(prison)
    cells = column(sw.regression_table(model, exponentiate=True), "(1)")
    assert (cells["Events"], cells["Strata"]) == (str(prison["arrest"].sum()), "fin")


@pytest.fixture(scope="module")
def awkward():
    model = sw.OLS("wage ~ age + I(age^2) + education | year", cluster="year").fit(WAGE)
    labels = {"age": AWKWARD, "wage": AWKWARD}
    return sw.regression_table({AWKWARD: model, "b": model}, labels=labels, stars=True, lang="fr")


def test_text_stays_text(awkward, tmp_path):
    for suffix in ("docx", "xlsx", "html", "md"):
        sw.write_table(awkward, tmp_path / f"t.{suffix}")
    word = docx.Document(tmp_path / "t.docx")
    assert [cell.text for cell in word.tables[0].rows[1].cells] == ["", AWKWARD, "b"]
    assert word.tables[0].cell(2, 1).text == str(awkward.laid_out().body.iloc[0, 1])
    assert [paragraph.text for paragraph in word.paragraphs] == list(awkward.notes)
    cell = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A3"]
    assert (cell.value, cell.data_type) == (AWKWARD, "s")
    pages = [(tmp_path / name).read_text("utf-8") for name in ("t.html", "t.md")]
    assert all("&lt;b&gt;" in p and "<b>" not in p for p in [*pages, awkward._repr_html_()])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(awkward, tmp_path):
    sw.write_table(awkward, tmp_path / "t.tex")
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{t}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, input=b"")
    assert r"\toprule" in (tmp_path / "t.tex").read_text("utf-8")


@pytest.mark.parametrize(
    "settings",
    [{"keep": "agee"}, {"stars": [5]}, {"digits": -1}, {"lang": "de"}, {"exponentiate": True}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(sw.ShrinkwoodError, match=next(iter(settings))):
        sw.regression_table(sw.OLS("wage ~ age").fit(WAGE), **settings)
