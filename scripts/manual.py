"""Bring the manual up to date: `python -m scripts.manual [PAGE...]`, from the checkout.

It runs each page's code as a reader would. A `text` block that follows a block of code receives
what that code prints, and the images that follow it receive the figures that it draws. With no
page named, it also writes the reference, and photographs the README's report with Chromium.
"""

import ast
import io
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pandas as pd
import typer
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from typer.testing import CliRunner

import shrinkwood as sw
from scripts import reference
from shrinkwood.cli import app

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]

_BLOCK = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```\n(?:\n```text\n(?P<shown>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)


class Step(NamedTuple):
    block: re.Match[str]
    printed: str
    figures: dict[str, Figure]


def run(page: Path) -> Iterator[Step]:
    """Run the page's blocks in order, in the current folder."""
    text = page.read_text("utf-8")
    blocks = list(_BLOCK.finditer(text))
    ends = [block.start() for block in blocks[1:]] + [len(text)]
    names: dict[str, Any] = {"__name__": "__main__"}
    with sw.set_language("en"), pd.option_context("display.max_columns", 20, "display.width", 100):
        for block, end in zip(blocks, ends, strict=False):
            with redirect_stdout(io.StringIO()) as stream:
                if block["language"] == "python":
                    drawn = _run_python(block["code"], names, page.name)
                else:
                    drawn = []
                    _run_commands(block["code"])
            images = re.findall(r"\]\(figures/(.*?)\)", text[block.end() : end])
            lines = [line.rstrip() + "\n" for line in stream.getvalue().strip("\n").splitlines()]
            yield Step(block, "".join(lines), dict(zip(images, drawn, strict=bool(images))))
            pyplot.close("all")


def _run_python(code: str, names: dict[str, Any], source: str) -> list[Figure]:
    """Run a block, and return the figures that stand alone on its lines."""
    values = []
    for statement in ast.parse(code).body:
        if isinstance(statement, ast.Expr):
            expression = compile(ast.Expression(statement.value), source, "eval")
            values.append(eval(expression, names))  # noqa: S307
        else:
            exec(compile(ast.Module([statement], []), source, "exec"), names)  # noqa: S102
    return [value for value in values if isinstance(value, Figure)]


def _run_commands(code: str) -> None:
    """Run our commands. Those for a cluster, whose address is a placeholder, are only parsed."""
    for line in re.split(r"\n| && ", code.replace("\\\n", " ")):
        program, *words = shlex.split(line, comments=True) or [""]
        if Path(program).name != "shrinkwood":
            continue
        if any(word.startswith("--scheduler") for word in words):
            typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:])
            continue
        result = CliRunner().invoke(app, words, env={"LANGUAGE": "en"}, catch_exceptions=False)
        if result.exit_code:
            raise RuntimeError(f"{line}\n{result.output}")
        print(result.stdout)


def refresh(page: Path) -> None:
    text = page.read_text("utf-8")
    outputs = []
    for block, printed, figures in run(page):
        if block["shown"] is not None:
            outputs.append((block.span("shown"), printed))
        for name, figure in figures.items():
            stream = io.BytesIO()
            figure.savefig(stream, format="png", dpi=80)
            _save_small(stream, DOCS / "figures" / name)
    for (start, end), printed in reversed(outputs):
        text = text[:start] + printed + text[end:]
    if outputs:
        page.write_text(text, "utf-8")


def _save_small(image: io.BytesIO, path: Path) -> None:
    """A palette takes a third of the room."""
    framed = ImageOps.expand(Image.open(image).convert("RGB"), border=8, fill="white")
    framed.quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def photograph_report() -> None:
    from playwright.sync_api import sync_playwright

    report = sw.report("log(Salary) ~ .", sw.datasets.load("hitters"), lang="en")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 1200})
        page.set_content(report.html)
        height = page.locator("nav").bounding_box()["y"]
        image = page.screenshot(clip={"x": 0, "y": 0, "width": 1120, "height": height})
    _save_small(io.BytesIO(image), DOCS / "report.png")


def main(names: list[str]) -> None:
    pyplot.switch_backend("agg")
    for page in [Path(name).resolve() for name in names] or PAGES:
        print(page.name)
        with TemporaryDirectory() as scratch, chdir(scratch):
            refresh(page)
    if not names:
        reference.main()
        photograph_report()


if __name__ == "__main__":
    main(sys.argv[1:])
