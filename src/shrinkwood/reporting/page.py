"""The parts of a page, and their rendering as one offline HTML file."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, current
from shrinkwood.plot.canvas import detached, localise_ticks
from shrinkwood.results.display import as_html
from shrinkwood.results.table import ResultTable

MOST_ROWS = 100
# The browser sets the text, so it can be searched and any script has a font. The salt makes the
# same analysis give the same bytes.
_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "shrinkwood", "font.size": 10.5}


@dataclass(frozen=True)
class Picture:
    """`caption` says how to read it, and serves as its alternative text."""

    source: str
    caption: str
    width: int


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Item:
    title: str
    text: str


Block = str | ResultTable | Picture | Heading | Code | Item


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: list[Block]
    is_folded: bool = False


@dataclass(frozen=True)
class Page:
    """`findings` are (kind, title, message). `predictors` are sentences on the `leading` ones."""

    formula: str
    headline: str
    verdict: list[str]
    findings: list[tuple[str, str, str]]
    sections: list[Section]
    leading: list[str] = field(default_factory=list)
    predictors: list[str] = field(default_factory=list)
    predictors_note: str = ""

    @property
    def lead(self) -> list[str]:
        """The answer as plain lines, without the findings."""
        return [self.headline, *self.verdict, *self.predictors]

    def render(self) -> str:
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
            kind=lambda block: type(block).__name__,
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
    """The figure that `draw` makes, or nothing if this model has none to give."""
    with detached(), matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        try:
            figure = draw(*arguments, **options)
        except ShrinkwoodError:
            return
        for ax in figure.axes:  # colour bars too
            localise_ticks(ax)
        svg = io.StringIO()
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"])
        )
    # A hundredth of a point is finer than any screen, and halves the file.
    compact = re.sub(
        r"(?<=[ML] )(-?\d+\.\d\d)\d* (-?\d+\.\d\d)\d*(?= \n)", r"\1 \2", svg.getvalue()
    )
    encoded = base64.b64encode(compact.encode()).decode()
    yield Picture(
        f"data:image/svg+xml;base64,{encoded}", caption, round(96 * figure.get_figwidth())
    )
