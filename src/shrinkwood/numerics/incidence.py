"""The cumulative incidence of the first of K causes whose hazards are proportional.

A row has the cumulative hazards rₖHₖ, and the survival S = exp(-r·H). As in R, the first cause
takes the share r₁ΔH₁ / r·ΔH of each fall of S. That is F = r₁ ∫ exp(-r·H) dH₁, along the path of
straight steps that H follows.

A large fit has about as many steps as rows, so runs of small steps give way to their chord. About
its middle c, a run adds r₁ exp(-r·c) Σ (-r)ᵃ/a! ∫ (H - c)ᵃ dH₁, over the multi-indices a. The
difference between the run's moments and the chord's restores F to about 1e-9.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, pairwise
from math import factorial, prod

import numpy as np

from shrinkwood.numerics.risk_sets import BaselineHazard
from shrinkwood.runtime.parallel.threads import row_blocks

_FEW_STEPS = 128
_GROWTH = 0.1  # of Σ log Hₖ, over a run
_DEGREE = 4
_CELLS = 50_000  # rows by runs, which stay in the cache
_LARGEST_LOG = 150.0  # of r, so that its powers are finite


def cumulative_incidence(
    baselines: Sequence[BaselineHazard],
    stratum: int,
    cuts: Sequence[float],
    eta: np.ndarray,
    times: np.ndarray,
) -> np.ndarray:
    """Rows by `times`. `eta` (periods, rows, K) holds in each of the periods that `cuts` part."""
    steps = np.concatenate([baseline.times[baseline.steps_of(stratum)] for baseline in baselines])
    incidence, survival = np.zeros((eta.shape[1], len(times))), np.ones((eta.shape[1], 1))
    for (start, end), in_period in zip(pairwise([-np.inf, *cuts, np.inf]), eta, strict=True):
        ends = np.clip(times, start, end)
        grid = np.union1d(steps[(steps > start) & (steps < ends.max())], [start, *ends])
        logs = np.array([baseline.log_at(grid, stratum) for baseline in baselines])
        scales = np.maximum(logs[:, -1], -1e300)  # a cause may have had no event yet
        path = np.exp(logs - scales[:, None])
        path -= path[:, :1]
        risks = np.exp(np.minimum(in_period + scales, _LARGEST_LOG))
        incidence += survival * _along(path, risks, np.searchsorted(grid, ends))
        survival *= np.exp(-risks @ path[:, -1:])
    return incidence


def _along(path: np.ndarray, risks: np.ndarray, places: np.ndarray) -> np.ndarray:
    """F at these `places` of the `path` (K, points), which starts at 0, for `risks` (rows, K)."""
    kept = _ends_of_runs(path, places)
    corners, chords = path[:, kept], np.diff(path[:, kept])
    moments = _moments_beyond_chords(path, kept) if len(kept) < path.shape[1] else None
    incidence, places = np.empty((len(risks), len(places))), np.searchsorted(kept, places)
    for block in row_blocks(len(risks), 1 + _CELLS // len(kept)):
        r = risks[block]
        survival, rises = np.exp(-r @ corners), np.maximum(r @ chords, 1e-300)
        added = np.zeros(survival.shape)
        added[:, 1:] = survival[:, :-1] * (np.expm1(-rises) / rises) * -chords[0]
        if moments is not None:
            powers = np.column_stack([*_monomials(-r.T)])
            added[:, 1:] += np.sqrt(survival[:, :-1] * survival[:, 1:]) * (powers @ moments)
        incidence[block] = r[:, :1] * added.cumsum(axis=1)[:, places]
    return incidence


def _ends_of_runs(path: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Runs are short beside the hazard before them, so the error is small whatever r is."""
    if path.shape[1] <= _FEW_STEPS:
        return np.arange(path.shape[1])
    levels = np.log(np.maximum(path, 1e-300)).sum(axis=0) / _GROWTH
    crossings, jumps = np.diff(np.floor(levels)) > 0, np.diff(levels) > 1
    return np.unique(np.r_[0, places, np.flatnonzero(crossings), 1 + np.flatnonzero(jumps)])


def _moments_beyond_chords(path: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Multi-indices by runs. Gauss's rule of three points is exact on each straight piece."""
    corners, nodes = path[:, kept], 0.5 + np.sqrt(0.15) * np.array([-1, 0, 1])[:, None]
    middles, weights = (corners[:, :-1] + corners[:, 1:]) / 2, np.array([5, 8, 5]) / 18

    def integrals(points: np.ndarray, centres: np.ndarray) -> Iterator[np.ndarray]:
        rises = np.diff(points)
        at_nodes = (points[:, :-1] - centres)[:, None] + nodes * rises[:, None]
        return (weights @ power * rises[0] for power in _monomials(at_nodes))

    of_steps = integrals(path, middles.repeat(np.diff(kept), axis=1))
    of_runs = np.array([np.add.reduceat(values, kept[:-1]) for values in of_steps])
    factorials = [prod(factorial(a.count(k)) for k in set(a)) for a in _multi_indices(len(path))]
    return (of_runs - [*integrals(corners, middles)]) / np.c_[factorials]


def _multi_indices(n_causes: int) -> Iterator[tuple[int, ...]]:
    """Each as the causes that it multiplies, from degree 1."""
    for degree in range(1, _DEGREE + 1):
        yield from combinations_with_replacement(range(n_causes), degree)


def _monomials(values: np.ndarray) -> Iterator[np.ndarray]:
    return (
        prod((values[k] for k in a[1:]), start=values[a[0]]) for a in _multi_indices(len(values))
    )
