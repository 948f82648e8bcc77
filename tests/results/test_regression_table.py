"""Models side by side: their names, figures and files."""

import runpy
import shutil
import subprocess

import docx
import numpy as np
import openpyxl
import pandas as pd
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
    assert cells["Event"] == "arrest = 1"
    assert (cells["Events"], cells["Strata"]) == (str(prison["arrest"].sum()), "fin")


@pytest.fixture(scope="module")
def logit():
    return sw.GLM("health_ins ~ age + jobclass", family="logit").fit(WAGE)


def test_ratios_with_intervals_p_values_and_reference_levels(logit):
    table = sw.regression_table(logit, statistic="ci", exponentiate=True, level=0.9)
    estimate, error, _z, p_value = logit.coef_table().iloc[2, :4]
    ratio, low, high = np.exp(estimate + 1.6448536 * error * np.array([0, -1, 1]))
    assert table.groups == [(f"health_ins = {logit.classes_[1]}", 2)]
    assert table.headers == ["", "OR (90% CI)", "p-value"]
    assert [[*map(str, row)] for row in table.rows[1:4]] == [
        ["jobclass", "", ""],
        ["1. Industrial", "Reference", ""],
        ["2. Information", f"{ratio:.2f} ({low:.2f} to {high:.2f})", f"{p_value:.3f}"],
    ]


def test_the_mean_of_the_response_and_mcfaddens_r2(logit):
    is_positive = WAGE["health_ins"] == logit.classes_[1]
    share = is_positive.mean()
    null = len(WAGE) * (share * np.log(share) + (1 - share) * np.log(1 - share))
    cells = column(sw.regression_table(logit, digits=6), "(1)")
    assert cells["Mean of the response"] == f"{share:.6f}"
    assert cells["Pseudo-R² (McFadden)"] == f"{1 - logit.fit_stats()['loglik'] / null:.6f}"
    for right in ("year", "year + offset(age)", "age | year", "year + offset(age) | jobclass"):
        stats = sw.OLS(f"wage ~ {right}", weights="age").fit(WAGE).fit_stats()
        assert stats["response_mean"] == pytest.approx(np.average(WAGE.wage, weights=WAGE.age))


def test_tables_of_estimates_share_the_rows_of_a_model(logit):
    effects = logit.marginal_effects(WAGE)
    ratios = logit.marginal_effects(WAGE, variables="jobclass", contrast="ratio")
    resampled = sw.bootstrap(sw.OLS("wage ~ jobclass"), WAGE, n_resamples=20)
    bare = pd.DataFrame({"term": ["age"], "estimate": [0.5], "std_error": [0.25]})
    table = sw.regression_table([logit, effects, ratios, resampled, bare, ratios.iloc[:1]])
    row, term = "jobclass: 2. Information", "jobclass[T.2. Information]"
    for header, source in {"(2)": effects, "(4)": resampled.table}.items():
        estimate, error = source.loc[term, ["estimate", "std_error"]]
        assert column(table, header)[row] == f"{estimate:.3f} ± {error:.3f}"
    ratio, error = ratios.loc[term, ["estimate", "std_error"]]
    assert column(table, "(3)")[row] == column(table, "(6)")[row]
    assert column(table, "(3)")[row] == f"{ratio:.3f} ± {ratio * error:.3f}"
    assert (column(table, "(5)")["age"], column(table, "(2)")["N"]) == ("0.500 ± 0.250", "600")
    with pytest.raises(sw.ShrinkwoodError, match="logs of ratios"):
        sw.regression_table(effects, exponentiate=True)
    with pytest.raises(sw.ShrinkwoodError, match="has 95% intervals"):
        sw.regression_table(effects, statistic="ci", level=0.9)


def test_a_levels_mean_shares_the_row_of_its_effect(logit):
    means = logit.marginal_means(WAGE, at={"jobclass": ["1. Industrial", "2. Information"]})
    effects = logit.marginal_effects(WAGE, variables="jobclass")
    rows = sw.regression_table([means, effects], statistic="ci").rows
    assert [[str(cell)[:5] for cell in row[1:3]] for row in rows[1:3]] == [
        [f"{means['estimate'].iloc[0]:.3f}", "Refer"],
        [f"{means['estimate'].iloc[1]:.3f}", f"{means['estimate'].diff().iloc[1]:.3f}"[:5]],
    ]


def test_rows_of_the_users_own(logit):
    table = sw.regression_table([logit, logit], rows={"Controls": [False, "All"], "AIC": None})
    assert [column(table, name)["Controls"] for name in ("(1)", "(2)")] == ["No", "All"]
    assert "AIC" not in column(table, "(1)")


def test_several_models_share_the_rows_of_a_figure(logit):
    crude = sw.GLM("health_ins ~ jobclass", family="logit").fit(WAGE)
    models, labels = {"Crude": crude, "Adjusted": logit}, {"age": "Age"}
    ax = sw.plot.coefficients(models, exponentiate=True, labels=labels).axes[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["Age", "jobclass: 2. Information"]
    assert [text.get_text() for text in ax.get_legend().texts] == list(models)
    for points, model, rows in zip(ax.collections[1:], models.values(), [[1], [0, 1]], strict=True):
        ratios, places = np.asarray(points.get_offsets()).T
        assert (ratios, places.round()) == (pytest.approx(np.exp(model.coef_)), pytest.approx(rows))


def test_a_table_of_ratios_is_drawn_as_ratios(logit):
    ratios = logit.coef_table(exponentiate=True)
    ax = sw.plot.coefficients(ratios).axes[0]
    assert np.asarray(ax.collections[1].get_offsets())[:, 0] == pytest.approx(np.exp(logit.coef_))
    with pytest.raises(sw.ShrinkwoodError, match="share an axis"):
        sw.plot.coefficients([ratios, logit])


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
    [
        {"keep": "agee"},
        {"stars": [5]},
        {"digits": -1},
        {"lang": "de"},
        {"exponentiate": True},
        {"exponentiate": [False, False]},
        {"statistic": "t"},
        {"level": 0.9},
        {"rows": {"Controls": ["No", "Yes"]}},
        {"rows": {"BIC": None}},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(sw.ShrinkwoodError, match=next(iter(settings))):
        sw.regression_table(sw.OLS("wage ~ age").fit(WAGE), **settings)
