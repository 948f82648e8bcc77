"""Every command speaks the language of `--lang`, or else that of the locale."""

import pytest
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app

FRENCH = [(["--lang", "fr"], "en_GB"), ([], "fr_FR")]
ENGLISH = [(["--lang", "en"], "fr_FR"), ([], "en_GB")]


def run(words, locale):
    result = CliRunner().invoke(app, words, env={"LANGUAGE": locale}, catch_exceptions=False)
    return result.stdout.replace("\u00a0", " ")


@pytest.mark.parametrize(("option", "locale"), FRENCH)
def test_a_summary_in_french(option, locale):
    printed = run(["fit", "wage", "wage ~ age", *option], locale)
    assert printed.startswith("Moindres carrés : wage ~ age")
    for words in ("Erreur type", "R² ajusté", "degrés de liberté", "0,7073"):
        assert words in printed


@pytest.mark.parametrize(("option", "locale"), ENGLISH)
def test_a_summary_in_english(option, locale):
    printed = run(["fit", "wage", "wage ~ age", *option], locale)
    assert printed.startswith("Least squares: wage ~ age")
    for words in ("Std. Error", "adjusted R²", "degrees of freedom", "0.7073"):
        assert words in printed


@pytest.mark.parametrize("command", ["report", "fit", "table"])
@pytest.mark.parametrize(("option", "locale"), FRENCH + ENGLISH)
def test_an_error(command, option, locale):
    expected = "n’existe pas" if (option, locale) in FRENCH else "there is no such file"
    with pytest.raises(sw.ShrinkwoodError, match=expected):
        run([command, "absent.csv", "y ~ x", *option], locale)


@pytest.mark.parametrize(("option", "locale"), FRENCH)
def test_predict_words_its_notes_in_french_and_keeps_its_columns(option, locale, tmp_path):
    model, rows = tmp_path / "wage.swm", tmp_path / "new.csv"
    sw.save(sw.OLS("wage ~ age").fit(sw.datasets.load("wage")), model)
    rows.write_text("id,age\n1,30\n2,\n")
    words = ["predict", str(model), str(rows), *option]
    result = CliRunner().invoke(app, words, env={"LANGUAGE": locale}, catch_exceptions=False)
    assert result.stdout.startswith("id,age,prediction,low,high,outside_domain")
    assert "sans prédiction" in result.stderr


def test_datasets():
    assert "wage (3\u202f000 lignes)" in run(["datasets", "--lang", "fr"], "en_GB")


def test_an_unknown_language_is_refused():
    with pytest.raises(sw.ShrinkwoodError, match="--lang='de' is not known"):
        run(["datasets", "--lang", "de"], "en_GB")
