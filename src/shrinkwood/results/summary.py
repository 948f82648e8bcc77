"""The printable object that `summary()` returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

import pandas as pd

from shrinkwood.language import number


def _cell(value: object) -> str:
    return number(value, 4) if isinstance(value, float) else str(value)


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, then paragraphs and tables, for a terminal or a notebook."""

    title: str
    blocks: Iterable[str | pd.DataFrame]

    def __post_init__(self) -> None:
        cells = [b if isinstance(b, str) else b.map(_cell) for b in self.blocks if len(b)]
        object.__setattr__(self, "blocks", cells)

    def __repr__(self) -> str:
        parts = [
            block if isinstance(block, str) else block.to_string(index_names=False)
            for block in self.blocks
        ]
        return "\n\n".join([self.title, *parts])

    def _repr_html_(self) -> str:
        parts = [
            f'<p style="white-space: pre-line">{escape(block)}</p>'
            if isinstance(block, str)
            else block.to_html(border=0, index_names=False)
            for block in self.blocks
        ]
        # These classes keep a notebook from reading dollar signs in names as mathematics.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<h4>{escape(self.title)}</h4>{''.join(parts)}</div>"
