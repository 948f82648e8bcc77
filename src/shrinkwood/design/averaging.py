"""The answer for an unknown level: the mean of those for the known levels, by their frequency."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample

_MOST_STAND_INS = 32
_ROWS_AT_ONCE = 2048


def over_unknown_levels(sample: Sample, answer: Callable[[Sample], np.ndarray]) -> np.ndarray:
    """`answer(sample)`, which has an entry or a row per row, averaged where a level is unknown."""
    if not _unknown_factors(sample):
        return answer(sample)
    places, answers = [], []
    for block, copies, shares in known_copies(sample):
        each = answer(copies)
        each = each.reshape(len(shares), len(block), *each.shape[1:])
        places.append(block)
        answers.append(np.einsum("i,i...->...", shares, each))
    return np.concatenate(answers)[np.argsort(np.concatenate(places))]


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
    counts = [design.level_counts.get(v, np.ones(len(design.schema.levels[v]))) for v in variables]
    shares = [count / count.sum() for count in counts]
    if prod(map(len, shares)) <= _MOST_STAND_INS:
        codes = np.array(list(product(*(range(len(share)) for share in shares))), np.int32)
        return codes, np.array([prod(cell) for cell in product(*shares)], np.float64)
    steps, rng = (np.arange(_MOST_STAND_INS) + 0.5) / _MOST_STAND_INS, np.random.default_rng(0)
    drawn = [rng.permutation(np.searchsorted(np.cumsum(share), steps)) for share in shares]
    return np.column_stack(drawn).astype(np.int32), np.full(len(steps), 1 / len(steps))
