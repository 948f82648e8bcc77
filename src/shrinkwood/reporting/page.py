"""The parts of a page, and their rendering as one offline HTML file."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, current
from shrinkwood.plot.canvas import detached, localise_ticks
from shrinkwood.plot.svg import data_uri, page_style
from shrinkwood.results.display import as_html
from shrinkwood.results.table import ResultTable
from shrinkwood.runtime.parallel.process_pool import process_pool

MOST_ROWS = 100


@dataclass
class Picture:
    """`caption` says how to read it, and serves as its alternative text."""

    caption: str
    width: int
    source: str = ""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class CodeBlock:
    text: str


@dataclass(frozen=True)
class Item:
    title: str
    text: str


Block = str | ResultTable | Picture | Heading | CodeBlock | Item


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: list[Block]
    is_folded: bool = False


class Caution(NamedTuple):
    """A finding under its title. `terms` are the columns that it is about."""

    kind: str
    title: str
    message: str
    terms: Sequence[str] = ()


@dataclass(frozen=True)
class Page:
    """`predictors` are sentences on the `leading` ones."""

    formula: str
    headline: str
    verdict: list[str]
    findings: list[Caution]
    leading: list[str] = field(default_factory=list)
    predictors: list[str] = field(default_factory=list)
    predictors_note: str = ""
    sections: list[Section] = field(default_factory=list)

    @property
    def lead(self) -> list[str]:
        """The answer as plain lines, without the findings."""
        return [self.headline, *self.verdict, *self.predictors]

    def render(self) -> str:
        with process_pool() as pool:
            pool.finish()
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        return environment.get_template("page.html").render(
            page=self,
            language=current(),
            as_html=lambda table: _with_breaks(as_html(table.capped(MOST_ROWS))),
            kind=_kind,
            words={
                "report": _("Report"),
                "how_well": _("How well"),
                "from_what": _("From what"),
                "cautions": _("What not to trust"),
                "no_caution": _("No check raised a concern."),
                "scope": _("The results hold only for rows like those analysed here."),
                "contents": _("Contents"),
            },
        )


def _with_breaks(html: str) -> str:
    """A long name may wrap after an underscore, and nowhere inside a word."""
    return re.sub(r"\w{20,}", lambda name: name.group().replace("_", "_<wbr>"), html)


def pictured(
    caption: str, draw: Callable[..., Figure], *arguments: Any, **options: Any
) -> Iterator[Picture]:
    """The figure that `draw` makes, or nothing if this model has none to give.

    Its `source` is there by the time that the page is rendered.
    """
    with detached(), page_style():
        try:
            figure = draw(*arguments, **options)
        except ShrinkwoodError:
            return
        for ax in figure.axes:  # colour bars too
            localise_ticks(ax)
    picture = Picture(caption, round(96 * figure.get_figwidth()))
    with process_pool() as pool:
        pool.add(partial(data_uri, figure), partial(setattr, picture, "source"))
        if pool.is_serial:
            pool.finish()
    yield picture


def _kind(block: Block) -> str:
    """As the template tells blocks apart. Any table counts as a plain one."""
    return "ResultTable" if isinstance(block, ResultTable) else type(block).__name__
