"""The restricted wild cluster bootstrap of least squares (Cameron, Gelbach and Miller 2008).

A resample multiplies each cluster's residuals under the null by a random weight, and refits. All
that its Wald statistic needs is linear in those weights, so nothing is refitted (Roodman,
MacKinnon, Nielsen and Webb 2019).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.restrictions import Restrictions
from shrinkwood.numerics.grouping import group_sums

_WEBB = np.sqrt([0.5, 1.0, 1.5]).repeat(2) * np.tile([-1, 1], 3)
_MOST_FOR_WEBB = 12  # up to here, signs alone give too few distinct resamples
_MOST_CLUSTERS = 500
_CELLS_AT_ONCE = 2**22
_TIE = 1e-9
_DOUBLINGS, _HALVINGS = 16, 40


class WildRows(NamedTuple):
    """A fit's rows, each multiplied by the root of its weight.

    Attributes:
        coordinates: parameters by rows, and orthonormal.
        demeaned: takes the fixed effects, if there are any, out of each row of such an array.
    """

    coordinates: np.ndarray
    residuals: np.ndarray
    clusters: np.ndarray
    demeaned: Callable[[np.ndarray], np.ndarray] | None


def wild_test(
    rows: WildRows,
    contrasts: np.ndarray,
    null: Restrictions,
    level: float,
    n_resamples: int,
    seed: int,
) -> dict[str, float]:
    """The `p_value` and, for one restriction, the bounds of the values that are not rejected.

    `contrasts` are the multiples of the parameters that the restrictions speak of.
    """
    axes, lengths = np.linalg.qr(contrasts.T)
    bootstrap = WildBootstrap.of(rows, axes.T @ rows.coordinates)
    weights = wild_weights(bootstrap.shifts.shape[1], n_resamples, seed)
    weights = np.vstack([np.ones(weights.shape[1]), weights])  # the sample itself comes first
    gaps = np.linalg.solve(lengths.T, null.values - null.targets)
    result = {"p_value": bootstrap.p_value(gaps, weights)}
    if len(gaps) > 1:
        return result
    low, high = np.sort(null.values - lengths[0] * bootstrap.gaps_not_rejected(level, weights))
    return result | {"conf_low": low, "conf_high": high}


def wild_weights(n_clusters: int, n_resamples: int, seed: int) -> np.ndarray:
    """Rademacher's or, with few clusters, Webb's (2023): resamples by clusters."""
    values = _WEBB if n_clusters <= _MOST_FOR_WEBB else np.array([-1.0, 1.0])
    return np.random.default_rng(seed).choice(values, (n_resamples, n_clusters))


@dataclass(frozen=True, eq=False)
class WildBootstrap:
    """The test of q contrasts, whose estimates are `directions` @ y.

    With orthonormal `directions`, the residuals under a null that lies `gaps` below the estimates
    are the fit's residuals plus `gaps` @ `directions`. The arrays run first over those 1 + q parts.

    Attributes:
        shifts: parts by clusters by q: what a cluster's residuals add to the estimates.
        scores: parts by clusters by clusters by q: what they add to each cluster's score, once
            the model is fitted again.
    """

    shifts: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, rows: WildRows, directions: np.ndarray) -> "WildBootstrap":
        labels, codes = np.unique(rows.clusters, return_inverse=True)
        if len(labels) > _MOST_CLUSTERS:
            raise ShrinkwoodError(
                "The wild bootstrap takes up to {most} clusters, and there are {count:,}. With so"
                " many, the usual test holds: leave wild out.",
                most=_MOST_CLUSTERS,
                count=len(labels),
            )
        parts = np.vstack([rows.residuals, directions])

        def by_cluster(values: np.ndarray) -> np.ndarray:
            by_row = np.ascontiguousarray(values.T)
            return np.array([group_sums(by_row, codes, len(labels), part) for part in parts])

        # The projections are symmetric, so they may act on a cluster's directions instead.
        shifts, fitted = by_cluster(directions), by_cluster(rows.coordinates)
        if (demeaned := rows.demeaned) is None:
            scores = shifts[:, :, None] * np.eye(len(labels))[:, :, None]
        else:
            sums = [by_cluster(demeaned(directions * (codes == g))) for g in range(len(labels))]
            scores = np.stack(sums, axis=2)
        return cls(shifts, scores - np.tensordot(fitted, fitted[1:].T, 1))

    def p_value(self, gaps: np.ndarray, weights: np.ndarray) -> float:
        """The share of statistics as large as the sample's, which counts as one of them."""
        multiples = np.append(1.0, gaps)
        shifts, scores = (np.tensordot(multiples, a, 1) for a in (self.shifts, self.scores))
        batches = np.array_split(weights, 1 + len(weights) * shifts.size // _CELLS_AT_ONCE)
        statistics = []
        for batch in batches:
            estimates, sums = batch @ shifts, np.tensordot(batch, scores, 1)
            solved = np.linalg.solve(sums.mT @ sums, estimates[..., None])[..., 0]
            statistics.append(np.sum(estimates * solved, axis=1))
        return _share_as_large(np.concatenate(statistics))

    def gaps_not_rejected(self, level: float, weights: np.ndarray) -> np.ndarray:
        """Of one contrast: the lowest and the highest, which may be infinite."""
        estimates, sums = weights @ self.shifts[..., 0].T, weights @ self.scores[..., 0]
        variances = np.einsum("ibg,jbg->bij", sums, sums)

        def is_kept(gap: float) -> bool:
            multiples = np.array([1.0, gap])
            statistics = (estimates @ multiples) ** 2 / (variances @ multiples @ multiples)
            return _share_as_large(statistics) > 1 - level + _TIE

        return np.array([_edge(is_kept, sign * np.sqrt(variances[0, 0, 0])) for sign in (-1, 1)])


def _share_as_large(statistics: np.ndarray) -> float:
    """As the first. Equal weights give it back, which rounding must not hide."""
    return float(np.mean(statistics >= statistics[0] * (1 - _TIE)))


def _edge(is_kept: Callable[[float], bool], step: float) -> float:
    """Where values stop being kept, going from 0 in the direction of `step`."""
    inside, outside = 0.0, step
    while is_kept(outside):
        inside, outside = outside, 2 * outside
        if outside / step > 2**_DOUBLINGS:
            return float(np.inf * step)
    for _halving in range(_HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if is_kept(middle) else (inside, middle)
    return inside
