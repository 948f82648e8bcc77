"""Tables like a given one but without groups, against which its clusters are judged."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
from scipy import optimize, special

from shrinkwood.design.columns import Columns
from shrinkwood.design.sample import Sample
from shrinkwood.numerics.seeds import stream

_MOST_SCALE_POINTS = 12
_MODES_TRIED = 21


def normal_cloud(n: int, singular_values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Centred, uncorrelated normal columns, whose lengths are exactly `singular_values`."""
    noise = rng.normal(size=(n, len(singular_values)))
    return np.linalg.qr(noise - noise.mean(axis=0))[0] * singular_values


def tables_without_groups(sample: Sample, seed: int) -> Iterator[Sample]:
    """Endless tables with the same columns, after Helgeson, Vock and Bair (2021).

    Each factor is shuffled by itself. Numbers keep their skew and, through a normal copula, their
    correlations, but lose all modes but one.
    """
    numbers, n = sample.columns.numbers, sample.n
    margins = np.sort(numbers, axis=0)
    for column in margins.T:
        column[:] = with_one_mode(column)
    scores = special.ndtri(pd.DataFrame(numbers).rank().to_numpy() / (n + 1))
    _rows, singular_values, axes = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)
    for index in count():
        rng = stream(seed, 1, index)
        ranks = (normal_cloud(n, singular_values, rng) @ axes).argsort(axis=0).argsort(axis=0)
        codes = {name: rng.permutation(observed) for name, observed in sample.columns.codes.items()}
        yield replace(sample, columns=Columns(np.take_along_axis(margins, ranks, axis=0), codes))


def with_one_mode(ordered: np.ndarray) -> np.ndarray:
    """The nearest sorted values whose spacings shrink and then grow (Grenander's estimate).

    The points of a short scale stay as they are: the gaps between them are not groups.
    """
    spacings = np.diff(ordered)
    if np.count_nonzero(spacings) < min(_MOST_SCALE_POINTS, len(ordered) / 3):
        return ordered

    def around(mode: int) -> np.ndarray:
        before = optimize.isotonic_regression(spacings[:mode], increasing=False).x
        after = optimize.isotonic_regression(spacings[mode:]).x
        return ordered[0] + np.cumsum(np.concatenate([[0], before, after]))

    fits = map(around, np.linspace(0, len(spacings), _MODES_TRIED).astype(int))
    best = min(fits, key=lambda fit: float(np.abs(fit - ordered).sum()))
    return np.minimum(best, ordered[-1])
