"""Horn's parallel analysis, with shuffled variables as in Buja and Eyuboglu (1992)."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.sample import Sample
from shrinkwood.design.scaling import LEVEL, column_kinds
from shrinkwood.numerics.seeds import stream


def against_chance(
    shares_of: Callable[[Sample], np.ndarray], sample: Sample, repeats: int, seed: int
) -> pd.DataFrame:
    """Each component's `share`, the one that `chance` exceeds one time in 20, and if to `keep`."""
    design = sample.design
    follows_level = (column_kinds(design) == LEVEL) & (np.diff(design.term_of, prepend=-1) == 0)
    bounds = [*np.flatnonzero(~follows_level), len(design.names)]

    def shuffled(index: int) -> Sample:
        other = replace(sample)
        other.cached("matrix", lambda: _shuffle(sample.matrix(), bounds, stream(seed, 1, index)))
        return other

    shares = shares_of(sample)
    draws = np.sort([shares_of(shuffled(index)) for index in range(repeats)], axis=0)
    chance = draws[repeats - (repeats + 1) // 20]
    keep = np.logical_and.accumulate(shares > chance * (1 + 1e-9))
    return pd.DataFrame({"share": shares, "chance": chance, "keep": keep})


def _shuffle(matrix: Any, bounds: list[int], rng: np.random.Generator) -> Any:
    """The columns between two bounds move together, as the levels of a factor must."""
    n = matrix.shape[0]
    if isinstance(matrix, np.ndarray):
        moved = np.empty(matrix.shape, order="F")
        for start, stop in pairwise(bounds):
            moved[:, start:stop] = matrix[rng.permutation(n), start:stop]
        return moved
    columns = sparse.csc_array(matrix, copy=True)
    ends = columns.indptr[bounds]
    for start, stop in pairwise(ends):  # no row has two entries there
        columns.indices[start:stop] = rng.choice(n, stop - start, replace=False)
    return columns.tocsr()
