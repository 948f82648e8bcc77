"""The examples and the code in the manual run, and every public name shows how it is used."""

import re
import runpy

import pytest

import shrinkwood as sw
from tests.support import ROOT

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_example_draws_its_figure(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert (tmp_path / f"{script.stem}.png").stat().st_size > 10_000


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_page_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), names)
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"`[^`]*`", "", text))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_public_name_has_an_example():
    modules = [sw, sw.plot, sw.datasets]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    assert [item for item in public if callable(item) and ">>>" not in (item.__doc__ or "")] == []
