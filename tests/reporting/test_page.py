"""The page in a real browser, and its French catalogue."""

import base64
import re
import shutil
from string import Formatter

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po
from playwright.sync_api import sync_playwright

import shrinkwood as sw
from shrinkwood.language import _, number, percent, speaking
from tests.support import ROOT

SOURCE = ROOT / "src" / "shrinkwood"
HOSTILE = "<img src=x onerror=alert(1)> $x^{2$ [b]"


def reports():
    wage = sw.datasets.load("wage").head(300)
    wage = wage.assign(jobclass=wage["jobclass"].where(wage["age"] > 40, HOSTILE))
    wage = wage.rename(columns={"age": HOSTILE}).drop(columns="logwage")
    quick = {"cv": 3}
    return {
        "regression": ("wage ~ .", wage, {"by": "jobclass", **quick}),
        "two-classes": ("arrest ~ . - week", sw.datasets.load("recidivism"), quick),
        "many-classes": ("education ~ wage + jobclass", wage, quick),
        "text": (
            "label ~ text(report)",
            sw.datasets.reports(),
            {"models": ["lasso", "tree"], **quick},
        ),
        "unsupervised": ("~ .", wage, {}),
    }


@pytest.fixture(scope="module")
def browser():
    path = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if path is None:
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield browser
        browser.close()


@pytest.mark.parametrize(
    ("kind", "lang"),
    [
        ("regression", "en"),
        ("regression", "fr"),
        ("two-classes", "fr"),
        ("many-classes", "en"),
        ("text", "fr"),
        ("unsupervised", "en"),
    ],
)
def test_the_page_reads_offline_on_a_phone(browser, kind, lang, tmp_path):
    formula, data, options = reports()[kind]
    sw.report(formula, data, tmp_path / "report.html", lang=lang, **options)
    page, requests = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.get_attribute("html", "lang") == lang
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.locator("h1").bounding_box()["y"] < 200
    assert page.locator("header dd").last.bounding_box()["y"] < 600
    listing = page.locator("#data table")
    assert not listing.is_visible()
    page.emulate_media(media="print")
    assert listing.is_visible()
    images = page.evaluate("[...document.images].map(i => [i.naturalWidth, i.alt, i.src])")
    assert len(images) >= 4
    assert all(width > 0 and len(alt) > 20 for width, alt, _ in images)
    text = page.inner_text("main")
    assert not re.search(r"\b(nan|None|inf)\b|\{\w+\}", text)
    if kind in ("regression", "unsupervised"):
        assert HOSTILE in text
    if lang == "fr":
        figures = " ".join(base64.b64decode(src.split(",")[1]).decode() for *_, src in images)
        assert re.search(r">\d,\d+<", figures)
        assert not re.search(r">[−-]?\d+\.\d+<", figures)
        assert not re.search(
            r"\b(the|with|rows)\b", page.inner_text("header") + page.inner_text(".answer")
        )


def test_a_notebook_shows_the_page_and_its_links_stay_inside(browser, without_figures):
    data = sw.datasets.load("prostate").rename(columns={"lpsa": HOSTILE})
    done = sw.report(f"`{HOSTILE}` ~ lcavol+age", data, models=["ols"], cv=3)
    page = browser.new_page()
    page.set_content(done._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("nav a").last.click()
    assert HOSTILE in frame.locator("h1").inner_text()
    assert frame.locator("header code").inner_text() == done.page.formula
    assert page.locator("img").count() == 0


def test_the_python_lines_reproduce_the_result():
    data = sw.datasets.load("prostate")
    done = sw.report("lpsa ~ .", data, models=["ols"], cv=4, loading="sw.datasets.load('prostate')")
    names = {}
    exec(done.page.sections[-1].blocks[0].text, names)
    assert names["result"].table.equals(done.comparison.table)


def test_french_covers_every_message_and_keeps_its_fields():
    def fields(message):
        return sorted(field for _, field, _, _ in Formatter().parse(message) if field)

    messages = extract_from_dir(
        SOURCE, keywords=dict.fromkeys(["_", "deferred", "ShrinkwoodError"])
    )
    french = {}
    for part in (SOURCE / "locale" / "fr").iterdir():
        with part.open("rb") as file:
            french |= {e.id: e.string for e in read_po(file, charset="utf-8") if e.id}
    assert set(french) == {message for _, _, message, _, _ in messages}
    assert [key for key, text in french.items() if not text or fields(key) != fields(text)] == []


def test_numbers_follow_the_language():
    assert (number(12345.678), number(0.012345), percent(0.256, 1)) == ("12,346", "0.0123", "25.6%")
    with speaking("fr"):
        assert (number(12345.678), percent(0.256, 1)) == ("12\u202f346", "25,6\u202f%")
        assert _("{share:.1%} {count:,}", share=0.256, count=1200) == "25,6\u202f% 1\u202f200"


def test_the_verdict_praises_no_model_that_loses_to_an_unlisted_baseline():
    table = sw.datasets.load("prostate").assign(noise=[0.0, 1.0, 2.0] * 32 + [1.0])
    done = sw.report("lpsa ~ noise", table, models=["ols"], cv=3)
    assert done.page.headline == "No model beats the baseline"
    assert "no better than a rule" in done.page.verdict[0]


def test_a_training_error_of_zero_does_not_squeeze_the_comparison():
    data = sw.datasets.reports(n=400, language="en")
    models = ["logit", "lasso", "ridge"]
    result = sw.compare("label ~ text(report)", data, models=models, cv=3)
    assert result.table.loc["logit", "train_log_loss"] < 1e-6
    low, high = sw.plot.comparison(result).axes[0].get_xlim()
    held_out = result.table["log_loss"]
    assert held_out.min() / 100 < low < held_out.min() < held_out.max() < high


def test_a_model_under_a_name_of_ones_own_keeps_its_figures():
    data = sw.datasets.load("prostate")
    done = sw.report("lpsa ~ lcavol + age", data, models={"mine": sw.Lasso(cv=2)}, cv=2)
    (section,) = (section for section in done.page.sections if section.anchor == "models")
    assert section.blocks[0].text == "mine"
    assert "as the penalty changes" in section.blocks[1].caption
