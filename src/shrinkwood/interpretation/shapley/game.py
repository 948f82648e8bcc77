"""Rows to explain, their background, and the mixes of the two that a model is asked about."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.columns import Columns
from shrinkwood.design.design import Design
from shrinkwood.design.raw_rows import RawRows
from shrinkwood.design.sample import Sample, bare_sample

if TYPE_CHECKING:
    from shrinkwood.design.text.vocabulary import Documents

Output = Callable[[Any], np.ndarray]
"""From rows to their outputs, rows by outputs."""

_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Game:
    """`rows` and `background` are both Samples or both RawRows. `weights` add up to 1."""

    variables: list[str]
    rows: Any
    background: Any
    weights: np.ndarray

    @property
    def batch(self) -> int:
        """How many mixes to ask about at once."""
        return max(64, _CELLS_AT_ONCE // max(16, len(self.variables)))

    def under(self, design: Design) -> "Game":
        rows, background = self.rows.with_design(design), self.background.with_design(design)
        return replace(self, rows=rows, background=background)

    def against(self, positions: np.ndarray) -> "Game":
        """With only these rows of the background."""
        weights = self.weights[positions]
        return replace(
            self, background=self.background.take(positions), weights=weights / weights.sum()
        )

    def positions(self, names: Iterable[str]) -> list[int]:
        return [self.variables.index(name) for name in names]

    def mixed(self, row: np.ndarray, other: np.ndarray, from_row: np.ndarray) -> Any:
        """Row `row[i]` in the variables that `from_row[i]` marks, else background `other[i]`."""
        if isinstance(self.rows, Sample):
            columns = self._mixed_columns(row, other, from_row)
            return bare_sample(self.rows.design, columns)
        rows, background = self.rows.data, self.background.data
        if not isinstance(rows, pd.DataFrame):
            return replace(self.rows, data=_where(from_row, rows[row], background[other]))
        both = pd.concat([rows, background], ignore_index=True)
        picks = np.where(from_row, row[:, None], len(rows) + other[:, None])
        mix = [both.iloc[at, j].reset_index(drop=True) for j, at in enumerate(picks.T)]
        return RawRows(pd.concat(mix, axis=1), self.rows.position)

    def mean_mix(self, output: Output, sets: np.ndarray) -> np.ndarray:
        """Rows by `sets` by outputs: the background's mean, with a set's variables from the row."""
        shape = (self.rows.n, len(sets), len(self.weights))
        n_cells, step = shape[0] * shape[1], max(1, self.batch // shape[2])
        means = []
        for start in range(0, n_cells, step):
            mixes = np.arange(start * shape[2], min(start + step, n_cells) * shape[2])
            row, which, other = np.unravel_index(mixes, shape)
            outputs = output(self.mixed(row, other, sets[which]))
            means.append(self.weights @ outputs.reshape(-1, shape[2], outputs.shape[1]))
        return np.concatenate(means).reshape(*shape[:2], -1)

    def _mixed_columns(self, row: np.ndarray, other: np.ndarray, from_row: np.ndarray) -> Columns:
        schema, rows, background = (
            self.rows.design.schema,
            self.rows.columns,
            self.background.columns,
        )
        place = {name: j for j, name in enumerate(self.variables)}

        def takes_row(sources: list[str]) -> Any:
            """What was coded from several columns cannot be mixed, and follows any of them."""
            return from_row[:, [place[name] for name in sources]].any(axis=1)

        sources = list(map(schema.sources_of, schema.numbers))
        takes = from_row[:, [place[names[0]] for names in sources]]
        for j, names in enumerate(sources):
            if len(names) > 1:
                takes[:, j] = takes_row(names)
        numbers = _where(takes, rows.numbers[row], background.numbers[other])
        picks = {
            name: np.where(takes_row(expression.columns()), row, rows.n + other)
            for name, expression in (schema.factors | schema.texts).items()
        }
        absorbed = tuple(
            np.where(
                takes_row(factor.columns()), rows.absorbed[k][row], background.absorbed[k][other]
            )
            for k, factor in enumerate(schema.absorbed)
        )
        codes = {k: np.append(rows.codes[k], background.codes[k])[picks[k]] for k in schema.factors}
        unknown = {
            name: np.concatenate(
                [side.unknown.get(name, np.zeros(side.n, bool)) for side in (rows, background)]
            )[picks[name]]
            for name in sorted(rows.unknown.keys() | background.unknown.keys(), key=[*codes].index)
        }
        documents = {
            name: _stacked(rows.documents[name], background.documents[name]).take(picks[name])
            for name in schema.texts
        }
        return Columns(numbers, codes, documents, unknown, absorbed)


def _where(is_first: np.ndarray, first: Any, second: Any) -> Any:
    if not (sparse.issparse(first) or sparse.issparse(second)):
        return np.where(is_first, first, second)
    mix = sparse.csr_array(
        sparse.csr_array(first) * is_first + sparse.csr_array(second) * ~is_first
    )
    mix.eliminate_zeros()
    return mix


def _stacked(first: "Documents", second: "Documents") -> "Documents":
    lemmas = np.array(sorted({*first.lemmas, *second.lemmas}), object)
    counts = [
        sparse.csr_array(
            (
                documents.counts.data,
                np.searchsorted(lemmas, np.array(documents.lemmas, object))[
                    documents.counts.indices
                ],
                documents.counts.indptr,
            ),
            (documents.counts.shape[0], len(lemmas)),
        )
        for documents in (first, second)
    ]
    return replace(first, counts=sparse.vstack(counts, format="csr"), lemmas=lemmas.tolist())
