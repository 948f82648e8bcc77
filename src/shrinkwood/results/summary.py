"""The printable objects: what `summary()` returns, and a table for a paper."""

from collections.abc import Iterable
from html import escape

import pandas as pd

from shrinkwood.results.display import as_html, as_text
from shrinkwood.results.table import ResultTable

# These classes keep a notebook from reading dollar signs in names as mathematics.
_OPENING = '<div class="tex2jax_ignore mathjax_ignore">'


class PaperTable(ResultTable):
    """A table that shows itself in a terminal or a notebook, and that `write_table` takes."""

    def __repr__(self) -> str:
        return "\n".join(line.rstrip() for line in as_text(self).splitlines())

    def _repr_html_(self) -> str:
        return f"{_OPENING}{as_html(self)}</div>"


class Summary:
    """A title, then paragraphs and tables, for a terminal or a notebook. Empty ones are skipped."""

    def __init__(self, title: str, blocks: Iterable[str | pd.DataFrame | ResultTable]) -> None:
        self.title = title
        self.blocks = [
            _table_of(block) if isinstance(block, pd.DataFrame) else block
            for block in blocks
            if isinstance(block, ResultTable) or len(block)
        ]

    def __repr__(self) -> str:
        parts = [block if isinstance(block, str) else as_text(block) for block in self.blocks]
        return "\n\n".join([self.title, *parts])

    def _repr_html_(self) -> str:
        parts = [
            f'<p style="white-space: pre-line">{escape(block)}</p>'
            if isinstance(block, str)
            else as_html(block)
            for block in self.blocks
        ]
        return f"{_OPENING}<h4>{escape(self.title)}</h4>{''.join(parts)}</div>"


class PrintsSummary:
    """A result that shows its `summary` in a terminal or a notebook."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _table_of(frame: pd.DataFrame) -> ResultTable:
    return ResultTable.from_frame(frame.rename_axis(index=[None] * frame.index.nlevels))
