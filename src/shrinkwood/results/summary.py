"""The printable object that `summary()` returns."""

from collections.abc import Iterable
from html import escape

import pandas as pd

from shrinkwood.results.display import as_html, as_text
from shrinkwood.results.table import ResultTable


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
        # These classes keep a notebook from reading dollar signs in names as mathematics.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<h4>{escape(self.title)}</h4>{''.join(parts)}</div>"


def _table_of(frame: pd.DataFrame) -> ResultTable:
    return ResultTable.from_frame(frame.rename_axis(index=[None] * frame.index.nlevels))
