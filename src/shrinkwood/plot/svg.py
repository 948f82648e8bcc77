"""A figure as an image that a page can hold. It imports little, since other processes draw too."""

import base64
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

# The browser sets the text, so it can be searched and any script has a font. The salt makes the
# same analysis give the same bytes.
_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "shrinkwood", "font.size": 10.5}


@contextmanager
def page_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def data_uri(figure: Figure) -> str:
    svg = io.StringIO()
    with page_style():
        # `savefig` would draw it all twice: once to lay it out, and once to keep.
        FigureCanvasSVG(figure).print_svg(
            svg, metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"])
        )
    # A hundredth of a point is finer than any screen, and halves the file.
    compact = re.sub(
        r"(?<=[ML] )(-?\d+\.\d\d)\d* (-?\d+\.\d\d)\d*(?= \n)", r"\1 \2", svg.getvalue()
    )
    return f"data:image/svg+xml;base64,{base64.b64encode(compact.encode()).decode()}"
