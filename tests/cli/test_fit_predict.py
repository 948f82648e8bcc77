"""`shrinkwood fit` and `shrinkwood predict`, as a user runs them."""

import io
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from shrinkwood.estimator.registry import MODELS
from shrinkwood.tables.read import bulk, files as read
from tests.storage.make_saved_models import rows
from tests.support import small_table


@pytest.fixture(autouse=True)
def _in_a_folder_with_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_table().to_csv("t.csv", index=False)
    rows().to_csv("rows.csv", index=False)


def run(*words, input=None):
    return CliRunner().invoke(app, words, input=input, catch_exceptions=False)


def fit(data, formula, *words):
    assert run("fit", data, formula, "--save", "m.swm", *words).exit_code == 0
    return sw.load("m.swm")


def predict(text, *words):
    printed = run("predict", "m.swm", "-", *words, input=text.encode()).stdout
    return pd.read_csv(io.StringIO(printed))


def test_fit_says_that_the_dot_holds_an_identifier():
    rows().assign(**{"n° dossier": lambda t: t.index + 100}).to_csv("ids.csv", index=False)
    assert "add - `n° dossier` to the" in run("fit", "ids.csv", "x ~ .", "-m", "ridge").stderr


def test_the_default_is_the_plain_model_of_the_response():
    assert "1.655" in run("fit", "t.csv", "y ~ x").stdout
    assert fit("recidivism", "arrest ~ age + prio").family == "logit"
    assert fit("rows.csv", "visits ~ x", "--task", "count").family == "poisson"


SETTINGS = {
    "logit": ["yes ~ x + g"],
    "probit": ["yes ~ x + g"],
    **{name: ["visits ~ x + g"] for name in ("poisson", "negbin")},
    "mixed": ["y ~ x + g + (1 | firm)", "--no-reml"],
    "gamma": ["exposure ~ x + g"],
    "ordinal": ["ordered(kind, levels=c('low', 'middle', 'high')) ~ x"],
    "cox": ["Surv(exposure, treated) ~ x + g"],
    **{name: ["kind ~ x + g"] for name in ("multinomial", "lda", "qda", "naive-bayes", "pnn")},
    **{name: ["y ~ x + g", "--n-trees", "20"] for name in ("forest", "boosting")},
    **{name: ["y ~ x + g", "--cv", "2"] for name in ("svm", "mlp")},
    "bagging": ["y ~ x + g", "--estimator", "ols", "--n-estimators", "3"],
    "ensemble": ["yes ~ x + g", "--estimators", "logit,tree"],
    "causal-forest": ["y ~ x + g", "--treatment", "treated", "--n-trees", "50"],
    **{name: ["~ x + z + g", "--n-clusters", "3"] for name in ("kmeans", "hierarchical")},
    "pca": ["~ x + z"],
}


def test_an_average_effect_is_fitted_and_saved():
    model = fit("rows.csv", "y ~ x", "-m", "dml", "--treatment", "treated", "--learner", "ols")
    same = sw.DML("y ~ x", treatment="treated", learner="ols").fit(pd.read_csv("rows.csv"))
    assert_allclose(model.average_effect(), same.average_effect())


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("dml", "did")])
def test_every_model_predicts_as_it_does_in_python(name):
    formula, *settings = SETTINGS.get(name, ["y ~ x + g"])
    model = fit("rows.csv", formula, "--model", name, *settings)
    run("predict", "m.swm", "rows.csv", "-o", "out.csv")
    out, table = pd.read_csv("out.csv"), pd.read_csv("rows.csv")
    pd.testing.assert_frame_equal(out.iloc[:, : table.shape[1]], table)
    assert_array_equal(out["outside_domain"], model.outside_domain(table))
    if name == "pca":
        assert_allclose(out[["PC1", "PC2"]], model.transform(table))
    elif hasattr(model, "classes_"):
        assert_array_equal(out["prediction"], model.predict(table))
        assert_allclose(out.filter(like="probability_"), model.predict_proba(table))
    else:
        assert_allclose(out["prediction"], model.predict(table))


