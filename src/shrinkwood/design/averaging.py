"""An unknown level gets the mean answer, or the mean effect, of the known ones by frequency."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.formula.transforms import width
from shrinkwood.design.sample import Sample

_MOST_STAND_INS = 32
_ROWS_AT_ONCE = 2048


def over_unknown_levels(sample: Sample, answer: Callable[[Sample], np.ndarray]) -> np.ndarray:
    """`answer(sample)`, which has an entry or a row per row, averaged where a level is unknown."""
    if not _unknown_factors(sample):
        return answer(sample)
    positions, answers = [], []
    for block, copies, shares in known_copies(sample):
        by_stand_in = answer(copies)
        by_stand_in = by_stand_in.reshape(len(shares), len(block), *by_stand_in.shape[1:])
        positions.append(block)
        answers.append(np.einsum("i,i...->...", shares, by_stand_in))
    return np.concatenate(answers)[np.argsort(np.concatenate(positions))]


def with_mean_level(sample: Sample, coefficients: np.ndarray) -> tuple[Sample, np.ndarray]:
    """These rows with one more level for the unknown ones, whose coefficients are the mean effect.

    The last axis of `coefficients` follows the design's columns.
    """
    sample, design = with_unknown_coded(sample), sample.design
    levels, layout, codes = design.schema.levels, design.layout, sample.columns.codes
    names = [v for v in levels if levels[v] and (codes[v] == len(levels[v])).any()]
    if not names:
        return sample, coefficients
    blocks = np.split(coefficients, layout.starts[1:-1], axis=-1)
    for t, (term, reduced) in enumerate(zip(design.formula.terms, layout.reduced, strict=True)):
        if set(names).isdisjoint(term):
            continue
        # In a term's columns the first variable varies fastest.
        sizes = [
            len(levels[v]) - (v in reduced) if v in levels else _width(design, v) for v in term
        ]
        cells = blocks[t].reshape(*coefficients.shape[:-1], *sizes[::-1])
        for axis, variable in enumerate(term, 1):
            if variable in names:
                shares = _shares(design, variable)[int(variable in reduced) :]
                mean = np.expand_dims(np.moveaxis(cells, -axis, -1) @ shares, -axis)
                cells = np.concatenate([cells, mean], -axis)
        blocks[t] = cells.reshape(*coefficients.shape[:-1], -1)
    schema = replace(design.schema, levels=levels | {name: [*levels[name], ""] for name in names})
    extended = replace(design, schema=schema).laid_out()
    return sample.with_design(extended), np.concatenate(blocks, axis=-1)


def with_unknown_coded(sample: Sample) -> Sample:
    """A level that the fit never saw gets the code after the last, and so is not a gap.

    A stratum has no effect to average, and stays unknown.
    """
    columns, design = sample.columns, sample.design
    if not columns.unknown:
        return sample
    strata = {name: mask for name, mask in columns.unknown.items() if name in design.formula.strata}
    coded = {
        name: np.where(mask, len(design.schema.levels[name]), columns.codes[name])
        for name, mask in columns.unknown.items()
        if name not in strata
    }
    return replace(sample, columns=replace(columns, codes=columns.codes | coded, unknown=strata))


def _width(design: Design, variable: str) -> int:
    expression = design.formula.expressions.get(variable)
    return width(expression) if expression else 1


def _shares(design: Design, variable: str) -> np.ndarray:
    counts = design.level_counts.get(variable, np.ones(len(design.schema.levels[variable])))
    return counts / counts.sum()


def _unknown_factors(sample: Sample) -> list[str]:
    return [name for name in sample.columns.unknown if sample.design.schema.levels[name]]


def known_copies(sample: Sample) -> Iterator[tuple[np.ndarray, Sample, np.ndarray]]:
    """Positions of rows, all of them once for each stand-in in turn, and the stand-ins' shares.

    It yields nothing if no level is unknown.
    """
    if not (names := _unknown_factors(sample)):
        return
    masks = np.column_stack([sample.columns.unknown[name] for name in names])
    patterns, pattern_of = np.unique(masks, axis=0, return_inverse=True)
    sample = replace(sample, columns=replace(sample.columns, unknown={}))
    for index, pattern in enumerate(patterns):
        unknown = [name for name, is_unknown in zip(names, pattern, strict=True) if is_unknown]
        codes, shares = stand_ins(sample.design, unknown)
        rows = np.flatnonzero(pattern_of == index)
        for block in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE if unknown else 1):
            copies = sample.take(np.tile(block, len(shares)))
            swapped = {name: codes[:, k].repeat(len(block)) for k, name in enumerate(unknown)}
            columns = replace(copies.columns, codes=copies.columns.codes | swapped)
            yield block, replace(copies, columns=columns), shares


def stand_ins(design: Design, variables: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Combinations of known levels, and their shares: all of them, or an even sample of many."""
    shares = [_shares(design, variable) for variable in variables]
    if prod(map(len, shares)) <= _MOST_STAND_INS:
        codes = np.array(list(product(*(range(len(share)) for share in shares))), np.int32)
        return codes, np.array([prod(cell) for cell in product(*shares)], np.float64)
    steps, rng = (np.arange(_MOST_STAND_INS) + 0.5) / _MOST_STAND_INS, np.random.default_rng(0)
    drawn = [rng.permutation(np.searchsorted(np.cumsum(share), steps)) for share in shares]
    return np.column_stack(drawn).astype(np.int32), np.full(len(steps), 1 / len(steps))
