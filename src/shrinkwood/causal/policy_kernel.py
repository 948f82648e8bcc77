"""The exhaustive step of the search for a treatment rule.

`codes` has a row of ordered bins for each way of sorting the rows. Cut b parts bins up to b from
the rest. A leaf is worth its total gain if that is positive, and nothing if it is left untreated.
"""

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel


@kernel
def _best_cut(gains: np.ndarray, sizes: np.ndarray, least: float) -> float:
    """The value of these bins under their best cut, or under none."""
    total, size = gains.sum(), sizes.sum()
    best, gain_below, size_below = max(total, 0.0), 0.0, 0.0
    for b in range(len(gains) - 1):
        gain_below += gains[b]
        size_below += sizes[b]
        if size_below >= least and size - size_below >= least:
            best = max(best, gain_below, total - gain_below)
    return best


@kernel
def value_of_sides(
    first: np.ndarray,
    n_cuts: int,
    codes: np.ndarray,
    n_bins: np.ndarray,
    gains: np.ndarray,
    sizes: np.ndarray,
    least: float,
) -> np.ndarray:
    """For each cut of `first`, what its two sides are worth when each may be cut once more."""
    value = np.zeros((2, n_cuts))
    for k in range(len(codes)):
        cells = np.zeros((n_cuts + 1, 2, n_bins[k]))
        for i in range(len(gains)):
            cells[first[i], 0, codes[k, i]] += gains[i]
            cells[first[i], 1, codes[k, i]] += sizes[i]
        for side in range(2):
            totals = np.zeros((2, n_bins[k]))
            for step in range(n_cuts):
                cut = n_cuts - 1 - step if side else step
                for b in range(n_bins[k]):
                    totals[0, b] += cells[cut + side, 0, b]
                    totals[1, b] += cells[cut + side, 1, b]
                value[side, cut] = max(value[side, cut], _best_cut(totals[0], totals[1], least))
    return value
