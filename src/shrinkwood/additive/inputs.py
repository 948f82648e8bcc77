"""What each term of a design reads: numbers, level codes, or several columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.design.averaging import with_unknown_coded
from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import Factor
from shrinkwood.design.sample import Sample


class TermInput(NamedTuple):
    """`unknown` marks the rows of "columns" that hold a level which the fit never saw.

    The `values` of a "pair" are the inputs of its two terms.
    """

    kind: Literal["numbers", "codes", "columns", "pair"]
    values: Any
    is_marked: bool = False
    basis_size: int | None = None
    n_levels: int = 0
    unknown: np.ndarray | None = None


def inputs_of(sample: Sample, found: Sequence[tuple[int, int]] = ()) -> list[TermInput]:
    """One for each of `design.term_names`, then for each pair of their positions in `found`."""
    inputs = _written(sample, range(len(sample.design.term_names)))
    return inputs + [TermInput("pair", (inputs[a], inputs[b])) for a, b in found]


def pair_inputs(sample: Sample, pair: tuple[int, int]) -> list[TermInput]:
    """Those of the terms at two positions, for which no other term is read."""
    return _written(sample, pair)


def written_pairs(design: Design) -> dict[int, tuple[int, int]]:
    """By the position of each s(x, z) or s(x, by=g), those of its two terms."""
    terms, smooths = design.formula.terms, design.formula.smooths
    return {
        index: (terms.index(term[:1]), terms.index(term[1:]))
        for index, term in enumerate(terms)
        if len(term) == 2 and term[0] in smooths and {term[:1], term[1:]} <= {*terms}
    }


def _written(sample: Sample, positions: Sequence[int]) -> list[TermInput]:
    design, columns = sample.design, with_unknown_coded(sample).columns
    if sparse.issparse(columns.numbers):
        dense = sample.dense()
        return [TermInput("numbers", dense[:, index]) for index in positions]
    filled = columns if design.fills is None else design.fills.applied(columns)
    levels, starts, smooths = design.schema.levels, design.layout.starts, design.formula.smooths
    lookup, matrix, inputs = design.lookup(filled), None, list[TermInput]()
    pairs = written_pairs(design)
    for index in positions:
        if index >= len(design.formula.terms):
            raw = design.lookup(columns)(design.indicators[index - len(design.formula.terms)])
            is_missing = raw.codes < 0 if isinstance(raw, Factor) else np.isnan(raw)
            inputs.append(TermInput("numbers", is_missing.astype(np.float64)))
            continue
        term = design.formula.terms[index]
        name, start, stop = term[0], starts[index], starts[index + 1]
        if index in pairs:
            inputs.append(TermInput("pair", tuple(_written(sample, pairs[index]))))
        elif len(term) == 1 and name in levels:
            inputs.append(TermInput("codes", filled.codes[name], n_levels=len(levels[name])))
        elif len(term) == 1 and stop - start == 1 and name not in design.vocabularies:
            expression = design.formula.expressions.get(name)
            values: Any = (
                design.evaluated(expression, design.state, columns) if expression else lookup(name)
            )
            numbers = np.ascontiguousarray(np.ravel(values), np.float64)
            is_marked = name in smooths
            size = dict(expression.settings).get("k") if expression and is_marked else None
            inputs.append(TermInput("numbers", numbers, is_marked, size))
        else:
            if matrix is None:
                seen_codes = {
                    v: np.where(c < len(levels[v]), c, 0) for v, c in columns.codes.items()
                }
                matrix = design.matrix(replace(columns, codes=seen_codes))
            masks = [filled.codes[v] == len(levels[v]) for v in term if v in levels]
            unknown = np.any(masks, axis=0) if masks else None
            inputs.append(TermInput("columns", matrix[:, start:stop], unknown=unknown))
    return inputs
