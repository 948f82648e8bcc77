"""The manual's code runs and prints what it shows, its links resolve, and its reference is whole.

When a change makes a page stale, `python -m scripts.manual` brings it up to date.
"""

import re
import runpy
from decimal import Decimal
from functools import cache
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pytest
import typer
from markdown_it import MarkdownIt
from matplotlib.image import imread

import shrinkwood as sw
from scripts import manual, reference
from shrinkwood.cli import app
from shrinkwood.estimator.registry import predictors
from shrinkwood.estimator.supervised import SupervisedProtocol
from tests.support import ROOT

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
DOCUMENTS = [*manual.PAGES, ROOT / "CHANGELOG.md"]
MODULES = {"": sw, "plot.": sw.plot, "datasets.": sw.datasets}
TOKEN = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[+-]?\d+)?)|([^\W\d]+|[*<>≤≥%])")


def by_name(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(ROOT)))


def differences(printed, shown):
    """The words must be the same, and the numbers too, but for what a processor can change.

    That is one unit in the last decimal shown, or a thousandth of the value.
    """
    ours, theirs = (TOKEN.findall(output) for output in (printed, shown))
    pairs = zip_longest(ours, theirs, fillvalue=("", ""))
    return [("".join(a), "".join(b)) for a, b in pairs if a != b and not is_close(a[0], b[0])]


def is_close(*numbers):
    if not all(numbers):
        return False
    first, second = (Decimal(text.replace(",", "")) for text in numbers)
    last_place = max(first.as_tuple().exponent, second.as_tuple().exponent)
    unit = Decimal(10) ** last_place if all("." in text for text in numbers) else 0
    return abs(first - second) <= max(unit, abs(second) / 1000, Decimal("1e-12"))


def tokens(path):
    return MarkdownIt("js-default").parse(path.read_text("utf-8"))


@cache
def anchors(path):
    """As GitHub makes them from the headings."""
    found = tokens(path)
    titles = [found[i + 1].content for i, t in enumerate(found) if t.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(path):
    inline = [child for token in tokens(path) for child in token.children or ()]
    targets = [child.attrs.get("href") or child.attrs.get("src") for child in inline]
    return [target for target in targets if target and not target.startswith("http")]


def leads_somewhere(link, source):
    name, _, anchor = link.partition("#")
    target = source.parent / name if name else source
    return target.exists() and (not anchor or anchor in anchors(target))


@by_name(EXAMPLES)
def test_example_draws_its_figure(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path), run_name="__main__")
    pixels = imread(tmp_path / f"{path.stem}.png")[..., :3]
    top, left = (size // 4 for size in pixels.shape[:2])
    assert np.mean(pixels[top:-top, left:-left] < 0.8) > 0.002  # something inside the axes


@by_name(manual.PAGES)
def test_page_runs_and_prints_what_it_shows(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block, printed, _ in manual.run(path):
        if block["shown"] is not None:
            assert printed.strip()
            assert differences(printed, block["shown"]) == []


@pytest.mark.parametrize(
    ("printed", "is_same"),
    [
        ("age  0.4319  1.21e-05 on 1,263 rows", True),
        ("age 0.4338 1.20e-05 on 1,263 rows", False),
        ("age -0.4318 1.20e-05 on 1,263 rows", False),
        ("age 0.4318 1.20e-06 on 1,263 rows", False),
        ("age 0.4318 1.20e-05 on 1,363 rows", False),
        ("1.20e-05 0.4318 age on 1,263 rows", False),
        ("age 0.4318 1.20e-05 on 1,263", False),
    ],
)
def test_a_wrong_number_in_the_manual_is_noticed(printed, is_same):
    assert (differences(printed, "age 0.4318 1.20e-05 on 1,263 rows") == []) == is_same


@by_name(DOCUMENTS)
def test_links_and_anchors_resolve(path):
    assert [link for link in links(path) if not leads_somewhere(link, path)] == []


def test_pages_named_in_the_source_exist():
    sources = [p for p in (ROOT / "src").rglob("*") if p.suffix in (".py", ".po", ".html")]
    pattern = r"\b(?:docs|examples)/[\w/-]+\.\w+(?:#[\w-]+)?"
    named = {link for path in sources for link in re.findall(pattern, path.read_text("utf-8"))}
    assert named
    assert [link for link in named if not leads_somewhere(link, ROOT / "README.md")] == []


def test_the_index_lists_every_page_and_every_figure_is_shown():
    pages = {path.name for path in manual.DOCS.glob("*.md")}
    assert pages - set(links(manual.DOCS / "README.md")) == {"README.md"}
    shown = {Path(link).name for page in DOCUMENTS for link in links(page) if link.endswith(".png")}
    assert shown == {path.name for path in manual.DOCS.rglob("*.png")}


def test_the_manual_names_every_model_of_compare():
    text = (manual.DOCS / "comparison.md").read_text("utf-8")
    assert ", ".join(f"`{name}`" for name in predictors()) in " ".join(text.split())


def test_the_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.render()


def test_the_reference_describes_every_public_name():
    text = reference.render()
    names = [prefix + name for prefix, module in MODULES.items() for name in module.__all__]
    assert [n for n in names if not re.search(rf"^(### {n}$|- `{n}\b)", text, re.MULTILINE)] == []
    commands = typer.main.get_command(app).commands.values()
    flags = [f for c in commands for p in c.params if p.param_type_name == "option" for f in p.opts]
    assert [flag for flag in flags if not re.search(rf"[` ]{flag}[`, ]", text)] == []
    assert re.findall(r"^- `.*`:? ?$", text, re.MULTILINE) == []  # a name with no description


def test_the_guides_name_no_method_of_the_protocol():
    guides = [page for page in manual.PAGES if page.stem not in ("reference", "architecture")]
    named = {n for page in guides for n in re.findall(r"[.`](\w+)\(", page.read_text("utf-8"))}
    assert named & {name for name in dir(SupervisedProtocol) if not name.startswith("_")} == set()


def test_every_public_name_has_an_example():
    public = [getattr(module, name) for module in MODULES.values() for name in module.__all__]
    assert [item for item in public if callable(item) and ">>>" not in (item.__doc__ or "")] == []