def test_settings_are_options():
    words = ["--lam=0.5,0.1", "--no-standardize", "--keep", "poly(z, 2),g", "--n-jobs", "-1"]
    model = fit("rows.csv", "y ~ x + poly(z, 2) + g", "-m", "lasso", *words, "--seed", "3")
    assert (model.lam, model.standardize, model.keep) == ([0.5, 0.1], False, ["poly(z, 2)", "g"])
    assert (model.n_jobs, model.random_state) == (-1, 3)
    assert run("fit", "--se", "hc1", "t.csv", "y ~ x", "--save", "m.swm").exit_code == 0
    assert sw.load("m.swm").se == "hc1"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["t.csv", "y ~ x", "--lam", "1"], "ols has no setting --lam.*--se"),
        (["t.csv", "y ~ x", "-m", "laso"], "Did you mean 'lasso'"),
        (["t.csv", "y ~ x", "-m", "lasso", "--lam", "0,1"], "Write a number as 0.1"),
        (["t.csv", "y ~ x", "-m", "forest", "--n-trees", "many"], "n_trees='many'"),
        (["t.csv", "y", "~", "x"], "between quotes"),
        (["t.csv", "~ x"], "pca, kmeans"),
        (["t.csv", "y ~ x", "--save", "t.csv"], "would be overwritten"),
        (["hiters", "y ~ x"], "no such file.*hitters"),
    ],
)
def test_fit_refuses(words, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        run("fit", *words)


def test_one_row_for_each_row_in_order():
    fit("t.csv", "y ~ x + z")
    text = "z,id,x,prediction\n2,007,1,a\n,008,2,b\n2,=1+1,90,c\n"
    result = run("predict", "m.swm", "-", input=text)
    out = pd.read_csv(io.StringIO(result.stdout), dtype={"id": str})
    assert list(out)[3:] == ["prediction", "prediction_2", "low", "high", "outside_domain"]
    assert out["id"].tolist() == ["007", "008", "'=1+1"]
    assert_allclose(out["prediction_2"][:2], [2.150709, np.nan], atol=1e-6)
    assert out["outside_domain"].tolist() == [False, False, True]
    assert "Rows: 3. Outside the training domain: 1. Incomplete" in result.stderr


def test_intervals():
    model, new = fit("t.csv", "y ~ x"), pd.DataFrame({"x": [3]})
    for kind in ("prediction", "confidence"):
        out = predict("x\n3\n", "--interval", kind, "--level", "0.8")
        assert_allclose(out["high"], model.predict_interval(new, 0.8, kind=kind)["high"])
    assert "low" not in predict("x\n3\n", "--interval", "none")
    fit("t.csv", "y ~ x", "--weights", "z")
    assert "low" in predict("x,z\n3,2\n")
    with pytest.warns(UserWarning, match="weight, in a column 'z'"):
        assert "low" not in predict("x\n3\n")


def test_an_incomplete_row_gets_no_class():
    model = fit("rows.csv", "treated ~ x + z")
    printed = run("predict", "m.swm", "-", "--interval", "confidence", input="x,z\n1,\n1,2\n")
    header, incomplete, complete = printed.stdout.splitlines()
    assert header.split(",")[2:6] == ["prediction", *(f"probability_{c}" for c in (0, 1, "1_low"))]
    assert incomplete == "1,,,,,,,False"
    assert complete.split(",")[2] == str(model.predict({"x": 1, "z": 2})[0])


def test_columns_are_read_as_they_were_at_fit():
    lines = [
        f"{c};{d};{b};{day}/01/2024;{i * i % 7}"
        for i, (c, d, b, day) in enumerate(
            zip(
                ["01", "02", "75", "2A"] * 5,
                ["2,5", "5", "5"] * 7,
                ["VRAI", "FAUX", "FAUX", "VRAI", "VRAI"] * 4,
                range(10, 30),
                strict=False,
            )
        )
    ]
    Path("fr.csv").write_text("\n".join(["dep;dose;ok;jour;y", *lines]))
    model = fit("fr.csv", "y ~ dep + C(dose) + ok + jour")
    new = {"dep": "75", "dose": 2.5, "ok": True, "jour": pd.Timestamp("2024-01-20")}
    out = predict("dep,dose,ok,jour\n75,2.50,true,2024-01-20\n")
    assert_allclose(out["prediction"], model.predict(new))
    with pytest.raises(sw.ShrinkwoodError, match="line 2, column 'jour': '45311' is not a date"):
        predict("dep,dose,ok,jour\n75,5,true,45311\n")


def test_names_and_levels_in_another_case():
    model = fit("rows.csv", "y ~ x + yes")
    out = predict("X,Yes\n1,OUI\n")
    assert list(out)[:2] == ["X", "Yes"]
    assert_allclose(out["prediction"], model.predict({"x": 1, "yes": "oui"}))


def test_a_missing_code_declared_at_fit_stays_missing():
    fit("t.csv", "y ~ x", "--missing-value", "-99")
    assert predict("x\n-99\n1\n")["prediction"].isna().tolist() == [True, False]


def test_a_french_file_comes_back_french_and_a_workbook_holds_numbers():
    fit("t.csv", "y ~ x")
    Path("fr.csv").write_bytes("x;où\n1,5;Nîmes\n".encode("cp1252"))
    run("predict", "m.swm", "fr.csv", "-o", "out.csv")
    assert Path("out.csv").read_text("utf-8-sig").splitlines()[1].startswith("1,5;Nîmes;3,41071")
    run("predict", "m.swm", "fr.csv", "-o", "out.xlsx")
    cells = list(openpyxl.load_workbook("out.xlsx").active.values)[1]
    assert cells[:3] == (1.5, "Nîmes", pytest.approx(0.928571 + 1.5 * 1.654762))


def test_a_model_fitted_on_arrays():
    sw.save(sw.OLS().fit(small_table()[["x", "z"]].to_numpy(), small_table()["y"]), "m.swm")
    assert predict("x1,x0\n2,1\n")["prediction"].item() == pytest.approx(2.150709, abs=1e-6)


@pytest.mark.parametrize(("smallest", "cells"), [(0, 500), (1 << 30, 3000)], ids=["bulk", "rows"])
def test_memory_does_not_grow_with_the_file(monkeypatch, smallest, cells):
    monkeypatch.setattr(bulk, "SMALLEST_FILE", smallest)
    monkeypatch.setattr(read, "read_chunks", partial(read.read_chunks, cells=cells))
    fit("t.csv", "y ~ x")
    peaks = []
    for n in (3_000, 3_000, 15_000):
        pd.DataFrame({"x": np.arange(n), "pad": "p" * 150}).to_csv("new.csv", index=False)
        tracemalloc.start()
        run("predict", "m.swm", "new.csv", "-o", "out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
    assert_allclose(pd.read_csv("out.csv")["prediction"], 0.928571 + 1.654762 * np.arange(n), 1e-6)


def test_a_late_fault_keeps_the_old_output(monkeypatch):
    monkeypatch.setattr(read, "read_chunks", partial(read.read_chunks, cells=100))
    fit("t.csv", "y ~ x + g")
    Path("out.csv").write_text("old")
    with pytest.raises(sw.ShrinkwoodError, match="'zz' is not a number"):
        predict("x,g\n" + "1,a\n" * 600 + "zz,a\n", "-o", "out.csv")
    assert Path("out.csv").read_text() == "old"


def test_an_input_is_never_overwritten():
    fit("t.csv", "y ~ x")
    Path("same.csv").hardlink_to("t.csv")
    for output in ("t.csv", "./same.csv", "m.swm"):
        with pytest.raises(sw.ShrinkwoodError, match="would be overwritten"):
            run("predict", "m.swm", "t.csv", "-o", output)
    program = "from shrinkwood.cli import main; main()"
    with open("t.csv") as stream:
        words = [sys.executable, "-c", program, "predict", "m.swm", "-", "-o", "t.csv"]
        done = subprocess.run(words, stdin=stream, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert pd.read_csv("t.csv").equals(small_table())


def test_help_imports_nothing_numerical():
    program = (
        "import sys; from shrinkwood.cli import app\n"
        "for command in ('fit', 'predict'): app([command, '--help'], standalone_mode=False)\n"
        "sys.exit(bool({'numpy', 'pandas'} & set(sys.modules)))"
    )
    assert "--date-order" in subprocess.check_output([sys.executable, "-c", program], text=True)


@pytest.mark.parametrize(("name", "is_answered"), [("ols", False), ("tree", True)])
def test_a_new_level_costs_its_rows_and_the_batch_is_the_whole_file(name, is_answered, monkeypatch):
    monkeypatch.setattr(read, "read_chunks", partial(read.read_chunks, cells=100))
    fit("rows.csv", "y ~ x + g", "-m", name)
    text = "x,g\n" + "0,yy\n" * 150 + "0,a\n" * 600 + "0,zz\n"
    done = run("predict", "m.swm", "-", input=text)
    out = pd.read_csv(io.StringIO(done.stdout))
    assert_array_equal(out["outside_domain"], out["g"] != "a")
    assert_array_equal(out["prediction"].notna(), is_answered | (out["g"] == "a"))
    assert done.stderr.count("column 'g' has 'yy', 'zz'") == 1
    with pytest.raises(sw.ShrinkwoodError, match="'g' seems to have been recoded"):
        predict("x,g\n" + "0,a\n" * 150 + "0,zz\n" * 600, "-o", "out.csv")
    assert not Path("out.csv").exists()


def test_the_positive_class_orients_the_fit_and_the_interval():
    usual = fit("rows.csv", "yes ~ x")
    other = fit("rows.csv", "yes ~ x", "--positive", "non")
    assert (usual.positive_class_, other.positive_class_) == ("oui", "non")
    assert_allclose(other.coef_table()["estimate"], -usual.coef_table()["estimate"])
    low, chance, high = (
        predict("x\n1\n", "--interval", "confidence")[f"probability_non{end}"].item()
        for end in ("_low", "", "_high")
    )
    assert low < chance < high
    assert chance == pytest.approx(usual.predict_proba({"x": 1})[0, 0])
    done = run("fit", "rows.csv", "yes ~ x", "-m", "lda", "--positive", "non")
    assert "the positive one is 'non'" in done.stdout


def test_reading_options_apply_to_every_source():
    table = sw.datasets.load("wage")[["wage", "age", "year"]]
    Path("parts").mkdir()
    table.to_parquet("whole.parquet")
    table[:1000].to_parquet("parts/0.parquet")
    table[1000:].to_parquet("parts/1.parquet")
    expected = sw.OLS("wage ~ age + C(year)").fit(table[table["age"] != 40]).coef_
    for source in ("wage", "whole.parquet", "parts"):
        options = ["--missing-value", "40", "--type", "year=text"]
        assert_allclose(fit(source, "wage ~ age + year", *options).coef_, expected)
        with pytest.raises(sw.ShrinkwoodError, match=r"--separator.*does not apply"):
            fit(source, "wage ~ age", "--separator", ";")


def test_a_transformed_response_also_comes_on_its_own_scale():
    data = sw.datasets.load("wage")[["wage", "age"]]
    data.to_csv("wage.csv", index=False)
    for name in ("ols", "lasso"):
        model = fit("wage.csv", "log(wage) ~ age", "--model", name)
        out = predict("age\n30\n50\n", "--level", "0.9")
        assert list(out)[1:5] == ["prediction", "low", "high", "outside_domain"]
        expected = model.predict_interval(out[["age"]], level=0.9, scale="original")
        assert_allclose(out[["prediction_wage", "low_wage", "high_wage"]], expected.iloc[:, :3])
        assert (out["prediction_wage"] > 1.02 * np.exp(out["prediction"])).all()
        alone = predict("age\n30\n50\n", "--interval", "none")
        assert_allclose(alone.iloc[:, -1], out["prediction_wage"])


def test_a_model_without_an_interval_says_why():
    model = fit("t.csv", "y ~ x", "--model", "boosting", "--no-early-stopping")
    assert model.protocol.why_no_interval() in run("predict", "m.swm", "t.csv").stderr.replace(
        "\n", " "
    )
    assert "interval" not in run("predict", "m.swm", "t.csv", "--interval", "none").stderr


def test_explain_writes_the_leading_reasons_and_names_its_background():
    data = sw.datasets.load("prostate")
    model = fit("prostate", "lpsa ~ lcavol + lweight + age + svi")
    new = data[:4].assign(age=[50, 60, None, 70])
    new.to_csv("new.csv", index=False)
    for words, background, said in [
        (["--background", "prostate"], data, "97 usable rows of prostate"),
        ([], new.dropna(), "3 usable rows of this table"),
    ]:
        printed = run("predict", "m.swm", "new.csv", "--explain", "--reasons", "2", *words)
        out = pd.read_csv(io.StringIO(printed.stdout))
        names = model.design_.names
        values = ((new[names] - background[names].mean()) * model.coef_).dropna()
        for row, contributions in values.iterrows():
            leading = contributions[contributions.abs().nlargest(2).index]
            assert list(out.loc[row, ["reason_1", "reason_2"]]) == list(leading.index)
            assert_allclose(out.filter(like="contribution").loc[row], leading)
        assert_allclose(out["baseline"].dropna(), model.predict(background).mean())
        assert out.loc[2, "explained":].isna().all()
        assert said in printed.stderr


def test_the_background_is_drawn_from_the_whole_file(monkeypatch):
    monkeypatch.setattr(read, "read_chunks", partial(read.read_chunks, cells=300))
    model = fit("t.csv", "y ~ x")
    pd.DataFrame({"x": np.arange(3000) / 3000, "other": 0}).to_csv("sorted.csv", index=False)
    printed = run("predict", "m.swm", "sorted.csv", "--explain")
    out = pd.read_csv(io.StringIO(printed.stdout))
    (baseline,) = out["baseline"].unique()
    assert (baseline - model.intercept_) / model.coef_[0] == pytest.approx(0.5, abs=0.06)
    assert_allclose(baseline + out["contribution_1"], out["prediction"])
    assert "200 rows drawn from" in printed.stderr


def test_explain_refuses_what_it_cannot_do():
    fit("t.csv", "y ~ x")
    for words, message in [
        (["--explain"], "--background FILE"),
        (["--reasons", "2"], "only with --explain"),
        (["--explain", "--background", "-"], "only once"),
        (["--explain", "--background", "t.csv", "-o", "t.csv"], "is an input"),
    ]:
        with pytest.raises(sw.ShrinkwoodError, match=message):
            predict("x\n1\n", *words)


def test_lags_see_the_whole_file_and_count_for_their_column(monkeypatch):
    monkeypatch.setattr(read, "read_chunks", partial(read.read_chunks, cells=40))
    x, noise = np.random.default_rng(0).normal(size=(2, 120))
    year, firm = np.divmod(np.arange(120), 20)
    data = pd.DataFrame({"firm": firm, "year": year, "x": x, "y": x + firm + noise})
    data.to_csv("panel.csv", index=False)
    model = sw.OLS("y ~ x + lag(x) | firm", panel=("firm", "year")).fit(data)
    sw.save(model, "m.swm")
    out = pd.read_csv(io.StringIO(run("predict", "m.swm", "panel.csv", "--explain").stdout))[20:]
    with pytest.warns(UserWarning, match="missing result"):
        assert_allclose(out["prediction"], model.predict(data)[20:])
    assert {*out["reason_1"], *out["reason_2"]} == {"x", "firm"}
    assert_allclose(
        out["baseline"] + out.filter(like="contribution").sum(axis=1), out["prediction"]
    )
